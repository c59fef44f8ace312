//! Between the driver and a backend that looks for a program's bugs: what the backend is told, and
//! what it finds.

mod finding;
mod notes;

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

pub use finding::{Action, Finding, Kind, Memory, Object, Owner, Site, Use, Wait};
pub use notes::Notes;

use crate::backend::{CodeId, MemoryKind};

/// The space that is left unused around each shared and each module variable.
pub(crate) const GUARD_BYTES: u32 = 256;

/// A named range of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Mangled as in the PTX.
    pub name: String,
    pub addresses: Range<u64>,
}

/// One access of those that a vector is split into.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// From the vector's start.
    pub offset: u32,
    /// The size of the vector, which is also the alignment that it needs.
    pub vector_bytes: u32,
}

/// The optional part of a backend that checks. An allocation of which it is told nothing is the
/// driver's own, and starts initialised.
pub trait Checker {
    /// Says what a kernel's line numbers and shared memory mean, before its first launch.
    fn annotate(&self, code: CodeId, notes: Notes);

    /// Says that the program has made an allocation, and must free it.
    fn allocated(&self, address: u64, kind: MemoryKind);

    /// Says that only these parts of an allocation may be used. They are in order.
    fn holds_variables(&self, address: u64, variables: Vec<Variable>);

    /// Says that an allocation stands for a heap of `bytes`, whose `malloc` and `free` the checker
    /// serves. A compare-and-swap on it asks for `expected` bytes with the alignment `new`, and gives
    /// their address or 0. An exchange frees the address that it writes.
    fn holds_heap(&self, address: u64, bytes: u64);

    /// Whether a copy or a fill may go on to use a range, as far as the checker knows.
    fn admits(&self, action: Action, address: u64) -> bool;

    /// Says that the program has tried to free what it may not.
    fn refused_release(&self, address: u64);

    /// Says that the program has asked to free an allocation. Queued work may still use it.
    fn released(&self, address: u64);

    /// Says that nothing may use an allocation any more, though the driver keeps it for now.
    fn expired(&self, address: u64);
}
