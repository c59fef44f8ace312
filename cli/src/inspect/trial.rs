//! Whether kernels will run: each goes the driver's way from PTX to the IR that a backend gets.

use std::collections::HashMap;
use std::fmt::Display;

use anyhow::Result;
use cutover_core::backend::Limits;
use cutover_core::ir;
use cutover_core::ptx::{Entry, Program};
use indicatif::ProgressBar;

/// What became of one kernel.
pub struct Outcome {
    pub shared_bytes: Option<u64>,
    pub refusal: Option<String>,
}

/// Tries all of a program's kernels, and meanwhile moves a bar on by `weight`.
pub fn outcomes(program: &Program, progress: &ProgressBar, weight: usize) -> HashMap<String, Outcome> {
    let (start, kernels) = (progress.position(), program.kernels());
    let mut outcomes = HashMap::new();
    for (entry, done) in kernels.iter().zip(1..) {
        outcomes.entry(entry.name.clone()).or_insert_with(|| outcome(program, entry));
        progress.set_position(start + weight as u64 * done / kernels.len() as u64);
    }
    outcomes
}

fn outcome(program: &Program, entry: &Entry) -> Outcome {
    let mut options = ir::Options::default();
    options.procedures = true;
    let frame = || -> Result<_> { Ok(program.lower_with(entry, &options)?.prepare(&options)?.1) };
    match frame() {
        Ok(frame) => Outcome {
            shared_bytes: Some(frame.shared_bytes().into()),
            refusal: frame.check(Limits::default()).err().map(first_line).or_else(|| block_refusal(entry)),
        },
        Err(error) => Outcome { shared_bytes: None, refusal: Some(first_line(error)) },
    }
}

/// Why no launch can start a kernel, whatever the shape of its blocks.
pub fn block_refusal(entry: &Entry) -> Option<String> {
    let limits = Limits::default();
    (!limits.allow_some_block(entry)).then(|| {
        format!(
            "no block meets its `.reqntid` or `.maxntid` and the device's limits, such as {} threads",
            limits.block_threads
        )
    })
}

/// A message about PTX without the text that it quotes.
pub fn first_line(error: impl Display) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}
