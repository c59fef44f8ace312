//! Stream capture, and its rules.

use std::sync::atomic::{AtomicU32, Ordering};
use std::{ptr, slice, thread};

use cutover_tests::{Buffer, Status, Test, cu, ok, synchronize};

use super::fixtures::*;
use crate::memory::free_bytes;
use crate::support::*;

const PER_THREAD: u64 = 2;
const EXTERNAL: u32 = 1;

// `CUstreamUpdateCaptureDependencies_flags`.
const ADD: u32 = 0;
const SET: u32 = 1;

// `CUstreamCaptureStatus`.
const NONE: u32 = 0;
const ACTIVE: u32 = 1;
const INVALIDATED: u32 = 2;

pub fn tests() -> Vec<Test> {
    vec![
        test(captured_work_runs_only_at_launch),
        test(events_fork_and_join_a_capture),
        test(a_capture_can_be_read_and_steered),
        test(a_capture_adds_to_a_graph_that_exists),
        test(a_call_that_breaks_a_rule_invalidates_the_capture),
        test(a_capture_begins_and_ends_in_one_stream),
        test(a_fork_must_be_joined),
        test(work_that_is_cut_loose_need_not_be_joined),
        our_test(a_graph_under_capture_is_copied_but_loses_nothing),
        our_test(a_batch_is_captured_unless_it_reads_during_the_call),
        our_test(a_captured_launch_cannot_be_updated_from_the_device),
        test(two_captures_cannot_merge),
        test(only_blocking_captures_hold_up_the_legacy_stream),
        test(the_modes_say_who_may_allocate),
        test(only_a_relaxed_capture_ends_in_another_thread),
        our_test(an_array_can_be_destroyed_during_capture),
        our_test(a_capture_ends_with_its_stream_or_context),
    ]
}

fn status(stream: u64) -> u32 {
    query!(u32, cuStreamIsCapturing(stream))
}

/// Ends a capture that gives no graph.
fn abandon(stream: u64) -> Status {
    let mut graph = 9u64;
    let outcome = cu!(cuStreamEndCapture(stream, &mut graph));
    assert_eq!((graph, status(stream)), (0, NONE));
    outcome
}

fn captured_work_runs_only_at_launch() {
    let (scene, event, calls) = (Scene::new(), new_event(), AtomicU32::new(0));
    let [function, data] = count_in(&calls);
    let graph = scene.capture(|| {
        assert_eq!(status(scene.stream), ACTIVE);
        ok!(cuStreamWaitEvent(scene.stream, event, EXTERNAL));
        ok!(cuStreamWriteValue32_v2(scene.stream, scene.value.address, 0x300, 0));
        ok!(cuMemsetD8Async(scene.value.address, 4, 1, scene.stream));
        scene.step(2, 0);
        ok!(cuLaunchHostFunc(scene.stream, function, data));
        ok!(cuEventRecordWithFlags(event, scene.stream, EXTERNAL));
    });
    assert_eq!(node_types(graph), [WAIT_EVENT, BATCH_MEM_OP, MEMSET, KERNEL, HOST, EVENT_RECORD]);
    assert_eq!(query!([u64; 2], cuGraphHostNodeGetParams(nodes(graph)[4])), [function, data]);
    assert_eq!((status(scene.stream), scene.read(), calls.load(Ordering::SeqCst)), (NONE, 1, 0));
    assert_eq!((scene.run(instantiate(graph)), calls.load(Ordering::SeqCst)), (0x608, 1));
    fails!(ILLEGAL_STATE, cuStreamWaitEvent(scene.stream, event, EXTERNAL));
    fails!(ILLEGAL_STATE, cuEventRecordWithFlags(event, scene.stream, EXTERNAL));
}

fn events_fork_and_join_a_capture() {
    let (scene, side) = (Scene::new(), new_stream(NON_BLOCKING));
    let graph = scene.capture(|| {
        scene.step(2, 0);
        follow(side, scene.stream);
        assert_eq!(status(side), ACTIVE);
        multiply_add(scene.module, side, scene.value, 1, 3);
        assert_eq!(scene.module.function("empty").launch(ONE, ONE, 0, scene.stream, &[]), Status::SUCCESS);
        follow(scene.stream, side);
        scene.step(10, 0);
    });
    let [top, left, right, bottom] = nodes(graph).try_into().unwrap();
    assert_eq!(list!(cuGraphNodeGetDependentNodes(top)), [left, right]);
    assert_eq!(list!(cuGraphNodeGetDependencies(bottom)), [right, left]);
    assert_eq!((status(side), scene.run(instantiate(graph))), (NONE, 50));
}

/// The id, the graph and the dependencies of an active capture.
fn capture_info(stream: u64) -> (u64, u64, Vec<u64>) {
    let (mut status, mut id, mut graph, mut nodes, mut count) = (0u32, 0u64, 0u64, ptr::null::<u64>(), 0usize);
    ok!(cuStreamGetCaptureInfo_v2(stream, &mut status, &mut id, &mut graph, &mut nodes, &mut count));
    assert_eq!((status, query!(u64, cuStreamGetCaptureInfo(stream, &mut 0u32))), (ACTIVE, id));
    // SAFETY: the driver lends that many nodes until the stream's next call.
    (id, graph, if count == 0 { Vec::new() } else { unsafe { slice::from_raw_parts(nodes, count) }.to_vec() })
}

fn a_capture_can_be_read_and_steered() {
    let scene = Scene::new();
    fails!(ILLEGAL_STATE, cuStreamUpdateCaptureDependencies(scene.stream, 0, 0, SET));
    ok!(cuStreamBeginCapture(scene.stream));
    let (id, graph, tail) = capture_info(scene.stream);
    assert_eq!(tail, [0u64; 0]);
    scene.step(2, 0);
    let (first, mut exec) = (nodes(graph)[0], 0u64);
    let inserted = scene.add_step(graph, &[first], 1, 3);
    ok!(cuStreamUpdateCaptureDependencies(scene.stream, &[inserted, first], 2, ADD));
    fails!(INVALID_VALUE, cuStreamUpdateCaptureDependencies(scene.stream, &add_empty(new_graph(), &[]), 1, SET));
    assert_eq!(capture_info(scene.stream), (id, graph, vec![first, inserted]));
    fails!(ILLEGAL_STATE, cuGraphDestroy(graph));
    fails!(ILLEGAL_STATE, cuGraphInstantiateWithFlags(&mut exec, graph, 0));

    ok!(cuStreamUpdateCaptureDependencies_v2(scene.stream, &inserted, &PROGRAMMATIC, 1, SET));
    let (mut status, mut tail, mut data, mut count) = (0u32, 0u64, ptr::null::<u64>(), 0usize);
    fails!(LOSSY_QUERY, cuStreamGetCaptureInfo_v3(scene.stream, &mut status, 0, 0, &mut tail, 0, &mut count));
    ok!(cuStreamGetCaptureInfo_v3(scene.stream, &mut status, 0, 0, &mut tail, &mut data, &mut count));
    // SAFETY: the driver lends the data of its one dependency.
    assert_eq!((count, unsafe { data.read() }), (1, PROGRAMMATIC));
    scene.step(10, 0);
    assert_eq!(scene.end_capture(), graph);
    assert_eq!(scene.run(instantiate(graph)), 50);
    scene.capture(|| assert_ne!(capture_info(scene.stream).0, id));
}

fn a_capture_adds_to_a_graph_that_exists() {
    let (scene, graph) = (Scene::new(), new_graph());
    let first = scene.add_step(graph, &[], 1, 3);
    fails!(INVALID_VALUE, cuStreamBeginCaptureToGraph(scene.stream, new_graph(), &first, 0, 1, GLOBAL));
    ok!(cuStreamBeginCaptureToGraph(scene.stream, graph, &first, 0, 1, GLOBAL));
    scene.step(2, 0);
    assert_eq!((scene.end_capture(), list!(cuGraphGetRootNodes(graph))), (graph, vec![first]));
    assert_eq!(scene.run(instantiate(graph)), 8);
}

fn a_call_that_breaks_a_rule_invalidates_the_capture() {
    extern "C" fn callback() {}
    let (scene, outside, inside, exec) = (Scene::new(), new_event(), new_event(), instantiate(new_graph()));
    let (stream, address) = (PER_THREAD, scene.value.address);
    ok!(cuEventRecord(outside, scene.stream));
    let violations: [(Status, &dyn Fn() -> Status); 15] = [
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuStreamSynchronize(stream))),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuStreamQuery(stream))),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &synchronize),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuCtxRecordEvent(scene.context.0, outside))),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuCtxWaitEvent(scene.context.0, inside))),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuMemcpyHtoD_v2_ptds(address, &7u32, 4))),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuStreamAddCallback(stream, callback as *const (), 0, 0))),
        (Status::STREAM_CAPTURE_UNSUPPORTED, &|| cu!(cuGraphLaunch(exec, stream))),
        (Status::STREAM_CAPTURE_IMPLICIT, &|| cu!(cuMemsetD32_v2(address, 7, 1))),
        (Status::STREAM_CAPTURE_IMPLICIT, &|| cu!(cuStreamSynchronize(0))),
        (Status::STREAM_CAPTURE_IMPLICIT, &|| cu!(cuStreamWaitEvent(0, inside, 0))),
        (Status::STREAM_CAPTURE_ISOLATION, &|| cu!(cuStreamWaitEvent(stream, outside, 0))),
        (Status::CAPTURED_EVENT, &|| cu!(cuEventQuery(inside))),
        (Status::CAPTURED_EVENT, &|| cu!(cuEventSynchronize(inside))),
        (Status::CAPTURED_EVENT, &|| cu!(cuEventElapsedTime(&mut 0f32, outside, inside))),
    ];
    for (index, (error, violate)) in violations.into_iter().enumerate() {
        ok!(cuStreamBeginCapture_v2(stream, RELAXED));
        ok!(cuEventRecord(inside, stream));
        assert_eq!((violate(), status(stream)), (error, INVALIDATED), "violation {index}");
        fails!(STREAM_CAPTURE_INVALIDATED, cuMemsetD32Async(address, 7, 1, stream));
        assert_eq!(abandon(stream), Status::STREAM_CAPTURE_INVALIDATED);
    }
    assert_eq!(scene.read(), 1);
    ok!(cuEventRecord(inside, stream));
    ok!(cuEventSynchronize(inside));
}

fn a_capture_begins_and_ends_in_one_stream() {
    let (scene, side, mut graph) = (Scene::new(), new_stream(0), 0u64);
    fails!(STREAM_CAPTURE_UNSUPPORTED, cuStreamBeginCapture_v2(0, GLOBAL));
    fails!(INVALID_VALUE, cuStreamBeginCapture_v2(scene.stream, 3));
    ok!(cuStreamBeginCapture_v2(scene.stream, GLOBAL));
    fails!(ILLEGAL_STATE, cuStreamBeginCapture_v2(scene.stream, GLOBAL));
    fails!(ILLEGAL_STATE, cuStreamEndCapture(side, &mut graph));
    follow(side, scene.stream);
    fails!(STREAM_CAPTURE_UNMATCHED, cuStreamEndCapture(side, &mut graph));
    assert_eq!((abandon(scene.stream), status(side)), (Status::STREAM_CAPTURE_INVALIDATED, NONE));
}

fn a_fork_must_be_joined() {
    let scene = Scene::new();
    for destroyed in [false, true] {
        let side = new_stream(0);
        scene.capture(|| follow(side, scene.stream));
        ok!(cuStreamBeginCapture_v2(scene.stream, GLOBAL));
        follow(side, scene.stream);
        multiply_add(scene.module, side, scene.value, 2, 0);
        let graph = capture_info(side).1;
        if destroyed {
            ok!(cuStreamDestroy_v2(side));
        }
        assert_eq!(abandon(scene.stream), Status::STREAM_CAPTURE_UNJOINED);
        fails!(INVALID_VALUE, cuGraphDestroy(graph));
    }
    assert_eq!(scene.read(), 1);
}

fn work_that_is_cut_loose_need_not_be_joined() {
    let (scene, side) = (Scene::new(), new_stream(0));
    let fork_and_join = || {
        follow(side, scene.stream);
        multiply_add(scene.module, side, scene.value, 2, 0);
        follow(scene.stream, side);
    };
    let replaced = scene.capture(|| {
        fork_and_join();
        ok!(cuStreamUpdateCaptureDependencies(scene.stream, 0, 0, SET));
    });
    let severed = scene.capture(|| {
        fork_and_join();
        scene.step(3, 0);
        let graph = capture_info(side).1;
        ok!(cuGraphRemoveDependencies(graph, &nodes(graph)[0], &nodes(graph)[1], 1));
    });
    assert_eq!([replaced, severed].map(|graph| scene.run(instantiate(graph))), [2, 6]);
}

fn a_graph_under_capture_is_copied_but_loses_nothing() {
    let (scene, [parent, other]) = (Scene::new(), [new_graph(), new_graph()]);
    let node = get!(u64, cuGraphAddChildGraphNode(parent, 0, 0, new_graph()));
    let child = query!(u64, cuGraphChildGraphNodeGetGraph(node));
    ok!(cuStreamBeginCaptureToGraph(scene.stream, child, 0, 0, 0, GLOBAL));
    scene.step(2, 0);
    fails!(ILLEGAL_STATE, cuGraphDestroyNode(nodes(child)[0]));
    fails!(ILLEGAL_STATE, cuGraphDestroyNode(node));
    fails!(ILLEGAL_STATE, cuGraphNodeSetParams(node, &mut NodeParams::new(GRAPH, other)));
    fails!(ILLEGAL_STATE, cuGraphDestroy(parent));
    fails!(ILLEGAL_STATE, cuGraphInstantiateWithFlags(&mut 0u64, parent, 0));
    get!(u64, cuGraphAddChildGraphNode(other, 0, 0, child));
    scene.step(3, 0);
    assert_eq!(scene.end_capture(), child);
    assert_eq!([parent, other].map(|graph| scene.run(instantiate(graph))), [6, 2]);
}

fn a_batch_is_captured_unless_it_reads_during_the_call() {
    // `CUmemcpySrcAccessOrder`.
    const IN_STREAM: u32 = 1;
    const DURING_CALL: u32 = 2;
    let (scene, other, input) = (Scene::new(), new_stream(0), AtomicU32::new(5));
    let copy = |from: u64, order: u32, stream: u64| {
        cu!(cuMemcpyWithAttributesAsync(scene.value.address, from, 4, &[order, 0, 0, 0, 0, 0], stream))
    };
    let (pageable, device) = (on_host(&input).host, Buffer::from_slice(&[9u32]).address);
    let graph = scene.capture(|| {
        assert_eq!([copy(pageable, IN_STREAM, scene.stream), copy(device, DURING_CALL, other)], [Status::SUCCESS; 2]);
    });
    input.store(7, Ordering::SeqCst);
    assert_eq!([scene.read(), scene.run(instantiate(graph))], [9, 7]);

    ok!(cuStreamBeginCapture_v2(scene.stream, RELAXED));
    assert_eq!(copy(pageable, DURING_CALL, scene.stream), Status::STREAM_CAPTURE_UNSUPPORTED);
    assert_eq!(abandon(scene.stream), Status::STREAM_CAPTURE_INVALIDATED);
}

fn a_captured_launch_cannot_be_updated_from_the_device() {
    const DEVICE_UPDATABLE: u64 = 13;
    let scene = Scene::new();
    let attribute = [DEVICE_UPDATABLE, 1, 0, 0, 0, 0, 0, 0, 0];
    // `CUlaunchConfig`: one thread, and one attribute.
    let config = [1 << 32 | 1, 1 << 32 | 1, 1 << 32 | 1, 0, scene.stream, attribute.as_ptr() as u64, 1];
    let function = scene.module.function("empty").0;
    let graph = scene.capture(|| fails!(NOT_SUPPORTED, cuLaunchKernelEx(&config, function, 0, 0)));
    assert_eq!(nodes(graph), [0u64; 0]);
}

fn two_captures_cannot_merge() {
    let (scene, other, event) = (Scene::new(), new_stream(0), new_event());
    ok!(cuStreamBeginCapture_v2(scene.stream, GLOBAL));
    ok!(cuStreamBeginCapture_v2(other, GLOBAL));
    ok!(cuEventRecord(event, other));
    fails!(STREAM_CAPTURE_MERGE, cuStreamWaitEvent(scene.stream, event, 0));
    assert_eq!([scene.stream, other].map(abandon), [Status::STREAM_CAPTURE_INVALIDATED; 2]);
}

fn only_blocking_captures_hold_up_the_legacy_stream() {
    let scene = Scene::new();
    scene.capture(|| fails!(STREAM_CAPTURE_IMPLICIT, cuStreamIsCapturing(0, &mut 0u32)));
    let scene = Scene { stream: new_stream(NON_BLOCKING), ..scene };
    let graph = scene.capture(|| multiply_add(scene.module, 0, scene.value, 2, 0));
    assert_eq!((nodes(graph).len(), scene.read()), (0, 2));
}

fn in_another_thread<T: Send>(scene: &Scene, work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            ok!(cuCtxSetCurrent(scene.context.0));
            work()
        });
        other.join().unwrap()
    })
}

fn the_modes_say_who_may_allocate() {
    let scene = Scene::new();
    // The capture's mode, then for each mode of a thread whether the capturing one and another may allocate.
    for (capture, allowed) in [
        (GLOBAL, [[false, false], [false, true], [true, true]]),
        (THREAD_LOCAL, [[false, true], [false, true], [true, true]]),
        (RELAXED, [[true; 2]; 3]),
    ] {
        for (mode, elsewhere) in
            [GLOBAL, THREAD_LOCAL, RELAXED].into_iter().flat_map(|mode| [(mode, false), (mode, true)])
        {
            let allocate = || {
                let mut exchanged = mode;
                ok!(cuThreadExchangeStreamCaptureMode(&mut exchanged));
                let status = cu!(cuMemAlloc_v2(&mut 0u64, 4));
                assert_eq!(exchanged, GLOBAL);
                ok!(cuThreadExchangeStreamCaptureMode(&mut exchanged));
                assert_eq!(exchanged, mode);
                status
            };
            ok!(cuStreamBeginCapture_v2(scene.stream, capture));
            let allocated = if elsewhere { in_another_thread(&scene, allocate) } else { allocate() };
            let expected = match allowed[mode as usize][usize::from(elsewhere)] {
                true => [Status::SUCCESS; 2],
                false => [Status::STREAM_CAPTURE_UNSUPPORTED, Status::STREAM_CAPTURE_INVALIDATED],
            };
            let ended = cu!(cuStreamEndCapture(scene.stream, &mut 0u64));
            assert_eq!([allocated, ended], expected, "capture {capture}, mode {mode}, elsewhere {elsewhere}");
        }
    }
    fails!(INVALID_VALUE, cuThreadExchangeStreamCaptureMode(&mut 3u32));
    ok!(cuStreamBeginCapture_v2(scene.stream, GLOBAL));
    fails!(STREAM_CAPTURE_UNSUPPORTED, cuMemFree_v2(scene.value.address));
    assert_eq!((abandon(scene.stream), scene.read()), (Status::STREAM_CAPTURE_INVALIDATED, 1));
}

fn only_a_relaxed_capture_ends_in_another_thread() {
    let scene = Scene::new();
    for (mode, outcome) in [(RELAXED, Status::SUCCESS), (THREAD_LOCAL, Status::STREAM_CAPTURE_WRONG_THREAD)] {
        ok!(cuStreamBeginCapture_v2(scene.stream, mode));
        assert_eq!(in_another_thread(&scene, || cu!(cuStreamEndCapture(scene.stream, &mut 0u64))), outcome);
    }
}

fn an_array_can_be_destroyed_during_capture() {
    // `CUDA_ARRAY_DESCRIPTOR`: one row of 256 bytes, with one channel.
    const DESCRIPTOR: [u64; 3] = [256, 0, 1 << 32 | 1];
    let scene = Scene::new();
    let (before, array) = (free_bytes(), get!(u64, cuArrayCreate_v2(&DESCRIPTOR)));
    scene.capture(|| ok!(cuArrayDestroy(array)));
    assert_eq!(free_bytes(), before);
}

fn a_capture_ends_with_its_stream_or_context() {
    let (scene, doomed) = (Scene::new(), new_stream(0));
    ok!(cuStreamBeginCapture_v2(doomed, GLOBAL));
    follow(scene.stream, doomed);
    ok!(cuStreamDestroy_v2(doomed));
    assert_eq!(status(scene.stream), NONE);

    let other = Scene::new();
    ok!(cuStreamBeginCapture_v2(other.stream, GLOBAL));
    follow(scene.stream, other.stream);
    drop(other);
    scene.step(2, 0);
    assert_eq!(scene.read(), 2);
}
