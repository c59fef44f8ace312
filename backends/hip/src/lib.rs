//! Runs kernels on AMD GPUs: comgr compiles them, and the HIP runtime launches them.
//!
//! Both are opened at run time. This package serves Cutover's driver and changes with it.

#![doc(hidden)]

pub mod rocm;
