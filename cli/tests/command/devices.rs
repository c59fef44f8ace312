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

#[test]
#[cfg(feature = "hip")]
#[ignore = "needs ROCm: tests/setup-toolkits.sh rocm-6.3"]
fn what_keeps_hip_from_an_amd_gpu_is_named() {
    for (setting, words) in [
        ("CUTOVER_EMULATED_GPUS=1", "Emulated gfx1100 (gfx1100)"),
        ("CUTOVER_EMULATED_MISSING=/dev/kfd", "missing: there is no device file /dev/kfd"),
        ("CUTOVER_EMULATED_DENIED=/dev/kfd", "missing: no permission to open /dev/kfd"),
        ("CUTOVER_EMULATED_DENIED=/dev/dri/renderD128", "missing: no permission to open /dev/dri/renderD128"),
        ("CUTOVER_EMULATED_TARGET=100100", "missing: the chip `gfx1010"),
        ("CUTOVER_EMULATED_TARGET=190000", "missing: this ROCm does not support the chip gfx1900"),
        ("ROCR_VISIBLE_DEVICES=7", "missing: ROCR_VISIBLE_DEVICES=\"7\" hides every AMD GPU"),
    ] {
        let mut emulate = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/emulate"));
        let listing = succeeds(emulate.args(["gfx1100", "--bare", "--", "env", setting, crate::CUTOVER, "devices"]));
        assert_contains(listing.lines().find(|line| line.starts_with("hip ")).unwrap(), &[words]);
        assert_contains(&listing, &["Cutover interpreter"]);
    }
}
