//! All that the driver needs of a program whose kernels are compiled ahead of time, as text that is stored with the code.
//!
//! This is a stored format, which `docs/compiled-modules.md` describes. Its version also stands for all that the code
//! assumes of a launch: [`Layout`], the backends' arguments, and the buffers and descriptors behind hidden arguments.
//! A change to any of them needs a new version, and must keep the old ones running.

mod read;
#[cfg(test)]
mod tests;
mod write;

use alloc::string::String;
use alloc::vec::Vec;

use super::{Frame, Hidden, Program};
use crate::ir::simt::Layout;
use crate::texture::Kind;

const VERSION: u32 = 1;

/// The hidden arguments but [`Hidden::Global`].
const HIDDEN: [(&str, Hidden); 7] = [
    ("grid_barrier", Hidden::GridBarrier),
    ("messages", Hidden::Messages),
    ("message_bytes", Hidden::MessageBytes),
    ("heap", Hidden::Heap),
    ("heap_granules", Hidden::HeapGranules),
    ("versions", Hidden::Versions),
    ("launch_number", Hidden::LaunchNumber),
];

const REFERENCES: [(&str, Kind); 3] =
    [("texture", Kind::Texture), ("surface", Kind::Surface), ("sampler", Kind::Sampler)];

/// A program's kernels and variables.
#[derive(Debug, Default)]
pub struct Interface {
    /// It has no PTX, so nothing in it can be lowered.
    pub(crate) program: Program,
    /// In the order of the program's.
    pub(crate) kernels: Vec<(Frame, Layout)>,
}

/// Why text is not an interface.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InterfaceError {
    #[error("the image has an interface of version {0}, and this Cutover reads version {VERSION}: compile it again")]
    Version(u32),
    #[error("the image has a bad `{field}` in line {line} of its interface")]
    BadField { field: &'static str, line: usize },
    #[error("the image has no code for the kernel `{0}` of its interface")]
    NoCode(String),
}
