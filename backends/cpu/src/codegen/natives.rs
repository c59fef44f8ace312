//! The richer operations that this backend claims. Each gives the very bits of core's expansion.

use cutover_core::ir::{Native, Op, Value};
use cutover_llvm::text::{Element, Ty, Val, Writer};

use super::Target;
use super::region::Region;

/// What [`write`] can write.
pub const CLAIMED: &[Native] =
    &[Native::HalfAdd, Native::HalfMul, Native::HalfFma, Native::Dot4Unsigned, Native::Dot4Signed];

pub const HALF_FRACTIONS: u64 = 0x03ff_03ff;
pub const HALF_NAN: u64 = 0x7fff;
pub const HALF_INFINITY: u64 = 0x7c00;
/// The last operands of AVX-512's arithmetic that rounds down, and up.
const DIRECTED_ROUNDINGS: [u64; 2] = [9, 10];

/// What spares arithmetic on halves some work.
#[derive(Clone, Copy)]
pub struct Leeway {
    /// Nothing can tell one NaN of the result from another.
    any_nan: bool,
    /// A factor is zero or a power of two, so that the product has no more digits than a half.
    short_product: bool,
}

impl Leeway {
    pub fn of(region: &Region<'_>, value: Value) -> Self {
        let function = region.function;
        let factors = if let Op::Native(_, operands) = function.op(value) { &operands[..2] } else { &[] };
        Self {
            any_nan: region.takes_any_nan(value),
            short_product: factors.iter().any(|&factor| function.possible_ones(factor) & HALF_FRACTIONS == 0),
        }
    }
}

/// Writes an operation on scalars or vectors.
pub fn write(w: &mut Writer, target: Target, op: Native, operands: &[Val], leeway: Leeway) -> Val {
    if !op.is_half() {
        return dot(w, target, op, operands);
    }
    let ty = operands[0].ty;
    let halves = Ty::int(16).times(ty.bytes() / 2).of(Element::Float(16));
    let operands: Vec<Val> = operands.iter().map(|&operand| w.cast("bitcast", operand, halves)).collect();
    let result = half_arithmetic(w, target, op, &operands, leeway);
    let bits = w.as_int(result);
    let bits = if leeway.any_nan { bits } else { with_own_nan(w, bits) };
    w.cast("bitcast", bits, ty)
}

/// Halves, with PTX's NaN in place of any other.
pub fn with_own_nan(w: &mut Writer, bits: Val) -> Val {
    let size = w.op_constant("and", bits, HALF_NAN);
    let is_nan = w.test_constant("icmp ugt", size, HALF_INFINITY);
    w.select(is_nan, bits.ty.constant(HALF_NAN), bits)
}

/// The low and the high halves of some words, as singles.
pub fn widen_pairs(w: &mut Writer, words: Val) -> [Val; 2] {
    let halves = w.cast("bitcast", words, Ty::int(16).times(2 * words.ty.lanes()));
    [0, 1].map(|half| {
        let halves = w.permute(halves, (0..words.ty.lanes()).map(|lane| 2 * lane + half));
        let halves = w.as_float(halves);
        let singles = w.cast("fpext", halves, halves.ty.of(Element::Float(32)));
        w.as_int(singles)
    })
}

/// The reverse, rounded to nearest.
pub fn narrow_pairs(w: &mut Writer, singles: [Val; 2]) -> Val {
    let (ty, lanes) = (singles[0].ty, singles[0].ty.lanes());
    let [low, high] = singles.map(|singles| {
        let singles = w.as_float(singles);
        let halves = w.cast("fptrunc", singles, ty.of(Element::Float(16)));
        w.as_int(halves)
    });
    let halves = w.shuffle(low, high, (0..2 * lanes).map(|half| half / 2 + half % 2 * lanes));
    let halves = with_own_nan(w, halves);
    w.cast("bitcast", halves, ty)
}

/// A single holds the product of two halves exactly, and rounding their sum twice does no harm.
fn half_arithmetic(w: &mut Writer, target: Target, op: Native, halves: &[Val], leeway: Leeway) -> Val {
    let ty = halves[0].ty;
    let wide = if target.half_arithmetic { ty } else { ty.of(Element::Float(32)) };
    let operands: Vec<Val> = halves.iter().map(|&half| w.cast("fpext", half, wide)).collect();
    let result = match op {
        Native::HalfAdd => w.op("fadd", operands[0], operands[1]),
        Native::HalfMul => w.op("fmul", operands[0], operands[1]),
        _ if target.half_arithmetic => w.intrinsic("fma", &operands),
        _ if leeway.short_product => {
            let product = w.op("fmul contract", operands[0], operands[1]);
            w.op("fadd contract", product, operands[2])
        }
        _ if target.avx512 && wide.bytes() >= target.registers.bytes => w.by_register(16, &operands, either_neighbour),
        _ => corrected_sum(w, &operands),
    };
    // LLVM would otherwise see arithmetic on halves, and work it out again without keeping the singles in one piece.
    let result = w.opaque(result);
    w.cast("fptrunc", result, ty)
}

/// `a * b + c`, or if that is inexact the odd one of its neighbours, which rounds to a half as the exact sum would.
fn either_neighbour(w: &mut Writer, operands: &[Val]) -> Val {
    let [down, up] = DIRECTED_ROUNDINGS.map(|rounding| {
        w.call(operands[0].ty, "llvm.x86.avx512.vfmadd.ps.512", &[operands, &[Ty::I32.constant(rounding)]].concat(), "")
    });
    let bits = w.as_int(down);
    let lowest = w.op_constant("and", bits, 1);
    let lowest = w.opaque(lowest);
    let is_odd = w.test_constant("icmp ne", lowest, 0);
    w.select(is_odd, down, up)
}

/// The same, from the nearest sum and its error (Knuth's algorithm).
fn corrected_sum(w: &mut Writer, operands: &[Val]) -> Val {
    let (product, addend) = (w.op("fmul", operands[0], operands[1]), operands[2]);
    let sum = w.op("fadd", product, addend);
    let of_addend = w.op("fsub", sum, product);
    let of_product = w.op("fsub", sum, of_addend);
    let lost = [(product, of_product), (addend, of_addend)].map(|(term, kept)| w.op("fsub", term, kept));
    let error = w.op("fadd", lost[0], lost[1]);
    let is_inexact = w.test_constant("fcmp one", error, 0);
    let (bits, error) = (w.as_int(sum), w.as_int(error));
    let signs = w.op("xor", bits, error);
    let inward = w.op_constant("ashr", signs, 31);
    let truncated = w.op("add", bits, inward);
    let odd = w.op_constant("or", truncated, 1);
    let result = w.select(is_inexact, odd, bits);
    w.as_float(result)
}

pub fn dot(w: &mut Writer, target: Target, op: Native, operands: &[Val]) -> Val {
    let (lanes, words, signed) = (operands[0].ty.lanes(), target.words(), op == Native::Dot4Signed);
    if lanes >= words && target.vnni {
        return w.by_register(words, operands, |w, operands| dot_of_mixed_signs(w, signed, operands));
    }
    if lanes >= words && target.dot_product {
        let name = format!("llvm.aarch64.neon.{}dot.v4i32.v16i8", if signed { "s" } else { "u" });
        return w.by_register(words, operands, |w, operands| {
            let [a, b] = [0, 1].map(|at| w.cast("bitcast", operands[at], Ty::int(8).times(16)));
            w.call(operands[2].ty, &name, &[operands[2], a, b], "")
        });
    }
    if lanes >= words && target.avx2 {
        return w.by_register(words, operands, |w, operands| dot_of_pairs(w, signed, operands));
    }
    let extend = if signed { "ashr" } else { "lshr" };
    [0, 8, 16, 24].into_iter().fold(operands[2], |sum, raise| {
        let [a, b] = [0, 1].map(|at| {
            let at_top = w.op_constant("shl", operands[at], raise);
            w.op_constant(extend, at_top, 24)
        });
        let product = w.op("mul", a, b);
        w.op("add", sum, product)
    })
}

/// The processor multiplies unsigned bytes by signed ones. So one factor is moved by 128, and what that adds is taken away.
fn dot_of_mixed_signs(w: &mut Writer, signed: bool, operands: &[Val]) -> Val {
    let (&[a, b, sum], bias) = (operands, operands[0].ty.constant(0x8080_8080)) else { unreachable!("it has three") };
    let moved = w.op("xor", a, bias);
    let mut product = |sum: Val, factor: Val| {
        let factors = if signed { [factor, b] } else { [b, factor] };
        w.call(sum.ty, "llvm.x86.avx512.vpdpbusd.512", &[sum, factors[0], factors[1]], "")
    };
    let (with_bias, of_bias) = (product(sum, moved), product(sum.ty.constant(0), bias));
    w.op("sub", with_bias, of_bias)
}

/// Widens the low and the high byte of each pair. The processor's own product of bytes would saturate.
fn dot_of_pairs(w: &mut Writer, signed: bool, operands: &[Val]) -> Val {
    let ty = operands[2].ty;
    let (pairs, bytes) = (Ty::int(16).times(2 * ty.lanes()), Ty::int(8).times(4 * ty.lanes()));
    let of_bytes = if ty.bytes() == 64 { "llvm.x86.avx512.pmaddubs.w.512" } else { "llvm.x86.avx2.pmadd.ub.sw" };
    let [a, b] = [0, 1].map(|at| {
        let both = w.cast("bitcast", operands[at], pairs);
        if !signed {
            return [w.op_constant("and", both, 0xff), w.op_constant("lshr", both, 8)];
        }
        // A product with 1 takes the place of two shifts.
        let factors = [pairs.constant(1), both].map(|factor| w.cast("bitcast", factor, bytes));
        [w.call(pairs, of_bytes, &factors, ""), w.op_constant("ashr", both, 8)]
    });
    a.into_iter().zip(b).fold(operands[2], |sum, (a, b)| add_products_of_pairs(w, [a, b], sum))
}

/// Adds to each word of a register the two products of the factors' signed halves, with AVX2 or later.
pub fn add_products_of_pairs(w: &mut Writer, factors: [Val; 2], sum: Val) -> Val {
    let name = if sum.ty.bytes() == 64 { "llvm.x86.avx512.pmaddw.d.512" } else { "llvm.x86.avx2.pmadd.wd" };
    let factors = factors.map(|factor| w.cast("bitcast", factor, Ty::int(16).times(2 * sum.ty.lanes())));
    let products = w.call(sum.ty, name, &factors, "");
    w.op("add", sum, products)
}
