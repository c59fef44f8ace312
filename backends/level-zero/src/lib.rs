//! The backend for Intel GPUs.

#![doc(hidden)]

pub mod spirv;
