//! PTX to IR. The input is untrusted: whatever is wrong or missing becomes one diagnostic.
//!
//! The lowering is plain, and leaves all cleaning to the passes. A register is an IR variable, a
//! `.local` or `.param` variable is a stack slot, and a guard is a branch. A function takes the
//! local addresses of its results and then of its arguments. Instructions that the IR lacks expand
//! without branches where they can, since the result runs a warp at a time.

mod addresses;
mod body;
mod constants;
mod error;
mod expansion;
mod instructions;
mod links;
mod numeric;
mod operands;
mod operation;
mod reserved;
mod scope;
mod special;
#[cfg(test)]
mod tests;
mod texture;
mod types;

pub use types::DataType;

use super::{Diagnostic, Entry, Lowered, Program};
use crate::ir::Options;
use links::Links;

/// Lowers a kernel and every function that it can reach. `alloca` gets the options' stack.
pub fn kernel(program: &Program, entry: &Entry, options: &Options) -> Result<Lowered, Diagnostic> {
    let mut links = functions(program, entry, Links::new(entry.parameter_bytes, options))?;
    if links.needs.any() {
        links = functions(program, entry, links.with_needs_met(options))?;
    }
    Ok(links.finish(entry.thread_limit()))
}

fn functions(program: &Program, entry: &Entry, mut links: Links) -> Result<Links, Diagnostic> {
    links.callee(entry.function);
    while let Some(routine) = links.next_pending() {
        let function = body::lower(program, &mut links, routine).map_err(|failure| failure.diagnostic)?;
        links.define(function);
    }
    Ok(links)
}

/// Looks for invalid PTX in each function, as far as the first thing in it that is unsupported.
pub fn check(program: &Program) -> Result<(), Diagnostic> {
    for (id, routine) in program.routines.iter().filter(|(_, routine)| routine.definition.is_some()) {
        let parameter_bytes = routine.entry.map_or(0, |entry| program.kernels()[entry].parameter_bytes);
        match body::lower(program, &mut Links::for_checking(parameter_bytes), id) {
            Err(failure) if failure.invalid => return Err(failure.diagnostic),
            _ => {}
        }
    }
    Ok(())
}
