//! Changing an executable graph.

use cutover_tests::{Buffer, Status, Test, cu, ok};

use super::fixtures::*;
use crate::support::*;

// `CUgraphExecUpdateResult`.
const SUCCESS: u32 = 0;
const ERROR: u32 = 1;
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;
const PARAMETERS_CHANGED: u32 = 5;
const ATTRIBUTES_CHANGED: u32 = 8;

pub fn tests() -> Vec<Test> {
    vec![
        test(an_update_leaves_queued_launches_alone).only_on(HOSTED),
        test(an_update_pairs_nodes_by_their_edges),
        test(a_failed_update_names_its_cause_and_changes_nothing),
        test(one_node_changes_in_the_executable_graph_alone),
        test(a_child_is_updated_from_a_graph_of_its_shape),
        test(a_disabled_node_keeps_its_parameters),
    ]
}

/// The result, the node and the dependency that an update reports.
fn update(exec: u64, graph: u64) -> (u32, u64, u64) {
    let mut info = [9u64; 3];
    let status = cu!(cuGraphExecUpdate_v2(exec, graph, &mut info));
    let result = info[0] as u32;
    assert_eq!(status, if result == SUCCESS { Status::SUCCESS } else { Status::GRAPH_EXEC_UPDATE_FAILURE });
    (result, info[1], info[2])
}

fn an_update_leaves_queued_launches_alone() {
    let scene = Scene::new();
    let [double, add] = [(2, 0), (1, 5)].map(|(factor, addend)| scene.capture(|| scene.step(factor, addend)));
    let (exec, gate) = (instantiate(double), Gate::close(scene.module, scene.stream));
    ok!(cuGraphLaunch(exec, scene.stream));
    assert_eq!(update(exec, add), (SUCCESS, 0, 0));
    ok!(cuGraphLaunch(exec, scene.stream));
    gate.open();
    assert_eq!(scene.read(), 7);
}

fn an_update_pairs_nodes_by_their_edges() {
    let (scene, graph, backwards) = (Scene::new(), new_graph(), new_graph());
    let first = scene.add_step(graph, &[], 1, 0);
    scene.add_step(graph, &[first], 1, 0);
    let (double, add) = (scene.add_step(backwards, &[], 2, 0), scene.add_step(backwards, &[], 1, 3));
    ok!(cuGraphAddDependencies(backwards, &add, &double, 1));
    let (exec, mut node, mut result) = (instantiate(graph), 9u64, 9u32);
    ok!(cuGraphExecUpdate(exec, backwards, &mut node, &mut result));
    assert_eq!((node, result, scene.run(exec)), (0, SUCCESS, 8));

    ok!(cuGraphExecKernelNodeSetParams_v2(exec, first, &scene.kernel(1, 9)));
    fails!(INVALID_VALUE, cuGraphExecKernelNodeSetParams_v2(exec, add, &scene.kernel(1, 0)));
    assert_eq!(scene.run(exec), 20);
    fails!(INVALID_VALUE, cuGraphExecUpdate(exec, MADE_UP[0], &mut node, &mut result));
    assert_eq!(result, ERROR);
}

fn a_failed_update_names_its_cause_and_changes_nothing() {
    const COOPERATIVE: u32 = 2;
    let (scene, other) = (Scene::new(), Buffer::zeroed(8));
    // A kernel, then a fill, then an empty node that follows both.
    let build = |factor| {
        let graph = new_graph();
        let kernel = scene.add_step(graph, &[], factor, 0);
        let filled = get!(u64, cuGraphAddMemsetNode(graph, &kernel, 1, &fill(other, 0), scene.context.0));
        (graph, [kernel, filled, add_empty(graph, &[kernel, filled])])
    };
    let exec = instantiate(build(2).0);

    let (graph, [kernel, filled, last]) = build(3);
    ok!(cuGraphDestroyNode(last));
    assert_eq!(update(exec, graph), (TOPOLOGY_CHANGED, 0, 0));
    let last = add_empty(graph, &[]);
    assert_eq!(update(exec, graph), (TOPOLOGY_CHANGED, last, 0));
    ok!(cuGraphAddDependencies(graph, &filled, &last, 1));
    assert_eq!(update(exec, graph), (TOPOLOGY_CHANGED, last, 0));
    ok!(cuGraphDestroyNode(last));
    let last = scene.add_step(graph, &[kernel, filled], 1, 0);
    assert_eq!(update(exec, graph), (NODE_TYPE_CHANGED, last, 0));

    let (graph, [kernel, filled, _]) = build(3);
    ok!(cuGraphMemsetNodeSetParams(filled, &FillParams { pitch: 4, width: 1, height: 2, ..fill(other, 0) }));
    assert_eq!(update(exec, graph), (PARAMETERS_CHANGED, filled, 0));
    ok!(cuGraphKernelNodeSetAttribute(kernel, COOPERATIVE, &[1; 16]));
    assert_eq!(update(exec, graph), (ATTRIBUTES_CHANGED, kernel, 0));
    assert_eq!(scene.run(exec), 2);

    let [plain, early] = [0, PROGRAMMATIC].map(|data| {
        let graph = new_graph();
        ok!(cuGraphAddDependencies_v2(
            graph,
            &scene.add_step(graph, &[], 1, 0),
            &scene.add_step(graph, &[], 1, 0),
            &data,
            1
        ));
        graph
    });
    assert_eq!(update(instantiate(plain), early), (TOPOLOGY_CHANGED, nodes(early)[1], nodes(early)[0]));
}

fn one_node_changes_in_the_executable_graph_alone() {
    let (scene, [first, second]) = (Scene::new(), [8, 8].map(Buffer::zeroed));
    let graph = scene.capture(|| {
        ok!(cuMemsetD32Async(scene.value.address, 2, 1, scene.stream));
        scene.step(1, 1);
        ok!(cuMemcpyDtoDAsync_v2(first.address, scene.value.address, 4, scene.stream));
    });
    let (exec, context, [filled, kernel, copied]) =
        (instantiate(graph), scene.context.0, nodes(graph).try_into().unwrap());
    let mut copy = query!(CopyParams, cuGraphMemcpyNodeGetParams(copied));
    assert_eq!(copy, copy_word(on_device(first), on_device(scene.value)));
    copy.to = on_device(second);
    ok!(cuGraphExecMemsetNodeSetParams(exec, filled, &fill(scene.value, 5), context));
    ok!(cuGraphExecKernelNodeSetParams(exec, kernel, &scene.kernel(10, 0)));
    ok!(cuGraphExecMemcpyNodeSetParams(exec, copied, &copy, context));

    let rows = Side { pitch: 4, ..on_device(first) };
    for bad in [CopyParams { from: rows, to: rows, extent: [2, 2, 1] }, CopyParams { from: on_host(&0u32), ..copy }] {
        fails!(INVALID_VALUE, cuGraphExecMemcpyNodeSetParams(exec, copied, &bad, context));
    }
    fails!(INVALID_VALUE, cuGraphExecMemcpyNodeSetParams(exec, filled, &copy, context));
    assert_eq!([scene.run(exec), first.read()[0], second.read()[0]], [50, 0, 50]);
    assert_eq!(scene.run(instantiate(graph)), 3);
    ok!(cuGraphDestroyNode(kernel));
    fails!(INVALID_VALUE, cuGraphExecKernelNodeSetParams(exec, kernel, &scene.kernel(1, 0)));
}

fn a_child_is_updated_from_a_graph_of_its_shape() {
    let (scene, graph) = (Scene::new(), new_graph());
    let node = get!(u64, cuGraphAddChildGraphNode(graph, 0, 0, scene.capture(|| scene.step(2, 0))));
    let exec = instantiate(graph);
    ok!(cuGraphExecChildGraphNodeSetParams(exec, node, scene.capture(|| scene.step(3, 0))));
    fails!(INVALID_VALUE, cuGraphExecChildGraphNodeSetParams(exec, node, new_graph()));
    assert_eq!(scene.run(exec), 3);
    assert_eq!((update(exec, graph).0, scene.run(exec)), (SUCCESS, 2));
}

fn a_disabled_node_keeps_its_parameters() {
    let (scene, graph) = (Scene::new(), new_graph());
    let double = scene.add_step(graph, &[], 2, 0);
    let empty = add_empty(graph, &[scene.add_step(graph, &[double], 1, 3)]);
    let exec = instantiate(graph);
    ok!(cuGraphNodeSetEnabled(exec, double, 0));
    ok!(cuGraphExecKernelNodeSetParams_v2(exec, double, &scene.kernel(10, 0)));
    assert_eq!((query!(u32, cuGraphNodeGetEnabled(exec, double)), scene.run(exec)), (0, 4));
    ok!(cuGraphNodeSetEnabled(exec, double, 1));
    assert_eq!((query!(u32, cuGraphNodeGetEnabled(exec, double)), scene.run(exec)), (1, 13));
    fails!(INVALID_VALUE, cuGraphNodeSetEnabled(exec, empty, 0));
}
