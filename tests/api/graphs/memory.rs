//! Nodes that allocate and free.

use cutover_tests::{Buffer, Test, ok};

use super::fixtures::*;
use crate::callbacks::hold;
use crate::memory::free_bytes;
use crate::support::*;

const MEM_ALLOC: u32 = 10;
const MEM_FREE: u32 = 11;
const AUTO_FREE: u64 = 1;
const BYTES: u64 = 1 << 20;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_capture_allocates_and_frees),
        test(an_allocation_must_be_freed_between_launches),
        test(an_allocation_outlives_its_graph),
        test(an_allocation_is_freed_in_its_own_graph_or_in_others),
        test(a_graph_that_allocates_is_restricted),
        our_test(graph_memory_is_counted_and_given_back),
        our_test(a_failed_call_or_capture_keeps_no_memory),
        our_test(graph_memory_stays_until_queued_work_has_finished),
    ]
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`, for pinned memory on the first device. The address comes last.
fn allocation_params() -> [u64; 15] {
    let mut params = [0; 15];
    (params[0], params[1], params[13]) = (1, 1, BYTES);
    params
}

/// A node that allocates, and its address.
fn add_allocation(graph: u64) -> (u64, u64) {
    let mut params = allocation_params();
    (get!(u64, cuGraphAddMemAllocNode(graph, 0, 0, &mut params)), params[14])
}

/// Captures an allocation of one word, which gets ten times the scene's value.
fn capture_allocation(scene: &Scene) -> Buffer {
    let word = Buffer { address: get!(u64, cuMemAllocAsync(4, scene.stream)), bytes: 4 };
    ok!(cuMemcpyDtoDAsync_v2(word.address, scene.value.address, 4, scene.stream));
    multiply_add(scene.module, scene.stream, word, 10, 0);
    word
}

fn a_capture_allocates_and_frees() {
    let (scene, mut address) = (Scene::new(), 0);
    let graph = scene.capture(|| {
        address = capture_allocation(&scene).address;
        ok!(cuMemcpyDtoDAsync_v2(scene.value.address, address, 4, scene.stream));
        fails!(INVALID_VALUE, cuMemFreeAsync(scene.value.address, scene.stream));
        ok!(cuMemFreeAsync(address, scene.stream));
    });
    assert_eq!(node_types(graph), [MEM_ALLOC, MEMCPY, KERNEL, MEMCPY, MEM_FREE]);
    let params = query!([u64; 15], cuGraphMemAllocNodeGetParams(nodes(graph)[0]));
    assert_eq!((&params[..2], &params[13..]), (&[1, 1][..], &[4, address][..]));
    assert_eq!(query!(u64, cuGraphMemFreeNodeGetParams(nodes(graph)[4])), address);

    let exec = instantiate(graph);
    ok!(cuGraphLaunch(exec, scene.stream));
    ok!(cuGraphLaunch(exec, scene.stream));
    ok!(cuGraphExecDestroy(exec));
    ok!(cuGraphDestroy(graph));
    assert_eq!(scene.read(), 100);
    fails!(INVALID_VALUE, cuMemFree_v2(address));
}

fn an_allocation_must_be_freed_between_launches() {
    let (scene, mut address) = (Scene::new(), 0);
    let graph = scene.capture(|| address = capture_allocation(&scene).address);
    let exec = instantiate(graph);
    fails!(INVALID_VALUE, cuMemFreeAsync(address, scene.stream));
    ok!(cuGraphLaunch(exec, scene.stream));
    fails!(INVALID_VALUE, cuGraphLaunch(exec, scene.stream));
    ok!(cuMemFreeAsync(address, scene.stream));
    scene.run(exec);
    ok!(cuMemFree_v2(address));
    scene.run(exec);

    ok!(cuGraphExecDestroy(exec));
    let exec = get!(u64, cuGraphInstantiateWithFlags(graph, AUTO_FREE));
    for expected in [20, 40] {
        scene.step(2, 0);
        ok!(cuGraphLaunch(exec, scene.stream));
        assert_eq!(Buffer { address, bytes: 4 }.read::<u32>(), [expected]);
    }
}

fn an_allocation_outlives_its_graph() {
    let (scene, mut address) = (Scene::new(), 0);
    let graph = scene.capture(|| address = capture_allocation(&scene).address);
    let exec = instantiate(graph);
    scene.run(exec);
    ok!(cuGraphExecDestroy(exec));
    ok!(cuGraphDestroy(graph));
    ok!(cuDeviceGraphMemTrim(0));
    assert_eq!(Buffer { address, bytes: 4 }.read::<u32>(), [10]);
    ok!(cuMemFree_v2(address));
    fails!(INVALID_VALUE, cuMemFree_v2(address));
}

fn an_allocation_is_freed_in_its_own_graph_or_in_others() {
    let (scene, [owner, other], mut node) = (Scene::new(), [new_graph(), new_graph()], 0u64);
    let (first, inside) = add_allocation(owner);
    let mut generic = NodeParams::new(MEM_ALLOC, allocation_params());
    let second = get!(u64, cuGraphAddNode(owner, 0, 0, &mut generic));
    let outside = generic.words[14];
    assert_eq!(query!(NodeParams, cuGraphNodeGetParams(second)).words, generic.words);

    get!(u64, cuGraphAddMemFreeNode(owner, &first, 1, inside));
    get!(u64, cuGraphAddNode(other, 0, 0, &mut NodeParams::new(MEM_FREE, outside)));
    for address in [inside, outside, outside + 256, scene.value.address] {
        fails!(INVALID_VALUE, cuGraphAddMemFreeNode(&mut node, owner, &[first, second], 2, address));
        fails!(INVALID_VALUE, cuGraphAddMemFreeNode(&mut node, other, 0, 0, address));
    }
    let [allocate, free] = [owner, other].map(instantiate);
    for _ in 0..2 {
        fails!(INVALID_VALUE, cuGraphLaunch(free, scene.stream));
        ok!(cuGraphLaunch(allocate, scene.stream));
        ok!(cuGraphLaunch(free, scene.stream));
    }
}

fn a_graph_that_allocates_is_restricted() {
    const MOVE: u64 = 1;
    let (_scene, [graph, parent], mut refused) = (Scene::new(), [new_graph(), new_graph()], 0u64);
    let (allocation, _) = add_allocation(graph);
    let empty = add_empty(graph, &[allocation]);
    fails!(NOT_SUPPORTED, cuGraphClone(&mut refused, graph));
    fails!(NOT_SUPPORTED, cuGraphDestroyNode(empty));
    fails!(NOT_SUPPORTED, cuGraphRemoveDependencies(graph, &allocation, &empty, 1));
    fails!(NOT_SUPPORTED, cuGraphAddChildGraphNode(&mut refused, parent, 0, 0, graph));
    fails!(NOT_SUPPORTED, cuGraphNodeSetParams(allocation, &mut NodeParams::new(MEM_ALLOC, allocation_params())));

    let child = get!(u64, cuGraphAddNode(parent, 0, 0, &mut NodeParams::new(GRAPH, [graph, MOVE])));
    fails!(NOT_SUPPORTED, cuGraphNodeSetParams(child, &mut NodeParams::new(GRAPH, new_graph())));
    fails!(INVALID_VALUE, cuGraphAddMemAllocNode(&mut refused, graph, 0, 0, &mut allocation_params()));
    instantiate(parent);
    fails!(NOT_SUPPORTED, cuGraphInstantiateWithFlags(&mut refused, parent, 0));
}

/// What is used and its high mark, then the same for what is reserved.
fn usage() -> [u64; 4] {
    [0, 1, 2, 3].map(|attribute| query!(u64, cuDeviceGetGraphMemAttribute(0, attribute)))
}

fn a_failed_call_or_capture_keeps_no_memory() {
    let (scene, graph, mut refused) = (Scene::new(), new_graph(), 0u64);
    let (empty, before) = (add_empty(graph, &[]), free_bytes());
    fails!(INVALID_VALUE, cuGraphAddMemAllocNode(&mut refused, graph, &MADE_UP, 1, &mut allocation_params()));
    fails!(INVALID_VALUE, cuGraphAddMemAllocNode(0, graph, 0, 0, &mut allocation_params()));
    fails!(INVALID_VALUE, cuGraphNodeSetParams(empty, &mut NodeParams::new(MEM_ALLOC, allocation_params())));
    assert_eq!((free_bytes(), usage()), (before, [0; 4]));

    let begin = || {
        ok!(cuStreamBeginCapture_v2(scene.stream, GLOBAL));
        get!(u64, cuMemAllocAsync(BYTES, scene.stream));
    };
    begin();
    fails!(STREAM_CAPTURE_UNSUPPORTED, cuStreamQuery(scene.stream));
    fails!(STREAM_CAPTURE_INVALIDATED, cuMemAllocAsync(&mut refused, BYTES, scene.stream));
    fails!(STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(scene.stream, &mut refused));
    assert_eq!(free_bytes(), before);
    begin();
    ok!(cuStreamDestroy_v2(scene.stream));
    assert_eq!(usage(), [0, BYTES, 0, BYTES]);
}

fn graph_memory_stays_until_queued_work_has_finished() {
    let (scene, graph) = (Scene::new(), new_graph());
    let (before, address, exec) = (free_bytes(), add_allocation(graph).1, instantiate(graph));
    scene.run(exec);
    ok!(cuGraphExecDestroy(exec));
    ok!(cuGraphDestroy(graph));
    let held = hold(scene.stream);
    ok!(cuMemsetD8Async(address, 0, BYTES, scene.stream));
    ok!(cuMemcpyDtoDAsync_v2(scene.value.address, address, 4, scene.stream));
    ok!(cuMemFree_v2(address));
    assert_eq!(free_bytes(), before - BYTES);
    drop(held);
    assert_eq!((scene.read(), free_bytes()), (0, before));
}

fn graph_memory_is_counted_and_given_back() {
    let (_scene, graph) = (Scene::new(), new_graph());
    let before = free_bytes();
    add_allocation(graph);
    assert_eq!((usage(), free_bytes()), ([BYTES; 4], before - BYTES));
    ok!(cuGraphDestroy(graph));
    assert_eq!(free_bytes(), before);
    ok!(cuDeviceSetGraphMemAttribute(0, 1, &0u64));
    assert_eq!(usage(), [0, 0, 0, BYTES]);
    fails!(INVALID_VALUE, cuDeviceSetGraphMemAttribute(0, 0, &0u64));
    fails!(INVALID_VALUE, cuDeviceSetGraphMemAttribute(0, 3, &1u64));
    fails!(INVALID_VALUE, cuDeviceGetGraphMemAttribute(0, 4, &mut 0u64));
    fails!(INVALID_DEVICE, cuDeviceGraphMemTrim(99));
}
