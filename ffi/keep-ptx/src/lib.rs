//! `libcutover_keep_ptx.so`: makes NVIDIA's compilers keep the PTX in every cubin.
//!
//! The driver translates only PTX, and most clients compile to cubins. But a cubin that was
//! assembled with line information carries its PTX, and is as good as any other on a real GPU. So
//! the launcher preloads this library, which adds that one option wherever PTX is assembled: to
//! the [`programs`] that nvcc and Triton start, and to calls of the compiler [`libraries`].
//!
//! The compilers stay the ones that the client found for itself, and do all of the work. Every
//! process under the launcher loads this library, so it does next to nothing in the others.

#[cfg(target_arch = "x86_64")]
mod libraries;
#[cfg(target_arch = "x86_64")]
mod loader;
mod programs;

use std::ffi::CStr;

/// What NVRTC, nvJitLink and nvlink pass on to their own copy of ptxas. Their plain `-lineinfo`
/// would also change the PTX that a caller can ask for.
const PASS_LINE_INFO: &CStr = c"-Xptxas=-lineinfo";

/// Whether an option asks for debug information. That keeps the PTX too, and line information
/// beside it draws a warning, which a build may treat as an error.
fn asks_for_debug_info(option: &[u8]) -> bool {
    matches!(option, b"-g" | b"-G" | b"--device-debug" | b"--debug")
}
