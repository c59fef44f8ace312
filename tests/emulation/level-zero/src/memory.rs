//! Allocations, and virtual memory.
//!
//! Each is a mapping of its own in this process, with a closed page after it. Device memory stays
//! closed too, but while [`paging`] opens it for a command.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use level_zero_sys::*;
use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE, PROT_READ, PROT_WRITE};

use crate::findings::{Outcome, failure, mistake, require};
use crate::handles::{Handle, Table};
use crate::{device, engine, paging};

pub const PAGE_BYTES: usize = 4096;
/// The size of the pages that virtual memory is mapped in.
const LARGE_PAGE_BYTES: usize = 2 << 20;
/// How much of a new allocation holds junk. More would only cost time.
const JUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Host,
    Shared,
    /// Host memory that the client owns.
    Imported,
    Mapped {
        physical: Handle,
        protection: c_int,
    },
}

pub struct Block {
    pub bytes: usize,
    pub kind: Kind,
    pub context: Handle,
}

struct Physical {
    /// A shared mapping that nothing touches, of which the client's are aliases.
    address: usize,
    bytes: usize,
    context: Handle,
}

pub struct Memory {
    pub blocks: BTreeMap<usize, Block>,
    /// The sizes of reservations, and their contexts.
    reservations: BTreeMap<usize, (usize, Handle)>,
    physical: Table<Physical>,
    used_bytes: usize,
}

static MEMORY: Mutex<Memory> = Mutex::new(Memory {
    blocks: BTreeMap::new(),
    reservations: BTreeMap::new(),
    physical: Table::new("physical memory"),
    used_bytes: 0,
});

pub fn lock() -> MutexGuard<'static, Memory> {
    MEMORY.lock().unwrap()
}

pub fn belongs_to(context: Handle) -> bool {
    let memory = lock();
    memory.blocks.values().any(|block| block.context == context)
        || memory.reservations.values().any(|&(_, owner)| owner == context)
        || memory.physical.values().any(|physical| physical.context == context)
}

impl Memory {
    pub fn block_at(&self, address: usize) -> Option<(usize, &Block)> {
        let (&start, block) = self.blocks.range(..=address).next_back()?;
        (address < start + block.bytes).then_some((start, block))
    }

    fn is_vacant(&self, range: &Range<usize>) -> bool {
        self.blocks.range(..range.end).next_back().is_none_or(|(start, block)| start + block.bytes <= range.start)
    }

    /// Checks that a command may use a range: one allocation, adjacent mappings, or other host memory.
    pub fn check_range(&self, context: Handle, range: &Range<usize>) -> Outcome {
        if self.is_vacant(range) {
            return Ok(());
        }
        let mut at = range.start;
        while at < range.end {
            let Some((start, block)) = self.block_at(at) else { return mistake("a command overruns an allocation") };
            require!(block.context == context, "a command uses the memory of another context");
            let may_follow = matches!(block.kind, Kind::Mapped { .. });
            require!(at == range.start || may_follow, "a command spans allocations");
            at = start + block.bytes;
        }
        Ok(())
    }

    fn take(&mut self, bytes: usize) -> Outcome {
        if bytes > device::MEMORY_BYTES - self.used_bytes {
            return failure(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
        }
        self.used_bytes += bytes;
        Ok(())
    }
}

/// Reserves closed addresses: `bytes` of them that are aligned, and one page more.
fn reserve_aligned(hint: usize, bytes: usize, alignment: usize) -> Outcome<usize> {
    let (kept, slack) = (bytes + PAGE_BYTES, alignment.max(PAGE_BYTES));
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: the mapping is new, and only its own ends are unmapped.
    unsafe {
        let base = libc::mmap(hint as *mut c_void, kept + slack, PROT_NONE, flags, -1, 0);
        if base == libc::MAP_FAILED {
            return failure(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
        }
        let before = base.addr().next_multiple_of(slack) - base.addr();
        libc::munmap(base, before);
        libc::munmap(base.add(before + kept), slack - before);
        Ok(base.addr() + before)
    }
}

fn unreserve(address: usize, bytes: usize) {
    // SAFETY: it is what `reserve_aligned` mapped, which the client has given back.
    unsafe { libc::munmap(address as *mut c_void, bytes + PAGE_BYTES) };
}

pub fn protect(address: usize, bytes: usize, protection: c_int) {
    // SAFETY: only this driver's own mappings are named, which Rust has no reference into.
    assert_eq!(unsafe { libc::mprotect(address as *mut c_void, bytes, protection) }, 0);
}

/// Finds a structure in a descriptor's chain of extensions.
fn extension<'a, T>(mut next: *const c_void, stype: ze_structure_type_t) -> Option<&'a T> {
    // SAFETY: every link starts like the base structure, and has the type that it claims.
    unsafe {
        while next.cast::<ze_base_desc_t>().as_ref()?.stype != stype {
            next = (*next.cast::<ze_base_desc_t>()).pNext;
        }
        next.cast::<T>().as_ref()
    }
}

fn allocate(context: Handle, kind: Kind, extensions: *const c_void, size: usize, alignment: usize) -> Outcome<usize> {
    device::check_context(context)?;
    let relaxed = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC;
    let relaxed = extension::<ze_relaxed_allocation_limits_exp_desc_t>(extensions, relaxed).is_some();
    if size > if relaxed { device::MEMORY_BYTES } else { device::ALLOCATION_BYTES } {
        return failure(ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
    }
    let (mut memory, pages) = (lock(), size.next_multiple_of(PAGE_BYTES));
    let address = reserve_aligned(0, pages, alignment)?;
    if kind == Kind::Device {
        memory.take(pages).inspect_err(|_| unreserve(address, pages))?;
    }
    protect(address, pages, PROT_READ | PROT_WRITE);
    // SAFETY: the pages are new and open.
    unsafe { (address as *mut u8).write_bytes(0xa5, pages.min(JUNK_BYTES)) };
    if kind == Kind::Device {
        protect(address, pages, PROT_NONE);
    }
    memory.blocks.insert(address, Block { bytes: size, kind, context });
    Ok(address)
}

pub extern "C" fn allocate_device(
    context: Handle,
    description: &ze_device_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    device: Handle,
    address: &mut usize,
) -> Outcome {
    device::check(device)?;
    *address = allocate(context, Kind::Device, description.pNext, size, alignment)?;
    Ok(())
}

pub extern "C" fn allocate_shared(
    context: Handle,
    description: &ze_device_mem_alloc_desc_t,
    _on_host: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    _device: Handle,
    address: &mut usize,
) -> Outcome {
    *address = allocate(context, Kind::Shared, description.pNext, size, alignment)?;
    Ok(())
}

pub extern "C" fn allocate_host(
    context: Handle,
    description: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    address: &mut usize,
) -> Outcome {
    *address = match extension(description.pNext, ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC) {
        Some(system) => import(context, system)?,
        None => allocate(context, Kind::Host, description.pNext, size, alignment)?,
    };
    Ok(())
}

fn import(context: Handle, system: &ze_external_memmap_sysmem_ext_desc_t) -> Outcome<usize> {
    device::check_context(context)?;
    let (mut memory, address, bytes) = (lock(), system.pSystemMemory.addr(), system.size as usize);
    require!((address | bytes).is_multiple_of(PAGE_BYTES), "imported memory is not whole pages");
    require!(memory.is_vacant(&(address..address + bytes)), "imported memory overlaps an allocation");
    memory.blocks.insert(address, Block { bytes, kind: Kind::Imported, context });
    Ok(address)
}

/// Takes a block out of the table, unless a queued copy or fill uses it.
fn remove(context: Handle, address: usize, is_mapping: bool) -> Outcome<Block> {
    let bytes = match lock().blocks.get(&address) {
        Some(block) if block.context == context && matches!(block.kind, Kind::Mapped { .. }) == is_mapping => {
            block.bytes
        }
        _ => return mistake("what is freed or unmapped is not such memory of that context"),
    };
    require!(!engine::uses_memory(&(address..address + bytes)), "memory is freed before a command that uses it");
    let block = lock().blocks.remove(&address);
    paging::forget(address);
    block.map_or_else(|| mistake("memory is freed twice at once"), Ok)
}

pub extern "C" fn free(context: Handle, address: usize) -> Outcome {
    let block = remove(context, address, false)?;
    let pages = block.bytes.next_multiple_of(PAGE_BYTES);
    if block.kind == Kind::Device {
        lock().used_bytes -= pages;
    }
    if block.kind != Kind::Imported {
        unreserve(address, pages);
    }
    Ok(())
}

pub extern "C" fn reserve(context: Handle, hint: usize, size: usize, address: &mut usize) -> Outcome {
    device::check_context(context)?;
    require!(size.is_multiple_of(LARGE_PAGE_BYTES), "a reservation is not whole pages");
    *address = reserve_aligned(hint, size, LARGE_PAGE_BYTES)?;
    lock().reservations.insert(*address, (size, context));
    Ok(())
}

pub extern "C" fn free_reservation(context: Handle, address: usize, size: usize) -> Outcome {
    let mut memory = lock();
    require!(memory.is_vacant(&(address..address + size)), "a reservation is freed before its mappings");
    require!(memory.reservations.remove(&address) == Some((size, context)), "what is freed is not a reservation");
    unreserve(address, size);
    Ok(())
}

pub extern "C" fn create_physical(
    context: Handle,
    device: Handle,
    description: &ze_physical_mem_desc_t,
    physical: &mut Handle,
) -> Outcome {
    device::check_context(context)?;
    device::check(device)?;
    let (mut memory, bytes) = (lock(), description.size);
    require!(bytes.is_multiple_of(LARGE_PAGE_BYTES), "physical memory is not whole pages");
    memory.take(bytes)?;
    // SAFETY: the mapping is new.
    let pages =
        unsafe { libc::mmap(ptr::null_mut(), bytes, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) };
    assert_ne!(pages, libc::MAP_FAILED);
    *physical = memory.physical.insert(Physical { address: pages.addr(), bytes, context });
    Ok(())
}

fn is_mapped(memory: &Memory, handle: Handle) -> bool {
    memory.blocks.values().any(|block| matches!(block.kind, Kind::Mapped { physical, .. } if physical == handle))
}

pub extern "C" fn destroy_physical(_context: Handle, physical: Handle) -> Outcome {
    let mut memory = lock();
    require!(!is_mapped(&memory, physical), "physical memory is destroyed while it is mapped");
    let Physical { address, bytes, .. } = memory.physical.remove(physical)?;
    // SAFETY: it is what `create_physical` mapped.
    unsafe { libc::munmap(address as _, bytes) };
    memory.used_bytes -= bytes;
    Ok(())
}

pub extern "C" fn map(
    context: Handle,
    address: usize,
    size: usize,
    physical: Handle,
    offset: usize,
    access: ze_memory_access_attribute_t,
) -> Outcome {
    let mut memory = lock();
    let reservation = memory.reservations.range(..=address).next_back();
    let is_reserved =
        reservation.is_some_and(|(start, &(bytes, owner))| owner == context && address + size <= start + bytes);
    require!(is_reserved && memory.is_vacant(&(address..address + size)), "a mapping is not in reserved addresses");
    require!((address | size | offset).is_multiple_of(LARGE_PAGE_BYTES), "a mapping is not whole pages");
    // The specification allows it, but Intel's driver does not.
    require!(!is_mapped(&memory, physical), "physical memory is mapped twice");
    let Physical { address: pages, bytes, .. } = memory.physical.get(physical)?;
    require!(offset + size <= *bytes, "a mapping overruns its physical memory");
    // SAFETY: the addresses are a vacant part of a reservation. With an old size of 0, the old mapping stays.
    let alias =
        unsafe { libc::mremap((*pages + offset) as _, 0, size, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, address) };
    assert_eq!(alias.addr(), address);
    let protection = match access {
        ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => PROT_READ | PROT_WRITE,
        ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => PROT_READ,
        _ => PROT_NONE,
    };
    memory.blocks.insert(address, Block { bytes: size, kind: Kind::Mapped { physical, protection }, context });
    Ok(())
}

pub extern "C" fn unmap(context: Handle, address: usize, size: usize) -> Outcome {
    require!(remove(context, address, true)?.bytes == size, "a mapping is not unmapped whole");
    // SAFETY: the addresses were a mapping in a reservation, and are reserved again.
    unsafe {
        libc::mmap(address as _, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0)
    };
    Ok(())
}
