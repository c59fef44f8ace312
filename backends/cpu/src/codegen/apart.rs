//! The blocks that run while a gang's lanes are apart: one after another, each under a mask of its own.

use std::collections::HashMap;

use cutover_core::ir::Block;
use cutover_llvm::text::{Label, Odds, Val};

use super::exits::{Arrival, Exit};
use super::flow::Flow;
use super::mask::{Mask, MaskCell};
use super::region::Body;

/// An area of so few instructions gets masked code of its own, even inside one that has some.
const MAX_UNSHARED: usize = 8;

/// The mask of the lanes that have come to each block that runs apart.
pub type Masks = HashMap<Block, MaskCell>;

/// Blocks that run apart, in order, and the one where their lanes rejoin.
pub struct Area {
    pub blocks: Vec<Block>,
    pub rejoin: Option<Block>,
}

/// The code of an area.
pub struct Apart {
    pub area: Area,
    pub masks: Masks,
    /// Where it goes on once a block's lanes have been sent along its edges.
    pub after: HashMap<Block, Label>,
}

impl Flow<'_, '_, '_> {
    /// Runs an area. `enter` sends the first lanes in; `entered` is a block whose parameters have
    /// their values already.
    pub fn apart(&mut self, area: Area, entered: Option<Block>, enter: impl FnOnce(&mut Self, &Masks)) -> Apart {
        let masks: Masks = area.blocks.iter().map(|&block| (block, MaskCell::new(self.e))).collect();
        area.rejoin.inspect(|&rejoin| self.reset_params(rejoin));
        self.reset(&area.blocks, &masks, entered);
        enter(self, &masks);
        let mut after = HashMap::new();
        self.run_in_turn(&area.blocks, &masks, &mut after);
        Apart { area, masks, after }
    }

    /// Lanes that go on in the code of a larger area stay masked until its end, which a short one need not pay for.
    pub fn is_worth_sharing(&self, area: &Area) -> bool {
        self.region.size_of(&area.blocks) > MAX_UNSHARED
    }

    /// Goes on in the code of an area as if that had run `block`, for the lanes that `leave` sends on from there.
    pub fn join_apart(&mut self, apart: &Apart, block: Block, leave: impl FnOnce(&mut Self)) {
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

    pub fn split(&mut self, masks: &Masks, mask: Mask, condition: Val, sides: &[Arrival; 2]) {
        let taken = self.e.combine("and", mask.0, condition);
        for (lanes, arrival) in [taken, self.e.combine("xor", mask.0, taken)].into_iter().zip(sides) {
            self.deliver(masks, lanes, arrival);
        }
    }

    /// Sends some lanes along an edge. Only where other lanes may come too do the parameters need a
    /// blend, so a loop blends just what is used after it.
    pub fn deliver(&mut self, masks: &Masks, lanes: Val, arrival: &Arrival) {
        let arrival = arrival.onward.as_deref().filter(|_| masks.contains_key(&arrival.target)).unwrap_or(arrival);
        let blended = self.region.shapes.is_divergent_join(arrival.target);
        self.assign(arrival, if blended { Mask(lanes) } else { Mask::full(self.e.geometry.lanes) });
        if let Some(cell) = masks.get(&arrival.target) {
            cell.add(&mut self.e.w, lanes);
        }
    }
}
