//! Virtual memory management, with the system's own.
//!
//! All physical memory lies in one sparse file in memory, so a process's limit on open files is no
//! limit on it. An id is an offset in that file, and no offset is used twice.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;
use std::sync::Mutex;

use cutover_core::backend::{Access, BackendError, PhysicalId, VirtualMemory};

use crate::lock;

const RESERVED: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// Memory that can be mapped at several addresses.
pub(crate) struct Aliased {
    /// The file and its length, once there has been physical memory.
    store: Mutex<Option<(File, u64)>>,
}

impl Aliased {
    /// # Safety
    /// The rules of [`VirtualMemory`] must be kept. Its methods replace whatever lies at the
    /// addresses that they are given.
    pub(crate) unsafe fn new() -> Self {
        Self { store: Mutex::new(None) }
    }

    fn descriptor(&self) -> i32 {
        lock(&self.store).as_ref().map_or(-1, |(file, _)| file.as_raw_fd())
    }
}

fn at(address: u64) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address as usize)
}

fn mapped(start: *mut c_void) -> Result<u64, BackendError> {
    if start == libc::MAP_FAILED { Err(BackendError::OutOfMemory) } else { Ok(start.expose_provenance() as u64) }
}

fn memory_file() -> Result<File, BackendError> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"cutover".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(BackendError::OutOfMemory),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

impl VirtualMemory for Aliased {
    fn reserve(&self, bytes: u64, alignment: u64, hint: u64) -> Result<u64, BackendError> {
        // SAFETY: with no `MAP_FIXED`, a new mapping replaces nothing.
        let near =
            |hint, bytes| mapped(unsafe { libc::mmap(at(hint), bytes as usize, libc::PROT_NONE, RESERVED, -1, 0) });
        let exact = near(hint, bytes)?;
        if exact.is_multiple_of(alignment) {
            return Ok(exact);
        }
        self.unreserve(exact, bytes);
        let padded = bytes.checked_add(alignment).ok_or(BackendError::OutOfMemory)?;
        let base = near(0, padded)?;
        let start = base.next_multiple_of(alignment);
        self.unreserve(base, start - base);
        self.unreserve(start + bytes, base + alignment - start);
        Ok(start)
    }

    fn unreserve(&self, address: u64, bytes: u64) {
        // SAFETY: the range is reserved, and nothing is mapped in it. If it is empty, the call does nothing.
        unsafe { libc::munmap(at(address), bytes as usize) };
    }

    fn create(&self, bytes: u64) -> Result<PhysicalId, BackendError> {
        let mut store = lock(&self.store);
        let opened = store.take().map_or_else(|| memory_file().map(|file| (file, 0)), Ok)?;
        let (file, length) = store.insert(opened);
        let offset = *length;
        let end = offset.checked_add(bytes).filter(|&end| file.set_len(end).is_ok());
        *length = end.ok_or(BackendError::OutOfMemory)?;
        Ok(PhysicalId(offset))
    }

    fn release(&self, PhysicalId(offset): PhysicalId, bytes: u64) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: that part of the file is mapped nowhere.
        unsafe { libc::fallocate(self.descriptor(), mode, offset.cast_signed(), bytes.cast_signed()) };
    }

    fn map(&self, address: u64, bytes: u64, PhysicalId(offset): PhysicalId) -> Result<(), BackendError> {
        let (flags, file) = (libc::MAP_SHARED | libc::MAP_FIXED, self.descriptor());
        // SAFETY: this replaces only a part of a reservation.
        mapped(unsafe { libc::mmap(at(address), bytes as usize, libc::PROT_NONE, flags, file, offset.cast_signed()) })
            .map(drop)
    }

    fn protect(&self, address: u64, bytes: u64, access: Access) -> Result<(), BackendError> {
        let protection = match access {
            Access::None => libc::PROT_NONE,
            Access::Read => libc::PROT_READ,
            Access::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
        };
        // SAFETY: the range is a mapping, and no queued command needs access that it loses.
        let failed = unsafe { libc::mprotect(at(address), bytes as usize, protection) } != 0;
        if failed { Err(BackendError::OutOfMemory) } else { Ok(()) }
    }

    fn unmap(&self, address: u64, bytes: u64) {
        // SAFETY: this replaces only a mapping that no queued work uses.
        unsafe { libc::mmap(at(address), bytes as usize, libc::PROT_NONE, RESERVED | libc::MAP_FIXED, -1, 0) };
    }
}
