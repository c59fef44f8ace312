//! Starting a kernel, and running its work-groups in turn.

use std::ffi::OsStr;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Chip, Error, Memory};

/// `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[allow(missing_docs, reason = "the fields are those of the HSA specification")]
pub struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    pub reserved0: u16,
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub reserved2: u64,
    pub completion_signal: u64,
}

/// A packet, and what the command processor adds to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    /// The packet's contents.
    pub packet: Packet,
    /// Where the packet lies. Kernels read it there, so it must stay until the dispatch is over.
    pub packet_address: u64,
    /// Where the queue's `amd_queue_t` lies.
    pub queue_address: u64,
    /// The packet's index in its queue.
    pub dispatch_id: u64,
    /// Whether all the work-groups must be alive at once.
    pub cooperative: bool,
}

/// How a slice of a dispatch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every wave has ended.
    Done,
    /// There is more to do.
    Running,
    /// There is more to do, but every wave that ran went to sleep: it waits for the clock, the host or another queue.
    Sleeping,
}

/// A chip, with the instructions decoded so far. Threads may share it, and code may be unloaded without telling it.
pub struct Emulator {
    _comgr: libloading::Library,
    chip: Chip,
}

impl Emulator {
    /// Opens the comgr library `comgr`, of version 2 or 3, whose disassembler decodes the instructions.
    ///
    /// # Safety
    ///
    /// `comgr` must name AMD's `libamd_comgr`.
    pub unsafe fn new(chip: Chip, comgr: impl AsRef<OsStr>) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the library.
        let comgr = unsafe { libloading::Library::new(comgr) }.map_err(|error| Error::Comgr(error.to_string()))?;
        Ok(Self { _comgr: comgr, chip })
    }

    /// Reads the kernel's descriptor, and checks the launch against it. No instruction runs yet.
    pub fn start(&self, _launch: &Launch, _memory: &dyn Memory) -> Result<Dispatch, Error> {
        Err(Error::InvalidDispatch(format!("no instruction of {} is implemented", self.chip.name())))
    }
}

/// A kernel that has been started. It can move between threads, and dropping it kills its waves.
pub struct Dispatch(std::convert::Infallible);

impl Dispatch {
    /// Runs a slice of about `instructions` instructions of waves; each takes some tens of nanoseconds.
    pub fn run(&mut self, _memory: &dyn Memory, _instructions: u64) -> Result<Progress, Error> {
        match self.0 {}
    }
}
