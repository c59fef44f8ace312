//! Executable graphs.

use cutover_core::driver::graph::{InstantiateFlags, Operation};
use cutover_core::driver::{ContextHandle, Error, EventHandle, ExecHandle, GraphHandle, NodeHandle, Result};

use super::params::{BatchParams, FillParams, KernelParams, KernelParamsV1, NodeParams, child, copy, host};
use crate::api::callback::HostParams;
use crate::api::transfer::Copy3D;
use crate::api::{Call, Stream};
use crate::args::{In, InOut, Out, flags, write_text};

/// `CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD`.
const UPLOAD: u64 = 2;

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct InstantiateParams {
    flags: u64,
    upload_stream: Stream,
    error_node: NodeHandle,
    result: u32,
}

/// `CUgraphExecUpdateResultInfo`.
#[derive(Debug, Default)]
#[repr(C)]
struct UpdateInfo {
    result: u32,
    node: NodeHandle,
    from: NodeHandle,
}

// `CUgraphInstantiateResult`. `CUgraphExecUpdateResult` shares the first two.
const SUCCESS: u32 = 0;
const ERROR: u32 = 1;
const INVALID_STRUCTURE: u32 = 2;

api! {
    fn cuGraphInstantiate[10000] | cuGraphInstantiate_v2[11000]: (
        driver, exec: Out<ExecHandle>, graph: GraphHandle, error_node: Out<NodeHandle>, log: *mut u8, log_bytes: usize
    ) {
        let outcome = exec.fill(|| driver.instantiate_graph(graph, InstantiateFlags::empty(), None));
        error_node.offer(instantiation_result(&outcome).1);
        let cause = outcome.as_ref().err().map(Error::to_string).unwrap_or_default();
        // SAFETY: the caller's log is null or has the size that it gives.
        let _no_log = unsafe { write_text(log, log_bytes, &cause) };
        outcome
    }

    fn cuGraphInstantiateWithFlags[11040]: (driver, exec: Out<ExecHandle>, graph: GraphHandle, bits: u64) {
        exec.fill(|| driver.instantiate_graph(graph, flags(bits)?, None))
    }

    fn cuGraphInstantiateWithParams[12000] | cuGraphInstantiateWithParams_ptsz[12000]: (
        driver, exec: Out<ExecHandle>, graph: GraphHandle, params: InOut<InstantiateParams>
    ) {
        let given = params.get()?;
        let upload = (given.flags & UPLOAD != 0).then(|| driver.stream(given.upload_stream));
        let outcome = exec.fill(|| driver.instantiate_graph(graph, flags(given.flags & !UPLOAD)?, upload));
        let (result, error_node) = instantiation_result(&outcome);
        params.set(InstantiateParams { result, error_node, ..given }).and(outcome)
    }

    fn cuGraphLaunch[10000] | cuGraphLaunch_ptsz[10000]: (driver, exec: ExecHandle, stream: Stream) {
        driver.launch_graph(exec, driver.stream(stream))
    }

    fn cuGraphUpload[11010] | cuGraphUpload_ptsz[11010]: (driver, exec: ExecHandle, stream: Stream) {
        driver.upload_graph(exec, driver.stream(stream))
    }

    fn cuGraphExecDestroy[10000]: (driver, exec: ExecHandle) {
        driver.destroy_exec(exec)
    }

    fn cuGraphExecGetId[13010]: (driver, exec: ExecHandle, id: Out<u32>) {
        id.set(driver.exec_info(exec)?.0)
    }

    fn cuGraphExecGetFlags[12000]: (driver, exec: ExecHandle, bits: Out<u64>) {
        bits.set(driver.exec_info(exec)?.1.bits())
    }

    fn cuGraphExecUpdate[10020]: (driver, exec: ExecHandle, graph: GraphHandle, node: Out<NodeHandle>, result: Out<u32>) {
        result.require()?;
        let (outcome, info) = driver.update(exec, graph);
        node.offer(info.node);
        result.set(info.result).and(outcome)
    }

    fn cuGraphExecUpdate_v2[12000]: (driver, exec: ExecHandle, graph: GraphHandle, result: Out<UpdateInfo>) {
        result.require()?;
        let (outcome, info) = driver.update(exec, graph);
        result.set(info).and(outcome)
    }

    fn cuGraphNodeGetEnabled[11060]: (driver, exec: ExecHandle, node: NodeHandle, enabled: Out<u32>) {
        enabled.set(driver.node_enabled(exec, node)?.into())
    }

    fn cuGraphNodeSetEnabled[11060]: (driver, exec: ExecHandle, node: NodeHandle, enabled: u32) {
        driver.set_node_enabled(exec, node, enabled != 0)
    }

    fn cuGraphExecNodeSetParams[12020]: (driver, exec: ExecHandle, node: NodeHandle, params: In<NodeParams>) {
        driver.set_exec_operation(exec, node, params.get()?.operation(&driver)?)
    }

    fn cuGraphExecKernelNodeSetParams[10010]: (driver, exec: ExecHandle, node: NodeHandle, params: In<KernelParamsV1>) {
        driver.set_exec_operation(exec, node, KernelParams::from(*params.get()?).operation(&driver)?)
    }

    fn cuGraphExecKernelNodeSetParams_v2[12000]: (driver, exec: ExecHandle, node: NodeHandle, params: In<KernelParams>) {
        driver.set_exec_operation(exec, node, params.get()?.operation(&driver)?)
    }

    fn cuGraphExecMemcpyNodeSetParams[10020]: (
        driver, exec: ExecHandle, node: NodeHandle, params: In<Copy3D>, context: ContextHandle
    ) {
        driver.set_exec_operation(exec, node, copy(&driver, params.get()?, context)?)
    }

    fn cuGraphExecMemsetNodeSetParams[10020]: (
        driver, exec: ExecHandle, node: NodeHandle, params: In<FillParams>, context: ContextHandle
    ) {
        driver.set_exec_operation(exec, node, params.get()?.operation(&driver, context)?)
    }

    fn cuGraphExecHostNodeSetParams[10020]: (driver, exec: ExecHandle, node: NodeHandle, params: In<HostParams>) {
        driver.set_exec_operation(exec, node, host(params.get()?)?)
    }

    fn cuGraphExecBatchMemOpNodeSetParams[11070]: (driver, exec: ExecHandle, node: NodeHandle, params: In<BatchParams>) {
        driver.set_exec_operation(exec, node, params.get()?.operation(&driver)?)
    }

    fn cuGraphExecChildGraphNodeSetParams[11010]: (driver, exec: ExecHandle, node: NodeHandle, graph: GraphHandle) {
        driver.set_exec_operation(exec, node, child(graph))
    }

    fn cuGraphExecEventRecordNodeSetEvent[11010]: (driver, exec: ExecHandle, node: NodeHandle, event: EventHandle) {
        driver.set_exec_operation(exec, node, Operation::Record(event))
    }

    fn cuGraphExecEventWaitNodeSetEvent[11010]: (driver, exec: ExecHandle, node: NodeHandle, event: EventHandle) {
        driver.set_exec_operation(exec, node, Operation::Wait(event))
    }
}

/// A `CUgraphInstantiateResult`, and the node that is to blame.
fn instantiation_result(outcome: &Result<()>) -> (u32, NodeHandle) {
    match *outcome {
        Ok(()) => (SUCCESS, NodeHandle::NULL),
        Err(Error::Cycle(node)) => (INVALID_STRUCTURE, node),
        Err(_) => (ERROR, NodeHandle::NULL),
    }
}

impl Call {
    fn update(&self, exec: ExecHandle, graph: GraphHandle) -> (Result<()>, UpdateInfo) {
        let outcome = self.update_exec(exec, graph);
        let info = match outcome {
            Ok(()) => UpdateInfo { result: SUCCESS, ..UpdateInfo::default() },
            Err(Error::UpdateFailure(why)) => UpdateInfo { result: why.change as u32, node: why.node, from: why.from },
            Err(_) => UpdateInfo { result: ERROR, ..UpdateInfo::default() },
        };
        (outcome, info)
    }
}
