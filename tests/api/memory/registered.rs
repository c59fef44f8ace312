//! Host memory that the caller registers.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, ok, synchronize};

use super::*;

const DEVICE_MAP: u32 = 2;
const IO_MEMORY: u32 = 4;
const READ_ONLY: u32 = 8;

pub fn tests() -> Vec<Test> {
    vec![
        test(kernels_and_copies_use_it_in_place).only_on(HOSTED),
        test(a_copy_of_it_is_asynchronous).only_on(HOSTED),
        test(ranges_may_touch_but_not_overlap).only_on(HOSTED),
        test(bad_ranges_and_flags_are_refused).only_on(&Backend::OURS_HOSTED),
        test(the_pages_must_allow_the_access).only_on(&Backend::OURS_HOSTED),
        test(a_copy_may_not_run_into_it_from_pageable_memory).only_on(HOSTED),
        needs_faults(test(read_only_pages_are_never_written)).only_on(HOSTED),
        test(it_ends_with_its_context).only_on(HOSTED),
        test(the_interpreter_faults_once_it_is_unregistered).only_on(&[Backend::Interp]),
    ]
}

fn words<const N: usize>(values: [u32; N]) -> (u64, &'static [AtomicU32; N]) {
    let words: &[AtomicU32; N] = Box::leak(Box::new(values.map(AtomicU32::new)));
    (words.as_ptr().expose_provenance() as u64, words)
}

fn read<const N: usize>(words: &[AtomicU32; N]) -> [u32; N] {
    words.each_ref().map(|word| word.load(Ordering::Relaxed))
}

fn kernels_and_copies_use_it_in_place() {
    let context = Context::new();
    let (start, words) = words([1, 2, 3, 4, 5]);
    let middle = Buffer { address: start + 4, bytes: 12 };
    ok!(cuMemHostRegister_v2(middle.address, middle.bytes, DEVICE_MAP));
    assert_eq!(get!(u64, cuMemHostGetDevicePointer_v2(start + 8, 0)), start + 8);
    let attributes = [CONTEXT, MEMORY_TYPE, HOST_POINTER, RANGE_SIZE, IS_MANAGED];
    assert_eq!(attributes.map(|which| attribute(which, start + 8)), [context.0, 1, start + 8, 12, 0]);

    multiply_add(Module::new(KERNELS), 0, middle, 10, 0);
    ok!(cuMemsetD8_v2(start + 13, 1, 1));
    assert_eq!(read(words), [1, 20, 30, 40 + 256, 5]);
    fails!(INVALID_VALUE, cuMemsetD8_v2(start + 13, 1, 4));
    fails!(INVALID_VALUE, cuMemFreeHost(middle.address));
    fails!(INVALID_VALUE, cuMemFree_v2(middle.address));
    ok!(cuMemHostUnregister(middle.address));
    fails!(INVALID_VALUE, cuMemHostGetDevicePointer_v2(&mut 0u64, middle.address, 0));
}

fn a_copy_of_it_is_asynchronous() {
    let _context = Context::new();
    let ((start, words), source) = (words([0]), Buffer::from_slice(&[7u32]));
    ok!(cuMemHostRegister_v2(start, 4, 0));
    let gate = Gate::close(Module::new(KERNELS), 0);
    ok!(cuMemcpyDtoHAsync_v2(start, source.address, 4, 0));
    assert_eq!(read(words), [0]);
    gate.open();
    ok!(cuMemHostUnregister(start));
    assert_eq!(read(words), [7]);
}

fn ranges_may_touch_but_not_overlap() {
    let _context = Context::new();
    let (start, _) = words([0; 16]);
    ok!(cuMemHostRegister_v2(start + 16, 16, 0));
    for (offset, bytes) in [(16, 16), (0, 17), (31, 8), (20, 4), (0, 64)] {
        fails!(HOST_MEMORY_ALREADY_REGISTERED, cuMemHostRegister_v2(start + offset, bytes, 0));
    }
    ok!(cuMemHostRegister_v2(start, 16, 0));
    ok!(cuMemHostRegister(start + 32, 32, 0));
    fails!(INVALID_VALUE, cuMemHostUnregister(start + 20));
    ok!(cuMemHostUnregister(start + 16));
    fails!(HOST_MEMORY_NOT_REGISTERED, cuMemHostUnregister(start + 16));
}

fn bad_ranges_and_flags_are_refused() {
    let _context = Context::new();
    let ((start, _), (pinned, _)) = (words([0]), pinned(1));
    for (address, bytes) in [(0, 4), (start, 0), (start, u64::MAX), (0x1000, 4), (pinned.address, 4)] {
        fails!(INVALID_VALUE, cuMemHostRegister_v2(address, bytes, 0));
    }
    fails!(INVALID_VALUE, cuMemHostRegister_v2(start, 4, 16));
    fails!(NOT_SUPPORTED, cuMemHostRegister_v2(start, 4, IO_MEMORY));
    fails!(HOST_MEMORY_NOT_REGISTERED, cuMemHostUnregister(start));
    fails!(HOST_MEMORY_NOT_REGISTERED, cuMemHostUnregister(pinned.address));
}

fn the_pages_must_allow_the_access() {
    const PAGE: usize = 4096;
    let _context = Context::new();
    // SAFETY: the calls change only a new mapping, which nothing else uses.
    let start = unsafe {
        let (both, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let start = libc::mmap(ptr::null_mut(), 6 * PAGE, both, flags, -1, 0);
        assert_eq!(libc::mprotect(start.byte_add(PAGE), PAGE, libc::PROT_READ), 0);
        assert_eq!(libc::mprotect(start.byte_add(2 * PAGE), PAGE, libc::PROT_NONE), 0);
        assert_eq!(libc::munmap(start.byte_add(4 * PAGE), PAGE), 0);
        start.expose_provenance()
    };
    for (page, bytes, flags) in [(0, PAGE + 1, 0), (1, 1, 0), (1, PAGE + 1, READ_ONLY), (3, 3 * PAGE, READ_ONLY)] {
        fails!(INVALID_VALUE, cuMemHostRegister_v2(start + page * PAGE, bytes, flags));
    }
    for (bytes, flags) in [(PAGE, 0), (2 * PAGE, READ_ONLY)] {
        ok!(cuMemHostRegister_v2(start, bytes, flags));
        ok!(cuMemHostUnregister(start));
    }
}

fn a_copy_may_not_run_into_it_from_pageable_memory() {
    let _context = Context::new();
    let ((start, words), device) = (words([1, 2]), Buffer::zeroed(8));
    ok!(cuMemHostRegister_v2(start + 4, 4, READ_ONLY));
    fails!(INVALID_VALUE, cuMemcpyHtoD_v2(device.address, start, 5));
    fails!(INVALID_VALUE, cuMemcpyDtoH_v2(start, device.address, 8));
    ok!(cuMemcpyDtoH_v2(start, device.address, 4));
    assert_eq!(read(words), [0, 2]);
}

fn read_only_pages_are_never_written() {
    static CONSTANT: [u32; 2] = [8, 9];
    let _context = Context::new();
    let constant = Buffer { address: ptr::from_ref(&CONSTANT).expose_provenance() as u64, bytes: 8 };
    ok!(cuMemHostRegister_v2(constant.address, constant.bytes, READ_ONLY));
    assert_eq!((constant.read::<u32>(), attribute(ACCESS_FLAGS, constant.address)), (vec![8, 9], 1));
    fails!(INVALID_VALUE, cuMemsetD8_v2(constant.address, 0, 1));
    fails!(INVALID_VALUE, cuMemcpy(constant.address, &0u32, 4));
    fails!(INVALID_VALUE, cuStreamWriteValue32_v2(0, constant.address, 0, 0));
    multiply_add(Module::new(KERNELS), 0, constant, 2, 0);
    assert_eq!(synchronize(), illegal_address());
}

fn it_ends_with_its_context() {
    let (start, _) = words([0]);
    for _ in 0..2 {
        let _context = Context::new();
        ok!(cuMemHostRegister_v2(start, 4, 0));
    }
}

fn the_interpreter_faults_once_it_is_unregistered() {
    let _context = Context::new();
    let (address, words) = words([3]);
    ok!(cuMemHostRegister_v2(address, 4, 0));
    ok!(cuMemHostUnregister(address));
    multiply_add(Module::new(KERNELS), 0, Buffer { address, bytes: 4 }, 2, 0);
    assert_eq!((synchronize(), read(words)), (Status::ILLEGAL_ADDRESS, [3]));
}
