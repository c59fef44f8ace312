//! What a compiler needs to know to run threads as the lanes of vectors: how many to run together,
//! how each value varies from lane to lane, where lanes part and rejoin, and whether a block's
//! threads can stay in step.

mod analysis;
mod divergence;
mod fact;
mod gathers;
mod geometry;
mod indices;
mod lockstep;
mod order;
mod pattern;
mod remainders;
mod rules;
mod shape;
#[cfg(test)]
mod tests;
mod tiles;
mod width;

use alloc::collections::BTreeMap;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::resumable::{Exchange, Resumable};
use super::{Callee, Kernel, Point, Variable};
pub use analysis::{Procedure, RegionShapes};
pub use divergence::Divergence;
pub use geometry::Geometry;
use lockstep::EarlyExits;
pub use pattern::Pattern;
pub use shape::{Shape, Spread};
pub use width::Registers;

/// How a block's threads get from one region to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// All that have not exited go to the same point, so each region is a loop over the gangs. Warp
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
    pub fn new(kernel: &Kernel, block: [u32; 3], registers: Registers) -> Self {
        let (kernel, geometry) = (kernel.specialised(block), Geometry::of_warps(block.iter().product()));
        let in_warps = Resumable::with_loads_first(&kernel).and_then(|code| Self::in_lockstep(code, geometry));
        let in_warps = in_warps.or_else(|| Self::in_lockstep(Resumable::for_whole_warps(&kernel), geometry));
        let in_warps = in_warps.map(|plan| plan.tuned(&kernel, block, registers));
        let mut plan =
            in_warps.or_else(|| Self::by_warps(&kernel, geometry)).unwrap_or_else(|| Self::general(&kernel, geometry));
        let room = (registers.count * registers.bytes / (4 * plan.geometry.lanes)) as usize;
        for (point, region) in &mut plan.code.regions {
            order::improve(&mut region.function, &plan.regions[point], room);
        }
        plan.procedures = analysis::analyse_procedures(&kernel, &plan.code, &plan.regions, plan.geometry);
        plan
    }

    /// A plan in lockstep, with the gangs and the order of work that suit the processor.
    fn tuned(self, kernel: &Kernel, block: [u32; 3], registers: Registers) -> Self {
        let functions = self.code.regions.values().map(|region| &region.function);
        let lanes = width::choose(functions.zip(self.regions.values()), self.geometry.threads, registers);
        let has_rows = self.geometry.threads > block[0].max(lanes);
        let geometry = Geometry { lanes, has_rows, ..self.geometry };
        let [in_tiles, in_rows] =
            [(tiles::TILE_THREADS, false), (tiles::ROW_THREADS, true)].map(|(threads, tile_is_row)| Geometry {
                tile_blocks: threads / geometry.threads.max(lanes),
                tile_is_row,
                ..geometry
            });
        let tiled = tiles::can_tile(kernel.function()).then(|| {
            let rounds = Resumable::at_rounds(kernel, tiles::striding_loop);
            let rounds = rounds.and_then(|code| Self::in_lockstep(code, in_tiles)).map(Self::with_small_state);
            rounds.or_else(|| Self::in_lockstep(has_rows.then(|| self.code.clone())?, in_rows))
        });
        let resized = || Self::in_lockstep((lanes != Geometry::WARP).then(|| self.code.clone())?, geometry);
        let mut plan = tiled.flatten().or_else(resized).unwrap_or(self).with_turns();
        plan.geometry.has_rows = has_rows;
        if block[0].is_multiple_of(plan.geometry.lanes) {
            plan.geometry.row_gangs = block[0] / plan.geometry.lanes;
        }
        for (point, shapes) in &mut plan.regions {
            if plan.schedule == (Schedule::Lockstep { early_exits: false })
                && gathers::prefers_single_threads(&plan.code.regions[point].function, shapes, &plan.variables)
            {
                shapes.narrow_to_one_lane();
            }
        }
        plan
    }

    /// The same with fewer blocks in a tile, if their threads keep much.
    fn with_small_state(mut self) -> Self {
        let kept = self.code.variables.iter().filter(|&(variable, _)| self.variables[variable] == Shape::Varying);
        let exchanged = Exchange::Source.variable();
        let bytes: u32 = kept.filter(|&(variable, _)| variable > exchanged).map(|(_, ty)| ty.bytes()).sum();
        let blocks = tiles::TILE_STATE_BYTES / (bytes * self.geometry.threads).max(1);
        self.geometry.tile_blocks = self.geometry.tile_blocks.min(blocks.max(tiles::FEWEST_BLOCKS));
        self
    }

    /// The same with turns at its unrolled loops, which take the operations of a warp.
    fn with_turns(self) -> Self {
        let mut code = None;
        for (point, region) in &self.code.regions {
            if let Some(function) = remainders::with_turns(&region.function, &self.regions[point]) {
                code.get_or_insert_with(|| self.code.clone()).regions[point].function = function;
            }
        }
        code.and_then(|code| Self::in_lockstep(code, Geometry { lanes: Geometry::WARP, ..self.geometry }))
            .unwrap_or(self)
    }

    fn in_lockstep(code: Resumable, geometry: Geometry) -> Option<Self> {
        let (regions, mut variables) = analysis::analyse(&code, geometry, true);
        let EarlyExits { bare, after_work, .. } = lockstep::check(&code, &regions)?;
        lockstep::keep_raced_values_apart(&code, &regions, &mut variables);
        let schedule = Schedule::Lockstep { early_exits: bare || after_work };
        Some(Self { geometry, schedule, code, regions, variables, procedures: BTreeMap::new() })
    }

    /// For warps that may wait in different places, but each as a whole. Their variables keep their patterns.
    fn by_warps(kernel: &Kernel, geometry: Geometry) -> Option<Self> {
        let code = Resumable::for_whole_warps(kernel);
        let (regions, mut variables) = analysis::analyse(&code, geometry, true);
        variables.values_mut().for_each(|shape| *shape = shape.chosen_by(Spread::Gangs));
        lockstep::stay_together(&code, &regions, Spread::Lanes).then(|| Self {
            geometry,
            schedule: Schedule::General,
            code,
            regions,
            variables,
            procedures: BTreeMap::new(),
        })
    }

    fn general(kernel: &Kernel, geometry: Geometry) -> Self {
        let code = Resumable::general(kernel);
        let (regions, variables) = analysis::analyse(&code, geometry, false);
        Self { geometry, schedule: Schedule::General, code, regions, variables, procedures: BTreeMap::new() }
    }
}

/// `None` unless a kernel's threads can stay in step whatever the shape of their block.
pub(super) fn in_step_for_any_block(kernel: &Kernel) -> Option<EarlyExits> {
    let code = Resumable::for_whole_warps(kernel);
    lockstep::check(&code, &analysis::analyse(&code, Geometry::ANY, true).0)
}
