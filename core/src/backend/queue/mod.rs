//! Streams and events for a backend that runs its commands itself.
//!
//! The queue keeps the order; it has no threads. An executor is any thread that claims the first
//! work of some stream, runs it with no lock held, and reports the [`Outcome`]. Waits and events
//! need no executor.

mod signal;
mod streams;
#[cfg(test)]
mod tests;

use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

pub use signal::{Epoch, Signal};
use streams::{Entry, Streams};

use super::{BackendError, Command, EventId, Fault, Launch, StreamId, Transfer};
use crate::host::Host;
use crate::sync::{Guard, Mutex};

/// What an executor runs. `L` is the backend's own form of a launch.
pub enum Work<L> {
    Transfer(Transfer),
    Launch(L),
}

/// How far an executor got.
pub enum Outcome<L> {
    Done,
    Faulted(Fault),
    /// The rest of a launch, to go on with when the other streams have had their turn.
    Paused(L),
}

/// A place in a stream, reached when everything before it has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    stream: StreamId,
    position: u64,
}

/// The right to run a stream's first work.
#[derive(Debug)]
#[must_use = "the stream stands still until the claim is finished"]
pub struct Claim {
    stream: StreamId,
}

impl Claim {
    /// The stream that the work came from.
    pub fn stream(&self) -> StreamId {
        self.stream
    }
}

/// What stands between the present and a [`Mark`].
pub enum Obstacle<L> {
    /// Nothing: it is reached.
    None,
    /// Work that the caller has now claimed.
    Claimed(Claim, Work<L>),
    /// Work of this stream that another executor is running, or a gate.
    Running(StreamId),
}

/// The streams and events of one device. Methods named like those of
/// [`Backend`](super::Backend) do what it documents.
pub struct Queue<L> {
    host: Arc<dyn Host>,
    streams: Mutex<Streams<L>>,
    changes: Signal,
}

impl<L> Queue<L> {
    /// A queue with no streams.
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, streams: Mutex::new(Streams::new()), changes: Signal::default() }
    }

    fn lock(&self) -> Guard<'_, Streams<L>> {
        self.streams.lock(&*self.host)
    }

    pub fn create_stream(&self) -> StreamId {
        self.lock().create()
    }

    pub fn prefer(&self, stream: StreamId, urgency: u32) {
        self.lock().prefer(stream, urgency);
    }

    pub fn destroy_stream(&self, stream: StreamId) {
        self.lock().destroy(stream);
    }

    /// Queues a command. A launch first goes through `prepare`, with no lock held.
    pub fn submit(
        &self,
        stream: StreamId,
        command: Command,
        prepare: impl FnOnce(Launch) -> Result<L, BackendError>,
    ) -> Result<(), BackendError> {
        let entry = match command {
            Command::Transfer(transfer) => Entry::Ready(Work::Transfer(transfer)),
            Command::Launch(launch) => Entry::Ready(Work::Launch(prepare(launch)?)),
            Command::Wait(event) => self.mark_of(event).map_or(Entry::Over, Entry::Wait),
        };
        // Buffers run their owner's code when dropped, so that happens after the lock is let go.
        let _refused = self.lock().push(stream, entry, &*self.host);
        self.notify();
        Ok(())
    }

    pub fn cancel(&self, stream: StreamId) {
        let _dropped = self.lock().cancel(stream, &*self.host);
        self.notify();
    }

    pub fn is_idle(&self, stream: StreamId) -> bool {
        let streams = self.lock();
        streams.is_reached(streams.end(stream))
    }

    pub fn fault(&self, stream: StreamId) -> Option<Fault> {
        self.lock().fault(stream).cloned()
    }

    pub fn record(&self, stream: StreamId) -> EventId {
        self.lock().record(stream, &*self.host)
    }

    pub fn reached_at(&self, event: EventId) -> Option<u64> {
        self.lock().reached_at(event)
    }

    pub fn release_event(&self, event: EventId) {
        let was_gate = self.lock().release_event(event, &*self.host);
        if was_gate {
            self.notify();
        }
    }

    pub fn create_gate(&self) -> EventId {
        self.lock().create_gate()
    }

    /// The present end of a stream.
    pub fn end(&self, stream: StreamId) -> Mark {
        self.lock().end(stream)
    }

    /// Where an event was recorded, unless it has been released.
    pub fn mark_of(&self, event: EventId) -> Option<Mark> {
        self.lock().mark_of(event)
    }

    /// Whether any stream has work left, claimed or not.
    pub fn is_busy(&self) -> bool {
        self.lock().is_busy()
    }

    /// Whether there is work to claim.
    pub fn has_ready(&self) -> bool {
        self.lock().ready(|_| true).next().is_some()
    }

    /// Claims work that is `wanted`, from the most urgent stream, or the one that has waited longest.
    pub fn claim(&self, wanted: impl FnMut(&Work<L>) -> bool) -> Option<(Claim, Work<L>)> {
        let mut streams = self.lock();
        let stream = streams.next_ready(wanted)?;
        streams.claim(stream)
    }

    /// Claims only work that `mark` depends on. An executor that cannot pause must take no other:
    /// that could be a kernel that waits for the caller to return.
    pub fn claim_toward(&self, mark: Mark) -> Obstacle<L> {
        let mut streams = self.lock();
        let Some(stream) = streams.blocker(mark) else { return Obstacle::None };
        streams.claim(stream).map_or(Obstacle::Running(stream), |(claim, work)| Obstacle::Claimed(claim, work))
    }

    /// Ends a claim.
    pub fn finish(&self, claim: Claim, outcome: Outcome<L>) {
        let mut streams = self.lock();
        let (entry, _dropped) = match outcome {
            Outcome::Done => (Entry::Over, Vec::new()),
            Outcome::Faulted(fault) => (Entry::Over, streams.fail(claim.stream, fault)),
            Outcome::Paused(launch) if streams.fault(claim.stream).is_some() => {
                (Entry::Over, vec![Work::Launch(launch)])
            }
            Outcome::Paused(launch) => (Entry::Ready(Work::Launch(launch)), Vec::new()),
        };
        streams.replace(claim, entry, &*self.host);
        drop(streams);
        self.notify();
    }

    /// Gives the next stream its turn. Returns whether there was anything to run.
    pub fn run_next(&self, run: impl FnOnce(Work<L>) -> Outcome<L>) -> bool {
        self.claim(|_| true).map(|(claim, work)| self.finish(claim, run(work))).is_some()
    }

    /// The same, or else sleeps until there may be something.
    pub fn run_or_sleep(&self, run: impl FnOnce(Work<L>) -> Outcome<L>) {
        let seen = self.epoch();
        if !self.run_next(run) {
            self.sleep(seen);
        }
    }

    /// Gives all streams their turns until `mark` is reached, for an executor that pauses long
    /// launches. Sleeps while other executors hold all the work.
    pub fn run_until(&self, mark: Mark, mut run: impl FnMut(Work<L>) -> Outcome<L>) {
        loop {
            let seen = self.epoch();
            if self.lock().is_reached(mark) {
                return;
            }
            if !self.run_next(&mut run) {
                self.sleep(seen);
            }
        }
    }

    /// Changes whenever a command is submitted, a claim ends or a gate opens.
    pub fn epoch(&self) -> Epoch {
        self.changes.epoch()
    }

    /// Sleeps unless the epoch has moved on from `seen`. It may return early.
    pub fn sleep(&self, seen: Epoch) {
        self.changes.sleep(&*self.host, seen);
    }

    /// Moves the epoch on, so that sleepers look again.
    pub fn notify(&self) {
        self.changes.notify(&*self.host);
    }
}

/// Writes the methods of [`Backend`] that a [`Queue`] answers alone, given the field that holds it.
///
/// [`Backend`]: crate::backend::Backend
#[doc(hidden)]
#[macro_export]
macro_rules! delegate_to_queue {
    ($($field:ident).+) => {
        fn create_stream(&self) -> Result<$crate::backend::StreamId, $crate::backend::BackendError> {
            Ok(self.$($field).+.create_stream())
        }

        fn prefer(&self, stream: $crate::backend::StreamId, urgency: u32) {
            self.$($field).+.prefer(stream, urgency);
        }

        fn destroy_stream(&self, stream: $crate::backend::StreamId) {
            self.$($field).+.destroy_stream(stream);
        }

        fn is_idle(&self, stream: $crate::backend::StreamId) -> bool {
            self.$($field).+.is_idle(stream)
        }

        fn fault(&self, stream: $crate::backend::StreamId) -> Option<$crate::backend::Fault> {
            self.$($field).+.fault(stream)
        }

        fn record(
            &self,
            stream: $crate::backend::StreamId,
        ) -> Result<$crate::backend::EventId, $crate::backend::BackendError> {
            Ok(self.$($field).+.record(stream))
        }

        fn reached_at(&self, event: $crate::backend::EventId) -> Option<u64> {
            self.$($field).+.reached_at(event)
        }

        fn release_event(&self, event: $crate::backend::EventId) {
            self.$($field).+.release_event(event);
        }

        fn create_gate(&self) -> Result<$crate::backend::EventId, $crate::backend::BackendError> {
            Ok(self.$($field).+.create_gate())
        }
    };
}
