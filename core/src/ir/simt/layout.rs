//! What a launch and the rewritten kernel must agree on.

use alloc::vec::Vec;

use crate::backend::{FaultKind, Launch};
use crate::ir::{Kernel, Trap};

/// The hidden parameters, by their offsets.
#[derive(Clone, Copy)]
pub(super) enum Hidden {
    /// `b64`.
    StatusAddress = 0,
    /// `b32`.
    Tag = 8,
    /// `b32`.
    DynamicSharedBytes = 12,
}

const HIDDEN_BYTES: u32 = 16;
/// Two words after the dynamic shared memory, aligned to their joint size.
pub(super) const VOTE_BYTES: u32 = 8;

/// All that a backend needs to launch a [`Program`](super::Program).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The size of the original kernel's parameter space.
    pub own_param_bytes: u32,
    /// The size of static shared memory.
    pub static_shared_bytes: u32,
    /// Whether the block's warps run in rounds, which takes a little more shared memory.
    pub rounds: bool,
}

impl Layout {
    /// The most that [`Layout::param_bytes`] adds to a kernel's own.
    pub const EXTRA_PARAM_BYTES: u32 = HIDDEN_BYTES + 7;
    /// The most that [`Layout::shared_bytes`] adds to the static and the dynamic part.
    pub const EXTRA_SHARED_BYTES: u32 = 2 * VOTE_BYTES - 1;

    pub(super) fn new(kernel: &Kernel) -> Self {
        Self { own_param_bytes: kernel.param_bytes(), static_shared_bytes: kernel.shared_bytes(), rounds: false }
    }

    pub(super) fn offset(self, hidden: Hidden) -> u32 {
        self.own_param_bytes.next_multiple_of(8) + hidden as u32
    }

    /// The size of the whole parameter space, a multiple of 8.
    pub fn param_bytes(self) -> u32 {
        self.offset(Hidden::StatusAddress) + HIDDEN_BYTES
    }

    /// The size of a block's whole shared memory.
    pub fn shared_bytes(self, dynamic: u32) -> u32 {
        let own = self.static_shared_bytes + dynamic;
        if self.rounds { own.next_multiple_of(VOTE_BYTES) + VOTE_BYTES } else { own }
    }

    /// The whole parameter space. `status_address` is that of an aligned 8-byte word which holds 0
    /// until a kernel fails, and `tag` comes back in its [`Status`].
    pub fn params(self, launch: &Launch, status_address: u64, tag: u32) -> Vec<u8> {
        let mut params = launch.params.clone();
        params.resize(self.offset(Hidden::StatusAddress) as usize, 0);
        params.extend(status_address.to_le_bytes());
        params.extend(tag.to_le_bytes());
        params.extend(launch.dynamic_shared_bytes.to_le_bytes());
        params
    }
}

/// A failure that a kernel has found in itself. Its block stops at the next barrier. Other blocks
/// go on, but those that wait in a loop give up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The tag of the launch.
    pub tag: u32,
    pub kind: FaultKind,
    /// The PTX line, where it is known.
    pub line: Option<u32>,
}

impl Status {
    /// The low bits of the word hold the cause, the rest of its low half the line, and the high half the tag.
    const CAUSE_BITS: u32 = 4;
    pub(super) const DEADLOCK: u32 = 1;
    const FIRST_TRAP: u32 = 2;

    /// The low half of the word for a trap.
    pub(super) fn of_trap(trap: Trap, line: u32) -> u32 {
        line.checked_mul(1 << Self::CAUSE_BITS).unwrap_or(0) | (Self::FIRST_TRAP + trap as u32)
    }

    /// Reads a status word. `None` if no kernel has failed.
    pub fn decode(word: u64) -> Option<Self> {
        let (cause, line) = (word as u32 % (1 << Self::CAUSE_BITS), word as u32 >> Self::CAUSE_BITS);
        let trap = cause.checked_sub(Self::FIRST_TRAP).and_then(|index| Trap::ALL.get(index as usize));
        let kind = match trap {
            Some(&trap) => FaultKind::Trap(trap),
            None if cause == Self::DEADLOCK => FaultKind::Deadlock,
            // Only a stray store gives this.
            None => FaultKind::IllegalAddress,
        };
        (word != 0).then_some(Self { tag: (word >> 32) as u32, kind, line: (line != 0).then_some(line) })
    }
}
