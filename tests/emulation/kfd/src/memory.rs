//! Buffers, and the page table of each GPU.
//!
//! A device address is a host address. Buffers are ranges of one sparse file in memory, which the runtime maps as it
//! would the device file, and which can appear at several addresses. Whatever a page table lists is also mapped for
//! the host, since that is how the interpreter reaches it.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, AtomicU64};

use cutover_amdgpu_emulator::{self as emulator, Region};
use rangemap::RangeMap;

use crate::Errno;
use crate::driver::gpu;
use crate::requests::{Allocate, AllocationFlags};
use crate::topology::{Gpu, HOST_BYTES, VRAM_BYTES};

/// Where in the file the runtime rings every doorbell. Nobody listens, since no write can be noticed in time.
pub const DOORBELL_OFFSET: u64 = 0;
const FIRST_BUFFER_OFFSET: u64 = 1 << 20;
/// Offsets are never used twice.
const FILE_BYTES: u64 = 1 << 60;
const PAGE_BYTES: u64 = 4096;

pub type Handle = u64;

struct Buffer {
    gpu: Gpu,
    flags: AllocationFlags,
    /// They start at 0 if the buffer is only for virtual memory.
    addresses: Range<u64>,
    file_offset: u64,
}

impl Buffer {
    fn bytes(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}

pub struct Memory {
    file: &'static File,
    next_offset: u64,
    last_handle: Handle,
    buffers: HashMap<Handle, Buffer>,
    tables: Vec<PageTable>,
}

impl Memory {
    pub fn new(file: &'static File) -> Self {
        let tables = Gpu::all().map(|_| PageTable::default()).collect();
        Self { file, next_offset: FIRST_BUFFER_OFFSET, last_handle: 0, buffers: HashMap::new(), tables }
    }

    pub fn table(&self, gpu: Gpu) -> &PageTable {
        &self.tables[gpu.index()]
    }

    pub fn available(&self, gpu: Gpu) -> u64 {
        let in_vram = |buffer: &&Buffer| buffer.gpu == gpu && buffer.flags.contains(AllocationFlags::VRAM);
        VRAM_BYTES - self.buffers.values().filter(in_vram).map(Buffer::bytes).sum::<u64>()
    }

    /// # Safety
    /// The request's addresses are reserved for this buffer until it is freed.
    pub unsafe fn allocate(&mut self, request: &mut Allocate) -> Result<(), Errno> {
        let (gpu, flags) = (gpu(request.gpu_id)?, request.flags);
        let bytes = request.bytes.next_multiple_of(PAGE_BYTES);
        if bytes == 0 {
            return Err(libc::EINVAL);
        }
        if bytes > if flags.contains(AllocationFlags::VRAM) { self.available(gpu) } else { HOST_BYTES } {
            return Err(libc::ENOMEM);
        }
        if flags.contains(AllocationFlags::USERPTR) && request.mmap_offset != request.address {
            fatal!("host memory at another address on the GPU is not emulated; is HSA_USE_SVM=0 set?");
        }
        let addresses = request.address..request.address + bytes;
        self.last_handle += 1;
        (request.handle, request.mmap_offset) = (self.last_handle, self.next_offset);
        self.buffers.insert(self.last_handle, Buffer { gpu, flags, addresses, file_offset: self.next_offset });
        self.next_offset += bytes;
        Ok(())
    }

    pub fn free(&mut self, handle: Handle) -> Result<(), Errno> {
        Gpu::all().try_for_each(|gpu| self.unmap(gpu, handle))?;
        let buffer = self.buffers.remove(&handle).ok_or(libc::EINVAL)?;
        let punch_hole = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: this only discards the contents of our own file.
        check(unsafe {
            libc::fallocate(self.file.as_raw_fd(), punch_hole, buffer.file_offset as i64, buffer.bytes() as i64)
        })
    }

    pub fn map(&mut self, gpu: Gpu, handle: Handle) -> Result<(), Errno> {
        let buffer = self.buffer(handle)?;
        let (addresses, writable) = (buffer.addresses.clone(), buffer.flags.contains(AllocationFlags::WRITABLE));
        if addresses.start == 0 {
            return Err(libc::EINVAL);
        }
        if buffer.flags.intersects(AllocationFlags::VRAM | AllocationFlags::GTT) {
            // SAFETY: whoever allocated the buffer has reserved its addresses.
            unsafe { self.show_to_host(buffer.file_offset, &addresses)? };
        }
        self.tables[gpu.index()].0.insert(addresses, writable);
        Ok(())
    }

    pub fn unmap(&mut self, gpu: Gpu, handle: Handle) -> Result<(), Errno> {
        let addresses = self.buffer(handle)?.addresses.clone();
        if addresses.start != 0 {
            self.revoke(gpu, addresses);
        }
        Ok(())
    }

    /// Maps a buffer's bytes from `offset` on.
    ///
    /// # Safety
    /// `addresses` are reserved for them until they are revoked.
    pub unsafe fn map_part(
        &mut self,
        gpu: Gpu,
        handle: Handle,
        offset: u64,
        addresses: Range<u64>,
    ) -> Result<(), Errno> {
        let buffer = self.buffer(handle)?;
        if addresses.is_empty() || offset + (addresses.end - addresses.start) > buffer.bytes() {
            return Err(libc::EINVAL);
        }
        // SAFETY: the caller has reserved the addresses, which then hold the buffer.
        unsafe {
            self.show_to_host(buffer.file_offset + offset, &addresses)?;
        }
        self.tables[gpu.index()].0.insert(addresses, true);
        Ok(())
    }

    /// Lets a GPU use pages of the host. As in Linux, it may write only those that the host may.
    ///
    /// # Safety
    /// The pages stay for as long as the GPU uses them. Linux would notice their removal, and we cannot: a stray
    /// access after it is a segmentation fault, and not the GPU's memory fault.
    pub unsafe fn share_as_host_has(&mut self, gpu: Gpu, addresses: &Range<u64>) -> Result<(), Errno> {
        let part = |line: &str| {
            let (start, (end, access)) =
                line.split_once('-').and_then(|(start, rest)| Some((start, rest.split_once(' ')?)))?;
            let [start, end] = [start, end].map(|digits| u64::from_str_radix(digits, 16).ok());
            let part = start?.max(addresses.start)..end?.min(addresses.end);
            (!part.is_empty() && access.starts_with('r')).then(|| (part, access.starts_with("rw")))
        };
        let maps = fs::read("/proc/self/maps").map_err(errno)?;
        self.tables[gpu.index()].0.extend(String::from_utf8_lossy(&maps).lines().filter_map(part));
        Ok(())
    }

    pub fn revoke(&mut self, gpu: Gpu, addresses: Range<u64>) {
        self.tables[gpu.index()].0.remove(addresses);
    }

    pub fn file_offset(&self, handle: Handle) -> Result<u64, Errno> {
        Ok(self.buffer(handle)?.file_offset)
    }

    /// A file that names the buffer to [`Self::import`].
    pub fn export(&self, handle: Handle) -> Result<File, Errno> {
        self.buffer(handle)?;
        let file = file_in_memory().map_err(errno)?;
        file.write_all_at(&handle.to_ne_bytes(), 0).map_err(errno)?;
        Ok(file)
    }

    /// The handle and the size of an exported buffer.
    pub fn import(&self, file: c_int) -> Result<(Handle, u64), Errno> {
        // No buffer has this handle, which is left if the file cannot be read.
        let mut handle: Handle = 0;
        // SAFETY: the read stays within the handle.
        unsafe { libc::pread(file, (&raw mut handle).cast(), size_of::<Handle>(), 0) };
        Ok((handle, self.buffer(handle)?.bytes()))
    }

    fn buffer(&self, handle: Handle) -> Result<&Buffer, Errno> {
        self.buffers.get(&handle).ok_or(libc::EINVAL)
    }

    /// # Safety
    /// Nothing else lives at `addresses`.
    unsafe fn show_to_host(&self, file_offset: u64, addresses: &Range<u64>) -> Result<(), Errno> {
        let (start, bytes) = (addresses.start as *mut c_void, (addresses.end - addresses.start) as usize);
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        // SAFETY: the caller vouches for the addresses.
        let mapped = unsafe { libc::mmap(start, bytes, protection, flags, self.file.as_raw_fd(), file_offset as i64) };
        if mapped == start { Ok(()) } else { Err(libc::ENOMEM) }
    }
}

/// The addresses that a GPU may read, and whether it may write them.
#[derive(Default)]
pub struct PageTable(RangeMap<u64, bool>);

// SAFETY: `Memory` lists only what is mapped for the host, and cannot change the table while it is borrowed.
unsafe impl emulator::Memory for PageTable {
    fn region(&self, address: u64) -> Option<Region> {
        let (addresses, &writable) = self.0.get_key_value(&address)?;
        Some(Region { addresses: addresses.clone(), writable })
    }
}

/// The command processor's own accesses. The host works on the same words meanwhile.
impl PageTable {
    pub fn has(&self, address: u64) -> bool {
        self.0.contains_key(&address)
    }

    pub fn word(&self, address: u64) -> &AtomicU32 {
        // SAFETY: the word is mapped and aligned.
        unsafe { AtomicU32::from_ptr(self.checked(address)) }
    }

    pub fn double_word(&self, address: u64) -> &AtomicU64 {
        // SAFETY: the word is mapped and aligned.
        unsafe { AtomicU64::from_ptr(self.checked(address)) }
    }

    fn checked<Word>(&self, address: u64) -> *mut Word {
        let word = address as *mut Word;
        if !word.is_aligned() || !self.has(address) {
            fatal!("a queue or a packet names {address:#x}, which is not aligned or not mapped for the GPU");
        }
        word
    }
}

/// Fails unless these are whole pages that the process has.
pub fn check_host_pages(addresses: &Range<u64>) -> Result<(), Errno> {
    if addresses.is_empty() {
        return Err(libc::EINVAL);
    }
    let bytes = (addresses.end - addresses.start) as usize;
    // SAFETY: on Linux this changes nothing, and takes any addresses.
    check(unsafe { libc::msync(addresses.start as *mut c_void, bytes, libc::MS_ASYNC) }).map_err(|_| libc::EFAULT)
}

pub fn backing_file() -> io::Result<File> {
    let file = file_in_memory()?;
    file.set_len(FILE_BYTES)?;
    Ok(file)
}

fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"emulated-gpu".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        file => Ok(unsafe { File::from_raw_fd(file) }),
    }
}

fn check(result: c_int) -> Result<(), Errno> {
    if result == 0 { Ok(()) } else { Err(errno(io::Error::last_os_error())) }
}

fn errno(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}
