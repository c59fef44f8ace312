//! Calls into the driver library by name, as a C program would.

use std::ffi::{CStr, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fmt, ptr};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::Backend;

/// Calls a driver function and gives its [`Status`]: `cu!(cuMemAlloc_v2(&mut address, 64))`.
///
/// As in C with no prototype, the arguments must suit the function. Every parameter of the API is
/// an integer or a pointer, so each is passed as one [`Word`].
#[macro_export]
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let function = $crate::symbol(stringify!($name));
        $crate::cu!(at function, ($($argument),*))
    }};
    (at $function:expr, ($($argument:expr),* $(,)?)) => {{
        type Signature = extern "C" fn($($crate::cu!(@word $argument)),*) -> $crate::Status;
        let address: *const ::std::ffi::c_void = $function;
        // SAFETY: the address is a driver function's, and the test gives it suitable arguments.
        let function = unsafe { ::std::mem::transmute::<*const ::std::ffi::c_void, Signature>(address) };
        function($($crate::Word::word($argument)),*)
    }};
    (@word $argument:expr) => { u64 };
}

/// As [`cu!`], for a call that must succeed.
#[macro_export]
macro_rules! ok {
    ($($call:tt)*) => {
        assert_eq!($crate::cu!($($call)*), $crate::Status::SUCCESS, "{}", stringify!($($call)*))
    };
}

/// The driver under test: the one that was built with this test, or the system's for [`Backend::Nvidia`].
pub fn library_path() -> PathBuf {
    if Backend::current() == Some(Backend::Nvidia) {
        return "libcuda.so.1".into();
    }
    env::current_exe().expect("a test knows its own path").with_file_name("libcuda.so")
}

/// The address of one of the driver's symbols.
pub fn symbol(name: &str) -> *const c_void {
    // SAFETY: the library is a CUDA driver, and stays loaded.
    static LIBRARY: LazyLock<Library> =
        LazyLock::new(|| unsafe { Library::open(Some(library_path()), RTLD_NOW | RTLD_LOCAL) }.unwrap());
    // SAFETY: only the address is read.
    *unsafe { LIBRARY.get::<*const c_void>(name.as_bytes()) }.unwrap()
}

/// An argument of a driver function.
pub trait Word {
    /// The argument as a register holds it.
    fn word(self) -> u64;
}

macro_rules! integer_words {
    ($($type:ty)*) => {$(
        impl Word for $type {
            fn word(self) -> u64 {
                self as u64
            }
        }
    )*};
}

integer_words!(i32 u32 u64 usize);

impl<T: ?Sized> Word for *const T {
    fn word(self) -> u64 {
        self.expose_provenance() as u64
    }
}

impl<T: ?Sized> Word for *mut T {
    fn word(self) -> u64 {
        self.cast_const().word()
    }
}

impl<T: ?Sized> Word for &T {
    fn word(self) -> u64 {
        ptr::from_ref(self).word()
    }
}

impl<T: ?Sized> Word for &mut T {
    fn word(self) -> u64 {
        ptr::from_mut(self).word()
    }
}

/// A `CUresult`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(pub u32);

#[expect(missing_docs, reason = "the names are the Driver API's")]
impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_INITIALIZED: Self = Self(3);
    pub const DEINITIALIZED: Self = Self(4);
    pub const NO_DEVICE: Self = Self(100);
    pub const INVALID_DEVICE: Self = Self(101);
    pub const INVALID_IMAGE: Self = Self(200);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const NO_BINARY_FOR_GPU: Self = Self(209);
    pub const UNSUPPORTED_LIMIT: Self = Self(215);
    pub const PEER_ACCESS_UNSUPPORTED: Self = Self(217);
    pub const INVALID_PTX: Self = Self(218);
    pub const FILE_NOT_FOUND: Self = Self(301);
    pub const OPERATING_SYSTEM: Self = Self(304);
    pub const INVALID_HANDLE: Self = Self(400);
    pub const ILLEGAL_STATE: Self = Self(401);
    pub const LOSSY_QUERY: Self = Self(402);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const ILLEGAL_ADDRESS: Self = Self(700);
    pub const LAUNCH_OUT_OF_RESOURCES: Self = Self(701);
    pub const PEER_ACCESS_ALREADY_ENABLED: Self = Self(704);
    pub const PEER_ACCESS_NOT_ENABLED: Self = Self(705);
    pub const CONTEXT_IS_DESTROYED: Self = Self(709);
    pub const ASSERT: Self = Self(710);
    pub const HOST_MEMORY_ALREADY_REGISTERED: Self = Self(712);
    pub const HOST_MEMORY_NOT_REGISTERED: Self = Self(713);
    pub const HARDWARE_STACK_ERROR: Self = Self(714);
    pub const MISALIGNED_ADDRESS: Self = Self(716);
    pub const LAUNCH_FAILED: Self = Self(719);
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: Self = Self(720);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const STREAM_CAPTURE_UNSUPPORTED: Self = Self(900);
    pub const STREAM_CAPTURE_INVALIDATED: Self = Self(901);
    pub const STREAM_CAPTURE_MERGE: Self = Self(902);
    pub const STREAM_CAPTURE_UNMATCHED: Self = Self(903);
    pub const STREAM_CAPTURE_UNJOINED: Self = Self(904);
    pub const STREAM_CAPTURE_ISOLATION: Self = Self(905);
    pub const STREAM_CAPTURE_IMPLICIT: Self = Self(906);
    pub const CAPTURED_EVENT: Self = Self(907);
    pub const STREAM_CAPTURE_WRONG_THREAD: Self = Self(908);
    pub const GRAPH_EXEC_UPDATE_FAILURE: Self = Self(910);
    pub const INVALID_CLUSTER_SIZE: Self = Self(912);
}

/// The driver's own name for the code, such as `CUDA_ERROR_INVALID_VALUE`.
impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = ptr::null();
        if cu!(cuGetErrorName(self.0, &mut name)) != Self::SUCCESS {
            return write!(f, "CUresult {}", self.0);
        }
        // SAFETY: on success the driver gives a static string.
        f.write_str(&unsafe { CStr::from_ptr(name) }.to_string_lossy())
    }
}
