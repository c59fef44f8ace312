//! Kernel SPIR-V for Level Zero. Writing it needs no device.
//!
//! # Building a module
//!
//! Pass [`build_options`]. A module serves every block shape as it is. Its code is faster if it is
//! built for one shape, by setting the constants that [`shape_constants`] gives. An axis may stay open.
//!
//! # Launching a kernel
//!
//! A kernel has its PTX name. A block of `x * y * z` threads is a work-group of `[x * y * z, 1, 1]`,
//! since only then are a warp's lanes one sub-group. The counts of groups are the grid's, on all
//! three axes. [`Call::arguments`] gives every argument. None of them is a pointer to an allocation:
//! addresses travel as integers, so all memory must be resident for indirect access.

mod addresses;
mod arithmetic;
mod code;
mod function;
mod launch;
mod memory;
mod module;
#[cfg(test)]
mod tests;
mod thread;

use cutover_core::ir::simt::{Hardware, Program};

pub use launch::{Argument, Call, build_options, shape_constants};
use module::Module;

/// What a [`Program`] must be made for: SPIR-V has every thread of a work-group reach each barrier.
pub const HARDWARE: Hardware = Hardware { exits_leave_barriers: false };

/// Each `OpString` that holds a piece of the interface starts so.
const INTERFACE_PREFIX: &str = "cutover:";
/// A string of no more is within SPIR-V's universal limits.
const STRING_BYTES: usize = 65_535;

/// Why a kernel cannot be SPIR-V.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a kernel's name has {0} bytes, and the limit in SPIR-V is {STRING_BYTES}")]
pub struct NameTooLong(usize);

/// One module with some kernels, whose line information is for a file of the given name.
pub fn write(programs: &[Program], source_name: &str, interface: Option<&str>) -> Result<Vec<u32>, NameTooLong> {
    let mut module = Module::new(&file_name(source_name));
    let mut rest = interface.unwrap_or_default();
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(STRING_BYTES - INTERFACE_PREFIX.len()));
        module.builder.string(format!("{INTERFACE_PREFIX}{piece}"));
    }
    for Program { kernel, .. } in programs {
        if kernel.name().len() > STRING_BYTES {
            return Err(NameTooLong(kernel.name().len()));
        }
        function::add_kernel(&mut module, kernel);
    }
    Ok(module.finish())
}

/// A name that fits in a string, and that no reader takes for one of our own strings.
fn file_name(name: &str) -> String {
    let folder = if name.starts_with("cutover") { "./" } else { "" };
    let mut name = format!("{folder}{}", name.replace('\0', "\u{fffd}"));
    name.truncate(name.floor_char_boundary(STRING_BYTES));
    name
}
