//! A runtime over the interpreter. A missing wait shows, since work runs only when an event needs it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{ptr, thread};

use cutover_core::backend::{
    Access, Backend, BackendError, CodeId, Command, Launch, Limits, MemoryKind, Properties, VendorError,
};
use cutover_core::ir::{self, simt};
use cutover_gpu::{Dispatch, Pitched, Result, Runtime};
use cutover_interp::Interpreter;
use cutover_test_host::YieldingHost;

pub const MEMORY_BYTES: u64 = 64 << 20;
pub const LIMITS: Limits = Limits { block_threads: 512, shared_bytes: 32 << 10, local_bytes: 64 << 10 };
/// What its functions allow, which is less than the device does.
pub const FUNCTION_THREADS: u32 = 256;
pub const RESIDENT_BLOCKS: u32 = 2;

pub fn vendor_error(code: u32) -> VendorError {
    VendorError { code, message: format!("mockCall failed with {code}") }
}

pub enum Op {
    Run(Box<dyn FnOnce() + Send>),
    Record(usize),
    Hold(usize),
}

/// What a test can see and set.
#[derive(Default)]
pub struct Machine {
    /// What the next call of each name returns.
    pub errors: HashMap<&'static str, BackendError>,
    /// Whether the streams that are not urgent stand still, as behind a kernel that waits for the host.
    pub is_stuck: bool,
    pub is_checked_for_leaks: bool,
    pub drops_launches: bool,
    pub remote_allocations: Arc<AtomicUsize>,
    /// What the last launch was told.
    pub reached_remote_memory: bool,
    /// How long each copy, fill and launch takes.
    pub step_ns: u64,
    pub calls: HashMap<&'static str, usize>,
    pub allocations: BTreeMap<u64, u64>,
    /// Streams, events, modules, functions and the runtime itself.
    pub handles: usize,
    pub longest_queue: usize,
    pub streams: Vec<(bool, VecDeque<Op>)>,
    /// Each event's stream, and when it was reached.
    events: Vec<(usize, Option<u64>)>,
    now_ns: u64,
}

impl Machine {
    pub fn count(&self, call: &str) -> usize {
        self.calls.get(call).copied().unwrap_or(0)
    }

    /// Runs the least work that reaches an event, and returns whether that could be done.
    fn reach(&mut self, event: usize) -> bool {
        let stream = self.events[event].0;
        while self.events[event].1.is_none() {
            let (is_urgent, queue) = &self.streams[stream];
            let awaited = if let Some(&Op::Hold(earlier)) = queue.front() { Some(earlier) } else { None };
            if self.is_stuck && !is_urgent || awaited.is_some_and(|earlier| !self.reach(earlier)) {
                return false;
            }
            match self.streams[stream].1.pop_front().unwrap() {
                Op::Run(work) => {
                    work();
                    self.now_ns += self.step_ns;
                }
                Op::Record(event) => self.events[event].1 = Some(self.now_ns),
                Op::Hold(_) => {}
            }
        }
        true
    }

    fn is_idle(&self) -> bool {
        self.streams.iter().all(|(_, queue)| queue.is_empty())
    }

    fn assert_allocated(&self, start: u64, bytes: u64) {
        let (base, size) = self.allocations.range(..=start).next_back().expect("pageable memory reached the runtime");
        assert!(bytes > 0 && start + bytes <= base + size, "a range leaves its allocation");
    }
}

#[derive(Clone, Default)]
pub struct Remote(Arc<Mutex<Machine>>);

impl Remote {
    pub fn get(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn handle<T>(&self, value: T) -> Handle<T> {
        self.get().handles += 1;
        Handle { value, remote: self.clone(), event: None }
    }
}

pub struct Handle<T> {
    value: T,
    remote: Remote,
    event: Option<usize>,
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        let mut machine = self.remote.get();
        machine.handles -= 1;
        let uses = |op: &Op| matches!(*op, Op::Record(event) | Op::Hold(event) if Some(event) == self.event);
        let is_in_use = machine.streams.iter().any(|(_, queue)| queue.iter().any(uses));
        assert!(!is_in_use || thread::panicking(), "an event was dropped while queued work uses it");
    }
}

pub struct Mock {
    interpreter: Handle<Arc<Interpreter>>,
    remote: Remote,
}

impl Mock {
    pub fn new(remote: &Remote) -> Self {
        // SAFETY: the tests make no reference into an allocation that queued work uses.
        let interpreter = Arc::new(unsafe { Interpreter::hosted(Arc::new(YieldingHost), MEMORY_BYTES) });
        Self { interpreter: remote.handle(interpreter), remote: remote.clone() }
    }

    fn call(&self, name: &'static str) -> Result<MutexGuard<'_, Machine>> {
        let mut machine = self.remote.get();
        *machine.calls.entry(name).or_default() += 1;
        machine.errors.remove(name).map_or(Ok(machine), Err)
    }

    fn queue(&self, name: &'static str, stream: &Handle<usize>, ranges: &[(u64, u64)], op: Op) -> Result<()> {
        let mut machine = self.call(name)?;
        ranges.iter().for_each(|&(start, bytes)| machine.assert_allocated(start, bytes));
        machine.streams[stream.value].1.push_back(op);
        machine.longest_queue = machine.longest_queue.max(machine.streams[stream.value].1.len());
        Ok(())
    }

    fn queue_rows(&self, name: &'static str, stream: &Handle<usize>, ends: [Pitched; 2], size: [u64; 2]) -> Result<()> {
        let [width, height] = size;
        assert!(ends.iter().all(|end| end.pitch >= width));
        let [targets, sources] = ends.map(|end| (0..height).map(|row| end.start + row * end.pitch).collect::<Vec<_>>());
        let near = |&to: &u64| {
            sources.get(sources.partition_point(|&from| from + width <= to)).is_some_and(|&from| from < to + width)
        };
        assert!(!targets.iter().any(near), "the ends of a copy overlap");
        let work = move || {
            for (&to, &from) in targets.iter().zip(&sources) {
                // SAFETY: both rows are in allocations, which are not freed while work is queued.
                unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, width as usize) };
            }
        };
        self.queue(
            name,
            stream,
            &ends.map(|end| (end.start, (height - 1) * end.pitch + width)),
            Op::Run(Box::new(work)),
        )
    }

    fn queue_bytes(
        &self,
        name: &'static str,
        stream: &Handle<usize>,
        to: u64,
        pattern: &[u8],
        count: u64,
    ) -> Result<()> {
        assert!(to.is_multiple_of(pattern.len() as u64), "a pattern is misaligned");
        let bytes = pattern.repeat(count as usize);
        let range = (to, bytes.len() as u64);
        // SAFETY: the range is in an allocation, which is not freed while work is queued.
        let work = move || unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to as *mut u8, bytes.len()) };
        self.queue(name, stream, &[range], Op::Run(Box::new(work)))
    }
}

// SAFETY: the interpreter is hosted, so all its memory is the host's.
unsafe impl Runtime for Mock {
    type Stream = Handle<usize>;
    type Event = Handle<usize>;
    type Module = Handle<ir::Kernel>;
    type Function = Handle<(CodeId, u32)>;

    fn properties(&self) -> Properties {
        let (name, memory_bytes) = ("Mock GPU".into(), MEMORY_BYTES);
        let has_all = Properties { cooperative: true, registered_memory: true, ..Properties::default() };
        Properties { name, memory_bytes, processors: 3, limits: LIMITS, ..has_all }
    }

    fn hardware(&self) -> simt::Hardware {
        simt::Hardware { exits_leave_barriers: false }
    }

    fn is_checked_for_leaks(&self) -> bool {
        self.remote.get().is_checked_for_leaks
    }

    fn remote_allocations(&self) -> Arc<AtomicUsize> {
        self.remote.get().remote_allocations.clone()
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        let mut machine = self.call("allocate")?;
        let address = self.interpreter.value.allocate(bytes, kind)?;
        // SAFETY: the allocation is new.
        unsafe { (address as *mut u8).write_bytes(0xa5, bytes as usize) };
        machine.allocations.insert(address, bytes);
        Ok(address)
    }

    fn free(&self, address: u64, _: MemoryKind) {
        let mut machine = self.call("free").unwrap();
        if !machine.is_idle() {
            *machine.calls.entry("free on a busy device").or_default() += 1;
        }
        machine.allocations.remove(&address).unwrap();
        self.interpreter.value.free(address);
    }

    fn register(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        self.call("register")?.allocations.insert(address, bytes);
        self.interpreter.value.register(address, bytes, access)
    }

    fn unregister(&self, address: u64) {
        self.remote.get().allocations.remove(&address).unwrap();
        self.interpreter.value.unregister(address);
    }

    fn create_stream(&self, urgent: bool) -> Result<Self::Stream> {
        let number = self.call("create_stream").map(|mut machine| {
            machine.streams.push((urgent, VecDeque::new()));
            machine.streams.len() - 1
        });
        Ok(self.remote.handle(number?))
    }

    fn copy(&self, stream: &Self::Stream, to: u64, from: u64, bytes: u64) -> Result<()> {
        self.queue_rows("copy", stream, [to, from].map(|start| Pitched { start, pitch: bytes }), [bytes, 1])
    }

    fn copy_rows(&self, stream: &Self::Stream, to: Pitched, from: Pitched, width: u64, height: u64) -> Result<()> {
        assert!(height > 1);
        self.queue_rows("copy_rows", stream, [to, from], [width, height])
    }

    fn fill(&self, stream: &Self::Stream, to: u64, pattern: &[u8], count: u64) -> Result<()> {
        self.queue_bytes("fill", stream, to, pattern, count)
    }

    fn store(&self, stream: &Self::Stream, to: u64, word: &[u8]) -> Result<()> {
        self.queue_bytes("store", stream, to, word, 1)
    }

    fn launch(&self, stream: &Self::Stream, function: &Self::Function, dispatch: Dispatch<'_>) -> Result<()> {
        self.remote.get().reached_remote_memory = dispatch.reaches_remote_memory;
        let Dispatch { grid, block, shared_bytes, cooperative, params, pin_params, .. } = dispatch;
        assert!(shared_bytes <= LIMITS.shared_bytes && block.iter().product::<u32>() <= FUNCTION_THREADS);
        let (pinned, bytes, (code, static_bytes)) = (pin_params()?, params.len(), function.value);
        if self.remote.get().drops_launches {
            return Ok(());
        }
        let interpreter = self.interpreter.value.clone();
        let work = move || {
            // SAFETY: the copy lasts until the kernel has ended.
            let params = unsafe { std::slice::from_raw_parts(pinned as *const u8, bytes) }.into();
            let launch =
                Launch { code, grid, block, dynamic_shared_bytes: shared_bytes - static_bytes, cooperative, params };
            let stream = interpreter.create_stream().unwrap();
            interpreter.submit(stream, Command::Launch(launch)).unwrap();
            interpreter.synchronize(stream);
            assert_eq!(interpreter.fault(stream), None);
        };
        self.queue("launch", stream, &[], Op::Run(Box::new(work)))
    }

    fn record(&self, stream: &Self::Stream) -> Result<Self::Event> {
        let number = self.remote.get().events.len();
        self.queue("record", stream, &[], Op::Record(number))?;
        self.remote.get().events.push((stream.value, None));
        let mut handle = self.remote.handle(number);
        handle.event = Some(number);
        Ok(handle)
    }

    fn hold(&self, stream: &Self::Stream, event: &Self::Event) -> Result<()> {
        self.queue("hold", stream, &[], Op::Hold(event.value))
    }

    /// Only every hundredth question makes work run.
    fn is_reached(&self, event: &Self::Event) -> Result<bool> {
        let mut machine = self.call("is_reached")?;
        Ok(machine.events[event.value].1.is_some()
            || machine.count("is_reached") % 100 == 0 && machine.reach(event.value))
    }

    fn wait(&self, event: &Self::Event) -> Result<()> {
        if !self.call("wait")?.reach(event.value) {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// As coarse as HIP's, which is a single.
    fn elapsed_ns(&self, from: &Self::Event, to: &Self::Event) -> Result<i64> {
        let machine = self.call("elapsed_ns")?;
        let [from, to] = [from, to].map(|event| machine.events[event.value].1.unwrap() as i64);
        Ok((to - from) as f32 as i64)
    }

    fn translate(&self, program: &simt::Program) -> Result<Vec<u8>> {
        self.call("translate").map(|_| program.kernel.to_string().into())
    }

    fn load(&self, bytes: &[u8]) -> Result<Self::Module> {
        drop(self.call("load")?);
        let module = ir::text::parse(str::from_utf8(bytes).unwrap()).unwrap();
        Ok(self.remote.handle(ir::prepare(module, &ir::Options::default()).unwrap()))
    }

    fn function(&self, module: &Self::Module, name: &str, _: simt::Layout) -> Result<Self::Function> {
        assert_eq!(module.value.name(), name);
        Ok(self.remote.handle((self.interpreter.value.compile(&module.value)?, module.value.shared_bytes())))
    }

    fn max_threads(&self, _: &Self::Function) -> Option<u32> {
        Some(FUNCTION_THREADS)
    }

    fn resident_blocks(&self, _: &Self::Function, _: u32, _: u32) -> Option<u32> {
        Some(RESIDENT_BLOCKS)
    }
}
