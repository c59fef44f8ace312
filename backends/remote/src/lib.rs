//! A backend at the other end of a byte stream: a guest's way to its hypervisor. It needs no operating system.
//!
//! The guest runs the ordinary driver on a [`Remote`]. The host gives each guest a [`Handler`], which trusts nothing
//! that it reads and serves it from any backend. `docs/remote.md` describes the format, and
//! `cutover-embed` exports the `Backend`, `Host` and `Limits` that both sides take.
//!
//! Streams, events and their order stay in the guest. The host only answers one request at a time, each in a bounded
//! time, and so needs no thread and holds nothing that can wait for anything else.

#![no_std]
#![deny(unsafe_code, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable)]

extern crate alloc;

mod guest;
mod handler;
#[doc(hidden)]
pub mod wire;

pub use guest::Remote;
pub use handler::{Closed, Handler, Needs};
