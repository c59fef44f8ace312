//! How a value varies across the lanes of a warp.

use crate::ir::{Type, WARP_LANES};

const LANES: u32 = WARP_LANES as u32;
/// Narrower groups cost more as scalars than they save as vectors.
const MIN_GROUP_LANES: u32 = 8;

/// How a block's threads fall into warps, and a warp's lanes into groups.
///
/// A group is a run of lanes inside one row of the block, so `tid.x` counts up by one along it and
/// `tid.y` and `tid.z` do not change.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub block: [u32; 3],
    pub group_lanes: u32,
    /// False if rows are too ragged for groups. A warp is then one group, and `tid` is varying.
    pub regular: bool,
}

impl Geometry {
    /// A shape of which the analysis assumes nothing, so that its results hold for all.
    pub(super) const RAGGED: Self = Self { block: [5, 7, 3], group_lanes: LANES, regular: false };

    pub(super) fn new(block: [u32; 3]) -> Self {
        let row_lanes = if block[1] * block[2] == 1 { LANES } else { 1 << (block[0] | LANES).trailing_zeros() };
        let regular = row_lanes >= MIN_GROUP_LANES;
        Self { block, group_lanes: if regular { row_lanes } else { LANES }, regular }
    }

    /// Groups in a warp.
    pub fn groups(self) -> u32 {
        LANES / self.group_lanes
    }

    /// Threads in a block.
    pub fn threads(self) -> u32 {
        self.block.iter().product()
    }

    /// Warps in a block, the last perhaps not full.
    pub fn warps(self) -> u32 {
        self.threads().div_ceil(LANES)
    }
}

/// The smallest units that can disagree on a value or a branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    #[default]
    Blocks,
    Warps,
    Lanes,
}

/// What holds of a value in all the lanes that compute it together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// The same in the whole block.
    Block,
    /// The same in the whole warp.
    Warp,
    /// Each group has a base, and its lane `i` holds `base + i * stride`, wrapping at the type's
    /// width.
    ///
    /// Widening a 32-bit index breaks that line in the rare group where the index wraps. The lanes
    /// past the break are then known at run time, and hold `jump` more. It is 0 if none can be.
    Affine { stride: i64, jump: i64 },
    #[default]
    Varying,
}

impl Shape {
    /// The same in each group.
    pub(super) const GROUP: Self = Self::Affine { stride: 0, jump: 0 };

    /// Whether the whole warp agrees.
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Block | Self::Warp)
    }

    /// Whether each group agrees.
    pub fn is_flat(self) -> bool {
        self.line() == Some((0, 0))
    }

    /// The stride and the jump, unless it is varying.
    pub fn line(self) -> Option<(i64, i64)> {
        match self {
            Self::Block | Self::Warp => Some((0, 0)),
            Self::Affine { stride, jump } => Some((stride, jump)),
            Self::Varying => None,
        }
    }

    /// Who can disagree on it.
    pub fn spread(self) -> Spread {
        match self {
            Self::Block => Spread::Blocks,
            Self::Warp => Spread::Warps,
            _ => Spread::Lanes,
        }
    }

    /// A line in a type, for values that are not uniform by their operands alone.
    pub(super) fn affine(geometry: Geometry, ty: Type, stride: i64, jump: i64) -> Self {
        match (Self::Affine { stride: ty.signed(stride as u64), jump: ty.signed(jump as u64) }) {
            Self::GROUP if geometry.groups() == 1 => Self::Warp,
            shape => shape,
        }
    }

    /// The shape of a value that has one or the other, the same one in all the lanes.
    pub(super) fn either(self, other: Self) -> Self {
        match (self, other) {
            (Self::Block, Self::Block) => Self::Block,
            _ if self.is_uniform() && other.is_uniform() => Self::Warp,
            _ => match (self.line(), other.line()) {
                (Some((stride, a)), Some((other_stride, b)))
                    if stride == other_stride && (a == b || a == 0 || b == 0) =>
                {
                    Self::Affine { stride, jump: a | b }
                }
                _ => Self::Varying,
            },
        }
    }

    /// The shape of a value that is chosen by a branch of that spread.
    pub(super) fn chosen_by(self, spread: Spread) -> Self {
        match (self, spread) {
            (_, Spread::Lanes) => Self::Varying,
            (Self::Block, Spread::Warps) => Self::Warp,
            _ => self,
        }
    }
}

/// A shape, and how many low bits of each base are known to be zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Fact {
    pub shape: Shape,
    pub zeros: u32,
}

impl Fact {
    pub fn new(shape: Shape, zeros: u32) -> Self {
        Self { shape, zeros: if shape == Shape::Varying { 0 } else { zeros.min(64) } }
    }

    pub fn either(self, other: Self) -> Self {
        Self::new(self.shape.either(other.shape), self.zeros.min(other.zeros))
    }

    /// If stepping along a group carries into no bit that the base may have set: how many low bits
    /// the steps use.
    pub fn lane_bits(self, geometry: Geometry, ty: Type) -> Option<u32> {
        let (stride, 0) = self.shape.line()? else { return None };
        let span = u64::try_from(stride).ok()?.checked_mul(u64::from(geometry.group_lanes - 1))?;
        let bits = u64::BITS - span.leading_zeros();
        (bits <= self.zeros && bits < ty.bits()).then_some(bits)
    }
}
