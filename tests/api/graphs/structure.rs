//! Nodes, edges, clones and children.

use std::ffi::{CStr, CString};
use std::{env, fs, process};

use cutover_tests::{Status, Test, cu, ok};

use super::fixtures::*;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(queries_list_nodes_and_edges),
        test(edges_decide_the_order),
        test(bad_edges_change_nothing),
        test(edge_data_is_kept_and_never_lost),
        test(a_cycle_is_refused_with_one_of_its_nodes),
        test(a_clone_is_independent),
        test(a_child_is_copied_or_moved),
        our_test(children_nest_only_so_deep),
        our_test(stale_handles_are_refused),
        our_test(a_graph_is_written_as_dot),
    ]
}

fn queries_list_nodes_and_edges() {
    start();
    let graph = new_graph();
    let (a, b) = (add_empty(graph, &[]), add_empty(graph, &[]));
    let c = add_empty(graph, &[b, a]);
    assert_eq!(nodes(graph), [a, b, c]);
    assert_eq!(list!(cuGraphGetRootNodes(graph)), [a, b]);
    assert_eq!(list!(cuGraphNodeGetDependencies(c)), [b, a]);
    assert_eq!(list!(cuGraphNodeGetDependentNodes(a)), [c]);
    assert_eq!(query!(u64, cuGraphNodeGetContainingGraph(c)), graph);

    let (mut from, mut to, mut count) = ([9u64; 4], [9u64; 4], 3usize);
    ok!(cuGraphGetEdges(graph, &mut from, &mut to, &mut count));
    assert_eq!((from, to, count), ([b, a, 0, 9], [c, c, 0, 9], 2));
    count = 1;
    ok!(cuGraphGetNodes(graph, &mut to, &mut count));
    assert_eq!((to, count), ([a, c, 0, 9], 1));
    fails!(INVALID_VALUE, cuGraphGetEdges(graph, &mut from, 0, &mut count));
    fails!(INVALID_VALUE, cuGraphGetNodes(graph, &mut from, 0));

    ok!(cuGraphDestroyNode(b));
    assert_eq!((nodes(graph), list!(cuGraphNodeGetDependencies(c))), (vec![a, c], vec![a]));
    let d = add_empty(graph, &[]);
    assert_eq!([a, c, d].map(|node| query!(u32, cuGraphNodeGetLocalId(node))), [0, 2, 3]);
    let elsewhere = add_empty(new_graph(), &[]);
    assert_ne!(query!(u64, cuGraphNodeGetToolsId(a)), query!(u64, cuGraphNodeGetToolsId(elsewhere)));
    assert_ne!(query!(u32, cuGraphGetId(graph)), query!(u32, cuGraphExecGetId(instantiate(graph))));
}

fn edges_decide_the_order() {
    let (scene, graph) = (Scene::new(), new_graph());
    let (double, add) = (scene.add_step(graph, &[], 2, 0), scene.add_step(graph, &[], 1, 3));
    ok!(cuGraphAddDependencies(graph, &add, &double, 1));
    assert_eq!(scene.run(instantiate(graph)), 8);
    ok!(cuGraphRemoveDependencies(graph, &add, &double, 1));
    ok!(cuGraphAddDependencies_v2(graph, &double, &add, 0, 1));
    assert_eq!(scene.run(instantiate(graph)), 5);
}

fn bad_edges_change_nothing() {
    start();
    let (graph, mut node) = (new_graph(), 0u64);
    let a = add_empty(graph, &[]);
    let (b, c, foreign) = (add_empty(graph, &[a]), add_empty(graph, &[]), add_empty(new_graph(), &[]));
    for [from, to] in [[a, b], [b, c], [a, a], [foreign, a], [a, foreign], [0, a]] {
        fails!(INVALID_VALUE, cuGraphAddDependencies(graph, &[b, from], &[c, to], 2));
    }
    for [from, to] in [[a, b], [b, a], [foreign, a]] {
        fails!(INVALID_VALUE, cuGraphRemoveDependencies(graph, &[a, from], &[b, to], 2));
    }
    for after in [[a, a], [a, foreign]] {
        fails!(INVALID_VALUE, cuGraphAddEmptyNode(&mut node, graph, &after, 2));
    }
    fails!(INVALID_VALUE, cuGraphAddEmptyNode(&mut node, graph, 0, 1));
    fails!(INVALID_VALUE, cuGraphAddEmptyNode(0, graph, 0, 0));
    ok!(cuGraphAddDependencies(graph, 0, 0, 0));
    assert_eq!((nodes(graph).len(), query!(usize, cuGraphGetEdges(graph, 0, 0))), (3, 1));
}

fn edge_data_is_kept_and_never_lost() {
    let (scene, graph) = (Scene::new(), new_graph());
    let (a, b, empty) = (scene.add_step(graph, &[], 1, 3), scene.add_step(graph, &[], 2, 0), add_empty(graph, &[]));
    fails!(INVALID_VALUE, cuGraphAddDependencies_v2(graph, &a, &empty, &PROGRAMMATIC, 1));
    fails!(INVALID_VALUE, cuGraphAddDependencies_v2(graph, &a, &b, &(1u64 << 32), 1));
    ok!(cuGraphAddDependencies_v2(graph, &a, &b, &PROGRAMMATIC, 1));
    assert_eq!(scene.run(instantiate(graph)), 8);

    let (mut from, mut to, mut data, mut count) = (0u64, 0u64, [0u64; 3], 1usize);
    ok!(cuGraphGetEdges_v2(graph, &mut from, &mut to, &mut data[0], &mut count));
    ok!(cuGraphNodeGetDependencies_v2(b, &mut from, &mut data[1], &mut count));
    ok!(cuGraphNodeGetDependentNodes_v2(a, &mut to, &mut data[2], &mut count));
    assert_eq!((from, to, data), (a, b, [PROGRAMMATIC; 3]));
    fails!(LOSSY_QUERY, cuGraphGetEdges(graph, &mut to, &mut from, &mut count));
    assert_eq!((from, to), (a, b));
    fails!(LOSSY_QUERY, cuGraphNodeGetDependencies_v2(b, &mut from, 0, &mut count));
    fails!(INVALID_VALUE, cuGraphNodeGetDependentNodes_v2(a, 0, &mut data, &mut count));
    fails!(INVALID_VALUE, cuGraphRemoveDependencies(graph, &a, &b, 1));
    ok!(cuGraphRemoveDependencies_v2(graph, &a, &b, &PROGRAMMATIC, 1));
    assert_eq!(list!(cuGraphNodeGetDependentNodes(a)), [0u64; 0]);
}

fn a_cycle_is_refused_with_one_of_its_nodes() {
    const INVALID_STRUCTURE: u64 = 2;
    let (_scene, graph) = (Scene::new(), new_graph());
    let (after_cycle, a) = (add_empty(graph, &[]), add_empty(graph, &[]));
    let b = add_empty(graph, &[a]);
    ok!(cuGraphAddDependencies(graph, &[b, b], &[a, after_cycle], 2));

    let (mut exec, mut node, mut log, mut params) = (0u64, 0u64, [0u8; 64], [0u64; 4]);
    fails!(INVALID_VALUE, cuGraphInstantiate_v2(&mut exec, graph, &mut node, &mut log, log.len()));
    assert!(CStr::from_bytes_until_nul(&log).unwrap().to_str().unwrap().contains("cycle"));
    fails!(INVALID_VALUE, cuGraphInstantiateWithParams(&mut exec, graph, &mut params));
    assert!([a, b].contains(&node) && [a, b].contains(&params[2]));
    assert_eq!((exec, params[3] & 0xffff_ffff), (0, INVALID_STRUCTURE));
}

fn a_clone_is_independent() {
    let (scene, graph) = (Scene::new(), new_graph());
    let first = scene.add_step(graph, &[], 1, 3);
    let second = scene.add_step(graph, &[first], 2, 0);
    let clone = get!(u64, cuGraphClone(graph));
    let copies = [first, second].map(|node| get!(u64, cuGraphNodeFindInClone(node, clone)));
    assert_eq!(list!(cuGraphNodeGetDependencies(copies[1])), [copies[0]]);

    ok!(cuGraphKernelNodeSetParams_v2(copies[1], &scene.kernel(10, 0)));
    assert_eq!(scene.run(instantiate(graph)), 8);
    let mut node = 0u64;
    fails!(INVALID_VALUE, cuGraphNodeFindInClone(&mut node, add_empty(graph, &[]), clone));
    ok!(cuGraphDestroy(graph));
    assert_eq!(scene.run(instantiate(clone)), 40);
    ok!(cuGraphDestroyNode(copies[0]));
    fails!(INVALID_VALUE, cuGraphNodeFindInClone(&mut node, first, clone));
}

fn a_child_is_copied_or_moved() {
    const MOVE: u64 = 1;
    let (scene, graph, inner) = (Scene::new(), new_graph(), new_graph());
    let step = scene.add_step(inner, &[], 2, 0);
    let node = get!(u64, cuGraphAddChildGraphNode(graph, &scene.add_step(graph, &[], 1, 3), 1, inner));
    scene.add_step(inner, &[step], 1, 100);
    assert_eq!(scene.run(instantiate(graph)), 8);

    let child = query!(u64, cuGraphChildGraphNodeGetGraph(node));
    scene.add_step(child, &nodes(child), 1, 1);
    fails!(INVALID_VALUE, cuGraphDestroy(child));
    assert_eq!(scene.run(instantiate(get!(u64, cuGraphClone(graph)))), 9);

    let moved = get!(u64, cuGraphAddNode(graph, &node, 1, &mut NodeParams::new(GRAPH, [inner, MOVE])));
    assert_eq!(query!(u64, cuGraphChildGraphNodeGetGraph(moved)), inner);
    assert_eq!(scene.run(instantiate(graph)), 118);
    let (mut refused, mut count) = (0u64, 0usize);
    for owned in [inner, graph] {
        fails!(INVALID_VALUE, cuGraphAddNode(&mut refused, child, 0, 0, &mut NodeParams::new(GRAPH, [owned, MOVE])));
    }
    ok!(cuGraphDestroyNode(moved));
    fails!(INVALID_VALUE, cuGraphGetNodes(inner, 0, &mut count));
}

fn children_nest_only_so_deep() {
    start();
    let (empty, mut node) = (new_graph(), 0u64);
    let nest = |&graph: &u64| {
        let status = cu!(cuGraphAddChildGraphNode(&mut node, graph, 0, 0, empty));
        assert!([Status::SUCCESS, Status::NOT_SUPPORTED].contains(&status));
        (status == Status::SUCCESS).then(|| query!(u64, cuGraphChildGraphNodeGetGraph(node)))
    };
    assert_eq!(std::iter::successors(Some(new_graph()), nest).take(100).count(), 64);
}

fn stale_handles_are_refused() {
    let (scene, graph) = (Scene::new(), new_graph());
    let (node, exec) = (add_empty(graph, &[]), instantiate(graph));
    ok!(cuGraphDestroy(graph));
    ok!(cuGraphExecDestroy(exec));
    let mut out = [0u64; 32];
    for bad in [graph, node, exec, scene.stream, 0].into_iter().chain(MADE_UP) {
        fails!(INVALID_VALUE, cuGraphDestroy(bad));
        fails!(INVALID_VALUE, cuGraphClone(&mut out, bad));
        fails!(INVALID_VALUE, cuGraphAddEmptyNode(&mut out, bad, 0, 0));
        fails!(INVALID_VALUE, cuGraphAddChildGraphNode(&mut out, new_graph(), 0, 0, bad));
        fails!(INVALID_VALUE, cuGraphAddEventWaitNode(&mut out, new_graph(), 0, 0, bad));
        fails!(INVALID_VALUE, cuGraphDestroyNode(bad));
        fails!(INVALID_VALUE, cuGraphNodeGetParams(bad, &mut out));
        fails!(INVALID_VALUE, cuGraphInstantiateWithFlags(&mut out, bad, 0));
        fails!(INVALID_VALUE, cuGraphLaunch(bad, scene.stream));
        fails!(INVALID_VALUE, cuGraphUpload(bad, scene.stream));
        fails!(INVALID_VALUE, cuGraphExecDestroy(bad));
        fails!(INVALID_VALUE, cuUserObjectRetain(bad, 1));
    }
    fails!(INVALID_VALUE, cuGraphCreate(&mut out, 1));
    assert_eq!(out, [0; 32]);
}

fn a_graph_is_written_as_dot() {
    const RUNTIME_TYPES: u32 = 2;
    let scene = Scene::new();
    let graph = scene.capture(|| {
        scene.step(2, 0);
        ok!(cuMemcpyHtoDAsync_v2(scene.value.address, &7u32, 4, scene.stream));
    });
    let path = env::temp_dir().join(format!("cutover-graph-{}.dot", process::id()));
    let print = |flags: u32| {
        ok!(cuGraphDebugDotPrint(graph, CString::new(path.to_str().unwrap()).unwrap().as_ptr(), flags));
        fs::read_to_string(&path).unwrap()
    };
    let (plain, verbose, id) = (print(0), print(1), query!(u32, cuGraphGetId(graph)));
    assert_eq!(print(RUNTIME_TYPES), plain);
    fs::remove_file(&path).unwrap();
    for part in ["digraph", "KERNEL multiply_add", "MEMCPY HtoD", &format!("graph_{id}_node_0 -> graph_{id}_node_1")] {
        assert!(plain.contains(part), "{part} is not in {plain}");
    }
    assert!(verbose.contains("grid [1, 1, 1]") && !plain.contains("grid"));
    fails!(OPERATING_SYSTEM, cuGraphDebugDotPrint(graph, c"/".as_ptr(), 0));
    fails!(INVALID_VALUE, cuGraphDebugDotPrint(graph, c"/".as_ptr(), 1 << 20));
}
