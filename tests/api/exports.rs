//! The library's symbols, `cuGetProcAddress` and the names of errors.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fs;
use std::path::Path;
use std::process::Command;

use cutover_tests::{Status, Test, cu, library_path, ok, symbol};

use crate::support::*;

const PER_THREAD: u64 = 2;

pub fn tests() -> Vec<Test> {
    let with_toolkits = |test: Test| test.only_on(ONCE).ignored("needs the CUDA toolkits");
    vec![
        test(the_version_and_flags_pick_the_variant).only_on(ONCE),
        test(a_missing_function_is_null).only_on(ONCE),
        test(every_symbol_binds_at_load_and_is_offered).only_on(ONCE),
        test(an_unsupported_function_says_so_once)
            .only_on(ONCE)
            .check(|printed| assert_one_line(&printed.stderr, &["cuGLInit", "not supported"])),
        test(errors_have_names_and_meanings),
        with_toolkits(test(the_symbols_are_those_of_the_link_stubs)),
        with_toolkits(test(the_versions_are_those_of_the_typedefs)),
        with_toolkits(test(the_errors_are_those_of_the_header)),
    ]
}

/// The function and the `CUdriverProcAddressQueryResult`.
fn look_up(name: &str, version: u32, flags: u64) -> (u64, u32) {
    let (mut function, mut found) = (1u64, 9u32);
    ok!(cuGetProcAddress_v2(CString::new(name).unwrap().as_ptr(), &mut function, version, flags, &mut found));
    (function, found)
}

fn error_name(code: u32) -> Option<String> {
    let mut name = c"stale".as_ptr();
    let status = cu!(cuGetErrorName(code, &mut name));
    assert_eq!(status, if name.is_null() { Status::INVALID_VALUE } else { Status::SUCCESS });
    // SAFETY: a name that is not null is a static string.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().unwrap().into())
}

fn the_version_and_flags_pick_the_variant() {
    let cases = [
        ("cuCtxCreate", 3020, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 12040, 0, "cuCtxCreate_v3"),
        ("cuCtxCreate", 13050, 0, "cuCtxCreate_v4"),
        ("cuCtxSynchronize", 12090, 1, "cuCtxSynchronize"),
        ("cuCtxSynchronize", 13000, PER_THREAD, "cuCtxSynchronize_v2"),
        ("cuMemcpyHtoD", 13000, 0, "cuMemcpyHtoD_v2"),
        ("cuMemcpyHtoD", 7000, PER_THREAD, "cuMemcpyHtoD_v2_ptds"),
        ("cuStreamGetCtx", 9020, PER_THREAD, "cuStreamGetCtx_ptsz"),
    ];
    for (name, version, flags, variant) in cases {
        assert_eq!(look_up(name, version, flags), (symbol(variant) as u64, 0), "{variant}");
    }
}

fn a_missing_function_is_null() {
    assert_eq!(look_up("", 0, 0), (0, 1));
    assert_eq!(look_up("cuMemAlloc_v2", 13000, 0), (0, 1));
    assert_eq!(look_up("cuLibraryLoadData", 11080, 0), (0, 2));

    let mut function = 1u64;
    fails!(NOT_FOUND, cuGetProcAddress(c"cuNothing", &mut function, 11080, 0));
    assert_eq!(function, 0);
    fails!(INVALID_VALUE, cuGetProcAddress_v2(c"cuInit", &mut function, 14000, 0, 0));
    fails!(INVALID_VALUE, cuGetProcAddress_v2(c"cuInit", &mut function, 12000, 8, 0));
    fails!(INVALID_VALUE, cuGetProcAddress_v2(0, &mut function, 12000, 0, 0));
    fails!(INVALID_VALUE, cuGetExportTable(&mut function, &[0u8; 16]));
}

/// The harness opens the library with `RTLD_NOW`.
fn every_symbol_binds_at_load_and_is_offered() {
    for export in cuda::exports() {
        let address = symbol(export.symbol) as u64;
        if export.version != 0 {
            let flags = if export.is_per_thread() { PER_THREAD } else { 0 };
            assert_eq!(look_up(export.name(), export.version, flags), (address, 0), "{}", export.symbol);
        }
    }
}

fn an_unsupported_function_says_so_once() {
    start();
    fails!(NOT_SUPPORTED, cuGLInit());
    fails!(NOT_SUPPORTED, cuGLInit());
}

fn errors_have_names_and_meanings() {
    let names = [Some("CUDA_SUCCESS".into()), Some("CUDA_ERROR_ILLEGAL_ADDRESS".into()), None];
    assert_eq!([0, 700, 12345].map(error_name), names);
    let mut meaning = std::ptr::null();
    ok!(cuGetErrorString(2, &mut meaning));
    // SAFETY: on success it is a static string.
    assert_eq!(unsafe { CStr::from_ptr(meaning) }, c"out of memory");
}

fn exported_by(library: &Path) -> BTreeSet<String> {
    let listing =
        Command::new("nm").args(["-D", "--defined-only", "--format=just-symbols"]).arg(library).output().unwrap();
    assert!(listing.status.success(), "nm cannot read {}", library.display());
    String::from_utf8(listing.stdout).unwrap().lines().filter(|name| name.starts_with("cu")).map(String::from).collect()
}

#[track_caller]
fn assert_same(ours: &BTreeSet<String>, theirs: &BTreeSet<String>) {
    assert_eq!(ours.symmetric_difference(theirs).collect::<Vec<_>>(), [""; 0]);
}

fn the_symbols_are_those_of_the_link_stubs() {
    let theirs = toolkit_files("lib/stubs/libcuda.so").iter().flat_map(|stub| exported_by(stub)).collect();
    assert_same(&exported_by(&library_path()), &theirs);
}

fn the_versions_are_those_of_the_typedefs() {
    // The Linux driver has no symbol for these.
    const ELSEWHERE: [&str; 2] = ["PFN_cuWGLGetDevice_v2020", "PFN_cuEventCreateFromEGLSync_v9000"];
    let headers =
        ["", "EGL", "GL", "Profiler", "VDPAU"].map(|part| toolkit_files(&format!("include/cuda{part}Typedefs.h")));
    let text: String = headers.iter().flatten().map(|header| fs::read_to_string(header).unwrap()).collect();
    let declared = text.split("CUDAAPI *").skip(1).filter_map(|rest| rest.split(')').next());
    let theirs = declared
        .filter(|name| name.starts_with("PFN_") && name.contains("_v") && !ELSEWHERE.contains(name))
        .map(String::from)
        .collect();

    let typedef = |export: &cuda::Export| {
        let suffix = if export.is_per_thread() { &export.symbol[export.symbol.len() - "_ptsz".len()..] } else { "" };
        format!("PFN_{}_v{}{suffix}", export.name(), export.version)
    };
    assert_same(&cuda::exports().filter(|export| export.version != 0).map(typedef).collect(), &theirs);
}

fn the_errors_are_those_of_the_header() {
    let text: String =
        toolkit_files("include/cuda.h").iter().map(|header| fs::read_to_string(header).unwrap()).collect();
    let errors: Vec<_> = (text.lines().map(str::trim))
        .filter(|line| line.starts_with("CUDA_ERROR_"))
        .filter_map(|line| line.trim_end_matches(',').split_once('='))
        .collect();
    assert!(errors.len() > 100);
    for (name, code) in errors {
        assert_eq!(error_name(code.trim().parse().unwrap()).as_deref(), Some(name.trim()));
    }
}
