//! The CPU backend: a warp is a vector, and blocks are shared out among threads.
//!
//! `codegen` writes LLVM text, `jit` turns that into code, `pool` decides which thread runs what,
//! and `run` enters the code. Device addresses are host addresses, so this backend is no security
//! boundary; a wild access becomes a fault wherever the hardware traps it.
//!
//! Embedders get [`Cpu`] from `cutover-embed`. The rest serves Cutover's command, and changes with it.

#[doc(hidden)]
pub mod abi;
mod codegen;
mod jit;
mod lines;
mod memory;
mod pool;
mod run;
mod stored;
#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, io, thread};

use cutover_core::backend::{
    Access, Backend, BackendError, CodeId, Command, EventId, MemoryKind, Properties, StreamId, VirtualMemory,
};
use cutover_core::host::Host;
use cutover_core::ir::{Kernel, Type};

#[doc(hidden)]
pub use codegen::CLAIMED as NATIVE;
use jit::{Jit, Program};
use memory::{Aliased, Heap};
use pool::Pool;
use run::Grid;

const MAX_THREADS: usize = 1024;

/// Why the backend cannot start, or cannot compile a kernel ahead of time.
#[derive(Debug, thiserror::Error)]
#[doc(hidden)]
pub enum Error {
    #[error("the cpu backend needs an x86-64 or AArch64 processor")]
    Architecture,
    #[error(transparent)]
    Llvm(#[from] cutover_llvm::Error),
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// This machine's processor as a device.
pub struct Cpu {
    // First, so that its threads have stopped before their memory and code go.
    pool: Pool,
    heap: Mutex<Heap>,
    aliased: Aliased,
    jit: Jit,
    programs: Mutex<HashMap<CodeId, Arc<Program>>>,
    next_code: AtomicU64,
    host: Arc<dyn Host>,
}

impl Cpu {
    /// Opens LLVM and reads the settings. The device gets `memory_bytes` of memory.
    ///
    /// # Safety
    /// Kernels and commands can read and write all of the process's memory. The caller answers for
    /// every kernel that is launched, and for the rules of [`Backend`].
    pub unsafe fn new(host: Arc<dyn Host>, memory_bytes: u64) -> Result<Self, Error> {
        let jit = Jit::new()?;
        let pool = Pool::new(host.clone(), thread_count(&*host)).map_err(Error::Thread)?;
        let heap = Mutex::new(Heap::new(memory_bytes as usize));
        // SAFETY: the caller keeps the rules of `Backend`.
        let aliased = unsafe { Aliased::new() };
        Ok(Self { pool, heap, aliased, jit, programs: Mutex::default(), next_code: AtomicU64::new(1), host })
    }

    fn program(&self, code: CodeId) -> Result<Arc<Program>, BackendError> {
        lock(&self.programs).get(&code).cloned().ok_or(BackendError::Unsupported("a kernel that has been released"))
    }
}

/// Compiles a kernel for this processor and one block shape, into an ELF object that defines a
/// function of the kernel's name. [`abi`] says how it is called.
#[doc(hidden)]
pub fn compile_object(kernel: &Kernel, block: [u32; 3]) -> Result<Vec<u8>, Error> {
    Jit::new()?.object(kernel, block)
}

fn thread_count(host: &dyn Host) -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let Some(setting) = env::var_os("CUTOVER_THREADS").filter(|setting| !setting.is_empty()) else { return cores };
    let threads = setting.to_str().and_then(|text| text.trim().parse().ok());
    threads.filter(|threads| (1..=MAX_THREADS).contains(threads)).unwrap_or_else(|| {
        host.log(format_args!("CUTOVER_THREADS={} is not from 1 to {MAX_THREADS}; using {cores}", setting.display()));
        cores
    })
}

/// Nothing here leaves its data broken by a panic, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend for Cpu {
    cutover_core::delegate_to_queue!(pool.queue);

    fn properties(&self) -> Properties {
        Properties {
            name: "Cutover CPU".into(),
            memory_bytes: lock(&self.heap).capacity() as u64,
            processors: self.pool.threads() as u32,
            host_memory: true,
            host_atomics: true,
            managed_memory: true,
            concurrent_managed: true,
            registered_memory: true,
            cooperative: true,
            procedures: true,
            native: NATIVE,
            tile_products: true,
            value_waits: true,
            times_kernels: true,
            caller_copies: true,
            ..Properties::default()
        }
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64, BackendError> {
        let address = usize::try_from(bytes).ok().and_then(|bytes| lock(&self.heap).allocate(bytes, kind));
        address.map(|address| address as u64).ok_or(BackendError::OutOfMemory)
    }

    fn free(&self, address: u64) {
        lock(&self.heap).free(address as usize);
    }

    /// Kernels reach all of the process's memory as it is.
    fn register(&self, _address: u64, _bytes: u64, _access: Access) -> Result<(), BackendError> {
        Ok(())
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(&self.aliased)
    }

    fn compile(&self, kernel: &Kernel) -> Result<CodeId, BackendError> {
        let code = CodeId(self.next_code.fetch_add(1, Ordering::Relaxed));
        let program = Arc::new(Program::new(kernel.clone()));
        lock(&self.programs).insert(code, program);
        Ok(code)
    }

    fn specialise(&self, code: CodeId, block: [u32; 3]) -> Result<(), BackendError> {
        self.program(code)?.compiled_for(block, &self.jit, &*self.host).map(drop)
    }

    fn run_ns(&self, code: CodeId) -> Option<u64> {
        Some(self.program(code).ok()?.run_ns())
    }

    fn release_code(&self, code: CodeId) {
        lock(&self.programs).remove(&code);
    }

    fn submit(&self, stream: StreamId, command: Command) -> Result<(), BackendError> {
        self.pool.submit(stream, command, |launch| {
            let compiled = self.program(launch.code)?.compiled_for(launch.block, &self.jit, &*self.host)?;
            Ok(Grid::new(compiled, &launch, self.pool.threads()))
        })
    }

    fn synchronize(&self, stream: StreamId) {
        self.pool.work_toward(self.pool.queue.end(stream));
    }

    fn wait(&self, event: EventId) {
        if let Some(mark) = self.pool.queue.mark_of(event) {
            self.pool.work_toward(mark);
        }
    }

    fn peek(&self, address: u64, ty: Type) -> Option<u64> {
        // SAFETY: the maker of the backend promised that the word is aligned and in an allocation.
        Some(unsafe { memory::load_word(address, ty) })
    }

    fn poll(&self, _steps: u64) -> bool {
        self.pool.queue.is_busy()
    }
}
