//! Allocating and freeing in the order of a stream. Neither waits.
//!
//! A free ends the allocation at once, and marks its place in the stream. The same stream can have
//! the block again straight away, since its new work comes after the old. Another stream can once
//! the mark is reached, or by waiting for it.

use alloc::sync::Arc;

use super::pool::Pool;
use super::spares::Spare;
use super::table::{Backing, check_reach};
use super::{Advice, Location, PointerInfo, PoolKind, Reuse};
use crate::driver::error::require;
use crate::driver::order::Stream;
use crate::driver::owned::{Block, Queue};
use crate::driver::{Driver, Error, PoolHandle, Result, State, StreamHandle};

/// Blocks come in this many sizes for each power of two, so that similar requests can share them.
const SIZES_PER_DOUBLING: u64 = 8;
const SMALLEST_STEP: u64 = 512;
const LARGEST_STEP: u64 = 32 << 20;

/// Once other streams hold up this much in blocks of one size, a stream waits for one of them. A
/// caller that is far ahead of the device would otherwise get a new block for every request.
const HELD_UP_BYTES: u64 = 64 << 20;
/// The spare bytes that a pool may keep between synchronisations, beyond its threshold.
const SLACK_BYTES: u64 = 256 << 20;

fn block_size(bytes: u64) -> Option<u64> {
    let step = (1 << bytes.ilog2()) / SIZES_PER_DOUBLING;
    bytes.checked_next_multiple_of(step.clamp(SMALLEST_STEP, LARGEST_STEP))
}

impl Pool {
    /// A spare block for `stream`, unless a new one is the better choice.
    fn reuse(&mut self, size: u64, stream: &Stream) -> Result<Option<Spare>> {
        let opportunistic = self.info.reuse.contains(Reuse::OPPORTUNISTIC);
        let ready = self.spares.take(size, |spare| {
            spare.stream().is_none_or(|freer| freer == stream.id || opportunistic && spare.is_idle())
        });
        if ready.is_some() {
            return Ok(ready);
        }
        // One block is no backlog, however large.
        if self.spares.count(size) >= (HELD_UP_BYTES / size).max(2) {
            return self.wait_for_spare(size, stream);
        }
        Ok(None)
    }

    /// Any spare block, after making `stream` wait for the work that uses it.
    fn wait_for_spare(&mut self, size: u64, stream: &Stream) -> Result<Option<Spare>> {
        let allowed = self.info.reuse.contains(Reuse::INTERNAL_DEPENDENCIES);
        let Some(spare) = self.spares.take(size, |_| allowed) else { return Ok(None) };
        match spare.freed.as_ref().map_or(Ok(()), |(_, marker)| stream.queue.wait_for(marker)) {
            Ok(()) => Ok(Some(spare)),
            Err(error) => {
                self.spares.put(spare);
                Err(error)
            }
        }
    }
}

impl State {
    /// Frees an allocation in no stream, if it is from a pool. Returns whether it was.
    pub(super) fn free_pooled(&mut self, start: u64) -> Result<bool> {
        let is_pooled = self.allocations.starting_at(start).is_some_and(|info| info.pool != PoolHandle::NULL);
        if is_pooled {
            self.expire(start, None)?;
            self.end_life(start, None)?;
        }
        Ok(is_pooled)
    }

    /// Tells any checker that the program has freed an allocation, which only the present work of
    /// `queue` may still use.
    fn expire(&mut self, start: u64, queue: Option<&Queue>) -> Result<()> {
        let allocation = self.allocations.containing(start).ok_or(Error::InvalidValue)?;
        let Backing::Block(block) = &allocation.backing else { return Ok(()) };
        let Some(checker) = block.device.backend.checker() else { return Ok(()) };
        checker.released(start);
        let block = block.clone();
        let expire = move || block.tell_checker(|checker, address| checker.expired(address));
        match queue {
            Some(queue) => queue.run_on_host(expire)?,
            None => expire(),
        }
        Ok(())
    }

    /// Ends an allocation without waiting. Its block is kept at least until `freer`, a stream's id
    /// and queue, has finished its present work.
    pub(in crate::driver) fn end_life(&mut self, start: u64, freer: Option<(u64, &Arc<Queue>)>) -> Result<()> {
        let visitors = &self.allocations.containing(start).ok_or(Error::InvalidValue)?.visitors;
        let stragglers = visitors.stragglers(freer.map(|(_, queue)| queue))?;
        let freed = freer.map(|(id, queue)| queue.mark().map(|marker| (id, marker))).transpose()?;
        let allocation = self.allocations.remove(start).ok_or(Error::InvalidValue)?;
        if let Some(pool) = self.pools.all.get_mut(&allocation.info.pool)
            && let Some(lent) = pool.take_back(start, allocation.info.bytes)
        {
            // With no new mark the old one holds: the block's previous user may not have finished.
            let (freed, stragglers) = (freed.or(lent.freed), lent.stragglers.and(stragglers));
            pool.spares.put(Spare { block: lent.block, freed, stragglers });
        } else if let Backing::Block(block) = allocation.backing {
            self.pools.departing.put(Spare { block, freed, stragglers });
            self.pools.departing.release(0);
        }
        Ok(())
    }
}

impl Driver {
    /// Allocates for a stream's later work, from `pool` or else the current one of the stream's
    /// device. No bytes have the address 0.
    pub fn allocate_async(&self, bytes: u64, pool: Option<PoolHandle>, stream: StreamHandle) -> Result<u64> {
        let mut state = self.lock();
        let State { contexts, allocations, pools, .. } = &mut *state;
        let (context, key) = contexts.find_stream(stream, self.thread())?;
        let local = PoolKind::Pinned(Location::Device(context.device.ordinal()));
        let handle = pool.map_or_else(|| self.current_among(pools, local), Ok)?;
        let pool = pools.get(handle)?;
        check_reach(context, pool.device.ordinal())?;
        if bytes == 0 {
            return Ok(0);
        }
        if context.resources.streams.captures.contains(key) {
            let kind = pool.info.kind;
            drop(state);
            let operation = self.allocation_operation(kind, bytes, &[])?;
            let address = operation.allocated().unwrap_or_default();
            return self.capture(stream, operation).map(|()| address);
        }
        let (device, info) = (pool.device.clone(), pool.info);
        let fits = info.max_bytes == 0 || bytes <= info.max_bytes - info.used;
        // A checker needs blocks of the exact size, each used once.
        let reuses = device.backend.checker().is_none();
        let size = if reuses { block_size(bytes) } else { Some(bytes) }.filter(|_| fits).ok_or(Error::OutOfMemory)?;
        let region = info.kind.region();
        let kind = region.kind_on(&device)?;

        let stream = self.enter(context, key)?;
        let spare = if reuses && let Some(spare) = pool.reuse(size, stream)? {
            spare
        } else {
            pool.spares.release(info.release_threshold.saturating_add(SLACK_BYTES));
            match pools.new_block(&device, size, kind) {
                Ok(block) => Spare::new(Arc::new(block)),
                Err(error) if reuses => pools.get(handle)?.wait_for_spare(size, stream)?.ok_or(error)?,
                Err(error) => return Err(error),
            }
        };
        let block = spare.block.clone();
        block.tell_checker(|checker, address| checker.allocated(address, kind));
        pools.get(handle)?.lend(spare, bytes);
        let pointer = PointerInfo::new(&device, (block.address, bytes), region, self.handles.next());
        let start = allocations.begin_life(block, PointerInfo { pool: handle, ..pointer });
        if let PoolKind::Managed(preferred @ Some(_)) = info.kind {
            allocations.advise(start, bytes, Advice::Prefer(preferred))?;
        }
        Ok(start)
    }

    /// Allocates memory of a pool's kind that belongs to no pool and no context, for use from some
    /// other places too. Its life has yet to begin.
    pub(in crate::driver) fn allocate_unowned(
        &self,
        state: &mut State,
        kind: PoolKind,
        bytes: u64,
        users: &[Location],
    ) -> Result<(Arc<Block>, PointerInfo)> {
        let default = self.default_among(&mut state.pools, kind)?;
        let device = state.pools.get(default)?.device.clone();
        require(bytes > 0)?;
        for &user in users {
            self.check_location(user)?;
            require(matches!(user, Location::Device(ordinal) if device.can_reach(ordinal)))?;
        }
        let block = state.pools.new_block(&device, bytes, kind.region().kind_on(&device)?)?;
        let info = PointerInfo::new(&device, (block.address, bytes), kind.region(), self.handles.next());
        Ok((Arc::new(block), info))
    }

    /// Frees whatever [`Driver::free`] would, once the work that a stream has now is finished.
    pub fn free_async(&self, start: u64, stream: StreamHandle) -> Result<()> {
        let mut guard = self.lock();
        let state = &mut *guard;
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        if start == 0 {
            return Ok(());
        }
        if context.resources.streams.captures.contains(key) {
            drop(guard);
            return self.capture(stream, self.free_operation(start)?);
        }
        if state.graphs.memory.contains(start) {
            let queue = self.enter(context, key)?.queue.clone();
            return state.free_graph_memory(start, Some(&queue));
        }
        let info = state.allocations.starting_at(start).ok_or_else(|| self.refuse_release(start))?;
        require(info.pool != PoolHandle::NULL || info.region.is_freeable())?;
        check_reach(context, info.device)?;
        let stream = self.enter(context, key)?;
        let (id, queue) = (stream.id, stream.queue.clone());
        state.expire(start, Some(&queue))?;
        state.end_life(start, Some((id, &queue)))
    }
}
