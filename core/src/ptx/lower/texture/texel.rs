//! Between a texel's bits and its channels' values.

use core::array;
use core::mem::offset_of;

use super::object::{Mutable, Object, field, global};
use crate::ir::emit::Bits;
use crate::ir::{Binary, Convert, Op, Type, Unary};
use crate::ptx::lower::numeric::{Format, Rounding};
use crate::texture::{Conversion, Descriptor};

/// Red, green, blue and alpha, as `b32`.
pub type Texel<'e> = [Bits<'e>; 4];

const CHANNEL_TYPES: [Type; 3] = [Type::B8, Type::B16, Type::B32];
const COLOURS: usize = 3;

/// Loads a texel. The channels that it lacks repeat its last.
pub fn read<'e>(object: Object<'e>, address: Bits<'e>) -> Texel<'e> {
    let emit = object.emit;
    let (bytes, last) = (field!(object, channel_bytes), field!(object, channels) - 1);
    let values: [_; 4] = array::from_fn(|_| Mutable::new(emit, emit.word(0)));
    let addresses: [_; 4] = array::from_fn(|channel| match channel {
        0 => address,
        _ => address + (last.umin(channel as u64) * bytes).resize(Type::B64),
    });
    for ty in CHANNEL_TYPES {
        emit.when(bytes.eq(u64::from(ty.bytes())), || {
            for (value, address) in values.iter().zip(addresses) {
                value.set(object.load(address, 0, ty).resize(Type::B32));
            }
        });
    }
    emit.when(bytes.ult(4), || widen(object, values));
    values.map(Mutable::get)
}

/// Makes 32-bit values of narrow channels.
fn widen<'e>(object: Object<'e>, values: [Mutable<'e>; 4]) {
    let (sign, greatest) = (field!(object, sign_bit), to_float(field!(object, greatest)));
    let (is_integer, is_half) = (object.converts(Conversion::Integer), object.converts(Conversion::Half));
    let raw = values.map(Mutable::get);
    for (value, raw) in values.iter().zip(raw) {
        let integer = (raw ^ sign) - sign;
        let normalised = to_float(integer).fdiv(greatest).binary(Binary::FMax, -1.0);
        value.set(normalised.unless(is_integer, integer).unless(is_half, Format::Half.unpack(raw, 0, false)));
    }
    object.emit.when(object.converts(Conversion::Srgb), || {
        for (value, raw) in values.iter().zip(raw).take(COLOURS) {
            let entry = object.handle + (raw * size_of::<f32>() as u64).resize(Type::B64);
            value.set(object.load(entry, offset_of!(Descriptor, srgb), Type::B32));
        }
    });
}

/// Stores as many of the values as the texel has channels.
pub fn write<'e>(object: Object<'e>, address: Bits<'e>, values: &[Bits<'e>]) {
    let emit = object.emit;
    for (channel, &value) in values.iter().enumerate() {
        let (bits, present) = (narrow(object, value), emit.word(channel as u32).ult(field!(object, channels)));
        for ty in CHANNEL_TYPES {
            emit.when(present & field!(object, channel_bytes).eq(u64::from(ty.bytes())), || {
                emit.effect(Op::Store(global(address, channel * ty.bytes() as usize), bits.resize(ty).value));
            });
        }
    }
}

/// The nearest that a channel can hold to a value.
fn narrow<'e>(object: Object<'e>, value: Bits<'e>) -> Bits<'e> {
    let (greatest, is_signed) = (field!(object, greatest), field!(object, sign_bit).ne(0));
    let scaled = value.fmul(to_float(greatest)).unary(Unary::FRoundEven).convert(Convert::FloatToSigned, Type::B32);
    let normalised = scaled.smin(greatest).smax(is_signed.select(-greatest, 0));
    let integer = is_signed.select(value.smin(greatest).smax(!greatest), value.umin(greatest));
    value
        .unless(object.converts(Conversion::Integer), integer)
        .unless(object.converts(Conversion::Normalised), normalised)
        .unless(object.converts(Conversion::Half), Format::Half.round(value, Rounding::Nearest).resize(Type::B32))
}

pub fn to_float(integer: Bits<'_>) -> Bits<'_> {
    integer.convert(Convert::SignedToFloat, Type::B32)
}

/// The greatest integer that is not above a float.
pub fn floor(float: Bits<'_>) -> Bits<'_> {
    float.unary(Unary::FFloor).convert(Convert::FloatToSigned, Type::B32)
}
