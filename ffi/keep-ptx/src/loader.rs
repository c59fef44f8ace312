//! Finds the functions that this library stands in front of.

use std::ffi::{CStr, c_char, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The `dlsym` that the process would use without us.
///
/// Sanitizers and allocators call `dlsym` while they start, so this takes no lock and no memory.
pub fn next_dlsym() -> Dlsym {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    let mut next = NEXT.load(Ordering::Relaxed);
    // SAFETY: every glibc for x86-64 has `dlsym` in this version, and any other is of the same type.
    unsafe {
        if next.is_null() {
            let glibc = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            next = mem::transmute::<*mut c_void, Dlsym>(glibc)(libc::RTLD_NEXT, c"dlsym".as_ptr());
            NEXT.store(next, Ordering::Relaxed);
        }
        mem::transmute::<*mut c_void, Dlsym>(next)
    }
}

/// What `dlsym(handle, name)` would give the code at `caller`, if this library were not loaded.
///
/// # Safety
/// `handle` is `RTLD_DEFAULT`, or came from `dlopen` and is still open.
pub unsafe fn find(handle: *mut c_void, name: &CStr, caller: *const c_void) -> Option<NonNull<c_void>> {
    // SAFETY: the caller vouches for the handle.
    let found = unsafe { symbol(handle, name) }?;
    if !is_ours(found) {
        return Some(found);
    }
    // The caller's own dependencies come first: they may not be global, and another major version may be.
    // SAFETY: `RTLD_NEXT` is always a valid handle.
    among_dependencies(caller, name).or_else(|| unsafe { symbol(libc::RTLD_NEXT, name) })
}

fn among_dependencies(caller: *const c_void, name: &CStr) -> Option<NonNull<c_void>> {
    let file = object_at(caller)?.dli_fname;
    // SAFETY: the loader gave the name. The object stays loaded after our `dlclose`, since its code is running.
    unsafe {
        let handle = NonNull::new(libc::dlopen(file, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?.as_ptr();
        let found = symbol(handle, name).filter(|&found| !is_ours(found));
        libc::dlclose(handle);
        found
    }
}

/// # Safety
/// As for `dlsym`.
unsafe fn symbol(handle: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the caller vouches for the handle.
    NonNull::new(unsafe { next_dlsym()(handle, name.as_ptr()) })
}

fn is_ours(function: NonNull<c_void>) -> bool {
    let base = |address| object_at(address).map(|object| object.dli_fbase);
    base(function.as_ptr()) == base(is_ours as *const c_void)
}

fn object_at(address: *const c_void) -> Option<libc::Dl_info> {
    let mut object = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and fills the structure when it succeeds.
    unsafe { (libc::dladdr(address, object.as_mut_ptr()) != 0).then(|| object.assume_init()) }
}
