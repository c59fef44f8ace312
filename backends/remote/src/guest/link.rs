//! The guest's end of the stream: one request and its reply at a time.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;

use cutover_core::backend::{BackendError, VendorError};
use cutover_core::host::Host;
use cutover_core::memfile;
use cutover_core::sync::Mutex;
use embedded_io::{Error as _, ErrorKind, Read, Write};

use crate::wire::{self, Area, HEADER_BYTES, MAX_PAYLOAD_BYTES, Refusal, Reply, Request};

pub(super) type Result<T, E = BackendError> = core::result::Result<T, E>;

/// A stream of any type.
trait Exchange: Send {
    /// Sends a frame, and gives the payload of the next that comes.
    fn exchange(&mut self, frame: &[u8]) -> Result<Vec<u8>, ErrorKind>;
}

impl<S: Read + Write + Send> Exchange for S {
    fn exchange(&mut self, frame: &[u8]) -> Result<Vec<u8>, ErrorKind> {
        all(frame.len(), |done| self.write(&frame[done..]))?;
        self.flush().map_err(|error| error.kind())?;
        let mut header = [0; HEADER_BYTES];
        all(HEADER_BYTES, |done| self.read(&mut header[done..]))?;
        let length = Some(u32::from_le_bytes(header)).filter(|&length| u64::from(length) <= MAX_PAYLOAD_BYTES);
        let length = length.ok_or(ErrorKind::InvalidData)? as usize;
        let mut payload = memfile::zeroed(length).map_err(|_| ErrorKind::OutOfMemory)?;
        all(length, |done| self.read(&mut payload[done..])).map(|()| payload)
    }
}

/// Moves so many bytes. Unlike `read_exact` and `write_all`, it goes on after one of the program's signals.
fn all<E: embedded_io::Error>(bytes: usize, mut some: impl FnMut(usize) -> Result<usize, E>) -> Result<(), ErrorKind> {
    let mut done = 0;
    while done < bytes {
        match some(done).map_err(|error| error.kind()) {
            Ok(0) => return Err(ErrorKind::ConnectionReset),
            Ok(moved) => done += moved,
            Err(ErrorKind::Interrupted) => {}
            Err(kind) => return Err(kind),
        }
    }
    Ok(())
}

pub(super) struct Link {
    pub host: Arc<dyn Host>,
    /// How many launches the host is running.
    pub launches: AtomicUsize,
    stream: Mutex<Box<dyn Exchange>>,
    /// Once set, the stream is never used again. It has a lock of its own, so that asking waits for no request.
    failure: Mutex<Option<VendorError>>,
}

impl Link {
    pub fn new(stream: impl Read + Write + Send + 'static, host: Arc<dyn Host>) -> Self {
        Self { host, launches: AtomicUsize::new(0), stream: Mutex::new(Box::new(stream)), failure: Mutex::new(None) }
    }

    pub fn failure(&self) -> Option<VendorError> {
        self.failure.lock(&*self.host).clone()
    }

    /// Makes a request. `read` gives `None` for a reply that does not fit it.
    pub fn ask<T>(&self, request: &Request<'_>, read: impl FnOnce(Reply<'_>) -> Option<T>) -> Result<T> {
        let frame = wire::frame(request).ok_or(BackendError::OutOfMemory)?;
        let mut stream = self.stream.lock(&*self.host);
        self.failure().map_or(Ok(()), |failure| Err(BackendError::Vendor(failure)))?;
        let payload = stream.exchange(&frame);
        let payload =
            payload.map_err(|kind| self.fail(format!("the connection to the device's host is lost ({kind})")))?;
        match wire::parse(&payload) {
            Some(Reply::Refused(refusal)) => Err(refusal.into()),
            reply => reply.and_then(read).ok_or_else(|| self.fail("the device's host sent a malformed reply".into())),
        }
    }

    fn fail(&self, message: String) -> BackendError {
        let failure = VendorError { code: Refusal::UNAVAILABLE, message };
        BackendError::Vendor(self.failure.lock(&*self.host).insert(failure).clone())
    }

    pub fn tell(&self, request: &Request<'_>) -> Result<()> {
        self.ask(request, |reply| (reply == Reply::Done).then_some(()))
    }

    pub fn number(&self, request: &Request<'_>) -> Result<u64> {
        self.ask(request, |reply| if let Reply::Number(number) = reply { Some(number) } else { None })
    }

    pub fn read(&self, from: Area, into: &mut [u8]) -> Result<()> {
        self.ask(&Request::Read { from }, |reply| match reply {
            Reply::Bytes(bytes) => (bytes.len() == into.len()).then(|| into.copy_from_slice(&bytes)),
            _ => None,
        })
    }
}
