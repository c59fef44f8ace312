//! Arithmetic with directed rounding.
//!
//! Each operation takes the nearest result, finds on which side of it the exact one lies, and
//! moves by one place if that is the wrong side. An *error* here is a float with the sign of
//! `exact - nearest`; it is zero or a NaN if nothing was lost.

use super::Format;
use super::format::is_saturated;
use crate::ir::emit::Bits;
use crate::ir::{Convert, Type, Unary};

/// Which neighbour an inexact result becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
    /// The one whose last bit is set. Rounding that to a narrower format, in any way, gives what
    /// rounding the exact result would.
    Odd,
}

impl Rounding {
    /// Turns the nearest result into this rounding's.
    pub fn correct<'e>(self, nearest: Bits<'e>, error: impl FnOnce() -> Bits<'e>) -> Bits<'e> {
        let upward = || nearest.sign_fill() | 1;
        let toward_zero = |error: Bits<'e>| {
            let outward = error ^ (nearest.extend(error.ty(), true) & error.sign_mask());
            nearest.unless(outward.flt(0.0), nearest - 1)
        };
        match self {
            Self::Nearest => nearest,
            Self::Down => nearest.unless(error().flt(0.0), nearest - upward()),
            Self::Up => nearest.unless(error().fgt(0.0), nearest + upward()),
            Self::Zero => toward_zero(error()),
            Self::Odd => {
                let error = error();
                toward_zero(error) | error.fne(0.0).resize(nearest.ty())
            }
        }
    }

    /// The IR operation that rounds to a whole number in this way.
    pub fn to_whole(self) -> Unary {
        match self {
            Self::Nearest => Unary::FRoundEven,
            Self::Zero | Self::Odd => Unary::FTrunc,
            Self::Down => Unary::FFloor,
            Self::Up => Unary::FCeil,
        }
    }

    pub fn add<'e>(self, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
        if self == Self::Down {
            // Only this rounding makes `x - x` a negative zero.
            return Self::Up.add(a.fneg(), b.fneg()).fneg();
        }
        let sum = a.fadd(b);
        self.correct(sum, || sum_error(a, b, sum))
    }

    pub fn multiply<'e>(self, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
        if self.needs_double(a) {
            return Format::Single.round(widen(a).fmul(widen(b)), self);
        }
        let product = a.fmul(b);
        self.correct(product, || {
            let [a, b, product] = [a, b, product].map(Split::new);
            a.significand.fma(b.significand, product.over(a.exponent + b.exponent).fneg())
        })
    }

    pub fn divide<'e>(self, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
        if self.needs_double(a) {
            return Format::Single.round(widen(a).fdiv(widen(b)), self);
        }
        let quotient = a.fdiv(b);
        self.correct(quotient, || {
            let [a, b, quotient] = [a, b, quotient].map(Split::new);
            let remainder = quotient.over(a.exponent - b.exponent).fneg().fma(b.significand, a.significand);
            remainder.fmul(b.significand)
        })
    }

    pub fn square_root(self, a: Bits<'_>) -> Bits<'_> {
        if self.needs_double(a) {
            return Format::Single.round(widen(a).unary(Unary::FSqrt), self);
        }
        let root = a.unary(Unary::FSqrt);
        self.correct(root, || {
            let [a, root] = [a, root].map(Split::new);
            root.significand.fneg().fma(root.significand, a.over(root.exponent << 1))
        })
    }

    pub fn multiply_add<'e>(self, a: Bits<'e>, b: Bits<'e>, c: Bits<'e>) -> Bits<'e> {
        if self == Self::Down {
            return Self::Up.multiply_add(a, b.fneg(), c.fneg()).fneg();
        }
        let result = a.fma(b, c);
        self.correct(result, || match a.ty() {
            Type::B32 => single_fma_error(a, b, c, result),
            _ => double_fma_error(a, b, c, result),
        })
    }

    /// Whether to work in doubles. Their product, quotient or root of singles equals a single only
    /// if the exact one does.
    fn needs_double(self, operand: Bits<'_>) -> bool {
        self != Self::Nearest && operand.ty() == Type::B32
    }
}

fn widen(x: Bits<'_>) -> Bits<'_> {
    x.convert(Convert::FloatWiden, Type::B64)
}

/// Exactly `a + b - sum` (Dekker's algorithm). It is infinite if the sum overflowed.
fn sum_error<'e>(a: Bits<'e>, b: Bits<'e>, sum: Bits<'e>) -> Bits<'e> {
    let swap = a.fabs().flt(b.fabs());
    swap.select(a, b).fsub(sum.fsub(swap.select(b, a)))
}

fn single_fma_error<'e>(a: Bits<'e>, b: Bits<'e>, c: Bits<'e>, result: Bits<'e>) -> Bits<'e> {
    let (product, addend) = (widen(a).fmul(widen(b)), widen(c));
    let sum = product.fadd(addend);
    let error = sum.fsub(widen(result)).fadd(sum_error(product, addend, sum));
    if !is_saturated(a) {
        return error;
    }
    // Exponentials reduce their argument so, with constants for `b` and `c`: the test then folds,
    // and the doubles go. With `c` that large `c - result` is exact, and with a whole `b` the error
    // cannot underflow.
    let simple = b.fadd(b).fabs().fle(c.fabs()) & b.unary(Unary::FTrunc).feq(b);
    let sign = error.like(1.0).with_sign_of(error).unless(!error.fne(0.0), 0.0);
    simple.select(a.fma(b, c.fsub(result)), sign.convert(Convert::FloatNarrow, Type::B32))
}

/// Boldo and Muller's exact error of a fused multiply-add, on operands scaled so that nothing
/// overflows or underflows.
fn double_fma_error<'e>(a: Bits<'e>, b: Bits<'e>, c: Bits<'e>, result: Bits<'e>) -> Bits<'e> {
    let [a, b, c, result] = [a, b, c, result].map(Split::new);
    let exponent = a.exponent + b.exponent;
    let (a, b, c) = (a.significand, b.significand, c.over(exponent));
    let nearest = a.fma(b, c);
    let product = a.fmul(b);
    let product_error = a.fma(b, product.fneg());
    let low = c.fadd(product_error);
    let high = product.fadd(low);
    let residue = high.fsub(nearest).fadd(sum_error(product, low, high)).fadd(sum_error(c, product_error, low));
    nearest.fsub(result.over(exponent)).fadd(residue)
}

/// A double as `significand * 2^exponent`. The significand's size is from 1 to 2, unless the double
/// is zero or not finite: those are their own significand.
#[derive(Clone, Copy)]
struct Split<'e> {
    significand: Bits<'e>,
    exponent: Bits<'e>,
}

impl<'e> Split<'e> {
    const FRACTION_BITS: u64 = 52;
    const BIAS: u64 = 1023;
    /// A term this many binades from another can only break a tie, however far it really is.
    const REACH: u64 = 256;

    fn new(x: Bits<'e>) -> Self {
        let field = Format::Double.infinity();
        let subnormal = (x & field).eq(0);
        let normal = x.unless(subnormal, x.fmul((1u64 << Self::FRACTION_BITS) as f64));
        let bias = subnormal.select(x.like(Self::BIAS + Self::FRACTION_BITS), Self::BIAS);
        let ordinary = x.fne(0.0) & x.fabs().flt(f64::INFINITY);
        Self {
            significand: ordinary.select((normal & !field) | Format::Double.one(), x),
            exponent: ((normal & field) >> Self::FRACTION_BITS) - bias,
        }
    }

    /// The number divided by `2^exponent`, kept within [`Self::REACH`] binades of 1.
    fn over(self, exponent: Bits<'e>) -> Bits<'e> {
        let distance = (self.exponent - exponent).smax(Self::REACH.wrapping_neg()).smin(Self::REACH);
        self.significand.fmul((distance + Self::BIAS) << Self::FRACTION_BITS)
    }
}
