//! The stream calls.

use super::context::{Context, Contexts};
use super::graph::Position;
use super::order::{Stream, StreamKey};
use super::{ContextHandle, Driver, Error, EventHandle, Result, State, StreamAttributes, StreamHandle};
use crate::sync::Guard;

bitflags::bitflags! {
    /// `CUstream_flags`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct StreamFlags: u32 {
        /// The stream is not ordered with the legacy default stream.
        const NON_BLOCKING = 1;
    }
}

/// What can be asked about a stream.
#[derive(Clone, Copy, Debug)]
pub struct StreamInfo {
    pub id: u64,
    pub flags: StreamFlags,
    pub attributes: StreamAttributes,
    pub context: ContextHandle,
    pub device: i32,
}

impl Contexts {
    /// Where a stream handle leads. The default streams are the current context's.
    pub(super) fn find_stream(&mut self, handle: StreamHandle, thread: u64) -> Result<(&mut Context, StreamKey)> {
        match handle {
            StreamHandle::NULL | StreamHandle::LEGACY => Ok((self.current(thread)?, StreamKey::Legacy)),
            StreamHandle::PER_THREAD => Ok((self.current(thread)?, StreamKey::Thread(thread))),
            created => {
                let key = StreamKey::Created(created);
                Ok((self.owner(|resources| resources.streams.contains(key))?, key))
            }
        }
    }
}

impl Driver {
    /// Makes a stream in the current context.
    pub fn create_stream(&self, flags: StreamFlags, priority: i32) -> Result<StreamHandle> {
        let mut state = self.lock();
        let context = state.contexts.current(self.thread())?;
        let handle = StreamHandle(self.handles.next());
        let mut stream = Stream::new(&context.device, handle.0, flags)?;
        stream.set_attributes(StreamAttributes { priority, ..stream.attributes })?;
        context.resources.streams.insert(StreamKey::Created(handle), stream);
        Ok(handle)
    }

    /// Destroys a stream without waiting for it. Its work still runs.
    pub fn destroy_stream(&self, handle: StreamHandle) -> Result<()> {
        let key = StreamKey::Created(handle);
        let mut state = self.lock();
        let context = state.contexts.owner(|resources| resources.streams.contains(key))?;
        context.resources.streams.retire(key);
        let report = self.sweep(context);
        self.unlock_and_report(state, report);
        Ok(())
    }

    /// Describes a stream.
    pub fn stream_info(&self, handle: StreamHandle) -> Result<StreamInfo> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(handle, self.thread())?;
        let stream = context.resources.streams.get(key, &context.device, &self.handles)?;
        Ok(StreamInfo {
            id: stream.id,
            flags: stream.flags,
            attributes: stream.attributes,
            context: context.handle,
            device: context.device.ordinal(),
        })
    }

    /// Holds a stream's later work until what `event` has captured so far is finished.
    pub fn stream_wait_event(&self, handle: StreamHandle, event: EventHandle) -> Result<()> {
        let mut state = self.lock();
        let (_, event) = state.contexts.find_event(event)?;
        let (marker, position) = (event.marker.clone(), event.position.clone().filter(Position::is_live));
        let (context, key) = state.contexts.find_stream(handle, self.thread())?;
        if let Some(position) = position {
            return self.join_capture(context, key, position);
        }
        if marker.is_some() {
            context.resources.streams.captures.refuse_outside_work(key)?;
        }
        marker.map_or(Ok(()), |marker| self.enter(context, key)?.queue.wait_for_any(&marker))
    }

    /// Waits for a stream's work.
    pub fn synchronize_stream(&self, handle: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        state.refuse_capturing(handle, self.thread())?;
        state.refuse_unsafe_call(self.thread())?;
        self.drain_stream(state, handle)
    }

    /// The same, whatever is being captured. It lets go of the lock.
    pub(super) fn drain_stream(&self, mut state: Guard<'_, State>, handle: StreamHandle) -> Result<()> {
        let (context, key) = state.contexts.find_stream(handle, self.thread())?;
        let (context, queues) = (context.handle, context.resources.streams.queues_behind(key));
        drop(state);
        self.wait_for(context, &queues)
    }

    /// Succeeds if a stream's work has finished.
    pub fn query_stream(&self, handle: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(handle, self.thread())?;
        context.resources.streams.captures.refuse(key)?;
        let finished = context.resources.streams.queues_behind(key).iter().all(|queue| queue.is_idle());
        let context = context.handle;
        state.refuse_unsafe_call(self.thread())?;
        drop(state);
        self.settle(context)?;
        finished.then_some(()).ok_or(Error::NotReady)
    }

    /// A stream that is about to get work.
    pub(super) fn enter<'a>(&self, context: &'a mut Context, key: StreamKey) -> Result<&'a mut Stream> {
        context.resources.streams.enter(key, &context.device, &self.handles)
    }
}
