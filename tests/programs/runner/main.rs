//! Runs every CUDA program of this package through `cutover run`, on each backend and CUDA runtime.
//!
//! A test is named `PROGRAM::RUNTIME::BACKEND`. All need NVIDIA's toolkits, so all are marked as ignored.

mod program;
mod toolkit;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, ensure};
use libtest_mimic::{Arguments, Trial};

use program::Program;
use toolkit::{RUNTIMES, Runtime};

const BACKENDS: [&str; 2] = ["interp", "cpu"];

/// Only a program that hangs takes this long.
const TIME_LIMIT: &str = "120s";

/// The exit status of `timeout` when the limit ended the command.
const TIMED_OUT: i32 = 124;

fn main() -> Result<std::process::ExitCode> {
    let mut trials = Vec::new();
    let programs: Vec<_> = Program::all()?.into_iter().map(Arc::new).collect();
    // With programs innermost, tests that run side by side compile different ones.
    for backend in BACKENDS {
        for runtime in &RUNTIMES {
            for program in programs.iter().filter(|program| is_wanted(program, runtime)).cloned() {
                let name = format!("{}::{}::{backend}", program.name, runtime.name);
                let test = move || check(&program, runtime, backend).map_err(|error| format!("{error:#}").into());
                trials.push(Trial::test(name, test).with_kind("needs nvcc").with_ignored_flag(true));
            }
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

/// A program that is slow to build runs on the static runtimes only, and unless `CUTOVER_ALL_BUILDS` is set, each
/// of its builds on one of them.
fn is_wanted(program: &Program, runtime: &Runtime) -> bool {
    match program.build.as_deref() {
        build if runtime.clang => program.is_also_built_by_clang() && build != Some("-G"),
        None => true,
        Some(_) if std::env::var_os("CUTOVER_ALL_BUILDS").is_some() => runtime.name.ends_with("static"),
        Some("-G") => runtime.name == "12.9-static",
        Some(_) => runtime.name == "13.2-static",
    }
}

fn check(program: &Program, runtime: &Runtime, backend: &str) -> Result<()> {
    let executable = runtime.build(program)?;
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5s", TIME_LIMIT]).arg(cutover()?);
    command.args(["run", "--backend", backend, "--"]).arg(&executable);
    command.env("LD_LIBRARY_PATH", runtime.library_folder()).envs(program.environment());
    let output = command.output().context("cannot start `timeout`")?;

    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let verdict = || {
        ensure!(output.status.code() != Some(TIMED_OUT), "it did not end within {TIME_LIMIT}");
        ensure!(output.status.success(), "it ended with {}", output.status);
        program.check_output(&stdout, &stderr, runtime.version)
    };
    verdict().map_err(|why| anyhow!("{why}\n--- command\n{command:?}\n--- stdout\n{stdout}--- stderr\n{stderr}"))
}

/// The `cutover` command. Cargo builds no other package's binary for a test, so the first caller does.
fn cutover() -> Result<&'static Path> {
    static BUILT: LazyLock<escargot::error::CargoResult<PathBuf>> = LazyLock::new(|| {
        let built = escargot::CargoBuild::new().package("cutover").bin("cutover").current_release().run()?;
        Ok(built.path().to_owned())
    });
    BUILT.as_deref().map_err(|error| anyhow!("cannot build the cutover command: {error}"))
}
