//! Arrays and mipmapped arrays.

use alloc::vec::Vec;

use super::format::Format;
use super::limits::{DEEP_VOLUME, LAYERED_FACES, LAYERS, LINE, PLANE, SIDE, VOLUME};
use crate::backend::MemoryKind;
use crate::driver::error::require;
use crate::driver::owned::Block;
use crate::driver::{ArrayHandle, Driver, Error, Extent, MipmapHandle, Place, Region, Result, State};
use crate::texture::{CUBE_FACES, Level};

/// That of the widest surface access.
const ROW_ALIGNMENT: u64 = 16;

bitflags::bitflags! {
    /// `CUDA_ARRAY3D_*`.
    #[derive(Clone, Copy, Debug)]
    pub struct ArrayFlags: u32 {
        const LAYERED = 0x01;
        /// `CUDA_ARRAY3D_SURFACE_LDST`.
        const SURFACE = 0x02;
        const CUBEMAP = 0x04;
        /// `CUDA_ARRAY3D_TEXTURE_GATHER`.
        const GATHER = 0x08;
        const DEPTH_TEXTURE = 0x10;
        const COLOR_ATTACHMENT = 0x20;
        const SPARSE = 0x40;
        const DEFERRED_MAPPING = 0x80;
        const VIDEO_ENCODE_DECODE = 0x100;
    }
}

impl ArrayFlags {
    const UNSUPPORTED: Self = Self::LAYERED.union(Self::SURFACE).union(Self::CUBEMAP).union(Self::GATHER).complement();
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ArrayDescriptor {
    /// Width, height, and depth or layers, in texels. An axis that the array lacks has 0.
    pub size: [u64; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

impl ArrayDescriptor {
    pub(super) fn has(&self, flags: ArrayFlags) -> bool {
        self.flags & flags.bits() != 0
    }

    /// How many of the axes hold texels, not layers or faces.
    fn scaled_axes(&self) -> usize {
        if self.has(ArrayFlags::LAYERED | ArrayFlags::CUBEMAP) { 2 } else { 3 }
    }

    fn check(&self, mipmapped: bool) -> Result<()> {
        require(ArrayFlags::from_bits(self.flags).is_some())?;
        if self.has(ArrayFlags::UNSUPPORTED) {
            return Err(Error::NotSupported("a sparse, deferred, graphics or video array"));
        }
        let [width, height, depth] = self.size;
        let (layered, gathers) = (self.has(ArrayFlags::LAYERED), self.has(ArrayFlags::GATHER));
        let is_surface = self.has(ArrayFlags::SURFACE);
        // An axis is absent exactly where its limit is 0.
        let fits = |limits: [u32; 3]| {
            self.size.iter().zip(limits).all(|(size, limit)| (limit.min(1).into()..=limit.into()).contains(size))
        };
        require(if self.has(ArrayFlags::CUBEMAP) {
            let faces = if layered { LAYERED_FACES } else { CUBE_FACES };
            !gathers && width == height && depth.is_multiple_of(CUBE_FACES.into()) && fits([SIDE, SIDE, faces])
        } else if gathers {
            !layered && fits([SIDE, SIDE, 0])
        } else if layered {
            fits([SIDE, 0, LAYERS]) || fits([SIDE, SIDE, LAYERS])
        } else {
            fits(if mipmapped || is_surface { [SIDE, 0, 0] } else { LINE })
                || fits(if mipmapped { [SIDE, SIDE, 0] } else { PLANE })
                || fits(VOLUME)
                || (!is_surface && fits(DEEP_VOLUME))
        })
    }

    /// The levels of a whole mipmap.
    fn most_levels(&self) -> u32 {
        self.size[..self.scaled_axes()].iter().fold(1, |longest, &size| size.max(longest)).ilog2() + 1
    }

    fn level(mut self, level: u32) -> Self {
        let axes = self.scaled_axes();
        self.size[..axes].iter_mut().filter(|size| **size > 0).for_each(|size| *size = (*size >> level).max(1));
        self
    }

    /// The layout of a checked array at address 0.
    fn texels(&self, format: Format) -> Level {
        let size = self.size.map(|size| size.max(1) as u32);
        let pitch = (self.size[0] * format.bytes()).next_multiple_of(ROW_ALIGNMENT);
        Level { address: 0, pitch, size, depth: if self.scaled_axes() == 3 { size[2] } else { 1 } }
    }
}

#[derive(Clone, Copy)]
pub struct Array {
    pub descriptor: ArrayDescriptor,
    pub format: Format,
    pub texels: Level,
    /// Whether it is a level of a mipmap, which owns its memory.
    is_level: bool,
}

impl State {
    pub(super) fn array(&mut self, handle: ArrayHandle) -> Result<Array> {
        let context = self.contexts.owner(|resources| resources.textures.arrays.contains_key(&handle))?;
        Ok(context.resources.textures.arrays[&handle])
    }

    pub(super) fn mipmap(&mut self, handle: MipmapHandle) -> Result<Vec<ArrayHandle>> {
        let context = self.contexts.owner(|resources| resources.textures.mipmaps.contains_key(&handle))?;
        Ok(context.resources.textures.mipmaps[&handle].clone())
    }
}

impl Driver {
    /// Allocates an array in the current context.
    pub fn create_array(&self, descriptor: ArrayDescriptor) -> Result<ArrayHandle> {
        Ok(self.allocate_levels(&mut self.lock(), descriptor, None)?[0])
    }

    /// Allocates a mipmapped array in the current context, with as near to that many levels as it can have.
    pub fn create_mipmap(&self, descriptor: ArrayDescriptor, levels: u32) -> Result<MipmapHandle> {
        let mut state = self.lock();
        let levels = self.allocate_levels(&mut state, descriptor, Some(levels))?;
        let handle = MipmapHandle(self.handles.next());
        state.contexts.current(self.thread())?.resources.textures.mipmaps.insert(handle, levels);
        Ok(handle)
    }

    /// Waits for the work that may use an array, then frees it.
    pub fn destroy_array(&self, handle: ArrayHandle) -> Result<()> {
        let mut state = self.lock();
        let array = state.array(handle)?;
        if array.is_level {
            return Err(Error::InvalidHandle);
        }
        state.contexts.iter_mut().for_each(|context| _ = context.resources.textures.arrays.remove(&handle));
        drop(state);
        self.free_opaque(array.texels.address)
    }

    /// Waits for the work that may use a mipmapped array, then frees it with its levels.
    pub fn destroy_mipmap(&self, handle: MipmapHandle) -> Result<()> {
        let mut state = self.lock();
        let levels = state.mipmap(handle)?;
        let address = state.array(levels[0])?.texels.address;
        let context = state.contexts.owner(|resources| resources.textures.mipmaps.contains_key(&handle))?;
        let textures = &mut context.resources.textures;
        textures.mipmaps.remove(&handle);
        levels.iter().for_each(|level| _ = textures.arrays.remove(level));
        drop(state);
        self.free_opaque(address)
    }

    /// An array's size and format.
    pub fn array_descriptor(&self, handle: ArrayHandle) -> Result<ArrayDescriptor> {
        Ok(self.lock().array(handle)?.descriptor)
    }

    /// One level of a mipmapped array.
    pub fn mipmap_level(&self, handle: MipmapHandle, level: u32) -> Result<ArrayHandle> {
        self.lock().mipmap(handle)?.get(level as usize).copied().ok_or(Error::InvalidValue)
    }

    /// The size of an array's texels, for a copy that counts in them.
    pub fn texel_bytes(&self, handle: ArrayHandle) -> Result<u64> {
        Ok(self.lock().array(handle).map_err(as_argument)?.format.bytes())
    }

    /// A box in an array, as one end of a copy. `origin` counts bytes, rows and slices.
    pub fn array_place(&self, handle: ArrayHandle, origin: [u64; 3], extent: Extent) -> Result<Place> {
        let Array { format, texels, .. } = self.lock().array(handle).map_err(as_argument)?;
        let ([x, y, z], [width, height, depth]) = (origin, texels.size.map(u64::from));
        let axes = [(x, extent.width, width * format.bytes()), (y, extent.height, height), (z, extent.depth, depth)];
        require(axes.iter().all(|&(start, length, size)| start.saturating_add(length) <= size))?;
        require(x.is_multiple_of(format.bytes()))?;
        let address = texels.address + (z * height + y) * texels.pitch + x;
        Ok(Place { pitch: texels.pitch, slice_rows: height, ..Place::device(address) })
    }

    /// Makes one array, or the levels of a mipmap, in one allocation.
    fn allocate_levels(
        &self,
        state: &mut State,
        descriptor: ArrayDescriptor,
        mipmap_levels: Option<u32>,
    ) -> Result<Vec<ArrayHandle>> {
        let context = state.contexts.current(self.thread())?;
        let (format, is_level) = (Format::new(descriptor.format, descriptor.channels)?, mipmap_levels.is_some());
        descriptor.check(is_level)?;

        let (mut arrays, mut bytes) = (Vec::new(), 0);
        for level in 0..mipmap_levels.unwrap_or(1).clamp(1, descriptor.most_levels()) {
            let descriptor = descriptor.level(level);
            let texels = Level { address: bytes, ..descriptor.texels(format) };
            bytes += texels.pitch * u64::from(texels.size[1]) * u64::from(texels.size[2]);
            arrays.push(Array { descriptor, format, texels, is_level });
        }
        let block = Block::new(&context.device, bytes, MemoryKind::Device)?;
        let start = state.allocations.insert(block, Region::Opaque, context.handle, self.handles.next());
        let handles = arrays.into_iter().map(|mut array| {
            let handle = ArrayHandle(self.handles.next());
            array.texels.address += start;
            context.resources.textures.arrays.insert(handle, array);
            handle
        });
        Ok(handles.collect())
    }
}

/// Copies, objects and the oldest calls have no code for a bad handle but that for any bad argument.
pub fn as_argument(error: Error) -> Error {
    if error == Error::InvalidHandle { Error::InvalidValue } else { error }
}
