//! The `cutover` command. `docs/command.md` is its manual.

mod caches;
#[cfg(feature = "interp")]
mod check;
mod compile;
mod demangle;
mod demo;
mod devices;
mod embedded;
mod input;
mod inspect;
mod launch;
#[cfg(feature = "remote")]
mod serve;
mod smi;
mod symbolize;
mod unpack;
mod vfs;

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;

use crate::launch::Setup;
use crate::smi::Smi;

/// Runs unmodified CUDA programs with no NVIDIA GPU
#[derive(Parser)]
#[command(name = "cutover", version)]
enum Action {
    /// Run a command with Cutover as its CUDA driver
    Run {
        #[command(flatten)]
        setup: Setup,
        /// The program and its arguments
        #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
        words: Vec<OsString>,
    },
    /// Run a command on the interpreter, and report the bugs in its CUDA code
    #[cfg(feature = "interp")]
    Check(check::Check),
    /// Print the set-up of `run` as shell lines, for: eval "$(cutover env)"
    Env(Setup),
    /// Draw a Julia set with a CUDA kernel, check it, and write a PNG
    Demo(demo::Demo),
    /// Read a running program's contexts, memory, streams and kernels, or change a setting
    Vfs(vfs::Vfs),
    /// Give a device of its own to each program that runs with `--backend remote`
    #[cfg(feature = "remote")]
    Serve(serve::Serve),
    /// List each backend's devices, or why it has none
    Devices,
    /// Compile PTX or a fatbin ahead of time, with no device
    Compile(compile::Compile),
    /// List the GPU code in a file, and say whether each kernel will run
    Inspect(inspect::Inspect),
    /// Turn C++ and Rust names back into what their authors wrote
    Demangle(demangle::Demangle),
    /// Find the function and source line at addresses in a code object
    Symbolize(symbolize::Symbolize),
}

impl Action {
    fn perform(self) -> Result<ExitCode> {
        match self {
            Self::Run { setup, words } => return setup.run(Command::new(&words[0]).args(&words[1..])),
            #[cfg(feature = "interp")]
            Self::Check(check) => return check.run(),
            Self::Demo(demo) => return demo.run(),
            Self::Env(setup) => setup.print()?,
            Self::Vfs(vfs) => vfs.run()?,
            #[cfg(feature = "remote")]
            Self::Serve(serve) => serve.run()?,
            Self::Devices => devices::list()?,
            Self::Compile(compile) => compile.run()?,
            Self::Inspect(inspect) => inspect.run()?,
            Self::Demangle(demangle) => demangle.run()?,
            Self::Symbolize(symbolize) => symbolize.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    let as_smi = env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(nvidia_ml::SMI));
    let outcome = if as_smi { Smi::parse().run() } else { Action::parse().perform() };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` may leave early, and needs no message.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("cutover: {error:#}");
        }
        ExitCode::FAILURE
    })
}
