//! CUDA's rules, once for every backend: contexts, memory, streams, events, modules and launches.
//!
//! Every argument is untrusted. Handles and addresses are looked up and never dereferenced.
//!
//! One lock guards all the tables. Work is checked and submitted under it, so nothing can be freed
//! in between. It is never held while waiting, compiling or calling back. To free something, take
//! it out of the tables, unlock, wait for the streams that may use it, and drop it.

mod attributes;
mod backlog;
mod bytes;
mod callback;
mod codes;
mod compile;
mod context;
mod device;
mod device_attribute;
mod errand;
mod error;
mod event;
mod fault;
mod function;
pub mod graph;
mod handle;
mod launch;
mod launch_options;
mod library;
mod limits;
mod link;
mod memory;
mod module;
mod occupancy;
mod order;
mod output;
mod owned;
mod peer;
mod physical;
mod precompiled;
mod stepwise;
mod storage;
mod stream;
mod stream_attributes;
mod texture;
mod transfer;
mod tree;
mod usage;
mod value;
mod wait;

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

pub(crate) use attributes::{MAX_GRID, is_within};
pub use attributes::{PCI_BUS, PCI_DEVICE, PCI_DOMAIN};
pub use callback::{HostCall, HostFunction};
pub use context::ContextFlags;
pub use error::{Error, Result};
pub use event::EventFlags;
pub use function::{FunctionAttribute, SharedMemoryMode, Subject};
pub use handle::{
    ArrayHandle, ContextHandle, EventHandle, ExecHandle, FunctionHandle, GraphHandle, KernelHandle, LibraryHandle,
    LinkHandle, MipmapHandle, ModuleHandle, NodeHandle, PhysicalHandle, PoolHandle, ReferenceHandle, StreamHandle,
    UserObjectHandle,
};
pub use launch::{Arguments, Shape};
pub use launch_options::{LaunchAttribute, LaunchOptions};
pub use library::ThreadLimit;
pub use link::LinkInput;
pub use memory::{
    Advice, Attachment, BatchError, BatchedCopy, GRANULARITY, HostFlags, Location, PointerInfo, PoolInfo, PoolKind,
    PoolSetting, RangeInfo, Region, RegisterFlags, Reuse, SourceOrder,
};
pub use physical::PhysicalDevice;
pub use stream::{StreamFlags, StreamInfo};
pub use stream_attributes::{AccessPolicyWindow, PRIORITIES, StreamAttributes};
pub use texture::{ArrayDescriptor, Binding, Resource, Sampling, Setting, TextureDescription, View};
pub use transfer::{Completion, Extent, Fill, Pageable, Place};
pub use value::{Condition, Value, ValueOperation};

use crate::host::Host;
use crate::sync::{Guard, Mutex};
use crate::{image, ir};
use context::Contexts;
use device::Device;
use graph::Graphs;
use handle::Handles;
use library::Libraries;
use link::Links;
use memory::{Allocations, Physicals, Pools};

/// What a driver says about itself, and what it accepts.
#[derive(Clone, Debug)]
pub struct Config {
    /// Ten times the major number plus the minor: 86 is 8.6.
    pub compute_capability: u32,
    /// A thousand times the major number plus ten times the minor: 13050 is 13.5.
    pub driver_version: u32,
    /// Limits on the images that are loaded.
    pub image_limits: image::Limits,
    /// Limits on the kernels that are compiled.
    pub kernel_limits: ir::Options,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            compute_capability: 86,
            driver_version: 13050,
            image_limits: image::Limits::default(),
            kernel_limits: ir::Options::default(),
        }
    }
}

/// A CUDA driver.
pub struct Driver {
    /// For errands, which outlive the call that queued them.
    this: Weak<Self>,
    host: Arc<dyn Host>,
    config: Config,
    devices: Vec<Arc<Device>>,
    handles: Handles,
    state: Mutex<State>,
}

struct State {
    contexts: Contexts,
    allocations: Allocations,
    pools: Pools,
    physicals: Physicals,
    libraries: Libraries,
    links: Links,
    graphs: Graphs,
}

impl Driver {
    /// Makes a driver whose ordinals are places in `visible`. Addressing is unified, so no two
    /// backends may hand out the same address.
    pub fn new(host: Arc<dyn Host>, visible: &[PhysicalDevice], config: Config) -> Arc<Self> {
        let handles = Handles::default();
        let devices: Vec<_> =
            (0..visible.len()).map(|index| Arc::new(Device::new(index, visible, &host, &config))).collect();
        let state = State {
            contexts: Contexts::with_primaries(&devices, &handles),
            allocations: Allocations::default(),
            pools: Pools::default(),
            physicals: Physicals::default(),
            libraries: Libraries::default(),
            links: Links::default(),
            graphs: Graphs::default(),
        };
        Arc::new_cyclic(|this| Self { this: this.clone(), host, config, devices, handles, state: Mutex::new(state) })
    }

    /// The configuration that the driver was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Drops the calling thread's context stack and default streams. Call it when a thread ends,
    /// since the host may give its id to another.
    pub fn forget_thread(&self) {
        let mut state = self.lock();
        state.contexts.forget_thread(self.thread());
        state.graphs.forget_thread(self.thread());
    }

    fn lock(&self) -> Guard<'_, State> {
        self.state.lock(&*self.host)
    }

    fn thread(&self) -> u64 {
        self.host.thread_id()
    }
}
