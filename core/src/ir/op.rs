//! Types and operations.
//!
//! A type is only a width, as PTX's registers are: the operation says whether the bits are an
//! integer or a float. Every pure operation is total, and `eval` defines all but the native ones.
//! Floats round to nearest even and keep denormals; which NaN comes out is not specified.

use alloc::vec::Vec;

use super::{Callee, Slot, Value, Variable};

/// Declares a plain enum with the words that the text form uses for it.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its word in the text form.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// The variant that a word names.
            pub fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.word() == word)
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.write_str(self.word())
            }
        }
    };
}

keywords! {
    /// The width of a value.
    Type {
        /// The type of an instruction with no result.
        Void = "void",
        B1 = "b1",
        B8 = "b8",
        B16 = "b16",
        B32 = "b32",
        B64 = "b64",
    }
}

impl Type {
    /// The width in bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Void => 0,
            Self::B1 => 1,
            Self::B8 => 8,
            Self::B16 => 16,
            Self::B32 => 32,
            Self::B64 => 64,
        }
    }

    /// The size in memory.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The type of a width.
    pub fn of_bits(bits: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|ty| ty.bits() == bits)
    }

    /// All ones.
    #[inline]
    pub const fn mask(self) -> u64 {
        match self {
            Self::B64 => u64::MAX,
            _ => (1 << self.bits()) - 1,
        }
    }

    /// Reads bits of this width as a signed number.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let spare = (64 - self.bits()) % 64;
        ((bits << spare) as i64) >> spare
    }
}

keywords! {
    /// One operand, and a result of its type. Float operations take `b32` and `b64`.
    Unary {
        LeadingZeros = "clz",
        CountOnes = "popcount",
        ReverseBits = "reverse",
        FNeg = "fneg",
        FAbs = "fabs",
        FSqrt = "fsqrt",
        FFloor = "ffloor",
        FCeil = "fceil",
        FTrunc = "ftrunc",
        FRoundEven = "fround",
    }
}

impl Unary {
    /// Whether the operand is a float.
    pub fn is_float(self) -> bool {
        self >= Self::FNeg
    }
}

keywords! {
    /// Two operands and a result, all of one type. `b1` takes only `and`, `or` and `xor`.
    Binary {
        And = "and",
        Or = "or",
        Xor = "xor",
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        UMulHigh = "umulhi",
        SMulHigh = "smulhi",
        /// Division by zero gives all ones.
        UDiv = "udiv",
        /// Division by zero gives all ones; overflow wraps.
        SDiv = "sdiv",
        /// The remainder by zero is the dividend.
        URem = "urem",
        /// The remainder by zero is the dividend.
        SRem = "srem",
        /// Shifts take an unsigned amount, and shift everything out if it is the width or more.
        Shl = "shl",
        UShr = "ushr",
        SShr = "sshr",
        UMin = "umin",
        UMax = "umax",
        SMin = "smin",
        SMax = "smax",
        FAdd = "fadd",
        FSub = "fsub",
        FMul = "fmul",
        FDiv = "fdiv",
        /// A NaN loses to a number, and -0 is less than +0.
        FMin = "fmin",
        /// A NaN loses to a number, and -0 is less than +0.
        FMax = "fmax",
    }
}

impl Binary {
    /// Whether the operands are floats.
    pub fn is_float(self) -> bool {
        self >= Self::FAdd
    }
}

keywords! {
    /// A comparison, giving `b1`. Swap the operands or negate the result for the others.
    Compare {
        Eq = "eq",
        Ne = "ne",
        ULt = "ult",
        ULe = "ule",
        SLt = "slt",
        SLe = "sle",
        /// This and the next three are false if either operand is a NaN.
        FEq = "feq",
        FNe = "fne",
        FLt = "flt",
        FLe = "fle",
        /// True if either operand is a NaN.
        FUnordered = "funordered",
    }
}

impl Compare {
    /// Whether the operands are floats.
    pub fn is_float(self) -> bool {
        self >= Self::FEq
    }
}

keywords! {
    /// A change of width or meaning. The float side is `b32` or `b64`, except where noted.
    Convert {
        ZeroExtend = "zext",
        SignExtend = "sext",
        Truncate = "trunc",
        /// From `b32` or `b64`.
        UnsignedToFloat = "utof",
        /// From `b32` or `b64`.
        SignedToFloat = "stof",
        /// To `b32` or `b64`, toward zero, saturating; a NaN gives 0.
        FloatToUnsigned = "ftou",
        /// To `b32` or `b64`, toward zero, saturating; a NaN gives 0.
        FloatToSigned = "ftos",
        /// `b16` (IEEE half) to `b32`, or `b32` to `b64`.
        FloatWiden = "fwiden",
        /// `b64` to `b32`, or `b32` to `b16` (IEEE half).
        FloatNarrow = "fnarrow",
    }
}

keywords! {
    /// A richer operation that some hardware has. A backend sees only those that it claims in
    /// [`Options::native`](super::Options::native). The operands have the result's type.
    Native {
        /// This and the next four approximate a function of a single, within the bound of PTX's
        /// `.approx`. They take subnormal operands and results as zeros of their sign.
        Exp2 = "exp2",
        Log2 = "log2",
        Reciprocal = "rcp",
        ReciprocalSqrt = "rsqrt",
        Sqrt = "sqrt",
        /// This and the next two take an IEEE half in `b16`, or a pair in `b32`.
        HalfAdd = "hadd",
        HalfMul = "hmul",
        HalfFma = "hfma",
        /// This and the next add the products of the bytes of two `b32` to a third, wrapping.
        Dot4Unsigned = "udot4",
        Dot4Signed = "sdot4",
    }
}

impl Native {
    /// How many operands it takes.
    pub fn arity(self) -> usize {
        match self {
            Self::Exp2 | Self::Log2 | Self::Reciprocal | Self::ReciprocalSqrt | Self::Sqrt => 1,
            Self::HalfAdd | Self::HalfMul => 2,
            Self::HalfFma | Self::Dot4Unsigned | Self::Dot4Signed => 3,
        }
    }

    /// Whether it works on halves.
    pub fn is_half(self) -> bool {
        matches!(self, Self::HalfAdd | Self::HalfMul | Self::HalfFma)
    }
}

keywords! {
    /// A `b32` that is fixed for a thread's whole life.
    Special {
        ThreadX = "tid.x",
        ThreadY = "tid.y",
        ThreadZ = "tid.z",
        BlockSizeX = "ntid.x",
        BlockSizeY = "ntid.y",
        BlockSizeZ = "ntid.z",
        BlockX = "ctaid.x",
        BlockY = "ctaid.y",
        BlockZ = "ctaid.z",
        GridSizeX = "nctaid.x",
        GridSizeY = "nctaid.y",
        GridSizeZ = "nctaid.z",
        Lane = "laneid",
        DynamicSharedBytes = "dynamic_shared_bytes",
    }
}

keywords! {
    /// Where an address points.
    Space {
        /// Device memory, constants included. Addresses are `b64`.
        Global = "global",
        /// The block's memory. Addresses are `b32` offsets.
        Shared = "shared",
        /// The thread's memory. Addresses are `b32` offsets.
        Local = "local",
        /// The launch's arguments, read-only. Addresses are `b32` offsets.
        Param = "param",
        /// Global, shared or local, told apart by window. Backends never see it.
        Generic = "generic",
    }
}

impl Space {
    /// The type of an address.
    pub fn address_type(self) -> Type {
        match self {
            Self::Global | Self::Generic => Type::B64,
            Self::Shared | Self::Local | Self::Param => Type::B32,
        }
    }

    /// The generic address of offset 0, for the two spaces that have a window. Each window is
    /// 4 GiB, so the offset is the low half. No processor accepts these as real addresses.
    pub fn window(self) -> Option<u64> {
        match self {
            Self::Shared => Some(0x7e00_0001_0000_0000),
            Self::Local => Some(0x7e00_0003_0000_0000),
            _ => None,
        }
    }
}

keywords! {
    /// How an access is ordered with other threads' (PTX ISA 9.1, chapter 8).
    Order {
        Weak = "weak",
        Volatile = "volatile",
        Relaxed = "relaxed",
        Acquire = "acquire",
        Release = "release",
        AcquireRelease = "acq_rel",
        /// For fences only.
        Sequential = "sc",
    }
}

keywords! {
    /// The threads that an ordering holds for.
    Scope {
        Block = "block",
        Device = "device",
        System = "system",
    }
}

keywords! {
    /// What an atomic stores, from the old value and its operand. It takes `b32` and `b64`.
    Atomic {
        Exchange = "exch",
        Add = "add",
        And = "and",
        Or = "or",
        Xor = "xor",
        UMin = "umin",
        UMax = "umax",
        SMin = "smin",
        SMax = "smax",
        /// `if old >= operand { 0 } else { old + 1 }`, unsigned.
        Increment = "inc",
        /// `if old == 0 || old > operand { operand } else { old - 1 }`, unsigned.
        Decrement = "dec",
        FAdd = "fadd",
        /// `FAdd` on `b32` that takes denormal operands and results as zero.
        FAddFlush = "fadd_ftz",
    }
}

keywords! {
    /// Why a kernel stops itself.
    Trap {
        Instruction = "trap",
        Assertion = "assertion",
        StackOverflow = "stack_overflow",
        BadJumpTarget = "bad_jump_target",
    }
}

/// A place in memory, aligned to the size of what is there, and how it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// Of the space's address type.
    pub address: Value,
    /// Added to the address, wrapping at its width.
    pub offset: i32,
    pub order: Order,
    pub scope: Scope,
}

impl Access {
    /// An access with no ordering.
    pub fn weak(space: Space, address: Value, offset: i32) -> Self {
        Self { space, address, offset, order: Order::Weak, scope: Scope::System }
    }
}

/// What defines a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Bits, zero above the type's width. A constant is in no block and usable everywhere.
    Const(u64),
    /// A block's parameter.
    Param,
    Special(Special),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    Compare(Compare, Value, Value),
    /// The second operand if the first is true, else the third.
    Select(Value, Value, Value),
    Convert(Convert, Value),
    Native(Native, Vec<Value>),
    /// The generic form of a global, shared or local address. Backends never see it.
    ToGeneric(Space, Value),
    /// The local address of a stack slot. Backends never see it.
    SlotAddress(Slot),
    /// Reads a variable, which is 0 until it is set.
    Get(Variable),
    Set(Variable, Value),
    Load(Access),
    Store(Access, Value),
    /// Gives the old value.
    Atomic(Atomic, Access, Value),
    /// Stores `new` if memory holds `expected`, and gives the old value. `b16` or wider.
    CompareSwap {
        access: Access,
        expected: Value,
        new: Value,
    },
    Fence(Order, Scope),
    /// Nanoseconds on a clock that never goes back, as `b64`.
    Clock,
    /// Waits for every thread of the block that has not exited, at whichever barrier.
    Barrier,
    /// Waits for the lanes of a `b32` mask that have not exited. They meet at any instruction of
    /// the same kind with the same mask; so do those of `Shuffle` and `Ballot`.
    WarpBarrier {
        members: Value,
    },
    /// The `b32` `value` of lane `lane % 32`; unspecified if that lane takes no part.
    Shuffle {
        members: Value,
        value: Value,
        lane: Value,
    },
    /// The mask of the lanes that take part with a true predicate.
    Ballot {
        members: Value,
        predicate: Value,
    },
    /// The mask of the lanes that run this instruction together.
    ActiveLanes,
    /// Passes the arguments to the callee's entry block. Results come back through memory whose
    /// address is an argument. Backends see it only if they ask for procedures.
    Call(Callee, Vec<Value>),
}

/// One match serves both `&Op` and `&mut Op`.
macro_rules! each_operand {
    ($op:expr, $visit:ident) => {
        match $op {
            Op::Const(_)
            | Op::Param
            | Op::Special(_)
            | Op::SlotAddress(_)
            | Op::Get(_)
            | Op::Fence(..)
            | Op::Clock
            | Op::Barrier
            | Op::ActiveLanes => {}
            Op::Unary(_, a)
            | Op::Convert(_, a)
            | Op::ToGeneric(_, a)
            | Op::Set(_, a)
            | Op::Load(Access { address: a, .. })
            | Op::WarpBarrier { members: a } => $visit(a),
            Op::Binary(_, a, b)
            | Op::Compare(_, a, b)
            | Op::Store(Access { address: a, .. }, b)
            | Op::Atomic(_, Access { address: a, .. }, b)
            | Op::Ballot { members: a, predicate: b } => [a, b].into_iter().for_each($visit),
            Op::Fma(a, b, c)
            | Op::Select(a, b, c)
            | Op::CompareSwap { access: Access { address: a, .. }, expected: b, new: c }
            | Op::Shuffle { members: a, value: b, lane: c } => [a, b, c].into_iter().for_each($visit),
            Op::Native(_, operands) | Op::Call(_, operands) => IntoIterator::into_iter(operands).for_each($visit),
        }
    };
}

impl Op {
    /// Visits the operands in order.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        let mut visit = |operand: &Value| visit(*operand);
        each_operand!(self, visit);
    }

    /// Replaces each operand.
    pub fn map_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        let mut visit = |operand: &mut Value| *operand = map(*operand);
        each_operand!(self, visit);
    }

    /// The memory that it touches.
    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(access)
            | Self::Store(access, _)
            | Self::Atomic(_, access, _)
            | Self::CompareSwap { access, .. } => Some(access),
            _ => None,
        }
    }

    /// The memory that it touches, to change.
    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Load(access)
            | Self::Store(access, _)
            | Self::Atomic(_, access, _)
            | Self::CompareSwap { access, .. } => Some(access),
            _ => None,
        }
    }

    /// Whether the result depends only on the operands, the thread and the launch.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::Const(_)
            | Self::Special(_)
            | Self::Unary(..)
            | Self::Binary(..)
            | Self::Fma(..)
            | Self::Compare(..)
            | Self::Select(..)
            | Self::Convert(..)
            | Self::Native(..)
            | Self::ToGeneric(..)
            | Self::SlotAddress(_) => true,
            Self::Load(access) => access.space == Space::Param,
            _ => false,
        }
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(&self) -> bool {
        match self {
            Self::Param | Self::Get(_) | Self::Clock | Self::ActiveLanes => false,
            Self::Load(access) => access.order != Order::Weak,
            _ => !self.is_pure(),
        }
    }

    /// The lanes that it waits for, if it is a warp operation.
    pub fn members(&self) -> Option<Value> {
        match *self {
            Self::WarpBarrier { members } | Self::Shuffle { members, .. } | Self::Ballot { members, .. } => {
                Some(members)
            }
            _ => None,
        }
    }
}
