//! From kernels to a code object. It needs comgr, but no device.

use cutover_core::ir::simt::Program;

use crate::comgr::Comgr;
use crate::{Chip, codegen, rocm};

/// Why there is no code object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// There is no comgr that loads.
    #[error(transparent)]
    Rocm(#[from] rocm::Error),
    /// The system would not start another process.
    #[error("cannot start a process for comgr: {0}")]
    NoWorker(String),
    /// The installed comgr has no such chip.
    #[error("the installed ROCm does not know the chip {0}; it may take a newer one")]
    NewerChip(Chip),
    /// comgr reported a failure, with this log.
    #[error("comgr failed: {0}")]
    Refused(String),
    /// comgr's process ended, with this log.
    #[error("comgr crashed: {0}")]
    Crashed(String),
    /// comgr reported success, but did not make what we asked for.
    #[error("comgr made a wrong code object: {0}")]
    Wrong(String),
}

/// Makes one code object of some kernels, which keep their names and take the argument of a
/// [`Dispatch`](crate::Dispatch). Its line tables name the file `source_name`, and `interface` becomes its section
/// `.cutover`.
pub fn compile(
    chip: &Chip,
    programs: &[Program],
    source_name: &str,
    interface: Option<&str>,
) -> Result<Vec<u8>, CompileError> {
    compile_with(Comgr::get()?, chip, programs, source_name, interface)
}

pub(crate) fn compile_with(
    comgr: &Comgr,
    chip: &Chip,
    programs: &[Program],
    source_name: &str,
    interface: Option<&str>,
) -> Result<Vec<u8>, CompileError> {
    comgr.compile(chip, &codegen::write(chip, programs, source_name, interface))
}
