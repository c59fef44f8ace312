//! Virtual memory management.

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, ok, synchronize};

use super::*;

pub const UNIT: u64 = 2 << 20;
const READ: u32 = 1;

/// `CUmemAllocationProp`.
const PROPERTIES: [u64; 4] = [PINNED as u64, device(0), 0, 0];

pub fn tests() -> Vec<Test> {
    vec![
        test(two_mappings_of_one_memory_are_aliases).refused_on(&[Backend::LevelZero], "mapping the same memory twice"),
        test(work_may_span_adjacent_mappings),
        test(a_pointer_tells_its_mapping_and_reservation),
        our_test(memory_lives_while_it_is_mapped_or_retained),
        our_test(copies_need_access),
        needs_faults(test(a_kernel_cannot_write_a_read_only_mapping))
            .left_out_on(&[Backend::Hip], "ROCm makes every mapping writable"),
        needs_faults(test(a_kernel_cannot_use_an_unmapped_address)),
        test(queued_work_keeps_its_access_and_its_mapping),
        our_test(handles_are_not_open_files),
        our_test(bad_requests_are_refused),
    ]
}

pub fn reserve(units: u64) -> u64 {
    get!(u64, cuMemAddressReserve(units * UNIT, 0, 0, 0))
}

pub fn create(units: u64) -> u64 {
    get!(u64, cuMemCreate(units * UNIT, &PROPERTIES, 0))
}

pub fn map(address: u64, physical: u64, access: u32) {
    ok!(cuMemMap(address, UNIT, 0, physical, 0));
    ok!(cuMemSetAccess(address, UNIT, &grant(0, access), 1));
}

fn two_mappings_of_one_memory_are_aliases() {
    let _context = Context::new();
    let (physical, views) = (create(1), [reserve(1), reserve(1)]);
    map(views[0], physical, READ_WRITE);
    map(views[1], physical, READ_WRITE);
    let [first, second] = views.map(|view| Buffer { address: view + UNIT - 8, bytes: 8 });
    ok!(cuMemcpyHtoD_v2(first.address, &[1u32, 2], 8));
    multiply_add(Module::new(KERNELS), 0, second, 10, 1);
    assert_eq!(first.read::<u32>(), [11, 21]);

    ok!(cuMemUnmap(views[0], UNIT));
    map(views[0], create(1), READ_WRITE);
    ok!(cuMemsetD32_v2(first.address, 0, 2));
    assert_eq!(second.read::<u32>(), [11, 21]);
}

fn work_may_span_adjacent_mappings() {
    let _context = Context::new();
    let (start, halves) = (reserve(3), [create(1), create(1)]);
    map(start, halves[1], READ_WRITE);
    map(start + UNIT, halves[0], READ_WRITE);
    let across = Buffer { address: start + UNIT - 12, bytes: 24 };
    ok!(cuMemsetD32_v2(across.address, 7, 6));
    ok!(cuMemcpyHtoD_v2(across.address + 8, &[1u32, 2], 8));
    ok!(cuMemcpyDtoD_v2(across.address + 16, across.address + 8, 8));
    multiply_add(Module::new(KERNELS), 0, across, 2, 0);
    assert_eq!(across.read::<u32>(), [14, 14, 2, 4, 2, 4]);
    ok!(cuMemsetD2D32_v2(across.address, 8, 5, 1, 3));
    assert_eq!(across.read::<u32>(), [5, 14, 5, 4, 5, 4]);
    fails!(INVALID_VALUE, cuMemsetD8_v2(start, 0, 2 * UNIT + 1));
    ok!(cuMemUnmap(start, 2 * UNIT));
    ok!(cuMemAddressFree(start, 3 * UNIT));
}

fn a_pointer_tells_its_mapping_and_reservation() {
    let _context = Context::new();
    let (start, physical) = (get!(u64, cuMemAddressReserve(3 * UNIT, 1 << 30, 0, 0)), create(2));
    assert_eq!((start % (1 << 30), get!(u64, cuMemGetAllocationGranularity(&PROPERTIES, 0))), (0, UNIT));
    assert_eq!(get!([u64; 4], cuMemGetAllocationPropertiesFromHandle(physical)), PROPERTIES);
    map(start + UNIT, physical, READ);
    let attributes = [RANGE_START_ADDR, RANGE_SIZE, MAPPED, MAPPING_BASE_ADDR, MAPPING_SIZE, ACCESS_FLAGS, MEMORY_TYPE];
    let answers = attributes.map(|which| attribute(which, start + UNIT + 5));
    assert_eq!(answers, [start, 3 * UNIT, 1, start + UNIT, UNIT, 1, 2]);
    assert_eq!([RANGE_SIZE, MAPPED].map(|which| attribute(which, start)), [3 * UNIT, 0]);
    assert_eq!([device(0), HOST].map(|from| get!(u64, cuMemGetAccess(&from, start + UNIT))), [1, 0]);
}

fn memory_lives_while_it_is_mapped_or_retained() {
    let _context = Context::new();
    let before = free_bytes();
    let (start, physical) = (reserve(1), create(1));
    map(start, physical, READ_WRITE);
    ok!(cuMemRelease(physical));
    fails!(INVALID_VALUE, cuMemRelease(physical));
    ok!(cuMemsetD32_v2(start, 3, 1));
    for _ in 0..2 {
        assert_eq!(get!(u64, cuMemRetainAllocationHandle(start + 100)), physical);
    }
    ok!(cuMemUnmap(start, UNIT));
    ok!(cuMemRelease(physical));
    map(start, physical, READ);
    ok!(cuMemRelease(physical));
    assert_eq!((Buffer { address: start, bytes: 4 }.read::<u32>(), free_bytes()), (vec![3], before - UNIT));
    ok!(cuMemUnmap(start, UNIT));
    assert_eq!(free_bytes(), before);
}

fn copies_need_access() {
    let _context = Context::new();
    let start = reserve(2);
    map(start, create(1), READ_WRITE);
    fails!(INVALID_VALUE, cuMemcpy(start + UNIT, start, 8));
    fails!(INVALID_VALUE, cuMemcpy(start, start + UNIT, 8));
    ok!(cuMemMap(start + UNIT, UNIT, 0, create(1), 0));
    let across = start + UNIT - 4;
    fails!(INVALID_VALUE, cuMemcpyDtoH_v2(&mut 0u64, across, 8));
    ok!(cuMemSetAccess(start + UNIT, UNIT, &grant(0, READ), 1));
    ok!(cuMemcpyDtoH_v2(&mut 0u64, across, 8));
    fails!(INVALID_VALUE, cuMemcpyHtoD_v2(across, &0u64, 8));
    fails!(INVALID_VALUE, cuMemsetD8_v2(across, 0, 5));
    ok!(cuMemsetD8_v2(across, 0, 4));
}

fn assert_faults(address: u64) {
    multiply_add(Module::new(KERNELS), 0, Buffer { address, bytes: 4 }, 2, 1);
    assert_eq!(synchronize(), illegal_address());
}

fn a_kernel_cannot_write_a_read_only_mapping() {
    let _context = Context::new();
    let start = reserve(1);
    map(start, create(1), READ_WRITE);
    ok!(cuMemSetAccess(start, UNIT, &grant(0, READ), 1));
    assert_faults(start);
}

fn a_kernel_cannot_use_an_unmapped_address() {
    let _context = Context::new();
    let start = reserve(1);
    map(start, create(1), READ_WRITE);
    ok!(cuMemUnmap(start, UNIT));
    assert_faults(start);
}

fn queued_work_keeps_its_access_and_its_mapping() {
    let _context = Context::new();
    let (start, stream, result) = (reserve(1), new_stream(), Buffer::zeroed(UNIT as usize));
    map(start, create(1), READ_WRITE);
    assert_eq!(synchronize(), Status::SUCCESS);
    (1..=10).for_each(|value| ok!(cuMemsetD32Async(start, value, UNIT / 4, stream)));
    ok!(cuMemSetAccess(start, UNIT, &grant(0, READ), 1));
    (0..10).for_each(|_| ok!(cuMemcpyDtoDAsync_v2(result.address, start, UNIT, stream)));
    ok!(cuMemUnmap(start, UNIT));
    assert_eq!(synchronize(), Status::SUCCESS);
    assert!(result.read::<u32>().iter().all(|&value| value == 10));
}

fn handles_are_not_open_files() {
    start();
    let open_files = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let before = open_files();
    let handles = [1; 20].map(create);
    assert!(open_files() <= before + 1);
    handles.into_iter().for_each(|physical| ok!(cuMemRelease(physical)));
}

fn bad_requests_are_refused() {
    let _context = Context::new();
    for (bytes, alignment, hint, bits) in
        [(0, 0, 0, 0), (1, 0, 0, 0), (UNIT, 3, 0, 0), (UNIT, 0, 1, 0), (UNIT, 0, 0, 1)]
    {
        fails!(INVALID_VALUE, cuMemAddressReserve(&mut 0u64, bytes, alignment, hint, bits));
    }
    fails!(OUT_OF_MEMORY, cuMemAddressReserve(&mut 0u64, 1u64 << 62, 0, 0, 0));
    fails!(INVALID_VALUE, cuMemCreate(&mut 0u64, UNIT / 2, &PROPERTIES, 0));
    fails!(INVALID_VALUE, cuMemCreate(&mut 0u64, UNIT, &[0, device(0), 0, 0], 0));
    fails!(INVALID_DEVICE, cuMemCreate(&mut 0u64, UNIT, &[1, device(99), 0, 0], 0));
    fails!(NOT_SUPPORTED, cuMemCreate(&mut 0u64, UNIT, &[1, HOST, 0, 0], 0));
    fails!(NOT_SUPPORTED, cuMemCreate(&mut 0u64, UNIT, &[1 | 1 << 32, device(0), 0, 0], 0));
    fails!(OUT_OF_MEMORY, cuMemCreate(&mut 0u64, 1u64 << 60, &PROPERTIES, 0));
    fails!(INVALID_VALUE, cuMemGetAllocationGranularity(&mut 0u64, &PROPERTIES, 2));
    fails!(INVALID_VALUE, cuMemGetAllocationGranularity(&mut 0u64, &[1, device(99), 0, 0], 0));

    let (start, physical) = (reserve(5), create(2));
    ok!(cuMemMap(start, 2 * UNIT, 0, physical, 0));
    // Overlapping, misaligned, larger than the memory, and past the reservation.
    for (offset, bytes) in [(UNIT, UNIT), (2 * UNIT + 4096, UNIT), (2 * UNIT, 3 * UNIT), (4 * UNIT, 2 * UNIT)] {
        fails!(INVALID_VALUE, cuMemMap(start + offset, bytes, 0, physical, 0));
    }
    fails!(INVALID_VALUE, cuMemMap(start + 2 * UNIT, UNIT, UNIT, physical, 0));
    fails!(INVALID_VALUE, cuMemMap(start + 2 * UNIT, UNIT, 0, MADE_UP[0], 0));
    for (offset, bytes) in [(0, UNIT), (UNIT, UNIT), (0, 3 * UNIT), (0, 0)] {
        fails!(INVALID_VALUE, cuMemUnmap(start + offset, bytes));
        fails!(INVALID_VALUE, cuMemSetAccess(start + offset, bytes, &grant(0, READ), 1));
    }
    fails!(INVALID_VALUE, cuMemSetAccess(start, 2 * UNIT, &grant(0, 2), 1));
    fails!(INVALID_DEVICE, cuMemSetAccess(start, 2 * UNIT, &[grant(0, READ), grant(99, READ)], 2));
    assert_eq!(get!(u64, cuMemGetAccess(&device(0), start)), 0);
    fails!(INVALID_VALUE, cuMemGetAccess(&mut 0u64, &device(0), start + 2 * UNIT));
    fails!(INVALID_VALUE, cuMemRetainAllocationHandle(&mut 0u64, Buffer::zeroed(8).address));
    fails!(INVALID_VALUE, cuMemFree_v2(start));
    fails!(INVALID_VALUE, cuMemAddressFree(start, 5 * UNIT));
    ok!(cuMemUnmap(start, 2 * UNIT));
    fails!(INVALID_VALUE, cuMemAddressFree(start, UNIT));
    ok!(cuMemAddressFree(start, 5 * UNIT));
    fails!(INVALID_VALUE, cuMemMap(start, UNIT, 0, physical, 0));
}
