//! Procedures: the callees that stay functions of their own, for a backend that has calls.
//!
//! The lanes that enter a procedure run it to its end without waiting for any other thread, so to
//! its caller's schedule a call is one instruction. It is not recursive, and has no barrier, no
//! exit, no loop that may wait for another thread and no cycle with several entries.

use cranelift_entity::SecondaryMap;
use hashbrown::HashSet;

use super::cfg::Cfg;
use super::loops::Loops;
use super::{Block, Callee, Function, Op, Order, Space, Terminator};

/// Each level takes a frame of the backend's own stack.
const MAX_DEPTH: u32 = 16;

/// What is known of the functions that are procedures.
#[derive(Clone, Debug, Default)]
pub(super) struct Procedures(SecondaryMap<Callee, Option<Summary>>);

#[derive(Clone, Copy, Debug)]
struct Summary {
    depth: u32,
    observes: bool,
}

impl Procedures {
    pub fn contains(&self, callee: Callee) -> bool {
        self.0[callee].is_some()
    }

    /// Adds a function if it can be a procedure, which takes all its callees being here already.
    pub fn admit(&mut self, callee: Callee, function: &Function) -> bool {
        self.0[callee] = self.summarise(function);
        self.contains(callee)
    }

    /// Whether an instruction can see what another thread does meanwhile.
    pub fn observes(&self, op: &Op) -> bool {
        match *op {
            Op::Atomic(..) | Op::CompareSwap { .. } | Op::Clock => true,
            Op::Load(access) => access.order != Order::Weak,
            Op::Call(callee, _) => self.0[callee].is_none_or(|summary| summary.observes),
            _ => false,
        }
    }

    fn summarise(&self, function: &Function) -> Option<Summary> {
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
        let mut summary = Summary { depth: 1, observes: false };
        for &block in cfg.order() {
            let side_entry = |target| cfg.retreats(block, target) && !cfg.dominates(target, block);
            if function.blocks[block].end == Terminator::Exit
                || function.successors(block).any(side_entry)
                || waits_for_other_lanes(function, block)
                || may_part_lanes_from_their_mask(function, block)
            {
                return None;
            }
            for op in function.blocks[block].body.iter().map(|&value| function.op(value)) {
                // A fence makes plain reads see other threads too.
                let observes = self.observes(op) || matches!(op, Op::Fence(..));
                if *op == Op::Barrier || observes && loops.around(block).next().is_some() {
                    return None;
                }
                if let Op::Call(callee, _) = *op {
                    summary.depth = summary.depth.max(self.0[callee]?.depth + 1);
                }
                summary.observes |= observes;
            }
        }
        (summary.depth <= MAX_DEPTH).then_some(summary)
    }
}

/// A generic access becomes a branch, after which a warp operation has to wait for its lanes.
fn may_part_lanes_from_their_mask(function: &Function, block: Block) -> bool {
    let ops = || function.blocks[block].body.iter().map(|&value| function.op(value));
    ops().any(|op| op.members().is_some()) && ops().filter_map(Op::access).any(|access| access.space == Space::Generic)
}

/// An operation among the lanes that the same block found active waits for nobody.
pub(super) fn waits_for_other_lanes(function: &Function, block: Block) -> bool {
    let body = &function.blocks[block].body;
    let mut masks = body.iter().filter_map(|&value| function.op(value).members());
    let active: HashSet<_> = body.iter().filter(|&&value| *function.op(value) == Op::ActiveLanes).collect();
    masks.any(|members| !active.contains(&members))
}
