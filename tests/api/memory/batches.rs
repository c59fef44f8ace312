//! Copies in batches, and with attributes.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use cutover_tests::{Buffer, Context, Module, Status, Test, Word, ok, synchronize};

use super::*;

// `CUmemcpySrcAccessOrder`.
const IN_STREAM: u32 = 1;
const DURING_CALL: u32 = 2;
const ANY_TIME: u32 = 3;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_batch_copies_between_any_memory),
        test(a_bad_copy_fails_the_whole_batch),
        test(a_source_is_read_when_its_order_says).only_on(HOSTED),
        test(boxes_are_counted_in_texels),
    ]
}

/// `CUmemcpyAttributes`.
fn attributes(order: u32) -> [u32; 6] {
    [order, 0, 0, 0, 0, 0]
}

fn a_batch_copies_between_any_memory() {
    let _context = Context::new();
    let (source, target, stream) = (Buffer::from_slice(&[1u32, 2]), Buffer::zeroed(16), new_stream());
    let (pageable, mut result) = ([3u32], 0u32);
    assert_eq!(synchronize(), Status::SUCCESS);
    let to = [target.address, target.address + 8, ptr::from_mut(&mut result).word()];
    let from = [source.address, pageable.as_ptr().word(), source.address + 4];
    let orders = [IN_STREAM, ANY_TIME].map(attributes);
    ok!(cuMemcpyBatchAsync_v2(&to, &from, &[8u64, 4, 4], 3, &orders, &[0u64, 1], 2, stream));
    ok!(cuMemcpyWithAttributesAsync(target.address + 12, &4u32, 4, &attributes(DURING_CALL), stream));
    assert_eq!((synchronize(), target.read::<u32>(), result), (Status::SUCCESS, vec![1, 2, 3, 4], 2));
}

fn a_bad_copy_fails_the_whole_batch() {
    let _context = Context::new();
    let (source, target, stream) = (Buffer::from_slice(&[1u32]), Buffer::zeroed(8), new_stream());
    let (to, from, order) = ([target.address, target.address + 4], [source.address; 2], attributes(IN_STREAM));
    let mut failed = 9u64;
    fails!(INVALID_VALUE, cuMemcpyBatchAsync(&to, &from, &[4u64, 5], 2, &order, &0u64, 1, &mut failed, stream));
    assert_eq!(failed, 1);
    fails!(INVALID_VALUE, cuMemcpyBatchAsync(&to, &from, &[4u64; 2], 2, &order, &0u64, 1, &mut failed, 0));
    assert_eq!(failed, u64::MAX);
    fails!(INVALID_VALUE, cuMemcpyBatchAsync_v2(&to, &from, &[4u64; 2], 2, &order, &1u64, 1, stream));
    fails!(INVALID_VALUE, cuMemcpyBatchAsync_v2(&to, &from, &[4u64; 2], 0, &order, &0u64, 1, stream));
    fails!(INVALID_VALUE, cuMemcpyBatchAsync_v2(&to, 0, &[4u64; 2], 2, &order, &0u64, 1, stream));
    fails!(INVALID_VALUE, cuMemcpyWithAttributesAsync(to[0], from[0], 4, &attributes(0), stream));
    fails!(INVALID_VALUE, cuMemcpyWithAttributesAsync(to[0], from[0], 4, &[IN_STREAM, 0, 0, 0, 0, 2], stream));
    assert_eq!((synchronize(), target.read::<u32>()), (Status::SUCCESS, vec![0, 0]));
}

fn a_source_is_read_when_its_order_says() {
    static PAGEABLE: AtomicU32 = AtomicU32::new(1);
    let _context = Context::new();
    let (module, target, stream) = (Module::new(KERNELS), Buffer::zeroed(8), new_stream());
    let (source, words) = pinned(1);
    assert_eq!(synchronize(), Status::SUCCESS);
    let open_later = |gate: Gate| {
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(20));
            PAGEABLE.store(2, Ordering::Relaxed);
            gate.open();
        })
    };

    open_later(Gate::close(module, stream));
    ok!(cuMemcpyWithAttributesAsync(target.address, &PAGEABLE, 4, &attributes(IN_STREAM), stream));
    words[0].store(3, Ordering::Relaxed);
    open_later(Gate::close(module, stream));
    ok!(cuMemcpyWithAttributesAsync(target.address + 4, source.address, 4, &attributes(DURING_CALL), stream));
    words[0].store(4, Ordering::Relaxed);
    assert_eq!((synchronize(), target.read::<u32>()), (Status::SUCCESS, vec![2, 3]));
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
struct Operation {
    from: [u64; 5],
    to: [u64; 5],
    size: [u64; 3],
    order: u64,
}

fn boxes_are_counted_in_texels() {
    const U16: u64 = 2;
    let _context = Context::new();
    let stream = new_stream();
    let new_array = |channels: u64| get!(u64, cuArray3DCreate_v2(&[4, 3, 2, U16 | channels << 32, 0]));
    let array = new_array(1);
    let pointer = |address, row, rows| [1, address, row, rows, 0];
    let texels = |array, [x, y, z]: [u64; 3]| [2, array, x, y, z];
    let operation = |from, to, size| Operation { from, to, size, order: IN_STREAM.into() };

    let values: Vec<u16> = (0..24).collect();
    let whole = operation(pointer(values.as_ptr().word(), 0, 0), texels(array, [0; 3]), [4, 3, 2]);
    ok!(cuMemcpy3DWithAttributesAsync(&whole, 0, stream));
    let (padded, packed, source) = (Buffer::zeroed(24), Buffer::zeroed(4), Buffer::from_slice(b"abcdef"));
    assert_eq!(synchronize(), Status::SUCCESS);
    let batch = [
        operation(texels(array, [1, 2, 0]), pointer(padded.address, 3, 2), [2, 1, 2]),
        operation(pointer(source.address, 3, 0), pointer(packed.address, 0, 0), [2, 2, 1]),
    ];
    ok!(cuMemcpy3DBatchAsync_v2(2, &batch, 0, stream));
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(padded.read::<u16>(), [9, 10, 0, 0, 0, 0, 21, 22, 0, 0, 0, 0]);
    assert_eq!(packed.read::<u8>(), b"abde");

    let (origin, mut failed) = (texels(array, [0; 3]), 9u64);
    for (to, size) in [
        (texels(new_array(2), [0; 3]), [1; 3]),
        (texels(array, [3, 0, 0]), [2, 1, 1]),
        (texels(MADE_UP[0], [0; 3]), [1; 3]),
        (pointer(padded.address, 1, 0), [2, 1, 1]),
        (pointer(padded.address, 0, 0), [1, 0, 1]),
        ([0; 5], [1; 3]),
    ] {
        fails!(INVALID_VALUE, cuMemcpy3DBatchAsync(1, &operation(origin, to, size), &mut failed, 0, stream));
        assert_eq!(std::mem::replace(&mut failed, 9), 0);
    }
    fails!(INVALID_VALUE, cuMemcpy3DBatchAsync_v2(2, &batch, 1, stream));
    fails!(INVALID_VALUE, cuMemcpy3DBatchAsync_v2(2, &batch, 0, 0));
}
