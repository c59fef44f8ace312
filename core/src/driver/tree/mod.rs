//! The driver's objects as a [`Tree`]. `docs/vfs.md` lists its files.
//!
//! A callback takes the lock only to copy a few facts, and keeps nothing that a backend must be given back.
//! So a reader that stalls holds up no call, and delays no release.

mod contexts;
mod devices;
mod memory;
mod modules;

use super::Driver;
use crate::vfs::{Node, Tree};

// The directories that links lead into.
const DEVICES: &str = "devices";
const CONTEXTS: &str = "contexts";
const STREAMS: &str = "streams";
const POOLS: &str = "pools";
const MODULES: &str = "modules";

impl Tree for Driver {
    fn root(&self) -> Node<'_> {
        Node::directory(|| {
            [
                (DEVICES, devices::all(self)),
                (CONTEXTS, contexts::all(self)),
                (STREAMS, contexts::streams(self)),
                ("allocations", memory::allocations(self)),
                (POOLS, memory::pools(self)),
                (MODULES, modules::all(self)),
            ]
        })
    }
}
