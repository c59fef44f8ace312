//! Synchronisation: where a caller learns of a kernel's fault and sees what it printed.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::context::Context;
use super::fault::Report;
use super::owned::Queue;
use super::{ContextHandle, Driver, Result};
use crate::backend::FaultKind;

impl Driver {
    /// Waits for all of a context's work.
    pub fn synchronize_context(&self, handle: ContextHandle) -> Result<()> {
        self.lock().contexts.or_current(handle, self.thread())?.resources.streams.captures.refuse_any()?;
        self.drain_context(handle)
    }

    /// The same, even while some of its streams are capturing.
    pub(super) fn drain_context(&self, handle: ContextHandle) -> Result<()> {
        let mut state = self.lock();
        let context = state.contexts.or_current(handle, self.thread())?;
        let (context, queues) = (context.handle, context.resources.streams.queues().collect::<Vec<_>>());
        drop(state);
        self.wait_for(context, &queues)
    }

    /// Drops the current context's unfinished work, which is a fault if there is any.
    pub fn cancel_work(&self) -> Result<()> {
        let mut state = self.lock();
        let streams = &state.contexts.or_current(ContextHandle::NULL, self.thread())?.resources.streams;
        streams.queues().try_for_each(|queue| queue.cancel())
    }

    /// Waits for some of a context's queues, then settles it. The lock must not be held.
    pub(super) fn wait_for(&self, context: ContextHandle, queues: &[Arc<Queue>]) -> Result<()> {
        queues.iter().for_each(|queue| queue.synchronize());
        self.settle(context)
    }

    /// Prints what a context's kernels have written, and fails if one of them faulted. The lock
    /// must not be held.
    pub(super) fn settle(&self, handle: ContextHandle) -> Result<()> {
        let mut state = self.lock();
        let context = state.contexts.get(handle)?;
        let report = self.sweep(context);
        let outcome = context.usable().map(drop);
        let messages = context.resources.take_messages();
        state.pools.release_excess();
        self.unlock_and_report(state, report);
        let printed = messages.map_or(Ok(()), |messages| self.print(handle, messages));
        outcome.and(printed)
    }

    /// Looks over a context's streams, and makes the first fault among them, or else its device's
    /// failure, the context's.
    #[must_use]
    pub(super) fn sweep(&self, context: &mut Context) -> Option<Report> {
        let resources = &mut context.resources;
        let fault = resources.streams.sweep();
        if resources.fault.is_some() {
            return None;
        }
        let failure = || context.device.backend.failure().map(FaultKind::Vendor);
        resources.fault = fault.as_ref().map(|fault| fault.kind.clone()).or_else(failure);
        fault.map(|fault| Report::new(fault, resources.modules.kernels()))
    }
}
