//! Events: how a thread sleeps until a GPU, or another thread, has something to tell it.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::Errno;
use crate::requests::{AwaitedEvent, CreateEvent, MemoryException};

const SIGNAL: u32 = 0;
const MEMORY_EXCEPTION: u32 = 8;

/// A signal's number is also its slot in a page of the runtime's. Past the limit, the runtime polls its signals.
const SIGNAL_IDS: Range<u32> = 1..4096;
const OTHER_IDS: Range<u32> = 0x4000_0000..u32::MAX;
const FOREVER: u32 = u32::MAX;

struct Event {
    kind: u32,
    auto_reset: bool,
    /// Whether the next wait ends at once.
    pending: bool,
    /// Starts at 1, and grows each time that the event is set. A waiter that names an older age has missed that.
    age: u64,
    exception: Option<MemoryException>,
}

impl Event {
    fn set(&mut self) {
        self.pending = true;
        self.age += 1;
    }
}

#[derive(Default)]
pub struct Events {
    events: Mutex<HashMap<u32, Event>>,
    changed: Condvar,
}

impl Events {
    pub fn create(&self, request: &mut CreateEvent) -> Result<(), Errno> {
        let mut events = self.events.lock();
        let mut ids = if request.kind == SIGNAL { SIGNAL_IDS } else { OTHER_IDS };
        let id = ids.find(|id| !events.contains_key(id)).ok_or(libc::ENOSPC)?;
        let auto_reset = request.auto_reset != 0;
        events.insert(id, Event { kind: request.kind, auto_reset, pending: false, age: 1, exception: None });
        (request.event_id, request.trigger_data, request.slot) = (id, id, id);
        // The runtime has its own page of slots, and only tests this for zero.
        request.page_offset = (request.kind == SIGNAL).into();
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Result<(), Errno> {
        self.events.lock().remove(&id).ok_or(libc::EINVAL)?;
        self.changed.notify_all();
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<(), Errno> {
        self.events.lock().get_mut(&id).filter(|event| event.kind == SIGNAL).ok_or(libc::EINVAL)?.set();
        self.changed.notify_all();
        Ok(())
    }

    pub fn report(&self, exception: MemoryException) {
        for event in self.events.lock().values_mut().filter(|event| event.kind == MEMORY_EXCEPTION) {
            event.exception = Some(exception);
            event.set();
        }
        self.changed.notify_all();
    }

    /// Tells whether the events came in time, and writes to each what it has to say.
    pub fn wait(&self, awaited: &mut [AwaitedEvent], for_all: bool, milliseconds: u32) -> Result<bool, Errno> {
        let deadline = Instant::now() + Duration::from_millis(milliseconds.into());
        let mut events = self.events.lock();
        let known_age = |awaited: &AwaitedEvent| match (events.get(&awaited.event_id), awaited.data[0]) {
            (None, _) => Err(libc::EINVAL),
            (Some(event), 0) => Ok(event.age),
            (Some(_), age) => Ok(age),
        };
        let known_ages = awaited.iter().map(known_age).collect::<Result<Vec<_>, _>>()?;
        let has_come = |event: &Event, known_age| event.pending || event.age != known_age;
        loop {
            let mut come = 0;
            for (awaited, &age) in awaited.iter().zip(&known_ages) {
                come += usize::from(has_come(events.get(&awaited.event_id).ok_or(libc::EIO)?, age));
            }
            if come >= if for_all { awaited.len() } else { 1 } {
                break;
            } else if milliseconds == FOREVER {
                self.changed.wait(&mut events);
            } else if self.changed.wait_until(&mut events, deadline).timed_out() {
                return Ok(false);
            }
        }
        for awaited in awaited {
            let event = events.get_mut(&awaited.event_id).ok_or(libc::EIO)?;
            event.pending &= !event.auto_reset;
            if let Some(exception) = event.exception {
                awaited.data = zerocopy::transmute!(exception);
            } else if awaited.data[0] != 0 {
                awaited.data[0] = event.age;
            }
        }
        Ok(true)
    }
}
