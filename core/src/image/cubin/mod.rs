//! Cubins. Their machine code is never translated, but one built with `-lineinfo` or `-G` carries its PTX.

mod kernels;

use alloc::vec::Vec;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use super::elf::{self, HEADER_LEN};
use super::fields::Fields;
use super::{ImageError, Limits, Unit};
pub use kernels::{Cubin, Kernel};

pub(super) const EM_CUDA: u16 = 190;

/// How the names of the sections with PTX start. Relocatable code has a number after it, and a cubin
/// that was linked from such code has a section for each unit. Observed with nvcc 12.9 and 13.2.
const PTX_SECTION: &[u8] = b".nv_debug_ptx_txt";

fn header(start: &[u8]) -> Result<&FileHeader64<LE>, ImageError> {
    let header = start.get(..HEADER_LEN).ok_or(ImageError::Truncated { field: "Elf64_Ehdr", offset: 0 })?;
    if !matches!(elf::type_and_machine(header), Some((_, EM_CUDA))) {
        return Err(ImageError::HostElf);
    }
    FileHeader64::parse(header).map_err(|_| ImageError::BadField { field: "e_ident", offset: 0 })
}

/// The length of the cubin that begins with `start`. One of its two header tables comes last.
pub(super) fn measure(start: &[u8]) -> Result<u64, ImageError> {
    header(start).map(elf::end_of_tables)
}

/// The contents of the sections of an ELF file whose names start with `prefix`.
pub(super) fn sections<'data>(
    header: &FileHeader64<LE>,
    file: &'data [u8],
    prefix: &'static [u8],
) -> Result<impl Iterator<Item = Result<&'data [u8], ImageError>> + use<'data>, ImageError> {
    let sections =
        header.section_headers(LE, file).map_err(|_| Fields(file).bad("e_shoff or e_shnum", &header.e_shoff))?;
    let names = header.section_strings_index(LE, file).ok().and_then(|index| sections.get(index.0));
    let names = names.and_then(|names| names.data(LE, file).ok()).or(sections.is_empty().then_some(&[]));
    let names = names.ok_or_else(|| Fields(file).bad("e_shstrndx", &header.e_shstrndx))?;
    // Only the start of each name is read, since all of them could be one long string.
    Ok(sections
        .iter()
        .filter(move |section| names.get(section.sh_name(LE) as usize..).is_some_and(|name| name.starts_with(prefix)))
        .map(move |section| section.data(LE, file).map_err(|_| Fields(file).truncated("sh_size", &section.sh_size))))
}

/// The PTX that a cubin carries, if any. Its lines end with NUL there.
pub fn units(cubin: &[u8], limits: &Limits) -> Result<Vec<Unit<'static>>, ImageError> {
    let (mut units, mut bytes) = (Vec::new(), 0usize);
    for lines in sections(header(cubin)?, cubin, PTX_SECTION)? {
        for module in modules(lines?) {
            // Sections may overlap, so the size of the cubin does not bound their sum.
            bytes = bytes.saturating_add(module.len());
            limits.check_program(units.len() + 1, bytes)?;
            let ptx = module.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect();
            units.push(Unit { name: None, ptx });
        }
    }
    Ok(units)
}

/// The modules in one section. Units of the same text have sections of the same name, which a link joins.
fn modules(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    let headers = lines.split(|&byte| byte == 0).filter(|line| line.starts_with(b".version")).count();
    let len = lines.len() / headers.max(1);
    // A header may also stand in a comment.
    let repeats = lines[len..] == lines[..lines.len() - len];
    lines.chunks(if repeats { len } else { lines.len() }.max(1))
}
