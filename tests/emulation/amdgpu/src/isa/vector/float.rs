//! What a lane computes from floats.
//!
//! Where hardware approximates, this gives the nearest float or its neighbour.

use std::f64::consts::TAU;

use super::division;
use super::operation::{Operation, op};
use crate::isa::number::{F16, Float, Halves, Lane, Type, extreme, power_of_two};

/// `name` has no `v_`.
pub(super) fn named(name: &str) -> Option<Operation> {
    // Conversions to integers saturate and make a NaN zero, as Rust's do.
    Some(match name {
        "cvt_f16_f32" => op(convert::<f32, F16>),
        "cvt_f32_f16" => op(convert::<F16, f32>),
        "cvt_f32_f64" => op(convert::<f64, f32>),
        "cvt_f64_f32" => op(convert::<f32, f64>),
        "cvt_f16_i16" => op(|a: i16| F16::round(a.into())),
        "cvt_f16_u16" => op(|a: u16| F16::round(a.into())),
        "cvt_f32_i32" => op(|a: i32| a as f32),
        "cvt_f32_u32" => op(|a: u32| a as f32),
        "cvt_f64_i32" => op(|a: i32| f64::from(a)),
        "cvt_f64_u32" => op(|a: u32| f64::from(a)),
        "cvt_f32_ubyte0" | "cvt_f32_ubyte1" | "cvt_f32_ubyte2" | "cvt_f32_ubyte3" => {
            let byte: u32 = name.trim_start_matches("cvt_f32_ubyte").parse().ok()?;
            op(move |a: u32| f32::from((a >> (8 * byte)) as u8))
        }
        "cvt_i16_f16" => op(|a: F16| a.get() as i16),
        "cvt_u16_f16" => op(|a: F16| a.get() as u16),
        "cvt_i32_f32" => op(|a: f32| a as i32),
        "cvt_u32_f32" => op(|a: f32| a as u32),
        "cvt_i32_f64" => op(|a: f64| a as i32),
        "cvt_u32_f64" => op(|a: f64| a as u32),
        "cvt_floor_i32_f32" | "cvt_flr_i32_f32" => op(|a: f32| a.floor() as i32),
        "cvt_nearest_i32_f32" | "cvt_rpi_i32_f32" => op(|a: f32| (a + 0.5).floor() as i32),
        "cvt_pk_rtz_f16_f32" | "cvt_pkrtz_f16_f32" => {
            op(|a: f32, b: f32| Halves([a, b].map(|single| F16::toward_zero(single.into()))))
        }
        "pack_b32_f16" => op(|a: F16, b: F16| Halves([a, b])),
        "dot2_f32_f16" | "dot2acc_f32_f16" | "dot2c_f32_f16" => op(|Halves(a), Halves(b), c: f32| {
            a.into_iter().zip(b).fold(c, |sum, (a, b)| sum + (a.get() * b.get()) as f32)
        }),
        "mul_dx9_zero_f32" | "mul_legacy_f32" => op(|a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        "ldexp_f16" => op(|a: F16, exponent: i16| ldexp(a, exponent.into())),
        "frexp_exp_i16_f16" => op(|a: F16| frexp(a).1 as i16),
        "class_f16" => op(|a: F16, classes: u16| is_in_class(a, classes.into())),
        _ => match name.rsplit_once('_')? {
            (stem, "f16") => of_any_width::<F16>(stem)?,
            (stem, "f32") => of_any_width::<f32>(stem)?,
            (stem, "f64") => of_any_width::<f64>(stem)?,
            _ => return None,
        },
    })
}

fn of_any_width<F: Float>(stem: &str) -> Option<Operation> {
    let (min, max) = (|a, b| extreme::<F>(a, b, false), |a, b| extreme::<F>(a, b, true));
    Some(match stem {
        "add" => op(|a: F, b: F| F::round(a.get() + b.get())),
        "sub" => op(|a: F, b: F| F::round(a.get() - b.get())),
        "subrev" => op(|a: F, b: F| F::round(b.get() - a.get())),
        "mul" => op(|a: F, b: F| F::round(a.get() * b.get())),
        "fma" | "fmac" | "fmamk" | "fmaak" | "fma_legacy" => op(F::fma),
        "min" => op(min),
        "max" => op(max),
        "min3" => op(move |a: F, b: F, c: F| min(min(a, b), c)),
        "max3" => op(move |a: F, b: F, c: F| max(max(a, b), c)),
        "minmax" => op(move |a: F, b: F, c: F| max(min(a, b), c)),
        "maxmin" => op(move |a: F, b: F, c: F| min(max(a, b), c)),
        "med3" => op(move |a: F, b: F, c: F| match max(max(a, b), c).get() {
            _ if a.nan() || b.nan() || c.nan() => min(min(a, b), c),
            largest if largest == a.get() => max(b, c),
            largest if largest == b.get() => max(a, c),
            _ => max(a, b),
        }),
        "floor" => op(|a: F| F::round(a.get().floor())),
        "ceil" => op(|a: F| F::round(a.get().ceil())),
        "trunc" => op(|a: F| F::round(a.get().trunc())),
        "rndne" => op(|a: F| F::round(a.get().round_ties_even())),
        // The fraction of a tiny negative number stays below 1.
        "fract" => op(|a: F| {
            let fraction = F::round(a.get() - a.get().floor());
            if fraction.get() == 1.0 { F::of_bits(fraction.bits() - 1) } else { fraction }
        }),
        "ldexp" => op(ldexp::<F>),
        "frexp_mant" => op(|a: F| frexp(a).0),
        "frexp_exp_i32" => op(|a: F| frexp(a).1),
        "class" => op(is_in_class::<F>),
        "rcp" | "rcp_iflag" => approximation::<F>(f64::recip),
        "sqrt" => approximation::<F>(f64::sqrt),
        "rsq" => approximation::<F>(|a| a.sqrt().recip()),
        "exp" => approximation::<F>(f64::exp2),
        "log" => approximation::<F>(f64::log2),
        // The angle is in turns.
        "sin" => op(|a: F| F::round((a.get() % 1.0 * TAU).sin())),
        "cos" => op(|a: F| F::round((a.get() % 1.0 * TAU).cos())),
        "div_scale" => op(division::scale::<F>),
        "div_fmas" => op(division::fma_and_unscale::<F>),
        "div_fixup" | "div_fixup_legacy" => op(division::fix_up::<F>),
        _ => return None,
    })
}

/// Those of singles flush denormal operands and results, whatever the mode is.
fn approximation<F: Float>(function: fn(f64) -> f64) -> Operation {
    let flush = |a: F| if F::TYPE == Type::F32 { a.flushed() } else { a };
    op(move |a: F| flush(F::round(function(flush(a).get()))))
}

fn convert<From: Float, To: Float>(a: From) -> To {
    To::round(a.get())
}

/// `a` times a power of two, rounded once.
pub(super) fn ldexp<F: Float>(a: F, exponent: i32) -> F {
    let (fraction, own) = frexp(a);
    // The first factor leaves a normal double, so only the second can round.
    let total = own.saturating_add(exponent).clamp(-2000, 2000);
    F::round(fraction.get() * power_of_two(total / 2) * power_of_two(total - total / 2))
}

/// A fraction of at least a half, and a power of two. Zeros, infinities and NaNs stay as they are.
fn frexp<F: Float>(a: F) -> (F, i32) {
    let value = a.get();
    if value == 0.0 || !value.is_finite() {
        return (a, 0);
    }
    let boost = if value.is_normal() { 0 } else { 64 };
    let normal = value * power_of_two(boost);
    let fraction = f64::from_bits(normal.bits() & !f64::INFINITY.bits() | 0.5_f64.bits());
    (F::round(fraction), normal.biased_exponent() - 1022 - boost)
}

/// From bit 0, `classes` has signalling and quiet NaNs, and then the numbers in order, from minus to plus infinity.
fn is_in_class<F: Float>(a: F, classes: u32) -> bool {
    let distance_from_zero = match a.magnitude() {
        0 => 0,
        magnitude if magnitude == F::INFINITY => 3,
        _ => 1 + u32::from(a.biased_exponent() != 0),
    };
    let class = match (a.nan(), a.negative()) {
        (true, _) => u32::from(!a.signalling()),
        (false, true) => 5 - distance_from_zero,
        (false, false) => 6 + distance_from_zero,
    };
    classes >> class & 1 == 1
}
