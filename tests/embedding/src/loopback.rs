//! A handler at the other end of a stream, on the same thread.

use std::collections::VecDeque;

use cutover_embed::embedded_io::{ErrorKind, ErrorType, Read, Write};
use cutover_remote::wire::{self, HEADER_BYTES, Reply, Request};
use cutover_remote::{Closed, Handler, Needs};

/// The guest's end. The handler answers as soon as it is written to.
pub struct Loopback {
    /// Absent once the connection is over.
    handler: Result<Handler, Closed>,
    far_end: FarEnd,
}

struct FarEnd {
    requests: VecDeque<u8>,
    replies: VecDeque<u8>,
    /// The most that one call moves.
    stride: usize,
}

impl Loopback {
    /// The handler gets and gives at most `stride` bytes at a time.
    pub fn new(handler: Handler, stride: usize) -> Self {
        Self { handler: Ok(handler), far_end: FarEnd { requests: VecDeque::new(), replies: VecDeque::new(), stride } }
    }

    /// Sends any bytes, and gives all that comes back.
    pub fn send(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Closed> {
        self.feed(bytes).map(|()| self.far_end.replies.drain(..).collect())
    }

    /// Makes a request, which must have one reply.
    pub fn ask(&mut self, request: &Request<'_>) -> Reply<'static> {
        // The reply may borrow from it, and tests are short.
        wire::parse(&self.send(&wire::frame(request).unwrap()).unwrap().leak()[HEADER_BYTES..]).unwrap()
    }

    fn feed(&mut self, bytes: &[u8]) -> Result<(), Closed> {
        self.far_end.requests.extend(bytes);
        let mut needs = Needs::Input;
        while needs == Needs::Output || !self.far_end.requests.is_empty() {
            let outcome = self.handler.as_mut().map_err(|closed| *closed)?.step(&mut self.far_end);
            needs = outcome.inspect_err(|&closed| self.handler = Err(closed))?;
        }
        Ok(())
    }
}

fn take(queue: &mut VecDeque<u8>, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
    std::io::Read::read(queue, buffer).map_err(|_| ErrorKind::Other)
}

impl ErrorType for Loopback {
    type Error = ErrorKind;
}

impl Read for Loopback {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        take(&mut self.far_end.replies, buffer)
    }
}

impl Write for Loopback {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.feed(bytes).map(|()| bytes.len()).map_err(|_| ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

impl ErrorType for FarEnd {
    type Error = ErrorKind;
}

impl Read for FarEnd {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        let bytes = buffer.len().min(self.stride);
        take(&mut self.requests, &mut buffer[..bytes])
    }
}

impl Write for FarEnd {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.replies.extend(&bytes[..bytes.len().min(self.stride)]);
        Ok(bytes.len().min(self.stride))
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}
