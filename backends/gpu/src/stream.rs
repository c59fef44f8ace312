//! One stream: the commands that are held on the host, and the lane of those that are not.
//!
//! Commands are counted. One is *sent* once the runtime has all of it, and later *finished*.

use std::collections::VecDeque;
use std::sync::Arc;

use cutover_core::backend::{BackendError, EventId, Fault, FaultKind, Launch, StreamId};

use crate::device::{Device, lasting};
use crate::kernel::Kernel;
use crate::lane::{Lane, Sealed};
use crate::transfer::Piecemeal;
use crate::{Result, Runtime};

/// A place in a stream, reached when that many of its commands have finished.
#[derive(Clone, Copy)]
pub struct Mark {
    pub stream: StreamId,
    pub position: u64,
}

pub enum Step<R: Runtime> {
    Transfer(Piecemeal),
    Launch(Arc<Kernel<R>>, Launch),
    Record(EventId),
    /// A wait for a place that has yet to be sent.
    Wait(Mark),
    /// A wait that the device can do.
    Hold(Arc<R::Event>),
}

/// What came of an attempt to send a step.
pub enum Progress {
    Sent,
    /// A piece has been sent, and more can follow.
    Partly,
    /// Nothing more can be sent until some of the stream's work has finished.
    Blocked,
}

pub struct Stream<R: Runtime> {
    pub held: VecDeque<Step<R>>,
    pub sent: u64,
    pub finished: u64,
    pub fault: Option<Fault>,
    pub is_urgent: bool,
    lane: Option<Lane<R>>,
}

impl<R: Runtime> Stream<R> {
    pub fn new() -> Self {
        Self { held: VecDeque::new(), sent: 0, finished: 0, fault: None, is_urgent: false, lane: None }
    }

    /// How many commands it has been given.
    pub fn length(&self) -> u64 {
        self.sent + self.held.len() as u64
    }

    /// Counts the first step as sent.
    pub fn pass(&mut self) {
        self.held.pop_front();
        self.sent += 1;
        if self.lane.is_none() {
            self.finished = self.sent;
        }
    }

    /// Drops the first step, which the runtime refused after its caller had gone. That is a fault.
    pub fn refuse(&mut self, error: BackendError, device: &Device<R>) {
        if self.fault.is_none() && device.failure.is_none() {
            let kind = FaultKind::Vendor(lasting(error));
            self.fault = Some(match self.held.front() {
                Some(Step::Launch(kernel, _)) => Fault { kind, kernel: kernel.name.clone(), line: None },
                _ => Fault::of_transfer(kind),
            });
        }
        self.pass();
    }

    /// Sends the first step, or a piece of it. That is not a [`Step::Wait`].
    pub fn send(&mut self, device: &mut Device<R>) -> Result<Progress> {
        if self.is_blocked() {
            self.observe(device);
            if self.is_blocked() {
                return Ok(Progress::Blocked);
            }
        }
        let Some(step) = self.held.front_mut() else { return Ok(Progress::Blocked) };
        let is_dropped = match step {
            Step::Transfer(transfer) => transfer.is_over() || self.fault.is_some(),
            Step::Launch(..) => self.fault.is_some(),
            _ => false,
        };
        if is_dropped || device.failure.is_some() {
            return Ok(Progress::Sent);
        }
        let lane = self.lane.take().map_or_else(|| device.lend_lane(self.is_urgent), Ok)?;
        let mut port = self.lane.insert(lane).port(&device.runtime, &mut device.memory);
        let is_whole = match step {
            Step::Transfer(transfer) => transfer.send(&mut port).map(|()| transfer.is_over())?,
            Step::Launch(kernel, launch) => kernel.launch(&mut port, launch).map(|()| true)?,
            Step::Record(event) => {
                port.record(*event);
                true
            }
            Step::Hold(event) => {
                port.hold(event.clone()).unwrap_or_else(|error| device.fail(error));
                true
            }
            Step::Wait(_) => unreachable!("a wait is sent as a hold"),
        };
        if self.lane.as_ref().is_some_and(Lane::must_seal) {
            self.seal(device, self.sent + u64::from(is_whole));
        }
        Ok(if is_whole { Progress::Sent } else { Progress::Partly })
    }

    /// Whether the first step must wait for work on the device.
    fn is_blocked(&self) -> bool {
        let needs_idle_stream =
            matches!(self.held.front(), Some(Step::Transfer(transfer)) if transfer.needs_idle_stream());
        self.lane.as_ref().is_some_and(|lane| needs_idle_stream || lane.is_full())
    }

    fn seal(&mut self, device: &mut Device<R>, position: u64) {
        if let Some(lane) = self.lane.as_mut().filter(|lane| lane.has_open_work() && device.failure.is_none()) {
            lane.seal(&device.runtime, position).unwrap_or_else(|error| device.fail(error));
        }
    }

    /// An event to wait for on the way to a position. Once [`Self::observe`] has looked, `None` means that all that
    /// was sent has finished.
    pub fn event_for(&self, position: u64) -> Option<Arc<R::Event>> {
        self.lane.as_ref()?.event_for(position).cloned()
    }

    /// Reads the status word. A kernel that is still running may have written it.
    pub fn look_for_fault(&mut self, device: &Device<R>) {
        if self.fault.is_none() {
            self.fault = self.lane.as_ref().and_then(Lane::status).map(|status| device.fault(status));
        }
    }

    /// Finds out how much has finished, and makes sure that the rest can be waited for.
    pub fn observe(&mut self, device: &mut Device<R>) {
        self.seal(device, self.sent);
        self.collect(device);
    }

    /// Finds out which batches have finished. The lane goes back with the last.
    pub fn collect(&mut self, device: &mut Device<R>) {
        while let Some(lane) = self.lane.as_mut().filter(|_| device.failure.is_none()) {
            let concluded = lane.take_finished(&device.runtime);
            match concluded.and_then(|sealed| sealed.map(|sealed| self.conclude(sealed, device)).transpose()) {
                Ok(Some(())) => {}
                Ok(None) => break,
                Err(error) => device.fail(error),
            }
        }
        if let Some(lane) = self.lane.take_if(|lane| lane.is_empty() || device.failure.is_some()) {
            self.finished = self.sent;
            device.take_back(lane);
        }
    }

    fn conclude(&mut self, Sealed { batch, event, position }: Sealed<R>, device: &mut Device<R>) -> Result<()> {
        self.look_for_fault(device);
        // A download is first in line until it is over, unless it was refused halfway.
        if let (Some(parcel), Some(Step::Transfer(download))) = (batch.parcel, self.held.front_mut())
            && position == self.sent
            && self.fault.is_none()
        {
            download.deliver(parcel);
        }
        batch.staging.into_iter().for_each(|staging| device.memory.recycle(staging));
        self.finished = position;
        batch.recorded.map_or(Ok(()), |id| device.stamp(id, event))
    }
}
