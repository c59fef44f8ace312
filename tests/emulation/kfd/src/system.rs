//! The functions of the C library through which the runtime reaches the kernel driver.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 their optional argument arrives like a named one.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::driver::DRIVER;
use crate::settings::SETTINGS;
use crate::{Errno, drm, topology};

const TOPOLOGY: [&str; 2] = ["/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"];

/// What the latest `open` of `/dev/kfd` gave.
static DEVICE_FILE: AtomicI32 = AtomicI32::new(-1);

/// The function that the process would use without us.
macro_rules! next {
    ($name:literal as $type:ty) => {{
        static NEXT: std::sync::OnceLock<$type> = std::sync::OnceLock::new();
        *NEXT.get_or_init(|| std::mem::transmute::<*mut c_void, $type>(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr())))
    }};
}

/// The result of a system call.
fn returned(result: Result<c_int, Errno>) -> c_int {
    result.unwrap_or_else(|errno| {
        // SAFETY: every thread has its `errno`.
        unsafe { *libc::__errno_location() = errno };
        -1
    })
}

fn redirected(path: &CStr) -> Cow<'_, CStr> {
    match TOPOLOGY.iter().find_map(|root| path.to_bytes().strip_prefix(root.as_bytes())) {
        Some(rest) => {
            let ours = [topology::folder().as_os_str().as_bytes(), rest].concat();
            CString::new(ours).expect("neither part holds a NUL").into()
        }
        None => path.into(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller passes a C string.
    let path = redirected(unsafe { CStr::from_ptr(path) });
    let (name, path) = (path.to_str().unwrap_or_default(), path.as_ptr());
    if name == "/dev/kfd" {
        let opened = SETTINGS.allow(name).and_then(|()| DRIVER.open());
        returned(opened.inspect(|&file| DEVICE_FILE.store(file, Ordering::Relaxed)))
    } else if let Some(Ok(minor)) = name.strip_prefix("/dev/dri/renderD").map(str::parse) {
        returned(drm::open_render_node(minor))
    } else {
        // SAFETY: this is the type of `open`, and the arguments are the caller's.
        unsafe { next!(c"open" as unsafe extern "C" fn(*const c_char, c_int, ...) -> c_int)(path, flags, mode) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the two are one function on x86-64.
    unsafe { open(path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: this is the type of `fopen`, and the caller passes C strings.
    unsafe {
        let path = redirected(CStr::from_ptr(path));
        next!(c"fopen" as unsafe extern "C" fn(*const c_char, *const c_char) -> *mut libc::FILE)(path.as_ptr(), mode)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut libc::DIR {
    // SAFETY: this is the type of `opendir`, and the caller passes a C string.
    unsafe {
        let path = redirected(CStr::from_ptr(path));
        next!(c"opendir" as unsafe extern "C" fn(*const c_char) -> *mut libc::DIR)(path.as_ptr())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    if file >= 0 && file == DEVICE_FILE.load(Ordering::Relaxed) {
        // SAFETY: the runtime passes the structure that the request names.
        returned(unsafe { DRIVER.ioctl(request, argument) }.map(|()| 0))
    } else {
        // SAFETY: this is the type of `ioctl`, and the arguments are the caller's.
        unsafe { next!(c"ioctl" as unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int)(file, request, argument) }
    }
}
