//! The other end: reads and writes the tree of a process.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{iter, thread};

use cutover_core::symbols::Printable;
use cutover_core::vfs::wire::{MAX_REPLY_BYTES, Reply, Request};
use cutover_core::vfs::{self, Entry};

use super::socket;

/// A process that has only just started, or called `cuInit`, may not listen yet.
const START_UP: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(10);
/// How long a process may be silent.
const PATIENCE: Duration = Duration::from_secs(10);

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Failure {
    /// The connection is still good after this one, and after no other.
    #[error("{}", Printable(.0))]
    Tree(#[from] vfs::Error),
    #[error("there is no such process")]
    NoProcess,
    #[error(
        "it serves no tree. It must run on Cutover and have called cuInit, without CUTOVER_VFS=0, \
         in the same container as this command"
    )]
    NotServing,
    #[error("{}", Printable(.0))]
    Refused(String),
    #[error("another process has taken the name of its socket")]
    Impostor,
    #[error("it has not answered for {PATIENCE:?}. Is it stopped, or in a debugger?")]
    Silent,
    #[error("it has ended")]
    Ended,
    #[error("its answer is not understood. Does it run on another version of Cutover?")]
    Garbled,
    #[error(transparent)]
    System(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::NotServing,
            ErrorKind::WouldBlock => Self::Silent,
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Self::Ended,
            ErrorKind::InvalidData => Self::Garbled,
            _ => Self::System(error),
        }
    }
}

/// A connection to one process.
pub struct Client(BufReader<UnixStream>);

impl Client {
    /// Connects, and checks that the process itself answers.
    pub fn connect(process: u32) -> Result<Self, Failure> {
        let (address, start) = (SocketAddr::from_abstract_name(socket::address(process))?, Instant::now());
        let stream = loop {
            match UnixStream::connect_addr(&address) {
                Err(_) if !Path::new(&format!("/proc/{process}")).exists() => return Err(Failure::NoProcess),
                Err(_) if start.elapsed() < START_UP => thread::sleep(RETRY),
                outcome => break outcome?,
            }
        };
        if socket::peer(&stream)?.pid.cast_unsigned() != process {
            return Err(Failure::Impostor);
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut client = Self(BufReader::new(stream));
        match client.receive()? {
            Reply::Ready => Ok(client),
            Reply::Refused(why) => Err(Failure::Refused(why)),
            _ => Err(Failure::Garbled),
        }
    }

    /// Sends a request. Its entries must be taken, up to the last or an error, before the next is sent.
    pub fn ask(&mut self, request: Request<'_>) -> Result<impl Iterator<Item = Result<Entry, Failure>>, Failure> {
        self.0.get_mut().write_all((request.line()? + "\n").as_bytes())?;
        Ok(iter::from_fn(|| match self.receive() {
            // The process need not be Cutover's, and its text may reach a terminal by way of a mount.
            Ok(Reply::Entry(Entry { kind, path, text })) => {
                Some(Ok(Entry { kind, path: Printable(path).to_string(), text: Printable(text).to_string() }))
            }
            Ok(Reply::Done(outcome)) => outcome.err().map(|error| Err(error.into())),
            Ok(_) => Some(Err(Failure::Garbled)),
            Err(failure) => Some(Err(failure)),
        }))
    }

    /// Sends a request, and gathers its entries.
    pub fn gather(&mut self, request: Request<'_>) -> Result<Vec<Entry>, Failure> {
        self.ask(request)?.collect()
    }

    /// Sleeps until the process ends, or becomes another program.
    pub fn wait_for_end(mut self) {
        while let Ok(_) | Err(Failure::Silent) = self.receive() {}
    }

    fn receive(&mut self) -> Result<Reply, Failure> {
        let mut line = String::new();
        self.0.by_ref().take(MAX_REPLY_BYTES as u64).read_line(&mut line)?;
        match line.strip_suffix('\n') {
            None if line.len() < MAX_REPLY_BYTES => Err(Failure::Ended),
            line => line.and_then(Reply::parse).ok_or(Failure::Garbled),
        }
    }
}
