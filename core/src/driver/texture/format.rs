//! The formats of texels.

use crate::driver::error::require;
use crate::driver::{Error, Result};

const CHANNEL_COUNTS: [u32; 3] = [1, 2, 4];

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
        Self { code: 0x01, number: Number::Unsigned, channel_bytes: 1, channels: 1, normalised: false };

    /// Checks a `CUarray_format` and a number of channels.
    pub fn new(code: u32, channels: u32) -> Result<Self> {
        const FIRST_NORMALISED: u32 = 0xc0;
        let (number, channel_bytes) = match code {
            0x01 | 0xc0..=0xc2 => (Number::Unsigned, 1),
            0x02 | 0xc3..=0xc5 => (Number::Unsigned, 2),
            0x03 => (Number::Unsigned, 4),
            0x08 | 0xc6..=0xc8 => (Number::Signed, 1),
            0x09 | 0xc9..=0xcb => (Number::Signed, 2),
            0x0a => (Number::Signed, 4),
            0x10 => (Number::Float, 2),
            0x20 => (Number::Float, 4),
            0x50..=0x5f | 0x91..=0xb5 => return Err(Error::NotSupported("a compressed, packed or YUV texel format")),
            _ => return Err(Error::InvalidValue),
        };
        let normalised = code.checked_sub(FIRST_NORMALISED);
        require(match normalised {
            Some(index) => channels == CHANNEL_COUNTS[index as usize % CHANNEL_COUNTS.len()],
            None => CHANNEL_COUNTS.contains(&channels),
        })?;
        Ok(Self { code, number, channel_bytes, channels, normalised: normalised.is_some() })
    }

    /// What a `CUresourceViewFormat` stands for in a view of this one.
    pub fn viewed_as(self, view_format: u32) -> Result<Self> {
        // The view formats run through these, each with every number of channels.
        const CODES: [u32; 8] = [0x01, 0x08, 0x02, 0x09, 0x03, 0x0a, 0x10, 0x20];
        let index = match view_format {
            0 => return Ok(self),
            0x01..=0x18 => view_format as usize - 1,
            0x19..=0x22 => return Err(Error::NotSupported("a block-compressed view")),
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
