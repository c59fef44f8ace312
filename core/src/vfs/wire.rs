//! Requests and replies as lines of text, with tabs between their fields. A line that is read is untrusted.
//!
//! The server speaks first, with [`Reply::Ready`] or [`Reply::Refused`]. Each request then gets any number of entries,
//! and [`Reply::Done`].

use alloc::string::{String, ToString};
use core::fmt;
use core::ops::ControlFlow;

use super::{Entry, Error, Kind, MAX_TEXT_BYTES, Tree};

/// The longest request, with its newline.
pub const MAX_REQUEST_BYTES: usize = 4096;
/// The longest reply: a file's text, and ample room for its path.
pub const MAX_REPLY_BYTES: usize = 2 * MAX_TEXT_BYTES;

/// Changes whenever the two ends could no longer understand each other.
const VERSION: &str = "1";

const KINDS: [(Kind, &str); 4] =
    [(Kind::Directory, "directory"), (Kind::File, "file"), (Kind::Setting, "setting"), (Kind::Link, "link")];

/// A call of one of [`Tree`]'s methods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Read { path: &'a str, depth: u32 },
    Write { path: &'a str, text: &'a str },
}

impl<'a> Request<'a> {
    /// Reads a line that has no newline.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (verb, rest) = line.split_once('\t')?;
        let (path, last) = rest.split_once('\t')?;
        match verb {
            "read" => Some(Self::Read { path, depth: last.parse().ok()? }),
            "write" => Some(Self::Write { path, text: last }),
            _ => None,
        }
    }

    /// Its line, with no newline. Fails if that would not read back as this request.
    pub fn line(self) -> Result<String, Error> {
        let line = match self {
            Self::Read { path, .. } | Self::Write { path, .. } if path.contains(char::is_control) => {
                return Err(Error::NotFound);
            }
            Self::Read { path, depth } => alloc::format!("read\t{path}\t{depth}"),
            Self::Write { path, text } => alloc::format!("write\t{path}\t{}", text.trim()),
        };
        if line.contains('\n') {
            return Err(Error::Invalid("the value must be one line".into()));
        }
        if line.len() >= MAX_REQUEST_BYTES {
            return Err(Error::Invalid(alloc::format!("a request may have at most {MAX_REQUEST_BYTES} bytes")));
        }
        Ok(line)
    }
}

/// A line from the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Ready,
    /// Why the server is about to hang up.
    Refused(String),
    Entry(Entry),
    Done(Result<(), Error>),
}

impl Reply {
    /// Reads a line that has no newline. Another version's greeting gives `None`.
    pub fn parse(line: &str) -> Option<Self> {
        let (word, rest) = line.split_once('\t').unwrap_or((line, ""));
        Some(match word {
            "ready" if rest == VERSION => Self::Ready,
            "refused" => Self::Refused(rest.into()),
            "done" => Self::Done(Ok(())),
            "not-found" => Self::Done(Err(Error::NotFound)),
            "read-only" => Self::Done(Err(Error::ReadOnly)),
            "invalid" => Self::Done(Err(Error::Invalid(rest.into()))),
            _ => {
                let (kind, _) = KINDS.into_iter().find(|&(_, known)| known == word)?;
                let (path, text) = rest.split_once('\t')?;
                Self::Entry(Entry { kind, path: path.into(), text: text.into() })
            }
        })
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => write!(f, "ready\t{VERSION}"),
            Self::Refused(why) => write!(f, "refused\t{why}"),
            Self::Entry(Entry { kind, path, text }) => {
                let (_, word) = KINDS.into_iter().find(|(known, _)| known == kind).ok_or(fmt::Error)?;
                write!(f, "{word}\t{path}\t{text}")
            }
            Self::Done(Ok(())) => f.write_str("done"),
            Self::Done(Err(Error::NotFound)) => f.write_str("not-found"),
            Self::Done(Err(Error::ReadOnly)) => f.write_str("read-only"),
            Self::Done(Err(Error::Invalid(why))) => write!(f, "invalid\t{why}"),
        }
    }
}

/// Carries out a request's line, and sends its replies until `send` has had enough.
pub fn answer(tree: &dyn Tree, line: &str, send: &mut dyn FnMut(Reply) -> ControlFlow<()>) {
    let outcome = match Request::parse(line) {
        Some(Request::Read { path, depth }) => tree.read(path, depth, &mut |entry| send(Reply::Entry(entry))),
        Some(Request::Write { path, text }) => tree.write(path, text),
        None => Err(Error::Invalid("the request is not understood".to_string())),
    };
    let _ = send(Reply::Done(outcome));
}
