//! NVML, as a C program uses it.

use crate::{User, fails, succeeds};

#[test]
fn nvml_agrees_with_the_driver_and_leaves_it_to_a_forked_child() {
    let user = User::new();
    let folder = succeeds(&mut user.script("printf %s $LD_LIBRARY_PATH"));
    user.build(include_str!("nvml.c"), "app", &["-L", &folder, "-lnvidia-ml", "-lcuda"]);
    let app = || user.cutover(&["run", "--backend", "interp", "./app"]);
    assert_eq!(succeeds(app().env("CUTOVER_DEVICES", "2").env("CUDA_VISIBLE_DEVICES", "1")), "passed\n");
    fails(app().env("CUTOVER_DRIVER_VERSION", "new"), 9, &["CUTOVER_DRIVER_VERSION", "Driver Not Loaded"]);
}
