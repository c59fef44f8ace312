//! Handles, which are never used twice, so that a stale one is always caught.
//!
//! The validation layer's own check of their lifetimes refuses every command on an immediate list.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::findings::{Outcome, mistake};

pub type Handle = usize;

/// The live objects of one kind.
pub struct Table<T> {
    kind: &'static str,
    objects: BTreeMap<Handle, T>,
}

impl<T> Table<T> {
    pub const fn new(kind: &'static str) -> Self {
        Self { kind, objects: BTreeMap::new() }
    }

    pub fn insert(&mut self, object: T) -> Handle {
        static NEXT: AtomicUsize = AtomicUsize::new(0x1_0000);
        let handle = NEXT.fetch_add(size_of::<usize>(), Ordering::Relaxed);
        self.objects.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: Handle) -> Outcome<&mut T> {
        self.objects.get_mut(&handle).map_or_else(|| stale(self.kind), Ok)
    }

    /// For the driver's own threads, to which a destroyed object is no mistake.
    pub fn find(&mut self, handle: Handle) -> Option<&mut T> {
        self.objects.get_mut(&handle)
    }

    pub fn remove(&mut self, handle: Handle) -> Outcome<T> {
        self.objects.remove(&handle).map_or_else(|| stale(self.kind), Ok)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }
}

fn stale<T>(kind: &str) -> Outcome<T> {
    mistake(format_args!("a handle is not that of a live {kind}"))
}
