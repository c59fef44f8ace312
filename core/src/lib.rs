//! The part of Cutover that needs no operating system and holds no global state.
//!
//! Data flows one way: bytes, image, PTX, IR, passes, verified IR, backend.
//!
//! The modules are hidden from the documentation because they serve Cutover's own packages and
//! change with them. Embedders use `cutover-embed`, which exports the items that stay as they are.

#![no_std]
#![deny(unsafe_code)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable))]

extern crate alloc;
#[cfg(test)]
extern crate std;

#[doc(hidden)]
pub mod backend;

#[doc(hidden)]
pub mod check;

#[doc(hidden)]
pub mod driver;

#[doc(hidden)]
pub mod export;

mod heap;

#[doc(hidden)]
pub mod host;

#[doc(hidden)]
pub mod image;

#[doc(hidden)]
pub mod ir;

#[doc(hidden)]
pub mod limits;

#[doc(hidden)]
pub mod memfile;

#[doc(hidden)]
pub mod messages;

#[doc(hidden)]
pub mod ptx;

#[doc(hidden)]
pub mod symbols;

#[doc(hidden)]
pub mod sync;

mod texture;

#[doc(hidden)]
pub mod vfs;
