//! Tells the command where cargo puts the libraries, which it carries inside itself.

use std::env;
use std::path::PathBuf;

fn main() {
    // Stable cargo cannot depend on a cdylib's file. But `OUT_DIR` is `PROFILE/build/PACKAGE/out`,
    // and a dependency's files are in `PROFILE/deps` before the command is compiled.
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let folder = out_dir.ancestors().nth(3).expect("OUT_DIR is inside the build folder").join("deps");

    // Octal escapes keep quotes and braces in the path from the assembler and from `global_asm!`.
    let escaped: String = folder.as_os_str().as_encoded_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    println!("cargo::rustc-env=CUTOVER_DEPS_ESCAPED={escaped}");
    println!("cargo::rerun-if-changed=build.rs");
}
