//! `__cu_demangle`, with the contract of the one in NVIDIA's `libcufilt`.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use cutover_core::symbols::{Detail, Printable, try_demangle};

use crate::copy_out;

const DONE: c_int = 0;
const NO_MEMORY: c_int = -1;
const NOT_MANGLED: c_int = -2;
const BAD_ARGUMENTS: c_int = -3;

#[unsafe(no_mangle)]
unsafe extern "C" fn __cu_demangle(
    name: *const c_char,
    buffer: *mut c_char,
    length: Option<&mut usize>,
    status: Option<&mut c_int>,
) -> *mut c_char {
    let demangle = || {
        if name.is_null() || !buffer.is_null() && length.is_none() {
            return Err(BAD_ARGUMENTS);
        }
        // SAFETY: the contract makes it a string. It may lie in `buffer`, and is not read after this statement.
        let text = unsafe { CStr::from_ptr(name) }.to_str().ok().and_then(|name| try_demangle(name, Detail::Full));
        let text = Printable(text.ok_or(NOT_MANGLED)?).to_string();
        // With no buffer, the length need not have been set.
        let capacity = length.as_deref().filter(|_| !buffer.is_null()).map_or(0, |&capacity| capacity);
        // SAFETY: the contract makes `buffer` null, or a block of that size from `malloc`.
        let (string, capacity) = unsafe { copy_out(&text, buffer, capacity) }.ok_or(NO_MEMORY)?;
        if let Some(length) = length {
            *length = capacity;
        }
        Ok(string)
    };
    let outcome = demangle();
    if let Some(status) = status {
        *status = outcome.err().unwrap_or(DONE);
    }
    outcome.unwrap_or(ptr::null_mut())
}
