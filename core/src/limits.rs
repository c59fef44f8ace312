//! What one guest may take.

use crate::backend::{Backend, BackendError, Quota};
use crate::{image, ir, ptx};

/// A kernel is passed over several times, so only one that is smaller by this factor can be compiled at all.
const WORK_PER_INSTRUCTION: u64 = 16;
/// The PTX parser recurses once for each level, and its stack is planned for no more.
const MAX_NESTING: u32 = 64;

/// What one guest may take. Start from [`Limits::default`], which admits the largest real modules, and change fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Device memory in all, with modules' variables. The default is 1 GiB.
    pub memory_bytes: u64,
    /// The interpreter's own memory in all, for compiled kernels and running blocks. The default is 1 GiB.
    pub working_bytes: u64,
    /// Allocations, modules, functions and unfinished launches together. The default is 65,536.
    pub handles: u32,
    /// One image, as it is stored. The default is 256 MiB.
    pub image_bytes: u64,
    /// All loaded modules together: their PTX, initialisers and declarations. The default is 256 MiB.
    pub unpacked_bytes: u64,
    /// How deep the scopes, lists and expressions of PTX may nest. The default, 64, is also the most that counts.
    pub nesting: u32,
    /// The registers that one function of PTX uses. The default is 262,144.
    pub registers: u32,
    /// Each stage of loading one module or compiling one kernel, in units of about one instruction passed over. A
    /// kernel may have a sixteenth as many instructions. The default is 16,777,216.
    pub compile_work: u64,
    /// The stack that each thread has for recursive calls. The default is 16 KiB.
    pub stack_bytes: u32,
    /// Each thread's local memory, that stack included. The default, 512 KiB, is also the most that counts.
    pub local_bytes: u32,
    /// The steps of one launch, each about one instruction of one warp. A backend that cannot count them needs `None`.
    /// The default is 4,294,967,296, which takes the interpreter some minutes.
    pub steps: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 1 << 30,
            working_bytes: 1 << 30,
            handles: 1 << 16,
            image_bytes: 256 << 20,
            unpacked_bytes: 256 << 20,
            nesting: MAX_NESTING,
            registers: 1 << 18,
            compile_work: 1 << 24,
            stack_bytes: 16 << 10,
            local_bytes: 512 << 10,
            steps: Some(1 << 32),
        }
    }
}

#[doc(hidden)]
impl Limits {
    /// Those of the loader, when `held_bytes` are taken by other modules.
    pub fn of_image(&self, held_bytes: u64) -> image::Limits {
        let room = self.unpacked_bytes.saturating_sub(held_bytes);
        image::Limits { image_bytes: saturated(self.image_bytes), ptx_bytes: saturated(room) }
    }

    /// Those of the parser, when `held_bytes` are taken by other modules.
    pub fn of_ptx(&self, held_bytes: u64) -> ptx::Limits {
        ptx::Limits {
            nesting: self.nesting.min(MAX_NESTING) as usize,
            elements: self.compile_work,
            initial_bytes: self.of_image(held_bytes).ptx_bytes,
            is_strict: true,
        }
    }

    /// Those of the compiler.
    pub fn of_kernel(&self) -> ir::Options {
        ir::Options {
            stack_bytes: self.stack_bytes,
            max_local_bytes: self.local_bytes,
            max_instructions: saturated(self.compile_work / WORK_PER_INSTRUCTION),
            max_work: self.compile_work,
            max_registers: self.registers as usize,
            ..ir::Options::default()
        }
    }

    /// Makes a backend keep those that only it can.
    pub fn impose_on(&self, backend: &dyn Backend) -> Result<(), BackendError> {
        match backend.set_quota(Quota { steps: self.steps.unwrap_or(u64::MAX), working_bytes: self.working_bytes }) {
            Err(BackendError::Unsupported(_)) if self.steps.is_none() => Ok(()),
            outcome => outcome,
        }
    }
}

fn saturated(number: u64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}
