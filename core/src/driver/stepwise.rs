//! The launches of CUDA 3 and earlier, whose block shape, shared memory and arguments are set on the function first.

use alloc::vec::Vec;

use super::error::require;
use super::texture::as_argument;
use super::{Arguments, Driver, FunctionHandle, ReferenceHandle, Result, Shape, StreamHandle};
use crate::ptx::MAX_PARAMETER_BYTES;

/// What has been set for a function's next launches. No launch accepts the first block shape.
#[derive(Clone, Default)]
pub(super) struct Steps {
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    /// As far as they have been written. The rest are zero.
    arguments: Vec<u8>,
    argument_bytes: u32,
}

impl Driver {
    /// Sets the shape of a function's blocks.
    pub fn set_block_shape(&self, function: FunctionHandle, block: [u32; 3]) -> Result<()> {
        self.with_function(function, |function, target, _| {
            require(target.limits().allow_block(block)).map(|()| function.steps.block = block)
        })
    }

    /// Sets the dynamic shared memory of a function's blocks.
    pub fn set_shared_size(&self, function: FunctionHandle, bytes: u32) -> Result<()> {
        self.with_function(function, |function, target, _| {
            require(bytes <= target.limits().max_shared_bytes()).map(|()| function.steps.dynamic_shared_bytes = bytes)
        })
    }

    /// Sets how many bytes a function's arguments take.
    pub fn set_argument_bytes(&self, function: FunctionHandle, bytes: u32) -> Result<()> {
        require(bytes <= MAX_PARAMETER_BYTES)?;
        self.with_steps(function, |steps| {
            steps.argument_bytes = bytes;
            Ok(())
        })
        .map_err(as_argument)
    }

    /// Writes some of a function's arguments.
    pub fn set_argument(&self, function: FunctionHandle, offset: u32, value: &[u8]) -> Result<()> {
        let place = offset as usize..(offset as usize).saturating_add(value.len());
        require(place.end <= MAX_PARAMETER_BYTES as usize)?;
        self.with_steps(function, |Steps { arguments, .. }| {
            arguments.resize(arguments.len().max(place.end), 0);
            arguments[place].copy_from_slice(value);
            Ok(())
        })
        .map_err(as_argument)
    }

    /// Checks that a function can use a texture reference, which it then does with no further step.
    pub fn pass_texture(&self, function: FunctionHandle, unit: i32, reference: ReferenceHandle) -> Result<()> {
        self.require_module_texture(self.function_module(function).map_err(as_argument)?, unit, reference)
    }

    /// Queues a function with what has been set on it.
    pub fn launch_as_set(
        &self,
        function: FunctionHandle,
        [width, height]: [u32; 2],
        stream: StreamHandle,
    ) -> Result<()> {
        let Steps { block, dynamic_shared_bytes, mut arguments, argument_bytes } =
            self.with_steps(function, |steps| Ok(steps.clone())).map_err(as_argument)?;
        arguments.resize(argument_bytes as usize, 0);
        let shape = Shape::new([width, height, 1], block, dynamic_shared_bytes);
        self.launch(function, shape, stream, Arguments::Packed(&arguments))
    }

    fn with_steps<T>(&self, function: FunctionHandle, action: impl FnOnce(&mut Steps) -> Result<T>) -> Result<T> {
        self.with_function(function, |function, _, _| action(&mut function.steps))
    }
}
