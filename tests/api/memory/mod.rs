//! Allocation, and questions about pointers. The submodules test the other kinds of memory.

mod batches;
mod devices;
mod managed;
mod mappings;
mod pools;
mod registered;
mod wrapping;

use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{ptr, thread};

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::callbacks::{hold, launch_host};
use crate::support::*;

// `CUpointer_attribute`.
const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const HOST_POINTER: u32 = 4;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const RANGE_START_ADDR: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ACCESS_FLAGS: u32 = 16;
const MEMPOOL_HANDLE: u32 = 17;
const MAPPING_SIZE: u32 = 18;
const MAPPING_BASE_ADDR: u32 = 19;

const ATTACH_GLOBAL: u32 = 1;
const PINNED: u32 = 1;
const READ_WRITE: u32 = 3;

// A `CUmemLocation` is one word, with the type in its low half.
const HOST: u64 = 2;
const HOST_NODE: u64 = 3;

const fn device(ordinal: u64) -> u64 {
    1 | ordinal << 32
}

pub fn tests() -> Vec<Test> {
    let own = vec![
        test(bad_sizes_and_addresses_are_refused),
        our_test(free_memory_is_counted),
        test(pitched_rows_are_aligned),
        test(a_pointer_tells_its_allocation),
        test(only_the_single_query_fails_for_an_unknown_pointer),
        test(kernels_reach_pinned_memory).only_on(HOSTED),
        test(freeing_waits_for_queued_work),
        test(freeing_shared_memory_waits_for_every_context).only_on(HOSTED),
        test(a_synchronous_fill_can_be_made_to_wait).only_on(HOSTED),
        our_test(the_device_claims_the_kinds_that_work),
    ];
    let kinds = [
        batches::tests(),
        devices::tests(),
        managed::tests(),
        mappings::tests(),
        wrapping::tests(),
        pools::tests(),
        registered::tests(),
    ];
    own.into_iter().chain(kinds.into_iter().flatten()).collect()
}

/// A `CUmemAccessDesc` for a device.
fn grant(ordinal: u32, access: u32) -> [u32; 3] {
    [1, ordinal, access]
}

fn attribute(attribute: u32, address: u64) -> u64 {
    get!(u64, cuPointerGetAttribute(attribute, address))
}

fn is_live(address: u64) -> bool {
    cu!(cuPointerGetAttribute(&mut 0u64, BUFFER_ID, address)) == Status::SUCCESS
}

pub fn free_bytes() -> u64 {
    get!(u64, cuMemGetInfo_v2(&mut 0u64))
}

fn new_stream() -> u64 {
    get!(u64, cuStreamCreate(NON_BLOCKING))
}

/// Reads memory that the host shares with the device.
fn word(address: u64) -> u32 {
    // SAFETY: the tests pass live, aligned addresses that no queued work uses.
    unsafe { ptr::with_exposed_provenance::<u32>(address as usize).read_volatile() }
}

fn set_word(address: u64, value: u32) {
    // SAFETY: as for `word`.
    unsafe { ptr::with_exposed_provenance_mut::<u32>(address as usize).write_volatile(value) }
}

fn bad_sizes_and_addresses_are_refused() {
    let _context = Context::new();
    fails!(INVALID_VALUE, cuMemAlloc_v2(&mut 0u64, 0));
    fails!(INVALID_VALUE, cuMemAlloc_v2(0, 8));
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, 1u64 << 60));
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, u64::MAX));

    let address = Buffer::zeroed(64).address;
    fails!(INVALID_VALUE, cuMemFree_v2(address + 8));
    fails!(INVALID_VALUE, cuMemFreeHost(address));
    fails!(INVALID_VALUE, cuMemFree_v2(Module::new(KERNELS).variable("counter").address));
    ok!(cuMemFree_v2(address));
    ok!(cuMemFree_v2(0));
    for bad in MADE_UP.into_iter().chain([address]) {
        fails!(INVALID_VALUE, cuMemFree_v2(bad));
    }
}

fn free_memory_is_counted() {
    let _context = Context::new();
    let before = free_bytes();
    let buffer = Buffer::zeroed(1 << 20);
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, before));
    assert_eq!(free_bytes(), before - (1 << 20));
    ok!(cuMemFree_v2(buffer.address));
    assert_eq!(free_bytes(), before);
}

fn pitched_rows_are_aligned() {
    let _context = Context::new();
    let mut pitch = 0u64;
    let address = get!(u64, cuMemAllocPitch_v2(&mut pitch, 700, 3, 4));
    assert!(pitch >= 700 && pitch.is_multiple_of(256) && address.is_multiple_of(256), "{pitch} at {address:#x}");
    ok!(cuMemsetD8_v2(address + 2 * pitch, 1, 700));
    fails!(INVALID_VALUE, cuMemAllocPitch_v2(&mut 0u64, &mut pitch, 700, 3, 5));
    fails!(INVALID_VALUE, cuMemAllocPitch_v2(&mut 0u64, &mut pitch, u64::MAX, 3, 4));
    fails!(OUT_OF_MEMORY, cuMemAllocPitch_v2(&mut 0u64, &mut pitch, 700, u64::MAX / 2, 4));
}

fn a_pointer_tells_its_allocation() {
    let context = Context::new();
    let (buffer, other) = (Buffer::zeroed(1000), Buffer::zeroed(8));
    let (inside, mut bytes) = (buffer.address + 999, 0u64);
    assert_eq!((get!(u64, cuMemGetAddressRange_v2(&mut bytes, inside)), bytes), (buffer.address, 1000));
    fails!(NOT_FOUND, cuMemGetAddressRange_v2(&mut 0u64, &mut bytes, inside + 1));

    assert_eq!(get!(u64, cuPointerGetAttribute(CONTEXT, inside)), context.0);
    assert_eq!(get!([u32; 2], cuPointerGetAttribute(MEMORY_TYPE, inside)), [2, 0]);
    assert_eq!(get!(u64, cuPointerGetAttribute(RANGE_SIZE, inside)), 1000);
    let id = |address: u64| get!(u64, cuPointerGetAttribute(BUFFER_ID, address));
    assert!(id(inside) == id(buffer.address) && id(inside) != id(other.address));
    fails!(INVALID_VALUE, cuPointerGetAttribute(&mut 0u64, HOST_POINTER, inside));
    fails!(INVALID_VALUE, cuPointerGetAttribute(&mut 0u64, 999, inside));
}

fn only_the_single_query_fails_for_an_unknown_pointer() {
    let _context = Context::new();
    let pageable = &0u64;
    fails!(INVALID_VALUE, cuPointerGetAttribute(&mut 0u32, MEMORY_TYPE, pageable));

    let (mut context, mut memory_type) = (1u64, [1u32; 2]);
    let outputs: [*mut (); 2] = [(&raw mut context).cast(), (&raw mut memory_type).cast()];
    ok!(cuPointerGetAttributes(2, &[CONTEXT, MEMORY_TYPE], &outputs, pageable));
    assert_eq!((context, memory_type), (0, [0, 1]));
}

fn kernels_reach_pinned_memory() {
    let _context = Context::new();
    let (buffer, words) = pinned(2);
    assert_eq!(get!(u64, cuMemHostGetDevicePointer_v2(buffer.address + 4, 0)), buffer.address + 4);
    assert_eq!(get!(u32, cuPointerGetAttribute(MEMORY_TYPE, buffer.address)), 1);
    assert_eq!(get!(u32, cuMemHostGetFlags(buffer.address)) & 2, 2);
    fails!(INVALID_VALUE, cuMemHostGetDevicePointer_v2(&mut 0u64, &0u64, 0));

    words[1].store(10, Ordering::Relaxed);
    multiply_add(Module::new(KERNELS), 0, buffer, 2, 1);
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(words[1].load(Ordering::Relaxed), 21);
    fails!(INVALID_VALUE, cuMemFree_v2(buffer.address));
    ok!(cuMemFreeHost(buffer.address));
}

fn freeing_waits_for_queued_work() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::zeroed(4 << 10));
    let stream = get!(u64, cuStreamCreate(NON_BLOCKING));
    assert_eq!(synchronize(), Status::SUCCESS);
    for _ in 0..20 {
        multiply_add(module, stream, values, 1, 1);
    }
    ok!(cuMemFree_v2(values.address));
    ok!(cuStreamQuery(stream));
}

fn freeing_shared_memory_waits_for_every_context() {
    let _owner = Context::new();
    let values = Buffer { address: get!(u64, cuMemAllocManaged(4, ATTACH_GLOBAL)), bytes: 4 };
    let _user = Context::new();
    multiply_add(Module::new(KERNELS), 0, values, 1, 1);
    launch_host(0, || thread::sleep(Duration::from_millis(50)));
    ok!(cuMemFree_v2(values.address));
    ok!(cuStreamQuery(0));
}

fn a_synchronous_fill_can_be_made_to_wait() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::zeroed(4 << 10));
    let gate = Gate::close(module, 0);
    ok!(cuMemsetD8_v2(values.address, 1, 4));
    gate.open();
    ok!(cuPointerSetAttribute(&1, SYNC_MEMOPS, values.address + 8));
    assert_eq!(attribute(SYNC_MEMOPS, values.address), 1);
    for _ in 0..20 {
        multiply_add(module, 0, values, 1, 1);
    }
    ok!(cuMemsetD8_v2(values.address, 1, 4));
    ok!(cuStreamQuery(0));

    fails!(INVALID_VALUE, cuPointerSetAttribute(&0, IS_MANAGED, values.address));
    fails!(INVALID_VALUE, cuPointerSetAttribute(0, SYNC_MEMOPS, values.address));
    fails!(INVALID_VALUE, cuPointerSetAttribute(&0, SYNC_MEMOPS, MADE_UP[0]));
}

fn the_device_claims_the_kinds_that_work() {
    let pageable = 0u64;
    let _context = Context::new();
    // Whether an Intel GPU's managed memory is also concurrent depends on the chip.
    let managed: &[u32] = if Backend::current() == Some(Backend::LevelZero) { &[83] } else { &[83, 89] };
    let outcomes: [(&[u32], _); 5] = [
        (managed, cu!(cuMemAllocManaged(&mut 0u64, 8, ATTACH_GLOBAL))),
        (&[91, 99, 113], cu!(cuMemHostRegister_v2(&pageable, 8, 0))),
        (&[102], cu!(cuMemAddressReserve(&mut 0u64, 4096, 0, 0, 0))),
        (&[115], cu!(cuMemAllocAsync(&mut 0u64, 8, 0))),
        (&[142, 144], cu!(cuMemGetDefaultMemPool(&mut 0u64, &HOST_NODE, PINNED))),
    ];
    for (attributes, outcome) in outcomes {
        for &attribute in attributes {
            let claimed = get!(i32, cuDeviceGetAttribute(attribute, 0)) == 1;
            assert_eq!(outcome, if claimed { Status::SUCCESS } else { Status::NOT_SUPPORTED }, "{attribute}");
        }
    }
}
