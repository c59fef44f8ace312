//! Streams and events.

use cutover_core::driver::{ContextHandle, EventHandle, PRIORITIES, StreamHandle};

use super::{Device, Stream};
use crate::args::{Out, flags, reserved};

/// `CU_STREAM_CAPTURE_STATUS_NONE`. No capture can begin, so it is every stream's status.
const NOT_CAPTURING: u32 = 0;

api! {
    fn cuStreamCreate[2000]: (driver, stream: Out<StreamHandle>, bits: u32) {
        stream.fill(|| driver.create_stream(flags(bits)?, *PRIORITIES.end()))
    }

    fn cuStreamCreateWithPriority[5050]: (driver, stream: Out<StreamHandle>, bits: u32, priority: i32) {
        stream.fill(|| driver.create_stream(flags(bits)?, priority))
    }

    fn cuStreamDestroy[2000] | cuStreamDestroy_v2[4000]: (driver, stream: StreamHandle) {
        driver.destroy_stream(stream)
    }

    fn cuStreamSynchronize[2000] | cuStreamSynchronize_ptsz[7000]: (driver, stream: Stream) {
        driver.synchronize_stream(driver.stream(stream))
    }

    fn cuStreamQuery[2000] | cuStreamQuery_ptsz[7000]: (driver, stream: Stream) {
        driver.query_stream(driver.stream(stream))
    }

    // The only flag is for use during capture.
    fn cuStreamWaitEvent[3020] | cuStreamWaitEvent_ptsz[7000]: (driver, stream: Stream, event: EventHandle, bits: u32) {
        reserved(bits)?;
        driver.stream_wait_event(driver.stream(stream), event)
    }

    fn cuStreamIsCapturing[10000] | cuStreamIsCapturing_ptsz[10000]: (driver, stream: Stream, status: Out<u32>) {
        status.fill(|| driver.stream_info(driver.stream(stream)).map(|_| NOT_CAPTURING))
    }

    // The later arguments of each version are written only during capture.
    fn cuStreamGetCaptureInfo[10010] | cuStreamGetCaptureInfo_ptsz[10010]
        | cuStreamGetCaptureInfo_v2[11030] | cuStreamGetCaptureInfo_v2_ptsz[11030]
        | cuStreamGetCaptureInfo_v3[12030] | cuStreamGetCaptureInfo_v3_ptsz[12030]:
        (driver, stream: Stream, status: Out<u32>)
    {
        status.fill(|| driver.stream_info(driver.stream(stream)).map(|_| NOT_CAPTURING))
    }

    fn cuStreamGetFlags[5050] | cuStreamGetFlags_ptsz[7000]: (driver, stream: Stream, bits: Out<u32>) {
        bits.set(driver.stream_info(driver.stream(stream))?.flags.bits())
    }

    fn cuStreamGetPriority[5050] | cuStreamGetPriority_ptsz[7000]: (driver, stream: Stream, priority: Out<i32>) {
        priority.set(driver.stream_info(driver.stream(stream))?.attributes.priority)
    }

    fn cuStreamGetId[12000] | cuStreamGetId_ptsz[12000]: (driver, stream: Stream, id: Out<u64>) {
        id.set(driver.stream_info(driver.stream(stream))?.id)
    }

    fn cuStreamGetDevice[12080] | cuStreamGetDevice_ptsz[12080]: (driver, stream: Stream, device: Out<Device>) {
        device.set(driver.stream_info(driver.stream(stream))?.device)
    }

    fn cuStreamGetCtx[9020] | cuStreamGetCtx_ptsz[9020]: (driver, stream: Stream, context: Out<ContextHandle>) {
        context.set(driver.stream_info(driver.stream(stream))?.context)
    }

    fn cuStreamGetCtx_v2[12050] | cuStreamGetCtx_v2_ptsz[12050]: (
        driver, stream: Stream, context: Out<ContextHandle>, green_context: Out<ContextHandle>
    ) {
        context.offer(driver.stream_info(driver.stream(stream))?.context);
        green_context.offer(ContextHandle::NULL);
        Ok(())
    }

    fn cuStreamGetGreenCtx[12040]: (driver, stream: Stream, green_context: Out<ContextHandle>) {
        green_context.fill(|| driver.stream_info(driver.stream(stream)).map(|_| ContextHandle::NULL))
    }

    fn cuEventCreate[2000]: (driver, event: Out<EventHandle>, bits: u32) {
        event.fill(|| driver.create_event(flags(bits)?))
    }

    fn cuEventDestroy[2000] | cuEventDestroy_v2[4000]: (driver, event: EventHandle) {
        driver.destroy_event(event)
    }

    fn cuEventRecord[2000] | cuEventRecord_ptsz[7000]: (driver, event: EventHandle, stream: Stream) {
        driver.record_event(event, driver.stream(stream))
    }

    // The only flag is for use during capture.
    fn cuEventRecordWithFlags[11010] | cuEventRecordWithFlags_ptsz[11010]: (
        driver, event: EventHandle, stream: Stream, bits: u32
    ) {
        reserved(bits)?;
        driver.record_event(event, driver.stream(stream))
    }

    fn cuCtxRecordEvent[12050]: (driver, context: ContextHandle, event: EventHandle) {
        driver.record_context(context, event)
    }

    fn cuCtxWaitEvent[12050]: (driver, context: ContextHandle, event: EventHandle) {
        driver.context_wait_event(context, event)
    }

    fn cuEventSynchronize[2000]: (driver, event: EventHandle) {
        driver.synchronize_event(event)
    }

    fn cuEventQuery[2000]: (driver, event: EventHandle) {
        driver.query_event(event)
    }

    fn cuEventElapsedTime[2000] | cuEventElapsedTime_v2[12080]: (
        driver, milliseconds: Out<f32>, start: EventHandle, end: EventHandle
    ) {
        milliseconds.fill(|| driver.elapsed_milliseconds(start, end))
    }
}
