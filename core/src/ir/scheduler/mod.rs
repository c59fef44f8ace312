//! Decides which lanes of a block run which region of a [`Resumable`](super::resumable::Resumable) next.
//!
//! The caller asks for a [`Turn`], runs it, and [suspends](Scheduler::suspend) the lanes that
//! yielded; the turn's other lanes have exited. A warp keeps the processor until all its lanes wait.
//! Provided that every loop that waits for another thread passes a [`Wait::Poll`] point, every lane
//! makes progress. Nothing here allocates.

#[cfg(test)]
mod tests;
mod warp;

use warp::Warp;
pub use warp::lanes_where;

use super::resumable::{Exchange, Wait, WarpOp};
use super::{Point, WARP_LANES};

/// The most warps that a block can have.
pub const MAX_WARPS: usize = 32;

/// Lanes of one warp that run a region together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub warp: usize,
    pub point: Point,
    pub lanes: u32,
}

/// What a block does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Run(Turn),
    /// Every warp has had its chance, and some lanes are still polling, perhaps for the host or
    /// another block. This is the moment to let those run; then ask again.
    Polling,
    /// Every thread has exited.
    Finished,
    /// The threads that are left wait for one another, some of them at this point.
    Deadlock(Point),
}

/// The [`Exchange`] variables of a block's threads.
pub trait Exchanges {
    /// A variable's value in each lane of a warp.
    fn read(&self, warp: usize, variable: Exchange) -> [u32; WARP_LANES];

    /// Sets [`Exchange::Value`] in each lane of a warp.
    fn write_values(&mut self, warp: usize, values: [u32; WARP_LANES]);

    /// Hears that some lanes have met at a warp operation.
    fn met(&mut self, _warp: usize, _op: WarpOp, _lanes: u32) {}
}

/// The numbers of the bits that are set in a mask, lowest first.
#[inline]
pub fn set_bits(mut mask: u32) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// Where each thread of one block stands.
#[derive(Clone, Debug, Default)]
pub struct Scheduler {
    warps: [Warp; MAX_WARPS],
    warp_count: usize,
    /// The warps still to be visited in this round. The lowest is the running one.
    this_round: u32,
    /// The warps whose polling lanes gave way in this round.
    next_round: u32,
}

impl Scheduler {
    /// Starts a block with every thread at point 0, and forgets the last one.
    ///
    /// # Panics
    /// If the threads need more than [`MAX_WARPS`].
    pub fn start(&mut self, threads: usize) {
        self.warp_count = threads.div_ceil(WARP_LANES);
        for (index, warp) in self.warps[..self.warp_count].iter_mut().enumerate() {
            warp.start(low_bits(threads - index * WARP_LANES));
        }
        self.this_round = low_bits(self.warp_count);
        self.next_round = 0;
    }

    /// Hands out the next turn, first carrying out the warp operations whose lanes have met.
    pub fn next(&mut self, exchanges: &mut impl Exchanges) -> Next {
        loop {
            while let Some(index) = set_bits(self.this_round).next() {
                let warp = &mut self.warps[index];
                warp.meet(index, exchanges);
                if let Some((point, lanes)) = warp.take_ready() {
                    return Next::Run(Turn { warp: index, point, lanes });
                }
                self.this_round &= !(1 << index);
                self.next_round |= u32::from(warp.end_visit()) << index;
            }
            if self.next_round != 0 {
                self.this_round = core::mem::take(&mut self.next_round);
                return Next::Polling;
            }
            let warps = &mut self.warps[..self.warp_count];
            if let Some(point) = warps.iter().find_map(Warp::unmet_point) {
                return Next::Deadlock(point);
            }
            for (index, warp) in warps.iter_mut().enumerate() {
                self.this_round |= u32::from(warp.pass_barrier()) << index;
            }
            if self.this_round == 0 {
                return Next::Finished;
            }
        }
    }

    /// Records that some of the last turn's lanes yielded to `point`, whose region has `wait`.
    #[inline]
    pub fn suspend(&mut self, warp: usize, lanes: u32, point: Point, wait: Wait) {
        if lanes != 0 {
            self.warps[warp].suspend(lanes, point, wait);
        }
    }
}

/// A mask of `count` bits, or of all 32 if that is fewer.
fn low_bits(count: usize) -> u32 {
    if count >= 32 { u32::MAX } else { (1 << count) - 1 }
}
