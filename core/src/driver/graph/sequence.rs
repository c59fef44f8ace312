//! Which streams are capturing, and what that forbids.
//!
//! A capture sequence begins in one stream and spreads to each stream that waits for one of its
//! events. A call that breaks a rule of capture fails and invalidates the sequence, which then
//! takes no more work and ends without a graph.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::{AtomicBool, Ordering};

use hashbrown::HashMap;

use super::{Edge, EdgeData};
use crate::driver::codes::codes;
use crate::driver::order::StreamKey;
use crate::driver::{Error, GraphHandle, NodeHandle, Result, State, StreamHandle};

codes! {
    /// `CUstreamCaptureMode`: whose captures forbid the calls that a graph could not repeat.
    #[derive(Default)]
    pub enum CaptureMode {
        /// The thread's own, and other threads' in this mode.
        #[default]
        Global = 0,
        /// The thread's own.
        ThreadLocal = 1,
        /// Nobody's.
        Relaxed = 2,
    }
}

/// The rule of capture that a call broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CaptureError {
    #[error("the call is not allowed during capture")]
    Unsupported,
    #[error("an earlier error invalidated the capture")]
    Invalidated,
    #[error("the call would merge two captures")]
    Merge,
    #[error("the capture began in another stream")]
    Unmatched,
    #[error("a stream that joined the capture has not been waited for")]
    Unjoined,
    #[error("captured work would wait for work outside the capture")]
    Isolation,
    #[error("the legacy stream would wait for a capturing stream")]
    Implicit,
    #[error("the event was last recorded in a capture")]
    CapturedEvent,
    #[error("the capture began in another thread")]
    WrongThread,
}

/// One capture, shared by its streams and events. The flags change only under the driver's lock.
pub(super) struct Sequence {
    pub id: u64,
    pub graph: GraphHandle,
    pub mode: CaptureMode,
    pub thread: u64,
    invalidated: AtomicBool,
    ended: AtomicBool,
}

impl Sequence {
    pub fn new(id: u64, graph: GraphHandle, mode: CaptureMode, thread: u64) -> Arc<Self> {
        Arc::new(Self { id, graph, mode, thread, invalidated: false.into(), ended: false.into() })
    }

    /// Invalidates the sequence, and gives the error for the call that did it.
    pub fn violate(&self, rule: CaptureError) -> Error {
        let was_invalid = self.invalidated.swap(true, Ordering::Relaxed);
        Error::Capture(if was_invalid && rule == CaptureError::Unsupported { CaptureError::Invalidated } else { rule })
    }

    pub fn check_valid(&self) -> Result<()> {
        if self.invalidated.load(Ordering::Relaxed) { Err(CaptureError::Invalidated.into()) } else { Ok(()) }
    }

    /// Whether it forbids unsafe calls to a thread in some mode.
    fn restricts(&self, thread: u64, mode: CaptureMode) -> bool {
        match (mode, self.mode) {
            (CaptureMode::Relaxed, _) | (_, CaptureMode::Relaxed) => false,
            (CaptureMode::Global, CaptureMode::Global) => true,
            _ => self.thread == thread,
        }
    }
}

/// A place in a sequence, where a stream stands or an event was recorded.
#[derive(Clone)]
pub(in crate::driver) struct Position {
    pub(super) sequence: Arc<Sequence>,
    /// What the next node depends on. Callers are lent these two as C arrays of one length.
    pub(super) nodes: Vec<NodeHandle>,
    pub(super) data: Vec<EdgeData>,
}

impl Position {
    pub(super) fn new(sequence: Arc<Sequence>, edges: &[Edge]) -> Self {
        let (nodes, data) = edges.iter().map(|edge| (edge.node, edge.data)).unzip();
        Self { sequence, nodes, data }
    }

    pub(super) fn edges(&self) -> impl Iterator<Item = Edge> {
        self.nodes.iter().zip(&self.data).map(|(&node, &data)| Edge { node, data })
    }

    pub(super) fn add(&mut self, edges: impl IntoIterator<Item = Edge>) {
        for Edge { node, data } in edges {
            if !self.nodes.contains(&node) {
                self.nodes.push(node);
                self.data.push(data);
            }
        }
    }

    /// Empties it, and gives the nodes that it had.
    pub(super) fn take(&mut self) -> Vec<NodeHandle> {
        self.data.clear();
        mem::take(&mut self.nodes)
    }

    /// Whether its sequence goes on.
    pub fn is_live(&self) -> bool {
        !self.sequence.ended.load(Ordering::Relaxed)
    }

    /// Invalidates its sequence, for a misuse of an event that was recorded here.
    pub fn refuse(&self, rule: CaptureError) -> Error {
        self.sequence.violate(rule)
    }
}

/// A stream's part in a sequence.
pub(super) struct Member {
    pub position: Position,
    /// Whether the sequence began here.
    pub is_origin: bool,
    /// Whether the stream is ordered with the legacy stream.
    pub is_blocking: bool,
}

/// A sequence lasts as long as its origin does, even if that goes with its stream or context.
impl Drop for Member {
    fn drop(&mut self) {
        self.position.sequence.ended.fetch_or(self.is_origin, Ordering::Relaxed);
    }
}

/// The capturing streams of one context.
#[derive(Default)]
pub(in crate::driver) struct Captures {
    /// Those whose sequence has ended no longer count.
    members: HashMap<StreamKey, Member>,
}

impl Captures {
    pub fn contains(&self, key: StreamKey) -> bool {
        self.get(key).is_some()
    }

    /// Where a stream stands, if it is capturing.
    pub fn position(&self, key: StreamKey) -> Result<Option<Position>> {
        let position = self.get(key).map(|member| &member.position);
        position.map(|position| position.sequence.check_valid().map(|()| position.clone())).transpose()
    }

    /// Fails unless a stream can be given real work, or be waited for.
    pub fn refuse(&self, key: StreamKey) -> Result<()> {
        match key {
            StreamKey::Legacy => violate_all(self.blocking(), CaptureError::Implicit),
            _ => violate_all(self.get(key), CaptureError::Unsupported),
        }
    }

    /// Fails if a stream is capturing, since it is to wait for work that is in no capture.
    pub fn refuse_outside_work(&self, key: StreamKey) -> Result<()> {
        violate_all(self.get(key), CaptureError::Isolation)
    }

    /// Fails unless the whole context can be waited for.
    pub fn refuse_any(&self) -> Result<()> {
        violate_all(self.iter(), CaptureError::Unsupported)
    }

    /// Notes that a stream has been destroyed. The work that it forked must still be joined.
    pub fn retire(&mut self, key: StreamKey, retired: StreamKey) {
        if let Some(member) = self.members.remove(&key).filter(|member| !member.is_origin) {
            self.members.insert(retired, member);
        }
    }

    pub(super) fn get(&self, key: StreamKey) -> Option<&Member> {
        self.members.get(&key).filter(|member| member.position.is_live())
    }

    pub(super) fn get_mut(&mut self, key: StreamKey) -> Option<&mut Member> {
        self.members.get_mut(&key).filter(|member| member.position.is_live())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.position.is_live())
    }

    pub(super) fn blocking(&self) -> impl Iterator<Item = &Member> {
        self.iter().filter(|member| member.is_blocking)
    }

    pub(super) fn insert(&mut self, key: StreamKey, member: Member) {
        self.members.insert(key, member);
    }

    /// Takes out the streams of a sequence, and of those that have ended with their origins.
    pub(super) fn remove_all_of(&mut self, sequence: &Sequence) {
        self.members.retain(|_, member| member.position.is_live() && member.position.sequence.id != sequence.id);
    }
}

/// Invalidates the sequences of some streams, and fails if there are any.
fn violate_all<'a>(members: impl IntoIterator<Item = &'a Member>, rule: CaptureError) -> Result<()> {
    members.into_iter().map(|member| Err(member.position.sequence.violate(rule))).fold(Ok(()), Result::and)
}

impl State {
    /// Fails if a capture forbids `thread` the calls that a graph would not repeat, such as
    /// allocating or waiting (Driver API reference, `cuThreadExchangeStreamCaptureMode`).
    pub(in crate::driver) fn refuse_unsafe_call(&mut self, thread: u64) -> Result<()> {
        let mode = self.graphs.modes.get(&thread).copied().unwrap_or_default();
        let restricting = self.members().filter(|member| member.position.sequence.restricts(thread, mode));
        violate_all(restricting, CaptureError::Unsupported)
    }

    /// Fails unless a stream can be given real work, or be waited for.
    pub(in crate::driver) fn refuse_capturing(&mut self, stream: StreamHandle, thread: u64) -> Result<()> {
        let (context, key) = self.contexts.find_stream(stream, thread)?;
        context.resources.streams.captures.refuse(key)
    }

    /// Whether a capture is adding to a graph, or to one inside it.
    pub(super) fn is_unfinished(&mut self, graph: GraphHandle) -> bool {
        let targets: Vec<_> = self.members().map(|member| member.position.sequence.graph).collect();
        targets.into_iter().flat_map(|target| self.graphs.ancestry(target)).any(|outer| outer == graph)
    }

    pub(super) fn refuse_unfinished(&mut self, graph: GraphHandle) -> Result<()> {
        if self.is_unfinished(graph) { Err(Error::IllegalState) } else { Ok(()) }
    }

    /// The capturing streams of all contexts.
    pub(super) fn members(&mut self) -> impl Iterator<Item = &Member> {
        self.contexts.iter_mut().flat_map(|context| context.resources.streams.captures.iter())
    }
}
