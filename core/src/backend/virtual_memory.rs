//! The optional part of a backend that keeps addresses and memory apart.

use super::BackendError;

/// Memory that has no address of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PhysicalId(pub u64);

/// What kernels and commands may do with memory. The values are those of `CUmemAccess_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None = 0,
    Read = 1,
    ReadWrite = 3,
}

/// Reservations, physical memory, and mappings of one to the other.
///
/// A mapping lies inside one reservation and overlaps no other. Its address and its size, and the
/// size of physical memory, are multiples of 2 MiB. It is protected and unmapped whole, before its
/// reservation or its memory is given back. A copy or a fill may span adjacent mappings.
pub trait VirtualMemory {
    /// Reserves whole pages of addresses, at `hint` if it is not 0 and that is easy. `alignment` is
    /// a power of two.
    fn reserve(&self, bytes: u64, alignment: u64, hint: u64) -> Result<u64, BackendError>;

    /// Frees a reservation.
    fn unreserve(&self, address: u64, bytes: u64);

    /// Makes physical memory.
    fn create(&self, bytes: u64) -> Result<PhysicalId, BackendError>;

    /// Frees physical memory.
    fn release(&self, physical: PhysicalId, bytes: u64);

    /// Maps the first `bytes` of physical memory, with [`Access::None`].
    fn map(&self, address: u64, bytes: u64, physical: PhysicalId) -> Result<(), BackendError>;

    /// Changes the access to a mapping.
    fn protect(&self, address: u64, bytes: u64, access: Access) -> Result<(), BackendError>;

    /// Turns a mapping back into reserved addresses.
    fn unmap(&self, address: u64, bytes: u64);
}
