//! The host's object files and archives of them, as `nvcc -dc` and `nvcc -lib` write them.

use alloc::string::String;
use alloc::vec::Vec;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::archive::ArchiveFile;
use object::read::elf::FileHeader;

use super::{ImageError, Limits, Unit, cubin, fatbin, select_ptx, within};

/// The sections that hold fatbins, one after another: of relocatable device code, and of whole programs.
const FATBIN_SECTIONS: [&[u8]; 2] = [b"__nv_relfatbin\0", b".nv_fatbin\0"];
const FATBIN_ALIGN: usize = 8;
const MAX_MEMBER_NAME_BYTES: usize = 255;

/// As [`select_ptx`], for the fatbins in an object file. One with no device code gives nothing.
pub fn object_ptx<'data>(file: &'data [u8], device: u32, limits: &Limits) -> Result<Vec<Unit<'data>>, ImageError> {
    within(file.len() as u64, limits.image_bytes, "object file")?;
    let header = FileHeader64::<LE>::parse(file).map_err(|_| ImageError::Malformed("start for an object file"))?;
    let mut fatbins = Vec::new();
    for name in FATBIN_SECTIONS {
        let mut rest = cubin::sections(header, file, name)?.next().transpose()?.unwrap_or_default();
        while !rest.is_empty() {
            let len = usize::try_from(fatbin::measure(rest)?).unwrap_or(usize::MAX);
            fatbins.push(rest.get(..len).ok_or(ImageError::Truncated("fatbin section"))?);
            limits.check_program(fatbins.len(), 0)?;
            rest = rest.get(len.next_multiple_of(FATBIN_ALIGN)..).unwrap_or_default();
        }
    }
    select_ptx(&fatbins, device, limits)
}

/// As [`object_ptx`], for all the members of an archive. Each unit is named after its member.
///
/// A program may not need the members that lack PTX, so they are an error only if no other has any.
pub(crate) fn archive_ptx<'data>(
    file: &'data [u8],
    device: u32,
    limits: &Limits,
) -> Result<Vec<Unit<'data>>, ImageError> {
    within(file.len() as u64, limits.image_bytes, "archive")?;
    let damaged = |_| ImageError::Malformed("archive header");
    let (mut units, mut bytes, mut lack) = (Vec::new(), 0, None);
    for (index, member) in ArchiveFile::parse(file).map_err(damaged)?.members().enumerate() {
        limits.check_program(index, 0)?;
        let member = member.map_err(damaged)?;
        let name = &member.name()[..member.name().len().min(MAX_MEMBER_NAME_BYTES)];
        match object_ptx(member.data(file).map_err(damaged)?, device, limits) {
            Err(error @ ImageError::NoPtx { .. }) => lack = Some(error),
            found => {
                for Unit { ptx, .. } in found? {
                    bytes += ptx.len();
                    limits.check_program(units.len() + 1, bytes)?;
                    units.push(Unit { name: Some(String::from_utf8_lossy(name).into()), ptx });
                }
            }
        }
    }
    lack.filter(|_| units.is_empty()).map_or(Ok(units), Err)
}
