//! Streams and events.

use cutover_core::driver::{ContextHandle, EventHandle, PRIORITIES, StreamHandle};

use super::{Device, Stream};
use crate::args::{Out, flags, reserved};

/// `CU_EVENT_RECORD_EXTERNAL` and `CU_EVENT_WAIT_EXTERNAL`, the only flag of each call.
const EXTERNAL: u32 = 1;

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

    fn cuStreamWaitEvent[3020] | cuStreamWaitEvent_ptsz[7000]: (driver, stream: Stream, event: EventHandle, bits: u32) {
        if bits == EXTERNAL {
            return driver.capture_external(driver.stream(stream), event, true);
        }
        reserved(bits)?;
        driver.stream_wait_event(driver.stream(stream), event)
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

    fn cuEventRecordWithFlags[11010] | cuEventRecordWithFlags_ptsz[11010]: (
        driver, event: EventHandle, stream: Stream, bits: u32
    ) {
        if bits == EXTERNAL {
            return driver.capture_external(driver.stream(stream), event, false);
        }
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
