//! A device behind the CUDA driver API of whichever `libcuda.so.1` the loader finds.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use libloading::Library;

use super::{Device, Launch, Parameter};

type Handle = *mut c_void;

/// Declares `Api`, with a method for each function that turns a status other than success into an error.
macro_rules! api {
    ($(fn $name:ident($($parameter:ident: $type:ty),*);)*) => {
        #[expect(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($type),*) -> i32,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Api {
            fn load() -> Result<Self> {
                // SAFETY: a CUDA driver is safe to load, and has these signatures. It is never unloaded.
                unsafe {
                    let library = Box::leak(Box::new(Library::new("libcuda.so.1")?));
                    Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }

            $(unsafe fn $name(&self, $($parameter: $type),*) -> Result<()> {
                // SAFETY: the caller keeps the function's contract.
                let status = unsafe { (self.$name)($($parameter),*) };
                ensure!(status == 0, "{} gave error {status}", stringify!($name));
                Ok(())
            })*
        }
    };
}

api! {
    fn cuInit(flags: u32);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    fn cuCtxSetCurrent(context: Handle);
    fn cuCtxSynchronize();
    fn cuMemAlloc_v2(address: *mut u64, len: usize);
    fn cuMemFree_v2(address: u64);
    fn cuMemcpyHtoD_v2(to: u64, from: *const u8, len: usize);
    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, len: usize);
    fn cuModuleLoadData(module: *mut Handle, image: *const c_char);
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, arguments: *const *const u64, extra: *mut Handle
    );
}

pub struct Cuda {
    api: Api,
    module: Handle,
    buffers: Vec<u64>,
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: no pointer is passed. A failure could only leave the checker a leak to warn of.
        self.buffers.iter().for_each(|&buffer| drop(unsafe { self.api.cuMemFree_v2(buffer) }));
    }
}

pub struct Bound {
    function: Handle,
    grid: [u32; 2],
    block: [u32; 2],
    /// A scalar is the low half of its element, which on a little-endian machine comes first.
    _arguments: Vec<u64>,
    argument_addresses: Vec<*const u64>,
}

impl Device for Cuda {
    type Bound = Bound;

    fn open() -> Result<Self> {
        let api = Api::load()?;
        let mut context = null_mut();
        // SAFETY: the only pointer is to a local.
        unsafe {
            api.cuInit(0)?;
            api.cuDevicePrimaryCtxRetain(&mut context, 0)?;
            api.cuCtxSetCurrent(context)?;
        }
        Ok(Self { api, module: null_mut(), buffers: Vec::new() })
    }

    fn allocate(&mut self, len: usize) -> Result<usize> {
        let mut address = 0;
        // SAFETY: the only pointer is to a local.
        unsafe { self.api.cuMemAlloc_v2(&mut address, len) }?;
        self.buffers.push(address);
        Ok(self.buffers.len() - 1)
    }

    fn write(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the length is the slice's, and the driver is done with the slice when it returns.
        unsafe { self.api.cuMemcpyHtoD_v2(self.buffers[buffer] + offset as u64, bytes.as_ptr(), bytes.len()) }
    }

    fn read(&mut self, buffer: usize, offset: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe { self.api.cuMemcpyDtoH_v2(bytes.as_mut_ptr(), self.buffers[buffer] + offset as u64, bytes.len()) }
    }

    fn build(&mut self, source: &str) -> Result<()> {
        let ptx = CString::new(source)?;
        // SAFETY: the image is text that ends with a NUL.
        unsafe { self.api.cuModuleLoadData(&mut self.module, ptx.as_ptr()) }
    }

    fn bind(&mut self, launch: &Launch) -> Result<Bound> {
        let name = CString::new(launch.kernel.as_str())?;
        let mut function = null_mut();
        // SAFETY: the name ends with a NUL, and the module is the driver's own handle or null.
        unsafe { self.api.cuModuleGetFunction(&mut function, self.module, name.as_ptr()) }?;
        let value = |parameter: &Parameter| match *parameter {
            Parameter::Scalar(bits) => bits.into(),
            Parameter::Buffer(number) => self.buffers[number],
        };
        let arguments: Vec<u64> = launch.parameters.iter().map(value).collect();
        let argument_addresses = arguments.iter().map(std::ptr::from_ref).collect();
        Ok(Bound { function, grid: launch.grid, block: launch.block, _arguments: arguments, argument_addresses })
    }

    fn launch_and_wait(&self, kernel: &Bound) -> Result<()> {
        let Bound { function, grid: [gx, gy], block: [bx, by], .. } = *kernel;
        let arguments = kernel.argument_addresses.as_ptr();
        // SAFETY: each workload has its kernel's parameters, with buffers as large as the kernel takes them to be.
        unsafe {
            self.api.cuLaunchKernel(function, gx, gy, 1, bx, by, 1, 0, null_mut(), arguments, null_mut())?;
            self.api.cuCtxSynchronize()
        }
    }
}
