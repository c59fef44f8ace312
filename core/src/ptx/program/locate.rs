//! From an instruction back to the source that it was compiled from, by `.loc` and `.file` (11.5).

use alloc::string::String;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::{Entry, FunctionId, Program};
use crate::check::{Element, Variable};
use crate::ir;
use crate::ptx::ast::{Inlined, Item, Loc, SectionEntry, Statement};
use crate::ptx::{Source, Span};

/// The most frames that one instruction gets. Hostile `.loc`s could make each inlined in the last.
const MAX_FRAMES: usize = 256;
/// The most characters that are kept of a line of PTX.
const MAX_TEXT: usize = 200;
/// The most bytes that are kept of the name of a file or an inlined function.
const MAX_NAME_BYTES: usize = 16 << 10;

/// What lowering keeps for a checker. A line of the IR is then the number of a place, from 1.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    pub(crate) places: Vec<Place>,
    pub(crate) shared_variables: Vec<Variable>,
    pub(crate) reserved_shared_bytes: u32,
    pub(crate) parameter_bytes: u32,
}

impl Annotations {
    pub(crate) fn place(&self, line: u32) -> Option<Place> {
        self.places.get(line.checked_sub(1)? as usize).copied()
    }
}

/// An instruction of the program's own PTX.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(in crate::ptx) function: FunctionId,
    pub(in crate::ptx) span: Span,
    pub is_unaligned_barrier: bool,
    /// Each element of a vector has a place of its own.
    pub element: Option<Element>,
}

/// Where an instruction stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The name of the PTX, if it is one of several that were linked.
    pub unit: Option<String>,
    pub ptx_line: u32,
    /// The instruction, as far as the end of that line.
    pub ptx_text: String,
    /// The innermost first. There are none without line information.
    pub frames: Vec<SourceFrame>,
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Mangled as in the PTX.
    pub function: String,
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// The names that one unit's `.loc`s refer to.
#[derive(Debug, Default)]
pub(in crate::ptx) struct Names {
    files: HashMap<u32, String>,
    /// The section `.debug_str`, and its labels.
    strings: Vec<u8>,
    labels: HashMap<String, usize>,
}

impl Names {
    const SECTION: &str = ".debug_str";

    fn of(source: &Source) -> Self {
        let mut names = Self::default();
        names.labels.insert(Self::SECTION.into(), 0);
        for item in source.index_with_section(Self::SECTION).into_iter().flat_map(|module| module.items) {
            match item {
                Item::File(file) => {
                    _ = names
                        .files
                        .insert(file.index, file.name[..file.name.floor_char_boundary(MAX_NAME_BYTES)].into())
                }
                Item::Section(section) => section.contents.into_iter().for_each(|entry| match entry {
                    SectionEntry::Label(label) => _ = names.labels.insert(label.into(), names.strings.len()),
                    SectionEntry::Integer(_, byte) => names.strings.push(byte as u8),
                    _ => {}
                }),
                _ => {}
            }
        }
        names
    }

    fn function(&self, inlined: Inlined<'_>) -> Option<String> {
        let start = self.labels.get(inlined.label)?.checked_add_signed(inlined.offset.try_into().ok()?)?;
        let name = self
            .strings
            .get(start..)?
            .chunks(MAX_NAME_BYTES)
            .next()
            .unwrap_or_default()
            .split(|&byte| byte == 0)
            .next()?;
        Some(String::from_utf8_lossy(name).into_owned())
    }
}

impl Program {
    /// The instructions at a line of PTX that a kernel can reach: one at most in each unit, and none if over `most`.
    pub(crate) fn locate_line(&self, kernel: &Entry, line: u32, most: usize) -> Vec<Location> {
        let lowered = self.lower_with(kernel, &ir::Options { checked: true, ..ir::Options::default() });
        let mut places = lowered.ok().and_then(|lowered| lowered.annotations).unwrap_or_default().places;
        places.retain(|place| place.span.line == line);
        places.sort_by_key(|place| self.routines[place.function].unit);
        places.dedup_by_key(|place| self.routines[place.function].unit);
        if places.len() > most { Vec::new() } else { places.into_iter().map(|place| self.locate(place)).collect() }
    }

    pub(crate) fn locate(&self, place: Place) -> Location {
        let routine = &self.routines[place.function];
        let unit = &self.units[routine.unit];
        let rest = unit.source.text().get(place.span.offset as usize..).unwrap_or_default();
        let ptx_text = rest.lines().next().unwrap_or_default().trim_end().chars().take(MAX_TEXT).collect();

        let mut frames = Vec::new();
        if let Some((function, _)) = routine.definition.and_then(|definition| unit.source.valid_function(definition)) {
            let mut locs = Vec::new();
            collect_locs(function.body.as_deref().unwrap_or_default(), place.span, &mut locs);
            // A call's own `.loc` comes before those of what is inlined there.
            let mut earlier = locs.into_iter().rev();
            let mut next = earlier.next();
            while let Some(Loc { position, inlined }) = next.filter(|_| frames.len() < MAX_FRAMES) {
                let names = unit.names.call_once(|| Names::of(&unit.source));
                frames.push(SourceFrame {
                    function: inlined.and_then(|inlined| names.function(inlined)).unwrap_or(function.name.into()),
                    file: names.files.get(&position.file).cloned().unwrap_or_default(),
                    line: position.line,
                    column: position.column,
                });
                next = inlined.map(|Inlined { at, .. }| {
                    earlier.find(|loc| loc.position == at).unwrap_or(Loc { position: at, inlined: None })
                });
            }
        }
        Location { unit: unit.source.name().map(Into::into), ptx_line: place.span.line, ptx_text, frames }
    }
}

/// Collects the `.loc`s before the instruction at `span`, and returns whether it was reached.
fn collect_locs<'a>(statements: &[Statement<'a>], span: Span, locs: &mut Vec<Loc<'a>>) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::Loc(loc) => {
            locs.push(*loc);
            false
        }
        Statement::Block(inner) => collect_locs(inner, span, locs),
        Statement::Instruction(instruction) => instruction.span.offset >= span.offset,
        _ => false,
    })
}
