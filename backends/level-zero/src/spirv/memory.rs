//! Loads, stores, atomics and fences.
//!
//! SPIR-V's atomics take only 32 and 64 bits. A narrower one works on the aligned word around it.
//!
//! Every atomic is relaxed, with fences around it: Intel's compiler lets an atomic order only its own kind of memory.

use cutover_core::ir::{self, Atomic, Binary, Order};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, MemoryAccess, MemorySemantics, Op, Scope, StorageClass};

use super::code::Code;
use super::module::{Ty, Val};

/// A typed pointer, and how the memory is reached.
#[derive(Clone, Copy)]
pub struct Place {
    pub pointer: Val,
    pub order: Order,
    pub scope: Scope,
}

impl Place {
    pub fn new(pointer: Val, order: Order, scope: ir::Scope) -> Self {
        match pointer.ty.storage {
            Some(StorageClass::Function) => Self::weak(pointer),
            _ => Self { pointer, order, scope: scope_of(scope) },
        }
    }

    pub fn weak(pointer: Val) -> Self {
        Self { pointer, order: Order::Weak, scope: Scope::Invocation }
    }

    fn ty(self) -> Ty {
        self.pointer.ty.pointee()
    }

    fn is_narrow(self) -> bool {
        self.ty().bits() < 32
    }

    fn is_in(self, storage: StorageClass) -> bool {
        self.pointer.ty.storage == Some(storage)
    }

    /// Whether a load or a store need not be atomic. A volatile one may stop at a processor's own
    /// cache, which holds no shared memory.
    fn is_plain(self) -> bool {
        self.order == Order::Weak || self.order == Order::Volatile && self.is_in(StorageClass::Workgroup)
    }

    /// Whether the host may share it. Intel's compiler turns an atomic load or store into a read-modify-write, which
    /// some chips lack for the host's memory. So these are volatile, with a fence that gets them past the caches.
    fn may_be_the_hosts(self) -> bool {
        self.order != Order::Weak && self.scope == Scope::CrossDevice && self.is_in(StorageClass::CrossWorkgroup)
    }

    fn memory_operands(self) -> [Operand; 2] {
        let volatile = if self.order == Order::Weak { MemoryAccess::NONE } else { MemoryAccess::VOLATILE };
        [(MemoryAccess::ALIGNED | volatile).into(), (self.ty().bits() / 8).into()]
    }
}

pub fn scope_of(scope: ir::Scope) -> Scope {
    match scope {
        ir::Scope::Block => Scope::Workgroup,
        ir::Scope::Device => Scope::Device,
        ir::Scope::System => Scope::CrossDevice,
    }
}

impl Code<'_> {
    pub fn scope(&mut self, scope: Scope) -> Val {
        self.constant(Ty::I32, scope as u64)
    }

    /// PTX orders all memory, wherever the access itself is.
    pub fn semantics(&mut self, order: Order) -> Val {
        let ordering = match order {
            Order::Weak | Order::Volatile | Order::Relaxed => return self.constant(Ty::I32, 0),
            Order::Acquire => MemorySemantics::ACQUIRE,
            Order::Release => MemorySemantics::RELEASE,
            Order::AcquireRelease => MemorySemantics::ACQUIRE_RELEASE,
            Order::Sequential => MemorySemantics::SEQUENTIALLY_CONSISTENT,
        };
        let memory = MemorySemantics::WORKGROUP_MEMORY | MemorySemantics::CROSS_WORKGROUP_MEMORY;
        self.constant(Ty::I32, (ordering | memory).bits().into())
    }

    pub fn fence(&mut self, order: Order, scope: Scope) {
        let operands = [self.scope(scope), self.semantics(order)];
        self.effect(Op::MemoryBarrier, operands);
    }

    /// Puts an access between the fences that its order needs.
    pub fn ordered<T>(&mut self, place: Place, access: impl FnOnce(&mut Self) -> T) -> T {
        let (before, after) = match place.order {
            Order::Weak | Order::Volatile | Order::Relaxed => (None, None),
            Order::Acquire => (None, Some(Order::Acquire)),
            Order::Release => (Some(Order::Release), None),
            Order::AcquireRelease => (Some(Order::Release), Some(Order::Acquire)),
            Order::Sequential => (Some(Order::Sequential), Some(Order::Sequential)),
        };
        before.inspect(|&order| self.fence(order, place.scope));
        let result = access(self);
        after.inspect(|&order| self.fence(order, place.scope));
        result
    }

    /// A pointer to the byte at an address in device memory.
    pub fn global(&mut self, address: Val) -> Val {
        self.value(Op::ConvertUToPtr, Ty::I8.pointer(StorageClass::CrossWorkgroup), [address])
    }

    /// A pointer to the same place with another type.
    pub fn retype(&mut self, pointer: Val, pointee: Ty) -> Val {
        self.cast(pointer, Ty { data: pointee.data, ..pointer.ty })
    }

    /// A pointer so many elements further on. The count is signed.
    pub fn advance(&mut self, pointer: Val, count: Val) -> Val {
        if count.constant == Some(0) { pointer } else { self.op(Op::PtrAccessChain, pointer, count) }
    }

    /// The operands that every atomic instruction starts with.
    fn atomic_operands(&mut self, place: Place) -> impl Iterator<Item = Val> + use<> {
        if place.ty().bits() == 64 {
            self.module.require(Capability::Int64Atomics);
        }
        let scope = if place.is_in(StorageClass::Workgroup) { Scope::Workgroup } else { place.scope };
        [place.pointer, self.scope(scope), self.semantics(Order::Relaxed)].into_iter()
    }

    fn native_atomic(&mut self, op: Op, place: Place, operands: &[Val]) -> Val {
        let operands = self.atomic_operands(place).chain(operands.iter().copied());
        self.value(op, place.ty(), operands)
    }

    /// The word around a narrow place, and the number of bits below it there.
    fn enclosing_word(&mut self, place: Place) -> (Place, Val) {
        let bytes = self.retype(place.pointer, Ty::I8);
        let address = self.value(Op::ConvertPtrToU, Ty::I64, [bytes]);
        let address = self.resize(address, Ty::I32);
        let excess = self.op_constant(Op::BitwiseAnd, address, 3);
        let back = self.value(Op::SNegate, Ty::I32, [excess]);
        let start = self.advance(bytes, back);
        (Place { pointer: self.retype(start, Ty::I32), ..place }, self.op_constant(Op::IMul, excess, 8))
    }

    fn field(&mut self, word: Val, shift: Val, ty: Ty) -> Val {
        let lowered = self.op(Op::ShiftRightLogical, word, shift);
        self.resize(lowered, ty)
    }

    pub fn load(&mut self, place: Place) -> Val {
        if place.may_be_the_hosts() {
            self.fence(Order::Acquire, place.scope);
        }
        if place.is_plain() || place.may_be_the_hosts() {
            return self.value(Op::Load, place.ty(), [place.pointer.into()].into_iter().chain(place.memory_operands()));
        }
        if !place.is_narrow() {
            return self.native_atomic(Op::AtomicLoad, place, &[]);
        }
        let (word, shift) = self.enclosing_word(place);
        let word = self.load(word);
        self.field(word, shift, place.ty())
    }

    pub fn store(&mut self, place: Place, value: Val) {
        // A narrow store must leave its neighbours alone, as the host may be writing them.
        if !place.is_plain() && !place.is_narrow() && !place.may_be_the_hosts() {
            let operands = self.atomic_operands(place).chain([value]);
            return self.effect(Op::AtomicStore, operands);
        }
        self.effect(Op::Store, [place.pointer.into(), value.into()].into_iter().chain(place.memory_operands()));
        if place.may_be_the_hosts() {
            self.fence(Order::Release, place.scope);
        }
    }

    /// Writes [`ir::Op::CompareSwap`].
    pub fn compare_swap(&mut self, place: Place, expected: Val, new: Val) -> Val {
        if !place.is_narrow() && !place.is_in(StorageClass::Function) {
            let if_unequal = self.semantics(Order::Relaxed);
            return self.native_atomic(Op::AtomicCompareExchange, place, &[if_unequal, new, expected]);
        }
        self.update(place, |code, old| {
            let is_expected = code.test(Op::IEqual, old, expected);
            code.select(is_expected, new, old)
        })
    }

    /// Stores a function of the old value atomically, and gives the old value.
    fn update(&mut self, place: Place, change: impl FnOnce(&mut Self, Val) -> Val) -> Val {
        if place.is_in(StorageClass::Function) {
            let old = self.load(place);
            let new = change(self, old);
            self.store(place, new);
            return old;
        }
        if !place.is_narrow() {
            return self.swap_until_unchanged(place, change);
        }
        let (word, shift) = self.enclosing_word(place);
        let old_word = self.swap_until_unchanged(word, |code, old_word| {
            let old = code.field(old_word, shift, place.ty());
            let new = change(code, old);
            let flips = code.op(Op::BitwiseXor, old, new);
            let flips = code.resize(flips, Ty::I32);
            let flips = code.op(Op::ShiftLeftLogical, flips, shift);
            code.op(Op::BitwiseXor, old_word, flips)
        });
        self.field(old_word, shift, place.ty())
    }

    /// Some lane succeeds in every round, so this ends on lock-step hardware too.
    fn swap_until_unchanged(&mut self, place: Place, change: impl FnOnce(&mut Self, Val) -> Val) -> Val {
        let first = self.load(Place { order: Order::Relaxed, ..place });
        self.repeat(first, |code, expected| {
            let new = change(code, expected);
            let is_idle = code.test(Op::IEqual, new, expected);
            // Adding zero is common, and would else fight the threads that add more.
            let found = code.either(is_idle, |code, is_idle| match place.order {
                Order::Relaxed if is_idle => expected,
                _ => code.compare_swap(place, expected, new),
            });
            (found, code.test(Op::IEqual, found, expected))
        })
    }

    /// Writes [`ir::Op::Atomic`].
    pub fn atomic(&mut self, kind: Atomic, place: Place, operand: Val) -> Val {
        let op = match kind {
            _ if place.is_in(StorageClass::Function) => None,
            Atomic::Exchange => Some(Op::AtomicExchange),
            Atomic::Add => Some(Op::AtomicIAdd),
            Atomic::And => Some(Op::AtomicAnd),
            Atomic::Or => Some(Op::AtomicOr),
            Atomic::Xor => Some(Op::AtomicXor),
            Atomic::UMin => Some(Op::AtomicUMin),
            Atomic::UMax => Some(Op::AtomicUMax),
            Atomic::SMin => Some(Op::AtomicSMin),
            Atomic::SMax => Some(Op::AtomicSMax),
            Atomic::Increment | Atomic::Decrement => None,
            Atomic::FAdd | Atomic::FAddFlush => return self.atomic_float_add(kind, place, operand),
        };
        match op {
            Some(op) => self.native_atomic(op, place, &[operand]),
            None => self.update(place, |code, old| code.updated(kind, old, operand)),
        }
    }

    /// Nothing says what the hardware's addition does with denormals. It serves for an operand so
    /// large that a denormal neither changes the sum nor comes of it, and a loop does for the rest.
    fn atomic_float_add(&mut self, kind: Atomic, place: Place, operand: Val) -> Val {
        let (capability, digits) = match operand.ty.bits() {
            32 => (Capability::AtomicFloat32AddEXT, f32::MANTISSA_DIGITS),
            _ => (Capability::AtomicFloat64AddEXT, f64::MANTISSA_DIGITS),
        };
        self.module.require(capability);
        let doubled = self.op_constant(Op::ShiftLeftLogical, operand, 1);
        let exponent = self.op_constant(Op::ShiftRightLogical, doubled, digits.into());
        let is_large = self.test_constant(Op::UGreaterThan, exponent, (digits + 2).into());
        self.either(is_large, |code, is_large| {
            if !is_large {
                return code.update(place, |code, old| code.updated(kind, old, operand));
            }
            let operand = code.as_float(operand);
            let place = Place { pointer: code.retype(place.pointer, operand.ty), ..place };
            let old = code.native_atomic(Op::AtomicFAddEXT, place, &[operand]);
            code.as_bits(old)
        })
    }

    /// What an atomic leaves in memory.
    fn updated(&mut self, kind: Atomic, old: Val, operand: Val) -> Val {
        let (kind, old, operand) = match kind {
            Atomic::Exchange => return operand,
            Atomic::Increment => {
                let wraps = self.test(Op::UGreaterThanEqual, old, operand);
                let next = self.op_constant(Op::IAdd, old, 1);
                return self.select_constant(wraps, 0, next);
            }
            // Zero wraps to the largest number, so the minimum covers both ends.
            Atomic::Decrement => (Binary::UMin, self.op_constant(Op::ISub, old, 1), operand),
            Atomic::FAddFlush => {
                let [old, operand] = [old, operand].map(|single| self.flush(single));
                let sum = self.updated(Atomic::FAdd, old, operand);
                return self.flush(sum);
            }
            _ => (Binary::from_word(kind.word()).expect("the others are named after their arithmetic"), old, operand),
        };
        let new = self.binary(kind, old, operand);
        self.as_bits(new)
    }

    /// The bits of a single, with a denormal made a zero of its sign.
    fn flush(&mut self, single: Val) -> Val {
        let exponent = self.op_constant(Op::BitwiseAnd, single, f32::INFINITY.to_bits().into());
        let is_tiny = self.test_constant(Op::IEqual, exponent, 0);
        let sign = self.op_constant(Op::BitwiseAnd, single, (-0f32).to_bits().into());
        self.select(is_tiny, sign, single)
    }
}
