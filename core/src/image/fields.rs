//! Checked views of a file, whose errors name a field and its offset.
//!
//! Every structure is borrowed from the file, so a field's address tells where in the file it lies.

use core::ptr;

use object::pod::{self, Pod};

use super::{ImageError, Limits, within};
use crate::memfile::{self, MemFile};

/// A whole file, or as much of its start as is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fields<'f>(pub &'f [u8]);

impl<'f> Fields<'f> {
    pub fn of(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        within(file.len(), limits.image_bytes, "image").map(|_| Self(file.as_bytes()))
    }

    pub fn offset_of<T: ?Sized>(self, part: &T) -> usize {
        ptr::from_ref(part).addr().wrapping_sub(self.0.as_ptr().addr()).min(self.0.len())
    }

    /// Blames `value`, which is borrowed from the file.
    pub fn bad<T: ?Sized>(self, field: &'static str, value: &T) -> ImageError {
        ImageError::BadField { field, offset: self.offset_of(value) }
    }

    /// Blames `structure`, which is borrowed from the file, for its lack of a field.
    pub fn missing<T: ?Sized>(self, field: &'static str, structure: &T) -> ImageError {
        ImageError::MissingField { field, offset: self.offset_of(structure) }
    }

    /// Blames `value`, which is borrowed from the file, for reaching past the end.
    pub fn truncated<T: ?Sized>(self, field: &'static str, value: &T) -> ImageError {
        ImageError::Truncated { field, offset: self.offset_of(value) }
    }

    /// Blames `value` unless it `is_sound`.
    pub fn check<T: ?Sized>(self, is_sound: bool, field: &'static str, value: &T) -> Result<(), ImageError> {
        if is_sound { Ok(()) } else { Err(self.bad(field, value)) }
    }

    /// Some of the file's bytes, which must be UTF-8.
    pub fn text(self, field: &'static str, bytes: &'f [u8]) -> Result<&'f str, ImageError> {
        str::from_utf8(bytes).map_err(|error| self.bad(field, &bytes[error.valid_up_to()..]))
    }

    pub fn range(self, offset: u64, len: u64) -> Option<&'f [u8]> {
        memfile::range(self.0, offset, len).ok()
    }

    /// `count` structures at `offset`.
    pub fn table<T: Pod>(self, offset: u64, count: u64) -> Option<&'f [T]> {
        pod::slice_from_all_bytes(self.range(offset, count.checked_mul(size_of::<T>() as u64)?)?).ok()
    }

    /// The structure that the file begins with.
    pub fn header<T: Pod>(self, name: &'static str) -> Result<&'f T, ImageError> {
        pod::from_bytes(self.0).map(|(header, _)| header).map_err(|()| self.missing(name, self.0))
    }
}
