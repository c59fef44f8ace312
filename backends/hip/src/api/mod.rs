//! The functions of the HIP runtime that we call, as `hip_runtime_api.h` declares them in versions 6 and 7.
//!
//! HIP's enumerations grow with each release, so here they are numbers.

#[cfg(feature = "hip-sys")]
mod mirror;
mod status;
mod types;

use std::ffi::{c_char, c_int, c_uint, c_void};

pub use status::Status;
pub use types::*;

#[cfg(test)]
macro_rules! idle {
    (($($parameter:ty),*) -> $result:ty) => {{
        extern "C" fn idle($(_: $parameter),*) -> $result {
            // SAFETY: results are numbers and raw pointers.
            unsafe { std::mem::zeroed() }
        }
        idle
    }};
}

macro_rules! functions {
    (
        old { $(fn $old:ident($($old_parameter:ty),*) -> $old_result:ty;)* }
        new { $(fn $new:ident($($new_parameter:ty),*) -> $new_result:ty;)* }
    ) => {
        #[expect(non_snake_case, reason = "HIP's own names")]
        pub struct Api {
            $(pub $old: unsafe extern "C" fn($($old_parameter),*) -> $old_result,)*
            $(pub $new: unsafe extern "C" fn($($new_parameter),*) -> $new_result,)*
        }

        impl Api {
            /// Fills the table, or names the first function that is missing.
            ///
            /// # Safety
            /// `find` must give HIP's function of that name, in a library that is never unloaded.
            pub unsafe fn bind(find: impl Fn(&str) -> Option<*const c_void>) -> Result<Self, &'static str> {
                // SAFETY: the caller's promise, and each function is given the type that HIP's header declares.
                unsafe {
                    Ok(Self {
                        $($old: typed(&find, stringify!($old))?,)*
                        $($new: typed(&find, stringify!($new))?,)*
                    })
                }
            }

            /// A table whose functions do nothing and return zero, for a test to change.
            #[cfg(test)]
            pub fn idle() -> Self {
                Self {
                    $($old: idle!(($($old_parameter),*) -> $old_result),)*
                    $($new: idle!(($($new_parameter),*) -> $new_result),)*
                }
            }
        }

        $(
            #[cfg(feature = "hip-sys")]
            mirror::same_signature!($old($($old_parameter),*) -> $old_result);
        )*
    };
}

/// # Safety
/// `F` must be the type of a pointer to the function that is found.
unsafe fn typed<F>(find: impl Fn(&str) -> Option<*const c_void>, name: &'static str) -> Result<F, &'static str> {
    // SAFETY: the caller's promise.
    find(name).map(|address| unsafe { std::mem::transmute_copy(&address) }).ok_or(name)
}

functions! {
    // Those that HIP 5.4, and so `hip-sys`, has too.
    old {
        fn hipInit(c_uint) -> Status;
        fn hipGetErrorName(Status) -> *const c_char;
        fn hipGetDeviceCount(*mut c_int) -> Status;
        fn hipGetDevice(*mut c_int) -> Status;
        fn hipSetDevice(c_int) -> Status;
        fn hipDeviceGetAttribute(*mut c_int, DeviceAttribute, c_int) -> Status;
        fn hipDeviceGetStreamPriorityRange(*mut c_int, *mut c_int) -> Status;

        fn hipMalloc(*mut *mut c_void, usize) -> Status;
        fn hipMallocManaged(*mut *mut c_void, usize, c_uint) -> Status;
        fn hipHostMalloc(*mut *mut c_void, usize, c_uint) -> Status;
        fn hipFree(*mut c_void) -> Status;
        fn hipHostFree(*mut c_void) -> Status;
        fn hipHostRegister(*mut c_void, usize, c_uint) -> Status;
        fn hipHostUnregister(*mut c_void) -> Status;
        fn hipHostGetDevicePointer(*mut *mut c_void, *mut c_void, c_uint) -> Status;
        fn hipPointerGetAttribute(*mut c_void, PointerAttribute, *mut c_void) -> Status;

        fn hipMemAddressReserve(*mut *mut c_void, usize, usize, *mut c_void, u64) -> Status;
        fn hipMemAddressFree(*mut c_void, usize) -> Status;
        fn hipMemCreate(*mut Physical, usize, *const AllocationProperties, u64) -> Status;
        fn hipMemRelease(Physical) -> Status;
        fn hipMemMap(*mut c_void, usize, usize, Physical, u64) -> Status;
        fn hipMemUnmap(*mut c_void, usize) -> Status;
        fn hipMemSetAccess(*mut c_void, usize, *const AccessDescription, usize) -> Status;

        fn hipMemcpyAsync(*mut c_void, *const c_void, usize, CopyKind, Stream) -> Status;
        fn hipMemcpy2DAsync(*mut c_void, usize, *const c_void, usize, usize, usize, CopyKind, Stream) -> Status;
        fn hipMemsetD8Async(*mut c_void, u8, usize, Stream) -> Status;
        fn hipMemsetD16Async(*mut c_void, u16, usize, Stream) -> Status;
        fn hipMemsetD32Async(*mut c_void, c_int, usize, Stream) -> Status;
        fn hipStreamWriteValue32(Stream, *mut c_void, u32, c_uint) -> Status;
        fn hipStreamWriteValue64(Stream, *mut c_void, u64, c_uint) -> Status;

        fn hipStreamCreateWithPriority(*mut Stream, c_uint, c_int) -> Status;
        fn hipStreamDestroy(Stream) -> Status;
        fn hipStreamWaitEvent(Stream, Event, c_uint) -> Status;
        fn hipEventCreateWithFlags(*mut Event, c_uint) -> Status;
        fn hipEventDestroy(Event) -> Status;
        fn hipEventRecord(Event, Stream) -> Status;
        fn hipEventQuery(Event) -> Status;
        fn hipEventElapsedTime(*mut f32, Event, Event) -> Status;

        fn hipModuleLoadData(*mut Module, *const c_void) -> Status;
        fn hipModuleUnload(Module) -> Status;
        fn hipModuleGetFunction(*mut Function, Module, *const c_char) -> Status;
        fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Function, c_int, usize) -> Status;
        fn hipModuleLaunchKernel(
            Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *mut c_void, *mut *mut c_void
        ) -> Status;
    }
    new {
        fn hipGetDevicePropertiesR0600(*mut DeviceProperties, c_int) -> Status;
        fn hipModuleLaunchCooperativeKernel(
            Function, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Stream, *mut *mut c_void
        ) -> Status;
    }
}
