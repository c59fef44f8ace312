//! C++ and Rust names as `c++filt` prints them.
//!
//! Names are untrusted. A short one can stand for megabytes of text, so the output has a limit.
//!
//! C++ names are read here, and not by the `cpp_demangle` crate, because its parser backtracks with no budget: a name of
//! 100 bytes takes it seconds. Ours never goes back within a pass, and the printer counts its steps.

mod parse;
mod print;
mod tree;

use alloc::borrow::Cow;
use alloc::string::String;
use core::fmt::{self, Write};

/// The longest name that is demangled, and the longest result, in bytes.
pub const MAX_NAME_BYTES: usize = 64 << 10;

/// How much of a C++ function's name is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Full,
    /// With no parameters and no return type.
    NameOnly,
}

/// What `name` stands for, or `name` itself if it does not demangle.
pub fn demangle(name: &str) -> Cow<'_, str> {
    try_demangle(name, Detail::Full).map_or(name.into(), Cow::Owned)
}

/// What `name` stands for, if it is mangled and the result is within [`MAX_NAME_BYTES`].
pub fn try_demangle(name: &str, detail: Detail) -> Option<String> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    rust(name).or_else(|| cpp(name, detail))
}

fn rust(name: &str) -> Option<String> {
    // A name of the older scheme is also a C++ variable's, and differs only by the hash at its end.
    let is_rust = name.starts_with("_R") || name.starts_with("_ZN") && name.contains("17h");
    let name = rustc_demangle::try_demangle(name).ok().filter(|_| is_rust)?;
    let mut out = Limited::default();
    write!(out, "{name}").ok().map(|()| out.text)
}

fn cpp(name: &str, detail: Detail) -> Option<String> {
    print::text(&parse::tree(name.strip_prefix("_Z")?)?, detail)
}

/// Text that refuses to grow past the limit.
#[derive(Default)]
struct Limited {
    text: String,
}

impl Write for Limited {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.text.len() + piece.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.text.write_str(piece)
    }
}
