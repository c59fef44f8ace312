//! Writes kernels as LLVM text for AMD GPUs.

#[allow(dead_code)]
mod dispatch;

pub use dispatch::Dispatch;
