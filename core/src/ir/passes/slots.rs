//! Stack slots: into variables where the address goes nowhere, else to a place in a frame.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::Replacements;
use crate::ir::{Binary, Builder, Function, Op, Slot, Space, Type, Value, Variable};

/// Bytes of one slot, by their offset.
type Pieces<T> = BTreeMap<u32, T>;

/// The slot, offset and type of a plain load or store at a fixed place inside a slot.
fn fixed_access(function: &Function, value: Value) -> Option<(Slot, u32, Type)> {
    let (access, ty) = match *function.op(value) {
        Op::Load(access) => (access, function.ty(value)),
        Op::Store(access, stored) if stored != access.address => (access, function.ty(stored)),
        _ => return None,
    };
    let Op::SlotAddress(slot) = *function.op(access.address) else { return None };
    let offset = u32::try_from(access.offset).ok()?;
    let inside = offset.is_multiple_of(ty.bytes()) && offset + ty.bytes() <= function.slots[slot].bytes;
    (access.space == Space::Local && inside).then_some((slot, offset, ty))
}

/// Replaces the slots that are only loaded and stored at fixed places. Returns whether it found any.
pub fn slots_to_variables(function: &mut Function) -> bool {
    let mut escapes = SecondaryMap::<Slot, bool>::new();
    let mut escape = |value| {
        if let Op::SlotAddress(slot) = *function.op(value) {
            escapes[slot] = true;
        }
    };
    let mut accesses = Vec::new();
    for block in function.blocks.values() {
        for &value in &block.body {
            match (fixed_access(function, value), function.op(value)) {
                (Some(access), op) => {
                    accesses.push(access);
                    if let Op::Store(_, stored) = *op {
                        escape(stored);
                    }
                }
                (None, op) => op.for_each_operand(&mut escape),
            }
        }
        block.end.for_each_operand(&mut escape);
    }
    accesses.retain(|&(slot, ..)| !escapes[slot]);
    if accesses.is_empty() {
        return false;
    }

    let variables = make_variables(function, accesses);
    let mut replacements = Replacements::default();
    for block in function.blocks.keys() {
        for value in core::mem::take(&mut function.blocks[block].body) {
            let Some((slot, offset, ty)) = fixed_access(function, value).filter(|&(slot, ..)| !escapes[slot]) else {
                function.blocks[block].body.push(value);
                continue;
            };
            let pieces = variables[slot].range(offset..offset + ty.bytes());
            let pieces = pieces.map(|(&start, &variable)| (u64::from(start - offset) * 8, variable));
            let mut builder = Builder { line: function.values[value].line, function, block };
            match *builder.function.op(value) {
                Op::Store(_, stored) => split(&mut builder, stored, pieces),
                _ => replacements.insert(value, join(&mut builder, ty, pieces)),
            }
        }
    }
    replacements.apply(function);
    true
}

/// One variable for each piece that is accessed whole. Aligned accesses nest, so halving a piece
/// until it is no wider than an access keeps every access a run of whole pieces.
fn make_variables(
    function: &mut Function,
    mut accesses: Vec<(Slot, u32, Type)>,
) -> SecondaryMap<Slot, Pieces<Variable>> {
    accesses.sort_unstable_by_key(|&(.., ty)| core::cmp::Reverse(ty));
    let mut sizes = SecondaryMap::<Slot, Pieces<u32>>::new();
    for (slot, offset, ty) in accesses {
        let pieces = &mut sizes[slot];
        while let Some((&start, &bytes)) = pieces.range(..=offset).next_back()
            && offset < start + bytes
            && bytes > ty.bytes()
        {
            pieces.extend([(start, bytes / 2), (start + bytes / 2, bytes / 2)]);
        }
        pieces.insert(offset, ty.bytes());
    }
    let mut variables = SecondaryMap::<Slot, Pieces<Variable>>::new();
    for (slot, pieces) in sizes.iter() {
        for (&start, &bytes) in pieces {
            variables[slot].extend(Type::of_bits(bytes * 8).map(|ty| (start, function.variables.push(ty))));
        }
    }
    variables
}

fn split(builder: &mut Builder<'_>, value: Value, pieces: impl Iterator<Item = (u64, Variable)>) {
    for (shift, variable) in pieces {
        let shifted = builder.binary_constant(Binary::UShr, value, shift);
        let piece = builder.resize(shifted, builder.function.variables[variable], false);
        builder.set(variable, piece);
    }
}

fn join(builder: &mut Builder<'_>, ty: Type, pieces: impl Iterator<Item = (u64, Variable)>) -> Value {
    pieces.fold(builder.constant(ty, 0), |whole, (shift, variable)| {
        let piece = builder.get(variable);
        let piece = builder.resize(piece, ty, false);
        let piece = builder.binary_constant(Binary::Shl, piece, shift);
        builder.binary(Binary::Or, whole, piece)
    })
}

/// Where a function's slots lie.
pub struct Frame {
    pub offsets: SecondaryMap<Slot, u64>,
    /// One past the last slot.
    pub end: u64,
    /// The strictest alignment of a slot.
    pub align: u64,
}

/// Gives each slot that is still used an offset from `start` on.
pub fn lay_out(function: &Function, start: u64) -> Frame {
    let mut frame = Frame { offsets: SecondaryMap::new(), end: start, align: 1 };
    let mut placed = SecondaryMap::<Slot, bool>::new();
    for value in function.instructions() {
        if let Op::SlotAddress(slot) = *function.op(value)
            && !core::mem::replace(&mut placed[slot], true)
        {
            let align = u64::from(function.slots[slot].align.max(1));
            frame.offsets[slot] = frame.end.next_multiple_of(align);
            frame.end = frame.offsets[slot] + u64::from(function.slots[slot].bytes);
            frame.align = frame.align.max(align);
        }
    }
    frame
}

/// Replaces each slot's address with its offset in a frame that lies at the start of local memory.
pub fn place(function: &mut Function, frame: &Frame) {
    let mut replacements = Replacements::default();
    for value in function.values.keys() {
        if let Op::SlotAddress(slot) = *function.op(value) {
            replacements.insert(value, function.constant(Type::B32, frame.offsets[slot]));
        }
    }
    replacements.apply(function);
    function.slots.clear();
}
