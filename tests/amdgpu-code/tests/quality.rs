//! Holds the code generator to the limits that the command states.

use std::process::Command;

#[test]
#[ignore = "needs nvcc, clang and ROCm"]
fn our_code_is_about_as_small_as_clangs() {
    let output = Command::new(env!("CARGO_BIN_EXE_cutover-amdgpu-code")).output().unwrap();
    let [table, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{table}{complaint}");
}
