//! Calls that concern one device.

use std::ffi::c_int;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use cutover_core::backend::BackendError;
use cutover_gpu::Result;

use crate::api::DeviceAttribute;
use crate::library::{Hip, call};

/// How soon a thread that waits for an errand notices a fault.
const FAULT_CHECK_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(super) struct Device {
    pub(super) hip: &'static Hip,
    pub(super) ordinal: c_int,
    /// Whether HIP has other devices.
    pub(super) has_neighbours: bool,
}

impl Device {
    /// Runs `work` with this as HIP's current device. Each thread has its own, and a program that also uses HIP itself
    /// gets its choice back.
    pub(super) fn enter<T>(self, work: impl FnOnce(&'static Hip) -> Result<T>) -> Result<T> {
        let mut before = 0;
        // SAFETY: `before` is writable.
        unsafe { call!(self.hip, hipGetDevice(&mut before)) }?;
        if before == self.ordinal {
            return work(self.hip);
        }
        // SAFETY: it takes only a number.
        let set = |ordinal| unsafe { call!(self.hip, hipSetDevice(ordinal)) };
        set(self.ordinal)?;
        let outcome = work(self.hip);
        set(before).and(outcome)
    }

    pub(super) fn attribute(self, attribute: DeviceAttribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: `value` is writable.
        unsafe { call!(self.hip, hipDeviceGetAttribute(&mut value, attribute, self.ordinal)) }?;
        Ok(value.cast_unsigned())
    }
}

/// A thread for the calls in which HIP waits for the whole device. After a fault those never return.
pub(super) struct Errands {
    device: Device,
    queue: Sender<Box<dyn FnOnce() + Send>>,
}

impl Errands {
    pub(super) fn start(device: Device) -> Result<Self> {
        let (queue, errands) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let run = move || errands.into_iter().for_each(|errand| errand());
        thread::Builder::new().name("cutover-hip".into()).spawn(run).map_err(|_| BackendError::OutOfMemory)?;
        Ok(Self { device, queue })
    }

    /// Waits until `work` has ended or the GPUs have failed.
    pub(super) fn run(&self, work: impl FnOnce(&Hip) -> Result<()> + Send + 'static) -> Result<()> {
        let (device, (reply, outcome)) = (self.device, mpsc::channel());
        self.queue.send(Box::new(move || drop(reply.send(device.enter(work))))).map_err(|_| BackendError::Exiting)?;
        loop {
            match outcome.recv_timeout(FAULT_CHECK_PERIOD) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => device.hip.ensure_sound()?,
                Err(RecvTimeoutError::Disconnected) => return Err(BackendError::Exiting),
            }
        }
    }
}
