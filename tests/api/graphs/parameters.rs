//! Each kind of node: what it does, what queries say of it, and changing it in a graph.

use std::sync::atomic::{AtomicU32, Ordering};

use cutover_tests::{Buffer, Test, ok};

use super::fixtures::*;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_kernel_node_owns_its_arguments),
        our_test(queried_arguments_can_be_changed_and_set_again_and_again),
        test(a_kernel_node_takes_a_library_kernel),
        test(bad_parameters_add_no_node),
        test(kernel_attributes_outlast_new_parameters),
        test(copy_and_fill_nodes_work_on_rows),
        test(a_node_takes_millions_of_separate_rows).only_on(ONCE),
        test(host_nodes_call_their_function),
        test(batch_nodes_wait_and_write),
        test(event_nodes_name_their_event),
        test(the_generic_calls_take_every_kind),
        our_test(some_kinds_are_refused_by_name)
            .only_on(ONCE)
            .check(|printed| assert_one_line(&printed.stderr, &["conditional node", "not supported"])),
    ]
}

fn a_kernel_node_owns_its_arguments() {
    let (scene, graph) = (Scene::new(), new_graph());
    let (mut packed, bytes) = ([2, scene.value.address, 3], 20usize);
    let extra = [1, packed.as_mut_ptr() as u64, 2, &raw const bytes as u64, 0];
    let params = KernelParams { values: std::ptr::null(), extra: extra.as_ptr() as u64, ..scene.kernel(0, 0) };
    let node = get!(u64, cuGraphAddKernelNode(graph, 0, 0, &params));
    packed.fill(0);
    std::hint::black_box(&packed);
    assert_eq!(scene.run(instantiate(graph)), 5);

    ok!(cuGraphKernelNodeSetParams(node, &scene.kernel(4, 5)));
    let read = query!(KernelParams, cuGraphKernelNodeGetParams(node));
    assert_eq!((read.function, read.grid, read.operands(), read.context), (params.function, ONE, [4, 5], 0));
    let again = query!(KernelParams, cuGraphKernelNodeGetParams_v2(node));
    assert_eq!((again.values, again.context), (read.values, scene.context.0));
    ok!(cuGraphKernelNodeSetParams_v2(node, &again));
    assert_eq!(scene.run(instantiate(graph)), 9);
}

fn queried_arguments_can_be_changed_and_set_again_and_again() {
    let (scene, graph) = (Scene::new(), new_graph());
    let node = scene.add_step(graph, &[], 2, 0);
    let (first, read) = (instantiate(graph), query!(KernelParams, cuGraphKernelNodeGetParams_v2(node)));
    let clone = nodes(get!(u64, cuGraphClone(graph)))[0];
    for factor in 3..6 {
        // SAFETY: the first argument is a word, and its node is alive.
        unsafe { (*read.values)[0].cast::<u32>().cast_mut().write(factor) };
        assert_eq!(query!(KernelParams, cuGraphKernelNodeGetParams_v2(clone)).operands(), [2, 0]);
        ok!(cuGraphKernelNodeSetParams_v2(node, &read));
        assert_eq!([scene.run(first), scene.run(instantiate(graph))], [2, factor]);
    }
}

fn a_kernel_node_takes_a_library_kernel() {
    let (scene, graph) = (Scene::new(), new_graph());
    let library = get!(u64, cuLibraryLoadData(format!("{KERNELS}\0").as_ptr(), 0, 0, 0, 0, 0, 0));
    let kernel = get!(u64, cuLibraryGetKernel(library, c"multiply_add".as_ptr()));
    let params = KernelParams { function: 0, kernel, context: scene.context.0, ..scene.kernel(2, 3) };
    let first = get!(u64, cuGraphAddKernelNode_v2(graph, 0, 0, &params));
    get!(u64, cuGraphAddKernelNode(graph, &first, 1, &KernelParams { function: kernel, ..scene.kernel(2, 0) }));
    assert_eq!(query!(KernelParams, cuGraphKernelNodeGetParams_v2(first)).kernel, kernel);
    assert_eq!(scene.run(instantiate(graph)), 10);
}

fn bad_parameters_add_no_node() {
    let (scene, graph, mut node) = (Scene::new(), new_graph(), 0u64);
    let (kernel, context) = (scene.kernel(1, 1), scene.context.0);
    for bad in [
        KernelParams { function: 0, ..kernel },
        KernelParams { grid: [0, 1, 1], ..kernel },
        KernelParams { block: [2048, 1, 1], ..kernel },
        KernelParams { shared_bytes: 1 << 20, ..kernel },
        KernelParams { values: std::ptr::null(), ..kernel },
    ] {
        fails!(INVALID_VALUE, cuGraphAddKernelNode_v2(&mut node, graph, 0, 0, &bad));
    }
    let good = fill(scene.value, 0);
    for bad in
        [FillParams { element_bytes: 3, ..good }, FillParams { width: 2, ..good }, FillParams { height: 0, ..good }]
    {
        fails!(INVALID_VALUE, cuGraphAddMemsetNode(&mut node, graph, 0, 0, &bad, context));
    }
    fails!(INVALID_CONTEXT, cuGraphAddMemsetNode(&mut node, graph, 0, 0, &good, MADE_UP[0]));
    let too_long = CopyParams { extent: [8, 1, 1], ..copy_word(on_device(scene.value), on_host(&0u64)) };
    fails!(INVALID_VALUE, cuGraphAddMemcpyNode(&mut node, graph, 0, 0, &too_long, context));
    fails!(INVALID_VALUE, cuGraphAddHostNode(&mut node, graph, 0, 0, &[0u64; 2]));
    let misaligned = [write_word(Buffer { address: scene.value.address + 1, bytes: 4 }, 0)];
    fails!(INVALID_VALUE, cuGraphAddBatchMemOpNode(&mut node, graph, 0, 0, &batch(&scene.context, &misaligned)));
    for mut bad in [NodeParams::new(99, ()), NodeParams { reserved: [0, 1, 0], ..NodeParams::new(EMPTY, ()) }] {
        fails!(INVALID_VALUE, cuGraphAddNode(&mut node, graph, 0, 0, &mut bad));
    }
    assert_eq!(nodes(graph), [0u64; 0]);

    let empty = add_empty(graph, &[]);
    fails!(INVALID_VALUE, cuGraphKernelNodeSetParams_v2(empty, &kernel));
    fails!(INVALID_VALUE, cuGraphKernelNodeGetParams_v2(empty, &mut KernelParams::default()));
    fails!(INVALID_VALUE, cuGraphChildGraphNodeGetGraph(empty, &mut node));
}

fn kernel_attributes_outlast_new_parameters() {
    const COOPERATIVE: u32 = 2;
    const SYNCHRONIZATION_POLICY: u32 = 3;
    const PRIORITY: u32 = 8;
    const CARVEOUT: u32 = 14;
    let (scene, graph) = (Scene::new(), new_graph());
    let (node, other) = (scene.add_step(graph, &[], 1, 0), scene.add_step(graph, &[], 1, 0));
    let attributes = [COOPERATIVE, PRIORITY, CARVEOUT];
    let read = |node: u64| attributes.map(|id| query!([i32; 16], cuGraphKernelNodeGetAttribute(node, id))[0]);
    for (id, value) in attributes.into_iter().zip([1, -1, 50]) {
        ok!(cuGraphKernelNodeSetAttribute(node, id, &[value; 16]));
    }
    fails!(INVALID_VALUE, cuGraphKernelNodeSetAttribute(node, SYNCHRONIZATION_POLICY, &[1; 16]));
    ok!(cuGraphKernelNodeSetParams_v2(node, &scene.kernel(2, 0)));
    ok!(cuGraphKernelNodeCopyAttributes(other, node));
    assert_eq!([node, other].map(read), [[1, -1, 50]; 2]);
    let huge = KernelParams { grid: [1 << 20, 1, 1], ..scene.kernel(2, 0) };
    fails!(COOPERATIVE_LAUNCH_TOO_LARGE, cuGraphKernelNodeSetParams_v2(node, &huge));
    fails!(INVALID_VALUE, cuGraphKernelNodeCopyAttributes(add_empty(graph, &[]), node));
}

fn copy_and_fill_nodes_work_on_rows() {
    let (scene, graph) = (Scene::new(), new_graph());
    let (source, target) = (Buffer::zeroed(8), Buffer::zeroed(8));
    let filled = get!(u64, cuGraphAddMemsetNode(graph, 0, 0, &fill(scene.value, 0), scene.context.0));
    let placeholder = copy_word(on_device(target), on_device(source));
    let copied = get!(u64, cuGraphAddMemcpyNode(graph, &filled, 1, &placeholder, scene.context.0));

    let rows = FillParams { address: source.address, pitch: 4, value: 0x0201, element_bytes: 2, width: 1, height: 2 };
    let (from, to) = (Side { pitch: 4, ..placeholder.from }, Side { origin: [1, 0, 0], pitch: 4, ..placeholder.to });
    let shifted = CopyParams { from, to, extent: [3, 2, 1] };
    ok!(cuGraphMemsetNodeSetParams(filled, &rows));
    ok!(cuGraphMemcpyNodeSetParams(copied, &shifted));
    assert_eq!(query!(FillParams, cuGraphMemsetNodeGetParams(filled)), rows);
    assert_eq!(query!(CopyParams, cuGraphMemcpyNodeGetParams(copied)), shifted);
    assert_eq!(scene.run(instantiate(graph)), 1);
    assert_eq!(target.read::<u8>(), [0, 1, 2, 0, 0, 1, 2, 0]);
}

fn a_node_takes_millions_of_separate_rows() {
    const ROWS: u64 = 1 << 21;
    let (scene, graph, buffer) = (Scene::new(), new_graph(), Buffer::zeroed(2 * ROWS as usize));
    let rows = FillParams { pitch: 2, element_bytes: 1, width: 1, height: ROWS, ..fill(buffer, 7) };
    get!(u64, cuGraphAddMemsetNode(graph, 0, 0, &rows, scene.context.0));
    scene.run(instantiate(graph));
    assert!(buffer.read::<u16>().iter().all(|&pair| pair == 7));
}

fn host_nodes_call_their_function() {
    let (scene, graph, counters) = (Scene::new(), new_graph(), [0, 0, 0].map(AtomicU32::new));
    let node = get!(u64, cuGraphAddHostNode(graph, 0, 0, &count_in(&counters[0])));
    let read = copy_word(on_device(scene.value), on_host(&counters[1]));
    get!(u64, cuGraphAddMemcpyNode(graph, &node, 1, &read, scene.context.0));
    ok!(cuGraphHostNodeSetParams(node, &count_in(&counters[1])));
    assert_eq!(query!([u64; 2], cuGraphHostNodeGetParams(node)), count_in(&counters[1]));
    let exec = instantiate(graph);
    assert_eq!([scene.run(exec), scene.run(exec)], [1, 2]);
    ok!(cuGraphExecHostNodeSetParams(exec, node, &count_in(&counters[2])));
    scene.run(exec);
    assert_eq!(counters.map(AtomicU32::into_inner), [0, 2, 1]);
}

fn batch_nodes_wait_and_write() {
    const WAIT_VALUE_32: u64 = 1;
    const EQUAL: u64 = 1;
    let (scene, graph, flag) = (Scene::new(), new_graph(), Buffer::zeroed(4));
    let node = get!(u64, cuGraphAddBatchMemOpNode(graph, 0, 0, &batch(&scene.context, &[write_word(flag, 0)])));
    let operations = |value| [[WAIT_VALUE_32, flag.address, 5, EQUAL, 0, 0], write_word(scene.value, value)];
    ok!(cuGraphBatchMemOpNodeSetParams(node, &batch(&scene.context, &operations(7))));
    let [context, count, array, _] = query!([u64; 4], cuGraphBatchMemOpNodeGetParams(node));
    assert_eq!((context, count as u32), (scene.context.0, 2));
    // SAFETY: the node owns that many operations.
    assert_eq!(unsafe { (array as *const [[u64; 6]; 2]).read() }, operations(7));

    let exec = instantiate(graph);
    // The stream that sets the flag would not wait for it to be cleared.
    ok!(cuCtxSynchronize());
    ok!(cuGraphLaunch(exec, scene.stream));
    fails!(NOT_READY, cuStreamQuery(scene.stream));
    ok!(cuStreamWriteValue32_v2(new_stream(NON_BLOCKING), flag.address, 5, 0));
    assert_eq!(scene.read(), 7);
    ok!(cuGraphExecBatchMemOpNodeSetParams(exec, node, &batch(&scene.context, &operations(8))));
    fails!(INVALID_VALUE, cuGraphExecBatchMemOpNodeSetParams(exec, node, &batch(&scene.context, &operations(9)[1..])));
    assert_eq!(scene.run(exec), 8);
}

fn event_nodes_name_their_event() {
    let (scene, graph, [a, b, c]) = (Scene::new(), new_graph(), [(); 3].map(|()| new_event()));
    let record = get!(u64, cuGraphAddEventRecordNode(graph, 0, 0, a));
    let wait = get!(u64, cuGraphAddEventWaitNode(graph, &record, 1, a));
    ok!(cuGraphEventRecordNodeSetEvent(record, b));
    assert_eq!(query!(u64, cuGraphEventWaitNodeGetEvent(wait)), a);
    ok!(cuGraphEventWaitNodeSetEvent(wait, b));
    assert_eq!(query!(u64, cuGraphEventRecordNodeGetEvent(record)), b);
    assert_eq!(query!(u64, cuGraphEventWaitNodeGetEvent(wait)), b);
    fails!(INVALID_VALUE, cuGraphEventWaitNodeSetEvent(record, a));

    let (exec, mut elapsed) = (instantiate(graph), 0f32);
    ok!(cuGraphExecEventRecordNodeSetEvent(exec, record, c));
    ok!(cuGraphExecEventWaitNodeSetEvent(exec, wait, c));
    ok!(cuEventDestroy_v2(b));
    fails!(INVALID_HANDLE, cuEventElapsedTime(&mut elapsed, c, c));
    scene.run(exec);
    ok!(cuEventElapsedTime(&mut elapsed, c, c));
}

fn the_generic_calls_take_every_kind() {
    let (scene, graph, inner, counter) = (Scene::new(), new_graph(), new_graph(), AtomicU32::new(0));
    let (context, event, result, written) = (scene.context.0, new_event(), Buffer::zeroed(4), Buffer::zeroed(4));
    scene.add_step(inner, &[], 1, 1);
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Both<A, B>(A, B);
    let writes = [write_word(written, 4)];
    let kinds = [
        NodeParams::new(MEMSET, Both(fill(scene.value, 3), context)),
        NodeParams::new(KERNEL, scene.kernel(0, 0)),
        NodeParams::new(GRAPH, inner),
        NodeParams::new(MEMCPY, Both([0, context], copy_word(on_device(result), on_device(scene.value)))),
        NodeParams::new(HOST, count_in(&counter)),
        NodeParams::new(BATCH_MEM_OP, batch(&scene.context, &writes)),
        NodeParams::new(EVENT_RECORD, event),
        NodeParams::new(WAIT_EVENT, event),
        NodeParams::new(EMPTY, ()),
    ];
    let mut after = Vec::new();
    for mut params in kinds {
        after = vec![get!(u64, cuGraphAddNode_v2(graph, after.as_ptr(), 0, after.len(), &mut params))];
        let read = query!(NodeParams, cuGraphNodeGetParams(after[0]));
        assert_eq!(read.kind, params.kind);
        assert_eq!(read.words[0] == params.words[0], params.kind != GRAPH);
    }
    assert_eq!(node_types(graph), kinds.map(|params| params.kind));

    let kernel = nodes(graph)[1];
    ok!(cuGraphNodeSetParams(kernel, &mut NodeParams::new(KERNEL, scene.kernel(2, 0))));
    fails!(INVALID_VALUE, cuGraphNodeSetParams(kernel, &mut NodeParams::new(EMPTY, ())));
    let exec = instantiate(graph);
    assert_eq!([scene.run(exec), result.read()[0], written.read()[0], counter.load(Ordering::SeqCst)], [7, 7, 4, 1]);
    ok!(cuGraphExecNodeSetParams(exec, kernel, &mut NodeParams::new(KERNEL, scene.kernel(10, 0))));
    assert_eq!(scene.run(exec), 31);
}

fn some_kinds_are_refused_by_name() {
    const CONDITIONAL: u32 = 13;
    start();
    fails!(NOT_SUPPORTED, cuGraphAddNode(&mut 0u64, new_graph(), 0, 0, &mut NodeParams::new(CONDITIONAL, ())));
}
