//! A GPU with one stream, and short ways to use it.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use cutover_core::backend::{
    Backend, BackendError, CodeId, Command, HostBuffer, HostSink, Inbox, Launch, MemoryKind, Rows, StreamId,
};
use cutover_core::ir;
use cutover_gpu::Gpu;

use crate::mock::{Mock, Remote};

/// Makes `word * 2 + 1` of the word at `out`.
pub const STEP: &str = "old: b32 = load.global [out] \n twice: b32 = shl old, 1 \n new: b32 = add twice, 1 \n store.global [out], new \n exit";

pub struct Bench {
    pub gpu: Arc<Gpu<Mock>>,
    pub stream: StreamId,
    pub remote: Remote,
}

impl Bench {
    pub fn new() -> Self {
        let remote = Remote::default();
        // SAFETY: the tests' kernels and commands stay within their allocations.
        let gpu = unsafe { Gpu::new(Mock::new(&remote)) };
        Self { stream: gpu.create_stream().unwrap(), gpu, remote }
    }

    pub fn allocate(&self, bytes: u64) -> u64 {
        self.gpu.allocate(bytes, MemoryKind::Device).unwrap()
    }

    pub fn submit(&self, command: impl Into<Command>) {
        self.gpu.submit(self.stream, command.into()).unwrap();
    }

    /// A kernel called `test`, which finds its argument in `out`.
    pub fn compile(&self, body: &str) -> CodeId {
        let text = format!("module params 8\nfunction \"test\" {{\nentry:\nout: b64 = load.param [0]\n{body}\n}}");
        self.gpu.compile(&ir::prepare(ir::text::parse(&text).unwrap(), &ir::Options::default()).unwrap()).unwrap()
    }

    pub fn read(&self, from: Rows) -> Vec<u8> {
        let inbox = Inbox::default();
        self.submit(inbox.download(from));
        self.gpu.synchronize(self.stream);
        inbox.take()
    }

    pub fn word(&self, address: u64) -> u32 {
        u32::from_le_bytes(self.read(Rows::linear(address, 4)).try_into().unwrap())
    }

    pub fn count(&self, call: &str) -> usize {
        self.remote.get().count(call)
    }

    pub fn fail_next(&self, call: &'static str, error: BackendError) {
        self.remote.get().errors.insert(call, error);
    }
}

/// A launch of one thread.
pub fn launch(code: CodeId, out: u64) -> Command {
    let params = out.to_le_bytes().into();
    Command::Launch(Launch { code, grid: [1; 3], block: [1; 3], dynamic_shared_bytes: 0, cooperative: false, params })
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Memory of the program's, which copies only borrow.
#[derive(Clone)]
pub struct Pageable(pub Arc<Mutex<Vec<u8>>>);

impl HostBuffer for Pageable {
    fn read(&self, offset: u64, bytes: usize) -> &[u8] {
        self.0.lock().unwrap()[offset as usize..][..bytes].to_vec().leak()
    }
}

impl HostSink for Pageable {
    fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.0.lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}
