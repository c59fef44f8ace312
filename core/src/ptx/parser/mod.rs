//! A recursive-descent parser for the whole grammar of PTX. It stops at the first error.
//!
//! Time and memory are linear in the text, and recursion is bounded by [`Limits::nesting`]. This file has
//! the cursor that the others share.

mod constant;
mod debug;
mod instruction;
mod module;
mod profiling;
mod statement;
mod variable;

#[cfg(test)]
pub(super) use instruction::OPCODES;

use alloc::format;
use alloc::vec::Vec;
use core::fmt;

use super::lexer::{Lexer, Token};
use super::limits::LIST_ELEMENTS;
use super::numbered::NumberedNames;
use super::{Diagnostic, Limits, Span};

type Result<T> = core::result::Result<T, Diagnostic>;

pub(super) struct Parser<'a> {
    lexer: Lexer<'a>,
    numbered: &'a NumberedNames,
    limits: Limits,
    elements_left: u64,
    /// Whether errors leave out their column and excerpt, which cost as much as their line is long.
    is_curt: bool,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, start: Span, numbered: &'a NumberedNames, limits: Limits) -> Self {
        Self { lexer: Lexer::new(text, start), numbered, limits, elements_left: limits.elements, is_curt: false }
    }

    /// For a caller that will not show an error.
    pub fn curt(self) -> Self {
        Self { is_curt: true, ..self }
    }

    /// What the tree so far counts for.
    pub fn elements(&self) -> u64 {
        self.limits.elements - self.elements_left
    }

    /// Counts what is about to be added to the tree.
    fn count(&mut self, elements: u64) -> Result<()> {
        let left = self.elements_left.checked_sub(elements);
        self.elements_left = left.ok_or_else(|| self.error(self.span(), self.limits.too_many_elements()))?;
        Ok(())
    }

    fn span(&self) -> Span {
        self.lexer.span()
    }

    fn at(&self, token: Token) -> bool {
        self.lexer.token() == token
    }

    /// Moves on, and returns the text of the token that it leaves.
    fn take(&mut self) -> &'a str {
        let text = self.lexer.text();
        self.lexer.advance();
        text
    }

    fn eat(&mut self, token: Token) -> bool {
        let found = self.at(token);
        if found {
            self.lexer.advance();
        }
        found
    }

    fn expect(&mut self, token: Token, expected: &str) -> Result<&'a str> {
        if self.at(token) { Ok(self.take()) } else { Err(self.unexpected(expected)) }
    }

    fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.lexer.text() != word {
            return Err(self.unexpected(&format!("`{word}`")));
        }
        self.lexer.advance();
        Ok(())
    }

    fn name(&mut self) -> Result<&'a str> {
        let limit = Limits::STRICT_NAME_BYTES;
        if self.limits.is_strict && self.lexer.text().len() > limit {
            return Err(self.error(self.span(), format_args!("this name is longer than the limit of {limit} bytes")));
        }
        self.expect(Token::Name, "a name")
    }

    fn semicolon(&mut self) -> Result<()> {
        self.expect(Token::Semicolon, "`;`").map(drop)
    }

    /// The text between a string's quotes.
    fn string(&mut self) -> Result<&'a str> {
        Ok(self.expect(Token::String, "a string")?.trim_matches('"'))
    }

    /// The current token without its dot, if it has one.
    fn dotted(&self) -> Option<&'a str> {
        self.lexer.text().strip_prefix('.').filter(|_| self.at(Token::Dotted))
    }

    /// Consumes a dotted word that `meaning` knows.
    fn eat_keyword<T>(&mut self, meaning: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let value = meaning(self.dotted()?)?;
        self.lexer.advance();
        Some(value)
    }

    fn eat_dotted(&mut self, keyword: &str) -> bool {
        self.dotted() == Some(keyword) && self.eat(Token::Dotted)
    }

    /// One or more of `element`, with commas between them.
    fn separated<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        self.count(LIST_ELEMENTS)?;
        loop {
            self.count(1)?;
            elements.push(element(self)?);
            if !self.eat(Token::Comma) {
                return Ok(elements);
            }
        }
    }

    /// As many of `element` as follow each other.
    fn repeated<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        while let Some(next) = element(self)? {
            self.count(1)?;
            elements.push(next);
        }
        Ok(elements)
    }

    /// Any number of `element`, with commas between them, and then `close`.
    fn list_until<T>(&mut self, close: Token, element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let elements = if self.at(close) { Vec::new() } else { self.separated(element)? };
        let expected = match close {
            Token::CloseParen => "`,` or `)`",
            Token::CloseBracket => "`,` or `]`",
            Token::CloseBrace => "`,` or `}`",
            _ => "`,` or `;`",
        };
        self.expect(close, expected)?;
        Ok(elements)
    }

    /// The depth one level further in.
    fn deeper(&self, depth: usize) -> Result<usize> {
        let limit = self.limits.nesting;
        if depth < limit {
            Ok(depth + 1)
        } else {
            Err(self.error(self.span(), format_args!("this is nested more than {limit} levels deep")))
        }
    }

    #[cold]
    fn error(&self, span: Span, cause: impl fmt::Display) -> Diagnostic {
        Diagnostic::new(if self.is_curt { "" } else { self.lexer.source() }, span, cause)
    }

    fn never_closed(&self, brace: Span) -> Diagnostic {
        self.error(brace, "this `{` is never closed")
    }

    /// Blames the current token.
    fn unexpected(&self, expected: &str) -> Diagnostic {
        let (span, text) = (self.span(), self.lexer.text());
        match (self.lexer.token(), text.chars().next()) {
            (Token::OpenComment, _) => self.error(span, "this comment is never closed"),
            (Token::Invalid, Some('"')) => self.error(span, "this string is not closed on its line"),
            (Token::Invalid, Some('#')) => self.error(span, "a preprocessor directive: run the PTX through cpp first"),
            (Token::Invalid, Some(character)) if !character.is_ascii_graphic() => self.error(
                span,
                format_args!(
                    "found U+{:04X}, but PTX is ASCII text outside comments and strings",
                    u32::from(character)
                ),
            ),
            (Token::End, _) => self.error(span, format_args!("expected {expected}, found the end of the text")),
            _ => self.error(span, format_args!("expected {expected}, found `{text}`")),
        }
    }
}
