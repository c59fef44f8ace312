//! How the threads of a launch fall into gangs: those that run together, one in each lane of a vector.

use crate::ir::WARP_LANES;

/// A block's threads are numbered with x varying fastest, and each run of `lanes` is a gang.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// Threads in a block.
    pub threads: u32,
    /// A power of two. It is that of a warp unless no thread can tell the difference.
    pub lanes: u32,
    /// How many consecutive blocks run in step, as if they were one.
    pub tile_blocks: u32,
    /// Whether a tile has no more blocks than a row of the grid.
    pub tile_is_row: bool,
    /// Whether a block has several rows and gangs. The same row of each block in a tile then runs before the next of any.
    pub has_rows: bool,
    /// How many gangs count as a row. It divides their number.
    pub row_gangs: u32,
    /// Whether `tid.x` is the thread's number in its block. If not, nothing is assumed of it.
    pub(super) is_linear: bool,
}

impl Geometry {
    /// The lanes of a warp.
    pub const WARP: u32 = WARP_LANES as u32;
    /// A block of which the analysis assumes nothing, so that its results hold for all.
    pub(super) const ANY: Self = Self { is_linear: false, ..Self::of_warps(crate::ir::MAX_BLOCK_THREADS) };

    pub(super) const fn of_warps(threads: u32) -> Self {
        Self {
            threads,
            lanes: Self::WARP,
            tile_blocks: 1,
            tile_is_row: false,
            has_rows: false,
            row_gangs: 1,
            is_linear: true,
        }
    }

    /// Gangs in a block, the last perhaps not full.
    pub fn gangs(self) -> u32 {
        self.threads.div_ceil(self.lanes)
    }
}
