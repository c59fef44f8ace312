//! Words that the host, kernels and streams signal each other with.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cutover_core::ir::Type;

/// Reads a 32-bit or 64-bit word.
///
/// # Safety
/// It must be aligned, and inside a live allocation.
pub(crate) unsafe fn load_word(address: u64, ty: Type) -> u64 {
    let at = ptr::with_exposed_provenance_mut::<u8>(address as usize);
    // SAFETY: the caller's promise.
    unsafe {
        match ty {
            Type::B32 => AtomicU32::from_ptr(at.cast()).load(Acquire).into(),
            _ => AtomicU64::from_ptr(at.cast()).load(Acquire),
        }
    }
}

/// Copies bytes, which may overlap their target. An aligned word is stored once and whole, whereas
/// `memmove` may store it again after its reader has answered.
///
/// # Safety
/// As many bytes must be writable at `to`.
pub(super) unsafe fn store(to: *mut u8, bytes: &[u8]) {
    let is_aligned = to.addr().is_multiple_of(bytes.len());
    // SAFETY: the caller's promise, and the test of alignment.
    unsafe {
        if is_aligned && let Ok(word) = bytes.try_into() {
            AtomicU32::from_ptr(to.cast()).store(u32::from_le_bytes(word), Release);
        } else if is_aligned && let Ok(word) = bytes.try_into() {
            AtomicU64::from_ptr(to.cast()).store(u64::from_le_bytes(word), Release);
        } else {
            ptr::copy(bytes.as_ptr(), to, bytes.len());
        }
    }
}
