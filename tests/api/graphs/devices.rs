//! Graphs that span two devices.

use cutover_tests::{Buffer, Status, Test, cu, ok};

use super::fixtures::*;
use crate::callbacks::hold;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    let tests = [
        our_test(a_capture_spans_devices),
        our_test(an_update_keeps_memory_on_its_device),
        our_test(a_fault_belongs_to_the_context_of_its_kernel),
    ];
    tests.map(|test| test.env("CUTOVER_DEVICES", "2")).into()
}

/// Captures in `near` the `work` that is given to the stream of `far`.
fn capture_across(near: &Scene, far: &Scene, work: impl FnOnce()) -> u64 {
    near.capture(|| {
        near.step(2, 0);
        follow(far.stream, near.stream);
        ok!(cuCtxSetCurrent(far.context.0));
        work();
        follow(near.stream, far.stream);
        ok!(cuCtxSetCurrent(near.context.0));
        near.step(1, 1);
    })
}

fn a_capture_spans_devices() {
    let (far, near) = (Scene::on(1), Scene::on(0));
    let graph = capture_across(&near, &far, || {
        let word = Buffer { address: get!(u64, cuMemAllocAsync(4, far.stream)), bytes: 4 };
        ok!(cuMemcpyDtoDAsync_v2(word.address, near.value.address, 4, far.stream));
        multiply_add(far.module, far.stream, word, 10, 0);
        ok!(cuMemcpyDtoDAsync_v2(near.value.address, word.address, 4, far.stream));
        ok!(cuMemFreeAsync(word.address, far.stream));
    });
    assert_eq!([0, 1].map(|device| query!(u64, cuDeviceGetGraphMemAttribute(device, 0))), [0, 4]);
    let exec = instantiate(graph);
    assert_eq!(near.run(exec), 21);

    let held = hold(near.stream);
    ok!(cuGraphLaunch(exec, near.stream));
    ok!(cuGraphLaunch(exec, far.stream));
    fails!(NOT_READY, cuStreamQuery(far.stream));
    drop(held);
    ok!(cuStreamSynchronize(far.stream));
    assert_eq!(near.read(), 8421);

    drop(far);
    fails!(INVALID_CONTEXT, cuGraphLaunch(exec, near.stream));
    assert_eq!(near.read(), 8421);
}

fn an_update_keeps_memory_on_its_device() {
    let (far, near, graph) = (Scene::on(1), Scene::on(0), new_graph());
    let (context, copy_to) = (near.context.0, |target| copy_word(on_device(target), on_device(near.value)));
    let filled = get!(u64, cuGraphAddMemsetNode(graph, 0, 0, &fill(near.value, 5), context));
    let copied = get!(u64, cuGraphAddMemcpyNode(graph, &filled, 1, &copy_to(far.value), context));
    let exec = instantiate(graph);
    fails!(INVALID_VALUE, cuGraphExecMemsetNodeSetParams(exec, filled, &fill(far.value, 6), context));
    fails!(INVALID_VALUE, cuGraphExecMemcpyNodeSetParams(exec, copied, &copy_to(Buffer::zeroed(4)), context));
    assert_eq!([near.run(exec), far.value.read()[0]], [5, 5]);
}

fn a_fault_belongs_to_the_context_of_its_kernel() {
    let (far, near) = (Scene::on(1), Scene::on(0));
    let give_up = far.module.function("give_up");
    let launch = || assert_eq!(give_up.launch(ONE, ONE, 0, far.stream, &[]), Status::SUCCESS);
    let exec = instantiate(capture_across(&near, &far, launch));
    assert_eq!((near.run(exec), cu!(cuStreamSynchronize(far.stream))), (3, Status::LAUNCH_FAILED));
    fails!(LAUNCH_FAILED, cuGraphLaunch(exec, near.stream));
}
