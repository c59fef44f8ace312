//! Launches: their shapes, their arguments, and the attributes of their functions.

use std::ffi::CString;

use cutover_tests::{Backend, Buffer, Context, Function, Module, Status, Test, cu, ok, synchronize};

use crate::support::*;

const MAX_THREADS: u32 = 0;
const SHARED_BYTES: u32 = 1;
const CONST_BYTES: u32 = 2;
const PTX_VERSION: u32 = 5;
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;

pub fn tests() -> Vec<Test> {
    vec![
        test(bad_shapes_are_refused_and_run_nothing),
        test(arguments_are_copied_at_the_launch),
        our_test(arguments_can_come_packed),
        test(more_shared_memory_must_be_asked_for),
        test(a_functions_setting_comes_before_its_kernels),
        our_test(attributes_describe_the_kernel),
        our_test(occupancy_follows_the_device_limits)
            .left_out_on(&Backend::GPUS, "its driver may keep fewer blocks alive"),
    ]
}

fn attribute(function: Function, code: u32) -> i32 {
    get!(i32, cuFuncGetAttribute(code, function.0))
}

fn bad_shapes_are_refused_and_run_nothing() {
    let _context = Context::new();
    let module = Module::new(KERNELS);
    let (count, empty, fixed) = (module.function("count"), module.function("empty"), module.function("fixed_shape"));
    let cases = [
        (count, [0, 1, 1], ONE),
        (count, [1 << 31, 1, 1], ONE),
        (count, [1, 65536, 1], ONE),
        (count, [1, 1, 65536], ONE),
        (count, ONE, [1, 0, 1]),
        (count, ONE, [129, 1, 1]),
        (empty, ONE, [1025, 1, 1]),
        (empty, ONE, [1, 1, 65]),
        (empty, ONE, [32, 32, 2]),
        (empty, ONE, [1 << 16, 1 << 16, 1]),
        (fixed, ONE, [32, 1, 1]),
    ];
    // Both before a function's first launch and after it.
    for _ in 0..2 {
        for (function, grid, block) in cases {
            assert_eq!(function.launch(grid, block, 0, 0, &[]), Status::INVALID_VALUE, "{grid:?} of {block:?}");
        }
        count.run(ONE, ONE, 0, &[]);
        fixed.run(ONE, [8, 4, 1], 0, &[]);
    }
    count.run([2, 3, 4], [4, 4, 8], 0, &[]);
    assert_eq!(module.variable("counter").read::<u32>(), [5 + 2 + 24 * 128]);
}

fn arguments_are_copied_at_the_launch() {
    let _context = Context::new();
    let (function, value) = (Module::new(KERNELS).function("multiply_add"), Buffer::zeroed(4));
    let mut addend = [0; 4];
    for digit in 1..=9 {
        addend[0] = digit;
        assert_eq!(
            function.launch(ONE, ONE, 0, 0, &[&10u32.to_le_bytes(), &value.argument(), &addend]),
            Status::SUCCESS
        );
    }
    assert_eq!(value.read::<u32>(), [123_456_789]);
}

fn arguments_can_come_packed() {
    let _context = Context::new();
    let (function, value) = (Module::new(KERNELS).function("multiply_add"), Buffer::from_slice(&[1u32]));
    let packed = [10, value.address, 2];
    let launch = |separate: *const u64, bytes: usize| {
        let extra = [1, packed.as_ptr() as usize, 2, &raw const bytes as usize, 0];
        cu!(cuLaunchKernel(function.0, 1, 1, 1, 1, 1, 1, 0, 0, separate, &extra))
    };
    let none = std::ptr::null();
    assert_eq!([launch(none, 20), launch(none, 24)], [Status::SUCCESS; 2]);
    assert_eq!([launch(none, 19), launch(packed.as_ptr(), 20)], [Status::INVALID_VALUE; 2]);
    fails!(INVALID_VALUE, cuLaunchKernel(function.0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
    fails!(INVALID_VALUE, cuLaunchKernel(function.0, 1, 1, 1, 1, 1, 1, 0, 0, &[0u64; 3], 0));
    fails!(INVALID_VALUE, cuLaunchKernel(function.0, 1, 1, 1, 1, 1, 1, 0, 0, 0, &[9u64, 0, 0]));
    assert_eq!(value.read::<u32>(), [122]);
}

/// Runs `through_shared` on the last word of `bytes` of dynamic shared memory.
fn use_shared(function: Function, bytes: u32) -> Status {
    let out = Buffer::zeroed(4);
    let status = function.launch(ONE, ONE, bytes, 0, &[&out.argument(), &(bytes - 4).to_le_bytes()]);
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(out.read::<u32>(), [if status == Status::SUCCESS { 42 } else { 0 }]);
    status
}

fn more_shared_memory_must_be_asked_for() {
    let _context = Context::new();
    let function = Module::new(KERNELS).function("through_shared");
    let most = get!(u32, cuDeviceGetAttribute(97, 0)) - 1024;
    assert_eq!(use_shared(function, 47 << 10), Status::SUCCESS);
    assert_eq!(use_shared(function, (47 << 10) + 4), Status::INVALID_VALUE);
    fails!(INVALID_VALUE, cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, most + 1));
    fails!(INVALID_VALUE, cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, -1));
    ok!(cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, most));
    assert_eq!(use_shared(function, most), Status::SUCCESS);
    assert_eq!(use_shared(function, u32::MAX), Status::INVALID_VALUE);
}

fn a_functions_setting_comes_before_its_kernels() {
    let _first = Context::new();
    let library = get!(u64, cuLibraryLoadData(CString::new(KERNELS).unwrap().as_ptr(), 0, 0, 0, 0, 0, 0));
    let kernel = Function(get!(u64, cuLibraryGetKernel(library, c"through_shared")));
    let function = Function(get!(u64, cuKernelGetFunction(kernel.0)));
    ok!(cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, 64));
    ok!(cuKernelSetAttribute(MAX_DYNAMIC_SHARED_BYTES, 60 << 10, kernel.0, 0));
    assert_eq!(use_shared(function, 68), Status::INVALID_VALUE);

    let _second = Context::new();
    assert_eq!(get!(i32, cuKernelGetAttribute(MAX_DYNAMIC_SHARED_BYTES, kernel.0, 0)), 60 << 10);
    assert_eq!(use_shared(kernel, 60 << 10), Status::SUCCESS);
}

fn attributes_describe_the_kernel() {
    let _context = Context::new();
    let module = Module::new(KERNELS);
    let shared = module.function("through_shared");
    let codes = [MAX_THREADS, SHARED_BYTES, CONST_BYTES, PTX_VERSION, MAX_DYNAMIC_SHARED_BYTES];
    assert_eq!(codes.map(|code| attribute(shared, code)), [1024, 1024, 8, 75, 47 << 10]);
    assert_eq!(["count", "fixed_shape"].map(|name| attribute(module.function(name), MAX_THREADS)), [128, 32]);
    fails!(INVALID_VALUE, cuFuncGetAttribute(&mut 0, 99, shared.0));
    fails!(INVALID_VALUE, cuFuncSetAttribute(shared.0, MAX_THREADS, 64));

    let (function, mut offset, mut bytes) = (module.function("multiply_add"), 0u64, 0u64);
    ok!(cuFuncGetParamInfo(function.0, 2, &mut offset, &mut bytes));
    assert_eq!((offset, bytes, get!(u64, cuFuncGetModule(function.0))), (16, 4, module.0));
    fails!(INVALID_VALUE, cuFuncGetParamInfo(function.0, 3, &mut offset, &mut bytes));
}

/// A multiprocessor of 8.6 holds 16 blocks, 48 warps and 100 KiB, of which each block loses 1 KiB.
fn occupancy_follows_the_device_limits() {
    extern "C" fn kibibyte_each(threads: u32) -> u64 {
        u64::from(threads) << 10
    }

    let _context = Context::new();
    let empty = Module::new(KERNELS).function("empty");
    let blocks = |(threads, shared): (u32, u64)| {
        get!(i32, cuOccupancyMaxActiveBlocksPerMultiprocessor(empty.0, threads, shared))
    };
    assert_eq!(
        [(1, 0), (256, 0), (257, 0), (1025, 0), (32, 24 << 10), (32, 49 << 10)].map(blocks),
        [16, 6, 5, 0, 4, 0]
    );
    fails!(INVALID_VALUE, cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut 0, empty.0, 0, 0));

    let processors = get!(i32, cuDeviceGetAttribute(16, 0));
    let best = |shared_for: *const (), limit: u32| {
        let mut threads = 0;
        (get!(i32, cuOccupancyMaxPotentialBlockSize(&mut threads, empty.0, shared_for, 0, limit)) / processors, threads)
    };
    assert_eq!([best(std::ptr::null(), 0), best(std::ptr::null(), 300)], [(2, 768), (6, 256)]);
    assert_eq!(best(kibibyte_each as *const (), 0), (3, 32));
}
