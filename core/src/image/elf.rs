//! The sections and symbols of a GPU's code object, or of a host's file: 64-bit, little-endian ELF.
//!
//! Input is untrusted. [`Elf::parse`] checks all that it hands out, with work in step with the size of the file.

use alloc::vec::Vec;
use core::ffi::CStr;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, pod};

use super::fields::Fields;
use super::{ImageError, Limits};
use crate::memfile::{self, MemFile};

pub(super) type Header = FileHeader64<LE>;
type SectionHeader = SectionHeader64<LE>;

pub(super) const MAGIC: u32 = u32::from_le_bytes(elf::ELFMAG);
pub(super) const HEADER_LEN: usize = size_of::<Header>();

/// Names may share their bytes, so all together may be longer than the file, but not by more than this factor.
const MAX_NAME_SHARING: usize = 8;

/// A cubin for compute capability 10 or later has two headers for some of its sections.
const MAX_SECTION_SHARING: usize = 2;

/// Why a file is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A vendor's loader will get it.
    Load,
    /// It is only described, so what other compilers and linkers write must pass.
    Describe,
}

/// A code object.
#[derive(Clone, Debug)]
pub struct Elf<'f> {
    pub(super) file: Fields<'f>,
    pub(super) header: &'f Header,
    sections: Vec<Section<'f>>,
    symbols: Vec<Symbol<'f>>,
}

/// One section.
#[derive(Clone, Copy, Debug)]
pub struct Section<'f> {
    pub name: &'f str,
    /// Where it is loaded, or 0.
    pub address: u64,
    /// Empty if it takes no room in the file.
    pub bytes: &'f [u8],
    pub(super) header: &'f SectionHeader,
}

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Variable,
}

/// A function or a variable that the object defines.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'f> {
    pub name: &'f str,
    pub kind: SymbolKind,
    /// Its section's place in [`Elf::sections`].
    pub section: usize,
    /// In an object that is not linked, it counts from the start of the section.
    pub address: u64,
    pub size: u64,
    /// Empty if its section takes no room in the file.
    pub bytes: &'f [u8],
    /// `st_other`.
    pub(super) other: u8,
}

impl<'f> Elf<'f> {
    /// Reads the headers and the symbol table, or the dynamic one of a stripped file.
    pub fn parse(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        let file = Fields::of(file, limits)?;
        check_segments(file, header(file)?)?;
        Self::read(file, Purpose::Load)
    }

    /// The same for a file of any size that will not be loaded. A symbol outside its section is left out.
    pub fn describe(file: &'f [u8]) -> Result<Self, ImageError> {
        Self::read(Fields(file), Purpose::Describe)
    }

    fn read(file: Fields<'f>, purpose: Purpose) -> Result<Self, ImageError> {
        let header = header(file)?;
        let mut names = Names { file, room: file.0.len().saturating_mul(MAX_NAME_SHARING) };
        let sections = read_sections(file, header, &mut names, purpose)?;
        let symbols = read_symbols(file, &sections, &mut names, purpose)?;
        Ok(Self { file, header, sections, symbols })
    }

    /// Whether it is a shared object, as a loader needs it.
    pub fn is_linked(&self) -> bool {
        self.header.e_type.get(LE) == elf::ET_DYN
    }

    /// All its sections, in order.
    pub fn sections(&self) -> &[Section<'f>] {
        &self.sections
    }

    /// The first section with a name.
    pub fn section(&self, name: &str) -> Option<&Section<'f>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// Its functions and variables, in the order of the symbol table.
    pub fn symbols(&self) -> &[Symbol<'f>] {
        &self.symbols
    }

    /// Blames the section table for its lack of something.
    pub(super) fn missing(&self, field: &'static str) -> ImageError {
        self.file.missing(field, self.sections.first().map_or(self.file.0, |first| pod::bytes_of(first.header)))
    }

    /// The contents of its notes of one owner and type.
    pub(super) fn notes(&self, owner: &str, kind: u32) -> Result<Vec<&'f [u8]>, ImageError> {
        let mut found = Vec::new();
        for Section { header, bytes, .. } in self.sections.iter().filter(|section| section.is(elf::SHT_NOTE)) {
            let notes = NoteIterator::<Header>::new(LE, header.sh_addralign.get(LE), bytes);
            let mut end = &bytes[..0];
            for note in notes.map_err(|_| self.file.bad("sh_addralign", &header.sh_addralign))? {
                let note = note.map_err(|_| self.file.bad("n_namesz or n_descsz", end))?;
                end = &note.desc()[note.desc().len()..];
                if note.name() == owner.as_bytes() && note.n_type(LE).0 == kind {
                    found.push(note.desc());
                }
            }
        }
        Ok(found)
    }
}

impl Section<'_> {
    /// Its size in memory.
    pub fn size(&self) -> u64 {
        self.header.sh_size.get(LE)
    }

    /// Whether it is part of the program's memory.
    pub fn is_loaded(&self) -> bool {
        self.header.sh_flags.get(LE).contains(elf::SHF_ALLOC)
    }

    /// Whether it holds instructions.
    pub fn is_code(&self) -> bool {
        self.header.sh_flags.get(LE).contains(elf::SHF_EXECINSTR)
    }

    pub(super) fn is(&self, kind: elf::SectionType) -> bool {
        self.header.sh_type.get(LE) == kind
    }
}

/// `e_type` and `e_machine`, which lie in the same place in both classes of ELF.
pub(super) fn type_and_machine(start: &[u8]) -> Option<(u16, u16)> {
    let &[a, b, c, d] = start.get(size_of::<elf::Ident>()..)?.first_chunk()?;
    Some((u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d])))
}

/// Where the later of a file's two header tables ends.
pub(super) fn end_of_tables(header: &Header) -> u64 {
    let end = |offset: u64, size: u16, count: u16| offset.saturating_add(u64::from(size) * u64::from(count));
    let segments = end(header.e_phoff.get(LE), header.e_phentsize.get(LE), header.e_phnum.get(LE));
    let sections = end(header.e_shoff.get(LE), header.e_shentsize.get(LE), header.e_shnum.get(LE));
    segments.max(sections).max(HEADER_LEN as u64)
}

/// The length of the file whose `first` bytes can be asked for. Sections may follow the tables.
pub(super) fn measure<'f>(first: impl Fn(u64) -> Result<&'f [u8], ImageError>) -> Result<u64, ImageError> {
    let tables_end = end_of_tables(header(Fields(first(HEADER_LEN as u64)?))?);
    let file = Fields(first(tables_end)?);
    let ends = section_headers(file, header(file)?)?.iter().filter(|section| is_stored(section));
    Ok(ends.map(|section| section.sh_offset.get(LE).saturating_add(section.sh_size.get(LE))).fold(tables_end, u64::max))
}

fn header(file: Fields<'_>) -> Result<&Header, ImageError> {
    let header: &Header = file.header("Elf64_Ehdr")?;
    let ident = &header.e_ident;
    file.check(ident.magic == elf::ELFMAG, "EI_MAG", &ident.magic)?;
    file.check(ident.class == elf::ELFCLASS64, "EI_CLASS", &ident.class)?;
    file.check(ident.data == elf::ELFDATA2LSB, "EI_DATA", &ident.data)?;
    Ok(header)
}

/// Nothing here reads segments, but a vendor's loader will.
fn check_segments(file: Fields<'_>, header: &Header) -> Result<(), ImageError> {
    let count = header.e_phnum.get(LE);
    if count == 0 {
        return Ok(());
    }
    let is_standard = usize::from(header.e_phentsize.get(LE)) == size_of::<ProgramHeader64<LE>>();
    file.check(is_standard, "e_phentsize", &header.e_phentsize)?;
    let segments = file.table::<ProgramHeader64<LE>>(header.e_phoff.get(LE), count.into());
    for segment in segments.ok_or_else(|| file.bad("e_phoff or e_phnum", &header.e_phoff))? {
        let (offset, len) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
        file.check(file.range(offset, 0).is_some(), "p_offset", &segment.p_offset)?;
        file.check(file.range(offset, len).is_some(), "p_filesz", &segment.p_filesz)?;
        let fits = segment.p_type.get(LE) != elf::PT_LOAD || len <= segment.p_memsz.get(LE);
        file.check(fits, "p_memsz", &segment.p_memsz)?;
    }
    Ok(())
}

fn section_headers<'f>(file: Fields<'f>, header: &Header) -> Result<&'f [SectionHeader], ImageError> {
    let is_standard = usize::from(header.e_shentsize.get(LE)) == size_of::<SectionHeader>();
    file.check(is_standard, "e_shentsize", &header.e_shentsize)?;
    let table = |count| file.table::<SectionHeader>(header.e_shoff.get(LE), count);
    // A number too large for its field stands in the first section's header.
    let count = match header.e_shnum.get(LE) {
        0 if header.e_shoff.get(LE) != 0 => table(1).map_or(0, |first| first[0].sh_size.get(LE)),
        count => count.into(),
    };
    file.check(count > 0, "e_shnum", &header.e_shnum)?;
    let table = table(count);
    table.ok_or_else(|| file.bad("e_shoff or e_shnum", &header.e_shoff))
}

fn is_stored(section: &SectionHeader) -> bool {
    ![elf::SHT_NULL, elf::SHT_NOBITS].contains(&section.sh_type.get(LE))
}

fn read_sections<'f>(
    file: Fields<'f>,
    elf: &Header,
    names: &mut Names<'f>,
    purpose: Purpose,
) -> Result<Vec<Section<'f>>, ImageError> {
    // Sections that overlap would have the same bytes read many times.
    let mut room = file.0.len().saturating_mul(if purpose == Purpose::Load { 1 } else { MAX_SECTION_SHARING });
    let mut sections = Vec::new();
    for header in section_headers(file, elf)? {
        let mut bytes = &file.0[..0];
        if is_stored(header) {
            let offset = header.sh_offset.get(LE);
            file.check(file.range(offset, 0).is_some(), "sh_offset", &header.sh_offset)?;
            let range = file.range(offset, header.sh_size.get(LE)).filter(|range| range.len() <= room);
            bytes = range.ok_or_else(|| file.bad("sh_size", &header.sh_size))?;
            room -= bytes.len();
        }
        sections.push(Section { name: "", address: header.sh_addr.get(LE), bytes, header });
    }
    let table = match elf.e_shstrndx.get(LE) {
        elf::SHN_XINDEX => strings(&sections, sections[0].header.sh_link.get(LE)),
        index => strings(&sections, index.0.into()),
    };
    let table = table.ok_or_else(|| file.bad("e_shstrndx", &elf.e_shstrndx))?;
    for section in &mut sections {
        section.name = names.read(table, "sh_name", &section.header.sh_name)?;
    }
    Ok(sections)
}

fn strings<'f>(sections: &[Section<'f>], index: u32) -> Option<&'f [u8]> {
    sections.get(index as usize).filter(|section| section.is(elf::SHT_STRTAB)).map(|section| section.bytes)
}

fn read_symbols<'f>(
    file: Fields<'f>,
    sections: &[Section<'f>],
    names: &mut Names<'f>,
    purpose: Purpose,
) -> Result<Vec<Symbol<'f>>, ImageError> {
    let find = |kind| sections.iter().find(|section| section.is(kind));
    let Some(Section { header, bytes, .. }) = find(elf::SHT_SYMTAB).or_else(|| find(elf::SHT_DYNSYM)) else {
        return Ok(Vec::new());
    };
    let entries: &[Sym64<LE>] = pod::slice_from_all_bytes(bytes).map_err(|()| file.bad("sh_size", &header.sh_size))?;
    let table = strings(sections, header.sh_link.get(LE)).ok_or_else(|| file.bad("sh_link", &header.sh_link))?;

    let large_indices = find(elf::SHT_SYMTAB_SHNDX).map_or(&[][..], |section| section.bytes.as_chunks().0);

    let mut symbols = Vec::new();
    for (number, entry) in entries.iter().enumerate() {
        let kind = match entry.st_type() {
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_OBJECT => SymbolKind::Variable,
            _ => continue,
        };
        let index = match entry.st_shndx.get(LE) {
            elf::SHN_XINDEX => large_indices.get(number).map(|&index| u32::from_le_bytes(index) as usize),
            index => index.index().map(usize::from),
        };
        let Some(index @ 1..) = index else { continue };
        let section = sections.get(index).ok_or_else(|| file.bad("st_shndx", &entry.st_shndx))?;
        let (address, size, room) = (entry.st_value.get(LE), entry.st_size.get(LE), section.header.sh_size.get(LE));
        let offset = address.checked_sub(section.address).filter(|&offset| offset <= room);
        if purpose == Purpose::Describe && offset.is_none_or(|offset| size > room - offset) {
            continue;
        }
        let offset = offset.ok_or_else(|| file.bad("st_value", &entry.st_value))?;
        file.check(size <= room - offset, "st_size", &entry.st_size)?;
        let bytes = memfile::range(section.bytes, offset, size).unwrap_or(section.bytes);
        let name = names.read(table, "st_name", &entry.st_name)?;
        symbols.push(Symbol { name, kind, section: index, address, size, bytes, other: entry.st_other.0 });
    }
    Ok(symbols)
}

/// Reads string tables.
struct Names<'f> {
    file: Fields<'f>,
    /// How many more bytes of names may be read.
    room: usize,
}

impl<'f> Names<'f> {
    fn read(&mut self, table: &'f [u8], field: &'static str, at: &object::U32<LE>) -> Result<&'f str, ImageError> {
        let name = table.get(at.get(LE) as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        let name = name.and_then(|name| name.to_str().ok()).filter(|name| name.len() <= self.room);
        let name = name.ok_or_else(|| self.file.bad(field, at))?;
        self.room -= name.len();
        Ok(name)
    }
}
