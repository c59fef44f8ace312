//! What generated code and the runtime agree on.

use std::cell::Cell;

use cranelift_entity::PrimaryMap;
use cutover_core::backend::FaultKind;
use cutover_core::ir::resumable::Wait;
use cutover_core::ir::{Point, Trap, WARP_LANES};
use serde::{Deserialize, Serialize};

/// The one function that a generated module defines. Its type depends on the [`Mode`].
pub const ENTRY: &str = "cutover_kernel";

/// One thread's view of a launch.
///
/// `shared`, `local` and `state` are 64-aligned, belong to the thread, and hold whatever an earlier
/// block left. Each has [`SCRATCH_SLACK`] usable bytes before and after it. Beyond those, any signed
/// 32-bit offset from `shared` or `local` traps.
#[repr(C)]
#[derive(Debug)]
pub struct Frame {
    /// The parameter space, 16-aligned.
    pub params: *const u8,
    /// Static shared memory, then dynamic.
    pub shared: *mut u8,
    /// [`Layout::local_bytes`] long.
    pub local: *mut u8,
    /// [`Layout::state_bytes`] long.
    pub state: *mut u8,
    /// Nanoseconds on a clock that never goes back.
    pub clock: extern "C" fn() -> u64,
    /// Blocks in the grid, by axis.
    pub grid: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// 0, but while code that many accesses share runs: then the PTX line to blame for a fault.
    pub helper_line: Cell<u32>,
}

/// Room for a whole vector whose inactive lanes lie outside a [`Frame`]'s memory.
pub const SCRATCH_SLACK: usize = 4096;

/// What a kernel compiled for one block shape needs in order to run a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub mode: Mode,
    /// The local memory of all the block's threads.
    pub local_bytes: usize,
    /// The values that all the block's threads keep while others run.
    pub state_bytes: usize,
    /// The most consecutive blocks that it runs in step.
    pub tile_blocks: u32,
    /// Whether those are at most as many as a row of the grid has.
    pub tile_is_row: bool,
}

impl Layout {
    /// How many it runs in step in a grid of some width: whole rows, if those fit.
    pub(crate) fn tile_in(&self, width: u32) -> u32 {
        let rows = if self.tile_is_row { 1 } else { self.tile_blocks / width };
        if width <= self.tile_blocks { rows * width } else { self.tile_blocks }
    }
}

/// How [`ENTRY`] is called. It returns 0, or the [code](Status::code) of a [`Status`].
/// Blocks are numbered with x varying fastest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mode {
    /// `fn(*const Frame, first_block: u64, end_block: u64) -> u32` runs whole blocks.
    Lockstep,
    /// `fn(*const Frame, block: u64, warp: u32, point: u32, lanes: u32) -> u32` runs one region for
    /// some lanes. A warp's state is at `warp * warp_state_bytes`, and starts with a [`WarpHeader`].
    General {
        #[serde(with = "crate::stored::waits")]
        waits: PrimaryMap<Point, Wait>,
        warp_state_bytes: usize,
    },
}

/// The part of a warp's state that the scheduler reads and writes.
#[repr(C)]
#[derive(Debug)]
pub struct WarpHeader {
    /// For each lane that has just run, the point where it goes on, or [`EXITED`].
    pub next: [u32; WARP_LANES],
    /// Indexed by [`Exchange`](cutover_core::ir::resumable::Exchange).
    pub exchange: [[u32; WARP_LANES]; 3],
}

/// The next point of a lane that has exited.
pub const EXITED: u32 = u32::MAX;

/// Why generated code stopped early. It returns 0 if it did not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    IllegalAddress,
    Trap(Trap),
}

impl Status {
    /// Above these bits, a result of [`ENTRY`] has the PTX line, or 0.
    const BITS: u32 = 8;

    /// What [`ENTRY`] returns for it, at no known line.
    pub const fn code(self) -> u32 {
        match self {
            Self::IllegalAddress => 1,
            Self::Trap(trap) => 2 + trap as u32,
        }
    }

    /// What [`ENTRY`] returns for it at a line. One that does not fit is left out.
    pub(crate) fn code_at(self, line: u32) -> u32 {
        line.checked_mul(1 << Self::BITS).unwrap_or(0) | self.code()
    }

    /// What a result of [`ENTRY`] other than 0 means, and its line.
    pub(crate) fn decode(result: u32) -> (FaultKind, Option<u32>) {
        let (code, line) = (result % (1 << Self::BITS), result >> Self::BITS);
        let kind = match Trap::ALL.iter().find(|&&trap| Self::Trap(trap).code() == code) {
            Some(&trap) => FaultKind::Trap(trap),
            None if code == Self::IllegalAddress.code() => FaultKind::IllegalAddress,
            None => FaultKind::Backend(format!("generated code returned the unknown status {code}")),
        };
        (kind, (line != 0).then_some(line))
    }
}
