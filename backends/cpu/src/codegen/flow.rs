//! A region's control flow.
//!
//! While a gang's lanes are *together*, branches are real branches and the mask stays as it is.
//! Where they part, the blocks up to the place where they rejoin run *apart*: one after another,
//! each under a mask of the lanes that came to it, and skipped if there are none. If all the lanes
//! are active at such a branch, it first tests whether they agree, and if so they stay together in
//! an unmasked copy of those blocks, if those are few. Should they part in that copy, they go on in the masked one.

use std::collections::HashMap;
use std::mem::offset_of;

use cutover_core::ir::warp::{Divergence, Spread};
use cutover_core::ir::{Block, BlockData, Terminator};
use cutover_llvm::text::{Label, Odds, Ty, Val};

use super::frame::{Emitter, Kind};
use super::lanes::Lanes;
use super::mask::{LaneLoop, Mask, MaskCell};
use super::predication;
use super::region::{Body, Gang, Region, Resume};
use super::state::write_part;
use crate::abi::{EXITED, Status, WarpHeader};

/// An area of so few instructions gets masked code of its own, even inside one that has some.
const MAX_UNSHARED: usize = 8;

impl Region<'_> {
    /// Writes the region for the lanes of a mask, and then jumps to `done`.
    pub fn run(&mut self, e: &mut Emitter<'_>, gang: Gang, mask: Mask, done: Label) {
        let blocks = self.shapes.loops.order();
        Flow { e, region: self, gang }.together(blocks, mask, None, done);
    }

    /// Writes the region for the lanes of an integer mask that may be full or empty.
    pub fn run_live(&mut self, e: &mut Emitter<'_>, gang: Gang, live: Val, done: Label) {
        if self.shapes.runs_one_lane() {
            return self.run_each_lane(e, gang, live, done);
        }
        let everyone = Mask::full(e.geometry.lanes);
        if live == live.ty.constant(u64::MAX) {
            return self.run(e, gang, everyone, done);
        }
        if live.as_constant().is_none() && self.afford_copy(self.shapes.loops.order()) {
            let full = e.w.test_constant("icmp eq", live, u64::MAX);
            let partial = e.w.start_if(full, Odds::Unknown);
            self.run(e, gang, everyone, done);
            e.w.start(partial);
        }
        let (any, some) = (e.w.test_constant("icmp ne", live, 0), e.w.label());
        e.w.branch(any, Odds::Unknown, some, done);
        e.w.start(some);
        let mask = Mask::from_bits(&mut e.w, live);
        self.run(e, gang, mask, done);
    }

    /// No thread exits early where a region runs so, and `live` is therefore never empty.
    fn run_each_lane(&mut self, e: &mut Emitter<'_>, gang: Gang, live: Val, done: Label) {
        let everyone = Mask::full(e.geometry.lanes);
        let live = if live == live.ty.constant(u64::MAX) { everyone } else { Mask::from_bits(&mut e.w, live) };
        let (lanes, lane_done) = (LaneLoop::open(&mut e.w, live, 1), e.w.label());
        let number = e.w.resize(lanes.lane, Ty::int(e.geometry.lanes));
        let bit = e.w.op("shl", number.ty.constant(1), number);
        let mask = Mask::from_bits(&mut e.w, bit);
        self.run(e, Gang { lane: Some(lanes.lane), ..gang }, mask, lane_done);
        e.w.start(lane_done);
        lanes.close(&mut e.w);
        e.w.jump(done);
    }

    fn size_of(&self, blocks: &[Block]) -> usize {
        blocks.iter().map(|&block| self.function.blocks[block].body.len() + 1).sum()
    }

    fn afford_copy(&mut self, blocks: &[Block]) -> bool {
        let size = self.size_of(blocks);
        size <= self.longest_copy && self.copy_budget.checked_sub(size).map(|rest| self.copy_budget = rest).is_some()
    }
}

/// The mask of the lanes that have come to each block that runs apart.
type Masks = HashMap<Block, MaskCell>;

/// Where an edge leads, and its arguments.
struct Arrival {
    target: Block,
    arguments: Vec<Lanes>,
    /// Whether the later gangs need not run if all of this one comes this way.
    is_final: bool,
    /// Where the target leads, if it only passes a loop's results on to a place where lanes meet.
    onward: Option<Box<Arrival>>,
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

/// The code of an area.
struct Apart {
    area: Area,
    masks: Masks,
    /// Where it goes on once a block's lanes have been sent along its edges.
    after: HashMap<Block, Label>,
}

/// One copy of some blocks that run together.
struct Stretch<'m> {
    labels: HashMap<Block, Label>,
    /// If they are a loop among blocks that run apart: its header, and the masks of those blocks.
    inside: Option<(Block, &'m Masks)>,
    mask: Mask,
    done: Label,
    /// The areas that these blocks have an unmasked copy of.
    copied: Vec<Apart>,
}

impl Stretch<'_> {
    /// The smallest masked copy of a block that there is already.
    fn apart_with(&self, block: Block) -> Option<&Apart> {
        self.copied.iter().rfind(|apart| apart.after.contains_key(&block))
    }
}

struct Flow<'f, 'a, 'k> {
    e: &'f mut Emitter<'k>,
    region: &'f mut Region<'a>,
    gang: Gang,
}

impl Flow<'_, '_, '_> {
    /// Runs from the first of `blocks` until the lanes leave them, and then jumps to `done`.
    fn together(&mut self, blocks: &[Block], mask: Mask, around: Option<&Masks>, done: Label) {
        let inside = around.map(|masks| (blocks[0], masks));
        let mut stretch = Stretch { labels: HashMap::new(), inside, mask, done, copied: Vec::new() };
        self.go_to(&mut stretch, Some(blocks[0]));
        for &block in blocks {
            let Some(&label) = stretch.labels.get(&block) else { continue };
            self.e.w.start(label);
            let is_divergent_loop = self.region.shapes.is_divergent_loop(block);
            if is_divergent_loop && !(mask.is_full() && self.can_start_together(&stretch, block)) {
                let area = self.loop_area(block);
                let apart = self.apart(area, Some(block), |flow, masks| masks[&block].add(&mut flow.e.w, mask.0));
                self.go_to(&mut stretch, apart.area.rejoin);
            } else {
                self.block_together(&mut stretch, block);
            }
        }
    }

    /// Whether a divergent loop's lanes part only at its latch, from where they can go on apart.
    fn can_start_together(&mut self, stretch: &Stretch<'_>, header: Block) -> bool {
        let Region { function, shapes, .. } = *self.region;
        let body = shapes.loops.body(header);
        let mut divergent = body.iter().copied().filter(|&block| shapes.branch(block) == Spread::Lanes);
        let only_at_latch = divergent.all(|block| {
            let loops = Divergence::at_branch(function, &shapes.loops, block).loops;
            !loops.contains(&header)
                || function.successors(block).any(|next| next == header)
                    && shapes.loops.around(block).next() == Some(header)
        });
        only_at_latch
            && (stretch.apart_with(header).is_some() || self.region.afford_copy(&self.loop_area(header).blocks))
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
                    let copied = stretch.apart_with(block).is_some()
                        || stretch.mask.is_full() && self.region.afford_copy(&divergence.blocks);
                    (Area { blocks: divergence.blocks, rejoin: divergence.rejoin }, copied)
                }
            }
        });
        let mut body = Body::write(self.e, self.region, self.gang, stretch.mask, block);
        let verdict = match function.blocks[block].end {
            Terminator::Branch(condition, _) if matches!(parting, Some((_, true))) => {
                Some(body.verdict(block, condition))
            }
            _ => None,
        };
        let optional = predication::optional_side(function, shapes, block);
        match (body.exit(block), parting) {
            (Exit::Uniform(condition, sides), _) if let Some(side) = optional => {
                let wanted = if side == 0 { condition } else { self.e.w.not(condition) };
                let gang = Gang { stores_if: Some(wanted), ..self.gang };
                Body::write(self.e, self.region, gang, stretch.mask, sides[side].target);
                self.follow(stretch, &sides[1 - side]);
            }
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
                if let Some(apart) = stretch.apart_with(block).filter(|_| self.is_worth_sharing(&area)) {
                    return self.join_apart(apart, block, |flow| flow.split(&apart.masks, mask, condition, &sides));
                }
                let apart = self.apart(area, None, |flow, masks| flow.split(masks, mask, condition, &sides));
                self.go_to(stretch, apart.area.rejoin);
                stretch.copied.extend(verdict.map(|_| apart));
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
        if let Some(all_done) = self.gang.all_done.filter(|_| arrival.is_final && stretch.mask.is_full()) {
            self.e.w.set(all_done, Ty::I1.constant(1));
        }
        match stretch.inside {
            Some((header, masks)) if !self.region.shapes.loops.contains(header, arrival.target) => {
                self.deliver(masks, stretch.mask.0, arrival);
                self.go_to(stretch, None);
            }
            _ => {
                self.assign(arrival, Mask::full(self.e.geometry.lanes));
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
        let (words, w) = (self.e.piece_lanes(), &mut self.e.w);
        for (&param, argument) in self.region.function.blocks[arrival.target].params.iter().zip(&arrival.arguments) {
            let argument = argument.weakened(w, self.e.geometry.lanes, self.region.shapes.shape(param));
            for (&cell, part) in self.region.cells[param].iter().zip(argument.parts) {
                let part = if lanes.is_full() {
                    part
                } else {
                    let old = w.get(cell);
                    w.by_register(words, &[lanes.0, part, old], |w, pieces| w.select(pieces[0], pieces[1], pieces[2]))
                };
                w.set(cell, part);
            }
        }
    }

    /// Runs an area. `enter` sends the first lanes in; `entered` is a block whose parameters have
    /// their values already.
    fn apart(&mut self, area: Area, entered: Option<Block>, enter: impl FnOnce(&mut Self, &Masks)) -> Apart {
        let masks: Masks = area.blocks.iter().map(|&block| (block, MaskCell::new(self.e))).collect();
        area.rejoin.inspect(|&rejoin| self.reset_params(rejoin));
        self.reset(&area.blocks, &masks, entered);
        enter(self, &masks);
        let mut after = HashMap::new();
        self.run_in_turn(&area.blocks, &masks, &mut after);
        Apart { area, masks, after }
    }

    /// Lanes that go on in the code of a larger area stay masked until its end, which a short one need not pay for.
    fn is_worth_sharing(&self, area: &Area) -> bool {
        self.region.size_of(&area.blocks) > MAX_UNSHARED
    }

    /// Goes on in the code of an area as if that had run `block`, for the lanes that `leave` sends on from there.
    fn join_apart(&mut self, apart: &Apart, block: Block, leave: impl FnOnce(&mut Self)) {
        apart.area.rejoin.inspect(|&rejoin| self.reset_params(rejoin));
        for &other in &apart.area.blocks {
            apart.masks[&other].clear(&mut self.e.w);
            if !self.region.cfg.dominates(other, block) {
                self.reset_params(other);
                self.forget_results(other);
            }
        }
        leave(self);
        self.e.w.jump(apart.after[&block]);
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
            masks[&block].clear(&mut self.e.w);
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

    fn run_in_turn(&mut self, blocks: &[Block], masks: &Masks, after: &mut HashMap<Block, Label>) {
        let shapes = self.region.shapes;
        for block in self.outer_level(blocks) {
            let head = self.e.w.label();
            self.e.w.fall_into(head);
            let (mask, any) = masks[&block].get(self.e);
            let skip = self.e.w.start_if(any, Odds::Unknown);
            let body = shapes.loops.body(block);
            if shapes.is_divergent_loop(block) {
                masks[&block].clear(&mut self.e.w);
                self.reset(&body[1..], masks, None);
                self.block_apart(block, mask, masks);
                let rest = *after.entry(block).or_insert(self.e.w.label());
                self.e.w.fall_into(rest);
                self.run_in_turn(&body[1..], masks, after);
                self.e.w.jump(head);
            } else if shapes.loops.is_header(block) {
                self.together(body, Mask(mask), Some(masks), skip);
            } else {
                self.block_apart(block, mask, masks);
                after.insert(block, skip);
                self.e.w.jump(skip);
            }
            self.e.w.start(skip);
        }
    }

    fn block_apart(&mut self, block: Block, mask: Val, masks: &Masks) {
        match Body::write(self.e, self.region, self.gang, Mask(mask), block).exit(block) {
            Exit::Jump(arrival) => self.deliver(masks, mask, &arrival),
            Exit::Uniform(condition, [taken, other]) => {
                let (otherwise, done) = (self.e.w.start_if(condition, Odds::Unknown), self.e.w.label());
                self.deliver(masks, mask, &taken);
                self.e.w.jump(done);
                self.e.w.start(otherwise);
                self.deliver(masks, mask, &other);
                self.e.w.fall_into(done);
            }
            Exit::Divergent(condition, sides) => self.split(masks, Mask(mask), condition, &sides),
            Exit::Gone => {}
            Exit::Stopped => {
                let unreachable = self.e.w.label();
                self.e.w.start(unreachable);
            }
        }
    }

    fn split(&mut self, masks: &Masks, mask: Mask, condition: Val, sides: &[Arrival; 2]) {
        let taken = self.e.combine("and", mask.0, condition);
        for (lanes, arrival) in [taken, self.e.combine("xor", mask.0, taken)].into_iter().zip(sides) {
            self.deliver(masks, lanes, arrival);
        }
    }

    /// Sends some lanes along an edge. Only where other lanes may come too do the parameters need a
    /// blend, so a loop blends just what is used after it.
    fn deliver(&mut self, masks: &Masks, lanes: Val, arrival: &Arrival) {
        let arrival = arrival.onward.as_deref().filter(|_| masks.contains_key(&arrival.target)).unwrap_or(arrival);
        let blended = self.region.shapes.is_divergent_join(arrival.target);
        self.assign(arrival, if blended { Mask(lanes) } else { Mask::full(self.e.geometry.lanes) });
        if let Some(cell) = masks.get(&arrival.target) {
            cell.add(&mut self.e.w, lanes);
        }
    }
}

impl Body<'_, '_, '_> {
    /// Writes what a terminator does other than jump.
    fn exit(mut self, block: Block) -> Exit {
        match &self.region.function.blocks[block].end {
            Terminator::Jump(_) => Exit::Jump(self.arrival(block, 0)),
            Terminator::Branch(condition, _) => {
                let sides = [0, 1].map(|side| self.arrival(block, side));
                match self.region.shapes.branch(block) {
                    Spread::Lanes => Exit::Divergent(self.vector(*condition), sides),
                    _ => Exit::Uniform(self.value(*condition).scalar(), sides),
                }
            }
            Terminator::Trap(trap) => {
                self.e.at_line(self.region.function.blocks[block].end_line);
                self.e.stop(Status::Trap(*trap));
                self.e.at_line(0);
                Exit::Stopped
            }
            Terminator::Yield(point) => {
                if matches!(self.gang.resume, Resume::EachLane) {
                    self.chain_to(*point);
                }
                self.leave(point.as_u32())
            }
            Terminator::Exit | Terminator::Return => self.leave(EXITED),
        }
    }

    fn arrival(&mut self, block: Block, side: usize) -> Arrival {
        let edge = &self.region.function.blocks[block].end.edges()[side];
        let arguments: Vec<Lanes> = edge.arguments.iter().map(|&argument| self.value(argument)).collect();
        let (is_final, onward) = (self.region.final_edges[block][side], self.onward(edge.target, &arguments));
        Arrival { target: edge.target, arguments, is_final, onward }
    }

    /// Going on at once spares a loop the mask of those that have left it.
    fn onward(&mut self, block: Block, arguments: &[Lanes]) -> Option<Box<Arrival>> {
        let Region { function, shapes, ref uses, .. } = *self.region;
        let BlockData { params, body, end: Terminator::Jump(edge), .. } = &function.blocks[block] else { return None };
        let passed = |param| edge.arguments.iter().filter(|&&argument| argument == param).count() as u32;
        let only_passes_on = body.is_empty() && params.iter().all(|&param| uses[param] == passed(param));
        if !only_passes_on || !shapes.is_divergent_join(edge.target) || shapes.loops.is_header(edge.target) {
            return None;
        }
        let onward = edge.arguments.iter().map(|argument| match params.iter().position(|param| param == argument) {
            Some(index) => arguments[index].clone(),
            None => self.value(*argument),
        });
        Some(Box::new(Arrival { target: edge.target, arguments: onward.collect(), is_final: false, onward: None }))
    }

    fn leave(&mut self, next: u32) -> Exit {
        let (point, state) = (Ty::I32.constant(next.into()), self.gang.state);
        match self.gang.resume {
            Resume::EachLane => {
                let points = self.e.w.splat(point, self.e.geometry.lanes);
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
