//! The vectoriser: writes a kernel as LLVM text for one block shape, a warp at a time.
//!
//! Core's [`Plan`] says how each value varies. Uniform values are scalars, affine ones are a scalar
//! base for each group of lanes, and only the rest are vectors of 32. LLVM's own vectorisers and
//! unroller stay off.

mod addresses;
mod atomics;
mod collectives;
mod entry;
mod flow;
mod frame;
mod guards;
mod lanes;
mod memory;
mod procedures;
mod region;
mod state;

use cutover_core::ir::warp::Plan;
use cutover_core::ir::{Kernel, WARP_LANES};
use cutover_llvm::text::Module;

use crate::abi::Layout;

const LANES: u32 = WARP_LANES as u32;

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

/// What the processor can do.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    avx: bool,
    avx512: bool,
}

impl Target {
    /// Reads LLVM's list of features, such as `+avx2,-avx512f`.
    pub(crate) fn new(cpu_features: &str) -> Self {
        let has = |wanted| cpu_features.split(',').any(|feature| feature == wanted);
        Self { avx: has("+avx"), avx512: has("+avx512bw") && has("+avx512vl") }
    }

    /// Whether it has masked loads and stores for elements of a size.
    fn can_mask(self, element_bytes: u32) -> bool {
        self.avx512 || (self.avx && element_bytes >= 4)
    }
}

/// A module that defines [`ENTRY`](crate::abi::ENTRY).
pub(crate) struct Generated {
    pub(crate) llvm_text: String,
    /// The pipeline to optimise it with.
    pub(crate) passes: &'static str,
    pub(crate) layout: Layout,
}

pub(crate) fn generate(kernel: &Kernel, block: [u32; 3], target: &Target) -> Generated {
    let (llvm_text, layout) = entry::write(kernel, &Plan::new(kernel, block), *target, None);
    Generated { llvm_text, passes: PASSES, layout }
}

/// The same module, with a table of the PTX lines.
pub(crate) fn generate_with_lines(kernel: &Kernel, block: [u32; 3], target: &Target) -> Generated {
    // The triple is set from the machine.
    let mut lines = Module::new("", "PTX");
    let (functions, layout) = entry::write(kernel, &Plan::new(kernel, block), *target, Some(&mut lines));
    Generated { llvm_text: lines.finish() + &functions, passes: PASSES, layout }
}
