//! Integer arithmetic (9.7.1).

use crate::ir::emit::Bits;
use crate::ir::{Binary, Compare, Native, Type};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operation::Operation;
use crate::ptx::lower::types::Kind;

const TYPES: &[&str] = &["u16", "u32", "u64", "s16", "s32", "s64"];
const WORDS: &[&str] = &["u32", "s32"];

/// The integers of some width.
#[derive(Clone, Copy)]
pub struct Range {
    pub bits: u32,
    signed: bool,
}

impl Range {
    pub const fn new(bits: u32, signed: bool) -> Self {
        Self { bits, signed }
    }

    /// Limits a signed number, which must be wider, to the range.
    pub fn clamp(self, x: Bits<'_>) -> Bits<'_> {
        let greatest: u64 = (1 << (self.bits - u32::from(self.signed))) - 1;
        x.smax(if self.signed { !greatest } else { 0 }).smin(greatest)
    }
}

/// The type of an instruction that can also work on a pair of 16-bit integers.
#[derive(Clone, Copy)]
struct Elements {
    ty: DataType,
    paired: bool,
}

impl Elements {
    fn take(operation: &mut Operation<'_>) -> Result<Self> {
        let pair = operation.choice(&[("u16x2", Kind::Unsigned), ("s16x2", Kind::Signed)]);
        let ty = pair.map_or_else(|| operation.ty(TYPES), |kind| Ok(DataType { kind, storage: Type::B16 }))?;
        Ok(Self { ty, paired: pair.is_some() })
    }

    /// Lowers `d, a, b` as a function of each element.
    fn compute<'a>(
        self,
        body: &mut Body<'a>,
        operation: &Operation<'a>,
        function: impl Fn([Bits<'a>; 2]) -> Bits<'a>,
    ) -> Result {
        if !self.paired {
            return body.compute(operation, self.ty, [self.ty; 2], function);
        }
        body.compute(operation, DataType::B32, [DataType::B32; 2], |sources| {
            Bits::pack(&[0, 1].map(|index| function(sources.map(|pair| pair.element(Type::B16, index)))), Type::B32)
        })
    }
}

/// Takes a modifier that only `.s32` allows.
fn signed_word_flag(operation: &mut Operation<'_>, ty: DataType, word: &str) -> bool {
    ty.is_signed() && ty.storage == Type::B32 && operation.flag(word)
}

/// `a op b` for signed words, limited to their range.
fn saturating<'e>(op: Binary, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
    let exact = a.extend(Type::B64, true).binary(op, b.extend(Type::B64, true));
    Range::new(32, true).clamp(exact).resize(Type::B32)
}

/// The high half of a product.
pub fn multiply_high<'e>(ty: DataType, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
    a.binary(if ty.is_signed() { Binary::SMulHigh } else { Binary::UMulHigh }, b)
}

/// The operation of `min` or `max`.
pub fn extreme_op(word: &str, ty: DataType) -> Binary {
    match (word, ty.is_signed()) {
        ("min", true) => Binary::SMin,
        ("min", false) => Binary::UMin,
        (_, true) => Binary::SMax,
        (_, false) => Binary::UMax,
    }
}

/// `add`, `sub`.
pub fn add<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (op, elements) = match operation.opcode {
        "add" => (Binary::Add, Elements::take(operation)?),
        _ => (Binary::Sub, Elements { ty: operation.ty(TYPES)?, paired: false }),
    };
    let saturate = signed_word_flag(operation, elements.ty, "sat");
    elements.compute(body, operation, |[a, b]| if saturate { saturating(op, a, b) } else { a.binary(op, b) })
}

/// `mul`, `mad`, `mul24`, `mad24`.
pub fn multiply<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let short = operation.opcode.ends_with("24");
    let ty = operation.ty(if short { WORDS } else { TYPES })?;
    let part = operation.required_word(if short { &["lo", "hi"] } else { &["lo", "hi", "wide"] })?;
    let result = match part {
        "wide" => ty
            .with_storage(Type::of_bits(ty.storage.bits() * 2).ok_or_else(|| invalid!("`.wide` takes 16 or 32 bits"))?),
        _ => ty,
    };
    let product = |a: Bits<'a>, b: Bits<'a>| {
        let signed = ty.is_signed();
        let low_24 = |x: Bits<'a>| if signed { (x << 8).sshr(8) } else { x & 0xff_ffff };
        let (a, b) = if short { (low_24(a), low_24(b)) } else { (a, b) };
        match part {
            "hi" if short => ((a.extend(Type::B64, signed) * b.extend(Type::B64, signed)) >> 16).resize(Type::B32),
            "hi" => multiply_high(ty, a, b),
            _ => a.extend(result.storage, signed) * b.extend(result.storage, signed),
        }
    };
    if operation.opcode.starts_with("mul") {
        return body.compute(operation, result, [ty; 2], |[a, b]| product(a, b));
    }
    let saturate = part == "hi" && signed_word_flag(operation, ty, "sat");
    body.compute(operation, result, [ty, ty, result], |[a, b, c]| {
        if saturate { saturating(Binary::Add, product(a, b), c) } else { product(a, b) + c }
    })
}

/// `div`, `rem`.
pub fn divide<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(TYPES)?;
    let op = match (operation.opcode, ty.is_signed()) {
        ("div", true) => Binary::SDiv,
        ("div", false) => Binary::UDiv,
        (_, true) => Binary::SRem,
        (_, false) => Binary::URem,
    };
    body.compute(operation, ty, [ty; 2], |[a, b]| a.binary(op, b))
}

/// `abs`, `neg`.
pub fn change_sign<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(&["s16", "s32", "s64"])?;
    body.compute(operation, ty, [ty], |[a]| if operation.opcode == "abs" { a.smax(-a) } else { -a })
}

/// `min`, `max`.
pub fn extreme<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let elements @ Elements { ty, paired } = Elements::take(operation)?;
    let relu = ty.is_signed() && (paired || ty.storage == Type::B32) && operation.flag("relu");
    elements.compute(body, operation, |[a, b]| {
        let result = a.binary(extreme_op(operation.opcode, ty), b);
        if relu { result.smax(0) } else { result }
    })
}

/// `sad`.
pub fn absolute_difference<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(TYPES)?;
    let less = if ty.is_signed() { Compare::SLt } else { Compare::ULt };
    body.compute(operation, ty, [ty; 3], |[a, b, c]| c + a.compare(less, b).select(b - a, a - b))
}

/// `dp4a`, `dp2a`.
pub fn dot_product<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (a_type, b_type) = (operation.ty(WORDS)?, operation.ty(WORDS)?);
    let (a_element, first, count) = match operation.opcode {
        "dp4a" => (Type::B8, 0, 4),
        _ => (Type::B16, operation.required_choice(&[("lo", 0), ("hi", 2)])?, 2),
    };
    let native = body.links.claimed(if a_type.is_signed() { Native::Dot4Signed } else { Native::Dot4Unsigned });
    body.compute(operation, a_type, [a_type, b_type, a_type], |[a, b, c]| {
        if let Some(op) = native.filter(|_| a_element == Type::B8 && a_type == b_type) {
            return a.native(op, &[b, c]);
        }
        (0..count).fold(c, |sum, index| {
            let a = a.element(a_element, index).extend(Type::B32, a_type.is_signed());
            sum + a * b.element(Type::B8, first + index).extend(Type::B32, b_type.is_signed())
        })
    })
}
