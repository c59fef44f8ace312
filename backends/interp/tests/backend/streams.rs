//! A kernel that spins holds up nothing but its own stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use cutover_core::backend::{Backend, MemoryKind, Transfer};
use cutover_interp::Interpreter;

use crate::device::{BareHost, Device, MEMORY_BYTES};

/// Sets word 1, waits for word 0 and copies it to word 2.
const WAIT_FOR_FLAG: &str = "
      store.global.release [out+4], 1:b32
      jump wait
    wait:
      flag: b32 = load.global.acquire [out]
      unset: b1 = eq flag, 0
      branch unset, wait, done
    done:
      store.global [out+8], flag";

#[test]
fn another_stream_can_release_a_spinning_kernel() {
    for by_kernel in [false, true] {
        let device = Device::isolated();
        let flags = device.allocate(12);
        device.submit(device.launch_of(WAIT_FOR_FLAG, [1; 3], [40, 1, 1], flags));
        assert!(device.backend.poll(1000));

        let release = match by_kernel {
            true => device.launch_of("store.global.release [out], 5:b32", [1; 3], [1; 3], flags),
            false => Transfer::upload(flags, vec![5, 0, 0, 0]).into(),
        };
        device.backend.submit(device.backend.create_stream().unwrap(), release).unwrap();
        assert_eq!(device.words(flags, 3), Ok(vec![5, 1, 5]));
    }
}

#[test]
fn a_loop_that_never_yields_stops_when_the_budget_ends() {
    let device = Device::isolated();
    device.submit(device.launch_of("jump forever \n forever: \n jump forever \n unreached:", [1; 3], [1; 3], 0));
    assert!(device.backend.poll(100_000));
    assert!(!device.backend.is_idle(device.stream));
}

#[test]
fn the_host_can_allocate_and_set_a_flag_while_a_kernel_polls_it() {
    // SAFETY: the test reaches the interpreter's memory only as atomics.
    let device = Device::with(unsafe { Interpreter::hosted(Arc::new(BareHost), MEMORY_BYTES) });
    let address = device.backend.allocate(12, MemoryKind::Host).unwrap();
    // SAFETY: the allocation is aligned, this long, and lives as long as `device`.
    let [flag, started, copy] = unsafe { &*std::ptr::with_exposed_provenance::<[AtomicU32; 3]>(address as usize) };
    device.submit(device.launch_of(WAIT_FOR_FLAG, [1; 3], [1; 3], address));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !device.backend.is_idle(device.stream) {
                device.backend.run_or_sleep();
            }
        });
        while started.load(Ordering::Acquire) == 0 {
            thread::yield_now();
        }
        device.backend.free(device.allocate(64));
        flag.store(9, Ordering::Release);
    });
    assert_eq!(copy.load(Ordering::Acquire), 9);
}
