//! From C's pointers to Rust's references.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use crate::status::Failure;

pub(crate) fn required<T>(argument: Option<T>) -> Result<T, Failure> {
    argument.ok_or_else(|| Failure::invalid("a pointer is null"))
}

/// A place for a result.
///
/// # Safety
/// The pointer is null or writable.
pub(crate) unsafe fn output<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>, Failure> {
    // SAFETY: by the caller's promise, and nothing is assumed of the content.
    required(unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() })
}

/// An array, which may be null if it is empty.
pub(crate) fn array<T>(start: *const T, count: usize) -> Result<NonNull<[T]>, Failure> {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::invalid("no array is so long"));
    }
    let start = if count == 0 { NonNull::dangling() } else { required(NonNull::new(start.cast_mut()))? };
    Ok(NonNull::slice_from_raw_parts(start, count))
}

/// A name.
///
/// # Safety
/// The pointer is null or leads to a NUL.
pub(crate) unsafe fn name<'a>(start: *const c_char) -> Result<&'a str, Failure> {
    required((!start.is_null()).then_some(()))?;
    // SAFETY: by the caller's promise.
    unsafe { CStr::from_ptr(start) }.to_str().map_err(|_| Failure::invalid("the name is not UTF-8"))
}
