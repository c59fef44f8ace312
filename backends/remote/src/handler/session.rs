//! What one guest holds, and the checks that make its requests keep the rules of [`Backend`].
//!
//! The guest's driver has checked the same, but may not be ours.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;

use cutover_core::backend::{self, Backend, BackendError, CodeId, CodeLimits, Command, Launch, Properties, StreamId};
use cutover_core::ir::{self, Kernel, Op};
use cutover_core::limits::Limits;
use cutover_core::{memfile, ptx};

use super::memory::Memory;
use crate::wire::{CHUNK_BYTES, Device, MAGIC, MAX_LAUNCHES, Refusal, Reply, Request, VERSION};

/// How long one request lets the interpreter run: some milliseconds.
const RUN_STEPS: u64 = 1 << 17;
/// The IR's text has no more for each unit of compile work.
const TEXT_BYTES_PER_UNIT: u64 = 4;
/// The most blocks that a processor keeps alive at once, at compute capability 8.6.
const MAX_RESIDENT_BLOCKS: u32 = 16;

pub(super) type Result<T> = core::result::Result<T, Refusal>;

pub(super) fn invalid(message: &str) -> Refusal {
    Refusal::new(Refusal::INVALID, message)
}

fn bad_code(cause: impl ToString) -> Refusal {
    Refusal::new(Refusal::BAD_CODE, cause)
}

pub(super) struct Session {
    // Fields drop in order: launches end before their code and memory go.
    launches: BTreeMap<u64, Running>,
    codes: BTreeMap<u64, Arc<Code>>,
    memory: Memory,
    backend: Arc<dyn Backend>,
    properties: Properties,
    limits: Limits,
    /// Numbers are never used twice, and name one thing of any kind.
    last_number: u64,
    is_greeted: bool,
}

struct Code {
    backend: Arc<dyn Backend>,
    id: CodeId,
    param_bytes: u32,
    shared_bytes: u32,
    max_threads: u32,
}

impl Drop for Code {
    fn drop(&mut self) {
        self.backend.release_code(self.id);
    }
}

/// A launch, in a stream of its own.
struct Running {
    code: Arc<Code>,
    stream: StreamId,
}

impl Drop for Running {
    fn drop(&mut self) {
        let backend = &self.code.backend;
        // A backend that cannot cancel must be waited for, or its kernel would outlive its memory.
        _ = backend.cancel(self.stream);
        backend.synchronize(self.stream);
        backend.destroy_stream(self.stream);
    }
}

impl Session {
    pub fn new(backend: Arc<dyn Backend>, limits: Limits) -> core::result::Result<Self, BackendError> {
        limits.impose_on(&*backend)?;
        let mut properties = backend.properties();
        properties.memory_bytes = properties.memory_bytes.min(limits.memory_bytes);
        properties.limits = properties.limits.min(backend::Limits::default());
        properties.limits.local_bytes = properties.limits.local_bytes.min(limits.local_bytes);
        Ok(Self {
            launches: BTreeMap::new(),
            codes: BTreeMap::new(),
            memory: Memory::new(backend.clone(), properties.memory_bytes),
            backend,
            properties,
            limits,
            last_number: 0,
            is_greeted: false,
        })
    }

    /// The longest text of a kernel that may come now.
    pub fn text_bytes(&self) -> u64 {
        if self.is_greeted { self.limits.compile_work.saturating_mul(TEXT_BYTES_PER_UNIT) } else { 0 }
    }

    pub fn answer(&mut self, request: Request<'_>) -> Reply<'static> {
        self.carry_out(request).unwrap_or_else(Reply::Refused)
    }

    fn carry_out(&mut self, request: Request<'_>) -> Result<Reply<'static>> {
        let done = |()| Reply::Done;
        match request {
            Request::Hello { magic, version } => self.greet(magic, version).map(Reply::Device),
            _ if !self.is_greeted => Err(invalid("the first request must be a greeting")),
            Request::Allocate { bytes, at } => {
                self.require_handle()?;
                self.memory.allocate(bytes, at).map(Reply::Number)
            }
            Request::Free { address } => self.memory.free(address).map(done),
            Request::Write { to, bytes } => self.memory.write(to, bytes).map(done),
            Request::Read { from } => self.memory.read(from).map(|bytes| Reply::Bytes(bytes.into())),
            Request::Copy { to, from } => self.memory.copy(to, from).map(done),
            Request::Fill { to, pattern, width } => self.memory.fill(to, pattern, width).map(done),
            Request::Compile { text } => self.compile(text).map(Reply::Number),
            Request::Release { code } => self.codes.remove(&code).map(drop).map(done).ok_or_else(unknown_code),
            Request::Start { code, grid, block, shared_bytes, cooperative, params } => {
                let code = self.codes.get(&code).ok_or_else(unknown_code)?.clone();
                if params.len() != code.param_bytes as usize {
                    return Err(invalid("the parameters have the wrong size"));
                }
                let params = memfile::copied(params).map_err(|_| BackendError::OutOfMemory)?;
                let launch =
                    Launch { code: code.id, grid, block, dynamic_shared_bytes: shared_bytes, cooperative, params };
                self.start(code, launch).map(Reply::Number)
            }
            Request::Run { launch } => self.run(launch),
            Request::Cancel { launch } => {
                self.backend.cancel(self.stream_of(launch)?)?;
                self.launches.remove(&launch);
                Ok(Reply::Done)
            }
        }
    }

    fn greet(&mut self, magic: [u8; 4], version: u32) -> Result<Device> {
        if (magic, version) != (MAGIC, VERSION) {
            let message = format!("the host speaks version {VERSION} of Cutover's format, not version {version}");
            return Err(Refusal::new(Refusal::UNSUPPORTED, message));
        }
        self.is_greeted = true;
        let Properties { ref name, memory_bytes, processors, limits, cooperative, procedures, allocates_at, .. } =
            self.properties;
        Ok(Device {
            name: name.clone(),
            memory_bytes,
            processors,
            block_threads: limits.block_threads,
            shared_bytes: limits.shared_bytes,
            local_bytes: limits.local_bytes,
            cooperative,
            procedures,
            allocates_at,
            text_bytes: self.text_bytes(),
        })
    }

    fn require_handle(&self) -> Result<()> {
        let limit = self.limits.handles;
        if self.memory.count() + self.codes.len() + self.launches.len() < limit as usize {
            return Ok(());
        }
        Err(Refusal::new(Refusal::OUT_OF_MEMORY, format!("the host's limit of {limit} handles is reached")))
    }

    fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn compile(&mut self, text: &str) -> Result<u64> {
        self.require_handle()?;
        let kernel = self.verified(text)?;
        let code = Code {
            id: self.backend.compile(&kernel)?,
            backend: self.backend.clone(),
            param_bytes: kernel.param_bytes(),
            shared_bytes: kernel.shared_bytes(),
            max_threads: kernel.max_threads(),
        };
        let number = self.new_number();
        self.codes.insert(number, Arc::new(code));
        Ok(number)
    }

    /// The passes run again, so that a backend gets only what they leave, whatever the guest wrote.
    fn verified(&self, text: &str) -> Result<Kernel> {
        let module = ir::text::parse_within(text, self.limits.compile_work).map_err(bad_code)?;
        if u64::from(module.param_bytes) > CHUNK_BYTES || module.shared_bytes > self.properties.limits.shared_bytes {
            return Err(bad_code("the kernel has more parameters or shared memory than the device allows"));
        }
        if module.functions.values().any(|function| function.name.len() > ptx::Limits::STRICT_NAME_BYTES) {
            return Err(bad_code("a function's name is past the limit"));
        }
        let mut values = module.functions.values().flat_map(|function| function.values.values());
        if values.any(|value| matches!(value.op, Op::Native(..))) {
            return Err(bad_code("the kernel has a native operation"));
        }
        let mut options = self.limits.of_kernel();
        options.max_local_bytes = self.properties.limits.local_bytes;
        options.procedures = self.properties.procedures;
        ir::prepare(module, &options).map_err(bad_code)
    }

    fn start(&mut self, code: Arc<Code>, launch: Launch) -> Result<u64> {
        self.require_handle()?;
        if self.launches.len() == MAX_LAUNCHES {
            return Err(invalid("too many launches are running"));
        }
        if !self.allows(&code, &launch) {
            return Err(invalid("the device cannot run a launch of that shape"));
        }
        self.backend.specialise(code.id, launch.block)?;
        let running = Running { stream: self.backend.create_stream()?, code };
        self.backend.submit(running.stream, Command::Launch(launch))?;
        let number = self.new_number();
        self.launches.insert(number, running);
        Ok(number)
    }

    fn allows(&self, code: &Code, launch: &Launch) -> bool {
        if !self.properties.allows(launch, code.shared_bytes) {
            return false;
        }
        let (threads, shared_bytes) = (launch.block.iter().product(), launch.dynamic_shared_bytes);
        let fits = |own: CodeLimits| threads <= own.block_threads && shared_bytes <= own.dynamic_shared_bytes;
        let all_can_be_alive = || {
            let resident = self.backend.resident_blocks(code.id, threads, shared_bytes).unwrap_or(MAX_RESIDENT_BLOCKS);
            launch.grid.map(u64::from).iter().product::<u64>()
                <= u64::from(resident) * u64::from(self.properties.processors)
        };
        threads <= code.max_threads
            && self.backend.code_limits(code.id).is_none_or(fits)
            && (!launch.cooperative || all_can_be_alive())
    }

    fn run(&mut self, launch: u64) -> Result<Reply<'static>> {
        let stream = self.stream_of(launch)?;
        self.backend.poll(RUN_STEPS);
        if !self.backend.is_idle(stream) {
            return Ok(Reply::Running);
        }
        let fault = self.backend.fault(stream);
        self.launches.remove(&launch);
        match (fault, self.backend.failure()) {
            (Some(fault), _) => Ok(fault.into()),
            (None, Some(failure)) => Err(BackendError::Vendor(failure).into()),
            (None, None) => Ok(Reply::Done),
        }
    }

    fn stream_of(&self, launch: u64) -> Result<StreamId> {
        Ok(self.launches.get(&launch).ok_or_else(|| invalid("the guest has no such launch"))?.stream)
    }
}

fn unknown_code() -> Refusal {
    invalid("the guest has no such code")
}
