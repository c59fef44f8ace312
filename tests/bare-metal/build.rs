//! Links the image where QEMU loads it.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=image.ld");
    let is_x86 = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture == "x86_64");
    let address = if is_x86 { "0x100000" } else { "0x40080000" };
    for argument in
        ["--no-pie", &format!("--defsym=LOAD_ADDRESS={address}"), &format!("-T{}/image.ld", env!("CARGO_MANIFEST_DIR"))]
    {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
