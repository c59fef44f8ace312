//! Warp operations where the analysis has shown that all the lanes that take part are active.

use std::array;
use std::collections::HashMap;

use cutover_core::ir::warp::{Geometry, Pattern, Shape};
use cutover_core::ir::{Op, Value, WARP_LANES, eval};
use cutover_llvm::text::{Ty, Val};

use super::lanes::Lanes;
use super::region::{Body, Region};

/// A kernel with warp operations runs in warps.
const LANES: u32 = Geometry::WARP;
/// How many instructions below a shuffle's source are looked at, on any one way.
const MAX_DEPTH: u32 = 5;

impl Body<'_, '_, '_> {
    pub fn ballot(&mut self, members: Value, predicate: Value) -> Lanes {
        let (members, predicate) = (self.value(members), self.vector(predicate));
        let w = &mut self.e.w;
        let votes = self.mask.and(w, predicate);
        let votes = w.mask_bits(votes);
        if members.shape.is_uniform() {
            return Lanes::uniform(w.op("and", votes, members.scalar()));
        }
        let (votes, members) = (w.splat(votes, LANES), members.vector(w, LANES));
        Lanes::varying(w.op("and", votes, members))
    }

    /// A shuffle whose sources are constant, as they mostly are.
    pub fn fixed_shuffle(&mut self, value: Value, lane: Value, shape: Shape) -> Option<Lanes> {
        let sources = self.lane_constants(lane, MAX_DEPTH).filter(|_| shape == Shape::Varying)?;
        let vector = self.vector(value);
        Some(Lanes::varying(self.e.w.permute(vector, sources.map(|source| source as u32 % LANES))))
    }

    /// What each lane holds, if that depends on its number alone.
    fn lane_constants(&self, value: Value, depth: u32) -> Option<[u64; WARP_LANES]> {
        let Region { function, shapes, .. } = *self.region;
        let (op, ty) = (function.op(value), function.ty(value));
        if let Shape::Affine(pattern @ Pattern { split: 0, jump: 0, .. }) = shapes.shape(value)
            && shapes.is_same_in_all_gangs(value)
        {
            return Some(array::from_fn(|lane| pattern.offset(lane as u32) as u64 & ty.mask()));
        }
        if let Op::Const(bits) = *op {
            return Some([bits; WARP_LANES]);
        }
        let (depth, mut operands) = (depth.checked_sub(1)?, HashMap::new());
        op.for_each_operand(|operand| operands.extend(self.lane_constants(operand, depth).map(|all| (operand, all))));
        let at =
            |lane: usize| eval::pure(op, ty, |operand| Some((function.ty(operand), operands.get(&operand)?[lane])));
        (0..WARP_LANES).map(at).collect::<Option<Vec<u64>>>()?.try_into().ok()
    }

    pub fn shuffle(&mut self, value: &Lanes, lane: &Lanes, shape: Shape) -> Lanes {
        let w = &mut self.e.w;
        if let Some(pattern) = shape.pattern() {
            let parts = pattern.first_lanes().map(|first| {
                let source = lane.at(w, first);
                let source = w.op_constant("and", source, (LANES - 1).into());
                value.lane(w, source)
            });
            return Lanes { shape, parts: parts.collect() };
        }
        let (vector, sources) = (value.vector(w, LANES), lane.vector(w, LANES));
        let sources = w.op_constant("and", sources, (LANES - 1).into());
        Lanes::varying(if self.e.target.avx512 {
            let [low, high] = [0, 1].map(|half| w.slice(vector, half, LANES / 2));
            let halves = [0, 1].map(|half| {
                let sources = w.slice(sources, half, LANES / 2);
                w.call(low.ty, "llvm.x86.avx512.vpermi2var.d.512", &[low, sources, high], "")
            });
            w.concatenate(&halves)
        } else {
            let picked = (0..LANES).map(|lane| {
                let source = w.extract(sources, Ty::I32.constant(lane.into()));
                w.extract(vector, source)
            });
            let picked: Vec<Val> = picked.collect();
            w.pack(&picked)
        })
    }
}
