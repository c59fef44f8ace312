//! A context's streams, and the order between them.
//!
//! A backend's queues are independent. CUDA orders the legacy default stream with every blocking
//! stream, in both directions (Driver API reference, "Stream synchronization behavior"). That
//! order is made here from events, and only where the other side has work that is new and unfinished.

use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::backlog::{Backlog, Delay};
use super::device::Device;
use super::graph::Captures;
use super::handle::Handles;
use super::owned::{Block, Marker, Queue};
use super::usage::Laps;
use super::{Result, StreamAttributes, StreamFlags, StreamHandle};
use crate::backend::{Fault, MemoryKind};

/// A size word that nothing reads, and the counter that a grid synchronises on.
const GRID_BARRIER_BYTES: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StreamKey {
    Legacy,
    /// A thread's own default stream.
    Thread(u64),
    Created(StreamHandle),
    /// A destroyed stream that may have work left, by its id.
    Retired(u64),
}

pub(super) struct Stream {
    pub id: u64,
    pub queue: Arc<Queue>,
    pub flags: StreamFlags,
    pub attributes: StreamAttributes,
    /// Whether work here may have faulted unnoticed.
    pub may_fault: bool,
    /// Whether a kernel here may still write to the message buffer.
    pub may_print: bool,
    pub launches: u64,
    pub laps: Laps,
    backlog: Backlog,
    grid_barrier: Option<Block>,
    /// Whether it has had work since the legacy stream last waited for it.
    ahead_of_legacy: bool,
    /// The value of [`Streams::legacy_turns`] when it last waited for the legacy stream.
    legacy_turns_seen: u64,
    /// The value of [`Streams::barriers_added`] when it last waited for the barriers.
    barriers_seen: u64,
}

impl Stream {
    pub fn new(device: &Arc<Device>, id: u64, flags: StreamFlags) -> Result<Self> {
        let queue = Queue::new(device)?;
        Ok(Self {
            id,
            queue,
            flags,
            attributes: StreamAttributes::default(),
            may_fault: false,
            may_print: false,
            launches: 0,
            laps: Laps::default(),
            backlog: Backlog::default(),
            grid_barrier: None,
            ahead_of_legacy: false,
            legacy_turns_seen: 0,
            barriers_seen: 0,
        })
    }

    /// Counts work that is about to be submitted.
    pub fn charge(&mut self, commands: u64, staged_bytes: u64) -> Result<Delay> {
        self.backlog.add(&self.queue, commands, staged_bytes)
    }

    /// Where the blocks of a cooperative launch meet. Each launch leaves it ready for the next.
    pub fn grid_barrier(&mut self, device: &Arc<Device>) -> Result<u64> {
        let block =
            self.grid_barrier.take().map_or_else(|| Block::new(device, GRID_BARRIER_BYTES, MemoryKind::Device), Ok)?;
        Ok(self.grid_barrier.insert(block).address)
    }

    fn is_blocking(&self) -> bool {
        !self.flags.contains(StreamFlags::NON_BLOCKING)
    }
}

#[derive(Default)]
pub(super) struct Streams {
    all: HashMap<StreamKey, Stream>,
    pub captures: Captures,
    /// How often the legacy stream has been given work.
    legacy_turns: u64,
    /// What all new work must wait for, in any stream.
    barriers: Vec<Arc<Marker>>,
    barriers_added: u64,
}

impl Streams {
    pub fn contains(&self, key: StreamKey) -> bool {
        self.all.contains_key(&key)
    }

    pub fn find(&self, key: StreamKey) -> Option<&Stream> {
        self.all.get(&key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (StreamKey, &Stream)> {
        self.all.iter().map(|(&key, stream)| (key, stream))
    }

    pub fn collect_laps(&mut self) {
        self.all.values_mut().for_each(|stream| stream.laps.collect());
    }

    pub fn insert(&mut self, key: StreamKey, stream: Stream) {
        self.all.insert(key, stream);
    }

    /// A stream. The default ones are made when they are first asked for.
    pub fn get(&mut self, key: StreamKey, device: &Arc<Device>, handles: &Handles) -> Result<&mut Stream> {
        Ok(match self.all.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Stream::new(device, handles.next(), StreamFlags::empty())?),
        })
    }

    /// A stream that is about to get work, after making it wait for all that must come first.
    /// All work comes through here, so none runs on a stream that is capturing.
    pub fn enter(&mut self, key: StreamKey, device: &Arc<Device>, handles: &Handles) -> Result<&mut Stream> {
        self.captures.refuse(key)?;
        if self.barriers_added != 0 {
            self.pass_barriers(key, device, handles)?;
        }
        let legacy_turns = self.legacy_turns;
        let stream = self.get(key, device, handles)?;
        stream.may_fault = true;
        if key == StreamKey::Legacy {
            let legacy = stream.queue.clone();
            for other in self.all.values_mut().filter(|other| other.ahead_of_legacy) {
                legacy.follow(&other.queue)?;
                other.ahead_of_legacy = false;
            }
            self.legacy_turns += 1;
        } else if stream.is_blocking() {
            stream.ahead_of_legacy = true;
            if stream.legacy_turns_seen != legacy_turns
                && let [Some(stream), Some(legacy)] = self.all.get_disjoint_mut([&key, &StreamKey::Legacy])
            {
                stream.queue.follow(&legacy.queue)?;
                stream.legacy_turns_seen = legacy_turns;
            }
        }
        self.get(key, device, handles)
    }

    /// Holds all later work, even that of streams yet to be made, until `marker` is reached.
    pub fn add_barrier(&mut self, marker: Arc<Marker>) {
        self.barriers.retain(|barrier| barrier.reached_at().is_none());
        self.barriers.push(marker);
        self.barriers_added += 1;
    }

    fn pass_barriers(&mut self, key: StreamKey, device: &Arc<Device>, handles: &Handles) -> Result<()> {
        self.get(key, device, handles)?;
        if let Some(stream) = self.all.get_mut(&key).filter(|stream| stream.barriers_seen != self.barriers_added) {
            self.barriers.iter().try_for_each(|barrier| stream.queue.wait_for_any(barrier))?;
            stream.barriers_seen = self.barriers_added;
        }
        Ok(())
    }

    /// A queue that has finished when all the present work has. It is a stream with no name.
    pub fn join_all(&mut self, device: &Arc<Device>, handles: &Handles) -> Result<Arc<Queue>> {
        let stream = Stream::new(device, handles.next(), StreamFlags::NON_BLOCKING)?;
        let (key, queue) = (StreamKey::Retired(stream.id), stream.queue.clone());
        self.all.insert(key, stream);
        self.pass_barriers(key, device, handles)?;
        self.all.iter().filter(|(other, _)| **other != key).try_for_each(|(_, other)| queue.follow(&other.queue))?;
        Ok(queue)
    }

    /// Takes a stream's name away. It is dropped once it has finished and been checked.
    pub fn retire(&mut self, key: StreamKey) {
        if let Some(stream) = self.all.remove(&key) {
            self.captures.retire(key, StreamKey::Retired(stream.id));
            self.all.insert(StreamKey::Retired(stream.id), stream);
        }
    }

    pub fn queues(&self) -> impl Iterator<Item = Arc<Queue>> {
        self.all.values().map(|stream| stream.queue.clone())
    }

    /// The queues that must be idle for a stream to count as finished.
    pub fn queues_behind(&self, key: StreamKey) -> Vec<Arc<Queue>> {
        if key == StreamKey::Legacy {
            self.all.values().filter(|stream| stream.is_blocking()).map(|stream| stream.queue.clone()).collect()
        } else {
            self.all.get(&key).map(|stream| stream.queue.clone()).into_iter().collect()
        }
    }

    /// Notes which streams have finished, drops the retired ones among them, and returns a fault
    /// if it comes across one.
    pub fn sweep(&mut self) -> Option<Fault> {
        let mut fault = None;
        self.all.retain(|key, stream| {
            let retired = matches!(key, StreamKey::Retired(_));
            // Idleness is read first, since a kernel that is still running can yet fault.
            let finished = (retired || stream.may_fault) && stream.queue.is_idle();
            if stream.may_fault && fault.is_none() {
                fault = stream.queue.fault();
            }
            if finished {
                (stream.may_fault, stream.may_print) = (false, false);
                stream.laps.collect();
            }
            !(retired && finished)
        });
        fault
    }

    pub fn may_print(&self) -> bool {
        self.all.values().any(|stream| stream.may_print)
    }
}
