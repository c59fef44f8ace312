//! Loading images, and finding what is in them.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::vec::Vec;

use cutover_core::driver::{self, FunctionHandle, ModuleHandle};
use cutover_core::image::{self, ImageError};
use cutover_core::memfile;
use cutover_core::ptx::{Check, Program};
use embedded_io::{Error as _, Read};

use crate::driver::unknown_handle;
use crate::{Driver, Error, ErrorKind, Function, Module, Result};

/// How much a reader is asked for at a time.
const READ_BYTES: usize = 16 << 10;

pub(crate) struct Loaded {
    /// What it counts for against the limit on unpacked size.
    held_bytes: u64,
    functions: Vec<Function>,
}

pub(crate) struct Compiled {
    pub parameter_bytes: Box<[u16]>,
}

impl Driver {
    /// Loads PTX, a fatbin, or a cubin that carries PTX. Only its top level is read, and its variables are made.
    pub fn load(&mut self, image: &[u8]) -> Result<Module> {
        self.require_idle()?;
        self.require_handle()?;
        let program = self.link(image)?;
        let held_bytes = program.held_bytes() as u64;
        let limit = self.limits.of_image(self.held_bytes).ptx_bytes;
        if held_bytes > limit as u64 {
            return Err(Error::of_image(ImageError::OverLimit { what: "loaded module", limit }));
        }
        let module = Module(self.stamp.apply(self.core.load_program(program).map_err(Error::of_driver)?.0));
        self.held_bytes += held_bytes;
        self.modules.insert(module, Loaded { held_bytes, functions: Vec::new() });
        Ok(module)
    }

    fn link(&self, image: &[u8]) -> Result<Program> {
        let (capability, limits) = (self.core.config().compute_capability, self.limits.of_image(self.held_bytes));
        let mut units = image::select_ptx(&[image], capability, &limits).map_err(Error::of_image)?;
        for unit in &mut units {
            if let Cow::Borrowed(text) = unit.ptx {
                unit.ptx = memfile::copied(text).map_err(no_memory)?.into();
            }
        }
        let text_bytes: usize = units.iter().map(|unit| unit.ptx.len()).sum();
        Program::link_within(units, Check::Lazy, self.limits.of_ptx(self.held_bytes + text_bytes as u64))
            .map_err(|diagnostic| Error::new(ErrorKind::InvalidCode, diagnostic))
    }

    /// As [`load`](Self::load), for all that a reader gives. It stops reading once the image is past its limit.
    pub fn load_from(&mut self, mut reader: impl Read) -> Result<Module> {
        self.require_idle()?;
        self.require_handle()?;
        let (mut image, limit) = (Vec::new(), self.limits.of_image(0).image_bytes);
        while image.len() <= limit {
            let start = image.len();
            image.try_reserve(READ_BYTES).map_err(no_memory)?;
            image.resize(start + READ_BYTES, 0);
            let read = reader.read(&mut image[start..]);
            let read = read.map_err(|error| {
                Error::new(ErrorKind::Io, format_args!("the image cannot be read: {}", error.kind()))
            })?;
            image.truncate(start + read);
            if read == 0 {
                break;
            }
        }
        self.load(&image)
    }

    /// Frees a module with its variables and its functions.
    pub fn unload(&mut self, module: Module) -> Result<()> {
        self.require_idle()?;
        let handle = self.module(module)?;
        if let Some(Loaded { held_bytes, functions }) = self.modules.remove(&module) {
            self.held_bytes -= held_bytes;
            functions.iter().for_each(|function| _ = self.functions.remove(function));
        }
        self.core.unload_module(handle).map_err(Error::of_driver)
    }

    /// Compiles a module's kernel, by its mangled name. Asking again gives the same handle.
    pub fn function(&mut self, module: Module, name: &str) -> Result<Function> {
        let handle = self.core.module_function(self.module(module)?, name).map_err(Error::of_driver)?;
        let function = Function(self.stamp.apply(handle.0));
        if !self.functions.contains_key(&function) {
            self.require_handle()?;
            // A kernel that fails keeps its message, and so counts too.
            self.functions.insert(function, self.interface(handle).map_err(Error::of_driver)?);
            self.modules.entry(module).and_modify(|loaded| loaded.functions.push(function));
        }
        self.core.load_function(handle).map(|()| function).map_err(Error::of_driver)
    }

    fn interface(&self, function: FunctionHandle) -> driver::Result<Compiled> {
        let kernel = self.core.function_kernel(function)?;
        // All of them together take less than 32 KiB.
        let bytes = |index| Ok(self.core.kernel_parameter(kernel, index)?.1 as u16);
        let parameters = 0..self.core.kernel_parameter_count(kernel)?;
        Ok(Compiled { parameter_bytes: parameters.map(bytes).collect::<driver::Result<_>>()? })
    }

    /// The address and the size of a module's variable, by its mangled name.
    pub fn variable(&self, module: Module, name: &str) -> Result<(u64, u64)> {
        self.core.module_variable(self.module(module)?, name).map_err(Error::of_driver)
    }

    fn module(&self, module: Module) -> Result<ModuleHandle> {
        self.modules.get(&module).map(|_| ModuleHandle(self.stamp.apply(module.0))).ok_or_else(unknown_handle)
    }
}

fn no_memory<E>(_: E) -> Error {
    Error::new(ErrorKind::OutOfMemory, "there is no memory for the image")
}
