//! One pass over DWARF of versions 2 to 5, with no recursion.
//!
//! Entries can share strings, line programs and lists of ranges, so a small file could ask for any amount of work.
//! The pass has a budget in step with the room that the sections take in the file, and pays for what it keeps.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use gimli::{AttributeValue, ColumnType, DebugAbbrevOffset, EndianSlice, LittleEndian, Operation, SectionId};
use hashbrown::HashMap;

use super::{Declaration, Offset, Place, Scope, Tables, Text};
use crate::image::Limits;
use crate::image::elf::Elf;
use crate::symbols::{Error, MAX_NAME_BYTES};

/// The budget for each byte of the sections, and for any file at all.
const STEPS_PER_BYTE: usize = 16;
const LEAST_STEPS: usize = 1 << 20;
/// A compressed byte earns the budget of this many at most.
const PAID_RATIO: usize = 8;
/// What the sections may unpack to, for each byte that is stored, and in any file at all.
const MAX_RATIO: usize = 64;
const LEAST_UNPACKED_BYTES: usize = 1 << 20;
/// What things cost that take much more memory than a byte of text.
const ROW_STEPS: usize = 4;
const RANGE_STEPS: usize = 16;
const RECORD_STEPS: usize = 32;
/// The cost of a byte of the tables that the library reads whole: abbreviations and line programs.
const TABLE_BYTE_STEPS: usize = 8;
/// The most frames at one address.
const MAX_INLINING: usize = 1024;

const SECTIONS: [SectionId; 9] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

type Bytes<'d> = EndianSlice<'d, LittleEndian>;
type Unit<'u, 'd> = gimli::UnitRef<'u, Bytes<'d>>;
type Entry<'d> = gimli::DebuggingInformationEntry<Bytes<'d>>;

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Format(gimli::Error),
    #[error("it is too dense, or refers to the same data too often")]
    OverBudget,
    #[error("it is inlined more than {MAX_INLINING} deep")]
    TooDeep,
}

impl From<gimli::Error> for Problem {
    fn from(error: gimli::Error) -> Self {
        Self::Format(error)
    }
}

impl Tables {
    /// They are empty for a file with no debug information.
    pub fn read(elf: &Elf<'_>, limits: &Limits) -> Result<Self, Error> {
        let stored: usize = SECTIONS.iter().map(|id| elf.stored_debug_bytes(id.name())).sum();
        let room = stored.saturating_mul(MAX_RATIO).saturating_add(LEAST_UNPACKED_BYTES).min(limits.image_bytes);
        let (mut sections, mut bytes) = (Vec::new(), 0);
        for id in SECTIONS {
            let section =
                elf.debug_section(id.name(), &Limits { image_bytes: room.saturating_sub(bytes), ..*limits })?;
            bytes += section.len();
            sections.push(section);
        }
        let section = |id| SECTIONS.iter().position(|&known| known == id).map_or(&[][..], |index| &sections[index]);
        let dwarf = gimli::Dwarf::load(|id| Ok::<_, Error>(Bytes::new(section(id), LittleEndian)))?;
        let paid_bytes = bytes.min(stored.saturating_mul(PAID_RATIO));
        let mut reader = Reader {
            tables: Self::default(),
            steps_left: paid_bytes.saturating_mul(STEPS_PER_BYTE).saturating_add(LEAST_STEPS),
            known_texts: HashMap::new(),
            files: Vec::new(),
            at: (SectionId::DebugInfo, 0),
        };
        match reader.read_units(&dwarf, section(SectionId::DebugAbbrev), section(SectionId::DebugLine)) {
            Ok(()) => Ok(reader.tables),
            Err(problem) => {
                Err(Error::Dwarf { section: reader.at.0.name(), offset: reader.at.1, cause: problem.to_string() })
            }
        }
    }
}

struct Reader<'d> {
    tables: Tables,
    steps_left: usize,
    known_texts: HashMap<&'d [u8], Text>,
    /// The paths of the present unit's files, by their numbers.
    files: Vec<Option<Text>>,
    /// What is being read, for a message.
    at: (SectionId, usize),
}

impl<'d> Reader<'d> {
    fn spend(&mut self, steps: usize) -> Result<(), Problem> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Problem::OverBudget)?;
        Ok(())
    }

    fn read_units(
        &mut self,
        dwarf: &gimli::Dwarf<Bytes<'d>>,
        mut abbreviations: &[u8],
        lines: &[u8],
    ) -> Result<(), Problem> {
        self.spend(abbreviations.len().saturating_mul(TABLE_BYTE_STEPS))?;
        // The library reads a line program's list of files before the program can be paid for.
        if lines.len() > self.steps_left / TABLE_BYTE_STEPS {
            return Err(Problem::OverBudget);
        }
        let (mut headers, mut units) = (Vec::new(), dwarf.units());
        while let Some(header) = units.next()? {
            self.at.1 += header.length_including_self();
            self.spend(RECORD_STEPS)?;
            headers.push(header);
        }
        // Each table ends where the next starts, so that no byte is read twice.
        let mut tables: BTreeMap<_, _> =
            headers.iter().map(|header| (header.debug_abbrev_offset().0, Arc::default())).collect();
        for (&offset, table) in tables.iter_mut().rev() {
            self.at = (SectionId::DebugAbbrev, offset);
            *table = Arc::new(
                gimli::DebugAbbrev::new(abbreviations, LittleEndian).abbreviations(DebugAbbrevOffset(offset))?,
            );
            abbreviations = abbreviations.get(..offset).unwrap_or_default();
        }
        for header in headers {
            self.at = (SectionId::DebugInfo, header.offset().0);
            let unit =
                gimli::Unit::new_with_abbreviations(dwarf, header, tables[&header.debug_abbrev_offset().0].clone())?;
            self.spend([unit.name, unit.comp_dir].iter().flatten().map(|text| text.len()).sum())?;
            self.read_lines(unit.unit_ref(dwarf))?;
            self.read_entries(unit.unit_ref(dwarf))?;
        }
        Ok(())
    }

    fn read_lines(&mut self, unit: Unit<'_, 'd>) -> Result<(), Problem> {
        self.files.clear();
        let Some(program) = &unit.line_program else { return Ok(()) };
        let header = program.header();
        self.at = (SectionId::DebugLine, header.offset().0);
        self.spend(header.unit_length().saturating_mul(TABLE_BYTE_STEPS))?;
        // Before version 5 the numbers start at 1.
        for number in 0..=header.file_names().len() as u64 {
            let file = header.file(number).filter(|_| number > 0 || header.version() >= 5);
            let Some(file) = file else {
                self.files.push(None);
                continue;
            };
            let folder = file.directory(header).map(|folder| unit.attr_string(folder)).transpose()?;
            let root = unit.comp_dir.filter(|_| file.directory_index() != 0);
            let path = self.path([root, folder, Some(unit.attr_string(file.path_name())?)])?;
            self.files.push(Some(path));
        }

        let (mut rows, mut sequence) = (program.clone().rows(), Vec::new());
        while let Some((_, row)) = rows.next_row()? {
            self.spend(if row.end_sequence() { RANGE_STEPS } else { ROW_STEPS })?;
            if !row.end_sequence() {
                let column = if let ColumnType::Column(column) = row.column() { column.get() as u32 } else { 0 };
                let line = row.line().map_or(0, |line| line.get() as u32);
                sequence.push((row.address(), Place { file: self.file(row.file_index()), line, column }));
            } else if let sequence = mem::take(&mut sequence)
                && let Some(&(start, _)) = sequence.first()
                && is_live(start, row.address())
            {
                self.tables.sequence_at.insert(start..row.address(), self.tables.sequences.len());
                self.tables.sequences.push(sequence);
            }
        }
        Ok(())
    }

    fn read_entries(&mut self, unit: Unit<'_, 'd>) -> Result<(), Problem> {
        // The scopes around the present entry, each with the depth of its own.
        let mut around: Vec<(isize, usize)> = Vec::new();
        let (mut entries, mut entry) = (unit.entries_raw(None)?, Entry::null());
        while !entries.is_empty() {
            let offset = unit.header.offset().0 + entries.next_offset().0;
            self.at = (SectionId::DebugInfo, offset);
            if !entries.read_entry(&mut entry)? {
                continue;
            }
            self.spend(1 + entry.attrs().len())?;
            around.truncate(around.partition_point(|&(depth, _)| depth < entry.depth()));
            let caller = match entry.tag() {
                gimli::DW_TAG_subprogram => None,
                gimli::DW_TAG_inlined_subroutine => around.last().map(|&(_, scope)| (scope, self.call(&entry))),
                gimli::DW_TAG_variable | gimli::DW_TAG_member => {
                    self.read_variable(unit, &entry, offset)?;
                    continue;
                }
                _ => continue,
            };
            if around.len() == MAX_INLINING {
                return Err(Problem::TooDeep);
            }
            self.spend(RECORD_STEPS)?;
            let linkage_name = self.name(unit, &entry, gimli::DW_AT_linkage_name)?;
            let declaration = Declaration {
                linkage_name: linkage_name.or(self.name(unit, &entry, gimli::DW_AT_MIPS_linkage_name)?),
                name: self.name(unit, &entry, gimli::DW_AT_name)?,
                origin: origin(unit, &entry),
                ..Declaration::default()
            };
            self.tables.declarations.insert(offset, declaration);

            let (scope, mut ranges) = (self.tables.scopes.len(), unit.die_ranges(&entry)?);
            around.push((entry.depth(), scope));
            self.tables.scopes.push(Scope { entry: offset, caller });
            self.charge_for_list(unit, &entry)?;
            while let Some(gimli::Range { begin, end }) = ranges.next()? {
                if is_live(begin, end) {
                    self.tables.innermost_scope_at.insert(begin..end, scope);
                }
            }
        }
        Ok(())
    }

    /// Counts all the items of an entry's list of ranges, even the empty ones, which the library passes over.
    fn charge_for_list(&mut self, unit: Unit<'_, 'd>, entry: &Entry<'d>) -> Result<(), Problem> {
        let list = entry.attr_value(gimli::DW_AT_ranges).map(|value| unit.attr_ranges_offset(value)).transpose()?;
        if let Some(list) = list.flatten() {
            let mut items = unit.raw_ranges(list)?;
            while items.next()?.is_some() {
                self.spend(RANGE_STEPS)?;
            }
        }
        Ok(())
    }

    fn read_variable(&mut self, unit: Unit<'_, 'd>, entry: &Entry<'d>, offset: Offset) -> Result<(), Problem> {
        let expression = entry.attr_value(gimli::DW_AT_location).and_then(|value| value.exprloc_value());
        // A vendor's own operations are not known, and give no fixed address either.
        let address = match expression.and_then(|expression| expression.operations(unit.encoding()).next().ok()?) {
            Some(Operation::Address { address }) => Some(address),
            Some(Operation::AddressIndex { index }) => Some(unit.address(index)?),
            _ => None,
        };
        if address.is_some() || entry.has_attr(gimli::DW_AT_declaration) {
            self.spend(RECORD_STEPS)?;
            let file = number(entry, gimli::DW_AT_decl_file).and_then(|file| self.file(file));
            let line = number(entry, gimli::DW_AT_decl_line).map(|line| line as u32);
            let declaration = Declaration { file, line, origin: origin(unit, entry), ..Declaration::default() };
            self.tables.declarations.insert(offset, declaration);
            self.tables.variables.extend(address.map(|address| (address, offset)));
        }
        Ok(())
    }

    fn call(&self, entry: &Entry<'d>) -> Place {
        let [line, column] = [gimli::DW_AT_call_line, gimli::DW_AT_call_column]
            .map(|attribute| number(entry, attribute).unwrap_or(0) as u32);
        Place { file: number(entry, gimli::DW_AT_call_file).and_then(|file| self.file(file)), line, column }
    }

    fn file(&self, number: u64) -> Option<Text> {
        *self.files.get(usize::try_from(number).ok()?)?
    }

    fn name(&mut self, unit: Unit<'_, 'd>, entry: &Entry<'d>, attribute: gimli::DwAt) -> Result<Option<Text>, Problem> {
        let Some(value) = entry.attr_value(attribute) else { return Ok(None) };
        let bytes = unit.attr_string(value)?.slice();
        if let Some(&known) = self.known_texts.get(bytes) {
            // Every unit of a program names the same templates, and to find one again is quick.
            return self.spend(bytes.len() / STEPS_PER_BYTE).map(|()| Some(known));
        }
        self.spend(bytes.len())?;
        let text = self.keep(&String::from_utf8_lossy(bytes));
        self.known_texts.insert(bytes, text);
        Ok(Some(text))
    }

    /// Joins the parts of a path. One that is absolute starts it anew.
    fn path(&mut self, parts: [Option<Bytes<'d>>; 3]) -> Result<Text, Problem> {
        self.spend(RECORD_STEPS)?;
        let mut path = String::new();
        for part in parts.into_iter().flatten() {
            self.spend(part.len())?;
            if part.starts_with(b"/") {
                path.clear();
            } else if !path.is_empty() && !path.ends_with('/') {
                path.push('/');
            }
            path += &part.to_string_lossy();
        }
        Ok(self.keep(&path))
    }

    fn keep(&mut self, text: &str) -> Text {
        self.tables.texts.push(text[..text.floor_char_boundary(MAX_NAME_BYTES)].into());
        self.tables.texts.len() - 1
    }
}

/// Whether a range has any code. A linker moves the ranges of what it drops to 0.
fn is_live(start: u64, end: u64) -> bool {
    0 < start && start < end
}

fn number(entry: &Entry<'_>, attribute: gimli::DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

fn origin(unit: Unit<'_, '_>, entry: &Entry<'_>) -> Option<Offset> {
    match entry.attr_value(gimli::DW_AT_abstract_origin).or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => unit.header.offset().0.checked_add(offset.0),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0),
        _ => None,
    }
}
