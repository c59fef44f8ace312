//! Exchanges among the lanes of a warp (9.7.9.6, 9.7.13.8 to 9.7.13.12).

use super::integer::extreme_op;
use super::logic::BITWISE;
use crate::ir::emit::Bits;
use crate::ir::emit::Emitter;
use crate::ir::{Binary, Op, Special, Type, Unary};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::Result;
use crate::ptx::lower::operation::Operation;

const WORD: DataType = DataType::B32;

/// The lanes that meet at an instruction.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    emit: &'a Emitter,
    mask: Bits<'a>,
}

impl<'a> Members<'a> {
    /// Takes `.sync` and the last operand. The old forms without them use the lanes that run together.
    fn take(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result<Self> {
        let emit = body.emit;
        if matches!(operation.opcode, "shfl" | "vote") && !operation.has("sync") {
            return Ok(Self::running_together(emit));
        }
        operation.required_word(&["sync"])?;
        let (mask, others) = operation.operands.split_last().ok_or_else(|| operation.wrong_count(3))?;
        operation.operands = others;
        Ok(Self { emit, mask: body.read(mask, WORD)? })
    }

    pub fn whole_warp(emit: &'a Emitter) -> Self {
        Self { emit, mask: emit.word(u32::MAX) }
    }

    /// Those that are here together already, and so need not wait.
    pub fn running_together(emit: &'a Emitter) -> Self {
        Self { emit, mask: emit.push(Op::ActiveLanes, Type::B32) }
    }

    pub fn wait(self) {
        self.emit.effect(Op::WarpBarrier { members: self.mask.value });
    }

    fn ballot(self, predicate: Bits<'a>) -> Bits<'a> {
        self.emit.push(Op::Ballot { members: self.mask.value, predicate: predicate.value }, Type::B32)
    }

    /// Those that have not exited.
    fn present(self) -> Bits<'a> {
        self.ballot(self.emit.constant(Type::B1, 1))
    }

    /// Another lane's value, of 32 or 64 bits.
    pub fn value_of(self, lane: Bits<'a>, value: Bits<'a>) -> Bits<'a> {
        let word = |index| {
            let value = value.element(Type::B32, index).value;
            self.emit.push(Op::Shuffle { members: self.mask.value, value, lane: lane.value }, Type::B32)
        };
        if value.ty() == Type::B32 { word(0) } else { Bits::pack(&[word(0), word(1)], Type::B64) }
    }

    /// Folds the lanes of `present` into a word, one in each turn of a loop that all of them run.
    fn fold(
        self,
        body: &mut Body<'a>,
        present: Bits<'a>,
        start: Bits<'a>,
        step: impl FnOnce(Bits<'a>, Bits<'a>) -> Bits<'a>,
    ) -> Bits<'a> {
        let [remaining, result] = [present, start].map(|value| {
            let variable = body.add_variable(Type::B32);
            body.set(variable, value);
            variable
        });
        self.emit.repeat(|| {
            let lanes = body.get(remaining);
            let lane = highest_lane(lanes);
            let folded = step(body.get(result), lane);
            let rest = lanes ^ (lanes.like(1) << lane);
            body.set(result, folded);
            body.set(remaining, rest);
            rest.ne(0)
        });
        body.get(result)
    }
}

fn highest_lane(lanes: Bits<'_>) -> Bits<'_> {
    lanes.unary(Unary::LeadingZeros) ^ 31
}

pub fn lowest_lane(lanes: Bits<'_>) -> Bits<'_> {
    highest_lane(lanes & -lanes)
}

/// `shfl`.
pub fn shuffle<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.ty(&["b32"])?;
    let mode = operation.required_word(&["up", "down", "bfly", "idx"])?;
    let members = Members::take(body, operation)?;
    let (destination, [value, distance, limits]) = body.sources(operation, [WORD; 3])?;

    let lane = body.emit.special(Special::Lane);
    let (distance, segment) = (distance & 31, (limits >> 8) & 31);
    let first = lane & segment;
    let bound = first | (limits & 31 & !segment);
    let source = match mode {
        "up" => lane - distance,
        "down" => lane + distance,
        "bfly" => lane ^ distance,
        _ => first | (distance & !segment),
    };
    let in_range = if mode == "up" { source.sge(bound) } else { bound.sge(source) };
    body.write_pair(destination, WORD, members.value_of(in_range.select(source, lane), value), || in_range)
}

/// `vote`.
pub fn vote<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let mode = operation.required_word(&["all", "any", "uni", "ballot"])?;
    let ty = operation.ty(if mode == "ballot" { &["b32"] } else { &["pred"] })?;
    let members = Members::take(body, operation)?;
    body.compute(operation, ty, [DataType::PRED], |[predicate]| match mode {
        "all" => members.ballot(!predicate).eq(0),
        "any" => members.ballot(predicate).ne(0),
        "uni" => members.ballot(!predicate).eq(0) | members.ballot(predicate).eq(0),
        _ => members.ballot(predicate),
    })
}

/// `match`.
pub fn matching<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let all = operation.required_word(&["any", "all"])? == "all";
    let ty = operation.ty(&["b32", "b64"])?;
    let members = Members::take(body, operation)?;
    let (destination, [value]) = body.sources(operation, [ty])?;
    let present = members.present();
    if all {
        let same = members.ballot(members.value_of(highest_lane(present), value).ne(value)).eq(0);
        return body.write_pair(destination, WORD, same.select(present, 0), || same);
    }
    let peers = members.fold(body, present, present.like(0), |peers, lane| {
        peers | (members.value_of(lane, value).eq(value).resize(Type::B32) << lane)
    });
    body.write(destination, WORD, peers)
}

/// `redux`.
pub fn reduce<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (op, ty) = if let Some(op) = operation.choice(&BITWISE) {
        (op, operation.ty(&["b32"])?)
    } else {
        let (name, ty) = (operation.required_word(&["add", "min", "max"])?, operation.ty(&["u32", "s32"])?);
        (if name == "add" { Binary::Add } else { extreme_op(name, ty) }, ty)
    };
    let members = Members::take(body, operation)?;
    let (destination, [value]) = body.sources(operation, [ty])?;
    // The other operations are not changed by meeting a value twice.
    let start = if matches!(op, Binary::Add | Binary::Xor) { value.like(0) } else { value };
    let result =
        members.fold(body, members.present(), start, |result, lane| result.binary(op, members.value_of(lane, value)));
    body.write(destination, ty, result)
}

/// `elect`.
pub fn elect<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let leader = lowest_lane(Members::take(body, operation)?.present());
    let (lane, [destination]) = (body.emit.special(Special::Lane), operation.operands()?);
    body.write_pair(destination, WORD, leader, || leader.eq(lane))
}

/// `activemask`.
pub fn active_mask<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, emit) = (operation.ty(&["b32"])?, body.emit);
    body.compute(operation, ty, [], |[]| emit.push(Op::ActiveLanes, Type::B32))
}
