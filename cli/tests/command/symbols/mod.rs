//! `demangle`, `symbolize` and `inspect`.

mod demangle;
mod faults;
mod inspect;
mod symbolize;
mod vendors;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use rustix::pty;
use serde_json::Value;

use crate::{User, succeeds};

/// Written by `cutover compile`.
const AMDGPU: &[u8] = include_bytes!("mirror.gfx1100");

impl User {
    fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Gives a command `input` on standard input.
    fn feed<'c>(&self, command: &'c mut Command, input: impl AsRef<[u8]>) -> &'c mut Command {
        self.save("stdin", input);
        command.stdin(File::open(self.path("stdin")).unwrap())
    }

    /// What a command shows on a terminal. It must be little, since it is read only afterwards.
    fn on_terminal(&self, command: &mut Command) -> String {
        let screen =
            pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&screen).unwrap();
        let name = pty::ptsname(&screen, []).unwrap().into_string().unwrap();
        let mut terminal = File::options().write(true).open(name).unwrap();
        let status = command.stdout(terminal.try_clone().unwrap()).stderr(terminal.try_clone().unwrap()).status();
        assert!(status.unwrap().success());
        terminal.write_all(b"\0").unwrap();
        let shown = BufReader::new(File::from(screen)).split(0).next().unwrap().unwrap();
        String::from_utf8(shown).unwrap()
    }

    /// The modules that `inspect --json` finds.
    fn modules(&self, file: &str) -> Vec<Value> {
        let report: Value = serde_json::from_str(&succeeds(&mut self.cutover(&["inspect", "--json", file]))).unwrap();
        list(&report["modules"]).to_vec()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
