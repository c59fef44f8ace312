//! From the names and addresses in a program to what its author wrote.

mod demangle;
mod printable;

pub use self::demangle::{Detail, MAX_NAME_BYTES, demangle, try_demangle};
pub use self::printable::Printable;
