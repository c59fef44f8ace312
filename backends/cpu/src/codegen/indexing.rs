//! Finds the index of 32 bits in a varying address. Its vector is half as long, to test, to pass or to gather by.

use cutover_core::ir::warp::Shape;
use cutover_core::ir::{Binary, Convert, Op, Type, Value};
use cutover_llvm::text::{Element, Ty, Val, Writer};

use super::lanes::Lanes;
use super::region::{Body, Region};

/// How many additions an address may be from its index.
const MAX_TERMS: usize = 8;

/// How an index becomes a number of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Scaling {
    pub signed: bool,
    pub factor: u32,
}

impl Scaling {
    pub fn bytes(self, w: &mut Writer, index: Val) -> Val {
        let wide = w.cast(if self.signed { "sext" } else { "zext" }, index, index.ty.of(Element::Int(64)));
        w.op_constant("mul", wide, self.factor.into())
    }
}

impl Body<'_, '_, '_> {
    /// The pointer, the index and the scaling that make a global address, if it is made so.
    pub fn indexed(&mut self, address: Value) -> Option<(Val, Lanes, Scaling)> {
        let Region { function, shapes, .. } = *self.region;
        let (mut terms, mut rest) = (Vec::new(), address);
        while let Op::Binary(Binary::Add, a, b) = *function.op(rest)
            && terms.len() < MAX_TERMS
        {
            let (uniform, other) = if shapes.shape(a).is_uniform() { (a, b) } else { (b, a) };
            terms.push(Some(uniform).filter(|&term| shapes.shape(term).is_uniform() && self.can_fetch(term))?);
            rest = other;
        }
        let (widened, factor) = match *function.op(rest) {
            Op::Binary(Binary::Mul, widened, factor) => (widened, function.as_constant(factor)?),
            Op::Binary(Binary::Shl, widened, amount) => (widened, 1 << function.as_constant(amount)?.min(63)),
            _ => (rest, 1),
        };
        let Op::Convert(kind @ (Convert::ZeroExtend | Convert::SignExtend), index) = *function.op(widened) else {
            return None;
        };
        let factor = u32::try_from(factor).ok().filter(|&factor| factor != 0)?;
        if function.ty(index) != Type::B32 || shapes.shape(index) != Shape::Varying || !self.can_fetch(index) {
            return None;
        }
        let start = terms.into_iter().fold(Ty::I64.constant(0), |sum, term| {
            let term = self.value(term).scalar();
            self.e.w.op("add", sum, term)
        });
        let scaling = Scaling { signed: kind == Convert::SignExtend, factor };
        Some((self.e.w.cast("inttoptr", start, Ty::PTR), self.value(index), scaling))
    }
}
