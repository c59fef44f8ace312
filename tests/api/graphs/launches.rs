//! What a launch does, when, and what it keeps alive.

use std::sync::atomic::{AtomicU32, Ordering};

use cutover_tests::{Backend, Buffer, Status, Test, ok, synchronize};

use super::fixtures::*;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(every_way_of_instantiating_gives_a_launch),
        test(host_memory_is_read_and_written_at_launch),
        test(launches_of_one_graph_take_turns).only_on(HOSTED),
        test(event_nodes_order_other_streams).only_on(HOSTED),
        test(a_long_chain_is_cloned_updated_and_launched).only_on(ONCE),
        our_test(a_launch_follows_a_change_of_the_stack_size),
        our_test(a_graph_spans_contexts),
        our_test(a_launch_that_names_a_destroyed_object_queues_nothing),
        our_test(a_fault_in_a_graph_is_sticky),
        our_test(a_user_object_outlives_all_that_refers_to_it).only_on(&Backend::OURS_HOSTED),
        our_test(user_objects_count_their_references),
    ]
}

fn every_way_of_instantiating_gives_a_launch() {
    const AUTO_FREE: u64 = 1;
    const UPLOAD: u64 = 2;
    const DEVICE_LAUNCH: u64 = 4;
    const PRIORITY: u64 = 8;
    let scene = Scene::new();
    let graph = scene.capture(|| scene.step(2, 3));
    let (mut node, mut params) = (9u64, [UPLOAD | PRIORITY, scene.stream, 9, 9]);
    let execs = [
        get!(u64, cuGraphInstantiate(graph, 0, 0, 0)),
        get!(u64, cuGraphInstantiate_v2(graph, &mut node, 0, 0)),
        get!(u64, cuGraphInstantiateWithFlags(graph, AUTO_FREE)),
        get!(u64, cuGraphInstantiateWithParams(graph, &mut params)),
    ];
    assert_eq!((node, params[2], params[3] as u32), (0, 0, 0));
    for flags in [UPLOAD, 16, AUTO_FREE | DEVICE_LAUNCH] {
        fails!(INVALID_VALUE, cuGraphInstantiateWithFlags(&mut node, graph, flags));
    }
    fails!(INVALID_HANDLE, cuGraphInstantiateWithParams(&mut node, graph, &mut [UPLOAD, graph, 0, 0]));
    ok!(cuGraphDestroy(graph));
    ok!(cuGraphUpload(execs[0], scene.stream));
    assert_eq!(scene.read(), 1);
    assert_eq!(execs.map(|exec| query!(u64, cuGraphExecGetFlags(exec))), [0, 0, AUTO_FREE, PRIORITY]);
    assert_eq!(execs.map(|exec| scene.run(exec)), [5; 4]);
    ok!(cuGraphLaunch(execs[0], 0));
    ok!(cuGraphLaunch_ptsz(execs[0], 0));
    assert_eq!(scene.read(), 29);
}

fn host_memory_is_read_and_written_at_launch() {
    let scene = Scene::new();
    let [input, middle, output] = [0, 0, 0].map(AtomicU32::new);
    let exec = instantiate(scene.capture(|| {
        ok!(cuMemcpyHtoDAsync_v2(scene.value.address, &input, 4, scene.stream));
        scene.step(2, 1);
        ok!(cuMemcpyDtoHAsync_v2(&middle, scene.value.address, 4, scene.stream));
        ok!(cuMemcpyAsync(&output, &middle, 4, scene.stream));
    }));
    for value in [10, 20] {
        input.store(value, Ordering::SeqCst);
        assert_eq!((scene.run(exec), output.load(Ordering::SeqCst)), (2 * value + 1, 2 * value + 1));
    }
}

fn launches_of_one_graph_take_turns() {
    let (scene, other) = (Scene::new(), new_stream(NON_BLOCKING));
    let exec = instantiate(scene.capture(|| scene.step(2, 0)));
    let gate = Gate::close(scene.module, scene.stream);
    scene.step(1, 2);
    ok!(cuGraphLaunch(exec, scene.stream));
    ok!(cuGraphLaunch(exec, other));
    ok!(cuGraphExecDestroy(exec));
    fails!(NOT_READY, cuStreamQuery(other));
    gate.open();
    assert_eq!(scene.read(), 12);
}

fn event_nodes_order_other_streams() {
    let (scene, graph) = (Scene::new(), new_graph());
    let ([before, after], [earlier, later]) = ([new_event(), new_event()], [NON_BLOCKING; 2].map(new_stream));
    let wait = get!(u64, cuGraphAddEventWaitNode(graph, 0, 0, before));
    get!(u64, cuGraphAddEventRecordNode(graph, &scene.add_step(graph, &[wait], 2, 0), 1, after));
    let exec = instantiate(graph);

    let gate = Gate::close(scene.module, earlier);
    multiply_add(scene.module, earlier, scene.value, 1, 2);
    ok!(cuEventRecord(before, earlier));
    ok!(cuGraphLaunch(exec, scene.stream));
    fails!(NOT_READY, cuEventQuery(after));
    ok!(cuStreamWaitEvent(later, after, 0));
    multiply_add(scene.module, later, scene.value, 1, 1);
    gate.open();
    assert_eq!(scene.read(), 7);
}

fn a_long_chain_is_cloned_updated_and_launched() {
    const LENGTH: u32 = 10_000;
    let scene = Scene::new();
    let [ones, twos] = [1, 2].map(|addend| scene.capture(|| (0..LENGTH).for_each(|_| scene.step(1, addend))));
    let (clone, exec) = (get!(u64, cuGraphClone(twos)), instantiate(ones));
    let found = nodes(twos).into_iter().map(|node| get!(u64, cuGraphNodeFindInClone(node, clone)));
    assert!(found.eq(nodes(clone)));
    ok!(cuGraphExecUpdate_v2(exec, clone, &mut [0u64; 3]));
    assert_eq!(scene.run(exec), 1 + 2 * LENGTH);
}

fn a_launch_follows_a_change_of_the_stack_size() {
    const STACK_SIZE: u32 = 0;
    let scene = Scene::new();
    let exec = instantiate(scene.capture(|| {
        scene.step(2, 0);
        assert_eq!(scene.module.function("empty").launch(ONE, ONE, 0, scene.stream, &[]), Status::SUCCESS);
        scene.step(1, 3);
    }));
    ok!(cuCtxSetLimit(STACK_SIZE, 4096));
    assert_eq!(scene.run(exec), 5);
}

fn a_graph_spans_contexts() {
    let (first, second, graph) = (Scene::new(), Scene::new(), new_graph());
    let step = first.add_step(graph, &[], 2, 3);
    let copy = copy_word(on_device(second.value), on_device(first.value));
    let copied = get!(u64, cuGraphAddMemcpyNode(graph, &step, 1, &copy, first.context.0));
    first.add_step(graph, &[second.add_step(graph, &[copied], 10, 0)], 1, 1);
    let exec = instantiate(graph);
    assert_eq!((second.run(exec), first.value.read::<u32>()[0]), (50, 6));
    drop(first);
    fails!(INVALID_CONTEXT, cuGraphLaunch(exec, second.stream));
}

fn a_launch_that_names_a_destroyed_object_queues_nothing() {
    let (scene, event, buffer) = (Scene::new(), new_event(), Buffer::zeroed(4));
    let after_a_fill = |work: &dyn Fn()| {
        instantiate(scene.capture(|| {
            ok!(cuMemsetD32Async(scene.value.address, 7, 1, scene.stream));
            work();
        }))
    };
    let of_module = after_a_fill(&|| scene.step(2, 0));
    let of_memory = after_a_fill(&|| ok!(cuMemcpyAsync(buffer.address, scene.value.address, 4, scene.stream)));
    let of_event = after_a_fill(&|| ok!(cuEventRecordWithFlags(event, scene.stream, 1)));
    ok!(cuGraphLaunch(of_module, scene.stream));
    ok!(cuModuleUnload(scene.module.0));
    ok!(cuMemFree_v2(buffer.address));
    ok!(cuEventDestroy_v2(event));
    fails!(INVALID_HANDLE, cuGraphLaunch(of_module, scene.stream));
    fails!(INVALID_VALUE, cuGraphLaunch(of_memory, scene.stream));
    fails!(INVALID_VALUE, cuGraphLaunch(of_event, scene.stream));
    assert_eq!(scene.read(), 14);
}

fn a_fault_in_a_graph_is_sticky() {
    let scene = Scene::new();
    let give_up = scene.module.function("give_up");
    let exec =
        instantiate(scene.capture(|| assert_eq!(give_up.launch(ONE, ONE, 0, scene.stream, &[]), Status::SUCCESS)));
    ok!(cuGraphLaunch(exec, scene.stream));
    assert_eq!(synchronize(), Status::LAUNCH_FAILED);
    fails!(LAUNCH_FAILED, cuGraphLaunch(exec, scene.stream));
}

const NO_DESTRUCTOR_SYNC: u32 = 1;
const MOVE: u32 = 1;

fn user_object(destructions: &AtomicU32, count: u32) -> u64 {
    let [destroy, data] = count_in(destructions);
    get!(u64, cuUserObjectCreate(data, destroy, count, NO_DESTRUCTOR_SYNC))
}

fn a_user_object_outlives_all_that_refers_to_it() {
    let (scene, destructions) = (Scene::new(), AtomicU32::new(0));
    let (graph, parent) = (scene.capture(|| scene.step(2, 0)), new_graph());
    ok!(cuGraphRetainUserObject(graph, user_object(&destructions, 1), 1, MOVE));
    get!(u64, cuGraphAddChildGraphNode(parent, 0, 0, graph));
    ok!(cuGraphDestroy(graph));
    let exec = instantiate(parent);
    ok!(cuGraphDestroy(parent));
    let gate = Gate::close(scene.module, scene.stream);
    ok!(cuGraphLaunch(exec, scene.stream));
    ok!(cuGraphExecDestroy(exec));
    assert_eq!(destructions.load(Ordering::SeqCst), 0);
    gate.open();
    assert_eq!((scene.read(), destructions.load(Ordering::SeqCst)), (2, 1));
}

fn user_objects_count_their_references() {
    start();
    let (graph, destructions, mut refused) = (new_graph(), AtomicU32::new(0), 0u64);
    let [destroy, data] = count_in(&destructions);
    fails!(INVALID_VALUE, cuUserObjectCreate(&mut refused, data, destroy, 0, NO_DESTRUCTOR_SYNC));
    fails!(INVALID_VALUE, cuUserObjectCreate(&mut refused, data, destroy, 1, 0));
    fails!(INVALID_VALUE, cuUserObjectCreate(&mut refused, data, 0, 1, NO_DESTRUCTOR_SYNC));

    let object = user_object(&destructions, 2);
    ok!(cuUserObjectRetain(object, 1));
    ok!(cuGraphRetainUserObject(graph, object, 2, 0));
    fails!(INVALID_VALUE, cuUserObjectRelease(object, 4));
    fails!(INVALID_VALUE, cuGraphRetainUserObject(graph, object, 4, MOVE));
    ok!(cuUserObjectRelease(object, 3));
    ok!(cuGraphReleaseUserObject(graph, object, 1));
    assert_eq!(destructions.load(Ordering::SeqCst), 0);
    ok!(cuGraphReleaseUserObject(graph, object, 1));
    assert_eq!(destructions.load(Ordering::SeqCst), 1);
    fails!(INVALID_VALUE, cuUserObjectRetain(object, 1));
}
