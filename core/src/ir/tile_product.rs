//! The procedures that products of matrices are made of, for a backend that would rather write those itself.

use alloc::format;
use alloc::string::String;

use super::{Function, Type};

/// The elements of a product's factors and sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
    /// Halves throughout. The sums are singles on the way.
    F16,
    /// This and the next two have sums of singles.
    F16ToF32,
    Bf16,
    Tf32,
    /// This and the next have sums of words, which wrap.
    S8,
    U8,
}

/// `D = A * B + C` for eight rows and eight columns, in the layout of `mma`, by a whole warp.
///
/// Its arguments are the local address for the registers of D, and then the registers of A, B and C. Its body is an
/// ordinary expansion, so a backend may as well call that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileProduct {
    pub elements: Elements,
    /// How many registers A has, and so B.
    pub depth: usize,
}

impl TileProduct {
    const MAX_DEPTH: usize = 2;

    /// The product that a function is, if it is one.
    pub fn of(function: &Function) -> Option<Self> {
        use Elements::*;
        function.name.strip_prefix("tile.")?;
        let params = &function.blocks[function.entry()].params;
        let at_each_depth = |elements| (1..=Self::MAX_DEPTH).map(move |depth| Self { elements, depth });
        [F16, F16ToF32, Bf16, Tf32, S8, U8].into_iter().flat_map(at_each_depth).find(|product| {
            product.name() == function.name
                && params.len() == 1 + 2 * product.depth + product.sum_registers()
                && params.iter().all(|&param| function.ty(param) == Type::B32)
        })
    }

    /// How many registers C has, and so D.
    pub fn sum_registers(self) -> usize {
        if self.elements == Elements::F16 { 1 } else { 2 }
    }

    /// No function of PTX has a dot in its name.
    pub(crate) fn name(self) -> String {
        format!("tile.{:?}.{}", self.elements, self.depth)
    }
}
