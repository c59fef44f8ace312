//! The shape of an instruction's result, from those of its operands.
//!
//! Wherever arithmetic is not varying, applying it to the operands' bases gives the result's base.

use super::shape::{Fact, Geometry, Shape, Spread};
use crate::ir::{Binary, Compare, Convert, Function, Op, Order, Space, Special, Type, Value};

pub(super) struct Rules<'a, F> {
    pub function: &'a Function,
    pub geometry: Geometry,
    pub fact: F,
}

impl<F: Fn(Value) -> Fact> Rules<'_, F> {
    /// For any instruction but `Get`.
    pub fn result(&self, value: Value) -> Fact {
        let (op, ty) = (self.function.op(value), self.function.ty(value));
        let shape = |operand| (self.fact)(operand).shape;
        let mut common = Shape::Block;
        op.for_each_operand(|operand| common = common.either(shape(operand)));
        let flat = common.is_flat().then_some(common);
        let shape = match *op {
            Op::Special(special) => return self.special(special),
            Op::Binary(kind, a, b) => {
                return Fact::new(flat.unwrap_or_else(|| self.binary(kind, ty, a, b)), self.zeros(kind, a, b));
            }
            Op::Convert(kind @ (Convert::ZeroExtend | Convert::SignExtend | Convert::Truncate), a) => {
                return Fact::new(flat.unwrap_or_else(|| self.resize(kind, ty, a)), (self.fact)(a).zeros);
            }
            Op::Select(condition, a, b) => {
                let either = (self.fact)(a).either((self.fact)(b));
                return Fact::new(flat.unwrap_or(either.shape.chosen_by(shape(condition).spread())), either.zeros);
            }
            Op::Compare(kind, a, b) => flat.or_else(|| self.compare(kind, a, b)),
            Op::Unary(..) | Op::Fma(..) | Op::Convert(..) | Op::Native(..) => flat,
            Op::Load(access) if access.space == Space::Local => None,
            Op::Load(access) if access.order == Order::Weak => flat,
            Op::Load(_) | Op::Clock | Op::ActiveLanes => flat.map(|shape| shape.chosen_by(Spread::Warps)),
            Op::Ballot { members: chooser, .. } | Op::Shuffle { lane: chooser, .. } => {
                shape(chooser).is_uniform().then_some(Shape::Warp)
            }
            _ => None,
        };
        Fact::new(shape.unwrap_or(Shape::Varying), 0)
    }

    fn affine(&self, ty: Type, stride: i64, jump: i64) -> Shape {
        Shape::affine(self.geometry, ty, stride, jump)
    }

    fn special(&self, special: Special) -> Fact {
        let counting = Fact::new(self.affine(Type::B32, 1, 0), self.geometry.group_lanes.ilog2());
        match special {
            Special::Lane => counting,
            Special::ThreadX | Special::ThreadY | Special::ThreadZ if !self.geometry.regular => Fact::default(),
            Special::ThreadX => counting,
            Special::ThreadY | Special::ThreadZ => Fact::new(self.affine(Type::B32, 0, 0), 0),
            _ => Fact::new(Shape::Block, 0),
        }
    }

    fn zeros(&self, kind: Binary, a: Value, b: Value) -> u32 {
        let (left, right) = ((self.fact)(a).zeros, (self.fact)(b).zeros);
        let amount = self.function.as_constant(b).map(|amount| amount.min(64) as u32);
        match kind {
            Binary::Add | Binary::Sub | Binary::Or | Binary::Xor => left.min(right),
            Binary::And => left.max(right),
            Binary::Mul => left + right,
            Binary::Shl => left + amount.unwrap_or(0),
            Binary::UShr | Binary::SShr => left.saturating_sub(amount.unwrap_or(64)),
            _ => 0,
        }
    }

    fn binary(&self, kind: Binary, ty: Type, a: Value, b: Value) -> Shape {
        self.binary_line(kind, ty, a, b).map_or(Shape::Varying, |(stride, jump)| self.affine(ty, stride, jump))
    }

    fn binary_line(&self, kind: Binary, ty: Type, a: Value, b: Value) -> Option<(i64, i64)> {
        let (left, right) = ((self.fact)(a), (self.fact)(b));
        let ((stride, jump), (other_stride, other_jump)) = (left.shape.line()?, right.shape.line()?);
        let scaled = |factor: i64| Some((stride.wrapping_mul(factor), jump.wrapping_mul(factor)));
        let lane_bits = |fact: Fact| fact.lane_bits(self.geometry, ty);
        let beside = |moving: Fact, still: Fact| {
            still.shape.is_flat() && lane_bits(moving).is_some_and(|bits| bits <= still.zeros)
        };
        let constant = self.function.as_constant(b);
        match kind {
            Binary::Add | Binary::Sub if jump != 0 && other_jump != 0 => None,
            Binary::Add => Some((stride.wrapping_add(other_stride), jump | other_jump)),
            Binary::Sub => Some((stride.wrapping_sub(other_stride), jump.wrapping_sub(other_jump))),
            Binary::Mul => scaled(constant? as i64),
            Binary::Shl => scaled(1i64.checked_shl(constant?.try_into().ok()?)?),
            Binary::Xor if constant == Some(ty.mask()) => scaled(-1),
            Binary::Or | Binary::Xor if beside(left, right) || beside(right, left) => Some((stride | other_stride, 0)),
            Binary::And if beside(left, right) || beside(right, left) => Some((0, 0)),
            Binary::And => (constant?.trailing_ones() >= lane_bits(left)?).then_some((stride, 0)),
            Binary::UShr | Binary::SShr => match (constant?, u64::from(lane_bits(left)?)) {
                (amount, bits) if amount >= bits => Some((0, 0)),
                (amount, _) => (amount <= stride.trailing_zeros().into()).then(|| (stride >> amount, 0)),
            },
            _ => None,
        }
    }

    fn resize(&self, kind: Convert, to: Type, a: Value) -> Shape {
        let (fact, from) = ((self.fact)(a), self.function.ty(a));
        let Some((stride, jump)) = fact.shape.line() else { return Shape::Varying };
        let wraps_at_most_once = stride.unsigned_abs().saturating_mul(self.geometry.group_lanes.into()) < 1 << 31;
        if kind == Convert::Truncate {
            self.affine(to, stride, jump)
        } else if fact.lane_bits(self.geometry, from).is_some() {
            self.affine(to, stride, 0)
        } else if from == Type::B32 && jump == 0 && wraps_at_most_once {
            self.affine(to, stride, -stride.signum() << 32)
        } else {
            Shape::Varying
        }
    }

    /// A bound that falls between groups, as in `tid < 32`, cannot split one.
    fn compare(&self, kind: Compare, a: Value, b: Value) -> Option<Shape> {
        let moving_left = (self.fact)(b).shape.is_flat();
        let (moving, bound) = if moving_left { (a, b) } else { (b, a) };
        let bits = (self.fact)(moving).lane_bits(self.geometry, self.function.ty(a))?;
        let strict = match kind {
            Compare::ULt | Compare::SLt => true,
            Compare::ULe | Compare::SLe => false,
            _ => return None,
        };
        let between_groups = if strict == moving_left {
            (self.fact)(bound).shape.is_flat() && (self.fact)(bound).zeros >= bits
        } else {
            self.function.as_constant(bound)?.trailing_ones() >= bits
        };
        between_groups.then(|| self.affine(Type::B1, 0, 0))
    }
}
