//! Events, each with a word of host memory where the device writes the time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cutover_core::backend::MemoryKind;
use cutover_gpu::Result;
use level_zero_sys::*;

use super::device::Device;
use super::memory::{Allocation, pointer};
use crate::api::{self, Handle, Owned, call, structure};

const BATCH_EVENTS: u32 = 64;
/// The device writes past the host's caches, so each time has a line of its own.
const SLOT_BYTES: u64 = 64;

/// Events come in pools, and neither is cheap to make. The fields are dropped in this order.
struct Batch {
    events: Vec<Owned<_ze_event_handle_t>>,
    _pool: Owned<_ze_event_pool_handle_t>,
    times: Allocation,
}

impl Batch {
    fn new(device: &Arc<Device>) -> Result<Self> {
        let (loader, context, mut only_device) = (device.loader, device.context.get(), device.handle.0);
        let times = Allocation::new(device, SLOT_BYTES * u64::from(BATCH_EVENTS), MemoryKind::Host)?;
        let description = structure!(
            ze_event_pool_desc_t,
            ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: BATCH_EVENTS,
        );
        // SAFETY: the descriptor is whole, and the pool outlives its events.
        let pool = unsafe {
            Owned::new(loader.zeEventPoolDestroy, |made| {
                call!(loader, zeEventPoolCreate(context, &description, 1, &mut only_device, made))
            })
        }?;
        let event = |index| {
            // These scopes make the device flush its caches at a signal, and drop them at a wait.
            let (signal, wait) = (ZE_EVENT_SCOPE_FLAG_HOST, ZE_EVENT_SCOPE_FLAG_HOST);
            let description = structure!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC, index, signal, wait);
            // SAFETY: the descriptor is whole, and the batch outlives each `Event`.
            unsafe {
                Owned::new(loader.zeEventDestroy, |made| call!(loader, zeEventCreate(pool.get(), &description, made)))
            }
        };
        Ok(Self { events: (0..BATCH_EVENTS).map(event).collect::<Result<_>>()?, _pool: pool, times })
    }
}

#[derive(Clone, Copy)]
struct Slot {
    handle: Handle<_ze_event_handle_t>,
    time: u64,
}

#[derive(Default)]
struct Stock {
    batches: Vec<Batch>,
    free: Vec<Slot>,
}

/// All the events of a device.
pub struct Events {
    stock: Mutex<Stock>,
    device: Arc<Device>,
}

impl Events {
    pub fn new(device: Arc<Device>) -> Arc<Self> {
        Arc::new(Self { stock: Mutex::default(), device })
    }

    /// An event that is not signalled.
    pub fn take(self: &Arc<Self>) -> Result<Event> {
        let mut stock = self.stock.lock().unwrap();
        if stock.free.is_empty() {
            let batch = Batch::new(&self.device)?;
            let times = (batch.times.address..).step_by(SLOT_BYTES as usize);
            stock
                .free
                .extend(batch.events.iter().zip(times).map(|(event, time)| Slot { handle: Handle(event.get()), time }));
            stock.batches.push(batch);
        }
        let slot = stock.free.pop().expect("a batch has events");
        // SAFETY: the event is live, and no command uses it.
        unsafe { call!(self.device.loader, zeEventHostReset(slot.handle.0)) }?;
        Ok(Event { slot, home: self.clone() })
    }
}

/// It must outlive the commands that signal it or wait for it.
pub struct Event {
    slot: Slot,
    home: Arc<Events>,
}

impl Event {
    pub fn handle(&self) -> ze_event_handle_t {
        self.slot.handle.0
    }

    /// Where the time is written before the event is signalled.
    pub fn time(&self) -> *mut u64 {
        pointer(self.slot.time).cast()
    }

    /// Waits at most so long, and returns whether it is signalled.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        // SAFETY: the event is live, and any number of threads may wait for one.
        match unsafe { self.home.device.loader.zeEventHostSynchronize(self.handle(), timeout.as_nanos() as u64) } {
            ZE_RESULT_NOT_READY => self.home.device.check_status().map(|()| false),
            result => api::check("zeEventHostSynchronize", result).map(|()| true),
        }
    }

    /// The nanoseconds until another event, once both are signalled.
    pub fn ns_until(&self, later: &Self) -> i64 {
        // SAFETY: the words are host memory of their batches, which the device has finished writing.
        let [from, to] = [self, later].map(|event| unsafe { event.time().read_volatile() });
        ns_between(from, to, self.home.device.timestamp_bits, self.home.device.ticks_per_second)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.home.stock.lock().unwrap().free.push(self.slot);
    }
}

/// The shorter way round a clock of so many bits. At 36, it wraps in about an hour.
fn ns_between(from: u64, to: u64, bits: u32, ticks_per_second: u64) -> i64 {
    let unused_bits = u64::BITS - bits.clamp(1, u64::BITS);
    let ticks = (to.wrapping_sub(from) << unused_bits).cast_signed() >> unused_bits;
    (i128::from(ticks) * 1_000_000_000 / i128::from(ticks_per_second.max(1))) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_runs_on_where_the_clock_wraps() {
        let last = (1 << 36) - 1;
        assert_eq!(ns_between(last - 91, 100, 36, 19_200_000), 10_000);
        assert_eq!(ns_between(100, last - 91, 36, 19_200_000), -10_000);
        assert_eq!(ns_between(0xff << 36, 192, 36, 19_200_000), 10_000);
        assert_eq!(ns_between(1, 1 << 40 | 1, 64, 1 << 30), 1_024_000_000_000);
    }
}
