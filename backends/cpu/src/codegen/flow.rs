//! A region's control flow.
//!
//! While a warp's lanes are *together*, branches are real branches and the mask stays as it is.
//! Where they part, the blocks up to the place where they rejoin run *apart*: one after another,
//! each under a mask of the lanes that came to it, and skipped if there are none. If all 32 lanes
//! are active at such a branch, it first tests whether they agree, and if so they stay together in
//! an unmasked copy of those blocks.

use std::collections::HashMap;
use std::mem::offset_of;

use cutover_core::ir::warp::{Divergence, Spread};
use cutover_core::ir::{Block, Edge, Terminator};
use cutover_llvm::text::{Cell, Label, Odds, Ty, Val};

use super::LANES;
use super::frame::{Emitter, Kind};
use super::lanes::{LaneLoop, Lanes, MASK, Mask};
use super::region::{Body, Region, Resume, Warp};
use super::state::write_part;
use crate::abi::{EXITED, Status, WarpHeader};

impl Region<'_> {
    /// Writes the region for the lanes of a mask, and then jumps to `done`.
    pub fn run(&mut self, e: &mut Emitter<'_>, warp: Warp, mask: Mask, done: Label) {
        let blocks = self.shapes.loops.order();
        Flow { e, region: self, warp }.together(blocks, mask, None, done);
    }

    /// Writes the region for the lanes of an `i32` mask that may be full or empty.
    pub fn run_live(&mut self, e: &mut Emitter<'_>, warp: Warp, live: Val, done: Label) {
        if self.shapes.runs_one_lane() {
            return self.run_each_lane(e, warp, live, done);
        }
        if live.as_constant() == Some(u32::MAX.into()) {
            return self.run(e, warp, Mask::Full, done);
        }
        if live.as_constant().is_none() && self.afford_copy(self.shapes.loops.order()) {
            let full = e.w.test_constant("icmp eq", live, u64::MAX);
            let partial = e.w.start_if(full, Odds::Unknown);
            self.run(e, warp, Mask::Full, done);
            e.w.start(partial);
        }
        let (any, some) = (e.w.test_constant("icmp ne", live, 0), e.w.label());
        e.w.branch(any, Odds::Unknown, some, done);
        e.w.start(some);
        let mask = Mask::Some(e.w.cast("bitcast", live, MASK));
        self.run(e, warp, mask, done);
    }

    /// No thread exits early where a region runs so, and `live` is therefore never empty.
    fn run_each_lane(&mut self, e: &mut Emitter<'_>, warp: Warp, live: Val, done: Label) {
        let live = Mask::Some(e.w.cast("bitcast", live, MASK));
        let (lanes, lane_done) = (LaneLoop::open(&mut e.w, live), e.w.label());
        let bit = e.w.op("shl", Ty::I32.constant(1), lanes.lane);
        let mask = Mask::Some(e.w.cast("bitcast", bit, MASK));
        self.run(e, Warp { lane: Some(lanes.lane), ..warp }, mask, lane_done);
        e.w.start(lane_done);
        lanes.close(&mut e.w);
        e.w.jump(done);
    }

    fn afford_copy(&mut self, blocks: &[Block]) -> bool {
        let size: usize = blocks.iter().map(|&block| self.function.blocks[block].body.len() + 1).sum();
        self.copy_budget.checked_sub(size).map(|rest| self.copy_budget = rest).is_some()
    }
}

/// The mask of the lanes that have come to each block that runs apart.
type Masks = HashMap<Block, Cell>;

/// Where an edge leads, and its arguments.
struct Arrival {
    target: Block,
    arguments: Vec<Lanes>,
}

/// How a block ends, with everything that takes in hand.
enum Exit {
    Jump(Arrival),
    Uniform(Val, [Arrival; 2]),
    Divergent(Val, [Arrival; 2]),
    /// The lanes have left the region.
    Gone,
    /// The launch has stopped, and the LLVM block is ended.
    Stopped,
}

/// Blocks that run apart, in order, and the one where their lanes rejoin.
struct Area {
    blocks: Vec<Block>,
    rejoin: Option<Block>,
}

/// One copy of some blocks that run together.
struct Stretch<'m> {
    labels: HashMap<Block, Label>,
    /// If they are a loop among blocks that run apart: its header, and the masks of those blocks.
    inside: Option<(Block, &'m Masks)>,
    mask: Mask,
    done: Label,
}

struct Flow<'f, 'a, 'k> {
    e: &'f mut Emitter<'k>,
    region: &'f mut Region<'a>,
    warp: Warp,
}

impl Flow<'_, '_, '_> {
    /// Runs from the first of `blocks` until the lanes leave them, and then jumps to `done`.
    fn together(&mut self, blocks: &[Block], mask: Mask, around: Option<&Masks>, done: Label) {
        let mut stretch =
            Stretch { labels: HashMap::new(), inside: around.map(|masks| (blocks[0], masks)), mask, done };
        self.go_to(&mut stretch, Some(blocks[0]));
        for &block in blocks {
            let Some(&label) = stretch.labels.get(&block) else { continue };
            self.e.w.start(label);
            if self.region.shapes.is_divergent_loop(block) && !(mask == Mask::Full && self.can_start_together(block)) {
                let area = self.loop_area(block);
                self.apart(&area, Some(block), |flow, masks| flow.e.w.set(masks[&block], mask.vector()));
                self.go_to(&mut stretch, area.rejoin);
            } else {
                self.block_together(&mut stretch, block);
            }
        }
    }

    /// Whether a divergent loop's lanes part only at its latch, from where they can go on apart.
    fn can_start_together(&mut self, header: Block) -> bool {
        let Region { function, shapes, .. } = *self.region;
        let body = shapes.loops.body(header);
        let mut divergent = body.iter().copied().filter(|&block| shapes.branch(block) == Spread::Lanes);
        let only_at_latch = divergent.all(|block| {
            let loops = Divergence::at_branch(function, &shapes.loops, block).loops;
            !loops.contains(&header)
                || function.successors(block).any(|next| next == header)
                    && shapes.loops.around(block).next() == Some(header)
        });
        only_at_latch && self.region.afford_copy(&self.loop_area(header).blocks)
    }

    fn loop_area(&self, header: Block) -> Area {
        let loops = &self.region.shapes.loops;
        let after = Divergence::after_loop(self.region.function, loops, header);
        Area { blocks: [loops.body(header), &after.blocks].concat(), rejoin: after.rejoin }
    }

    fn block_together(&mut self, stretch: &mut Stretch<'_>, block: Block) {
        let Region { function, shapes, .. } = *self.region;
        let parting = (shapes.branch(block) == Spread::Lanes).then(|| {
            let divergence = Divergence::at_branch(function, &shapes.loops, block);
            match divergence.loops.last() {
                Some(&header) => (self.loop_area(header), true),
                None => {
                    let copied = stretch.mask == Mask::Full && self.region.afford_copy(&divergence.blocks);
                    (Area { blocks: divergence.blocks, rejoin: divergence.rejoin }, copied)
                }
            }
        });
        let mut body = Body::write(self.e, self.region, self.warp, stretch.mask, block);
        let verdict = match function.blocks[block].end {
            Terminator::Branch(condition, _) if matches!(parting, Some((_, true))) => {
                Some(body.verdict(block, condition))
            }
            _ => None,
        };
        match (body.exit(block), parting) {
            (Exit::Jump(arrival), _) => self.follow(stretch, &arrival),
            (Exit::Uniform(condition, [taken, other]), _) => {
                self.follow_if(stretch, (condition, Odds::Unknown), &taken);
                self.follow(stretch, &other);
            }
            (Exit::Divergent(condition, sides), Some((area, _))) => {
                if let Some(verdict) = verdict {
                    self.follow_if(stretch, (verdict.all_true, Odds::Unknown), &sides[0]);
                    self.follow_if(stretch, (verdict.all_false, Odds::Likely), &sides[1]);
                }
                let mask = stretch.mask;
                self.apart(&area, None, |flow, masks| flow.split(masks, mask, condition, &sides));
                self.go_to(stretch, area.rejoin);
            }
            (Exit::Stopped, _) => {}
            (Exit::Gone | Exit::Divergent(..), _) => self.e.w.jump(stretch.done),
        }
    }

    fn follow_if(&mut self, stretch: &mut Stretch<'_>, (condition, odds): (Val, Odds), arrival: &Arrival) {
        let otherwise = self.e.w.start_if(condition, odds);
        self.follow(stretch, arrival);
        self.e.w.start(otherwise);
    }

    /// Takes all the lanes along an edge.
    fn follow(&mut self, stretch: &mut Stretch<'_>, arrival: &Arrival) {
        match stretch.inside {
            Some((header, masks)) if !self.region.shapes.loops.contains(header, arrival.target) => {
                self.deliver(masks, stretch.mask.vector(), arrival);
                self.go_to(stretch, None);
            }
            _ => {
                self.assign(arrival, Mask::Full);
                self.go_to(stretch, Some(arrival.target));
            }
        }
    }

    fn go_to(&mut self, stretch: &mut Stretch<'_>, block: Option<Block>) {
        let label =
            block.map_or(stretch.done, |block| *stretch.labels.entry(block).or_insert_with(|| self.e.w.label()));
        self.e.w.jump(label);
    }

    /// Gives a block's parameters their arguments, in some lanes.
    fn assign(&mut self, arrival: &Arrival, lanes: Mask) {
        let w = &mut self.e.w;
        for (&param, argument) in self.region.function.blocks[arrival.target].params.iter().zip(&arrival.arguments) {
            let argument = argument.weakened(w, self.e.geometry, self.region.shapes.shape(param));
            for (&cell, part) in self.region.cells[param].iter().zip(argument.parts) {
                let part = lanes.blend(w, part, |w| w.get(cell));
                w.set(cell, part);
            }
        }
    }

    /// Runs an area. `enter` sends the first lanes in; `entered` is a block whose parameters have
    /// their values already.
    fn apart(&mut self, area: &Area, entered: Option<Block>, enter: impl FnOnce(&mut Self, &Masks)) {
        let masks: Masks = area.blocks.iter().map(|&block| (block, self.e.w.cell(MASK))).collect();
        area.rejoin.inspect(|&rejoin| self.reset_params(rejoin));
        self.reset(&area.blocks, &masks, entered);
        enter(self, &masks);
        self.run_in_turn(&area.blocks, &masks);
    }

    /// The blocks of a list that are in none of its loops, and those loops' headers.
    fn outer_level(&self, blocks: &[Block]) -> Vec<Block> {
        let loops = &self.region.shapes.loops;
        let after = |&index: &usize| Some(index + loops.body(*blocks.get(index)?).len());
        std::iter::successors(Some(0), after).map_while(|index| blocks.get(index).copied()).collect()
    }

    /// Empties the blocks' masks, and keeps what an earlier run left from looking live to LLVM.
    fn reset(&mut self, blocks: &[Block], masks: &Masks, entered: Option<Block>) {
        for block in self.outer_level(blocks) {
            self.e.w.clear(masks[&block]);
            if Some(block) != entered {
                self.reset_params(block);
            }
            self.forget_results(block);
        }
    }

    fn reset_params(&mut self, block: Block) {
        let blended = self.region.shapes.is_divergent_join(block);
        for &cell in self.region.function.blocks[block].params.iter().flat_map(|&param| &self.region.cells[param]) {
            if blended { self.e.w.clear(cell) } else { self.e.w.forget(cell) }
        }
    }

    fn forget_results(&mut self, block: Block) {
        let cells = self.region.function.blocks[block].body.iter().flat_map(|&value| &self.region.cells[value]);
        cells.for_each(|&cell| self.e.w.forget(cell));
    }

    fn run_in_turn(&mut self, blocks: &[Block], masks: &Masks) {
        let shapes = self.region.shapes;
        for block in self.outer_level(blocks) {
            let head = self.e.w.label();
            self.e.w.fall_into(head);
            let mask = self.e.w.get(masks[&block]);
            let any = self.e.w.any(mask);
            let skip = self.e.w.start_if(any, Odds::Unknown);
            let body = shapes.loops.body(block);
            if shapes.is_divergent_loop(block) {
                self.e.w.clear(masks[&block]);
                self.reset(&body[1..], masks, None);
                self.block_apart(block, mask, masks);
                self.run_in_turn(&body[1..], masks);
                self.e.w.jump(head);
            } else if shapes.loops.is_header(block) {
                self.together(body, Mask::Some(mask), Some(masks), skip);
            } else {
                self.block_apart(block, mask, masks);
                self.e.w.jump(skip);
            }
            self.e.w.start(skip);
        }
    }

    fn block_apart(&mut self, block: Block, mask: Val, masks: &Masks) {
        match Body::write(self.e, self.region, self.warp, Mask::Some(mask), block).exit(block) {
            Exit::Jump(arrival) => self.deliver(masks, mask, &arrival),
            Exit::Uniform(condition, [taken, other]) => {
                let (otherwise, done) = (self.e.w.start_if(condition, Odds::Unknown), self.e.w.label());
                self.deliver(masks, mask, &taken);
                self.e.w.jump(done);
                self.e.w.start(otherwise);
                self.deliver(masks, mask, &other);
                self.e.w.fall_into(done);
            }
            Exit::Divergent(condition, sides) => self.split(masks, Mask::Some(mask), condition, &sides),
            Exit::Gone => {}
            Exit::Stopped => {
                let unreachable = self.e.w.label();
                self.e.w.start(unreachable);
            }
        }
    }

    fn split(&mut self, masks: &Masks, mask: Mask, condition: Val, sides: &[Arrival; 2]) {
        let negated = self.e.w.not(condition);
        for (condition, arrival) in [condition, negated].into_iter().zip(sides) {
            let lanes = mask.and(&mut self.e.w, condition);
            self.deliver(masks, lanes, arrival);
        }
    }

    /// Sends some lanes along an edge. Only where other lanes may come too do the parameters need a
    /// blend, so a loop blends just what is used after it.
    fn deliver(&mut self, masks: &Masks, lanes: Val, arrival: &Arrival) {
        let blended = self.region.shapes.is_divergent_join(arrival.target);
        self.assign(arrival, if blended { Mask::Some(lanes) } else { Mask::Full });
        if let Some(&cell) = masks.get(&arrival.target) {
            let earlier = self.e.w.get(cell);
            let all = self.e.w.op("or", earlier, lanes);
            self.e.w.set(cell, all);
        }
    }
}

impl Body<'_, '_, '_> {
    /// Writes what a terminator does other than jump.
    fn exit(mut self, block: Block) -> Exit {
        match &self.region.function.blocks[block].end {
            Terminator::Jump(edge) => Exit::Jump(self.arrival(edge)),
            Terminator::Branch(condition, edges) => {
                let sides = edges.each_ref().map(|edge| self.arrival(edge));
                match self.region.shapes.branch(block) {
                    Spread::Lanes => Exit::Divergent(self.vector(*condition), sides),
                    _ => Exit::Uniform(self.value(*condition).base(0), sides),
                }
            }
            Terminator::Trap(trap) => {
                self.e.at_line(self.region.function.blocks[block].end_line);
                self.e.stop(Status::Trap(*trap));
                self.e.at_line(0);
                Exit::Stopped
            }
            Terminator::Yield(point) => self.leave(point.as_u32()),
            Terminator::Exit | Terminator::Return => self.leave(EXITED),
        }
    }

    fn arrival(&mut self, edge: &Edge) -> Arrival {
        Arrival {
            target: edge.target,
            arguments: edge.arguments.iter().map(|&argument| self.value(argument)).collect(),
        }
    }

    fn leave(&mut self, next: u32) -> Exit {
        let (point, state) = (Ty::I32.constant(next.into()), self.warp.state);
        match self.warp.resume {
            Resume::EachLane => {
                let points = self.e.w.splat(point, LANES);
                write_part(self.e, state, offset_of!(WarpHeader, next), points, self.mask);
            }
            _ if next == EXITED => {}
            Resume::Never => unreachable!("a procedure has no yield"),
            Resume::Block(cell) => self.e.w.set(cell, point),
            Resume::LiveLanes(cell) => {
                let (live, tag) = (self.mask.bits(&mut self.e.w), self.e.tag(Kind::State));
                self.e.w.set(cell, point);
                self.e.w.store(live, state, &tag);
            }
        }
        Exit::Gone
    }
}
