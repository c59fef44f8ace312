//! The nodes of a graph: adding, changing, describing and destroying them.

use alloc::vec::Vec;
use core::mem;

use super::{Edge, Graph, Graphs, MAX_NESTING, Memo, Operation, Owner, Removed};
use crate::driver::error::require;
use crate::driver::handle::Handles;
use crate::driver::texture::as_argument;
use crate::driver::{Driver, Error, GraphHandle, NodeHandle, Result, State};

#[derive(Clone)]
pub(super) struct Node {
    /// How many nodes its graph was given before it.
    pub id: u32,
    pub operation: Operation,
    pub dependencies: Vec<Edge>,
    pub dependents: Vec<Edge>,
    pub memo: Option<Memo>,
}

/// Where a node is.
#[derive(Clone, Copy, Debug)]
pub struct NodeInfo {
    pub graph: GraphHandle,
    pub graph_id: u32,
    /// A number that no other node of its graph has.
    pub id: u32,
}

impl Graphs {
    /// Gives `parent` a child: a copy of `graph`, or the graph itself.
    fn adopt(
        &mut self,
        parent: GraphHandle,
        graph: GraphHandle,
        moved: bool,
        handles: &Handles,
    ) -> Result<GraphHandle> {
        if self.ancestry(parent).count() + self.levels(self.get(graph)?) > MAX_NESTING {
            return Err(Error::NotSupported("nesting graphs more than 64 deep"));
        }
        if !moved {
            return self.copy(graph, Owner::Parent(parent), handles);
        }
        require(self.get(graph)?.owner == Owner::Caller && self.ancestry(parent).all(|outer| outer != graph))?;
        if self.get(graph)?.has_memory {
            require(self.get(parent)?.owner == Owner::Caller)?;
            self.get_mut(parent)?.has_memory = true;
        }
        self.get_mut(graph)?.owner = Owner::Parent(parent);
        Ok(graph)
    }
}

impl State {
    pub(super) fn add_node(
        &mut self,
        home: GraphHandle,
        dependencies: &[Edge],
        operation: Operation,
        handles: &Handles,
    ) -> Result<NodeHandle> {
        self.graphs.get(home)?.check_dependencies(dependencies, matches!(operation, Operation::Kernel(_)))?;
        let operation = self.admit(home, operation, handles)?;
        let handle = NodeHandle(handles.next());
        self.graphs.homes.insert(handle, home);
        let graph = self.graphs.get_mut(home)?;
        let id = graph.nodes_added;
        graph.nodes_added += 1;
        let node = Node { id, operation, dependencies: Vec::new(), dependents: Vec::new(), memo: None };
        graph.nodes.insert(handle, node);
        dependencies.iter().try_for_each(|&edge| graph.connect(edge, handle))?;
        Ok(handle)
    }

    /// Checks the handle in an operation that a caller could make without the driver.
    pub(super) fn check_handle(&mut self, operation: &Operation) -> Result<()> {
        match *operation {
            Operation::Record(event) | Operation::Wait(event) => {
                self.contexts.find_event(event).map(drop).map_err(as_argument)
            }
            Operation::Child { graph, moved: true } => self.refuse_unfinished(graph),
            _ => Ok(()),
        }
    }

    /// An operation as a node of `home` holds it. Nothing may fail after this.
    fn admit(&mut self, home: GraphHandle, mut operation: Operation, handles: &Handles) -> Result<Operation> {
        self.check_handle(&operation)?;
        match &mut operation {
            Operation::Child { graph, moved } => *graph = self.graphs.adopt(home, *graph, *moved, handles)?,
            Operation::Allocate(allocation) => self.admit_allocation(home, allocation)?,
            Operation::Free(allocation) => self.graphs.admit_free(home, allocation.address)?,
            _ => {}
        }
        Ok(operation)
    }
}

impl Driver {
    /// Adds a node that follows `dependencies`.
    pub fn add_node(&self, graph: GraphHandle, dependencies: &[Edge], operation: Operation) -> Result<NodeHandle> {
        self.check_attributes(&operation)?;
        self.lock().add_node(graph, dependencies, operation, &self.handles)
    }

    /// Destroys a node with its edges.
    pub fn destroy_node(&self, handle: NodeHandle) -> Result<()> {
        let removed = &mut Removed::default();
        let state = &mut *self.lock();
        let home = state.graphs.home(handle)?;
        state.refuse_unfinished(home)?;
        let graphs = &mut state.graphs;
        let graph = graphs.get_mut(home)?;
        graph.refuse_memory("destroying a node of a graph that allocates or frees")?;
        let node = graph.nodes.remove(&handle).ok_or(Error::InvalidValue)?;
        node.dependencies.iter().for_each(|from| graph.disconnect(from.node, handle));
        node.dependents.iter().for_each(|to| graph.disconnect(handle, to.node));
        graphs.homes.remove(&handle);
        graphs.remove(node.operation.child(), removed);
        Ok(())
    }

    /// A graph's nodes, oldest first: all of them, or those that follow no other.
    pub fn graph_nodes(&self, graph: GraphHandle, only_roots: bool) -> Result<Vec<NodeHandle>> {
        let state = self.lock();
        let nodes = state.graphs.get(graph)?.nodes.iter();
        Ok(nodes.filter(|(_, node)| !only_roots || node.dependencies.is_empty()).map(|(&handle, _)| handle).collect())
    }

    /// The node of `clone` that is a copy of `original`.
    pub fn node_in_clone(&self, original: NodeHandle, clone: GraphHandle) -> Result<NodeHandle> {
        let state = self.lock();
        let Graph { copies, nodes, .. } = state.graphs.get(clone)?;
        copies.get(&original).copied().filter(|copy| nodes.contains_key(copy)).ok_or(Error::InvalidValue)
    }

    /// Where a node is.
    pub fn node_info(&self, node: NodeHandle) -> Result<NodeInfo> {
        let graphs = &self.lock().graphs;
        let graph = graphs.home(node)?;
        Ok(NodeInfo { graph, graph_id: graphs.get(graph)?.id, id: graphs.node(node)?.id })
    }

    /// What a node does.
    pub fn node_operation(&self, node: NodeHandle) -> Result<Operation> {
        Ok(self.lock().graphs.node(node)?.operation.clone())
    }

    /// The memo that a node keeps for as long as it lives: this one, unless it has one already.
    pub fn node_memo(&self, node: NodeHandle, memo: Memo) -> Result<Memo> {
        Ok(self.lock().graphs.node_mut(node)?.memo.get_or_insert(memo).clone())
    }

    /// Gives a node another operation of its kind.
    pub fn set_node_operation(&self, handle: NodeHandle, operation: Operation) -> Result<()> {
        let operation = self.in_place_of(&self.node_operation(handle)?, operation)?;
        let removed = &mut Removed::default();
        let mut state = self.lock();
        let home = state.graphs.home(handle)?;
        if let Some(child) = state.graphs.node(handle)?.operation.child() {
            state.refuse_unfinished(child)?;
            state.graphs.get(child)?.refuse_memory("replacing a child graph that allocates or frees")?;
        }
        let operation = state.admit(home, operation, &self.handles)?;
        let old = mem::replace(&mut state.graphs.node_mut(handle)?.operation, operation);
        state.graphs.remove(old.child(), removed);
        Ok(())
    }

    /// An operation that replaces `old`. New parameters leave a kernel's attributes as they were.
    pub(super) fn in_place_of(&self, old: &Operation, new: Operation) -> Result<Operation> {
        let new = match (old, new) {
            (Operation::Kernel(old), Operation::Kernel(new)) => new.with_attributes_of(old),
            (Operation::Allocate(_) | Operation::Free(_), _) => {
                return Err(Error::NotSupported("changing a node that allocates or frees"));
            }
            (_, new) => new,
        };
        require(old.is_same_kind(&new))?;
        self.check_attributes(&new).map(|()| new)
    }
}
