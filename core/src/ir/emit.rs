//! Writes IR as expressions: `(a >> 8) & 0xff` appends two instructions to the current block.

use core::cell::{Cell, RefCell};
use core::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Shl, Shr, Sub};

use crate::ir::{Binary, Block, Builder, Compare, Convert, Function, Native, Op, Special, Type, Unary, Value, eval};

/// A function under construction, and the place in it where instructions go.
pub struct Emitter {
    function: RefCell<Function>,
    block: Cell<Block>,
    line: Cell<u32>,
}

impl Emitter {
    pub fn new(name: &str) -> Self {
        let function = Function::new(name);
        Self { block: Cell::new(function.entry()), line: Cell::new(0), function: RefCell::new(function) }
    }

    /// Lets `write` go on from the end of a block of a function that exists.
    pub fn edit(function: &mut Function, block: Block, write: impl FnOnce(&Self)) {
        let emit = Self::new("");
        core::mem::swap(function, &mut emit.function.borrow_mut());
        emit.move_to(block);
        emit.set_line(emit.function.borrow().blocks[block].end_line);
        write(&emit);
        *function = emit.finish();
    }

    pub fn finish(self) -> Function {
        self.function.into_inner()
    }

    /// Lends a builder at the current place. `build` must not use the emitter.
    pub fn build<T>(&self, build: impl FnOnce(&mut Builder<'_>) -> T) -> T {
        build(&mut Builder { function: &mut self.function.borrow_mut(), block: self.block(), line: self.line.get() })
    }

    pub fn block(&self) -> Block {
        self.block.get()
    }

    pub fn add_block(&self) -> Block {
        self.function.borrow_mut().add_block()
    }

    pub fn move_to(&self, block: Block) {
        self.block.set(block);
    }

    pub fn set_line(&self, line: u32) {
        self.line.set(line);
    }

    pub fn bits(&self, value: Value) -> Bits<'_> {
        Bits { emitter: self, value }
    }

    fn make(&self, make: impl FnOnce(&mut Builder<'_>) -> Value) -> Bits<'_> {
        self.bits(self.build(make))
    }

    pub fn push(&self, op: Op, ty: Type) -> Bits<'_> {
        self.make(|builder| builder.push(op, ty))
    }

    pub fn effect(&self, op: Op) {
        self.push(op, Type::Void);
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Bits<'_> {
        self.make(|builder| builder.constant(ty, bits))
    }

    /// A `b32` constant.
    pub fn word(&self, bits: u32) -> Bits<'_> {
        self.constant(Type::B32, bits.into())
    }

    pub fn special(&self, special: Special) -> Bits<'_> {
        self.make(|builder| builder.special(special))
    }

    pub fn jump(&self, target: Block) {
        self.build(|builder| builder.jump(target));
    }

    pub fn branch(&self, condition: Bits<'_>, if_true: Block, if_false: Block) {
        self.build(|builder| builder.branch(condition.value, if_true, if_false));
    }

    /// Makes what `body` emits run only if the condition holds.
    pub fn when<T>(&self, condition: Bits<'_>, body: impl FnOnce() -> T) -> T {
        let (inside, after) = (self.add_block(), self.add_block());
        self.branch(condition, inside, after);
        self.move_to(inside);
        let result = body();
        self.jump(after);
        self.move_to(after);
        result
    }

    /// Makes what `body` emits run again for as long as the condition that it gives holds.
    pub fn repeat<'e>(&'e self, body: impl FnOnce() -> Bits<'e>) {
        let (start, after) = (self.add_block(), self.add_block());
        self.jump(start);
        self.move_to(start);
        self.branch(body(), start, after);
        self.move_to(after);
    }
}

/// A value that can emit operations on itself. Operators are those of unsigned integers. Constants
/// fold at once, which keeps expansions with constant controls short.
#[derive(Clone, Copy)]
pub struct Bits<'e> {
    emitter: &'e Emitter,
    pub value: Value,
}

/// A value, or a literal that takes its width from another value.
pub trait IntoBits<'e>: Copy {
    fn beside(self, other: Bits<'e>) -> Bits<'e>;
}

impl<'e> IntoBits<'e> for Bits<'e> {
    fn beside(self, _: Bits<'e>) -> Bits<'e> {
        self
    }
}

impl<'e> IntoBits<'e> for u64 {
    fn beside(self, other: Bits<'e>) -> Bits<'e> {
        other.emitter.constant(other.ty(), self)
    }
}

impl<'e> IntoBits<'e> for f64 {
    fn beside(self, other: Bits<'e>) -> Bits<'e> {
        let bits = if other.ty() == Type::B32 { (self as f32).to_bits().into() } else { self.to_bits() };
        bits.beside(other)
    }
}

macro_rules! methods {
    ($family:ident: $($name:ident $op:ident),*) => {$(
        pub fn $name(self, other: impl IntoBits<'e>) -> Self {
            methods!(@$family self $op other)
        }
    )*};
    (@Binary $a:ident $op:ident $b:ident) => { $a.binary(Binary::$op, $b) };
    (@Compare $a:ident $op:ident $b:ident) => { $a.compare(Compare::$op, $b) };
    (@Swapped $a:ident $op:ident $b:ident) => { $b.beside($a).compare(Compare::$op, $a) };
}

impl<'e> Bits<'e> {
    methods!(Binary: sshr SShr, umin UMin, smin SMin, smax SMax, fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv);
    methods!(Compare: eq Eq, ne Ne, ult ULt, slt SLt, feq FEq, fne FNe, flt FLt, fle FLe);
    methods!(Swapped: sge SLe, fgt FLt, fge FLe);

    pub fn ty(self) -> Type {
        self.emitter.function.borrow().ty(self.value)
    }

    /// The width in bits.
    pub fn width(self) -> u64 {
        self.ty().bits().into()
    }

    /// What defines it.
    pub fn op(self) -> Op {
        self.emitter.function.borrow().op(self.value).clone()
    }

    pub fn as_constant(self) -> Option<u64> {
        self.emitter.function.borrow().as_constant(self.value)
    }

    /// A literal of the same width.
    pub fn like(self, literal: impl IntoBits<'e>) -> Self {
        literal.beside(self)
    }

    /// Another value of the same function.
    pub fn sibling(self, value: Value) -> Self {
        self.emitter.bits(value)
    }

    pub fn unary(self, op: Unary) -> Self {
        self.emitter.make(|builder| builder.unary(op, self.value))
    }

    pub fn binary(self, op: Binary, other: impl IntoBits<'e>) -> Self {
        let other = other.beside(self);
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => self.like(eval::binary(op, self.ty(), a, b)),
            _ => self.emitter.make(|builder| builder.binary(op, self.value, other.value)),
        }
    }

    pub fn compare(self, op: Compare, other: impl IntoBits<'e>) -> Self {
        let other = other.beside(self);
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => self.emitter.constant(Type::B1, eval::compare(op, self.ty(), a, b).into()),
            _ => self.emitter.make(|builder| builder.compare(op, self.value, other.value)),
        }
    }

    /// `if self { if_true } else { if_false }`.
    pub fn select(self, if_true: Self, if_false: impl IntoBits<'e>) -> Self {
        let if_false = if_false.beside(if_true);
        match self.as_constant() {
            Some(0) => if_false,
            Some(_) => if_true,
            None => self.emitter.make(|builder| builder.select(self.value, if_true.value, if_false.value)),
        }
    }

    /// `if condition { other } else { self }`.
    pub fn unless(self, condition: Self, other: impl IntoBits<'e>) -> Self {
        condition.select(other.beside(self), self)
    }

    pub fn convert(self, op: Convert, to: Type) -> Self {
        self.emitter.make(|builder| builder.convert(op, self.value, to))
    }

    /// Truncates, or extends with zeros.
    pub fn resize(self, to: Type) -> Self {
        self.extend(to, false)
    }

    /// Truncates, or extends as a signed or an unsigned number.
    pub fn extend(self, to: Type, signed: bool) -> Self {
        match self.as_constant() {
            Some(bits) => self.emitter.constant(to, if signed { self.ty().signed(bits) as u64 } else { bits }),
            None => self.emitter.make(|builder| builder.resize(self.value, to, signed)),
        }
    }

    /// Element `index` of a value that packs several of type `ty`, the lowest first.
    pub fn element(self, ty: Type, index: usize) -> Self {
        if index == 0 { self.resize(ty) } else { (self >> (index as u64 * u64::from(ty.bits()))).resize(ty) }
    }

    /// Packs elements into a value of type `ty`, the lowest first. There must be at least one.
    pub fn pack(elements: &[Self], ty: Type) -> Self {
        let higher = (1..).zip(&elements[1..]);
        higher
            .fold(elements[0].resize(ty), |packed, (index, next)| packed | (next.resize(ty) << (index * next.width())))
    }

    /// A constant with only the highest bit set.
    pub fn sign_mask(self) -> Self {
        self.like(1 << (self.width() - 1))
    }

    /// All ones if the highest bit is set, else zero.
    pub fn sign_fill(self) -> Self {
        self.sshr(self.width() - 1)
    }

    /// `self * b + c`, rounded once.
    pub fn fma(self, b: impl IntoBits<'e>, c: impl IntoBits<'e>) -> Self {
        let (b, c) = (b.beside(self), c.beside(self));
        self.emitter.make(|builder| builder.fma(self.value, b.value, c.value))
    }

    /// An operation that the backend has claimed, with this as its first operand.
    pub fn native(self, op: Native, others: &[Self]) -> Self {
        let operands = [self].iter().chain(others).map(|operand| operand.value).collect();
        self.emitter.push(Op::Native(op, operands), self.ty())
    }

    pub fn fneg(self) -> Self {
        self.unary(Unary::FNeg)
    }

    pub fn fabs(self) -> Self {
        self.unary(Unary::FAbs)
    }

    pub fn is_nan(self) -> Self {
        self.compare(Compare::FUnordered, self)
    }

    /// The float with the sign of another.
    pub fn with_sign_of(self, other: Self) -> Self {
        (self & !self.sign_mask()) | (other & self.sign_mask())
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident),*) => {$(
        impl<'e, T: IntoBits<'e>> $operator<T> for Bits<'e> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Shl shl Shl, Shr shr UShr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl Not for Bits<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u64::MAX
    }
}

impl Neg for Bits<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.like(0) - self
    }
}
