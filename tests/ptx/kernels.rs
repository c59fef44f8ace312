//! Whole modules, with comments that say what to launch and what it must give.
//!
//! ```text
//! // run sum grid=2 block=8x4 shared=64 words=1,2: 3 0xff -1
//! ```
//!
//! `words` fills the parameter space. After the colon come the first words of the module's array
//! `out`, which is cleared before each launch and must be zero beyond them; or, in a file's last
//! launch, the name of an error. The launches of a file share its variables.

use std::collections::HashMap;
use std::ptr;

use cutover_tests::{Context, Module, Status, ok, synchronize};

use crate::instructions::integer;

/// The keys of `cuLaunchKernel`'s `extra` list.
const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;

fn word(text: &str) -> u32 {
    integer(text).expect(text) as u32
}

/// `7*3` stands for `7,7,7`.
fn repeated(text: &str) -> Vec<u32> {
    let (value, count) = text.split_once('*').unwrap_or((text, "1"));
    vec![word(value); word(count) as usize]
}

/// Runs what stands before the colon, and waits for it.
fn launch(module: Module, description: &str) -> Status {
    let mut words = description.split_whitespace();
    let function = module.function(words.next().expect("a launch names a kernel"));
    let mut options: HashMap<_, _> = words.map(|option| option.split_once('=').expect(option)).collect();
    let [[gx, gy, gz], [bx, by, bz]] = ["grid", "block"].map(|name| {
        let mut extents = options.remove(name).unwrap_or("1").split('x').map(word);
        [(); 3].map(|()| extents.next().unwrap_or(1))
    });
    let shared = options.remove("shared").map_or(0, word);
    let arguments: Vec<_> =
        options.remove("words").map_or(Vec::new(), |words| words.split(',').flat_map(repeated).collect());
    assert!(options.is_empty(), "unknown options {options:?}");

    let size = size_of_val(&*arguments);
    let (buffer, size) = (arguments.as_ptr().expose_provenance(), ptr::from_ref(&size).expose_provenance());
    let extra = [EXTRA_BUFFER, buffer, EXTRA_BUFFER_SIZE, size, EXTRA_END];
    let extra = if arguments.is_empty() { ptr::null() } else { extra.as_ptr() };
    ok!(cuLaunchKernel(function.0, gx, gy, gz, bx, by, bz, shared, 0, 0, extra));
    synchronize()
}

pub fn check(text: &str) {
    let runs: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("// run ")).collect();
    assert!(!runs.is_empty(), "the file launches nothing");
    let _context = Context::new();
    let module = crate::gpu_code::load(text);
    let out = module.variable("out");
    for run in runs {
        let (description, expected) = run.split_once(':').expect("a launch has a colon");
        ok!(cuMemsetD8_v2(out.address, 0, out.bytes));
        let status = launch(module, description);
        if expected.trim().starts_with("CUDA_ERROR") {
            assert_eq!(format!("{status:?}"), expected.trim(), "{description}");
            continue;
        }
        assert_eq!(status, Status::SUCCESS, "{description}");
        let found = out.read::<u32>();
        let mut expected: Vec<_> = expected.split_whitespace().map(word).collect();
        expected.resize(found.len().max(expected.len()), 0);
        assert_eq!(found, expected, "{description}");
    }
}
