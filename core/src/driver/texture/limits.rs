//! The greatest sizes of compute capability 8.6, as width, height, and depth or layers.

use crate::driver::device_attribute::DeviceAttribute;

pub const LINE: [u32; 3] = [131_072, 0, 0];
pub const PLANE: [u32; 3] = [131_072, 65_536, 0];
pub const VOLUME: [u32; 3] = [16_384; 3];
pub const DEEP_VOLUME: [u32; 3] = [8192, 8192, 32_768];
/// The width and height of what is layered, mipmapped, gathered from, a cube or a 1-D surface.
pub const SIDE: u32 = 32_768;
pub const LAYERS: u32 = 2048;
pub const LAYERED_FACES: u32 = 2046;

pub const LINEAR_WIDTH: u32 = 1 << 28;
pub const PITCHED: [u32; 2] = [131_072, 65_000];
pub const PITCH: u32 = 2_097_120;
pub const ALIGNMENT: u32 = 256;
pub const PITCH_ALIGNMENT: u32 = 32;

/// The value of a `CUdevice_attribute` that is about textures or surfaces.
pub fn attribute(attribute: DeviceAttribute) -> Option<u32> {
    use DeviceAttribute::*;
    Some(match attribute {
        TextureAlignment | SurfaceAlignment => ALIGNMENT,
        TexturePitchAlignment => PITCH_ALIGNMENT,
        Texture1dWidth => LINE[0],
        Texture2dWidth | Surface2dWidth => PLANE[0],
        Texture2dHeight | Surface2dHeight => PLANE[1],
        Texture3dWidth | Surface3dWidth => VOLUME[0],
        Texture3dHeight | Surface3dHeight => VOLUME[1],
        Texture3dDepth | Surface3dDepth => VOLUME[2],
        Texture3dWidthAlternate => DEEP_VOLUME[0],
        Texture3dHeightAlternate => DEEP_VOLUME[1],
        Texture3dDepthAlternate => DEEP_VOLUME[2],
        Texture1dLayeredWidth | Texture2dLayeredWidth | Texture2dLayeredHeight => SIDE,
        Surface1dWidth | Surface1dLayeredWidth | Surface2dLayeredWidth | Surface2dLayeredHeight => SIDE,
        TexturecubemapWidth | TexturecubemapLayeredWidth | SurfacecubemapWidth | SurfacecubemapLayeredWidth => SIDE,
        Texture1dMipmappedWidth | Texture2dMipmappedWidth | Texture2dMipmappedHeight => SIDE,
        Texture2dGatherWidth | Texture2dGatherHeight => SIDE,
        Texture1dLayeredLayers | Texture2dLayeredLayers | Surface1dLayeredLayers | Surface2dLayeredLayers => LAYERS,
        TexturecubemapLayeredLayers | SurfacecubemapLayeredLayers => LAYERED_FACES,
        Texture1dLinearWidth => LINEAR_WIDTH,
        Texture2dLinearWidth => PITCHED[0],
        Texture2dLinearHeight => PITCHED[1],
        Texture2dLinearPitch => PITCH,
        _ => return None,
    })
}
