//! A region's control flow.
//!
//! While a gang's lanes are *together*, branches are real branches and the mask stays as it is.
//! Where they part, the blocks up to the place where they rejoin run *apart*: one after another,
//! each under a mask of the lanes that came to it, and skipped if there are none. If all the lanes
//! are active at such a branch, it first tests whether they agree, and if so they stay together in
//! an unmasked copy of those blocks, if those are few. Should they part in that copy, they go on in the masked one.

use std::collections::HashMap;

use cutover_core::ir::warp::{Divergence, Spread};
use cutover_core::ir::{Block, Terminator};
use cutover_llvm::text::{Label, Odds, Ty, Val};

use super::apart::{Apart, Area, Masks};
use super::exits::{Arrival, Exit};
use super::frame::Emitter;
use super::mask::{LaneLoop, Mask};
use super::predication;
use super::region::{Body, Gang, Region};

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

    pub fn size_of(&self, blocks: &[Block]) -> usize {
        blocks.iter().map(|&block| self.function.blocks[block].body.len() + 1).sum()
    }

    fn afford_copy(&mut self, blocks: &[Block]) -> bool {
        let size = self.size_of(blocks);
        size <= self.longest_copy && self.copy_budget.checked_sub(size).map(|rest| self.copy_budget = rest).is_some()
    }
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

pub struct Flow<'f, 'a, 'k> {
    pub e: &'f mut Emitter<'k>,
    pub region: &'f mut Region<'a>,
    pub gang: Gang,
}

impl Flow<'_, '_, '_> {
    /// Runs from the first of `blocks` until the lanes leave them, and then jumps to `done`.
    pub fn together(&mut self, blocks: &[Block], mask: Mask, around: Option<&Masks>, done: Label) {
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
    pub fn assign(&mut self, arrival: &Arrival, lanes: Mask) {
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
}
