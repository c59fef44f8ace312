//! The `.approx` functions of singles, inside the error bounds of PTX ISA 9.1, 9.7.3.
//!
//! The polynomials interpolate at Chebyshev nodes. Their coefficients start with the constant.

use core::f64::consts::{FRAC_1_PI, LOG2_E};

use super::Format;
use super::format::clamp;
use crate::ir::emit::Bits;
use crate::ir::{Convert, Native, Type, Unary};

/// `2^x`, from 0 to 1. It is exact at both ends.
const EXP2: [f64; 7] =
    [1.0, core::f64::consts::LN_2, 0.24022721, 0.055496022, 0.0096521955, 0.0012692166, 0.00020817915];
/// `log2(1 + x) / x`, for `1 + x` from `sqrt(1/2)` to `sqrt(2)`.
const LOG2: [f64; 9] =
    [LOG2_E, -0.72134745, 0.48091075, -0.36069328, 0.28790325, -0.23916988, 0.21607822, -0.20586188, 0.12310968];
/// `sin(x) / x` and `cos(x)` by `x^2`, for a quarter turn either way.
const SINE: [f64; 5] = [1.0, -0.16666666, 0.0083332425, -0.0001982274, 2.6347564e-6];
const COSINE: [f64; 6] = [1.0, -0.5, 0.04166666, -0.0013888652, 2.477458e-5, -2.6297516e-7];

/// Pi as a sum of two positive singles, so that subtracting no half turns keeps the sign of a zero.
const PI_PARTS: [f32; 2] = [f32::from_bits(0x4049_0fda), 1.509958e-7];
/// Adding this rounds a small single to a whole number, which is then its low bits.
const ROUNDER: f64 = (3 << 22) as f64;
const FRACTION_BITS: u64 = 23;
const EXPONENT_BIAS: f64 = 127.0;

fn polynomial<'e, const N: usize>(x: Bits<'e>, coefficients: [f64; N]) -> Bits<'e> {
    let (&highest, lower) = (&coefficients[N - 1], &coefficients[..N - 1]);
    lower.iter().rfold(x.like(highest), |sum, &coefficient| sum.fma(x, coefficient))
}

/// `2^x`. With `flush`, no result is subnormal.
pub fn exp2(x: Bits<'_>, flush: bool) -> Bits<'_> {
    // The exponent fields of -127 and 128 are those of zero and infinity.
    let x = clamp(x, if flush { -127.0 } else { -160.0 }, 128.0);
    let whole = x.unary(Unary::FFloor);
    let significand = polynomial(x.fsub(whole), EXP2);
    let biased = whole.fadd(ROUNDER + EXPONENT_BIAS);
    if flush {
        return significand.fmul(biased << FRACTION_BITS);
    }
    let subnormal = whole.flt(-126.0);
    let raised = significand.fmul(biased.unless(subnormal, biased + 64) << FRACTION_BITS);
    raised.unless(subnormal, raised.fmul(libm::exp2(-64.0)))
}

/// `log2(x)`. With `flush`, a subnormal counts as zero.
pub fn log2(x: Bits<'_>, flush: bool) -> Bits<'_> {
    const SQRT_HALF: u64 = core::f32::consts::FRAC_1_SQRT_2.to_bits() as u64;
    let smallest = f64::from(f32::MIN_POSITIVE);
    let normal = if flush { x } else { x.unless(x.flt(smallest), x.fmul(f64::from(1 << FRACTION_BITS))) };
    let offset = normal - SQRT_HALF;
    let exponent = offset.sshr(FRACTION_BITS);
    let exponent = if flush { exponent } else { exponent.unless(x.flt(smallest), exponent - FRACTION_BITS) };
    let reduced = ((offset & ((1 << FRACTION_BITS) - 1)) + SQRT_HALF).fsub(1.0);
    let result = polynomial(reduced, LOG2).fma(reduced, exponent.convert(Convert::SignedToFloat, Type::B32));

    let special = x.unless(x.flt(0.0), Format::Single.nan()).unless(normal.fabs().flt(smallest), f64::NEG_INFINITY);
    (normal.fge(smallest) & normal.flt(f64::INFINITY)).select(result, special)
}

/// Takes whole half turns off an angle, and gives `function` of the rest with the sign that they flip.
fn by_half_turns<'e>(x: Bits<'e>, function: impl FnOnce(Bits<'e>) -> Bits<'e>) -> Bits<'e> {
    let shifted = x.fma(FRAC_1_PI, ROUNDER);
    let half_turns = shifted.fsub(ROUNDER);
    let rest = PI_PARTS.iter().fold(x, |rest, &part| half_turns.fma(f64::from(-part), rest));
    // The rest of a huge angle is beyond the polynomials' range.
    clamp(function(rest), -1.0, 1.0) ^ (shifted << 31)
}

pub fn sine(x: Bits<'_>) -> Bits<'_> {
    by_half_turns(x, |rest| rest.fmul(polynomial(rest.fmul(rest), SINE)))
}

pub fn cosine(x: Bits<'_>) -> Bits<'_> {
    by_half_turns(x, |rest| polynomial(rest.fmul(rest), COSINE))
}

pub fn hyperbolic_tangent(x: Bits<'_>) -> Bits<'_> {
    let size = x.fabs();
    let growth = exp2(size.fmul(2.0 * LOG2_E), true);
    let result = x.like(1.0).fsub(x.like(2.0).fdiv(growth.fadd(1.0)));
    // Near zero that difference cancels, and the function is nearly the identity.
    result.with_sign_of(x).unless(size.flt(1.0 / 128.0), x)
}

/// A backend's own approximation. It flushes, so without `flush` subnormals are scaled out of its way.
pub fn natively(op: Native, x: Bits<'_>, flush: bool) -> Bits<'_> {
    const SHIFT: f64 = 32.0;
    if flush {
        return x.native(op, &[]);
    }
    let smallest = f64::from(f32::MIN_POSITIVE);
    let tiny = if op == Native::Exp2 { x.flt(-126.0) } else { x.fabs().flt(smallest) };
    let power = |exponent: f64| x.like(1.0).unless(tiny, libm::exp2(exponent));
    let raised = || x.fmul(power(SHIFT)).native(op, &[]);
    let shift = || x.like(0.0).unless(tiny, SHIFT);
    match op {
        Native::Exp2 => x.fadd(shift()).native(op, &[]).fmul(power(-SHIFT)),
        Native::Log2 => raised().fsub(shift()),
        Native::Sqrt => raised().fmul(power(-SHIFT / 2.0)),
        Native::ReciprocalSqrt => raised().fmul(power(SHIFT / 2.0)),
        _ => {
            let scale = power(SHIFT).unless(x.fabs().fgt(1.0 / smallest), libm::exp2(-SHIFT));
            x.fmul(scale).native(op, &[]).fmul(scale)
        }
    }
}
