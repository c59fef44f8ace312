//! A CUDA device for a hypervisor or firmware. It needs `alloc`, and no operating system.
//!
//! Make one [`Driver`] for each guest, from a backend, a [`Host`] and [`Limits`]. Every image, handle, address and size
//! may come straight from that guest. `docs/security.md` says what is promised, and with which backend.
//!
//! ```
//! # use std::sync::Arc;
//! use cutover_embed::{Driver, Limits, Progress, Shape, StdHost};
//!
//! const PTX: &str = "
//!     .version 8.0 .target sm_86 .address_size 64
//!     .entry double(.param .u64 values) {
//!         .reg .u32 %r; .reg .u64 %p;
//!         ld.param.u64 %p, [values];
//!         mov.u32 %r, %tid.x;
//!         mad.wide.u32 %p, %r, 1, %p;
//!         ld.global.u8 %r, [%p];
//!         add.u32 %r, %r, %r;
//!         st.global.u8 [%p], %r;
//!     }";
//!
//! let mut limits = Limits::default();
//! limits.memory_bytes = 16 << 20;
//! let mut driver = Driver::isolated(Arc::new(StdHost), limits)?;
//!
//! let module = driver.load(PTX.as_bytes())?;
//! let double = driver.function(module, "double")?;
//! let values = driver.allocate(4)?;
//! driver.write(values, &[1, 2, 3, 4])?;
//! driver.launch(double, Shape::linear(1, 4), &[&values.to_le_bytes()])?;
//! while driver.poll(10_000)? == Progress::Running {
//!     // Serve another guest.
//! }
//! let mut doubled = [0; 4];
//! driver.read(values, &mut doubled)?;
//! assert_eq!(doubled, [2, 4, 6, 8]);
//! # Ok::<(), cutover_embed::Error>(())
//! ```
//!
//! | Feature | Gives |
//! |---|---|
//! | `interp` (default) | the interpreter, which is the only backend that contains a hostile kernel |
//! | `std` (default) | `StdHost` |
//! | `cpu` | the compiling backend, for kernels that are trusted |

#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod driver;
mod error;
mod handle;
mod host;
mod modules;

#[doc(inline)]
pub use cutover_core::host::{Channel, Host};
#[doc(inline)]
pub use cutover_core::limits::Limits;
pub use driver::{Driver, Progress, Shape};
pub use embedded_io;
pub use error::{Error, ErrorKind, Result};
pub use handle::{Function, Module};
#[cfg(feature = "std")]
pub use host::StdHost;

/// The backends of this build, and what it takes to write another. The example `own_backend` does.
pub mod backend {
    #[doc(inline)]
    pub use cutover_core::backend::{
        Backend, BackendError, CodeId, Command, EventId, Fault, FaultKind, HostBuffer, HostSink, Launch,
        Limits as DeviceLimits, MemoryKind, Properties, Quota, Rows, StreamId, Transfer, VendorError,
    };
    #[doc(inline)]
    pub use cutover_core::ir::{Kernel, Trap};
    #[cfg(feature = "cpu")]
    #[doc(inline)]
    pub use cutover_cpu::Cpu;
    #[cfg(feature = "interp")]
    pub use cutover_interp::Interpreter;
}
