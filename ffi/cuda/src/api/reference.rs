//! Texture and surface references.

use cutover_core::driver::{
    ArrayHandle, Error, MipmapHandle, ModuleHandle, ReferenceHandle, Resource, Result, Setting,
};

use super::texture::FlatDescriptor;
use crate::args::{In, Out, Text, reserved};

api! {
    fn cuModuleGetTexRef[2000]: (driver, reference: Out<ReferenceHandle>, module: ModuleHandle, name: Text) {
        reference.fill(|| driver.module_texture(module, name.name()?))
    }

    fn cuModuleGetSurfRef[3000]: (driver, reference: Out<ReferenceHandle>, module: ModuleHandle, name: Text) {
        reference.fill(|| driver.module_surface(module, name.name()?))
    }

    fn cuSurfRefSetArray[3000]: (driver, reference: ReferenceHandle, array: ArrayHandle, flags: u32) {
        reserved(flags)?;
        driver.bind_surface(reference, Resource::Array(array))
    }

    fn cuSurfRefGetArray[3000]: (driver, array: Out<ArrayHandle>, reference: ReferenceHandle) {
        array.set(array_in(driver.surface_binding(reference)?.resource)?)
    }

    fn cuTexRefCreate[2000]: (driver, reference: Out<ReferenceHandle>) {
        reference.fill(|| driver.create_texture_reference())
    }

    fn cuTexRefDestroy[2000]: (driver, reference: ReferenceHandle) {
        driver.destroy_texture_reference(reference)
    }

    fn cuTexRefSetArray[2000]: (driver, reference: ReferenceHandle, array: ArrayHandle, flags: u32) {
        require_override(flags)?;
        driver.bind_texture(reference, Resource::Array(array))
    }

    fn cuTexRefGetArray[2000]: (driver, array: Out<ArrayHandle>, reference: ReferenceHandle) {
        array.set(array_in(driver.texture_binding(reference)?.resource)?)
    }

    fn cuTexRefSetMipmappedArray[5000]: (driver, reference: ReferenceHandle, mipmap: MipmapHandle, flags: u32) {
        require_override(flags)?;
        driver.bind_texture(reference, Resource::Mipmap(mipmap))
    }

    fn cuTexRefGetMipmappedArray[5000]: (driver, mipmap: Out<MipmapHandle>, reference: ReferenceHandle) {
        match driver.texture_binding(reference)?.resource {
            Some(Resource::Mipmap(bound)) => mipmap.set(bound),
            _ => Err(Error::InvalidValue),
        }
    }

    fn cuTexRefSetAddress_v2[3020]: (driver, offset: Out<u64>, reference: ReferenceHandle, address: u64, bytes: u64) {
        let takes_offset = offset.require().is_ok();
        driver.bind_texture_to_memory(reference, address, bytes, takes_offset).map(|skipped| offset.offer(skipped))
    }

    fn cuTexRefSetAddress2D_v2[3020] | cuTexRefSetAddress2D_v3[4010]: (
        driver, reference: ReferenceHandle, descriptor: In<FlatDescriptor>, address: u64, pitch: u64
    ) {
        let FlatDescriptor { width, height, format, channels } = *descriptor.get()?;
        driver.bind_texture(reference, Resource::Pitched { address, format, channels, width, height, pitch })
    }

    fn cuTexRefGetAddress_v2[3020]: (driver, address: Out<u64>, reference: ReferenceHandle) {
        match driver.texture_binding(reference)?.resource {
            Some(Resource::Linear { address: bound, .. } | Resource::Pitched { address: bound, .. }) => address.set(bound),
            _ => Err(Error::InvalidValue),
        }
    }

    fn cuTexRefSetFormat[2000]: (driver, reference: ReferenceHandle, format: u32, channels: u32) {
        driver.set_texture(reference, Setting::Format { format, channels })
    }

    fn cuTexRefGetFormat[2000]: (driver, format: Out<u32>, channels: Out<u32>, reference: ReferenceHandle) {
        let binding = driver.texture_binding(reference)?;
        format.offer(binding.format);
        channels.offer(binding.channels);
        Ok(())
    }

    fn cuTexRefSetAddressMode[2000]: (driver, reference: ReferenceHandle, axis: u32, mode: u32) {
        driver.set_texture(reference, Setting::AddressMode { axis: axis as usize, mode })
    }

    fn cuTexRefGetAddressMode[2000]: (driver, mode: Out<u32>, reference: ReferenceHandle, axis: u32) {
        mode.set(*driver.texture_binding(reference)?.sampling.address_modes.get(axis as usize).ok_or(Error::InvalidValue)?)
    }

    fn cuTexRefSetFilterMode[2000]: (driver, reference: ReferenceHandle, filter: u32) {
        driver.set_texture(reference, Setting::Filter(filter))
    }

    fn cuTexRefGetFilterMode[2000]: (driver, filter: Out<u32>, reference: ReferenceHandle) {
        filter.set(driver.texture_binding(reference)?.sampling.filter)
    }

    fn cuTexRefSetFlags[2000]: (driver, reference: ReferenceHandle, flags: u32) {
        driver.set_texture(reference, Setting::Flags(flags))
    }

    fn cuTexRefGetFlags[2000]: (driver, flags: Out<u32>, reference: ReferenceHandle) {
        flags.set(driver.texture_binding(reference)?.sampling.flags)
    }

    fn cuTexRefSetMaxAnisotropy[5000]: (driver, reference: ReferenceHandle, ratio: u32) {
        driver.set_texture(reference, Setting::MaxAnisotropy(ratio))
    }

    fn cuTexRefGetMaxAnisotropy[5000]: (driver, ratio: Out<u32>, reference: ReferenceHandle) {
        ratio.set(driver.texture_binding(reference)?.sampling.max_anisotropy)
    }

    fn cuTexRefSetMipmapFilterMode[5000]: (driver, reference: ReferenceHandle, filter: u32) {
        driver.set_texture(reference, Setting::MipmapFilter(filter))
    }

    fn cuTexRefGetMipmapFilterMode[5000]: (driver, filter: Out<u32>, reference: ReferenceHandle) {
        filter.set(driver.texture_binding(reference)?.sampling.mipmap_filter)
    }

    fn cuTexRefSetMipmapLevelBias[5000]: (driver, reference: ReferenceHandle, bias: f32) {
        driver.set_texture(reference, Setting::LevelBias(bias))
    }

    fn cuTexRefGetMipmapLevelBias[5000]: (driver, bias: Out<f32>, reference: ReferenceHandle) {
        bias.set(driver.texture_binding(reference)?.sampling.level_bias)
    }

    fn cuTexRefSetMipmapLevelClamp[5000]: (driver, reference: ReferenceHandle, least: f32, greatest: f32) {
        driver.set_texture(reference, Setting::LevelRange([least, greatest]))
    }

    fn cuTexRefGetMipmapLevelClamp[5000]: (driver, least: Out<f32>, greatest: Out<f32>, reference: ReferenceHandle) {
        let range = driver.texture_binding(reference)?.sampling.level_range;
        greatest.require()?;
        least.set(range[0]).and_then(|()| greatest.set(range[1]))
    }

    fn cuTexRefSetBorderColor[8000]: (driver, reference: ReferenceHandle, colour: In<[f32; 4]>) {
        driver.set_texture(reference, Setting::Border(*colour.get()?))
    }

    fn cuTexRefGetBorderColor[8000]: (driver, colour: Out<[f32; 4]>, reference: ReferenceHandle) {
        colour.set(driver.texture_binding(reference)?.sampling.border)
    }
}

/// `CU_TRSA_OVERRIDE_FORMAT`.
const OVERRIDE_FORMAT: u32 = 1;

fn require_override(flags: u32) -> Result<()> {
    reserved(flags ^ OVERRIDE_FORMAT)
}

fn array_in(resource: Option<Resource>) -> Result<ArrayHandle> {
    if let Some(Resource::Array(array)) = resource { Ok(array) } else { Err(Error::InvalidValue) }
}
