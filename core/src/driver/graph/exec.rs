//! Executable graphs.

use alloc::sync::Arc;

use super::plan::{Plan, Step};
use super::{Graphs, Operation};
use crate::driver::error::require;
use crate::driver::owned::Marker;
use crate::driver::{Driver, Error, ExecHandle, GraphHandle, NodeHandle, Result, StreamHandle};

bitflags::bitflags! {
    /// `CUgraphInstantiate_flags`, but for the one that asks for an upload.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct InstantiateFlags: u64 {
        const AUTO_FREE_ON_LAUNCH = 1;
        const DEVICE_LAUNCH = 4;
        const USE_NODE_PRIORITY = 8;
    }
}

pub(super) struct Exec {
    id: u32,
    source: GraphHandle,
    pub flags: InstantiateFlags,
    /// Shared with the launches that must keep its user objects alive.
    pub plan: Arc<Plan>,
    /// The end of its latest launch.
    pub finish: Option<Arc<Marker>>,
}

impl Graphs {
    pub(super) fn exec(&mut self, exec: ExecHandle) -> Result<&mut Exec> {
        self.execs.get_mut(&exec).ok_or(Error::InvalidValue)
    }

    /// What an executable graph has for a node, which must still be in its own graph.
    pub(super) fn step(&mut self, exec: ExecHandle, node: NodeHandle) -> Result<&mut Step> {
        self.home(node)?;
        Arc::make_mut(&mut self.exec(exec)?.plan).find(node).ok_or(Error::InvalidValue)
    }

    fn switch(&mut self, exec: ExecHandle, node: NodeHandle) -> Result<&mut bool> {
        let step = self.step(exec, node)?;
        require(matches!(step.operation, Operation::Kernel(_) | Operation::Copy(_) | Operation::Fill(_)))?;
        Ok(&mut step.enabled)
    }
}

impl Driver {
    /// Makes an executable copy of a graph, and uploads it if a stream is given.
    pub fn instantiate_graph(
        &self,
        graph: GraphHandle,
        flags: InstantiateFlags,
        upload: Option<StreamHandle>,
    ) -> Result<ExecHandle> {
        let mut state = self.lock();
        state.refuse_unfinished(graph)?;
        if state.graphs.get(graph)?.has_memory && state.graphs.execs.values().any(|exec| exec.source == graph) {
            return Err(Error::NotSupported("a second instance of a graph that allocates or frees"));
        }
        let plan = Arc::new(Plan::new(&state.graphs, graph)?);
        if flags.contains(InstantiateFlags::DEVICE_LAUNCH) {
            require(!flags.contains(InstantiateFlags::AUTO_FREE_ON_LAUNCH))?;
            return Err(Error::NotSupported("launching a graph from the device"));
        }
        let (handle, id) = (ExecHandle(self.handles.next()), state.graphs.next_id());
        state.graphs.execs.insert(handle, Exec { id, source: graph, flags, plan, finish: None });
        drop(state);
        if let Some(Err(error)) = upload.map(|stream| self.upload_graph(handle, stream)) {
            return self.destroy_exec(handle).and(Err(error));
        }
        Ok(handle)
    }

    /// Destroys an executable graph. Its launches still run.
    pub fn destroy_exec(&self, exec: ExecHandle) -> Result<()> {
        let removed = self.lock().graphs.execs.remove(&exec);
        drop(removed.ok_or(Error::InvalidValue)?);
        self.lock().trim_graph_memory();
        Ok(())
    }

    /// An executable graph's id, which no graph shares, and its flags.
    pub fn exec_info(&self, exec: ExecHandle) -> Result<(u32, InstantiateFlags)> {
        self.lock().graphs.exec(exec).map(|exec| (exec.id, exec.flags))
    }

    /// Whether launches run a kernel, copy or fill node.
    pub fn node_enabled(&self, exec: ExecHandle, node: NodeHandle) -> Result<bool> {
        self.lock().graphs.switch(exec, node).map(|enabled| *enabled)
    }

    /// Says whether later launches run a kernel, copy or fill node.
    pub fn set_node_enabled(&self, exec: ExecHandle, node: NodeHandle, enabled: bool) -> Result<()> {
        self.lock().graphs.switch(exec, node).map(|switch| *switch = enabled)
    }
}
