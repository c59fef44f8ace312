//! Answers the ioctls of `/dev/kfd`.

use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::slice;
use std::sync::LazyLock;

use cutover_amdgpu_emulator::{APERTURE_BYTES, PRIVATE_APERTURE, SHARED_APERTURE};
use parking_lot::MutexGuard;

use crate::Errno;
use crate::events::Events;
use crate::memory::{self, Memory};
use crate::processor::{self, Machine, Processor};
use crate::queue::Queue;
use crate::requests::*;
use crate::topology::Gpu;

/// The first version with all that the runtime needs for virtual memory.
const VERSION: Version = Version { major: 1, minor: 15 };
const VIRTUAL_ADDRESSES: RangeInclusive<u64> = 0x1_0000..=(1 << 47) - 1;

pub static DRIVER: LazyLock<Driver> = LazyLock::new(|| {
    let file = memory::backing_file().unwrap_or_else(|error| fatal!("cannot make the file of device memory: {error}"));
    let file = Box::leak(Box::new(file));
    Driver { file, events: Events::default(), processor: Processor::new(Memory::new(file)) }
});

pub struct Driver {
    file: &'static File,
    pub events: Events,
    pub processor: Processor,
}

impl Driver {
    /// The file that holds device memory, and that every device file stands for.
    pub fn file(&self) -> c_int {
        self.file.as_raw_fd()
    }

    /// A new descriptor of [`Self::file`].
    pub fn open(&self) -> Result<c_int, Errno> {
        self.file.try_clone().map(File::into_raw_fd).map_err(|_| libc::EMFILE)
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.processor.pause()
    }

    /// # Safety
    /// `argument` points to the request's structure, and the addresses in that are good for what it asks.
    pub unsafe fn ioctl(&'static self, request: c_ulong, argument: *mut c_void) -> Result<(), Errno> {
        let [number, family, ..] = request.to_le_bytes();
        // SAFETY: the caller vouches for the argument, and each arm takes it for the structure of its request.
        unsafe {
            macro_rules! argument {
                ($type:ty) => {
                    &mut *argument.cast::<$type>()
                };
            }
            match number {
                _ if family != b'K' => fatal!("ioctl {request:#x} is not one of KFD's"),
                GET_VERSION => *argument!(Version) = VERSION,
                GET_CLOCK_COUNTERS => *argument!(ClockCounters) = processor::clocks(),
                GET_PROCESS_APERTURES_NEW => apertures(argument!(GetApertures)),
                GET_TILE_CONFIG => argument!(TileConfig).table_lengths = [0; 2],
                SET_XNACK_MODE => retry_faults(argument!(i32))?,
                // Or the runtime would write a core file of its own after a fault.
                RUNTIME_ENABLE => argument!(RuntimeEnable).capabilities = DRIVER_DUMPS_CORE,
                // The interpreter has no caches, and its own scratch and traps.
                ACQUIRE_VM | SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER => {}

                CREATE_EVENT => self.events.create(argument!(CreateEvent))?,
                DESTROY_EVENT => self.events.destroy(*argument!(u32))?,
                SET_EVENT => self.events.set(*argument!(u32))?,
                WAIT_EVENTS => self.wait(argument!(WaitEvents))?,

                ALLOC_MEMORY_OF_GPU => self.machine().memory.allocate(argument!(Allocate))?,
                FREE_MEMORY_OF_GPU => self.machine().memory.free(*argument!(u64))?,
                MAP_MEMORY_TO_GPU => self.for_each_gpu(argument!(Map), Memory::map)?,
                UNMAP_MEMORY_FROM_GPU => self.for_each_gpu(argument!(Map), Memory::unmap)?,
                AVAILABLE_MEMORY => {
                    let request = argument!(AvailableMemory);
                    request.bytes = self.machine().memory.available(gpu(request.gpu_id)?);
                }
                EXPORT_DMABUF => {
                    let request = argument!(ExportDmabuf);
                    request.file = self.machine().memory.export(request.handle)?.into_raw_fd();
                }
                SVM => {
                    let request = argument!(Svm);
                    let attributes = argument.cast::<Svm>().add(1).cast();
                    self.share(request, slice::from_raw_parts(attributes, request.attributes as usize))?;
                }

                CREATE_QUEUE => self.create_queue(argument!(CreateQueue))?,
                DESTROY_QUEUE => self.machine().remove_queue(*argument!(u32))?,
                UPDATE_QUEUE => {
                    let request = argument!(UpdateQueue);
                    self.machine().queue(request.queue_id)?.suspended = request.percentage == 0;
                }
                ALLOC_QUEUE_GWS => {
                    let request = argument!(QueueGws);
                    self.machine().queue(request.queue_id)?.cooperative = request.slots > 0;
                    request.first_slot = 0;
                }
                _ => fatal!("ioctl {number:#x} of KFD is not emulated"),
            }
        }
        Ok(())
    }

    /// # Safety
    /// The request's list is as long as it says.
    unsafe fn wait(&self, request: &mut WaitEvents) -> Result<(), Errno> {
        self.processor.wake();
        // SAFETY: the caller vouches for the list.
        let events = unsafe { slice::from_raw_parts_mut(request.events, request.count as usize) };
        let timed_out = !self.events.wait(events, request.for_all != 0, request.milliseconds)?;
        request.result = timed_out.into();
        Ok(())
    }

    /// # Safety
    /// The request's list is as long as it says.
    unsafe fn for_each_gpu(
        &self,
        request: &mut Map,
        change: fn(&mut Memory, Gpu, memory::Handle) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let memory = &mut self.machine().memory;
        // SAFETY: the caller vouches for the list.
        for &id in unsafe { slice::from_raw_parts(request.gpu_ids, request.count as usize) } {
            change(memory, gpu(id)?, request.handle)?;
        }
        request.done = request.count;
        Ok(())
    }

    /// Shared virtual memory: the host's own pages, which are registered or managed.
    ///
    /// # Safety
    /// As for [`Memory::share_as_host_has`].
    unsafe fn share(&self, request: &Svm, attributes: &[SvmAttribute]) -> Result<(), Errno> {
        const SET_ATTRIBUTES: u32 = 0;
        const ACCESS: u32 = 2;
        const ACCESS_IN_PLACE: u32 = 3;
        const NO_ACCESS: u32 = 4;
        const LAST_ATTRIBUTE: u32 = 7;
        if request.operation != SET_ATTRIBUTES {
            // The runtime asks after a memory fault, to say more about the address, and can do without.
            return Err(libc::EOPNOTSUPP);
        }
        let (memory, addresses) = (&mut self.machine().memory, request.address..request.address + request.bytes);
        memory::check_host_pages(&addresses)?;
        for attribute in attributes {
            match attribute.kind {
                // SAFETY: the caller vouches for the addresses.
                ACCESS | ACCESS_IN_PLACE => unsafe { memory.share_as_host_has(gpu(attribute.value)?, &addresses)? },
                NO_ACCESS => memory.revoke(gpu(attribute.value)?, addresses.clone()),
                // Where pages should lie and how they are cached.
                ..=LAST_ATTRIBUTE => {}
                kind => fatal!("attribute {kind} of shared virtual memory is not emulated"),
            }
        }
        Ok(())
    }

    fn create_queue(&'static self, request: &mut CreateQueue) -> Result<(), Errno> {
        const COMPUTE_AQL: u32 = 2;
        if request.kind != COMPUTE_AQL {
            fatal!("queues of kind {} are not emulated; is HSA_ENABLE_SDMA=0 set?", request.kind);
        }
        request.queue_id = self.processor.add(Queue::new(gpu(request.gpu_id)?, request), &self.events);
        request.doorbell_offset = memory::DOORBELL_OFFSET;
        Ok(())
    }
}

const DRIVER_DUMPS_CORE: u32 = 1 << 31;

pub fn gpu(id: u32) -> Result<Gpu, Errno> {
    Gpu::with_id(id).ok_or(libc::EINVAL)
}

/// A negative mode asks for the present one. No fault is ever retried.
fn retry_faults(mode: &mut i32) -> Result<(), Errno> {
    if *mode > 0 {
        return Err(libc::EPERM);
    }
    *mode = 0;
    Ok(())
}

/// # Safety
/// The request's list is as long as it says.
unsafe fn apertures(request: &mut GetApertures) {
    let aperture = |base| [base, base + APERTURE_BYTES - 1];
    for gpu in Gpu::all().take(request.count as usize) {
        let apertures = Apertures {
            lds: aperture(SHARED_APERTURE),
            scratch: aperture(PRIVATE_APERTURE),
            virtual_memory: [*VIRTUAL_ADDRESSES.start(), *VIRTUAL_ADDRESSES.end()],
            gpu_id: gpu.id(),
        };
        // SAFETY: the caller vouches for the list.
        unsafe { request.apertures.add(gpu.index()).write(apertures) };
    }
    request.count = Gpu::all().count() as u32;
}
