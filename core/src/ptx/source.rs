//! A module's text, and the ways to parse it.

use alloc::collections::TryReserveError;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::ast::{Function, Module};
use super::numbered::{self, NumberedNames};
use super::parser::Parser;
use super::{Diagnostic, Limits, Span};
use crate::image::Unit;

/// The longest text. Spans hold 32-bit offsets, and replacing bytes that are not UTF-8 can triple
/// the length.
const MAX_TEXT_BYTES: usize = 1 << 30;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of each function's body an index looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Its whole syntax, so that an error anywhere is reported at once.
    Syntax,
    /// Only where it ends.
    Lazy,
}

/// Where a function with a body lies. It borrows nothing, so it can be kept beside its [`Source`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Definition {
    /// The function's first word.
    pub start: Span,
    /// The offset just past its closing brace.
    pub end: u32,
}

/// The text of one module.
#[derive(Debug)]
pub struct Source {
    text: String,
    name: Option<String>,
    numbered: NumberedNames,
    limits: Limits,
}

impl Source {
    /// Takes a module as it was saved or embedded. A byte-order mark and trailing NULs are dropped,
    /// and bytes that are not UTF-8 are replaced. A `Vec` of clean text is not copied.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Result<Self, Diagnostic> {
        let mut bytes = bytes.into();
        if bytes.len() > MAX_TEXT_BYTES {
            return Err(Diagnostic::new("", Span::START, format_args!("the PTX is over {MAX_TEXT_BYTES} bytes long")));
        }
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        bytes.shrink_to_fit();
        let text = String::from_utf8(bytes).or_else(|error| lossy(error.as_bytes()));
        let text = text.map_err(|_| Diagnostic::new("", Span::START, "there is no memory for the PTX"))?;
        Ok(Self { text, name: None, numbered: NumberedNames::within(numbered::MAX_BYTES), limits: Limits::DEFAULT })
    }

    /// As [`Source::new`], for text whose messages start with the name of its unit.
    pub(crate) fn of(Unit { name, ptx }: Unit<'_>, limits: Limits) -> Result<Self, Diagnostic> {
        let source = Self::new(ptx).map_err(|error| error.in_unit(name.as_deref()))?;
        let text_bytes = source.text.len() as u64;
        let room = if limits.is_strict { text_bytes.min(numbered::MAX_BYTES) } else { numbered::MAX_BYTES };
        Ok(Self { name, limits, numbered: NumberedNames::within(room), ..source })
    }

    /// As [`Source::new`], for the driver's own text, which needs no room for numbered names.
    pub(super) fn of_library(text: &str) -> Result<Self, Diagnostic> {
        Ok(Self { numbered: NumberedNames::within(0), ..Self::new(text)? })
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The most memory that it holds.
    pub(super) fn held_bytes(&self) -> usize {
        self.text.len() + self.name().map_or(0, str::len) + self.numbered.limit as usize
    }

    /// The text that spans refer to.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Blames a place in the text.
    pub fn error(&self, span: Span, cause: impl fmt::Display) -> Diagnostic {
        Diagnostic::new(&self.text, span, cause).in_unit(self.name())
    }

    /// Parses the whole module.
    pub fn parse(&self) -> Result<Module<'_>, Diagnostic> {
        Parser::new(&self.text, Span::START, &self.numbered, self.limits)
            .module(|parser, _| parser.body(), |parser, name| parser.section(name).map(Some))
            .map_err(|error| error.in_unit(self.name()))
    }

    /// Parses the top level in one pass, and keeps of each function's body only where it lies.
    pub fn index(&self, check: Check) -> Result<Module<'_, Definition>, Diagnostic> {
        self.counted_index(check).map(|(module, _)| module)
    }

    /// The same, with the elements that it counts for.
    pub(super) fn counted_index(&self, check: Check) -> Result<(Module<'_, Definition>, u64), Diagnostic> {
        let mut parser = Parser::new(&self.text, Span::START, &self.numbered, self.limits);
        let module = parser.module(
            |parser, start| parser.locate_body(start, check),
            |parser, name| match check {
                Check::Syntax => parser.section(name).map(|_| None),
                Check::Lazy => parser.skip_braces().map(|_| None),
            },
        );
        Ok((module.map_err(|error| error.in_unit(self.name()))?, parser.elements()))
    }

    /// A lazy index that keeps one section.
    pub(super) fn index_with_section(&self, wanted: &str) -> Result<Module<'_, Definition>, Diagnostic> {
        Parser::new(&self.text, Span::START, &self.numbered, self.limits).module(
            |parser, start| parser.locate_body(start, Check::Lazy),
            |parser, name| {
                if name == wanted { parser.section(name).map(Some) } else { parser.skip_braces().map(|_| None) }
            },
        )
    }

    /// Parses one function of the index, with its parameters and body, and reads no other text.
    pub fn function(&self, definition: Definition) -> Result<Function<'_>, Diagnostic> {
        self.counted_function(definition).map(|(function, _)| function)
    }

    /// The same, with the elements that it counts for.
    pub(super) fn counted_function(&self, definition: Definition) -> Result<(Function<'_>, u64), Diagnostic> {
        let mut parser = self.parser_of(definition);
        Ok((parser.definition().map_err(|error| error.in_unit(self.name()))?, parser.elements()))
    }

    /// The same, if it parses. Unlike an error, that costs no more than the function is long.
    pub(super) fn valid_function(&self, definition: Definition) -> Option<(Function<'_>, u64)> {
        let mut parser = self.parser_of(definition).curt();
        Some((parser.definition().ok()?, parser.elements()))
    }

    fn parser_of(&self, definition: Definition) -> Parser<'_> {
        let text = self.text.get(..definition.end as usize).unwrap_or_default();
        Parser::new(text, definition.start, &self.numbered, self.limits)
    }
}

/// As `String::from_utf8_lossy`, but a lack of memory is an error.
fn lossy(bytes: &[u8]) -> Result<String, TryReserveError> {
    let pieces = || {
        bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }])
    };
    let mut text = String::new();
    text.try_reserve_exact(pieces().map(str::len).sum())?;
    text.extend(pieces());
    Ok(text)
}
