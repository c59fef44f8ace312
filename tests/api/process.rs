//! Starting the driver, its settings and its device.

use std::ffi::CStr;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    let refused = |name: &str, value: &str, hint: &'static str| {
        let variable = name.to_owned();
        Test::new(format!("process::refuses_{name}={value}"), init_finds_no_device)
            .only_on(ONCE)
            .env(name, value)
            .check(move |printed| assert_one_line(&printed.stderr, &[&variable, hint]))
    };
    vec![
        test(nothing_works_before_init),
        test(the_device_has_real_limits),
        our_test(the_device_claims_only_what_works),
        our_test(the_device_has_no_more_memory_than_the_process_may_use)
            .left_out_on(&Backend::GPUS, "a GPU has memory of its own"),
        test(versions_can_be_set)
            .only_on(ONCE)
            .env("CUTOVER_COMPUTE_CAPABILITY", "7.5")
            .env("CUTOVER_DRIVER_VERSION", "12090"),
        refused("CUTOVER_BACKEND", "gpu", "cpu, interp"),
        refused("CUTOVER_COMPUTE_CAPABILITY", "sm_86", "8.6"),
        refused("CUTOVER_DEVICES", "0", "1 to 64"),
        refused("CUTOVER_DRIVER_VERSION", "13.5", "13050"),
        test(a_gpu_that_works_is_the_default)
            .only_on(&Backend::GPUS)
            .env("CUTOVER_BACKEND", "")
            .check(|printed| assert_eq!(printed.stderr, "")),
        without_gpus(test(the_default_backend_is_cpu))
            .only_on(&[Backend::Cpu])
            .check(|printed| assert_eq!(printed.stderr, "")),
        without_gpus(test(without_llvm_the_interpreter_runs))
            .only_on(ONCE)
            .env("CUTOVER_LLVM", "/no/such/libLLVM.so")
            .check(|printed| assert_one_line(&printed.stderr, &["interpreter", "install libllvm"])),
        test(init_finds_no_device)
            .only_on(&[Backend::Cpu])
            .env("CUTOVER_LLVM", "/no/such/libLLVM.so")
            .check(|printed| assert_one_line(&printed.stderr, &["CUTOVER_BACKEND", "install libllvm"])),
    ]
}

/// Leaves the choice to the driver, and hides the machine's GPUs from their runtimes.
fn without_gpus(test: Test) -> Test {
    test.env("CUTOVER_BACKEND", "").env("HIP_VISIBLE_DEVICES", "-1").env("ZE_AFFINITY_MASK", "255")
}

fn attribute(code: u32) -> i32 {
    get!(i32, cuDeviceGetAttribute(code, 0))
}

fn device_name() -> String {
    let mut name = [0u8; 64];
    ok!(cuDeviceGetName(&mut name, 64, 0));
    CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap().into()
}

pub fn run_a_kernel() {
    let _context = Context::new();
    let values = Buffer::from_slice(&[1u32, 2]);
    multiply_add(Module::new(KERNELS), 0, values, 3, 1);
    assert_eq!(values.read::<u32>(), [4, 7]);
}

fn nothing_works_before_init() {
    assert!(get!(i32, cuDriverGetVersion()) >= 12000);
    fails!(NOT_INITIALIZED, cuDeviceGetCount(&mut 0));
    fails!(NOT_INITIALIZED, cuCtxGetCurrent(&mut 0u64));
    fails!(NOT_INITIALIZED, cuMemAlloc_v2(&mut 0u64, 8));
    fails!(INVALID_VALUE, cuInit(1));
    start();
    start();
    assert!(get!(i32, cuDeviceGetCount()) >= 1);
}

fn the_device_has_no_more_memory_than_the_process_may_use() {
    const BYTES: u64 = 1 << 30;
    // SAFETY: it only reads the structure.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: BYTES, rlim_max: BYTES }) }, 0);
    start();
    assert_eq!(get!(u64, cuDeviceTotalMem_v2(0)), BYTES);
}

fn the_device_has_real_limits() {
    start();
    assert_eq!([1, 2, 3, 4, 5, 6, 7, 8, 10].map(attribute), [1024, 1024, 1024, 64, i32::MAX, 65535, 65535, 49152, 32]);
    assert!(get!(u64, cuDeviceTotalMem_v2(0)) > 1 << 20);
    assert_ne!(get!([u8; 16], cuDeviceGetUuid_v2(0)), [0; 16]);

    let mut short = [0xffu8; 8];
    ok!(cuDeviceGetName(&mut short, 4, 0));
    assert_eq!((&short[..3], &short[3..5]), (&device_name().as_bytes()[..3], &[0, 0xff][..]));

    for device in [-1, get!(i32, cuDeviceGetCount())] {
        fails!(INVALID_DEVICE, cuDeviceGet(&mut 0, device));
        fails!(INVALID_DEVICE, cuDeviceGetAttribute(&mut 0, 1, device));
        fails!(INVALID_DEVICE, cuCtxCreate_v2(&mut 0u64, 0, device));
    }
    fails!(INVALID_VALUE, cuDeviceGetAttribute(&mut 0, 0, 0));
    fails!(INVALID_VALUE, cuDeviceGetAttribute(&mut 0, 9999, 0));
    fails!(INVALID_VALUE, cuDeviceGetAttribute(0, 1, 0));
}

fn the_device_claims_only_what_works() {
    const MAP_HOST: u32 = 19;
    // Pageable memory, exporting memory and pools, clusters, and physical host memory.
    const LACKING: [u32; 5] = [88, 103, 119, 120, 145];
    start();
    assert_eq!((attribute(75), attribute(76), get!(i32, cuDriverGetVersion())), (8, 6, 13050));
    assert_eq!(LACKING.map(attribute), [0; 5]);

    let _context = Context::new();
    let expected = if attribute(MAP_HOST) == 1 { Status::SUCCESS } else { Status::NOT_SUPPORTED };
    assert_eq!(cu!(cuMemAllocHost_v2(&mut 0u64, 64)), expected);
}

fn versions_can_be_set() {
    assert_eq!(get!(i32, cuDriverGetVersion()), 12090);
    start();
    assert_eq!((attribute(75), attribute(76)), (7, 5));
}

fn init_finds_no_device() {
    fails!(NO_DEVICE, cuInit(0));
    fails!(NO_DEVICE, cuInit(0));
    fails!(NOT_INITIALIZED, cuDeviceGetCount(&mut 0));
}

fn a_gpu_that_works_is_the_default() {
    run_a_kernel();
    assert!(!["Cutover CPU", "Cutover interpreter"].contains(&device_name().as_str()));
}

fn the_default_backend_is_cpu() {
    start();
    assert_eq!(device_name(), "Cutover CPU");
}

fn without_llvm_the_interpreter_runs() {
    run_a_kernel();
    assert_eq!(device_name(), "Cutover interpreter");
}
