//! `libcutover_symbols.so`: the demangler and the symbolizer for C.
//!
//! The supported interface is `include/cutover_symbols.h`, which states each function's contract. A pointer is
//! trusted to be null or valid; what it points to is not trusted at all.

mod demangle;
mod symbolize;

use std::ffi::c_char;

/// Copies text into `buffer`, which is null or has `capacity` bytes, and makes it larger if need be. Gives the
/// string and the size of its block, or nothing if memory ran out; `buffer` is then as it was.
///
/// # Safety
/// A `buffer` that is not null comes from `malloc`.
unsafe fn copy_out(text: &str, mut buffer: *mut c_char, mut capacity: usize) -> Option<(*mut c_char, usize)> {
    if buffer.is_null() || capacity <= text.len() {
        capacity = text.len() + 1;
        // SAFETY: the caller's promise.
        buffer = unsafe { libc::realloc(buffer.cast(), capacity) }.cast();
    }
    if buffer.is_null() {
        return None;
    }
    // SAFETY: the block has room for the text and its NUL.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
        buffer.add(text.len()).write(0);
    }
    Some((buffer, capacity))
}
