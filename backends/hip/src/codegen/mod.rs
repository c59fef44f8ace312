//! Writes kernels as LLVM text for AMD GPUs, an instruction at a time. LLVM 19 and 22 read the same text.
//!
//! A kernel has one argument, which [`Dispatch`] lays out. Its shared memory is all dynamic and starts at address 0.
//! The text has no data layout, since that differs between versions, and names no wave size: each chip's default is
//! the one we want, and forcing another makes LLVM drop the kernel without a word.

mod atomics;
mod dispatch;
mod function;
mod memory;
mod native;
#[cfg(test)]
pub(crate) mod tests;
mod threads;

use cutover_core::ir::simt::Program;
use cutover_llvm::text::Module;

pub use dispatch::Dispatch;

use crate::Chip;
use crate::comgr::{CODE_OBJECT_VERSION, TRIPLE};
use function::Body;

/// The ELF section that holds what the driver must know of a precompiled module.
const INTERFACE_SECTION: &str = ".cutover";

/// One module with all the kernels. Its lines are those of the file `source_name`.
pub fn write(chip: &Chip, programs: &[Program], source_name: &str, interface: Option<&str>) -> String {
    let mut module = Module::new(TRIPLE, source_name);
    module.flag("amdhsa_code_object_version", 100 * CODE_OBJECT_VERSION);
    if let Some(interface) = interface {
        module.section(INTERFACE_SECTION, interface.as_bytes());
    }
    for Program { kernel, .. } in programs {
        Body::write_kernel(&mut module, *chip, kernel);
        for (callee, function) in kernel.procedures() {
            Body::write_procedure(&mut module, *chip, kernel, callee, function);
        }
    }
    module.finish()
}
