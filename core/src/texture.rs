//! What a texture, a sampler or a surface is in device memory.
//!
//! An object's handle is the address of a [`Descriptor`]. The driver writes it once, and the code
//! that texture instructions lower to reads it, so a backend needs to know nothing of textures.

use core::fmt;

use zerocopy::{Immutable, IntoBytes};

/// The levels of the largest mipmap.
pub const MAX_LEVELS: usize = 16;
pub const CUBE_FACES: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u32)]
pub enum Kind {
    Texture = 1,
    Surface,
    /// Only a filter, address modes, and whether a texture's coordinates may be normalised.
    Sampler,
}

/// As PTX declares a reference of the kind.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Texture => "`.texref`",
            Self::Surface => "`.surfref`",
            Self::Sampler => "`.samplerref`",
        })
    }
}

/// How a channel's bits, once extended to 32, become its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u32)]
pub enum Conversion {
    Integer,
    Single,
    Half,
    /// An integer stands for a float, and the greatest for 1.
    Normalised,
    /// As `Normalised`, but red, green and blue are looked up in [`Descriptor::srgb`].
    Srgb,
}

/// What a coordinate beyond the edge means. The numbers are those that `txq` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(u32)]
pub enum AddressMode {
    Wrap = 0,
    Mirror = 1,
    /// Acts as `Clamp`. Only an initialiser can ask for it.
    ClampOgl = 2,
    Clamp = 3,
    Border = 4,
}

/// The texels of one mipmap level: rows, slice after slice.
#[derive(Clone, Copy, Debug, Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct Level {
    pub address: u64,
    /// The bytes between rows.
    pub pitch: u64,
    /// Texels in a row, rows in a slice, and slices, layers or faces. None is zero if there are texels.
    pub size: [u32; 3],
    /// The slices of a 3-D image, and 1 for any other.
    pub depth: u32,
}

/// One object. Its switches are 0 or 1.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub struct Descriptor {
    pub kind: Kind,
    /// The `CUarray_format`.
    pub format: u32,
    pub channels: u32,
    /// 0 if there are no texels, and then a fetch touches no memory.
    pub channel_bytes: u32,
    /// A channel's highest bit if it is a signed integer, else 0.
    pub sign_bit: u32,
    /// The greatest integer that a channel holds.
    pub greatest: u32,
    pub conversion: Conversion,
    /// Layers or whole cubes; 0 unless the array is layered.
    pub layers: u32,
    /// 0 unless the array is mipmapped.
    pub mipmap_levels: u32,
    pub normalised_coordinates: u32,
    pub filters_texels: u32,
    pub filters_levels: u32,
    /// Whether filtering goes on across the edges of a cube.
    pub seamless: u32,
    pub address_modes: [AddressMode; 3],
    pub border: [f32; 4],
    pub level_bias: f32,
    /// The least and the greatest level of detail, both among `levels`.
    pub level_range: [f32; 2],
    pub last_level: u32,
    pub levels: [Level; MAX_LEVELS],
    pub srgb: [f32; 256],
}

/// What PTX says of a reference.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub kind: Kind,
    pub size: [u32; 3],
    pub format: u32,
    pub channels: u32,
    pub layers: u32,
    pub mipmap_levels: u32,
    pub normalised_coordinates: bool,
    pub filters: bool,
    pub address_modes: [AddressMode; 3],
}

impl Declaration {
    /// That of a reference with no initialiser.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            size: [0; 3],
            format: 0,
            channels: 0,
            layers: 0,
            mipmap_levels: 0,
            normalised_coordinates: kind == Kind::Sampler,
            filters: false,
            address_modes: [AddressMode::Clamp; 3],
        }
    }

    /// What the reference is while nothing is bound to it.
    pub fn descriptor(&self) -> Descriptor {
        Descriptor {
            kind: self.kind,
            format: self.format,
            channels: self.channels,
            channel_bytes: 0,
            sign_bit: 0,
            greatest: 0,
            conversion: Conversion::Integer,
            layers: self.layers,
            mipmap_levels: self.mipmap_levels,
            normalised_coordinates: self.normalised_coordinates.into(),
            filters_texels: self.filters.into(),
            filters_levels: 0,
            seamless: 0,
            address_modes: self.address_modes,
            border: [0.0; 4],
            level_bias: 0.0,
            level_range: [0.0; 2],
            last_level: 0,
            levels: [Level { address: 0, pitch: 0, size: self.size, depth: self.size[2] }; MAX_LEVELS],
            srgb: [0.0; 256],
        }
    }
}
