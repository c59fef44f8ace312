//! Builds the program in which comgr runs. The library carries it, so that there is nothing else to install.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/comgr/worker");
    println!("cargo::rerun-if-changed=src/comgr/protocol.rs");
    let setting = |name| env::var_os(name).expect("cargo sets it for build scripts");

    // Stable cargo cannot make a library depend on a program.
    let mut rustc = Command::new(setting("RUSTC"));
    rustc.args(["src/comgr/worker/main.rs", "--edition=2024", "--cap-lints=allow"]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Cstrip=symbols", "--target"]).arg(setting("TARGET"));
    rustc.arg("-o").arg(PathBuf::from(setting("OUT_DIR")).join("comgr-worker"));
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "{rustc:?} failed");
}
