//! The ignored tests use the ROCm that the driver would, or else that of `tests/setup-toolkits.sh`.

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::{env, fs, ptr, thread};

use super::*;

/// Set in a process that runs one test alone.
const ALONE: &str = "CUTOVER_TEST_ALONE";

pub fn toolkit_file(path: &str) -> PathBuf {
    let usual = || env::home_dir().unwrap().join(".cache/cutover-toolkits");
    let file = env::var_os("CUTOVER_TOOLKITS").map_or_else(usual, PathBuf::from).join("rocm-6.3").join(path);
    assert!(file.exists(), "{} is missing: run tests/setup-toolkits.sh rocm-6.3", file.display());
    file
}

fn library() -> PathBuf {
    locate().unwrap_or_else(|_| toolkit_file("lib/libamd_comgr.so.2"))
}

pub fn comgr() -> &'static Comgr {
    static COMGR: LazyLock<Comgr> = LazyLock::new(|| Comgr::at(library()));
    &COMGR
}

fn compile(comgr: &Comgr, body: &str) -> Result<Vec<u8>, CompileError> {
    let text = format!(
        "target triple = \"{TRIPLE}\"
        declare i32 @llvm.amdgcn.permlane16.var(i32, i32, i32, i1, i1)
        define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %x) {{
          {body}
          ret void
        }}"
    );
    comgr.compile(&"gfx1100".parse().unwrap(), &text)
}

#[test]
#[ignore = "needs ROCm"]
fn bad_text_gives_its_log_and_spoils_nothing() {
    let comgr = Comgr::at(library());
    let use_before_definition = "%a = add i32 %b, 1\n%b = add i32 %a, 1\nstore i32 %b, ptr addrspace(1) %out";
    let of_a_later_chip = "%a = call i32 @llvm.amdgcn.permlane16.var(i32 %x, i32 %x, i32 %x, i1 0, i1 0)
        store i32 %a, ptr addrspace(1) %out";
    for (body, complaint) in [
        ("frobnicate", "expected instruction opcode"),
        (use_before_definition, "does not dominate all uses"),
        (of_a_later_chip, "Cannot select"),
    ] {
        let message = compile(&comgr, body).unwrap_err().to_string();
        assert_eq!(message.matches(complaint).count(), 1, "{message}");
        assert!(compile(&comgr, "").unwrap().starts_with(b"\x7fELF"));
    }
    let Err(CompileError::Crashed(log)) = compile(&comgr, of_a_later_chip) else { panic!("comgr survived") };
    assert!(log.contains("comgr ended with"), "{log}");
}

#[test]
#[ignore = "needs ROCm"]
fn a_chip_that_comgr_lacks_is_named() {
    let chip = "gfx9999".parse().unwrap();
    assert_eq!(comgr().compile(&chip, ""), Err(CompileError::NewerChip(chip)));
}

#[test]
#[ignore = "needs ROCm"]
fn a_worker_that_has_gone_is_replaced() {
    let comgr = Comgr::at(library());
    let first = compile(&comgr, "").unwrap();
    comgr.workers[0].lock().unwrap().as_ref().unwrap().socket.shutdown(std::net::Shutdown::Both).unwrap();
    assert_eq!(compile(&comgr, "").unwrap(), first);
}

#[test]
#[ignore = "needs ROCm"]
fn more_threads_than_workers_each_get_their_own_answer() {
    let check = |mark: u32| {
        let object = compile(comgr(), &format!("store i32 {mark}, ptr addrspace(1) %out")).unwrap();
        assert!(object.windows(4).any(|word| word == mark.to_le_bytes()));
    };
    thread::scope(|scope| {
        (0..MAX_WORKERS as u32 + 2).for_each(|index| _ = scope.spawn(move || check(0x1234_5600 + index)))
    });
}

/// The worker ends at once, with a request too large for the socket still on its way.
fn use_a_library_that_is_not_comgr() {
    let outcome = compile(&Comgr::at("libm.so.6".into()), &" ".repeat(4 << 20));
    let Err(CompileError::Crashed(log)) = outcome else { panic!("{outcome:?}") };
    assert!(log.contains("amd_comgr_get_version") && log.contains("exit status: 1"), "{log}");
}

/// Changes what the whole process does with signals and files, so it starts itself again to be alone.
#[test]
fn the_program_sees_no_child_and_no_signal() {
    static SIGNALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: libc::c_int) {
        SIGNALLED.store(true, Ordering::SeqCst);
    }

    if env::var_os(ALONE).is_none() {
        let folder = tempfile::tempdir().unwrap();
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.args(["--exact", thread::current().name().unwrap()]).env(ALONE, "1").env("TMPDIR", folder.path());
        let output = alone.output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "the worker left files behind");
        return;
    }
    for disposition in [note as *const () as libc::sighandler_t, libc::SIG_IGN] {
        // SAFETY: the handler only sets a flag, and nothing here reads the standard input.
        unsafe {
            libc::signal(libc::SIGCHLD, disposition);
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::close(libc::STDIN_FILENO);
        }
        use_a_library_that_is_not_comgr();
        // SAFETY: the status may be null.
        assert_eq!(unsafe { libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG | libc::__WALL) }, -1);
        assert!(!SIGNALLED.load(Ordering::SeqCst));
    }
}
