//! The devices, from `nvmlInit` to the matching `nvmlShutdown`.
//!
//! Programs use NVML because, unlike `cuInit`, it lets a child that they fork later use CUDA. So
//! the driver is never started here: another process does that, and tells us what it found.

use std::ffi::{CStr, OsStr, c_void};
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use zerocopy::FromBytes;

use crate::gpu::Gpu;
use crate::status::{Result, Status};

/// The program that lies beside this library.
pub const SMI: &str = "nvidia-smi";
/// The long flag that makes it write a [`Gpu`] for each device.
pub const RECORDS_FLAG: &str = "nvml-records";

/// The devices, once for each `nvmlInit` that has not been undone.
static OPEN: Mutex<Vec<Vec<Gpu>>> = Mutex::new(Vec::new());

pub fn open() -> Result<()> {
    let gpus = gpus().or_else(|_| survey())?;
    lock().push(gpus);
    Ok(())
}

pub fn close() -> Result<()> {
    lock().pop().map(drop).ok_or(Status::UNINITIALIZED)
}

/// At least one device.
pub fn gpus() -> Result<Vec<Gpu>> {
    lock().last().cloned().ok_or(Status::UNINITIALIZED)
}

/// Asks the driver, which says on standard error why it cannot start.
pub fn survey() -> Result<Vec<Gpu>> {
    let ask = || {
        let mut smi = Command::new(own_file()?.with_file_name(SMI));
        let mut smi = smi.arg(format!("--{RECORDS_FLAG}")).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().ok()?;
        let mut records = Vec::new();
        let read = smi.stdout.take()?.read_to_end(&mut records);
        // The records tell of success. The status is lost if our program reaps or ignores its children.
        let _ = smi.wait();
        read.ok()?;
        records.chunks(size_of::<Gpu>()).map(|record| Gpu::read_from_bytes(record).ok()).collect::<Option<Vec<_>>>()
    };
    ask().filter(|gpus| !gpus.is_empty()).ok_or(Status::DRIVER_NOT_LOADED)
}

fn own_file() -> Option<PathBuf> {
    let mut object = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: when `dladdr` succeeds it fills the structure, whose name lasts while this library is loaded.
    unsafe {
        (libc::dladdr(own_file as *const c_void, object.as_mut_ptr()) != 0)
            .then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(object.assume_init().dli_fname).to_bytes())).into())
    }
}

/// Nothing here leaves the list broken by a panic.
fn lock() -> MutexGuard<'static, Vec<Vec<Gpu>>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}
