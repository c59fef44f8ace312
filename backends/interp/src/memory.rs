//! Device memory: which allocation an address lies in, and how much may be allocated.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};

use cutover_core::backend::{Access, BackendError, MemoryKind, PhysicalId, VirtualMemory};
use cutover_core::host::Host;
use cutover_core::sync::{Guard, Mutex};
use hashbrown::HashMap;

use crate::allocation::Allocation;

/// No processor gives a program these addresses, and they lie below the generic windows.
const ISOLATED: core::ops::Range<u64> = 0x0180_0000_0000_0000..0x7000_0000_0000_0000;
/// Each interpreter of a process starts at one of so many places, so that another's address is seldom its own too.
const STARTS: u32 = 1 << 12;
const START_DISTANCE: u64 = 1 << 48;
/// The least gap between isolated allocations, so that an overrun faults and hits no neighbour.
pub const ISOLATED_GAP: u64 = 1 << 20;
/// As much as a process has on x86-64. Made-up addresses never come back, so none may take them all.
const MAX_RESERVATION: u64 = 1 << 47;
/// What an allocation counts for at least, so that tiny ones cannot get round the limit.
const GRANULE: u64 = 256;
/// How many allocations a [`View`] remembers.
const REMEMBERED: usize = 16;

/// What allocations are known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addresses {
    /// Made-up addresses, none of which is used twice.
    Isolated,
    Real,
    /// Real only where the host needs that.
    Mixed,
}

/// Whether an address is made up, and so beyond the host's reach.
pub fn is_invented(address: u64) -> bool {
    ISOLATED.contains(&address)
}

pub struct Memory {
    pub limit: u64,
    pub addresses: Addresses,
    host: Arc<dyn Host>,
    table: Mutex<Table>,
}

struct Table {
    allocations: BTreeMap<u64, Arc<Allocation>>,
    /// Memory that is reached only through mappings.
    physical: HashMap<PhysicalId, Allocation>,
    used: u64,
    next_isolated: u64,
}

impl Table {
    /// Zeroed memory, if the total stays within `limit`.
    fn take(&mut self, bytes: u64, limit: u64) -> Option<Allocation> {
        let used = self.used.checked_add(bytes.max(GRANULE)).filter(|&used| used <= limit)?;
        Allocation::new(bytes).inspect(|_| self.used = used)
    }

    fn give_back(&mut self, allocation: &Allocation) {
        self.used -= allocation.bytes.max(GRANULE);
    }

    /// Made-up addresses that have never been handed out.
    fn invent(&mut self, bytes: u64, alignment: u64) -> Option<u64> {
        let start = self.next_isolated.checked_next_multiple_of(alignment)?;
        let next = start.checked_add(bytes)?.checked_add(ISOLATED_GAP)?;
        self.next_isolated = ISOLATED.contains(&next).then_some(next)?;
        Some(start)
    }

    fn insert(&mut self, allocation: Allocation) {
        self.allocations.insert(allocation.address, Arc::new(allocation));
    }
}

impl Memory {
    pub fn new(host: Arc<dyn Host>, limit: u64, addresses: Addresses) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let next_isolated = ISOLATED.start + u64::from(MADE.fetch_add(1, Ordering::Relaxed) % STARTS) * START_DISTANCE;
        let table = Table { allocations: BTreeMap::new(), physical: HashMap::new(), used: 0, next_isolated };
        Self { limit, addresses, host, table: Mutex::new(table) }
    }

    fn table(&self) -> Guard<'_, Table> {
        self.table.lock(&*self.host)
    }

    pub fn allocate(&self, bytes: u64, kind: MemoryKind) -> Option<u64> {
        let mut table = self.table();
        let mut allocation = table.take(bytes, self.limit)?;
        if self.addresses != Addresses::Real && kind == MemoryKind::Device {
            let Some(address) = table.invent(bytes, ISOLATED_GAP) else {
                table.give_back(&allocation);
                return None;
            };
            allocation = allocation.moved_to(address);
        }
        let address = allocation.address;
        table.insert(allocation);
        Some(address)
    }

    /// Allocates below the made-up addresses, where nothing else is.
    pub fn allocate_at(&self, address: u64, bytes: u64) -> Result<(), BackendError> {
        let mut table = self.table();
        let end = address.checked_add(bytes).filter(|&end| address < end && end <= ISOLATED.start);
        let last_before = |end| table.allocations.range(..end).next_back().map(|(start, last)| start + last.bytes);
        if end.is_none_or(|end| last_before(end).is_some_and(|last_end| last_end > address)) {
            return Err(BackendError::Unsupported("allocating at addresses that are taken"));
        }
        let allocation = table.take(bytes, self.limit).ok_or(BackendError::OutOfMemory)?;
        table.insert(allocation.moved_to(address));
        Ok(())
    }

    pub fn free(&self, address: u64) {
        let mut table = self.table();
        if let Some(allocation) = table.allocations.remove(&address) {
            table.give_back(&allocation);
        }
    }

    /// Adds an allocation that does not count against the limit.
    pub fn adopt(&self, allocation: Allocation) {
        self.table().insert(allocation);
    }

    /// Undoes [`Memory::adopt`].
    pub fn forget(&self, address: u64) {
        self.table().allocations.remove(&address);
    }

    /// The allocation that holds all of a range, if it allows `access`.
    pub fn find(&self, address: u64, bytes: u64, access: Access) -> Option<Arc<Allocation>> {
        let table = self.table();
        let (_, allocation) = table.allocations.range(..=address).next_back()?;
        allocation.allows(address, bytes, access).then(|| allocation.clone())
    }
}

/// Reservations have made-up addresses even where allocations have real ones, since the host has
/// no access to them.
impl VirtualMemory for Memory {
    fn reserve(&self, bytes: u64, alignment: u64, _hint: u64) -> Result<u64, BackendError> {
        let address =
            if bytes.max(alignment) <= MAX_RESERVATION { self.table().invent(bytes, alignment) } else { None };
        address.ok_or(BackendError::OutOfMemory)
    }

    fn unreserve(&self, _address: u64, _bytes: u64) {}

    fn create(&self, bytes: u64) -> Result<PhysicalId, BackendError> {
        let mut table = self.table();
        let memory = table.take(bytes, self.limit).ok_or(BackendError::OutOfMemory)?;
        let id = PhysicalId(memory.address);
        table.physical.insert(id, memory);
        Ok(id)
    }

    fn release(&self, physical: PhysicalId, _bytes: u64) {
        let mut table = self.table();
        if let Some(memory) = table.physical.remove(&physical) {
            table.give_back(&memory);
        }
    }

    fn map(&self, address: u64, bytes: u64, physical: PhysicalId) -> Result<(), BackendError> {
        let mut table = self.table();
        let mapping = table.physical.get(&physical).and_then(|memory| memory.alias(address, bytes, Access::None));
        mapping.map(|mapping| table.insert(mapping)).ok_or(BackendError::Unsupported("mapping released memory"))
    }

    fn protect(&self, address: u64, bytes: u64, access: Access) -> Result<(), BackendError> {
        let mut table = self.table();
        let mapping = table.allocations.get(&address).and_then(|mapping| mapping.alias(address, bytes, access));
        mapping.map(|mapping| table.insert(mapping)).ok_or(BackendError::Unsupported("protecting unmapped addresses"))
    }

    fn unmap(&self, address: u64, _bytes: u64) {
        self.forget(address);
    }
}

/// Device memory for one slice of a launch. It seldom takes the lock.
pub struct View<'m> {
    pub memory: &'m Memory,
    /// The first is the one used last.
    recent: Vec<Arc<Allocation>>,
}

impl<'m> View<'m> {
    pub fn new(memory: &'m Memory) -> Self {
        Self { memory, recent: Vec::new() }
    }

    /// The allocation that holds all of a range, if it allows `access`.
    #[inline]
    pub fn find(&mut self, address: u64, bytes: u64, access: Access) -> Option<&Allocation> {
        if !self.recent.first().is_some_and(|allocation| allocation.allows(address, bytes, access)) {
            self.bring_to_front(address, bytes, access)?;
        }
        Some(&self.recent[0])
    }

    fn bring_to_front(&mut self, address: u64, bytes: u64, access: Access) -> Option<()> {
        if let Some(index) = self.recent.iter().position(|allocation| allocation.allows(address, bytes, access)) {
            self.recent.swap(0, index);
        } else {
            self.recent.insert(0, self.memory.find(address, bytes, access)?);
            self.recent.truncate(REMEMBERED);
        }
        Some(())
    }
}
