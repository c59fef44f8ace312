//! Video instructions (9.7.18). The scalar ones work in 64 bits, and the SIMD ones in 32 for each lane.

use alloc::vec::Vec;

use super::bit_field::count_limit;
use super::compare::Relation;
use super::integer::Range;
use crate::ir::emit::Bits;
use crate::ir::{Binary, Type};
use crate::ptx::ast::Operand;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Error, Result, invalid};
use crate::ptx::lower::operation::Operation;

const WORDS: &[&str] = &["u32", "s32"];

/// What an instruction does first, to signed numbers that cannot overflow.
#[derive(Clone, Copy)]
enum Primary {
    Plain(Binary),
    AbsoluteDifference,
    Average,
    /// The shift, and what limits its amount.
    Shift(Binary, for<'e> fn(Bits<'e>) -> Bits<'e>),
    Compare(Relation),
}

impl Primary {
    fn apply<'e>(self, a: Bits<'e>, b: Bits<'e>) -> Bits<'e> {
        match self {
            Self::Plain(op) => a.binary(op, b),
            Self::AbsoluteDifference => a.smax(b) - a.smin(b),
            // Halves round away from zero.
            Self::Average => (a + b + 1 + (a + b).sign_fill()).sshr(1),
            Self::Shift(op, limit) => wrap(a.binary(op, limit(b)), 34),
            Self::Compare(relation) => relation.holds(a, b).resize(a.ty()),
        }
    }
}

/// The lowest bits of a number, as a signed one. The manual gives intermediate results 33 or 34.
fn wrap(x: Bits<'_>, bits: u64) -> Bits<'_> {
    let spare = x.width() - bits;
    (x << spare).sshr(spare)
}

/// The types and modifiers that all but `vmad` have.
struct Mode {
    primary: Primary,
    /// Whether the result, and with it `c`, is signed.
    signed: bool,
    sources: [DataType; 2],
    saturate: bool,
}

impl Mode {
    fn take(operation: &mut Operation<'_>) -> Result<Self> {
        let primary = match operation.opcode.trim_end_matches(['2', '4']) {
            "vadd" => Primary::Plain(Binary::Add),
            "vsub" => Primary::Plain(Binary::Sub),
            "vmin" => Primary::Plain(Binary::SMin),
            "vmax" => Primary::Plain(Binary::SMax),
            "vabsdiff" => Primary::AbsoluteDifference,
            "vavrg" => Primary::Average,
            "vshl" => Primary::Shift(Binary::Shl, count_limit(operation)?),
            "vshr" => Primary::Shift(Binary::SShr, count_limit(operation)?),
            _ => Primary::Compare(operation.required_choice(&Relation::SIGNED)?),
        };
        let has_result_type = !matches!(primary, Primary::Compare(_));
        let signed = has_result_type && operation.ty(WORDS)?.is_signed();
        let second = if matches!(primary, Primary::Shift(..)) { &["u32"] } else { WORDS };
        let sources = [operation.ty(WORDS)?, operation.ty(second)?];
        Ok(Self { primary, signed, sources, saturate: has_result_type && operation.flag("sat") })
    }

    /// The result for a field of the destination.
    fn apply<'e>(&self, a: Bits<'e>, b: Bits<'e>, field: Type) -> Bits<'e> {
        let result = self.primary.apply(a, b);
        if self.saturate { Range::new(field.bits(), self.signed).clamp(result) } else { result }
    }
}

/// Bytes or halves that an operand picks, the lowest first.
struct Selector {
    element: Type,
    indices: Vec<usize>,
}

/// An operand without its selector, and the selector.
fn split<'a>(operand: &Operand<'a>) -> (Operand<'a>, Option<Selector>) {
    match *operand {
        // A single letter is the element of a vector. The parser has checked the digits.
        Operand::Select(name, selector) if selector.len() > 1 => {
            let element = if selector.starts_with('b') { Type::B8 } else { Type::B16 };
            let indices = selector.bytes().skip(1).rev().map(|digit| (digit - b'0').into()).collect();
            (Operand::Name(name), Some(Selector { element, indices }))
        }
        _ => (operand.clone(), None),
    }
}

fn wrong_selector() -> Error {
    invalid!("an operand's selector does not suit the instruction")
}

/// A byte, a half or the whole of a word.
#[derive(Clone, Copy)]
struct Field {
    ty: Type,
    index: usize,
}

impl Field {
    /// An operand of a scalar instruction without its selector, and what that picks.
    fn split<'a>(operand: &Operand<'a>) -> Result<(Operand<'a>, Self)> {
        let (plain, selector) = split(operand);
        let Some(Selector { element, indices }) = selector else {
            return Ok((plain, Self { ty: Type::B32, index: 0 }));
        };
        match indices[..] {
            [index] if index < lane_count(element) => Ok((plain, Self { ty: element, index })),
            _ => Err(wrong_selector()),
        }
    }

    /// A word with this field replaced by the low bits of another.
    fn insert<'e>(self, word: Bits<'e>, value: Bits<'e>) -> Bits<'e> {
        let start = self.index as u64 * u64::from(self.ty.bits());
        (word & !(self.ty.mask() << start)) | ((value & self.ty.mask()) << start)
    }
}

fn lane_count(element: Type) -> usize {
    (Type::B32.bits() / element.bits()) as usize
}

/// Reads the field that an operand picks, extended to 64 bits.
fn read_field<'a>(body: &mut Body<'a>, operand: &Operand<'a>, ty: DataType) -> Result<Bits<'a>> {
    let (plain, field) = Field::split(operand)?;
    Ok(body.read(&plain, ty)?.element(field.ty, field.index).extend(Type::B64, ty.is_signed()))
}

/// `vadd`, `vsub`, `vabsdiff`, `vmin`, `vmax`, `vshl`, `vshr`, `vset`.
pub fn scalar<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let mode = Mode::take(operation)?;
    let (destination, a, b, c) = match operation.operands {
        [destination, a, b, c] => (destination, a, b, Some(body.read(c, DataType::B32)?)),
        _ => operation.operands().map(|[destination, a, b]| (destination, a, b, None))?,
    };
    let (destination, field) = Field::split(destination)?;
    let (a, b) = (read_field(body, a, mode.sources[0])?, read_field(body, b, mode.sources[1])?);
    let result = mode.apply(a, b, field.ty);
    let secondary = operation.choice(&[("add", Binary::Add), ("min", Binary::SMin), ("max", Binary::SMax)]);
    let result = match (secondary, field.ty, c) {
        (None, Type::B32, _) => result.resize(Type::B32),
        (_, _, None) => return Err(operation.wrong_count(4)),
        (None, _, Some(c)) => field.insert(c, result.resize(Type::B32)),
        (Some(op), Type::B32, Some(c)) => {
            wrap(result, 33).binary(op, c.extend(Type::B64, mode.signed)).resize(Type::B32)
        }
        (Some(_), ..) => return Err(wrong_selector()),
    };
    body.write(&destination, DataType::B32, result)
}

/// `vmad`. Its sources decide whether the result is signed, whatever the first type says.
pub fn multiply_add<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (result_type, a_type, b_type) = (operation.ty(WORDS)?, operation.ty(WORDS)?, operation.ty(WORDS)?);
    let [destination, sources @ ..] = operation.operands::<4>()?;
    let [(a, minus_a), (b, minus_b), (c, minus_c)] = sources.each_ref().map(|source| match source {
        Operand::Negate(operand) => (&**operand, true),
        _ => (source, false),
    });
    let (minus_product, plus_one, saturate) = (minus_a != minus_b, operation.flag("po"), operation.flag("sat"));
    if [minus_product, minus_c, plus_one].into_iter().filter(|&chosen| chosen).count() > 1 {
        return Err(invalid!("only one of a negated product, a negated addend and `.po` is allowed"));
    }
    let scale = operation.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
    let signed_factors = a_type.is_signed() || b_type.is_signed();
    let signed = signed_factors || minus_product || minus_c;

    let product = read_field(body, a, a_type)? * read_field(body, b, b_type)?;
    // Only this product can pass the range of 64 signed bits, and it saturates long before.
    let product = if saturate && !signed_factors { product.umin(1 << 62) } else { product };
    let c = body.read(c, result_type)?.extend(Type::B64, signed);
    let sum = match (minus_product, minus_c) {
        (true, _) => c - product,
        (_, true) => product - c,
        _ => product + c + u64::from(plus_one),
    };
    let scaled = sum.sshr(scale);
    let result = if saturate { Range::new(32, signed).clamp(scaled) } else { scaled };
    body.write(destination, result_type, result.resize(Type::B32))
}

/// `vadd2`, `vadd4`, and the same of `vsub`, `vavrg`, `vabsdiff`, `vmin`, `vmax` and `vset`.
pub fn simd<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let mode = Mode::take(operation)?;
    let accumulate = !mode.saturate && operation.flag("add");
    let element = if operation.opcode.ends_with('2') { Type::B16 } else { Type::B8 };
    let lanes = lane_count(element);
    let picks = |operand, first: usize| match split(operand) {
        (plain, None) => Ok((plain, (first..first + lanes).collect())),
        (plain, Some(selector)) if selector.element == element => Ok((plain, selector.indices)),
        _ => Err(wrong_selector()),
    };
    let [destination, a, b, c] = operation.operands()?;
    let ((destination, mask), (a, a_picks), (b, b_picks)) = (picks(destination, 0)?, picks(a, 0)?, picks(b, lanes)?);
    let is_mask = mask.is_sorted_by(|low, high| low < high) && mask.iter().all(|&lane| lane < lanes);
    if !is_mask || a_picks.len() != lanes || b_picks.len() != lanes {
        return Err(wrong_selector());
    }

    let [a_type, b_type] = mode.sources;
    let words = [body.read(&a, a_type)?, body.read(&b, b_type)?];
    let source = |pick: usize, ty: DataType| {
        words[pick / lanes].element(element, pick % lanes).extend(Type::B32, ty.is_signed())
    };
    let result = mask.into_iter().fold(body.read(c, DataType::B32)?, |word, index| {
        let lane = mode.apply(source(a_picks[index], a_type), source(b_picks[index], b_type), element);
        if accumulate { word + lane } else { Field { ty: element, index }.insert(word, lane) }
    });
    body.write(&destination, DataType::B32, result)
}
