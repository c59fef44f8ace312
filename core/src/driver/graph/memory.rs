//! Memory that graphs allocate and free.
//!
//! An allocation node has its block from when it is made, since its address must never change.
//! Launches and frees only say whether the allocation is live. The block goes once it is not, no
//! node refers to it, and the work that used it has finished.

use alloc::sync::Arc;
use alloc::vec::Vec;

use hashbrown::HashMap;

use super::{Graph, Graphs, Operation, Owner, Removed};
use crate::driver::error::require;
use crate::driver::owned::{Block, Marker, Queue};
use crate::driver::{Driver, Error, GraphHandle, Location, PointerInfo, PoolKind, Result, State};

/// What an allocation node allocates.
pub struct GraphAllocation {
    pub address: u64,
    pub bytes: u64,
    pub kind: PoolKind,
    block: Arc<Block>,
    info: PointerInfo,
}

/// The bytes that graphs have on one device.
#[derive(Clone, Copy, Debug, Default)]
pub struct GraphUsage {
    pub current: u64,
    /// The most that was in use, and the most that was reserved, since each was reset.
    pub highs: [u64; 2],
}

struct Entry {
    /// Shared with every node and step that allocates or frees it.
    allocation: Arc<GraphAllocation>,
    is_live: bool,
    /// The end of the latest launch that allocated or freed it, or its latest free in a stream.
    last_use: Option<Arc<Marker>>,
    owner: GraphHandle,
    /// The graphs that have a node to free it.
    freed_in: Vec<GraphHandle>,
}

impl Entry {
    fn unfinished_use(&self) -> Option<&Arc<Marker>> {
        self.last_use.as_ref().filter(|marker| marker.reached_at().is_none())
    }

    fn is_garbage(&self) -> bool {
        !self.is_live && Arc::strong_count(&self.allocation) == 1 && self.unfinished_use().is_none()
    }
}

#[derive(Default)]
pub(in crate::driver) struct GraphMemory {
    entries: HashMap<u64, Entry>,
    usage: HashMap<i32, GraphUsage>,
}

impl GraphMemory {
    pub fn contains(&self, address: u64) -> bool {
        self.entries.contains_key(&address)
    }

    pub(super) fn is_live(&self, address: u64) -> bool {
        self.entries.get(&address).is_some_and(|entry| entry.is_live)
    }

    /// Holds a queue until the last launch or free of an allocation has finished.
    pub(super) fn await_use(&self, address: u64, queue: &Queue) -> Result<()> {
        self.entries.get(&address).and_then(Entry::unfinished_use).map_or(Ok(()), |marker| queue.wait_for_any(marker))
    }

    /// Notes that the work up to `marker` leaves an allocation live, or not.
    pub(super) fn set_live(&mut self, address: u64, is_live: bool, marker: Option<Arc<Marker>>) {
        if let Some(entry) = self.entries.get_mut(&address) {
            (entry.is_live, entry.last_use) = (is_live, marker.or(entry.last_use.take()));
        }
    }

    fn get(&mut self, address: u64) -> Result<&mut Entry> {
        self.entries.get_mut(&address).ok_or(Error::InvalidValue)
    }
}

impl Graph {
    /// Fails if it allocates or frees. Such a graph cannot be copied, and loses no node or edge.
    pub(super) fn refuse_memory(&self, what: &'static str) -> Result<()> {
        if self.has_memory { Err(Error::NotSupported(what)) } else { Ok(()) }
    }
}

impl Graphs {
    /// Notes that `home` is getting a node that frees. An allocation is freed either in its own graph
    /// or in others, and at most once in each.
    pub(super) fn admit_free(&mut self, home: GraphHandle, address: u64) -> Result<()> {
        require(self.get(home)?.owner == Owner::Caller)?;
        let entry = self.memory.get(address)?;
        require(entry.freed_in.iter().all(|&other| other != home && ![other, home].contains(&entry.owner)))?;
        entry.freed_in.push(home);
        self.get_mut(home).map(|graph| graph.has_memory = true)
    }
}

impl State {
    /// Gives `owner` an allocation. Until now the tables knew nothing of it.
    pub(super) fn admit_allocation(&mut self, owner: GraphHandle, allocation: &Arc<GraphAllocation>) -> Result<()> {
        let graph = self.graphs.get_mut(owner)?;
        require(graph.owner == Owner::Caller)?;
        graph.has_memory = true;
        let address = self.allocations.begin_life(allocation.block.clone(), allocation.info);
        let entry =
            Entry { allocation: allocation.clone(), is_live: false, last_use: None, owner, freed_in: Vec::new() };
        self.graphs.memory.entries.insert(address, entry);
        let usage = self.graphs.memory.usage.entry(allocation.info.device).or_default();
        usage.current += allocation.bytes;
        usage.highs = usage.highs.map(|high| high.max(usage.current));
        Ok(())
    }

    /// Frees a graph's live allocation: in the order of a queue, or at once.
    pub(in crate::driver) fn free_graph_memory(&mut self, address: u64, queue: Option<&Queue>) -> Result<()> {
        let memory = &mut self.graphs.memory;
        require(memory.is_live(address))?;
        let marker = queue.map(|queue| memory.await_use(address, queue).and_then(|()| queue.mark())).transpose()?;
        memory.set_live(address, false, marker.map(Arc::new));
        self.trim_graph_memory();
        Ok(())
    }

    /// Gives back the blocks that nothing can use any more.
    pub(super) fn trim_graph_memory(&mut self) {
        let garbage: Vec<_> = self.graphs.memory.entries.extract_if(|_, entry| entry.is_garbage()).collect();
        for (address, Entry { allocation, .. }) in garbage {
            // If that fails, the block just stays.
            _ = self.end_life(address, None);
            self.graphs
                .memory
                .usage
                .entry(allocation.info.device)
                .and_modify(|usage| usage.current -= allocation.bytes);
        }
    }
}

impl Driver {
    /// An allocation, which has its address from now on. `users` are the places that need to reach it.
    pub fn allocation_operation(&self, kind: PoolKind, bytes: u64, users: &[Location]) -> Result<Operation> {
        let (block, info) = self.allocate_unowned(&mut self.lock(), kind, bytes, users)?;
        Ok(Operation::Allocate(Arc::new(GraphAllocation { address: info.start, bytes, kind, block, info })))
    }

    /// The freeing of what an allocation node allocates.
    pub fn free_operation(&self, address: u64) -> Result<Operation> {
        Ok(Operation::Free(self.lock().graphs.memory.get(address)?.allocation.clone()))
    }

    /// Gives back the memory that graphs no longer need, and tells what is left on a device.
    pub fn trim_graph_memory(&self, ordinal: i32) -> Result<GraphUsage> {
        self.device(ordinal)?;
        let mut removed = Removed::default();
        self.lock().remove_abandoned(&mut removed);
        drop(removed);
        let mut state = self.lock();
        state.trim_graph_memory();
        Ok(state.graphs.memory.usage.get(&ordinal).copied().unwrap_or_default())
    }

    /// Starts one of [`GraphUsage::highs`] again from the present.
    pub fn reset_graph_memory_high(&self, ordinal: i32, index: usize) -> Result<()> {
        let current = self.trim_graph_memory(ordinal)?.current;
        let mut state = self.lock();
        let highs = &mut state.graphs.memory.usage.entry(ordinal).or_default().highs;
        highs.get_mut(index).map(|high| *high = current).ok_or(Error::InvalidValue)
    }
}
