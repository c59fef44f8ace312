//! The formats of texels.

use crate::driver::error::require;
use crate::driver::{Error, Result};

const CHANNEL_COUNTS: [u32; 3] = [1, 2, 4];

// `CU_AD_FORMAT_*`. Of a run of similar formats, the first and the last.
const UNSIGNED_INT8: u32 = 0x01;
const UNSIGNED_INT16: u32 = 0x02;
const UNSIGNED_INT32: u32 = 0x03;
const SIGNED_INT8: u32 = 0x08;
const SIGNED_INT16: u32 = 0x09;
const SIGNED_INT32: u32 = 0x0a;
const HALF: u32 = 0x10;
const FLOAT: u32 = 0x20;
const UNORM_INT_101010_2: u32 = 0x50;
const UINT16_PLANAR_444: u32 = 0x5e;
const BC1_UNORM: u32 = 0x91;
const YUV444_16BIT_SEMI_PLANAR: u32 = 0xb5;
const UNORM_INT8X1: u32 = 0xc0;
const UNORM_INT8X4: u32 = 0xc2;
const UNORM_INT16X1: u32 = 0xc3;
const UNORM_INT16X4: u32 = 0xc5;
const SNORM_INT8X1: u32 = 0xc6;
const SNORM_INT8X4: u32 = 0xc8;
const SNORM_INT16X1: u32 = 0xc9;
const SNORM_INT16X4: u32 = 0xcb;

// `CUresourceViewFormat`, likewise.
const NONE: u32 = 0x00;
const UINT_1X8: u32 = 0x01;
const FLOAT_4X32: u32 = 0x18;
const UNSIGNED_BC1: u32 = 0x19;
const UNSIGNED_BC7: u32 = 0x22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The `CUarray_format`.
    pub code: u32,
    pub number: Number,
    pub channel_bytes: u32,
    pub channels: u32,
    /// Whether its integers stand for floats, however they are read.
    pub normalised: bool,
}

impl Format {
    /// One unsigned byte.
    pub const BYTE: Self =
        Self { code: UNSIGNED_INT8, number: Number::Unsigned, channel_bytes: 1, channels: 1, normalised: false };

    /// Checks a `CUarray_format` and a number of channels.
    pub fn new(code: u32, channels: u32) -> Result<Self> {
        let (number, channel_bytes) = match code {
            UNSIGNED_INT8 | UNORM_INT8X1..=UNORM_INT8X4 => (Number::Unsigned, 1),
            UNSIGNED_INT16 | UNORM_INT16X1..=UNORM_INT16X4 => (Number::Unsigned, 2),
            UNSIGNED_INT32 => (Number::Unsigned, 4),
            SIGNED_INT8 | SNORM_INT8X1..=SNORM_INT8X4 => (Number::Signed, 1),
            SIGNED_INT16 | SNORM_INT16X1..=SNORM_INT16X4 => (Number::Signed, 2),
            SIGNED_INT32 => (Number::Signed, 4),
            HALF => (Number::Float, 2),
            FLOAT => (Number::Float, 4),
            UNORM_INT_101010_2..=UINT16_PLANAR_444 | BC1_UNORM..=YUV444_16BIT_SEMI_PLANAR => {
                return Err(Error::NotSupported("a compressed, packed or YUV texel format"));
            }
            _ => return Err(Error::InvalidValue),
        };
        let normalised = code.checked_sub(UNORM_INT8X1);
        require(match normalised {
            Some(index) => channels == CHANNEL_COUNTS[index as usize % CHANNEL_COUNTS.len()],
            None => CHANNEL_COUNTS.contains(&channels),
        })?;
        Ok(Self { code, number, channel_bytes, channels, normalised: normalised.is_some() })
    }

    /// What a `CUresourceViewFormat` stands for in a view of this one.
    pub fn viewed_as(self, view_format: u32) -> Result<Self> {
        // The view formats run through these, each with every number of channels.
        const CODES: [u32; 8] =
            [UNSIGNED_INT8, SIGNED_INT8, UNSIGNED_INT16, SIGNED_INT16, UNSIGNED_INT32, SIGNED_INT32, HALF, FLOAT];
        let index = match view_format {
            NONE => return Ok(self),
            UINT_1X8..=FLOAT_4X32 => (view_format - UINT_1X8) as usize,
            UNSIGNED_BC1..=UNSIGNED_BC7 => return Err(Error::NotSupported("a block-compressed view")),
            _ => return Err(Error::InvalidValue),
        };
        Self::new(CODES[index / CHANNEL_COUNTS.len()], CHANNEL_COUNTS[index % CHANNEL_COUNTS.len()])
    }

    /// The size of a texel.
    pub fn bytes(self) -> u64 {
        (self.channel_bytes * self.channels).into()
    }

    /// A channel's highest bit if it is a signed integer, else 0.
    pub fn sign_bit(self) -> u32 {
        u32::from(self.number == Number::Signed) << (8 * self.channel_bytes - 1)
    }

    /// The greatest integer that a channel holds.
    pub fn greatest(self) -> u32 {
        (u32::MAX >> (32 - 8 * self.channel_bytes)) ^ self.sign_bit()
    }
}
