//! Launching a kernel.
//!
//! Once a function has run with some block shape, launching it so again takes the lock once and
//! allocates only its parameters.

use alloc::sync::Arc;
use alloc::vec;

use hashbrown::HashSet;

use super::attributes::{MAX_GRID, is_within};
use super::backlog::Delay;
use super::compile::LazyKernel;
use super::context::Context;
use super::device::Device;
use super::error::require;
use super::function::{Ready, SharedMemoryMode, View};
use super::library::Libraries;
use super::order::{Stream, StreamKey};
use super::owned::Block;
use super::usage::{Laps, Usage};
use super::{ContextHandle, Driver, Error, FunctionHandle, KernelHandle, Result, StreamHandle, Subject};
use crate::backend::{Command, Launch, Limits, MemoryKind};
use crate::heap;
use crate::ptx::{Entry, Hidden};

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// Whether all the blocks are alive at once, so that the grid can synchronise.
    pub cooperative: bool,
    pub shared_memory: SharedMemoryMode,
}

impl Shape {
    /// That of an ordinary launch.
    pub fn new(grid: [u32; 3], block: [u32; 3], dynamic_shared_bytes: u32) -> Self {
        Self { grid, block, dynamic_shared_bytes, cooperative: false, shared_memory: SharedMemoryMode::Default }
    }

    /// What a function must have been made ready for.
    fn block_key(&self, device: &Device) -> [u32; 3] {
        if device.properties.runs_any_block { [0; 3] } else { self.block }
    }

    fn check(&self, kernel: &LazyKernel, limits: Limits) -> Result<()> {
        require(
            is_within(self.grid, MAX_GRID)
                && limits.allow_block(self.block)
                && self.block.iter().product::<u32>() <= kernel.max_threads(limits)
                && kernel.entry().required_block.is_none_or(|required| required == self.block),
        )
    }
}

/// Writes the value of the parameter with some index.
type ReadArgument<'a> = &'a dyn Fn(usize, &mut [u8]) -> Result<()>;

/// A kernel's arguments.
#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    /// One by one. The function runs under the driver's lock, so it must not call the driver.
    Separate(ReadArgument<'a>),
    /// Laid out as the kernel expects. Padding may follow.
    Packed(&'a [u8]),
}

impl Arguments<'_> {
    pub(super) fn write(self, entry: &Entry, space: &mut [u8]) -> Result<()> {
        match self {
            Self::Separate(read) => entry.parameters.iter().enumerate().try_for_each(|(index, parameter)| {
                read(index, &mut space[parameter.offset as usize..][..parameter.bytes as usize])
            }),
            Self::Packed(packed) => {
                let packed = packed.get(..entry.parameter_bytes as usize).ok_or(Error::InvalidValue)?;
                space[..packed.len()].copy_from_slice(packed);
                Ok(())
            }
        }
    }
}

/// The address of one of a context's blocks, which is made for the first kernel that needs it.
fn lend(slot: &mut Option<Block>, device: &Arc<Device>, bytes: u64) -> Result<u64> {
    let block = slot.take().map_or_else(|| Block::new(device, bytes, MemoryKind::Device), Ok)?;
    Ok(slot.insert(block).address)
}

enum Attempt {
    Queued(Delay),
    /// The function has yet to be made ready in this context.
    NotReady(ContextHandle),
    /// The stream, which is in this context, is capturing.
    Capturing(ContextHandle),
}

/// A launch that has been checked, with all its arguments.
pub(super) struct Prepared {
    launch: Launch,
    may_print: bool,
    usage: Arc<Usage>,
}

impl Prepared {
    pub fn submit(self, stream: &mut Stream) -> Result<()> {
        let start = Laps::start(&stream.queue);
        stream.queue.submit(Command::Launch(self.launch))?;
        stream.launches += 1;
        self.usage.count_launch();
        if let Some(start) = start {
            stream.laps.finish(&stream.queue, start, self.usage);
        }
        stream.may_fault = true;
        stream.may_print |= self.may_print;
        Ok(())
    }
}

impl Driver {
    /// Queues a kernel. `function` is one of the stream's context, or any library's kernel.
    pub fn launch(
        &self,
        function: FunctionHandle,
        shape: Shape,
        stream: StreamHandle,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        if shape.cooperative {
            self.check_cooperative(function, shape)?;
        }
        let delay = loop {
            match self.try_launch(function, shape, stream, arguments)? {
                Attempt::Queued(delay) => break delay,
                Attempt::NotReady(context) => _ = self.make_ready(context, function, shape)?,
                Attempt::Capturing(context) => {
                    return self.capture(stream, self.kernel_operation(context, function, shape, arguments)?);
                }
            }
        };
        delay.serve();
        Ok(())
    }

    pub(super) fn check_cooperative(&self, function: FunctionHandle, shape: Shape) -> Result<()> {
        let View { lazy, target, .. } = self.view(Subject::Function(function))?;
        if !target.device.properties.cooperative {
            return Err(Error::NotSupported("a cooperative launch"));
        }
        shape.check(&lazy, target.limits())?;
        let resident = self.resident_blocks_of(function, shape)?;
        require(resident > 0)?;
        let most = u64::from(resident) * u64::from(target.device.properties.processors);
        if shape.grid.map(u64::from).iter().product::<u64>() > most {
            return Err(Error::CooperativeLaunchTooLarge);
        }
        Ok(())
    }

    fn try_launch(
        &self,
        handle: FunctionHandle,
        shape: Shape,
        stream: StreamHandle,
        arguments: Arguments<'_>,
    ) -> Result<Attempt> {
        let state = &mut *self.lock();
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        if context.resources.streams.captures.contains(key) {
            return Ok(Attempt::Capturing(context.handle));
        }
        let Some(prepared) = self.prepare_launch(context, key, &mut state.libraries, handle, shape, arguments)? else {
            return Ok(Attempt::NotReady(context.handle));
        };
        let stream = self.enter(context, key)?;
        let delay = stream.charge(1, 0)?;
        prepared.submit(stream).map(|()| Attempt::Queued(delay))
    }

    /// Prepares a launch for one of a context's streams, unless the function has yet to be made ready.
    pub(super) fn prepare_launch(
        &self,
        context: &mut Context,
        key: StreamKey,
        libraries: &mut Libraries,
        handle: FunctionHandle,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<Option<Prepared>> {
        let (resources, block_key) = (&mut context.resources, shape.block_key(&context.device));
        let Some(function) = resources.modules.function(handle) else { return Ok(None) };
        let Some(Ready { compiled, .. }) = (function.ready.as_ref())
            .filter(|ready| ready.stack_bytes == resources.limits.stack_bytes && ready.blocks.contains(&block_key))
        else {
            return Ok(None);
        };

        shape.check(&function.lazy, context.device.properties.limits)?;
        let Shape { grid, block, dynamic_shared_bytes, cooperative, shared_memory } = shape;
        if dynamic_shared_bytes > 0 {
            let settings = function.settings(libraries, context.device.index)?;
            require(dynamic_shared_bytes <= settings.dynamic_shared_limit(compiled, shared_memory))?;
        }

        let mut params = vec![0; compiled.frame.param_bytes()];
        arguments.write(function.lazy.entry(), &mut params)?;
        resources.launches += 1;
        let slots = params.get_mut(compiled.frame.hidden_offset as usize..).unwrap_or_default().as_chunks_mut().0;
        for (slot, hidden) in slots.iter_mut().zip(&compiled.frame.hidden) {
            *slot = u64::to_le_bytes(match *hidden {
                Hidden::Global(global) => resources.textures.references.resolve(function.addresses[global])?,
                Hidden::GridBarrier if cooperative => {
                    resources.streams.get(key, &context.device, &self.handles)?.grid_barrier(&context.device)?
                }
                Hidden::GridBarrier => 0,
                Hidden::Messages => resources.output.lend(&context.device, &mut resources.limits.messages)?,
                Hidden::MessageBytes => resources.limits.messages.bytes(),
                Hidden::Heap => {
                    let bytes = heap::block_bytes(resources.limits.heap.bytes());
                    let address = lend(&mut resources.heap, &context.device, bytes)?;
                    resources.limits.heap.settle();
                    let room = resources.limits.heap.bytes();
                    context.device.backend.checker().inspect(|checker| checker.holds_heap(address, room));
                    address
                }
                Hidden::HeapGranules if context.device.backend.checker().is_some() => heap::CHECKED,
                Hidden::HeapGranules => heap::granules(resources.limits.heap.bytes()),
                Hidden::Versions => lend(&mut resources.versions, &context.device, Hidden::VERSION_BYTES)?,
                Hidden::LaunchNumber => resources.launches,
            });
        }

        let launch = Launch { code: compiled.code.id, grid, block, dynamic_shared_bytes, cooperative, params };
        let may_print = compiled.frame.hidden.contains(&Hidden::Messages);
        Ok(Some(Prepared { launch, may_print, usage: function.lazy.usage.clone() }))
    }

    /// Does what is slow and needed once, outside the lock. Gives the function that `handle` is there.
    #[cold]
    pub(super) fn make_ready(
        &self,
        context: ContextHandle,
        handle: FunctionHandle,
        shape: Shape,
    ) -> Result<FunctionHandle> {
        let is_local = self.lock().contexts.get(context)?.resources.modules.has_function(handle);
        let function = if is_local { handle } else { self.function_in(context, KernelHandle(handle.0))? };
        let View { lazy, target, .. } = self.view(Subject::Function(function))?;
        shape.check(&lazy, target.limits())?;
        let compiled = lazy.compiled(&target, &*self.host)?;
        if shape.block.iter().product::<u32>() > compiled.limits.block_threads {
            return Err(Error::OutOfResources);
        }
        let specialised = lazy.usage.compiling(&*self.host, || compiled.code.specialise(shape.block));
        lazy.log_failure(&specialised, &*self.host);
        specialised?;

        self.with_function(function, |function, _, _| {
            let earlier = function.ready.take().filter(|ready| Arc::ptr_eq(&ready.compiled, &compiled));
            let mut blocks = earlier.map_or_else(HashSet::new, |ready| ready.blocks);
            blocks.insert(shape.block_key(&target.device));
            function.ready = Some(Ready { compiled, stack_bytes: target.stack_bytes, blocks });
            Ok(function.handle)
        })
    }
}
