//! Graphs for tests, and the structures that describe nodes.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use cutover_tests::{Buffer, Context, Module, Status, ok, synchronize};

use crate::support::*;

// `CUstreamCaptureMode`.
pub const GLOBAL: u32 = 0;
pub const THREAD_LOCAL: u32 = 1;
pub const RELAXED: u32 = 2;

// `CUgraphNodeType`.
pub const KERNEL: u32 = 0;
pub const MEMCPY: u32 = 1;
pub const MEMSET: u32 = 2;
pub const HOST: u32 = 3;
pub const GRAPH: u32 = 4;
pub const EMPTY: u32 = 5;
pub const WAIT_EVENT: u32 = 6;
pub const EVENT_RECORD: u32 = 7;
pub const BATCH_MEM_OP: u32 = 12;

/// A context with the kernels, a blocking stream and one word, which is 1.
pub struct Scene {
    pub context: Context,
    pub module: Module,
    pub stream: u64,
    pub value: Buffer,
}

impl Scene {
    pub fn new() -> Self {
        Self::on(0)
    }

    pub fn on(device: i32) -> Self {
        let context = Context::on(device);
        Self { context, module: Module::new(KERNELS), stream: new_stream(0), value: Buffer::from_slice(&[1u32]) }
    }

    /// Queues `value = value * factor + addend` in the scene's stream.
    pub fn step(&self, factor: u32, addend: u32) {
        multiply_add(self.module, self.stream, self.value, factor, addend);
    }

    /// The same, as the parameters of a node.
    pub fn kernel(&self, factor: u32, addend: u32) -> KernelParams {
        let values = [factor.into(), self.value.address, addend.into()];
        let values = values.map(|value: u64| ptr::from_ref(Box::leak(Box::new(value))));
        let function = self.module.function("multiply_add").0;
        KernelParams { function, grid: ONE, block: ONE, values: Box::leak(Box::new(values)), ..Default::default() }
    }

    /// The same, as a node.
    pub fn add_step(&self, graph: u64, after: &[u64], factor: u32, addend: u32) -> u64 {
        get!(u64, cuGraphAddKernelNode_v2(graph, after, after.len(), &self.kernel(factor, addend)))
    }

    /// The graph of what `work` gives the scene's stream.
    pub fn capture(&self, work: impl FnOnce()) -> u64 {
        ok!(cuStreamBeginCapture_v2(self.stream, GLOBAL));
        work();
        self.end_capture()
    }

    pub fn end_capture(&self) -> u64 {
        let mut graph = 0u64;
        ok!(cuStreamEndCapture(self.stream, &mut graph));
        graph
    }

    /// What a launch makes of the value 1.
    pub fn run(&self, exec: u64) -> u32 {
        ok!(cuMemsetD32_v2(self.value.address, 1, 1));
        ok!(cuGraphLaunch(exec, self.stream));
        self.read()
    }

    pub fn read(&self) -> u32 {
        assert_eq!(synchronize(), Status::SUCCESS);
        self.value.read()[0]
    }
}

pub fn new_stream(flags: u32) -> u64 {
    get!(u64, cuStreamCreate(flags))
}

pub fn new_event() -> u64 {
    get!(u64, cuEventCreate(0))
}

pub fn new_graph() -> u64 {
    get!(u64, cuGraphCreate(0))
}

pub fn add_empty(graph: u64, after: &[u64]) -> u64 {
    get!(u64, cuGraphAddEmptyNode(graph, after, after.len()))
}

pub fn instantiate(graph: u64) -> u64 {
    get!(u64, cuGraphInstantiateWithFlags(graph, 0))
}

/// Makes `stream` wait for what `other` has been given.
pub fn follow(stream: u64, other: u64) {
    let event = new_event();
    ok!(cuEventRecord(event, other));
    ok!(cuStreamWaitEvent(stream, event, 0));
    ok!(cuEventDestroy_v2(event));
}

/// What a query of a list of nodes gives: `list!(cuGraphGetNodes(graph))`.
macro_rules! list {
    ($name:ident($subject:expr)) => {{
        let mut count = 0usize;
        cutover_tests::ok!($name($subject, 0, &mut count));
        let mut nodes = vec![0u64; count];
        if count > 0 {
            cutover_tests::ok!($name($subject, nodes.as_mut_ptr(), &mut count));
        }
        nodes
    }};
}

/// What a successful call stores through its last argument: `query!(u32, cuGraphNodeGetType(node))`.
macro_rules! query {
    ($type:ty, $name:ident($($argument:expr),*)) => {{
        let mut value = <$type>::default();
        cutover_tests::ok!($name($($argument,)* &mut value));
        value
    }};
}

pub(super) use {list, query};

pub fn nodes(graph: u64) -> Vec<u64> {
    list!(cuGraphGetNodes(graph))
}

pub fn node_types(graph: u64) -> Vec<u32> {
    nodes(graph).into_iter().map(|node| query!(u32, cuGraphNodeGetType(node))).collect()
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`, which starts with the first version.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct KernelParams {
    pub function: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub values: *const [*const u64; 3],
    pub extra: u64,
    pub kernel: u64,
    pub context: u64,
}

impl KernelParams {
    /// The factor and the addend of `multiply_add`.
    pub fn operands(&self) -> [u32; 2] {
        // SAFETY: the parameters are those of that kernel, and their node is alive.
        [0, 2].map(|index| unsafe { (*self.values)[index].cast::<u32>().read() })
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct FillParams {
    pub address: u64,
    pub pitch: u64,
    pub value: u32,
    pub element_bytes: u32,
    pub width: u64,
    pub height: u64,
}

pub fn fill(buffer: Buffer, value: u32) -> FillParams {
    FillParams { address: buffer.address, pitch: 0, value, element_bytes: 4, width: buffer.bytes as u64 / 4, height: 1 }
}

/// One end of a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Side {
    pub origin: [u64; 3],
    pub level: u64,
    pub memory_type: u32,
    pub host: u64,
    pub device: u64,
    pub unused: [u64; 2],
    pub pitch: u64,
    pub slice_rows: u64,
}

pub fn on_host<T: ?Sized>(memory: *const T) -> Side {
    Side { memory_type: 1, host: memory.expose_provenance() as u64, ..Side::default() }
}

pub fn on_device(buffer: Buffer) -> Side {
    Side { memory_type: 2, device: buffer.address, ..Side::default() }
}

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct CopyParams {
    pub from: Side,
    pub to: Side,
    pub extent: [u64; 3],
}

pub fn copy_word(to: Side, from: Side) -> CopyParams {
    CopyParams { from, to, extent: [4, 1, 1] }
}

/// `CUDA_HOST_NODE_PARAMS` that add one to a counter.
pub fn count_in(counter: &AtomicU32) -> [u64; 2] {
    extern "C" fn count(counter: &AtomicU32) {
        counter.fetch_add(1, Ordering::SeqCst);
    }
    [count as *const () as u64, ptr::from_ref(counter).expose_provenance() as u64]
}

/// `CUstreamBatchMemOpParams` that write a word.
pub fn write_word(buffer: Buffer, value: u32) -> [u64; 6] {
    [2, buffer.address, value.into(), 0, 0, 0]
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
pub fn batch(context: &Context, operations: &[[u64; 6]]) -> [u64; 4] {
    [context.0, operations.len() as u64, operations.as_ptr().expose_provenance() as u64, 0]
}

/// `CUgraphNodeParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct NodeParams {
    pub kind: u32,
    pub reserved: [u32; 3],
    pub words: [u64; 30],
}

impl NodeParams {
    pub fn new<T: Copy>(kind: u32, member: T) -> Self {
        let mut params = Self { kind, ..Self::default() };
        assert!(size_of::<T>() <= size_of_val(&params.words));
        // SAFETY: the member fits.
        unsafe { params.words.as_mut_ptr().cast::<T>().write_unaligned(member) };
        params
    }
}

/// `CUgraphEdgeData` of the programmatic type, from the programmatic port.
pub const PROGRAMMATIC: u64 = 0x01_00_01;
