//! What a node does. An operation is checked when it is made, as the same call on a stream would be.

use alloc::sync::Arc;
use alloc::vec;
use core::any::Any;

use super::GraphAllocation;
use super::attributes::Attributes;
use crate::driver::compile::LazyKernel;
use crate::driver::error::require;
use crate::driver::{
    Arguments, ContextHandle, Driver, EventHandle, Extent, Fill, FunctionHandle, GraphHandle, HostFunction,
    KernelHandle, Pageable, Place, PointerInfo, Result, Shape, Subject, ValueOperation,
};

/// Something of the caller's that the driver only keeps and hands back.
pub type Memo = Arc<dyn Any + Send + Sync>;

/// The work of a node.
#[derive(Clone)]
pub enum Operation {
    Empty,
    Kernel(KernelWork),
    Copy(CopyWork),
    Fill(FillWork),
    Values(ValuesWork),
    Host(HostFunction),
    /// Another graph. The node takes a copy, or with `moved` the graph itself.
    Child {
        graph: GraphHandle,
        moved: bool,
    },
    Record(EventHandle),
    Wait(EventHandle),
    Allocate(Arc<GraphAllocation>),
    Free(Arc<GraphAllocation>),
}

/// A launch.
#[derive(Clone)]
pub struct KernelWork {
    pub context: ContextHandle,
    pub function: FunctionHandle,
    pub kernel: KernelHandle,
    pub shape: Shape,
    /// Laid out as the kernel expects.
    pub arguments: Arc<[u8]>,
    pub(super) attributes: Attributes,
    lazy: Arc<LazyKernel>,
}

impl KernelWork {
    /// Where each parameter starts in the arguments.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        self.lazy.entry().parameters.iter().map(|parameter| parameter.offset as usize)
    }

    pub(super) fn name(&self) -> &str {
        &self.lazy.entry().name
    }
}

/// A copy. Pageable memory is read and written when it runs.
#[derive(Clone)]
pub struct CopyWork {
    pub context: ContextHandle,
    pub to: Place,
    pub from: Place,
    pub extent: Extent,
    /// Whether the target and the source are host memory.
    pub host_ends: [bool; 2],
    /// Whether they were in no allocation when the copy was described.
    pub(super) pageable_ends: [bool; 2],
    /// The devices that they are on.
    pub(super) devices: [Option<i32>; 2],
    /// The copy as the caller described it.
    pub description: Option<Memo>,
    pub(super) pageable: &'static dyn Pageable,
}

/// A fill.
#[derive(Clone)]
#[non_exhaustive]
pub struct FillWork {
    pub context: ContextHandle,
    pub to: Place,
    pub value: Fill,
    /// Elements in a row, and rows.
    pub size: (u64, u64),
    /// The device that the target is on.
    pub(super) device: Option<i32>,
}

/// A batch of stream memory operations.
#[derive(Clone)]
#[non_exhaustive]
pub struct ValuesWork {
    pub context: ContextHandle,
    pub batch: Arc<[ValueOperation]>,
}

impl Operation {
    /// The context that it runs in, if it matters which.
    pub fn context(&self) -> Option<ContextHandle> {
        match *self {
            Self::Kernel(KernelWork { context, .. })
            | Self::Copy(CopyWork { context, .. })
            | Self::Fill(FillWork { context, .. })
            | Self::Values(ValuesWork { context, .. }) => Some(context),
            _ => None,
        }
    }

    /// The address of what it allocates.
    pub fn allocated(&self) -> Option<u64> {
        if let Self::Allocate(allocation) = self { Some(allocation.address) } else { None }
    }

    pub(super) fn child(&self) -> Option<GraphHandle> {
        if let Self::Child { graph, .. } = *self { Some(graph) } else { None }
    }

    pub(super) fn is_same_kind(&self, other: &Self) -> bool {
        core::mem::discriminant(self) == core::mem::discriminant(other)
    }
}

/// The device that an allocation is on, unless it is host memory.
fn device_of(allocation: PointerInfo) -> Option<i32> {
    (!allocation.region.is_host()).then_some(allocation.device)
}

/// Each takes null for the current context.
impl Driver {
    /// A launch, with its arguments copied and its kernel compiled. A function brings its own context.
    pub fn kernel_operation(
        &self,
        context: ContextHandle,
        function: FunctionHandle,
        shape: Shape,
        arguments: Arguments<'_>,
    ) -> Result<Operation> {
        let mut state = self.lock();
        let context = match state.contexts.owner(|resources| resources.modules.has_function(function)) {
            Ok(owner) if context == ContextHandle::NULL => owner.handle,
            _ => state.contexts.or_current(context, self.thread())?.usable()?.handle,
        };
        drop(state);
        let function = self.make_ready(context, function, shape)?;
        let lazy = self.view(Subject::Function(function))?.lazy;
        let mut packed = vec![0; lazy.entry().parameter_bytes as usize];
        arguments.write(lazy.entry(), &mut packed)?;
        let (kernel, arguments) = (self.function_kernel(function)?, packed.into());
        Ok(Operation::Kernel(KernelWork {
            context,
            function,
            kernel,
            shape,
            arguments,
            attributes: Attributes::new(),
            lazy,
        }))
    }

    /// A copy of at least one byte.
    pub fn copy_operation(
        &self,
        context: ContextHandle,
        (to, from): (Place, Place),
        extent: Extent,
        pageable: &'static dyn Pageable,
        description: Option<Memo>,
    ) -> Result<Operation> {
        let state = &mut *self.lock();
        let context = state.contexts.or_current(context, self.thread())?.usable()?;
        require(!extent.is_empty())?;
        let ends = <[_; 2]>::from(state.allocations.locate_copy((to, from), extent, context)?);
        Ok(Operation::Copy(CopyWork {
            context: context.handle,
            to,
            from,
            extent,
            host_ends: ends.map(|end| end.is_none_or(|info| info.region.is_host())),
            pageable_ends: ends.map(|end| end.is_none()),
            devices: ends.map(|end| end.and_then(device_of)),
            description,
            pageable,
        }))
    }

    /// A fill of at least one element.
    pub fn fill_operation(
        &self,
        context: ContextHandle,
        to: Place,
        value: Fill,
        size: (u64, u64),
    ) -> Result<Operation> {
        let state = &mut *self.lock();
        let context = state.contexts.or_current(context, self.thread())?.usable()?;
        let extent = value.extent(size)?;
        require(!extent.is_empty())?;
        let device = device_of(state.allocations.locate_fill(to, value, extent, context)?);
        Ok(Operation::Fill(FillWork { context: context.handle, to, value, size, device }))
    }

    /// A batch of waits for values and writes of them.
    pub fn values_operation(&self, context: ContextHandle, batch: &[ValueOperation]) -> Result<Operation> {
        let state = &mut *self.lock();
        let context = state.contexts.or_current(context, self.thread())?.usable()?;
        ValueOperation::check_all(batch, &mut state.allocations, context)?;
        Ok(Operation::Values(ValuesWork { context: context.handle, batch: batch.into() }))
    }
}
