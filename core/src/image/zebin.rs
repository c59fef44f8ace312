//! Intel's zebin: an ELF file of machine code, whose kernels are described by the YAML in `.ze_info`.
//!
//! Input is untrusted. The YAML is read as a stream of events, so aliases are never expanded.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use hashbrown::HashMap;
use saphyr_parser::{Event, Parser};

use super::elf::Elf;
use super::fields::Fields;
use super::{ImageError, Kind, Limits};
use crate::memfile::MemFile;

/// `EM_INTELGT`.
pub(super) const MACHINE: u16 = 205;
/// `ET_ZEBIN_EXE`, by which older compilers mark a zebin. They keep the chip in `e_machine`.
pub(super) const OLD_TYPE: u16 = 0xff12;

const INFO: &str = ".ze_info";
const MAX_DEPTH: usize = 32;

/// A code object.
#[derive(Clone, Debug)]
pub struct Zebin<'f> {
    /// Its sections and symbols.
    pub elf: Elf<'f>,
    /// In the order of `.ze_info`.
    pub kernels: Vec<Kernel<'f>>,
}

/// What `.ze_info` says of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel<'f> {
    pub name: Cow<'f, str>,
    /// How many work-items a hardware thread runs: 1, 8, 16 or 32.
    pub simd_size: u32,
    /// Its general registers.
    pub registers: u32,
    /// Its static shared memory (SLM).
    pub shared_bytes: u32,
    /// Its machine code.
    pub code: &'f [u8],
}

impl<'f> Zebin<'f> {
    /// Reads an object.
    pub fn parse(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        let elf = Elf::parse(file, limits)?;
        let (file, machine) = (elf.file, &elf.header.e_machine);
        file.check(Kind::of(file.0) == Kind::Zebin, "e_machine", machine)?;
        let text = file.text(INFO, elf.section(INFO).ok_or_else(|| elf.missing(INFO))?.bytes)?;

        // A kernel has a section of its own, or else is a function in the common one.
        let own =
            elf.sections().iter().filter_map(|section| Some((section.name.strip_prefix(".text.")?, section.bytes)));
        let code = elf.symbols().iter().map(|symbol| (symbol.name, symbol.bytes)).chain(own).collect();
        let kernels = Info { file, text, events: Parser::new_from_str(text), at: 0, depth: 0 }.kernels(&code)?;
        Ok(Self { elf, kernels })
    }
}

/// Reads `.ze_info`.
struct Info<'f> {
    file: Fields<'f>,
    text: &'f str,
    events: Parser<'f, saphyr_parser::StrInput<'f>>,
    /// Where the last event began, in characters.
    at: usize,
    depth: usize,
}

impl<'f> Info<'f> {
    fn kernels(mut self, code: &HashMap<&str, &'f [u8]>) -> Result<Vec<Kernel<'f>>, ImageError> {
        let mut kernels = Vec::new();
        let mut root = self.next()?;
        while matches!(root, Event::StreamStart | Event::DocumentStart(_)) {
            root = self.next()?;
        }
        self.mapping(INFO, root, |info, key, value| match (key, value) {
            ("kernels", Event::SequenceStart(..)) => loop {
                match info.next()? {
                    Event::SequenceEnd => return Ok(()),
                    start => kernels.push(info.kernel(start, code)?),
                }
            },
            ("kernels", _) => Err(info.bad("kernels")),
            (_, value) => info.skip(&value),
        })?;
        Ok(kernels)
    }

    fn kernel(&mut self, start: Event<'f>, code: &HashMap<&str, &'f [u8]>) -> Result<Kernel<'f>, ImageError> {
        let (mut kernel, at) = (Kernel::default(), self.at);
        self.mapping("kernels", start, |info, key, value| match (key, value) {
            ("name", value) => {
                let Event::Scalar(name, ..) = value else { return Err(info.bad("name")) };
                kernel.code = code.get(&*name).ok_or_else(|| info.bad("name"))?;
                kernel.name = name;
                Ok(())
            }
            ("execution_env", value) => info.mapping("execution_env", value, |info, key, value| {
                match key {
                    "simd_size" => {
                        kernel.simd_size = info.number("simd_size", value, |size| matches!(size, 1 | 8 | 16 | 32))?
                    }
                    "grf_count" => kernel.registers = info.number("grf_count", value, |_| true)?,
                    "slm_size" => kernel.shared_bytes = info.number("slm_size", value, |_| true)?,
                    _ => info.skip(&value)?,
                }
                Ok(())
            }),
            (_, value) => info.skip(&value),
        })?;
        match kernel {
            _ if kernel.name.is_empty() => Err(self.file.missing("name", self.rest(at))),
            Kernel { simd_size: 0, .. } => Err(self.file.missing("simd_size", self.rest(at))),
            _ => Ok(kernel),
        }
    }

    /// Hands each key of a mapping to `read`, with the first event of its value. That must read the others.
    fn mapping(
        &mut self,
        field: &'static str,
        start: Event<'f>,
        mut read: impl FnMut(&mut Self, &str, Event<'f>) -> Result<(), ImageError>,
    ) -> Result<(), ImageError> {
        let Event::MappingStart(..) = start else { return Err(self.bad(field)) };
        loop {
            match self.next()? {
                Event::MappingEnd => return Ok(()),
                Event::Scalar(key, ..) => self.next().and_then(|value| read(self, &key, value))?,
                _ => return Err(self.bad(field)),
            }
        }
    }

    fn number(&self, field: &'static str, value: Event<'_>, is_sound: fn(u32) -> bool) -> Result<u32, ImageError> {
        let Event::Scalar(text, ..) = value else { return Err(self.bad(field)) };
        text.parse().ok().filter(|&number| is_sound(number)).ok_or_else(|| self.bad(field))
    }

    /// Passes the rest of a value.
    fn skip(&mut self, start: &Event<'_>) -> Result<(), ImageError> {
        let inside = self.depth;
        while matches!(start, Event::MappingStart(..) | Event::SequenceStart(..)) && self.depth >= inside {
            self.next()?;
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Event<'f>, ImageError> {
        let next = self.events.next_event().ok_or_else(|| self.bad(INFO))?;
        let (event, span) = next.map_err(|error| self.file.bad(INFO, self.rest(error.marker().index())))?;
        self.at = span.start.index();
        match event {
            Event::MappingStart(..) | Event::SequenceStart(..) if self.depth == MAX_DEPTH => return Err(self.bad(INFO)),
            Event::MappingStart(..) | Event::SequenceStart(..) => self.depth += 1,
            Event::MappingEnd | Event::SequenceEnd => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Ok(event)
    }

    /// The text from some character on.
    fn rest(&self, characters: usize) -> &'f str {
        &self.text[self.text.char_indices().nth(characters).map_or(self.text.len(), |(offset, _)| offset)..]
    }

    fn bad(&self, field: &'static str) -> ImageError {
        self.file.bad(field, self.rest(self.at))
    }
}
