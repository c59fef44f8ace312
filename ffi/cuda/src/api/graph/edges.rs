//! The edges of graphs. The first version of each function is the second with no edge data.

use std::ptr;

use cutover_core::driver::graph::{Edge, EdgeData};
use cutover_core::driver::{Driver, Error, GraphHandle, NodeHandle, Result};

use super::List;
use crate::args::{InOut, array};

api! {
    fn cuGraphAddDependencies[10000]: (driver, graph: GraphHandle, from: Nodes, to: Nodes, count: usize) {
        driver.add_edges(graph, &from.edges_to(to, Data::NONE, count)?)
    }

    fn cuGraphAddDependencies_v2[12030]: (driver, graph: GraphHandle, from: Nodes, to: Nodes, data: Data, count: usize) {
        driver.add_edges(graph, &from.edges_to(to, data, count)?)
    }

    fn cuGraphRemoveDependencies[10000]: (driver, graph: GraphHandle, from: Nodes, to: Nodes, count: usize) {
        driver.remove_edges(graph, &from.edges_to(to, Data::NONE, count)?)
    }

    fn cuGraphRemoveDependencies_v2[12030]: (
        driver, graph: GraphHandle, from: Nodes, to: Nodes, data: Data, count: usize
    ) {
        driver.remove_edges(graph, &from.edges_to(to, data, count)?)
    }

    fn cuGraphGetEdges[10000]: (
        driver, graph: GraphHandle, from: List<NodeHandle>, to: List<NodeHandle>, count: InOut<usize>
    ) {
        list_all(&driver, graph, [from, to], List::NONE, count)
    }

    fn cuGraphGetEdges_v2[12030]: (
        driver, graph: GraphHandle, from: List<NodeHandle>, to: List<NodeHandle>, data: List<EdgeData>,
        count: InOut<usize>
    ) {
        list_all(&driver, graph, [from, to], data, count)
    }

    fn cuGraphNodeGetDependencies[10000]: (driver, node: NodeHandle, nodes: List<NodeHandle>, count: InOut<usize>) {
        list(&driver.node_dependencies(node)?, nodes, List::NONE, count)
    }

    fn cuGraphNodeGetDependencies_v2[12030]: (
        driver, node: NodeHandle, nodes: List<NodeHandle>, data: List<EdgeData>, count: InOut<usize>
    ) {
        list(&driver.node_dependencies(node)?, nodes, data, count)
    }

    fn cuGraphNodeGetDependentNodes[10000]: (driver, node: NodeHandle, nodes: List<NodeHandle>, count: InOut<usize>) {
        list(&driver.node_dependents(node)?, nodes, List::NONE, count)
    }

    fn cuGraphNodeGetDependentNodes_v2[12030]: (
        driver, node: NodeHandle, nodes: List<NodeHandle>, data: List<EdgeData>, count: InOut<usize>
    ) {
        list(&driver.node_dependents(node)?, nodes, data, count)
    }
}

/// A caller's array of nodes, as long as the count that it passes with it.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Nodes(*const NodeHandle);

/// The data of the edges at some [`Nodes`], or null for the default.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Data(*const EdgeData);

impl Data {
    pub const NONE: Self = Self(ptr::null());
}

impl Nodes {
    /// The edges that come from these nodes.
    pub fn edges(self, data: Data, count: usize) -> Result<Vec<Edge>> {
        // SAFETY: the caller's arrays are null or have `count` items.
        let (nodes, data) = unsafe { (array(self.0, count)?, array(data.0, count).unwrap_or_default()) };
        let edge = |(index, &node)| Edge { node, data: <[_]>::get(data, index).copied().unwrap_or_default() };
        Ok(nodes.iter().enumerate().map(edge).collect())
    }

    fn edges_to(self, to: Self, data: Data, count: usize) -> Result<Vec<(Edge, NodeHandle)>> {
        let to = to.edges(Data::NONE, count)?.into_iter().map(|edge| edge.node);
        Ok(self.edges(data, count)?.into_iter().zip(to).collect())
    }
}

/// Checks what a query wants of some edges. It may not take their nodes and lose their data.
pub fn check_query(wants_nodes: bool, wants_data: bool, has_data: bool) -> Result<()> {
    match (wants_nodes, wants_data) {
        (false, true) => Err(Error::InvalidValue),
        (true, false) if has_data => Err(Error::LossyQuery),
        _ => Ok(()),
    }
}

fn list(edges: &[Edge], nodes: List<NodeHandle>, data: List<EdgeData>, count: InOut<usize>) -> Result<()> {
    nodes.answer(&write_data(edges, &nodes, data, &count)?, count)
}

/// Checks a query, answers its part about the data of some edges, and gives their nodes.
fn write_data(
    edges: &[Edge],
    nodes: &List<NodeHandle>,
    data: List<EdgeData>,
    count: &InOut<usize>,
) -> Result<Vec<NodeHandle>> {
    check_query(nodes.is_wanted(), data.is_wanted(), edges.iter().any(|edge| edge.data != EdgeData::default()))?;
    data.write(edges.iter().map(|edge| edge.data), count)?;
    Ok(edges.iter().map(|edge| edge.node).collect())
}

fn list_all(
    driver: &Driver,
    graph: GraphHandle,
    [from, to]: [List<NodeHandle>; 2],
    data: List<EdgeData>,
    count: InOut<usize>,
) -> Result<()> {
    let (edges, targets): (Vec<_>, Vec<_>) = driver.graph_edges(graph)?.into_iter().unzip();
    if from.is_wanted() != to.is_wanted() {
        return Err(Error::InvalidValue);
    }
    let sources = write_data(&edges, &from, data, &count)?;
    to.write(targets, &count)?;
    from.answer(&sources, count)
}
