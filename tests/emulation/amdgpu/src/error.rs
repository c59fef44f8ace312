//! Why a dispatch cannot start or go on.

use crate::Access;

/// Why a dispatch cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The host's processor is too old.
    #[error("the interpreter needs a processor with AVX2 and FMA")]
    Host,
    /// comgr cannot be used.
    #[error("comgr: {0}")]
    Comgr(String),
    /// The packet or the kernel descriptor asks for something that the chip, or the interpreter, does not have.
    #[error("invalid dispatch: {0}")]
    InvalidDispatch(String),
    /// A wave stopped.
    #[error("{fault}, in `{instruction}` at {pc:#x}")]
    Wave {
        /// What stopped it.
        fault: Fault,
        /// The address of the instruction.
        pc: u64,
        /// The instruction, as comgr prints it. Empty if it could not be fetched.
        instruction: String,
    },
}

/// What stops a wave.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// A page fault: no [`Region`](crate::Region) allows the access.
    #[error("memory fault: {access:?} at {address:#x}")]
    Memory {
        /// The first byte of the access.
        address: u64,
        /// Its kind.
        access: Access,
    },
    /// An access outside the work-group's LDS or the lane's scratch, or an atomic that is not aligned.
    #[error("memory violation: {what} at {address:#x}")]
    Violation {
        /// The rule that was broken.
        what: &'static str,
        /// The address or offset.
        address: u64,
    },
    /// `s_trap`, with its operand.
    #[error("trap {0}")]
    Trap(u16),
    /// An instruction, operand or modifier that the interpreter does not know.
    #[error("unknown {0}")]
    Unknown(String),
}

impl Fault {
    pub(crate) fn unknown(kind: &str, name: &str) -> Self {
        Self::Unknown(format!("{kind} `{name}`"))
    }
}
