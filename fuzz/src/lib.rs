//! What each fuzz target does with its input. A `check` panics if a property does not hold.

pub mod api;
pub mod bundle;
pub mod code_object;
pub mod demangle;
pub mod fatbin;
pub mod ir;
pub mod kernels;
pub mod memfile;
pub mod ptx;
pub mod remote;
pub mod symbolize;

use cutover_core::image::{self, Memory};
use cutover_embed::Limits;
use cutover_embedding_tests::heap;

const IMAGE_LIMITS: image::Limits = image::Limits { image_bytes: 1 << 20, ptx_bytes: 1 << 16 };

/// The most heap that an input may take under [`small_limits`].
const MAX_HEAP_BYTES: usize = 24 << 20;

/// Low enough that the fuzzer reaches each, and that nothing within them is mistaken for a hang.
fn small_limits() -> Limits {
    let mut limits = Limits::default();
    (limits.memory_bytes, limits.working_bytes, limits.handles) = (1 << 16, 1 << 20, 24);
    (limits.image_bytes, limits.unpacked_bytes, limits.compile_work) = (1 << 16, 1 << 16, 100_000);
    (limits.stack_bytes, limits.steps) = (1 << 10, Some(3000));
    limits
}

/// Runs `body`, which must stay within the heap that the limits allow, and give it all back.
fn contained(body: impl FnOnce()) {
    let ((), usage) = heap::measure(body);
    assert!(usage.peak <= MAX_HEAP_BYTES && usage.kept == 0, "{usage:?}");
}

/// The input, as the memory that a bare pointer leads to.
struct Mapped<'a>(&'a [u8]);

impl Mapped<'_> {
    const BASE: u64 = 0x1000;
}

impl Memory for Mapped<'_> {
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
        self.0.get(usize::try_from(address.checked_sub(Self::BASE)?).ok()?..)?.get(..len)
    }
}
