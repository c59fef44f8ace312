//! The contenders, and this process's side of the conversation with a contender's worker.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, fmt, net};

use anyhow::{Context, Result, ensure};
use borsh::BorshDeserialize;
use tempfile::TempDir;

use crate::worker::{self, Channel, Launch, Parameter, Request};
use crate::workload::{Argument, Workload};

/// Buffers travel in pieces this large, so that they add next to nothing to a worker's memory.
const PIECE: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Contender {
    /// Cutover's CPU backend
    Cutover,
    /// Intel's OpenCL runtime for CPUs
    Intel,
    /// The same, told to use 16 lanes
    Intel16,
    /// PoCL
    Pocl,
    /// Cutover's SPIR-V, on Intel's runtime
    #[value(skip)]
    Spirv,
    /// OpenCL C on that runtime, with the same size of sub-group
    #[value(skip)]
    Intel32,
    /// Cutover's interpreter
    #[value(skip)]
    Interp,
    /// The same, under `cutover check`
    #[value(skip)]
    Checker,
    /// With its checks of races and of uninitialised values
    #[value(skip)]
    Oclgrind,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cutover => "Cutover",
            Self::Intel => "Intel",
            Self::Intel16 => "Intel, 16 lanes",
            Self::Pocl => "PoCL",
            Self::Spirv => "Cutover SPIR-V",
            Self::Intel32 => "Intel, 32 lanes",
            Self::Interp => "Cutover interpreter",
            Self::Checker => "Cutover checker",
            Self::Oclgrind => "Oclgrind",
        })
    }
}

impl Contender {
    /// Whether it runs the PTX.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Cutover | Self::Spirv | Self::Interp | Self::Checker)
    }

    /// The command that starts a worker on this contender, with nothing in its caches.
    fn worker(self, toolkits: &Path, empty_folder: &Path) -> Result<Command> {
        let this_program = env::current_exe()?;
        let launcher: Option<&[&str]> = match self {
            Self::Cutover => Some(&["run", "--backend", "cpu"]),
            Self::Interp => Some(&["run", "--backend", "interp"]),
            Self::Checker => Some(&["check"]),
            _ => None,
        };
        if let Some(launcher) = launcher {
            let mut command = Command::new(this_program.with_file_name("cutover"));
            command.args(launcher).arg("--").arg(this_program);
            command.env(worker::API_VARIABLE, worker::CUDA).env("XDG_CACHE_HOME", empty_folder);
            return Ok(command);
        }
        let prefix = toolkits.join(match self {
            Self::Pocl => "pocl",
            Self::Oclgrind => "oclgrind",
            _ => "intel-opencl",
        });
        ensure!(prefix.exists(), "{} is missing: start the benchmark with tests/bench/run.sh", prefix.display());
        let mut command = Command::new(this_program);
        let api = if self == Self::Spirv { worker::SPIRV } else { worker::OPENCL };
        command.env(worker::API_VARIABLE, api).env("POCL_CACHE_DIR", empty_folder);
        command.env("LD_LIBRARY_PATH", prefix.join("lib")).env("OCL_ICD_VENDORS", prefix.join("etc/OpenCL/vendors"));
        if self == Self::Oclgrind {
            command.env("OPENCL_DYLIB_PATH", prefix.join("lib/liboclgrind-rt.so"));
            command.env("OCLGRIND_DATA_RACES", "1").env("OCLGRIND_UNINITIALIZED", "1");
            // More threads would only add to its time, and so would printing its false alarms on `nbody`.
            command.env("OCLGRIND_NUM_THREADS", "1").env("OCLGRIND_MAX_ERRORS", "0");
        }
        if self == Self::Intel16 {
            command.env("CL_CONFIG_CPU_VECTORIZER_MODE", "16");
        }
        Ok(command)
    }
}

/// A workload whose buffers are on a contender's device.
pub struct Kernel {
    launch: Launch,
    /// The worker's number for each of [`Workload::buffers`].
    buffers: Vec<usize>,
}

/// A running worker. It ends when this is dropped.
pub struct Session {
    contender: Contender,
    process: Child,
    channel: Channel,
    _cache: TempDir,
}

impl Session {
    pub fn start(contender: Contender, toolkits: &Path) -> Result<Self> {
        let cache = TempDir::new()?;
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = contender.worker(toolkits, cache.path())?;
        if matches!(contender, Contender::Spirv | Contender::Intel32 | Contender::Checker | Contender::Oclgrind) {
            command.env(worker::PINNED_VARIABLE, "1");
        }
        let process = command.stdin(OwnedFd::from(theirs)).spawn();
        let process = process.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { contender, process, channel: Channel::new(ours), _cache: cache })
    }

    /// Loads the runtime and makes a context. Gives the time that took.
    pub fn open(&mut self) -> Result<Duration> {
        self.ask(&Request::Open).map(Duration::from_nanos)
    }

    /// Hands over the kernels, as `ptx` or as OpenCL C. Gives the time that took.
    pub fn build(&mut self, ptx: &str) -> Result<Duration> {
        let twins = include_str!("../kernels.cl");
        let source = match self.contender {
            ours if ours.is_ours() => ptx.to_owned(),
            Contender::Intel32 => format!("#define SUB_GROUP_SIZE 32\n{twins}"),
            _ => twins.to_owned(),
        };
        self.ask(&Request::Build { source }).map(Duration::from_nanos)
    }

    pub fn upload(&mut self, workload: &Workload) -> Result<Kernel> {
        let mut buffers = Vec::new();
        let mut parameters = Vec::new();
        for argument in &workload.arguments {
            parameters.push(match argument {
                Argument::Scalar(bits) => Parameter::Scalar(*bits),
                Argument::Buffer(buffer) => {
                    let number = self.ask(&Request::Allocate { len: buffer.initial.len() })?;
                    buffers.push(number);
                    Parameter::Buffer(number)
                }
            });
        }
        let launch =
            Launch { kernel: workload.name.to_owned(), grid: workload.grid, block: workload.block, parameters };
        let kernel = Kernel { launch, buffers };
        self.fill(&kernel, workload)?;
        Ok(kernel)
    }

    /// Gives each buffer its initial contents.
    pub fn fill(&mut self, kernel: &Kernel, workload: &Workload) -> Result<()> {
        for (&buffer, contents) in kernel.buffers.iter().zip(workload.buffers()) {
            for (index, piece) in contents.initial.chunks(PIECE).enumerate() {
                self.ask::<()>(&Request::Write { buffer, offset: index * PIECE, bytes: piece.to_vec() })?;
            }
        }
        Ok(())
    }

    /// Launches a kernel `count` times, and gives the wall time of each launch and the wait for its end.
    pub fn launch(&mut self, kernel: &Kernel, count: usize) -> Result<Vec<Duration>> {
        let nanoseconds: Vec<u64> = self.ask(&Request::Launch { launch: kernel.launch.clone(), count })?;
        Ok(nanoseconds.into_iter().map(Duration::from_nanos).collect())
    }

    /// Fails unless each buffer holds what one launch must leave in it.
    pub fn check(&mut self, kernel: &Kernel, workload: &Workload) -> Result<()> {
        for (position, (&buffer, contents)) in kernel.buffers.iter().zip(workload.buffers()).enumerate() {
            let len = contents.initial.len();
            let mut bytes = Vec::with_capacity(len);
            for offset in (0..len).step_by(PIECE) {
                bytes.extend(self.ask::<Vec<u8>>(&Request::Read { buffer, offset, len: PIECE.min(len - offset) })?);
            }
            contents.check(&bytes).with_context(|| format!("{} is wrong in its buffer {position}", workload.name))?;
        }
        Ok(())
    }

    pub fn peak_bytes(&mut self) -> Result<usize> {
        self.ask(&Request::PeakBytes)
    }

    /// Ends the worker, which must end well. Under the checker, that means with no error found.
    pub fn finish(mut self) -> Result<()> {
        self.channel.socket().shutdown(net::Shutdown::Both)?;
        let status = self.process.wait()?;
        ensure!(status.success(), "{} ended with {status}", self.contender);
        Ok(())
    }

    fn ask<Answer: BorshDeserialize>(&mut self, request: &Request) -> Result<Answer> {
        self.channel.send(request).and_then(|()| self.channel.receive()).context("its worker has ended")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // These fail only if the worker has ended already, which `ask` has reported.
        _ = self.channel.socket().shutdown(net::Shutdown::Both);
        _ = self.process.wait();
    }
}
