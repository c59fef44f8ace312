//! A kernel rewritten for hardware that runs a warp in lock-step, so that a GPU's backend can
//! translate it an instruction at a time. It is right for every block shape, with two warps in one
//! wave, and where a block's warps take turns only at barriers.
//!
//! In a [`Program`]:
//! - control flow is reducible, and no loop spins on a thread of its own block;
//! - there is no `Trap`: the thread stores a [`Status`] and exits, and its block passes no more barriers;
//! - there is no `DynamicSharedBytes`: it is a hidden parameter;
//! - a `Barrier` is the hardware's, and orders shared and global memory in the block;
//! - the members of a warp operation are there already. `Shuffle` reads one of the thread's own 32
//!   lanes, `Ballot` is the hardware's and-ed with the members, `ActiveLanes` is a ballot of true,
//!   and `WarpBarrier` only orders memory in the warp.
//!
//! A kernel keeps its form if analysis proves that all this holds. Any other becomes a loop that
//! schedules the regions of the [general path](super::resumable).

mod hidden;
mod layout;
mod schedule;
mod variables;

pub use layout::{Layout, Status};

use super::Kernel;
use super::passes::{promote::promote, simplify};
use super::resumable::Resumable;
use super::warp;
use super::work::Unmetered;

/// How GPUs differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    /// Whether a barrier lets the other threads pass once some have exited. If not, a [`Program`]
    /// has every thread of a block reach each barrier.
    pub exits_leave_barriers: bool,
}

/// A kernel for lock-step hardware.
#[derive(Clone, Debug)]
pub struct Program {
    /// The code. Its parameter space is that of [`Layout::params`].
    pub kernel: Kernel,
    pub layout: Layout,
}

impl Program {
    /// Rewrites a kernel.
    pub fn new(kernel: &Kernel, hardware: Hardware) -> Self {
        let mut kernel = kernel.clone();
        let mut layout = Layout::new(&kernel);
        kernel.module.param_bytes = layout.param_bytes();
        hidden::exit_after_failed_calls(&mut kernel.module, layout);

        // A wave might pass the barrier before its other lanes had done their work, and none may pass it after a trap.
        let runs_as_it_is = warp::in_step_for_any_block(&kernel)
            .is_some_and(|early| !early.after_work && !early.by_trap && (hardware.exits_leave_barriers || !early.bare));
        let root = kernel.module.root();
        if !runs_as_it_is {
            let code = variables::shared_out(Resumable::general(&kernel));
            layout.rounds = schedule::needs_rounds(&code);
            kernel.module.functions[root] = schedule::function(kernel.name(), &code, layout);
            let Ok(()) = promote(&mut kernel.module.functions[root], &mut Unmetered);
        }
        for (callee, function) in &mut kernel.module.functions {
            hidden::use_hidden_params(function, layout, callee == root);
            simplify(function);
        }
        Self { kernel, layout }
    }
}
