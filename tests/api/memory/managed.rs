//! Managed memory, managed variables, and hints about them.

use std::ffi::CStr;
use std::ptr;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, ok, synchronize};

use super::*;

const PAGE: u64 = 4096;
const CPU: i32 = -1;
const NO_DEVICE: i32 = -2;

const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;

// `CUmem_advise`. The next number undoes each.
const SET_READ_MOSTLY: u32 = 1;
const SET_PREFERRED: u32 = 3;
const SET_ACCESSED_BY: u32 = 5;

// `CUmem_range_attribute`. The id follows each type.
const READ_MOSTLY: u32 = 1;
const PREFERRED: u32 = 2;
const ACCESSED_BY: u32 = 3;
const PREFETCHED: u32 = 4;
const PREFERRED_TYPE: u32 = 5;
const PREFETCHED_TYPE: u32 = 7;

const VARIABLES: &str = "
.visible .global .attribute(.managed) .align 1024 .u32 total = 5;
.global .align 4 .u32 step = 3;
.visible .global .attribute(.managed) .align 8 .u64 step_address = generic(step);
.visible .global .align 8 .u64 total_address = generic(total);
.visible .entry add()
{
    .reg .u32 %r0;
    .reg .u64 %rd0;
    ld.global.u64 %rd0, [step_address];
    ld.u32 %r0, [%rd0];
    red.global.add.u32 [total], %r0;
    ret;
}\0";

pub fn tests() -> Vec<Test> {
    vec![
        test(the_host_and_every_context_share_it).only_on(HOSTED),
        test(a_synchronous_fill_of_it_has_finished).only_on(HOSTED),
        test(a_library_has_one_of_each_variable).only_on(HOSTED),
        test(a_module_has_its_own_variables).only_on(HOSTED),
        test(advice_is_kept_by_page).only_on(HOSTED),
        test(prefetches_are_remembered).only_on(HOSTED),
        test(a_bad_batch_prefetches_nothing).only_on(HOSTED),
        test(only_whole_allocations_are_attached).only_on(HOSTED),
        test(bad_hints_and_queries_are_refused).only_on(HOSTED),
        test(variables_are_the_devices_own_without_it).only_on(&[Backend::InterpIsolated]),
    ]
}

fn managed(bytes: u64) -> u64 {
    get!(u64, cuMemAllocManaged(bytes, ATTACH_GLOBAL))
}

fn range(attribute: u32, start: u64, bytes: u64) -> i32 {
    get!(i32, cuMemRangeGetAttribute(4, attribute, start, bytes))
}

fn load_library() -> u64 {
    get!(u64, cuLibraryLoadData([HEADER, VARIABLES].concat().as_ptr(), 0, 0, 0, 0, 0, 0))
}

fn the_host_and_every_context_share_it() {
    let _context = Context::new();
    let values = Buffer { address: get!(u64, cuMemAllocManaged(4, ATTACH_HOST)), bytes: 4 };
    let attributes = [IS_MANAGED, MEMORY_TYPE, HOST_POINTER];
    assert_eq!(attributes.map(|which| attribute(which, values.address)), [1, 2, values.address]);
    set_word(values.address, 4);
    for expected in [9, 19] {
        let _other = Context::new();
        multiply_add(Module::new(KERNELS), 0, values, 2, 1);
        assert_eq!((synchronize(), word(values.address)), (Status::SUCCESS, expected));
    }
    fails!(INVALID_VALUE, cuMemFreeHost(values.address));
    ok!(cuMemFree_v2(values.address));
    for (bytes, bits) in [(0, ATTACH_GLOBAL), (4, 0), (4, 3), (4, ATTACH_SINGLE)] {
        fails!(INVALID_VALUE, cuMemAllocManaged(&mut 0u64, bytes, bits));
    }
    fails!(OUT_OF_MEMORY, cuMemAllocManaged(&mut 0u64, u64::MAX, ATTACH_GLOBAL));
}

fn a_synchronous_fill_of_it_has_finished() {
    let _context = Context::new();
    let address = managed(4 << 20);
    ok!(cuMemsetD32_v2(address, 6, 1 << 20));
    assert_eq!(word(address + (4 << 20) - 4), 6);
}

fn a_library_has_one_of_each_variable() {
    start();
    let (library, mut bytes) = (load_library(), 0u64);
    let total = get!(u64, cuLibraryGetManaged(&mut bytes, library, c"total".as_ptr()));
    assert_eq!((word(total), bytes, total % 1024), (5, 4, 0));
    for expected in [8, 11] {
        let _context = Context::new();
        let module = Module(get!(u64, cuLibraryGetModule(library)));
        module.function("add").run(ONE, ONE, 0, &[]);
        assert_eq!((word(total), module.variable("total").address), (expected, total));
        assert_eq!(module.variable("total_address").read::<u64>(), [total]);
        assert_eq!(attribute(IS_MANAGED, total), 1);
        fails!(INVALID_VALUE, cuMemFree_v2(total));
    }
    for name in [c"total_address", c"missing"].map(CStr::as_ptr) {
        fails!(NOT_FOUND, cuLibraryGetManaged(&mut 0u64, 0, library, name));
    }
    fails!(INVALID_VALUE, cuLibraryGetManaged(0, 0, library, c"total".as_ptr()));
    ok!(cuLibraryUnload(library));
    fails!(INVALID_HANDLE, cuLibraryGetManaged(&mut 0u64, 0, library, c"total".as_ptr()));
    assert!(!is_live(total));
}

fn a_module_has_its_own_variables() {
    let context = Context::new();
    let modules = [(); 2].map(|()| Module::new([HEADER, VARIABLES].concat()));
    let totals = modules.map(|module| module.variable("total").address);
    set_word(totals[0], 20);
    modules[0].function("add").run(ONE, ONE, 0, &[]);
    assert_eq!(totals.map(word), [23, 5]);
    ok!(cuModuleUnload(modules[0].0));
    assert_eq!(totals.map(is_live), [false, true]);
    drop(context);
    assert!(!is_live(totals[1]));
}

fn advice_is_kept_by_page() {
    let _context = Context::new();
    let start = managed(3 * PAGE);
    let by_page = |attribute| [0, 1, 2].map(|page| range(attribute, start + page * PAGE, PAGE));
    ok!(cuMemAdvise(start + PAGE - 1, 2, SET_READ_MOSTLY, 99));
    assert_eq!((by_page(READ_MOSTLY), range(READ_MOSTLY, start, 3 * PAGE)), ([1, 1, 0], 0));
    ok!(cuMemAdvise_v2(start, 1, SET_READ_MOSTLY + 1, 0));
    assert_eq!(by_page(READ_MOSTLY), [0, 1, 0]);

    ok!(cuMemAdvise(start, PAGE, SET_PREFERRED, 0));
    ok!(cuMemAdvise_v2(start + PAGE, PAGE, SET_PREFERRED, HOST));
    assert_eq!((by_page(PREFERRED), by_page(PREFERRED_TYPE)), ([0, CPU, NO_DEVICE], [1, 2, 0]));
    assert_eq!(range(PREFERRED, start, 2 * PAGE), NO_DEVICE);
    ok!(cuMemAdvise_v2(start + PAGE, PAGE, SET_PREFERRED, device(0)));
    assert_eq!(range(PREFERRED_TYPE + 1, start, 2 * PAGE), 0);
    ok!(cuMemAdvise(start, 3 * PAGE, SET_PREFERRED + 1, 0));
    assert_eq!(by_page(PREFERRED), [NO_DEVICE; 3]);

    let accessed_by = |bytes: u64| get!([i32; 3], cuMemRangeGetAttribute(12, ACCESSED_BY, start, bytes));
    ok!(cuMemAdvise(start, 3 * PAGE, SET_ACCESSED_BY, 0));
    ok!(cuMemAdvise(start, PAGE, SET_ACCESSED_BY, CPU));
    assert_eq!((accessed_by(PAGE), accessed_by(2 * PAGE)), ([0, CPU, NO_DEVICE], [0, NO_DEVICE, NO_DEVICE]));
    ok!(cuMemAdvise(start, PAGE, SET_ACCESSED_BY + 1, 0));
    assert_eq!(accessed_by(PAGE), [CPU, NO_DEVICE, NO_DEVICE]);
}

fn prefetches_are_remembered() {
    let _context = Context::new();
    let (addresses, sizes, stream) = ([managed(8), managed(8), managed(8)], [8u64; 3], new_stream());
    let prefetched = || addresses.map(|address| range(PREFETCHED, address, 8));
    set_word(addresses[0], 77);
    ok!(cuMemPrefetchAsync(addresses[0], 8, CPU, 0));
    ok!(cuMemPrefetchAsync_v2(addresses[1], 8, device(0), 0, stream));
    assert_eq!(prefetched(), [CPU, 0, NO_DEVICE]);
    ok!(cuMemPrefetchBatchAsync(&addresses, &sizes, 3, &[device(0), HOST], &[0u64, 2], 2, 0, stream));
    assert_eq!((synchronize(), prefetched(), word(addresses[0])), (Status::SUCCESS, [0, 0, CPU], 77));

    ok!(cuMemDiscardBatchAsync(&addresses, &sizes, 3, 0, stream));
    ok!(cuMemDiscardAndPrefetchBatchAsync(&addresses, &sizes, 3, &HOST_NODE, &0u64, 1, 0, stream));
    let mut answers = [9i32; 2];
    let outputs = answers.each_mut().map(ptr::from_mut);
    ok!(cuMemRangeGetAttributes(&outputs, &[4u64; 2], &[PREFETCHED_TYPE, PREFETCHED_TYPE + 1], 2, addresses[2], 8));
    assert_eq!(answers, [3, 0]);
}

fn a_bad_batch_prefetches_nothing() {
    let _context = Context::new();
    let (good, sizes, stream) = ([managed(8), managed(8)], [8u64; 2], new_stream());
    let (bad, locations) = ([good[0], Buffer::zeroed(8).address], [HOST; 2]);
    fails!(INVALID_VALUE, cuMemPrefetchBatchAsync(&bad, &sizes, 2, &locations, &0u64, 1, 0, stream));
    fails!(INVALID_VALUE, cuMemPrefetchBatchAsync(&good, &sizes, 2, &locations, &0u64, 1, 1, stream));
    fails!(INVALID_VALUE, cuMemPrefetchBatchAsync(&good, &sizes, 2, &locations, &0u64, 1, 0, 0));
    for firsts in [[1u64, 1], [0, 0], [0, 2]] {
        fails!(INVALID_VALUE, cuMemPrefetchBatchAsync(&good, &sizes, 2, &locations, &firsts, 2, 0, stream));
    }
    assert_eq!(range(PREFETCHED, good[0], 8), NO_DEVICE);
    fails!(INVALID_VALUE, cuMemDiscardBatchAsync(&bad, &sizes, 2, 0, stream));
    fails!(INVALID_VALUE, cuMemDiscardBatchAsync(&good, &sizes, 0, 0, stream));
    fails!(INVALID_VALUE, cuMemDiscardBatchAsync(&good, &sizes, 2, 0, 0));
}

fn only_whole_allocations_are_attached() {
    let _context = Context::new();
    let (address, stream) = (managed(64), new_stream());
    ok!(cuStreamAttachMemAsync(stream, address, 0, ATTACH_SINGLE));
    ok!(cuStreamAttachMemAsync(0, address, 64, ATTACH_GLOBAL));
    fails!(INVALID_VALUE, cuStreamAttachMemAsync(0, address, 0, ATTACH_SINGLE));
    fails!(INVALID_VALUE, cuStreamAttachMemAsync(stream, address, 32, ATTACH_HOST));
    fails!(INVALID_VALUE, cuStreamAttachMemAsync(stream, address, 0, 0));
    fails!(INVALID_VALUE, cuStreamAttachMemAsync(stream, Buffer::zeroed(8).address, 0, ATTACH_HOST));
}

fn bad_hints_and_queries_are_refused() {
    let _context = Context::new();
    let start = managed(64);
    for (address, bytes) in [(start, 0), (start + 1, 64), (start, u64::MAX), (Buffer::zeroed(8).address, 8)] {
        fails!(INVALID_VALUE, cuMemAdvise(address, bytes, SET_READ_MOSTLY, 0));
        fails!(INVALID_VALUE, cuMemPrefetchAsync(address, bytes, 0, 0));
        fails!(INVALID_VALUE, cuMemRangeGetAttribute(&mut 0, 4, READ_MOSTLY, address, bytes));
    }
    fails!(INVALID_VALUE, cuMemAdvise(start, 64, 7, 0));
    fails!(INVALID_VALUE, cuMemAdvise_v2(start, 64, SET_ACCESSED_BY, HOST_NODE));
    fails!(INVALID_DEVICE, cuMemAdvise(start, 64, SET_PREFERRED, 99));
    fails!(INVALID_DEVICE, cuMemPrefetchAsync(start, 64, 99, 0));
    fails!(INVALID_VALUE, cuMemPrefetchAsync_v2(start, 64, HOST, 1, 0));
    for (size, attribute) in [(8, READ_MOSTLY), (0, ACCESSED_BY), (6, ACCESSED_BY), (4, 9)] {
        fails!(INVALID_VALUE, cuMemRangeGetAttribute(&mut 0u64, size, attribute, start, 64));
    }
}

fn variables_are_the_devices_own_without_it() {
    let _context = Context::new();
    let library = load_library();
    fails!(NOT_SUPPORTED, cuLibraryGetManaged(&mut 0u64, 0, library, c"total".as_ptr()));
    let module = Module(get!(u64, cuLibraryGetModule(library)));
    module.function("add").run(ONE, ONE, 0, &[]);
    assert_eq!(module.variable("total").read::<u32>(), [8]);
}
