//! How much each kernel has been used.
//!
//! A backend that runs kernels itself also times them. On any other, a launch is timed by a marker on
//! each side of it. That is slow, so it is done only while the user asks.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use super::device::Device;
use super::owned::{Marker, Queue};
use crate::backend::CodeId;
use crate::host::Host;
use crate::sync::{AtomicU64, Mutex};

/// One kernel's figures, in all contexts. It owns nothing of a backend's, so a reader may keep it.
#[derive(Default)]
pub(super) struct Usage {
    launches: AtomicU64,
    compile_ns: AtomicU64,
    /// Each time that it was compiled, with the index of the device.
    codes: Mutex<Vec<(usize, CodeId)>>,
    laps: AtomicU64,
    lap_ns: AtomicU64,
}

impl Usage {
    /// The driver's lock is held, which saves an atomic sum.
    pub fn count_launch(&self) {
        self.launches.store(self.launches() + 1, Relaxed);
    }

    pub fn launches(&self) -> u64 {
        self.launches.load(Relaxed)
    }

    /// Counts the time that `compile` takes.
    pub fn compiling<T>(&self, host: &dyn Host, compile: impl FnOnce() -> T) -> T {
        let start = host.now_ns();
        let outcome = compile();
        self.compile_ns.fetch_add(host.now_ns() - start, Relaxed);
        outcome
    }

    pub fn compile_ns(&self) -> u64 {
        self.compile_ns.load(Relaxed)
    }

    pub fn add_code(&self, device: &Device, code: CodeId) {
        let mut codes = self.codes.lock(&*device.host);
        // Code that was compiled ahead of time is the same for every stack size.
        if !codes.contains(&(device.index, code)) {
            codes.push((device.index, code));
        }
    }

    /// How many launches have been timed by markers.
    pub fn laps(&self) -> u64 {
        self.laps.load(Relaxed)
    }

    /// How long it has run, or `None` if it has been launched and nobody was timing.
    pub fn run_ns(&self, devices: &[Arc<Device>], host: &dyn Host) -> Option<u64> {
        let codes = self.codes.lock(host).clone();
        let by_backends = codes.into_iter().filter_map(|(device, code)| devices[device].backend.run_ns(code));
        let by_markers = (self.laps() > 0 || self.launches() == 0).then(|| self.lap_ns.load(Relaxed));
        by_backends.chain(by_markers).reduce(u64::saturating_add)
    }
}

struct Lap {
    usage: Arc<Usage>,
    start: Marker,
    end: Marker,
}

/// A stream's timed launches that have not been seen to end, the oldest first.
#[derive(Default)]
pub(super) struct Laps(VecDeque<Lap>);

impl Laps {
    /// Marks the place before a launch, if the device's launches are timed. One that cannot be marked runs untimed.
    pub fn start(queue: &Queue) -> Option<Marker> {
        queue.device.times_launches.load(Relaxed).then(|| queue.mark().ok())?
    }

    /// Marks the place after it.
    #[cold]
    pub fn finish(&mut self, queue: &Queue, start: Marker, usage: Arc<Usage>) {
        self.0.extend(queue.mark().map(|end| Lap { usage, start, end }));
        self.collect();
    }

    /// Adds those that have ended to their kernels' figures.
    pub fn collect(&mut self) {
        while let Some(Lap { usage, start, end }) = self.0.front()
            && let Some((end, start)) = end.reached_at().zip(start.reached_at())
        {
            usage.lap_ns.fetch_add(end.wrapping_sub(start).cast_signed().max(0).cast_unsigned(), Relaxed);
            usage.laps.fetch_add(1, Relaxed);
            self.0.pop_front();
        }
    }
}
