//! Sizes and alignments of variables.

use super::reference_kind;
use crate::ptx::ast::{Initializer, StateSpace, Type, Variable};
use crate::texture::Descriptor;

/// The room that a variable takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Zero for an array with no extent.
    pub bytes: u64,
    /// A power of two.
    pub align: u32,
    /// The size of one element of an array, or of the whole of anything else.
    pub element_bytes: u32,
}

impl Layout {
    /// Of a declaration. An initialiser's length stands in for a missing extent.
    pub fn of(variable: &Variable<'_>) -> Result<Self, &'static str> {
        let (scalar_bytes, natural_align) = match reference_kind(variable) {
            Some(_) if variable.space != StateSpace::Param => {
                (size_of::<Descriptor>() as u32, align_of::<Descriptor>() as u32)
            }
            _ => (scalar_bytes(variable.ty), scalar_bytes(variable.ty)),
        };
        let lanes = u32::from(variable.lanes);
        let bytes = extents(variable).try_fold(u64::from(scalar_bytes), u64::checked_mul);
        Ok(Self {
            bytes: bytes.ok_or("the variable is too large")?,
            align: variable.align.unwrap_or(1).max(natural_align * lanes),
            element_bytes: scalar_bytes * lanes,
        })
    }

    /// Puts the variable at the `end` of a 32-bit space and gives its offset, if there is room.
    pub fn place(self, end: &mut u32) -> Option<u32> {
        let offset = end.checked_next_multiple_of(self.align)?;
        *end = offset.checked_add(self.bytes.try_into().ok()?)?;
        Some(offset)
    }
}

/// The number of elements at each level of braces in an initialiser, outermost first.
pub fn extents<'v>(variable: &'v Variable<'_>) -> impl Iterator<Item = u64> + 'v {
    let listed = match &variable.initializer {
        Some(Initializer::List(elements)) => elements.len() as u64,
        _ => 0,
    };
    let lanes = (variable.lanes > 1).then_some(variable.lanes.into());
    variable.dimensions.iter().map(move |extent| extent.unwrap_or(listed)).chain(lanes)
}

/// The size of a type in memory. An opaque type is passed as a handle.
pub fn scalar_bytes(ty: Type) -> u32 {
    match ty {
        Type::Pred | Type::B8 | Type::U8 | Type::S8 => 1,
        Type::B16 | Type::U16 | Type::S16 | Type::F16 => 2,
        Type::B32 | Type::U32 | Type::S32 | Type::F16x2 | Type::F32 => 4,
        Type::B64 | Type::U64 | Type::S64 | Type::F64 | Type::TexRef | Type::SamplerRef | Type::SurfRef => 8,
        Type::B128 => 16,
    }
}
