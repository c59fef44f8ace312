//! The numbers and arguments of the ioctls, as in Linux's `kfd_ioctl.h`.
//!
//! A structure ends with the last field that is used here, since newer runtimes append others.

pub const GET_VERSION: u8 = 0x01;
pub const CREATE_QUEUE: u8 = 0x02;
pub const DESTROY_QUEUE: u8 = 0x03;
pub const SET_MEMORY_POLICY: u8 = 0x04;
pub const GET_CLOCK_COUNTERS: u8 = 0x05;
pub const UPDATE_QUEUE: u8 = 0x07;
pub const CREATE_EVENT: u8 = 0x08;
pub const DESTROY_EVENT: u8 = 0x09;
pub const SET_EVENT: u8 = 0x0a;
pub const WAIT_EVENTS: u8 = 0x0c;
pub const SET_SCRATCH_BACKING_VA: u8 = 0x11;
pub const GET_TILE_CONFIG: u8 = 0x12;
pub const SET_TRAP_HANDLER: u8 = 0x13;
pub const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
pub const ACQUIRE_VM: u8 = 0x15;
pub const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
pub const FREE_MEMORY_OF_GPU: u8 = 0x17;
pub const MAP_MEMORY_TO_GPU: u8 = 0x18;
pub const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
pub const ALLOC_QUEUE_GWS: u8 = 0x1e;
pub const SVM: u8 = 0x20;
pub const SET_XNACK_MODE: u8 = 0x21;
pub const AVAILABLE_MEMORY: u8 = 0x23;
pub const EXPORT_DMABUF: u8 = 0x24;
pub const RUNTIME_ENABLE: u8 = 0x25;

#[repr(C)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

#[repr(C)]
pub struct CreateQueue {
    pub ring: u64,
    pub write_index: u64,
    pub read_index: u64,
    pub doorbell_offset: u64,
    pub ring_bytes: u32,
    pub gpu_id: u32,
    pub kind: u32,
    _percentage_and_priority: [u32; 2],
    pub queue_id: u32,
    _end_of_pipe_buffer: [u64; 2],
    pub save_area: u64,
}

#[repr(C)]
pub struct UpdateQueue {
    _ring: u64,
    pub queue_id: u32,
    _ring_bytes: u32,
    pub percentage: u32,
}

#[repr(C)]
pub struct QueueGws {
    pub queue_id: u32,
    pub slots: u32,
    pub first_slot: u32,
}

#[repr(C)]
pub struct ClockCounters {
    pub gpu: u64,
    pub cpu: u64,
    pub system: u64,
    pub system_hertz: u64,
}

#[repr(C)]
pub struct GetApertures {
    pub apertures: *mut Apertures,
    pub count: u32,
}

/// The first and the last address of each.
#[repr(C)]
pub struct Apertures {
    pub lds: [u64; 2],
    pub scratch: [u64; 2],
    pub virtual_memory: [u64; 2],
    pub gpu_id: u32,
}

#[repr(C)]
pub struct CreateEvent {
    pub page_offset: u64,
    pub trigger_data: u32,
    pub kind: u32,
    pub auto_reset: u32,
    _node: u32,
    pub event_id: u32,
    pub slot: u32,
}

#[repr(C)]
pub struct WaitEvents {
    pub events: *mut AwaitedEvent,
    pub count: u32,
    pub for_all: u32,
    pub milliseconds: u32,
    pub result: u32,
}

/// `struct kfd_event_data`.
#[repr(C)]
pub struct AwaitedEvent {
    /// A signal's age, or a [`MemoryException`].
    pub data: [u64; 4],
    _extension: u64,
    pub event_id: u32,
}

#[derive(Clone, Copy, zerocopy::IntoBytes)]
#[repr(C)]
pub struct MemoryException {
    pub not_present: u32,
    pub read_only: u32,
    pub no_execute: u32,
    pub imprecise: u32,
    pub address: u64,
    pub gpu_id: u32,
    pub error_type: u32,
}

#[repr(C)]
pub struct TileConfig {
    _tables: [u64; 2],
    pub table_lengths: [u32; 2],
}

#[repr(C)]
pub struct Allocate {
    pub address: u64,
    pub bytes: u64,
    pub handle: u64,
    /// Comes in as the host's address of user memory, and goes out as the offset in the device file of any other.
    pub mmap_offset: u64,
    pub gpu_id: u32,
    pub flags: AllocationFlags,
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    pub struct AllocationFlags: u32 {
        const VRAM = 1 << 0;
        const GTT = 1 << 1;
        const USERPTR = 1 << 2;
        const WRITABLE = 1 << 31;
    }
}

#[repr(C)]
pub struct Map {
    pub handle: u64,
    pub gpu_ids: *const u32,
    pub count: u32,
    pub done: u32,
}

#[repr(C)]
pub struct AvailableMemory {
    pub bytes: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct ExportDmabuf {
    pub handle: u64,
    _flags: u32,
    pub file: i32,
}

/// The attributes follow it.
#[repr(C)]
pub struct Svm {
    pub address: u64,
    pub bytes: u64,
    pub operation: u32,
    pub attributes: u32,
}

#[repr(C)]
pub struct SvmAttribute {
    pub kind: u32,
    pub value: u32,
}

#[repr(C)]
pub struct RuntimeEnable {
    _debug_interface: u64,
    _mode: u32,
    pub capabilities: u32,
}
