//! The containers that programs hand to a load call, and the way from each to its PTX.
//!
//! Input is untrusted. No image causes a panic, or more work and memory than [`Limits`] allows.
//! [`locate`] finds the bytes behind a bare pointer, and [`select_ptx`] takes the PTX out of them.

mod compression;
mod cubin;
pub mod fatbin;
mod host;
mod pointer;
#[cfg(test)]
mod tests;
mod writer;

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use embedded_io::Read;
use zerocopy::{FromBytes, IntoBytes};

pub use self::compression::Compression;
pub(crate) use self::host::{archive_ptx, object_ptx};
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
    /// Machine code in an ELF file.
    Cubin,
    /// Text.
    Ptx,
}

impl Kind {
    /// Tells by the first four bytes. What has no known magic number counts as text.
    pub fn of(start: &[u8]) -> Self {
        match start.first_chunk().copied().map(u32::from_le_bytes) {
            Some(pointer::WRAPPER_MAGIC) => Self::Wrapper,
            Some(fatbin::MAGIC) => Self::Fatbin,
            Some(cubin::MAGIC) => Self::Cubin,
            _ => Self::Ptx,
        }
    }
}

/// How much an image may ask of the loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest image, as stored.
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

/// Why an image gave no PTX. Each message is one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    /// The image is sound, but holds nothing that can be translated.
    #[error("the binary holds no PTX, and only PTX can be translated: rebuild it with the nvcc flag {flag}")]
    NoPtx { flag: String },
    #[error("the program has more than {MAX_UNITS} units")]
    TooManyUnits,
    #[error("the image is cut short in its {0}")]
    Truncated(&'static str),
    #[error("the image has a bad {0}")]
    Malformed(&'static str),
    #[error("the image is an ELF file for a host, not PTX, a fatbin or a cubin")]
    HostElf,
    #[error("the {what} is larger than the limit of {limit} bytes")]
    OverLimit { what: &'static str, limit: usize },
    /// Memory ran out.
    #[error(transparent)]
    File(#[from] memfile::Error),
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

/// Reads the structure at the position of `file`.
fn read<T: FromBytes + IntoBytes>(file: &mut MemFile<'_>, what: &'static str) -> Result<T, ImageError> {
    let mut value = T::new_zeroed();
    file.read_exact(value.as_mut_bytes()).map_err(|_| ImageError::Truncated(what))?;
    Ok(value)
}
