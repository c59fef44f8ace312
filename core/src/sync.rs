//! A lock that sleeps through the [`Host`], and so spins for long only on a host that cannot sleep.

use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU32, Ordering};

#[cfg(target_has_atomic = "64")]
pub(crate) use core::sync::atomic::AtomicU64;
#[cfg(not(target_has_atomic = "64"))]
pub(crate) use portable_atomic::AtomicU64;

use crate::host::Host;

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// Locks are held briefly, so it pays to look this many times before sleeping.
const SPINS: u32 = 100;

/// Mutual exclusion around a `T`.
#[derive(Debug, Default)]
pub struct Mutex<T> {
    state: AtomicU32,
    // Never contended: it turns holding `state` into a `&mut T` without unsafe code.
    value: spin::Mutex<T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: spin::Mutex::new(value) }
    }

    /// Takes the lock, sleeping through `host` while another thread has it.
    pub fn lock<'a>(&'a self, host: &'a dyn Host) -> Guard<'a, T> {
        if !self.try_acquire() {
            self.acquire_contended(host);
        }
        Guard { value: self.value.lock(), _release: Release { state: &self.state, host } }
    }

    fn try_acquire(&self) -> bool {
        self.state.compare_exchange(FREE, HELD, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    #[cold]
    fn acquire_contended(&self, host: &dyn Host) {
        for _ in 0..SPINS {
            if self.state.load(Ordering::Relaxed) == FREE && self.try_acquire() {
                return;
            }
            core::hint::spin_loop();
        }
        while self.state.swap(CONTENDED, Ordering::Acquire) != FREE {
            host.wait(&self.state, CONTENDED);
        }
    }
}

/// Access to a locked value.
pub struct Guard<'a, T> {
    // Fields drop in order, so the value is let go before the next thread is woken.
    value: spin::MutexGuard<'a, T>,
    _release: Release<'a>,
}

struct Release<'a> {
    state: &'a AtomicU32,
    host: &'a dyn Host,
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if self.state.swap(FREE, Ordering::Release) == CONTENDED {
            self.host.wake_all(self.state);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
