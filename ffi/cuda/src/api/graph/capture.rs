//! Stream capture.

use cutover_core::driver::graph::{CaptureMode, CaptureStatus, EdgeData};
use cutover_core::driver::{GraphHandle, NodeHandle, Result};

use super::edges::{Data, Nodes, check_query};
use crate::api::{Call, Stream};
use crate::args::{InOut, Out, reserved};

/// `CU_STREAM_SET_CAPTURE_DEPENDENCIES`. Without it they are added.
const SET_DEPENDENCIES: u32 = 1;

api! {
    fn cuStreamBeginCapture[10000] | cuStreamBeginCapture_ptsz[10000]: (driver, stream: Stream) {
        driver.begin_capture(driver.stream(stream), CaptureMode::Global, None)
    }

    fn cuStreamBeginCapture_v2[10010] | cuStreamBeginCapture_v2_ptsz[10010]: (driver, stream: Stream, mode: u32) {
        driver.begin_capture(driver.stream(stream), mode.try_into()?, None)
    }

    fn cuStreamBeginCaptureToGraph[12030] | cuStreamBeginCaptureToGraph_ptsz[12030]: (
        driver, stream: Stream, graph: GraphHandle, after: Nodes, data: Data, count: usize, mode: u32
    ) {
        driver.begin_capture(driver.stream(stream), mode.try_into()?, Some((graph, &after.edges(data, count)?)))
    }

    // A caller that has the graph already need not ask for it.
    fn cuStreamEndCapture[10000] | cuStreamEndCapture_ptsz[10000]: (driver, stream: Stream, graph: Out<GraphHandle>) {
        let outcome = driver.end_capture(driver.stream(stream));
        graph.offer(outcome.clone().unwrap_or_default());
        outcome.map(drop)
    }

    fn cuThreadExchangeStreamCaptureMode[10010]: (driver, mode: InOut<u32>) {
        let earlier = driver.exchange_capture_mode(mode.get()?.try_into()?);
        mode.set(earlier as u32)
    }

    fn cuStreamIsCapturing[10000] | cuStreamIsCapturing_ptsz[10000]: (driver, stream: Stream, status: Out<u32>) {
        driver.describe_capture(stream, status, Wanted::default())
    }

    fn cuStreamGetCaptureInfo[10010] | cuStreamGetCaptureInfo_ptsz[10010]: (
        driver, stream: Stream, status: Out<u32>, id: Out<u64>
    ) {
        driver.describe_capture(stream, status, Wanted { id, ..Wanted::default() })
    }

    fn cuStreamGetCaptureInfo_v2[11030] | cuStreamGetCaptureInfo_v2_ptsz[11030]: (
        driver, stream: Stream, status: Out<u32>, id: Out<u64>, graph: Out<GraphHandle>,
        nodes: Out<*const NodeHandle>, count: Out<usize>
    ) {
        driver.describe_capture(stream, status, Wanted { id, graph, nodes, count, ..Wanted::default() })
    }

    fn cuStreamGetCaptureInfo_v3[12030] | cuStreamGetCaptureInfo_v3_ptsz[12030]: (
        driver, stream: Stream, status: Out<u32>, id: Out<u64>, graph: Out<GraphHandle>,
        nodes: Out<*const NodeHandle>, data: Out<*const EdgeData>, count: Out<usize>
    ) {
        driver.describe_capture(stream, status, Wanted { id, graph, nodes, data, count })
    }

    fn cuStreamUpdateCaptureDependencies[11030] | cuStreamUpdateCaptureDependencies_ptsz[11030]: (
        driver, stream: Stream, nodes: Nodes, count: usize, bits: u32
    ) {
        driver.update_capture_dependencies(driver.stream(stream), &nodes.edges(Data::NONE, count)?, replaces(bits)?)
    }

    fn cuStreamUpdateCaptureDependencies_v2[12030] | cuStreamUpdateCaptureDependencies_v2_ptsz[12030]: (
        driver, stream: Stream, nodes: Nodes, data: Data, count: usize, bits: u32
    ) {
        driver.update_capture_dependencies(driver.stream(stream), &nodes.edges(data, count)?, replaces(bits)?)
    }
}

fn replaces(bits: u32) -> Result<bool> {
    reserved(bits & !SET_DEPENDENCIES).map(|()| bits == SET_DEPENDENCIES)
}

/// What a caller may ask about an active capture.
#[derive(Default)]
struct Wanted {
    id: Out<u64>,
    graph: Out<GraphHandle>,
    nodes: Out<*const NodeHandle>,
    data: Out<*const EdgeData>,
    count: Out<usize>,
}

impl Call {
    fn describe_capture(&self, stream: Stream, status: Out<u32>, wanted: Wanted) -> Result<()> {
        let (wants_nodes, wants_data) = (wanted.nodes.require().is_ok(), wanted.data.require().is_ok());
        // The numbers are those of `CUstreamCaptureStatus`.
        status.fill(|| match self.capture_status(self.stream(stream))? {
            CaptureStatus::None => Ok(0),
            CaptureStatus::Active(info) => {
                check_query(wants_nodes, wants_data, info.has_edge_data)?;
                wanted.id.offer(info.id);
                wanted.graph.offer(info.graph);
                wanted.nodes.offer(first(info.dependencies));
                wanted.data.offer(first(info.edge_data));
                wanted.count.offer(info.dependencies.len());
                Ok(1)
            }
            CaptureStatus::Invalidated => Ok(2),
        })
    }
}

/// An array as C takes it.
fn first<T>(items: *const [T]) -> *const T {
    if items.is_empty() { std::ptr::null() } else { items.cast() }
}
