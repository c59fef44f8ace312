//! Peer access, and copies and events between devices.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cutover_tests::{Backend, Buffer, Context, Module, Test, ok};

use crate::callbacks::{hold, launch_host};
use crate::support::*;

pub fn tests() -> Vec<Test> {
    let tests = [
        our_test(two_devices_are_linked),
        our_test(access_is_enabled_in_one_direction),
        our_test(a_reset_ends_access),
        our_test(freeing_waits_for_a_peers_kernels),
        test(freeing_pinned_memory_waits_for_other_devices).only_on(&Backend::OURS_HOSTED),
        our_test(every_copy_works_between_devices),
        our_test(a_synchronous_copy_follows_both_devices),
        our_test(a_stream_waits_for_another_devices_event),
    ];
    tests.map(|test| test.env("CUTOVER_DEVICES", "2")).into()
}

/// Two words on device 1, with its context, and a context on device 0 that is current.
fn scene() -> (Buffer, Context, Context) {
    let far = Context::on(1);
    (Buffer::from_slice(&[1u32, 2]), far, Context::new())
}

/// Holds a stream for long enough that a call which fails to wait for it is seen.
fn delay(stream: u64) {
    launch_host(stream, || thread::sleep(Duration::from_millis(30)));
}

fn two_devices_are_linked() {
    const CAS: u32 = 9;
    start();
    assert_eq!([(0, 1), (1, 0), (1, 1)].map(|(a, b)| get!(i32, cuDeviceCanAccessPeer(a, b))), [1, 1, 0]);
    assert_eq!([1, 2, 3, 4, 5].map(|code| get!(i32, cuDeviceGetP2PAttribute(code, 0, 1))), [0, 1, 1, 1, 0]);
    assert_eq!(get!(u32, cuDeviceGetP2PAtomicCapabilities(&CAS, 1, 0, 1)), 0x1b);
    fails!(INVALID_DEVICE, cuDeviceCanAccessPeer(&mut 0, 0, 2));
    fails!(INVALID_VALUE, cuDeviceGetP2PAttribute(&mut 0, 6, 0, 1));
    for peer in [0, 2] {
        fails!(INVALID_DEVICE, cuDeviceGetP2PAttribute(&mut 0, 2, 0, peer));
        fails!(INVALID_DEVICE, cuDeviceGetP2PAtomicCapabilities(&mut 0, &CAS, 1, 0, peer));
    }
}

fn access_is_enabled_in_one_direction() {
    let same_device = Context::new();
    let (values, far, near) = scene();
    fails!(PEER_ACCESS_NOT_ENABLED, cuCtxDisablePeerAccess(far.0));
    fails!(INVALID_VALUE, cuCtxEnablePeerAccess(far.0, 1));
    fails!(PEER_ACCESS_UNSUPPORTED, cuCtxEnablePeerAccess(same_device.0, 0));
    for bad in [0, near.0, MADE_UP[0]] {
        fails!(INVALID_CONTEXT, cuCtxEnablePeerAccess(bad, 0));
    }
    ok!(cuCtxEnablePeerAccess(far.0, 0));
    fails!(PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(far.0, 0));
    multiply_add(Module::new(KERNELS), 0, values, 3, 1);
    ok!(cuCtxDisablePeerAccess(far.0));
    fails!(PEER_ACCESS_NOT_ENABLED, cuCtxDisablePeerAccess(far.0));
    ok!(cuCtxEnablePeerAccess(far.0, 0));

    ok!(cuCtxSetCurrent(far.0));
    assert_eq!(values.read::<u32>(), [4, 7]);
    fails!(PEER_ACCESS_NOT_ENABLED, cuCtxDisablePeerAccess(near.0));
}

fn a_reset_ends_access() {
    let _near = Context::new();
    for _ in 0..2 {
        ok!(cuCtxEnablePeerAccess(get!(u64, cuDevicePrimaryCtxRetain(1)), 0));
        ok!(cuDevicePrimaryCtxReset_v2(1));
    }
}

fn freeing_waits_for_a_peers_kernels() {
    static FINISHED: AtomicBool = AtomicBool::new(false);
    let ways: [fn(Buffer, u64); 2] =
        [|values, _| ok!(cuMemFree_v2(values.address)), |_, context| ok!(cuCtxDestroy_v2(context))];
    for free in ways {
        let (values, far, _near) = scene();
        let module = Module::new(KERNELS);
        ok!(cuCtxEnablePeerAccess(far.0, 0));
        multiply_add(module, 0, values, 3, 1);
        delay(0);
        multiply_add(module, 0, values, 3, 1);
        launch_host(0, || FINISHED.store(true, Ordering::SeqCst));
        free(values, far.0);
        assert!(FINISHED.swap(false, Ordering::SeqCst));
    }
}

fn freeing_pinned_memory_waits_for_other_devices() {
    let (_far, (values, _), _near) = (Context::on(1), pinned(2), Context::new());
    let module = Module::new(KERNELS);
    multiply_add(module, 0, values, 3, 1);
    delay(0);
    multiply_add(module, 0, values, 3, 1);
    ok!(cuMemFreeHost(values.address));
    ok!(cuStreamQuery(0));
}

fn every_copy_works_between_devices() {
    const DEVICE: u64 = 2;
    let (from, far, near) = scene();
    let to = Buffer::zeroed(16);
    let stream = get!(u64, cuStreamCreate(0));
    let arrived = |expected: [u32; 4]| {
        assert_eq!(to.read::<u32>(), expected);
        ok!(cuMemsetD8_v2(to.address, 0, 16));
    };
    ok!(cuMemcpyPeer(to.address, near.0, from.address, far.0, 8));
    arrived([1, 2, 0, 0]);
    ok!(cuMemcpyPeerAsync(to.address + 4, near.0, from.address, far.0, 8, stream));
    arrived([0, 1, 2, 0]);
    ok!(cuMemcpy(to.address + 8, from.address, 8));
    arrived([0, 0, 1, 2]);

    // Two rows of one word, which lie twice as far apart in the target.
    let side = |address, context, pitch| [0, 0, 0, 0, DEVICE, 0, address, 0, context, pitch, 2];
    let rows = |source| [&side(from.address, source, 4)[..], &side(to.address, near.0, 8), &[4, 2, 1]].concat();
    ok!(cuMemcpy3DPeer(rows(far.0).as_ptr()));
    arrived([1, 0, 2, 0]);
    ok!(cuMemcpy3DPeerAsync(rows(far.0).as_ptr(), stream));
    arrived([1, 0, 2, 0]);

    fails!(INVALID_CONTEXT, cuMemcpy3DPeer(rows(MADE_UP[0]).as_ptr()));
    fails!(INVALID_VALUE, cuMemcpy3DPeer(0));
    fails!(INVALID_CONTEXT, cuMemcpyPeer(to.address, MADE_UP[0], from.address, far.0, 8));
    fails!(INVALID_VALUE, cuMemcpyPeer(to.address, near.0, from.address, far.0, 12));
    fails!(INVALID_HANDLE, cuMemcpyPeerAsync(to.address, near.0, from.address, far.0, 8, MADE_UP[0]));
    arrived([0; 4]);
    assert_eq!(from.read::<u32>(), [1, 2]);
}

fn a_synchronous_copy_follows_both_devices() {
    let (from, far, near) = scene();
    let to = Buffer::zeroed(8);
    ok!(cuCtxSetCurrent(far.0));
    delay(0);
    ok!(cuMemsetD32Async(from.address, 5, 2, 0));
    ok!(cuCtxSetCurrent(near.0));
    delay(0);
    delay(0);
    ok!(cuMemcpyPeer(to.address, near.0, from.address, far.0, 8));
    ok!(cuCtxSetCurrent(far.0));
    ok!(cuMemsetD32Async(from.address, 6, 2, 0));
    assert_eq!(to.read::<u32>(), [5, 5]);
}

fn a_stream_waits_for_another_devices_event() {
    let (values, far, near) = scene();
    let copy = Buffer::zeroed(8);
    ok!(cuCtxSetCurrent(far.0));
    let (held, written) = (hold(0), get!(u64, cuEventCreate(0)));
    multiply_add(Module::new(KERNELS), 0, values, 3, 1);
    ok!(cuEventRecord(written, 0));

    ok!(cuCtxSetCurrent(near.0));
    fails!(INVALID_HANDLE, cuEventRecord(written, 0));
    ok!(cuStreamWaitEvent(0, written, 0));
    ok!(cuMemcpyAsync(copy.address, values.address, 8, 0));
    fails!(NOT_READY, cuStreamQuery(0));
    drop(held);
    assert_eq!(copy.read::<u32>(), [4, 7]);
}
