//! Comparison and selection (9.7.6, 9.7.7).

use alloc::vec::Vec;

use super::logic::BITWISE;
use crate::ir::emit::Bits;
use crate::ir::{Binary, Compare, Type};
use crate::ptx::ast::Operand;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::numeric::Format;
use crate::ptx::lower::operation::Operation;
use crate::ptx::lower::types::Kind;

const SELECTED: &[&str] = &["b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64"];
const COMPARED: &[&str] =
    &["b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64", "f16", "f16x2", "bf16", "bf16x2"];

/// A comparison in the IR's terms.
#[derive(Clone, Copy)]
pub struct Relation {
    op: Compare,
    swapped: bool,
    negated: bool,
}

impl Relation {
    pub const SIGNED: [(&'static str, Self); 6] = Self::ordered(Compare::Eq, Compare::Ne, Compare::SLt, Compare::SLe);

    const fn of(op: Compare) -> Self {
        Self { op, swapped: false, negated: false }
    }

    const fn swap(self) -> Self {
        Self { swapped: true, ..self }
    }

    const fn negate(self) -> Self {
        Self { negated: true, ..self }
    }

    /// `eq`, `ne`, `lt`, `le`, `gt` and `ge`.
    const fn ordered(eq: Compare, ne: Compare, lt: Compare, le: Compare) -> [(&'static str, Self); 6] {
        let (lt, le) = (Self::of(lt), Self::of(le));
        [("eq", Self::of(eq)), ("ne", Self::of(ne)), ("lt", lt), ("le", le), ("gt", lt.swap()), ("ge", le.swap())]
    }

    fn take(operation: &mut Operation<'_>, ty: DataType) -> Result<Self> {
        const UNSIGNED: [(&str, Relation); 6] = Relation::ordered(Compare::Eq, Compare::Ne, Compare::ULt, Compare::ULe);
        const FLOAT: [(&str, Relation); 6] = Relation::ordered(Compare::FEq, Compare::FNe, Compare::FLt, Compare::FLe);
        const HEIGHTS: [(&str, Relation); 4] = [
            ("lo", Relation::of(Compare::ULt)),
            ("ls", Relation::of(Compare::ULe)),
            ("hi", Relation::of(Compare::ULt).swap()),
            ("hs", Relation::of(Compare::ULe).swap()),
        ];
        const UNORDERED: [(&str, Relation); 8] = [
            ("equ", Relation::of(Compare::FNe).negate()),
            ("neu", Relation::of(Compare::FEq).negate()),
            ("ltu", Relation::of(Compare::FLe).swap().negate()),
            ("leu", Relation::of(Compare::FLt).swap().negate()),
            ("gtu", Relation::of(Compare::FLe).negate()),
            ("geu", Relation::of(Compare::FLt).negate()),
            ("num", Relation::of(Compare::FUnordered).negate()),
            ("nan", Relation::of(Compare::FUnordered)),
        ];
        let (usual, others): (&[_], &[_]) = match ty.kind {
            Kind::Float(_) => (&FLOAT, &UNORDERED),
            Kind::Unsigned => (&UNSIGNED, &HEIGHTS),
            Kind::Signed => (&Self::SIGNED, &[]),
            Kind::Untyped | Kind::Predicate => (&UNSIGNED[..2], &[]),
        };
        operation.choice(others).map_or_else(|| operation.required_choice(usual), Ok)
    }

    pub fn holds<'e>(self, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
        let result = if self.swapped { b.compare(self.op, a) } else { a.compare(self.op, b) };
        if self.negated { !result } else { result }
    }
}

/// What `set` and `setp` have in common.
struct Comparison<'a> {
    destination: &'a Operand<'a>,
    /// One for each element, the lowest first.
    results: Vec<Bits<'a>>,
    /// The Boolean operation and its predicate.
    combine: Option<(Binary, Bits<'a>)>,
}

impl<'a> Comparison<'a> {
    fn lower(body: &mut Body<'a>, operation: &mut Operation<'a>, ty: DataType) -> Result<Self> {
        let relation = Relation::take(operation, ty)?;
        let flush = matches!(ty.format(), Some(Format::Single | Format::Half)) && operation.flag("ftz");
        let (destination, [a, b], combine) = match operation.choice(&BITWISE) {
            Some(op) => {
                let (destination, [a, b, c]) = body.sources(operation, [ty, ty, DataType::PRED])?;
                (destination, [a, b], Some((op, c)))
            }
            None => body.sources(operation, [ty; 2]).map(|(destination, sources)| (destination, sources, None))?,
        };
        let element = |x, index| ty.format().map_or(x, |format| format.unpack(x, index, flush));
        let results = (0..ty.elements()).map(|index| relation.holds(element(a, index), element(b, index))).collect();
        Ok(Self { destination, results, combine })
    }

    fn combined(&self, result: Bits<'a>) -> Bits<'a> {
        self.combine.map_or(result, |(op, other)| result.binary(op, other))
    }
}

/// `setp`.
pub fn set_predicate<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(COMPARED)?;
    let comparison = Comparison::lower(body, operation, ty)?;
    let first = comparison.results[0];
    let second = || comparison.combined(comparison.results.get(1).copied().unwrap_or_else(|| !first));
    body.write_pair(comparison.destination, DataType::PRED, comparison.combined(first), second)
}

/// `set`.
pub fn set<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let result = operation.ty(&["u16", "s16", "u32", "s32", "f32", "f16", "f16x2", "bf16", "bf16x2"])?;
    let ty = operation.ty(COMPARED)?;
    let element = Type::of_bits(result.storage.bits() / ty.elements() as u32);
    let element =
        element.filter(|&element| result.format().map_or(element.bits() >= 16, |format| format.storage() == element));
    let element = element.ok_or_else(|| invalid!("`{result}` cannot hold a comparison of `{ty}`"))?;
    let comparison = Comparison::lower(body, operation, ty)?;
    let truth = body.emit.constant(element, result.format().map_or(u64::MAX, Format::one));
    let elements: Vec<_> =
        comparison.results.iter().map(|&holds| comparison.combined(holds).select(truth, 0)).collect();
    body.write(comparison.destination, result, Bits::pack(&elements, result.storage))
}

/// `selp`.
pub fn select<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(SELECTED)?;
    body.compute(operation, ty, [ty, ty, DataType::PRED], |[a, b, condition]| condition.select(a, b))
}

/// `slct`.
pub fn select_by_sign<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, tested) = (operation.ty(SELECTED)?, operation.ty(&["s32", "f32"])?);
    let flush = tested.format().is_some() && operation.flag("ftz");
    body.compute(operation, ty, [ty, ty, tested], |[a, b, c]| {
        tested.format().map_or_else(|| c.sge(0), |format| format.unpack(c, 0, flush).fge(0.0)).select(a, b)
    })
}
