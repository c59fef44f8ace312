//! The containers that programs hand to a load call, and the way from each to its PTX.
//!
//! Input is untrusted. No image causes a panic, or more work and memory than [`Limits`] allows.
//! [`locate`] finds the bytes behind a bare pointer, and [`select_ptx`] takes the PTX out of them.
//! Code that is compiled for a GPU already has readers of its own: [`amdgpu`], [`bundle`], [`spirv`] and [`zebin`].
//! [`precompiled`] finds what the driver needs in those that `cutover compile` wrote.

pub mod amdgpu;
pub mod bundle;
mod compression;
pub mod cubin;
mod debug;
pub mod elf;
pub mod fatbin;
mod fields;
pub mod host;
mod pointer;
pub mod precompiled;
pub mod spirv;
#[cfg(test)]
mod tests;
mod writer;
pub mod zebin;

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

pub use self::compression::Compression;
pub(crate) use self::host::archive_ptx;
pub use self::host::object_ptx;
pub use self::pointer::{Memory, locate};
pub use self::writer::FatbinWriter;
use crate::memfile::{self, MemFile};

/// What an image is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Pointers to fatbins, which is what the CUDA runtime passes.
    Wrapper,
    /// Versions of one module for several targets.
    Fatbin,
    /// NVIDIA's machine code, or any ELF file that is none of the next two.
    Cubin,
    /// AMD's machine code.
    Amdgpu,
    /// Intel's machine code.
    Zebin,
    /// Clang's container for the code of several targets, plain or compressed.
    Bundle,
    /// A SPIR-V module.
    Spirv,
    /// Text.
    Ptx,
}

impl Kind {
    /// Tells by the first 24 bytes. What has no known magic number counts as text.
    pub fn of(start: &[u8]) -> Self {
        match start.first_chunk().copied().map(u32::from_le_bytes) {
            Some(pointer::WRAPPER_MAGIC) => Self::Wrapper,
            Some(fatbin::MAGIC) => Self::Fatbin,
            Some(elf::MAGIC) => match elf::type_and_machine(start) {
                Some((_, amdgpu::MACHINE)) => Self::Amdgpu,
                Some((zebin::OLD_TYPE, _) | (_, zebin::MACHINE)) => Self::Zebin,
                _ => Self::Cubin,
            },
            Some(spirv::MAGIC) => Self::Spirv,
            _ if bundle::has_magic(start) => Self::Bundle,
            _ => Self::Ptx,
        }
    }

    /// Whether it is compiled for a GPU that is not NVIDIA's, and so holds no PTX.
    pub fn is_compiled(self) -> bool {
        matches!(self, Self::Amdgpu | Self::Zebin | Self::Bundle | Self::Spirv)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Wrapper => "a fatbin's wrapper",
            Self::Fatbin => "a fatbin",
            Self::Cubin => "a cubin",
            Self::Amdgpu => "an AMDGPU code object",
            Self::Zebin => "a zebin",
            Self::Bundle => "an offload bundle",
            Self::Spirv => "a SPIR-V module",
            Self::Ptx => "PTX",
        })
    }
}

/// How much an image may ask of the loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest image, as stored, and the largest bundle when unpacked.
    pub image_bytes: usize,
    /// The most PTX in one program, unpacked.
    pub ptx_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { image_bytes: 1 << 30, ptx_bytes: 256 << 20 }
    }
}

impl Limits {
    /// Refuses a program of too many units or too much PTX.
    pub(crate) fn check_program(&self, units: usize, ptx_bytes: usize) -> Result<(), ImageError> {
        if units > MAX_UNITS {
            return Err(ImageError::TooManyUnits);
        }
        within(ptx_bytes as u64, self.ptx_bytes, "PTX").map(drop)
    }
}

/// The most modules that one program is linked from.
const MAX_UNITS: usize = 1 << 14;

/// One of the PTX modules that make a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit<'data> {
    /// What messages call it, if the image says.
    pub name: Option<String>,
    /// Its text.
    pub ptx: Cow<'data, [u8]>,
}

/// Why an image cannot be used. Each message is one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    /// The image is sound, but holds nothing that can be translated.
    #[error("the binary holds no PTX, and only PTX can be translated: rebuild it with the nvcc flag {flag}")]
    NoPtx { flag: String },
    #[error("the image is {0}, which holds no PTX")]
    Compiled(Kind),
    /// The image is sound, but `cutover compile` did not write it.
    #[error("the image is {0} that `cutover compile` did not write, so its kernels cannot be launched as CUDA's")]
    Foreign(Kind),
    #[error("the program has more than {MAX_UNITS} units")]
    TooManyUnits,
    /// The field, or what it gives the size of, reaches past the end.
    #[error("the image is too short for its `{field}` at offset {offset:#x}")]
    Truncated { field: &'static str, offset: usize },
    #[error("the image has a bad {0}")]
    Malformed(&'static str),
    /// The field is named as in its format's specification. The offset is from the start of the file that was read.
    #[error("the image has a bad `{field}` at offset {offset:#x}")]
    BadField { field: &'static str, offset: usize },
    /// The offset is that of the structure that lacks the field.
    #[error("the image has no `{field}` in the structure at offset {offset:#x}")]
    MissingField { field: &'static str, offset: usize },
    #[error("a compressed bundle of version 1 does not state its size, so it can be loaded only from a file")]
    NoLength,
    #[error("the image is an ELF file for a host, not PTX, a fatbin or a cubin")]
    HostElf,
    #[error("the archive is a thin one, which only names its members: use those files themselves")]
    ThinArchive,
    #[error("the {what} is larger than the limit of {limit} bytes")]
    OverLimit { what: &'static str, limit: usize },
    /// Memory ran out.
    #[error(transparent)]
    File(#[from] memfile::Error),
}

impl ImageError {
    /// The same fault, for an image that lies at `start` in a larger file.
    pub fn shifted(mut self, start: usize) -> Self {
        if let Self::Truncated { offset, .. } | Self::BadField { offset, .. } | Self::MissingField { offset, .. } =
            &mut self
        {
            *offset += start;
        }
        self
    }
}

/// The PTX in a program's `images` for a device of `compute_capability` (86 for 8.6), without trailing NULs.
///
/// Of a fatbin's PTX entries it unpacks only one: that with the highest target not above the
/// device's, or else the lowest. Text that is not compressed is borrowed.
pub fn select_ptx<'data>(
    images: &[&'data [u8]],
    compute_capability: u32,
    limits: &Limits,
) -> Result<Vec<Unit<'data>>, ImageError> {
    let (mut units, mut bytes) = (Vec::new(), 0usize);
    for &image in images {
        within(image.len() as u64, limits.image_bytes, "image")?;
        let found = match Kind::of(image) {
            Kind::Ptx => vec![Unit { name: None, ptx: image.into() }],
            Kind::Fatbin => fatbin::units(image, compute_capability, limits)?,
            Kind::Cubin => cubin::units(image, limits)?,
            Kind::Wrapper => return Err(ImageError::Malformed("start: a wrapper's pointers mean nothing in a file")),
            kind @ (Kind::Amdgpu | Kind::Zebin | Kind::Bundle | Kind::Spirv) => return Err(ImageError::Compiled(kind)),
        };
        if found.is_empty() {
            return Err(ImageError::NoPtx { flag: "-lineinfo, or with -ptx in place of -cubin".into() });
        }
        for Unit { name, ptx } in found {
            bytes = bytes.saturating_add(ptx.len());
            limits.check_program(units.len() + 1, bytes)?;
            let text_len = ptx.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            let mut ptx = match ptx {
                Cow::Borrowed(text) => MemFile::from(text),
                Cow::Owned(text) => MemFile::from(text),
            };
            ptx.truncate(text_len as u64)?;
            units.push(Unit { name, ptx: ptx.into_bytes() });
        }
    }
    Ok(units)
}

/// `len`, if it is no more than `limit`.
fn within(len: u64, limit: usize, what: &'static str) -> Result<usize, ImageError> {
    usize::try_from(len).ok().filter(|&len| len <= limit).ok_or(ImageError::OverLimit { what, limit })
}
