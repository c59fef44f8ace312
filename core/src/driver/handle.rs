//! Handles: numbers that a caller holds in place of pointers.
//!
//! All kinds are drawn from one counter, so a stale handle, or one of another kind, names nothing.

use core::fmt;
use core::sync::atomic::Ordering;

use crate::sync::AtomicU64;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl $name {
            /// The null handle.
            pub const NULL: Self = Self(0);
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }
    )*};
}

handles! {
    /// A `CUcontext`. Where a call allows it, null is the current context.
    ContextHandle;
    /// A `CUstream`. Null is the legacy default stream.
    StreamHandle;
    /// A `CUevent`.
    EventHandle;
    /// A `CUgraph`.
    GraphHandle;
    /// A `CUgraphNode`.
    NodeHandle;
    /// A `CUgraphExec`.
    ExecHandle;
    /// A `CUuserObject`.
    UserObjectHandle;
    /// A `CUlibrary`: loaded code, in no context.
    LibraryHandle;
    /// A `CUkernel`: a library's kernel.
    KernelHandle;
    /// A `CUlinkState`.
    LinkHandle;
    /// A `CUmodule`: a library in one context, with its variables.
    ModuleHandle;
    /// A `CUfunction`: a module's kernel. A [`KernelHandle`] may stand in for one.
    FunctionHandle;
    /// A `CUmemoryPool`.
    PoolHandle;
    /// A `CUmemGenericAllocationHandle`: memory that has no address until it is mapped.
    PhysicalHandle;
    /// A `CUarray`.
    ArrayHandle;
    /// A `CUmipmappedArray`.
    MipmapHandle;
    /// A `CUtexref` or a `CUsurfref`.
    ReferenceHandle;
}

impl StreamHandle {
    /// `CU_STREAM_LEGACY`.
    pub const LEGACY: Self = Self(1);
    /// `CU_STREAM_PER_THREAD`.
    pub const PER_THREAD: Self = Self(2);
}

/// The source of handles and of other ids that must never repeat.
#[derive(Default)]
pub(super) struct Handles {
    issued: AtomicU64,
}

impl Handles {
    /// Far from the small numbers that a mistake is likely to produce.
    const FIRST: u64 = 0x4355_0000_0000;
    /// Callers take handles for pointers, and may keep tags in their low bits.
    const ALIGNMENT: u64 = 16;

    pub fn next(&self) -> u64 {
        Self::FIRST + Self::ALIGNMENT * self.issued.fetch_add(1, Ordering::Relaxed)
    }

    /// How many were issued before a handle.
    pub fn number(handle: u64) -> u64 {
        (handle - Self::FIRST) / Self::ALIGNMENT
    }
}
