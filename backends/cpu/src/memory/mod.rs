//! Device memory, and the commands that move it. None of it comes from the process's heap, so a
//! kernel that runs off the end of a buffer cannot corrupt that.

mod aliased;
mod heap;
mod mapping;
mod word;

use std::{ptr, slice};

use cutover_core::backend::Transfer;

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
    let bytes = transfer.rows().width as usize;
    // SAFETY: the caller's promise. `ptr::copy` allows overlap, which an upload from pinned memory can have too.
    unsafe {
        match transfer {
            Transfer::Upload { to, from } => {
                to.each().for_each(|(offset, row)| word::store(at(row), from.read(offset, bytes)))
            }
            Transfer::Download { mut to, from } => {
                from.each().for_each(|(offset, row)| to.write(offset, slice::from_raw_parts(at(row), bytes)));
            }
            Transfer::Copy { to, from } => to.each_from(from).for_each(|(to, from)| ptr::copy(at(from), at(to), bytes)),
            Transfer::Fill { to, pattern, width } => {
                let [a, b, c, d] = pattern.to_le_bytes();
                to.each().for_each(|(_, row)| match width {
                    1 => at(row).write_bytes(a, bytes),
                    2 => slice::from_raw_parts_mut(at(row).cast(), bytes / 2).fill([a, b]),
                    _ => slice::from_raw_parts_mut(at(row).cast(), bytes / 4).fill([a, b, c, d]),
                });
            }
        }
    }
}
