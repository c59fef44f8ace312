//! Immediate dominators, by Lengauer and Tarjan (1979) with path compression. The iterative method is shorter, but a
//! kernel can make it cubic.

use alloc::vec;
use alloc::vec::Vec;

/// For each node, its immediate dominator. Nodes are numbered in the preorder of a depth-first search, whose tree
/// `parents` gives. The root is 0, and stands for its own parent and dominator.
pub fn immediate<P: Iterator<Item = usize>>(parents: &[usize], predecessors: impl Fn(usize) -> P) -> Vec<usize> {
    let count = parents.len();
    let nodes = (0..count).map(|node| Node { semi: node, best: node, ancestor: parents[node] });
    let mut forest = Forest { nodes: nodes.collect(), first_linked: count, path: Vec::new() };
    let mut dominators = vec![0; count];
    // The nodes with one semidominator, as a list that ends at 0.
    let (mut bucket, mut next_in_bucket) = (vec![0; count], vec![0; count]);
    for node in (1..count).rev() {
        for from in predecessors(node) {
            let best = forest.best(from);
            forest.nodes[node].semi = forest.nodes[node].semi.min(forest.nodes[best].semi);
        }
        next_in_bucket[node] = core::mem::replace(&mut bucket[forest.nodes[node].semi], node);
        forest.first_linked = node;

        let mut waiting = core::mem::take(&mut bucket[parents[node]]);
        while waiting != 0 {
            let best = forest.best(waiting);
            dominators[waiting] = if forest.nodes[best].semi < parents[node] { best } else { parents[node] };
            waiting = next_in_bucket[waiting];
        }
    }
    for node in 1..count {
        if dominators[node] != forest.nodes[node].semi {
            dominators[node] = dominators[dominators[node]];
        }
    }
    dominators
}

#[derive(Clone, Copy)]
struct Node {
    semi: usize,
    /// The node with the least semidominator, from this one up to just below `ancestor`.
    best: usize,
    ancestor: usize,
}

struct Forest {
    nodes: Vec<Node>,
    /// This node and the later ones hang from their ancestors. The others are roots.
    first_linked: usize,
    path: Vec<usize>,
}

impl Forest {
    /// The node with the least semidominator, from `start` up to just below its root.
    fn best(&mut self, start: usize) -> usize {
        let mut node = start;
        while self.nodes[node].ancestor >= self.first_linked {
            self.path.push(node);
            node = self.nodes[node].ancestor;
        }
        while let Some(node) = self.path.pop() {
            let above = self.nodes[self.nodes[node].ancestor];
            if self.nodes[above.best].semi < self.nodes[self.nodes[node].best].semi {
                self.nodes[node].best = above.best;
            }
            self.nodes[node].ancestor = above.ancestor;
        }
        self.nodes[start].best
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ir::cfg::Cfg;
    use crate::ir::{Block, Function, Terminator, Type};

    fn reaches_without(function: &Function, target: Block, removed: Block) -> bool {
        let (mut seen, mut pending) = (vec![removed], vec![function.entry()]);
        while let Some(block) = pending.pop() {
            if !seen.contains(&block) {
                seen.push(block);
                pending.extend(function.successors(block));
            }
        }
        seen[1..].contains(&target)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_block_dominates_those_that_cannot_be_reached_without_it(edges in proptest::collection::vec((1..16u32, 1..16u32), 16)) {
            let mut function = Function::new("");
            let condition = function.constant(Type::B1, 0);
            (1..edges.len()).for_each(|_| _ = function.add_block());
            for (block, (taken, other)) in function.blocks.values_mut().zip(edges) {
                block.end = Terminator::Branch(condition, [taken, other].map(|target| Block::from_u32(target).into()));
            }
            let cfg = Cfg::new(&function);
            for (&above, &below) in cfg.order().iter().flat_map(|above| cfg.order().iter().map(move |below| (above, below))) {
                prop_assert_eq!(cfg.dominates(above, below), !reaches_without(&function, below, above));
            }
        }
    }
}
