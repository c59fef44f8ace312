//! Virtual memory management: reserved addresses, physical memory, and mappings of one to the other.
//!
//! None of them belongs to a context. A mapping keeps its reservation and its memory alive.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use hashbrown::HashMap;

use super::managed::PAGE_BYTES;
use super::table::{Allocations, Backing, addresses};
use super::{Location, PointerInfo, Region};
use crate::backend::{Access, PhysicalId, VirtualMemory};
use crate::driver::device::Device;
use crate::driver::error::require;
use crate::driver::owned::Charge;
use crate::driver::{Driver, Error, PhysicalHandle, Result};

/// What the size of physical memory, and the address and the size of a mapping, are multiples of.
pub const GRANULARITY: u64 = 2 << 20;

fn manager(device: &Device) -> Result<&dyn VirtualMemory> {
    device.backend.virtual_memory().ok_or(Error::NotSupported("virtual memory management on this backend"))
}

pub(super) struct Reservation {
    device: Arc<Device>,
    addresses: Range<u64>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Range { start, end } = self.addresses;
        _ = manager(&self.device).map(|manager| manager.unreserve(start, end - start));
    }
}

struct Physical {
    handle: PhysicalHandle,
    id: PhysicalId,
    charge: Charge,
}

impl Drop for Physical {
    fn drop(&mut self) {
        _ = manager(&self.charge.device).map(|manager| manager.release(self.id, self.charge.bytes));
    }
}

pub(super) struct Mapping {
    start: u64,
    bytes: u64,
    physical: Arc<Physical>,
    reservation: Arc<Reservation>,
    /// By device.
    grants: BTreeMap<i32, Access>,
}

impl Mapping {
    /// The most that any device may do, once `changes` are made.
    fn access_after(&self, changes: &BTreeMap<i32, Access>) -> Access {
        let kept = self.grants.iter().filter(|(device, _)| !changes.contains_key(device));
        kept.chain(changes).map(|(_, &access)| access).max().unwrap_or(Access::None)
    }

    fn protect(&self, access: Access) -> Result<()> {
        Ok(manager(&self.reservation.device)?.protect(self.start, self.bytes, access)?)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        _ = manager(&self.reservation.device).map(|manager| manager.unmap(self.start, self.bytes));
    }
}

/// The physical memory that the program has references to, and how many.
#[derive(Default)]
pub(in crate::driver) struct Physicals(HashMap<PhysicalHandle, (Arc<Physical>, u64)>);

impl Physicals {
    fn get(&self, handle: PhysicalHandle) -> Result<&Arc<Physical>> {
        self.0.get(&handle).map(|(physical, _)| physical).ok_or(Error::InvalidValue)
    }
}

impl Allocations {
    pub(super) fn reservation(&self, address: u64) -> Option<&Arc<Reservation>> {
        let (_, reservation) = self.reservations.range(..=address).next_back()?;
        reservation.addresses.contains(&address).then_some(reservation)
    }

    fn mapping(&mut self, address: u64) -> Result<&Mapping> {
        match self.containing(address).map(|allocation| &allocation.backing) {
            Some(Backing::Mapped(mapping)) => Ok(mapping),
            _ => Err(Error::InvalidValue),
        }
    }

    /// The mappings that make up a range, which must be whole ones with no gap between them.
    fn mappings(&mut self, start: u64, bytes: u64) -> Result<Vec<(&mut PointerInfo, &mut Mapping)>> {
        let range = addresses(start, bytes)?;
        let (mut mappings, mut end) = (Vec::new(), start);
        for allocation in self.within(range.clone()) {
            let Backing::Mapped(mapping) = &mut allocation.backing else { return Err(Error::InvalidValue) };
            require(mapping.start == end)?;
            end += mapping.bytes;
            mappings.push((&mut allocation.info, &mut **mapping));
        }
        require(end == range.end).map(|()| mappings)
    }
}

impl Driver {
    /// Reserves addresses, at `hint` if the backend can. An `alignment` of 0 is the usual one.
    pub fn reserve_addresses(&self, bytes: u64, alignment: u64, hint: u64) -> Result<u64> {
        require(bytes > 0 && bytes.is_multiple_of(PAGE_BYTES) && hint.is_multiple_of(PAGE_BYTES))?;
        require(alignment == 0 || alignment.is_power_of_two())?;
        let device = self.device(0)?.clone();
        let start = manager(&device)?.reserve(bytes, alignment.max(GRANULARITY), hint)?;
        let reservation = Reservation { device, addresses: start..start + bytes };
        self.lock().allocations.reservations.insert(start, Arc::new(reservation));
        Ok(start)
    }

    /// Frees a whole reservation, in which nothing is mapped.
    pub fn free_addresses(&self, start: u64, bytes: u64) -> Result<()> {
        let range = addresses(start, bytes)?;
        let mut state = self.lock();
        require(state.allocations.reservation(start).is_some_and(|found| found.addresses == range))?;
        require(state.allocations.overlapping(range).is_none())?;
        state.allocations.reservations.remove(&start);
        Ok(())
    }

    /// The reservation that `address` lies in, if any.
    pub fn reservation(&self, address: u64) -> Option<Range<u64>> {
        self.lock().allocations.reservation(address).map(|reservation| reservation.addresses.clone())
    }

    /// Checks that physical memory can be made at a location.
    pub fn check_physical_location(&self, location: Location) -> Result<()> {
        self.physical_device(location).map(drop)
    }

    /// Makes physical memory, which has no address until it is mapped.
    pub fn create_physical(&self, bytes: u64, location: Location) -> Result<PhysicalHandle> {
        let device = self.physical_device(location)?;
        require(bytes > 0 && bytes.is_multiple_of(GRANULARITY))?;
        let handle = PhysicalHandle(self.handles.next());
        let mut state = self.lock();
        let physical = state.pools.with_room(|| {
            Ok(Physical { handle, charge: Charge::new(device, bytes)?, id: manager(device)?.create(bytes)? })
        })?;
        state.physicals.0.insert(handle, (Arc::new(physical), 1));
        Ok(handle)
    }

    /// Adds a reference to the physical memory that is mapped at `address`.
    pub fn retain_physical(&self, address: u64) -> Result<PhysicalHandle> {
        let state = &mut *self.lock();
        let physical = &state.allocations.mapping(address)?.physical;
        state.physicals.0.entry(physical.handle).or_insert_with(|| (physical.clone(), 0)).1 += 1;
        Ok(physical.handle)
    }

    /// Takes a reference from physical memory. It is freed once it has none and is not mapped.
    pub fn release_physical(&self, handle: PhysicalHandle) -> Result<()> {
        let physical = &mut self.lock().physicals.0;
        let (_, references) = physical.get_mut(&handle).ok_or(Error::InvalidValue)?;
        *references -= 1;
        if *references == 0 {
            physical.remove(&handle);
        }
        Ok(())
    }

    /// Where physical memory lies.
    pub fn physical_location(&self, handle: PhysicalHandle) -> Result<Location> {
        Ok(Location::Device(self.lock().physicals.get(handle)?.charge.device.ordinal()))
    }

    /// Maps the first `bytes` of physical memory at reserved addresses. No device has access yet.
    pub fn map(&self, start: u64, bytes: u64, handle: PhysicalHandle) -> Result<()> {
        let range = addresses(start, bytes)?;
        require(start.is_multiple_of(GRANULARITY) && bytes.is_multiple_of(GRANULARITY))?;
        let mut state = self.lock();
        let physical = state.physicals.get(handle)?.clone();
        let reservation = state.allocations.reservation(start).ok_or(Error::InvalidValue)?.clone();
        require(bytes <= physical.charge.bytes && range.end <= reservation.addresses.end)?;
        require(state.allocations.overlapping(range).is_none())?;
        let device = &physical.charge.device;
        if !reservation.device.can_reach(device.ordinal()) {
            return Err(Error::NotSupported("mapping the memory of another backend than the first device's"));
        }
        manager(device)?.map(start, bytes, physical.id)?;
        let info = PointerInfo::new(device, (start, bytes), Region::Mapped(handle), self.handles.next());
        let mapping = Mapping { start, bytes, physical, reservation, grants: BTreeMap::new() };
        state.allocations.add(Backing::Mapped(Box::new(mapping)), PointerInfo { access: Access::None, ..info });
        Ok(())
    }

    /// Waits for all work, then unmaps whole mappings. Their addresses stay reserved.
    pub fn unmap(&self, start: u64, bytes: u64) -> Result<()> {
        let mut state = self.lock();
        let starts: Vec<_> = state.allocations.mappings(start, bytes)?.iter().map(|(info, _)| info.start).collect();
        let unmapped: Vec<_> = starts.into_iter().map(|start| state.allocations.remove(start)).collect();
        let queues = state.contexts.queues(|_| true);
        drop(state);
        queues.iter().for_each(|queue| queue.synchronize());
        drop(unmapped);
        Ok(())
    }

    /// Sets what devices may do with whole mappings. Taking access away waits for all work.
    pub fn set_access(&self, start: u64, bytes: u64, grants: &[(Location, Access)]) -> Result<()> {
        require(!grants.is_empty())?;
        let changes = grants.iter().map(|&(location, access)| match location {
            Location::Device(ordinal) => self.device(ordinal).map(|_| (ordinal, access)),
            Location::Host | Location::HostNode(_) => Err(Error::NotSupported("the host's access to device memory")),
        });
        let changes: BTreeMap<_, _> = changes.collect::<Result<_>>()?;

        // Queued work keeps the access that it was checked against. New work is checked against the new.
        let mut state = self.lock();
        let mappings = state.allocations.mappings(start, bytes)?;
        for (info, mapping) in &mappings {
            mapping.protect(mapping.access_after(&changes).max(info.access))?;
        }
        let mut narrowed = false;
        for (info, mapping) in mappings {
            let access = mapping.access_after(&changes);
            narrowed |= access < info.access;
            info.access = access;
            mapping.grants.extend(&changes);
        }
        if !narrowed {
            return Ok(());
        }
        let queues = state.contexts.queues(|_| true);
        drop(state);
        queues.iter().for_each(|queue| queue.synchronize());
        self.lock()
            .allocations
            .mappings(start, bytes)?
            .iter()
            .try_for_each(|(info, mapping)| mapping.protect(info.access))
    }

    /// What a location may do with the mapping that `address` lies in.
    pub fn access(&self, address: u64, location: Location) -> Result<Access> {
        self.check_location(location)?;
        let mut state = self.lock();
        let grants = &state.allocations.mapping(address)?.grants;
        let Location::Device(ordinal) = location else { return Ok(Access::None) };
        Ok(grants.get(&ordinal).copied().unwrap_or(Access::None))
    }

    fn physical_device(&self, location: Location) -> Result<&Arc<Device>> {
        self.check_location(location)?;
        let Location::Device(ordinal) = location else { return Err(Error::NotSupported("physical host memory")) };
        let device = self.device(ordinal)?;
        manager(device).map(|_| device)
    }
}
