//! Functions: blocks of instructions, with block parameters in place of phi nodes.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use hashbrown::HashMap;

use super::{Op, Trap, Type};

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
    )*};
}

entities! {
    /// An instruction and its result, a block parameter or a constant.
    Value "v";
    /// A basic block.
    Block "block";
    /// A thread's mutable register, outside SSA form.
    Variable "var";
    /// A piece of a function's stack frame.
    Slot "slot";
    /// A function of a [`Module`](super::Module).
    Callee "fn";
    /// A place where a suspended thread goes on.
    Point "point";
}

/// What a value is and where it came from.
#[derive(Clone, Debug)]
pub struct ValueData {
    pub op: Op,
    pub ty: Type,
    /// The PTX line, or 0.
    pub line: u32,
}

/// A jump's target, and the values for its parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub target: Block,
    pub arguments: Vec<Value>,
}

impl From<Block> for Edge {
    fn from(target: Block) -> Self {
        Self { target, arguments: Vec::new() }
    }
}

/// How a block ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the condition is true.
    Branch(Value, [Edge; 2]),
    /// Goes back to the caller; in a kernel, the same as `Exit`.
    Return,
    /// Ends the thread.
    Exit,
    /// Ends the launch with an error.
    Trap(Trap),
    /// Suspends the thread. Only the regions of a resumable kernel end so.
    Yield(Point),
}

impl Terminator {
    /// The edges that leave the block.
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => core::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            _ => &[],
        }
    }

    /// The edges that leave the block, to change.
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Jump(edge) => core::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
            _ => &mut [],
        }
    }

    /// Visits the condition and the edges' arguments.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        if let Self::Branch(condition, _) = self {
            visit(*condition);
        }
        self.edges().iter().flat_map(|edge| &edge.arguments).copied().for_each(visit);
    }

    /// Replaces the condition and the edges' arguments.
    pub fn map_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        if let Self::Branch(condition, _) = self {
            *condition = map(*condition);
        }
        for argument in self.edges_mut().iter_mut().flat_map(|edge| &mut edge.arguments) {
            *argument = map(*argument);
        }
    }
}

/// A basic block's contents.
#[derive(Clone, Debug)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub body: Vec<Value>,
    pub end: Terminator,
    /// The terminator's PTX line, or 0.
    pub end_line: u32,
}

/// The size and alignment of a stack slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    pub bytes: u32,
    pub align: u32,
}

/// The type of each variable. A clone shares them until it is changed, since each of a kernel's regions has them all.
#[derive(Clone, Debug, Default)]
pub struct Variables(Arc<PrimaryMap<Variable, Type>>);

impl Deref for Variables {
    type Target = PrimaryMap<Variable, Type>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Variables {
    fn deref_mut(&mut self) -> &mut Self::Target {
        Arc::make_mut(&mut self.0)
    }
}

impl FromIterator<Type> for Variables {
    fn from_iter<I: IntoIterator<Item = Type>>(types: I) -> Self {
        Self(Arc::new(types.into_iter().collect()))
    }
}

/// A function. Its parameters are those of the entry block, which no edge may reach.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub values: PrimaryMap<Value, ValueData>,
    pub variables: Variables,
    pub slots: PrimaryMap<Slot, SlotData>,
    constants: HashMap<(Type, u64), Value>,
}

impl Function {
    /// A function that only returns.
    pub fn new(name: impl Into<String>) -> Self {
        let mut function = Self {
            name: name.into(),
            blocks: PrimaryMap::new(),
            values: PrimaryMap::new(),
            variables: Variables::default(),
            slots: PrimaryMap::new(),
            constants: HashMap::new(),
        };
        function.add_block();
        function
    }

    /// How many things it is made of.
    pub(crate) fn size(&self) -> usize {
        let edges = self.blocks.values().flat_map(|block| block.end.edges());
        let calls =
            self.values.values().map(|value| if let Op::Call(_, passed) = &value.op { passed.len() } else { 0 });
        self.values.len() + self.blocks.len() + edges.map(|edge| edge.arguments.len()).chain(calls).sum::<usize>()
    }

    /// The block that runs first.
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    /// Adds a block that only returns.
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData { params: Vec::new(), body: Vec::new(), end: Terminator::Return, end_line: 0 })
    }

    /// Adds a parameter to a block.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.add_value(Op::Param, ty, 0);
        self.blocks[block].params.push(param);
        param
    }

    /// Makes a value that is in no block yet.
    pub fn add_value(&mut self, op: Op, ty: Type, line: u32) -> Value {
        self.values.push(ValueData { op, ty, line })
    }

    /// Adds an instruction to the end of a block.
    pub fn append(&mut self, block: Block, op: Op, ty: Type, line: u32) -> Value {
        let value = self.add_value(op, ty, line);
        self.blocks[block].body.push(value);
        value
    }

    /// The constant with the low bits of `bits`. Equal constants are the same value.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let bits = bits & ty.mask();
        *self
            .constants
            .entry((ty, bits))
            .or_insert_with(|| self.values.push(ValueData { op: Op::Const(bits), ty, line: 0 }))
    }

    /// What defines a value.
    pub fn op(&self, value: Value) -> &Op {
        &self.values[value].op
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// A value's bits, if it is a constant.
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match *self.op(value) {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The blocks that a block jumps to.
    pub fn successors(&self, block: Block) -> impl DoubleEndedIterator<Item = Block> + '_ {
        self.blocks[block].end.edges().iter().map(|edge| edge.target)
    }

    /// Every instruction of every block.
    pub fn instructions(&self) -> impl Iterator<Item = Value> + '_ {
        self.blocks.values().flat_map(|block| block.body.iter().copied())
    }

    /// Visits every operand in a block, its terminator's too.
    pub fn for_each_use(&self, block: Block, mut visit: impl FnMut(Value)) {
        for &value in &self.blocks[block].body {
            self.op(value).for_each_operand(&mut visit);
        }
        self.blocks[block].end.for_each_operand(visit);
    }

    /// Replaces every operand in a block, its terminator's too.
    pub fn map_uses(&mut self, block: Block, mut map: impl FnMut(Value) -> Value) {
        let data = &mut self.blocks[block];
        for &value in &data.body {
            self.values[value].op.map_operands(&mut map);
        }
        data.end.map_operands(map);
    }

    /// Moves a block's instructions from `index` on, and its terminator, to a new block that it
    /// jumps to.
    pub fn split_block(&mut self, block: Block, index: usize) -> Block {
        let tail = self.add_block();
        let head = &mut self.blocks[block];
        let body = head.body.split_off(index);
        let end = core::mem::replace(&mut head.end, Terminator::Jump(tail.into()));
        self.blocks[tail] = BlockData { params: Vec::new(), body, end, end_line: head.end_line };
        tail
    }

    /// Puts a new, empty block on one of a block's edges.
    pub fn split_edge(&mut self, block: Block, index: usize) -> Block {
        let middle = self.add_block();
        let edge = core::mem::replace(&mut self.blocks[block].end.edges_mut()[index], middle.into());
        self.blocks[middle].end = Terminator::Jump(edge);
        self.blocks[middle].end_line = self.blocks[block].end_line;
        middle
    }
}
