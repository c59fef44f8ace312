//! The clients' caches, which must not be those of a real GPU.

use crate::{CUTOVER, User, succeeds};

const FOLDERS: [&str; 5] =
    ["CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "PYCUDA_CACHE_DIR", "TRITON_CACHE_DIR", "WARP_CACHE_PATH"];

#[test]
fn each_client_gets_a_folder_in_our_cache() {
    let user = User::new();
    let folders = succeeds(user.cutover(&["run", "printenv"]).args(FOLDERS).env("CUPY_CACHE_DIR", ""));
    let expected = ["cupy", "numba", "pycuda", "triton", "warp"]
        .map(|client| user.path(format!(".cache/cutover/{client}/for-cutover")));
    assert_eq!(folders.lines().collect::<Vec<_>>(), expected.each_ref().map(|folder| folder.to_str().unwrap()));
    assert!(expected.iter().all(|folder| folder.is_dir()));
}

#[test]
fn a_cache_that_the_user_chose_gets_one_part_for_us_however_deep_the_launchers_nest() {
    let user = User::new();
    let nested =
        |name, value: &str| succeeds(user.cutover(&["run", CUTOVER, "run", "printenv", name]).env(name, value));
    let chosen = user.path("my cache").display().to_string();
    assert_eq!(nested("NUMBA_CACHE_DIR", &chosen), format!("{chosen}/for-cutover\n"));
    assert_eq!(nested("CCACHE_NAMESPACE", "mine-"), "mine-for-cutover\n");
}
