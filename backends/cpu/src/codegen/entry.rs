//! The function around the regions: loops over blocks and gangs, or a dispatch on the resume point.

use cutover_core::ir::warp::{Plan, Schedule};
use cutover_core::ir::{Kernel, Point, Terminator};
use cutover_llvm::text::{Cell, Module, Odds, Ty, Val};

use super::deferred::{self, Deferred};
use super::frame::{Emitter, Kind};
use super::mask::Mask;
use super::region::{Gang, Region, Resume};
use super::state::State;
use super::{Target, procedures};
use crate::abi::{ENTRY, EXITED, Layout, Mode};

/// Writes all the modules, and adds their functions to the table of `lines` if there is one.
pub fn write(
    kernel: &Kernel,
    plan: &Plan,
    target: Target,
    mut lines: Option<&mut Module>,
    most_parts: usize,
) -> (Vec<String>, Layout) {
    let mut e = Emitter::new(kernel, plan.geometry, target, lines.as_mut().map(|lines| lines.scope(ENTRY, 0)));
    let state = State::new(plan);
    // With nowhere to yield, one gang is done before the next starts, and can leave it its memory.
    let gangs_at_once =
        if plan.code.regions.len() == 1 && plan.schedule != Schedule::General { 1 } else { plan.geometry.gangs() };
    let gang_local_bytes = u64::from(kernel.local_bytes().next_multiple_of(4)) * u64::from(plan.geometry.lanes);
    let deferred = deferred::start(&mut e, plan);
    e.points = plan.regions.keys().map(|_| e.w.label()).collect();
    let mut entry = Entry {
        e,
        plan,
        state: &state,
        deferred: &deferred,
        local_stride: if gangs_at_once == 1 { 0 } else { gang_local_bytes },
    };
    let mode = match plan.schedule {
        Schedule::Lockstep { early_exits } => {
            entry.run_blocks(early_exits, lines.as_deref_mut());
            Mode::Lockstep
        }
        Schedule::General => {
            entry.run_point();
            let waits = plan.code.regions.values().map(|region| region.wait).collect();
            Mode::General { waits, warp_state_bytes: state.gang_bytes }
        }
    };
    entry.e.w.leave(Ty::I32.constant(0));
    procedures::write_all(&mut entry.e, plan, &state, lines);
    let layout = Layout {
        mode,
        local_bytes: gang_local_bytes as usize * gangs_at_once as usize,
        state_bytes: state.gang_bytes * (plan.geometry.gangs() * plan.geometry.tile_blocks) as usize,
        tile_blocks: plan.geometry.tile_blocks,
        tile_is_row: plan.geometry.tile_is_row,
    };
    let attributes = entry.e.attributes();
    (entry.e.w.finish(Ty::I32, ENTRY, &attributes, most_parts), layout)
}

pub struct Entry<'a> {
    pub e: Emitter<'a>,
    pub plan: &'a Plan,
    pub state: &'a State,
    pub deferred: &'a [Deferred],
    pub local_stride: u64,
}

/// The blocks that run in step.
#[derive(Clone, Copy)]
pub struct Tile {
    pub first_block: [Val; 3],
    pub blocks: Val,
    /// In the end, the coordinates of the block after them.
    pub block_cells: [Cell; 3],
    pub next_point: Cell,
    pub early_exits: bool,
}

impl Entry<'_> {
    /// [`Mode::General`].
    fn run_point(&mut self) {
        let [block, gang, point, lanes] = [Ty::I64, Ty::I32, Ty::I32, Ty::I32].map(|ty| self.e.w.param(ty));
        let block = self.coordinates(block);
        let place = self.place(block, Ty::I32.constant(0), gang, Resume::EachLane);
        let mask = Mask::from_bits(&mut self.e.w, lanes);
        let (labels, done) = (self.e.points.clone(), self.e.w.label());
        self.e.w.switch(point, &labels, done);
        for (point, label) in self.plan.regions.keys().zip(labels) {
            self.e.w.start(label);
            Region::at(&mut self.e, self.plan, self.state, point).run(&mut self.e, place, mask, done);
        }
        self.e.w.start(done);
    }

    /// [`Mode::Lockstep`].
    fn run_blocks(&mut self, early_exits: bool, mut lines: Option<&mut Module>) {
        let [first, end] = [Ty::I64; 2].map(|ty| self.e.w.param(ty));
        let block_cells = self.coordinates(first).map(|coordinate| self.e.w.cell_with(coordinate));
        let (index_cell, next_point) = (self.e.w.cell_with(first), self.e.w.cell(Ty::I32));
        let most = self.tile_blocks();
        let (labels, head, tile_done) = (self.e.points.clone(), self.e.w.label(), self.e.w.label());
        self.e.w.fall_into(head);
        let index = self.e.w.get(index_cell);
        let more = self.e.w.test("icmp ult", index, end);
        let done = self.e.w.start_if(more, Odds::Unknown);
        let first_block = block_cells.map(|cell| self.e.w.get(cell));
        let left = self.e.w.op("sub", end, index);
        let blocks = if self.plan.geometry.tile_blocks == 1 { most } else { self.e.w.intrinsic("umin", &[left, most]) };
        let tile = Tile { first_block, blocks: self.e.w.resize(blocks, Ty::I32), block_cells, next_point, early_exits };
        self.e.w.jump(labels[0]);

        for (point, &label) in self.plan.regions.keys().zip(&labels) {
            self.e.w.start(label);
            self.e.w.set(next_point, Ty::I32.constant(EXITED.into()));
            if self.is_separate(point) {
                self.call_tile(point, tile, lines.as_deref_mut());
            } else {
                self.run_tile(point, tile);
            }
            let next = self.e.w.get(next_point);
            for end in self.plan.code.regions[point].function.blocks.values().map(|block| &block.end) {
                if let Terminator::Yield(target) = *end {
                    let (chosen, other) =
                        (self.e.w.test_constant("icmp eq", next, target.as_u32().into()), self.e.w.label());
                    self.e.w.branch(chosen, Odds::Unknown, labels[target.as_u32() as usize], other);
                    self.e.w.start(other);
                }
            }
            self.e.w.jump(tile_done);
        }

        self.e.w.start(tile_done);
        if self.plan.geometry.tile_blocks == 1 {
            self.advance(first_block, block_cells);
        }
        let index = self.e.w.op("add", index, blocks);
        self.e.w.set(index_cell, index);
        self.e.w.jump(head);
        self.e.w.start(done);
        for deferred in self.deferred {
            let gangs = Ty::I32.constant(self.plan.geometry.gangs().into());
            self.count_to(gangs, |entry, gang| deferred.finish(&mut entry.e, entry.plan, gang));
        }
    }

    /// As [`Layout::tile_in`] has it.
    fn tile_blocks(&mut self) -> Val {
        let (w, most) = (&mut self.e.w, Ty::I32.constant(self.plan.geometry.tile_blocks.into()));
        if self.plan.geometry.tile_blocks == 1 {
            return Ty::I64.constant(1);
        }
        let beyond_rows = w.op("urem", most, self.e.grid[0]);
        let (in_rows, has_row) = (w.op("sub", most, beyond_rows), w.test("icmp ule", self.e.grid[0], most));
        let blocks = w.select(has_row, if self.plan.geometry.tile_is_row { self.e.grid[0] } else { in_rows }, most);
        w.resize(blocks, Ty::I64)
    }

    /// Sets cells to the coordinates of the next block.
    fn advance(&mut self, block: [Val; 3], cells: [Cell; 3]) {
        let mut carry = Ty::I32.constant(1);
        for ((cell, coordinate), extent) in cells.into_iter().zip(block).zip(self.e.grid) {
            let next = self.e.w.op("add", coordinate, carry);
            let wraps = self.e.w.test("icmp eq", next, extent);
            let next = self.e.w.select(wraps, Ty::I32.constant(0), next);
            self.e.w.set(cell, next);
            carry = self.e.w.cast("zext", wraps, Ty::I32);
        }
    }

    /// Runs one region for all the threads of a tile.
    pub fn run_tile(&mut self, point: Point, tile: Tile) {
        let region = &mut Region::at(&mut self.e, self.plan, self.state, point);
        region.deferred = self.deferred.iter().filter(|deferred| deferred.point == point).collect();
        let geometry = self.plan.geometry;
        let (zero, gangs) = (Ty::I32.constant(0), Ty::I32.constant(geometry.gangs().into()));
        let resume = if tile.early_exits { Resume::LiveLanes(tile.next_point) } else { Resume::Block(tile.next_point) };
        if geometry.tile_blocks > 1 {
            let mut run = |entry: &mut Self, block, number, gang| {
                let place = entry.place(block, number, gang, resume);
                entry.run_gang(point, region, place);
            };
            return if geometry.has_rows {
                let [rows, row_gangs] = [geometry.gangs() / geometry.row_gangs, geometry.row_gangs]
                    .map(|count| Ty::I32.constant(count.into()));
                self.count_to(rows, |entry, row| {
                    let first = entry.e.w.op("mul nuw nsw", row, row_gangs);
                    entry.for_each_block(tile, |entry, block, at| {
                        entry.count_to(row_gangs, |entry, in_row| {
                            let gang = entry.e.w.op("add nuw nsw", first, in_row);
                            run(entry, block, at, gang)
                        })
                    })
                })
            } else {
                self.for_each_block(tile, |entry, block, at| {
                    entry.count_to(gangs, |entry, gang| run(entry, block, at, gang))
                })
            };
        }

        let (first, done) =
            (self.place(tile.first_block, zero, zero, Resume::Block(tile.next_point)), self.e.w.label());
        if region.is_same_for_all_gangs() && !(tile.early_exits && point.as_u32() == 0) {
            region.run(&mut self.e, first, Mask::full(geometry.lanes), done);
            return self.e.w.start(done);
        }
        if geometry.gangs() > 1 && !tile.early_exits {
            region.hoist(&mut self.e, first);
        }
        self.count_to(gangs, |entry, gang| {
            let all_done = entry.e.w.cell_with(Ty::I1.constant(0));
            let place = entry.place(tile.first_block, zero, gang, resume);
            entry.run_gang(point, region, Gang { all_done: (!tile.early_exits).then_some(all_done), ..place });
            let (is_done, go_on) = (entry.e.w.get(all_done), entry.e.w.label());
            entry.e.w.branch(is_done, Odds::Unknown, done, go_on);
            entry.e.w.start(go_on);
        });
        self.e.w.fall_into(done);
    }

    /// `body` gets the coordinates of each block of a tile, and its number there.
    fn for_each_block(&mut self, tile: Tile, body: impl FnOnce(&mut Self, [Val; 3], Val)) {
        tile.block_cells.into_iter().zip(tile.first_block).for_each(|(cell, first)| self.e.w.set(cell, first));
        self.count_to(tile.blocks, |entry, number| {
            let block = tile.block_cells.map(|cell| entry.e.w.get(cell));
            body(entry, block, number);
            entry.advance(block, tile.block_cells);
        });
    }

    fn run_gang(&mut self, point: Point, region: &mut Region<'_>, place: Gang) {
        let (live, done) =
            (self.live_lanes(point, place, matches!(place.resume, Resume::LiveLanes(_))), self.e.w.label());
        region.run_live(&mut self.e, place, live, done);
        self.e.w.start(done);
    }

    /// A loop that runs at least once.
    fn count_to(&mut self, end: Val, body: impl FnOnce(&mut Self, Val)) {
        if end.as_constant() == Some(1) {
            return body(self, end.ty.constant(0));
        }
        let (counter, head, done) = (self.e.w.cell_with(end.ty.constant(0)), self.e.w.label(), self.e.w.label());
        self.e.w.fall_into(head);
        let number = self.e.w.get(counter);
        body(self, number);
        let next = self.e.w.op_constant("add nuw nsw", number, 1);
        self.e.w.set(counter, next);
        let more = self.e.w.test("icmp ult", next, end);
        self.e.w.branch(more, Odds::Unknown, head, done);
        self.e.w.start(done);
    }

    /// The mask of a gang's threads that exist and have not exited.
    fn live_lanes(&mut self, point: Point, place: Gang, early_exits: bool) -> Val {
        let geometry = self.plan.geometry;
        let (ty, missing) = (Ty::int(geometry.lanes), geometry.gangs() * geometry.lanes - geometry.threads);
        let (full, last) = (ty.constant(u64::MAX), ty.constant(u64::MAX >> (64 - geometry.lanes + missing)));
        let tag = self.e.tag(Kind::State);
        let live = if early_exits && point.as_u32() != 0 {
            self.e.w.load(ty, place.state, &tag)
        } else if last == full || geometry.gangs() == 1 {
            last
        } else {
            let is_last = self.e.w.test_constant("icmp eq", place.index, (geometry.gangs() - 1).into());
            self.e.w.select(is_last, last, full)
        };
        if early_exits {
            self.e.w.store(ty.constant(0), place.state, &tag);
        }
        live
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

    fn place(&mut self, block: [Val; 3], number_in_tile: Val, gang: Val, resume: Resume) -> Gang {
        let w = &mut self.e.w;
        let before = w.op_constant("mul nuw nsw", number_in_tile, self.plan.geometry.gangs().into());
        let (slot, wide) = (w.op("add nuw nsw", before, gang), w.cast("zext", gang, Ty::I64));
        let offset = w.op_constant("mul", wide, self.local_stride);
        let (local, state) = (w.offset(self.e.local, offset), self.state.of_gang(&mut self.e, slot));
        Gang { block, index: gang, local, state, resume, lane: None, stores_if: None, all_done: None }
    }
}
