//! Tests of the runtime alone, with kernels written by hand in LLVM text.

mod assembly;
mod faults;
mod general;
mod scheduling;
mod transfers;

use std::process::{self, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{env, mem, ptr, slice, thread};

use cutover_core::backend::{Backend, CodeId, Command, FaultKind, Launch, MemoryKind, StreamId, Transfer};
use cutover_test_host::YieldingHost;

use crate::Cpu;
use crate::abi::{Layout, Mode};
use crate::codegen::Generated;
use crate::pool::Pool;
use crate::run::{Compiled, Grid};

/// Gives a kernel's body its two arguments, `%a` and `%b`, and the frame's `%shared` and `%state`.
const PROLOGUE: &str = "
    %params = load ptr, ptr %frame
    %a = load ptr, ptr %params, align 16
    %b.at = getelementptr ptr, ptr %params, i32 1
    %b = load ptr, ptr %b.at
    %shared.at = getelementptr ptr, ptr %frame, i32 1
    %shared = load ptr, ptr %shared.at
    %state.at = getelementptr ptr, ptr %frame, i32 3
    %state = load ptr, ptr %state.at";

/// Adds 1 to `a[block]`.
const COUNT: &str = "
    %at = getelementptr i32, ptr %a, i64 %block
    atomicrmw add ptr %at, i32 1 seq_cst";

/// A backend with a given number of threads, and one stream.
struct Bench {
    cpu: Cpu,
    stream: StreamId,
}

impl Bench {
    fn new(threads: usize) -> Self {
        let host = Arc::new(YieldingHost);
        // SAFETY: the tests' kernels touch only their arguments, or addresses that trap.
        let mut cpu = unsafe { Cpu::new(host.clone(), 8 << 30) }.unwrap();
        cpu.pool = Pool::new(host, threads).unwrap();
        Self { stream: cpu.create_stream().unwrap(), cpu }
    }

    fn load(&self, llvm_text: String, mode: Mode, state_bytes: usize) -> Arc<Compiled> {
        let generated = Generated {
            modules: vec![llvm_text],
            passes: "",
            layout: Layout { mode, local_bytes: 0, state_bytes, tile_blocks: 1, tile_is_row: false },
        };
        Arc::new(self.cpu.jit.load("test", 64, generated).unwrap())
    }

    /// A lockstep kernel that runs `body` for each `%block`.
    fn kernel(&self, body: &str) -> Arc<Compiled> {
        let text = format!(
            "define i32 @cutover_kernel(ptr %frame, i64 %first, i64 %end) {{
             entry: {PROLOGUE}
                 br label %each
             each:
                 %block = phi i64 [%first, %entry], [%following, %step]
                 {body}
                 br label %step
             step:
                 %following = add i64 %block, 1
                 %more = icmp ult i64 %following, %end
                 br i1 %more, label %each, label %done
             done:
                 ret i32 0
             }}"
        );
        self.load(text, Mode::Lockstep, 0)
    }

    fn launch_on(&self, stream: StreamId, kernel: &Arc<Compiled>, grid: [u32; 3], threads: u32, arguments: [u64; 2]) {
        let params = arguments.map(u64::to_ne_bytes).concat();
        let launch = Launch {
            code: CodeId(0),
            grid,
            block: [threads, 1, 1],
            dynamic_shared_bytes: 1 << 16,
            cooperative: false,
            params,
        };
        self.cpu
            .pool
            .submit(stream, Command::Launch(launch), |launch| {
                Ok(Grid::new(kernel.clone(), &launch, self.cpu.pool.threads()))
            })
            .unwrap();
    }

    fn launch(&self, kernel: &Arc<Compiled>, blocks: u32, arguments: [u64; 2]) {
        self.launch_on(self.stream, kernel, [blocks, 1, 1], 1, arguments);
    }

    /// Runs a kernel in a new stream, to its end.
    fn run(&self, kernel: &Arc<Compiled>, blocks: u32, threads: u32, arguments: [u64; 2]) -> Result<(), FaultKind> {
        let stream = self.cpu.create_stream().unwrap();
        self.launch_on(stream, kernel, [blocks, 1, 1], threads, arguments);
        self.cpu.synchronize(stream);
        self.cpu.fault(stream).map_or(Ok(()), |fault| Err(fault.kind))
    }

    fn words(&self, count: usize) -> Words<'_> {
        let address = self.cpu.allocate(4 * count as u64, MemoryKind::Host).unwrap();
        // SAFETY: the allocation is zeroed and aligned, and lives as long as the backend.
        Words(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), count) })
    }
}

struct Words<'a>(&'a [AtomicU32]);

impl Words<'_> {
    fn address(&self) -> u64 {
        self.0.as_ptr().addr() as u64
    }

    fn read(&self) -> Vec<u32> {
        self.0.iter().map(|word| word.load(SeqCst)).collect()
    }
}

/// Waits without synchronising. The limit only turns a hang into a failure.
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_micros(100));
    }
}

/// How this test's process ends when it is run again alone. In that process, it runs `body`.
fn in_new_process(body: impl FnOnce()) -> ExitStatus {
    const MARK: &str = "CUTOVER_TEST_IS_CHILD";
    if env::var_os(MARK).is_none() {
        let mut words = env::var_os("CUTOVER_TEST_EMULATOR").into_iter().chain([env::current_exe().unwrap().into()]);
        let mut child = process::Command::new(words.next().unwrap());
        child.args(words).args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(MARK, "1");
        let output = child.output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        return output.status;
    }
    // SAFETY: zeros are a valid limit, which asks for no core file.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &mem::zeroed()) };
    body();
    process::exit(BODY_RETURNED)
}

/// Not 0, which the process would also give if it found no test to run.
const BODY_RETURNED: i32 = 30;
