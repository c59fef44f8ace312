//! An interpreter with one stream, and short ways to use it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::{fmt, thread};

use cutover_core::backend::{Backend, Command, Fault, Inbox, Launch, MemoryKind, Rows, StreamId};
use cutover_core::host::{Channel, Host};
use cutover_core::ir;
use cutover_interp::Interpreter;

pub const MEMORY_BYTES: u64 = 1 << 20;

/// A host with no clock and no scheduler.
pub struct BareHost;

impl Host for BareHost {
    fn now_ns(&self) -> u64 {
        7
    }

    fn process_id(&self) -> u32 {
        1
    }

    fn thread_id(&self) -> u64 {
        1
    }

    fn wait(&self, _: &AtomicU32, _: u32) {
        thread::yield_now();
    }

    fn wake_all(&self, _: &AtomicU32) {}

    fn log(&self, _: fmt::Arguments<'_>) {}

    fn print(&self, _: Channel, _: &[u8]) {}
}

pub struct Device {
    pub backend: Interpreter,
    pub stream: StreamId,
}

impl Device {
    pub fn isolated() -> Self {
        Self::with(Interpreter::isolated(Arc::new(BareHost), MEMORY_BYTES))
    }

    pub fn with(backend: Interpreter) -> Self {
        Self { stream: backend.create_stream().unwrap(), backend }
    }

    pub fn allocate(&self, bytes: u64) -> u64 {
        self.backend.allocate(bytes, MemoryKind::Device).unwrap()
    }

    pub fn submit(&self, command: impl Into<Command>) {
        self.backend.submit(self.stream, command.into()).unwrap();
    }

    /// A launch of [`kernel`] with that body.
    pub fn launch_of(&self, body: &str, grid: [u32; 3], block: [u32; 3], buffer: u64) -> Command {
        Command::Launch(self.launch(&kernel(body), grid, block, buffer))
    }

    /// A launch with 64 bytes of dynamic shared memory.
    pub fn launch(&self, kernel: &ir::Kernel, grid: [u32; 3], block: [u32; 3], buffer: u64) -> Launch {
        let (code, params) = (self.backend.compile(kernel).unwrap(), buffer.to_le_bytes().into());
        Launch { code, grid, block, dynamic_shared_bytes: 64, cooperative: false, params }
    }

    pub fn bytes(&self, from: u64, bytes: u64) -> Result<Vec<u8>, Fault> {
        let inbox = Inbox::default();
        self.submit(inbox.download(Rows::linear(from, bytes)));
        self.backend.synchronize(self.stream);
        Some(inbox.take()).filter(|bytes| !bytes.is_empty()).ok_or_else(|| self.backend.fault(self.stream).unwrap())
    }

    pub fn words(&self, from: u64, count: u32) -> Result<Vec<u32>, Fault> {
        let bytes = self.bytes(from, 4 * u64::from(count))?;
        Ok(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }
}

/// A kernel whose `body` finds its one parameter in `out`, and its own element's address in `mine`.
/// It has 64 bytes of static shared memory and 16 of local.
pub fn kernel(body: &str) -> ir::Kernel {
    let text = format!(
        r#"module params 8 shared 64 local 16
           function "test" {{
           entry:
             out: b64 = load.param [0]
             thread: b32 = tid.x
             wide: b64 = zext thread
             offset: b64 = shl wide, 2
             mine: b64 = add out, offset
             {body}
             exit
           }}"#
    );
    ir::prepare(ir::text::parse(&text).unwrap(), &ir::Options::default()).unwrap()
}

/// Runs one block on a new device, over a zeroed word for each thread.
pub fn run(body: &str, threads: u32) -> Result<Vec<u32>, Fault> {
    let device = Device::isolated();
    let buffer = device.allocate(4 * u64::from(threads));
    device.submit(device.launch_of(body, [1; 3], [threads, 1, 1], buffer));
    device.words(buffer, threads)
}
