//! Allocation, copies and fills.

use std::sync::Arc;

use cutover_core::backend::{Backend, BackendError, FaultKind, MemoryKind, Rows, Transfer};
use cutover_interp::Interpreter;

use crate::device::{BareHost, Device, MEMORY_BYTES};

#[test]
fn the_limit_holds_and_freed_memory_comes_back_zeroed() {
    let device = Device::isolated();
    let all = device.allocate(MEMORY_BYTES);
    assert_eq!(device.backend.allocate(1, MemoryKind::Device), Err(BackendError::OutOfMemory));
    device.submit(Transfer::Fill { to: Rows::linear(all, MEMORY_BYTES), pattern: 1, width: 1 });
    device.backend.synchronize(device.stream);
    device.backend.free(all);
    let again = device.allocate(MEMORY_BYTES);
    assert_eq!(again % 256, 0);
    assert!(device.bytes(again, MEMORY_BYTES).unwrap().iter().all(|&byte| byte == 0));
}

#[test]
fn more_than_the_host_can_give_is_an_error() {
    let backend = Interpreter::isolated(Arc::new(BareHost), u64::MAX);
    for bytes in [1 << 62, u64::MAX - 300, u64::MAX] {
        assert_eq!(backend.allocate(bytes, MemoryKind::Device), Err(BackendError::OutOfMemory));
    }
}

#[test]
fn an_isolated_kernel_reaches_neither_the_host_nor_freed_memory() {
    let host_word = 0_u32;
    for freed in [false, true] {
        let device = Device::isolated();
        let mut address = (&raw const host_word).addr() as u64;
        if freed {
            address = device.allocate(4);
            device.backend.free(address);
        }
        let live = device.allocate(4);
        device.submit(device.launch_of("store.global [out], 1:b32", [1; 3], [1; 3], address));
        assert_eq!(device.words(live, 1).unwrap_err().kind, FaultKind::IllegalAddress);
    }
    let refused = Device::isolated().backend.allocate(4, MemoryKind::Host);
    assert_eq!(refused, Err(BackendError::Unsupported("host memory")));
}

#[test]
fn transfers_of_any_alignment_and_overlap_match_a_byte_array() {
    let device = Device::isolated();
    let mut model: Vec<u8> = (0..5001_u32).map(|index| (index * 7 + index / 251) as u8).collect();
    let base = device.allocate(model.len() as u64);
    let at = |offset: usize| base + offset as u64;
    let row = |offset, bytes: usize| Rows::linear(at(offset), bytes as u64);
    device.submit(Transfer::upload(base, model.clone()));
    for (to, from, bytes) in [(3, 0, 4000), (1, 14, 4987), (9, 10, 3), (4000, 5, 1001)] {
        device.submit(Transfer::Copy { to: row(to, bytes), from: row(from, bytes) });
        model.copy_within(from..from + bytes, to);
        assert_eq!(device.bytes(at(to), bytes as u64).unwrap(), model[to..][..bytes]);
    }
    for (to, width, count) in [(5, 1, 2), (14, 2, 601), (2004, 4, 300)] {
        device.submit(Transfer::Fill { to: row(to, width * count), pattern: 0x0403_0201, width: width as u8 });
        model[to..][..width * count].copy_from_slice(&[1, 2, 3, 4][..width].repeat(count));
    }
    assert_eq!(device.bytes(base, model.len() as u64).unwrap(), model);
}
