//! Arrays, texture objects and surface objects.

use cutover_core::driver::{
    ArrayDescriptor, ArrayHandle, Error, MipmapHandle, Resource, Result, Sampling, TextureDescription, View,
};

use super::Device;
use crate::args::{In, Out, reserved};

api! {
    fn cuArrayCreate_v2[3020]: (driver, array: Out<ArrayHandle>, descriptor: In<FlatDescriptor>) {
        let FlatDescriptor { width, height, format, channels } = *descriptor.get()?;
        array.fill(|| driver.create_array(ArrayDescriptor { size: [width, height, 0], format, channels, flags: 0 }))
    }

    fn cuArray3DCreate_v2[3020]: (driver, array: Out<ArrayHandle>, descriptor: In<ArrayDescriptor>) {
        array.fill(|| driver.create_array(*descriptor.get()?))
    }

    fn cuArrayGetDescriptor_v2[3020]: (driver, descriptor: Out<FlatDescriptor>, array: ArrayHandle) {
        descriptor.fill(|| match driver.array_descriptor(array)? {
            ArrayDescriptor { size: [width, height, 0], format, channels, .. } => {
                Ok(FlatDescriptor { width, height, format, channels })
            }
            _ => Err(Error::InvalidValue),
        })
    }

    fn cuArray3DGetDescriptor_v2[3020]: (driver, descriptor: Out<ArrayDescriptor>, array: ArrayHandle) {
        descriptor.fill(|| driver.array_descriptor(array))
    }

    fn cuArrayDestroy[2000]: (driver, array: ArrayHandle) {
        driver.destroy_array(array)
    }

    fn cuMipmappedArrayCreate[5000]: (driver, mipmap: Out<MipmapHandle>, descriptor: In<ArrayDescriptor>, levels: u32) {
        mipmap.fill(|| driver.create_mipmap(*descriptor.get()?, levels))
    }

    fn cuMipmappedArrayGetLevel[5000]: (driver, array: Out<ArrayHandle>, mipmap: MipmapHandle, level: u32) {
        array.fill(|| driver.mipmap_level(mipmap, level))
    }

    fn cuMipmappedArrayDestroy[5000]: (driver, mipmap: MipmapHandle) {
        driver.destroy_mipmap(mipmap)
    }

    fn cuDeviceGetTexture1DLinearMaxWidth[11010]: (driver, width: Out<u64>, format: u32, channels: u32, device: Device) {
        width.fill(|| driver.linear_texture_width(device, format, channels))
    }

    fn cuTexObjectCreate[5000]: (
        driver, texture: Out<u64>, resource: In<ResourceDescriptor>, sampling: In<Sampling>, view: In<View>
    ) {
        let (resource, sampling, view) = (resource.get()?.read()?, *sampling.get()?, view.optional().copied());
        texture.fill(|| driver.create_texture(TextureDescription { resource, sampling, view }))
    }

    fn cuTexObjectGetResourceDesc[5000]: (driver, resource: Out<ResourceDescriptor>, texture: u64) {
        resource.set(driver.texture_description(texture)?.resource.into())
    }

    fn cuTexObjectGetTextureDesc[5000]: (driver, sampling: Out<Sampling>, texture: u64) {
        sampling.set(driver.texture_description(texture)?.sampling)
    }

    fn cuTexObjectGetResourceViewDesc[5000]: (driver, view: Out<View>, texture: u64) {
        view.set(driver.texture_description(texture)?.view.ok_or(Error::InvalidValue)?)
    }

    fn cuTexObjectDestroy[5000]: (driver, texture: u64) {
        driver.destroy_texture(texture)
    }

    fn cuSurfObjectCreate[5000]: (driver, surface: Out<u64>, resource: In<ResourceDescriptor>) {
        surface.fill(|| driver.create_surface(resource.get()?.read()?))
    }

    fn cuSurfObjectGetResourceDesc[5000]: (driver, resource: Out<ResourceDescriptor>, surface: u64) {
        resource.set(driver.surface_resource(surface)?.into())
    }

    fn cuSurfObjectDestroy[5000]: (driver, surface: u64) {
        driver.destroy_surface(surface)
    }
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct FlatDescriptor {
    pub width: u64,
    pub height: u64,
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_RESOURCE_DESC`. The members of its union are all prefixes of the one for pitched memory.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct ResourceDescriptor {
    kind: u32,
    /// An array's handle, or an address.
    place: u64,
    format: u32,
    channels: u32,
    /// In bytes for linear memory.
    width: u64,
    height: u64,
    pitch: u64,
    reserved: [u64; 11],
    flags: u32,
}

impl ResourceDescriptor {
    // `CUresourcetype`.
    const ARRAY: u32 = 0;
    const MIPMAPPED_ARRAY: u32 = 1;
    const LINEAR: u32 = 2;
    const PITCH2D: u32 = 3;

    fn read(&self) -> Result<Resource> {
        reserved(self.flags)?;
        let Self { place: address, format, channels, width, height, pitch, .. } = *self;
        match self.kind {
            Self::ARRAY => Ok(Resource::Array(ArrayHandle(self.place))),
            Self::MIPMAPPED_ARRAY => Ok(Resource::Mipmap(MipmapHandle(self.place))),
            Self::LINEAR => Ok(Resource::Linear { address, format, channels, bytes: width }),
            Self::PITCH2D => Ok(Resource::Pitched { address, format, channels, width, height, pitch }),
            _ => Err(Error::InvalidValue),
        }
    }
}

impl From<Resource> for ResourceDescriptor {
    fn from(resource: Resource) -> Self {
        let zeros = Self::default();
        match resource {
            Resource::Array(array) => Self { kind: Self::ARRAY, place: array.0, ..zeros },
            Resource::Mipmap(mipmap) => Self { kind: Self::MIPMAPPED_ARRAY, place: mipmap.0, ..zeros },
            Resource::Linear { address, format, channels, bytes } => {
                Self { kind: Self::LINEAR, place: address, format, channels, width: bytes, ..zeros }
            }
            Resource::Pitched { address, format, channels, width, height, pitch } => {
                Self { kind: Self::PITCH2D, place: address, format, channels, width, height, pitch, ..zeros }
            }
        }
    }
}
