//! Giving things back: frees, dropping the backend, and the end of the process.

use std::process::{self, Command};
use std::sync::OnceLock;
use std::{env, fs};

use cutover_core::backend::{Backend, BackendError, MemoryKind, Transfer};

use crate::bench::{Bench, STEP, eventually, launch};
use crate::mock::MEMORY_BYTES;

const CHILD: &str = "CUTOVER_GPU_TEST_CHILD";

/// Runs a test again in a process of its own, and gives its output. There it gives `None`.
fn in_child(test: &str, setting: &str) -> Option<String> {
    if env::var_os(CHILD).is_some() {
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output =
        child.args(["--exact", "--nocapture", &format!("lifetime::{test}")]).env(CHILD, setting).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    Some(String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_free_is_put_off_until_the_device_is_idle() {
    let bench = Bench::new();
    let [first, second, word] = [4, 4, 4].map(|bytes| bench.allocate(bytes));
    bench.gpu.free(first);
    assert_eq!(bench.count("free"), 1);
    bench.remote.get().is_stuck = true;
    bench.submit(Transfer::clear(word, 4));
    bench.gpu.free(second);
    assert_eq!(bench.count("free"), 1);
    bench.remote.get().is_stuck = false;
    bench.gpu.synchronize(bench.stream);
    assert_eq!(["free", "free on a busy device"].map(|call| bench.count(call)), [2, 0]);
}

#[test]
fn a_busy_device_frees_memory_when_that_runs_short() {
    let bench = Bench::new();
    let [large, small, word] = [MEMORY_BYTES / 2, MEMORY_BYTES / 8, 4].map(|bytes| bench.allocate(bytes));
    bench.remote.get().is_stuck = true;
    bench.submit(Transfer::clear(word, 4));
    bench.gpu.free(large);
    bench.gpu.free(small);
    assert_eq!(bench.count("free"), 1);
    bench.allocate(MEMORY_BYTES / 16 * 15);
    assert_eq!(bench.gpu.allocate(MEMORY_BYTES / 8, MemoryKind::Device), Err(BackendError::OutOfMemory));
    bench.remote.get().is_stuck = false;
}

/// Has some of everything, and work that has not been waited for.
fn busy_bench() -> Bench {
    let bench = Bench::new();
    let word = bench.gpu.allocate(5, MemoryKind::Managed).unwrap();
    bench.gpu.wait(bench.gpu.record(bench.stream).unwrap());
    bench.submit(Transfer::upload(word, vec![1; 5]));
    bench.submit(launch(bench.compile(STEP), word));
    bench
}

#[test]
fn dropping_it_gives_everything_back() {
    let Bench { gpu, remote, .. } = busy_bench();
    drop(gpu);
    let machine = remote.get();
    assert_eq!((machine.handles, machine.allocations.len(), machine.count("free on a busy device")), (0, 0, 0));
}

#[test]
fn an_idle_backend_has_no_thread() {
    if in_child("an_idle_backend_has_no_thread", "").is_none() {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let (before, bench) = (threads(), busy_bench());
        bench.word(bench.allocate(4));
        eventually(|| threads() == before);
    }
}

#[test]
fn a_later_exit_handler_does_not_reach_the_runtime() {
    const NAME: &str = "a_later_exit_handler_does_not_reach_the_runtime";
    static BENCH: OnceLock<Bench> = OnceLock::new();

    extern "C" fn report() {
        let Bench { gpu, stream, remote } = BENCH.get().unwrap();
        let calls = remote.get().calls.clone();
        gpu.synchronize(*stream);
        assert_eq!(gpu.allocate(4, MemoryKind::Device), Err(BackendError::Exiting));
        assert_eq!(remote.get().calls, calls);
        println!("handles left: {}; failure: {:?}", remote.get().handles > 0, gpu.failure().map(|error| error.code));
    }

    if let Some(output) = in_child(NAME, "checked") {
        assert!(output.contains("handles left: false; failure: None"), "{output}");
        let output = in_child(NAME, "stuck").unwrap();
        return assert!(output.contains("handles left: true; failure: Some(4)"), "{output}");
    }
    // SAFETY: the handler is an ordinary function. It is registered first, so it runs last.
    assert_eq!(unsafe { libc::atexit(report) }, 0);
    let is_checked = env::var(CHILD).unwrap() == "checked";
    let mut machine = BENCH.get_or_init(busy_bench).remote.get();
    (machine.is_checked_for_leaks, machine.is_stuck) = (is_checked, !is_checked);
    drop(machine);
    process::exit(0);
}
