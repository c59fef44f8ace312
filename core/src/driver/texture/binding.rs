//! What a reference is bound to, and how it is read.
//!
//! The host sets one thing at a time, in any order. So each is checked alone when it is set, and whether they suit
//! each other matters only to a launch.

use super::array::ArrayFlags;
use super::format::Format;
use super::resource::{Image, Resource};
use super::sampling::{Sampling, check_address_mode, check_filter, check_flags};
use crate::driver::error::require;
use crate::driver::{Error, Result, State};
use crate::texture::{Declaration, Descriptor, Kind};

/// `CU_AD_FORMAT_FLOAT`, which hands on any 32 bits unchanged.
const DEFAULT_FORMAT: u32 = 0x20;

/// The state of a reference.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub(super) kind: Kind,
    /// Absent while it is unbound.
    pub resource: Option<Resource>,
    /// A `CUarray_format`.
    pub format: u32,
    pub channels: u32,
    pub sampling: Sampling,
}

/// One part of how a texture reference is read, with the values of the API's enumerations.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    Format { format: u32, channels: u32 },
    AddressMode { axis: usize, mode: u32 },
    Filter(u32),
    Flags(u32),
    MaxAnisotropy(u32),
    MipmapFilter(u32),
    LevelBias(f32),
    LevelRange([f32; 2]),
    Border([f32; 4]),
}

impl Binding {
    pub(super) fn new(declaration: Declaration) -> Self {
        let sampling = Sampling::declared(declaration);
        Self { kind: declaration.kind, resource: None, format: DEFAULT_FORMAT, channels: 1, sampling }
    }

    pub(super) fn set(&mut self, setting: Setting) -> Result<()> {
        let sampling = &mut self.sampling;
        match setting {
            Setting::Format { format, channels } => self.set_format(Format::new(format, channels)?),
            Setting::AddressMode { axis, mode } => {
                *sampling.address_modes.get_mut(axis).ok_or(Error::InvalidValue)? = check_address_mode(mode)?;
            }
            Setting::Filter(filter) => sampling.filter = check_filter(filter)?,
            Setting::Flags(flags) => sampling.flags = check_flags(flags)?,
            Setting::MaxAnisotropy(ratio) => sampling.max_anisotropy = ratio,
            Setting::MipmapFilter(filter) => sampling.mipmap_filter = check_filter(filter)?,
            Setting::LevelBias(bias) => sampling.level_bias = bias,
            Setting::LevelRange(range) => sampling.level_range = range,
            Setting::Border(colour) => sampling.border = colour,
        }
        Ok(())
    }

    pub(super) fn bind(&mut self, image: &Image) -> Result<()> {
        require(self.kind == Kind::Texture || image.has(ArrayFlags::SURFACE))?;
        self.resource = Some(image.resource);
        self.set_format(image.format);
        Ok(())
    }

    /// Linear memory in the reference's format.
    pub(super) fn linear(&self, address: u64, bytes: u64) -> Resource {
        Resource::Linear { address, format: self.format, channels: self.channels, bytes }
    }

    /// What kernels read. Texels that have been freed count as unbound, since programs rebind after they free.
    pub(super) fn describe(&self, state: &mut State, thread: u64, declaration: Declaration) -> Result<Descriptor> {
        let Some(Ok(mut image)) = self.resource.map(|resource| Image::find(state, thread, resource)) else {
            return Ok(declaration.descriptor());
        };
        image.reinterpret(Format::new(self.format, self.channels)?)?;
        self.sampling.describe(self.kind, &image)
    }

    fn set_format(&mut self, format: Format) {
        (self.format, self.channels) = (format.code, format.channels);
        if let Some(Resource::Linear { address, bytes, .. }) = self.resource {
            self.resource = Some(self.linear(address, bytes));
        }
    }
}
