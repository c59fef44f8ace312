//! One guest's driver: its memory and its launches. CUDA's rules are core's; this adds the guest's limits.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::sync::Arc;
use core::fmt;
use core::ops::ControlFlow;

use cutover_core::backend::Backend;
use cutover_core::driver::{
    self, Arguments, Config, ContextFlags, ContextHandle, FunctionHandle, PhysicalDevice, StreamHandle,
};
use cutover_core::vfs::Tree;

use crate::handle::Stamp;
use crate::host::AnyThread;
use crate::modules::{Compiled, Loaded};
use crate::{Error, ErrorKind, Function, Host, Limits, Module, Result};

/// Core makes a caller wait who is several times as far ahead, and only `poll` and `wait` may run kernels.
const MAX_UNFINISHED: usize = 1024;

/// `CU_LIMIT_PRINTF_FIFO_SIZE` and `CU_LIMIT_MALLOC_HEAP_SIZE`, each with the most that it is set to.
const BUFFERS: [(u32, u64); 2] = [(1, 1 << 20), (2, 8 << 20)];
/// Neither takes more of a small device than one part in so many.
const BUFFER_SHARE: u64 = 8;

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Blocks in the grid, by axis.
    pub grid: [u32; 3],
    /// Threads in a block, by axis.
    pub block: [u32; 3],
    /// Shared memory beyond the kernel's own: with that, 48 KiB at most.
    pub shared_bytes: u32,
}

impl Shape {
    /// One with no dynamic shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, shared_bytes: 0 }
    }

    /// The same, along one axis.
    pub fn linear(blocks: u32, threads: u32) -> Self {
        Self::new([blocks, 1, 1], [threads, 1, 1])
    }
}

/// How far the launches have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    /// Some are unfinished.
    Running,
    /// All have finished.
    Idle,
}

/// A CUDA device for one guest. Dropping it does as [`reset`](Self::reset) does.
///
/// Launches run in order. On the interpreter they run only inside [`poll`](Self::poll) and [`wait`](Self::wait), so
/// every other call takes a bounded time. From a launch until one of those has seen all launches end, the calls that
/// would have to wait for them fail with [`ErrorKind::Busy`]: loading, unloading, freeing and all copies.
///
/// After a fault every call fails with it, as in CUDA, until [`reset`](Self::reset).
pub struct Driver {
    pub(crate) core: Arc<driver::Driver>,
    pub(crate) limits: Limits,
    pub(crate) stamp: Stamp,
    pub(crate) modules: BTreeMap<Module, Loaded>,
    pub(crate) functions: BTreeMap<Function, Compiled>,
    /// What the modules count for together.
    pub(crate) held_bytes: u64,
    backend: Arc<dyn Backend>,
    allocations: BTreeSet<u64>,
    /// The launches since it was last seen to be idle.
    unfinished: usize,
}

impl Driver {
    /// A driver on an isolated interpreter of its own, whose kernels can reach nothing but its memory.
    #[cfg(feature = "interp")]
    pub fn isolated(host: Arc<dyn Host>, limits: Limits) -> Result<Self> {
        Self::new(Arc::new(cutover_interp::Interpreter::isolated(host.clone(), limits.memory_bytes)), host, limits)
    }

    /// A driver on any backend. Give each driver a backend of its own: a kernel can reach all of its backend's memory.
    ///
    /// It fails if the limits have `steps` and the backend cannot count them.
    pub fn new(backend: Arc<dyn Backend>, host: Arc<dyn Host>, limits: Limits) -> Result<Self> {
        limits.impose_on(&*backend).map_err(Error::of_backend)?;
        let mut devices = PhysicalDevice::all(core::slice::from_ref(&backend));
        for device in &mut devices {
            device.properties.memory_bytes = device.properties.memory_bytes.min(limits.memory_bytes);
        }
        let config =
            Config { image_limits: limits.of_image(0), kernel_limits: limits.of_kernel(), ..Config::default() };
        let driver = Self {
            core: driver::Driver::new(Arc::new(AnyThread(host)), &devices, config),
            limits,
            stamp: Stamp::new(),
            modules: BTreeMap::new(),
            functions: BTreeMap::new(),
            held_bytes: 0,
            backend,
            allocations: BTreeSet::new(),
            unfinished: 0,
        };
        driver.open_context().map_err(Error::of_driver)?;
        Ok(driver)
    }

    fn open_context(&self) -> driver::Result<()> {
        self.core.create_context(0, ContextFlags::empty())?;
        let share = self.core.device_properties(0)?.memory_bytes / BUFFER_SHARE;
        // On a device too small even for the least, the kernels that need one are refused instead.
        BUFFERS.into_iter().for_each(|(limit, most)| _ = self.core.set_limit(limit, most.min(share)));
        Ok(())
    }

    /// Allocates zeroed device memory, and gives its address.
    pub fn allocate(&mut self, bytes: u64) -> Result<u64> {
        self.require_handle()?;
        let address = self.core.allocate(bytes).map_err(Error::of_driver)?;
        self.allocations.insert(address);
        Ok(address)
    }

    /// Frees what [`allocate`](Self::allocate) gave.
    pub fn free(&mut self, address: u64) -> Result<()> {
        self.require_idle()?;
        if !self.allocations.remove(&address) {
            return Err(Error::new(ErrorKind::InvalidArgument, "no allocation starts at that address"));
        }
        self.core.free(address).map_err(Error::of_driver)
    }

    /// Copies bytes to the device. Here and in the next three calls, a range lies in one allocation or module.
    pub fn write(&mut self, to: u64, bytes: &[u8]) -> Result<()> {
        self.require_idle()?;
        self.core.write_bytes(to, bytes).map_err(Error::of_driver)
    }

    /// Copies bytes from the device.
    pub fn read(&mut self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.require_idle()?;
        self.core.read_bytes(from, bytes).map_err(Error::of_driver)
    }

    /// Copies bytes within the device. The ranges may overlap.
    pub fn copy(&mut self, to: u64, from: u64, bytes: u64) -> Result<()> {
        self.require_idle()?;
        self.core.copy_bytes(to, from, bytes).map_err(Error::of_driver)
    }

    /// Sets bytes to one value.
    pub fn fill(&mut self, to: u64, value: u8, bytes: u64) -> Result<()> {
        self.require_idle()?;
        self.core.fill_bytes(to, value, bytes).map_err(Error::of_driver)
    }

    /// Queues a kernel. Each argument has exactly the size of its parameter, and is little-endian.
    ///
    /// After 1,024 launches it fails with [`ErrorKind::Busy`], until they have been seen to end.
    pub fn launch(&mut self, function: Function, shape: Shape, arguments: &[&[u8]]) -> Result<()> {
        let Compiled { parameter_bytes } = self.functions.get(&function).ok_or_else(unknown_handle)?;
        if !arguments.iter().map(|argument| argument.len()).eq(parameter_bytes.iter().map(|&bytes| bytes.into())) {
            let message = format_args!("the kernel takes arguments of {parameter_bytes:?} bytes");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if self.unfinished == MAX_UNFINISHED {
            return Err(busy());
        }
        self.require_handle()?;
        let read = |index: usize, space: &mut [u8]| {
            space.copy_from_slice(arguments[index]);
            Ok(())
        };
        let (function, shape) = (
            FunctionHandle(self.stamp.apply(function.0)),
            driver::Shape::new(shape.grid, shape.block, shape.shared_bytes),
        );
        self.core.launch(function, shape, StreamHandle::NULL, Arguments::Separate(&read)).map_err(Error::of_driver)?;
        self.unfinished += 1;
        Ok(())
    }

    /// Runs the launches for about `steps` more. In between they are paused, unless the backend has threads.
    ///
    /// When they have finished, it passes what they printed to the host, and fails if one of them faulted.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use cutover_embed::{Driver, ErrorKind, Limits, Progress, Shape, StdHost};
    /// # let mut driver = Driver::isolated(Arc::new(StdHost), Limits::default())?;
    /// let module = driver.load(b".version 8.0 .target sm_86 .entry spin() { AGAIN: bra AGAIN; }")?;
    /// let spin = driver.function(module, "spin")?;
    /// driver.launch(spin, Shape::linear(1, 32), &[])?;
    /// assert_eq!(driver.poll(1000)?, Progress::Running);
    /// assert_eq!(driver.poll(1000)?, Progress::Running);
    ///
    /// driver.cancel()?;
    /// assert_eq!(driver.poll(1000).unwrap_err().kind(), ErrorKind::Cancelled);
    /// driver.reset()?;
    /// assert_eq!(driver.poll(1000)?, Progress::Idle);
    /// # Ok::<(), cutover_embed::Error>(())
    /// ```
    pub fn poll(&mut self, steps: u64) -> Result<Progress> {
        if self.backend.poll(steps) { Ok(Progress::Running) } else { self.wait().map(|()| Progress::Idle) }
    }

    /// As [`poll`](Self::poll), until the launches have finished.
    pub fn wait(&mut self) -> Result<()> {
        self.unfinished = 0;
        self.core.synchronize_context(ContextHandle::NULL).map_err(Error::of_driver)
    }

    /// Drops the launches that are unfinished. If there are any, that is a fault of the kind [`ErrorKind::Cancelled`].
    pub fn cancel(&mut self) -> Result<()> {
        if self.unfinished > 0 {
            self.core.cancel_work().map_err(Error::of_driver)?;
            // The fault is for the next call to tell.
            _ = self.wait();
        }
        Ok(())
    }

    /// Cancels the launches, frees all memory and modules, and clears a fault. A backend that cannot cancel is waited
    /// for.
    pub fn reset(&mut self) -> Result<()> {
        self.close_context().and_then(|()| self.open_context()).map_err(Error::of_driver)
    }

    fn close_context(&mut self) -> driver::Result<()> {
        _ = self.core.cancel_work();
        (self.modules, self.functions, self.held_bytes, self.allocations, self.unfinished) = Default::default();
        self.core.destroy_context(self.core.current_context())
    }

    /// Writes the tree of its objects, a line for each: devices, contexts, streams, allocations and modules.
    pub fn describe(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        let mut outcome = Ok(());
        let read = self.core.read("", u32::MAX, &mut |entry| {
            if !entry.path.is_empty() {
                outcome = writeln!(out, "{entry}");
            }
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        read.map_or(Err(fmt::Error), |()| outcome)
    }

    /// The driver behind it, for the export tables.
    #[doc(hidden)]
    pub fn core(&self) -> &Arc<driver::Driver> {
        &self.core
    }

    /// Fails unless the guest may have one more handle.
    pub(crate) fn require_handle(&self) -> Result<()> {
        let (held, limit) = (self.allocations.len() + self.modules.len() + self.functions.len(), self.limits.handles);
        if held + self.unfinished < limit as usize {
            return Ok(());
        }
        Err(Error::new(ErrorKind::OverLimit, format_args!("the limit of {limit} handles is reached")))
    }

    /// Fails if launches are unfinished, or one has faulted.
    pub(crate) fn require_idle(&self) -> Result<()> {
        if self.unfinished > 0 { Err(busy()) } else { self.core.memory_info().map(drop).map_err(Error::of_driver) }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        _ = self.close_context();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("limits", &self.limits).finish_non_exhaustive()
    }
}

fn busy() -> Error {
    Error::new(ErrorKind::Busy, "launches are unfinished: poll, wait or cancel first")
}

pub(crate) fn unknown_handle() -> Error {
    Error::of_driver(driver::Error::InvalidHandle)
}
