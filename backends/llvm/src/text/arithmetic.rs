//! The IR's arithmetic, on scalars or vectors of integers. No result is ever poison.

use cutover_core::ir::{Atomic, Binary, Compare, Convert, Op, Type, Unary};

use super::{Element, Ty, Val, Writer};

impl Writer {
    /// Writes an arithmetic instruction on its operands, in order. `None` if it is another kind.
    pub fn arithmetic(&mut self, op: &Op, ty: Type, operands: &[Val]) -> Option<Val> {
        Some(match (op, operands) {
            (&Op::Unary(kind, _), &[a]) => self.unary(kind, a),
            (&Op::Binary(kind, ..), &[a, b]) => self.binary(kind, a, b),
            (Op::Fma(..), _) => self.float_intrinsic("fma", operands),
            (&Op::Compare(kind, ..), &[a, b]) => self.compare(kind, a, b),
            (Op::Select(..), &[condition, a, b]) => self.select(condition, a, b),
            (&Op::Convert(kind, _), &[a]) => self.convert(kind, a, a.ty.of(Element::Int(ty.bits()))),
            _ => return None,
        })
    }

    /// The same bits, as floats.
    pub fn as_float(&mut self, a: Val) -> Val {
        self.floats.get(&a.name).copied().unwrap_or_else(|| self.cast("bitcast", a, float_of(a.ty)))
    }

    /// The same bits, as integers.
    pub fn as_int(&mut self, a: Val) -> Val {
        let integer = self.cast("bitcast", a, a.ty.of(Element::Int(a.ty.bits())));
        if a.ty == float_of(a.ty) {
            self.floats.insert(integer.name, a);
        }
        integer
    }

    /// Calls `llvm.NAME` on integers that hold floats.
    pub fn float_intrinsic(&mut self, name: &str, operands: &[Val]) -> Val {
        let operands: Vec<Val> = operands.iter().map(|&operand| self.as_float(operand)).collect();
        let result = self.intrinsic(name, &operands);
        self.as_int(result)
    }

    fn float_op(&mut self, opcode: &str, a: Val, b: Val) -> Val {
        let (a, b) = (self.as_float(a), self.as_float(b));
        let result = self.op(opcode, a, b);
        self.as_int(result)
    }

    fn float_test(&mut self, predicate: &str, a: Val, b: Val) -> Val {
        let (a, b) = (self.as_float(a), self.as_float(b));
        self.test(predicate, a, b)
    }

    fn unary(&mut self, kind: Unary, a: Val) -> Val {
        match kind {
            Unary::LeadingZeros => self.intrinsic("ctlz", &[a, Ty::I1.constant(0)]),
            Unary::CountOnes => self.intrinsic("ctpop", &[a]),
            Unary::ReverseBits => self.intrinsic("bitreverse", &[a]),
            Unary::FNeg => {
                let a = self.as_float(a);
                let negated = self.define(a.ty, format_args!("fneg {a}"));
                self.as_int(negated)
            }
            Unary::FAbs => self.float_intrinsic("fabs", &[a]),
            Unary::FSqrt => self.float_intrinsic("sqrt", &[a]),
            Unary::FFloor => self.float_intrinsic("floor", &[a]),
            Unary::FCeil => self.float_intrinsic("ceil", &[a]),
            Unary::FTrunc => self.float_intrinsic("trunc", &[a]),
            Unary::FRoundEven => self.float_intrinsic("roundeven", &[a]),
        }
    }

    /// Writes [`Op::Binary`].
    pub fn binary(&mut self, kind: Binary, a: Val, b: Val) -> Val {
        match kind {
            Binary::And | Binary::Or | Binary::Xor | Binary::Add | Binary::Sub | Binary::Mul => {
                self.op(kind.word(), a, b)
            }
            Binary::UMin | Binary::UMax | Binary::SMin | Binary::SMax => self.intrinsic(kind.word(), &[a, b]),
            Binary::FAdd | Binary::FSub | Binary::FMul | Binary::FDiv => self.float_op(kind.word(), a, b),
            Binary::UMulHigh => self.multiply_high("zext", a, b),
            Binary::SMulHigh => self.multiply_high("sext", a, b),
            Binary::UDiv | Binary::SDiv => self.divide(kind == Binary::SDiv, a, b),
            Binary::URem | Binary::SRem => {
                let quotient = self.divide(kind == Binary::SRem, a, b);
                let multiple = self.op("mul", quotient, b);
                self.op("sub", a, multiple)
            }
            Binary::Shl => self.shift_in_zeros("shl", a, b),
            Binary::UShr => self.shift_in_zeros("lshr", a, b),
            Binary::SShr => {
                let amount = self.intrinsic("umin", &[b, b.ty.constant((b.ty.bits() - 1).into())]);
                self.op("ashr", a, amount)
            }
            Binary::FMin | Binary::FMax => self.float_extreme(kind == Binary::FMin, a, b),
        }
    }

    fn multiply_high(&mut self, extend: &str, a: Val, b: Val) -> Val {
        let wide = a.ty.of(Element::Int(2 * a.ty.bits()));
        let (wide_a, wide_b) = (self.cast(extend, a, wide), self.cast(extend, b, wide));
        let product = self.op("mul", wide_a, wide_b);
        let amount = self.cast("zext", a.ty.constant(a.ty.bits().into()), wide);
        let high = self.op("lshr", product, amount);
        self.cast("trunc", high, a.ty)
    }

    fn shift_in_zeros(&mut self, opcode: &str, a: Val, amount: Val) -> Val {
        let shifted = self.op(opcode, a, amount);
        if amount.as_constant().is_some_and(|amount| amount < a.ty.bits().into()) {
            return shifted;
        }
        let in_range = self.test_constant("icmp ult", amount, a.ty.bits().into());
        self.select(in_range, shifted, a.ty.constant(0))
    }

    fn divide(&mut self, signed: bool, a: Val, b: Val) -> Val {
        let by_zero = self.test_constant("icmp eq", b, 0);
        let (mut dividend, mut divisor) = (a, self.select(by_zero, b.ty.constant(1), b));
        if signed {
            // Negating both sides keeps the one quotient that overflows from trapping.
            let by_minus_one = self.test_constant("icmp eq", b, u64::MAX);
            let negated = self.op("sub", a.ty.constant(0), a);
            dividend = self.select(by_minus_one, negated, a);
            divisor = self.select(by_minus_one, b.ty.constant(1), divisor);
        }
        let opcode = if signed { "sdiv" } else { "udiv" };
        let quotient = if !a.ty.is_vector() || b.as_constant().is_some() {
            self.op(opcode, dividend, divisor)
        } else if a.ty.bits() <= 32 {
            // Processors divide vectors only of floats, and a double's quotient truncates exactly.
            let (to_float, to_int) = if signed { ("sitofp", "fptosi") } else { ("uitofp", "fptoui") };
            let double = a.ty.of(Element::Float(64));
            let (dividend, divisor) = (self.cast(to_float, dividend, double), self.cast(to_float, divisor, double));
            let quotient = self.op("fdiv", dividend, divisor);
            self.cast(to_int, quotient, a.ty)
        } else {
            self.lane_by_lane(opcode, dividend, divisor)
        };
        self.select(by_zero, a.ty.constant(u64::MAX), quotient)
    }

    /// LLVM's own minimum and maximum leave the order of the zeros open before version 20.
    fn float_extreme(&mut self, minimum: bool, a: Val, b: Val) -> Val {
        let a_wins = self.float_test(if minimum { "fcmp olt" } else { "fcmp ogt" }, a, b);
        let (float_a, float_b) = (self.as_float(a), self.as_float(b));
        let winner = self.select(a_wins, float_a, float_b);
        let winner = self.as_int(winner);
        let b_is_nan = self.float_test("fcmp uno", b, b);
        let winner = self.select(b_is_nan, a, winner);
        let losing_zero = if minimum { 0 } else { 1 << (a.ty.bits() - 1) };
        if b.as_constant().is_some_and(|bits| bits != losing_zero) {
            return winner;
        }
        let tie = self.float_test("fcmp oeq", a, b);
        let signs_merged = self.op(if minimum { "or" } else { "and" }, a, b);
        self.select(tie, signs_merged, winner)
    }

    /// Writes [`Op::Compare`].
    pub fn compare(&mut self, kind: Compare, a: Val, b: Val) -> Val {
        match kind {
            Compare::FEq => self.float_test("fcmp oeq", a, b),
            Compare::FNe => self.float_test("fcmp one", a, b),
            Compare::FLt => self.float_test("fcmp olt", a, b),
            Compare::FLe => self.float_test("fcmp ole", a, b),
            Compare::FUnordered => self.float_test("fcmp uno", a, b),
            _ => self.test(&format!("icmp {kind}"), a, b),
        }
    }

    fn convert(&mut self, kind: Convert, a: Val, to: Ty) -> Val {
        let (opcode, source) = match kind {
            Convert::ZeroExtend | Convert::SignExtend | Convert::Truncate => return self.cast(kind.word(), a, to),
            Convert::FloatToUnsigned | Convert::FloatToSigned => {
                return self.float_to_int(kind == Convert::FloatToSigned, a, to);
            }
            Convert::UnsignedToFloat => ("uitofp", a),
            Convert::SignedToFloat => ("sitofp", a),
            Convert::FloatWiden => ("fpext", self.as_float(a)),
            Convert::FloatNarrow => ("fptrunc", self.as_float(a)),
        };
        let result = self.cast(opcode, source, float_of(to));
        self.as_int(result)
    }

    /// LLVM's saturating conversion works a lane at a time.
    fn float_to_int(&mut self, signed: bool, a: Val, to: Ty) -> Val {
        let float = |value: f64| {
            a.ty.constant(if a.ty.bits() == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
        };
        let magnitude_bits = to.bits() - u32::from(signed);
        let limit = (1u128 << magnitude_bits) as f64;
        let above = self.float_test("fcmp oge", a, float(limit));
        let below = self.float_test("fcmp ole", a, float(if signed { -limit } else { 0.0 }));
        let is_nan = self.float_test("fcmp uno", a, a);
        let source = self.as_float(a);
        let result = self.cast(if signed { "fptosi" } else { "fptoui" }, source, to);
        let most = u64::MAX >> (64 - magnitude_bits);
        let result = self.select(above, to.constant(most), result);
        let result = self.select(below, to.constant(!most), result);
        self.select(is_nan, to.constant(0), result)
    }

    /// What [`Op::Atomic`] leaves in memory.
    pub fn updated(&mut self, kind: Atomic, old: Val, operand: Val) -> Val {
        let binary = match kind {
            Atomic::Exchange => return operand,
            Atomic::Increment => {
                let (wraps, next) = (self.test("icmp uge", old, operand), self.op_constant("add", old, 1));
                return self.select(wraps, old.ty.constant(0), next);
            }
            Atomic::Decrement => {
                // Zero wraps to the largest number, so one test covers both ends.
                let previous = self.op_constant("sub", old, 1);
                return self.intrinsic("umin", &[previous, operand]);
            }
            Atomic::FAddFlush => {
                let (old, operand) = (self.flush(old), self.flush(operand));
                let sum = self.binary(Binary::FAdd, old, operand);
                return self.flush(sum);
            }
            Atomic::Add => Binary::Add,
            Atomic::And => Binary::And,
            Atomic::Or => Binary::Or,
            Atomic::Xor => Binary::Xor,
            Atomic::UMin => Binary::UMin,
            Atomic::UMax => Binary::UMax,
            Atomic::SMin => Binary::SMin,
            Atomic::SMax => Binary::SMax,
            Atomic::FAdd => Binary::FAdd,
        };
        self.binary(binary, old, operand)
    }

    /// A single, with a denormal made a zero of its sign.
    fn flush(&mut self, a: Val) -> Val {
        let exponent = self.op_constant("and", a, f32::INFINITY.to_bits().into());
        let tiny = self.test_constant("icmp eq", exponent, 0);
        let sign = self.op_constant("and", a, 1 << 31);
        self.select(tiny, sign, a)
    }
}

fn float_of(ty: Ty) -> Ty {
    ty.of(Element::Float(ty.bits()))
}
