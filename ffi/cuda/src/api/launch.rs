//! Launching kernels.

use std::ptr;

use cutover_core::driver::{Arguments, Error, FunctionHandle, LaunchOptions, Result, Shape};

use super::{Call, Stream};
use crate::args::{In, array};
use crate::trace;

api! {
    fn cuLaunchKernel[4000] | cuLaunchKernel_ptsz[7000]: (
        driver, function: FunctionHandle,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, stream: Stream, values: Values, extra: Extra
    ) {
        let shape = Shape::new([grid_x, grid_y, grid_z], [block_x, block_y, block_z], dynamic_shared_bytes);
        driver.launch_with(function, shape, stream, &values, &extra)
    }

    fn cuLaunchCooperativeKernel[9000] | cuLaunchCooperativeKernel_ptsz[9000]: (
        driver, function: FunctionHandle,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, stream: Stream, values: Values
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { cooperative: true, ..Shape::new(grid, block, dynamic_shared_bytes) };
        driver.launch_with(function, shape, stream, &values, &Extra(ptr::null()))
    }

    fn cuLaunchKernelEx[11060] | cuLaunchKernelEx_ptsz[11060]: (
        driver, config: In<LaunchConfig>, function: FunctionHandle, values: Values, extra: Extra
    ) {
        let options = config.get()?.options(&driver)?;
        trace::note("kernel", || driver.function_name(function));
        with_arguments(&values, &extra, |arguments| driver.launch_with_options(function, &options, arguments))
    }
}

impl Call {
    fn launch_with(
        &self,
        function: FunctionHandle,
        shape: Shape,
        stream: Stream,
        values: &Values,
        extra: &Extra,
    ) -> Result<()> {
        trace::note("kernel", || self.function_name(function));
        with_arguments(values, extra, |arguments| self.launch(function, shape, self.stream(stream), arguments))
    }
}

/// Runs `action` on the arguments, which come in one way or the other.
pub(super) fn with_arguments<T>(
    values: &Values,
    extra: &Extra,
    action: impl FnOnce(Arguments<'_>) -> Result<T>,
) -> Result<T> {
    let read = |index, value: &mut [u8]| values.read(index, value);
    action(match (values.0.is_null(), extra.buffer()?) {
        (true, packed) => Arguments::Packed(packed.unwrap_or_default()),
        (false, None) => Arguments::Separate(&read),
        (false, Some(_)) => return Err(Error::InvalidValue),
    })
}

/// `kernelParams`: null, or for each of the kernel's parameters a pointer to its value.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct Values(pub *const *const u8);

impl Values {
    /// The array is not null, and the driver gives the index and size of one of the parameters.
    fn read(&self, index: usize, value: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's array has an item for each parameter.
        let source = unsafe { self.0.add(index).read() };
        if source.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: an item that is not null points to a value of its parameter's size.
        unsafe { ptr::copy_nonoverlapping(source, value.as_mut_ptr(), value.len()) };
        Ok(())
    }
}

/// `extra`: null, or pairs of a key and a value up to the key [`Extra::END`].
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct Extra(pub *const usize);

impl Extra {
    // `CU_LAUNCH_PARAM_*_AS_INT`.
    const END: usize = 0;
    const BUFFER_POINTER: usize = 1;
    const BUFFER_SIZE: usize = 2;

    /// The packed arguments, if the list has them.
    fn buffer(&self) -> Result<Option<&[u8]>> {
        let (mut start, mut len) = (None, None);
        let mut pair = self.0;
        // SAFETY: the caller's list goes on to `END`, the value of `BUFFER_SIZE` points to a
        // `size_t`, and the buffer has that size.
        unsafe {
            while let Some(&key) = pair.as_ref().filter(|&&key| key != Self::END) {
                match key {
                    Self::BUFFER_POINTER => start = Some(pair.add(1).read() as *const u8),
                    Self::BUFFER_SIZE => len = (pair.add(1).read() as *const usize).as_ref().copied(),
                    _ => return Err(Error::InvalidValue),
                }
                pair = pair.add(2);
            }
            match (start, len) {
                (Some(start), Some(len)) => array(start, len).map(Some),
                (None, None) => Ok(None),
                _ => Err(Error::InvalidValue),
            }
        }
    }
}

/// `CUlaunchConfig`.
#[derive(Debug)]
#[repr(C)]
pub(super) struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    stream: Stream,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

impl LaunchConfig {
    pub(super) fn options(&self, driver: &Call) -> Result<LaunchOptions> {
        let shape = Shape::new(self.grid, self.block, self.dynamic_shared_bytes);
        let mut options = LaunchOptions::new(shape, driver.stream(self.stream));
        // SAFETY: the caller's array has the length that it gives.
        for attribute in unsafe { array(self.attributes, self.attribute_count as usize) }? {
            options.set(attribute.id.try_into()?, &attribute.value)?;
        }
        Ok(options)
    }
}

/// `CUlaunchAttribute`. The value is a union.
#[repr(C)]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}
