//! What goes into the passes, and what comes out for a backend.

use cranelift_entity::{EntityRef, PrimaryMap};

use super::procedure::Procedures;
use super::{CallLines, Callee, Function, MAX_BLOCK_THREADS};

/// A kernel and every function that it can reach. The kernel is the first, and has no parameters:
/// it reads its arguments from the parameter space.
#[derive(Clone, Debug, Default)]
pub struct Module {
    pub functions: PrimaryMap<Callee, Function>,
    /// The size of the parameter space, hidden arguments included.
    pub param_bytes: u32,
    /// The size of static shared memory. Dynamic shared memory starts there.
    pub shared_bytes: u32,
    /// The size of a thread's local memory that is in use already. Stack slots come after it.
    pub local_bytes: u32,
    /// The most threads that a block may have, if the kernel says.
    pub max_threads: Option<u32>,
}

impl Module {
    /// The kernel's own function.
    pub fn root(&self) -> Callee {
        Callee::new(0)
    }
}

/// Verified IR for a backend, in SSA form, with no variable, stack slot or generic address. It is one
/// function, unless the backend has procedures. It displays as the text that `docs/ir.md` describes.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(super) module: Module,
    pub(super) procedures: Procedures,
    /// Empty unless it is for a checker.
    pub(crate) call_lines: CallLines,
    /// What a backend may spend on it.
    pub(super) max_work: u64,
}

impl Kernel {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.function().name
    }

    /// The code.
    #[doc(hidden)]
    pub fn function(&self) -> &Function {
        &self.module.functions[self.module.root()]
    }

    /// The other functions. Each is called only by those before it.
    #[doc(hidden)]
    pub fn procedures(&self) -> impl Iterator<Item = (Callee, &Function)> {
        self.module.functions.iter().skip(1)
    }

    /// The size of the parameter space, hidden arguments included.
    pub fn param_bytes(&self) -> u32 {
        self.module.param_bytes
    }

    /// The size of static shared memory.
    pub fn shared_bytes(&self) -> u32 {
        self.module.shared_bytes
    }

    /// The size of each thread's local memory.
    pub fn local_bytes(&self) -> u32 {
        self.module.local_bytes
    }

    /// The most threads that a launch can give a block.
    pub fn max_threads(&self) -> u32 {
        self.module.max_threads.map_or(MAX_BLOCK_THREADS, |threads| threads.clamp(1, MAX_BLOCK_THREADS))
    }
}
