//! What a compiler needs to know to run a warp as vectors: how each value varies from lane to
//! lane, where lanes part and rejoin, and whether a block's threads can stay in step.

mod analysis;
mod divergence;
mod gathers;
mod lockstep;
mod rules;
mod shape;
#[cfg(test)]
mod tests;

use alloc::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::resumable::Resumable;
use super::{Callee, Kernel, Point, Variable};
pub use analysis::{Procedure, RegionShapes};
pub use divergence::Divergence;
use lockstep::EarlyExits;
pub use shape::{Geometry, Shape, Spread};

/// How a block's threads get from one region to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// All that have not exited go to the same point, so each region is a loop over the warps. Warp
    /// operations are inside the regions, where all the lanes that take part arrive together.
    Lockstep {
        /// Whether some threads may exit while others yield.
        early_exits: bool,
    },
    /// Each has its own resume point, under the [scheduler](super::scheduler).
    General,
}

/// A kernel, analysed for one block shape.
pub struct Plan {
    pub geometry: Geometry,
    pub schedule: Schedule,
    pub code: Resumable,
    pub regions: PrimaryMap<Point, RegionShapes>,
    pub variables: SecondaryMap<Variable, Shape>,
    pub procedures: BTreeMap<Callee, Procedure>,
}

impl Plan {
    /// Chooses lockstep if the analysis proves it right, and else the general path.
    pub fn new(kernel: &Kernel, block: [u32; 3]) -> Self {
        let (kernel, geometry) = (kernel.specialised(block), Geometry::new(block));
        let mut plan = Self::in_lockstep(&kernel, geometry).unwrap_or_else(|| Self::general(&kernel, geometry));
        plan.procedures = analysis::analyse_procedures(&kernel, &plan.code, &plan.regions, geometry);
        plan
    }

    fn in_lockstep(kernel: &Kernel, geometry: Geometry) -> Option<Self> {
        let code = Resumable::at_barriers(kernel)?;
        let (mut regions, mut variables) = analysis::analyse(&code, geometry, true);
        let EarlyExits { bare, after_work, .. } = lockstep::check(&code, &regions)?;
        let early_exits = bare || after_work;
        lockstep::keep_raced_values_apart(&code, &regions, &mut variables);
        for (point, shapes) in &mut regions {
            if !early_exits && gathers::prefers_single_threads(&code.regions[point].function, shapes, &variables) {
                shapes.narrow_to_one_lane();
            }
        }
        let schedule = Schedule::Lockstep { early_exits };
        Some(Self { geometry, schedule, code, regions, variables, procedures: BTreeMap::new() })
    }

    fn general(kernel: &Kernel, geometry: Geometry) -> Self {
        let code = Resumable::general(kernel);
        let (regions, variables) = analysis::analyse(&code, geometry, false);
        Self { geometry, schedule: Schedule::General, code, regions, variables, procedures: BTreeMap::new() }
    }
}

/// `None` unless a kernel's threads can stay in step whatever the shape of their block.
pub(super) fn in_step_for_any_block(kernel: &Kernel) -> Option<EarlyExits> {
    let code = Resumable::at_barriers(kernel)?;
    lockstep::check(&code, &analysis::analyse(&code, Geometry::RAGGED, true).0)
}
