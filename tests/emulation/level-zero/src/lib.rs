//! A Level Zero driver for tests. It sits under Intel's loader, and runs SPIR-V on Intel's OpenCL
//! runtime for CPUs. `tests/emulate` sets it up, and preloads it for the sake of [`interpose`].
//!
//! It is as hard on its client as the specification allows:
//!
//! - No command starts until something demands it ([`engine`]).
//! - New memory holds junk, and the host cannot touch the device's ([`memory`]).
//! - A stale handle, an object destroyed in use and memory that is not resident are [`findings`].
//! - A kernel's wild access loses the device for good ([`paging`]).
//!
//! It has only the functions that Cutover calls. The loader's validation layer checks their
//! pointers, so they take references; handles and device addresses are plain numbers.

#[allow(dead_code, nonstandard_style)]
mod ddi;
mod device;
mod engine;
mod exit;
mod exports;
mod findings;
mod handles;
mod interpose;
mod kernels;
mod lists;
mod memory;
mod opencl;
mod paging;
mod races;
mod settings;
