//! The texels that an object is made over.

use alloc::vec;
use alloc::vec::Vec;

use super::array::{Array, ArrayDescriptor, ArrayFlags};
use super::format::Format;
use super::limits::{ALIGNMENT, LINEAR_WIDTH, PITCH, PITCH_ALIGNMENT, PITCHED};
use crate::driver::error::require;
use crate::driver::{ArrayHandle, Driver, Error, MipmapHandle, Result, State};
use crate::texture::{CUBE_FACES, Level};

/// What a `CUDA_RESOURCE_DESC` says.
#[derive(Clone, Copy, Debug)]
pub enum Resource {
    Array(ArrayHandle),
    Mipmap(MipmapHandle),
    Linear { address: u64, format: u32, channels: u32, bytes: u64 },
    Pitched { address: u64, format: u32, channels: u32, width: u64, height: u64, pitch: u64 },
}

/// `CUDA_RESOURCE_VIEW_DESC`: some levels and layers of an array, perhaps in another format.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct View {
    format: u32,
    size: [u64; 3],
    /// The first and the last.
    levels: [u32; 2],
    layers: [u32; 2],
    reserved: [u32; 16],
}

/// A resource that has been found and checked.
pub struct Image {
    pub resource: Resource,
    pub format: Format,
    /// At least one.
    pub levels: Vec<Level>,
    /// Absent for linear and pitched memory.
    array: Option<ArrayDescriptor>,
}

impl Image {
    pub fn find(state: &mut State, thread: u64, resource: Resource) -> Result<Self> {
        let (address, format, [width, height], pitch) = match resource {
            Resource::Array(handle) => return Ok(Self::of_arrays(resource, &[state.array(handle)?])),
            Resource::Mipmap(handle) => {
                let levels: Result<Vec<_>> =
                    state.mipmap(handle)?.into_iter().map(|level| state.array(level)).collect();
                return Ok(Self::of_arrays(resource, &levels?));
            }
            Resource::Linear { address, format, channels, bytes } => {
                let format = Format::new(format, channels)?;
                let width = bytes / format.bytes();
                require(width <= LINEAR_WIDTH.into())?;
                (address, format, [width, 1], bytes)
            }
            Resource::Pitched { address, format, channels, width, height, pitch } => {
                require(width <= PITCHED[0].into() && height <= PITCHED[1].into())?;
                require(pitch <= PITCH.into() && pitch.is_multiple_of(PITCH_ALIGNMENT.into()))?;
                (address, Format::new(format, channels)?, [width, height], pitch)
            }
        };
        let row_bytes = width * format.bytes();
        require(width > 0 && height > 0 && row_bytes <= pitch && address.is_multiple_of(ALIGNMENT.into()))?;
        let span = (height - 1) * pitch + row_bytes;
        state.allocations.reach(address, span, state.contexts.current(thread)?)?.ok_or(Error::InvalidValue)?;
        let level = Level { address, pitch, size: [width as u32, height as u32, 1], depth: 1 };
        Ok(Self { resource, format, levels: vec![level], array: None })
    }

    /// Checks linear memory whose format may yet change, so that it need not hold a whole texel.
    pub fn check_unformatted(state: &mut State, thread: u64, mut resource: Resource) -> Result<()> {
        if let Resource::Linear { format, channels, bytes, .. } = &mut resource
            && *bytes < Format::new(*format, *channels)?.bytes()
        {
            (*format, *channels) = (Format::BYTE.code, Format::BYTE.channels);
        }
        Self::find(state, thread, resource).map(drop)
    }

    fn of_arrays(resource: Resource, levels: &[Array]) -> Self {
        let Array { descriptor, format, .. } = levels[0];
        Self { resource, format, levels: levels.iter().map(|level| level.texels).collect(), array: Some(descriptor) }
    }

    pub fn has(&self, flags: ArrayFlags) -> bool {
        self.array.is_some_and(|array| array.has(flags))
    }

    pub fn is_mipmap(&self) -> bool {
        matches!(self.resource, Resource::Mipmap(_))
    }

    /// How many layers or whole cubes it has, if it is layered.
    pub fn layers(&self) -> Option<u32> {
        self.has(ArrayFlags::LAYERED).then(|| self.levels[0].size[2] / self.slices_in_layer())
    }

    fn slices_in_layer(&self) -> u32 {
        if self.has(ArrayFlags::CUBEMAP) { CUBE_FACES } else { 1 }
    }

    /// Reads the texels in another format of the same size.
    pub fn reinterpret(&mut self, format: Format) -> Result<()> {
        require(format.bytes() == self.format.bytes()).map(|()| self.format = format)
    }

    /// Keeps only what a view shows.
    pub fn restrict(&mut self, view: &View) -> Result<()> {
        let size = self.array.ok_or(Error::InvalidValue)?.size;
        require(view.size.map(|size| size.max(1)) == size.map(|size| size.max(1)))?;
        self.reinterpret(self.format.viewed_as(view.format)?)?;

        let ([first_level, last_level], [first_layer, last_layer]) = (view.levels, view.layers);
        require(first_level <= last_level && first_layer <= last_layer && last_layer < self.layers().unwrap_or(1))?;
        self.levels = self.levels.get(first_level as usize..=last_level as usize).ok_or(Error::InvalidValue)?.into();
        if self.layers().is_some() {
            let slices = self.slices_in_layer();
            for level in &mut self.levels {
                level.address += u64::from(first_layer * slices) * u64::from(level.size[1]) * level.pitch;
                level.size[2] = (last_layer - first_layer + 1) * slices;
            }
        }
        Ok(())
    }
}

impl Driver {
    /// The most texels that a texture over linear memory can have.
    pub fn linear_texture_width(&self, ordinal: i32, format: u32, channels: u32) -> Result<u64> {
        self.device(ordinal)?;
        Format::new(format, channels).map(|_| LINEAR_WIDTH.into())
    }
}
