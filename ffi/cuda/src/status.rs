//! `CUresult`: its codes, their names and what they mean.

use std::ffi::CStr;

use cutover_core::backend::FaultKind;
use cutover_core::driver::Error;
use cutover_core::driver::graph::CaptureError;
use cutover_core::ir::Trap;

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);

    /// The code that stands for `error`.
    pub fn of(error: &Error) -> Self {
        match error {
            Error::InvalidValue | Error::Cycle(_) => Self::INVALID_VALUE,
            Error::OutOfMemory => Self::OUT_OF_MEMORY,
            Error::NotInitialized => Self::NOT_INITIALIZED,
            Error::Deinitialized => Self::DEINITIALIZED,
            Error::NoDevice => Self::NO_DEVICE,
            Error::FileNotFound => Self::FILE_NOT_FOUND,
            Error::InvalidDevice => Self::INVALID_DEVICE,
            Error::InvalidContext => Self::INVALID_CONTEXT,
            Error::ContextIsDestroyed => Self::CONTEXT_IS_DESTROYED,
            Error::InvalidHandle => Self::INVALID_HANDLE,
            Error::NotFound => Self::NOT_FOUND,
            Error::NotReady => Self::NOT_READY,
            Error::CooperativeLaunchTooLarge => Self::COOPERATIVE_LAUNCH_TOO_LARGE,
            Error::OutOfResources => Self::LAUNCH_OUT_OF_RESOURCES,
            Error::NotPermitted => Self::NOT_PERMITTED,
            Error::PeerAccessUnsupported => Self::PEER_ACCESS_UNSUPPORTED,
            Error::PeerAccessAlreadyEnabled => Self::PEER_ACCESS_ALREADY_ENABLED,
            Error::PeerAccessNotEnabled => Self::PEER_ACCESS_NOT_ENABLED,
            Error::AlreadyRegistered => Self::HOST_MEMORY_ALREADY_REGISTERED,
            Error::NotRegistered => Self::HOST_MEMORY_NOT_REGISTERED,
            Error::InvalidClusterSize => Self::INVALID_CLUSTER_SIZE,
            Error::UnsupportedLimit => Self::UNSUPPORTED_LIMIT,
            Error::OperatingSystem => Self::OPERATING_SYSTEM,
            Error::IllegalState => Self::ILLEGAL_STATE,
            Error::LossyQuery => Self::LOSSY_QUERY,
            Error::Capture(CaptureError::Unsupported) => Self::STREAM_CAPTURE_UNSUPPORTED,
            Error::Capture(CaptureError::Invalidated) => Self::STREAM_CAPTURE_INVALIDATED,
            Error::Capture(CaptureError::Merge) => Self::STREAM_CAPTURE_MERGE,
            Error::Capture(CaptureError::Unmatched) => Self::STREAM_CAPTURE_UNMATCHED,
            Error::Capture(CaptureError::Unjoined) => Self::STREAM_CAPTURE_UNJOINED,
            Error::Capture(CaptureError::Isolation) => Self::STREAM_CAPTURE_ISOLATION,
            Error::Capture(CaptureError::Implicit) => Self::STREAM_CAPTURE_IMPLICIT,
            Error::Capture(CaptureError::CapturedEvent) => Self::CAPTURED_EVENT,
            Error::Capture(CaptureError::WrongThread) => Self::STREAM_CAPTURE_WRONG_THREAD,
            Error::UpdateFailure(_) => Self::GRAPH_EXEC_UPDATE_FAILURE,
            Error::InvalidImage(_) => Self::INVALID_IMAGE,
            Error::NoBinary(_) => Self::NO_BINARY_FOR_GPU,
            Error::InvalidPtx(_) | Error::Build(_) => Self::INVALID_PTX,
            Error::NotSupported(_) => Self::NOT_SUPPORTED,
            Error::Vendor(error) | Error::Fault(FaultKind::Vendor(error)) => Some(Self(error.code))
                .filter(|&code| code != Self::SUCCESS && code.describe().is_some())
                .unwrap_or(Self::UNKNOWN),
            Error::Fault(FaultKind::IllegalAddress) => Self::ILLEGAL_ADDRESS,
            Error::Fault(FaultKind::MisalignedAddress) => Self::MISALIGNED_ADDRESS,
            Error::Fault(FaultKind::Trap(Trap::Assertion)) => Self::ASSERT,
            Error::Fault(FaultKind::Trap(Trap::StackOverflow)) => Self::HARDWARE_STACK_ERROR,
            Error::Fault(FaultKind::Trap(Trap::BadJumpTarget)) => Self::INVALID_PC,
            Error::Fault(FaultKind::OutOfSteps) => Self::LAUNCH_TIMEOUT,
            Error::Fault(_) => Self::LAUNCH_FAILED,
        }
    }
}

macro_rules! errors {
    ($($name:ident = $code:literal, $meaning:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*

            /// The name and the meaning of a known code.
            pub fn describe(self) -> Option<(&'static CStr, &'static CStr)> {
                match self {
                    Self::SUCCESS => Some((c"CUDA_SUCCESS", c"no error")),
                    $(Self::$name => {
                        Some((const { c_string(concat!("CUDA_ERROR_", stringify!($name), "\0")) }, $meaning))
                    })*
                    _ => None,
                }
            }
        }
    };
}

const fn c_string(text: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("a C string ends with its only NUL"),
    }
}

errors! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"the driver is not initialized";
    DEINITIALIZED = 4, c"the driver is shutting down";
    PROFILER_DISABLED = 5, c"the profiler is disabled";
    PROFILER_NOT_INITIALIZED = 6, c"the profiler is not initialized";
    PROFILER_ALREADY_STARTED = 7, c"the profiler is running already";
    PROFILER_ALREADY_STOPPED = 8, c"the profiler has stopped already";
    STUB_LIBRARY = 34, c"the loaded driver is a link stub";
    CALL_REQUIRES_NEWER_DRIVER = 36, c"the call needs a newer driver";
    DEVICE_UNAVAILABLE = 46, c"the device is unavailable";
    MULTICAST_RESOURCE_FULL = 47, c"no multicast resources are left";
    NO_DEVICE = 100, c"no device was found";
    INVALID_DEVICE = 101, c"there is no such device";
    DEVICE_NOT_LICENSED = 102, c"the device has no licence";
    INVALID_IMAGE = 200, c"the module image is malformed";
    INVALID_CONTEXT = 201, c"the context is invalid, or none is current";
    CONTEXT_ALREADY_CURRENT = 202, c"the context is current already";
    MAP_FAILED = 205, c"mapping failed";
    UNMAP_FAILED = 206, c"unmapping failed";
    ARRAY_IS_MAPPED = 207, c"the array is still mapped";
    ALREADY_MAPPED = 208, c"the resource is mapped already";
    NO_BINARY_FOR_GPU = 209, c"the image holds no code that this device can run";
    ALREADY_ACQUIRED = 210, c"the resource is acquired already";
    NOT_MAPPED = 211, c"the resource is not mapped";
    NOT_MAPPED_AS_ARRAY = 212, c"the resource is not mapped as an array";
    NOT_MAPPED_AS_POINTER = 213, c"the resource is not mapped as a pointer";
    ECC_UNCORRECTABLE = 214, c"a memory error could not be corrected";
    UNSUPPORTED_LIMIT = 215, c"the device has no such limit";
    CONTEXT_ALREADY_IN_USE = 216, c"another thread is using the context";
    PEER_ACCESS_UNSUPPORTED = 217, c"these devices cannot reach each other's memory";
    INVALID_PTX = 218, c"the PTX could not be compiled";
    INVALID_GRAPHICS_CONTEXT = 219, c"the graphics context is invalid";
    NVLINK_UNCORRECTABLE = 220, c"a link error could not be corrected";
    JIT_COMPILER_NOT_FOUND = 221, c"the PTX compiler is missing";
    UNSUPPORTED_PTX_VERSION = 222, c"the PTX is newer than the driver";
    JIT_COMPILATION_DISABLED = 223, c"compiling PTX is disabled";
    UNSUPPORTED_EXEC_AFFINITY = 224, c"the device has no such execution affinity";
    UNSUPPORTED_DEVSIDE_SYNC = 225, c"a kernel may not synchronize the device";
    CONTAINED = 226, c"a device error was contained";
    INSUFFICIENT_LOADER_VERSION = 227, c"the image needs a newer loader";
    INVALID_SOURCE = 300, c"the kernel source is invalid";
    FILE_NOT_FOUND = 301, c"the file cannot be read";
    SHARED_OBJECT_SYMBOL_NOT_FOUND = 302, c"a shared object lacks a symbol";
    SHARED_OBJECT_INIT_FAILED = 303, c"a shared object failed to start";
    OPERATING_SYSTEM = 304, c"a system call failed";
    INVALID_HANDLE = 400, c"the handle is invalid";
    ILLEGAL_STATE = 401, c"the object is in the wrong state for this call";
    LOSSY_QUERY = 402, c"the answer would leave information out";
    NOT_FOUND = 500, c"nothing has that name or address";
    NOT_READY = 600, c"the work has not finished yet";
    ILLEGAL_ADDRESS = 700, c"a kernel used an illegal memory address";
    LAUNCH_OUT_OF_RESOURCES = 701, c"the launch needs more resources than the device has";
    LAUNCH_TIMEOUT = 702, c"a kernel ran for too long";
    LAUNCH_INCOMPATIBLE_TEXTURING = 703, c"the launch uses an incompatible texture mode";
    PEER_ACCESS_ALREADY_ENABLED = 704, c"peer access is enabled already";
    PEER_ACCESS_NOT_ENABLED = 705, c"peer access is not enabled";
    PRIMARY_CONTEXT_ACTIVE = 708, c"the primary context is active";
    CONTEXT_IS_DESTROYED = 709, c"the context has been destroyed or is not retained";
    ASSERT = 710, c"an assertion failed in a kernel";
    TOO_MANY_PEERS = 711, c"no more peers can be enabled";
    HOST_MEMORY_ALREADY_REGISTERED = 712, c"the host memory is registered already";
    HOST_MEMORY_NOT_REGISTERED = 713, c"the host memory is not registered";
    HARDWARE_STACK_ERROR = 714, c"a kernel overflowed or damaged its stack";
    ILLEGAL_INSTRUCTION = 715, c"a kernel ran an illegal instruction";
    MISALIGNED_ADDRESS = 716, c"a kernel used a misaligned address";
    INVALID_ADDRESS_SPACE = 717, c"a kernel used an address in the wrong space";
    INVALID_PC = 718, c"a kernel jumped to an invalid address";
    LAUNCH_FAILED = 719, c"a kernel failed";
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, c"the cooperative launch has too many blocks";
    TENSOR_MEMORY_LEAK = 721, c"a kernel did not free its tensor memory";
    NOT_PERMITTED = 800, c"the operation is not permitted";
    NOT_SUPPORTED = 801, c"the operation is not supported";
    SYSTEM_NOT_READY = 802, c"the system is not ready";
    SYSTEM_DRIVER_MISMATCH = 803, c"the driver's parts differ in version";
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804, c"the device has no forward compatibility";
    MPS_CONNECTION_FAILED = 805, c"the MPS server cannot be reached";
    MPS_RPC_FAILURE = 806, c"a call to the MPS server failed";
    MPS_SERVER_NOT_READY = 807, c"the MPS server is not ready";
    MPS_MAX_CLIENTS_REACHED = 808, c"the MPS server has too many clients";
    MPS_MAX_CONNECTIONS_REACHED = 809, c"the MPS server has too many connections";
    MPS_CLIENT_TERMINATED = 810, c"the MPS server ended this client";
    CDP_NOT_SUPPORTED = 811, c"launches from the device are not available";
    CDP_VERSION_MISMATCH = 812, c"two versions of dynamic parallelism were mixed";
    STREAM_CAPTURE_UNSUPPORTED = 900, c"the call is not allowed during capture";
    STREAM_CAPTURE_INVALIDATED = 901, c"an earlier error spoiled the capture";
    STREAM_CAPTURE_MERGE = 902, c"the call would merge two captures";
    STREAM_CAPTURE_UNMATCHED = 903, c"the capture began in another stream";
    STREAM_CAPTURE_UNJOINED = 904, c"the capture has a branch that was not joined";
    STREAM_CAPTURE_ISOLATION = 905, c"a dependency would cross the edge of a capture";
    STREAM_CAPTURE_IMPLICIT = 906, c"the legacy stream would depend on a capture";
    CAPTURED_EVENT = 907, c"the event was last recorded in a capture";
    STREAM_CAPTURE_WRONG_THREAD = 908, c"the capture began in another thread";
    TIMEOUT = 909, c"the wait timed out";
    GRAPH_EXEC_UPDATE_FAILURE = 910, c"the executable graph cannot be updated in that way";
    EXTERNAL_DEVICE = 911, c"an external device failed";
    INVALID_CLUSTER_SIZE = 912, c"the cluster size is invalid";
    FUNCTION_NOT_LOADED = 913, c"the function is not loaded";
    INVALID_RESOURCE_TYPE = 914, c"a resource has the wrong type";
    INVALID_RESOURCE_CONFIGURATION = 915, c"the resources do not suit the operation";
    KEY_ROTATION = 916, c"key rotation failed";
    STREAM_DETACHED = 917, c"the stream is detached";
    GRAPH_RECAPTURE_FAILURE = 918, c"the graph cannot be captured again";
    FABRIC_NOT_READY = 919, c"the fabric is not ready";
    UNKNOWN = 999, c"an internal error occurred";
}
