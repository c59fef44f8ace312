//! `devices`.

use crate::{User, assert_contains, succeeds};

/// The line of the listing that is about `backend`.
fn line(backend: &str, llvm: &str) -> String {
    let listing = succeeds(User::new().cutover(&["devices"]).env("CUTOVER_THREADS", "37").env("CUTOVER_LLVM", llvm));
    listing.lines().find(|line| line.split(' ').next() == Some(backend)).unwrap().into()
}

#[test]
fn a_backend_is_listed_with_its_device() {
    assert_contains(&line("cpu", &std::env::var("CUTOVER_LLVM").unwrap_or_default()), &["Cutover CPU", " 37 ", "GiB"]);
}

#[test]
fn a_missing_backend_says_what_to_install_and_the_others_are_still_listed() {
    assert_contains(&line("cpu", "/absent/libLLVM.so"), &["missing", "/absent/libLLVM.so", "install libllvm"]);
    assert_contains(&line("interp", "/absent/libLLVM.so"), &["Cutover", "GiB"]);
}

#[test]
#[cfg(all(feature = "hip", feature = "level-zero"))]
fn a_gpu_backend_with_no_device_says_why_and_cannot_be_chosen() {
    let hidden = [("HIP_VISIBLE_DEVICES", "-1"), ("ZE_AFFINITY_MASK", "255")];
    let listing = succeeds(User::new().cutover(&["devices"]).envs(hidden));
    for backend in ["hip", "level-zero"] {
        let line = listing.lines().find(|line| line.split(' ').next() == Some(backend)).unwrap();
        let (_, cause) = line.split_once("missing: ").unwrap();
        crate::fails(User::new().cutover(&["demo", "--backend", backend]).envs(hidden), 1, &[backend, cause]);
    }
}
