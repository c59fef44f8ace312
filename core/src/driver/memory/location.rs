//! The places that memory can lie in, or be reached from.

use crate::driver::error::require;
use crate::driver::{Driver, Result};

/// A `CUmemLocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    /// A device, by its ordinal.
    Device(i32),
    /// Anywhere on the host.
    Host,
    /// A NUMA node of the host. Devices report no NUMA, so the only one is 0.
    HostNode(i32),
}

impl Driver {
    pub(super) fn check_location(&self, location: Location) -> Result<()> {
        match location {
            Location::Device(ordinal) => self.device(ordinal).map(drop),
            Location::Host => Ok(()),
            Location::HostNode(node) => require(node == 0),
        }
    }
}
