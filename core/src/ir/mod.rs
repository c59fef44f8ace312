//! The intermediate representation: typed SSA over scalars, as one thread sees them.

mod builder;
mod call_lines;
pub mod cfg;
mod copy;
mod dominators;
pub(crate) mod emit;
pub mod eval;
mod function;
mod kernel;
pub mod liveness;
pub mod loops;
mod ones;
mod op;
mod passes;
mod procedure;
pub mod resumable;
pub mod scheduler;
pub mod simt;
pub mod text;
pub mod tile_product;
pub mod verify;
pub mod warp;
pub(crate) mod work;

pub use builder::Builder;
pub(crate) use call_lines::CallLines;
pub use function::{
    Block, BlockData, Callee, Edge, Function, Point, Slot, SlotData, Terminator, Value, ValueData, Variable, Variables,
};
pub use kernel::{Kernel, Module};
pub use op::{Access, Atomic, Binary, Compare, Convert, Native, Op, Order, Scope, Space, Special, Trap, Type, Unary};
pub use passes::{Error, Options, prepare};

/// Lanes in a warp, on every backend.
pub const WARP_LANES: usize = 32;
/// The most threads in a block, on every backend.
pub const MAX_BLOCK_THREADS: u32 = 1024;
