//! Stream capture: turning what streams are given into the nodes of a graph.

use alloc::vec::Vec;
use core::mem;

use super::sequence::{Member, Sequence};
use super::{CaptureError, CaptureMode, Edge, EdgeData, Operation, Owner, Position, Removed};
use crate::driver::context::Context;
use crate::driver::order::StreamKey;
use crate::driver::{Driver, Error, EventHandle, GraphHandle, NodeHandle, Result, State, StreamFlags, StreamHandle};

/// `CUstreamCaptureStatus`, with what is known of an active capture.
pub enum CaptureStatus {
    None,
    Active(CaptureInfo),
    Invalidated,
}

/// Where a capturing stream stands.
pub struct CaptureInfo {
    /// A number that no other capture has had or will have.
    pub id: u64,
    pub graph: GraphHandle,
    /// What its next node will follow. Both arrays live until the stream's next call.
    pub dependencies: *const [NodeHandle],
    pub edge_data: *const [EdgeData],
    pub has_edge_data: bool,
}

impl State {
    /// The position of a stream that is capturing, and may go on.
    fn position(&mut self, stream: StreamHandle, thread: u64) -> Result<&mut Position> {
        let (context, key) = self.contexts.find_stream(stream, thread)?;
        let position = &mut context.resources.streams.captures.get_mut(key).ok_or(Error::IllegalState)?.position;
        position.sequence.check_valid().map(|()| position)
    }

    /// Whether the origin of a sequence follows all the work of its other streams that has not been cut loose.
    fn is_joined(&mut self, origin: &Position) -> Result<bool> {
        let graph = self.graphs.get_mut(origin.sequence.graph)?;
        let ends = [mem::take(&mut graph.loose), origin.nodes.clone()].concat();
        let followed = graph.ancestors(&ends);
        let mut members = self.members().filter(|member| member.position.sequence.id == origin.sequence.id);
        Ok(members.all(|member| member.is_origin || member.position.nodes.iter().all(|node| followed.contains(node))))
    }

    /// Takes out the graphs of captures that have ended without handing them over.
    pub(super) fn remove_abandoned(&mut self, removed: &mut Removed) {
        let unfinished: Vec<_> = self.members().map(|member| member.position.sequence.graph).collect();
        let abandoned: Vec<_> = self.graphs.captured.extract_if(.., |graph| !unfinished.contains(graph)).collect();
        self.graphs.remove(abandoned, removed);
    }
}

impl Driver {
    /// Makes a stream capture its work: into a new graph, or into one that exists, after some of its nodes.
    pub fn begin_capture(
        &self,
        stream: StreamHandle,
        mode: CaptureMode,
        target: Option<(GraphHandle, &[Edge])>,
    ) -> Result<()> {
        let removed = &mut Removed::default();
        let state = &mut *self.lock();
        state.remove_abandoned(removed);
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        if key == StreamKey::Legacy {
            return Err(CaptureError::Unsupported.into());
        }
        if context.resources.streams.captures.contains(key) {
            return Err(Error::IllegalState);
        }
        let (graph, dependencies) = target.unwrap_or_else(|| {
            let graph = state.graphs.create(Owner::Caller, &self.handles);
            state.graphs.captured.push(graph);
            (graph, &[])
        });
        state.graphs.get(graph)?.check_dependencies(dependencies, true)?;
        let sequence = Sequence::new(self.handles.next(), graph, mode, self.thread());
        self.enlist(context, key, Position::new(sequence, dependencies), true)
    }

    /// Ends the capture that began in a stream, and gives its graph.
    pub fn end_capture(&self, stream: StreamHandle) -> Result<GraphHandle> {
        let mut removed = Removed::default();
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        let member = context.resources.streams.captures.get(key).ok_or(Error::IllegalState)?;
        let origin = member.position.clone();
        let sequence = &origin.sequence;
        if !member.is_origin {
            return Err(sequence.violate(CaptureError::Unmatched));
        }
        if sequence.mode != CaptureMode::Relaxed && sequence.thread != self.thread() {
            return Err(sequence.violate(CaptureError::WrongThread));
        }
        let outcome = sequence.check_valid().and(state.is_joined(&origin));
        let outcome = outcome.and_then(|joined| joined.then_some(sequence.graph).ok_or(CaptureError::Unjoined.into()));
        state.contexts.iter_mut().for_each(|context| context.resources.streams.captures.remove_all_of(sequence));
        state.graphs.captured.retain(|&graph| Ok(graph) != outcome);
        state.remove_abandoned(&mut removed);
        drop((state, removed));
        outcome.inspect_err(|_| self.lock().trim_graph_memory())
    }

    /// Whether a stream is capturing.
    pub fn capture_status(&self, stream: StreamHandle) -> Result<CaptureStatus> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        let captures = &context.resources.streams.captures;
        if key == StreamKey::Legacy && captures.blocking().next().is_some() {
            return Err(CaptureError::Implicit.into());
        }
        Ok(match captures.get(key).map(|member| &member.position) {
            None => CaptureStatus::None,
            Some(position) if position.sequence.check_valid().is_err() => CaptureStatus::Invalidated,
            Some(Position { sequence, nodes, data }) => CaptureStatus::Active(CaptureInfo {
                id: sequence.id,
                graph: sequence.graph,
                dependencies: nodes.as_slice(),
                edge_data: data.as_slice(),
                has_edge_data: data.iter().any(|&data| data != EdgeData::default()),
            }),
        })
    }

    /// Adds to what a capturing stream's next node will follow, or replaces it.
    pub fn update_capture_dependencies(&self, stream: StreamHandle, edges: &[Edge], replace: bool) -> Result<()> {
        let mut state = self.lock();
        let graph = state.position(stream, self.thread())?.sequence.graph;
        edges.chunks(1).try_for_each(|edge| state.graphs.get(graph)?.check_dependencies(edge, true))?;
        let position = state.position(stream, self.thread())?;
        let replaced = if replace { position.take() } else { Vec::new() };
        position.add(edges.iter().copied());
        state.graphs.get_mut(graph).map(|graph| graph.loose.extend(replaced))
    }

    /// Whether a stream is in a capture, valid or not.
    pub(in crate::driver) fn is_capturing(&self, stream: StreamHandle) -> Result<bool> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        Ok(context.resources.streams.captures.contains(key))
    }

    /// Sets the calling thread's mode, and gives the one that it had.
    pub fn exchange_capture_mode(&self, mode: CaptureMode) -> CaptureMode {
        self.lock().graphs.modes.insert(self.thread(), mode).unwrap_or_default()
    }

    /// Makes a stream's capture record an event at each launch, or wait for one. This is what the
    /// `EXTERNAL` flags ask for, which are wrong outside capture.
    pub fn capture_external(&self, stream: StreamHandle, event: EventHandle, waits: bool) -> Result<()> {
        self.lock().contexts.find_event(event)?;
        self.capture(stream, if waits { Operation::Wait(event) } else { Operation::Record(event) })
    }

    /// Makes an operation the next node of a capturing stream.
    pub(in crate::driver) fn capture(&self, stream: StreamHandle, operation: Operation) -> Result<()> {
        self.check_attributes(&operation)?;
        let mut state = self.lock();
        let position = state.position(stream, self.thread())?;
        let (graph, dependencies) = (position.sequence.graph, position.edges().collect::<Vec<_>>());
        let node = state.add_node(graph, &dependencies, operation, &self.handles)?;
        let position = state.position(stream, self.thread())?;
        position.take();
        position.add([Edge { node, data: EdgeData::default() }]);
        Ok(())
    }

    /// Makes a stream follow an event of a capture that goes on, and take part in that capture.
    pub(in crate::driver) fn join_capture(&self, context: &mut Context, key: StreamKey, event: Position) -> Result<()> {
        match context.resources.streams.captures.get_mut(key) {
            None if key == StreamKey::Legacy => Err(event.sequence.violate(CaptureError::Implicit)),
            None => event.sequence.check_valid().and_then(|()| self.enlist(context, key, event, false)),
            Some(Member { position, .. }) if position.sequence.id != event.sequence.id => {
                event.sequence.violate(CaptureError::Merge);
                Err(position.sequence.violate(CaptureError::Merge))
            }
            Some(member) => event.sequence.check_valid().map(|()| member.position.add(event.edges())),
        }
    }

    fn enlist(&self, context: &mut Context, key: StreamKey, position: Position, is_origin: bool) -> Result<()> {
        let streams = &mut context.resources.streams;
        let is_blocking = !streams.get(key, &context.device, &self.handles)?.flags.contains(StreamFlags::NON_BLOCKING);
        streams.captures.insert(key, Member { position, is_origin, is_blocking });
        Ok(())
    }
}
