//! What a lane computes from integers and bits.

use std::array;

use super::operation::{Operation, op};
use crate::isa::number::Integer;

/// `name` has no `v_`.
pub(super) fn named(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b32" | "movrels_b32" | "movreld_b32" | "movrelsd_b32" => op(|a: u32| a),
        "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => op(|a: u32| a),
        "mov_b16" => op(|a: u16| a),
        "mov_b64" => op(|a: u64| a),
        "cndmask_b16" => op(|a: u16, b: u16, second: bool| if second { b } else { a }),
        "cndmask_b32" => op(|a: u32, b: u32, second: bool| if second { b } else { a }),
        "cvt_i32_i16" => op(|a: i16| i32::from(a)),
        "cvt_u32_u16" => op(|a: u16| u32::from(a)),
        "cvt_pk_i16_i32" => op(|a: i32, b: i32| pack([a, b].map(|half| half.clamp(-0x8000, 0x7fff) as u32))),
        "cvt_pk_u16_u32" => op(|a: u32, b: u32| pack([a, b].map(|half| half.min(0xffff)))),
        "sat_pk_u8_i16" => op(|a: u32| u16::from_le_bytes([a, a >> 16].map(|half| (half as i16).clamp(0, 255) as u8))),

        "not_b16" => op(|a: u16| !a),
        "and_b16" => op(|a: u16, b: u16| a & b),
        "or_b16" => op(|a: u16, b: u16| a | b),
        "xor_b16" => op(|a: u16, b: u16| a ^ b),
        "not_b32" => op(|a: u32| !a),
        "and_b32" => op(|a: u32, b: u32| a & b),
        "or_b32" => op(|a: u32, b: u32| a | b),
        "xor_b32" => op(|a: u32, b: u32| a ^ b),
        "xnor_b32" => op(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => op(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => op(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => op(|a: u32, b: u32, c: u32| a & b | c),
        "bfi_b32" => op(|mask: u32, a: u32, b: u32| a & mask | b & !mask),
        "bfm_b32" => op(|width: u32, first: u32| low_bits(width).wrapping_shl(first)),
        "bfe_u32" => op(|a: u32, first: u32, width: u32| a.wrapping_shr(first) & low_bits(width)),
        "bfe_i32" => op(|a: i32, first: u32, width: u32| {
            let unused = 32 - width % 32;
            a.wrapping_shr(first).unbounded_shl(unused).unbounded_shr(unused)
        }),
        "bfrev_b32" => op(u32::reverse_bits),
        "bcnt_u32_b32" => op(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "clz_i32_u32" | "ffbh_u32" => op(|a: u32| found(a.leading_zeros())),
        "ctz_i32_b32" | "ffbl_b32" => op(|a: u32| found(a.trailing_zeros())),
        "cls_i32" | "ffbh_i32" => op(|a: i32| found((a ^ a >> 31).leading_zeros())),
        "perm_b32" => op(permute_bytes),
        "alignbit_b32" => op(|high: u32, low: u32, bits: u32| (join(high, low) >> (bits % 32)) as u32),
        "alignbyte_b32" => op(|high: u32, low: u32, bytes: u32| (join(high, low) >> (bytes % 4 * 8)) as u32),

        "lshlrev_b16" => op(|by: u16, a: u16| a.wrapping_shl(by.into())),
        "lshrrev_b16" => op(|by: u16, a: u16| a.wrapping_shr(by.into())),
        "ashrrev_i16" => op(|by: u16, a: i16| a.wrapping_shr(by.into())),
        "lshlrev_b32" => op(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => op(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => op(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => op(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => op(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => op(|by: u32, a: i64| a.wrapping_shr(by)),
        "lshl_or_b32" => op(|a: u32, by: u32, c: u32| a.wrapping_shl(by) | c),
        "lshl_add_u32" => op(|a: u32, by: u32, c: u32| a.wrapping_shl(by).wrapping_add(c)),
        "add_lshl_u32" => op(|a: u32, b: u32, by: u32| a.wrapping_add(b).wrapping_shl(by)),
        // The guide supports shifts of up to 4 only, and makes the others 0.
        "lshl_add_u64" => op(|a: u64, by: u32, c: u64| (a << if by % 8 <= 4 { by % 8 } else { 0 }).wrapping_add(c)),

        "add3_u32" => op(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => op(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_co_u32" => op(u32::overflowing_add),
        "sub_co_u32" => op(u32::overflowing_sub),
        "subrev_co_u32" => op(|a: u32, b: u32| b.overflowing_sub(a)),
        "add_co_ci_u32" | "addc_co_u32" => op(u32::carrying_add),
        "sub_co_ci_u32" | "subb_co_u32" => op(u32::borrowing_sub),
        "subrev_co_ci_u32" | "subbrev_co_u32" => op(|a: u32, b: u32, borrow: bool| b.borrowing_sub(a, borrow)),
        "sad_u8" => op(sum_of_differences::<8>),
        "sad_u16" => op(sum_of_differences::<16>),
        "sad_u32" => op(sum_of_differences::<32>),

        "mul_hi_u32" => op(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => op(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => op(|a: u32, b: u32| (u24(a) * u24(b)) as u32),
        "mul_i32_i24" => op(|a: i32, b: i32| (i24(a) * i24(b)) as i32),
        "mul_hi_u32_u24" => op(|a: u32, b: u32| ((u24(a) * u24(b)) >> 32) as u32),
        "mul_hi_i32_i24" => op(|a: i32, b: i32| ((i24(a) * i24(b)) >> 32) as i32),
        "mad_u32_u24" => op(|a: u32, b: u32, c: u32| c.wrapping_add((u24(a) * u24(b)) as u32)),
        "mad_i32_i24" => op(|a: i32, b: i32, c: i32| c.wrapping_add((i24(a) * i24(b)) as i32)),
        "mad_u32_u16" => op(|a: u16, b: u16, c: u32| c.wrapping_add(u32::from(a) * u32::from(b))),
        "mad_i32_i16" => op(|a: i16, b: i16, c: i32| c.wrapping_add(i32::from(a) * i32::from(b))),
        "mad_u64_u32" => op(|a: u32, b: u32, c: u64| c.overflowing_add(u64::from(a) * u64::from(b))),
        // The flag is bit 64 of the sum.
        "mad_i64_i32" => op(|a: i32, b: i32, c: i64| {
            let (sum, overflowed) = c.overflowing_add(i64::from(a) * i64::from(b));
            (sum, (sum < 0) != overflowed)
        }),
        _ => return of_any_type::<false>(name),
    })
}

/// The operation that the `clamp` modifier turns `name` into.
pub(super) fn saturating(name: &str) -> Option<Operation> {
    of_any_type::<true>(name)
}

fn of_any_type<const CLAMP: bool>(name: &str) -> Option<Operation> {
    match name.rsplit_once('_')? {
        ("dot4_u32", "u8") => Some(dot::<8>([false; 3], CLAMP)),
        ("dot2_u32", "u16") => Some(dot::<16>([false; 3], CLAMP)),
        ("dot4_i32" | "dot4c_i32", "i8") => Some(dot::<8>([true; 3], CLAMP)),
        ("dot2_i32" | "dot2c_i32", "i16") => Some(dot::<16>([true; 3], CLAMP)),
        (stem, "u16") => arithmetic::<u16, CLAMP>(stem),
        (stem, "i16") => arithmetic::<i16, CLAMP>(stem),
        (stem, "u32") => arithmetic::<u32, CLAMP>(stem),
        (stem, "i32") => arithmetic::<i32, CLAMP>(stem),
        _ => None,
    }
}

fn arithmetic<T: Integer, const CLAMP: bool>(stem: &str) -> Option<Operation> {
    let fit = |exact: i64| T::of_bits(if CLAMP { exact.clamp(T::MIN, T::MAX) } else { exact } as u64);
    Some(match stem {
        "add" | "add_nc" => op(move |a: T, b: T| fit(a.into() + b.into())),
        "sub" | "sub_nc" => op(move |a: T, b: T| fit(a.into() - b.into())),
        "subrev" | "subrev_nc" => op(move |a: T, b: T| fit(b.into() - a.into())),
        "mad" | "mad_legacy" => op(move |a: T, b: T, c: T| fit(a.into().wrapping_mul(b.into()).wrapping_add(c.into()))),
        _ if CLAMP => return None,
        "mul_lo" => op(move |a: T, b: T| fit(a.into().wrapping_mul(b.into()))),
        "min" => op(T::min),
        "max" => op(T::max),
        "min3" => op(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => op(|a: T, b: T, c: T| a.max(b).max(c)),
        "med3" => op(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        "minmax" => op(|a: T, b: T, c: T| a.min(b).max(c)),
        "maxmin" => op(|a: T, b: T, c: T| a.max(b).min(c)),
        _ => return None,
    })
}

/// The elements of `BITS` bits in `word`.
fn elements<const BITS: u32>(word: u32, signed: bool) -> impl Iterator<Item = i64> {
    (1..=32 / BITS).map(move |count| {
        let top = word << (32 - count * BITS);
        if signed { (top as i32 >> (32 - BITS)).into() } else { (top >> (32 - BITS)).into() }
    })
}

/// `signed` is about each of the two factors, and the sum.
pub(super) fn dot<const BITS: u32>(signed: [bool; 3], clamp: bool) -> Operation {
    let (least, most) = if signed[2] { (i32::MIN.into(), i32::MAX.into()) } else { (0, u32::MAX.into()) };
    op(move |a: u32, b: u32, c: u32| {
        let products = elements::<BITS>(a, signed[0]).zip(elements::<BITS>(b, signed[1])).map(|(a, b)| a * b);
        let sum: i64 = products.chain(elements::<32>(c, signed[2])).sum();
        (if clamp { sum.clamp(least, most) } else { sum }) as u32
    })
}

fn sum_of_differences<const BITS: u32>(a: u32, b: u32, c: u32) -> u32 {
    let pairs = elements::<BITS>(a, false).zip(elements::<BITS>(b, false));
    pairs.fold(c, |sum, (a, b)| sum.wrapping_add(a.abs_diff(b) as u32))
}

fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = join(high, low);
    u32::from_le_bytes(array::from_fn(|index| match selectors >> (8 * index) & 0xff {
        byte @ 0..8 => (bytes >> (8 * byte)) as u8,
        // The sign of one of the four halves.
        half @ 8..12 => ((bytes >> (16 * (half - 8))) as i16 >> 15) as u8,
        12 => 0,
        _ => 0xff,
    }))
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn pack([low, high]: [u32; 2]) -> u32 {
    low & 0xffff | high << 16
}

fn low_bits(width: u32) -> u32 {
    (1 << (width % 32)) - 1
}

/// A search for a bit gives -1 if there is none.
fn found(position: u32) -> u32 {
    if position < 32 { position } else { u32::MAX }
}

fn u24(a: u32) -> u64 {
    (a & 0xff_ffff).into()
}

fn i24(a: i32) -> i64 {
    (a << 8 >> 8).into()
}
