//! SPIR-V modules as images: their entry points and strings, and their length.
//!
//! Input is untrusted. Only the framing of instructions is checked; their meaning is for the device's compiler.
//! A module does not say where it ends, and a load call passes no length, so [`seal`] states that in a string.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::CStr;

use super::fields::Fields;
use super::{ImageError, Kind, Limits};
use crate::memfile::MemFile;

pub(super) const MAGIC: u32 = 0x0723_0203;
const WORD: usize = 4;
const HEADER_WORDS: usize = 5;
/// The place in the header of the number that is above every id.
const BOUND: usize = 3;

const OP_STRING: u16 = 7;
const OP_ENTRY_POINT: u16 = 15;
/// The instructions that come before all names, types and code (2.4): `OpSourceContinued`, `OpSource`,
/// `OpSourceExtension`, `OpString`, `OpExtension`, `OpExtInstImport`, `OpMemoryModel`, `OpEntryPoint`,
/// `OpExecutionMode`, `OpCapability` and `OpExecutionModeId`.
const PREAMBLE: [u16; 11] = [2, 3, 4, OP_STRING, 10, 11, 14, OP_ENTRY_POINT, 16, 17, 331];

/// How the string starts that gives the module's length in bytes.
const LENGTH_PREFIX: &str = "cutover-bytes:";

/// A module.
#[derive(Clone, Debug)]
pub struct Module<'f> {
    /// The names of its entry points.
    pub kernels: Vec<&'f str>,
    /// Its `OpString`s, in order.
    pub strings: Vec<&'f str>,
}

impl<'f> Module<'f> {
    /// Reads a little-endian module. One that states its length must have that length.
    pub fn parse(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        let file = Fields::of(file, limits)?;
        file.check(Kind::of(file.0) == Kind::Spirv, "magic number", file.0)?;
        let mut rest = file.0.get(HEADER_WORDS * WORD..).ok_or_else(|| file.missing("header", file.0))?;
        let mut module = Self { kernels: Vec::new(), strings: Vec::new() };
        while !rest.is_empty() {
            let (opcode, len) = decode(file, rest)?;
            let instruction = rest.get(..len).ok_or_else(|| file.bad("word count", rest))?;
            if opcode == OP_ENTRY_POINT {
                module.kernels.push(literal(file, "OpEntryPoint", instruction, 3)?);
            } else if opcode == OP_STRING {
                let text = literal(file, "OpString", instruction, 2)?;
                let is_whole = stated_length(file, text)?.is_none_or(|len| len == file.0.len() as u64);
                file.check(is_whole, LENGTH_PREFIX, text)?;
                module.strings.push(text);
            }
            rest = &rest[len..];
        }
        Ok(module)
    }
}

/// A module as a file that can be loaded from a bare pointer: it gains a string that states its length.
pub fn seal(words: &[u32]) -> Result<Vec<u8>, ImageError> {
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let id = *words.get(BOUND).ok_or(ImageError::MissingField { field: "header", offset: 0 })?;
    let mut at = HEADER_WORDS * WORD;
    while let (opcode, len) = decode(Fields(&bytes), bytes.get(at..).unwrap_or_default())?
        && PREAMBLE.contains(&opcode)
    {
        at += len;
    }
    // The number has a fixed width, so that the string's own length does not depend on it.
    let text = |len: usize| format!("{LENGTH_PREFIX}{len:020}\0\0");
    let len = 2 * WORD + text(0).len();
    let first = ((len / WORD) as u32) << 16 | u32::from(OP_STRING);
    let string = [&first.to_le_bytes(), &id.to_le_bytes(), text(bytes.len() + len).as_bytes()].concat();
    bytes.splice(at..at, string);
    bytes[BOUND * WORD..][..WORD].copy_from_slice(&id.saturating_add(1).to_le_bytes());
    Ok(bytes)
}

/// The length of the module whose `first` bytes can be asked for. Code follows the preamble, so this stays inside.
pub(super) fn measure<'f>(first: impl Fn(u64) -> Result<&'f [u8], ImageError>) -> Result<u64, ImageError> {
    let mut at = HEADER_WORDS * WORD;
    loop {
        let start = first(at as u64 + WORD as u64)?;
        let (opcode, len) = decode(Fields(start), &start[at..])?;
        if !PREAMBLE.contains(&opcode) {
            return Err(ImageError::Foreign(Kind::Spirv));
        }
        let file = Fields(first(at as u64 + len as u64)?);
        if opcode == OP_STRING
            && let Some(length) = stated_length(file, literal(file, "OpString", &file.0[at..], 2)?)?
        {
            return Ok(length);
        }
        at += len;
    }
}

/// The opcode and the length in bytes of the instruction that `rest` begins with.
fn decode(file: Fields<'_>, rest: &[u8]) -> Result<(u16, usize), ImageError> {
    match rest.first_chunk() {
        Some(&[a, b, c, d]) if [c, d] != [0, 0] => {
            Ok((u16::from_le_bytes([a, b]), usize::from(u16::from_le_bytes([c, d])) * WORD))
        }
        _ => Err(file.bad("word count", rest)),
    }
}

/// The string that starts at some word of an instruction.
fn literal<'f>(
    file: Fields<'f>,
    name: &'static str,
    instruction: &'f [u8],
    word: usize,
) -> Result<&'f str, ImageError> {
    let text = instruction.get(word * WORD..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
    text.and_then(|text| text.to_str().ok()).ok_or_else(|| file.bad(name, instruction))
}

fn stated_length(file: Fields<'_>, text: &str) -> Result<Option<u64>, ImageError> {
    text.strip_prefix(LENGTH_PREFIX).map(|digits| digits.parse().map_err(|_| file.bad(LENGTH_PREFIX, text))).transpose()
}
