//! What a device can do.

use alloc::string::String;

use super::Launch;
use crate::driver::{MAX_GRID, is_within};
use crate::ir::{MAX_BLOCK_THREADS, Native};

/// What a device tells about itself. Set some fields and end with `..Default::default()`, since more will come. The
/// default has no ability that is optional.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    /// The name that programs see.
    pub name: String,
    /// How much memory can be allocated.
    pub memory_bytes: u64,
    /// How many multiprocessors programs see.
    pub processors: u32,
    /// What a kernel may take.
    pub limits: Limits,
    /// Whether [`MemoryKind::Host`](super::MemoryKind::Host) can be allocated.
    #[doc(hidden)]
    pub host_memory: bool,
    /// Whether all of a kernel's atomics on that memory are atomic with the host's.
    #[doc(hidden)]
    pub host_atomics: bool,
    /// Whether [`MemoryKind::Managed`](super::MemoryKind::Managed) can be allocated.
    #[doc(hidden)]
    pub managed_memory: bool,
    /// Whether the host may use that memory while kernels run.
    #[doc(hidden)]
    pub concurrent_managed: bool,
    /// Whether it has [`Backend::register`](super::Backend::register).
    #[doc(hidden)]
    pub registered_memory: bool,
    /// Backends of one family share their pinned, managed and registered memory, and copy each other's device memory.
    #[doc(hidden)]
    pub family: Option<&'static str>,
    /// Whether it has [`Backend::allocate_at`](super::Backend::allocate_at).
    pub allocates_at: bool,
    /// Whether code needs no specialising, and has no limits of its own. Core then need not remember its shapes.
    #[doc(hidden)]
    pub runs_any_block: bool,
    /// Whether a [`Launch`](super::Launch) can be cooperative.
    pub cooperative: bool,
    /// Whether a [`Kernel`](crate::ir::Kernel) may have procedures.
    pub procedures: bool,
    /// The richer operations that a kernel may have.
    #[doc(hidden)]
    pub native: &'static [Native],
    /// Whether it writes [`TileProduct`](crate::ir::tile_product::TileProduct)s itself.
    #[doc(hidden)]
    pub tile_products: bool,
    /// Whether it has gates and [`Backend::peek`](super::Backend::peek).
    #[doc(hidden)]
    pub value_waits: bool,
    /// Whether it has [`Backend::run_ns`](super::Backend::run_ns).
    #[doc(hidden)]
    pub times_kernels: bool,
    /// Whether a thread that waits for a copy makes it, so that only work in the copy's own stream can hold it up.
    #[doc(hidden)]
    pub caller_copies: bool,
    /// Whether kernels go through a vendor's compiler, which may refuse one that is valid.
    #[doc(hidden)]
    pub vendor_compiler: bool,
    /// The files that it can [load](super::Backend::load): `spirv`, or an AMD GPU's target id such as `gfx1100`.
    #[doc(hidden)]
    pub load_target: Option<String>,
}

impl Properties {
    /// Whether the device can run a launch of this shape. Core knows more of a kernel, and checks more.
    #[doc(hidden)]
    pub fn allows(&self, launch: &Launch, static_shared_bytes: u32) -> bool {
        let shared_bytes = u64::from(static_shared_bytes) + u64::from(launch.dynamic_shared_bytes);
        is_within(launch.grid, MAX_GRID)
            && self.limits.allow_block(launch.block)
            && shared_bytes <= self.limits.shared_bytes.into()
            && (self.cooperative || !launch.cooperative)
    }
}

/// The limits that differ by device. The defaults are those of compute capability 8.6, and no device has more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Threads in a block.
    pub block_threads: u32,
    /// A block's shared memory, with the kilobyte that Cutover keeps for itself.
    pub shared_bytes: u32,
    /// A thread's local memory.
    pub local_bytes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { block_threads: MAX_BLOCK_THREADS, shared_bytes: 100 << 10, local_bytes: 512 << 10 }
    }
}

impl Limits {
    #[doc(hidden)]
    pub fn min(self, other: Self) -> Self {
        Self {
            block_threads: self.block_threads.min(other.block_threads),
            shared_bytes: self.shared_bytes.min(other.shared_bytes),
            local_bytes: self.local_bytes.min(other.local_bytes),
        }
    }
}

/// What one compiled kernel can be launched with, where that may be less than its device allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeLimits {
    /// Threads in a block.
    pub block_threads: u32,
    /// Shared memory beyond its own.
    pub dynamic_shared_bytes: u32,
}
