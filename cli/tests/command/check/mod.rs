//! `check`: its report and its status. The kinds of bug are tested with CUDA programs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{User, assert_contains, fails};

const PTX: &str = "\
.version 7.0
.target sm_70
.address_size 64
.entry _Z4fillPi(.param .u64 out) {
    .reg .u32 index;
    .reg .u64 address;
    ld.param.u64 address, [out];
    mov.u32 index, %tid.x;
    mad.wide.u32 address, index, 4, address;
    // .loc 1 2 5
    st.global.u32 [address], index;
}
// .file 1 \"fill.cu\"
";
const SOURCE: &str = "__global__ void fill(int *out) {\n    out[threadIdx.x] = threadIdx.x;\n}\n";

fn with_client() -> User {
    let user = User::new();
    user.build(include_str!("client.c"), "client", &[]);
    fs::write(user.path("plain.ptx"), PTX).unwrap();
    fs::write(user.path("lines.ptx"), PTX.replace("// ", "")).unwrap();
    fs::write(user.path("fill.cu"), SOURCE).unwrap();
    user
}

impl User {
    fn check(&self, script: &str) -> Command {
        self.cutover(&["check", "--json", "report.json", "--", "sh", "-c", script])
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("report.json")).unwrap()).unwrap()
    }
}

#[test]
fn the_json_report_has_its_documented_form() {
    let user = with_client();
    fails(
        &mut user.check("./client lines.ptx 34 1"),
        1,
        &["| out[threadIdx.x] = threadIdx.x;", "1 error and 0 warnings"],
    );
    let mut report = user.report();
    assert!(report["findings"][0]["processes"][0]["pid"].take().is_u64());
    let memory = report["findings"][0]["memory"].clone();
    let [address, start] = [&memory["address"], &memory["object"]["start"]].map(|text| text.as_str().unwrap());
    let number = |text: &str| u64::from_str_radix(&text[2..], 16).unwrap();
    assert_eq!(number(address), number(start) + 128);

    let frame = json!({
        "function": "fill(int*)", "file": "fill.cu", "line": 2, "column": 5, "source": "out[threadIdx.x] = threadIdx.x;",
    });
    let home = user.home.path().canonicalize().unwrap();
    let finding = json!({
        "kind": "out-of-bounds",
        "severity": "error",
        "message": "access out of bounds in global memory",
        "kernel": { "name": "fill(int*)", "mangled": "_Z4fillPi" },
        "sites": [{
            "action": "writes 4 bytes",
            "block": [0, 0, 0],
            "thread": [32, 0, 0],
            "frames": [frame],
            "ptx": { "unit": null, "line": 11, "text": "st.global.u32 [address], index;" },
        }],
        "memory": {
            "space": "global",
            "address": address,
            "description": format!("just past the end of device allocation 1 (128 bytes at {start})"),
            "object": { "name": "device allocation 1", "start": start, "bytes": 128, "offset": 128 },
        },
        "count": 2,
        "processes": [{ "pid": null, "program": home.join("client"), "directory": home }],
    });
    assert_eq!(
        report,
        json!({ "version": 1, "exit_status": 0, "processes": 1, "errors": 1, "warnings": 0, "findings": [finding] })
    );
}

#[test]
fn without_line_information_it_quotes_the_ptx() {
    let parts = ["at line 11 of the PTX\n      | st.global.u32 [address], index;", "compile with -lineinfo"];
    fails(&mut with_client().check("./client plain.ptx 33 1"), 1, &parts);
}

#[test]
fn the_findings_of_all_processes_are_folded_into_one_report() {
    let user = with_client();
    let script = "for n in 1 2 3 4; do ./client lines.ptx 33 50 & ./client lines.ptx 32 50 & done; wait";
    fails(&mut user.check(script), 1, &["200 times", "and 3 more", "1 error and 0 warnings in 8 processes"]);
    assert_eq!(user.report()["findings"][0]["processes"].as_array().unwrap().len(), 4);
}

#[test]
fn with_no_error_the_status_is_the_commands_own() {
    let user = with_client();
    fails(&mut user.check("./client plain.ptx 32 1"), 0, &["0 errors and 0 warnings in 1 process"]);
    fails(&mut user.check("./client plain.ptx 32 1 7"), 7, &["ended with status 7"]);
    fails(&mut user.check("exec ./client plain.ptx 32 1 crash"), 137, &["ended with status 137"]);
    fails(
        &mut user.check("./client plain.ptx 32 1 leak"),
        0,
        &["warning: memory was never freed", "0 errors and 1 warning"],
    );
    fails(&mut user.cutover(&["check", "absent"]), 127, &["absent: command not found"]);
}

#[test]
fn a_command_that_checks_nothing_does_not_pass() {
    fails(&mut User::new().check("true"), 1, &["nothing was checked"]);
    fails(&mut User::new().check("exit 3"), 3, &["nothing was checked"]);
}

#[test]
fn no_way_of_running_or_ending_loses_a_finding() {
    let user = with_client();
    for script in [
        "./client plain.ptx 33 1 crash; true",
        "./client plain.ptx 33 1 abrupt",
        "./client plain.ptx 33 1 closed",
        "CUTOVER_BACKEND=cpu ./client plain.ptx 33 1",
        "cd / && $HOME/client $HOME/plain.ptx 33 1",
        "trap exit USR1; ./client plain.ptx 33 1 late >/dev/null 2>&1 & wait",
    ] {
        fails(&mut user.check(script), 1, &["1 error and"]);
    }
}

#[test]
fn a_kernel_that_outlasts_its_process_is_a_warning() {
    let user = with_client();
    fs::write(user.path("endless.ptx"), PTX.replace("index;\n}", "index; again: bra again;\n}")).unwrap();
    fails(
        &mut user.check("./client endless.ptx 32 1 abrupt"),
        0,
        &["warning: the process ended with work still running"],
    );
}

#[test]
fn a_signal_ends_the_command_and_there_is_still_a_report() {
    let user = with_client();
    let mut command = user.check("exec ./client plain.ptx 33 1 hang");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_contains(&String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap(), &["status 143", "1 error"]);
    assert_eq!(user.report()["exit_status"], 143);
}

#[test]
fn a_source_file_is_quoted_however_it_was_saved() {
    let user = with_client();
    let windows = format!("\u{feff}{}", SOURCE.replace('\n', "\r\n").replace("    ", "\t"));
    let latin = [b"/* gr\xf6\xdfe */", SOURCE.as_bytes()].concat();
    for source in [windows.as_bytes(), &latin] {
        fs::write(user.path("fill.cu"), source).unwrap();
        fails(&mut user.check("./client lines.ptx 33 1"), 1, &["      | out[threadIdx.x] = threadIdx.x;\n"]);
    }
    // One that would never end is not read.
    fs::write(user.path("lines.ptx"), PTX.replace("// ", "").replace("fill.cu", "/dev/zero")).unwrap();
    fails(&mut user.check("./client lines.ptx 33 1"), 1, &["at /dev/zero:2:5", "| st.global.u32"]);
}

#[test]
fn no_control_character_reaches_the_terminal() {
    let user = with_client();
    fs::write(user.path("lines.ptx"), PTX.replace("// ", "").replace("fill.cu", "a\x1b[2J.cu")).unwrap();
    fs::write(user.path("a\x1b[2J.cu"), "\nring\x07 %s %n").unwrap();
    fails(&mut user.check("./client lines.ptx 33 1"), 1, &["at a\\u{1b}[2J.cu:2:5", "| ring\\u{7} %s %n"]);
    assert_eq!(user.report()["findings"][0]["sites"][0]["frames"][0]["file"], "a\x1b[2J.cu");
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let user = User::new();
    fails(&mut user.cutover(&["check", "--json", "absent/report", "touch", "ran"]), 1, &["cannot write absent/report"]);
    assert!(!user.path("ran").exists());
}
