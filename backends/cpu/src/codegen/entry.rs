//! The function around the regions: loops over blocks and warps, or a dispatch on the resume point.

use cutover_core::ir::warp::{Plan, Schedule};
use cutover_core::ir::{Kernel, Point, Terminator};
use cutover_llvm::text::{Cell, Label, Module, Odds, Ty, Val};

use super::frame::{Emitter, Kind};
use super::lanes::{MASK, Mask};
use super::region::{Region, Resume, Warp};
use super::state::State;
use super::{LANES, Target, procedures};
use crate::abi::{ENTRY, EXITED, Layout, Mode};

/// Writes the whole module, and adds its functions to the table of `lines` if there is one.
pub fn write(kernel: &Kernel, plan: &Plan, target: Target, mut lines: Option<&mut Module>) -> (String, Layout) {
    let mut e = Emitter::new(kernel, plan.geometry, target, lines.as_mut().map(|lines| lines.scope(ENTRY, 0)));
    let state = State::new(&mut e.w, plan);
    // With nowhere to yield, one warp is done before the next starts, and can leave it its memory.
    let warps_at_once =
        if plan.code.regions.len() == 1 && plan.schedule != Schedule::General { 1 } else { plan.geometry.warps() };
    let warp_local_bytes = u64::from(kernel.local_bytes().next_multiple_of(4)) * u64::from(LANES);
    let mut entry =
        Entry { e, plan, state: &state, local_stride: if warps_at_once == 1 { 0 } else { warp_local_bytes } };
    let mode = match plan.schedule {
        Schedule::Lockstep { early_exits } => {
            entry.run_blocks(early_exits);
            Mode::Lockstep
        }
        Schedule::General => {
            entry.run_point();
            let waits = plan.code.regions.values().map(|region| region.wait).collect();
            Mode::General { waits, warp_state_bytes: state.warp_bytes }
        }
    };
    entry.e.w.leave(Ty::I32.constant(0));
    procedures::write_all(&mut entry.e, plan, &state, lines);
    let layout = Layout {
        mode,
        local_bytes: warp_local_bytes as usize * warps_at_once as usize,
        state_bytes: state.warp_bytes * plan.geometry.warps() as usize,
    };
    let attributes = entry.e.attributes();
    (entry.e.w.finish(Ty::I32, ENTRY, &attributes), layout)
}

struct Entry<'a> {
    e: Emitter<'a>,
    plan: &'a Plan,
    state: &'a State,
    local_stride: u64,
}

impl Entry<'_> {
    /// [`Mode::General`].
    fn run_point(&mut self) {
        let [block, warp, point, lanes] = [Ty::I64, Ty::I32, Ty::I32, Ty::I32].map(|ty| self.e.w.param(ty));
        let block = self.coordinates(block);
        let place = self.place(block, warp, Resume::EachLane);
        let mask = Mask::Some(self.e.w.cast("bitcast", lanes, MASK));
        let (labels, done) = (self.region_labels(), self.e.w.label());
        self.e.w.switch(point, &labels, done);
        for (point, label) in self.plan.regions.keys().zip(labels) {
            self.e.w.start(label);
            Region::at(&mut self.e, self.plan, self.state, point).run(&mut self.e, place, mask, done);
        }
        self.e.w.start(done);
    }

    /// [`Mode::Lockstep`].
    fn run_blocks(&mut self, early_exits: bool) {
        let [first, end] = [Ty::I64; 2].map(|ty| self.e.w.param(ty));
        let block_cells = self.coordinates(first).map(|coordinate| self.e.w.cell_with(coordinate));
        let (index_cell, next_point) = (self.e.w.cell_with(first), self.e.w.cell(Ty::I32));
        let (labels, head, block_done) = (self.region_labels(), self.e.w.label(), self.e.w.label());
        self.e.w.fall_into(head);
        let index = self.e.w.get(index_cell);
        let more = self.e.w.test("icmp ult", index, end);
        let done = self.e.w.start_if(more, Odds::Unknown);
        let block = block_cells.map(|cell| self.e.w.get(cell));
        self.e.w.jump(labels[0]);

        for (point, &label) in self.plan.regions.keys().zip(&labels) {
            self.e.w.start(label);
            self.e.w.set(next_point, Ty::I32.constant(EXITED.into()));
            self.run_warps(point, block, next_point, early_exits);
            let next = self.e.w.get(next_point);
            for end in self.plan.code.regions[point].function.blocks.values().map(|block| &block.end) {
                if let Terminator::Yield(target) = *end {
                    let (chosen, other) =
                        (self.e.w.test_constant("icmp eq", next, target.as_u32().into()), self.e.w.label());
                    self.e.w.branch(chosen, Odds::Unknown, labels[target.as_u32() as usize], other);
                    self.e.w.start(other);
                }
            }
            self.e.w.jump(block_done);
        }

        self.e.w.start(block_done);
        let mut carry = Ty::I32.constant(1);
        for ((cell, coordinate), extent) in block_cells.into_iter().zip(block).zip(self.e.grid) {
            let next = self.e.w.op("add", coordinate, carry);
            let wraps = self.e.w.test("icmp eq", next, extent);
            let next = self.e.w.select(wraps, Ty::I32.constant(0), next);
            self.e.w.set(cell, next);
            carry = self.e.w.cast("zext", wraps, Ty::I32);
        }
        let index = self.e.w.op_constant("add", index, 1);
        self.e.w.set(index_cell, index);
        self.e.w.jump(head);
        self.e.w.start(done);
    }

    /// Runs one region for all the threads of a block.
    fn run_warps(&mut self, point: Point, block: [Val; 3], next_point: Cell, early_exits: bool) {
        let mut region = Region::at(&mut self.e, self.plan, self.state, point);
        let (head, warp_done, done) = (self.e.w.label(), self.e.w.label(), self.e.w.label());
        let starts_masks = early_exits && point.as_u32() == 0;
        if region.is_same_for_all_warps() && !starts_masks {
            let place = self.place(block, Ty::I32.constant(0), Resume::Block(next_point));
            region.run(&mut self.e, place, Mask::Full, done);
            return self.e.w.start(done);
        }

        let warp_cell = self.e.w.cell_with(Ty::I32.constant(0));
        self.e.w.fall_into(head);
        let warp = self.e.w.get(warp_cell);
        let resume = if early_exits { Resume::LiveLanes(next_point) } else { Resume::Block(next_point) };
        let place = self.place(block, warp, resume);
        let live = self.live_lanes(point, place, early_exits);
        region.run_live(&mut self.e, place, live, warp_done);

        self.e.w.start(warp_done);
        let next = self.e.w.op_constant("add nuw nsw", warp, 1);
        self.e.w.set(warp_cell, next);
        let more = self.e.w.test_constant("icmp ult", next, self.plan.geometry.warps().into());
        self.e.w.branch(more, Odds::Unknown, head, done);
        self.e.w.start(done);
    }

    /// The mask of a warp's threads that exist and have not exited.
    fn live_lanes(&mut self, point: Point, place: Warp, early_exits: bool) -> Val {
        let geometry = self.plan.geometry;
        let full = Ty::I32.constant(u64::MAX);
        let last = Ty::I32.constant(u64::from(u32::MAX >> (geometry.warps() * LANES - geometry.threads())));
        let tag = self.e.tag(Kind::State);
        let live = if early_exits && point.as_u32() != 0 {
            self.e.w.load(Ty::I32, place.state, &tag)
        } else if last == full || geometry.warps() == 1 {
            last
        } else {
            let is_last = self.e.w.test_constant("icmp eq", place.index, (geometry.warps() - 1).into());
            self.e.w.select(is_last, last, full)
        };
        if early_exits {
            self.e.w.store(Ty::I32.constant(0), place.state, &tag);
        }
        live
    }

    fn region_labels(&mut self) -> Vec<Label> {
        self.plan.regions.keys().map(|_| self.e.w.label()).collect()
    }

    /// Splits a block's number into its coordinates.
    fn coordinates(&mut self, mut index: Val) -> [Val; 3] {
        let w = &mut self.e.w;
        self.e.grid.map(|extent| {
            let extent = w.cast("zext", extent, Ty::I64);
            let coordinate = w.op("urem", index, extent);
            index = w.op("udiv", index, extent);
            w.cast("trunc", coordinate, Ty::I32)
        })
    }

    fn place(&mut self, block: [Val; 3], warp: Val, resume: Resume) -> Warp {
        let wide = self.e.w.cast("zext", warp, Ty::I64);
        let offset = self.e.w.op_constant("mul", wide, self.local_stride);
        let (local, state) = (self.e.w.offset(self.e.local, offset), self.state.of_warp(&mut self.e, warp));
        Warp { block, index: warp, local, state, resume, lane: None }
    }
}
