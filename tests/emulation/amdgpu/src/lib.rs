//! An interpreter of AMDGPU instructions for gfx1100 and gfx942, for tests.
//!
//! It knows nothing of the kernel driver. Given a dispatch [`Packet`] and a [`Memory`] that says which host addresses
//! the device may touch, an [`Emulator`] starts a [`Dispatch`], which runs in slices. A device address is a host
//! address. Shared memory (LDS) and scratch are the interpreter's own, so a queue needs no scratch memory.
//!
//! comgr's disassembler turns each instruction into text, once, and `isa` turns the text into a closure that acts on a
//! whole wave.
//!
//! It shares no code with Cutover, so that it cannot share its mistakes.

mod chip;
mod code;
mod comgr;
mod dispatch;
mod error;
mod isa;
mod kernel;
mod memory;
mod wave;

pub use chip::Chip;
pub use dispatch::{Dispatch, Emulator, Progress};
pub use error::{Error, Fault};
pub use kernel::{Launch, Packet};
pub use memory::{APERTURE_BYTES, Access, Memory, PRIVATE_APERTURE, Region, SHARED_APERTURE};

/// What the clocks that a kernel reads as real time count in a second. They follow `CLOCK_MONOTONIC`.
pub const CLOCK_HERTZ: u64 = 100_000_000;
