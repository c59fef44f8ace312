//! The backends in this build, and the choice among them.

use std::sync::Arc;

use cutover_core::backend::{Backend, Properties};
use cutover_core::driver::PhysicalDevice;

use crate::host::Linux;
use crate::settings;

/// A backend, or why it cannot start.
type Opened = Result<Arc<dyn Backend>, String>;

/// The values of `CUTOVER_BACKEND`.
const NAMES: [&str; 3] = ["cpu", "interp", "interp-isolated"];

/// The machine's devices, whatever `CUDA_VISIBLE_DEVICES` says. They share one backend.
pub fn open_devices() -> Result<Vec<PhysicalDevice>, String> {
    let count = settings::device_count()?;
    Ok(PhysicalDevice::all(&vec![open_chosen()?; count]))
}

/// Starts the backend that the user named, or else the fastest that will start.
fn open_chosen() -> Opened {
    if let Some(name) = settings::variable("CUTOVER_BACKEND") {
        return open(&name).map_err(|cause| format!("CUTOVER_BACKEND is {name:?}, but {cause}"));
    }
    open("cpu").or_else(|cause| {
        let interpreter = open("interp").map_err(|_| format!("no backend can start: {cause}"))?;
        if cfg!(feature = "cpu") {
            Linux.log_once(format_args!("using the interpreter, which is slow: {cause}"));
        }
        Ok(interpreter)
    })
}

/// Starts each backend in turn, and gives its name with its device or why it has none.
pub fn survey_backends() -> impl Iterator<Item = (&'static str, Result<Properties, String>)> {
    NAMES.into_iter().map(|name| (name, open(name).map(|backend| backend.properties())))
}

fn open(name: &str) -> Opened {
    match name {
        #[cfg(feature = "cpu")]
        "cpu" => {
            // SAFETY: a program's kernels are as trusted as the rest of its code, and the driver
            // keeps the rules of `Backend`.
            let cpu = unsafe { cutover_cpu::Cpu::new(Arc::new(Linux), memory_bytes()) };
            Ok(Arc::new(cpu.map_err(|cause| cause.to_string())?))
        }
        #[cfg(feature = "interp")]
        "interp" => {
            // SAFETY: nothing in this library makes a reference into an allocation, and a program
            // keeps the memory that it registers.
            interpreter::start(unsafe { cutover_interp::Interpreter::hosted(Arc::new(Linux), memory_bytes()) })
        }
        #[cfg(feature = "interp")]
        "interp-isolated" => interpreter::start(cutover_interp::Interpreter::isolated(Arc::new(Linux), memory_bytes())),
        _ if NAMES.contains(&name) => Err(format!("this build leaves out the backend {name}")),
        _ => Err(format!("the backends are {}", NAMES.join(", "))),
    }
}

/// The machine's memory, or as much as the process may allocate if that is less.
fn memory_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: these only read settings, and `limit` is writable.
    let (pages, page_bytes) = unsafe {
        libc::getrlimit(libc::RLIMIT_DATA, &raw mut limit);
        (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE))
    };
    u64::try_from(pages.saturating_mul(page_bytes)).unwrap_or(0).min(limit.rlim_cur)
}

#[cfg(feature = "interp")]
mod interpreter {
    use std::sync::Arc;
    use std::thread;

    use cutover_interp::Interpreter;

    /// Gives the interpreter a thread, so that kernels run while the program does something else.
    pub fn start(interpreter: Interpreter) -> super::Opened {
        let interpreter = Arc::new(interpreter);
        let worker = interpreter.clone();
        let run = move || {
            loop {
                worker.run_or_sleep();
            }
        };
        thread::Builder::new()
            .name("cutover-interp".into())
            .spawn(run)
            .map_err(|cause| format!("no thread can start: {cause}"))?;
        Ok(interpreter)
    }
}
