//! Scalar arithmetic.

use super::number::{IntegerType, Predicate, Type};
use super::syntax::{Text, Uniform};
use super::{Execute, infallible};
use crate::Fault;
use crate::wave::{EXEC, NULL};

/// What an operation sees. `a` and `b` are extended as `ty` says, which is the end of the instruction's name.
#[derive(Clone, Copy)]
struct Inputs {
    a: i128,
    b: i128,
    scc: bool,
    ty: IntegerType,
}

/// The result, and the new `SCC`.
type Operation = fn(Inputs) -> (i128, bool);

impl Inputs {
    fn keep_scc(self, result: i128) -> (i128, bool) {
        (result, self.scc)
    }

    fn scc_if_nonzero(self, result: i128) -> (i128, bool) {
        (result, self.ty.wrap(result) != 0)
    }

    /// That is a carry or borrow if the type is unsigned, and an overflow if it is signed.
    fn scc_if_wrapped(self, result: i128) -> (i128, bool) {
        (result, self.ty.wrap(result) != result)
    }

    fn bit_number(self, value: i128) -> u32 {
        value as u32 % self.ty.bits
    }

    /// `a`, with its highest bit in bit 63.
    fn top_aligned(self) -> u64 {
        (self.a as u64) << (64 - self.ty.bits)
    }

    /// A search for a bit gives -1 if there is none.
    fn found(self, position: u32) -> (i128, bool) {
        self.keep_scc(if position < self.ty.bits { position.into() } else { -1 })
    }

    fn bit_field(self) -> i128 {
        match (self.b >> 16 & 0x7f) as u32 {
            0 => 0,
            width => self.ty.extend_from(width.min(self.ty.bits), self.a >> self.bit_number(self.b)),
        }
    }
}

fn operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "mov" | "movk" | "sext_i32" => |x| x.keep_scc(x.a),
        "cselect" => |x| x.keep_scc(if x.scc { x.a } else { x.b }),
        "cmov" | "cmovk" => |x| x.keep_scc(if x.scc { x.b } else { x.a }),
        "add" | "addk" => |x| x.scc_if_wrapped(x.a + x.b),
        "sub" => |x| x.scc_if_wrapped(x.a - x.b),
        "addc" => |x| x.scc_if_wrapped(x.a + x.b + i128::from(x.scc)),
        "subb" => |x| x.scc_if_wrapped(x.a - x.b - i128::from(x.scc)),
        "lshl1_add" => |x| x.scc_if_wrapped((x.a << 1) + x.b),
        "lshl2_add" => |x| x.scc_if_wrapped((x.a << 2) + x.b),
        "lshl3_add" => |x| x.scc_if_wrapped((x.a << 3) + x.b),
        "lshl4_add" => |x| x.scc_if_wrapped((x.a << 4) + x.b),
        "mul" | "mulk" => |x| x.keep_scc(x.a * x.b),
        "mul_hi" => |x| x.keep_scc((x.a * x.b) >> 32),
        "abs" => |x| x.scc_if_nonzero(x.a.abs()),
        "absdiff" => |x| x.scc_if_nonzero(x.ty.wrap(x.a - x.b).abs()),
        "min" => |x| (x.a.min(x.b), x.a < x.b),
        "max" => |x| (x.a.max(x.b), x.a >= x.b),
        "not" => |x| x.scc_if_nonzero(!x.a),
        "and" => |x| x.scc_if_nonzero(x.a & x.b),
        "or" => |x| x.scc_if_nonzero(x.a | x.b),
        "xor" => |x| x.scc_if_nonzero(x.a ^ x.b),
        "nand" => |x| x.scc_if_nonzero(!(x.a & x.b)),
        "nor" => |x| x.scc_if_nonzero(!(x.a | x.b)),
        "xnor" => |x| x.scc_if_nonzero(!(x.a ^ x.b)),
        "and_not0" | "andn1" => |x| x.scc_if_nonzero(!x.a & x.b),
        "and_not1" | "andn2" => |x| x.scc_if_nonzero(x.a & !x.b),
        "or_not0" | "orn1" => |x| x.scc_if_nonzero(!x.a | x.b),
        "or_not1" | "orn2" => |x| x.scc_if_nonzero(x.a | !x.b),
        "lshl" => |x| x.scc_if_nonzero(x.a << x.bit_number(x.b)),
        "lshr" | "ashr" => |x| x.scc_if_nonzero(x.a >> x.bit_number(x.b)),
        "bfe" => |x| x.scc_if_nonzero(x.bit_field()),
        "bfm" => |x| x.keep_scc(((1 << x.bit_number(x.a)) - 1) << x.bit_number(x.b)),
        "bitset0" => |x| x.keep_scc(x.a & !(1 << x.bit_number(x.b))),
        "bitset1" => |x| x.keep_scc(x.a | 1 << x.bit_number(x.b)),
        "bitcmp0" => |x| (0, x.a >> x.bit_number(x.b) & 1 == 0),
        "bitcmp1" => |x| (0, x.a >> x.bit_number(x.b) & 1 == 1),
        "brev" => |x| x.keep_scc(x.top_aligned().reverse_bits().into()),
        "bcnt0_i32" => |x| x.scc_if_nonzero((x.ty.bits - x.a.count_ones()).into()),
        "bcnt1_i32" => |x| x.scc_if_nonzero(x.a.count_ones().into()),
        "ff0_i32" => |x| x.found(x.a.trailing_ones()),
        "ff1_i32" | "ctz_i32" => |x| x.found(x.a.trailing_zeros()),
        // Of a signed type, these look for the first bit that differs from the sign.
        "flbit" | "flbit_i32" | "clz_i32" | "cls" | "cls_i32" => {
            |x| x.found(if x.a < 0 { x.top_aligned().leading_ones() } else { x.top_aligned().leading_zeros() })
        }
        "pack_ll" => |x| x.keep_scc(x.a & 0xffff | x.b << 16),
        "pack_lh" => |x| x.keep_scc(x.a & 0xffff | x.b & !0xffff),
        "pack_hl" => |x| x.keep_scc(x.a >> 16 | x.b << 16),
        "pack_hh" => |x| x.keep_scc(x.a >> 16 | x.b & !0xffff),
        _ => return None,
    })
}

pub(super) fn decode(text: &mut Text) -> Result<Execute, Fault> {
    let name = text.name.trim_start_matches("s_");
    let name = name.strip_suffix("_b16").filter(|name| name.starts_with("pack")).unwrap_or(name);
    let (stem, ty) = name.rsplit_once('_').ok_or_else(|| text.unknown())?;
    let ty = IntegerType::named(ty).ok_or_else(|| text.unknown())?;
    let wide = ty.bits == 64;
    let has_immediate = matches!(stem, "movk" | "cmovk" | "addk" | "mulk") || stem.starts_with("cmpk");
    // The last operand of such an instruction has 16 bits.
    let source = |text: &mut Text| match text.operand()?.uniform(if wide { Type::B64 } else { Type::B32 })? {
        Uniform::Constant(value) if has_immediate => Ok(Uniform::Constant(ty.extend_from(16, value.into()) as u64)),
        source => Ok::<_, Fault>(source),
    };

    if let Some(("cmp" | "cmpk", predicate)) = stem.split_once('_') {
        let predicate = Predicate::named(predicate).ok_or_else(|| text.unknown())?;
        let (a, b) = (source(text)?, source(text)?);
        return Ok(infallible(move |wave| {
            wave.scc = predicate.holds(ty.wrap(a.read(wave).into()), ty.wrap(b.read(wave).into()));
        }));
    }

    let saves_exec = stem.strip_suffix("_saveexec");
    let writes_exec = saves_exec.or(stem.strip_suffix("_wrexec"));
    let operation = operation(writes_exec.unwrap_or(stem)).ok_or_else(|| text.unknown())?;
    let whole = |register| if wide { Uniform::Pair(register) } else { Uniform::Register(register) };
    let (result, wide_result) = if stem.starts_with("bitcmp") {
        (NULL, false)
    } else {
        let operand = text.operand()?;
        (operand.scalar_register()?, operand.wide())
    };
    let (a, b) = match stem {
        "cmov" | "cmovk" | "addk" | "mulk" | "bitset0" | "bitset1" => (whole(result), source(text)?),
        _ if writes_exec.is_some() => (source(text)?, whole(EXEC)),
        _ if text.operands_left() == 1 => (source(text)?, Uniform::Constant(0)),
        _ => (source(text)?, source(text)?),
    };
    let (saves_exec, writes_exec) = (saves_exec.is_some(), writes_exec.is_some());
    Ok(infallible(move |wave| {
        let (a, b) = (ty.wrap(a.read(wave).into()), ty.wrap(b.read(wave).into()));
        let (value, scc) = operation(Inputs { a, b, scc: wave.scc, ty });
        wave.scc = scc;
        wave.set_scalar(result, wide_result, if saves_exec { b } else { value } as u64);
        if writes_exec {
            wave.set_scalar(EXEC, wide, value as u64);
        }
    }))
}
