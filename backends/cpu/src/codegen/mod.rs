//! The vectoriser: writes a kernel as LLVM text for one block shape, a gang of threads at a time.
//!
//! Core's [`Plan`] says how each value varies. Uniform values are scalars, affine ones are a scalar
//! base for each group of lanes, and only the rest are vectors. LLVM's own vectorisers and
//! unroller stay off.

mod addresses;
mod apart;
mod arithmetic;
mod atomics;
mod chaining;
mod clusters;
mod collectives;
mod corrections;
mod deferred;
mod entry;
mod exits;
mod flow;
mod frame;
mod functions;
mod guards;
mod hoisting;
mod indexing;
mod lanes;
mod mask;
mod memory;
mod natives;
mod outlined;
mod pacing;
mod pairs;
mod predication;
mod prefetch;
mod procedures;
mod products;
mod region;
mod scattered;
mod separate;
mod shortcuts;
mod state;
mod target;
mod transfer;
mod windowed;
mod windows;
mod wrapping;

use cutover_core::ir::Kernel;
use cutover_core::ir::warp::Plan;
use cutover_llvm::text::Module;

use crate::abi::Layout;
pub use natives::CLAIMED;
pub(crate) use target::Target;

/// The code is vectorised already, so it needs only tidying. Speculation would choose between masks
/// with selects, on some of which LLVM 19's code generator never ends.
const PASSES: &str = "function(mem2reg,early-cse,instcombine<no-verify-fixpoint>,simplifycfg<no-speculate-blocks>,\
                      early-cse<memssa>,loop-mssa(licm),instcombine<no-verify-fixpoint>,adce,\
                      simplifycfg<no-speculate-blocks>)";

/// Stack probes keep a large frame from stepping over the stack's guard. An access to null must
/// trap, and LLVM would otherwise remove it with the code around it.
const ATTRIBUTES: &str = concat!(
    r#"nounwind null_pointer_is_valid "probe-stack"="inline-asm" "#,
    r#""prefer-vector-width"="512" "min-legal-vector-width"="512""#
);

/// The most modules of a kernel, and so the most threads that compile it. It is fixed, so that code is the same
/// for any number of cores.
const MAX_PARTS: usize = 4;

/// What to write a kernel as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// One module.
    Whole,
    /// Modules that can be compiled at once.
    InParts,
    /// The same, each with a table of the PTX lines.
    WithLines,
}

/// Modules of LLVM text, the first of which defines [`ENTRY`](crate::abi::ENTRY).
pub(crate) struct Generated {
    pub(crate) modules: Vec<String>,
    /// The pipeline to optimise them with.
    pub(crate) passes: &'static str,
    pub(crate) layout: Layout,
}

pub(crate) fn generate(kernel: &Kernel, block: [u32; 3], target: &Target, form: Form) -> Generated {
    // The triple is set from the machine.
    let mut lines = (form == Form::WithLines).then(|| Module::new("", "PTX"));
    let (plan, most_parts) =
        (Plan::new(kernel, block, target.registers), if form == Form::Whole { 1 } else { MAX_PARTS });
    let (mut modules, layout) = entry::write(kernel, &plan, *target, lines.as_mut(), most_parts);
    if let Some(lines) = lines.map(Module::finish) {
        modules.iter_mut().for_each(|module| module.insert_str(0, &lines));
    }
    Generated { modules, passes: PASSES, layout }
}
