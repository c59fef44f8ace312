//! The streams and events of a device, and the order between them. No locking and no waiting.
//!
//! A vendor runs many streams on a few hardware queues, and a queue that waits holds up all of its streams. So the
//! device only ever waits for work that it has been handed already. A command that waits for anything else, such as a
//! gate or a download that the host must deliver, is held here with all that follows it in its stream.
//!
//! After every change, the first held command of each stream is one that cannot be sent.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use cutover_core::backend::{BackendError, CodeId, Command, EventId, Fault, StreamId};

use crate::device::Device;
use crate::kernel::Kernel;
use crate::stream::{Mark, Progress, Step, Stream};
use crate::transfer::Piecemeal;
use crate::{Result, Runtime};

/// What stands between the present and a [`Mark`].
pub enum Obstacle<R: Runtime> {
    /// Work that ends with this event.
    Work(Arc<R::Event>),
    Gate,
}

pub struct Streams<R: Runtime> {
    pub device: Device<R>,
    all: HashMap<StreamId, Stream<R>>,
    /// Those that hold commands.
    stalled: Vec<StreamId>,
    marks: HashMap<EventId, Mark>,
    /// Ids are never reused, so a mark in a destroyed stream stays reached.
    last_id: u64,
}

impl<R: Runtime> Streams<R> {
    pub fn new(runtime: R) -> Self {
        Self {
            device: Device::new(runtime),
            all: HashMap::new(),
            stalled: Vec::new(),
            marks: HashMap::new(),
            last_id: 0,
        }
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn add_kernel(&mut self, kernel: Kernel<R>) -> CodeId {
        let code = CodeId(self.new_id());
        self.device.kernels.insert(code, Arc::new(kernel));
        code
    }

    pub fn kernel(&self, code: CodeId) -> Result<Arc<Kernel<R>>> {
        self.device.kernels.get(&code).cloned().ok_or(BackendError::Unsupported("a kernel that has been released"))
    }

    pub fn create(&mut self) -> StreamId {
        let id = StreamId(self.new_id());
        self.all.insert(id, Stream::new());
        id
    }

    /// It counts from the next time that the stream has been idle.
    pub fn prefer(&mut self, id: StreamId, is_urgent: bool) {
        self.all.entry(id).and_modify(|stream| stream.is_urgent = is_urgent);
    }

    /// Forgets a stream that has finished.
    pub fn destroy(&mut self, id: StreamId) {
        self.all.remove(&id);
    }

    pub fn fault(&mut self, id: StreamId) -> Option<Fault> {
        let stream = self.all.get_mut(&id)?;
        stream.look_for_fault(&self.device);
        stream.fault.clone()
    }

    /// The present end of a stream.
    pub fn end(&self, id: StreamId) -> Mark {
        Mark { stream: id, position: self.all.get(&id).map_or(0, Stream::length) }
    }

    pub fn mark_of(&self, event: EventId) -> Option<Mark> {
        self.marks.get(&event).copied()
    }

    pub fn submit(&mut self, id: StreamId, command: Command) -> Result<()> {
        let step = match command {
            Command::Transfer(transfer) => {
                self.device.check().map(|()| Step::Transfer(Piecemeal::new(transfer, &*self.device.runtime)))?
            }
            Command::Launch(launch) => {
                self.device.check().and(self.kernel(launch.code)).map(|kernel| Step::Launch(kernel, launch))?
            }
            Command::Wait(event) => match self.mark_of(event) {
                Some(mark) if mark.stream != id => Step::Wait(mark),
                _ => return Ok(()),
            },
        };
        self.push(id, step)
    }

    pub fn record(&mut self, id: StreamId) -> Result<EventId> {
        let event = EventId(self.new_id());
        self.device.times.insert(event, None);
        self.push(id, Step::Record(event)).inspect_err(|_| _ = self.device.times.remove(&event))?;
        self.marks.insert(event, self.end(id));
        Ok(event)
    }

    /// A gate lies beyond the end of an empty stream of its own, so it is reached when that is destroyed.
    pub fn create_gate(&mut self) -> EventId {
        let (event, mark) = (EventId(self.new_id()), Mark { stream: self.create(), position: 1 });
        self.marks.insert(event, mark);
        event
    }

    /// Returns whether the event was a gate, which is the kind that has no time.
    pub fn release_event(&mut self, event: EventId) -> bool {
        let is_gate = self.device.times.remove(&event).is_none();
        if let Some(gate) = self.marks.remove(&event).filter(|_| is_gate) {
            self.destroy(gate.stream);
            self.send_stalled();
        }
        is_gate
    }

    pub fn reached_at(&mut self, event: EventId) -> Option<u64> {
        self.obstacle(self.mark_of(event)?).is_none().then(|| {
            // An event that a failure kept from the device has no time of its own.
            let now = self.device.now();
            self.device.times.get_mut(&event).map_or(now, |time| *time.get_or_insert(now))
        })
    }

    /// Sends all that can be sent, and finds what must happen next for a mark to be reached.
    pub fn obstacle(&mut self, mut mark: Mark) -> Option<Obstacle<R>> {
        let goal = mark;
        // Each turn follows a wait to a place that was queued before it, or has seen some work finish.
        loop {
            self.send_stalled();
            if self.is_reached(goal) {
                self.tidy();
                return None;
            }
            if self.is_reached(mark) {
                mark = goal;
                continue;
            }
            let stream = &self.all[&mark.stream];
            let event = match stream.held.front().filter(|_| stream.sent < mark.position) {
                Some(Step::Wait(earlier)) => {
                    mark = *earlier;
                    continue;
                }
                None if stream.sent < mark.position => return Some(Obstacle::Gate),
                None => stream.event_for(mark.position),
                Some(_) => stream.event_for(0),
            };
            if let Some(event) = event {
                return Some(Obstacle::Work(event));
            }
        }
    }

    /// Whether some stream is held until the host sees work finish.
    pub fn needs_attention(&self) -> bool {
        self.stalled.iter().any(|id| !matches!(self.all[id].held.front(), Some(Step::Wait(_))))
    }

    /// Looks at every stream, and returns whether any has work left.
    pub fn observe_all(&mut self) -> bool {
        self.send_stalled();
        self.all.values_mut().for_each(|stream| stream.observe(&mut self.device));
        self.tidy();
        self.all.values().any(|stream| stream.finished < stream.length())
    }

    /// Frees doomed memory if that cannot wait for anything. Nothing is sent meanwhile, since the lock is held.
    fn tidy(&mut self) {
        if self.device.is_idle() {
            self.device.memory.take_doomed().free(&*self.device.runtime);
        }
    }

    /// Gives everything back. The device is idle.
    pub fn release_all(self) {
        drop(self.all);
        self.device.release_all();
    }

    fn is_reached(&mut self, mark: Mark) -> bool {
        self.all.get_mut(&mark.stream).is_none_or(|stream| {
            if stream.finished < mark.position {
                stream.observe(&mut self.device);
            }
            stream.finished >= mark.position
        })
    }

    /// Adds a step to a stream. If it is refused at once, the caller is told and the stream is none the worse.
    fn push(&mut self, id: StreamId, step: Step<R>) -> Result<()> {
        let stream = self.all.get_mut(&id).ok_or(BackendError::Unsupported("a stream that has been destroyed"))?;
        stream.held.push_back(step);
        if stream.held.len() > 1 {
            return Ok(());
        }
        let outcome = self.send(id).inspect_err(|_| _ = self.all.get_mut(&id).map(Stream::pass));
        if !self.all[&id].held.is_empty() {
            self.stalled.push(id);
        }
        outcome
    }

    /// Sends the commands of stalled streams, until none lets another go on.
    pub fn send_stalled(&mut self) {
        let mut has_sent = true;
        while mem::take(&mut has_sent) {
            for id in mem::take(&mut self.stalled) {
                let before = self.all[&id].sent;
                while let Err(error) = self.send(id) {
                    self.all.entry(id).and_modify(|stream| stream.refuse(error, &self.device));
                }
                has_sent |= self.all[&id].sent != before;
                if !self.all[&id].held.is_empty() {
                    self.stalled.push(id);
                }
            }
        }
    }

    /// Sends a stream's commands until one must be held, or one is refused, which the caller must pass.
    fn send(&mut self, id: StreamId) -> Result<()> {
        while self.resolve_wait(id) {
            let Some(stream) = self.all.get_mut(&id) else { break };
            match stream.send(&mut self.device).inspect_err(|error| self.device.note(error))? {
                Progress::Sent => stream.pass(),
                Progress::Partly => {}
                Progress::Blocked => break,
            }
        }
        Ok(())
    }

    /// Passes the waits at a stream's head that are over, or leaves the first to the device if it can do it. Returns
    /// whether there is a step to send.
    fn resolve_wait(&mut self, id: StreamId) -> bool {
        while let Some(&Step::Wait(mark)) = self.all[&id].held.front() {
            let source = self.all.get_mut(&mark.stream);
            if source.as_ref().is_some_and(|source| source.sent < mark.position) {
                return false;
            }
            let event = source.filter(|source| source.finished < mark.position).and_then(|source| {
                source.observe(&mut self.device);
                source.event_for(mark.position).filter(|_| source.finished < mark.position)
            });
            self.all.entry(id).and_modify(|stream| match event {
                Some(event) => stream.held[0] = Step::Hold(event),
                None => stream.pass(),
            });
        }
        !self.all[&id].held.is_empty()
    }
}
