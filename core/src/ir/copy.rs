//! Copies blocks from one function into another.

use alloc::vec;
use alloc::vec::Vec;
use core::hash::Hash;
use core::ops::Index;

use cranelift_entity::EntityRef;
use hashbrown::HashMap;

use super::{Block, Function, Value};

/// What some of a function's entities became.
pub(super) enum Copies<K> {
    /// Costs nothing for the others, so that a function can be cut into many parts.
    Few(HashMap<K, K>),
    /// By index, which is much kinder to the cache.
    Most(Vec<Option<K>>),
}

impl<K: EntityRef + Hash> Copies<K> {
    pub fn get(&self, original: K) -> Option<&K> {
        match self {
            Self::Few(copies) => copies.get(&original),
            Self::Most(copies) => copies[original.index()].as_ref(),
        }
    }

    pub fn insert(&mut self, original: K, copy: K) {
        match self {
            Self::Few(copies) => _ = copies.insert(original, copy),
            Self::Most(copies) => copies[original.index()] = Some(copy),
        }
    }
}

impl<K: EntityRef + Hash> Index<&K> for Copies<K> {
    type Output = K;

    #[expect(clippy::expect_used, reason = "in verified IR a definition comes before its uses")]
    fn index(&self, original: &K) -> &K {
        self.get(*original).expect("it has been copied")
    }
}

/// Remembers what each of the source's blocks and values became.
pub(super) struct Copier<'s> {
    source: &'s Function,
    pub blocks: Copies<Block>,
    pub values: Copies<Value>,
}

impl<'s> Copier<'s> {
    /// For a part of a function.
    pub fn new(source: &'s Function) -> Self {
        Self { source, blocks: Copies::Few(HashMap::new()), values: Copies::Few(HashMap::new()) }
    }

    /// For about all of it.
    pub fn whole(source: &'s Function) -> Self {
        let (blocks, values) = (vec![None; source.blocks.len()], vec![None; source.values.len()]);
        Self { source, blocks: Copies::Most(blocks), values: Copies::Most(values) }
    }

    /// The copy of a constant, or of a value that has been copied.
    pub fn value(&self, target: &mut Function, value: Value) -> Value {
        match self.source.as_constant(value) {
            Some(bits) => target.constant(self.source.ty(value), bits),
            None => self.values[&value],
        }
    }

    /// Appends a copy of one instruction, whose operands have been copied.
    pub fn instruction(&mut self, target: &mut Function, block: Block, value: Value) -> Value {
        let data = &self.source.values[value];
        let mut op = data.op.clone();
        op.map_operands(|operand| self.value(target, operand));
        let copy = target.append(block, op, data.ty, data.line);
        self.values.insert(value, copy);
        copy
    }

    /// Copies blocks, given with definitions before uses. An edge to any other block, or to one that
    /// is in `self.blocks` beforehand, goes where `self.blocks` says. Returns the first one's copy.
    pub fn blocks(&mut self, target: &mut Function, blocks: &[Block]) -> Block {
        let first = target.blocks.next_key();
        let copies: Vec<Block> = blocks.iter().map(|_| target.add_block()).collect();
        for (&block, &copy) in blocks.iter().zip(&copies) {
            if self.blocks.get(block).is_none() {
                self.blocks.insert(block, copy);
            }
        }
        for (&block, &copy) in blocks.iter().zip(&copies) {
            let data = &self.source.blocks[block];
            for &param in &data.params {
                self.values.insert(param, target.add_param(copy, self.source.ty(param)));
            }
            for &value in &data.body {
                self.instruction(target, copy, value);
            }
            let mut end = data.end.clone();
            end.map_operands(|operand| self.value(target, operand));
            for edge in end.edges_mut() {
                edge.target = self.blocks[&edge.target];
            }
            (target.blocks[copy].end, target.blocks[copy].end_line) = (end, data.end_line);
        }
        first
    }
}

impl Function {
    /// The same function with only `order`'s blocks, renumbered so, and no unused value.
    pub(super) fn reordered(&self, order: &[Block]) -> Function {
        let mut copy = Function::new(self.name.clone());
        copy.blocks.clear();
        (copy.variables, copy.slots) = (self.variables.clone(), self.slots.clone());
        Copier::whole(self).blocks(&mut copy, order);
        copy
    }

    /// The same function without unreachable blocks and unused values.
    pub(super) fn compacted(&self) -> Function {
        self.reordered(&super::cfg::reverse_postorder(self))
    }
}
