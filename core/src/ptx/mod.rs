//! PTX, from text to IR. All input is untrusted.
//!
//! A [`Source`] owns a module's text. It is indexed once, and a function's body is parsed into the
//! tree of [`ast`] when a kernel first needs it. Section numbers refer to the PTX ISA 9.1.

pub mod ast;
mod diagnostic;
mod lexer;
mod limits;
mod lower;
mod numbered;
mod parser;
mod printer;
mod program;
mod source;

pub use diagnostic::{Diagnostic, Span};
pub use limits::Limits;
pub(crate) use program::MAX_PARAMETER_BYTES;
pub use program::{
    Annotations, Entry, Frame, Global, GlobalId, Hidden, Interface, InterfaceError, Location, Lowered, Parameter,
    Program, SourceFrame,
};
pub use source::{Check, Definition, Source};
