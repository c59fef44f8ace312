//! `libcutover_kfd.so`: a stand-in for AMD's kernel driver (KFD), which `tests/emulate` preloads.
//!
//! The real HIP and HSA runtimes find a [`topology`], and make their usual calls of [`system`] and [`drm`]. The
//! [`driver`] answers them inside the process, and no device is opened. One thread plays the command [`processor`]
//! of every GPU, and gives the kernels to the instruction interpreter.
//!
//! The caller is AMD's runtime, so the pointers that it passes are trusted. What a GPU would read or write is checked
//! against that GPU's page table. A request that is not emulated ends the process with a message.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

/// Ends the process, since the emulation cannot go on.
macro_rules! fatal {
    ($($message:tt)*) => {{
        eprintln!("emulated GPU: {}", format_args!($($message)*));
        std::process::abort()
    }};
}

mod driver;
mod drm;
mod events;
mod memory;
mod processor;
mod queue;
mod requests;
mod settings;
mod shortcuts;
mod system;
mod topology;

/// The `errno` with which the kernel would refuse a request.
type Errno = std::ffi::c_int;
