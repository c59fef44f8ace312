//! What can be asked of, and set on, a function or kernel.

use std::ffi::c_char;

use cutover_core::driver::{Driver, Error, FunctionHandle, KernelHandle, LibraryHandle, ModuleHandle, Result, Subject};

use super::Device;
use super::context::check_bank_size;
use super::launch::LaunchConfig;
use crate::args::{In, Out};

// `CUfunctionLoadingState`.
const UNLOADED: u32 = 0;
const LOADED: u32 = 1;

/// `CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE`, the only flag. Caching does not change occupancy here.
const OCCUPANCY_FLAGS: u32 = 1;

/// `CUoccupancyB2DSize`: the dynamic shared memory that a block of some size needs.
type SharedBytesFor = Option<extern "C" fn(u32) -> u64>;

api! {
    fn cuKernelGetFunction[12000]: (driver, function: Out<FunctionHandle>, kernel: KernelHandle) {
        function.fill(|| driver.kernel_function(kernel))
    }

    fn cuKernelGetLibrary[12050]: (driver, library: Out<LibraryHandle>, kernel: KernelHandle) {
        library.fill(|| driver.kernel_library(kernel))
    }

    fn cuFuncGetModule[11000]: (driver, module: Out<ModuleHandle>, function: FunctionHandle) {
        module.fill(|| driver.function_module(function))
    }

    fn cuKernelGetName[12030]: (driver, name: Out<*const c_char>, kernel: KernelHandle) {
        name.fill(|| driver.kernel_name(kernel))
    }

    fn cuFuncGetName[12030]: (driver, name: Out<*const c_char>, function: FunctionHandle) {
        name.fill(|| driver.kernel_name(driver.function_kernel(function)?))
    }

    fn cuKernelGetParamInfo[12040]: (driver, kernel: KernelHandle, index: usize, offset: Out<u64>, bytes: Out<u64>) {
        parameter_info(&driver, kernel, index, offset, bytes)
    }

    fn cuFuncGetParamInfo[12040]: (driver, function: FunctionHandle, index: usize, offset: Out<u64>, bytes: Out<u64>) {
        parameter_info(&driver, driver.function_kernel(function)?, index, offset, bytes)
    }

    fn cuKernelGetParamCount[13020]: (driver, kernel: KernelHandle, count: Out<usize>) {
        count.fill(|| driver.kernel_parameter_count(kernel))
    }

    fn cuFuncGetParamCount[13020]: (driver, function: FunctionHandle, count: Out<usize>) {
        count.fill(|| driver.kernel_parameter_count(driver.function_kernel(function)?))
    }

    fn cuFuncLoad[12040]: (driver, function: FunctionHandle) {
        driver.load_function(function)
    }

    fn cuFuncIsLoaded[12040]: (driver, state: Out<u32>, function: FunctionHandle) {
        state.fill(|| Ok(if driver.is_function_loaded(function)? { LOADED } else { UNLOADED }))
    }

    fn cuFuncGetAttribute[2020]: (driver, value: Out<i32>, attribute: u32, function: FunctionHandle) {
        value.fill(|| driver.function_attribute(Subject::Function(function), attribute.try_into()?))
    }

    fn cuKernelGetAttribute[12000]: (driver, value: Out<i32>, attribute: u32, kernel: KernelHandle, device: Device) {
        value.fill(|| driver.function_attribute(Subject::Kernel(kernel, device), attribute.try_into()?))
    }

    fn cuFuncSetAttribute[9000]: (driver, function: FunctionHandle, attribute: u32, value: i32) {
        driver.set_function_attribute(Subject::Function(function), attribute.try_into()?, value)
    }

    fn cuKernelSetAttribute[12000]: (driver, attribute: u32, value: i32, kernel: KernelHandle, device: Device) {
        driver.set_function_attribute(Subject::Kernel(kernel, device), attribute.try_into()?, value)
    }

    fn cuFuncSetCacheConfig[3000]: (driver, function: FunctionHandle, preference: u32) {
        driver.hint_function_cache(Subject::Function(function), preference)
    }

    fn cuFuncSetSharedMemConfig[4020]: (driver, function: FunctionHandle, banks: u32) {
        driver.function_kernel(function).and_then(|_| check_bank_size(banks))
    }

    fn cuKernelSetCacheConfig[12000]: (driver, kernel: KernelHandle, preference: u32, device: Device) {
        driver.hint_function_cache(Subject::Kernel(kernel, device), preference)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor[6050]: (
        driver, blocks: Out<u32>, function: FunctionHandle, threads: u32, shared_bytes: u64
    ) {
        blocks.fill(|| driver.resident_blocks(function, threads, shared_bytes))
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags[7000]: (
        driver, blocks: Out<u32>, function: FunctionHandle, threads: u32, shared_bytes: u64, flags: u32
    ) {
        check_occupancy_flags(flags)?;
        blocks.fill(|| driver.resident_blocks(function, threads, shared_bytes))
    }

    fn cuOccupancyMaxPotentialBlockSize[6050]: (
        driver, blocks: Out<u32>, threads: Out<u32>, function: FunctionHandle,
        shared_bytes_for: SharedBytesFor, shared_bytes: u64, max_threads: u32
    ) {
        suggest_shape(&driver, (blocks, threads), function, shared_bytes_for, shared_bytes, max_threads)
    }

    fn cuOccupancyMaxPotentialBlockSizeWithFlags[7000]: (
        driver, blocks: Out<u32>, threads: Out<u32>, function: FunctionHandle,
        shared_bytes_for: SharedBytesFor, shared_bytes: u64, max_threads: u32, flags: u32
    ) {
        check_occupancy_flags(flags)?;
        suggest_shape(&driver, (blocks, threads), function, shared_bytes_for, shared_bytes, max_threads)
    }

    fn cuOccupancyAvailableDynamicSMemPerBlock[10020]: (
        driver, bytes: Out<u64>, function: FunctionHandle, blocks: u32, threads: u32
    ) {
        bytes.fill(|| driver.available_shared_bytes(function, blocks, threads))
    }

    fn cuOccupancyMaxPotentialClusterSize[11070]: (
        driver, blocks: Out<u32>, function: FunctionHandle, config: In<LaunchConfig>
    ) {
        blocks.fill(|| driver.largest_cluster(function, &config.get()?.options(&driver)?))
    }

    fn cuOccupancyMaxActiveClusters[11070]: (
        driver, clusters: Out<u32>, function: FunctionHandle, config: In<LaunchConfig>
    ) {
        clusters.fill(|| driver.resident_clusters(function, &config.get()?.options(&driver)?))
    }
}

fn parameter_info(
    driver: &Driver,
    kernel: KernelHandle,
    index: usize,
    offset: Out<u64>,
    bytes: Out<u64>,
) -> Result<()> {
    let (start, len) = driver.kernel_parameter(kernel, index)?;
    offset.set(start.into())?;
    bytes.offer(len.into());
    Ok(())
}

fn check_occupancy_flags(flags: u32) -> Result<()> {
    if flags & !OCCUPANCY_FLAGS == 0 { Ok(()) } else { Err(Error::InvalidValue) }
}

fn suggest_shape(
    driver: &Driver,
    (blocks, threads): (Out<u32>, Out<u32>),
    function: FunctionHandle,
    shared_bytes_for: SharedBytesFor,
    shared_bytes: u64,
    max_threads: u32,
) -> Result<()> {
    blocks.require().and(threads.require())?;
    let needs = |threads| shared_bytes_for.map_or(shared_bytes, |callback| callback(threads));
    let (grid, block) = driver.fullest_shape(function, max_threads, needs)?;
    blocks.set(grid).and(threads.set(block))
}
