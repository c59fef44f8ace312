//! A backend's objects, given back when they are dropped.
//!
//! Sharing one through an `Arc` keeps its id live for a thread that waits outside the driver's lock.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering;

use super::device::Device;
use super::errand::{Errand, Errands};
use super::{Error, Result};
use crate::backend::{CodeId, CodeLimits, Command, EventId, Fault, FaultKind, MemoryKind, StreamId, Transfer};
use crate::check::Checker;
use crate::ir::{self, simt};

/// A backend's stream. It must be idle when it is dropped.
pub(super) struct Queue {
    pub device: Arc<Device>,
    id: StreamId,
    errands: Arc<Errands>,
}

impl Queue {
    pub fn new(device: &Arc<Device>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { id: device.backend.create_stream()?, device: device.clone(), errands: Arc::default() }))
    }

    pub fn submit(&self, command: Command) -> Result<()> {
        Ok(self.device.backend.submit(self.id, command)?)
    }

    /// Runs transfers in a queue of their own, which waits for no stream and has had no fault.
    pub fn run(device: &Arc<Device>, transfers: impl IntoIterator<Item = Transfer>) -> Result<()> {
        let queue = Self::new(device)?;
        let submitted = transfers.into_iter().try_for_each(|transfer| queue.submit(transfer.into()));
        queue.synchronize();
        let fault = queue.fault().map(|fault| fault.kind).or_else(|| device.backend.failure().map(FaultKind::Vendor));
        fault.map_or(submitted, |fault| Err(Error::Fault(fault)))
    }

    pub fn is_idle(&self) -> bool {
        self.device.backend.is_idle(self.id)
    }

    pub fn synchronize(&self) {
        self.device.backend.synchronize(self.id);
    }

    pub fn cancel(&self) -> Result<()> {
        Ok(self.device.backend.cancel(self.id)?)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.device.backend.fault(self.id)
    }

    pub fn mark(&self) -> Result<Marker> {
        Ok(Marker { id: self.device.backend.record(self.id)?, device: self.device.clone() })
    }

    pub fn prefer(&self, urgency: u32) {
        self.device.backend.prefer(self.id, urgency);
    }

    /// Holds later work until `marker`, which is of the same backend, is reached.
    pub fn wait_for(&self, marker: &Marker) -> Result<()> {
        self.submit(Command::Wait(marker.id))
    }

    /// Holds later work until a marker of any device is reached.
    pub fn wait_for_any(&self, marker: &Arc<Marker>) -> Result<()> {
        if self.device.can_reach(marker.device.ordinal()) {
            return self.wait_for(marker);
        }
        let marker = marker.clone();
        self.run_on_host(move || marker.wait())
    }

    /// Runs `task` on another thread after the work so far, and holds later work until it has returned.
    pub fn run_on_host(&self, task: impl FnOnce() + Send + 'static) -> Result<()> {
        let start = self.mark()?;
        let gate = Marker { id: self.device.backend.create_gate()?, device: self.device.clone() };
        self.submit(Command::Wait(gate.id))?;
        self.errands.add(Errand { start, task: Box::new(task), gate }, &self.device.host)
    }

    /// Holds later work until what is in `other` now has finished.
    pub fn follow(&self, other: &Self) -> Result<()> {
        if other.is_idle() { Ok(()) } else { self.wait_for(&other.mark()?) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.device.backend.destroy_stream(self.id);
    }
}

/// A place in a queue.
pub(super) struct Marker {
    device: Arc<Device>,
    id: EventId,
}

impl Marker {
    pub fn reached_at(&self) -> Option<u64> {
        self.device.backend.reached_at(self.id)
    }

    pub fn wait(&self) {
        self.device.backend.wait(self.id);
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        self.device.backend.release_event(self.id);
    }
}

/// Bytes that count against a device's total.
pub(super) struct Charge {
    pub device: Arc<Device>,
    pub bytes: u64,
}

impl Charge {
    pub fn new(device: &Arc<Device>, bytes: u64) -> Result<Self> {
        let reserve = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= device.usable_bytes());
        let allocated = &device.allocated_bytes;
        allocated.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).map_err(|_| Error::OutOfMemory)?;
        Ok(Self { device: device.clone(), bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.device.allocated_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// Memory, counted against its device's total. No queued work may use it when it is dropped.
pub(super) struct Block {
    pub device: Arc<Device>,
    pub address: u64,
    pub bytes: u64,
    _charge: Charge,
}

impl Block {
    pub fn new(device: &Arc<Device>, bytes: u64, kind: MemoryKind) -> Result<Self> {
        let charge = Charge::new(device, bytes)?;
        Ok(Self { device: device.clone(), address: device.backend.allocate(bytes, kind)?, bytes, _charge: charge })
    }

    /// Calls `tell` with the block's address, if its backend checks.
    pub fn tell_checker(&self, tell: impl FnOnce(&dyn Checker, u64)) {
        if let Some(checker) = self.device.backend.checker() {
            tell(checker, self.address);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.device.backend.free(self.address);
    }
}

/// A compiled kernel. No queued launch may use it when it is dropped.
pub(super) struct Code {
    device: Arc<Device>,
    pub id: CodeId,
}

impl Code {
    pub fn new(device: &Arc<Device>, kernel: &ir::Kernel) -> Result<Self> {
        Ok(Self { id: device.backend.compile(kernel)?, device: device.clone() })
    }

    /// The kernels of a file that was compiled ahead of time.
    pub fn load(device: &Arc<Device>, file: &[u8], kernels: &[(&str, simt::Layout)]) -> Result<Vec<Self>> {
        Ok(device.backend.load(file, kernels)?.into_iter().map(|id| Self { id, device: device.clone() }).collect())
    }

    pub fn specialise(&self, block: [u32; 3]) -> Result<()> {
        Ok(self.device.backend.specialise(self.id, block)?)
    }

    pub fn limits(&self) -> Option<CodeLimits> {
        self.device.backend.code_limits(self.id)
    }

    pub fn resident_blocks(&self, threads: u32, dynamic_shared_bytes: u32) -> Option<u32> {
        self.device.backend.resident_blocks(self.id, threads, dynamic_shared_bytes)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        self.device.backend.release_code(self.id);
    }
}
