//! The edges of a graph. Each is kept at both its ends, in the order in which it was added.

use alloc::vec::Vec;

use hashbrown::HashSet;

use super::{Graph, Operation};
use crate::driver::error::require;
use crate::driver::{Driver, GraphHandle, NodeHandle, Result};

/// `CUgraphEdgeData`. Any but the default lets a node start before a kernel has ended. That is a
/// permission which launches here do not use, so the data is only checked and kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct EdgeData {
    pub from_port: u8,
    pub to_port: u8,
    pub kind: u8,
    pub reserved: [u8; 5],
}

impl EdgeData {
    /// `CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC`.
    const PROGRAMMATIC_PORT: u8 = 1;
    /// `CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER`.
    const LAUNCH_ORDER_PORT: u8 = 2;
    /// `CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC`.
    const PROGRAMMATIC_KIND: u8 = 1;

    /// Checks the data of an edge, given which of its ends are kernels.
    fn check(self, from_kernel: bool, to_kernel: bool) -> Result<()> {
        require(self.to_port == 0 && self.reserved == [0; 5])?;
        require(match (self.kind, self.from_port) {
            (0, 0) => true,
            (0, Self::LAUNCH_ORDER_PORT) => from_kernel,
            (Self::PROGRAMMATIC_KIND, 0 | Self::PROGRAMMATIC_PORT | Self::LAUNCH_ORDER_PORT) => {
                from_kernel && to_kernel
            }
            _ => false,
        })
    }
}

/// An edge as one of its ends sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The other end.
    pub node: NodeHandle,
    pub data: EdgeData,
}

impl Graph {
    /// Checks the edges that would lead to a new node.
    pub(super) fn check_dependencies(&self, dependencies: &[Edge], to_kernel: bool) -> Result<()> {
        let mut seen = HashSet::new();
        dependencies.iter().try_for_each(|edge| {
            require(seen.insert(edge.node))?;
            edge.data.check(self.is_kernel(edge.node)?, to_kernel)
        })
    }

    pub(super) fn connect(&mut self, from: Edge, to: NodeHandle) -> Result<()> {
        self.node_mut(from.node)?.dependents.push(Edge { node: to, ..from });
        self.node_mut(to)?.dependencies.push(from);
        Ok(())
    }

    pub(super) fn disconnect(&mut self, from: NodeHandle, to: NodeHandle) {
        self.nodes.entry(from).and_modify(|node| node.dependents.retain(|edge| edge.node != to));
        self.nodes.entry(to).and_modify(|node| node.dependencies.retain(|edge| edge.node != from));
    }

    /// Some nodes and all that they depend on.
    pub(super) fn ancestors(&self, nodes: &[NodeHandle]) -> HashSet<NodeHandle> {
        let (mut found, mut pending) = (HashSet::new(), nodes.to_vec());
        while let Some(handle) = pending.pop() {
            if let Some(node) = self.nodes.get(&handle).filter(|_| found.insert(handle)) {
                pending.extend(node.dependencies.iter().map(|edge| edge.node));
            }
        }
        found
    }

    /// Looks at the end that has fewer edges, since one node may have thousands.
    fn has_edge(&self, from: NodeHandle, to: NodeHandle) -> Result<bool> {
        let (leaving, arriving) = (&self.node(from)?.dependents, &self.node(to)?.dependencies);
        let (edges, other) = if leaving.len() < arriving.len() { (leaving, to) } else { (arriving, from) };
        Ok(edges.iter().any(|edge| edge.node == other))
    }

    fn is_kernel(&self, node: NodeHandle) -> Result<bool> {
        Ok(matches!(self.node(node)?.operation, Operation::Kernel(_)))
    }
}

impl Driver {
    /// Adds edges that a graph does not have. A cycle is found when the graph is instantiated.
    pub fn add_edges(&self, graph: GraphHandle, edges: &[(Edge, NodeHandle)]) -> Result<()> {
        let mut state = self.lock();
        let graph = state.graphs.get_mut(graph)?;
        let mut seen = HashSet::new();
        for &(from, to) in edges {
            require(from.node != to && !graph.has_edge(from.node, to)? && seen.insert((from.node, to)))?;
            from.data.check(graph.is_kernel(from.node)?, graph.is_kernel(to)?)?;
        }
        edges.iter().try_for_each(|&(from, to)| graph.connect(from, to))
    }

    /// Removes edges that a graph has, with just this data.
    pub fn remove_edges(&self, graph: GraphHandle, edges: &[(Edge, NodeHandle)]) -> Result<()> {
        let mut state = self.lock();
        let is_unfinished = state.is_unfinished(graph);
        let graph = state.graphs.get_mut(graph)?;
        graph.refuse_memory("removing an edge from a graph that allocates or frees")?;
        let mut seen = HashSet::new();
        for &(from, to) in edges {
            require(graph.node(to)?.dependencies.contains(&from) && seen.insert((from.node, to)))?;
        }
        edges.iter().for_each(|&(from, to)| graph.disconnect(from.node, to));
        if is_unfinished {
            graph.loose.extend(edges.iter().map(|(from, _)| from.node));
        }
        Ok(())
    }

    /// All of a graph's edges, each with the node that it leads to.
    pub fn graph_edges(&self, graph: GraphHandle) -> Result<Vec<(Edge, NodeHandle)>> {
        let state = self.lock();
        let nodes = state.graphs.get(graph)?.nodes.iter();
        Ok(nodes.flat_map(|(&to, node)| node.dependencies.iter().map(move |&from| (from, to))).collect())
    }

    /// The edges that lead to a node.
    pub fn node_dependencies(&self, node: NodeHandle) -> Result<Vec<Edge>> {
        Ok(self.lock().graphs.node(node)?.dependencies.clone())
    }

    /// The edges that leave a node.
    pub fn node_dependents(&self, node: NodeHandle) -> Result<Vec<Edge>> {
        Ok(self.lock().graphs.node(node)?.dependents.clone())
    }
}
