//! All of a backend that does not depend on the GPU's vendor.

#![doc(hidden)]

mod runtime;

pub use runtime::{Dispatch, Pitched, Result, Runtime};
