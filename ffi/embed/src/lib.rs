//! `libcutover.a`: `cutover-embed` for C. The comments of its public items become those of `include/cutover.h`.

#![cfg_attr(not(feature = "std"), no_std)]
#![expect(clippy::missing_safety_doc, reason = "the top of the header has one rule for all pointers")]

extern crate alloc;

mod calls;
mod driver;
#[cfg(not(feature = "std"))]
mod freestanding;
mod host;
mod limits;
mod pointer;
mod status;

pub use calls::*;
pub use driver::*;
pub use host::Host;
pub use limits::{Limit, LimitKind};
pub use status::Status;
