//! The launches of CUDA 3 and earlier. Their `int`s are taken as unsigned, which puts negative ones out of range.

use cutover_core::driver::{FunctionHandle, ReferenceHandle, StreamHandle};

use super::Stream;
use crate::args::array;

api! {
    fn cuFuncSetBlockShape[2000]: (driver, function: FunctionHandle, x: u32, y: u32, z: u32) {
        driver.set_block_shape(function, [x, y, z])
    }

    fn cuFuncSetSharedSize[2000]: (driver, function: FunctionHandle, bytes: u32) {
        driver.set_shared_size(function, bytes)
    }

    fn cuParamSetSize[2000]: (driver, function: FunctionHandle, bytes: u32) {
        driver.set_argument_bytes(function, bytes)
    }

    fn cuParamSeti[2000]: (driver, function: FunctionHandle, offset: u32, value: u32) {
        driver.set_argument(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetf[2000]: (driver, function: FunctionHandle, offset: u32, value: f32) {
        driver.set_argument(function, offset, &value.to_le_bytes())
    }

    fn cuParamSetv[2000]: (driver, function: FunctionHandle, offset: u32, value: *const u8, bytes: u32) {
        // SAFETY: the caller's value has the size that it gives.
        driver.set_argument(function, offset, unsafe { array(value, bytes as usize) }?)
    }

    fn cuParamSetTexRef[2000]: (driver, function: FunctionHandle, unit: i32, reference: ReferenceHandle) {
        driver.pass_texture(function, unit, reference)
    }

    fn cuLaunch[2000]: (driver, function: FunctionHandle) {
        driver.launch_as_set(function, [1, 1], StreamHandle::LEGACY)
    }

    fn cuLaunchGrid[2000]: (driver, function: FunctionHandle, width: u32, height: u32) {
        driver.launch_as_set(function, [width, height], StreamHandle::LEGACY)
    }

    fn cuLaunchGridAsync[2000]: (driver, function: FunctionHandle, width: u32, height: u32, stream: Stream) {
        driver.launch_as_set(function, [width, height], driver.stream(stream))
    }
}
