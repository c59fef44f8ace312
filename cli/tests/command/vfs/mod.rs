//! `cutover vfs`, on a running program.

mod mount;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};

use crate::{CUTOVER, User, assert_contains, fails, succeeds};

/// `program.c`, which ends when it is dropped.
struct Program {
    user: User,
    child: Child,
    pid: String,
}

impl Program {
    fn start() -> Self {
        let user = User::new();
        user.build(include_str!("program.c"), "program", &[]);
        let mut run = user.cutover(&["run", "--backend", "interp", "--", "./program"]);
        let child = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut program = Self { user, child, pid: String::new() };
        program.pid = program.tell("");
        program
    }

    /// Gives the process id that it prints next.
    fn tell(&mut self, letter: &str) -> String {
        self.child.stdin.as_mut().unwrap().write_all(letter.as_bytes()).unwrap();
        BufReader::new(self.child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }

    fn vfs(&self, arguments: &[&str]) -> Command {
        self.user.cutover(&[&["vfs", &self.pid], arguments].concat())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // This closes its input first.
        self.child.wait().unwrap();
    }
}

#[test]
fn dumps_lists_reads_and_writes() {
    let program = Program::start();
    let dump = succeeds(&mut program.vfs(&[]));
    let parts = ["/size: 4K\n", "/kernels/_Z4stepv/name: step()\n", "/_Z4stepv/launches: 3\n", "-> ../../devices/0\n"];
    assert_contains(&dump, &parts);
    let top = "devices/\ncontexts/\nstreams/\nallocations/\npools/\nmodules/\nsettings/\n";
    assert_eq!(succeeds(&mut program.vfs(&["--list"])), top);
    assert_eq!(succeeds(&mut program.vfs(&["/settings/"])), "settings/log_level: warn\nsettings/trace: 0\n");

    let (link, _) = dump.lines().find_map(|line| line.split_once(" -> ")).unwrap();
    assert_contains(&succeeds(&mut program.vfs(&[link, "-l"])), &["devices/0/name: Cutover", "devices/0/memory/\n"]);
    assert_eq!(succeeds(&mut program.vfs(&["devices/0/memory/limit", "--write", "1gb"])), "");
    assert_eq!(succeeds(&mut program.vfs(&["devices/0/memory/limit"])), "1G\n");

    fails(&mut program.vfs(&["no\x1b[2J"]), 1, &[r"cutover: no\u{1b}[2J: no such file or directory"]);
    fails(&mut program.vfs(&["devices/0/name", "-w", "1"]), 1, &["devices/0/name: not a setting"]);
    fails(&mut program.vfs(&["settings/trace", "-w", "-1"]), 1, &["settings/trace: the value must be a whole number"]);
    fails(&mut program.vfs(&["--write", "1"]), 2, &["PATH"]);
}

#[test]
fn the_tree_goes_with_its_process_and_not_to_a_child() {
    let mut program = Program::start();
    succeeds(&mut program.vfs(&["settings/log_level", "-w", "off"]));
    assert_eq!(program.tell("x"), program.pid);
    assert_eq!(succeeds(&mut program.vfs(&["settings/log_level"])), "warn\n");

    let forked = program.tell("f");
    fails(&mut program.user.cutover(&["vfs", &forked]), 1, &["serves no tree", "cuInit"]);
    assert_eq!(succeeds(&mut program.vfs(&["devices/0/memory/used"])), "4K\n");

    let _keeps_the_child = program.child.stdin.take();
    program.child.kill().unwrap();
    program.child.wait().unwrap();
    fails(&mut program.vfs(&[]), 1, &[&format!("process {}: there is no such process", program.pid)]);
    assert!(listen_as(program.child.id()).is_ok());
}

fn listen_as(process: u32) -> std::io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(cuda::vfs::address(process))?)
}

#[test]
fn only_the_process_itself_is_believed_and_its_text_stays_text() {
    let user = User::new();
    let mut other = user.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let _taken = listen_as(other.id()).unwrap();
    fails(&mut user.cutover(&["vfs", &other.id().to_string()]), 1, &["another process has taken"]);
    other.wait().unwrap();

    let listener = listen_as(process::id()).unwrap();
    let printed_for = |replies: &str| {
        let mut command = user.cutover(&["vfs", &process::id().to_string()]);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(replies.as_bytes()).unwrap();
        BufReader::new(socket).lines().next();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let cut_short = printed_for("ready\t1\ndirectory\t\t\nfile\ta\x07\t\x1b[2J\r\nfile\tb\t1");
    assert_eq!(cut_short, format!("a\\u{{7}}: \\u{{1b}}[2J\\r\ncutover: process {}: it has ended\n", process::id()));
    assert_contains(&printed_for("ready\t1\nfile\ta\t\x1b[2J\n"), &[r"\u{1b}[2J"]);
    assert_contains(&printed_for("refused\t\x1b[2J\n"), &[r"\u{1b}[2J"]);
    assert_contains(&printed_for("ready\t2\n"), &["another version"]);
}

#[test]
#[ignore = "needs root"]
fn another_user_is_refused() {
    let program = Program::start();
    // The other user may not be able to enter the folder that the command is in.
    let command = fs::File::open(CUTOVER).unwrap();
    let mut stranger = Command::new("/proc/self/fd/0");
    stranger.stdin(command).uid(54321).args(["vfs", &program.pid, "settings/trace", "-w", "inf"]);
    fails(&mut stranger, 1, &["only the same user can connect"]);
    assert_eq!(succeeds(&mut program.vfs(&["settings/trace"])), "0\n");
}
