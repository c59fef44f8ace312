//! Skips the multiply-adds of halves that mostly add nothing.

use cutover_core::ir::{Native, Op, Type, Value};
use cutover_llvm::text::{Odds, Ty, Val};

use super::frame::Emitter;
use super::natives::{HALF_FRACTIONS, HALF_INFINITY, with_own_nan};
use super::region::Region;

const HALF_SIGN: u64 = 0x8000;

/// A multiply-add of halves whose first factor is a flag, and whose second is a finite constant. That is how CUDA's
/// headers correct a function at a few arguments, so the flag is mostly zero in every lane.
#[derive(Clone, Copy)]
pub struct Correction {
    any_nan: bool,
    /// Whether adding the product of a zero can change the sign of another.
    has_positive_factor: bool,
}

impl Correction {
    pub fn of(region: &Region<'_>, value: Value) -> Option<Self> {
        let function = region.function;
        let Op::Native(Native::HalfFma, operands) = function.op(value) else { return None };
        let factor = function.as_constant(operands[1])?;
        let halves = [factor, if function.ty(value) == Type::B32 { factor >> 16 } else { factor }];
        let is_finite = halves.iter().all(|half| half & HALF_INFINITY != HALF_INFINITY);
        (is_finite && function.possible_ones(operands[0]) & HALF_FRACTIONS == 0).then(|| Self {
            any_nan: region.takes_any_nan(value),
            has_positive_factor: halves.iter().any(|half| half & HALF_SIGN == 0),
        })
    }
}

impl Emitter<'_> {
    /// The addend of a correction, unless some lane needs it made `in_full`.
    pub fn correct(&mut self, how: Correction, operands: &[Val], in_full: impl FnOnce(&mut Self) -> Vec<Val>) -> Val {
        let (w, ty) = (&mut self.w, operands[0].ty);
        let [mut flags, addend] = [0, 2].map(|at| w.cast("bitcast", operands[at], Ty::int(16).times(ty.bytes() / 2)));
        if how.has_positive_factor {
            let is_minus_zero = w.test_constant("icmp eq", addend, HALF_SIGN);
            let is_minus_zero = w.cast("sext", is_minus_zero, flags.ty);
            flags = w.op("or", flags, is_minus_zero);
        }
        let is_needed = w.test_constant("icmp ne", flags, 0);
        let is_needed = w.any(is_needed);
        let unchanged = |e: &mut Self| {
            let bits = if how.any_nan { addend } else { with_own_nan(&mut e.w, addend) };
            vec![e.w.cast("bitcast", bits, ty)]
        };
        self.either((is_needed, Odds::Unlikely), in_full, unchanged)[0]
    }
}
