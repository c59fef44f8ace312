//! Drops the `.ftz` of values that cannot be subnormal. Fast-math code has one on every operand and result, and each is
//! three instructions.

use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::{Replacements, dead};
use crate::ir::{Binary, Compare, Convert, Function, Op, Type, Unary, Value};

const EXPONENT: u64 = f32::INFINITY.to_bits() as u64;
const ONE: u64 = 1f32.to_bits() as u64;
const SIGN: u64 = 1 << 31;

pub(super) fn drop_idle(function: &mut Function) {
    if !function.instructions().any(|value| flushed(function, value).is_some()) {
        return;
    }
    let is_half = |single: Value| {
        matches!(function.op(flushed(function, single).unwrap_or(single)), Op::Convert(Convert::FloatWiden, _))
    };
    let incoming = dead::incoming_values(function);
    let (mut pending, mut passed_to) = (Vec::new(), SecondaryMap::<Value, Vec<Value>>::new());
    for (value, data) in &function.values {
        let mut passes_on = |sources: &[Value]| sources.iter().for_each(|&source| passed_to[source].push(value));
        match data.op {
            _ if data.ty != Type::B32 || flushed(function, value).is_some() => {}
            Op::Const(bits) if !f32::from_bits(bits as u32).is_subnormal() => {}
            Op::Convert(Convert::SignedToFloat | Convert::UnsignedToFloat | Convert::FloatWiden, _) => {}
            Op::Binary(Binary::FDiv, one, divisor) if function.as_constant(one) == Some(ONE) && is_half(divisor) => {}
            Op::Param if !incoming[value].is_empty() => passes_on(&incoming[value]),
            Op::Unary(Unary::FNeg | Unary::FAbs, a) | Op::Shuffle { value: a, .. } => passes_on(&[a]),
            Op::Select(_, a, b) | Op::Binary(Binary::FMin | Binary::FMax, a, b) => passes_on(&[a, b]),
            _ => pending.push(value),
        }
    }
    let mut may_be_subnormal = SecondaryMap::<Value, bool>::new();
    while let Some(value) = pending.pop() {
        may_be_subnormal[value] = true;
        pending.append(&mut passed_to[value]);
    }
    let mut replacements = Replacements::default();
    for value in function.instructions() {
        if let Some(source) = flushed(function, value).filter(|&source| !may_be_subnormal[source]) {
            replacements.insert(value, source);
        }
    }
    replacements.apply(function);
}

/// The single of which a value is the flushed form.
fn flushed(function: &Function, value: Value) -> Option<Value> {
    let Op::Select(is_tiny, sign, source) = *function.op(value) else { return None };
    let Op::Compare(Compare::Eq, exponent, zero) = *function.op(is_tiny) else { return None };
    let is_field = |field: Value, mask: u64| matches!(*function.op(field), Op::Binary(Binary::And, whole, bits) if whole == source && function.as_constant(bits) == Some(mask));
    let is_flush = is_field(exponent, EXPONENT) && is_field(sign, SIGN) && function.as_constant(zero) == Some(0);
    (is_flush && function.ty(value) == Type::B32).then_some(source)
}
