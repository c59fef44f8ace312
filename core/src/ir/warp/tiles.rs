//! Finds the kernels whose blocks are best run several at a time, in step, so that they go through memory in long runs.
//!
//! - In a grid-stride loop, or one that climbs through the planes of an array, each round of a thread is far from its
//!   last but next to the same round of the next block.
//! - In a block of several rows, each row is far from the last but next to the same row of the next block.

use cranelift_entity::SecondaryMap;

use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Binary, Block, Function, Op, Space, Special, Value};

/// So many threads together touch runs of memory that a processor can fetch ahead in.
pub(super) const TILE_THREADS: u32 = 8192;
/// The most in a tile that is one row of the grid. Its threads keep nothing, so it can be long.
pub(super) const ROW_THREADS: u32 = 8 * TILE_THREADS;
/// What the threads of a tile keep between rounds should stay in the nearest cache.
pub(super) const TILE_STATE_BYTES: u32 = 16 << 10;

/// But shorter runs than theirs would gain nothing.
pub(super) const FEWEST_BLOCKS: u32 = 8;

/// Whether blocks touch global memory, and have none of their own that would keep them from running in step.
pub(super) fn can_tile(function: &Function) -> bool {
    let mut ops = function.instructions().map(|value| function.op(value));
    let is_private = |op: &Op| op.access().is_some_and(|access| matches!(access.space, Space::Shared | Space::Local));
    let touches_memory = |value| function.op(value).access().is_some_and(|access| access.space == Space::Global);
    !ops.any(|op| is_private(op) || matches!(op, Op::Barrier | Op::Call(..)))
        && function.instructions().any(touches_memory)
}

/// The header of the outermost loop that is to run a round at a time: the largest that counts in steps of the grid's
/// size, or that stores in steps of a size that is not constant.
pub(super) fn striding_loop(function: &Function) -> Option<Block> {
    let loops = Loops::new(&Cfg::new(function));
    let (mut is_fixed, mut of_grid_size) = (SecondaryMap::<Value, bool>::new(), SecondaryMap::<Value, bool>::new());
    for &value in loops.order().iter().flat_map(|&block| &function.blocks[block].body) {
        match *function.op(value) {
            Op::Special(Special::GridSizeX | Special::GridSizeY | Special::GridSizeZ) => {
                (is_fixed[value], of_grid_size[value]) = (true, true);
            }
            ref op @ (Op::Binary(Binary::Mul | Binary::Shl, ..) | Op::Convert(..) | Op::Load(_)) if op.is_pure() => {
                is_fixed[value] = true;
                op.for_each_operand(|operand| {
                    is_fixed[value] &= is_fixed[operand] || function.as_constant(operand).is_some();
                    of_grid_size[value] |= of_grid_size[operand];
                });
            }
            _ => {}
        }
    }
    let body = |header: Block| loops.body(header).iter().flat_map(|&block| &function.blocks[block].body);
    let strides = |header: Block| {
        let stores = body(header).any(|&value| matches!(function.op(value), Op::Store(..)));
        let is_step = |step: Value| of_grid_size[step] || stores && is_fixed[step];
        let edges = loops.body(header).iter().flat_map(|&block| function.blocks[block].end.edges());
        let mut next_values = edges.filter(|edge| edge.target == header).flat_map(|edge| &edge.arguments);
        next_values.any(|&next| matches!(*function.op(next), Op::Binary(Binary::Add, a, b) if is_step(a) || is_step(b)))
    };
    loops
        .headers()
        .filter(|&header| loops.depth(header) == 1 && strides(header))
        .max_by_key(|&header| body(header).count())
}
