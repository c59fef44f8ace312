//! Starts a program that is held in memory, unseen by the process that we are a guest in.
//!
//! That process may have any number of threads, handle or ignore `SIGCHLD`, and wait for all its children. So we do
//! not fork, and the program is not its child: a go-between starts it and ends. The go-between sends no signal, and
//! only a wait that asks for such tasks finds it.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_short, c_void};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, ptr};

/// The number at which the new process finds its own program, after the three standard files.
const PROGRAM_FILE: c_int = 3;
/// The go-between only calls the C library.
const STACK_BYTES: usize = 256 << 10;

/// A file that has no name, and lives in memory.
pub fn memory_file() -> io::Result<File> {
    // SAFETY: the name ends in a NUL, and a descriptor that is returned is ours.
    unsafe {
        let file = libc::memfd_create(c"cutover-comgr".as_ptr(), libc::MFD_CLOEXEC);
        if file < 0 { Err(io::Error::last_os_error()) } else { Ok(OwnedFd::from_raw_fd(file).into()) }
    }
}

/// The path of the loaded file that holds an address.
pub fn file_holding(address: *const c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: any address may be asked about. On success the structure is filled, and its name is a string.
    let name = unsafe {
        (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// Runs an executable with one argument, and with `files` as its standard input, output and error.
pub fn detached(executable: &[u8], argument: &Path, files: [BorrowedFd<'_>; 3]) -> io::Result<()> {
    let mut program = memory_file()?;
    program.write_all(executable)?;
    let mut command = loader_command()?;
    command.extend([format!("/proc/self/fd/{PROGRAM_FILE}").into(), argument.into()]);
    let command = c_strings(command)?;
    let environment = c_strings(env::vars_os().map(|(name, value)| [name, value].join("=".as_ref())))?;

    let [input, output, error] = files.map(|file| file.as_raw_fd());
    let (command, environment) = (pointers(&command), pointers(&environment));
    let mut request = Request { files: [input, output, error, program.as_raw_fd()], command, environment, error: 0 };
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let stack_top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: this thread sleeps until the go-between has ended, so that has the request, the stack and the thread's
    // local storage to itself. With all signals blocked, none of the process's handlers runs in it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let flags = libc::CLONE_VM | libc::CLONE_VFORK;
        match libc::clone(go_between, stack_top.cast(), flags, (&raw mut request).cast()) {
            -1 => request.error = *libc::__errno_location(),
            task => _ = libc::waitpid(task, ptr::null_mut(), libc::__WCLONE),
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
    if request.error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(request.error)) }
}

/// How this process's own dynamic loader is run, since that is the one which ROCm is known to load under. It also
/// needs no permission to execute a file in memory.
fn loader_command() -> io::Result<Vec<OsString>> {
    // SAFETY: it has no precondition.
    let base = unsafe { libc::getauxval(libc::AT_BASE) };
    if let Some(loader) = file_holding(ptr::without_provenance(base as usize)) {
        return Ok(vec![loader.into()]);
    }
    // The user ran a loader by name, as one does to use the C library that lies beside it.
    let loader = fs::read_link("/proc/self/exe")?;
    let folders = loader.parent().map(OsString::from).into_iter().chain(env::var_os("LD_LIBRARY_PATH"));
    let folders = folders.filter(|folder| !folder.is_empty()).collect::<Vec<_>>().join(":".as_ref());
    Ok(vec![loader.into(), "--library-path".into(), folders])
}

fn c_strings(strings: impl IntoIterator<Item = OsString>) -> io::Result<Vec<CString>> {
    strings.into_iter().map(|string| Ok(CString::new(string.into_vec())?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

struct Request {
    /// What the new process has as its files 0 to [`PROGRAM_FILE`].
    files: [c_int; 4],
    command: Vec<*mut c_char>,
    environment: Vec<*mut c_char>,
    /// The answer: an `errno`, or 0.
    error: c_int,
}

/// Shares the process's memory but not its table of files. It must not allocate, lock or panic.
extern "C" fn go_between(request: *mut c_void) -> c_int {
    // In a session of its own, the program outlives a Ctrl-C that the process handles.
    const FLAGS: c_int = libc::POSIX_SPAWN_SETSID as c_int | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
    let (mut attributes, mut signals) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `detached` lends us its request, whose lists end in a null. Each structure is set up before it is read.
    unsafe {
        let request = &mut *request.cast::<Request>();
        // If the process has closed a standard file, one of ours may have its number.
        let files = request.files.map(|file| libc::fcntl(file, libc::F_DUPFD_CLOEXEC, PROGRAM_FILE + 1));
        if files.contains(&-1) || (0..).zip(files).any(|(number, file)| libc::dup2(file, number) < 0) {
            request.error = *libc::__errno_location();
            return 0;
        }
        libc::posix_spawnattr_init(attributes.as_mut_ptr());
        libc::posix_spawnattr_setflags(attributes.as_mut_ptr(), FLAGS as c_short);
        libc::sigfillset(signals.as_mut_ptr());
        libc::posix_spawnattr_setsigdefault(attributes.as_mut_ptr(), signals.as_ptr());
        libc::sigemptyset(signals.as_mut_ptr());
        libc::posix_spawnattr_setsigmask(attributes.as_mut_ptr(), signals.as_ptr());
        let (command, environment) = (request.command.as_ptr(), request.environment.as_ptr());
        request.error =
            libc::posix_spawn(ptr::null_mut(), *command, ptr::null(), attributes.as_ptr(), command, environment);
    }
    0
}
