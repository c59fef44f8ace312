//! Recovers from integer arithmetic the shape of addresses, so that a compiler can see which
//! accesses are neighbours. Each address is split into a part that is known here and a *rest*, which
//! the code computes. The split is exact, so a poor choice costs only speed.

use cranelift_entity::{EntitySet, SecondaryMap};
use cutover_core::ir::{Binary, Block, Function, Op, Space, Special, Type, Value};

/// The known part of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// A `b64` that dominates it, such as the start of an array in global memory.
    Base(Value),
    /// A multiple of `tid.x`, wrapping, in an address of shared memory.
    Stride(u32),
}

/// The known parts of the values that a function's addresses come from.
pub struct Addresses<'f> {
    function: &'f Function,
    /// What each block parameter is given.
    incoming: SecondaryMap<Value, Vec<Value>>,
    /// The `b64`s that may be an address from memory or from a caller, moved or not.
    loaded: EntitySet<Value>,
    parts: SecondaryMap<Value, Option<Part>>,
}

impl<'f> Addresses<'f> {
    /// `order` has the reachable blocks, each after those that dominate it.
    pub fn new(function: &'f Function, order: &[Block]) -> Self {
        let blocks = order.iter().map(|&block| &function.blocks[block]);
        let values: Vec<Value> =
            blocks.clone().flat_map(|block| block.params.iter().chain(&block.body)).copied().collect();
        let mut found =
            Self { function, incoming: SecondaryMap::new(), loaded: EntitySet::new(), parts: SecondaryMap::new() };
        for edge in blocks.flat_map(|block| block.end.edges()) {
            let params = &function.blocks[edge.target].params;
            params.iter().zip(&edge.arguments).for_each(|(&param, &argument)| found.incoming[param].push(argument));
        }
        found.find_loaded(&values);
        found.find_bases(&values);
        found.find_strides(&values);
        found
    }

    /// The known part of a value, if it has one.
    pub fn part(&self, value: Value) -> Option<Part> {
        self.parts[value]
    }

    /// The terms of a sum, with the one that is more like an address first.
    pub fn terms(&self, a: Value, b: Value) -> [Value; 2] {
        if self.loaded.contains(b) && !self.loaded.contains(a) { [b, a] } else { [a, b] }
    }

    fn find_loaded(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|&&value| self.function.ty(value) == Type::B64) {
            let is_loaded = match *self.function.op(value) {
                Op::Load(_) => true,
                Op::Binary(Binary::Add, a, b) | Op::Select(_, a, b) => {
                    self.loaded.contains(a) || self.loaded.contains(b)
                }
                Op::Param => self.incoming[value].first().is_none_or(|&first| self.loaded.contains(first)),
                _ => false,
            };
            if is_loaded {
                self.loaded.insert(value);
            }
        }
    }

    /// Those of `values` that the addresses in a space come from, by some steps.
    fn sources(&self, values: &[Value], space: Space, steps: impl Fn(Value) -> Vec<Value>) -> Vec<Value> {
        let accesses = values.iter().filter_map(|&value| self.function.op(value).access());
        let mut pending: Vec<Value> =
            accesses.filter(|access| access.space == space).map(|access| access.address).collect();
        let mut reached = EntitySet::new();
        while let Some(value) = pending.pop() {
            if reached.insert(value) {
                pending.extend(steps(value));
            }
        }
        values.iter().copied().filter(|&value| reached.contains(value)).collect()
    }

    /// The values that must all have one base for a value to have it too.
    fn origins(&self, value: Value) -> Vec<Value> {
        match *self.function.op(value) {
            Op::Binary(Binary::Add, a, b) => vec![self.terms(a, b)[0]],
            _ => self.incoming[value].clone(),
        }
    }

    /// Assumes that a loop keeps the base that it starts with, until it is seen not to.
    fn find_bases(&mut self, values: &[Value]) {
        let pointers = self.sources(values, Space::Global, |value| self.origins(value));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &value in &pointers {
                let (own, from) = (Some(Part::Base(value)), self.origins(value));
                let mut bases = from.iter().filter_map(|&from| self.parts[from]);
                let first = bases.next();
                let is_a_base = self.parts[value] == own
                    || from.iter().any(|&from| self.function.as_constant(from).is_some())
                    || first.is_none_or(|first| bases.any(|other| other != first));
                let part = if is_a_base { own } else { first };
                changed |= std::mem::replace(&mut self.parts[value], part) != part;
            }
        }
    }

    fn find_strides(&mut self, values: &[Value]) {
        let operands = |value| match *self.function.op(value) {
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl, a, b) => vec![a, b],
            _ => Vec::new(),
        };
        for value in self.sources(values, Space::Shared, operands) {
            let of = |operand| if let Some(Part::Stride(stride)) = self.parts[operand] { stride } else { 0 };
            let constant = |operand| self.function.as_constant(operand).map(|bits| bits as u32);
            let stride = match *self.function.op(value) {
                Op::Special(Special::ThreadX) => 1,
                Op::Binary(Binary::Add, a, b) => of(a).wrapping_add(of(b)),
                Op::Binary(Binary::Sub, a, b) => of(a).wrapping_sub(of(b)),
                Op::Binary(Binary::Mul, a, b) => of(a).wrapping_mul(constant(b).unwrap_or(0)),
                Op::Binary(Binary::Shl, a, b) => constant(b).and_then(|by| of(a).checked_shl(by)).unwrap_or(0),
                _ => 0,
            };
            self.parts[value] = (stride != 0).then_some(Part::Stride(stride));
        }
    }
}
