//! Every target passes on its seeds, among which is each input that once made it fail.

use std::path::Path;
use std::{fs, panic};

fn replay(target: &str, check: fn(&[u8])) {
    let seeds = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target)).unwrap();
    let seeds: Vec<_> = seeds.map(|seed| seed.unwrap().path()).collect();
    assert!(!seeds.is_empty());
    for seed in seeds {
        let bytes = fs::read(&seed).unwrap();
        assert!(panic::catch_unwind(|| check(&bytes)).is_ok(), "{} fails", seed.display());
    }
}

macro_rules! replay {
    ($($(#[$attribute:meta])* $target:ident)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $target() {
            replay(stringify!($target), cutover_fuzz::$target::check);
        }
    )*};
}

replay! {
    api bundle code_object demangle fatbin ir memfile ptx remote symbolize
    #[cfg(target_arch = "x86_64")]
    kernels
}
