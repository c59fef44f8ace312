//! The pointer arguments of the C functions.
//!
//! Each type has the ABI of a pointer and a private field, so a value can only come from a C
//! caller, who promises that it is null or valid for the call. That makes the methods safe.

use std::ffi::{CStr, c_char};
use std::fmt::{self, Debug};
use std::mem::ManuallyDrop;
use std::{ptr, slice};

use cutover_core::driver::{Error, Result};

use crate::trace;

/// Where the caller wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// A result that the caller cannot ask for.
impl<T> Default for Out<T> {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

impl<T> Out<T> {
    /// Stores the result of `work`, which is not run if there is nowhere to put it.
    pub fn fill(self, work: impl FnOnce() -> Result<T>) -> Result<()> {
        self.require()?;
        self.offer(work()?);
        Ok(())
    }

    /// Stores a result that the caller must take.
    pub fn set(self, value: T) -> Result<()> {
        self.fill(|| Ok(value))
    }

    /// Stores a result if the caller wants it.
    pub fn offer(self, value: T) {
        if !self.0.is_null() {
            trace::touch(self.0);
            // SAFETY: the caller's pointer is not null, so it is writable.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    /// Fails if the pointer is null.
    pub fn require(&self) -> Result<()> {
        if self.0.is_null() { Err(Error::InvalidValue) } else { Ok(()) }
    }
}

impl<T: Debug> Debug for Out<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show_target(self.0, f)
    }
}

/// Shows an argument's target in brackets if the call has used it, and else its address.
fn show_target<T: Debug>(pointer: *const T, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if pointer.is_null() || !trace::was_touched(pointer) {
        return pointer.fmt(f);
    }
    // SAFETY: the call, which has not returned yet, has read or written a `T` there.
    write!(f, "[{:?}]", *ManuallyDrop::new(unsafe { pointer.read_unaligned() }))
}

/// A C union, of which another argument names the member.
#[derive(Debug)]
pub struct Union;

impl Out<Union> {
    /// The place as one member of a union.
    ///
    /// # Safety
    /// The caller's union has a `T` at its start.
    pub unsafe fn member<T>(self) -> Out<T> {
        Out(self.0.cast())
    }
}

/// A value that the caller passes by address, to have it changed.
#[repr(transparent)]
pub struct InOut<T>(*mut T);

impl<T: Copy> InOut<T> {
    /// The value, unless the pointer is null.
    pub fn read(&self) -> Option<T> {
        In(self.0).optional().copied()
    }

    /// Changes the value, unless the pointer is null.
    pub fn write(&self, value: T) {
        Out(self.0).offer(value);
    }

    /// A value that the caller must pass.
    pub fn get(&self) -> Result<T> {
        self.read().ok_or(Error::InvalidValue)
    }

    /// Changes a value that the caller must pass.
    pub fn set(self, value: T) -> Result<()> {
        Out(self.0).set(value)
    }
}

impl<T: Debug> Debug for InOut<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show_target(self.0, f)
    }
}

/// A structure that the caller passes by address.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> In<T> {
    /// The structure, unless the pointer is null.
    pub fn optional(&self) -> Option<&T> {
        trace::touch(self.0);
        // SAFETY: the caller's pointer is null or points to a `T` for the whole call.
        unsafe { self.0.as_ref() }
    }

    /// The structure.
    pub fn get(&self) -> Result<&T> {
        self.optional().ok_or(Error::InvalidValue)
    }
}

impl<T: Debug> Debug for In<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show_target(self.0, f)
    }
}

impl In<Union> {
    /// The structure as one member of a union.
    ///
    /// # Safety
    /// The caller's union holds a `T`.
    pub unsafe fn member<T>(self) -> In<T> {
        In(self.0.cast())
    }
}

/// A string that ends with NUL.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// The bytes before the NUL.
    pub fn bytes(&self) -> Result<&[u8]> {
        if self.0.is_null() {
            return Err(Error::InvalidValue);
        }
        trace::touch(self.0);
        // SAFETY: the caller's pointer is not null, so it starts a string that outlives the call.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// The string as the name of something. One that is not UTF-8 names nothing.
    pub fn name(&self) -> Result<&str> {
        str::from_utf8(self.bytes()?).map_err(|_| Error::NotFound)
    }
}

impl Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match trace::was_touched(self.0).then(|| self.bytes()) {
            Some(Ok(bytes)) => write!(f, "\"{}\"", bytes.escape_ascii()),
            _ => self.0.fmt(f),
        }
    }
}

/// The `len` items of a caller's array.
///
/// # Safety
/// `start` is null, or points to that many items that nothing changes during `'a`.
pub unsafe fn array<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if start.is_null() || len > isize::MAX as usize / size_of::<T>() => Err(Error::InvalidValue),
        // SAFETY: `start` is not null, and the caller vouches for the rest.
        _ => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}

/// Copies `items` to the start of a caller's array.
///
/// # Safety
/// `start` is null, or that many items there are writable.
pub unsafe fn write_array<T: Copy>(start: *mut T, items: &[T]) -> Result<()> {
    if start.is_null() && !items.is_empty() {
        return Err(Error::InvalidValue);
    }
    for (index, &item) in items.iter().enumerate() {
        // SAFETY: `start` is not null, and the caller vouches for the rest.
        unsafe { start.add(index).write_unaligned(item) }
    }
    Ok(())
}

/// Writes as much of `text` as fits before a NUL, and returns how much that was.
///
/// # Safety
/// `buffer` is null, or `capacity` bytes there are writable.
pub unsafe fn write_text(buffer: *mut u8, capacity: usize, text: &str) -> Result<usize> {
    let room = capacity.checked_sub(1).filter(|_| !buffer.is_null()).ok_or(Error::InvalidValue)?;
    let len = text.floor_char_boundary(room);
    // SAFETY: `len + 1` is at most `capacity`, and the text is ours, so it is not in the buffer.
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr(), buffer, len);
        buffer.add(len).write(0);
    }
    Ok(len)
}

/// Flags from a caller, who may set no unknown bit.
pub fn flags<F: bitflags::Flags>(bits: F::Bits) -> Result<F> {
    F::from_bits(bits).ok_or(Error::InvalidValue)
}

/// Checks an argument that is reserved, and must be zero.
pub fn reserved(value: impl Into<u64>) -> Result<()> {
    if value.into() == 0 { Ok(()) } else { Err(Error::InvalidValue) }
}
