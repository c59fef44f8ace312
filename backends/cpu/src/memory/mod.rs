//! Device memory, and the commands that move it. None of it comes from the process's heap, so a
//! kernel that runs off the end of a buffer cannot corrupt that.

mod aliased;
mod heap;
mod mapping;
mod word;

use std::{ptr, slice};

use cutover_core::backend::queue::Transfer;

pub(crate) use aliased::Aliased;
pub(crate) use heap::Heap;
pub(crate) use mapping::Mapping;
pub(crate) use word::load_word;

/// Carries out a copy or a fill.
///
/// # Safety
/// Its device ranges must lie inside live allocations.
pub(crate) unsafe fn transfer(transfer: Transfer) {
    let at = |address: u64| ptr::with_exposed_provenance_mut::<u8>(address as usize);
    // SAFETY: the caller's promise. Only empty ranges may be null, and those make no slice.
    // `ptr::copy` allows overlap, which an upload from pinned memory can have too.
    unsafe {
        match transfer {
            Transfer::Upload { to, from } => word::store(at(to), from.bytes()),
            Transfer::Download { to, bytes: 0, .. } => to.receive(&[]),
            Transfer::Download { to, from, bytes } => to.receive(slice::from_raw_parts(at(from), bytes as usize)),
            Transfer::Copy { to, from, bytes } => ptr::copy(at(from), at(to), bytes as usize),
            Transfer::Fill { count: 0, .. } => {}
            Transfer::Fill { to, pattern, width, count } => {
                let ([a, b, c, d], count) = (pattern.to_le_bytes(), count as usize);
                match width {
                    1 => at(to).write_bytes(a, count),
                    2 => slice::from_raw_parts_mut(at(to).cast(), count).fill([a, b]),
                    _ => slice::from_raw_parts_mut(at(to).cast(), count).fill([a, b, c, d]),
                }
            }
        }
    }
}
