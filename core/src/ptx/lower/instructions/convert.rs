//! `cvt` (9.7.9.21).

use crate::ir::emit::Bits;
use crate::ir::{Convert, Type};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::numeric::{Finish, Format, Rounding};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;

const TYPES: [&str; 14] =
    ["u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f16", "bf16", "f32", "f64", "f16x2", "bf16x2"];
const SCALARS: &[&str] = TYPES.split_at(12).0;
const TO_WHOLE: [(&str, Rounding); 4] =
    [("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

pub fn convert<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (to, from) = (operation.ty(&TYPES)?, operation.ty(SCALARS)?);
    let conversion = Conversion::take(operation, to, from)?;
    if to.elements() > 1 {
        if from.format() != Some(Format::Single) {
            return Err(invalid!("a pair is made from `.f32`"));
        }
        let [destination, high, low] = operation.operands()?;
        let pair = [body.read_as(low, from, Width::OrWider)?, body.read_as(high, from, Width::OrWider)?];
        let packed = Bits::pack(&pair.map(|x| conversion.apply(x)), to.storage);
        return body.write_as(destination, to, Width::OrWider, packed);
    }
    let [destination, source] = operation.operands()?;
    let source = body.read_as(source, from, Width::OrWider)?;
    body.write_as(destination, to, Width::OrWider, conversion.apply(source))
}

/// The types and modifiers of a `cvt`.
struct Conversion {
    to: DataType,
    from: DataType,
    flush_source: bool,
    /// How a float becomes a whole number, if it does.
    to_whole: Option<Rounding>,
    rounding: Rounding,
    finish: Finish,
}

impl Conversion {
    fn take(operation: &mut Operation<'_>, to: DataType, from: DataType) -> Result<Self> {
        let [to_single, from_single] = [to, from].map(|ty| ty.format() == Some(Format::Single));
        let flush = (to_single || from_single) && operation.flag("ftz");
        let (to_whole, rounding) = match (from.format(), to.format()) {
            (None, None) => (None, None),
            (Some(_), None) => (Some(operation.required_choice(&TO_WHOLE)?), None),
            (Some(source), Some(result)) if source == result => (operation.choice(&TO_WHOLE), None),
            (Some(Format::BFloat), Some(_)) | (Some(Format::Half), Some(Format::BFloat)) => {
                (None, operation.rounding())
            }
            (Some(source), Some(result)) if source.storage() < result.storage() => (None, None),
            (_, Some(_)) => (None, Some(operation.required_rounding()?)),
        };
        let single_to_half = from_single && to.format().is_some_and(|format| !format.is_native());
        let ((least, greatest), (low, high)) = (from.range(), to.range());
        let always_fits = from.format().or(to.format()).is_none() && low <= least && greatest <= high;
        let finish = Finish {
            flush: flush && to_single,
            saturate: !always_fits && operation.flag("sat"),
            relu: single_to_half && operation.flag("relu"),
            finite: single_to_half && operation.flag("satfinite"),
        };
        let rounding = rounding.unwrap_or(Rounding::Nearest);
        Ok(Self { to, from, flush_source: flush && from_single, to_whole, rounding, finish })
    }

    fn apply<'e>(&self, x: Bits<'e>) -> Bits<'e> {
        let Self { to, from, rounding, finish, .. } = *self;
        let Some(source) = from.format() else {
            return match to.format() {
                Some(format) if finish.saturate => {
                    finish.apply(Format::Single.round_integer(x, from.is_signed(), rounding), format, rounding)
                }
                Some(format) => format.round_integer(x, from.is_signed(), rounding),
                None if finish.saturate => limit(x, from, to).extend(to.storage, from.is_signed()),
                None => x.extend(to.storage, from.is_signed()),
            };
        };
        let x = source.unpack(x, 0, self.flush_source);
        let x = match self.to_whole {
            // The IR's conversion to an integer truncates by itself.
            Some(Rounding::Zero) if to.format().is_none() => x,
            Some(rounding) => x.unary(rounding.to_whole()),
            None => x,
        };
        to.format().map_or_else(|| to_integer(x, to), |format| finish.apply(x, format, rounding))
    }
}

/// Limits an integer of type `from` to the range of `to`.
fn limit(x: Bits<'_>, from: DataType, to: DataType) -> Bits<'_> {
    let ((least, greatest), (low, high)) = (from.range(), to.range());
    let x = if low > least { x.smax(low as u64) } else { x };
    match (high < greatest, from.is_signed()) {
        (false, _) => x,
        (true, true) => x.smin(high as u64),
        (true, false) => x.umin(high as u64),
    }
}

/// Truncates a single or a double, saturating.
fn to_integer(x: Bits<'_>, to: DataType) -> Bits<'_> {
    let wide = to.with_storage(to.storage.max(Type::B32));
    let op = if to.is_signed() { Convert::FloatToSigned } else { Convert::FloatToUnsigned };
    let result = limit(x.convert(op, wide.storage), wide, to).resize(to.storage);
    // Where 64 bits are involved, a NaN gives the highest bit and not zero.
    if x.ty().max(to.storage) == Type::B64 { result.unless(x.is_nan(), result.sign_mask()) } else { result }
}
