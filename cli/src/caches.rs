//! Keeps the clients' compile caches under the launcher apart from those of a real GPU.
//!
//! Their keys do not tell the two apart, and a cubin that was cached for a real GPU has no PTX.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// What ends the name of each cache of ours, by which a nested launcher knows it.
const MARK: &str = "for-cutover";

/// The variables that name a cache's folder, and the client of each.
const FOLDERS: [(&str, &str); 5] = [
    ("CUPY_CACHE_DIR", "cupy"),
    ("NUMBA_CACHE_DIR", "numba"),
    ("PYCUDA_CACHE_DIR", "pycuda"),
    ("TRITON_CACHE_DIR", "triton"),
    ("WARP_CACHE_PATH", "warp"),
];

/// The variables that ccache and sccache add to every key.
const KEYS: [&str; 2] = ["CCACHE_NAMESPACE", "SCCACHE_C_CUSTOM_CACHE_BUSTER"];

/// The settings. A cache goes inside the folder that the user chose for it, or else under `root`.
pub fn variables(root: &Path) -> impl Iterator<Item = (&'static str, OsString)> {
    let chosen = |name| env::var_os(name).filter(|value| !value.is_empty());
    let folders = FOLDERS.map(|(name, client)| {
        let mut folder = chosen(name).map_or_else(|| root.join(client), PathBuf::from);
        if !folder.ends_with(MARK) {
            folder.push(MARK);
        }
        // PyCUDA does not make its own. A failure is left to the client, if one ever runs.
        let _ = fs::create_dir_all(&folder);
        (name, folder.into())
    });
    let keys = KEYS.map(|name| {
        let mut key = chosen(name).unwrap_or_default();
        if !key.as_encoded_bytes().ends_with(MARK.as_bytes()) {
            key.push(MARK);
        }
        (name, key)
    });
    folders.into_iter().chain(keys)
}
