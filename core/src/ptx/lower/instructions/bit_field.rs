//! Instructions on the bits and bytes of an integer (9.7.1, 9.7.9.7).

use crate::ir::emit::Bits;
use crate::ir::{Type, Unary};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::Result;
use crate::ptx::lower::operation::Operation;

const UNTYPED: &[&str] = &["b32", "b64"];
const INTEGERS: &[&str] = &["u32", "u64", "s32", "s64"];
const WORD: DataType = DataType::B32;

/// For each mode of `prmt`, the selectors of the plain form that its four settings stand for.
const PERMUTATIONS: [(&str, u64); 6] = [
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

/// The lowest `count` bits set, or all if that is the width or more.
fn low_bits(count: Bits<'_>) -> Bits<'_> {
    !(count.like(u64::MAX) << count)
}

/// The lowest `count` bits of `x`, extended. `count` is the width at most.
fn low_field<'e>(x: Bits<'e>, count: Bits<'e>, signed: bool) -> Bits<'e> {
    if !signed {
        return x & low_bits(count);
    }
    let spare = x.like(x.width()) - count;
    (x << spare).sshr(spare)
}

/// Takes `.clamp` or `.wrap`, and gives what it does to a number of bits.
pub fn count_limit(operation: &mut Operation<'_>) -> Result<for<'e> fn(Bits<'e>) -> Bits<'e>> {
    Ok(if operation.required_word(&["clamp", "wrap"])? == "clamp" {
        |count| count.umin(32)
    } else {
        |count| count & 31
    })
}

/// `popc`, `clz`, `brev`.
pub fn unary<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(UNTYPED)?;
    let (op, result) = match operation.opcode {
        "popc" => (Unary::CountOnes, WORD),
        "clz" => (Unary::LeadingZeros, WORD),
        _ => (Unary::ReverseBits, ty),
    };
    body.compute(operation, result, [ty], |[a]| a.unary(op).resize(result.storage))
}

/// `bfind`.
pub fn find_highest<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(INTEGERS)?;
    let as_shift = operation.flag("shiftamt");
    body.compute(operation, WORD, [ty], |[a]| {
        let magnitude = if ty.is_signed() { a ^ a.sign_fill() } else { a };
        let zeros = magnitude.unary(Unary::LeadingZeros).resize(Type::B32);
        if as_shift { zeros.unless(magnitude.eq(0), u64::MAX) } else { zeros.like(a.width() - 1) - zeros }
    })
}

/// `fns`.
pub fn find_nth<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.ty(&["b32"])?;
    body.compute(operation, WORD, [WORD; 3], |[mask, base, offset]| {
        // A search downward is one upward in the mirror image.
        let downward = offset.slt(0);
        let mirror = downward.select(base.like(31), 0);
        let mask = mask.unless(downward, mask.unary(Unary::ReverseBits));
        let candidates = mask & (offset.eq(0).select(base.like(1), u64::MAX) << (base ^ mirror));
        let rank = offset.smax(-offset).unless(offset.eq(0), 1);
        // The highest position with fewer than `rank` candidates below it.
        let position = [16, 8, 4, 2, 1].into_iter().fold(base.like(0), |position, step| {
            let below = (candidates & low_bits(position + step)).unary(Unary::CountOnes);
            position.unless(below.ult(rank), position + step)
        });
        (position ^ mirror).unless(candidates.unary(Unary::CountOnes).ult(rank), u64::MAX)
    })
}

/// `bfe`.
pub fn extract<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(INTEGERS)?;
    body.compute(operation, ty, [ty, WORD, WORD], |[a, start, length]| {
        let [start, length] = [start, length].map(|count| (count & 0xff).resize(ty.storage));
        let shifted = if ty.is_signed() { a.sshr(start) } else { a >> start };
        low_field(shifted, length.umin(a.width()), ty.is_signed())
    })
}

/// `bfi`.
pub fn insert<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(UNTYPED)?;
    body.compute(operation, ty, [ty, ty, WORD, WORD], |[field, base, start, length]| {
        let [start, length] = [start, length].map(|count| (count & 0xff).resize(ty.storage));
        let mask = low_bits(length) << start;
        (base & !mask) | ((field << start) & mask)
    })
}

/// `szext`.
pub fn extend<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, limit) = (operation.ty(&["u32", "s32"])?, count_limit(operation)?);
    body.compute(operation, ty, [ty, WORD], |[a, count]| low_field(a, limit(count), ty.is_signed()))
}

/// `bmsk`.
pub fn mask<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, limit) = (operation.ty(&["b32"])?, count_limit(operation)?);
    body.compute(operation, ty, [ty; 2], |[start, length]| low_bits(limit(length)) << limit(start))
}

/// `prmt`.
pub fn permute<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, mode) = (operation.ty(&["b32"])?, operation.choice(&PERMUTATIONS));
    let emit = body.emit;
    body.compute(operation, ty, [ty; 3], |[a, b, control]| {
        let selectors = match mode {
            Some(table) => {
                (emit.constant(Type::B64, table) >> ((control & 3) << 4).resize(Type::B64)).resize(Type::B32)
            }
            None => control,
        };
        (0..4).fold(a.like(0), |result, index| {
            let selector = selectors >> (4 * index);
            let byte = if_nonzero(selector & 4, b, a) >> ((selector & 3) << 3);
            result | ((if_nonzero(selector & 8, (byte << 24).sign_fill(), byte) & 0xff) << (8 * index))
        })
    })
}

fn if_nonzero<'e>(test: Bits<'e>, if_true: Bits<'e>, if_false: Bits<'e>) -> Bits<'e> {
    test.ne(0).select(if_true, if_false)
}
