//! Launching kernels.

use std::ptr;

use cutover_core::driver::{Arguments, Error, FunctionHandle, Result, Shape};

use super::{Call, Stream};
use crate::args::{In, array};
use crate::trace;

api! {
    fn cuLaunchKernel[4000] | cuLaunchKernel_ptsz[7000]: (
        driver, function: FunctionHandle,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, stream: Stream, values: Values, extra: Extra
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { grid, block, dynamic_shared_bytes, cooperative: false };
        driver.launch_with(function, shape, stream, &values, &extra)
    }

    fn cuLaunchCooperativeKernel[9000] | cuLaunchCooperativeKernel_ptsz[9000]: (
        driver, function: FunctionHandle,
        grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, stream: Stream, values: Values
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { grid, block, dynamic_shared_bytes, cooperative: true };
        driver.launch_with(function, shape, stream, &values, &Extra(ptr::null()))
    }

    fn cuLaunchKernelEx[11060] | cuLaunchKernelEx_ptsz[11060]: (
        driver, config: In<LaunchConfig>, function: FunctionHandle, values: Values, extra: Extra
    ) {
        let &LaunchConfig { grid, block, dynamic_shared_bytes, stream, attributes, attribute_count } = config.get()?;
        // SAFETY: the caller's array has the length that it gives.
        let attributes = unsafe { array(attributes, attribute_count as usize) }?;
        attributes.iter().try_for_each(LaunchAttribute::check)?;
        let cooperative = attributes.iter().any(LaunchAttribute::asks_to_cooperate);
        driver.launch_with(function, Shape { grid, block, dynamic_shared_bytes, cooperative }, stream, &values, &extra)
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
        let read = |index, value: &mut [u8]| values.read(index, value);
        let arguments = match (values.0.is_null(), extra.buffer()?) {
            (true, packed) => Arguments::Packed(packed.unwrap_or_default()),
            (false, None) => Arguments::Separate(&read),
            (false, Some(_)) => return Err(Error::InvalidValue),
        };
        self.launch(function, shape, self.stream(stream), arguments)
    }
}

/// `kernelParams`: null, or for each of the kernel's parameters a pointer to its value.
#[derive(Debug)]
#[repr(transparent)]
struct Values(*const *const u8);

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
#[derive(Debug)]
#[repr(transparent)]
struct Extra(*const usize);

impl Extra {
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
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    stream: Stream,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`. The value is a union, of which only the members made of `int`s are read.
#[repr(C)]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

const _: () = assert!(size_of::<LaunchConfig>() == 56 && size_of::<LaunchAttribute>() == 72);

impl LaunchAttribute {
    // The values of `CUlaunchAttributeID` that ask for more than a hint.
    const COOPERATIVE: u32 = 2;
    const CLUSTER_DIMENSION: u32 = 4;
    const PROGRAMMATIC_EVENT: u32 = 7;
    const LAUNCH_COMPLETION_EVENT: u32 = 12;
    const DEVICE_UPDATABLE_KERNEL_NODE: u32 = 13;
    const LAST: u32 = 18;

    fn asks_to_cooperate(&self) -> bool {
        self.id == Self::COOPERATIVE && self.value[0] != 0
    }

    /// Refuses an attribute that the launch would not honour.
    fn check(&self) -> Result<()> {
        match self.id {
            Self::CLUSTER_DIMENSION if self.value[..3].iter().any(|&blocks| blocks > 1) => {
                Err(Error::NotSupported("a cluster of several blocks"))
            }
            Self::PROGRAMMATIC_EVENT | Self::LAUNCH_COMPLETION_EVENT => {
                Err(Error::NotSupported("an event as a launch attribute"))
            }
            Self::DEVICE_UPDATABLE_KERNEL_NODE if self.value[0] != 0 => Err(Error::InvalidValue),
            ..=Self::LAST => Ok(()),
            _ => Err(Error::InvalidValue),
        }
    }
}
