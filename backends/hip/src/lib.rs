//! Runs kernels on AMD GPUs: comgr compiles them, and the HIP runtime launches them.
//!
//! Both are opened at run time. This package serves Cutover's driver and changes with it.

#![doc(hidden)]

mod absence;
mod api;
mod chip;
mod codegen;
mod comgr;
mod compile;
mod library;
mod open;
pub mod rocm;
mod runtime;

pub use chip::{Chip, UnknownChip};
pub use codegen::Dispatch;
pub use compile::{CompileError, compile};
pub use open::{OpenError, open};
