//! Graphs: work that is described once and launched many times.
//!
//! A graph is a set of [`Operation`]s and the edges between them, built node by node or captured
//! from streams. Instantiating copies it into a plan, with an order that respects the edges. A
//! launch submits the plan to a stream as ordinary commands, so backends know nothing of graphs.
//!
//! Graphs belong to no context. A node names its function, memory and events by handle or address,
//! and each launch looks them up again, so one that has been destroyed is an error and no danger.

mod attributes;
mod capture;
mod dot;
mod edges;
mod exec;
mod launch;
mod memory;
mod nodes;
mod operation;
mod plan;
mod sequence;
mod update;
mod user_object;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use hashbrown::HashMap;

pub use attributes::AttributeValue;
pub use capture::{CaptureInfo, CaptureStatus};
pub use edges::{Edge, EdgeData};
pub use exec::InstantiateFlags;
pub use memory::{GraphAllocation, GraphUsage};
pub use nodes::NodeInfo;
pub use operation::{CopyWork, FillWork, KernelWork, Memo, Operation, ValuesWork};
pub use sequence::{CaptureError, CaptureMode};
pub(super) use sequence::{Captures, Position};
pub use update::{Change, Mismatch};

use super::error::require;
use super::handle::Handles;
use super::{Driver, Error, ExecHandle, GraphHandle, NodeHandle, Result};
use exec::Exec;
use memory::GraphMemory;
use nodes::Node;
use user_object::{References, UserObjects};

/// How many graphs may lie one inside another. It bounds all recursion here.
const MAX_NESTING: usize = 64;

/// Who destroys a graph.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Caller,
    /// The graph that has it as a child.
    Parent(GraphHandle),
}

struct Graph {
    id: u32,
    owner: Owner,
    /// Handles ascend, so this is the order in which the nodes were added.
    nodes: BTreeMap<NodeHandle, Node>,
    nodes_added: u32,
    objects: References,
    /// Whether it or a child has a node that allocates or frees.
    has_memory: bool,
    /// For a clone, its copy of each of the original's nodes.
    copies: HashMap<NodeHandle, NodeHandle>,
    /// The nodes that the caller has cut loose during a capture, which need not be joined.
    loose: Vec<NodeHandle>,
}

impl Graph {
    fn node(&self, node: NodeHandle) -> Result<&Node> {
        self.nodes.get(&node).ok_or(Error::InvalidValue)
    }

    fn node_mut(&mut self, node: NodeHandle) -> Result<&mut Node> {
        self.nodes.get_mut(&node).ok_or(Error::InvalidValue)
    }

    fn children(&self) -> impl Iterator<Item = GraphHandle> {
        self.nodes.values().filter_map(|node| node.operation.child())
    }
}

/// What has been taken out of the tables. Dropping it can run the destructors of user objects, so
/// it is made before the lock is taken, and so dropped after that is let go.
#[derive(Default)]
struct Removed(Vec<Graph>);

/// All graphs, executable or not. The reference answers a bad handle with `INVALID_VALUE` here.
#[derive(Default)]
pub(super) struct Graphs {
    graphs: HashMap<GraphHandle, Graph>,
    /// The graph that each node is in.
    homes: HashMap<NodeHandle, GraphHandle>,
    execs: HashMap<ExecHandle, Exec>,
    /// The graphs that captures have made and not yet handed over.
    captured: Vec<GraphHandle>,
    objects: UserObjects,
    pub memory: GraphMemory,
    /// The capture modes that threads have set.
    modes: HashMap<u64, CaptureMode>,
    last_id: u32,
}

impl Graphs {
    pub fn forget_thread(&mut self, thread: u64) {
        self.modes.remove(&thread);
    }

    fn get(&self, graph: GraphHandle) -> Result<&Graph> {
        self.graphs.get(&graph).ok_or(Error::InvalidValue)
    }

    fn get_mut(&mut self, graph: GraphHandle) -> Result<&mut Graph> {
        self.graphs.get_mut(&graph).ok_or(Error::InvalidValue)
    }

    fn home(&self, node: NodeHandle) -> Result<GraphHandle> {
        self.homes.get(&node).copied().ok_or(Error::InvalidValue)
    }

    fn node(&self, node: NodeHandle) -> Result<&Node> {
        self.get(self.home(node)?)?.node(node)
    }

    fn node_mut(&mut self, node: NodeHandle) -> Result<&mut Node> {
        self.get_mut(self.home(node)?)?.node_mut(node)
    }

    fn next_id(&mut self) -> u32 {
        self.last_id = self.last_id.wrapping_add(1);
        self.last_id
    }

    fn create(&mut self, owner: Owner, handles: &Handles) -> GraphHandle {
        let handle = GraphHandle(handles.next());
        let id = self.next_id();
        let graph = Graph {
            id,
            owner,
            nodes: BTreeMap::new(),
            nodes_added: 0,
            objects: References::default(),
            has_memory: false,
            copies: HashMap::new(),
            loose: Vec::new(),
        };
        self.graphs.insert(handle, graph);
        handle
    }

    /// Copies a graph and its children.
    fn copy(&mut self, original: GraphHandle, owner: Owner, handles: &Handles) -> Result<GraphHandle> {
        self.get(original)?.refuse_memory("copying a graph that allocates or frees")?;
        let Graph { nodes, nodes_added, objects, .. } = self.get(original)?;
        let (nodes, nodes_added, objects) = (nodes.clone(), *nodes_added, objects.clone());
        let renamed: HashMap<_, _> = nodes.keys().map(|&node| (node, NodeHandle(handles.next()))).collect();
        let handle = self.create(owner, handles);
        let mut copied = BTreeMap::new();
        for (original, mut node) in nodes {
            node.memo = None;
            node.dependencies.iter_mut().chain(&mut node.dependents).for_each(|edge| edge.node = renamed[&edge.node]);
            if let Operation::Child { graph, .. } = &mut node.operation {
                *graph = self.copy(*graph, Owner::Parent(handle), handles)?;
            }
            self.homes.insert(renamed[&original], handle);
            copied.insert(renamed[&original], node);
        }
        let graph = self.get_mut(handle)?;
        (graph.nodes, graph.nodes_added, graph.objects, graph.copies) = (copied, nodes_added, objects, renamed);
        Ok(handle)
    }

    /// Takes out some graphs and their children.
    fn remove(&mut self, graphs: impl IntoIterator<Item = GraphHandle>, removed: &mut Removed) {
        let mut pending = Vec::from_iter(graphs);
        while let Some(handle) = pending.pop() {
            let Some(graph) = self.graphs.remove(&handle) else { continue };
            for node in graph.nodes.keys() {
                self.homes.remove(node);
            }
            pending.extend(graph.children());
            removed.0.push(graph);
        }
    }

    /// A graph, its parent, and so on outwards.
    fn ancestry(&self, graph: GraphHandle) -> impl Iterator<Item = GraphHandle> {
        core::iter::successors(Some(graph), |graph| match self.graphs.get(graph)?.owner {
            Owner::Parent(parent) => Some(parent),
            Owner::Caller => None,
        })
    }

    /// How many levels of graphs there are from this one inwards.
    fn levels(&self, graph: &Graph) -> usize {
        1 + graph.children().filter_map(|child| Some(self.levels(self.graphs.get(&child)?))).max().unwrap_or(0)
    }
}

impl Driver {
    /// Makes an empty graph.
    pub fn create_graph(&self) -> GraphHandle {
        self.lock().graphs.create(Owner::Caller, &self.handles)
    }

    /// Copies a graph and its children.
    pub fn clone_graph(&self, original: GraphHandle) -> Result<GraphHandle> {
        self.lock().graphs.copy(original, Owner::Caller, &self.handles)
    }

    /// Destroys a graph. What was instantiated from it lives on.
    pub fn destroy_graph(&self, graph: GraphHandle) -> Result<()> {
        let mut removed = Removed::default();
        let mut state = self.lock();
        require(state.graphs.get(graph)?.owner == Owner::Caller)?;
        state.refuse_unfinished(graph)?;
        state.graphs.remove([graph], &mut removed);
        drop((state, removed));
        self.lock().trim_graph_memory();
        Ok(())
    }

    /// The number that [`Driver::graph_as_dot`] knows a graph by.
    pub fn graph_id(&self, graph: GraphHandle) -> Result<u32> {
        Ok(self.lock().graphs.get(graph)?.id)
    }
}
