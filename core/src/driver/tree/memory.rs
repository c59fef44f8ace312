//! `allocations/` and `pools/`.

use alloc::vec::Vec;
use core::iter;

use super::{CONTEXTS, DEVICES, POOLS};
use crate::driver::handle::Handles;
use crate::driver::{Driver, PointerInfo, PoolHandle, PoolInfo, Region};
use crate::vfs::{Amount, Memunits, Node, Value};

/// How many allocations are copied at one hold of the lock. A program may have millions.
const BATCH: usize = 512;

pub fn allocations(driver: &Driver) -> Node<'_> {
    let mut from = Some(0);
    let batches = iter::from_fn(move || {
        let batch: Vec<_> = driver.lock().allocations.from(from?).take(BATCH).collect();
        from = batch.last()?.start.checked_add(1);
        Some(batch)
    });
    Node::numbered(|| batches.flatten().map(|info| (Handles::number(info.id), info)), allocation)
}

fn allocation<'a>(info: PointerInfo) -> Node<'a> {
    Node::directory(move || {
        let files = [
            ("address", Node::value(Value::Address(info.start))),
            ("size", Node::value(Memunits(info.bytes))),
            ("kind", Node::value(kind(info.region))),
            ("device", Node::link(DEVICES, info.device as u64)),
        ];
        let owners = [("context", CONTEXTS, info.context.0), ("pool", POOLS, info.pool.0)];
        let owners = owners.into_iter().filter(|&(_, _, handle)| handle != 0);
        files.into_iter().chain(owners.map(|(name, among, handle)| (name, Node::link(among, Handles::number(handle)))))
    })
}

fn kind(region: Region) -> &'static str {
    match region {
        Region::Device => "device",
        Region::Host(_) => "pinned",
        Region::Registered => "registered",
        Region::Managed => "managed",
        Region::ManagedVariable => "managed-variable",
        Region::Mapped(_) => "mapped",
        Region::Variables => "variables",
        Region::Opaque => "texture",
    }
}

pub fn pools(driver: &Driver) -> Node<'_> {
    let list = || -> Vec<_> { driver.lock().pools.figures().map(|pool| (Handles::number(pool.0.0), pool)).collect() };
    Node::numbered(list, pool)
}

fn pool<'a>((handle, device, info): (PoolHandle, usize, PoolInfo)) -> Node<'a> {
    let size = |bytes| Node::value(Memunits(bytes));
    Node::directory(move || {
        [
            ("handle", Node::value(Value::Address(handle.0))),
            ("device", Node::link(DEVICES, device as u64)),
            ("kind", Node::value(kind(info.kind.region()))),
            ("used", size(info.used)),
            ("reserved", size(info.reserved)),
            ("limit", size(if info.max_bytes == 0 { Amount::INF } else { info.max_bytes })),
            ("release_threshold", size(info.release_threshold)),
        ]
    })
}
