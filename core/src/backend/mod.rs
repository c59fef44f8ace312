//! The trait between CUDA's rules and a device.
//!
//! Core validates before it calls: ids are live, copies and fills lie inside allocations, launch
//! shapes fit the device, and nothing is freed while a queued copy or fill may use it. A kernel
//! may still use memory that its program has freed too early. A backend reports only what nobody
//! could foresee: lack of memory, a compiler's failure, a kernel's fault, a vendor's error.

mod properties;
pub mod queue;
mod transfer;
mod virtual_memory;

use alloc::string::String;
use alloc::vec::Vec;

pub use properties::{CodeLimits, Limits, Properties};
pub use transfer::{HostBuffer, HostSink, Inbox, Rows, Transfer};
pub use virtual_memory::{Access, PhysicalId, VirtualMemory};

use crate::check::Checker;
use crate::ir::{Kernel, Trap, Type, simt};

/// An ordered queue of commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub u64);

/// One place in one stream, reached when everything submitted before it has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(pub u64);

/// A compiled kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(pub u64);

/// Who can reach an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Kernels and commands.
    Device,
    /// The host too, at the same address.
    Host,
    /// The host too, at the same address and at any time. The backend may move it to whoever uses it.
    Managed,
}

/// One run of a kernel.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel.
    pub code: CodeId,
    /// Blocks in the grid, by axis.
    pub grid: [u32; 3],
    /// Threads in a block, by axis: 1,024 at most in all.
    pub block: [u32; 3],
    /// Shared memory beyond the kernel's own.
    pub dynamic_shared_bytes: u32,
    /// Whether a block may wait for any other, so that all must be alive at once. Otherwise it may
    /// wait only for earlier ones.
    pub cooperative: bool,
    /// The parameter space, hidden arguments included: [`Kernel::param_bytes`] long.
    pub params: Vec<u8>,
}

/// What only a backend can keep a guest to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// The most steps of one launch. After those it ends with [`FaultKind::OutOfSteps`].
    pub steps: u64,
    /// The most that the backend itself holds for all compiled kernels and unfinished launches.
    pub working_bytes: u64,
}

/// Work for a stream.
pub enum Command {
    /// Moves or sets bytes.
    Transfer(Transfer),
    /// Runs a kernel.
    Launch(Launch),
    /// Holds the stream until an event is reached.
    Wait(EventId),
}

impl From<Transfer> for Command {
    fn from(transfer: Transfer) -> Self {
        Self::Transfer(transfer)
    }
}

/// A failure that a vendor's runtime reported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct VendorError {
    /// The `CUresult` that is nearest in meaning.
    pub code: u32,
    /// The vendor's function, and its own name or words for the failure.
    pub message: String,
}

/// Why a kernel stopped early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultKind {
    #[error("illegal address")]
    IllegalAddress,
    #[error("misaligned address")]
    MisalignedAddress,
    #[error("deadlock: every thread waits for one that cannot come")]
    Deadlock,
    #[error("the launch has taken all the steps that it is allowed")]
    OutOfSteps,
    #[error("the launch was cancelled")]
    Cancelled,
    #[error("{0}")]
    Trap(Trap),
    /// The backend could not run the kernel at all.
    #[error("{0}")]
    Backend(String),
    #[error("{0}")]
    Vendor(VendorError),
}

/// A kernel's failure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("kernel {kernel}: {kind}")]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// The PTX line, where the backend knows it.
    pub line: Option<u32>,
}

impl Fault {
    /// The failure of a [`Transfer`].
    pub fn of_transfer(kind: FaultKind) -> Self {
        Self { kind, kernel: "(a copy or fill)".into(), line: None }
    }
}

/// Why a backend refused a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BackendError {
    #[error("out of memory")]
    OutOfMemory,
    #[error("this backend does not support {0}")]
    Unsupported(&'static str),
    /// It holds the compiler's log.
    #[error("compilation failed: {0}")]
    Compile(String),
    #[error("the process is exiting, and the backend's libraries are gone")]
    Exiting,
    #[error("{0}")]
    Vendor(VendorError),
}

/// A device: memory, ordered streams and kernels.
///
/// A fault stays with its stream. The stream then drops its copies, fills and launches, but for those
/// that a GPU has been handed already. Its events are still reached.
pub trait Backend: Send + Sync {
    /// Describes the device.
    fn properties(&self) -> Properties;

    /// Why the whole device has failed, if it has. All its work then counts as finished.
    fn failure(&self) -> Option<VendorError> {
        None
    }

    /// Holds all later kernels and launches to a quota.
    fn set_quota(&self, _quota: Quota) -> Result<(), BackendError> {
        Err(BackendError::Unsupported("a limit on steps"))
    }

    /// Allocates zeroed memory, aligned to 256 bytes or more.
    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64, BackendError>;

    /// Allocates zeroed device memory at addresses that are free, if [`Properties::allocates_at`] says that it can.
    fn allocate_at(&self, _address: u64, _bytes: u64) -> Result<(), BackendError> {
        Err(BackendError::Unsupported("allocating at a chosen address"))
    }

    /// Frees what [`Backend::allocate`] returned.
    fn free(&self, address: u64);

    /// Makes host memory an allocation, at its own address. It stays valid until it is unregistered.
    #[doc(hidden)]
    fn register(&self, _address: u64, _bytes: u64, _access: Access) -> Result<(), BackendError> {
        Err(BackendError::Unsupported("registering host memory on this backend"))
    }

    /// Undoes [`Backend::register`].
    #[doc(hidden)]
    fn unregister(&self, _address: u64) {}

    /// Its virtual memory management, if it has any.
    #[doc(hidden)]
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    /// Its part that looks for the program's bugs, if it has one.
    #[doc(hidden)]
    fn checker(&self) -> Option<&dyn Checker> {
        None
    }

    /// Makes a kernel ready to launch.
    fn compile(&self, kernel: &Kernel) -> Result<CodeId, BackendError>;

    /// Makes the kernels of a file that `cutover compile` wrote ready to launch, and gives an id for each, in order.
    /// Core has checked that the file is for this device and has them. Each id is released by itself.
    #[doc(hidden)]
    fn load(&self, _file: &[u8], _kernels: &[(&str, simt::Layout)]) -> Result<Vec<CodeId>, BackendError> {
        Err(BackendError::Unsupported("loading compiled code on this backend"))
    }

    /// Does any compiling that blocks of one shape need. Core calls this with no lock held before
    /// it first launches the shape, so that [`Backend::submit`] is always quick.
    fn specialise(&self, _code: CodeId, _block: [u32; 3]) -> Result<(), BackendError> {
        Ok(())
    }

    /// What a kernel can be launched with, if the backend has limits of its own for it.
    #[doc(hidden)]
    fn code_limits(&self, _code: CodeId) -> Option<CodeLimits> {
        None
    }

    /// How many blocks of a kernel one processor keeps alive at once, if the hardware limits that.
    #[doc(hidden)]
    fn resident_blocks(&self, _code: CodeId, _threads: u32, _dynamic_shared_bytes: u32) -> Option<u32> {
        None
    }

    /// The nanoseconds that a kernel's launches have run for, if the backend knows that at no cost. Any thread may ask
    /// at any time, even after the code has been released, and must not be kept waiting by a compilation.
    #[doc(hidden)]
    fn run_ns(&self, _code: CodeId) -> Option<u64> {
        None
    }

    /// Forgets a kernel.
    fn release_code(&self, code: CodeId);

    /// Makes a stream, which is ordered with no other.
    fn create_stream(&self) -> Result<StreamId, BackendError>;

    /// Hints that a stream's work should start before that of less urgent ones. The default is 0.
    fn prefer(&self, _stream: StreamId, _urgency: u32) {}

    /// Forgets a stream that has no work left. Its events stay valid.
    fn destroy_stream(&self, stream: StreamId);

    /// Queues a command and returns without waiting for it.
    fn submit(&self, stream: StreamId, command: Command) -> Result<(), BackendError>;

    /// Gives a stream that has work left the fault [`FaultKind::Cancelled`], so that it is soon idle.
    fn cancel(&self, _stream: StreamId) -> Result<(), BackendError> {
        Err(BackendError::Unsupported("cancelling a launch on this backend"))
    }

    /// Whether the stream has finished all its work.
    fn is_idle(&self, stream: StreamId) -> bool;

    /// Waits for the work submitted so far. The calling thread may run it.
    fn synchronize(&self, stream: StreamId);

    /// The stream's fault, if it has had one.
    fn fault(&self, stream: StreamId) -> Option<Fault>;

    /// Marks the present end of a stream.
    fn record(&self, stream: StreamId) -> Result<EventId, BackendError>;

    /// When the event was reached, in nanoseconds, or `None` if it has not been.
    fn reached_at(&self, event: EventId) -> Option<u64>;

    /// Waits for an event. The calling thread may run the work before it.
    fn wait(&self, event: EventId);

    /// Forgets an event. Commands that already wait for it still do.
    fn release_event(&self, event: EventId);

    /// Makes an event that is in no stream, and is reached when it is released.
    #[doc(hidden)]
    fn create_gate(&self) -> Result<EventId, BackendError> {
        Err(BackendError::Unsupported("holding a stream for the host"))
    }

    /// Reads an aligned 32-bit or 64-bit word of an allocation atomically, in no stream's order.
    #[doc(hidden)]
    fn peek(&self, _address: u64, _ty: Type) -> Option<u64> {
        None
    }

    /// Runs queued work for about `steps` instructions, where no thread does so unasked. Returns
    /// whether work is left.
    fn poll(&self, steps: u64) -> bool;
}
