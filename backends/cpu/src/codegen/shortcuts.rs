//! Finds where a gang that leaves a region shows that the later gangs would do nothing new.

use cranelift_entity::SecondaryMap;
use cutover_core::ir::warp::{RegionShapes, Shape, Spread};
use cutover_core::ir::{Block, Compare, Function, Op, Special, Terminator, Value};

use super::state::State;

/// For each block, the edges that, once the whole of one gang has taken them, all later gangs would take too, to no
/// further effect. They are those of a loop's counter, and those for the threads beyond a bound, as in `if (tid < n)`.
pub fn final_edges(function: &Function, shapes: &RegionShapes, state: &State) -> SecondaryMap<Block, [bool; 2]> {
    let works = |&value: &Value| match *function.op(value) {
        Op::Set(variable, _) => !state.is_of_block(variable),
        Op::Load(_) => !function.op(value).is_pure(),
        ref op => op.has_effect(),
    };
    let is_idle = |block: Block| !shapes.loops.is_header(block) && !function.blocks[block].body.iter().any(works);
    let mut stays_idle = SecondaryMap::<Block, bool>::new();
    for &block in shapes.loops.order().iter().rev() {
        let is_common = shapes.branch(block) == Spread::Blocks;
        stays_idle[block] = is_idle(block) && is_common && function.successors(block).all(|next| stays_idle[next]);
    }

    let (mut may_differ, mut edges) = (SecondaryMap::<Block, bool>::new(), SecondaryMap::<Block, [bool; 2]>::new());
    for &block in shapes.loops.order() {
        let was_idle = !may_differ[block] && is_idle(block);
        for (side, target) in function.successors(block).enumerate() {
            let is_followed = match function.blocks[block].end {
                Terminator::Branch(condition, _) if shapes.branch(block) != Spread::Blocks => {
                    side_of_later_threads(function, shapes, condition) == Some(side)
                }
                _ => true,
            };
            may_differ[target] |= !(was_idle && is_followed);
            edges[block][side] = was_idle && is_followed && stays_idle[target];
        }
    }
    edges
}

/// The side of a branch that, if a whole gang takes it, all later threads take.
fn side_of_later_threads(function: &Function, shapes: &RegionShapes, condition: Value) -> Option<usize> {
    let Op::Compare(kind, a, b) = *function.op(condition) else { return None };
    let is_number = |value| *function.op(value) == Op::Special(Special::ThreadX);
    let is_bound = |value| shapes.shape(value) == Shape::Block;
    match kind {
        Compare::ULt | Compare::ULe | Compare::SLt | Compare::SLe if is_number(a) && is_bound(b) => Some(1),
        Compare::ULt | Compare::ULe | Compare::SLt | Compare::SLe if is_bound(a) && is_number(b) => Some(0),
        Compare::Eq | Compare::Ne if is_number(a) && function.as_constant(b) == Some(0) => {
            Some(usize::from(kind == Compare::Eq))
        }
        _ => None,
    }
}
