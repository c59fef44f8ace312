//! The stream-ordered allocator.

use std::collections::HashSet;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, ok, synchronize};

use super::*;

const MIB: u64 = 1 << 20;
const MANAGED: u32 = 2;

// `CUmemPool_attribute`. The high-water mark follows each figure.
const OPPORTUNISTIC: u32 = 2;
const INTERNAL_DEPENDENCIES: u32 = 3;
const THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const USED: u32 = 7;

/// Where a kernel can be held up, and Cutover's own choice of blocks is known.
pub fn tests() -> Vec<Test> {
    vec![
        test(memory_is_used_in_stream_order),
        test(a_held_stream_reuses_its_own_blocks).only_on(&Backend::OURS_HOSTED),
        test(another_stream_gets_a_block_only_when_it_is_idle).only_on(&Backend::OURS_HOSTED),
        test(a_caller_far_ahead_makes_streams_wait_for_blocks).only_on(&Backend::OURS_HOSTED),
        test(a_plain_free_keeps_the_earlier_order).only_on(&Backend::OURS_HOSTED),
        test(any_device_memory_can_be_freed_in_a_stream).only_on(&Backend::OURS_HOSTED),
        our_test(a_block_outlasts_commands_that_its_free_overtook),
        our_test(the_threshold_and_trimming_decide_what_is_kept),
        our_test(spare_blocks_give_way_to_other_allocations),
        our_test(a_pool_has_a_limit),
        test(the_current_pool_can_be_replaced),
        test(allocations_outlive_their_pool_and_context),
        test(pools_hold_host_and_managed_memory).only_on(HOSTED),
        our_test(bad_requests_are_refused),
    ]
}

/// `CUmemPoolProps`.
fn properties(kind: u32, location: u64, max_bytes: u64) -> [u64; 11] {
    [kind.into(), location, 0, max_bytes, 0, 0, 0, 0, 0, 0, 0]
}

fn default_pool() -> u64 {
    get!(u64, cuDeviceGetDefaultMemPool(0))
}

fn figure(pool: u64, attribute: u32) -> u64 {
    let mut value = 0u64;
    ok!(cuMemPoolGetAttribute(pool, attribute, &mut value));
    value
}

fn allocate(bytes: u64, stream: u64) -> u64 {
    get!(u64, cuMemAllocAsync(bytes, stream))
}

fn memory_is_used_in_stream_order() {
    let _context = Context::new();
    let (module, results, stream) = (Module::new(KERNELS), Buffer::zeroed(400), new_stream());
    assert_eq!(synchronize(), Status::SUCCESS);
    for index in 0..100u64 {
        let scratch = Buffer { address: allocate(4, stream), bytes: 4 };
        ok!(cuMemsetD32Async(scratch.address, index, 1, stream));
        multiply_add(module, stream, scratch, 3, 1);
        ok!(cuMemcpyDtoDAsync_v2(results.address + 4 * index, scratch.address, 4, stream));
        ok!(cuMemFreeAsync(scratch.address, stream));
    }
    ok!(cuStreamSynchronize(stream));
    assert_eq!(results.read::<u32>(), (0..100).map(|index| 3 * index + 1).collect::<Vec<_>>());
}

fn a_held_stream_reuses_its_own_blocks() {
    let _context = Context::new();
    let (stream, pool) = (new_stream(), default_pool());
    let gate = Gate::close(Module::new(KERNELS), stream);
    for round in 0..20_000 {
        ok!(cuMemFreeAsync(allocate(MIB - round, stream), stream));
    }
    fails!(NOT_READY, cuStreamQuery(stream));
    assert_eq!([USED, USED + 1, RESERVED, RESERVED + 1].map(|which| figure(pool, which)), [0, MIB, MIB, MIB]);
    gate.open();
    ok!(cuStreamSynchronize(stream));
    assert_eq!(figure(pool, RESERVED), 0);
}

fn another_stream_gets_a_block_only_when_it_is_idle() {
    let _context = Context::new();
    let (held, other, pool) = (new_stream(), new_stream(), default_pool());
    ok!(cuMemPoolSetAttribute(pool, THRESHOLD, &u64::MAX));
    let gate = Gate::close(Module::new(KERNELS), held);
    let first = allocate(64, held);
    ok!(cuMemFreeAsync(first, held));
    assert_ne!(allocate(64, other), first);
    ok!(cuStreamSynchronize(other));
    gate.open();
    ok!(cuStreamSynchronize(held));

    ok!(cuMemPoolSetAttribute(pool, OPPORTUNISTIC, &0));
    assert!(allocate(64, other) != first && figure(pool, OPPORTUNISTIC) == 0);
    ok!(cuMemPoolSetAttribute(pool, OPPORTUNISTIC, &1));
    assert_eq!(allocate(64, other), first);
}

fn a_caller_far_ahead_makes_streams_wait_for_blocks() {
    let _context = Context::new();
    let (producer, consumer, event) = (new_stream(), new_stream(), get!(u64, cuEventCreate(0)));
    let (results, mut blocks) = (Buffer::zeroed(400), HashSet::new());
    assert_eq!(synchronize(), Status::SUCCESS);
    let gate = Gate::close(Module::new(KERNELS), consumer);
    for index in 0..100u64 {
        let block = allocate(16 * MIB, producer);
        blocks.insert(block);
        ok!(cuMemsetD32Async(block, index, 1, producer));
        ok!(cuEventRecord(event, producer));
        ok!(cuStreamWaitEvent(consumer, event, 0));
        ok!(cuMemcpyDtoDAsync_v2(results.address + 4 * index, block, 4, consumer));
        ok!(cuMemFreeAsync(block, consumer));
    }
    assert_eq!(blocks.len(), 4);
    ok!(cuMemPoolSetAttribute(default_pool(), INTERNAL_DEPENDENCIES, &0));
    assert!(!blocks.contains(&allocate(16 * MIB, producer)));
    gate.open();
    assert_eq!((synchronize(), results.read::<u32>()), (Status::SUCCESS, (0..100).collect()));
}

fn a_plain_free_keeps_the_earlier_order() {
    let _context = Context::new();
    let (held, other) = (new_stream(), new_stream());
    let _gate = Gate::close(Module::new(KERNELS), held);
    let first = allocate(64, held);
    ok!(cuMemFreeAsync(first, held));
    assert_eq!(allocate(64, held), first);
    ok!(cuMemFree_v2(first));
    assert!(!is_live(first) && allocate(64, other) != first);
}

fn any_device_memory_can_be_freed_in_a_stream() {
    let _context = Context::new();
    let (module, result) = (Module::new(KERNELS), Buffer::zeroed(4));
    let gate = Gate::close(module, 0);
    let before = free_bytes();
    let address = get!(u64, cuMemAlloc_v2(4 * MIB));
    ok!(cuMemsetD32Async(address, 5, 1, 0));
    ok!(cuMemcpyDtoDAsync_v2(result.address, address, 4, 0));
    ok!(cuMemFreeAsync(address, 0));
    assert_eq!((is_live(address), free_bytes()), (false, before - 4 * MIB));
    gate.open();
    assert_eq!((result.read::<u32>(), free_bytes()), (vec![5], before));
}

fn a_block_outlasts_commands_that_its_free_overtook() {
    let _context = Context::new();
    let (late, result, before) = (new_stream(), Buffer::zeroed(4), free_bytes());
    let held = hold(late);
    let [filled, copied, awaited, unused] = [4 * MIB; 4].map(|bytes| allocate(bytes, 0));
    let (written, bystander) = (get!(u64, cuMemAlloc_v2(4 * MIB)), new_stream());
    ok!(cuMemsetD8Async(filled, 1, 4 * MIB, late));
    ok!(cuMemcpyDtoDAsync_v2(result.address, copied, 4, late));
    ok!(cuStreamWaitValue32_v2(late, awaited, 0, 0));
    ok!(cuStreamWriteValue32_v2(late, written, 1, 0));
    ok!(cuMemFree_v2(filled));
    assert_eq!(allocate(4 * MIB, 0), filled);
    for address in [filled, copied, awaited, unused, written] {
        ok!(cuMemFreeAsync(address, bystander));
    }
    ok!(cuStreamSynchronize(bystander));
    assert_eq!(free_bytes(), before - 16 * MIB);
    drop(held);
    assert_eq!((synchronize(), free_bytes()), (Status::SUCCESS, before));
}

fn the_threshold_and_trimming_decide_what_is_kept() {
    let _context = Context::new();
    let (pool, before) = (default_pool(), free_bytes());
    ok!(cuMemPoolSetAttribute(pool, THRESHOLD, &(3 * MIB)));
    for address in [MIB; 5].map(|bytes| allocate(bytes, 0)) {
        ok!(cuMemFreeAsync(address, 0));
    }
    assert_eq!((figure(pool, THRESHOLD), figure(pool, RESERVED)), (3 * MIB, 5 * MIB));
    assert_eq!((synchronize(), figure(pool, RESERVED)), (Status::SUCCESS, 3 * MIB));
    ok!(cuMemPoolTrimTo(pool, MIB + 1));
    assert_eq!((figure(pool, RESERVED), free_bytes()), (2 * MIB, before - 2 * MIB));

    let live = allocate(MIB - 8, 0);
    ok!(cuMemPoolTrimTo(pool, 0));
    for high in [RESERVED + 1, USED + 1] {
        assert_eq!(figure(pool, high), 5 * MIB);
        fails!(INVALID_VALUE, cuMemPoolSetAttribute(pool, high, &1u64));
        ok!(cuMemPoolSetAttribute(pool, high, &0u64));
    }
    assert_eq!([RESERVED + 1, USED + 1].map(|which| figure(pool, which)), [MIB, MIB - 8]);
    fails!(INVALID_VALUE, cuMemsetD8_v2(live, 0, MIB - 7));
}

fn spare_blocks_give_way_to_other_allocations() {
    let _context = Context::new();
    let (pool, before) = (default_pool(), free_bytes());
    ok!(cuMemPoolSetAttribute(pool, THRESHOLD, &u64::MAX));
    ok!(cuMemFreeAsync(allocate(MIB, 0), 0));
    assert_eq!((synchronize(), figure(pool, RESERVED)), (Status::SUCCESS, MIB));
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, before + 1));
    assert_eq!(free_bytes(), before);
}

fn a_pool_has_a_limit() {
    let _context = Context::new();
    let pool = get!(u64, cuMemPoolCreate(&properties(PINNED, device(0), 3 * MIB)));
    // The type of allocation, the handle types, the location's id and type, and the limit.
    assert_eq!([9, 10, 11, 12, 13].map(|which| figure(pool, which)), [1, 0, 0, 1, 3 * MIB]);
    let first = get!(u64, cuMemAllocFromPoolAsync(2 * MIB, pool, 0));
    fails!(OUT_OF_MEMORY, cuMemAllocFromPoolAsync(&mut 0u64, MIB + 1, pool, 0));
    ok!(cuMemFreeAsync(first, 0));
    ok!(cuMemAllocFromPoolAsync(&mut 0u64, 3 * MIB, pool, 0));
}

fn the_current_pool_can_be_replaced() {
    let _context = Context::new();
    let (usual, own) = (default_pool(), get!(u64, cuMemPoolCreate(&properties(PINNED, device(0), 0))));
    let current = || {
        let named = [get!(u64, cuDeviceGetMemPool(0)), get!(u64, cuMemGetMemPool(&device(0), PINNED))];
        assert_eq!(named, [attribute(MEMPOOL_HANDLE, allocate(8, 0)); 2]);
        named[0]
    };
    assert_eq!((current(), get!(u64, cuMemGetDefaultMemPool(&device(0), PINNED))), (usual, usual));
    ok!(cuDeviceSetMemPool(0, own));
    assert_eq!((current(), default_pool()), (own, usual));
    ok!(cuMemSetMemPool(&device(0), PINNED, usual));
    assert_eq!(current(), usual);
    ok!(cuMemSetMemPool(&device(0), PINNED, own));
    ok!(cuMemPoolDestroy(own));
    assert_eq!(current(), usual);
    fails!(INVALID_VALUE, cuMemPoolDestroy(usual));
}

fn allocations_outlive_their_pool_and_context() {
    let first = Context::new();
    let (pool, before) = (get!(u64, cuMemPoolCreate(&properties(PINNED, device(0), 0))), free_bytes());
    let values = Buffer { address: get!(u64, cuMemAllocFromPoolAsync(4, pool, 0)), bytes: 4 };
    ok!(cuMemsetD32Async(values.address, 9, 1, 0));
    ok!(cuMemPoolSetAttribute(pool, THRESHOLD, &u64::MAX));
    ok!(cuMemPoolDestroy(pool));
    drop(first);

    let _second = Context::new();
    assert_eq!((values.read::<u32>(), attribute(CONTEXT, values.address)), (vec![9], 0));
    ok!(cuMemFreeAsync(values.address, 0));
    assert_eq!((synchronize(), free_bytes()), (Status::SUCCESS, before));
}

fn pools_hold_host_and_managed_memory() {
    let _context = Context::new();
    let module = Module::new(KERNELS);
    let host = get!(u64, cuMemPoolCreate(&properties(PINNED, HOST, 0)));
    let access = |location: u64| get!(u32, cuMemPoolGetAccess(host, &location));
    assert_eq!((access(HOST), access(device(0))), (READ_WRITE, 0));
    ok!(cuMemPoolSetAccess(host, &grant(0, READ_WRITE), 1));
    assert_eq!(access(device(0)), READ_WRITE);
    fails!(INVALID_VALUE, cuDeviceSetMemPool(0, host));

    let managed = get!(u64, cuMemGetDefaultMemPool(&device(0), MANAGED));
    let addresses = [host, managed].map(|pool| get!(u64, cuMemAllocFromPoolAsync(4, pool, 0)));
    assert_eq!(addresses.map(|at| [MEMORY_TYPE, IS_MANAGED].map(|which| attribute(which, at))), [[1, 0], [2, 1]]);
    const PREFERRED_LOCATION: u32 = 2;
    assert_eq!(get!(i32, cuMemRangeGetAttribute(4, PREFERRED_LOCATION, addresses[1], 4)), 0);
    for address in addresses {
        assert_eq!(synchronize(), Status::SUCCESS);
        set_word(address, 4);
        multiply_add(module, 0, Buffer { address, bytes: 4 }, 2, 1);
        assert_eq!((synchronize(), word(address)), (Status::SUCCESS, 9));
        fails!(INVALID_VALUE, cuMemFreeHost(address));
        ok!(cuMemFreeAsync(address, 0));
    }
}

fn bad_requests_are_refused() {
    start();
    fails!(INVALID_CONTEXT, cuMemAllocAsync(&mut 0u64, 8, 0));
    let _context = Context::new();
    let (pool, address) = (default_pool(), allocate(64, 0));
    ok!(cuMemFreeAsync(allocate(0, 0), 0));
    fails!(INVALID_VALUE, cuMemAllocAsync(0, 8, 0));
    fails!(OUT_OF_MEMORY, cuMemAllocAsync(&mut 0u64, u64::MAX, 0));
    fails!(OUT_OF_MEMORY, cuMemAllocAsync(&mut 0u64, 1u64 << 60, 0));
    fails!(INVALID_VALUE, cuMemFreeAsync(address + 8, 0));
    fails!(INVALID_VALUE, cuMemFreeAsync(Module::new(KERNELS).variable("counter").address, 0));
    for bad in MADE_UP {
        fails!(INVALID_HANDLE, cuMemFreeAsync(address, bad));
        fails!(INVALID_VALUE, cuMemAllocFromPoolAsync(&mut 0u64, 8, bad, 0));
        fails!(INVALID_VALUE, cuMemPoolTrimTo(bad, 0));
        fails!(INVALID_VALUE, cuMemPoolDestroy(bad));
    }
    assert_eq!(figure(pool, USED), 64);
    ok!(cuMemFreeAsync(address, 0));
    fails!(INVALID_VALUE, cuMemFreeAsync(address, 0));

    for (kind, location, limit) in [(0, device(0), 0), (PINNED, 0, 0), (PINNED, device(99), 0), (MANAGED, 0, MIB)] {
        fails!(INVALID_VALUE, cuMemPoolCreate(&mut 0u64, &properties(kind, location, limit)));
    }
    let mut shareable = properties(PINNED, device(0), 0);
    shareable[0] |= 1 << 32;
    fails!(NOT_SUPPORTED, cuMemPoolCreate(&mut 0u64, &shareable));
    fails!(INVALID_DEVICE, cuDeviceGetDefaultMemPool(&mut 0u64, 99));
    fails!(INVALID_VALUE, cuMemPoolGetAttribute(pool, 99, &mut 0u64));
    fails!(INVALID_VALUE, cuMemPoolSetAttribute(pool, USED, &0u64));
    fails!(INVALID_VALUE, cuMemPoolSetAttribute(pool, THRESHOLD, 0));
    fails!(INVALID_VALUE, cuMemPoolSetAccess(pool, &grant(0, 0), 1));
    fails!(INVALID_VALUE, cuMemPoolSetAccess(pool, &grant(99, READ_WRITE), 1));
}
