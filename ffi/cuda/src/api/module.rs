//! Modules and libraries.

use std::ffi::c_void;

use cutover_core::driver::{Error, FunctionHandle, KernelHandle, LibraryHandle, ModuleHandle, Result};

use super::image::{self, JitOptions};
use crate::args::{Out, Text, array, write_array};

/// `CU_MODULE_LAZY_LOADING`.
const LAZY_LOADING: u32 = 2;

/// `CU_LIBRARY_BINARY_IS_PRESERVED`, the last `CUlibraryOption`. The other is for unified function
/// pointers, which the device does not claim.
const LAST_LIBRARY_OPTION: u32 = 1;

api! {
    fn cuModuleGetLoadingMode[11070]: (_driver, mode: Out<u32>) {
        mode.set(LAZY_LOADING)
    }

    fn cuModuleLoad[2000]: (driver, module: Out<ModuleHandle>, path: Text) {
        module.fill(|| JitOptions::default().load(|limit| driver.load_module(&[&image::read(&path, &driver)?], limit)))
    }

    fn cuModuleLoadData[2000] | cuModuleLoadFatBinary[2000]: (driver, module: Out<ModuleHandle>, start: *const c_void) {
        // SAFETY: the caller passes null or a whole image.
        let load = |limit| driver.load_module(&unsafe { image::at(start, &driver) }?, limit);
        module.fill(|| JitOptions::default().load(load))
    }

    fn cuModuleLoadDataEx[2010]: (
        driver, module: Out<ModuleHandle>, start: *const c_void, count: u32, options: *const u32, values: *mut usize
    ) {
        // SAFETY: the caller passes null or a whole image.
        let images = || unsafe { image::at(start, &driver) };
        module.fill(|| {
            // SAFETY: the caller's arrays have `count` items.
            let jit = unsafe { JitOptions::new(count, options, values) }?;
            if jit.has_error_log() {
                jit.load(|limit| driver.load_module_for_log(&images()?, limit))
            } else {
                jit.load(|limit| driver.load_module(&images()?, limit))
            }
        })
    }

    fn cuModuleUnload[2000]: (driver, module: ModuleHandle) {
        driver.unload_module(module)
    }

    fn cuModuleGetFunction[2000]: (driver, function: Out<FunctionHandle>, module: ModuleHandle, name: Text) {
        function.fill(|| driver.module_function(module, name.name()?))
    }

    fn cuModuleGetFunctionCount[12040]: (driver, count: Out<u32>, module: ModuleHandle) {
        count.fill(|| driver.module_function_count(module))
    }

    fn cuModuleEnumerateFunctions[12040]: (driver, functions: *mut FunctionHandle, room: u32, module: ModuleHandle) {
        // SAFETY: the caller's array has that room, and the driver gives no more.
        unsafe { write_array(functions, &driver.module_functions(module, room)?) }
    }

    fn cuModuleGetGlobal_v2[3020]: (driver, address: Out<u64>, bytes: Out<u64>, module: ModuleHandle, name: Text) {
        offer_variable(address, bytes, || driver.module_variable(module, name.name()?))
    }

    fn cuLibraryLoadData[12000]: (
        driver, library: Out<LibraryHandle>, start: *const c_void,
        jit_options: *const u32, jit_values: *mut usize, jit_count: u32,
        options: *const u32, _values: *const usize, count: u32
    ) {
        // SAFETY: the caller's arrays have the lengths that it gives.
        let jit = unsafe {
            check_library_options(array(options, count as usize)?)?;
            JitOptions::new(jit_count, jit_options, jit_values)?
        };
        // SAFETY: the caller passes null or a whole image.
        library.fill(|| jit.load(|limit| driver.load_library(&unsafe { image::at(start, &driver) }?, limit)))
    }

    fn cuLibraryLoadFromFile[12000]: (
        driver, library: Out<LibraryHandle>, path: Text,
        jit_options: *const u32, jit_values: *mut usize, jit_count: u32,
        options: *const u32, _values: *const usize, count: u32
    ) {
        // SAFETY: the caller's arrays have the lengths that it gives.
        let jit = unsafe {
            check_library_options(array(options, count as usize)?)?;
            JitOptions::new(jit_count, jit_options, jit_values)?
        };
        library.fill(|| jit.load(|limit| driver.load_library(&[&image::read(&path, &driver)?], limit)))
    }

    fn cuLibraryUnload[12000]: (driver, library: LibraryHandle) {
        driver.unload_library(library)
    }

    fn cuLibraryGetKernel[12000]: (driver, kernel: Out<KernelHandle>, library: LibraryHandle, name: Text) {
        kernel.fill(|| driver.library_kernel(library, name.name()?))
    }

    fn cuLibraryGetKernelCount[12040]: (driver, count: Out<u32>, library: LibraryHandle) {
        count.fill(|| driver.library_kernel_count(library))
    }

    fn cuLibraryEnumerateKernels[12040]: (driver, kernels: *mut KernelHandle, room: u32, library: LibraryHandle) {
        // SAFETY: the caller's array has that room, and the driver gives no more.
        unsafe { write_array(kernels, &driver.library_kernels(library, room)?) }
    }

    fn cuLibraryGetModule[12000]: (driver, module: Out<ModuleHandle>, library: LibraryHandle) {
        module.fill(|| driver.library_module(library))
    }

    fn cuLibraryGetGlobal[12000]: (driver, address: Out<u64>, bytes: Out<u64>, library: LibraryHandle, name: Text) {
        offer_variable(address, bytes, || driver.module_variable(driver.library_module(library)?, name.name()?))
    }
}

fn check_library_options(options: &[u32]) -> Result<()> {
    if options.iter().all(|&option| option <= LAST_LIBRARY_OPTION) { Ok(()) } else { Err(Error::InvalidValue) }
}

/// Either result may be left out, but not both.
pub(super) fn offer_variable(
    address: Out<u64>,
    bytes: Out<u64>,
    find: impl FnOnce() -> Result<(u64, u64)>,
) -> Result<()> {
    address.require().or(bytes.require())?;
    let (start, len) = find()?;
    address.offer(start);
    bytes.offer(len);
    Ok(())
}
