//! Follows undefined bits through registers, so that only a use of them is a finding. Correct
//! kernels read padding, and compute with values that they then discard.

use alloc::boxed::Box;
use alloc::vec::Vec;

use cutover_core::ir::scheduler::set_bits;
use cutover_core::ir::{Binary, Compare, Convert, Op, Type, Value, WARP_LANES, eval};

use crate::program::Instruction;

/// Where undefined bits came from: the number of one of a launch's sources, and a flag. Shared and
/// local memory keep one for each byte.
#[derive(Clone, Copy, Default, PartialEq, Eq, zerocopy::FromZeros)]
pub struct Origin(u8);

impl Origin {
    pub const DEFINED: Self = Self(0);
    /// A byte of shared memory that nothing has written.
    pub const UNWRITTEN: Self = Self(254);
    /// A byte of shared memory that is in no variable.
    pub const GUARD: Self = Self(255);
    pub const MAX_SOURCES: usize = 126;

    pub fn of_source(source: usize) -> Self {
        Self(2 * (source as u8 + 1))
    }

    /// For bytes that nothing has written, until their read becomes a source.
    pub fn fresh(is_significant: bool) -> Self {
        if is_significant { Self::UNWRITTEN.significant() } else { Self::UNWRITTEN }
    }

    pub fn is_fresh(self) -> bool {
        self.0 >= Self::UNWRITTEN.0
    }

    pub fn source(self) -> usize {
        usize::from(self.0 / 2 - 1)
    }

    /// The bits cannot be a structure's padding, which may be copied anywhere.
    pub fn significant(self) -> Self {
        Self(self.0 | 1)
    }

    pub fn is_significant(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The undefined bits of one lane's value.
#[derive(Clone, Copy, Default)]
pub struct Taint {
    pub bits: u64,
    pub origin: Origin,
}

impl Taint {
    /// The bytes that a mask names.
    pub fn of_bytes(bytes: u32, origin: Origin) -> Self {
        Self { bits: set_bits(bytes).fold(0, |bits, byte| bits | 0xff << (8 * byte)), origin }
    }

    /// The mask of the bytes that are undefined in memory. One with some bit fields set is not.
    #[inline]
    pub fn bytes(self) -> u32 {
        if self.bits == 0 {
            return 0;
        }
        let is_undefined = |bits: u8| bits == u8::MAX || bits != 0 && self.origin.is_significant();
        (0..).zip(self.bits.to_le_bytes()).map(|(byte, bits)| u32::from(is_undefined(bits)) << byte).sum()
    }

    /// This, or the other if this is defined.
    pub fn or(self, other: Self) -> Self {
        if self.bits == 0 { other } else { self }
    }

    /// The result of computing with it.
    pub fn spread_to(self, bits: u64) -> Self {
        Self { bits: if self.bits == 0 { 0 } else { bits }, origin: self.origin.significant() }
    }
}

/// The taints of some rows of lanes. Most rows have none, and cost a word.
#[derive(Default)]
pub struct Taints {
    lanes: Vec<u32>,
    rows: Vec<Option<Box<[Taint; WARP_LANES]>>>,
}

impl Taints {
    pub fn clear(&mut self, rows: usize) {
        self.lanes.clear();
        self.lanes.resize(rows, 0);
        self.rows.resize_with(rows, || None);
    }

    /// The lanes of a row that have undefined bits.
    #[inline]
    pub fn lanes(&self, row: usize) -> u32 {
        self.lanes[row]
    }

    #[inline]
    pub fn get(&self, row: usize, lane: usize) -> Taint {
        self.rows[row]
            .as_ref()
            .filter(|_| self.lanes[row] >> lane & 1 == 1)
            .map_or_else(Taint::default, |row| row[lane])
    }

    #[inline]
    pub fn define(&mut self, row: usize, lanes: u32) {
        self.lanes[row] &= !lanes;
    }

    #[inline]
    pub fn set(&mut self, row: usize, lane: usize, taint: Taint) {
        self.define(row, 1 << lane);
        if taint.bits != 0 {
            self.lanes[row] |= 1 << lane;
            self.rows[row].get_or_insert_default()[lane] = taint;
        }
    }

    /// Gives `lanes` of a row the taints of one of `source`'s, or with none of its own.
    #[inline]
    pub fn copy(&mut self, to: usize, lanes: u32, source: Option<&Self>, from: usize) {
        self.define(to, lanes);
        for lane in set_bits(source.unwrap_or(self).lanes(from) & lanes) {
            self.set(to, lane, source.unwrap_or(self).get(from, lane));
        }
    }
}

/// The taint of an arithmetic instruction's result, from its operands' bits and taints.
pub fn result(at: &Instruction, operand: impl Fn(Value) -> (u64, Taint)) -> Taint {
    let mut first = Taint::default();
    at.op.for_each_operand(|value| first = first.or(operand(value).1));
    let moved = |bits: u64| Taint { bits: bits & at.ty.mask(), ..first };
    let computed = |bits: u64| first.spread_to(bits & at.ty.mask());
    match at.op {
        Op::Binary(op, a, b) => {
            let ((a, left), (b, right)) = (operand(a), operand(b));
            let (left, right, any) = (left.bits, right.bits, left.bits | right.bits);
            match op {
                Binary::And => moved(left & right | left & b | right & a),
                Binary::Or => moved(left & right | left & !b | right & !a),
                Binary::Xor => moved(any),
                Binary::Shl | Binary::UShr | Binary::SShr if right == 0 => moved(eval::binary(op, at.ty, left, b)),
                Binary::Mul if a | left == 0 || b | right == 0 => moved(0),
                // Carries go only upward.
                Binary::Add | Binary::Sub | Binary::Mul => computed(any | any.wrapping_neg()),
                _ => computed(u64::MAX),
            }
        }
        Op::Compare(Compare::Eq | Compare::Ne, a, b) => {
            let ((a, left), (b, right)) = (operand(a), operand(b));
            computed(u64::from((a ^ b) & !(left.bits | right.bits) == 0))
        }
        Op::Select(condition, a, b) => {
            let ((condition, doubt), (a, left), (b, right)) = (operand(condition), operand(a), operand(b));
            match (doubt.bits, condition) {
                (0, 0) => right,
                (0, _) => left,
                _ => computed(a ^ b | left.bits | right.bits),
            }
        }
        Op::Convert(op @ (Convert::ZeroExtend | Convert::SignExtend | Convert::Truncate), _) => {
            let taint = moved(eval::convert(op, at.operand_type, at.ty, first.bits));
            if at.operand_type == Type::B1 { computed(taint.bits) } else { taint }
        }
        _ => computed(u64::MAX),
    }
}
