//! The host's side: frames in and out. Every byte is untrusted.

mod memory;
mod session;

use alloc::sync::Arc;
use alloc::vec::Vec;

use cutover_core::backend::{Backend, BackendError};
use cutover_core::limits::Limits;
use embedded_io::{Error as _, ErrorKind, Read, Write};

use crate::wire::{self, HEADER_BYTES, MAX_PAYLOAD_BYTES};
use session::Session;

/// Why a connection is over. Drop its [`Handler`] then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Closed {
    /// The stream has ended.
    #[error("the guest has gone")]
    Ended,
    /// The stream has failed.
    #[error("the stream has failed: {0}")]
    Io(ErrorKind),
    /// A frame holds no request.
    #[error("the guest sent something that is no request")]
    Malformed,
    /// A frame claims more bytes than the limits allow. None of them is read.
    #[error("the guest sent a request that is past the limits")]
    TooLong,
    /// The heap has no room for a frame.
    #[error("there is no memory for a message")]
    OutOfMemory,
}

/// What the next [`Handler::step`] will do with the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// It will read.
    Input,
    /// It will write.
    Output,
}

/// Serves one guest. Dropping it cancels the guest's launches and frees all that the guest holds.
pub struct Handler {
    session: Session,
    /// What has come of a frame.
    request: Vec<u8>,
    reply: Vec<u8>,
    /// How much of the reply has gone.
    sent: usize,
}

impl Handler {
    /// A handler for a new guest. Only an isolated interpreter that no other guest has can contain a hostile one.
    ///
    /// It fails if the limits have `steps` and the backend cannot count them.
    pub fn new(backend: Arc<dyn Backend>, limits: Limits) -> Result<Self, BackendError> {
        Ok(Self { session: Session::new(backend, limits)?, request: Vec::new(), reply: Vec::new(), sent: 0 })
    }

    /// Answers requests until the connection is over, and says why it is.
    pub fn serve(mut self, mut stream: impl Read + Write) -> Closed {
        loop {
            if let Err(closed) = self.step(&mut stream) {
                return closed;
            }
        }
    }

    /// Reads once or writes once, and carries out a request that is then whole. The first step reads.
    ///
    /// One thread can serve many guests by calling this whenever a stream is ready for what its handler needs.
    pub fn step(&mut self, stream: &mut (impl Read + Write)) -> Result<Needs, Closed> {
        if self.reply.is_empty() { self.receive(stream) } else { self.send(stream) }?;
        Ok(if self.reply.is_empty() { Needs::Input } else { Needs::Output })
    }

    /// The length of the frame that is arriving, as far as that is known.
    fn expected_bytes(&self) -> Result<usize, Closed> {
        let payload_bytes = self.request.first_chunk().map_or(0, |&header| u32::from_le_bytes(header).into());
        let allowed = payload_bytes <= MAX_PAYLOAD_BYTES.saturating_add(self.session.text_bytes());
        usize::try_from(HEADER_BYTES as u64 + payload_bytes).ok().filter(|_| allowed).ok_or(Closed::TooLong)
    }

    fn receive(&mut self, stream: &mut impl Read) -> Result<(), Closed> {
        // The buffer grows with what has come, not with what a header claims.
        let start = self.request.len();
        let wanted = (self.expected_bytes()? - start).min(MAX_PAYLOAD_BYTES as usize);
        self.request.try_reserve(wanted).map_err(|_| Closed::OutOfMemory)?;
        self.request.resize(start + wanted, 0);
        let read = transferred(stream.read(&mut self.request[start..]));
        self.request.truncate(start + read.unwrap_or(0));
        read?;
        if self.request.len() == self.expected_bytes()? {
            let frame = core::mem::take(&mut self.request);
            let reply = self.session.answer(wire::parse(&frame[HEADER_BYTES..]).ok_or(Closed::Malformed)?);
            self.reply = wire::frame(&reply).ok_or(Closed::OutOfMemory)?;
        }
        Ok(())
    }

    fn send(&mut self, stream: &mut impl Write) -> Result<(), Closed> {
        self.sent += transferred(stream.write(&self.reply[self.sent..]))?;
        if self.sent >= self.reply.len() {
            (self.reply, self.sent) = Default::default();
            stream.flush().map_err(|error| Closed::Io(error.kind()))?;
        }
        Ok(())
    }
}

/// How many bytes a read or a write has moved.
fn transferred(outcome: Result<usize, impl embedded_io::Error>) -> Result<usize, Closed> {
    match outcome.map_err(|error| error.kind()) {
        Ok(0) | Err(ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Err(Closed::Ended),
        Ok(bytes) => Ok(bytes),
        Err(ErrorKind::Interrupted) => Ok(0),
        Err(kind) => Err(Closed::Io(kind)),
    }
}
