//! Address-space inference: gives each generic access its real space, or tests the windows.

use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::{Replacements, dead};
use crate::ir::{Binary, Block, Builder, Compare, Convert, Edge, Function, Module, Op, Space, Terminator, Type, Value};

bitflags::bitflags! {
    /// Where a `b64` may point.
    #[derive(Clone, Copy, Default, PartialEq)]
    struct Origins: u8 {
        /// A global address, or a plain number.
        const PLAIN = 1;
        const SHARED = 2;
        const LOCAL = 4;
        /// It came through memory or through arithmetic that is not followed.
        const UNKNOWN = 8;
    }
}

/// Each round follows addresses along one more edge that leads back. After so many, any may point anywhere.
const ORIGIN_ROUNDS: usize = 64;

const WINDOWS: [(Origins, Space); 2] = [(Origins::SHARED, Space::Shared), (Origins::LOCAL, Space::Local)];

fn origins(function: &Function) -> SecondaryMap<Value, Origins> {
    let incoming = dead::incoming_values(function);
    let mut origins = SecondaryMap::<Value, Origins>::new();
    let wide = || function.values.keys().filter(|&value| function.ty(value) == Type::B64);
    for _ in 0..ORIGIN_ROUNDS {
        let mut changed = false;
        for value in wide() {
            let found = match *function.op(value) {
                Op::Param if !incoming[value].is_empty() => incoming[value].iter().map(|&from| origins[from]).collect(),
                _ => origins_of_result(function, value, |operand| origins[operand]),
            };
            changed |= !origins[value].contains(found);
            origins[value] |= found;
        }
        if !changed {
            return origins;
        }
    }
    wide().for_each(|value| origins[value] = Origins::all());
    origins
}

fn origins_of_result(function: &Function, value: Value, of: impl Fn(Value) -> Origins) -> Origins {
    // Half of an address may be shifted or multiplied back into place, but not by this little.
    let small = |operand, limit| function.as_constant(operand).is_some_and(|bits| bits < limit);
    match *function.op(value) {
        Op::ToGeneric(space, _) => {
            WINDOWS.iter().find(|(_, with)| *with == space).map_or(Origins::PLAIN, |found| found.0)
        }
        Op::Const(_) | Op::Convert(Convert::ZeroExtend | Convert::SignExtend, _) => Origins::PLAIN,
        Op::Load(access) if access.space == Space::Param => Origins::PLAIN,
        Op::Select(_, a, b) => of(a) | of(b),
        Op::Binary(Binary::Add | Binary::Sub, a, b) | Op::Binary(Binary::Add, b, a) if of(b) == Origins::PLAIN => of(a),
        Op::Binary(Binary::Mul, a, b) if small(b, 1 << 30) && of(a) == Origins::PLAIN => Origins::PLAIN,
        Op::Binary(Binary::Shl, a, b) if small(b, 30) && of(a) == Origins::PLAIN => Origins::PLAIN,
        Op::Binary(_, a, b) if of(a).is_empty() || of(b).is_empty() => Origins::empty(),
        _ => Origins::UNKNOWN,
    }
}

/// The windows whose addresses go where `origins` cannot follow them.
fn escaped_windows(function: &Function, origins: &SecondaryMap<Value, Origins>) -> Origins {
    let mut escaped = Origins::empty();
    for value in function.instructions() {
        match *function.op(value) {
            Op::Load(_) | Op::Compare(..) | Op::Convert(Convert::Truncate, _) => {}
            Op::Store(_, stored) | Op::Atomic(_, _, stored) | Op::CompareSwap { new: stored, .. } => {
                escaped |= origins[stored];
            }
            ref op => op.for_each_operand(|operand| escaped |= origins[operand] - origins[value]),
        }
    }
    escaped
}

/// A copy of a generic access, for one space.
fn in_space(builder: &mut Builder<'_>, value: Value, space: Space) -> Op {
    let mut op = builder.function.op(value).clone();
    if let Some(access) = op.access_mut() {
        access.address = builder.resize(access.address, space.address_type(), false);
        access.space = space;
    }
    op
}

fn generic_address(function: &Function, value: Value) -> Option<Value> {
    function.op(value).access().filter(|access| access.space == Space::Generic).map(|access| access.address)
}

/// Resolves the accesses whose space is plain within one function. Returns whether there were any.
pub fn resolve_known(function: &mut Function) -> bool {
    let origins = origins(function);
    let mut changed = false;
    for block in function.blocks.keys() {
        for value in core::mem::take(&mut function.blocks[block].body) {
            let space = generic_address(function, value).and_then(|address| match origins[address] {
                Origins::PLAIN => Some(Space::Global),
                Origins::SHARED => Some(Space::Shared),
                Origins::LOCAL => Some(Space::Local),
                _ => None,
            });
            if let Some(space) = space {
                let mut builder = Builder { line: function.values[value].line, function, block };
                function.values[value].op = in_space(&mut builder, value, space);
                changed = true;
            }
            function.blocks[block].body.push(value);
        }
    }
    changed
}

/// Removes every generic address from a whole kernel.
pub fn eliminate_generic(module: &mut Module) {
    module.functions.values_mut().for_each(|function| _ = resolve_known(function));
    let origins: Vec<_> = module.functions.values().map(origins).collect();
    let functions = module.functions.values().zip(&origins);
    let escaped = functions.map(|(function, origins)| escaped_windows(function, origins)).collect();
    for (function, origins) in module.functions.values_mut().zip(&origins) {
        eliminate_in(function, origins, escaped);
    }
}

fn eliminate_in(function: &mut Function, origins: &SecondaryMap<Value, Origins>, escaped: Origins) {
    let mut replacements = Replacements::default();
    for block in function.blocks.keys() {
        for index in (0..function.blocks[block].body.len()).rev() {
            let value = function.blocks[block].body[index];
            let Some(address) = generic_address(function, value) else { continue };
            let unknown = if origins[address].contains(Origins::UNKNOWN) { escaped } else { Origins::empty() };
            let windows = WINDOWS.iter().filter(|(origin, _)| (origins[address] | unknown).contains(*origin));
            let windows: Vec<Space> = windows.map(|&(_, space)| space).collect();
            let join = function.split_block(block, index + 1);
            function.blocks[block].body.pop();
            if function.ty(value) != Type::Void {
                replacements.insert(value, function.add_param(join, function.ty(value)));
            }
            test_windows(Builder { line: function.values[value].line, function, block }, value, &windows, join);
        }
    }
    for block in function.blocks.keys() {
        for value in core::mem::take(&mut function.blocks[block].body) {
            let mut builder = Builder { line: function.values[value].line, function, block };
            match *builder.function.op(value) {
                Op::ToGeneric(space, address) => {
                    let wide = builder.resize(address, Type::B64, false);
                    replacements.insert(value, builder.binary_constant(Binary::Add, wide, space.window().unwrap_or(0)));
                }
                _ => function.blocks[block].body.push(value),
            }
        }
    }
    replacements.apply(function);
}

/// Makes the access in the first of `windows` that holds its address, else in global memory.
fn test_windows(mut builder: Builder<'_>, value: Value, windows: &[Space], join: Block) {
    let ty = builder.ty(value);
    let access_in = |builder: &mut Builder<'_>, space| {
        let op = in_space(builder, value, space);
        let result = builder.push(op, ty);
        builder.end(Terminator::Jump(Edge {
            target: join,
            arguments: (ty != Type::Void).then_some(result).into_iter().collect(),
        }));
    };
    let Some(&access) = builder.function.op(value).access() else { return };
    for (space, window) in windows.iter().filter_map(|&space| Some((space, space.window()?))) {
        let address = builder.binary_constant(Binary::Add, access.address, i64::from(access.offset) as u64);
        let high_half = builder.binary_constant(Binary::UShr, address, 32);
        let inside = builder.compare_constant(Compare::Eq, high_half, window >> 32);
        let (here, elsewhere) = (builder.function.add_block(), builder.function.add_block());
        builder.branch(inside, here, elsewhere);
        builder.block = here;
        access_in(&mut builder, space);
        builder.block = elsewhere;
    }
    access_in(&mut builder, Space::Global);
}
