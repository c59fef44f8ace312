//! Texture and surface objects.

use alloc::sync::Arc;

use zerocopy::IntoBytes;

use super::array::{ArrayFlags, as_argument};
use super::resource::Image;
use super::{Resource, Sampling, View};
use crate::backend::{MemoryKind, Transfer};
use crate::driver::device::Device;
use crate::driver::error::require;
use crate::driver::owned::{Block, Queue};
use crate::driver::{Driver, Error, Region, Result};
use crate::texture::{Descriptor, Kind};

/// What an object is made from.
#[derive(Clone, Copy, Debug)]
pub struct TextureDescription {
    pub resource: Resource,
    pub sampling: Sampling,
    pub view: Option<View>,
}

pub struct Object {
    kind: Kind,
    description: TextureDescription,
}

impl Driver {
    /// Makes a texture object in the current context.
    pub fn create_texture(&self, description: TextureDescription) -> Result<u64> {
        self.create_object(Kind::Texture, description)
    }

    /// Makes a surface object in the current context.
    pub fn create_surface(&self, resource: Resource) -> Result<u64> {
        self.create_object(Kind::Surface, TextureDescription { resource, sampling: Sampling::of_surface(), view: None })
    }

    /// What a texture object was made from.
    pub fn texture_description(&self, handle: u64) -> Result<TextureDescription> {
        self.description(Kind::Texture, handle)
    }

    /// What a surface object was made from.
    pub fn surface_resource(&self, handle: u64) -> Result<Resource> {
        Ok(self.description(Kind::Surface, handle)?.resource)
    }

    /// Waits for the work that may use a texture object, then destroys it.
    pub fn destroy_texture(&self, handle: u64) -> Result<()> {
        self.destroy_object(Kind::Texture, handle)
    }

    /// Waits for the work that may use a surface object, then destroys it.
    pub fn destroy_surface(&self, handle: u64) -> Result<()> {
        self.destroy_object(Kind::Surface, handle)
    }

    fn create_object(&self, kind: Kind, description: TextureDescription) -> Result<u64> {
        let mut state = self.lock();
        let context = state.contexts.current(self.thread())?;
        let (owner, device) = (context.handle, context.device.clone());
        let mut image = Image::find(&mut state, self.thread(), description.resource).map_err(as_argument)?;
        drop(state);
        require(kind == Kind::Texture || (image.has(ArrayFlags::SURFACE) && !image.is_mipmap()))?;
        if let Some(view) = &description.view {
            image.restrict(view)?;
        }

        let block = upload(&device, &description.sampling.describe(kind, &image)?)?;

        let state = &mut *self.lock();
        let objects = &mut state.contexts.get(owner)?.usable()?.resources.textures.objects;
        objects.insert(block.address, Object { kind, description });
        Ok(state.allocations.insert(block, Region::Opaque, owner, self.handles.next()))
    }

    fn description(&self, kind: Kind, handle: u64) -> Result<TextureDescription> {
        let mut state = self.lock();
        let object = state.contexts.current(self.thread())?.resources.textures.objects.get(&handle);
        object.filter(|object| object.kind == kind).map(|object| object.description).ok_or(Error::InvalidValue)
    }

    fn destroy_object(&self, kind: Kind, handle: u64) -> Result<()> {
        let mut state = self.lock();
        let objects = &mut state.contexts.current(self.thread())?.resources.textures.objects;
        // Programs destroy objects that they never made, as they free null pointers.
        require(handle == 0 || objects.get(&handle).is_some_and(|object| object.kind == kind))?;
        objects.remove(&handle);
        drop(state);
        self.free_opaque(handle)
    }
}

/// Puts a descriptor in device memory, by a queue of its own, so that every stream sees it and none is waited for.
pub(super) fn upload(device: &Arc<Device>, descriptor: &Descriptor) -> Result<Block> {
    let bytes = descriptor.as_bytes().to_vec();
    let block = Block::new(device, bytes.len() as u64, MemoryKind::Device)?;
    Queue::run(device, [Transfer::upload(block.address, bytes)]).map(|()| block)
}
