//! `atom` and `red` (9.7.13.5, 9.7.13.6).

use alloc::vec::Vec;

use super::memory::{LANES, ORDERS, SCOPES, take_cache_policy};
use super::moves::is_in_window;
use super::wide::Wide;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Atomic, Binary, Op, Order, Scope, Space, Type};
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::numeric::{Format, Rounding};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;

const OPERATIONS: &[&str] = &["and", "or", "xor", "cas", "exch", "add", "inc", "dec", "min", "max"];

pub fn update<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let returns = operation.opcode == "atom";
    let name = operation.required_word(OPERATIONS)?;
    let is_swap = matches!(name, "cas" | "exch");
    if is_swap && !returns {
        return Err(invalid!("only `atom` has `.{name}`"));
    }
    take_cache_policy(body, operation)?;
    let (destination, address, operand, replacement) = match (name, operation.operands) {
        ("cas", _) => operation.operands().map(|[d, address, b, c]| (d, address, b, Some(c)))?,
        _ if returns => operation.operands().map(|[d, address, b]| (d, address, b, None))?,
        _ => operation.operands().map(|[address, b]| (&Operand::Sink, address, b, None))?,
    };
    let access = take_access(body, operation, address)?;
    let (ty, old) = if is_swap && operation.flag("b128") {
        (DataType::B64, swap_wide(body, access, operand, replacement)?.into())
    } else if let Some(replacement) = replacement {
        let ty = operation.ty(&["b16", "b32", "b64"])?;
        let (expected, new) = (body.read(operand, ty)?, body.read(replacement, ty)?);
        (ty, [swap_word(body.emit, access, expected, new)].into())
    } else {
        let (ty, lanes) = take_type(operation, name)?;
        let offsets = (access.offset..).step_by(ty.storage.bytes() as usize);
        let elements = body.read_vector(operand, ty, Width::Exact, lanes)?.into_iter().zip(offsets);
        let apply = |(element, offset)| apply(body, name, ty, Access { offset, ..access }, element);
        (ty, elements.map(apply).collect::<Vec<_>>())
    };
    if *destination == Operand::Sink { Ok(()) } else { body.write_vector(destination, ty, Width::Exact, &old) }
}

/// Takes the type and the number of elements, each of which is updated by itself.
fn take_type(operation: &mut Operation<'_>, name: &str) -> Result<(DataType, usize)> {
    let lanes = if matches!(name, "add" | "min" | "max") { operation.choice(&LANES).unwrap_or(1) } else { 1 };
    let ty = operation.ty(match (name, lanes) {
        ("add", 1) => &["u32", "s32", "u64", "s64", "f32", "f64", "f16", "f16x2", "bf16", "bf16x2"],
        ("min" | "max", 1) => &["u32", "s32", "u64", "s64"],
        ("inc" | "dec", _) => &["u32"],
        (_, 1) => &["b32", "b64"],
        (_, 8) => &["f16", "bf16"],
        ("add", _) => &["f32", "f16", "f16x2", "bf16", "bf16x2"],
        _ => &["f16", "f16x2", "bf16", "bf16x2"],
    })?;
    if ty.format().is_some_and(|format| !format.is_native()) {
        operation.required_word(&["noftz"])?;
    }
    Ok((ty, lanes))
}

fn take_access<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, address: &Operand<'a>) -> Result<Access> {
    let space = operation.space();
    let access = body.access(address, space)?;
    if matches!(access.space, Space::Local | Space::Param) || space == Some(StateSpace::Const) {
        return Err(invalid!("atomic operations are for global and shared memory"));
    }
    let order = operation.choice(&ORDERS).unwrap_or(Order::Relaxed);
    if operation.opcode == "red" && matches!(order, Order::Acquire | Order::AcquireRelease) {
        return Err(invalid!("only `atom` can acquire"));
    }
    Ok(Access { order, scope: operation.choice(&SCOPES).unwrap_or(Scope::Device), ..access })
}

/// Updates one element, and gives its old value.
fn apply<'a>(body: &mut Body<'a>, name: &str, ty: DataType, access: Access, operand: Bits<'a>) -> Bits<'a> {
    let emit = body.emit;
    let in_space =
        |access: Access| emit.push(Op::Atomic(native(name, ty, access.space), access, operand.value), ty.storage);
    match ty.format() {
        Some(format) if !format.is_native() => swap_until_unchanged(body, access, ty.storage, |old| {
            let op = match name {
                "add" => Binary::FAdd,
                "min" => Binary::FMin,
                _ => Binary::FMax,
            };
            let combine = |index| format.unpack(old, index, false).binary(op, format.unpack(operand, index, false));
            let new: Vec<_> = (0..ty.elements()).map(|index| format.round(combine(index), Rounding::Nearest)).collect();
            Bits::pack(&new, ty.storage)
        }),
        // Only shared memory keeps subnormals.
        Some(Format::Single) if access.space == Space::Generic => {
            let (address, old) = (emit.bits(access.address), body.add_variable(ty.storage));
            let is_shared = is_in_window(address, Space::Shared);
            let shared = Access { space: Space::Shared, address: address.resize(Type::B32).value, ..access };
            emit.when(is_shared, || body.set(old, in_space(shared)));
            emit.when(!is_shared, || body.set(old, in_space(Access { space: Space::Global, ..access })));
            body.get(old)
        }
        _ => in_space(access),
    }
}

fn swap_wide<'a>(
    body: &mut Body<'a>,
    access: Access,
    operand: &Operand<'a>,
    replacement: Option<&Operand<'a>>,
) -> Result<[Bits<'a>; 2]> {
    let mut read = |operand| body.read_vector(operand, DataType::B64, Width::Exact, 2);
    let (operand, replacement) = (read(operand)?, replacement.map(read).transpose()?);
    Ok(Wide::new(body, access).update(body, |old| match replacement {
        Some(new) => {
            let is_expected = old[0].eq(operand[0]) & old[1].eq(operand[1]);
            [0, 1].map(|half| is_expected.select(new[half], old[half]))
        }
        None => [operand[0], operand[1]],
    }))
}

fn native(name: &str, ty: DataType, space: Space) -> Atomic {
    match (name, ty.format()) {
        (_, Some(Format::Single)) if space != Space::Shared => Atomic::FAddFlush,
        (_, Some(_)) => Atomic::FAdd,
        ("and", _) => Atomic::And,
        ("or", _) => Atomic::Or,
        ("xor", _) => Atomic::Xor,
        ("add", _) => Atomic::Add,
        ("inc", _) => Atomic::Increment,
        ("dec", _) => Atomic::Decrement,
        ("min", _) if ty.is_signed() => Atomic::SMin,
        ("max", _) if ty.is_signed() => Atomic::SMax,
        ("min", _) => Atomic::UMin,
        ("max", _) => Atomic::UMax,
        _ => Atomic::Exchange,
    }
}

/// Stores `new` if memory holds `expected`, and gives the old value.
pub fn swap_word<'a>(emit: &'a Emitter, access: Access, expected: Bits<'a>, new: Bits<'a>) -> Bits<'a> {
    emit.push(Op::CompareSwap { access, expected: expected.value, new: new.value }, new.ty())
}

/// Stores a function of the old value atomically, and gives the old value.
pub fn swap_until_unchanged<'a>(
    body: &mut Body<'a>,
    access: Access,
    ty: Type,
    update: impl FnOnce(Bits<'a>) -> Bits<'a>,
) -> Bits<'a> {
    let emit = body.emit;
    let guess = body.add_variable(ty);
    body.set(guess, emit.push(Op::Load(Access { order: Order::Relaxed, ..access }), ty));
    emit.repeat(|| {
        let expected = body.get(guess);
        let found = swap_word(emit, access, expected, update(expected));
        body.set(guess, found);
        found.ne(expected)
    });
    body.get(guess)
}
