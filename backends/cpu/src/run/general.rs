//! Runs a block on the general path: core's scheduler picks the lanes, generated code runs them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use cranelift_entity::{EntityRef, PrimaryMap};
use cutover_core::backend::FaultKind;
use cutover_core::ir::resumable::{Exchange, Wait};
use cutover_core::ir::scheduler::{Exchanges, Next, Scheduler, Turn, lanes_where};
use cutover_core::ir::{Point, WARP_LANES};

use super::Stop;
use super::workspace::Entry;
use crate::abi::{EXITED, WarpHeader};

/// A block that has polled this often probably waits for a thread that has no core.
const POLLS_PER_YIELD: u32 = 1024;

/// Counts a thread's polls, and now and then offers its core.
#[derive(Default)]
pub(super) struct Patience(u32);

impl Patience {
    pub(super) fn note_poll(&mut self) {
        self.0 = self.0.wrapping_add(1);
        if self.0.is_multiple_of(POLLS_PER_YIELD) {
            thread::yield_now();
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Polling,
    Ended,
}

/// The blocks of one launch, as one thread runs them.
pub(super) struct Blocks<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) waits: &'a PrimaryMap<Point, Wait>,
    pub(super) warp_state_bytes: usize,
    pub(super) threads: usize,
    /// Set when the launch has ended early, so that what a block polls for may never come.
    pub(super) stopped: &'a AtomicBool,
}

impl Blocks<'_> {
    pub(super) fn run(&mut self, block: u64, scheduler: &mut Scheduler) -> Result<(), Stop> {
        scheduler.start(self.threads);
        let mut patience = Patience::default();
        while self.advance(block, scheduler)? == Progress::Polling {
            patience.note_poll();
        }
        Ok(())
    }

    /// Runs a block that has been started, until it ends or its threads poll.
    pub(super) fn advance(&mut self, block: u64, scheduler: &mut Scheduler) -> Result<Progress, Stop> {
        loop {
            match scheduler.next(self) {
                Next::Run(turn) => self.take_turn(block, turn, scheduler)?,
                Next::Polling if !self.stopped.load(Ordering::Relaxed) => return Ok(Progress::Polling),
                Next::Polling | Next::Finished => return Ok(Progress::Ended),
                Next::Deadlock(_) => return Err(FaultKind::Deadlock.into()),
            }
        }
    }

    fn take_turn(&self, block: u64, turn: Turn, scheduler: &mut Scheduler) -> Result<(), Stop> {
        let Turn { warp, point, mut lanes } = turn;
        self.entry.call([block, warp as u64, point.index() as u64, lanes.into()])?;
        // SAFETY: no code is running that could write to the header.
        let next = unsafe { &(*self.header(warp)).next };
        while let Some(&target) = next.get(lanes.trailing_zeros() as usize) {
            let together = lanes & lanes_where(next, |point| point == target);
            lanes &= !together;
            if target != EXITED {
                let point = Point::new(target as usize);
                // Only a wild store can have put something else there.
                let wait = self.waits.get(point).ok_or(FaultKind::IllegalAddress)?;
                scheduler.suspend(warp, together, point, *wait);
            }
        }
        Ok(())
    }

    /// A header in this thread's state, which the layout sized for every warp of the block.
    fn header(&self, warp: usize) -> *mut WarpHeader {
        self.entry.state().wrapping_add(warp * self.warp_state_bytes).cast()
    }
}

impl Exchanges for Blocks<'_> {
    fn read(&self, warp: usize, variable: Exchange) -> [u32; WARP_LANES] {
        // SAFETY: the scheduler names only this block's warps, and no code is running.
        unsafe { (*self.header(warp)).exchange[variable as usize] }
    }

    fn write_values(&mut self, warp: usize, values: [u32; WARP_LANES]) {
        // SAFETY: as in `read`.
        unsafe { (*self.header(warp)).exchange[Exchange::Value as usize] = values };
    }
}
