//! The few driver API calls that the demo makes, through `libcuda.so.1` as any program does.

use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use anyhow::{Result, bail};
use libloading::Library;

use crate::embedded::DRIVER;

type Handle = *mut c_void;

/// Looks up a function with the given argument types, calls it and checks its `CUresult`.
macro_rules! call {
    ($cuda:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let function = $cuda.library.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name).as_bytes())?;
        $cuda.check(stringify!($name), function($($argument),*))?
    }};
}

/// A driver with a current context. What it allocates lasts until the process ends.
pub struct Cuda {
    library: ManuallyDrop<Library>,
    device: i32,
}

/// A kernel of a loaded module.
pub struct Function(Handle);

impl Cuda {
    /// Opens whichever driver the dynamic loader finds, and selects its first device.
    pub fn open() -> Result<Self> {
        let (mut device, mut context) = (0, ptr::null_mut());
        // SAFETY: a library of that name is a CUDA driver, and the signatures are its API's.
        unsafe {
            let cuda = Self { library: ManuallyDrop::new(Library::new(DRIVER)?), device };
            call!(cuda, cuInit(0 => u32));
            call!(cuda, cuDeviceGet(&mut device => &mut i32, 0 => i32));
            call!(cuda, cuDevicePrimaryCtxRetain(&mut context => &mut Handle, device => i32));
            call!(cuda, cuCtxSetCurrent(context => Handle));
            Ok(Self { device, ..cuda })
        }
    }

    fn check(&self, function: &str, code: u32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: the signature is the API's, and on success the name is a static string.
        unsafe {
            let get_name =
                self.library.get::<unsafe extern "C" fn(u32, &mut *const c_char) -> u32>(b"cuGetErrorName")?;
            match get_name(code, &mut name) {
                0 => bail!("{function} failed with {}", CStr::from_ptr(name).to_string_lossy()),
                _ => bail!("{function} failed with error {code}"),
            }
        }
    }

    pub fn device_name(&self) -> Result<String> {
        let mut name = [0; 256];
        // SAFETY: the signature is the API's, and the length is the buffer's.
        unsafe {
            call!(self, cuDeviceGetName(name.as_mut_ptr() => *mut u8, name.len() as i32 => i32, self.device => i32))
        };
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    }

    pub fn load(&self, ptx: &CStr, name: &CStr) -> Result<Function> {
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the signatures are the API's, and both strings end with a NUL.
        unsafe {
            call!(self, cuModuleLoadData(&mut module => &mut Handle, ptx.as_ptr() => *const c_char));
            call!(self, cuModuleGetFunction(&mut function => &mut Handle, module => Handle, name.as_ptr() => *const c_char));
        }
        Ok(Function(function))
    }

    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the signature is the API's.
        unsafe { call!(self, cuMemAlloc_v2(&mut address => &mut u64, bytes => usize)) };
        Ok(address)
    }

    /// Copies `bytes` to a new allocation.
    pub fn upload(&self, bytes: &[u8]) -> Result<u64> {
        let address = self.allocate(bytes.len())?;
        // SAFETY: the signature is the API's, and both sides have that length.
        unsafe { call!(self, cuMemcpyHtoD_v2(address => u64, bytes.as_ptr() => *const u8, bytes.len() => usize)) };
        Ok(address)
    }

    pub fn download(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        // SAFETY: the signature is the API's, the buffer has that length, and the driver checks the address.
        unsafe { call!(self, cuMemcpyDtoH_v2(bytes.as_mut_ptr() => *mut u8, address => u64, len => usize)) };
        Ok(bytes)
    }

    /// Runs a kernel on a 2-D grid and waits for it.
    ///
    /// # Safety
    /// `arguments` has each of the kernel's parameters at its size, and with them the kernel
    /// touches only device memory.
    pub unsafe fn launch(&self, kernel: &Function, grid: [u32; 2], block: [u32; 2], arguments: &[&[u8]]) -> Result<()> {
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
        let (shared_bytes, stream, extra) = (0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the signatures are the API's, and the caller vouches for the arguments.
        unsafe {
            call!(self, cuLaunchKernel(
                kernel.0 => Handle,
                grid[0] => u32, grid[1] => u32, 1 => u32,
                block[0] => u32, block[1] => u32, 1 => u32,
                shared_bytes => u32, stream => Handle, arguments.as_ptr() => *const *const u8, extra => Handle
            ));
            call!(self, cuCtxSynchronize());
        }
        Ok(())
    }
}
