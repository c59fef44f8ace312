//! The part of Cutover that needs no operating system and holds no global state.
//!
//! Data flows one way: bytes, image, PTX, IR, passes, verified IR, backend.
//!
//! The modules are hidden from the documentation because they serve Cutover's own packages and
//! change with them. The supported interfaces are `libcuda.so.1` and the `cutover` command.

#![no_std]
#![deny(unsafe_code)]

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
