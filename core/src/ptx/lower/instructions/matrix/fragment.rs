//! Which lane holds which element of a matrix.
//!
//! Every layout of the manual but that of `quads` follows one pattern. A matrix is a set of *lines*:
//! the rows of A, C and D, and the columns of B. It is cut into *tiles* of eight lines. In each
//! tile, the four lanes of group `lane / 4` share that line, and each holds a *run* of consecutive
//! elements. A lane's fragment is its runs, tile after tile, down the matrix and then across.
//!
//! The manual leaves the layout of `wmma` open, and it gets the same pattern.

use super::element::Element;
use crate::ir::Special;
use crate::ir::emit::{Bits, Emitter};

/// The lines of a tile.
pub const TILE_LINES: usize = 8;
/// The lanes that share a line.
pub const GROUP_LANES: usize = 4;

/// The lane's group, and its position in that group.
pub fn group_and_position(emit: &Emitter) -> (Bits<'_>, Bits<'_>) {
    let lane = emit.special(Special::Lane);
    (lane >> 2, lane & 3)
}

/// The lane at a position in a group.
pub fn lane_at(group: Bits<'_>, position: usize) -> Bits<'_> {
    (group << 2) + position as u64
}

/// A is `m` by `k`, B is `k` by `n`, and C and D are `m` by `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// A matrix's part in `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    A,
    B,
    Sum,
}

/// How one matrix is spread over a warp.
#[derive(Clone, Copy, Debug)]
pub struct Fragment {
    pub role: Role,
    pub element: Element,
    pub lines: usize,
    /// The elements in a line.
    pub length: usize,
    /// How many registers an instruction names. Any beyond [`Fragment::registers`] repeat those.
    pub named: usize,
}

impl Fragment {
    pub fn new(role: Role, element: Element, Shape { m, n, k }: Shape) -> Self {
        let (lines, length) = match role {
            Role::A => (m, k),
            Role::B => (n, k),
            Role::Sum => (m, n),
        };
        let fragment = Self { role, element, lines, length, named: 0 };
        Self { named: fragment.registers(), ..fragment }
    }

    /// A fragment of `wmma`, whose factors of halves take eight registers in every shape.
    pub fn opaque(role: Role, element: Element, shape: Shape) -> Self {
        let fragment = Self::new(role, element, shape);
        if role != Role::Sum && element == Element::F16 { Self { named: 8, ..fragment } } else { fragment }
    }

    /// How many elements a lane holds.
    pub fn elements(self) -> usize {
        self.lines * self.length / (TILE_LINES * GROUP_LANES)
    }

    pub fn registers(self) -> usize {
        self.elements() / self.element.per_register()
    }

    /// The elements in a run.
    pub fn run(self) -> usize {
        if self.role == Role::Sum { 2 } else { self.element.per_register() }
    }

    /// How far apart in the fragment the runs of neighbouring tiles are: from one eight lines to
    /// the next, and along the lines.
    fn tile_steps(self) -> (usize, usize) {
        match self.role {
            Role::A | Role::Sum => (1, self.lines / TILE_LINES),
            Role::B => (self.length / (GROUP_LANES * self.run()), 1),
        }
    }

    /// The line of an element of lane 0, and its place along that line. For another lane, add its
    /// group to the one, and its position times the run to the other.
    pub fn place(self, index: usize) -> (usize, usize) {
        let (run, (across, along)) = (self.run(), self.tile_steps());
        let tile = index / run;
        (tile / across * TILE_LINES % self.lines, (tile / along * GROUP_LANES * run + index % run) % self.length)
    }

    /// For a place along a line: the position in the line's group that holds it, and its index there.
    pub fn holder(self, line: usize, place: usize) -> (usize, usize) {
        let (run, (across, along)) = (self.run(), self.tile_steps());
        let tile = line / TILE_LINES * across + place / (GROUP_LANES * run) * along;
        (place / run % GROUP_LANES, tile * run + place % run)
    }

    /// The bits of a sparse A that one index of its metadata places: half of a `.tf32`, a pair of
    /// 4-bit elements, or else one element.
    pub fn sparse_unit(self) -> usize {
        self.element.bits().clamp(8, 16)
    }

    /// The bits of metadata for one register of a sparse A in the lanes of a group. Those of
    /// successive registers follow one another through the lanes that the selector picks.
    pub fn metadata_bits(self) -> usize {
        2 * GROUP_LANES * 32 / self.sparse_unit()
    }

    /// How many lanes of a group hold the metadata of a sparse A.
    pub fn metadata_lanes(self) -> usize {
        self.registers() * self.metadata_bits() / 32
    }
}
