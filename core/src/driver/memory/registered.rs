//! The caller's own memory, opened to kernels.

use alloc::sync::Arc;

use super::table::{Backing, addresses};
use super::{PointerInfo, Region};
use crate::backend::Access;
use crate::driver::device::Device;
use crate::driver::error::require;
use crate::driver::{Driver, Error, Result};

bitflags::bitflags! {
    /// `CU_MEMHOSTREGISTER_*`. The memory is portable and mapped whatever they say.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct RegisterFlags: u32 {
        const PORTABLE = 1;
        const DEVICE_MAP = 2;
        const IO_MEMORY = 4;
        const READ_ONLY = 8;
    }
}

impl RegisterFlags {
    /// What kernels and copies may do with the memory, and so what its pages must allow.
    pub fn access(self) -> Access {
        if self.contains(Self::READ_ONLY) { Access::Read } else { Access::ReadWrite }
    }
}

/// A range that a backend has registered, until this is dropped.
pub(super) struct Registration {
    device: Arc<Device>,
    start: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.device.backend.unregister(self.start);
    }
}

impl Driver {
    /// Registers host memory in the current context. It must stay valid until it is unregistered.
    pub fn register(&self, start: u64, bytes: u64, flags: RegisterFlags) -> Result<()> {
        let state = &mut *self.lock();
        let context = state.contexts.current(self.thread())?;
        require(start != 0)?;
        match state.allocations.overlapping(addresses(start, bytes)?) {
            Some(other) if other.region == Region::Registered => return Err(Error::AlreadyRegistered),
            Some(_) => return Err(Error::InvalidValue),
            None if flags.contains(RegisterFlags::IO_MEMORY) => return Err(Error::NotSupported("I/O memory")),
            None => {}
        }
        let (device, access) = (&context.device, flags.access());
        device.backend.register(start, bytes, access)?;
        let info = PointerInfo::new(device, (start, bytes), Region::Registered, self.handles.next());
        let backing = Backing::Registered { _registration: Registration { device: device.clone(), start } };
        state.allocations.add(backing, PointerInfo { context: context.handle, access, ..info });
        Ok(())
    }

    /// Waits for the work that may use registered memory, then makes it pageable again.
    pub fn unregister(&self, start: u64) -> Result<()> {
        require(start != 0)?;
        let is_registered = |region| region == Region::Registered;
        self.pointer_info(start).filter(|info| is_registered(info.region)).ok_or(Error::NotRegistered)?;
        self.free_if(start, is_registered)
    }
}
