//! The library and its header, as a C program uses them.

use std::env;
use std::process::Command;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn a_c_program_demangles_and_symbolizes() {
    let (folder, libraries) = (tempfile::tempdir().unwrap(), env::current_exe().unwrap().with_file_name(""));
    let mut cc = Command::new("cc");
    cc.args([&format!("{PACKAGE}/tests/client.c"), "-I", &format!("{PACKAGE}/include"), "-o", "client"]);
    cc.args(["-g", "-no-pie", "-Wall", "-Werror", "-pthread", "-lcutover_symbols", "-L"]).arg(&libraries);
    assert!(cc.current_dir(&folder).status().unwrap().success());

    let mut client = Command::new(folder.path().join("client"));
    let output = client.current_dir(&folder).env("LD_LIBRARY_PATH", libraries).output().unwrap();
    assert!(output.status.success() && output.stdout == b"passed\n", "{output:?}");
}
