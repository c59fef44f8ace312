//! Float formats, and conversions among them.

use super::Rounding;
use super::alternate::carry_ties_to_even;
use crate::ir::emit::Bits;
use crate::ir::{Compare, Convert, Op, Type};

/// How the bits of a float are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    BFloat,
    Single,
    Double,
}

impl Format {
    /// The format that the IR's operations take a value to have.
    pub fn of(value: Bits<'_>) -> Self {
        if value.ty() == Type::B64 { Self::Double } else { Self::Single }
    }

    pub fn storage(self) -> Type {
        match self {
            Self::Half | Self::BFloat => Type::B16,
            Self::Single => Type::B32,
            Self::Double => Type::B64,
        }
    }

    /// Whether the IR computes in it.
    pub fn is_native(self) -> bool {
        matches!(self, Self::Single | Self::Double)
    }

    /// The bits of infinity, which are also the mask of the exponent.
    pub fn infinity(self) -> u64 {
        match self {
            Self::Half => 0x7c00,
            Self::BFloat => 0x7f80,
            Self::Single => 0x7f80_0000,
            Self::Double => 0x7ff0_0000_0000_0000,
        }
    }

    /// The bits of 1.0.
    pub fn one(self) -> u64 {
        (self.infinity() >> 1) & self.infinity()
    }

    /// The bits of PTX's canonical NaN.
    pub fn nan(self) -> u64 {
        self.storage().mask() >> 1
    }

    /// Turns a subnormal into the zero of its sign.
    fn flush(self, x: Bits<'_>) -> Bits<'_> {
        x.unless((x & self.infinity()).eq(0), x & x.sign_mask())
    }

    /// The same number in the narrowest format that the IR computes in.
    fn to_native(self, x: Bits<'_>) -> Bits<'_> {
        match self {
            Self::Half => x.convert(Convert::FloatWiden, Type::B32),
            Self::BFloat => x.resize(Type::B32) << 16,
            Self::Single | Self::Double => x,
        }
    }

    /// One element of an operand, as a single or a double.
    pub fn unpack(self, operand: Bits<'_>, index: usize, flush: bool) -> Bits<'_> {
        let element = operand.element(self.storage(), index);
        self.to_native(if flush { self.flush(element) } else { element })
    }

    /// Rounds a single or a double to this format.
    pub fn round(self, x: Bits<'_>, rounding: Rounding) -> Bits<'_> {
        let nearest = match (Self::of(x), self) {
            (from, to) if from == to => return x,
            (_, Self::Double) => return x.convert(Convert::FloatWiden, Type::B64),
            (_, Self::Single) => x.convert(Convert::FloatNarrow, Type::B32),
            (Self::Double, _) => return self.round(Self::Single.round(x, Rounding::Odd), rounding),
            (_, Self::Half) => x.convert(Convert::FloatNarrow, Type::B16).unless(x.is_nan(), self.nan()),
            (_, Self::BFloat) => carry_ties_to_even(x, 16).element(Type::B16, 1).unless(x.is_nan(), self.nan()),
        };
        rounding.correct(nearest, || {
            x.fsub(if self.is_native() { Self::Double.round(nearest, rounding) } else { self.to_native(nearest) })
        })
    }

    /// Rounds an integer of any width to this format.
    pub fn round_integer(self, x: Bits<'_>, signed: bool, rounding: Rounding) -> Bits<'_> {
        let op = if signed { Convert::SignedToFloat } else { Convert::UnsignedToFloat };
        if x.ty() < Type::B32 {
            return self.round(x.extend(Type::B32, signed).convert(op, Type::B32), rounding);
        }
        if rounding == Rounding::Nearest && self.is_native() {
            return x.convert(op, self.storage());
        }
        if x.ty() == Type::B32 {
            return self.round(x.convert(op, Type::B64), rounding);
        }
        // Each half is a double exactly, so only their sum rounds.
        let high = (x & !0xffff_ffff).convert(op, Type::B64);
        let low = x.resize(Type::B32).convert(Convert::UnsignedToFloat, Type::B64);
        let sum = high.fadd(low);
        let first = if self == Self::Double { rounding } else { Rounding::Odd };
        self.round(first.correct(sum, || low.fsub(sum.fsub(high))), rounding)
    }
}

/// What modifiers do to a result.
#[derive(Clone, Copy, Default)]
pub struct Finish {
    /// `.ftz`.
    pub flush: bool,
    /// `.sat`.
    pub saturate: bool,
    /// `.relu`.
    pub relu: bool,
    /// `.satfinite`.
    pub finite: bool,
}

impl Finish {
    /// What `.sat` and `.relu` do to a single or a double.
    pub fn clamp(self, x: Bits<'_>) -> Bits<'_> {
        let x = if self.saturate { saturate(x) } else { x };
        if self.relu { x.unless(x.fle(0.0), 0.0) } else { x }
    }

    /// Makes a single or a double into a result of some format.
    pub fn apply(self, x: Bits<'_>, format: Format, rounding: Rounding) -> Bits<'_> {
        let x = format.round(self.clamp(x), rounding);
        let x = if self.finite { x.unless((x & !x.sign_mask()).eq(format.infinity()), x - 1) } else { x };
        if self.flush { format.flush(x) } else { x }
    }
}

/// Limits a float to a range, and leaves a NaN as it is.
pub fn clamp(x: Bits<'_>, low: f64, high: f64) -> Bits<'_> {
    let raised = x.unless(x.flt(low), low);
    raised.unless(raised.fgt(high), high)
}

/// Limits a float to the range from 0 to 1. A NaN gives +0.
fn saturate(x: Bits<'_>) -> Bits<'_> {
    let raised = x.fgt(0.0).select(x, 0.0);
    raised.flt(1.0).select(raised, 1.0)
}

/// Whether a float is the result of [`saturate`].
pub fn is_saturated(x: Bits<'_>) -> bool {
    let (zero, one) = (x.like(0.0).value, x.like(1.0).value);
    let Op::Select(below_one, raised, ceiling) = x.op() else { return false };
    let Op::Select(above_zero, source, floor) = x.sibling(raised).op() else { return false };
    (floor, ceiling) == (zero, one)
        && x.sibling(below_one).op() == Op::Compare(Compare::FLt, raised, one)
        && x.sibling(above_zero).op() == Op::Compare(Compare::FLt, zero, source)
}
