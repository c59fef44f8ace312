//! How a texture is read, and the descriptor that tells kernels so.

use core::array;

use super::array::ArrayFlags;
use super::format::{Format, Number};
use super::resource::{Image, Resource};
use crate::driver::error::require;
use crate::driver::{Error, Result};
use crate::texture::{AddressMode, Conversion, Declaration, Descriptor, Kind};

// `CUaddress_mode`.
const WRAP: u32 = 0;
const CLAMP: u32 = 1;
const MIRROR: u32 = 2;
const BORDER: u32 = 3;

/// `CU_TR_FILTER_MODE_LINEAR`, the last of its kind.
const LINEAR: u32 = 1;

bitflags::bitflags! {
    /// `CU_TRSF_*`.
    #[derive(Clone, Copy)]
    struct Flags: u32 {
        const READ_AS_INTEGER = 0x01;
        const NORMALIZED_COORDINATES = 0x02;
        const SRGB = 0x10;
        /// Always so.
        const DISABLE_TRILINEAR_OPTIMIZATION = 0x20;
        const SEAMLESS_CUBEMAP = 0x40;
    }
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub border: [f32; 4],
    reserved: [u32; 12],
}

impl Sampling {
    /// What a surface has in place of a caller's choices.
    pub(super) fn of_surface() -> Self {
        Self { flags: Flags::READ_AS_INTEGER.bits(), ..Self::default() }
    }

    /// What a reference starts with.
    pub(super) fn declared(declaration: Declaration) -> Self {
        if declaration.kind == Kind::Surface {
            return Self::of_surface();
        }
        let number = |mode| match mode {
            AddressMode::Wrap => WRAP,
            AddressMode::Clamp | AddressMode::ClampOgl => CLAMP,
            AddressMode::Mirror => MIRROR,
            AddressMode::Border => BORDER,
        };
        Self {
            address_modes: declaration.address_modes.map(number),
            filter: declaration.filters.into(),
            flags: if declaration.normalised_coordinates { Flags::NORMALIZED_COORDINATES.bits() } else { 0 },
            ..Self::default()
        }
    }

    /// Checks the choices against an image, and settles those that it ignores.
    pub(super) fn describe(&self, kind: Kind, image: &Image) -> Result<Descriptor> {
        let flags = Flags::from_bits(self.flags).ok_or(Error::InvalidValue)?;
        let is_linear = matches!(image.resource, Resource::Linear { .. });
        let normalised = flags.contains(Flags::NORMALIZED_COORDINATES) && !is_linear;
        let seamless = flags.contains(Flags::SEAMLESS_CUBEMAP);
        require((normalised || !image.is_mipmap()) && (image.has(ArrayFlags::CUBEMAP) || !seamless))?;

        let (format, conversion) = (image.format, conversion(image.format, flags));
        let filters_texels = if is_linear { 0 } else { self.filter };
        let filters_levels = if image.is_mipmap() { self.mipmap_filter } else { 0 };
        // Only floats can be filtered.
        require(filters_texels.max(filters_levels) <= u32::from(conversion != Conversion::Integer))?;

        let address_mode = |axis: usize| match self.address_modes[axis] {
            _ if is_linear => Ok(AddressMode::Border),
            WRAP if normalised && !seamless => Ok(AddressMode::Wrap),
            MIRROR if normalised && !seamless => Ok(AddressMode::Mirror),
            BORDER if !seamless => Ok(AddressMode::Border),
            WRAP..=BORDER => Ok(AddressMode::Clamp),
            _ => Err(Error::InvalidValue),
        };
        let last_level = image.levels.len() as u32 - 1;
        Ok(Descriptor {
            kind,
            format: format.code,
            channels: format.channels,
            channel_bytes: format.channel_bytes,
            sign_bit: format.sign_bit(),
            greatest: format.greatest(),
            conversion,
            layers: image.layers().unwrap_or(0),
            mipmap_levels: if image.is_mipmap() { last_level + 1 } else { 0 },
            normalised_coordinates: normalised.into(),
            filters_texels,
            filters_levels,
            seamless: seamless.into(),
            address_modes: [address_mode(0)?, address_mode(1)?, address_mode(2)?],
            border: if is_linear { [0.0; 4] } else { self.border },
            level_bias: self.level_bias,
            // Unlike `clamp`, this makes 0 of a NaN.
            level_range: self.level_range.map(|level| level.max(0.0).min(last_level as f32)),
            last_level,
            levels: array::from_fn(|level| image.levels.get(level).copied().unwrap_or_default()),
            srgb: array::from_fn(|byte| if conversion == Conversion::Srgb { decode_srgb(byte) } else { 0.0 }),
        })
    }
}

pub(super) fn check_address_mode(mode: u32) -> Result<u32> {
    require(mode <= BORDER).map(|()| mode)
}

pub(super) fn check_filter(filter: u32) -> Result<u32> {
    require(filter <= LINEAR).map(|()| filter)
}

pub(super) fn check_flags(flags: u32) -> Result<u32> {
    require(Flags::from_bits(flags).is_some()).map(|()| flags)
}

fn conversion(format: Format, flags: Flags) -> Conversion {
    match (format.number, format.channel_bytes) {
        (Number::Float, 2) => Conversion::Half,
        (Number::Float, _) => Conversion::Single,
        (_, 4) => Conversion::Integer,
        _ if flags.contains(Flags::READ_AS_INTEGER) && !format.normalised => Conversion::Integer,
        (Number::Unsigned, 1) if flags.contains(Flags::SRGB) => Conversion::Srgb,
        _ => Conversion::Normalised,
    }
}

/// The transfer function of IEC 61966-2-1.
fn decode_srgb(byte: usize) -> f32 {
    let encoded = byte as f64 / 255.0;
    (if encoded <= 0.04045 { encoded / 12.92 } else { libm::pow((encoded + 0.055) / 1.055, 2.4) }) as f32
}
