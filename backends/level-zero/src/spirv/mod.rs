//! Kernel SPIR-V for Level Zero. Writing it needs no device.
//!
//! # Building a module
//!
//! Pass [`build_options`]. A module serves every block shape as it is. Its code is faster if it is
//! built for one shape, by setting the constants that [`shape_constants`] gives.
//!
//! # Launching a kernel
//!
//! A kernel has its PTX name. A block of `x * y * z` threads is a work-group of `[x * y * z, 1, 1]`,
//! since only then are a warp's lanes one sub-group. The counts of groups are the grid's, on all
//! three axes. [`Call::arguments`] gives every argument. None of them is a pointer to an allocation:
//! addresses travel as integers, so all memory must be resident for indirect access.

mod launch;

pub use launch::{Argument, Call, build_options, shape_constants};
