//! Memory pools: their settings and figures, and which is current where.
//!
//! A pool belongs to no context. It keeps whole blocks, and lends each for one allocation at a time.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;

use hashbrown::HashMap;

use super::spares::{Spare, Spares};
use super::{HostFlags, Location, Region};
use crate::backend::{Access, MemoryKind};
use crate::driver::device::Device;
use crate::driver::error::require;
use crate::driver::owned::Block;
use crate::driver::{Driver, Error, PoolHandle, Result};

/// What a pool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    /// Memory that stays in one place.
    Pinned(Location),
    /// Managed memory, with the location that it prefers.
    Managed(Option<Location>),
}

impl PoolKind {
    /// Where its memory lies, or would rather.
    pub fn location(self) -> Option<Location> {
        match self {
            Self::Pinned(location) => Some(location),
            Self::Managed(location) => location,
        }
    }

    pub(in crate::driver) fn region(self) -> Region {
        match self {
            Self::Pinned(Location::Device(_)) => Region::Device,
            Self::Pinned(_) => Region::Host(HostFlags::empty()),
            Self::Managed(_) => Region::Managed,
        }
    }

    /// Whether its memory can always be reached from `location`.
    fn is_home(self, location: Location) -> bool {
        match (self, location) {
            (Self::Pinned(Location::Device(own)), other) => other == Location::Device(own),
            (Self::Pinned(_), Location::Device(_)) => false,
            _ => true,
        }
    }
}

bitflags::bitflags! {
    /// When a pool may give one stream a block that another has freed.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Reuse: u8 {
        /// When events already order the two. No pool makes use of this.
        const FOLLOW_EVENTS = 1;
        /// When the other stream has passed the free.
        const OPPORTUNISTIC = 2;
        /// By making the stream wait for the free.
        const INTERNAL_DEPENDENCIES = 4;
    }
}

/// A pool's settings and figures.
#[derive(Clone, Copy, Debug)]
pub struct PoolInfo {
    pub kind: PoolKind,
    /// The most that may be in use at once, or 0 for no limit.
    pub max_bytes: u64,
    pub reuse: Reuse,
    /// How much it keeps at a synchronisation.
    pub release_threshold: u64,
    /// The size of its blocks, lent or spare.
    pub reserved: u64,
    pub reserved_high: u64,
    /// The size of its live allocations.
    pub used: u64,
    pub used_high: u64,
}

/// A change to a pool.
#[derive(Clone, Copy, Debug)]
pub enum PoolSetting {
    Reuse(Reuse, bool),
    ReleaseThreshold(u64),
    ResetReservedHigh,
    ResetUsedHigh,
}

pub(super) struct Pool {
    pub device: Arc<Device>,
    pub info: PoolInfo,
    pub spares: Spares,
    /// The blocks of its live allocations, by address.
    lent: HashMap<u64, Spare>,
    lent_bytes: u64,
    grants: BTreeMap<Location, Access>,
    /// Whether it only waits for its blocks to come back.
    destroyed: bool,
}

impl Pool {
    /// Counts a block as lent for an allocation of `bytes`.
    pub fn lend(&mut self, spare: Spare, bytes: u64) {
        self.lent_bytes += spare.block.bytes;
        self.lent.insert(spare.block.address, spare);
        let info = &mut self.info;
        info.used += bytes;
        info.used_high = info.used_high.max(info.used);
        info.reserved_high = info.reserved_high.max(self.lent_bytes + self.spares.bytes());
    }

    /// Undoes [`Pool::lend`]. The caller puts the block among the spares.
    pub fn take_back(&mut self, address: u64, bytes: u64) -> Option<Spare> {
        let spare = self.lent.remove(&address)?;
        self.lent_bytes -= spare.block.bytes;
        self.info.used -= bytes;
        Some(spare)
    }

    /// Frees idle blocks, as long as `keep` bytes or more stay reserved.
    fn trim(&mut self, keep: u64) {
        self.spares.release(keep.saturating_sub(self.lent_bytes));
    }

    fn reserved(&self) -> u64 {
        self.lent_bytes + self.spares.bytes()
    }

    fn figures(&self) -> PoolInfo {
        PoolInfo { reserved: self.reserved(), ..self.info }
    }
}

#[derive(Default)]
pub(in crate::driver) struct Pools {
    pub(super) all: HashMap<PoolHandle, Pool>,
    /// Each is made when it is first asked for.
    defaults: HashMap<PoolKind, PoolHandle>,
    /// The pools that programs have made current.
    chosen: HashMap<PoolKind, PoolHandle>,
    /// Blocks from no pool that have been freed in a stream. They are never used again.
    pub(super) departing: Spares,
}

impl Pools {
    pub(super) fn get(&mut self, handle: PoolHandle) -> Result<&mut Pool> {
        self.all.get_mut(&handle).filter(|pool| !pool.destroyed).ok_or(Error::InvalidValue)
    }

    /// Each pool with the index of its device, even one that is destroyed and still has allocations.
    pub fn figures(&self) -> impl Iterator<Item = (PoolHandle, usize, PoolInfo)> {
        self.all.iter().map(|(&handle, pool)| (handle, pool.device.index, pool.figures()))
    }

    /// Frees the idle blocks that pools have no wish to keep.
    pub fn release_excess(&mut self) {
        self.departing.release(0);
        self.all.retain(|_, pool| {
            pool.trim(pool.info.release_threshold);
            !pool.destroyed || pool.reserved() > 0
        });
    }

    /// Runs an allocation, and if memory is short frees every idle block and runs it again.
    pub(super) fn with_room<T>(&mut self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        self.departing.release(0);
        match allocate() {
            Err(Error::OutOfMemory) => {
                self.all.values_mut().for_each(|pool| pool.trim(0));
                allocate()
            }
            outcome => outcome,
        }
    }

    pub(super) fn new_block(&mut self, device: &Arc<Device>, bytes: u64, kind: MemoryKind) -> Result<Block> {
        self.with_room(|| Block::new(device, bytes, kind))
    }
}

impl Driver {
    /// Makes a pool. `max_bytes` is the most that may be in use at once, or 0.
    pub fn create_pool(&self, kind: PoolKind, max_bytes: u64) -> Result<PoolHandle> {
        require(max_bytes == 0 || matches!(kind, PoolKind::Pinned(_)))?;
        self.add_pool(&mut self.lock().pools, kind, max_bytes)
    }

    /// Destroys a pool that is not a default one. Its allocations stay valid until they are freed.
    pub fn destroy_pool(&self, handle: PoolHandle) -> Result<()> {
        let pools = &mut self.lock().pools;
        require(!pools.defaults.values().any(|&default| default == handle))?;
        let pool = pools.get(handle)?;
        (pool.destroyed, pool.info.release_threshold) = (true, 0);
        pools.chosen.retain(|_, chosen| *chosen != handle);
        pools.release_excess();
        Ok(())
    }

    /// The pool of a kind that always exists.
    pub fn default_pool(&self, kind: PoolKind) -> Result<PoolHandle> {
        self.default_among(&mut self.lock().pools, kind)
    }

    /// The pool of a kind that was last made current, or else the default one.
    pub fn current_pool(&self, kind: PoolKind) -> Result<PoolHandle> {
        self.current_among(&mut self.lock().pools, kind)
    }

    /// Makes a pool the current one of its kind.
    pub fn set_current_pool(&self, kind: PoolKind, handle: PoolHandle) -> Result<()> {
        let pools = &mut self.lock().pools;
        require(pools.get(handle)?.info.kind == kind)?;
        pools.chosen.insert(kind, handle);
        Ok(())
    }

    /// A pool's settings and figures.
    pub fn pool_info(&self, handle: PoolHandle) -> Result<PoolInfo> {
        self.lock().pools.get(handle).map(|pool| pool.figures())
    }

    /// Changes one of a pool's settings.
    pub fn configure_pool(&self, handle: PoolHandle, setting: PoolSetting) -> Result<()> {
        let mut state = self.lock();
        let pool = state.pools.get(handle)?;
        match setting {
            PoolSetting::Reuse(policy, allowed) => pool.info.reuse.set(policy, allowed),
            PoolSetting::ReleaseThreshold(bytes) => pool.info.release_threshold = bytes,
            PoolSetting::ResetReservedHigh => pool.info.reserved_high = pool.reserved(),
            PoolSetting::ResetUsedHigh => pool.info.used_high = pool.info.used,
        }
        Ok(())
    }

    /// Frees a pool's idle blocks, as long as `keep` bytes or more stay reserved.
    pub fn trim_pool(&self, handle: PoolHandle, keep: u64) -> Result<()> {
        self.lock().pools.get(handle).map(|pool| pool.trim(keep))
    }

    /// What a location may do with a pool's memory.
    pub fn pool_access(&self, handle: PoolHandle, location: Location) -> Result<Access> {
        self.check_location(location)?;
        let mut state = self.lock();
        let pool = state.pools.get(handle)?;
        let granted = pool.grants.get(&location).copied().unwrap_or(Access::None);
        Ok(if pool.info.kind.is_home(location) { Access::ReadWrite } else { granted })
    }

    /// Sets what devices may do with a pool's memory. Its own location keeps all access.
    pub fn set_pool_access(&self, handle: PoolHandle, grants: &[(Location, Access)]) -> Result<()> {
        let mut state = self.lock();
        let pool = state.pools.get(handle)?;
        for &(location, access) in grants {
            self.check_location(location)?;
            let is_device = matches!(location, Location::Device(_));
            require(if pool.info.kind.is_home(location) { access == Access::ReadWrite } else { is_device })?;
        }
        pool.grants.extend(grants.iter().copied());
        Ok(())
    }

    pub(super) fn current_among(&self, pools: &mut Pools, kind: PoolKind) -> Result<PoolHandle> {
        pools.chosen.get(&kind).copied().map_or_else(|| self.default_among(pools, kind), Ok)
    }

    pub(super) fn default_among(&self, pools: &mut Pools, kind: PoolKind) -> Result<PoolHandle> {
        if let Some(&handle) = pools.defaults.get(&kind) {
            return Ok(handle);
        }
        self.add_pool(pools, kind, 0).inspect(|&handle| _ = pools.defaults.insert(kind, handle))
    }

    fn add_pool(&self, pools: &mut Pools, kind: PoolKind, max_bytes: u64) -> Result<PoolHandle> {
        kind.location().map_or(Ok(()), |location| self.check_location(location))?;
        let ordinal = if let Some(Location::Device(ordinal)) = kind.location() { ordinal } else { 0 };
        let device = self.device(ordinal)?.clone();
        kind.region().kind_on(&device)?;
        let info = PoolInfo {
            kind,
            max_bytes,
            reuse: Reuse::all(),
            release_threshold: 0,
            reserved: 0,
            reserved_high: 0,
            used: 0,
            used_high: 0,
        };
        let (spares, lent, grants) = Default::default();
        let handle = PoolHandle(self.handles.next());
        pools.all.insert(handle, Pool { device, info, spares, lent, lent_bytes: 0, grants, destroyed: false });
        Ok(handle)
    }
}
