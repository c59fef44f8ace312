//! Logic and shifts (9.7.8).

use super::bit_field::count_limit;
use crate::ir::emit::Bits;
use crate::ir::{Binary, Type};
use crate::ptx::ast::Operand;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operation::Operation;

const UNTYPED: &[&str] = &["b16", "b32", "b64"];
const WORD: DataType = DataType::B32;

/// The operations that combine predicates or bits.
pub const BITWISE: [(&str, Binary); 3] = [("and", Binary::And), ("or", Binary::Or), ("xor", Binary::Xor)];

/// `and`, `or`, `xor`, `not`.
pub fn bitwise<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(&["pred", "b16", "b32", "b64"])?;
    match BITWISE.iter().find(|row| row.0 == operation.opcode) {
        Some(&(_, op)) => body.compute(operation, ty, [ty; 2], |[a, b]| a.binary(op, b)),
        None => body.compute(operation, ty, [ty], |[a]| !a),
    }
}

/// `cnot`.
pub fn logical_not<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(UNTYPED)?;
    body.compute(operation, ty, [ty], |[a]| a.eq(0).resize(ty.storage))
}

/// `lop3`.
pub fn table<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.ty(&["b32"])?;
    let (destination, inputs, combine) = match operation.choice(&BITWISE[..2]) {
        Some(op) => {
            let (destination, [a, b, c, _, q]) = body.sources(operation, [WORD, WORD, WORD, WORD, DataType::PRED])?;
            (destination, [a, b, c], Some((op, q)))
        }
        None => {
            let (destination, [a, b, c, _]) = body.sources(operation, [WORD; 4])?;
            (destination, [a, b, c], None)
        }
    };
    let truth = match operation.operands[4] {
        Operand::Constant(constant) => constant.integer().and_then(|truth| u8::try_from(truth).ok()),
        _ => None,
    };
    let truth = truth.ok_or_else(|| invalid!("the table must be a constant from 0 to 255"))?;
    let result = from_truth_table(truth, &inputs, inputs[0].like(0));
    match combine {
        Some((op, q)) => body.write_pair(destination, WORD, result, || result.ne(0).binary(op, q)),
        None => body.write(destination, WORD, result),
    }
}

/// The function with a truth table, whose upper half is for a set bit in the first input.
fn from_truth_table<'e>(truth: u8, inputs: &[Bits<'e>], zero: Bits<'e>) -> Bits<'e> {
    let Some((&first, rest)) = inputs.split_first() else { return if truth == 0 { zero } else { !zero } };
    let half = 1 << rest.len();
    let full = (1 << half) - 1;
    let (low, high) = (truth & full, truth >> half);
    let of_rest = |truth| from_truth_table(truth, rest, zero);
    match low ^ high {
        0 => of_rest(low),
        change if change == full => first ^ of_rest(low),
        _ if low == 0 => first & of_rest(high),
        _ if high == full => first | of_rest(low),
        change => (first & of_rest(change)) ^ of_rest(low),
    }
}

/// `shl`, `shr`.
pub fn shift<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let left = operation.opcode == "shl";
    let ty =
        operation.ty(if left { UNTYPED } else { &["b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64"] })?;
    body.compute(operation, ty, [ty, WORD], |[a, count]| {
        let count = if ty.storage < Type::B32 { count.umin(a.width()) } else { count }.resize(ty.storage);
        match (left, ty.is_signed()) {
            (true, _) => a << count,
            (false, true) => a.sshr(count),
            (false, false) => a >> count,
        }
    })
}

/// `shf`.
pub fn funnel_shift<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, limit) = (operation.ty(&["b32"])?, count_limit(operation)?);
    let left = operation.required_word(&["l", "r"])? == "l";
    body.compute(operation, ty, [ty; 3], |[low, high, count]| {
        let count = limit(count);
        let rest = count.like(32) - count;
        if left { (high << count) | (low >> rest) } else { (high << rest) | (low >> count) }
    })
}
