//! The files that `cutover compile` writes for the driver: code for a GPU, and the text of its
//! [`Interface`](crate::ptx::Interface). Input is untrusted.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::amdgpu::{self, CodeObject};
use super::zebin::Zebin;
use super::{ImageError, Kind, Limits, spirv, within};
use crate::memfile::MemFile;

/// Where an AMDGPU object has the interface.
const SECTION: &str = ".cutover";
/// How each string starts that holds a piece of it in SPIR-V.
const STRING_PREFIX: &str = "cutover:";
const SPIRV: &str = "spirv";

/// One file.
#[derive(Clone, Debug)]
pub struct Object<'f> {
    pub target: Target<'f>,
    /// The names of the kernels that it has code for.
    pub kernels: Vec<&'f str>,
    pub interface: Cow<'f, str>,
}

/// What a file is compiled for. It prints as `cutover compile --target` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'f> {
    Amdgpu(amdgpu::Target<'f>),
    Spirv,
}

impl<'f> Object<'f> {
    /// Reads a file of any kind but a bundle. A sound one that someone else wrote is [`ImageError::Foreign`].
    pub fn parse(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        let kind = Kind::of(file.as_bytes());
        let object = match kind {
            Kind::Amdgpu => Self::in_amdgpu(&CodeObject::parse(file, limits)?)?,
            Kind::Spirv => Self::in_spirv(spirv::Module::parse(file, limits)?),
            Kind::Zebin => Zebin::parse(file, limits).map(|_| None)?,
            _ => None,
        };
        let object = object.ok_or(ImageError::Foreign(kind))?;
        within(object.interface.len() as u64, limits.ptx_bytes, "interface").map(|_| object)
    }

    fn in_amdgpu(object: &CodeObject<'f>) -> Result<Option<Self>, ImageError> {
        let elf = &object.elf;
        let Some(section) = elf.section(SECTION) else { return Ok(None) };
        elf.file.check(elf.is_linked(), "e_type", &elf.header.e_type)?;
        let interface = elf.file.text(SECTION, section.bytes)?.into();
        let kernels = object.kernels.iter().map(|kernel| kernel.name).collect();
        Ok(Some(Self { target: Target::Amdgpu(object.target), kernels, interface }))
    }

    fn in_spirv(spirv::Module { kernels, strings }: spirv::Module<'f>) -> Option<Self> {
        let interface: String = strings.iter().filter_map(|text| text.strip_prefix(STRING_PREFIX)).collect();
        (!interface.is_empty()).then(|| Self { target: Target::Spirv, kernels, interface: interface.into() })
    }
}

impl Target<'_> {
    /// Whether the code suits a device with some [`load_target`](crate::backend::Properties::load_target).
    pub fn runs_on(&self, device: &str) -> bool {
        match self {
            Self::Amdgpu(target) => amdgpu::Target::parse(device).is_some_and(|device| target.runs_on(&device)),
            Self::Spirv => device == SPIRV,
        }
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amdgpu(target) => target.fmt(f),
            Self::Spirv => f.write_str(SPIRV),
        }
    }
}
