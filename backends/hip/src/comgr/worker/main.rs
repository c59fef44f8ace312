//! The program in which comgr runs, so that its crashes and its libLLVM stay out of the user's.
//!
//! Its argument is the path of comgr, and its standard input is a socket that speaks [`protocol`]. It forks once: the
//! child compiles, and the parent stays to log how that ended and to remove what comgr left behind. It ends when the
//! socket closes, or has been idle for a while. `build.rs` compiles it, with no crate but `std`.

mod api;
#[path = "../protocol.rs"]
mod protocol;

use std::ffi::{CString, OsStr, c_char, c_int, c_short, c_ulong};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, fs, io, thread};

use api::{Comgr, Failure};

/// Programs compile in bursts, and comgr holds about 100 MB.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// LLVM recurses as deeply as a kernel's expressions and branches nest.
const STACK_BYTES: usize = 256 << 20;
const SOCKET: c_int = 0;
const LAST_STANDARD_FILE: c_int = 2;

#[repr(C)]
struct PollFd {
    file: c_int,
    events: c_short,
    returned_events: c_short,
}

unsafe extern "C" {
    fn close(file: c_int) -> c_int;
    fn fork() -> c_int;
    fn mkdtemp(template: *mut c_char) -> *mut c_char;
    fn poll(files: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn waitpid(child: c_int, status: *mut c_int, options: c_int) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

fn main() -> ExitCode {
    supervise().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn supervise() -> io::Result<()> {
    let library = env::args_os().nth(1).ok_or_else(|| io::Error::other("the argument must be the path of comgr"))?;
    close_inherited_files()?;
    fs::write("/proc/self/comm", "cutover-comgr").ok();
    let folder = temporary_folder()?;
    let mut status = 0;
    // SAFETY: the process has one thread, so the child inherits no lock and nobody reads the environment.
    unsafe {
        env::set_var("TMPDIR", &folder);
        // The log that comgr keeps for its caller would be lost in a crash.
        env::set_var("AMD_COMGR_REDIRECT_LOGS", "stderr");
        match fork() {
            0 => serve_until_hung_up(library.as_os_str()),
            -1 => eprintln!("cannot fork: {}", io::Error::last_os_error()),
            child => _ = waitpid(child, &raw mut status, 0),
        }
    }
    if status != 0 {
        eprintln!("comgr ended with {}", ExitStatus::from_raw(status));
    }
    fs::remove_dir_all(folder)
}

/// Whoever reads one of the user's pipes would otherwise wait for us to end.
fn close_inherited_files() -> io::Result<()> {
    let entries = fs::read_dir("/proc/self/fd")?.flatten();
    let files: Vec<c_int> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for file in files.into_iter().filter(|&file| file > LAST_STANDARD_FILE) {
        // SAFETY: nothing in this program owns a file yet.
        unsafe { close(file) };
    }
    Ok(())
}

fn temporary_folder() -> io::Result<PathBuf> {
    let mut path =
        CString::new(env::temp_dir().join("cutover-XXXXXX").into_os_string().into_vec())?.into_bytes_with_nul();
    // SAFETY: the template is writable and ends in a NUL.
    if unsafe { mkdtemp(path.as_mut_ptr().cast()) }.is_null() {
        let cause = io::Error::last_os_error();
        return Err(io::Error::other(format!(
            "cannot make a folder in {} (TMPDIR): {cause}",
            env::temp_dir().display()
        )));
    }
    path.pop();
    Ok(OsStr::from_bytes(&path).into())
}

/// Ends without exit handlers, since the other thread may be deep in LLVM.
fn serve_until_hung_up(library: &OsStr) -> ! {
    let library = library.to_owned();
    let server = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || match Comgr::open(&library) {
        Ok(comgr) => {
            // It fails only when nobody is there or nobody asks.
            serve(&comgr).ok();
            _exit(0)
        }
        Err(cause) => fail(&cause),
    });
    if let Err(error) = server {
        fail(&format!("cannot start a thread: {error}"));
    }
    let mut hang_up = PollFd { file: SOCKET, events: 0, returned_events: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    while unsafe { poll(&raw mut hang_up, 1, -1) } < 1 {}
    _exit(0)
}

fn fail(cause: &str) -> ! {
    eprintln!("{cause}");
    _exit(1)
}

fn serve(comgr: &Comgr) -> io::Result<()> {
    // SAFETY: nothing else uses the standard input.
    let socket = &*Box::leak(Box::new(unsafe { UnixStream::from_raw_fd(SOCKET) }));
    socket.set_read_timeout(Some(IDLE_LIMIT))?;
    loop {
        let [isa, text] = protocol::receive(socket)?;
        match comgr.compile(&CString::new(isa)?, &text) {
            Ok(object) => protocol::send(socket, [protocol::COMPILED, &object])?,
            Err(Failure::UnknownIsa) => protocol::send(socket, [protocol::UNKNOWN_ISA, &[]])?,
            Err(Failure::Status { step, status }) => {
                eprintln!("{step} gave status {status}");
                protocol::send(socket, [protocol::FAILED, &[]])?;
            }
        }
    }
}
