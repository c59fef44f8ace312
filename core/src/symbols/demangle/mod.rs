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
    let is_hash =
        |part: &[u8]| matches!(part, [b'1', b'7', b'h', hash @ .., b'E'] if hash.iter().all(u8::is_ascii_hexdigit));
    if !(name.starts_with("_R") || name.starts_with("_ZN") && name.as_bytes().windows(20).any(is_hash)) {
        return None;
    }
    let mut out = Limited::default();
    write!(out, "{}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    // The crate follows back references only as it prints, and tells of a bad one in the text.
    let has_failed = ["{invalid syntax}", "{recursion limit reached}"].iter().any(|error| out.text.contains(error));
    (!has_failed).then_some(out.text)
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

#[cfg(test)]
mod tests {
    use alloc::format;
    use std::thread;

    use super::*;

    /// It runs on the threads of other people's programs.
    #[test]
    fn the_deepest_cpp_names_fit_a_small_stack() {
        let names = [("_ZN", "1a", "E"), ("_Z1k", "N1aI", ""), ("_Z1kDT", "nw_ipi", "")]
            .map(|(start, level, end)| format!("{start}{}{end}", level.repeat(1000)));
        let run = move || names.map(|name| try_demangle(&name, Detail::Full));
        assert_eq!(
            thread::Builder::new().stack_size(200 << 10).spawn(run).unwrap().join().unwrap(),
            [None, None, None]
        );
    }
}
