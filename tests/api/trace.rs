//! `CUTOVER_TRACE`.

use std::collections::BTreeSet;
use std::thread;

use cutover_tests::{Buffer, Context, Module, Printed, Test, ok};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    let traced = |test: Test| test.only_on(ONCE).env("CUTOVER_TRACE", "1");
    vec![
        traced(test(a_line_has_arguments_outputs_and_result)).check(|printed| {
            let address = printed.stdout.trim();
            assert_traced(printed, &[&format!("cuMemAlloc_v2(address=[{address}], bytes=4) = CUDA_SUCCESS <")]);
            assert_traced(printed, &["cuMemAlloc_v2(address=0x", ", bytes=0) = CUDA_ERROR_INVALID_VALUE <"]);
            assert_traced(printed, &[r#"name="no\n\"such\xff") = CUDA_ERROR_NOT_FOUND"#]);
            assert_traced(printed, &["cuLaunchKernel(", "grid_x=1,", r#") kernel="multiply_add" = CUDA_SUCCESS"#]);
            assert_traced(printed, &["cuGLInit() = CUDA_ERROR_NOT_SUPPORTED"]);
        }),
        traced(test(a_pointer_that_the_call_ignores_is_not_followed)).check(|printed| {
            assert_traced(printed, &["(function=0x8, module=0x0, name=0x10) = CUDA_ERROR_NOT_INITIALIZED"]);
            assert_traced(printed, &["cuLaunchKernelEx(config=0x8,"]);
        }),
        traced(test(threads_write_whole_lines)).check(|printed| {
            let calls = printed.stderr.lines().map(|line| line.split_once("] ").unwrap());
            let (callers, calls): (BTreeSet<_>, Vec<_>) = calls.unzip();
            assert_eq!((callers.len(), calls.len()), (4, 400));
            assert!(calls.iter().all(|call| call.starts_with("cuDriverGetVersion(version=[13050]) = CUDA_SUCCESS <")));
        }),
        test(start).only_on(ONCE).env("CUTOVER_TRACE", "0").check(|printed| assert_eq!(printed.stderr, "")),
    ]
}

#[track_caller]
fn assert_traced(printed: &Printed, parts: &[&str]) {
    let matching = printed.stderr.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    assert_eq!(matching.count(), 1, "wanted one line with {parts:?} in:\n{}", printed.stderr);
}

fn a_line_has_arguments_outputs_and_result() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::zeroed(4));
    println!("{:#x}", values.address);
    fails!(INVALID_VALUE, cuMemAlloc_v2(&mut 0u64, 0));
    fails!(NOT_FOUND, cuModuleGetFunction(&mut 0u64, module.0, c"no\n\"such\xff"));
    multiply_add(module, 0, values, 2, 1);
    fails!(NOT_SUPPORTED, cuGLInit());
}

fn a_pointer_that_the_call_ignores_is_not_followed() {
    fails!(NOT_INITIALIZED, cuModuleGetFunction(8, 0, 16));
    fails!(NOT_INITIALIZED, cuLaunchKernelEx(8, 0, 0, 0));
}

fn threads_write_whole_lines() {
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..100).for_each(|_| ok!(cuDriverGetVersion(&mut 0u32))));
        }
    });
}
