//! Where the variables that outlive a region are kept.

use std::mem::offset_of;

use cranelift_entity::{EntityRef, PrimaryMap};
use cutover_core::ir::warp::{Plan, Schedule, Shape};
use cutover_core::ir::{Variable, WARP_LANES};
use cutover_llvm::text::{Cell, Ty, Val};

use super::frame::{Emitter, Kind};
use super::lanes::Lanes;
use super::mask::Mask;
use crate::abi::WarpHeader;

const CACHE_LINE: usize = 64;

enum Home {
    /// One scalar of this type serves the block.
    Block(Ty),
    /// The parts' types, and their offsets in a gang's state.
    Gang(Shape, Vec<(Ty, usize)>),
}

/// The layout of a block's state.
pub struct State {
    homes: PrimaryMap<Variable, Home>,
    pub gang_bytes: usize,
}

impl State {
    pub fn new(plan: &Plan) -> Self {
        let general = plan.schedule == Schedule::General;
        let mut end = if general { size_of::<WarpHeader>() } else { size_of::<u64>() };
        let mut homes = PrimaryMap::new();
        for (variable, &ty) in plan.code.variables.iter() {
            let exchange = offset_of!(WarpHeader, exchange) + variable.index() * size_of::<[u32; WARP_LANES]>();
            let shape = plan.variables[variable];
            homes.push(match shape {
                Shape::Block => Home::Block(ty.into()),
                _ if exchange < size_of::<WarpHeader>() => {
                    // Only the general path passes operands through these.
                    Home::Gang(
                        shape,
                        general.then_some((Ty::I32.times(plan.geometry.lanes), exchange)).into_iter().collect(),
                    )
                }
                _ => {
                    let parts = Lanes::part_types(plan.geometry.lanes, shape, ty.into()).into_iter().map(|part| {
                        let bytes = part.bytes() as usize;
                        end = end.next_multiple_of(bytes.min(CACHE_LINE)) + bytes;
                        (part, end - bytes)
                    });
                    Home::Gang(shape, parts.collect())
                }
            });
        }
        Self { homes, gang_bytes: end.next_multiple_of(CACHE_LINE) }
    }

    /// The start of a gang's state. In lockstep, its first word is the mask of live lanes.
    pub fn of_gang(&self, e: &mut Emitter<'_>, gang: Val) -> Val {
        let gang = e.w.cast("zext", gang, Ty::I64);
        let offset = e.w.op_constant("mul", gang, self.gang_bytes as u64);
        e.w.offset(e.state, offset)
    }

    /// Whether a variable is the same in the whole block.
    pub fn is_of_block(&self, variable: Variable) -> bool {
        matches!(self.homes[variable], Home::Block(_))
    }

    /// The cell of such a variable.
    pub fn block_cell(&self, e: &mut Emitter<'_>, variable: Variable) -> Option<Cell> {
        match self.homes[variable] {
            Home::Block(ty) => Some(e.cell_of(variable, ty)),
            Home::Gang(..) => None,
        }
    }

    pub fn read(&self, e: &mut Emitter<'_>, gang_state: Val, variable: Variable) -> Lanes {
        match &self.homes[variable] {
            &Home::Block(ty) => {
                let cell = e.cell_of(variable, ty);
                Lanes::uniform(e.w.get(cell))
            }
            Home::Gang(shape, parts) => {
                let tag = e.tag(Kind::State);
                let parts = parts.iter().map(|&(ty, offset)| {
                    let pointer = e.w.displace(gang_state, offset as i64);
                    e.w.load(ty, pointer, &tag)
                });
                Lanes { shape: *shape, parts: parts.collect() }
            }
        }
    }

    pub fn write(&self, e: &mut Emitter<'_>, gang_state: Val, variable: Variable, value: &Lanes, mask: Mask) {
        match &self.homes[variable] {
            &Home::Block(ty) => {
                let cell = e.cell_of(variable, ty);
                e.w.set(cell, value.parts[0]);
            }
            Home::Gang(shape, parts) => {
                let value = value.weakened(&mut e.w, e.geometry.lanes, *shape);
                for (&part, &(_, offset)) in value.parts.iter().zip(parts) {
                    write_part(e, gang_state, offset, part, mask);
                }
            }
        }
    }
}

/// Stores into a gang's state. Of a vector, it changes only the active lanes.
pub fn write_part(e: &mut Emitter<'_>, gang_state: Val, offset: usize, mut part: Val, mask: Mask) {
    let (pointer, tag, avx512) = (e.w.displace(gang_state, offset as i64), e.tag(Kind::State), e.target.avx512);
    if part.ty.is_vector() {
        part = mask.blend(&mut e.w, part, |w| {
            let old = w.load(part.ty, pointer, &tag);
            // LLVM would make a masked store of it.
            if avx512 { old } else { w.opaque(old) }
        });
    }
    e.w.store(part, pointer, &tag);
}
