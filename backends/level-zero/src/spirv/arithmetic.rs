//! The IR's arithmetic, with a result for every operand that SPIR-V leaves undefined.
//!
//! A value is an integer or a float, whichever its instruction gave, and is cast where it is used.

use cutover_core::ir::{self, Binary, Compare, Convert, Unary};
use rspirv::spirv::{Op, OpenclStd100Op as Library};

use super::code::Code;
use super::module::{Ty, Val};

impl Code<'_> {
    /// Writes an arithmetic instruction on its operands, in order. `None` if it is another kind.
    pub fn arithmetic(&mut self, op: &ir::Op, ty: Ty, operands: &[Val]) -> Option<Val> {
        Some(match (op, operands) {
            (&ir::Op::Unary(kind, _), &[a]) => self.unary(kind, a),
            (&ir::Op::Binary(kind, ..), &[a, b]) => self.binary(kind, a, b),
            (ir::Op::Fma(..), &[a, b, c]) => {
                let operands = self.cast_all([a, b, c], true);
                self.library(Library::fma, &operands)
            }
            (&ir::Op::Compare(kind, ..), &[a, b]) => self.compare(kind, a, b),
            (ir::Op::Select(..), &[condition, a, b]) => {
                let [a, b] = self.cast_all([a, b], a.ty.is_float() || b.ty.is_float());
                self.select(condition, a, b)
            }
            (&ir::Op::Convert(kind, _), &[a]) => self.convert(kind, a, ty),
            _ => return None,
        })
    }

    fn cast_all<const N: usize>(&mut self, operands: [Val; N], to_floats: bool) -> [Val; N] {
        operands.map(|operand| if to_floats { self.as_float(operand) } else { self.as_bits(operand) })
    }

    fn unary(&mut self, kind: Unary, a: Val) -> Val {
        let [a] = self.cast_all([a], kind.is_float());
        let function = match kind {
            Unary::LeadingZeros if a.ty == Ty::BOOL => return self.value(Op::LogicalNot, a.ty, [a]),
            _ if a.ty == Ty::BOOL => return a,
            Unary::ReverseBits => return self.reverse_bits(a),
            Unary::FNeg => return self.value(Op::FNegate, a.ty, [a]),
            Unary::LeadingZeros => Library::clz,
            Unary::CountOnes => Library::popcount,
            Unary::FAbs => Library::fabs,
            Unary::FSqrt => Library::sqrt,
            Unary::FFloor => Library::floor,
            Unary::FCeil => Library::ceil,
            Unary::FTrunc => Library::trunc,
            Unary::FRoundEven => Library::rint,
        };
        self.library(function, &[a])
    }

    /// `OpBitReverse` takes an extension that Level Zero does not promise.
    fn reverse_bits(&mut self, a: Val) -> Val {
        (0..a.ty.bits().ilog2()).fold(a, |a, step| {
            let width = 1 << step;
            let lower_fields = u64::MAX / ((1 << width) + 1);
            let lower = self.op_constant(Op::BitwiseAnd, a, lower_fields);
            let raised = self.op_constant(Op::ShiftLeftLogical, lower, width);
            let upper = self.op_constant(Op::ShiftRightLogical, a, width);
            let lowered = self.op_constant(Op::BitwiseAnd, upper, lower_fields);
            self.op(Op::BitwiseOr, raised, lowered)
        })
    }

    /// Writes [`ir::Op::Binary`].
    pub fn binary(&mut self, kind: Binary, a: Val, b: Val) -> Val {
        let [a, b] = self.cast_all([a, b], kind.is_float());
        let op = match kind {
            Binary::And if a.ty == Ty::BOOL => Op::LogicalAnd,
            Binary::Or if a.ty == Ty::BOOL => Op::LogicalOr,
            Binary::Xor if a.ty == Ty::BOOL => Op::LogicalNotEqual,
            Binary::And => Op::BitwiseAnd,
            Binary::Or => Op::BitwiseOr,
            Binary::Xor => Op::BitwiseXor,
            Binary::Add => Op::IAdd,
            Binary::Sub => Op::ISub,
            Binary::Mul => Op::IMul,
            Binary::FAdd => Op::FAdd,
            Binary::FSub => Op::FSub,
            Binary::FMul => Op::FMul,
            Binary::FDiv => Op::FDiv,
            Binary::UMulHigh => return self.library(Library::u_mul_hi, &[a, b]),
            Binary::SMulHigh => return self.library(Library::s_mul_hi, &[a, b]),
            Binary::UDiv => return self.divide(Op::UDiv, a, b),
            Binary::SDiv => return self.divide(Op::SDiv, a, b),
            Binary::URem => return self.divide(Op::UMod, a, b),
            Binary::SRem => return self.divide(Op::SRem, a, b),
            Binary::Shl => return self.shift(Op::ShiftLeftLogical, a, b),
            Binary::UShr => return self.shift(Op::ShiftRightLogical, a, b),
            Binary::SShr => return self.shift(Op::ShiftRightArithmetic, a, b),
            Binary::UMin => return self.winner(Op::ULessThan, a, b),
            Binary::UMax => return self.winner(Op::UGreaterThan, a, b),
            Binary::SMin => return self.winner(Op::SLessThan, a, b),
            Binary::SMax => return self.winner(Op::SGreaterThan, a, b),
            Binary::FMin => return self.float_winner(Op::FOrdLessThan, Binary::Or, a, b),
            Binary::FMax => return self.float_winner(Op::FOrdGreaterThan, Binary::And, a, b),
        };
        self.op(op, a, b)
    }

    fn divide(&mut self, op: Op, a: Val, b: Val) -> Val {
        let bits = a.ty.bits();
        if b.constant.is_some_and(|divisor| divisor != 0 && divisor.count_ones() != bits) {
            return self.op(op, a, b);
        }
        let by_zero = self.test_constant(Op::IEqual, b, 0);
        let mut undefined = by_zero;
        if matches!(op, Op::SDiv | Op::SRem) {
            // Dividing by 1 instead gives just what the overflow wraps to.
            let is_least = self.test_constant(Op::IEqual, a, 1 << (bits - 1));
            let by_minus_one = self.test_constant(Op::IEqual, b, u64::MAX);
            let overflows = self.op(Op::LogicalAnd, is_least, by_minus_one);
            undefined = self.op(Op::LogicalOr, by_zero, overflows);
        }
        let divisor = self.select_constant(undefined, 1, b);
        let result = self.op(op, a, divisor);
        match op {
            Op::UMod | Op::SRem => self.select(by_zero, a, result),
            _ => self.select_constant(by_zero, u64::MAX, result),
        }
    }

    fn shift(&mut self, op: Op, a: Val, amount: Val) -> Val {
        let most = u64::from(a.ty.bits() - 1);
        if amount.constant.is_some_and(|amount| amount <= most) {
            return self.op(op, a, amount);
        }
        let too_far = self.test_constant(Op::UGreaterThan, amount, most);
        if op == Op::ShiftRightArithmetic {
            let amount = self.select_constant(too_far, most, amount);
            return self.op(op, a, amount);
        }
        let amount = self.op_constant(Op::BitwiseAnd, amount, most);
        let shifted = self.op(op, a, amount);
        self.select_constant(too_far, 0, shifted)
    }

    fn winner(&mut self, beats: Op, a: Val, b: Val) -> Val {
        let a_wins = self.test(beats, a, b);
        self.select(a_wins, a, b)
    }

    /// The library's `fmin` and `fmax` leave open the order of the zeros, and what a signalling NaN does.
    fn float_winner(&mut self, beats: Op, merge_signs: Binary, a: Val, b: Val) -> Val {
        let winner = self.winner(beats, a, b);
        let b_is_nan = self.test(Op::FUnordNotEqual, b, b);
        let winner = self.select(b_is_nan, a, winner);
        let is_never_zero = |operand: Val| operand.constant.is_some_and(|bits| bits << (65 - a.ty.bits()) != 0);
        if is_never_zero(a) || is_never_zero(b) {
            return winner;
        }
        let (tie, merged) = (self.test(Op::FOrdEqual, a, b), self.binary(merge_signs, a, b));
        let merged = self.as_float(merged);
        self.select(tie, merged, winner)
    }

    fn compare(&mut self, kind: Compare, a: Val, b: Val) -> Val {
        // Sign extension keeps both orders of `b1`.
        let operands = [a, b].map(|x| if x.ty == Ty::BOOL { self.convert(Convert::SignExtend, x, Ty::I32) } else { x });
        let [a, b] = self.cast_all(operands, kind.is_float());
        let op = match kind {
            Compare::Eq => Op::IEqual,
            Compare::Ne => Op::INotEqual,
            Compare::ULt => Op::ULessThan,
            Compare::ULe => Op::ULessThanEqual,
            Compare::SLt => Op::SLessThan,
            Compare::SLe => Op::SLessThanEqual,
            Compare::FEq => Op::FOrdEqual,
            Compare::FNe => Op::FOrdNotEqual,
            Compare::FLt => Op::FOrdLessThan,
            Compare::FLe => Op::FOrdLessThanEqual,
            Compare::FUnordered => {
                // `OpUnordered` would become a call, which hides the test from the optimiser.
                let [a_is_nan, b_is_nan] = [a, b].map(|x| self.test(Op::FUnordNotEqual, x, x));
                return self.op(Op::LogicalOr, a_is_nan, b_is_nan);
            }
        };
        self.test(op, a, b)
    }

    fn convert(&mut self, kind: Convert, a: Val, to: Ty) -> Val {
        use Convert::*;
        let [a] = self.cast_all([a], matches!(kind, FloatToUnsigned | FloatToSigned | FloatWiden | FloatNarrow));
        let float = Ty::float(to.bits());
        match kind {
            ZeroExtend | SignExtend if a.ty == Ty::BOOL => {
                let zero = self.constant(to, 0);
                self.select_constant(a, if kind == SignExtend { u64::MAX } else { 1 }, zero)
            }
            Truncate if to == Ty::BOOL => {
                let lowest = self.op_constant(Op::BitwiseAnd, a, 1);
                self.test_constant(Op::INotEqual, lowest, 0)
            }
            ZeroExtend | Truncate => self.resize(a, to),
            SignExtend => self.value(Op::SConvert, to, [a]),
            UnsignedToFloat => self.value(Op::ConvertUToF, float, [a]),
            SignedToFloat => self.value(Op::ConvertSToF, float, [a]),
            FloatWiden | FloatNarrow => self.value(Op::FConvert, float, [a]),
            FloatToUnsigned | FloatToSigned => self.saturate(a, to, kind == FloatToSigned),
        }
    }

    /// The nearest integer towards zero that a type has, and 0 for a NaN. `SaturatedConversion` says the same, but
    /// Intel's runtime for CPUs has none for 32 lanes, so it could not be tested.
    fn saturate(&mut self, a: Val, to: Ty, is_signed: bool) -> Val {
        let a = if a.ty.bits() < 32 { self.value(Op::FConvert, Ty::float(32), [a]) } else { a };
        let most = u64::MAX >> (u64::BITS - to.bits() + u32::from(is_signed));
        let (least, beyond) = (!most, (u128::from(most) + 1) as f64);
        let [low, high] = [if is_signed { -beyond } else { 0.0 }, beyond]
            .map(|bound| if a.ty.bits() == 32 { (bound as f32).to_bits().into() } else { bound.to_bits() });
        let is_above_low = self.test_constant(Op::FOrdGreaterThan, a, low);
        let is_below_high = self.test_constant(Op::FOrdLessThan, a, high);
        let (fits, zero) = (self.op(Op::LogicalAnd, is_above_low, is_below_high), self.constant(a.ty, 0));
        let safe = self.select(fits, a, zero);
        let mut result = self.value(if is_signed { Op::ConvertFToS } else { Op::ConvertFToU }, to, [safe]);
        if is_signed {
            let is_low = self.test_constant(Op::FOrdLessThanEqual, a, low);
            result = self.select_constant(is_low, least, result);
        }
        let is_high = self.test_constant(Op::FOrdGreaterThanEqual, a, high);
        self.select_constant(is_high, most, result)
    }
}
