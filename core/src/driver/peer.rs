//! What devices and their contexts may do with each other's memory.
//!
//! Devices of one backend are peers. Copies between them need no permission. A context that has
//! enabled access may use the other's memory in any kernel, so freeing that memory waits for it.

use alloc::vec::Vec;

use super::codes::codes;
use super::error::require;
use super::order::StreamKey;
use super::{Completion, ContextHandle, Driver, Error, Result};

// `CUdevice_P2PAttribute`.
const PERFORMANCE_RANK: u32 = 1;
const ACCESS_SUPPORTED: u32 = 2;
const NATIVE_ATOMIC_SUPPORTED: u32 = 3;
const ARRAY_ACCESS_SUPPORTED: u32 = 4;
const ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED: u32 = 5;

// `CUatomicOperationCapability`.
const SIGNED: u32 = 1;
const UNSIGNED: u32 = 2;
const REDUCTION: u32 = 4;
const SCALAR_32: u32 = 8;
const SCALAR_64: u32 = 16;

codes! {
    /// `CUatomicOperation`.
    enum AtomicOperation {
        IntegerAdd = 0,
        IntegerMin = 1,
        IntegerMax = 2,
        IntegerIncrement = 3,
        IntegerDecrement = 4,
        And = 5,
        Or = 6,
        Xor = 7,
        Exchange = 8,
        Cas = 9,
        FloatAdd = 10,
        FloatMin = 11,
        FloatMax = 12,
    }
}

/// The forms that compute capability 8.6 has of a `CUatomicOperation`.
fn atomic_forms(operation: u32) -> Result<u32> {
    use AtomicOperation::*;
    const INTEGERS: u32 = SIGNED | UNSIGNED | SCALAR_32 | SCALAR_64;
    Ok(match operation.try_into()? {
        IntegerAdd | IntegerMin | IntegerMax | And | Or | Xor => INTEGERS | REDUCTION,
        IntegerIncrement | IntegerDecrement => UNSIGNED | SCALAR_32 | REDUCTION,
        Exchange | Cas => INTEGERS,
        FloatAdd => SCALAR_32 | SCALAR_64 | REDUCTION,
        FloatMin | FloatMax => 0,
    })
}

fn atomic_capabilities(operations: &[u32], is_linked: bool) -> Result<Vec<u32>> {
    require(!operations.is_empty())?;
    operations.iter().map(|&operation| atomic_forms(operation).map(|forms| if is_linked { forms } else { 0 })).collect()
}

impl Driver {
    /// Whether kernels on one device can use another's memory.
    pub fn can_access_peer(&self, ordinal: i32, peer: i32) -> Result<bool> {
        let device = self.device(peer).and(self.device(ordinal))?;
        Ok(ordinal != peer && device.can_reach(peer))
    }

    /// A `CUdevice_P2PAttribute` of the link between two devices.
    pub fn peer_attribute(&self, attribute: u32, ordinal: i32, peer: i32) -> Result<i32> {
        let is_linked = self.is_linked(ordinal, peer)?;
        match attribute {
            ACCESS_SUPPORTED | NATIVE_ATOMIC_SUPPORTED | ARRAY_ACCESS_SUPPORTED => Ok(is_linked.into()),
            PERFORMANCE_RANK | ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED => Ok(0),
            _ => Err(Error::InvalidValue),
        }
    }

    /// For each `CUatomicOperation`, the forms that are atomic between two devices.
    pub fn peer_atomic_capabilities(&self, operations: &[u32], ordinal: i32, peer: i32) -> Result<Vec<u32>> {
        atomic_capabilities(operations, self.is_linked(ordinal, peer)?)
    }

    /// For each `CUatomicOperation`, the forms that are atomic between a device and the host.
    pub fn host_atomic_capabilities(&self, operations: &[u32], ordinal: i32) -> Result<Vec<u32>> {
        atomic_capabilities(operations, self.device(ordinal)?.properties.host_atomics)
    }

    /// Lets the current context's kernels use the memory of `peer`, until either is reset.
    pub fn enable_peer_access(&self, peer: ContextHandle) -> Result<()> {
        let contexts = &mut self.lock().contexts;
        let peer_device = contexts.get(peer)?.usable()?.device.ordinal();
        let context = contexts.current(self.thread())?;
        if context.handle == peer {
            return Err(Error::InvalidContext);
        }
        if !self.can_access_peer(context.device.ordinal(), peer_device)? {
            return Err(Error::PeerAccessUnsupported);
        }
        context.resources.peers.insert(peer).then_some(()).ok_or(Error::PeerAccessAlreadyEnabled)
    }

    /// Waits for the current context's kernels, and ends their access to the memory of `peer`.
    pub fn disable_peer_access(&self, peer: ContextHandle) -> Result<()> {
        let mut state = self.lock();
        state.contexts.get(peer)?;
        let context = state.contexts.current(self.thread())?;
        if !context.resources.peers.contains(&peer) {
            return Err(Error::PeerAccessNotEnabled);
        }
        let handle = context.handle;
        drop(state);
        self.drain_context(handle)?;
        self.lock().contexts.get(handle)?.resources.peers.remove(&peer);
        Ok(())
    }

    /// A synchronous copy to or from another device is in the order of that device's default
    /// stream too. This waits for the work before it, and returns whether the copy is one of those.
    pub(super) fn wait_for_other_devices(&self, ends: [u64; 2], completion: Completion) -> bool {
        if self.devices.len() == 1 || completion == Completion::Asynchronous {
            return false;
        }
        let Ok(own) = self.context_device(ContextHandle::NULL) else { return false };
        let found = ends.into_iter().filter_map(|address| self.pointer_info(address));
        let others: Vec<_> =
            found.filter(|info| info.device != own && !info.region.is_shared()).map(|info| info.device).collect();
        let queues: Vec<_> = (self.lock().contexts.iter_mut())
            .filter(|context| others.contains(&context.device.ordinal()))
            .flat_map(|context| context.resources.streams.queues_behind(StreamKey::Legacy))
            .collect();
        queues.iter().for_each(|queue| queue.synchronize());
        !others.is_empty()
    }

    fn is_linked(&self, ordinal: i32, peer: i32) -> Result<bool> {
        if ordinal == peer { Err(Error::InvalidDevice) } else { self.can_access_peer(ordinal, peer) }
    }
}
