//! What the streams of a device share.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;

use cutover_core::backend::{BackendError, CodeId, EventId, Fault, VendorError};
use cutover_core::ir::simt::Status;

use crate::kernel::{Kernel, has_tag};
use crate::lane::{Lane, LaneKey};
use crate::memory::Memory;
use crate::{Result, Runtime};

// `CUresult`.
const OUT_OF_MEMORY: u32 = 2;
const DEINITIALIZED: u32 = 4;
const NOT_SUPPORTED: u32 = 801;
const UNKNOWN: u32 = 999;

/// How far an event may be from the one that it is timed against, before it takes that one's place.
const ANCHOR_NS: i64 = 1_000_000_000;

/// An error as it is kept, for whoever asks later.
pub fn lasting(error: BackendError) -> VendorError {
    let code = match error {
        BackendError::Vendor(error) => return error,
        BackendError::OutOfMemory => OUT_OF_MEMORY,
        BackendError::Exiting => DEINITIALIZED,
        BackendError::Unsupported(_) => NOT_SUPPORTED,
        _ => UNKNOWN,
    };
    VendorError { code, message: error.to_string() }
}

/// Whether the Driver API reference says of an error that all later work gets it too.
fn is_sticky(error: &BackendError) -> bool {
    matches!(error, BackendError::Vendor(VendorError { code: 214 | 220 | 226 | 700 | 702 | 710 | 714..=719, .. }))
}

pub struct Device<R: Runtime> {
    pub runtime: Arc<R>,
    pub memory: Memory,
    pub kernels: HashMap<CodeId, Arc<Kernel<R>>>,
    /// When each event that has not been released was reached, once that is known.
    pub times: HashMap<EventId, Option<u64>>,
    pub failure: Option<VendorError>,
    /// A recent event, and its time.
    anchor: Option<(Arc<R::Event>, u64)>,
    idle_lanes: BTreeMap<LaneKey, Lane<R>>,
    lanes_made: usize,
}

impl<R: Runtime> Device<R> {
    pub fn new(runtime: R) -> Self {
        Self {
            memory: Memory::new(&runtime),
            runtime: Arc::new(runtime),
            kernels: HashMap::new(),
            times: HashMap::new(),
            failure: None,
            anchor: None,
            idle_lanes: BTreeMap::new(),
            lanes_made: 0,
        }
    }

    /// Fails if the device has.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(BackendError::Vendor(failure)))
    }

    /// Takes an error for the device's failure, unless it has had one.
    pub fn fail(&mut self, error: BackendError) {
        self.failure.get_or_insert_with(|| lasting(error));
    }

    /// The same, if the error is of a kind that lasts.
    pub fn note(&mut self, error: &BackendError) {
        if is_sticky(error) {
            self.fail(error.clone());
        }
    }

    /// Whether it has no work, as far as has been seen.
    pub fn is_idle(&self) -> bool {
        self.idle_lanes.len() == self.lanes_made
    }

    /// The oldest idle lane of a kind, since the vendor gives its first streams a hardware queue each.
    pub fn lend_lane(&mut self, urgent: bool) -> Result<Lane<R>> {
        if let Some((_, lane)) = self.idle_lanes.extract_if((urgent, 0)..(urgent, usize::MAX), |_, _| true).next() {
            return Ok(lane);
        }
        let lane = Lane::new(&*self.runtime, &mut self.memory, (urgent, self.lanes_made))?;
        self.lanes_made += 1;
        Ok(lane)
    }

    pub fn take_back(&mut self, lane: Lane<R>) {
        if lane.is_empty() {
            lane.clear_status();
            self.idle_lanes.insert(lane.key, lane);
        } else {
            // The device has failed, and there is no telling whether it still uses the lane's events and buffers.
            mem::forget(lane);
        }
    }

    /// The latest time that is known.
    pub fn now(&self) -> u64 {
        self.anchor.as_ref().map_or(0, |&(_, time)| time)
    }

    /// Notes when an event was reached.
    pub fn stamp(&mut self, id: EventId, event: Arc<R::Event>) -> Result<()> {
        let Some(slot) = self.times.get_mut(&id) else { return Ok(()) };
        let Some((anchor, base)) = &self.anchor else {
            (*slot, self.anchor) = (Some(0), Some((event, 0)));
            return Ok(());
        };
        let elapsed = self.runtime.elapsed_ns(anchor, &event)?;
        let time = base.wrapping_add_signed(elapsed);
        *slot = Some(time);
        if elapsed.abs() > ANCHOR_NS {
            self.anchor = Some((event, time));
        }
        Ok(())
    }

    /// The fault that a kernel has reported.
    pub fn fault(&self, Status { tag, kind, line }: Status) -> Fault {
        let kernel = self.kernels.iter().find(|&(&code, _)| has_tag(code, tag));
        Fault { kind, kernel: kernel.map_or("(unloaded)", |(_, kernel)| &kernel.name).into(), line }
    }

    /// Gives back all that the program does not hold. The device is idle.
    pub fn release_own(&mut self) {
        self.anchor = None;
        mem::take(&mut self.idle_lanes).into_values().for_each(|lane| lane.release(&mut self.memory));
        self.memory.take_unused().free(&*self.runtime);
    }

    /// Gives everything back, and the runtime last. The device is idle.
    pub fn release_all(mut self) {
        self.release_own();
        drop(self.kernels);
        self.memory.release_all(&*self.runtime);
    }
}
