//! All of a backend that does not depend on the GPU's vendor. [`Gpu`] is a `Backend` over any [`Runtime`].
//!
//! | Module | Job |
//! |---|---|
//! | `backend` | The trait itself: locking, waiting, and the thread that stands in when nobody waits |
//! | `streams` | The order between streams, and what is held back on the host |
//! | `stream`, `lane` | One stream's commands, and the vendor's stream that it borrows while it has work |
//! | `transfer`, `kernel` | A command as calls of the runtime |
//! | `device`, `memory` | What the streams share: allocations, staging buffers, the clock, and a failure |
//! | `exit` | Keeps every call away from the vendor's destructors |
//!
//! This package serves Cutover's backends, and changes with them.

#![doc(hidden)]

mod backend;
mod device;
mod exit;
mod kernel;
mod lane;
mod memory;
mod runtime;
mod self_test;
mod stream;
mod streams;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backend::Gpu;
pub use memory::pointer;
pub use runtime::{Dispatch, Pitched, Result, Runtime};
pub use self_test::self_test;

/// A panic is a bug that its caller has been told of, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
