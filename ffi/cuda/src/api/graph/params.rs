//! The structures that describe nodes, to and from the driver's operations.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, ptr};

use cutover_core::driver::graph::{FillWork, KernelWork, Operation, ValuesWork};
use cutover_core::driver::{
    ContextHandle, Driver, Error, EventHandle, Fill, FunctionHandle, GraphHandle, HostFunction, KernelHandle,
    NodeHandle, Place, Result, Shape,
};

use super::memory::AllocationParams;
use crate::api::callback::{HostParams, host_function};
use crate::api::launch::{Extra, Values, with_arguments};
use crate::api::transfer::{CallerMemory, Copy3D};
use crate::api::value::{BatchMemOpParams, operations};
use crate::args::{array, reserved};

// `CUgraphNodeType`.
const KERNEL: u32 = 0;
const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const HOST: u32 = 3;
const GRAPH: u32 = 4;
const EMPTY: u32 = 5;
const WAIT_EVENT: u32 = 6;
const EVENT_RECORD: u32 = 7;
const EXT_SEMAS_SIGNAL: u32 = 8;
const EXT_SEMAS_WAIT: u32 = 9;
const MEM_ALLOC: u32 = 10;
const MEM_FREE: u32 = 11;
const BATCH_MEM_OP: u32 = 12;
const CONDITIONAL: u32 = 13;

/// `CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE`, and the value that a query gives.
const OWNERSHIP_MOVE: u32 = 1;
const OWNERSHIP_INVALID: u32 = u32::MAX;

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct KernelParamsV1 {
    function: FunctionHandle,
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    values: Values,
    extra: Extra,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`. What it adds counts only if there is no function.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct KernelParams {
    pub v1: KernelParamsV1,
    kernel: KernelHandle,
    context: ContextHandle,
}

impl From<KernelParamsV1> for KernelParams {
    fn from(v1: KernelParamsV1) -> Self {
        Self { v1, kernel: KernelHandle::NULL, context: ContextHandle::NULL }
    }
}

impl KernelParams {
    pub fn operation(&self, driver: &Driver) -> Result<Operation> {
        let KernelParamsV1 { function, grid, block, dynamic_shared_bytes, values, extra } = self.v1;
        let (context, function) = match (function, self.kernel) {
            (FunctionHandle::NULL, KernelHandle::NULL) => return Err(Error::InvalidValue),
            (FunctionHandle::NULL, kernel) => (self.context, FunctionHandle(kernel.0)),
            _ => (ContextHandle::NULL, function),
        };
        let shape = Shape::new(grid, block, dynamic_shared_bytes);
        with_arguments(&values, &extra, |arguments| driver.kernel_operation(context, function, shape, arguments))
    }

    pub fn of(driver: &Driver, node: NodeHandle, work: &KernelWork) -> Result<Self> {
        let values = lend(driver, node, |lent| {
            let start = refill(&mut lent.arguments, work.arguments.iter().copied()).expose_provenance();
            Values(refill(&mut lent.values, work.offsets().map(|offset| start + offset)).cast())
        })?;
        let (Shape { grid, block, dynamic_shared_bytes, .. }, extra) = (work.shape, Extra(ptr::null()));
        let v1 = KernelParamsV1 { function: work.function, grid, block, dynamic_shared_bytes, values, extra };
        Ok(Self { v1, kernel: work.kernel, context: work.context })
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct FillParams {
    address: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: u64,
    height: u64,
}

impl FillParams {
    pub fn operation(&self, driver: &Driver, context: ContextHandle) -> Result<Operation> {
        let value = match self.element_bytes {
            1 => Fill::U8(self.value as u8),
            2 => Fill::U16(self.value as u16),
            4 => Fill::U32(self.value),
            _ => return Err(Error::InvalidValue),
        };
        let to = Place { pitch: self.pitch, ..Place::device(self.address) };
        driver.fill_operation(context, to, value, (self.width, self.height))
    }

    pub fn of(&FillWork { to, value, size: (width, height), .. }: &FillWork) -> Self {
        let (value, element_bytes) = value.pattern_and_width();
        Self { address: to.address, pitch: to.pitch, value, element_bytes: element_bytes.into(), width, height }
    }
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BatchParams {
    context: ContextHandle,
    count: u32,
    batch: *const BatchMemOpParams,
    flags: u32,
}

impl BatchParams {
    pub fn operation(&self, driver: &Driver) -> Result<Operation> {
        reserved(self.flags)?;
        // SAFETY: the caller's array has the length that it gives.
        driver.values_operation(self.context, &operations(unsafe { array(self.batch, self.count as usize) }?)?)
    }

    pub fn of(driver: &Driver, node: NodeHandle, work: &ValuesWork) -> Result<Self> {
        let batch = lend(driver, node, |lent| refill(&mut lent.batch, work.batch.iter().copied().map(Into::into)))?;
        Ok(Self { context: work.context, count: work.batch.len() as u32, batch, flags: 0 })
    }
}

pub fn copy(driver: &Driver, params: &Copy3D, context: ContextHandle) -> Result<Operation> {
    let (places, extent) = params.resolve(driver)?;
    driver.copy_operation(context, places, extent, &CallerMemory, Some(Arc::new(*params)))
}

pub fn host(params: &HostParams) -> Result<Operation> {
    host_function(params.function, params.data).map(Operation::Host)
}

pub fn host_params(function: &HostFunction) -> Result<HostParams> {
    <dyn Any>::downcast_ref(&**function).copied().ok_or(Error::InvalidValue)
}

pub fn child(graph: GraphHandle) -> Operation {
    Operation::Child { graph, moved: false }
}

/// The arrays that queries of a node point to. They are copies, and outlast new parameters, since
/// programs query once and then write into them and set them again and again.
#[derive(Default)]
struct Lent {
    arguments: Vec<u8>,
    values: Vec<usize>,
    batch: Vec<BatchMemOpParams>,
}

fn lend<T>(driver: &Driver, node: NodeHandle, write: impl FnOnce(&mut Lent) -> T) -> Result<T> {
    let memo = driver.node_memo(node, Arc::new(Mutex::new(Lent::default())))?;
    let lent = memo.downcast_ref::<Mutex<Lent>>().ok_or(Error::InvalidValue)?;
    Ok(write(&mut lent.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Replaces an array's items, which moves it only if it grows, and gives it as C takes it.
fn refill<T>(array: &mut Vec<T>, items: impl Iterator<Item = T>) -> *const T {
    array.clear();
    array.extend(items);
    if array.is_empty() { ptr::null() } else { array.as_mut_ptr() }
}

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct CopyMember {
    reserved: [u32; 2],
    context: ContextHandle,
    copy: Copy3D,
}

/// `CUDA_MEMSET_NODE_PARAMS_v2`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct FillMember {
    fill: FillParams,
    context: ContextHandle,
}

/// `CUDA_CHILD_GRAPH_NODE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct ChildMember {
    graph: GraphHandle,
    ownership: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
union Member {
    words: [u64; 29],
    kernel: KernelParams,
    copy: CopyMember,
    fill: FillMember,
    host: HostParams,
    child: ChildMember,
    event: EventHandle,
    batch: BatchParams,
    allocation: AllocationParams,
    freed: u64,
}

/// Only the kind of node tells which member holds anything.
impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// `CUgraphNodeParams`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct NodeParams {
    kind: u32,
    reserved: [u32; 3],
    member: Member,
    reserved_last: u64,
}

impl NodeParams {
    pub fn operation(&self, driver: &Driver) -> Result<Operation> {
        self.reserved.into_iter().try_for_each(reserved).and(reserved(self.reserved_last))?;
        // SAFETY: the caller has filled in the member that the kind names.
        unsafe {
            match (self.kind, &self.member) {
                (KERNEL, Member { kernel }) => kernel.operation(driver),
                (MEMCPY, Member { copy: member }) if member.reserved == [0; 2] => {
                    copy(driver, &member.copy, member.context)
                }
                (MEMSET, Member { fill: FillMember { fill, context } }) => fill.operation(driver, *context),
                (HOST, Member { host: params }) => host(params),
                (GRAPH, &Member { child: ChildMember { graph, ownership } }) if ownership <= OWNERSHIP_MOVE => {
                    Ok(Operation::Child { graph, moved: ownership == OWNERSHIP_MOVE })
                }
                (EMPTY, _) => Ok(Operation::Empty),
                (WAIT_EVENT, &Member { event }) => Ok(Operation::Wait(event)),
                (EVENT_RECORD, &Member { event }) => Ok(Operation::Record(event)),
                (BATCH_MEM_OP, Member { batch }) => batch.operation(driver),
                (MEM_ALLOC, Member { allocation }) => allocation.operation(driver),
                (MEM_FREE, &Member { freed }) => driver.free_operation(freed),
                (EXT_SEMAS_SIGNAL | EXT_SEMAS_WAIT, _) => Err(Error::NotSupported("an external semaphore node")),
                (CONDITIONAL, _) => Err(Error::NotSupported("a conditional node")),
                _ => Err(Error::InvalidValue),
            }
        }
    }

    /// The parameters of an allocation, with the address that it got.
    pub fn with_address(mut self, address: u64) -> Self {
        self.member.allocation.address = address;
        self
    }

    pub fn of(driver: &Driver, node: NodeHandle) -> Result<Self> {
        let (operation, mut member) = (driver.node_operation(node)?, Member { words: [0; 29] });
        match &operation {
            Operation::Empty => {}
            Operation::Kernel(work) => member.kernel = KernelParams::of(driver, node, work)?,
            Operation::Copy(work) => {
                member.copy = CopyMember { reserved: [0; 2], context: work.context, copy: Copy3D::of(work) };
            }
            Operation::Fill(work) => member.fill = FillMember { fill: FillParams::of(work), context: work.context },
            Operation::Values(work) => member.batch = BatchParams::of(driver, node, work)?,
            Operation::Host(function) => member.host = host_params(function)?,
            &Operation::Child { graph, .. } => member.child = ChildMember { graph, ownership: OWNERSHIP_INVALID },
            &Operation::Record(event) | &Operation::Wait(event) => member.event = event,
            Operation::Allocate(allocation) => member.allocation = AllocationParams::of(allocation),
            Operation::Free(allocation) => member.freed = allocation.address,
        }
        Ok(Self { kind: node_type(&operation), reserved: [0; 3], member, reserved_last: 0 })
    }
}

pub fn node_type(operation: &Operation) -> u32 {
    match operation {
        Operation::Empty => EMPTY,
        Operation::Kernel(_) => KERNEL,
        Operation::Copy(_) => MEMCPY,
        Operation::Fill(_) => MEMSET,
        Operation::Values(_) => BATCH_MEM_OP,
        Operation::Host(_) => HOST,
        Operation::Child { .. } => GRAPH,
        Operation::Record(_) => EVENT_RECORD,
        Operation::Wait(_) => WAIT_EVENT,
        Operation::Allocate(_) => MEM_ALLOC,
        Operation::Free(_) => MEM_FREE,
    }
}
