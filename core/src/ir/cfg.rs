//! A function's control-flow graph and dominator tree, over the blocks that the entry reaches.

use alloc::vec;
use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::{Block, Function, dominators};

#[derive(Clone, Default)]
struct Node {
    /// The place in reverse postorder; `None` if unreachable.
    rank: Option<u32>,
    predecessors: Vec<Block>,
    dominator: Option<Block>,
    /// The first and one past the last place of its subtree in the dominator tree's preorder.
    subtree: (u32, u32),
}

/// Order, predecessors and dominance. It describes the function as it was when this was made.
pub struct Cfg {
    order: Vec<Block>,
    nodes: SecondaryMap<Block, Node>,
}

impl Cfg {
    /// Analyses a function whose edges all name blocks that exist.
    pub fn new(function: &Function) -> Self {
        let mut search = Search::of(function);
        let order = core::mem::take(&mut search.reverse_postorder);
        let mut cfg = Self { order, nodes: SecondaryMap::with_capacity(function.blocks.len()) };
        for (rank, &block) in (0..).zip(&cfg.order) {
            cfg.nodes[block].rank = Some(rank);
            for successor in function.successors(block) {
                cfg.nodes[successor].predecessors.push(block);
            }
        }
        cfg.find_dominators(&search);
        cfg.number_subtrees();
        cfg
    }

    /// The reachable blocks in reverse postorder.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The reachable blocks, each followed at once by those that it dominates.
    pub fn dominator_preorder(&self) -> Vec<Block> {
        let mut order = self.order.clone();
        order.sort_unstable_by_key(|&block| self.nodes[block].subtree.0);
        order
    }

    /// Whether the entry reaches a block.
    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes[block].rank.is_some()
    }

    /// Whether an edge goes against the order, and so closes a cycle.
    pub fn retreats(&self, from: Block, to: Block) -> bool {
        self.nodes[to].rank <= self.nodes[from].rank
    }

    /// The reachable blocks that jump to a block, once for each edge.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.nodes[block].predecessors
    }

    /// The nearest other block that dominates a block.
    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        self.nodes[block].dominator
    }

    /// Whether every path to the reachable block `below` passes `above`, which may be itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let (start, end) = self.nodes[above].subtree;
        (start..end).contains(&self.nodes[below].subtree.0)
    }

    fn find_dominators(&mut self, Search { preorder, numbers, parents, .. }: &Search) {
        let predecessors = |node: usize| self.predecessors(preorder[node]).iter().filter_map(|&from| numbers[from]);
        for (&block, dominator) in preorder.iter().zip(dominators::immediate(parents, predecessors)).skip(1) {
            self.nodes[block].dominator = Some(preorder[dominator]);
        }
    }

    fn number_subtrees(&mut self) {
        let mut descendants = SecondaryMap::<Block, u32>::new();
        for &block in self.order.iter().rev() {
            if let Some(parent) = self.nodes[block].dominator {
                descendants[parent] += descendants[block] + 1;
            }
        }
        let mut next_free = SecondaryMap::<Block, u32>::new();
        for &block in &self.order {
            let size = descendants[block] + 1;
            let start = self.nodes[block].dominator.map_or(0, |parent| {
                next_free[parent] += size;
                next_free[parent] - size
            });
            self.nodes[block].subtree = (start, start + size);
            next_free[block] = start + 1;
        }
    }
}

/// A depth-first search from the entry.
#[derive(Default)]
struct Search {
    reverse_postorder: Vec<Block>,
    preorder: Vec<Block>,
    /// Each block's place in the preorder.
    numbers: SecondaryMap<Block, Option<usize>>,
    /// For each such place, that of the block that led there.
    parents: Vec<usize>,
}

impl Search {
    fn of(function: &Function) -> Self {
        let mut search = Self::default();
        let mut stack = vec![(search.enter(function.entry(), 0), function.successors(function.entry()))];
        while let Some(&mut (number, ref mut successors)) = stack.last_mut() {
            match successors.find(|&next| search.numbers[next].is_none()) {
                Some(next) => stack.push((search.enter(next, number), function.successors(next))),
                None => {
                    search.reverse_postorder.push(search.preorder[number]);
                    stack.pop();
                }
            }
        }
        search.reverse_postorder.reverse();
        search
    }

    fn enter(&mut self, block: Block, parent: usize) -> usize {
        self.numbers[block] = Some(self.preorder.len());
        self.preorder.push(block);
        self.parents.push(parent);
        self.preorder.len() - 1
    }
}

/// The reachable blocks in reverse postorder.
pub(super) fn reverse_postorder(function: &Function) -> Vec<Block> {
    Search::of(function).reverse_postorder
}
