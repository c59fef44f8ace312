//! The API's structures as words, and a kernel around one instruction.

use cutover_tests::{Buffer, Module, Status, ok, synchronize};
use zerocopy::{Immutable, IntoBytes};

use crate::support::*;

/// A `CUarray_format` and a number of channels.
pub type Format = (u64, u64);

pub const U8: u64 = 0x01;
pub const U16: u64 = 0x02;
pub const U32: u64 = 0x03;
pub const S8: u64 = 0x08;
pub const S16: u64 = 0x09;
pub const S32: u64 = 0x0a;
pub const F16: u64 = 0x10;
pub const F32: u64 = 0x20;

pub const LAYERED: u64 = 1;
pub const SURFACE: u64 = 2;
pub const CUBEMAP: u64 = 4;
pub const GATHER: u64 = 8;

pub const AS_INTEGER: u32 = 0x01;
pub const NORMALISED: u32 = 0x02;
pub const SRGB: u32 = 0x10;
pub const SEAMLESS: u32 = 0x40;

pub const WRAP: u32 = 0;
pub const CLAMP: u32 = 1;
pub const MIRROR: u32 = 2;
pub const BORDER: u32 = 3;
pub const LINEAR: u32 = 1;

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Sampling {
    pub modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub anisotropy: u32,
    pub mipmap_filter: u32,
    pub bias: f32,
    pub level_range: [f32; 2],
    pub border: [f32; 4],
    pub reserved: [u32; 12],
}

pub fn sampling(flags: u32) -> Sampling {
    Sampling { flags, modes: [CLAMP; 3], ..Sampling::default() }
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
pub fn descriptor([width, height, depth]: [u64; 3], (format, channels): Format, flags: u64) -> [u64; 5] {
    [width, height, depth, format | channels << 32, flags]
}

/// `CUDA_RESOURCE_DESC`.
pub type Resource = [u64; 18];

fn resource(words: &[u64]) -> Resource {
    std::array::from_fn(|index| words.get(index).copied().unwrap_or(0))
}

pub fn of_array(array: u64) -> Resource {
    resource(&[0, array])
}

pub fn of_mipmap(mipmap: u64) -> Resource {
    resource(&[1, mipmap])
}

pub fn of_linear(address: u64, (format, channels): Format, bytes: u64) -> Resource {
    resource(&[2, address, format | channels << 32, bytes])
}

pub fn of_pitched(address: u64, (format, channels): Format, [width, height]: [u64; 2], pitch: u64) -> Resource {
    resource(&[3, address, format | channels << 32, width, height, pitch])
}

/// `CUDA_RESOURCE_VIEW_DESC`.
pub fn view(format: u64, size: [u64; 3], levels: [u64; 2], layers: [u64; 2]) -> [u64; 14] {
    let mut words = [0; 14];
    let [levels, layers] = [levels, layers].map(|[first, last]| first | last << 32);
    words[..6].copy_from_slice(&[format, size[0], size[1], size[2], levels, layers]);
    words
}

/// One end of a `CUDA_MEMCPY3D`.
pub type Side = [u64; 11];

pub fn in_array(array: u64, [x, y, z]: [u64; 3]) -> Side {
    [x, y, z, 0, 3, 0, 0, array, 0, 0, 0]
}

pub fn on_host<T>(start: *const T, [x, y, z]: [u64; 3], pitch: u64, height: u64) -> Side {
    [x, y, z, 0, 1, start as u64, 0, 0, 0, pitch, height]
}

pub fn block(from: Side, to: Side, size: [u64; 3]) -> Vec<u64> {
    [&from[..], &to, &size].concat()
}

/// The extent of a copy of a whole array of that many bytes.
fn whole(array: u64, bytes: usize) -> [u64; 3] {
    let [_, height, depth, ..] = get!([u64; 5], cuArray3DGetDescriptor_v2(array)).map(|size| size.max(1));
    [bytes as u64 / height / depth, height, depth]
}

pub fn upload<T: IntoBytes + Immutable>(array: u64, values: &[T]) {
    let size = whole(array, size_of_val(values));
    let from = on_host(values.as_ptr(), [0; 3], size[0], size[1]);
    ok!(cuMemcpy3D_v2(block(from, in_array(array, [0; 3]), size).as_ptr()));
}

pub fn download<T: Default + Clone>(array: u64, count: usize) -> Vec<T> {
    let (mut values, size) = (vec![T::default(); count], whole(array, count * size_of::<T>()));
    let to = on_host(values.as_mut_ptr(), [0; 3], size[0], size[1]);
    ok!(cuMemcpy3D_v2(block(in_array(array, [0; 3]), to, size).as_ptr()));
    values
}

pub fn array<T: IntoBytes + Immutable>(size: [u64; 3], format: Format, flags: u64, values: &[T]) -> u64 {
    let array = get!(u64, cuArray3DCreate_v2(&descriptor(size, format, flags)));
    upload(array, values);
    array
}

/// A mipmap whose level `n` holds `16 n` everywhere.
pub fn graded_mipmap(size: [u64; 3], flags: u64) -> u64 {
    let mipmap = get!(u64, cuMipmappedArrayCreate(&descriptor(size, (F32, 1), flags), 4));
    for level in 0..4 {
        let texels = (size[0] >> level) * (size[1] >> level).max(1) * size[2].max(1);
        upload(get!(u64, cuMipmappedArrayGetLevel(mipmap, level)), &vec![16.0 * level as f32; texels as usize]);
    }
    mipmap
}

pub fn texture(resource: Resource, sampling: Sampling) -> u64 {
    get!(u64, cuTexObjectCreate(&resource, &sampling, 0))
}

pub fn surface(array: u64) -> u64 {
    get!(u64, cuSurfObjectCreate(&of_array(array)))
}

/// 0, 1, 2 and so on.
pub fn counting(count: u64) -> Vec<f32> {
    (0..count).map(|number| number as f32).collect()
}

/// A kernel whose threads each run some code on an object `t`, from `a0` to `a3` into `d0` to `d3`.
/// `$d` stands for all four results.
pub struct Probe(pub Module);

impl Probe {
    pub fn new(code: &str) -> Self {
        Self::with("", code)
    }

    /// The same, in a module that also has some declarations.
    pub fn with(declarations: &str, code: &str) -> Self {
        let code = code.replace("$d", "{d0, d1, d2, d3}");
        Self(Module::new(format!(
            "{HEADER}{declarations} .entry probe(.param .u64 object, .param .u64 rows) {{
                .reg .b32 a<4>, d<4>, i; .reg .b64 t, row, w; .reg .b16 h<4>; .reg .pred p;
                ld.param.u64 t, [object]; ld.param.u64 row, [rows];
                mov.u32 i, %tid.x; mad.wide.u32 row, i, 16, row;
                ld.global.v4.b32 {{a0, a1, a2, a3}}, [row];
                mov.b32 d0, 0; mov.b32 d1, 0; mov.b32 d2, 0; mov.b32 d3, 0;
                {code}
                st.global.v4.b32 [row], {{d0, d1, d2, d3}};
            }}"
        )))
    }

    /// Runs a thread for each row of inputs.
    pub fn try_run<T: IntoBytes + Immutable>(&self, object: u64, rows: &[[T; 4]]) -> Result<Buffer, Status> {
        let (buffer, block) = (Buffer::from_slice(rows), [rows.len() as u32, 1, 1]);
        let launched = self.0.function("probe").launch(ONE, block, 0, 0, &[&object.to_le_bytes(), &buffer.argument()]);
        let status = if launched == Status::SUCCESS { synchronize() } else { launched };
        if status == Status::SUCCESS { Ok(buffer) } else { Err(status) }
    }

    pub fn floats<T: IntoBytes + Immutable>(&self, object: u64, rows: &[[T; 4]]) -> Vec<[f32; 4]> {
        self.try_run(object, rows).unwrap().read()
    }

    pub fn integers(&self, object: u64, rows: &[[i32; 4]]) -> Vec<[i32; 4]> {
        self.try_run(object, rows).unwrap().read()
    }

    /// The first result of each thread.
    pub fn reds<T: IntoBytes + Immutable>(&self, object: u64, rows: &[[T; 4]]) -> Vec<f32> {
        self.floats(object, rows).iter().map(|texel| texel[0]).collect()
    }
}
