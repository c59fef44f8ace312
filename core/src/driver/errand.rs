//! Errands: what the host does in a stream's order.
//!
//! An errand may block for as long as it likes, so no thread that runs kernels may run one. A
//! stream that has errands has a thread of its own, which ends with the last of them. The backend
//! sees only an event before each errand and a gate after it.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;

use super::Result;
use super::owned::Marker;
use crate::host::Host;
use crate::sync::Mutex;

pub(super) struct Errand {
    /// Reached when the work before the errand has finished.
    pub start: Marker,
    pub task: Box<dyn FnOnce() + Send>,
    /// Holds the work after the errand until it is dropped.
    pub gate: Marker,
}

/// One stream's errands.
#[derive(Default)]
pub(super) struct Errands {
    /// Those that have not begun. `None` while the stream has no thread.
    waiting: Mutex<Option<VecDeque<Errand>>>,
}

impl Errands {
    /// Runs an errand after the earlier ones. If no thread can start, it is dropped.
    pub fn add(self: &Arc<Self>, errand: Errand, host: &Arc<dyn Host>) -> Result<()> {
        let mut waiting = self.waiting.lock(&**host);
        if waiting.is_none() {
            let (errands, their_host) = (self.clone(), host.clone());
            host.spawn(Box::new(move || errands.run(&*their_host)))?;
        }
        waiting.get_or_insert_default().push_back(errand);
        Ok(())
    }

    fn run(&self, host: &dyn Host) {
        while let Some(Errand { start, task, gate }) = self.next(host) {
            start.wait();
            task();
            drop(gate);
        }
    }

    fn next(&self, host: &dyn Host) -> Option<Errand> {
        let mut waiting = self.waiting.lock(host);
        let next = waiting.as_mut()?.pop_front();
        if next.is_none() {
            *waiting = None;
        }
        next
    }
}
