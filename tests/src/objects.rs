//! Contexts, memory and modules for tests that are about something else. They panic on failure.
//!
//! Memory and modules are freed with their context.

use std::ffi::{CStr, CString};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Status, cu, ok};

/// A context. It is current from when it is made until it is dropped.
pub struct Context(pub u64);

impl Context {
    /// Starts the driver if need be, and makes a context on the first device.
    #[expect(clippy::new_without_default, reason = "it changes the calling thread's state")]
    pub fn new() -> Self {
        Self::on(0)
    }

    /// The same on any device.
    pub fn on(device: i32) -> Self {
        let mut context = 0u64;
        ok!(cuInit(0));
        ok!(cuCtxCreate_v2(&mut context, 0, device));
        Self(context)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // The test may have destroyed it.
        let _ = cu!(cuCtxDestroy_v2(self.0));
    }
}

/// Waits for the current context, and gives the fault of any kernel.
pub fn synchronize() -> Status {
    cu!(cuCtxSynchronize())
}

/// Device memory.
#[derive(Clone, Copy)]
pub struct Buffer {
    /// Where it starts.
    pub address: u64,
    /// Its size.
    pub bytes: usize,
}

impl Buffer {
    /// That many zero bytes.
    pub fn zeroed(bytes: usize) -> Self {
        let mut address = 0u64;
        ok!(cuMemAlloc_v2(&mut address, bytes));
        ok!(cuMemsetD8_v2(address, 0, bytes));
        Self { address, bytes }
    }

    /// A copy of `values`.
    pub fn from_slice<T: IntoBytes + Immutable>(values: &[T]) -> Self {
        let buffer = Self::zeroed(size_of_val(values));
        ok!(cuMemcpyHtoD_v2(buffer.address, values, buffer.bytes));
        buffer
    }

    /// Its contents, once the default stream has finished.
    pub fn read<T: FromBytes + Clone>(&self) -> Vec<T> {
        let mut values = vec![T::new_zeroed(); self.bytes / size_of::<T>()];
        ok!(cuMemcpyDtoH_v2(values.as_mut_ptr(), self.address, size_of_val(&*values)));
        values
    }

    /// Its address as a kernel's argument.
    pub fn argument(&self) -> [u8; 8] {
        self.address.to_le_bytes()
    }
}

/// Why a module did not load.
#[derive(Debug)]
pub struct LoadFailure {
    /// What `cuModuleLoadDataEx` returned.
    pub status: Status,
    /// Its error log.
    pub log: String,
}

/// A `CUmodule`.
#[derive(Clone, Copy, Debug)]
pub struct Module(pub u64);

impl Module {
    /// Loads PTX text or a fatbin that must be good.
    pub fn new(image: impl AsRef<[u8]>) -> Self {
        let (mut module, image) = (0u64, [image.as_ref(), b"\0"].concat());
        ok!(cuModuleLoadData(&mut module, image.as_ptr()));
        Self(module)
    }

    /// Loads PTX text or a fatbin into the current context, with an error log. A GPU then compiles all of the text at once.
    pub fn load(image: impl AsRef<[u8]>) -> Result<Self, LoadFailure> {
        const ERROR_LOG_AND_ITS_SIZE: [u32; 2] = [5, 6];
        let image = [image.as_ref(), b"\0"].concat();
        let (mut module, mut log) = (0u64, [0u8; 4096]);
        let mut values = [log.as_mut_ptr().expose_provenance(), log.len()];
        match cu!(cuModuleLoadDataEx(&mut module, image.as_ptr(), 2, &ERROR_LOG_AND_ITS_SIZE, &mut values)) {
            Status::SUCCESS => Ok(Self(module)),
            status => {
                Err(LoadFailure { status, log: CStr::from_bytes_until_nul(&log).unwrap().to_string_lossy().into() })
            }
        }
    }

    /// One of its kernels.
    pub fn function(&self, name: &str) -> Function {
        let mut function = 0u64;
        ok!(cuModuleGetFunction(&mut function, self.0, CString::new(name).unwrap().as_ptr()));
        Function(function)
    }

    /// One of its variables.
    pub fn variable(&self, name: &str) -> Buffer {
        let (mut address, mut bytes) = (0u64, 0usize);
        ok!(cuModuleGetGlobal_v2(&mut address, &mut bytes, self.0, CString::new(name).unwrap().as_ptr()));
        Buffer { address, bytes }
    }
}

/// A `CUfunction`, or a `CUkernel`.
#[derive(Clone, Copy, Debug)]
pub struct Function(pub u64);

impl Function {
    /// Queues it in a stream, with the bytes of each of its arguments.
    pub fn launch(
        &self,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        stream: u64,
        arguments: &[&[u8]],
    ) -> Status {
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        cu!(cuLaunchKernel(self.0, gx, gy, gz, bx, by, bz, shared_bytes, stream, pointers.as_ptr(), 0))
    }

    /// Launches it in the default stream and waits. Both must succeed.
    pub fn run(&self, grid: [u32; 3], block: [u32; 3], shared_bytes: u32, arguments: &[&[u8]]) {
        assert_eq!(self.launch(grid, block, shared_bytes, 0, arguments), Status::SUCCESS, "the launch");
        assert_eq!(synchronize(), Status::SUCCESS, "the kernel");
    }
}
