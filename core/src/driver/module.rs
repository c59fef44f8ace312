//! Modules: a library in one context, where it has its own variables and functions.

use alloc::sync::Arc;
use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;

use super::compile::LazyKernel;
use super::device::Device;
use super::function::Function;
use super::library::ThreadLimit;
use super::owned::{Block, Queue};
use super::{ContextHandle, Driver, Error, FunctionHandle, KernelHandle, LibraryHandle, ModuleHandle, Region, Result};
use crate::backend::{MemoryKind, Transfer};
use crate::check::{GUARD_BYTES, Variable};
use crate::image::Kind;
use crate::ptx::{Global, GlobalId, Program};

/// Where a module's variables lie.
pub(super) type Addresses = SecondaryMap<GlobalId, u64>;

pub(super) struct Module {
    pub handle: ModuleHandle,
    /// The allocation that holds all its variables but the managed ones, if it has any.
    pub block: Option<u64>,
    pub addresses: Arc<Addresses>,
    /// Whether it was loaded as a module, so that its library goes when it does.
    owns_library: bool,
}

/// The code in one context.
#[derive(Default)]
pub(super) struct Modules {
    by_library: HashMap<LibraryHandle, Module>,
    libraries: HashMap<ModuleHandle, LibraryHandle>,
    functions: HashMap<KernelHandle, Function>,
    kernels: HashMap<FunctionHandle, KernelHandle>,
}

impl Modules {
    pub fn of_library(&self, library: LibraryHandle) -> Result<&Module> {
        self.by_library.get(&library).ok_or(Error::InvalidHandle)
    }

    pub fn library_of(&self, module: ModuleHandle) -> Option<LibraryHandle> {
        self.libraries.get(&module).copied()
    }

    pub fn has_function(&self, function: FunctionHandle) -> bool {
        self.kernels.contains_key(&function)
    }

    /// A function, by its own handle or by its kernel's.
    pub fn function(&mut self, handle: FunctionHandle) -> Option<&mut Function> {
        let kernel = self.kernels.get(&handle).copied().unwrap_or(KernelHandle(handle.0));
        self.functions.get_mut(&kernel)
    }

    /// Adds a function, unless its kernel has one here already.
    pub fn add_function(&mut self, function: Function) -> FunctionHandle {
        let function = self.functions.entry(function.kernel).or_insert(function);
        self.kernels.insert(function.handle, function.kernel);
        function.handle
    }

    pub fn libraries(&self) -> impl Iterator<Item = LibraryHandle> {
        self.by_library.keys().copied()
    }

    /// The kernels that have a function here.
    pub fn kernels(&self) -> impl Iterator<Item = &Arc<LazyKernel>> {
        self.functions.values().map(|function| &function.lazy)
    }

    pub fn own_libraries(&self) -> impl Iterator<Item = LibraryHandle> {
        self.by_library.iter().filter(|(_, module)| module.owns_library).map(|(&library, _)| library)
    }

    /// Takes out a library's module and forgets its functions.
    pub fn remove(&mut self, library: LibraryHandle) -> Option<Module> {
        let module = self.by_library.remove(&library)?;
        self.libraries.remove(&module.handle);
        for (_, function) in self.functions.extract_if(|_, function| function.module == module.handle) {
            self.kernels.remove(&function.handle);
        }
        Some(module)
    }
}

impl Driver {
    /// Loads the images of a program into the current context.
    pub fn load_module(&self, images: &[&[u8]], limit: ThreadLimit) -> Result<ModuleHandle> {
        let (context, device) =
            self.lock().contexts.current(self.thread()).map(|found| (found.handle, found.device.clone()))?;
        self.adopt(self.load_library_for(&[device], images, limit)?, context)
    }

    /// The same, for a program that is linked already.
    pub fn load_program(&self, program: Program) -> Result<ModuleHandle> {
        let context = self.usable_context()?;
        self.adopt(self.add_library(program, None), context)
    }

    /// Makes the module that a library goes with.
    fn adopt(&self, library: LibraryHandle, context: ContextHandle) -> Result<ModuleHandle> {
        self.instantiate(library, context, true).inspect_err(|_| drop(self.unload_library(library)))
    }

    /// The same, for a caller who reads the log now. So a vendor's compiler, which may refuse a valid kernel, gets them
    /// all now, unless they are in a fatbin or a cubin, which may be huge.
    pub fn load_module_for_log(&self, images: &[&[u8]], limit: ThreadLimit) -> Result<ModuleHandle> {
        let may_refuse = self.lock().contexts.current(self.thread())?.device.properties.vendor_compiler;
        let module = self.load_module(images, limit)?;
        if may_refuse && images.iter().map(|image| Kind::of(image)).all(|kind| kind == Kind::Ptx || kind.is_compiled())
        {
            for function in self.module_functions(module, u32::MAX)? {
                if let Err(refusal @ Error::Build(_)) = self.load_function(function) {
                    return self.unload_module(module).and(Err(refusal));
                }
            }
        }
        Ok(module)
    }

    /// Waits for a module's context, then unloads it.
    pub fn unload_module(&self, module: ModuleHandle) -> Result<()> {
        let (_, library, owned) = self.with_module(module, |module| module.owns_library)?;
        if owned { self.unload_library(library) } else { Err(Error::NotPermitted) }
    }

    /// A library's module in the current context.
    pub fn library_module(&self, library: LibraryHandle) -> Result<ModuleHandle> {
        self.instantiate(library, self.usable_context()?, false)
    }

    /// A module's function, by its mangled name.
    pub fn module_function(&self, module: ModuleHandle, name: &str) -> Result<FunctionHandle> {
        let (context, library, ()) = self.with_module(module, |_| ())?;
        self.function_in(context, self.library_kernel(library, name)?)
    }

    /// How many functions a module has.
    pub fn module_function_count(&self, module: ModuleHandle) -> Result<u32> {
        let (_, library, ()) = self.with_module(module, |_| ())?;
        self.library_kernel_count(library)
    }

    /// Up to `most` of a module's functions, in the order of its PTX.
    pub fn module_functions(&self, module: ModuleHandle, most: u32) -> Result<Vec<FunctionHandle>> {
        let (context, library, ()) = self.with_module(module, |_| ())?;
        self.library_kernels(library, most)?.into_iter().map(|kernel| self.function_in(context, kernel)).collect()
    }

    /// The address and the size of a module's variable, by its mangled name.
    pub fn module_variable(&self, module: ModuleHandle, name: &str) -> Result<(u64, u64)> {
        let (_, library, addresses) = self.with_module(module, |module| module.addresses.clone())?;
        let program = self.lock().libraries.program(library)?.clone();
        let global = program.find_global(name).ok_or(Error::NotFound)?;
        Ok((addresses[global], program.globals()[global].bytes))
    }

    /// A library's module in a context, which is made if there is none.
    pub(super) fn instantiate(
        &self,
        library: LibraryHandle,
        owner: ContextHandle,
        owns_library: bool,
    ) -> Result<ModuleHandle> {
        let mut state = self.lock();
        let program = state.libraries.program(library)?.clone();
        let context = state.contexts.get(owner)?.usable()?;
        if let Ok(module) = context.resources.modules.of_library(library) {
            return Ok(module.handle);
        }
        let device = context.device.clone();
        drop(state);

        let shared = self.shared_variables(library, if owns_library { owner } else { ContextHandle::NULL }, &device)?;
        let (block, addresses) = create_variables(&program, shared, &device)?;

        // Another thread may have done the same meanwhile, or unloaded the library.
        let state = &mut *self.lock();
        state.libraries.program(library)?;
        let modules = &mut state.contexts.get(owner)?.usable()?.resources.modules;
        let module = modules.by_library.entry(library).or_insert_with(|| Module {
            handle: ModuleHandle(self.handles.next()),
            block: block.map(|block| state.allocations.insert(block, Region::Variables, owner, self.handles.next())),
            addresses: Arc::new(addresses),
            owns_library,
        });
        modules.libraries.insert(module.handle, library);
        Ok(module.handle)
    }

    /// A module's context and library, and something of its own.
    fn with_module<T>(
        &self,
        handle: ModuleHandle,
        read: impl FnOnce(&Module) -> T,
    ) -> Result<(ContextHandle, LibraryHandle, T)> {
        let mut state = self.lock();
        let context = state.contexts.owner(|resources| resources.modules.libraries.contains_key(&handle))?;
        let modules = &context.resources.modules;
        let library = modules.libraries[&handle];
        Ok((context.handle, library, read(modules.of_library(library)?)))
    }
}

/// Allocates the variables that have no address yet in one block, and gives them their first contents.
fn create_variables(
    program: &Program,
    mut addresses: Addresses,
    device: &Arc<Device>,
) -> Result<(Option<Block>, Addresses)> {
    let globals: Vec<_> = program.globals().iter().filter(|&(id, _)| addresses[id] == 0).collect();
    if globals.is_empty() {
        return Ok((None, addresses));
    }
    let gap = device.backend.checker().map_or(0, |_| GUARD_BYTES.into());
    let bytes = bytes_for(globals.iter().map(|&(_, global)| global));
    let bytes = bytes.and_then(|bytes| bytes.checked_add(gap * globals.len() as u64)).ok_or(Error::OutOfMemory)?;
    let block = Block::new(device, bytes, MemoryKind::Device)?;
    let mut end = block.address;
    for &(id, global) in &globals {
        addresses[id] = end.next_multiple_of(global.align.into());
        end = addresses[id] + global.bytes.max(1) + gap;
    }
    if let Some(checker) = device.backend.checker() {
        let variable = |&(id, global): &(GlobalId, &Global)| Variable {
            name: global.name.clone(),
            addresses: addresses[id]..addresses[id] + global.bytes,
        };
        checker.holds_variables(block.address, globals.iter().map(variable).collect());
    }
    initialise(&globals, &addresses, device).map(|()| (Some(block), addresses))
}

/// Gives variables their first contents.
pub(super) fn initialise(globals: &[(GlobalId, &Global)], addresses: &Addresses, device: &Arc<Device>) -> Result<()> {
    let mut uploads = Vec::new();
    for &(id, global) in globals {
        let bytes = global.initial_bytes(|target| addresses[target]).map_err(|_| Error::OutOfMemory)?;
        uploads.extend((!bytes.is_empty()).then(|| Transfer::upload(addresses[id], bytes)));
    }
    Queue::run(device, uploads)
}

/// Room for the variables, wherever the block starts.
pub(super) fn bytes_for<'a>(globals: impl IntoIterator<Item = &'a Global>) -> Option<u64> {
    const BLOCK_ALIGN: u64 = 256;
    globals.into_iter().try_fold(0u64, |end, global| {
        let align = u64::from(global.align);
        let start =
            end.checked_next_multiple_of(align.min(BLOCK_ALIGN))?.checked_add(align.saturating_sub(BLOCK_ALIGN))?;
        start.checked_add(global.bytes.max(1))
    })
}
