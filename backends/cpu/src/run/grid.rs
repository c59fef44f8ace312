//! One launch, whose blocks any number of threads take in chunks.
//!
//! If blocks can poll, they are handed out in order and run at once, so one may wait for any earlier
//! one. In a cooperative launch it may wait for any at all: there a block that polls is set aside
//! with its memory, and any thread may take it up again.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use cutover_core::backend::{Fault, FaultKind, Launch};
use cutover_core::ir::scheduler::Scheduler;

use super::general::{Blocks, Patience, Progress};
use super::shares::Shares;
use super::workspace::Entry;
use super::{Compiled, Stop, Workspace, now_ns};
use crate::abi::Mode;
use crate::lock;

/// Work that is over before a sleeping thread could join it.
const TINY_NS: u64 = 20_000;
/// A chunk should take this long, so that the counter's cache line is seldom fought over.
const CHUNK_NS: u64 = 2_000;
/// The first chunks are this fraction of a thread's fair share, since blocks may be uneven.
const CHUNKS_PER_THREAD: u64 = 16;
/// Later ones are this fraction of what is left of a share, so that all threads end together.
const TAIL_CHUNKS_PER_SHARE: u64 = 4;
/// Tiles are cut short so that each thread gets this many. Rows are longer, and lose less by it.
const TILES_PER_THREAD: u64 = 2;
const ROWS_PER_THREAD: u64 = 8;

/// How a thread's work on a grid or a transfer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shift {
    /// Nothing is left to take.
    Completed,
    /// It left the rest to others.
    Relieved,
}

pub(crate) struct Grid {
    compiled: Arc<Compiled>,
    /// The parameter space, in a type that aligns it.
    params: Vec<u128>,
    shape: [u32; 3],
    blocks: u64,
    block_threads: usize,
    dynamic_shared_bytes: u32,
    /// The time of a block in the last launch. Only speed depends on it.
    expected_block_ns: Option<u64>,
    /// Chunks are multiples of this.
    tile_blocks: u64,
    shares: Shares,
    /// The blocks that are set aside, if the launch is cooperative and its blocks can wait.
    suspended: Option<Mutex<VecDeque<(u64, Workspace)>>>,
    busy_ns: AtomicU64,
    /// When the first thread began it, or 0.
    started_ns: AtomicU64,
    ended_ns: AtomicU64,
    stopped: AtomicBool,
    fault: OnceLock<Stop>,
}

impl Grid {
    /// A launch for about so many threads.
    pub(crate) fn new(compiled: Arc<Compiled>, launch: &Launch, threads: usize) -> Self {
        let word = |bytes: &[u8]| {
            let mut word = [0; 16];
            word[..bytes.len()].copy_from_slice(bytes);
            u128::from_ne_bytes(word)
        };
        let (blocks, threads) = (launch.grid.map(u64::from).iter().product::<u64>(), threads as u64);
        let fewest_tiles = threads * if compiled.layout.tile_is_row { ROWS_PER_THREAD } else { TILES_PER_THREAD };
        let tile_blocks = u64::from(compiled.layout.tile_in(launch.grid[0])).min(blocks.div_ceil(fewest_tiles));
        Self {
            params: launch.params.chunks(16).map(word).collect(),
            shape: launch.grid,
            blocks,
            tile_blocks,
            shares: Shares::new(blocks, if compiled.may_poll() { 1 } else { threads }, tile_blocks),
            block_threads: launch.block.iter().product::<u32>() as usize,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            expected_block_ns: Some(compiled.block_ns.load(Relaxed)).filter(|&ns| ns != 0),
            suspended: (launch.cooperative && compiled.may_poll()).then(Mutex::default),
            compiled,
            busy_ns: AtomicU64::new(0),
            started_ns: AtomicU64::new(0),
            ended_ns: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            fault: OnceLock::new(),
        }
    }

    /// Whether it is expected to be too short to be worth waking a thread for.
    pub(crate) fn is_tiny(&self) -> bool {
        self.expected_block_ns.is_some_and(|ns| ns.saturating_mul(self.blocks) < TINY_NS)
    }

    /// How many blocks wait for a thread to take them.
    pub(crate) fn blocks_left(&self) -> u64 {
        let suspended = self.suspended.as_ref().map_or(0, |suspended| lock(suspended).len() as u64);
        if self.stopped.load(Relaxed) { 0 } else { self.shares.left() + suspended }
    }

    /// Ends the launch early: each thread stops after its chunk, or when its block next polls.
    pub(crate) fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Runs chunks, as one of about `threads`, until none is left or `is_relieved` between two.
    pub(crate) fn work(&self, workspace: &mut Workspace, threads: usize, is_relieved: impl FnMut() -> bool) -> Shift {
        let start = now_ns();
        // If two threads both see 0, neither has run a block yet, so either time will do.
        if self.started_ns.load(Relaxed) == 0 {
            self.started_ns.store(start, Relaxed);
        }
        let shift = match &self.suspended {
            Some(suspended) => self.run_in_turns(suspended).map(|()| Shift::Completed),
            None => self.run_chunks(workspace, threads as u64, is_relieved),
        };
        let shift = shift.unwrap_or_else(|fault| {
            self.fault.get_or_init(|| fault);
            self.stop();
            Shift::Completed
        });
        let end = now_ns();
        self.busy_ns.fetch_add(end - start, Relaxed);
        self.ended_ns.fetch_max(end, Relaxed);
        shift
    }

    fn run_chunks(
        &self,
        workspace: &mut Workspace,
        threads: u64,
        mut is_relieved: impl FnMut() -> bool,
    ) -> Result<Shift, Stop> {
        workspace.share = self.shares.claim(workspace.share);
        let (own, sizes) = (workspace.share, self.chunk_sizes(threads));
        let (entry, scheduler) = self.prepare(workspace)?;
        while let Some(mut chunk) = self.take_chunk(own, sizes) {
            match self.on_general_path(&entry) {
                Some(mut blocks) => chunk.try_for_each(|block| blocks.run(block, scheduler))?,
                None => entry.call([chunk.start, chunk.end, 0, 0])?,
            }
            if is_relieved() {
                return Ok(Shift::Relieved);
            }
        }
        Ok(Shift::Completed)
    }

    /// A thread leaves only when it holds no block and none waits, so the last block is never left.
    fn run_in_turns(&self, suspended: &Mutex<VecDeque<(u64, Workspace)>>) -> Result<(), Stop> {
        let mut patience = Patience::default();
        while !self.stopped.load(Relaxed) {
            let fresh = self.shares.take(0, |_| 1).map(|blocks| blocks.start);
            let taken = fresh.map(|block| (block, Workspace::default())).or_else(|| lock(suspended).pop_front());
            let Some((block, mut workspace)) = taken else { break };
            let (entry, scheduler) = self.prepare(&mut workspace)?;
            if fresh.is_some() {
                scheduler.start(self.block_threads);
            }
            let progress =
                self.on_general_path(&entry).map(|mut blocks| blocks.advance(block, scheduler)).transpose()?;
            if progress == Some(Progress::Polling) {
                lock(suspended).push_back((block, workspace));
                patience.note_poll();
            }
        }
        Ok(())
    }

    fn prepare<'a>(&'a self, workspace: &'a mut Workspace) -> Result<(Entry<'a>, &'a mut Scheduler), FaultKind> {
        workspace
            .prepare(&self.compiled, &self.params, self.shape, self.dynamic_shared_bytes)
            .map_err(|error| FaultKind::Backend(format!("cannot set up a thread to run it: {error}")))
    }

    fn on_general_path<'a>(&'a self, entry: &'a Entry<'a>) -> Option<Blocks<'a>> {
        let Mode::General { ref waits, warp_state_bytes } = self.compiled.layout.mode else { return None };
        Some(Blocks { entry, waits, warp_state_bytes, threads: self.block_threads, stopped: &self.stopped })
    }

    /// The fewest and the most blocks in a chunk.
    fn chunk_sizes(&self, threads: u64) -> (u64, u64) {
        // Where each block waits for the one before it, longer chunks would run one after the other.
        if self.compiled.may_poll() {
            return (1, 1);
        }
        let most = (self.blocks / (threads * CHUNKS_PER_THREAD)).max(1);
        (self.expected_block_ns.map_or(1, |ns| CHUNK_NS / ns).clamp(1, most), most)
    }

    fn take_chunk(&self, own: usize, (fewest, most): (u64, u64)) -> Option<Range<u64>> {
        let size = |left: u64| (left / TAIL_CHUNKS_PER_SHARE).clamp(fewest, most).next_multiple_of(self.tile_blocks);
        (!self.stopped.load(Relaxed)).then(|| self.shares.take(own, size))?
    }

    /// Once every thread has left: notes how long the blocks took, and tells how the launch went.
    pub(crate) fn conclude(&self) -> Result<(), Fault> {
        self.compiled.block_ns.store(self.busy_ns.load(Relaxed) / self.blocks.max(1) + 1, Relaxed);
        self.compiled.run_ns.fetch_add(self.ended_ns.load(Relaxed) - self.started_ns.load(Relaxed), Relaxed);
        self.fault.get().map_or(Ok(()), |stop| Err(self.compiled.explain(stop)))
    }
}
