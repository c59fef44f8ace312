//! What a cubin says of its target and kernels.
//!
//! The format is undocumented. The layouts are those observed in the output of nvcc 12.9 and 13.2.

use alloc::vec::Vec;

use hashbrown::HashMap;
use object::LittleEndian as LE;

use super::EM_CUDA;
use crate::image::ImageError;
use crate::image::elf::{Elf, SymbolKind};
use crate::image::fields::Fields;
use crate::ptx::Parameter;

/// The bit of `st_other` that marks a kernel.
const ENTRY: u8 = 0x10;
/// From this version of the ABI on, the architecture is the second byte of `e_flags`, and not the first.
const NEW_ABI: u8 = 8;
/// The bit of `e_flags` for a target such as `sm_90a`, before that version and in it.
const SPECIFIC: [u32; 2] = [0x800, 0x8];

/// The format of an attribute whose value has a length. The others have two bytes.
const SIZED: u8 = 4;
/// The attributes of `.nv.info` for a parameter. The second serves kernels with over 4 KiB of them.
const PARAMETER: u8 = 0x17;
const LARGE_PARAMETER: u8 = 0x45;
/// The attribute of `.nv.compat` that has taken the place of [`SPECIFIC`].
const IS_SPECIFIC: u8 = 9;

/// NVIDIA's machine code.
#[derive(Clone, Debug)]
pub struct Cubin<'f> {
    /// The compute capability: 86 for 8.6.
    pub arch: u32,
    /// Whether the code is tied to that architecture, as for `sm_90a`.
    pub specific: bool,
    /// In the order of the symbol table.
    pub kernels: Vec<Kernel<'f>>,
}

/// One kernel.
#[derive(Clone, Debug)]
pub struct Kernel<'f> {
    pub name: &'f str,
    pub parameters: Vec<Parameter>,
    /// Its static shared memory, with what the architecture reserves.
    pub shared_bytes: u64,
}

impl<'f> Cubin<'f> {
    /// Reads the metadata, and none of the code.
    pub fn parse(file: &'f [u8]) -> Result<Self, ImageError> {
        let elf = Elf::describe(file)?;
        let (file, header) = (elf.file, elf.header);
        file.check(header.e_machine.get(LE).0 == EM_CUDA, "e_machine", &header.e_machine)?;
        let (flags, is_new) = (header.e_flags.get(LE).0, header.e_ident.abi_version >= NEW_ABI);
        let compatibility = attributes(file, elf.section(".nv.compat").map_or(&[], |section| section.bytes))?;
        let specific = flags & SPECIFIC[usize::from(is_new)] != 0 || compatibility.contains(&(IS_SPECIFIC, &[1, 0]));

        let by_kernel = |prefix| -> HashMap<_, _> {
            elf.sections().iter().filter_map(|section| Some((section.name.strip_prefix(prefix)?, section))).collect()
        };
        let (mut infos, shared) = (by_kernel(".nv.info."), by_kernel(".nv.shared."));
        let mut kernels = Vec::new();
        for symbol in
            elf.symbols().iter().filter(|found| found.kind == SymbolKind::Function && found.other & ENTRY != 0)
        {
            // It is taken out, so that many symbols of one name cannot have it read many times.
            let info = infos.remove(symbol.name).map_or(&[][..], |section| section.bytes);
            let shared_bytes = shared.get(symbol.name).map_or(0, |section| section.size());
            kernels.push(Kernel { name: symbol.name, parameters: parameters(file, info)?, shared_bytes });
        }
        Ok(Self { arch: flags.to_le_bytes()[usize::from(is_new)].into(), specific, kernels })
    }
}

/// The kinds and values in a section of attributes.
fn attributes<'f>(file: Fields<'f>, mut rest: &'f [u8]) -> Result<Vec<(u8, &'f [u8])>, ImageError> {
    let mut attributes = Vec::new();
    while !rest.is_empty() {
        let cut_short = || file.truncated("attribute", rest);
        let (head @ &[format, kind, low, high], tail) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let (value, tail) = match format {
            SIZED => tail.split_at_checked(u16::from_le_bytes([low, high]).into()).ok_or_else(cut_short)?,
            _ => (&head[2..], tail),
        };
        attributes.push((kind, value));
        rest = tail;
    }
    Ok(attributes)
}

fn parameters<'f>(file: Fields<'f>, info: &'f [u8]) -> Result<Vec<Parameter>, ImageError> {
    let mut numbered = Vec::new();
    for (kind, value) in
        attributes(file, info)?.into_iter().filter(|&(kind, _)| matches!(kind, PARAMETER | LARGE_PARAMETER))
    {
        let &[_, _, ordinal, offset, low, high] = value.as_chunks().0 else { return Err(file.bad("parameter", value)) };
        let [ordinal, offset, low, high] = [ordinal, offset, low, high].map(|half| u32::from(u16::from_le_bytes(half)));
        numbered.push((ordinal, Parameter { offset, bytes: if kind == PARAMETER { high >> 2 } else { low } }));
    }
    numbered.sort_by_key(|&(ordinal, _)| ordinal);
    Ok(numbered.into_iter().map(|(_, parameter)| parameter).collect())
}
