//! What the interpreter may spend on one guest's kernels.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use cutover_core::backend::Quota;

pub struct Allowance {
    steps: AtomicU64,
    working_bytes: AtomicU64,
    leased_bytes: AtomicU64,
}

impl Allowance {
    pub fn unlimited() -> Arc<Self> {
        Arc::new(Self { steps: u64::MAX.into(), working_bytes: u64::MAX.into(), leased_bytes: 0.into() })
    }

    pub fn set(&self, quota: Quota) {
        self.steps.store(quota.steps, Relaxed);
        self.working_bytes.store(quota.working_bytes, Relaxed);
    }

    /// The steps of one launch.
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Counts working memory, if the total stays within the limit.
    pub fn lease(self: &Arc<Self>, bytes: u64) -> Option<Lease> {
        let grow = |leased: u64| leased.checked_add(bytes).filter(|&sum| sum <= self.working_bytes.load(Relaxed));
        self.leased_bytes.fetch_update(Relaxed, Relaxed, grow).ok()?;
        Some(Lease { allowance: self.clone(), bytes })
    }
}

/// Working memory, which counts until this is dropped.
pub struct Lease {
    pub allowance: Arc<Allowance>,
    bytes: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.allowance.leased_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
