//! `__managed__` variables. A library has one instance of each, which all its modules share.
//!
//! They are made when first needed, which for the CUDA runtime is before any context exists. So
//! the variables that their initialisers point to cannot belong to a context, and are shared too.

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{PointerInfo, Region};
use crate::driver::device::Device;
use crate::driver::module::{Addresses, bytes_for, initialise};
use crate::driver::owned::Block;
use crate::driver::{ContextHandle, Driver, Error, LibraryHandle, Result};
use crate::ptx::{GlobalId, Program};

impl Driver {
    /// The address and the size of a library's managed variable, by its mangled name.
    pub fn managed_variable(&self, library: LibraryHandle, name: &str) -> Result<(u64, u64)> {
        let program = self.lock().libraries.program(library)?.clone();
        let global = program.find_global(name).filter(|&id| program.globals()[id].managed).ok_or(Error::NotFound)?;
        let device = self.device(0)?;
        Region::ManagedVariable.kind_on(device)?;
        let addresses = self.shared_variables(library, ContextHandle::NULL, device)?;
        Ok((addresses[global], program.globals()[global].bytes))
    }

    /// Where the variables that a library's modules share lie, with 0 for the others. If they have
    /// yet to be made, they go to `owner`, which is null unless the library ends with that context.
    ///
    /// A device with no managed memory shares none. Its kernels use them as ordinary variables.
    pub(in crate::driver) fn shared_variables(
        &self,
        library: LibraryHandle,
        owner: ContextHandle,
        device: &Arc<Device>,
    ) -> Result<Addresses> {
        let Ok(kind) = Region::ManagedVariable.kind_on(device) else { return Ok(Addresses::new()) };
        let mut state = self.lock();
        if let Some(addresses) = state.libraries.shared_variables(library)? {
            return Ok(addresses.clone());
        }
        let program = state.libraries.program(library)?.clone();
        drop(state);

        let shared: Vec<_> = shared_in(&program).into_iter().map(|id| (id, &program.globals()[id])).collect();
        let (mut addresses, mut blocks) = (Addresses::new(), Vec::new());
        for &(id, global) in &shared {
            let block = Block::new(device, bytes_for([global]).ok_or(Error::OutOfMemory)?, kind)?;
            addresses[id] = block.address.next_multiple_of(global.align.into());
            blocks.push(block);
        }
        if !shared.is_empty() {
            initialise(&shared, &addresses, device)?;
        }

        // Another thread may have done the same meanwhile, or unloaded the library.
        let state = &mut *self.lock();
        let addresses = state.libraries.shared_variables(library)?.get_or_insert_with(|| {
            for ((id, global), block) in shared.into_iter().zip(blocks) {
                let range = (addresses[id], global.bytes.max(1));
                let info = PointerInfo::new(device, range, Region::ManagedVariable, self.handles.next());
                state.allocations.begin_life(Arc::new(block), PointerInfo { context: owner, ..info });
            }
            addresses
        });
        Ok(addresses.clone())
    }
}

/// A program's managed variables, and all that their initialisers lead to.
fn shared_in(program: &Program) -> BTreeSet<GlobalId> {
    let globals = program.globals();
    let mut pending: Vec<_> = globals.keys().filter(|&id| globals[id].managed).collect();
    let mut shared = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if shared.insert(id) {
            pending.extend(globals[id].targets());
        }
    }
    shared
}
