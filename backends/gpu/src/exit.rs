//! Closes every device before the vendor's libraries are torn down.
//!
//! Those register their destructors with `atexit`: most when they are opened, and a compiler's at its first use. Exit
//! handlers run newest first, so one that is registered after each of those runs before them all.

use std::sync::{Mutex, OnceLock, Weak};
use std::{mem, process};

use crate::lock;

pub trait Close: Send + Sync {
    /// Stops all use of the vendor's libraries.
    fn close_at_exit(&self);
}

static OPEN: Mutex<Vec<Weak<dyn Close>>> = Mutex::new(Vec::new());
/// The process that opened them. A forked child must leave its parent's devices and locks alone.
static OWNER: OnceLock<u32> = OnceLock::new();

pub fn watch(device: Weak<dyn Close>) {
    OWNER.get_or_init(process::id);
    lock(&OPEN).push(device);
    go_first();
}

/// Puts the closing before all the exit handlers that there are now.
pub fn go_first() {
    extern "C" fn close_all() {
        if OWNER.get() == Some(&process::id()) {
            let open = mem::take(&mut *lock(&OPEN));
            open.iter().filter_map(Weak::upgrade).for_each(|device| device.close_at_exit());
        }
    }

    // SAFETY: the handler is an ordinary function, in a library that is never unloaded.
    unsafe { libc::atexit(close_all) };
}
