//! Which steps may follow a barrier.

use alloc::vec;
use alloc::vec::Vec;

use cutover_core::ir::Point;
use cutover_core::ir::resumable::Wait;
use fixedbitset::FixedBitSet;

use crate::program::{Program, Step};

/// The steps that can come after the barrier at a point, and lead to no barrier themselves. A thread that exits from
/// one while others wait there has gone round the barrier, whereas one that simply returns holds nobody up.
pub fn tail(program: &Program, barrier: Point) -> FixedBitSet {
    let count = program.steps.len();
    let mut predecessors = vec![Vec::new(); count];
    (0..count).for_each(|step| successors(program, step).into_iter().for_each(|next| predecessors[next].push(step)));
    let barriers = program.entries.values().filter(|entry| entry.wait == Wait::Barrier);
    let before = barriers.flat_map(|entry| &predecessors[entry.step]).copied().collect();

    let mut after = reached(count, vec![program.entries[barrier].step], |step| successors(program, step));
    after.difference_with(&reached(count, before, |step| predecessors[step].clone()));
    after
}

fn successors(program: &Program, step: usize) -> Vec<usize> {
    match &program.steps[step] {
        Step::Run(_) => vec![step + 1],
        Step::Jump(jump) => vec![jump.step],
        Step::Branch(_, jumps) => jumps.iter().map(|jump| jump.step).collect(),
        Step::Yield(point) => vec![program.entries[*point].step],
        Step::Exit | Step::Trap(_) => Vec::new(),
    }
}

fn reached(count: usize, mut pending: Vec<usize>, next: impl Fn(usize) -> Vec<usize>) -> FixedBitSet {
    let mut seen = FixedBitSet::with_capacity(count);
    while let Some(step) = pending.pop() {
        if !seen.put(step) {
            pending.extend(next(step));
        }
    }
    seen
}
