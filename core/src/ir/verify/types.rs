//! The types that each operation takes and gives.

use alloc::vec::Vec;

use super::Problem;
use crate::ir::Type::{self, B1, B8, B16, B32, B64, Void};
use crate::ir::{Atomic, Binary, Convert, Function, Op, Space, Value};

/// Checks one instruction, none of whose operands is `void`.
pub(super) fn check(function: &Function, value: Value) -> Result<(), Problem> {
    let (op, result) = (function.op(value), function.ty(value));
    if accepts(function, op, result) {
        return Ok(());
    }
    let mut operands = Vec::new();
    op.for_each_operand(|operand| operands.push(function.ty(operand)));
    Err(Problem::Types { op: op.clone(), operands, result })
}

fn accepts(function: &Function, op: &Op, result: Type) -> bool {
    let ty = |value| function.ty(value);
    let like_result = |operands: &[Value]| operands.iter().all(|&operand| ty(operand) == result);
    if op.access().is_some_and(|access| ty(access.address) != access.space.address_type()) {
        return false;
    }
    match *op {
        Op::Const(_) | Op::Param => result != Void,
        Op::Special(_) | Op::SlotAddress(_) | Op::ActiveLanes => result == B32,
        Op::Unary(op, a) => like_result(&[a]) && (!op.is_float() || result >= B32),
        Op::Binary(Binary::And | Binary::Or | Binary::Xor, a, b) => like_result(&[a, b]),
        Op::Binary(op, a, b) => like_result(&[a, b]) && result >= if op.is_float() { B32 } else { B8 },
        Op::Fma(a, b, c) => like_result(&[a, b, c]) && result >= B32,
        Op::Compare(op, a, b) => result == B1 && ty(a) == ty(b) && (!op.is_float() || ty(a) >= B32),
        Op::Select(condition, a, b) => ty(condition) == B1 && like_result(&[a, b]),
        Op::Convert(op, a) => converts(op, ty(a), result),
        Op::Native(op, ref operands) => {
            operands.len() == op.arity() && like_result(operands) && (result == B32 || result == B16 && op.is_half())
        }
        Op::ToGeneric(Space::Param | Space::Generic, _) => false,
        Op::ToGeneric(space, a) => result == B64 && ty(a) == space.address_type(),
        Op::Get(variable) => result == function.variables[variable],
        Op::Set(variable, a) => result == Void && ty(a) == function.variables[variable],
        Op::Load(_) => result >= B8,
        Op::Store(_, a) => result == Void && ty(a) >= B8,
        Op::Atomic(Atomic::FAddFlush, _, a) => like_result(&[a]) && result == B32,
        Op::Atomic(_, _, a) => like_result(&[a]) && result >= B32,
        Op::CompareSwap { expected, new, .. } => like_result(&[expected, new]) && result >= B16,
        Op::Fence(..) | Op::Barrier | Op::Call(..) => result == Void,
        Op::Clock => result == B64,
        Op::WarpBarrier { members } => result == Void && ty(members) == B32,
        Op::Shuffle { members, value, lane } => result == B32 && like_result(&[members, value, lane]),
        Op::Ballot { members, predicate } => result == B32 && ty(members) == B32 && ty(predicate) == B1,
    }
}

fn converts(op: Convert, from: Type, to: Type) -> bool {
    match op {
        Convert::ZeroExtend | Convert::SignExtend => from < to,
        Convert::Truncate => from > to && to != Void,
        Convert::UnsignedToFloat | Convert::SignedToFloat | Convert::FloatToUnsigned | Convert::FloatToSigned => {
            from >= B32 && to >= B32
        }
        Convert::FloatWiden => matches!((from, to), (B16, B32) | (B32, B64)),
        Convert::FloatNarrow => matches!((from, to), (B64, B32) | (B32, B16)),
    }
}
