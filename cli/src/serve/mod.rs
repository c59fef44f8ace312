//! `cutover serve`: a device for each guest that connects to a socket.

mod socket;

use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Error, Result, ensure};
use clap::{Args, ValueEnum};
use cuda::Linux;
use cutover_core::backend::Backend;
use cutover_core::limits::Limits;
use cutover_core::vfs::{Memunits, Ulunits};
use cutover_interp::Interpreter;
use cutover_remote::Handler;
use embedded_io_adapters::std::FromStd;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// A failure to accept, such as a lack of descriptors, would otherwise repeat without pause.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What guests' kernels run on.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Device {
    /// An interpreter for each guest, which contains a hostile one
    InterpIsolated,
    /// Native code, for guests that are trusted with the server and with each other
    Cpu,
    /// The first AMD GPU, for such guests too
    Hip,
    /// The first Intel GPU, for such guests too
    LevelZero,
}

#[derive(Args)]
pub struct Serve {
    /// The Unix socket to make, which only you can open
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// Where kernels run
    #[arg(long, default_value = "interp-isolated")]
    backend: Device,
    /// How many guests are served at once
    #[arg(long, value_name = "COUNT", default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    guests: u32,
    /// Each guest's device memory, such as 512M
    #[arg(long, value_name = "SIZE", default_value_t = Memunits(Limits::default().memory_bytes))]
    memory: Memunits,
    /// The interpreter's own memory for each guest's code and running blocks
    #[arg(long, value_name = "SIZE", default_value_t = Memunits(Limits::default().working_bytes))]
    working_memory: Memunits,
    /// Each guest's allocations, compiled kernels and running launches together
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().handles)]
    handles: u32,
    /// The work of compiling one kernel, in about instructions passed over
    #[arg(long, value_name = "UNITS", default_value_t = Ulunits(Limits::default().compile_work))]
    compile_work: Ulunits,
    /// The steps of one launch on the interpreter, or inf [default: 4294967296]
    #[arg(long, value_name = "COUNT")]
    steps: Option<Ulunits>,
}

struct Server {
    limits: Limits,
    /// The backend of all guests, unless each has an interpreter.
    shared: Option<Arc<dyn Backend>>,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
        let (listener, _file) = socket::listen(&self.socket)?;
        let (server, guests) = (Arc::new(self.server()?), self.guests as usize);
        log(format_args!("serving at {}", self.socket.display()));
        thread::Builder::new().spawn(move || server.accept_all(&listener, guests))?;
        signals.forever().next();
        Ok(())
    }

    fn server(&self) -> Result<Server> {
        let mut limits = Limits::default();
        (limits.memory_bytes, limits.working_bytes) = (self.memory.0, self.working_memory.0);
        (limits.handles, limits.compile_work) = (self.handles, self.compile_work.0);
        if self.backend == Device::InterpIsolated {
            limits.steps = self.steps.map(|steps| steps.0).or(limits.steps);
            return Ok(Server { limits, shared: None });
        }
        ensure!(self.steps.is_none(), "only the interpreter can count --steps");
        limits.steps = None;
        let name = self.backend.to_possible_value().context("the backend has no name")?;
        let backend = cuda::open_backend(name.get_name()).map_err(Error::msg)?.into_iter().next();
        log(format_args!(
            "kernels on {} can reach the server's memory and every guest's, and cannot be cancelled",
            name.get_name()
        ));
        Ok(Server { limits, shared: Some(backend.context("the backend has no device")?) })
    }
}

impl Server {
    fn accept_all(self: Arc<Self>, listener: &UnixListener, most: usize) {
        for (number, stream) in (1u64..).zip(listener.incoming()) {
            // Each guest's thread holds one reference, and this thread another.
            if Arc::strong_count(&self) > most {
                log(format_args!("guest {number} is turned away, since --guests is {most}"));
                continue;
            }
            let server = self.clone();
            let serve = move |stream| {
                let ending = server.serve(stream, number);
                drop(server);
                log(format_args!(
                    "guest {number} holds nothing any more: {}",
                    ending.unwrap_or_else(|error| error.to_string())
                ));
            };
            if let Err(error) = stream.and_then(|stream| thread::Builder::new().spawn(|| serve(stream))) {
                log(format_args!("guest {number} cannot be served: {error}"));
                thread::sleep(RETRY_PAUSE);
            }
        }
    }

    /// Gives the reason why the connection is over.
    fn serve(&self, stream: UnixStream, number: u64) -> Result<String> {
        log(format_args!("guest {number} is process {}", cuda::vfs::peer(&stream)?.pid));
        let own = || Arc::new(Interpreter::isolated(Arc::new(Linux), self.limits.memory_bytes)) as _;
        let handler = Handler::new(self.shared.clone().unwrap_or_else(own), self.limits.clone())?;
        Ok(handler.serve(FromStd::new(stream)).to_string())
    }
}

fn log(line: fmt::Arguments<'_>) {
    Linux.write_line(line);
}
