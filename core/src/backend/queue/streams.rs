//! What is queued, what is running and what has been reached. No locking and no waiting.
//!
//! After every change the first entry of a stream is work, or a wait that is not over.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::mem;

use hashbrown::HashMap;

use super::{Claim, Mark, Work};
use crate::backend::{EventId, Fault, FaultKind, StreamId};
use crate::host::Host;

pub(super) enum Entry<L> {
    Ready(Work<L>),
    /// Work that an executor holds.
    Claimed,
    /// Work that has finished, or that a fault has dropped.
    Over,
    Wait(Mark),
    Record(EventId),
}

impl<L> Entry<L> {
    /// Takes out work that is ready, and leaves `instead`.
    fn take_work(&mut self, instead: Self) -> Option<Work<L>> {
        match mem::replace(self, instead) {
            Self::Ready(work) => Some(work),
            other => {
                *self = other;
                None
            }
        }
    }
}

struct Stream<L> {
    entries: VecDeque<Entry<L>>,
    /// How many entries have left the queue.
    passed: u64,
    fault: Option<Fault>,
    urgency: u32,
    /// Whether its first work has had a turn. That is no longer urgent: it may be waiting for a lesser stream.
    is_paused: bool,
}

struct Event {
    mark: Mark,
    reached_at: Option<u64>,
    is_gate: bool,
}

pub(super) struct Streams<L> {
    streams: HashMap<StreamId, Stream<L>>,
    events: HashMap<EventId, Event>,
    /// The streams that have entries, the one served longest ago first.
    busy: VecDeque<StreamId>,
    /// Ids are never reused, so a mark in a destroyed stream stays reached.
    last_id: u64,
}

impl<L> Streams<L> {
    pub(super) fn new() -> Self {
        Self { streams: HashMap::new(), events: HashMap::new(), busy: VecDeque::new(), last_id: 0 }
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn create(&mut self) -> StreamId {
        let id = StreamId(self.new_id());
        self.streams
            .insert(id, Stream { entries: VecDeque::new(), passed: 0, fault: None, urgency: 0, is_paused: false });
        id
    }

    pub(super) fn prefer(&mut self, id: StreamId, urgency: u32) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.urgency = urgency;
        }
    }

    pub(super) fn destroy(&mut self, id: StreamId) {
        self.streams.remove(&id);
        self.busy.retain(|&busy| busy != id);
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub(super) fn fault(&self, id: StreamId) -> Option<&Fault> {
        self.streams.get(&id)?.fault.as_ref()
    }

    pub(super) fn end(&self, id: StreamId) -> Mark {
        let position = self.streams.get(&id).map_or(0, |stream| stream.passed + stream.entries.len() as u64);
        Mark { stream: id, position }
    }

    pub(super) fn is_reached(&self, mark: Mark) -> bool {
        self.streams.get(&mark.stream).is_none_or(|stream| stream.passed >= mark.position)
    }

    /// Appends an entry, or hands it back if it is work that the stream no longer takes.
    pub(super) fn push(&mut self, id: StreamId, entry: Entry<L>, host: &dyn Host) -> Option<Entry<L>> {
        let is_work = matches!(entry, Entry::Ready(_));
        let Some(stream) = self.streams.get_mut(&id).filter(|stream| !is_work || stream.fault.is_none()) else {
            return Some(entry);
        };
        if stream.entries.is_empty() {
            self.busy.push_back(id);
        }
        stream.entries.push_back(entry);
        if !is_work {
            self.settle(host);
        }
        None
    }

    pub(super) fn record(&mut self, stream: StreamId, host: &dyn Host) -> EventId {
        let id = EventId(self.new_id());
        self.events.insert(id, Event { mark: self.end(stream), reached_at: None, is_gate: false });
        self.push(stream, Entry::Record(id), host);
        id
    }

    pub(super) fn mark_of(&self, event: EventId) -> Option<Mark> {
        Some(self.events.get(&event)?.mark)
    }

    pub(super) fn reached_at(&self, event: EventId) -> Option<u64> {
        self.events.get(&event)?.reached_at
    }

    /// A gate lies beyond the end of an empty stream of its own, so it is reached when that is destroyed.
    pub(super) fn create_gate(&mut self) -> EventId {
        let (id, mark) = (EventId(self.new_id()), Mark { stream: self.create(), position: 1 });
        self.events.insert(id, Event { mark, reached_at: None, is_gate: true });
        id
    }

    /// Returns whether the event was a gate.
    pub(super) fn release_event(&mut self, event: EventId, host: &dyn Host) -> bool {
        let Some(gate) = self.events.remove(&event).filter(|event| event.is_gate) else { return false };
        self.streams.remove(&gate.mark.stream);
        self.settle(host);
        true
    }

    fn head(&self, id: StreamId) -> Option<&Entry<L>> {
        self.streams.get(&id)?.entries.front()
    }

    /// The streams whose next work is ready and `wanted`.
    pub(super) fn ready(&self, mut wanted: impl FnMut(&Work<L>) -> bool) -> impl Iterator<Item = StreamId> {
        self.busy.iter().copied().filter(move |&id| matches!(self.head(id), Some(Entry::Ready(work)) if wanted(work)))
    }

    /// The one of those whose turn it is.
    pub(super) fn next_ready(&self, wanted: impl FnMut(&Work<L>) -> bool) -> Option<StreamId> {
        let urgency = |stream: &Stream<L>| if stream.is_paused { 0 } else { stream.urgency };
        self.ready(wanted).min_by_key(|id| Reverse(self.streams.get(id).map(urgency)))
    }

    /// The stream whose first work or gate holds up `mark`, or `None` once the mark is reached.
    pub(super) fn blocker(&self, mut mark: Mark) -> Option<StreamId> {
        // A wait names a place that was queued before it, so this cannot go round in a circle.
        while !self.is_reached(mark) {
            match self.head(mark.stream) {
                Some(Entry::Wait(earlier)) => mark = *earlier,
                _ => return Some(mark.stream),
            }
        }
        None
    }

    pub(super) fn claim(&mut self, id: StreamId) -> Option<(Claim, Work<L>)> {
        let work = self.streams.get_mut(&id)?.entries.front_mut()?.take_work(Entry::Claimed)?;
        self.busy.retain(|&busy| busy != id);
        self.busy.push_back(id);
        Some((Claim { stream: id }, work))
    }

    /// Puts `entry` in the place of claimed work.
    pub(super) fn replace(&mut self, claim: Claim, entry: Entry<L>, host: &dyn Host) {
        if let Some(stream) = self.streams.get_mut(&claim.stream)
            && let Some(head) = stream.entries.front_mut()
        {
            stream.is_paused = matches!(entry, Entry::Ready(_));
            *head = entry;
        }
        self.settle(host);
    }

    /// Gives a stream its fault, and returns the work that will now never run.
    pub(super) fn fail(&mut self, id: StreamId, fault: Fault) -> Vec<Work<L>> {
        let Some(stream) = self.streams.get_mut(&id) else { return Vec::new() };
        stream.fault.get_or_insert(fault);
        stream.entries.iter_mut().filter_map(|entry| entry.take_work(Entry::Over)).collect()
    }

    /// Fails a stream that has entries. Work that an executor holds is dropped when that pauses.
    pub(super) fn cancel(&mut self, id: StreamId, host: &dyn Host) -> Vec<Work<L>> {
        if self.head(id).is_none() {
            return Vec::new();
        }
        let dropped = self.fail(id, Fault { kind: FaultKind::Cancelled, kernel: "(any)".into(), line: None });
        self.settle(host);
        dropped
    }

    /// Passes every entry that needs no executor.
    fn settle(&mut self, host: &dyn Host) {
        while let Some(index) = self.busy.iter().position(|&id| self.can_pass_head(id)) {
            let Some(stream) = self.streams.get_mut(&self.busy[index]) else { return };
            stream.passed += 1;
            if let Some(Entry::Record(id)) = stream.entries.pop_front()
                && let Some(event) = self.events.get_mut(&id)
            {
                event.reached_at = Some(host.now_ns());
            }
            if stream.entries.is_empty() {
                self.busy.remove(index);
            }
        }
    }

    fn can_pass_head(&self, id: StreamId) -> bool {
        match self.head(id) {
            Some(Entry::Over | Entry::Record(_)) => true,
            Some(Entry::Wait(mark)) => self.is_reached(*mark),
            Some(Entry::Ready(_) | Entry::Claimed) | None => false,
        }
    }
}
