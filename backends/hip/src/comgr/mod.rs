//! Compiles LLVM text with comgr, ROCm's compiler, in other processes: it aborts or faults on text that it dislikes.
//!
//! A worker takes many requests, since loading comgr costs more than a small kernel does. There is one for each
//! thread that is compiling, up to a limit. `worker/` is its program.

#[allow(dead_code, reason = "the worker uses the rest")]
mod protocol;
mod spawn;
#[cfg(test)]
pub(crate) mod tests;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{self, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

pub use protocol::CODE_OBJECT_VERSION;

use crate::{Chip, CompileError, rocm};

const WORKER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/comgr-worker"));
const MAX_WORKERS: usize = 8;
/// LLVM may print a whole function after its complaint, so a longer log keeps only its two ends.
const LOG_BYTES: usize = 8 << 10;

/// The target of all our code.
pub const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// One comgr, and the workers that have loaded it.
pub struct Comgr {
    library: PathBuf,
    workers: [Mutex<Option<Worker>>; MAX_WORKERS],
    /// Spreads the threads that find every worker busy.
    turn: AtomicUsize,
}

impl Comgr {
    /// The installed one.
    pub fn get() -> Result<&'static Self, CompileError> {
        static COMGR: OnceLock<Result<Comgr, CompileError>> = OnceLock::new();
        COMGR.get_or_init(|| locate().map(Self::at)).as_ref().map_err(CompileError::clone)
    }

    /// The one in a file.
    pub fn at(library: PathBuf) -> Self {
        Self { library, workers: Default::default(), turn: AtomicUsize::new(0) }
    }

    /// Turns a module into a code object.
    pub fn compile(&self, chip: &Chip, text: &str) -> Result<Vec<u8>, CompileError> {
        let mut slot = self.workers.iter().find_map(|slot| slot.try_lock().ok()).unwrap_or_else(|| {
            let slot = &self.workers[self.turn.fetch_add(1, Ordering::Relaxed) % MAX_WORKERS];
            slot.lock().unwrap_or_else(PoisonError::into_inner)
        });
        // One that has served before may have ended for a reason of its own, such as idleness.
        let mut outcome = slot.as_mut().map(|worker| worker.compile(chip, text));
        if let None | Some(Err(CompileError::Crashed(_))) = outcome {
            let worker = Worker::start(&self.library).map_err(|error| CompileError::NoWorker(error.to_string()))?;
            outcome = Some(slot.insert(worker).compile(chip, text));
        }
        outcome.expect("a worker has answered")
    }
}

/// Leaves the search, and the reasons why it fails, to the loader.
fn locate() -> Result<PathBuf, CompileError> {
    // SAFETY: only the symbol's address is used.
    let symbol = unsafe { rocm::COMGR.open()?.get::<*const ()>(b"amd_comgr_get_version") };
    let path = symbol.ok().and_then(|symbol| path::absolute(spawn::file_holding(symbol.into_raw())?).ok());
    path.ok_or_else(|| CompileError::NoWorker("the library that has comgr's name is not comgr".into()))
}

struct Worker {
    socket: UnixStream,
    /// Its standard output and error. We share the position in it.
    log: File,
}

impl Worker {
    fn start(library: &Path) -> io::Result<Self> {
        let ((socket, theirs), log) = (UnixStream::pair()?, spawn::memory_file()?);
        spawn::detached(WORKER, library, [theirs.as_fd(), log.as_fd(), log.as_fd()])?;
        Ok(Self { socket, log })
    }

    fn compile(&mut self, chip: &Chip, text: &str) -> Result<Vec<u8>, CompileError> {
        let sent = protocol::send(&self.socket, [format!("{TRIPLE}--{chip}").as_bytes(), text.as_bytes()]);
        let reply = sent.and_then(|()| protocol::receive(&self.socket));
        let log = self.take_log().unwrap_or_else(|error| format!("its log cannot be read: {error}"));
        match reply {
            Ok([verdict, object]) if verdict == protocol::COMPILED => Ok(object),
            Ok([verdict, _]) if verdict == protocol::UNKNOWN_ISA => Err(CompileError::NewerChip(*chip)),
            Ok(_) => Err(CompileError::Refused(log)),
            Err(_) => Err(CompileError::Crashed(log)),
        }
    }

    fn take_log(&mut self) -> io::Result<String> {
        let mut log = Vec::new();
        self.log.rewind()?;
        self.log.read_to_end(&mut log)?;
        self.log.set_len(0)?;
        self.log.rewind()?;
        if log.len() > LOG_BYTES {
            log.splice(LOG_BYTES / 2..log.len() - LOG_BYTES / 2, *b"\n...\n");
        }
        Ok(String::from_utf8_lossy(&log).trim().to_owned())
    }
}
