//! Splits the text form into lines of tokens.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Display;

use logos::Logos;

use super::Error;
use crate::ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\r]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
pub(super) enum Token<'t> {
    #[regex(r"[A-Za-z_][A-Za-z0-9_.]*")]
    Word(&'t str),
    #[regex(r"-?[0-9][0-9A-Za-z.]*")]
    Number(&'t str),
    #[regex(r#""[^"]*""#)]
    Quoted(&'t str),
    #[regex(r"[(){}\[\],:=+@]")]
    Mark(&'t str),
}

/// A line that is not blank.
pub(super) struct Line<'t> {
    number: usize,
    pub tokens: Vec<Token<'t>>,
}

/// What a line counts for beside its tokens.
const LINE_TOKENS: u64 = 4;

pub(super) fn lines(text: &str, max_tokens: u64) -> Result<Vec<Line<'_>>, Error> {
    let (mut lines, mut counted) = (Vec::new(), 0);
    for (number, text) in (1..).zip(text.lines()) {
        let (mut tokens, error) = (Vec::new(), |message| Error { line: number, message });
        for token in Token::lexer(text) {
            counted += if tokens.is_empty() { 1 + LINE_TOKENS } else { 1 };
            if counted > max_tokens {
                return Err(error(format!("the IR takes more than the limit of {max_tokens} units of compile work")));
            }
            tokens.push(token.map_err(|()| error("unexpected character".into()))?);
        }
        if !tokens.is_empty() {
            lines.push(Line { number, tokens });
        }
    }
    Ok(lines)
}

impl<'t> Line<'t> {
    pub fn cursor(&self) -> Cursor<'_, 't> {
        Cursor { line: self.number, rest: &self.tokens }
    }
}

/// The tokens of a line that are still to be read.
pub(super) struct Cursor<'l, 't> {
    line: usize,
    pub rest: &'l [Token<'t>],
}

impl<'t> Cursor<'_, 't> {
    pub fn error(&self, message: impl Display) -> Error {
        Error { line: self.line, message: format!("{message}") }
    }

    pub fn expected(&self, what: impl Display) -> Error {
        match self.rest.first() {
            Some(token) => self.error(format_args!("expected {what}, found `{}`", token.text())),
            None => self.error(format_args!("expected {what}")),
        }
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, read: impl FnOnce(Token<'t>) -> Option<T>) -> Option<T> {
        let (&first, rest) = self.rest.split_first()?;
        read(first).inspect(|_| self.rest = rest)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.take(|token| (token.text() == text).then_some(())).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(format_args!("`{text}`"))) }
    }

    /// Takes a word that `read` knows.
    pub fn word_as<T>(&mut self, what: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Result<T, Error> {
        self.take(|token| if let Token::Word(word) = token { read(word) } else { None })
            .ok_or_else(|| self.expected(what))
    }

    pub fn word(&mut self) -> Result<&'t str, Error> {
        self.word_as("a name", Some)
    }

    /// Takes `: type`.
    pub fn annotation(&mut self) -> Result<Type, Error> {
        self.expect(":")?;
        self.word_as("a type", Type::from_word)
    }

    pub fn number<T: TryFrom<i128>>(&mut self) -> Result<T, Error> {
        self.take(|token| integer(token.text())?.try_into().ok()).ok_or_else(|| self.expected("a number that fits"))
    }

    pub fn quoted(&mut self) -> Result<String, Error> {
        self.take(|token| if let Token::Quoted(text) = token { unquote(text) } else { None })
            .ok_or_else(|| self.expected("a quoted name"))
    }

    /// Reads `(item, item)`, or nothing if no parenthesis comes next.
    pub fn parenthesised(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        if !self.eat("(") {
            return Ok(());
        }
        item(self)?;
        while self.eat(",") {
            item(self)?;
        }
        self.expect(")")
    }

    pub fn finish(&self) -> Result<(), Error> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }
}

impl<'t> Token<'t> {
    fn text(self) -> &'t str {
        let (Self::Word(text) | Self::Number(text) | Self::Quoted(text) | Self::Mark(text)) = self;
        text
    }
}

/// Reads a decimal or hexadecimal integer.
pub(super) fn integer(text: &str) -> Option<i128> {
    match text.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Drops the quotes and undoes the only escape, `\u{hex}`.
fn unquote(text: &str) -> Option<String> {
    let mut pieces = text.trim_matches('"').split("\\u{");
    let mut name = String::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_once('}')?;
        name.push(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
        name.push_str(rest);
    }
    Some(name)
}
