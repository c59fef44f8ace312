//! From an address in a code object to its function and line, or to its variable.
//!
//! The answers are those of `llvm-symbolizer`, and display as AMD's comgr prints them.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use super::dwarf::Tables;
use super::{Printable, demangle};
use crate::image::elf::Elf;
use crate::image::{ImageError, Kind, Limits};
use crate::memfile;

/// Why addresses cannot be looked up in a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error("the image is {0}, and only an ELF file can be symbolized")]
    NotElf(Kind),
    #[error("the image's `e_machine` at offset 0x12 is none that can be symbolized: AMDGPU, x86-64 or AArch64")]
    Machine,
    #[error("the image has bad debug information at offset {offset:#x} of `{section}`: {cause}")]
    Dwarf { section: &'static str, offset: usize, cause: String },
    #[error("{size} bytes at offset {offset:#x} reach past the end of the file, which has {file_bytes}")]
    Slice { offset: u64, size: u64, file_bytes: u64 },
}

/// What to say of code that the compiler gave no line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineZero {
    Keep,
    /// It gets the line of the code before it, marked as approximate.
    Skip,
}

/// A place in the source. The numbers count from 1, and are 0 if they are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position<'s> {
    pub file: Option<&'s str>,
    pub line: u32,
    pub column: u32,
}

/// A function, and how far it has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame<'s> {
    /// Still mangled.
    pub function: Option<&'s str>,
    pub position: Position<'s>,
    pub is_approximate: bool,
}

/// What an address of code is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code<'s> {
    /// Each is inlined in the next. There is one at least.
    pub frames: Vec<Frame<'s>>,
}

/// What an address of data is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Data<'s> {
    /// Still mangled.
    pub name: Option<&'s str>,
    pub start: u64,
    pub size: u64,
    pub declared_at: Position<'s>,
}

#[derive(Debug)]
struct Symbol {
    name: Box<str>,
    /// With its section's bias. One that has no size reaches to the next, or to the end of its section.
    addresses: Range<u64>,
    size: u64,
}

/// A section of an object that is not linked.
#[derive(Debug)]
struct Overlay {
    bias: u64,
    size: u64,
    is_code: bool,
}

/// The names and lines of one code object. It keeps nothing of the file.
#[derive(Debug)]
pub struct Symbolizer {
    tables: Tables,
    /// By start, and then by size.
    symbols: Vec<Symbol>,
    /// Present if the object is not linked.
    overlays: Option<Vec<Overlay>>,
}

impl Symbolizer {
    /// Reads an ELF file, linked or not.
    pub fn new(object: &[u8], limits: &Limits) -> Result<Self, Error> {
        if let kind @ (Kind::Fatbin | Kind::Bundle | Kind::Spirv) = Kind::of(object) {
            return Err(Error::NotElf(kind));
        }
        let elf = Elf::describe(object)?;
        if !elf.has_known_relocations() {
            return Err(Error::Machine);
        }
        let mut symbols = Vec::new();
        for symbol in elf.symbols() {
            let (section, bias) = (&elf.sections()[symbol.section], elf.bias(symbol.section));
            let (from, size) =
                if symbol.size == 0 { (section.address, section.size()) } else { (symbol.address, symbol.size) };
            let addresses = bias.saturating_add(symbol.address)..bias.saturating_add(from).saturating_add(size);
            if section.is_loaded() {
                symbols.push(Symbol { name: symbol.name.into(), addresses, size: symbol.size });
            }
        }
        symbols.sort_by_key(|symbol| (symbol.addresses.start, symbol.size));

        let loaded = elf.sections().iter().enumerate().filter(|(_, section)| section.is_loaded());
        let overlays = loaded.map(|(index, section)| Overlay {
            bias: elf.bias(index),
            size: section.size(),
            is_code: section.is_code(),
        });
        let overlays = elf.is_relocatable().then(|| overlays.collect());
        Ok(Self { tables: Tables::read(&elf, limits)?, symbols, overlays })
    }

    /// Reads the code object that is `size` bytes at `offset` in a file, or with no size all the rest.
    pub fn of_slice(file: &[u8], offset: u64, size: Option<u64>, limits: &Limits) -> Result<Self, Error> {
        let size = size.unwrap_or((file.len() as u64).saturating_sub(offset));
        let outside = |_| Error::Slice { offset, size, file_bytes: file.len() as u64 };
        Self::new(memfile::range(file, offset, size).map_err(outside)?, limits).map_err(|error| match error {
            Error::Image(error) => error.shifted(offset as usize).into(),
            _ => error,
        })
    }

    /// The function and the line at an address of the file, which is not yet moved to where it is loaded.
    pub fn code(&self, address: u64, line_zero: LineZero) -> Code<'_> {
        let Some(address) = self.meanings(address, true).next() else {
            return Code { frames: [Frame::default()].into() };
        };
        let mut frames = self.tables.frames(address, line_zero);
        // Line tables alone do not have mangled names, and so lack the scope and the parameters.
        if let (Some(outermost), Some(symbol)) = (frames.last_mut(), self.symbol(address)) {
            outermost.function = Some(&symbol.name);
        }
        Code { frames }
    }

    /// The symbol that an address lies in.
    pub fn data(&self, address: u64) -> Data<'_> {
        let describe = |biased: u64| {
            let Symbol { name, addresses, size } = self.symbol(biased)?;
            let start = address.checked_sub(biased - addresses.start)?;
            Some(Data { name: Some(name), start, size: *size, declared_at: self.tables.declared_at(addresses.start) })
        };
        self.meanings(address, false).find_map(describe).unwrap_or_default()
    }

    /// The addresses in our tables that one may stand for. Until an object is linked, that is one in each section.
    fn meanings(&self, address: u64, is_code: bool) -> impl Iterator<Item = u64> {
        let overlays = self.overlays.iter().flatten();
        let fitting = overlays.filter(move |overlay| overlay.is_code == is_code && address < overlay.size);
        fitting
            .map(move |overlay| overlay.bias.saturating_add(address))
            .chain(self.overlays.is_none().then_some(address))
    }

    fn symbol(&self, address: u64) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.addresses.start <= address)];
        before.last().filter(|symbol| symbol.addresses.contains(&address))
    }
}

const UNKNOWN: &str = "??";

impl fmt::Display for Code<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, Frame { function, position: Position { file, line, column }, is_approximate }) in
            self.frames.iter().enumerate()
        {
            let before = if depth == 0 { "" } else { " (inlined by) " };
            let after = if *is_approximate { " (approximate)" } else { "" };
            let (function, file) = (demangle(function.unwrap_or(UNKNOWN)), file.unwrap_or(UNKNOWN));
            writeln!(f, "{before}{} at {}:{line}:{column}{after}", Printable(function), Printable(file))?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, start, size, declared_at: Position { file, line, .. } } = *self;
        writeln!(f, "{}\n{start} {size}", Printable(demangle(name.unwrap_or(UNKNOWN))))?;
        match file {
            Some(file) => writeln!(f, "{}:{line}\n", Printable(file)),
            None => writeln!(f, "{UNKNOWN}:?\n"),
        }
    }
}
