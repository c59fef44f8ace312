//! The interpreter through the `Backend` trait, with kernels written as IR text.

mod device;
mod kernels;
mod memory;
mod simt;
mod streams;
