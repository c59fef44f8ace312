//! The three instructions around the Newton iteration with which compilers divide.
//!
//! AMD's pseudocode cannot be followed to the letter, as the sequence that it is for would then not divide: it scales a
//! huge denominator up, undoes a scaling by 2^64 with 2^32, and looks for overflow in the denominator. This does what
//! makes the sequence round correctly, which the tests check against the host's division.

use super::float::ldexp;
use crate::isa::number::{Float, Type};

/// The power of two by which operands are scaled.
fn step<F: Float>() -> i32 {
    if F::TYPE == Type::F64 { 128 } else { 64 }
}

/// Scales `value`, which is one of the other two, so that the iteration meets no denormal. The flag says whether the
/// quotient is scaled as a result.
pub(super) fn scale<F: Float>(value: F, denominator: F, numerator: F) -> (F, bool) {
    if numerator.magnitude() == 0 || denominator.magnitude() == 0 {
        return (F::round(f64::NAN), false);
    }
    let is_tiny = |quotient: f64| F::round(quotient).biased_exponent() == 0;
    let (tiny_reciprocal, tiny_quotient) =
        (is_tiny(denominator.get().recip()), is_tiny(numerator.get() / denominator.get()));
    let huge_quotient = numerator.biased_exponent() - denominator.biased_exponent() >= (F::BIAS + 1) / 4 * 3;
    let (numerator_steps, denominator_steps) = match () {
        () if huge_quotient => (0, 1),
        () if denominator.biased_exponent() == 0 => (1, 1),
        () if tiny_reciprocal && tiny_quotient => (0, -1),
        () if tiny_reciprocal => (-1, -1),
        () if tiny_quotient => (1, 0),
        () if numerator.biased_exponent() <= F::FRACTION_BITS as i32 + 1 => (1, 1),
        () => (0, 0),
    };
    let steps = if value.bits() == denominator.bits() { denominator_steps } else { numerator_steps };
    (ldexp(value, steps * step::<F>()), numerator_steps != denominator_steps)
}

/// The last step of the iteration. A `scaled` quotient is brought back, with one rounding in all.
pub(super) fn fma_and_unscale<F: Float>(a: F, b: F, quotient: F, scaled: bool) -> F {
    let sum = a.fma(b, quotient);
    if !scaled {
        return sum;
    } else if quotient.biased_exponent() > F::BIAS {
        return ldexp(sum, step::<F>());
    }
    let result = ldexp(sum, -step::<F>());
    // If the sum is halfway between two denormals, what its own rounding lost decides between them.
    let dropped = sum.get() - ldexp(result, step::<F>()).get();
    let is_tie = dropped.abs() == ldexp(F::of_bits(1), step::<F>() - 1).get();
    let lost = a.get().mul_add(b.get(), quotient.get() - sum.get());
    if is_tie && lost != 0.0 && (lost < 0.0) == (dropped < 0.0) {
        return ldexp(F::round(sum.get() + dropped), -step::<F>());
    }
    result
}

/// Gives the `quotient` its sign, or replaces it where the iteration does not work.
pub(super) fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let (top, bottom) = (numerator.magnitude(), denominator.magnitude());
    let underflow = -F::BIAS - F::FRACTION_BITS as i32;
    let magnitude = match () {
        () if numerator.nan() => return numerator.quieted(),
        () if denominator.nan() => return denominator.quieted(),
        () if top == bottom && (top == 0 || top == F::INFINITY) => return F::of_bits(F::SIGN | F::INFINITY).quieted(),
        () if bottom == 0 || top == F::INFINITY => F::INFINITY,
        () if top == 0 || bottom == F::INFINITY => 0,
        () if F::TYPE != Type::F16 && numerator.biased_exponent() - denominator.biased_exponent() < underflow => 0,
        () => quotient.magnitude().min(F::INFINITY),
    };
    F::of_bits((numerator.bits() ^ denominator.bits()) & F::SIGN | magnitude)
}
