//! The checks of barriers, warp operations and loops that wait.

use alloc::vec::Vec;
use core::hash::BuildHasher;
use core::sync::atomic::Ordering;

use cutover_core::check::{self, Action, Kind, Memory};
use cutover_core::ir::resumable::{Exchange, Wait, WarpOp};
use cutover_core::ir::scheduler::{Turn, set_bits};
use cutover_core::ir::{Point, Space, Type, WARP_LANES};
use hashbrown::DefaultHashBuilder;

use super::findings::Deed;
use super::flow;
use super::order::Thread;
use super::undefined::Taint;
use super::watch::{Running, Watch};
use crate::registers::Row;

/// How long nothing at all may change before a loop counts as a deadlock. Until then the host may
/// yet copy what it waits for.
const PATIENCE_NS: u64 = 5_000_000_000;

/// Where a thread is suspended.
#[derive(Clone, Copy)]
struct Stand {
    wait: check::Wait,
    step: usize,
    point: Point,
}

#[derive(Default)]
pub struct Waits {
    /// For each thread that is at a barrier or a warp operation.
    stands: Vec<Option<Stand>>,
    /// The step of each thread's last write to global memory since the last barrier.
    pub last_writes: Vec<Option<usize>>,
    /// For each such step after which threads have exited, the first of them.
    leavers: Vec<(usize, Thread)>,
    hasher: DefaultHashBuilder,
    /// Of the variables, when the block last gave way.
    last_hash: u64,
    /// The last strong read, while nothing moves.
    pub last_read: Option<(Deed, Memory)>,
}

impl Waits {
    pub fn start(&mut self, threads: usize) {
        self.stands.clear();
        self.stands.resize(threads, None);
        self.last_writes.clear();
        self.last_writes.resize(threads, None);
        self.leavers.clear();
        self.last_read = None;
    }
}

impl Watch<'_> {
    fn waiting(&self, index: usize) -> Option<Deed> {
        let Stand { wait, step, .. } = (*self.block.waits.stands.get(index)?)?;
        Some(Deed { action: Action::Wait(wait), thread: self.thread(0, index), step })
    }

    pub(super) fn suspend(&mut self, point: Point, running: &Running) {
        let (step, wait) = (running.step, self.launch.findings.program.entries[point].wait);
        for lane in set_bits(running.lanes).filter(|_| matches!(wait, Wait::Barrier | Wait::Warp(_))) {
            let (thread, mask) =
                (self.thread(running.warp, lane), running.variables[Exchange::Members as usize][lane] as u32);
            let wait = if wait == Wait::Barrier { check::Wait::Barrier } else { check::Wait::Warp { mask } };
            if wait != check::Wait::Barrier && mask >> lane & 1 == 0 {
                let deed = Deed { action: Action::LeaveSelfOut { mask }, thread, step };
                self.launch.findings.add(Kind::BadWarpMask, &[deed], |_| None);
            }
            self.block.waits.stands[usize::from(thread.index)] = Some(Stand { wait, step, point });
        }
    }

    pub(super) fn exit(&mut self, running: &Running) {
        for lane in set_bits(running.lanes) {
            let (thread, waits) = (self.thread(running.warp, lane), &mut self.block.waits);
            let last_write = waits.last_writes[usize::from(thread.index)];
            if let Some(step) = last_write.filter(|&step| waits.leavers.iter().all(|&(known, _)| known != step)) {
                waits.leavers.push((step, thread));
            }
        }
    }

    /// Sees a turn before it runs. The first after a barrier shows that all have passed it.
    pub fn start_turn(&mut self, turn: Turn) {
        if self.block.waits.stands[turn.warp * WARP_LANES + turn.lanes.trailing_zeros() as usize].is_some() {
            self.check_barrier();
            self.block.waits.stands.fill(None);
            self.block.waits.last_writes.fill(None);
            self.block.waits.leavers.clear();
            self.block.order.barrier(&mut self.launch.clock);
        }
    }

    fn check_barrier(&mut self) {
        let (program, notes) = (self.launch.findings.program.clone(), self.launch.findings.notes.clone());
        let is_aligned = |stand: Stand| notes.is_aligned_barrier(program.lines[stand.step]);
        let mut pairs = Vec::new();
        let mut checked = None;
        for (warp, stands) in self.block.waits.stands.chunks(WARP_LANES).enumerate() {
            let mut waiting = (warp * WARP_LANES..).zip(stands).filter_map(|(index, &stand)| Some((index, stand?)));
            let Some((first, stand)) = waiting.next() else { continue };
            if let Some((other, _)) =
                waiting.find(|&(_, other)| other.point != stand.point && is_aligned(stand) && is_aligned(other))
            {
                pairs.extend(self.waiting(first).zip(self.waiting(other)));
            }
            if checked.replace(stand.point) != Some(stand.point) && is_aligned(stand) {
                for &(step, thread) in &self.block.waits.leavers {
                    let tails =
                        self.launch.tails.entry(stand.point).or_insert_with(|| flow::tail(&program, stand.point));
                    if tails.contains(step) {
                        let skipper = Deed { action: Action::SkipBarrier, thread, step };
                        pairs.extend(self.waiting(first).map(|waiter| (waiter, skipper)));
                    }
                }
            }
        }
        pairs
            .into_iter()
            .for_each(|pair| self.launch.findings.add(Kind::DivergentBarrier, &<[_; 2]>::from(pair), |_| None));
    }

    /// Sees lanes that have met, and the lanes that their shuffle read.
    pub fn meet(&mut self, warp: usize, op: WarpOp, lanes: u32, sources: &Row) {
        self.block.order.meet(warp, lanes, &mut self.launch.clock);
        let [values, source_row] = [Exchange::Value, Exchange::Source].map(|row| self.variable_row(warp, row as usize));
        let old: [Taint; WARP_LANES] = core::array::from_fn(|lane| self.block.variables.get(values, lane));
        let doubtful = self.block.variables.lanes(values) & lanes;
        let mut absent = None;
        for lane in set_bits(lanes) {
            let stand = self.block.waits.stands[warp * WARP_LANES + lane].take();
            let source = sources[lane] as usize % WARP_LANES;
            let taint = match (op, stand) {
                (WarpOp::Shuffle, Some(Stand { wait: check::Wait::Warp { mask }, step, .. }))
                    if lanes >> source & 1 == 0 =>
                {
                    let action = Action::ReadAbsentLane { lane: source as u32, mask };
                    let deed = Deed { action, thread: self.thread(warp, lane), step };
                    let origin = *absent.get_or_insert_with(|| self.launch.add_source(Kind::BadWarpMask, deed, None));
                    self.block.is_tainted = true;
                    Taint { bits: Type::B32.mask(), origin: origin.significant() }
                }
                (WarpOp::Shuffle, _) => {
                    self.block.variables.get(source_row, lane).spread_to(Type::B32.mask()).or(old[source])
                }
                _ => {
                    set_bits(doubtful).next().map_or_else(Taint::default, |first| old[first].spread_to(doubtful.into()))
                }
            };
            self.block.variables.set(values, lane, taint);
        }
    }

    /// Reports threads that wait for one another.
    pub fn deadlock(&mut self) {
        let threads = 0..self.block.waits.stands.len();
        let pair = threads.filter_map(|index| self.waiting(index)).find_map(|waiter| {
            let Action::Wait(check::Wait::Warp { mask }) = waiter.action else { return None };
            let members = set_bits(mask).filter_map(|lane| self.waiting(waiter.thread.warp() * WARP_LANES + lane));
            let elsewhere = |other: &Deed| (other.action, other.step) != (waiter.action, waiter.step);
            Some([waiter, members.into_iter().find(elsewhere)?])
        });
        pair.into_iter().for_each(|pair| self.launch.findings.add(Kind::Deadlock, &pair, |_| None));
    }

    /// Sees a block give way. Gives the step where it waits, if it will do so for ever.
    pub fn give_way(&mut self, variables: &[Row]) -> Option<usize> {
        self.launch.give_up_turn();
        let (waits, checks) = (&mut self.block.waits, &self.launch.checks);
        let hash = waits.hasher.hash_one(variables);
        if core::mem::replace(&mut waits.last_hash, hash) != hash || self.launch.is_moving {
            self.launch.is_moving = false;
            checks.note_progress();
            return None;
        }
        let still_for = checks.host.now_ns().saturating_sub(checks.last_progress.load(Ordering::Relaxed));
        let (read, memory) = waits.last_read.take().filter(|_| still_for > PATIENCE_NS)?;
        // Named barriers are loops over the driver's own part of shared memory.
        let reserved = self.launch.findings.notes.reserved_shared_bytes().into();
        let memory = Some(memory).filter(|memory| memory.space != Space::Shared || memory.address >= reserved);
        let wait = if memory.is_some() { check::Wait::Loop } else { check::Wait::Barrier };
        self.launch.findings.add(Kind::Deadlock, &[Deed { action: Action::Wait(wait), ..read }], |_| memory);
        Some(read.step)
    }
}
