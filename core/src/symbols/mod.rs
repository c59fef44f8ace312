//! From the names and addresses in a program to what its author wrote. All input is untrusted.

mod demangle;
mod dwarf;
mod printable;
mod symbolizer;

pub use self::demangle::{Detail, MAX_NAME_BYTES, demangle, try_demangle};
pub use self::printable::{Printable, is_active};
pub use self::symbolizer::{Code, Data, Error, Frame, LineZero, Position, Symbolizer};
