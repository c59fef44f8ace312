//! Texture and surface references: a module's names for whatever the host binds to them.
//!
//! Each change makes a new descriptor, and a launch gets the address of the one that holds when it is queued. An old
//! one is freed once the work that was queued before the change has finished, so a change waits for no kernel.

use alloc::vec::Vec;

use hashbrown::HashMap;
use zerocopy::IntoBytes;

use super::array::as_argument;
use super::binding::{Binding, Setting};
use super::limits::ALIGNMENT;
use super::object::upload;
use super::resource::{Image, Resource};
use crate::backend::Transfer;
use crate::driver::context::Context;
use crate::driver::error::require;
use crate::driver::order::StreamKey;
use crate::driver::owned::{Block, Marker};
use crate::driver::{Driver, Error, ModuleHandle, ReferenceHandle, Result, State};
use crate::texture::{Declaration, Descriptor, Kind};

/// `CU_PARAM_TR_DEFAULT`.
const DEFAULT_UNIT: i32 = -1;

#[derive(Clone, Copy)]
struct Reference {
    binding: Binding,
    /// How often it has been changed.
    changes: u64,
    /// Absent if the caller created it. Then no kernel can name it.
    variable: Option<Variable>,
}

/// A reference in its module's memory.
#[derive(Clone, Copy)]
struct Variable {
    module: ModuleHandle,
    address: u64,
    declaration: Declaration,
    /// Whether kernels can find that address in another variable, where a launch cannot replace it.
    is_in_initialiser: bool,
}

/// A context's references.
#[derive(Default)]
pub struct References {
    all: HashMap<ReferenceHandle, Reference>,
    /// By the address of the variable: its descriptor, or why its settings do not suit its texels.
    current: HashMap<u64, Result<Block>>,
    /// Replaced descriptors, each with the ends of the work that may use it.
    retired: Vec<(Block, Vec<Marker>)>,
}

impl References {
    /// The address that a launch passes for the module variable at `address`, which need not be a reference.
    pub fn resolve(&self, address: u64) -> Result<u64> {
        self.current
            .get(&address)
            .map_or(Ok(address), |descriptor| Ok(descriptor.as_ref().map_err(Clone::clone)?.address))
    }

    /// Forgets a module's references. Their descriptors must be kept until its kernels have finished.
    pub(in crate::driver) fn remove_all_of(&mut self, module: ModuleHandle) -> Vec<Block> {
        let removed =
            self.all.extract_if(|_, reference| reference.variable.is_some_and(|found| found.module == module));
        removed.filter_map(|(_, reference)| self.current.remove(&reference.variable?.address)?.ok()).collect()
    }

    fn replace(&mut self, address: u64, descriptor: Result<Block>, queued: Vec<Marker>) {
        let old = self.current.insert(address, descriptor).and_then(Result::ok);
        self.retired.extend(old.map(|old| (old, queued)));
        self.retired.retain(|(_, ends)| ends.iter().any(|end| end.reached_at().is_none()));
    }
}

impl State {
    /// A reference of some kind, and its context.
    fn reference(&mut self, kind: Kind, handle: ReferenceHandle) -> Result<(Reference, &mut Context)> {
        let owner = self.contexts.owner(|resources| resources.textures.references.all.contains_key(&handle));
        let context = owner.map_err(as_argument)?;
        let reference = context.resources.textures.references.all[&handle];
        require(reference.binding.kind == kind).map(|()| (reference, context))
    }
}

impl Driver {
    /// A module's texture reference, by its mangled name.
    pub fn module_texture(&self, module: ModuleHandle, name: &str) -> Result<ReferenceHandle> {
        self.module_reference(Kind::Texture, module, name)
    }

    /// A module's surface reference, by its mangled name.
    pub fn module_surface(&self, module: ModuleHandle, name: &str) -> Result<ReferenceHandle> {
        self.module_reference(Kind::Surface, module, name)
    }

    /// Makes a texture reference that belongs to no module, in the current context.
    pub fn create_texture_reference(&self) -> Result<ReferenceHandle> {
        let (handle, binding) = (ReferenceHandle(self.handles.next()), Binding::new(Declaration::new(Kind::Texture)));
        let mut state = self.lock();
        let references = &mut state.contexts.current(self.thread())?.resources.textures.references;
        references.all.insert(handle, Reference { binding, changes: 0, variable: None });
        Ok(handle)
    }

    /// Destroys a texture reference that belongs to no module.
    pub fn destroy_texture_reference(&self, handle: ReferenceHandle) -> Result<()> {
        let mut state = self.lock();
        let (reference, context) = state.reference(Kind::Texture, handle)?;
        require(reference.variable.is_none())?;
        context.resources.textures.references.all.remove(&handle);
        Ok(())
    }

    /// What a texture reference is bound to, and how it is read.
    pub fn texture_binding(&self, handle: ReferenceHandle) -> Result<Binding> {
        Ok(self.lock().reference(Kind::Texture, handle)?.0.binding)
    }

    /// What a surface reference is bound to.
    pub fn surface_binding(&self, handle: ReferenceHandle) -> Result<Binding> {
        Ok(self.lock().reference(Kind::Surface, handle)?.0.binding)
    }

    /// Changes how a texture reference is read.
    pub fn set_texture(&self, handle: ReferenceHandle, setting: Setting) -> Result<()> {
        self.change_reference(Kind::Texture, handle, |binding, _| binding.set(setting))
    }

    /// Binds a texture reference to an array, a mipmapped array or pitched memory, and gives it that format.
    pub fn bind_texture(&self, handle: ReferenceHandle, resource: Resource) -> Result<()> {
        self.bind_reference(Kind::Texture, handle, resource)
    }

    /// Binds a surface reference to an array.
    pub fn bind_surface(&self, handle: ReferenceHandle, resource: Resource) -> Result<()> {
        self.bind_reference(Kind::Surface, handle, resource)
    }

    /// Binds a texture reference to linear memory, or for a null address to nothing. The texture starts at an aligned
    /// address. If that is earlier, the caller must be able to take the offset, which is returned.
    pub fn bind_texture_to_memory(
        &self,
        handle: ReferenceHandle,
        address: u64,
        bytes: u64,
        takes_offset: bool,
    ) -> Result<u64> {
        let offset = address % u64::from(ALIGNMENT);
        require(takes_offset || offset == 0)?;
        self.change_reference(Kind::Texture, handle, |binding, state| {
            binding.resource = (address != 0).then(|| binding.linear(address - offset, bytes.saturating_add(offset)));
            binding.resource.map_or(Ok(()), |resource| Image::check_unformatted(state, self.thread(), resource))
        })?;
        Ok(offset)
    }

    /// Checks a request to pass a reference to a function. Those of its module are always passed.
    pub fn require_module_texture(&self, module: ModuleHandle, unit: i32, handle: ReferenceHandle) -> Result<()> {
        let variable = self.lock().reference(Kind::Texture, handle)?.0.variable;
        require(unit == DEFAULT_UNIT && variable.is_some_and(|variable| variable.module == module))
    }

    fn module_reference(&self, kind: Kind, module: ModuleHandle, name: &str) -> Result<ReferenceHandle> {
        let state = &mut *self.lock();
        let context = state.contexts.owner(|resources| resources.modules.library_of(module).is_some())?;
        let library = context.resources.modules.library_of(module).ok_or(Error::InvalidHandle)?;
        let program = state.libraries.program(library)?;
        let global = program.find_variable(name, Some(kind)).ok_or(Error::NotFound)?;
        let declaration = program.globals()[global].reference.ok_or(Error::NotFound)?;
        let address = context.resources.modules.of_library(library)?.addresses[global];

        let all = &mut context.resources.textures.references.all;
        let known = all.iter().find(|(_, reference)| reference.variable.is_some_and(|found| found.address == address));
        Ok(known.map(|(&handle, _)| handle).unwrap_or_else(|| {
            let handle = ReferenceHandle(self.handles.next());
            let variable =
                Variable { module, address, declaration, is_in_initialiser: program.is_in_initialiser(global) };
            all.insert(handle, Reference { binding: Binding::new(declaration), changes: 0, variable: Some(variable) });
            handle
        }))
    }

    fn bind_reference(&self, kind: Kind, handle: ReferenceHandle, resource: Resource) -> Result<()> {
        self.change_reference(kind, handle, |binding, state| {
            binding.bind(&Image::find(state, self.thread(), resource).map_err(as_argument)?)
        })
    }

    /// Applies `change` and publishes the result. The upload is done outside the lock, so it all starts again if
    /// another thread has changed the reference meanwhile.
    fn change_reference(
        &self,
        kind: Kind,
        handle: ReferenceHandle,
        change: impl Fn(&mut Binding, &mut State) -> Result<()>,
    ) -> Result<()> {
        loop {
            let mut state = self.lock();
            let (Reference { mut binding, changes, variable }, context) = state.reference(kind, handle)?;
            let device = context.device.clone();
            change(&mut binding, &mut state)?;
            let described = variable.map(|variable| binding.describe(&mut state, self.thread(), variable.declaration));
            drop(state);
            let uploaded = match described {
                Some(Ok(descriptor)) => Some(Ok((upload(&device, &descriptor)?, descriptor))),
                Some(Err(unsuitable)) => Some(Err(unsuitable)),
                None => None,
            };

            let mut state = self.lock();
            let (latest, context) = state.reference(kind, handle)?;
            if latest.changes == changes {
                variable
                    .zip(uploaded)
                    .map_or(Ok(()), |(variable, uploaded)| self.publish(context, variable, uploaded))?;
                let changed = Reference { binding, changes: changes + 1, variable };
                context.resources.textures.references.all.insert(handle, changed);
                return Ok(());
            }
        }
    }

    /// Makes a descriptor the one that later launches see.
    fn publish(&self, context: &mut Context, variable: Variable, uploaded: Result<(Block, Descriptor)>) -> Result<()> {
        let streams = &mut context.resources.streams;
        let busy = streams.queues().filter(|queue| !queue.is_idle());
        let queued = busy.map(|queue| queue.mark()).collect::<Result<_>>()?;
        if let (true, Ok((_, descriptor))) = (variable.is_in_initialiser, &uploaded) {
            let upload = Transfer::upload(variable.address, descriptor.as_bytes().to_vec());
            streams.enter(StreamKey::Legacy, &context.device, &self.handles)?.queue.submit(upload.into())?;
        }
        context.resources.textures.references.replace(variable.address, uploaded.map(|(block, _)| block), queued);
        Ok(())
    }
}
