//! The live allocations, by address.
//!
//! Being live is apart from being allocated. Whatever keeps an `Arc<Block>`, as a pool does, has an
//! address that stays its own: [`Allocations::begin_life`] lets programs use it, and
//! [`Allocations::remove`] ends that, any number of times.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use super::managed::Hints;
use super::mapping::{Mapping, Reservation};
use super::registered::Registration;
use super::visitors::Visitors;
use super::{PointerInfo, Region};
use crate::backend::Access;
use crate::driver::context::Context;
use crate::driver::error::require;
use crate::driver::owned::Block;
use crate::driver::{ContextHandle, Error, Result};

/// What keeps an allocation's bytes. No queued work may use them when it is dropped.
pub(super) enum Backing {
    Block(Arc<Block>),
    Registered { _registration: Registration },
    Mapped(Box<Mapping>),
}

pub(in crate::driver) struct Allocation {
    pub info: PointerInfo,
    pub(super) backing: Backing,
    /// What the program has said about managed memory.
    pub(super) hints: Option<Box<Hints>>,
    pub(super) visitors: Visitors,
    /// Whether a context other than its own may use it.
    lent: bool,
}

impl Allocation {
    /// Tells any checker that the program has freed it.
    pub(super) fn note_release(&self) {
        if let Backing::Block(block) = &self.backing {
            block.tell_checker(|checker, address| checker.released(address));
        }
    }

    /// Whether freeing it must wait for `context`.
    pub fn may_be_used_by(&self, context: &Context) -> bool {
        let owner = self.info.context;
        // Other contexts need no permission to use pinned and managed memory.
        let is_open = self.info.region.is_shared();
        self.lent || is_open || context.handle == owner || context.resources.peers.contains(&owner)
    }
}

#[derive(Default)]
pub(in crate::driver) struct Allocations {
    by_start: BTreeMap<u64, Allocation>,
    /// By start.
    pub(super) reservations: BTreeMap<u64, Arc<Reservation>>,
}

impl Allocations {
    /// Adds a whole block that a context owns, and returns its address.
    pub fn insert(&mut self, block: Block, region: Region, context: ContextHandle, id: u64) -> u64 {
        let info = PointerInfo::new(&block.device, (block.address, block.bytes), region, id);
        self.begin_life(Arc::new(block), PointerInfo { context, ..info })
    }

    /// Adds the part of a block that `info` describes, and returns its address.
    pub fn begin_life(&mut self, block: Arc<Block>, info: PointerInfo) -> u64 {
        self.add(Backing::Block(block), info)
    }

    pub(super) fn add(&mut self, backing: Backing, info: PointerInfo) -> u64 {
        let lent = info.context == ContextHandle::NULL;
        self.by_start
            .insert(info.start, Allocation { info, backing, hints: None, visitors: Visitors::default(), lent });
        info.start
    }

    pub fn remove(&mut self, start: u64) -> Option<Allocation> {
        self.by_start.remove(&start)
    }

    pub fn remove_all_of(&mut self, context: ContextHandle) -> Vec<Allocation> {
        let removed = self.by_start.extract_if(.., |_, allocation| allocation.info.context == context);
        removed.map(|(_, allocation)| allocation).collect()
    }

    /// Checks a range that `user` is about to copy or fill. `None` if it is all pageable memory.
    ///
    /// A range may run on through adjacent mappings. The answer then has the least access among them.
    pub fn reach(&mut self, address: u64, bytes: u64, user: &Context) -> Result<Option<PointerInfo>> {
        let Some(allocation) = self.containing(address) else {
            let is_reserved = self.reservation(address).is_some();
            return require(!is_reserved && self.overlapping(addresses(address, bytes)?).is_none()).map(|()| None);
        };
        let mut info = allocation.info;
        let is_mapping = |info: &PointerInfo| matches!(info.region, Region::Mapped(_));
        if is_mapping(&info) || !user.device.is_related_to(info.device) {
            check_reach(user, info.device)?;
        }
        allocation.lent |= info.context != user.handle;
        while bytes > info.end() - address {
            let next = self.starting_at(info.end()).filter(|next| is_mapping(&info) && is_mapping(next));
            let next = next.ok_or(Error::InvalidValue)?;
            info.bytes += next.bytes;
            info.access = info.access.min(next.access);
            info.sync_memops |= next.sync_memops;
        }
        require(info.access != Access::None).map(|()| Some(info))
    }

    pub fn starting_at(&self, start: u64) -> Option<PointerInfo> {
        self.by_start.get(&start).map(|allocation| allocation.info)
    }

    /// Those that start at `address` or later, in order.
    pub fn from(&self, address: u64) -> impl Iterator<Item = PointerInfo> {
        self.by_start.range(address..).map(|(_, allocation)| allocation.info)
    }

    pub(super) fn containing(&mut self, address: u64) -> Option<&mut Allocation> {
        let (_, allocation) = self.by_start.range_mut(..=address).next_back()?;
        (address < allocation.info.end()).then_some(allocation)
    }

    /// The last allocation that has some of `range`.
    pub(super) fn overlapping(&self, range: Range<u64>) -> Option<PointerInfo> {
        let (_, allocation) = self.by_start.range(..range.end).next_back()?;
        Some(allocation.info).filter(|info| info.end() > range.start)
    }

    /// The allocations that start in `range`, in order.
    pub(super) fn within(&mut self, range: Range<u64>) -> impl Iterator<Item = &mut Allocation> {
        self.by_start.range_mut(range).map(|(_, allocation)| allocation)
    }
}

/// Checks that a context's streams can use the memory of a device.
pub(super) fn check_reach(user: &Context, ordinal: i32) -> Result<()> {
    if user.device.can_reach(ordinal) { Ok(()) } else { Err(Error::NotSupported("access to another backend's memory")) }
}

/// The addresses of a caller's range, which may be neither empty nor wrap.
pub(super) fn addresses(start: u64, bytes: u64) -> Result<Range<u64>> {
    start.checked_add(bytes).filter(|_| bytes > 0).map(|end| start..end).ok_or(Error::InvalidValue)
}
