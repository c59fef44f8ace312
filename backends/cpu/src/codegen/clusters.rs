//! Finds the loads, and the stores, that are best made together: those of the fields of one structure, or of the
//! elements of a `float4`. Each alone would touch every line of memory that all of them do.

use cranelift_entity::SecondaryMap;
use cutover_core::ir::warp::{RegionShapes, Shape};
use cutover_core::ir::{Access, Binary, Convert, Function, Op, Order, Space, Type, Value};

const MAX_ACCESSES: i64 = 8;
pub const MAX_CLUSTER_BYTES: i64 = 32;
/// How far below an address its stride is looked for.
const MAX_DEPTH: u32 = 6;

/// Accesses of one type through one address, in order. The loads are made at the first, and the stores at the last.
#[derive(Default)]
pub struct Clusters {
    lists: Vec<Vec<Value>>,
    list_of: SecondaryMap<Value, Option<usize>>,
}

impl Clusters {
    pub fn new(function: &Function, shapes: &RegionShapes) -> Self {
        let mut clusters = Self::default();
        for block in function.blocks.values() {
            let mut open: Vec<usize> = Vec::new();
            for &value in &block.body {
                let op = function.op(value);
                let Some((access, ty)) = plain_access(function, value) else {
                    open.retain(|_| !op.has_effect() || matches!(op, Op::Set(..)));
                    continue;
                };
                let joined = open.iter().copied().find(|&list| fits(function, shapes, &clusters.lists[list], value));
                open.retain(|&list| {
                    let other = function.op(clusters.lists[list][0]);
                    let same_space = other.access().is_some_and(|other| other.space == access.space);
                    Some(list) == joined || !(same_space && (op.has_effect() || other.has_effect()))
                });
                let list = joined.unwrap_or(clusters.lists.len());
                if joined.is_none() {
                    clusters.lists.push(Vec::new());
                    let has_room = room(function, shapes, access, ty) > ty.bytes().into();
                    open.extend(has_room.then_some(list));
                    // Looking through them all for every access would take quadratic time.
                    open.drain(..open.len().saturating_sub(64));
                }
                clusters.lists[list].push(value);
                clusters.list_of[value] = Some(list);
            }
        }
        clusters
    }

    /// The accesses that are made with one, itself included.
    pub fn of(&self, value: Value) -> Vec<Value> {
        self.list_of[value].map_or_else(|| vec![value], |list| self.lists[list].clone())
    }
}

/// A weak load or store, and the type that it moves.
fn plain_access(function: &Function, value: Value) -> Option<(Access, Type)> {
    let (access, moved) = match *function.op(value) {
        Op::Load(access) => (access, value),
        Op::Store(access, stored) => (access, stored),
        _ => return None,
    };
    (access.order == Order::Weak).then(|| (access, function.ty(moved)))
}

/// How many bytes a cluster may span.
fn room(function: &Function, shapes: &RegionShapes, access: Access, ty: Type) -> i64 {
    let most = MAX_CLUSTER_BYTES.min(MAX_ACCESSES * i64::from(ty.bytes()));
    match shapes.shape(access.address) {
        _ if !matches!(access.space, Space::Global | Space::Shared) => 0,
        Shape::Varying => likely_stride(function, shapes, access.address).map_or(most, |stride| stride.min(most)),
        shape => {
            let steps = shape.pattern().into_iter().flat_map(|pattern| pattern.steps);
            let least = steps.filter(|&step| step != 0).map(|step| i64::from(step).abs()).min();
            least.map_or(if shape.is_uniform() { 0 } else { most }, |least| least.min(most))
        }
    }
}

fn fits(function: &Function, shapes: &RegionShapes, list: &[Value], value: Value) -> bool {
    let Some(((first, ty), (next, next_ty))) = plain_access(function, list[0]).zip(plain_access(function, value))
    else {
        return false;
    };
    let same_kind = function.op(list[0]).has_effect() == function.op(value).has_effect();
    if !same_kind || (Access { offset: first.offset, ..next }, next_ty) != (first, ty) {
        return false;
    }
    // Of an address that nothing is known about, other offsets may as well be those of the next lanes.
    let is_unknown =
        shapes.shape(first.address) == Shape::Varying && likely_stride(function, shapes, first.address).is_none();
    let (size, room) = (i64::from(ty.bytes()), room(function, shapes, first, ty));
    let offsets = list.iter().filter_map(|&member| function.op(member).access());
    let mut distances = offsets.map(|member| (i64::from(member.offset) - i64::from(next.offset)).abs());
    distances.all(|distance| distance != 0 && distance % size == 0 && distance + size <= room)
        && !(is_unknown && function.values[list[0]].line != function.values[value].line)
}

/// What a varying address multiplies its index by, if that can be seen.
pub fn likely_stride(function: &Function, shapes: &RegionShapes, address: Value) -> Option<i64> {
    Some(scale(function, shapes, address, MAX_DEPTH)).filter(|&stride| stride > 1)
}

fn scale(function: &Function, shapes: &RegionShapes, value: Value, depth: u32) -> i64 {
    let inner = |operand| scale(function, shapes, operand, depth - 1);
    let times = |operand, factor: Option<u64>| factor.map_or(1, |factor| inner(operand).saturating_mul(factor as i64));
    match *function.op(value) {
        _ if shapes.shape(value).is_flat() => i64::MAX,
        _ if depth == 0 => 1,
        Op::Binary(Binary::Add | Binary::Sub | Binary::Or, a, b) => inner(a).min(inner(b)),
        Op::Binary(Binary::Mul, a, b) => times(a, function.as_constant(b)),
        Op::Binary(Binary::Shl, a, b) => times(a, function.as_constant(b).map(|amount| 1 << amount.min(32))),
        Op::Convert(Convert::ZeroExtend | Convert::SignExtend | Convert::Truncate, a) => inner(a),
        _ => 1,
    }
}
