//! Instructions that only compute: once for each base of their result, or on vectors.

use cutover_core::ir::warp::{Pattern, Shape};
use cutover_core::ir::{Binary, Convert, Native, Op, Type, Value};
use cutover_llvm::text::{Odds, Ty, Val, Writer};

use super::corrections::Correction;
use super::frame::Emitter;
use super::lanes::Lanes;
use super::natives::{self, Leeway};
use super::region::{Body, Region};

/// Lanes further apart than this are unlikely to lie in one row.
const MAX_DIVIDED_SPAN: i64 = 1 << 10;

impl Body<'_, '_, '_> {
    pub fn arithmetic(&mut self, value: Value) -> Lanes {
        let Region { function, shapes, .. } = *self.region;
        let (op, ty, shape) = (function.op(value), function.ty(value), shapes.shape(value));
        let (target, region) = (self.e.target, self.region);
        if shape == Shape::Varying
            && let Some(packed) = self.paired(value)
        {
            return Lanes::varying(packed);
        }
        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(self.value(operand)));
        let (w, lanes) = (&mut self.e.w, self.e.geometry.lanes);
        let apply = |w: &mut Writer, inputs: &[Val]| match *op {
            Op::Native(native, _) => natives::write(w, target, native, inputs, Leeway::of(region, value)),
            _ => w.arithmetic(op, ty, inputs).expect("a kernel has no other instruction"),
        };
        let Some(pattern) = shape.pattern() else {
            let mut inputs: Vec<Val> = operands.iter().map(|operand| operand.vector(w, lanes)).collect();
            if matches!(op, Op::Select(..)) && operands[0].shape.is_uniform() {
                inputs[0] = operands[0].scalar();
            }
            return Lanes::varying(match *op {
                Op::Binary(kind, ..) if ty == Type::B1 => self.e.combine(kind.word(), inputs[0], inputs[1]),
                Op::Binary(kind @ (Binary::UDiv | Binary::SDiv | Binary::URem | Binary::SRem), _, divisor)
                    if function.as_constant(divisor).is_none() && is_short_division(&operands) =>
                {
                    self.e.divide(kind, &operands, |e| vec![apply(&mut e.w, &inputs)])
                }
                Op::Native(Native::HalfFma, _) if let Some(correction) = Correction::of(region, value) => {
                    self.e.correct(correction, &inputs, |e| vec![apply(&mut e.w, &inputs)])
                }
                _ => apply(w, &inputs),
            });
        };
        let parts = pattern.first_lanes().map(|lane| {
            let inputs: Vec<Val> = operands.iter().map(|operand| operand.at(w, lane)).collect();
            apply(w, &inputs)
        });
        let mut parts: Vec<Val> = parts.collect();
        if pattern.jump != 0 {
            let none = Ty::int(lanes).constant(0);
            let jumped = |operand: &Lanes| operand.jumped().unwrap_or(none);
            parts.push(match *op {
                Op::Convert(Convert::ZeroExtend | Convert::SignExtend, _) => self.wrapped_lanes(value),
                Op::Select(..) => w.select(operands[0].scalar(), jumped(&operands[1]), jumped(&operands[2])),
                _ => operands.iter().find_map(Lanes::jumped).unwrap_or(none),
            });
        }
        Lanes { shape, parts }
    }
}

/// Whether a rising line is divided by one number.
fn is_short_division(operands: &[Lanes]) -> bool {
    let rises = |pattern: Pattern| pattern.split == 0 && matches!(pattern.range(), (0, ..=MAX_DIVIDED_SPAN));
    operands[1].shape.is_uniform()
        && operands[0].shape.pattern().is_some_and(rises)
        && operands[0].element().bits() >= 32
}

impl Emitter<'_> {
    /// A flat index is mostly divided by the length of a row that holds the whole gang, and one scalar division does.
    fn divide(&mut self, kind: Binary, operands: &[Lanes], slowly: impl FnOnce(&mut Self) -> Vec<Val>) -> Val {
        let (w, lanes) = (&mut self.w, self.geometry.lanes);
        let (dividend, divisor, pattern) = (&operands[0], operands[1].scalar(), operands[0].pattern());
        let first = dividend.bases()[0];
        let quotient = w.binary(Binary::UDiv, first, divisor);
        let multiple = w.op("mul", quotient, divisor);
        let remainder = w.op("sub", first, multiple);
        let [last, last_remainder] = [first, remainder].map(|low| w.op_constant("add", low, pattern.range().1 as u64));
        let signs = [last, divisor].into_iter().fold(first, |signs, other| w.op("or", signs, other));
        let (is_positive, is_in_row) =
            (w.test_constant("icmp sge", signs, 0), w.test("icmp ult", last_remainder, divisor));
        let fits =
            [dividend.has_not_jumped(w), is_in_row].into_iter().fold(is_positive, |fits, also| w.op("and", fits, also));
        let result = match kind {
            Binary::UDiv | Binary::SDiv => Lanes::uniform(quotient),
            _ => Lanes { shape: Shape::Affine(Pattern { jump: 0, ..pattern }), parts: vec![remainder] },
        };
        self.either((fits, Odds::Unknown), |e| vec![result.vector(&mut e.w, lanes)], slowly)[0]
    }
}
