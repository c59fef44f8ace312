//! A lane: one of the vendor's streams, and the work that it has been handed.
//!
//! A stream borrows a lane only while it has work on the device. So the vendor has no more streams than are busy at
//! once, and those are the least likely to share a hardware queue.
//!
//! Work is handed over in batches, each of which ends with an event. That is all that the backend learns of progress.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, slice};

use cutover_core::backend::EventId;
use cutover_core::ir::simt::Status;

use crate::memory::{Memory, Staging, pointer};
use crate::{Result, Runtime};

/// A call of the runtime has a weight of one, and so have this many staged bytes.
const BYTES_PER_WEIGHT: u64 = 8 << 10;
/// And so have this many bytes of a kernel's parameters, which a vendor keeps in a small ring.
const PARAM_BYTES_PER_WEIGHT: u64 = 512;
const BATCH_WEIGHT: u64 = 128;
/// The most that a lane holds. It is far less than a vendor's queue, which would block its caller when full.
const LANE_WEIGHT: u64 = 4 * BATCH_WEIGHT;

/// A part of a download, which is in a staging buffer once its batch has finished.
pub struct Parcel {
    pub address: u64,
    pub offsets: Range<u64>,
}

/// Some work, and what must outlive it.
pub struct Batch<R: Runtime> {
    weight: u64,
    pub staging: Vec<Staging>,
    awaited: Vec<Arc<R::Event>>,
    /// Each of these two ends its batch.
    pub parcel: Option<Parcel>,
    pub recorded: Option<EventId>,
}

impl<R: Runtime> Default for Batch<R> {
    fn default() -> Self {
        Self { weight: 0, staging: Vec::new(), awaited: Vec::new(), parcel: None, recorded: None }
    }
}

/// A batch that has ended.
pub struct Sealed<R: Runtime> {
    pub batch: Batch<R>,
    pub event: Arc<R::Event>,
    /// How many of the stream's commands have finished when it has.
    pub position: u64,
}

/// Whether a lane is urgent, and how many were made before it.
pub type LaneKey = (bool, usize);

pub struct Lane<R: Runtime> {
    pub key: LaneKey,
    sealed: VecDeque<Sealed<R>>,
    sealed_weight: u64,
    open: Batch<R>,
    /// Holds the word in which its kernels report a fault.
    status: Staging,
    stream: R::Stream,
}

impl<R: Runtime> Lane<R> {
    pub fn new(runtime: &R, memory: &mut Memory, key: LaneKey) -> Result<Self> {
        let (stream, status) = (runtime.create_stream(key.0)?, memory.stage(runtime, size_of::<u64>() as u64)?);
        let lane = Self { key, sealed: VecDeque::new(), sealed_weight: 0, open: Batch::default(), status, stream };
        lane.clear_status();
        Ok(lane)
    }

    pub fn release(self, memory: &mut Memory) {
        memory.recycle(self.status);
    }

    fn status_word(&self) -> &AtomicU64 {
        // SAFETY: the buffer is aligned host memory that the lane owns, and kernels use the word atomically.
        unsafe { AtomicU64::from_ptr(pointer(self.status.address)) }
    }

    pub fn status(&self) -> Option<Status> {
        Status::decode(self.status_word().load(Ordering::Acquire))
    }

    pub fn clear_status(&self) {
        self.status_word().store(0, Ordering::Release);
    }

    pub fn is_empty(&self) -> bool {
        self.sealed.is_empty() && !self.has_open_work()
    }

    pub fn is_full(&self) -> bool {
        self.sealed_weight >= LANE_WEIGHT
    }

    pub fn has_open_work(&self) -> bool {
        self.open.weight > 0
    }

    /// Whether the open batch must end before more is added.
    pub fn must_seal(&self) -> bool {
        self.open.weight >= BATCH_WEIGHT || self.open.parcel.is_some() || self.open.recorded.is_some()
    }

    /// Ends the open batch.
    pub fn seal(&mut self, runtime: &R, position: u64) -> Result<()> {
        let event = Arc::new(runtime.record(&self.stream)?);
        self.sealed_weight += self.open.weight;
        self.sealed.push_back(Sealed { batch: mem::take(&mut self.open), event, position });
        Ok(())
    }

    /// The event of the first batch that reaches a position, or else of the last.
    pub fn event_for(&self, position: u64) -> Option<&Arc<R::Event>> {
        let index = self.sealed.partition_point(|sealed| sealed.position < position);
        self.sealed.get(index).or(self.sealed.back()).map(|sealed| &sealed.event)
    }

    /// Takes the first batch, if it has finished.
    pub fn take_finished(&mut self, runtime: &R) -> Result<Option<Sealed<R>>> {
        let Some(first) = self.sealed.front() else { return Ok(None) };
        if !runtime.is_reached(&first.event)? {
            return Ok(None);
        }
        self.sealed_weight -= first.batch.weight;
        Ok(self.sealed.pop_front())
    }

    pub fn port<'a>(&'a mut self, runtime: &'a R, memory: &'a mut Memory) -> Port<'a, R> {
        let status_address = self.status.address;
        Port { runtime, memory, stream: &self.stream, batch: &mut self.open, status_address }
    }
}

/// Where work is added to a lane's open batch.
pub struct Port<'a, R: Runtime> {
    pub runtime: &'a R,
    pub status_address: u64,
    pub batch: &'a mut Batch<R>,
    stream: &'a R::Stream,
    pub memory: &'a mut Memory,
}

impl<'a, R: Runtime> Port<'a, R> {
    /// The vendor's stream, for one more call.
    pub fn stream(&mut self) -> &'a R::Stream {
        self.batch.weight += 1;
        self.stream
    }

    /// The same, for a kernel with a parameter space of some size.
    pub fn stream_for_launch(&mut self, param_bytes: u64) -> &'a R::Stream {
        self.batch.weight += param_bytes / PARAM_BYTES_PER_WEIGHT;
        self.stream()
    }

    /// The address of a staging buffer that lasts as long as the batch.
    pub fn stage(&mut self, bytes: u64) -> Result<u64> {
        let staging = self.memory.stage(self.runtime, bytes)?;
        let address = staging.address;
        self.batch.weight += bytes.div_ceil(BYTES_PER_WEIGHT);
        self.batch.staging.push(staging);
        Ok(address)
    }

    /// The same, once `write` has filled it.
    pub fn stage_with(&mut self, bytes: u64, write: impl FnOnce(&mut [u8])) -> Result<u64> {
        let address = self.stage(bytes)?;
        // SAFETY: the buffer is host memory of that size or more, and no queued work knows of it yet.
        write(unsafe { slice::from_raw_parts_mut(pointer(address), bytes as usize) });
        Ok(address)
    }

    /// Holds later work until an event of another lane is reached.
    pub fn hold(&mut self, event: Arc<R::Event>) -> Result<()> {
        self.runtime.hold(self.stream(), &event)?;
        self.batch.awaited.push(event);
        Ok(())
    }

    /// Makes the end of the batch an event of the backend's.
    pub fn record(&mut self, event: EventId) {
        self.batch.weight += 1;
        self.batch.recorded = Some(event);
    }
}
