//! The device code in the host's programs, libraries, object files and archives.

use alloc::string::String;
use alloc::vec::Vec;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::archive::ArchiveFile;
use object::read::elf::FileHeader;

use super::elf::{self, Elf};
use super::fields::Fields;
use super::{ImageError, Kind, Limits, Unit, bundle, cubin, fatbin, select_ptx, within};

/// The sections that hold fatbins, one after another: of relocatable device code, and of whole programs.
const FATBIN_SECTIONS: [&[u8]; 2] = [b"__nv_relfatbin\0", b".nv_fatbin\0"];
/// The section that holds a HIP program's bundles.
const BUNDLE_SECTION: &str = ".hip_fatbin";
const ARCHIVE_HEADER_LEN: usize = 60;
const MAX_MEMBER_NAME_BYTES: usize = 255;

/// The containers of device code in one of the host's ELF files.
#[derive(Clone, Debug, Default)]
pub struct DeviceCode<'f> {
    /// Fatbins and bundles that are each a whole module.
    pub whole: Vec<&'f [u8]>,
    /// Fatbins that `-rdc=true` left to be linked with each other.
    pub relocatable: Vec<&'f [u8]>,
    /// Why the file, or the rest of a section, could not be searched.
    pub damage: Vec<ImageError>,
}

impl<'f> DeviceCode<'f> {
    /// Finds them by the names of their sections.
    pub fn of(file: &'f [u8]) -> Self {
        let mut code = Self::default();
        let Ok(elf) = Elf::describe(file).map_err(|error| code.damage.push(error)) else { return code };
        for section in elf.sections() {
            let is_named = |name: &[u8]| name.strip_suffix(b"\0") == Some(section.name.as_bytes());
            let outcome = match FATBIN_SECTIONS.map(is_named) {
                [true, _] => split(elf.file, section.bytes, measure_fatbin, &mut code.relocatable),
                [_, true] => split(elf.file, section.bytes, measure_fatbin, &mut code.whole),
                _ if section.name == BUNDLE_SECTION => split(elf.file, section.bytes, measure_bundle, &mut code.whole),
                _ => Ok(()),
            };
            code.damage.extend(outcome.err());
        }
        code
    }
}

/// Whether a file is ELF, and not for a GPU.
pub fn is_elf(file: &[u8]) -> bool {
    Kind::of(file) == Kind::Cubin && !matches!(elf::type_and_machine(file), Some((_, cubin::EM_CUDA)))
}

/// Whether a file is a static library.
pub fn is_archive(file: &[u8]) -> bool {
    file.starts_with(&object::archive::MAGIC) || file.starts_with(&object::archive::THIN_MAGIC)
}

/// One file of an archive.
#[derive(Clone, Copy, Debug)]
pub struct Member<'f> {
    pub name: &'f [u8],
    pub file: &'f [u8],
}

/// The files of an archive, in order. The list ends after its first error.
pub fn members(file: &[u8]) -> Vec<Result<Member<'_>, ImageError>> {
    let mut members = Vec::new();
    let damage = read_members(file, &mut members).err();
    members.into_iter().map(Ok).chain(damage.map(Err)).collect()
}

fn read_members<'f>(file: &'f [u8], members: &mut Vec<Member<'f>>) -> Result<(), ImageError> {
    let (fields, mut next) = (Fields(file), object::archive::MAGIC.len());
    let archive = ArchiveFile::parse(file).map_err(|_| ImageError::BadField { field: "ar_hdr", offset: next })?;
    if archive.is_thin() {
        return Err(ImageError::ThinArchive);
    }
    // The tables of symbols and of long names come first, and the library does not say where they end.
    while let Some(size) = file.get(next..).and_then(table_size) {
        next = next.saturating_add(ARCHIVE_HEADER_LEN).saturating_add(size).saturating_add(size % 2);
    }
    for member in archive.members() {
        let member = member.map_err(|_| ImageError::BadField { field: "ar_hdr", offset: next })?;
        let file = member.data(file).map_err(|_| ImageError::Truncated { field: "ar_hdr", offset: next })?;
        next = (fields.offset_of(file) + file.len()).next_multiple_of(2);
        members.push(Member { name: &member.name()[..member.name().len().min(MAX_MEMBER_NAME_BYTES)], file });
    }
    Ok(())
}

/// The size of the member that `rest` starts with, if it is one of the archive's own tables.
fn table_size(rest: &[u8]) -> Option<usize> {
    let (header, _) = object::pod::from_bytes::<object::archive::Header>(rest).ok()?;
    let is_table = header.name[0] == b'/' && !header.name[1].is_ascii_digit();
    str::from_utf8(&header.size).ok()?.trim_end().parse().ok().filter(|_| is_table)
}

/// Adds the containers that lie one after another in a section, with zeros between them.
fn split<'f>(
    file: Fields<'f>,
    mut rest: &'f [u8],
    measure: fn(&[u8]) -> Result<u64, ImageError>,
    found: &mut Vec<&'f [u8]>,
) -> Result<(), ImageError> {
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        rest = &rest[start..];
        let len = measure(rest).map_err(|error| error.shifted(file.offset_of(rest)))?;
        let parts = usize::try_from(len).ok().filter(|&len| len > 0).and_then(|len| rest.split_at_checked(len));
        let (container, after) = parts.ok_or_else(|| file.truncated("container", rest))?;
        found.push(container);
        rest = after;
    }
    Ok(())
}

fn measure_fatbin(rest: &[u8]) -> Result<u64, ImageError> {
    fatbin::Entries::new(rest).and_then(|_| fatbin::measure(rest))
}

fn measure_bundle(rest: &[u8]) -> Result<u64, ImageError> {
    let first = |len| Fields(rest).range(0, len).ok_or(ImageError::Truncated { field: "bundle header", offset: 0 });
    match bundle::measure(first) {
        // It can only be taken for the last.
        Err(ImageError::NoLength) => Ok(rest.len() as u64),
        length => length,
    }
}

/// As [`select_ptx`], for the fatbins in an object file. One with no device code gives nothing.
pub fn object_ptx<'data>(file: &'data [u8], device: u32, limits: &Limits) -> Result<Vec<Unit<'data>>, ImageError> {
    within(file.len() as u64, limits.image_bytes, "object file")?;
    let header = FileHeader64::<LE>::parse(file).map_err(|_| ImageError::Malformed("start for an object file"))?;
    let mut fatbins = Vec::new();
    for name in FATBIN_SECTIONS {
        let section = cubin::sections(header, file, name)?.next().transpose()?.unwrap_or_default();
        split(Fields(file), section, measure_fatbin, &mut fatbins)?;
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
    let (mut units, mut bytes, mut lack) = (Vec::new(), 0, None);
    for (index, member) in members(file).into_iter().enumerate() {
        let Member { name, file } = member?;
        limits.check_program(index, 0)?;
        match object_ptx(file, device, limits) {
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
