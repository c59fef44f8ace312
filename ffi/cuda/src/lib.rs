//! `libcuda.so.1`: the C face of Cutover's driver.
//!
//! CUDA's rules are in `cutover-core`. This package owns what core may not have: the one static
//! driver, the operating system, and C pointers. A pointer is trusted to be null or valid, as in
//! any C API; a handle is not trusted at all.
//!
//! The supported interface is the C one. The Rust items serve Cutover's own packages.

mod api;
mod args;
mod backends;
#[cfg(feature = "interp")]
#[doc(hidden)]
pub mod check;
mod expendable;
mod float_mode;
mod host;
mod log;
mod pages;
mod process;
#[cfg(feature = "remote")]
mod remote;
mod settings;
mod status;
mod tables;
mod trace;
#[doc(hidden)]
pub mod vfs;

#[doc(hidden)]
pub use api::{Export, exports, exports_by_topic};
#[doc(hidden)]
pub use backends::{open as open_backend, open_devices, survey_backends};
#[doc(hidden)]
pub use host::Linux;
#[doc(hidden)]
pub use settings::config;
