//! The vendor's part of a backend.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cutover_core::backend::{Access, BackendError, MemoryKind, Properties, Transfer, VirtualMemory};
use cutover_core::ir::simt;

/// What a runtime's calls return.
pub type Result<T> = std::result::Result<T, BackendError>;

/// One end of a copy of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pitched {
    /// The address of the first row.
    pub start: u64,
    /// The distance between rows. It is no less than their width, and has no upper limit.
    pub pitch: u64,
}

/// One run of a kernel, within the limits of its device and its function.
pub struct Dispatch<'a> {
    /// Blocks in the grid, by axis. An axis may have 2^32 threads or more.
    pub grid: [u32; 3],
    /// Threads in a block, by axis.
    pub block: [u32; 3],
    /// The block's whole shared memory.
    pub shared_bytes: u32,
    /// Whether all the blocks must be alive at once.
    pub cooperative: bool,
    /// Whether the program has pinned, registered or managed memory, to which a bus may not carry every atomic.
    pub reaches_remote_memory: bool,
    /// The whole parameter space. It does not outlive the call.
    pub params: &'a [u8],
    /// Copies the parameter space to pinned memory that lasts until the kernel has ended, and gives its address.
    pub pin_params: &'a mut dyn FnMut() -> Result<u64>,
}

/// One device of a vendor's runtime.
///
/// - **Threads.** Any thread may call, so a runtime with a current device sets it in each call. Calls that take a
///   stream are made under a lock, and must only queue work: they never wait for the device, but see
///   [`Self::would_wait`].
/// - **Addresses** are in memory from [`Self::allocate`], [`Self::register`] or [`Self::virtual_memory`], and never
///   pageable. A range may run across adjacent mappings. No size is zero, and the ends of a copy do not overlap.
/// - **Order.** A stream's work starts unasked, and runs in order. An event is reached when the work before it has
///   finished and what that wrote is visible to the host and to other streams. A stream is only ever made to wait for
///   an event that has been recorded, so streams can share the hardware's queues.
/// - **Handles** are given back by dropping them. That happens once no queued work uses them, a function before its
///   module, and all before the runtime. At exit they are forgotten, but see [`Self::is_checked_for_leaks`] and
///   [`Self::minds_leaks`].
/// - **Errors.** Lack of memory is [`BackendError::OutOfMemory`], a compiler's log is [`BackendError::Compile`], and
///   the vendor's other failures are [`BackendError::Vendor`]. The device has failed for good after any error of
///   [`Self::record`], [`Self::hold`], [`Self::is_reached`] or [`Self::wait`], and after one of any call whose code
///   is sticky in CUDA, such as 700 or 719.
///
/// # Safety
/// Host and managed memory must be valid for the host at the address that `allocate` gives, until it is freed.
/// The methods take addresses on trust, so only this package may call them.
pub unsafe trait Runtime: Send + Sync + 'static {
    /// An in-order queue that is ordered with no other. Few are made, and they are used again.
    type Stream: Send;
    /// A place in a stream. One is made for each use, so a runtime may want to keep those that are dropped.
    type Event: Send + Sync;
    /// Loaded code.
    type Module: Send + Sync;
    /// A kernel of a module.
    type Function: Send + Sync;

    /// Describes the device. `host_memory`, `value_waits` and `vendor_compiler` are set for it.
    fn properties(&self) -> Properties;

    /// What its kernels are rewritten for.
    fn hardware(&self) -> simt::Hardware;

    /// Whether a tool counts what is left at exit. Everything is then freed, even memory that a later exit handler
    /// might read, and the runtime is dropped.
    fn is_checked_for_leaks(&self) -> bool {
        false
    }

    /// Whether users would hear of the streams, events and staging buffers that are left at exit. An idle device then
    /// gives those back, but not what the program still holds.
    fn minds_leaks(&self) -> bool {
        false
    }

    /// Allocates memory with any contents, aligned to 256 bytes or more. Kernels can reach all of it through pointers.
    /// Host memory is coherent: a running kernel and the host see each other's stores at system scope.
    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64>;

    /// Frees memory. It may wait for the whole device, since it is put off until that is idle or memory runs short.
    fn free(&self, address: u64, kind: MemoryKind);

    /// Lets the device reach host memory at the host's own address. Two ranges may share a page.
    fn register(&self, _address: u64, _bytes: u64, _access: Access) -> Result<()> {
        Err(BackendError::Unsupported("registering host memory on this backend"))
    }

    /// Undoes [`Self::register`].
    fn unregister(&self, _address: u64) {}

    /// Its virtual memory management, if it has any.
    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        None
    }

    /// Counts the program's pinned, registered and managed allocations. Devices that reach each other's share one.
    fn remote_allocations(&self) -> Arc<AtomicUsize> {
        Arc::default()
    }

    /// Whether its calls for a transfer might wait for their stream. Each piece is then held until that is idle.
    fn would_wait(&self, _transfer: &Transfer) -> bool {
        false
    }

    /// Whether an address is in another GPU's memory, which only [`Self::copy`] reaches.
    fn is_foreign(&self, _address: u64) -> bool {
        false
    }

    /// Makes a stream. An `urgent` one should not share a hardware queue with those that are not: it also clears
    /// new memory and reads values while a kernel waits for the host.
    fn create_stream(&self, urgent: bool) -> Result<Self::Stream>;

    /// Queues a copy between any kinds of memory, two of the host's included.
    fn copy(&self, stream: &Self::Stream, to: u64, from: u64, bytes: u64) -> Result<()>;

    /// Queues a copy of two or more rows. Their `width` and `height` are under 2^31.
    fn copy_rows(&self, stream: &Self::Stream, to: Pitched, from: Pitched, width: u64, height: u64) -> Result<()>;

    /// Queues `count` copies of a pattern of 1, 2 or 4 bytes, at an address that is a multiple of that.
    fn fill(&self, stream: &Self::Stream, to: u64, pattern: &[u8], count: u64) -> Result<()>;

    /// Queues one atomic store of an aligned word of 4 or 8 bytes.
    fn store(&self, stream: &Self::Stream, to: u64, word: &[u8]) -> Result<()>;

    /// Queues a kernel.
    fn launch(&self, stream: &Self::Stream, function: &Self::Function, dispatch: Dispatch<'_>) -> Result<()>;

    /// Marks the present end of a stream.
    fn record(&self, stream: &Self::Stream) -> Result<Self::Event>;

    /// Holds a stream's later work until an event of another stream is reached.
    fn hold(&self, stream: &Self::Stream, event: &Self::Event) -> Result<()>;

    /// Whether an event has been reached. Asking again and again is enough for it to be.
    fn is_reached(&self, event: &Self::Event) -> Result<bool>;

    /// Waits for an event, with no lock held. It may return early.
    fn wait(&self, event: &Self::Event) -> Result<()>;

    /// The nanoseconds from one reached event to another of any stream, negative if `to` was first. Times are added
    /// up from short steps, so this may lose precision or wrap after some seconds.
    fn elapsed_ns(&self, from: &Self::Event, to: &Self::Event) -> Result<i64>;

    /// Compiles a kernel into what [`Self::load`] takes. No lock is held for this or the methods below.
    fn translate(&self, program: &simt::Program) -> Result<Vec<u8>>;

    /// Loads what [`Self::translate`] or `cutover compile` wrote.
    fn load(&self, bytes: &[u8]) -> Result<Self::Module>;

    /// Finds a kernel by its name in the PTX.
    fn function(&self, module: &Self::Module, name: &str, layout: simt::Layout) -> Result<Self::Function>;

    /// Does any compiling that blocks of one shape need. It comes before the shape's first launch, and may come again.
    fn specialise(&self, _function: &Self::Function, _block: [u32; 3]) -> Result<()> {
        Ok(())
    }

    /// The most threads in a block of a function, if that may be less than the device's.
    fn max_threads(&self, _function: &Self::Function) -> Option<u32> {
        None
    }

    /// How many blocks of a function one of the device's `processors` keeps alive at once. A runtime with
    /// cooperative launches must know.
    fn resident_blocks(&self, _function: &Self::Function, _threads: u32, _shared_bytes: u32) -> Option<u32> {
        None
    }
}
