//! The forms of `cvt` with a syntax of their own: `.tf32`, 8-bit floats (9.7.9.21) and `cvt.pack` (9.7.9.22).

use super::integer::Range;
use crate::ir::Type;
use crate::ir::emit::Bits;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::numeric::{ByteFormat, Finish, Format, Rounding, Tf32Rounding};
use crate::ptx::lower::operation::Operation;

const BYTE_PAIR: DataType = DataType::untyped(Type::B16);

/// `cvt` to `.tf32`.
pub fn to_tf32<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    const ROUNDINGS: [(&str, Tf32Rounding); 3] =
        [("rna", Tf32Rounding::TiesAway), ("rn", Tf32Rounding::TiesToEven), ("rz", Tf32Rounding::Zero)];
    if operation.word(&["tf32", "f32"]) != Some("tf32") {
        return Err(invalid!("`.tf32` can only be the result's type"));
    }
    let (from, rounding) = (operation.ty(&["f32"])?, operation.required_choice(&ROUNDINGS)?);
    let finish = Finish { relu: rounding != Tf32Rounding::TiesAway && operation.flag("relu"), ..Finish::default() };
    let finite = operation.flag("satfinite");
    body.compute(operation, DataType::B32, [from], |[a]| rounding.round(finish.clamp(a), finite))
}

/// One side of a conversion of 8-bit floats.
#[derive(Clone, Copy)]
enum Side {
    Bytes(ByteFormat),
    Wide(Format),
}

/// `cvt` to or from `.e4m3x2` and `.e5m2x2`.
pub fn byte_floats<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    const SIDES: [(&str, Side); 5] = [
        ("e4m3x2", Side::Bytes(ByteFormat::E4M3)),
        ("e5m2x2", Side::Bytes(ByteFormat::E5M2)),
        ("f16x2", Side::Wide(Format::Half)),
        ("bf16x2", Side::Wide(Format::BFloat)),
        ("f32", Side::Wide(Format::Single)),
    ];
    let sides = (operation.required_choice(&SIDES)?, operation.required_choice(&SIDES)?);
    operation.required_word(&["rn"])?;
    let finish = Finish { relu: operation.flag("relu"), ..Finish::default() };
    match sides {
        (Side::Bytes(to), Side::Wide(from)) => {
            operation.required_word(&["satfinite"])?;
            let pack = |pair: [Bits<'a>; 2]| Bits::pack(&pair.map(|x| to.round(finish.clamp(x))), Type::B16);
            let source = DataType::float(from, Type::B32);
            if from == Format::Single {
                return body.compute(operation, BYTE_PAIR, [source; 2], |[high, low]| pack([low, high]));
            }
            body.compute(operation, BYTE_PAIR, [source], |[a]| pack([0, 1].map(|index| from.unpack(a, index, false))))
        }
        (Side::Wide(to), Side::Bytes(from)) if to != Format::Single => {
            body.compute(operation, DataType::float(to, Type::B32), [BYTE_PAIR], |[a]| {
                let element = |index| finish.apply(from.widen(a.element(Type::B8, index)), to, Rounding::Nearest);
                Bits::pack(&[0, 1].map(element), Type::B32)
            })
        }
        _ => Err(invalid!("there is no conversion between these types")),
    }
}

/// `cvt.pack`.
pub fn pack<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    const FIELDS: [(&str, Range); 8] = [
        ("u2", Range::new(2, false)),
        ("s2", Range::new(2, true)),
        ("u4", Range::new(4, false)),
        ("s4", Range::new(4, true)),
        ("u8", Range::new(8, false)),
        ("s8", Range::new(8, true)),
        ("u16", Range::new(16, false)),
        ("s16", Range::new(16, true)),
    ];
    operation.required_word(&["pack"])?;
    operation.required_word(&["sat"])?;
    let (range, from) = (operation.required_choice(&FIELDS)?, operation.ty(&["s32"])?);
    let bits = u64::from(range.bits);
    let field = |x: Bits<'a>| range.clamp(x) & ((1 << bits) - 1);
    let pair = |high, low| (field(high) << bits) | field(low);
    if bits == 16 {
        return body.compute(operation, DataType::B32, [from; 2], |[a, b]| pair(a, b));
    }
    let rest = operation.ty(&["b32"])?;
    body.compute(operation, DataType::B32, [from, from, rest], |[a, b, c]| (c << (2 * bits)) | pair(a, b))
}
