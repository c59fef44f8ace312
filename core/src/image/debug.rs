//! The debug sections of an ELF file, unpacked and relocated as a linker would leave them. Input is untrusted.

use alloc::borrow::Cow;

use object::elf::{self, CompressionHeader64, Rela64, Sym64};
use object::{LittleEndian as LE, pod};

use super::compression::{unpack_zlib, unpack_zstd};
use super::elf::{Elf, Section};
use super::{ImageError, Limits, amdgpu, within};

/// For each machine, the types of relocation that write an address in four bytes and in eight.
const ABSOLUTE: [(u16, [u32; 2]); 3] = [(amdgpu::MACHINE, [6, 3]), (62, [10, 1]), (183, [258, 257])];
/// How far apart the sections of an object that is not linked are put.
const SECTION_STRIDE: u64 = 1 << 36;

impl<'f> Elf<'f> {
    /// Whether it is for an AMD GPU, x86-64 or AArch64, whose debug sections can be read.
    pub fn has_known_relocations(&self) -> bool {
        self.absolute_relocations().is_some()
    }

    fn absolute_relocations(&self) -> Option<[u32; 2]> {
        ABSOLUTE.iter().find(|(machine, _)| *machine == self.header.e_machine.get(LE).0).map(|&(_, types)| types)
    }

    /// Whether it has yet to be linked, so that all its sections start at 0.
    pub fn is_relocatable(&self) -> bool {
        self.header.e_type.get(LE) == elf::ET_REL
    }

    /// What the debug sections add to the addresses in a section, to tell them from those in others.
    pub fn bias(&self, section: usize) -> u64 {
        let is_moved = self.is_relocatable() && self.sections().get(section).is_some_and(Section::is_loaded);
        if is_moved { SECTION_STRIDE.saturating_mul(section as u64) } else { 0 }
    }

    fn find_debug_section(&self, name: &str) -> Option<usize> {
        // Each type unit of an object has a section of its own, in a group.
        let is_wanted =
            |section: &Section<'_>| section.name == name && !section.header.sh_flags.get(LE).contains(elf::SHF_GROUP);
        self.sections().iter().position(is_wanted)
    }

    /// The room that a debug section takes in the file.
    pub(crate) fn stored_debug_bytes(&self, name: &str) -> usize {
        self.find_debug_section(name).map_or(0, |index| self.sections()[index].bytes.len())
    }

    /// The content of a debug section, or nothing if there is none of that name.
    pub fn debug_section(&self, name: &str, limits: &Limits) -> Result<Cow<'f, [u8]>, ImageError> {
        let Some(index) = self.find_debug_section(name) else { return Ok(Cow::default()) };
        let mut bytes = self.unpack(&self.sections()[index], limits)?;
        let applies = |table: &&Section<'_>| {
            self.is_relocatable() && table.is(elf::SHT_RELA) && table.header.sh_info.get(LE) as usize == index
        };
        for table in self.sections().iter().filter(applies) {
            self.relocate(bytes.to_mut(), table)?;
        }
        Ok(bytes)
    }

    fn unpack(&self, section: &Section<'f>, limits: &Limits) -> Result<Cow<'f, [u8]>, ImageError> {
        if !section.header.sh_flags.get(LE).contains(elf::SHF_COMPRESSED) {
            return Ok(section.bytes.into());
        }
        let parts = pod::from_bytes::<CompressionHeader64<LE>>(section.bytes);
        let (header, packed) = parts.map_err(|()| self.file.truncated("Elf64_Chdr", section.bytes))?;
        let len = within(header.ch_size.get(LE), limits.image_bytes, "unpacked section")?;
        let bytes = match header.ch_type.get(LE) {
            elf::ELFCOMPRESS_ZLIB => unpack_zlib(packed, len)?,
            elf::ELFCOMPRESS_ZSTD => unpack_zstd(packed, len)?,
            _ => return Err(self.file.bad("ch_type", &header.ch_type)),
        };
        bytes.filter(|bytes| bytes.len() == len).map(Cow::Owned).ok_or_else(|| self.file.bad("compressed data", packed))
    }

    fn relocate(&self, bytes: &mut [u8], table: &Section<'f>) -> Result<(), ImageError> {
        let (file, link) = (self.file, &table.header.sh_link);
        let [narrow, wide] =
            self.absolute_relocations().ok_or_else(|| file.bad("e_machine", &self.header.e_machine))?;
        let symbols = self.sections().get(link.get(LE) as usize);
        let symbols = symbols.and_then(|symbols| pod::slice_from_all_bytes::<Sym64<LE>>(symbols.bytes).ok());
        let symbols = symbols.ok_or_else(|| file.bad("sh_link", link))?;
        let entries = pod::slice_from_all_bytes::<Rela64<LE>>(table.bytes);
        for entry in entries.map_err(|()| file.bad("sh_size", &table.header.sh_size))? {
            let info = entry.r_info.get(LE);
            let len = match info as u32 {
                kind if kind == narrow => size_of::<u32>(),
                kind if kind == wide => size_of::<u64>(),
                // The others say where a thread's own variables lie.
                _ => continue,
            };
            let symbol = symbols.get((info >> 32) as usize).ok_or_else(|| file.bad("r_info", &entry.r_info))?;
            let bias = symbol.st_shndx.get(LE).index().map_or(0, |section| self.bias(section.into()));
            let value = bias.wrapping_add(symbol.st_value.get(LE)).wrapping_add_signed(entry.r_addend.get(LE));
            let place = usize::try_from(entry.r_offset.get(LE)).ok().and_then(|at| bytes.get_mut(at..)?.get_mut(..len));
            place.ok_or_else(|| file.bad("r_offset", &entry.r_offset))?.copy_from_slice(&value.to_le_bytes()[..len]);
        }
        Ok(())
    }
}
