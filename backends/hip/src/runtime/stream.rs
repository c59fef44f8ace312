//! Streams and events.

use std::thread;
use std::time::{Duration, Instant};

use cutover_gpu::Result;

use super::device::Device;
use crate::api::{self, Status};
use crate::library::{Hip, call};

/// A wait polls without sleeping for this long, as most end sooner than a sleep could.
const SPIN: Duration = Duration::from_micros(200);
/// After that it sleeps for this share of the time that it has waited, up to a limit.
const NAP_SHARE: u32 = 32;
const LONGEST_NAP: Duration = Duration::from_millis(1);

pub struct Stream {
    pub(super) device: Device,
    raw: api::Stream,
}

impl Stream {
    pub(super) fn new(device: Device, urgent: bool) -> Result<Self> {
        let (mut raw, mut least, mut greatest) = (api::Stream::NULL, 0, 0);
        // SAFETY: all three places are writable.
        device.enter(|hip| unsafe {
            call!(hip, hipDeviceGetStreamPriorityRange(&mut least, &mut greatest))?;
            // Each priority has hardware queues of its own.
            let priority = if urgent { greatest } else { 0 };
            call!(hip, hipStreamCreateWithPriority(&mut raw, api::STREAM_NON_BLOCKING, priority))
        })?;
        Ok(Self { device, raw })
    }

    /// Has `command` queue something.
    pub(super) fn queue(&self, command: impl FnOnce(&Hip, api::Stream) -> Result<()>) -> Result<()> {
        self.device.enter(|hip| command(hip, self.raw))
    }

    pub(super) fn record(&self) -> Result<Event> {
        // SAFETY: the stream is live, and so is the event once it is made.
        self.device.enter(|hip| unsafe {
            let mut raw = api::Event::NULL;
            call!(hip, hipEventCreateWithFlags(&mut raw, 0))?;
            let event = Event { device: self.device, raw };
            call!(hip, hipEventRecord(raw, self.raw)).map(|()| event)
        })
    }

    pub(super) fn hold(&self, event: &Event) -> Result<()> {
        // SAFETY: both are live.
        self.queue(|hip, stream| unsafe { call!(hip, hipStreamWaitEvent(stream, event.raw, 0)) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle after this.
        let _ = self.device.enter(|hip| unsafe { call!(hip, hipStreamDestroy(self.raw)) });
    }
}

/// An event that has been recorded. HIP counts any other as reached.
pub struct Event {
    device: Device,
    raw: api::Event,
}

impl Event {
    pub(super) fn is_reached(&self) -> Result<bool> {
        let mut reached = true;
        // SAFETY: the event is live.
        let query = |api: &api::Api| match unsafe { (api.hipEventQuery)(self.raw) } {
            Status::NOT_READY => {
                reached = false;
                Status::SUCCESS
            }
            status => status,
        };
        self.device.enter(|hip| hip.check("hipEventQuery", query))?;
        Ok(reached)
    }

    /// Polls, since a fault would not end HIP's own wait.
    pub(super) fn wait(&self) -> Result<()> {
        let started = Instant::now();
        while !self.is_reached()? {
            match started.elapsed() {
                waited if waited < SPIN => thread::yield_now(),
                waited => thread::sleep(LONGEST_NAP.min(waited / NAP_SHARE)),
            }
        }
        Ok(())
    }

    pub(super) fn ns_until(&self, other: &Self) -> Result<i64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are live, and `milliseconds` is writable.
        self.device.enter(|hip| unsafe { call!(hip, hipEventElapsedTime(&mut milliseconds, self.raw, other.raw)) })?;
        Ok((f64::from(milliseconds) * 1e6).round() as i64)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: nothing uses the handle after this.
        let _ = self.device.enter(|hip| unsafe { call!(hip, hipEventDestroy(self.raw)) });
    }
}
