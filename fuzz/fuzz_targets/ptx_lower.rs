//! Every kernel of a module that loads is either refused or becomes IR that the verifier accepts.

#![no_main]

use cutover_core::ir;
use cutover_core::ptx::{Check, Program};

/// Low enough that a kernel which inlining blows up is not mistaken for a hang.
const MAX_INSTRUCTIONS: usize = 20_000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(program) = Program::load(bytes, Check::Lazy) else { return };
    // Checking at load takes a path of its own, which must not panic either.
    drop(Program::load(bytes, Check::Syntax));

    let mut options = ir::Options::default();
    options.procedures = true;
    options.max_instructions = MAX_INSTRUCTIONS;
    for lowered in program.kernels().iter().filter_map(|kernel| program.lower(kernel).ok()) {
        if let Err(error @ ir::Error::Invalid(_)) = ir::prepare(lowered.module, &options) {
            panic!("{error}");
        }
    }
});
