//! A bug, as data. Its names and paths come from the program, and are not trusted.

use alloc::string::String;
use alloc::vec::Vec;

use crate::backend::MemoryKind;
use crate::ir::{Space, Trap};
use crate::ptx::Location;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    OutOfBounds,
    UseAfterFree,
    /// What is freed is not the start of a live allocation of that kind.
    BadFree,
    Misaligned,
    /// The sites are the read and then the use. A copy to the host is a read alone.
    Uninitialised,
    /// The sites are the later access and then the earlier.
    Race,
    /// The sites are a thread at the barrier, and one that went elsewhere.
    DivergentBarrier,
    /// The sites are the warp operation, and any use of what it took from a lane that was absent.
    BadWarpMask,
    /// The sites are a thread that waits, and the one that it waits for, where that is known.
    Deadlock,
    /// A kernel stopped before its end.
    Fault,
    /// A launch was refused, or a kernel cannot be compiled. It has no site.
    NotRun,
    /// It has no site.
    Leak,
    /// The program ended, and its last work went on for too long to be checked. It has no site.
    Unfinished,
}

/// One bug. Those of one kind at the same instructions are folded into the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: Kind,
    /// Mangled as in the PTX.
    pub kernel: Option<String>,
    pub sites: Vec<Site>,
    pub memory: Option<Memory>,
    /// The words of an error that it stands for.
    pub cause: Option<String>,
    /// How often it happened since it was last reported.
    pub count: u64,
}

impl Finding {
    /// One that nothing more is known of.
    pub fn new(kind: Kind) -> Self {
        Self { kind, kernel: None, sites: Vec::new(), memory: None, cause: None, count: 1 }
    }
}

/// The part of one thread, or of the host, in a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub action: Action,
    /// The block and the thread. A call of the host's has none.
    pub thread: Option<[[u32; 3]; 2]>,
    pub location: Option<Location>,
}

/// What a thread did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read {
        bytes: u64,
    },
    Write {
        bytes: u64,
    },
    Atomic {
        bytes: u64,
    },
    Free,
    Trap(Trap),
    /// It used an undefined value.
    Use(Use),
    Wait(Wait),
    /// It went on to the code after a barrier, without waiting there.
    SkipBarrier,
    /// It ran a warp operation with a mask that leaves it out.
    LeaveSelfOut {
        mask: u32,
    },
    /// It shuffled from a lane that took no part.
    ReadAbsentLane {
        lane: u32,
        mask: u32,
    },
}

/// What depended on an undefined value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Branch,
    Address,
    /// What was written to global memory.
    Result,
}

/// Where a thread waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Barrier,
    Warp {
        mask: u32,
    },
    /// In a loop that reads the same values again and again.
    Loop,
}

/// The memory that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memory {
    pub space: Space,
    pub address: u64,
    /// What holds the address, or else lies nearest to it.
    pub object: Option<Object>,
}

/// An allocation, a variable or a whole state space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub owner: Owner,
    pub start: u64,
    pub bytes: u64,
}

/// What an [`Object`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The program's allocations are numbered in order, from 1. One from `malloc` in a kernel has no kind.
    Allocation {
        number: u64,
        kind: Option<MemoryKind>,
        freed: bool,
    },
    /// Mangled as in the PTX.
    Variable(String),
    DynamicShared,
    /// All of a thread's local memory, or of a launch's parameters.
    Space,
    /// Memory that the driver allocated, such as a graph's.
    Driver,
}
