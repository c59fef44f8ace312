//! Finds the functions that this library stands in front of.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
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
    // SAFETY: the loader's name for an object lasts while it is loaded, and this one's code is running.
    let file = object_at(caller).map(|object| unsafe { CStr::from_ptr(object.dli_fname) });
    // The caller's own dependencies come first: they may not be global, and another major version may be.
    // SAFETY: `RTLD_NEXT` is always a valid handle.
    file.and_then(|file| among_dependencies(file, name)).or_else(|| unsafe { symbol(libc::RTLD_NEXT, name) })
}

/// The function of this name in any loaded object, unless there are several to choose from.
///
/// After a tail call, or a call through a pointer, the return address is not in the object that
/// imported the function, and [`find`] may have nowhere to look.
pub fn only_definition(name: &CStr) -> Option<NonNull<c_void>> {
    let mut found: BTreeSet<_> = loaded_files().iter().filter_map(|file| among_dependencies(file, name)).collect();
    found.pop_first().filter(|_| found.is_empty())
}

fn loaded_files() -> Vec<CString> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _size: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes an object with a name, and the list that it was given below.
        unsafe { (*files.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).into()) };
        0
    }
    let mut files = Vec::new();
    // SAFETY: the list is of the type that `note` expects, and outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
    files
}

fn among_dependencies(file: &CStr, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the handle is open while it is used, and our `dlclose` undoes only our own `dlopen`.
    unsafe {
        let handle = NonNull::new(libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?.as_ptr();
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
