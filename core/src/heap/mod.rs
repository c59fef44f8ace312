//! `malloc` and `free` in kernels: PTX that manages one block of device memory for each context.
//!
//! | Part | Contents |
//! |---|---|
//! | header | `u64`: the granule where the next search starts; `u64`: how many granules are taken |
//! | granules | 16 bytes each. An allocation is a run of them, with the run's start and length just before its pointer |
//! | map | one bit for each granule, set while it is taken, in `u64` words |
//!
//! All zeros is an empty heap, so the driver only has to allocate it.

/// PTX that defines `malloc`, `free` and the call behind `__nv_aligned_device_malloc`. The addresses of
/// its variables `__cutover_heap` and `__cutover_heap_granules` are the heap and its number of granules.
pub const DEVICE_LIBRARY: &str = include_str!("device.ptx");

/// In place of the number of granules, this hands each call to the backend's [`Checker`](crate::check::Checker).
pub const CHECKED: u64 = u64::MAX;

const HEADER_BYTES: u64 = 16;
const GRANULE_BYTES: u64 = 16;

/// The granules of a heap that has room for `bytes`.
pub fn granules(bytes: u64) -> u64 {
    bytes.div_ceil(GRANULE_BYTES)
}

/// The size of all the parts of such a heap. `bytes` is no more than a device has.
pub fn block_bytes(bytes: u64) -> u64 {
    let granules = granules(bytes);
    HEADER_BYTES + granules * GRANULE_BYTES + granules.div_ceil(u64::BITS.into()) * size_of::<u64>() as u64
}
