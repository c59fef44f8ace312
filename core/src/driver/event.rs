//! Events.

use alloc::sync::Arc;

use super::context::Contexts;
use super::graph::{CaptureError, Position};
use super::owned::{Marker, Queue};
use super::{ContextHandle, Driver, Error, EventHandle, Result, StreamHandle};

bitflags::bitflags! {
    /// `CUevent_flags`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct EventFlags: u32 {
        const BLOCKING_SYNC = 1;
        const DISABLE_TIMING = 2;
        const INTERPROCESS = 4;
    }
}

pub(super) struct Event {
    flags: EventFlags,
    /// Where the event was last recorded.
    pub marker: Option<Arc<Marker>>,
    /// The same, if that was in a capturing stream. It has no marker then.
    pub position: Option<Position>,
}

impl Event {
    pub fn record(&mut self, queue: &Queue) -> Result<()> {
        (self.marker, self.position) = (Some(Arc::new(queue.mark()?)), None);
        Ok(())
    }

    /// Its marker, for a caller that wants to know whether or when that is reached.
    fn observe(&self) -> Result<Option<&Arc<Marker>>> {
        self.position
            .as_ref()
            .map_or(Ok(self.marker.as_ref()), |position| Err(position.refuse(CaptureError::CapturedEvent)))
    }
}

impl Contexts {
    pub(super) fn find_event(&mut self, handle: EventHandle) -> Result<(ContextHandle, &mut Event)> {
        let context = self.owner(|resources| resources.events.contains_key(&handle))?;
        Ok((context.handle, context.resources.events.get_mut(&handle).ok_or(Error::InvalidHandle)?))
    }
}

impl Driver {
    /// Makes an event in the current context.
    pub fn create_event(&self, flags: EventFlags) -> Result<EventHandle> {
        if flags.contains(EventFlags::INTERPROCESS) {
            let well_formed = flags.contains(EventFlags::DISABLE_TIMING);
            return Err(if well_formed { Error::NotSupported("an interprocess event") } else { Error::InvalidValue });
        }
        let handle = EventHandle(self.handles.next());
        let event = Event { flags, marker: None, position: None };
        self.lock().contexts.current(self.thread())?.resources.events.insert(handle, event);
        Ok(handle)
    }

    /// Destroys an event. Streams that wait for it go on waiting.
    pub fn destroy_event(&self, handle: EventHandle) -> Result<()> {
        self.lock()
            .contexts
            .owner(|resources| resources.events.contains_key(&handle))?
            .resources
            .events
            .remove(&handle);
        Ok(())
    }

    /// Makes an event capture the work that a stream of its context has now.
    pub fn record_event(&self, handle: EventHandle, stream: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        let resources = &mut context.resources;
        let event = resources.events.get_mut(&handle).ok_or(Error::InvalidHandle)?;
        if let Some(position) = resources.streams.captures.position(key)? {
            (event.marker, event.position) = (None, Some(position));
            return Ok(());
        }
        event.record(&resources.streams.enter(key, &context.device, &self.handles)?.queue)
    }

    /// Makes an event capture all the work that its context has now.
    pub fn record_context(&self, context: ContextHandle, handle: EventHandle) -> Result<()> {
        let mut state = self.lock();
        let context = state.contexts.or_current(context, self.thread())?.usable()?;
        let resources = &mut context.resources;
        let event = resources.events.get_mut(&handle).ok_or(Error::InvalidHandle)?;
        resources.streams.captures.refuse_any()?;
        event.record(&*resources.streams.join_all(&context.device, &self.handles)?)?;
        let report = self.sweep(context);
        self.unlock_and_report(state, report);
        Ok(())
    }

    /// Holds all of a context's later work until what an event has captured so far is finished.
    pub fn context_wait_event(&self, context: ContextHandle, event: EventHandle) -> Result<()> {
        let mut state = self.lock();
        let (_, event) = state.contexts.find_event(event)?;
        if let Some(position) = event.position.as_ref().filter(|position| position.is_live()) {
            return Err(position.refuse(CaptureError::Unsupported));
        }
        let marker = event.marker.clone();
        let streams = &mut state.contexts.or_current(context, self.thread())?.usable()?.resources.streams;
        streams.captures.refuse_any()?;
        if let Some(marker) = marker {
            streams.add_barrier(marker);
        }
        Ok(())
    }

    /// Checks that an event keeps no time, and can be recorded in a stream.
    pub(super) fn check_untimed_event(&self, handle: EventHandle, stream: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        let (context, _) = state.contexts.find_stream(stream, self.thread())?;
        let event = context.resources.events.get(&handle).ok_or(Error::InvalidHandle)?;
        event.flags.contains(EventFlags::DISABLE_TIMING).then_some(()).ok_or(Error::InvalidValue)
    }

    /// Waits for the work that an event has captured.
    pub fn synchronize_event(&self, handle: EventHandle) -> Result<()> {
        let (context, marker) = self.captured_by(handle)?;
        if let Some(marker) = marker {
            marker.wait();
        }
        self.settle(context)
    }

    /// Succeeds if the work that an event has captured is finished.
    pub fn query_event(&self, handle: EventHandle) -> Result<()> {
        let (context, marker) = self.captured_by(handle)?;
        let finished = marker.is_none_or(|marker| marker.reached_at().is_some());
        self.settle(context)?;
        finished.then_some(()).ok_or(Error::NotReady)
    }

    /// The time from one event to another. It is negative if `end` was reached first.
    pub fn elapsed_milliseconds(&self, start: EventHandle, end: EventHandle) -> Result<f32> {
        let mut state = self.lock();
        let mut reached_at = |handle| {
            let (_, event) = state.contexts.find_event(handle)?;
            let timed = event.observe()?.filter(|_| !event.flags.contains(EventFlags::DISABLE_TIMING));
            timed.map(|marker| marker.reached_at()).ok_or(Error::InvalidHandle)
        };
        let (start, end) = reached_at(start)?.zip(reached_at(end)?).ok_or(Error::NotReady)?;
        Ok((end.wrapping_sub(start).cast_signed() as f64 / 1e6) as f32)
    }

    fn captured_by(&self, handle: EventHandle) -> Result<(ContextHandle, Option<Arc<Marker>>)> {
        let mut state = self.lock();
        let (context, event) = state.contexts.find_event(handle)?;
        let marker = event.observe()?.cloned();
        state.refuse_unsafe_call(self.thread()).map(|()| (context, marker))
    }
}
