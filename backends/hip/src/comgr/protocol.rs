//! What passes between the library and its worker, over a socket. Both sides compile this file.
//!
//! A request is two frames: comgr's name for the instruction set, and the LLVM text. A reply is two as well: a
//! verdict, and the code object if there is one. The worker's standard error is the log.

use std::io::{self, Read, Write};

/// The version of code object that every ROCm 6 and 7 both writes and loads.
pub const CODE_OBJECT_VERSION: u32 = 5;

/// The verdict that comes with a code object.
pub const COMPILED: &[u8] = b"compiled";
/// The verdict on an instruction set that this comgr lacks.
pub const UNKNOWN_ISA: &[u8] = b"unknown ISA";
/// The verdict on any other failure. The log has the cause.
pub const FAILED: &[u8] = b"failed";

pub fn send(mut socket: impl Write, frames: [&[u8]; 2]) -> io::Result<()> {
    frames.into_iter().try_for_each(|frame| {
        socket.write_all(&frame.len().to_ne_bytes())?;
        socket.write_all(frame)
    })
}

pub fn receive(mut socket: impl Read) -> io::Result<[Vec<u8>; 2]> {
    let mut frame = || {
        let mut length = [0; size_of::<usize>()];
        socket.read_exact(&mut length)?;
        let mut frame = vec![0; usize::from_ne_bytes(length)];
        socket.read_exact(&mut frame).map(|()| frame)
    };
    Ok([frame()?, frame()?])
}
