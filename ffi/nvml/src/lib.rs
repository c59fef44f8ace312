//! `libnvidia-ml.so.1`: enough of NVIDIA's management library for programs that look for a GPU.
//!
//! It reports the driver's devices, and `NVML_ERROR_NOT_SUPPORTED` for readings that they do not
//! have. A pointer is trusted to be null or valid; a handle is not trusted at all.
//!
//! The supported interface is the C one. The Rust items serve Cutover's `nvidia-smi`.

mod api;
mod gpu;
mod session;
mod status;

#[doc(hidden)]
pub use gpu::{Gpu, Memory, padded};
#[doc(hidden)]
pub use session::{RECORDS_FLAG, SMI};
