//! Streams, the order between them, and events.

use std::sync::atomic::Ordering;
use std::thread;

use cutover_tests::{Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::callbacks::hold;
use crate::support::*;

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const DISABLE_TIMING: u32 = 2;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_kernel_runs_while_nobody_waits).only_on(HOSTED),
        test(the_null_stream_waits_for_blocking_streams).only_on(HOSTED),
        test(blocking_streams_wait_for_the_null_stream).only_on(HOSTED),
        test(a_non_blocking_stream_passes_the_null_stream).only_on(HOSTED),
        test(each_thread_has_its_own_default_stream).only_on(HOSTED),
        test(a_stream_waits_for_what_an_event_had_captured).only_on(HOSTED),
        test(a_destroyed_stream_finishes_its_work).only_on(HOSTED),
        test(events_time_the_work_between_them).only_on(HOSTED),
        test(order_holds_across_many_streams),
        test(an_event_captures_a_whole_context),
        test(a_whole_context_waits_for_an_event),
        test(streams_and_events_check_their_arguments),
    ]
}

/// A context with the kernels and one word, which is 1.
fn scene() -> (Context, Module, Buffer) {
    (Context::new(), Module::new(KERNELS), Buffer::from_slice(&[1u32]))
}

fn stream(flags: u32) -> u64 {
    get!(u64, cuStreamCreate(flags))
}

fn event(flags: u32) -> u64 {
    get!(u64, cuEventCreate(flags))
}

fn a_kernel_runs_while_nobody_waits() {
    let (_context, module, _) = scene();
    let (flag, words) = pinned(1);
    multiply_add(module, 0, flag, 0, 1);
    while words[0].load(Ordering::Acquire) == 0 {
        thread::yield_now();
    }
    assert_eq!(words[0].load(Ordering::Acquire), 1);
}

fn the_null_stream_waits_for_blocking_streams() {
    let (_context, module, value) = scene();
    let blocking = stream(0);
    let gate = Gate::close(module, blocking);
    fails!(NOT_READY, cuStreamQuery(0));
    multiply_add(module, blocking, value, 2, 0);
    multiply_add(module, LEGACY, value, 1, 1);
    gate.open();
    assert_eq!(value.read::<u32>(), [3]);
}

fn blocking_streams_wait_for_the_null_stream() {
    for blocking in [None, Some(PER_THREAD)] {
        let (_context, module, value) = scene();
        let gate = Gate::close(module, 0);
        multiply_add(module, 0, value, 2, 0);
        let blocking = blocking.unwrap_or_else(|| stream(0));
        multiply_add(module, blocking, value, 1, 1);
        fails!(NOT_READY, cuStreamQuery(blocking));
        gate.open();
        assert_eq!(value.read::<u32>(), [3]);
    }
}

fn a_non_blocking_stream_passes_the_null_stream() {
    let (_context, module, value) = scene();
    let (free, mut fetched) = (stream(NON_BLOCKING), 0u32);
    let _gate = Gate::close(module, 0);
    multiply_add(module, free, value, 5, 0);
    ok!(cuMemcpyDtoHAsync_v2(&mut fetched, value.address, 4, free));
    ok!(cuStreamSynchronize(free));
    assert_eq!(fetched, 5);
    fails!(NOT_READY, cuStreamQuery(0));
}

fn each_thread_has_its_own_default_stream() {
    let (context, module, value) = scene();
    let _gate = Gate::close(module, PER_THREAD);
    fails!(NOT_READY, cuStreamQuery_ptsz(0));
    let other = || {
        let mut fetched = 0u32;
        ok!(cuCtxSetCurrent(context.0));
        ok!(cuMemcpyDtoH_v2_ptds(&mut fetched, value.address, 4));
        ok!(cuStreamQuery_ptsz(0));
        fails!(NOT_READY, cuStreamQuery_ptsz(LEGACY));
        fetched
    };
    assert_eq!(thread::scope(|scope| scope.spawn(other).join().unwrap()), 1);
}

fn a_stream_waits_for_what_an_event_had_captured() {
    let (_context, module, value) = scene();
    let (producer, consumer, produced) = (stream(NON_BLOCKING), stream(NON_BLOCKING), event(DISABLE_TIMING));
    let gate = Gate::close(module, producer);
    multiply_add(module, producer, value, 2, 0);
    ok!(cuEventRecord(produced, producer));
    ok!(cuStreamWaitEvent(consumer, produced, 0));
    fails!(NOT_READY, cuEventQuery(produced));
    ok!(cuEventRecord(produced, stream(NON_BLOCKING)));
    ok!(cuEventSynchronize(produced));
    ok!(cuEventDestroy_v2(produced));

    multiply_add(module, consumer, value, 1, 1);
    fails!(NOT_READY, cuStreamQuery(consumer));
    gate.open();
    ok!(cuStreamSynchronize(consumer));
    assert_eq!(value.read::<u32>(), [3]);
}

fn a_destroyed_stream_finishes_its_work() {
    let (_context, module, value) = scene();
    let doomed = stream(NON_BLOCKING);
    let gate = Gate::close(module, doomed);
    multiply_add(module, doomed, value, 7, 0);
    ok!(cuStreamDestroy_v2(doomed));
    gate.open();
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(value.read::<u32>(), [7]);
}

fn events_time_the_work_between_them() {
    let (_context, module, _) = scene();
    let (start, end) = (event(0), event(0));
    ok!(cuEventRecord(start, 0));
    let gate = Gate::close(module, 0);
    ok!(cuEventRecord(end, 0));
    fails!(NOT_READY, cuEventElapsedTime_v2(&mut 0f32, start, end));
    gate.open();
    ok!(cuEventSynchronize(end));
    let forwards = get!(f32, cuEventElapsedTime_v2(start, end));
    assert!(forwards > 0.0, "{forwards}");
    assert_eq!(get!(f32, cuEventElapsedTime_v2(end, start)), -forwards);
}

fn order_holds_across_many_streams() {
    let (_context, module, value) = scene();
    let streams = [stream(0), PER_THREAD, stream(0)];
    let mut expected = 1u32;
    for step in 0..100 {
        let stream = if step % 2 == 0 { 0 } else { streams[step as usize % 3] };
        multiply_add(module, stream, value, 3, step);
        expected = expected.wrapping_mul(3).wrapping_add(step);
    }
    assert_eq!(value.read::<u32>(), [expected]);
}

fn an_event_captures_a_whole_context() {
    let (context, all) = (Context::new(), event(0));
    let [first, second] = [0, stream(NON_BLOCKING)].map(hold);
    ok!(cuCtxRecordEvent(context.0, all));
    let _later = hold(stream(NON_BLOCKING));
    drop(first);
    ok!(cuStreamSynchronize(0));
    fails!(NOT_READY, cuEventQuery(all));
    drop(second);
    ok!(cuEventSynchronize(all));

    fails!(INVALID_CONTEXT, cuCtxRecordEvent(MADE_UP[0], all));
    fails!(INVALID_HANDLE, cuCtxRecordEvent(Context::new().0, all));
}

fn a_whole_context_waits_for_an_event() {
    let (_other, released) = (Context::new(), event(0));
    let held = hold(0);
    ok!(cuEventRecord(released, 0));
    let (context, values) = (Context::new(), Buffer::zeroed(8));
    let old = stream(NON_BLOCKING);
    assert_eq!(synchronize(), Status::SUCCESS);
    ok!(cuCtxWaitEvent(context.0, released));
    for (stream, offset) in [(old, 0), (stream(NON_BLOCKING), 4)] {
        let marked = event(0);
        ok!(cuEventRecord(marked, stream));
        ok!(cuMemsetD32Async(values.address + offset, 7, 1, stream));
        fails!(NOT_READY, cuEventQuery(marked));
    }
    drop(held);
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(values.read::<u32>(), [7, 7]);

    fails!(INVALID_CONTEXT, cuCtxWaitEvent(MADE_UP[0], released));
    fails!(INVALID_HANDLE, cuCtxWaitEvent(context.0, MADE_UP[0]));
}

fn streams_and_events_check_their_arguments() {
    let context = Context::new();
    fails!(INVALID_VALUE, cuStreamCreate(&mut 0u64, 8));
    fails!(INVALID_VALUE, cuEventCreate(&mut 0u64, 64));
    fails!(INVALID_HANDLE, cuStreamDestroy_v2(0));

    let (queue, mut flags, mut owner, mut capturing) = (stream(NON_BLOCKING), 0u32, 0u64, 9u32);
    ok!(cuStreamGetFlags(queue, &mut flags));
    ok!(cuStreamGetCtx(queue, &mut owner));
    ok!(cuStreamIsCapturing(queue, &mut capturing));
    assert_eq!((flags, owner, capturing), (NON_BLOCKING, context.0, 0));

    ok!(cuStreamGetGreenCtx(queue, &mut owner));
    assert_eq!(owner, 0);
    fails!(INVALID_HANDLE, cuStreamGetGreenCtx(MADE_UP[0], &mut owner));

    let (timed, untimed, unrecorded) = (event(0), event(DISABLE_TIMING), event(0));
    ok!(cuEventQuery(unrecorded));
    ok!(cuStreamWaitEvent(queue, unrecorded, 0));
    ok!(cuEventRecord(timed, queue));
    ok!(cuEventRecord(untimed, queue));
    ok!(cuStreamSynchronize(queue));
    for other in [untimed, unrecorded] {
        assert_eq!(cu!(cuEventElapsedTime_v2(&mut 0f32, timed, other)), Status::INVALID_HANDLE);
    }

    let _foreign = Context::new();
    fails!(INVALID_HANDLE, cuEventRecord(timed, 0));
    ok!(cuStreamWaitEvent(0, timed, 0));
}
