//! Functions of the C library that this one replaces, to make the OpenCL runtime more like a GPU.
//!
//! A *device thread* is one that [`device_thread`] starts, or one that the runtime starts from it,
//! which inherits its name. Such a thread sees enough processors for all the work-groups of a
//! cooperative launch, and its exit handlers never run, since they would wait for a kernel that never ends.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::sync::OnceLock;
use std::{mem, thread};

use libc::{cpu_set_t, pid_t};

use crate::device::CORES;
use crate::exit::{self, Handler};

const THREAD_NAME: &CStr = c"emulated-gpu";
/// The device's cores, and room for the kernels of other lists beside a grid that fills them.
const PROCESSORS: u32 = CORES + 2;

pub fn device_thread() -> thread::Builder {
    // The runtime compiles and runs kernels on the thread that calls it, and expects the usual stack.
    thread::Builder::new().name(THREAD_NAME.to_string_lossy().into()).stack_size(16 << 20)
}

pub fn on_device_thread() -> bool {
    let mut name = [0u8; 16];
    // SAFETY: a thread's name has at most that many bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.starts_with(THREAD_NAME.to_bytes_with_nul())
}

/// The C library's own function of some name and signature.
macro_rules! real {
    ($name:literal: $signature:ty) => {{
        static FUNCTION: OnceLock<$signature> = OnceLock::new();
        *FUNCTION
            .get_or_init(|| mem::transmute::<*mut c_void, $signature>(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr())))
    }};
}

#[unsafe(no_mangle)]
extern "C" fn sysconf(name: c_int) -> c_long {
    unsafe extern "C" {
        /// The same function. Allocators call it too early for `dlsym`.
        safe fn __sysconf(name: c_int) -> c_long;
    }
    let counts_processors = matches!(name, libc::_SC_NPROCESSORS_ONLN | libc::_SC_NPROCESSORS_CONF);
    if counts_processors && on_device_thread() { PROCESSORS.into() } else { __sysconf(name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sched_getaffinity(process: pid_t, bytes: usize, set: *mut cpu_set_t) -> c_int {
    // SAFETY: the signature is the C library's, and the caller's set has that size.
    unsafe {
        if !on_device_thread() {
            let real = real!(c"sched_getaffinity": unsafe extern "C" fn(pid_t, usize, *mut cpu_set_t) -> c_int);
            return real(process, bytes, set);
        }
        set.cast::<u8>().write_bytes(0, bytes);
        set.cast::<u64>().write((1 << PROCESSORS) - 1);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_atexit(handler: Handler, argument: usize, library: usize) -> c_int {
    if on_device_thread() || exit::take_over(handler, argument, library) {
        return 0;
    }
    // SAFETY: the signature is the C library's, and the arguments are the caller's.
    unsafe { real!(c"__cxa_atexit": unsafe extern "C" fn(Handler, usize, usize) -> c_int)(handler, argument, library) }
}
