//! Host functions and callbacks.

use alloc::sync::Arc;
use core::any::Any;

use super::graph::Operation;
use super::owned::Queue;
use super::{ContextHandle, Driver, Error, Result, StreamHandle};

/// A function of the caller's with its argument. A graph's node can hand it back to its maker.
pub trait HostCall: Any + Send + Sync {
    /// Calls it.
    fn call(&self);
}

impl<F: Fn() + Send + Sync + 'static> HostCall for F {
    fn call(&self) {
        self();
    }
}

/// What a stream calls unless its context has faulted.
pub type HostFunction = Arc<dyn HostCall>;

impl Driver {
    /// Queues a function. The stream's later work waits until it has returned.
    pub fn launch_host_function(&self, stream: StreamHandle, function: HostFunction) -> Result<()> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        if context.resources.streams.captures.contains(key) {
            drop(state);
            return self.capture(stream, Operation::Host(function));
        }
        let handle = context.handle;
        let stream = self.enter(context, key)?;
        let delay = stream.charge(1, 0)?;
        self.queue_host_function(handle, &stream.queue, function)?;
        drop(state);
        delay.serve();
        Ok(())
    }

    /// Queues a function that is called even after a fault, and is told of it.
    pub fn add_callback(&self, stream: StreamHandle, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        let prelude = self.prelude(context.handle);
        let stream = self.enter(context, key)?;
        let delay = stream.charge(1, 0)?;
        stream.queue.run_on_host(move || callback(prelude()))?;
        drop(state);
        delay.serve();
        Ok(())
    }

    /// Puts a function in one of a context's queues.
    pub(super) fn queue_host_function(
        &self,
        context: ContextHandle,
        queue: &Queue,
        function: HostFunction,
    ) -> Result<()> {
        let prelude = self.prelude(context);
        queue.run_on_host(move || {
            if prelude().is_ok() {
                function.call();
            }
        })
    }

    /// What an errand does before it calls the program: a health check, and printing kernels' messages.
    fn prelude(&self, context: ContextHandle) -> impl Fn() -> Result<()> + Send + use<> {
        let (driver, health) = (self.this.clone(), self.health_check(context));
        move || {
            let outcome = health();
            if let Some(driver) = driver.upgrade() {
                let messages = driver.lock().contexts.get(context).map(|context| context.resources.take_messages());
                // Lost text is no reason to skip the call.
                _ = messages.ok().flatten().map(|messages| driver.print(context, messages));
            }
            outcome
        }
    }

    /// Lets an errand ask whether a context is still free of faults, in any of its streams.
    pub(super) fn health_check(&self, context: ContextHandle) -> impl Fn() -> Result<()> + Send + use<> {
        let driver = self.this.clone();
        move || {
            let driver = driver.upgrade().ok_or(Error::ContextIsDestroyed)?;
            let mut state = driver.lock();
            let context = state.contexts.get(context)?;
            let report = driver.sweep(context);
            let outcome = context.usable().map(drop);
            driver.unlock_and_report(state, report);
            outcome
        }
    }
}
