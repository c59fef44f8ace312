//! Memory that a kernel gets beyond its variables: the start of shared and of local memory.
//!
//! Any function may turn out to need it, and then every address moves and the kernel has a prologue.
//! So a first lowering only notes the [`Needs`], and a kernel that has any is lowered again.

use super::body::Body;
use super::error::Result;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Op, Space, Type};

/// The reserved shared memory, which as on a GPU counts against no limit.
pub const SHARED_BYTES: u32 = 1024;
/// The part that `%reserved_smem_offset_1` gives to cooperative groups, which expect 288 bytes.
pub const GROUP_SCRATCH: u32 = 64;
/// The part that holds the state of barriers.
pub const BARRIER_STATE: u32 = 512;

/// A word of local memory: the lowest address that `alloca` has handed out.
pub const STACK_POINTER: u32 = 0;
/// A word of local memory: where the copy of the kernel's parameters lies.
pub const PARAMETER_COPY: u32 = 4;
/// The stack of `alloca` grows down to here, which is aligned for any vector.
pub const STACK_BOTTOM: u32 = 16;
/// Half of a thread's local memory, which leaves room for its variables and its calls.
const MAX_STACK_BYTES: u32 = 256 << 10;

/// What a kernel's instructions ask for.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// Reserved shared memory, with any contents.
    pub shared: bool,
    /// Reserved shared memory that starts as zeros.
    pub cleared_shared: bool,
    /// The mask of the barriers that some thread passes without the rest of its block.
    pub partial_barriers: u32,
    /// Whether some barrier's number is known only at run time.
    pub unknown_barrier: bool,
    /// [`STACK_POINTER`] and the stack.
    pub stack: bool,
    /// [`PARAMETER_COPY`].
    pub parameter_copy: bool,
    /// Addresses of constants that fit in 32 bits.
    pub short_constants: bool,
}

impl Needs {
    pub fn any(self) -> bool {
        self.shared_bytes() > 0 || self.stack || self.parameter_copy || self.short_constants
    }

    pub fn shared_bytes(self) -> u32 {
        if self.shared || self.cleared_shared { SHARED_BYTES } else { 0 }
    }

    pub fn local_bytes(self, stack_bytes: u32) -> u32 {
        match self {
            Self { stack: true, .. } => STACK_BOTTOM + stack_bytes.min(MAX_STACK_BYTES),
            Self { parameter_copy: true, .. } => STACK_BOTTOM,
            _ => 0,
        }
    }
}

impl Emitter {
    pub fn load_local_word(&self, address: u32) -> Bits<'_> {
        self.push(Op::Load(Access::weak(Space::Local, self.word(address).value, 0)), Type::B32)
    }

    pub fn store_local_word(&self, address: u32, word: Bits<'_>) {
        self.effect(Op::Store(Access::weak(Space::Local, self.word(address).value, 0), word.value));
    }
}

impl<'a> Body<'a> {
    /// What a function starts with. It gives what [`Body::leave_reserved`] takes.
    pub fn enter_reserved(&mut self) -> Result<Option<Bits<'a>>> {
        let (emit, granted) = (self.emit, self.links.granted);
        if !self.is_kernel {
            return Ok(granted.stack.then(|| emit.load_local_word(STACK_POINTER)));
        }
        if granted.stack {
            emit.store_local_word(STACK_POINTER, emit.word(self.links.local_bytes));
        }
        if granted.parameter_copy {
            emit.store_local_word(PARAMETER_COPY, self.parameter_copy()?);
        }
        if granted.cleared_shared {
            let zero = emit.constant(Type::B64, 0).value;
            let (first, step) = (emit.thread_rank() * 8, emit.block_threads() * 8);
            self.for_each_step(first, emit.word(SHARED_BYTES), step, |address| {
                emit.effect(Op::Store(Access::weak(Space::Shared, address.value, 0), zero));
            });
            emit.effect(Op::Barrier);
        }
        Ok(None)
    }

    /// What a function ends with.
    pub fn leave_reserved(&mut self, stack_pointer: Option<Bits<'a>>) {
        if let Some(stack_pointer) = stack_pointer {
            self.emit.store_local_word(STACK_POINTER, stack_pointer);
        }
        if self.is_kernel {
            self.note_exit();
        }
    }

    /// Makes what `each` emits run for `start`, `start + step` and so on, below `end`.
    pub fn for_each_step(&mut self, start: Bits<'a>, end: Bits<'a>, step: Bits<'a>, each: impl FnOnce(Bits<'a>)) {
        let (emit, counter) = (self.emit, self.add_variable(start.ty()));
        self.set(counter, start);
        emit.when(start.ult(end), || {
            emit.repeat(|| {
                let current = self.get(counter);
                each(current);
                let next = current + step;
                self.set(counter, next);
                next.ult(end)
            });
        });
    }
}
