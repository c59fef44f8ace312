//! The formats that only conversions and matrices use (5.2.3): `.tf32` and the 8-bit floats.

use super::Format;
use crate::ir::Type;
use crate::ir::emit::Bits;

const SINGLE_FRACTION_BITS: u64 = 23;
const SINGLE_BIAS: u64 = 127;
const HALF_FRACTION_BITS: u64 = 10;
const HALF_BIAS: u64 = 15;

/// The roundings to `.tf32`, which is a single whose lowest 13 bits are zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tf32Rounding {
    TiesToEven,
    TiesAway,
    Zero,
}

impl Tf32Rounding {
    const DROPPED_BITS: u64 = SINGLE_FRACTION_BITS - 10;

    /// Rounds a single. With `finite`, the greatest number stands in for infinity.
    pub fn round(self, x: Bits<'_>, finite: bool) -> Bits<'_> {
        let place = 1 << Self::DROPPED_BITS;
        let raised = match self {
            Self::TiesToEven => carry_ties_to_even(x, Self::DROPPED_BITS),
            Self::TiesAway => x + place / 2,
            Self::Zero => x,
        };
        let limited = if finite { raised.fabs().umin(Format::Single.infinity() - 1).with_sign_of(x) } else { raised };
        limited.unless(x.is_nan(), Format::Single.nan()) & !(place - 1)
    }
}

/// Adds to a float so that cutting off its lowest bits then rounds it to nearest.
pub(super) fn carry_ties_to_even(x: Bits<'_>, dropped_bits: u64) -> Bits<'_> {
    x + ((1 << (dropped_bits - 1)) - 1) + ((x >> dropped_bits) & 1)
}

/// A float of 8 bits.
#[derive(Clone, Copy)]
pub struct ByteFormat {
    fraction_bits: u64,
    bias: u64,
    greatest: f64,
}

impl ByteFormat {
    /// It has no infinity, and one NaN of each sign.
    pub const E4M3: Self = Self { fraction_bits: 3, bias: 7, greatest: 448.0 };
    /// The upper byte of a half.
    pub const E5M2: Self = Self { fraction_bits: 2, bias: 15, greatest: 57344.0 };
    const SIGN: u64 = 0x80;
    const NAN: u64 = 0x7f;

    /// Rounds a single to the nearest finite number, or gives a NaN for a NaN.
    pub fn round(self, x: Bits<'_>) -> Bits<'_> {
        let dropped_bits = SINGLE_FRACTION_BITS - self.fraction_bits;
        let rebias = SINGLE_BIAS - self.bias;
        let size = x.fabs().umin(self.greatest);
        let normal = (carry_ties_to_even(size, dropped_bits) >> dropped_bits) - (rebias << self.fraction_bits);
        // The last place of this single is worth the least subnormal, so adding to it rounds.
        let rounder = (rebias + 1 + dropped_bits) << SINGLE_FRACTION_BITS;
        let size = normal.unless(size.ult((rebias + 1) << SINGLE_FRACTION_BITS), size.fadd(rounder) - rounder);
        (size | ((x >> 24) & Self::SIGN)).unless(x.is_nan(), Self::NAN).resize(Type::B8)
    }

    /// The same number as a single.
    pub fn widen(self, byte: Bits<'_>) -> Bits<'_> {
        let byte = byte.resize(Type::B16);
        let size = byte & (Self::SIGN - 1);
        let half = ((byte & Self::SIGN) << 8) | (size << (HALF_FRACTION_BITS - self.fraction_bits));
        let scale = f64::from(1 << (HALF_BIAS - self.bias));
        Format::Half.unpack(half, 0, false).fmul(scale).unless(size.eq(Self::NAN), Format::Single.nan())
    }
}
