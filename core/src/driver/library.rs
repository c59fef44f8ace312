//! Libraries: loaded code that belongs to no context, and its kernels.
//!
//! A module that is loaded by itself has a library of its own, which its caller never sees.

use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ffi::c_char;

use hashbrown::HashMap;

use super::compile::LazyKernel;
use super::device::Device;
use super::function::Settings;
use super::handle::Handles;
use super::module::Addresses;
use super::precompiled::Precompiled;
use super::usage::Usage;
use super::{Driver, Error, KernelHandle, LibraryHandle, Result};
use crate::image::{self, Kind};
use crate::ptx::{Check, Program};

/// `CU_JIT_MAX_THREADS_PER_BLOCK`: the most threads in a block of any of a program's kernels. Compiled code keeps its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadLimit {
    /// Zero is no limit.
    pub threads: u32,
    /// Whether it holds even for kernels that have a `.maxntid`.
    pub overrides: bool,
}

struct Library {
    program: Arc<Program>,
    precompiled: Option<Arc<Precompiled>>,
    /// The kernels that have been asked for, by their place in the program.
    kernels: HashMap<usize, KernelHandle>,
    /// Where its managed variables lie, once they have been made.
    shared_variables: Option<Addresses>,
}

pub(super) struct Kernel {
    pub library: LibraryHandle,
    pub lazy: Arc<LazyKernel>,
    /// What `cuKernelSetAttribute` has set, by device.
    pub settings: HashMap<usize, Settings>,
    name: CString,
}

#[derive(Default)]
pub(super) struct Libraries {
    libraries: HashMap<LibraryHandle, Library>,
    kernels: HashMap<KernelHandle, Kernel>,
}

impl Libraries {
    pub fn program(&self, library: LibraryHandle) -> Result<&Arc<Program>> {
        Ok(&self.libraries.get(&library).ok_or(Error::InvalidHandle)?.program)
    }

    pub fn handles(&self) -> impl Iterator<Item = LibraryHandle> {
        self.libraries.keys().copied()
    }

    /// `ptx`, or what a library was compiled for ahead of time.
    pub fn source(&self, library: LibraryHandle) -> Option<&str> {
        Some(self.libraries.get(&library)?.precompiled.as_ref().map_or("ptx", |file| &file.target))
    }

    /// The kernels that have been asked for, each with its place in the program.
    pub fn usages(&self, library: LibraryHandle) -> Vec<(KernelHandle, usize, Arc<Usage>)> {
        let kernels = self.libraries.get(&library).into_iter().flat_map(|library| &library.kernels);
        kernels.map(|(&index, &kernel)| (kernel, index, self.kernels[&kernel].lazy.usage.clone())).collect()
    }

    pub fn shared_variables(&mut self, library: LibraryHandle) -> Result<&mut Option<Addresses>> {
        Ok(&mut self.libraries.get_mut(&library).ok_or(Error::InvalidHandle)?.shared_variables)
    }

    pub fn kernel(&mut self, kernel: KernelHandle) -> Result<&mut Kernel> {
        self.kernels.get_mut(&kernel).ok_or(Error::InvalidHandle)
    }

    /// The handle of the kernel with some place in its program, which is the same each time.
    fn kernel_at(&mut self, handle: LibraryHandle, index: usize, handles: &Handles) -> Result<KernelHandle> {
        let library = self.libraries.get_mut(&handle).ok_or(Error::InvalidHandle)?;
        Ok(*library.kernels.entry(index).or_insert_with(|| {
            let kernel = KernelHandle(handles.next());
            let lazy = Arc::new(LazyKernel::new(library.program.clone(), library.precompiled.clone(), index));
            // A name in PTX holds no NUL.
            let name = CString::new(lazy.entry().name.as_str()).unwrap_or_default();
            self.kernels.insert(kernel, Kernel { library: handle, lazy, settings: HashMap::new(), name });
            kernel
        }))
    }

    /// Forgets a library. Its code lives until the kernels that are returned are dropped.
    pub fn remove(&mut self, library: LibraryHandle) -> Vec<Kernel> {
        let handles = self.libraries.remove(&library).into_iter().flat_map(|library| library.kernels.into_values());
        handles.filter_map(|kernel| self.kernels.remove(&kernel)).collect()
    }
}

impl Driver {
    /// Loads the images of a program. Compiled code must suit some device, and that of the current context comes first.
    pub fn load_library(&self, images: &[&[u8]], limit: ThreadLimit) -> Result<LibraryHandle> {
        let current = self.lock().contexts.current(self.thread()).map(|context| context.device.clone()).ok();
        let devices: Vec<_> = current.into_iter().chain(self.devices.iter().cloned()).collect();
        self.load_library_for(&devices, images, limit)
    }

    /// The same, with compiled code for the first of `devices` that the images have any for.
    pub(super) fn load_library_for(
        &self,
        devices: &[Arc<Device>],
        images: &[&[u8]],
        limit: ThreadLimit,
    ) -> Result<LibraryHandle> {
        let (program, precompiled) = match *images {
            [image] if Kind::of(image).is_compiled() => {
                let (program, precompiled) = Precompiled::load(image, devices, &self.config.image_limits)?;
                (program, Some(Arc::new(precompiled)))
            }
            _ => (self.link_images(images, limit)?, None),
        };
        Ok(self.add_library(program, precompiled))
    }

    pub(super) fn add_library(&self, program: Program, precompiled: Option<Arc<Precompiled>>) -> LibraryHandle {
        let library =
            Library { program: Arc::new(program), precompiled, kernels: HashMap::new(), shared_variables: None };
        let handle = LibraryHandle(self.handles.next());
        self.lock().libraries.libraries.insert(handle, library);
        handle
    }

    /// Text is checked now, since its caller reads the log now. A fatbin or a cubin, which a compiler
    /// wrote and which may be huge, is only indexed.
    fn link_images(&self, images: &[&[u8]], limit: ThreadLimit) -> Result<Program> {
        let check = if images.iter().any(|image| Kind::of(image) == Kind::Ptx) { Check::Syntax } else { Check::Lazy };
        let units = image::select_ptx(images, self.config.compute_capability, &self.config.image_limits)?;
        let mut program = Program::link(units, check)?;
        if limit.threads != 0 {
            program.limit_threads(limit.threads, limit.overrides);
        }
        Ok(program)
    }

    /// Waits for the contexts that have used a library, then unloads it from all of them.
    pub fn unload_library(&self, library: LibraryHandle) -> Result<()> {
        let mut guard = self.lock();
        let state = &mut *guard;
        let shared = state.libraries.shared_variables(library)?.take().unwrap_or_default();
        let kernels = state.libraries.remove(library);
        let mut variables: Vec<_> = shared.values().filter_map(|&start| state.allocations.remove(start)).collect();
        let (mut users, mut descriptors) = (Vec::new(), Vec::new());
        for context in state.contexts.iter_mut() {
            if let Some(module) = context.resources.modules.remove(library) {
                users.push(context.handle);
                descriptors.extend(context.resources.textures.references.remove_all_of(module.handle));
                variables.extend(module.block.and_then(|start| state.allocations.remove(start)));
            }
        }
        let queues = state.contexts.queues(|context| {
            users.contains(&context.handle) || variables.iter().any(|freed| freed.may_be_used_by(context))
        });
        drop(guard);
        queues.iter().for_each(|queue| queue.synchronize());
        drop((kernels, variables, descriptors));
        Ok(())
    }

    /// A library's kernel, by its mangled name.
    pub fn library_kernel(&self, library: LibraryHandle, name: &str) -> Result<KernelHandle> {
        let libraries = &mut self.lock().libraries;
        let index = libraries.program(library)?.find_kernel(name).ok_or(Error::NotFound)?;
        libraries.kernel_at(library, index, &self.handles)
    }

    /// How many kernels a library has.
    pub fn library_kernel_count(&self, library: LibraryHandle) -> Result<u32> {
        Ok(self.lock().libraries.program(library)?.kernels().len() as u32)
    }

    /// Up to `most` of a library's kernels, in the order of its PTX.
    pub fn library_kernels(&self, library: LibraryHandle, most: u32) -> Result<Vec<KernelHandle>> {
        let count = self.library_kernel_count(library)?.min(most) as usize;
        let libraries = &mut self.lock().libraries;
        (0..count).map(|index| libraries.kernel_at(library, index, &self.handles)).collect()
    }

    /// The library that a kernel is in.
    pub fn kernel_library(&self, kernel: KernelHandle) -> Result<LibraryHandle> {
        Ok(self.lock().libraries.kernel(kernel)?.library)
    }

    /// A kernel's mangled name, as a C string that lives until its library is unloaded.
    pub fn kernel_name(&self, kernel: KernelHandle) -> Result<*const c_char> {
        Ok(self.lock().libraries.kernel(kernel)?.name.as_ptr())
    }

    /// How many parameters a kernel has.
    pub fn kernel_parameter_count(&self, kernel: KernelHandle) -> Result<usize> {
        Ok(self.lock().libraries.kernel(kernel)?.lazy.entry().parameters.len())
    }

    /// The offset and the size of one of a kernel's parameters.
    pub fn kernel_parameter(&self, kernel: KernelHandle, index: usize) -> Result<(u32, u32)> {
        let mut state = self.lock();
        let parameter = state.libraries.kernel(kernel)?.lazy.entry().parameters.get(index);
        parameter.map(|parameter| (parameter.offset, parameter.bytes)).ok_or(Error::InvalidValue)
    }
}
