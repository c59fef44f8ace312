//! The nodes of graphs.

use cutover_core::driver::graph::{AttributeValue, Edge, Operation};
use cutover_core::driver::{ContextHandle, Error, EventHandle, GraphHandle, NodeHandle, Result};

use super::edges::{Data, Nodes};
use super::params::{
    BatchParams, FillParams, KernelParams, KernelParamsV1, NodeParams, child, copy, host, host_params, node_type,
};
use crate::api::Call;
use crate::api::callback::HostParams;
use crate::api::transfer::Copy3D;
use crate::args::{In, InOut, Out};

/// Where the handle of a new node goes.
type New = Out<NodeHandle>;

/// Answers a query that suits only one kind of node: `answer!(driver, node, Kind(x) => out.set(x))`.
macro_rules! answer {
    ($driver:ident, $node:ident, $kind:ident $fields:tt => $answer:expr) => {
        if let Operation::$kind $fields = $driver.node_operation($node)? { $answer } else { Err(Error::InvalidValue) }
    };
}

pub(super) use answer;

api! {
    fn cuGraphAddNode[12020]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: InOut<NodeParams>
    ) {
        driver.add_any(node, graph, &after.edges(Data::NONE, count)?, params)
    }

    fn cuGraphAddNode_v2[12030]: (
        driver, node: New, graph: GraphHandle, after: Nodes, data: Data, count: usize, params: InOut<NodeParams>
    ) {
        driver.add_any(node, graph, &after.edges(data, count)?, params)
    }

    fn cuGraphNodeGetParams[13020]: (driver, node: NodeHandle, params: Out<NodeParams>) {
        params.set(NodeParams::of(&driver, node)?)
    }

    fn cuGraphNodeSetParams[12020]: (driver, node: NodeHandle, params: In<NodeParams>) {
        driver.set_node_operation(node, params.get()?.operation(&driver)?)
    }

    fn cuGraphDestroyNode[10000]: (driver, node: NodeHandle) {
        driver.destroy_node(node)
    }

    fn cuGraphNodeGetType[10000]: (driver, node: NodeHandle, kind: Out<u32>) {
        kind.set(node_type(&driver.node_operation(node)?))
    }

    fn cuGraphNodeFindInClone[10000]: (driver, node: Out<NodeHandle>, original: NodeHandle, clone: GraphHandle) {
        node.set(driver.node_in_clone(original, clone)?)
    }

    fn cuGraphNodeGetContainingGraph[13010]: (driver, node: NodeHandle, graph: Out<GraphHandle>) {
        graph.set(driver.node_info(node)?.graph)
    }

    fn cuGraphNodeGetLocalId[13010]: (driver, node: NodeHandle, id: Out<u32>) {
        id.set(driver.node_info(node)?.id)
    }

    fn cuGraphNodeGetToolsId[13010]: (driver, node: NodeHandle, id: Out<u64>) {
        id.set(driver.node_info(node).map(|info| u64::from(info.graph_id) << 32 | u64::from(info.id))?)
    }

    fn cuGraphAddEmptyNode[10000]: (driver, node: New, graph: GraphHandle, after: Nodes, count: usize) {
        driver.add(node, graph, (after, count), Operation::Empty)
    }

    fn cuGraphAddKernelNode[10000]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: In<KernelParamsV1>
    ) {
        driver.add(node, graph, (after, count), KernelParams::from(*params.get()?).operation(&driver)?)
    }

    fn cuGraphAddKernelNode_v2[12000]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: In<KernelParams>
    ) {
        driver.add(node, graph, (after, count), params.get()?.operation(&driver)?)
    }

    fn cuGraphKernelNodeGetParams[10000]: (driver, node: NodeHandle, params: Out<KernelParamsV1>) {
        answer!(driver, node, Kernel(work) => params.set(KernelParams::of(&driver, node, &work)?.v1))
    }

    fn cuGraphKernelNodeGetParams_v2[12000]: (driver, node: NodeHandle, params: Out<KernelParams>) {
        answer!(driver, node, Kernel(work) => params.set(KernelParams::of(&driver, node, &work)?))
    }

    fn cuGraphKernelNodeSetParams[10000]: (driver, node: NodeHandle, params: In<KernelParamsV1>) {
        driver.set_node_operation(node, KernelParams::from(*params.get()?).operation(&driver)?)
    }

    fn cuGraphKernelNodeSetParams_v2[12000]: (driver, node: NodeHandle, params: In<KernelParams>) {
        driver.set_node_operation(node, params.get()?.operation(&driver)?)
    }

    fn cuGraphKernelNodeGetAttribute[11000]: (driver, node: NodeHandle, id: u32, value: Out<AttributeValue>) {
        value.set(driver.kernel_node_attribute(node, id.try_into()?)?)
    }

    fn cuGraphKernelNodeSetAttribute[11000]: (driver, node: NodeHandle, id: u32, value: In<AttributeValue>) {
        driver.set_kernel_node_attribute(node, id.try_into()?, value.get()?)
    }

    fn cuGraphKernelNodeCopyAttributes[11000]: (driver, to: NodeHandle, from: NodeHandle) {
        driver.copy_kernel_node_attributes(to, from)
    }

    fn cuGraphAddMemcpyNode[10000]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: In<Copy3D>, context: ContextHandle
    ) {
        driver.add(node, graph, (after, count), copy(&driver, params.get()?, context)?)
    }

    fn cuGraphMemcpyNodeGetParams[10000]: (driver, node: NodeHandle, params: Out<Copy3D>) {
        answer!(driver, node, Copy(work) => params.set(Copy3D::of(&work)))
    }

    fn cuGraphMemcpyNodeSetParams[10000]: (driver, node: NodeHandle, params: In<Copy3D>) {
        answer!(driver, node, Copy(old) => driver.set_node_operation(node, copy(&driver, params.get()?, old.context)?))
    }

    fn cuGraphAddMemsetNode[10000]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: In<FillParams>,
        context: ContextHandle
    ) {
        driver.add(node, graph, (after, count), params.get()?.operation(&driver, context)?)
    }

    fn cuGraphMemsetNodeGetParams[10000]: (driver, node: NodeHandle, params: Out<FillParams>) {
        answer!(driver, node, Fill(work) => params.set(FillParams::of(&work)))
    }

    fn cuGraphMemsetNodeSetParams[10000]: (driver, node: NodeHandle, params: In<FillParams>) {
        answer!(driver, node, Fill(old) => driver.set_node_operation(node, params.get()?.operation(&driver, old.context)?))
    }

    fn cuGraphAddHostNode[10000]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: In<HostParams>
    ) {
        driver.add(node, graph, (after, count), host(params.get()?)?)
    }

    fn cuGraphHostNodeGetParams[10000]: (driver, node: NodeHandle, params: Out<HostParams>) {
        answer!(driver, node, Host(function) => params.set(host_params(&function)?))
    }

    fn cuGraphHostNodeSetParams[10000]: (driver, node: NodeHandle, params: In<HostParams>) {
        driver.set_node_operation(node, host(params.get()?)?)
    }

    fn cuGraphAddBatchMemOpNode[11070]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, params: In<BatchParams>
    ) {
        driver.add(node, graph, (after, count), params.get()?.operation(&driver)?)
    }

    fn cuGraphBatchMemOpNodeGetParams[11070]: (driver, node: NodeHandle, params: Out<BatchParams>) {
        answer!(driver, node, Values(work) => params.set(BatchParams::of(&driver, node, &work)?))
    }

    fn cuGraphBatchMemOpNodeSetParams[11070]: (driver, node: NodeHandle, params: In<BatchParams>) {
        driver.set_node_operation(node, params.get()?.operation(&driver)?)
    }

    fn cuGraphAddChildGraphNode[10000]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, child_graph: GraphHandle
    ) {
        driver.add(node, graph, (after, count), child(child_graph))
    }

    fn cuGraphChildGraphNodeGetGraph[10000]: (driver, node: NodeHandle, child_graph: Out<GraphHandle>) {
        answer!(driver, node, Child { graph, .. } => child_graph.set(graph))
    }

    fn cuGraphAddEventRecordNode[11010]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, event: EventHandle
    ) {
        driver.add(node, graph, (after, count), Operation::Record(event))
    }

    fn cuGraphEventRecordNodeGetEvent[11010]: (driver, node: NodeHandle, event: Out<EventHandle>) {
        answer!(driver, node, Record(recorded) => event.set(recorded))
    }

    fn cuGraphEventRecordNodeSetEvent[11010]: (driver, node: NodeHandle, event: EventHandle) {
        driver.set_node_operation(node, Operation::Record(event))
    }

    fn cuGraphAddEventWaitNode[11010]: (
        driver, node: New, graph: GraphHandle, after: Nodes, count: usize, event: EventHandle
    ) {
        driver.add(node, graph, (after, count), Operation::Wait(event))
    }

    fn cuGraphEventWaitNodeGetEvent[11010]: (driver, node: NodeHandle, event: Out<EventHandle>) {
        answer!(driver, node, Wait(awaited) => event.set(awaited))
    }

    fn cuGraphEventWaitNodeSetEvent[11010]: (driver, node: NodeHandle, event: EventHandle) {
        driver.set_node_operation(node, Operation::Wait(event))
    }
}

impl Call {
    fn add_any(&self, node: New, graph: GraphHandle, after: &[Edge], params: InOut<NodeParams>) -> Result<()> {
        let given = params.get()?;
        let operation = given.operation(self)?;
        let allocated = operation.allocated();
        node.fill(|| self.add_node(graph, after, operation))?;
        allocated.map_or(Ok(()), |address| params.set(given.with_address(address)))
    }

    pub(super) fn add(
        &self,
        node: New,
        graph: GraphHandle,
        (after, count): (Nodes, usize),
        operation: Operation,
    ) -> Result<()> {
        node.fill(|| self.add_node(graph, &after.edges(Data::NONE, count)?, operation))
    }
}
