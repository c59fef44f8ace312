//! C++ and Rust names as `c++filt` prints them.
//!
//! Names are untrusted. A short one can stand for megabytes of text, so the output has a limit.

use alloc::borrow::Cow;
use alloc::string::String;
use core::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, DemangleWrite, Symbol};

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
    // The library would also take a bare type, and turn a kernel named `f` into `float`.
    if !name.starts_with("_Z") {
        return None;
    }
    let options = match detail {
        Detail::Full => DemangleOptions::new(),
        Detail::NameOnly => DemangleOptions::new().no_params().no_return_type(),
    };
    let mut out = GnuStyle::default();
    Symbol::new(name).ok()?.structured_demangle(&mut out, &options).ok()?;
    Some(out.0.text)
}

/// Text that refuses to grow past the limit.
#[derive(Default)]
struct Limited {
    text: String,
    /// What has been taken back counts too, so that the limit also bounds the work.
    written: usize,
}

impl Write for Limited {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.written += piece.len();
        if self.written > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.text.write_str(piece)
    }
}

/// Mends the library's text where it differs from GNU's. Each token comes as a piece of its own.
#[derive(Default)]
struct GnuStyle(Limited);

/// The library writes every literal with a cast, where C++ has a suffix for these.
const SUFFIXES: [(&str, &str); 5] = [
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];

impl DemangleWrite for GnuStyle {
    fn write_string(&mut self, piece: &str) -> fmt::Result {
        let text = &mut self.0.text;
        match piece {
            "std::nullptr_t" => return self.0.write_str("decltype(nullptr)"),
            // An empty pack at the end of a list has left its comma.
            ">" | ")" => text.truncate(text.trim_end_matches(", ").len()),
            digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                let (before, sign) = text.strip_suffix('-').map_or((&text[..], ""), |before| (before, "-"));
                let cast = SUFFIXES.iter().find_map(|(cast, suffix)| Some((before.strip_suffix(cast)?.len(), suffix)));
                if let Some((start, suffix)) = cast {
                    text.truncate(start);
                    return write!(self.0, "{sign}{digits}{suffix}");
                }
            }
            _ => {}
        }
        self.0.write_str(piece)
    }
}
