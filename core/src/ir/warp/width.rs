//! Chooses how many threads run together.
//!
//! More lanes hide the latency of a chain of operations, and share the scalar work. Fewer keep
//! their values in registers. Only a kernel that cannot tell one from the other has the choice.

use alloc::vec;

use cranelift_entity::SecondaryMap;

use super::{Geometry, RegionShapes, Shape};
use crate::ir::{Block, Function, Op, Order, Type, Value};

const FEWEST_LANES: u32 = 16;
const MOST_LANES: u32 = 1 << super::pattern::LANE_BITS;
/// Beyond so many instructions, a wider gang costs more time to compile than it is likely to save.
const MAX_WIDENED_SIZE: usize = 1000;

/// Between barriers often only a few threads work, and each step then costs as many registers as a word takes.
const MAX_REGISTERS_PER_STEP: u32 = 4;
/// Straight code with more than this for each lane would do little but spill in a warp's width.
const MAX_BYTES_IN_WARPS: u32 = 128;
const MAX_ARITHMETIC_PER_MOVE: usize = 2;
/// Among so many, one gather costs little.
const INSTRUCTIONS_PER_GATHER: usize = 48;

/// A processor's vector registers.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub count: u32,
    pub bytes: u32,
}

/// Whether a function can tell which threads run together.
pub(super) fn needs_warps(function: &Function) -> bool {
    function.instructions().any(|value| match function.op(value) {
        // Older code relies on a warp running its volatile accesses in step.
        Op::Load(access) | Op::Store(access, _) => access.order != Order::Weak,
        op => op.members().is_some() || matches!(op, Op::ActiveLanes | Op::Call(..)),
    })
}

/// The lanes of a gang, for a kernel's regions as they are in warps.
pub(super) fn choose<'a>(
    regions: impl Iterator<Item = (&'a Function, &'a RegionShapes)> + Clone,
    threads: u32,
    registers: Registers,
) -> u32 {
    if regions.clone().any(|(function, _)| needs_warps(function)) {
        return Geometry::WARP;
    }
    let size: usize = regions.clone().map(|(function, _)| function.values.len()).sum();
    let needs = regions.clone().map(|(function, shapes)| most_live_bytes(function, shapes));
    let (anywhere, in_loops) = needs.fold((0, 0), |most, need| (most.0.max(need.0), most.1.max(need.1)));
    let fits = |lane_bytes: u32, lanes: u32| lane_bytes * lanes <= registers.count * registers.bytes;
    let may_widen = threads.is_multiple_of(MOST_LANES)
        && size <= MAX_WIDENED_SIZE
        && (4 * MOST_LANES <= MAX_REGISTERS_PER_STEP * registers.bytes
            || regions.clone().count() == 1
                && !regions.clone().any(|(function, shapes)| mostly_moves_data(function, shapes)))
        && !regions.clone().any(|(function, shapes)| guesses_lines(function, shapes));
    // A few spills in straight code cost less than its waits do.
    if may_widen && fits(in_loops.max(anywhere / 2), MOST_LANES) {
        MOST_LANES
    } else if fits(in_loops, Geometry::WARP) && anywhere <= MAX_BYTES_IN_WARPS && threads > FEWEST_LANES {
        Geometry::WARP
    } else {
        FEWEST_LANES
    }
}

/// Such code has no long chain to hide, and runs best with few registers for each step.
fn mostly_moves_data(function: &Function, shapes: &RegionShapes) -> bool {
    let ops = || function.instructions().map(|value| (function.op(value), shapes.shape(value)));
    let arithmetic = ops().filter(|(op, shape)| op.is_pure() && *shape == Shape::Varying).count();
    arithmetic <= MAX_ARITHMETIC_PER_MOVE * ops().filter(|(op, _)| !op.is_pure() && op.access().is_some()).count()
}

/// Whether much depends on addresses that only at run time can be found to lie side by side. Programs arrange that for
/// a warp, at most.
fn guesses_lines(function: &Function, shapes: &RegionShapes) -> bool {
    let is_varying = |value: Value| shapes.shape(value) == Shape::Varying;
    let addresses = function.instructions().filter_map(|value| Some(function.op(value).access()?.address));
    let guesses = addresses.filter(|&address| is_varying(address) && !shapes.is_loaded(address)).count();
    guesses * INSTRUCTIONS_PER_GATHER > function.instructions().filter(|&value| is_varying(value)).count()
}

/// About how many bytes of varying values a lane needs at once: anywhere, and in loops.
fn most_live_bytes(function: &Function, shapes: &RegionShapes) -> (u32, u32) {
    let loops = &shapes.loops;
    let mut block_ends = SecondaryMap::<_, usize>::new();
    let mut end = 0;
    for &block in loops.order() {
        end += function.blocks[block].body.len() + 1;
        block_ends[block] = end;
    }

    let mut lives = SecondaryMap::<Value, Option<(usize, usize)>>::new();
    for &block in loops.order() {
        let data = &function.blocks[block];
        let start = block_ends[block] - data.body.len() - 1;
        // A value from before the innermost loop is needed in all its rounds.
        let round = loops.around(block).next().map(|header| {
            let last = loops.body(header).last().map_or(0, |&last| block_ends[last]);
            (block_ends[header] - function.blocks[header].body.len() - 1, last)
        });
        let mut note = |value: Value, time: usize| {
            let (first, last) = lives[value].get_or_insert((time, time));
            *last = round.filter(|&(start, _)| *first < start).map_or(time, |(_, end)| end).max(*last);
        };
        data.params.iter().for_each(|&param| note(param, start));
        for (time, &value) in (start..).zip(&data.body) {
            match *function.op(value) {
                // Variables are read when they are first used, and written when they are ready.
                Op::Get(_) | Op::Set(..) => {}
                ref op => {
                    op.for_each_operand(|operand| note(operand, time));
                    note(value, time);
                }
            }
        }
        data.end.for_each_operand(|operand| note(operand, block_ends[block] - 1));
    }

    let mut changes = vec![0i64; end + 1];
    for (value, (first, last)) in lives.iter().filter_map(|(value, life)| Some((value, (*life)?))) {
        if shapes.shape(value) == Shape::Varying && function.ty(value) > Type::B1 {
            changes[first] += i64::from(function.ty(value).bytes());
            changes[last] -= i64::from(function.ty(value).bytes());
        }
    }
    (1..changes.len()).for_each(|time| changes[time] += changes[time - 1]);
    let most_in = |block: Block| {
        let times = block_ends[block] - function.blocks[block].body.len() - 1..block_ends[block];
        changes[times].iter().copied().max().unwrap_or(0) as u32
    };
    let most = |depth: usize| {
        loops.order().iter().copied().filter(|&block| loops.depth(block) >= depth).map(most_in).max().unwrap_or(0)
    };
    (most(0), most(1))
}
