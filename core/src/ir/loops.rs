//! Natural loops, and an order of the blocks in which each loop is one unbroken run.
//!
//! A loop is named by its header. Only edges that close a cycle go backward in the order.

use alloc::vec;
use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::cfg::Cfg;
use super::{Block, Function};

#[derive(Clone, Default)]
struct Node {
    /// The innermost loop around the block, other than the one that it heads.
    parent: Option<Block>,
    is_header: bool,
    /// How many loops the block is in.
    depth: usize,
    position: usize,
    /// For a header, one past the position of its loop's last block.
    end: usize,
}

/// The loop nest of a function's reachable blocks.
pub struct Loops {
    order: Vec<Block>,
    nodes: SecondaryMap<Block, Node>,
}

impl Loops {
    /// Finds the loops. A cycle with several entries is not one.
    pub fn new(cfg: &Cfg) -> Self {
        let mut nodes = SecondaryMap::<Block, Node>::new();
        // Shortcuts to the outermost loop so far, without which a deep nest takes quadratic time.
        let mut outermost = SecondaryMap::<Block, Option<Block>>::new();
        // Inner headers come later in reverse postorder, so they claim their blocks first.
        for &header in cfg.order().iter().rev() {
            let latches = cfg.predecessors(header).iter().filter(|&&from| cfg.dominates(header, from));
            let mut pending: Vec<Block> = latches.copied().collect();
            nodes[header].is_header = !pending.is_empty();
            while let Some(mut block) = pending.pop() {
                // Whatever is on the way is about to be inside this loop.
                while block != header
                    && let Some(outer) = outermost[block].replace(header)
                {
                    block = outer;
                }
                if block != header {
                    nodes[block].parent = Some(header);
                    pending.extend(cfg.predecessors(block));
                }
            }
        }

        let mut inner_blocks = SecondaryMap::<Block, usize>::new();
        for &block in cfg.order().iter().rev() {
            if let Some(parent) = nodes[block].parent {
                inner_blocks[parent] += inner_blocks[block] + 1;
            }
        }
        let mut order = cfg.order().to_vec();
        let (mut next_outside, mut next_inside) = (0, SecondaryMap::<Block, usize>::new());
        for &block in cfg.order() {
            let next = nodes[block].parent.map_or(&mut next_outside, |parent| &mut next_inside[parent]);
            let position = *next;
            *next += inner_blocks[block] + 1;
            (nodes[block].position, nodes[block].end) = (position, *next);
            let outside = nodes[block].parent.map_or(0, |parent| nodes[parent].depth);
            nodes[block].depth = outside + usize::from(nodes[block].is_header);
            next_inside[block] = position + 1;
            order[position] = block;
        }
        Self { order, nodes }
    }

    /// The reachable blocks.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A block's index in [`Loops::order`].
    pub fn position(&self, block: Block) -> usize {
        self.nodes[block].position
    }

    /// Whether a block heads a loop.
    pub fn is_header(&self, block: Block) -> bool {
        self.nodes[block].is_header
    }

    /// How many loops a block is in.
    pub fn depth(&self, block: Block) -> usize {
        self.nodes[block].depth
    }

    /// The loops' headers, outer before inner.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = Block> + '_ {
        self.order.iter().copied().filter(|&block| self.is_header(block))
    }

    /// The loops that a block is in, innermost first.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        let innermost = if self.is_header(block) { Some(block) } else { self.nodes[block].parent };
        core::iter::successors(innermost, |&header| self.nodes[header].parent)
    }

    /// A loop's blocks in order, those of inner loops too.
    pub fn body(&self, header: Block) -> &[Block] {
        &self.order[self.position(header)..self.nodes[header].end]
    }

    /// Whether a reachable block is in a loop.
    pub fn contains(&self, header: Block, block: Block) -> bool {
        (self.position(header)..self.nodes[header].end).contains(&self.position(block))
    }

    /// The edges that leave a loop, as their source and their index there.
    pub fn exits(&self, function: &Function, header: Block) -> Vec<(Block, usize)> {
        let mut exits = vec![];
        for &block in self.body(header) {
            let leaving = function.successors(block).enumerate().filter(|&(_, to)| !self.contains(header, to));
            exits.extend(leaving.map(|(index, _)| (block, index)));
        }
        exits
    }
}
