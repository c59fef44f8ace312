//! Which earlier accesses happen before a thread's next one (PTX ISA 9.1, 8.9).
//!
//! A launch has one clock, which ticks whenever threads synchronise. A thread's [`Knowledge`] lists
//! sets of threads, each with the time up to which their accesses are behind it. Wherever this is
//! simpler than the memory model it orders more, and so can miss a race but not invent one.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;

use cutover_core::ir::scheduler::set_bits;
use cutover_core::ir::{Scope, WARP_LANES};

/// A thread that has heard from more sets than this takes the older half's time as everyone's.
const MAX_COVERS: usize = 128;
const ALL_WARPS: u16 = 0;

/// A thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// With x changing fastest, as in `index`.
    pub block: u32,
    pub index: u16,
}

impl Thread {
    pub fn warp(self) -> usize {
        usize::from(self.index) / WARP_LANES
    }

    pub fn lane(self) -> usize {
        usize::from(self.index) % WARP_LANES
    }
}

/// Some threads' accesses up to a time.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cover {
    block: u32,
    /// A warp's number plus one, or [`ALL_WARPS`].
    warp: u16,
    lanes: u32,
    time: u32,
    /// Whether a fence has made them visible outside their block.
    published: bool,
}

impl Cover {
    fn includes(&self, other: &Self) -> bool {
        self.block == other.block
            && (self.warp == ALL_WARPS || self.warp == other.warp && other.lanes & !self.lanes == 0)
            && self.time >= other.time
            && self.published >= other.published
    }
}

struct Covers {
    /// The accesses of all threads before this time.
    floor: u32,
    list: Vec<Cover>,
}

/// The accesses that are behind a thread. Copies are cheap, and compare by identity.
#[derive(Clone, Default)]
pub struct Knowledge(Option<Arc<Covers>>);

impl Knowledge {
    fn new(mut floor: u32, mut all: Vec<Cover>) -> Self {
        all.sort_unstable_by_key(|cover| (cover.block, Reverse(cover.time), cover.warp, !cover.published));
        let mut list: Vec<Cover> = Vec::with_capacity(all.len());
        for cover in all.into_iter().filter(|cover| cover.time >= floor) {
            if !list.iter().rev().take_while(|kept| kept.block == cover.block).any(|kept| kept.includes(&cover)) {
                list.push(cover);
            }
        }
        if list.len() > MAX_COVERS {
            list.sort_unstable_by_key(|cover| Reverse(cover.time));
            floor = list[MAX_COVERS / 2].time.saturating_add(1);
            list.truncate(MAX_COVERS / 2);
        }
        Self(Some(Arc::new(Covers { floor, list })))
    }

    fn floor(&self) -> u32 {
        self.0.as_ref().map_or(0, |covers| covers.floor)
    }

    fn covers(&self) -> impl Iterator<Item = Cover> {
        self.0.iter().flat_map(|covers| covers.list.iter().copied())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    fn has(&self, thread: Thread, time: u32) -> bool {
        let (block, warp, lanes) = (thread.block, thread.warp() as u16 + 1, 1 << thread.lane());
        let access = Cover { block, warp, lanes, time, published: false };
        time < self.floor() || self.covers().any(|cover| cover.includes(&access))
    }

    /// All that some parts hold, and perhaps one more cover.
    fn union<'k>(parts: impl IntoIterator<Item = &'k Self>, more: Option<Cover>) -> Self {
        let mut distinct: Vec<&Self> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        distinct.dedup_by(|a, b| a.is(b));
        match (&distinct[..], more) {
            ([], None) => Self::default(),
            (&[only], None) => only.clone(),
            _ => {
                let floor = distinct.iter().map(|part| part.floor()).max().unwrap_or(0);
                Self::new(floor, distinct.iter().flat_map(|part| part.covers()).chain(more).collect())
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        *self = Self::union([self, other], None);
    }
}

/// A launch's time. It stops at its greatest value, where all is ordered.
#[derive(Default)]
pub struct Clock(u32);

impl Clock {
    pub fn now(&self) -> u32 {
        self.0
    }

    fn tick(&mut self) -> u32 {
        let before = self.0;
        self.0 = before.saturating_add(1);
        before
    }
}

/// What all the threads of a block have, and what each has besides.
#[derive(Default)]
struct Layers {
    common: Knowledge,
    own: Vec<Knowledge>,
}

impl Layers {
    fn start(&mut self, threads: usize) {
        self.common = Knowledge::default();
        self.own.clear();
        self.own.resize(threads, Knowledge::default());
    }

    fn pool_block(&mut self, more: Option<Cover>) {
        self.common = Knowledge::union([&self.common].into_iter().chain(&self.own), more);
        self.own.fill(Knowledge::default());
    }

    fn pool_lanes(&mut self, warp: usize, lanes: u32, more: Option<Cover>) {
        let own = &mut self.own[warp * WARP_LANES..];
        let pooled = Knowledge::union(set_bits(lanes).map(|lane| &own[lane]), more);
        set_bits(lanes).for_each(|lane| own[lane] = pooled.clone());
    }
}

/// The knowledge of one block's threads.
#[derive(Default)]
pub struct BlockOrder {
    block: u32,
    known: Layers,
    /// What was known at a fence, and so goes out with any later strong write. Programs fence in
    /// every thread and then signal from one, so a barrier pools this too.
    fenced: Layers,
    /// What each thread last took from memory, which a spinning one takes again and again.
    acquired: Vec<Knowledge>,
}

impl BlockOrder {
    pub fn start(&mut self, block: u32, threads: usize) {
        self.block = block;
        self.known.start(threads);
        self.fenced.start(threads);
        self.acquired.clear();
        self.acquired.resize(threads, Knowledge::default());
    }

    /// Whether what `other` did at `time` is behind a thread of this block.
    #[inline]
    pub fn is_behind(&self, thread: Thread, other: Thread, time: u32) -> bool {
        thread == other
            || self.known.common.has(other, time)
            || self.known.own[usize::from(thread.index)].has(other, time)
    }

    fn cover(&self, warp: usize, lanes: u32, clock: &mut Clock) -> Cover {
        Cover { block: self.block, warp: warp as u16 + 1, lanes, time: clock.tick(), published: false }
    }

    pub fn barrier(&mut self, clock: &mut Clock) {
        self.known.pool_block(Some(Cover { warp: ALL_WARPS, ..self.cover(0, u32::MAX, clock) }));
        self.fenced.pool_block(None);
    }

    /// Some lanes meet at a warp operation of any kind.
    pub fn meet(&mut self, warp: usize, lanes: u32, clock: &mut Clock) {
        self.known.pool_lanes(warp, lanes, Some(self.cover(warp, lanes, clock)));
        self.fenced.pool_lanes(warp, lanes, None);
    }

    /// Some lanes fence together, or are about to release.
    pub fn fence(&mut self, warp: usize, lanes: u32, scope: Scope, clock: &mut Clock) {
        let (cover, threads) =
            (self.cover(warp, lanes, clock), || set_bits(lanes).map(|lane| warp * WARP_LANES + lane));
        let own =
            threads().map(|thread| &self.known.own[thread]).chain(threads().map(|thread| &self.fenced.own[thread]));
        let mut fenced = Knowledge::union([&self.known.common].into_iter().chain(own), Some(cover));
        if scope > Scope::Block {
            fenced = Knowledge::new(
                fenced.floor(),
                fenced.covers().map(|cover| Cover { published: true, ..cover }).collect(),
            );
        }
        threads().for_each(|thread| self.fenced.own[thread] = fenced.clone());
    }

    /// What a thread's strong write passes on.
    pub fn release(&self, thread: Thread) -> Knowledge {
        Knowledge::union([&self.fenced.common, &self.fenced.own[usize::from(thread.index)]], None)
    }

    /// A thread's strong read takes what was passed on. Few programs fence after such a read.
    pub fn acquire(&mut self, thread: Thread, released: &Knowledge) {
        let index = usize::from(thread.index);
        if !self.acquired[index].is(released) {
            let (own, block) = (&mut self.known.own[index], self.block);
            let visible = released.covers().filter(|cover| cover.published || cover.block == block);
            *own = Knowledge::new(own.floor().max(released.floor()), own.covers().chain(visible).collect());
            self.acquired[index] = released.clone();
        }
    }
}
