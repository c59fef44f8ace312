//! The streams that have queued copies, fills or value operations on an allocation.
//!
//! A free that does not wait may come before those have run. That is the program's mistake, but
//! backends do not check such commands, so the block is kept from the system until they have.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use super::Allocations;
use crate::backend::Transfer;
use crate::driver::Result;
use crate::driver::owned::{Marker, Queue};

#[derive(Default)]
pub(super) struct Visitors(Vec<Weak<Queue>>);

/// Where the visitors of a freed block will have finished with it, by the address of their queues.
#[derive(Default)]
pub(super) struct Stragglers(BTreeMap<usize, Marker>);

impl Visitors {
    /// Marks those that are still busy, but for the one that frees the allocation.
    pub fn stragglers(&self, freer: Option<&Arc<Queue>>) -> Result<Stragglers> {
        let others = self
            .0
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|queue| freer.is_none_or(|freer| !Arc::ptr_eq(freer, queue)));
        let marks =
            others.filter(|queue| !queue.is_idle()).map(|queue| Ok((Arc::as_ptr(&queue).addr(), queue.mark()?)));
        marks.collect::<Result<_>>().map(Stragglers)
    }
}

impl Stragglers {
    pub fn have_left(&self) -> bool {
        self.0.values().all(|marker| marker.reached_at().is_some())
    }

    /// Adds those of a later use of the same block.
    pub fn and(mut self, mut later: Self) -> Self {
        self.0.retain(|_, marker| marker.reached_at().is_none());
        self.0.append(&mut later.0);
        self
    }
}

impl Allocations {
    /// Notes that `queue` is getting work on the allocation that `address` lies in.
    pub(in crate::driver) fn visit(&mut self, address: u64, queue: &Arc<Queue>) {
        if let Some(Visitors(visitors)) = self.containing(address).map(|allocation| &mut allocation.visitors)
            && !visitors.iter().any(|visitor| visitor.as_ptr() == Arc::as_ptr(queue))
        {
            visitors.retain(|visitor| visitor.strong_count() > 0);
            visitors.push(Arc::downgrade(queue));
        }
    }

    /// Queues a copy or a fill that has been checked.
    pub(in crate::driver) fn submit(&mut self, queue: &Arc<Queue>, transfer: Transfer) -> Result<()> {
        self.visit(transfer.rows().start, queue);
        if let Transfer::Copy { from, .. } = transfer {
            self.visit(from.start, queue);
        }
        queue.submit(transfer.into())
    }
}
