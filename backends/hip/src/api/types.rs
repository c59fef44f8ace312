//! HIP's handles, structures and constants.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub *mut c_void);

        impl $name {
            pub const NULL: Self = Self(ptr::null_mut());
        }

        // SAFETY: only HIP follows the pointer, and any thread may call HIP.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}
    )*};
}

handles!(Stream Event Module Function Physical);

/// Declares constants beside their names in `hip-sys`, against which that feature checks them.
macro_rules! enumeration {
    ($name:ident = $their_name:ident { $($constant:ident = $value:literal as $theirs:ident,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl $name {
            $(pub const $constant: Self = Self($value);)*
        }

        #[cfg(feature = "hip-sys")]
        super::mirror::mirrors!($name => hip_sys::hiprt::$their_name);
        $(
            #[cfg(feature = "hip-sys")]
            const _: () = assert!($value == hip_sys::hiprt::$their_name::$theirs as u32);
        )*
    };
}
pub(super) use enumeration;

enumeration!(DeviceAttribute = hipDeviceAttribute_t {
    COOPERATIVE_LAUNCH = 10 as hipDeviceAttributeCooperativeLaunch,
    HOST_ATOMICS = 15 as hipDeviceAttributeHostNativeAtomicSupported,
    BLOCK_THREADS = 56 as hipDeviceAttributeMaxThreadsPerBlock,
    PROCESSORS = 63 as hipDeviceAttributeMultiprocessorCount,
    SHARED_BYTES = 74 as hipDeviceAttributeMaxSharedMemoryPerBlock,
    VIRTUAL_MEMORY = 89 as hipDeviceAttributeVirtualMemoryManagementSupported,
});

enumeration!(PointerAttribute = hipPointer_attribute {
    MEMORY_TYPE = 2 as HIP_POINTER_ATTRIBUTE_MEMORY_TYPE,
    DEVICE_ORDINAL = 9 as HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
});

enumeration!(CopyKind = hipMemcpyKind {
    DEVICE_TO_DEVICE = 3 as hipMemcpyDeviceToDevice,
    DEFAULT = 4 as hipMemcpyDefault,
});

enumeration!(AllocationType = hipMemAllocationType {
    PINNED = 1 as hipMemAllocationTypePinned,
});

enumeration!(LocationType = hipMemLocationType {
    DEVICE = 1 as hipMemLocationTypeDevice,
});

macro_rules! flags {
    ($($name:ident = $value:literal as $theirs:ident;)*) => {$(
        pub const $name: c_uint = $value;
        #[cfg(feature = "hip-sys")]
        const _: () = assert!($name == hip_sys::hiprt::$theirs);
    )*};
}

flags! {
    STREAM_NON_BLOCKING = 1 as hipStreamNonBlocking;
    MANAGED_GLOBAL = 1 as hipMemAttachGlobal;
    HOST_PORTABLE = 1 as hipHostMallocPortable;
    HOST_MAPPED = 2 as hipHostMallocMapped;
    HOST_COHERENT = 0x4000_0000 as hipHostMallocCoherent;
    REGISTER_PORTABLE = 1 as hipHostRegisterPortable;
    REGISTER_MAPPED = 2 as hipHostRegisterMapped;
}

/// `hipHostRegisterReadOnly`, which is newer than `hip-sys`.
pub const REGISTER_READ_ONLY: c_uint = 8;
/// `hipMemoryTypeDevice`, which was 1 before HIP 6.
pub const DEVICE_MEMORY: u32 = 2;

/// The markers of a launch's `extra` list. CUDA's list ends with 0, which HIP refuses.
pub const EXTRA_BUFFER: usize = 1;
pub const EXTRA_SIZE: usize = 2;
pub const EXTRA_END: usize = 3;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: LocationType,
    pub id: c_int,
}

#[repr(C)]
pub struct AllocationProperties {
    pub kind: AllocationType,
    pub handle_type: u32,
    pub location: Location,
    pub windows_metadata: usize,
    pub flags: [u8; 4],
}

#[repr(C)]
pub struct AccessDescription {
    pub location: Location,
    pub flags: u32,
}

/// `hipDeviceProp_tR0600`. The function without that suffix fills the layout of HIP 5.
#[derive(zerocopy::FromZeros)]
#[repr(C)]
pub struct DeviceProperties {
    pub name: [u8; 256],
    identity: [u8; 32],
    pub memory_bytes: u64,
    limits: [u8; 864],
    /// The chip with its features, such as `gfx90a:sramecc+:xnack-`.
    pub target_id: [u8; 256],
    amd_only: [u8; 56],
}

const _: () =
    assert!(size_of::<DeviceProperties>() == 1472 && std::mem::offset_of!(DeviceProperties, target_id) == 1160);
