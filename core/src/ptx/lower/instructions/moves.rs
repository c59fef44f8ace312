//! Moves, and conversions of addresses (9.7.9.3, 9.7.9.4, 9.7.9.19, 9.7.9.20).

use crate::ir::emit::Bits;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::operation::Operation;
use alloc::vec::Vec;

use crate::ir::{Op, Space, Type};
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::lower::error::{Result, invalid, unsupported};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::reserved::PARAMETER_COPY;
use crate::ptx::lower::types::Kind;

const TYPES: &[&str] = &["pred", "b16", "b32", "b64", "u16", "u32", "u64", "s16", "s32", "s64", "f32", "f64"];

/// `mov`.
pub fn copy<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    if operation.flag("b128") {
        return copy_wide(body, operation);
    }
    let ty = operation.ty(TYPES)?;
    let [destination, source] = operation.operands()?;
    if let Some(lanes) = operation.choice(&[("v2", 2), ("v4", 4)]) {
        let values = match *source {
            Operand::Name(name) if Body::is_special_vector(source) => ["x", "y", "z", "w"]
                .iter()
                .map(|axis| body.read(&Operand::Select(name, axis), ty))
                .collect::<Result<_>>()?,
            _ => body.read_vector(source, ty, Width::Exact, lanes)?,
        };
        return body.write_vector(destination, ty, Width::Exact, &values);
    }

    let (sources, destinations) = (body.lanes(source)?, body.lanes(destination)?);
    let pieces = body.read_vector(source, piece(ty, sources)?, Width::Exact, sources)?;
    let whole = Bits::pack(&pieces, ty.storage);
    let piece = piece(ty, destinations)?;
    let pieces: Vec<_> = (0..destinations).map(|index| whole.element(piece.storage, index)).collect();
    body.write_vector(destination, piece, Width::Exact, &pieces)
}

/// `mov.b128`. A register of that type is a vector of two halves.
fn copy_wide<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let [destination, source] = operation.operands()?;
    let mut shape = |operand| match body.lanes(operand)? {
        4 => Ok((DataType::B32, 4)),
        _ => Result::Ok((DataType::B64, 2)),
    };
    let ((from, lanes), (to, _)) = (shape(source)?, shape(destination)?);
    let pieces = match source {
        Operand::Constant(_) => widen(body.read(source, from)?, false).into(),
        _ => body.read_vector(source, from, Width::Exact, lanes)?,
    };
    body.write_vector(destination, to, Width::Exact, &regroup(&pieces, to.storage))
}

/// An integer as the halves of 128 bits.
pub fn widen(value: Bits<'_>, signed: bool) -> [Bits<'_>; 2] {
    let low = value.extend(Type::B64, signed);
    [low, if signed { low.sign_fill() } else { low.like(0) }]
}

/// The same bits in pieces of another width, the lowest first.
pub fn regroup<'a>(pieces: &[Bits<'a>], to: Type) -> Vec<Bits<'a>> {
    let (from_bytes, to_bytes) = (pieces[0].ty().bytes() as usize, to.bytes() as usize);
    if from_bytes <= to_bytes {
        return pieces.chunks(to_bytes / from_bytes).map(|group| Bits::pack(group, to)).collect();
    }
    pieces.iter().flat_map(|piece| (0..from_bytes / to_bytes).map(move |index| piece.element(to, index))).collect()
}

/// The type of each of the equal pieces that a value is packed from or unpacked to.
pub fn piece(whole: DataType, count: usize) -> Result<DataType> {
    let storage = match count {
        1 => Some(whole.storage),
        2 | 4 if whole.kind == Kind::Untyped => Type::of_bits(whole.storage.bits() / count as u32),
        _ => None,
    };
    storage
        .map(|storage| whole.with_storage(storage))
        .ok_or_else(|| invalid!("`{whole}` does not split into {count} elements"))
}

/// `cvta`.
pub fn convert_address<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (ty, declared) = (operation.ty(&["u32", "u64"])?, operation.required_space()?);
    if ty.storage == Type::B32 {
        return Err(unsupported!("generic addresses in 32 bits"));
    }
    let [destination, source] = operation.operands()?;
    let mut space = if declared == StateSpace::Param { Space::Param } else { body.ir_space(Some(declared)) };
    if let Operand::Name(name) | Operand::Offset(name, _) | Operand::Element(name, _) = source
        && let Some(memory) = body.memory(name)?
    {
        memory.check_space(declared)?;
        space = memory.ir_space();
    }
    let address = body.read(source, ty)?;
    let within = address.resize(space.address_type());
    let emit = body.emit;
    let generic = |space, address: Bits<'a>| emit.push(Op::ToGeneric(space, address.value), Type::B64);
    let result = match (operation.flag("to"), space) {
        (true, Space::Param) => within - body.parameter_copy()?,
        (true, _) if declared == StateSpace::Const => body.constant_address(within, Type::B64),
        (false, _) if declared == StateSpace::Const => generic(space, body.global_address(within, Type::B64)),
        (true, _) => within,
        (false, Space::Param) => generic(Space::Local, body.parameter_copy()? + within),
        (false, _) => generic(space, within),
    };
    body.write(destination, ty, result.resize(Type::B64))
}

/// `isspacep`.
pub fn test_space<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let (space, emit) = (operation.required_space()?, body.emit);
    let [destination, source] = operation.operands()?;
    let width = body.register(source)?.map_or(Type::B64, |register| register.ty.storage.max(Type::B32));
    let address = body.read(source, DataType::untyped(width))?.resize(Type::B64);
    let is_inside = match space {
        StateSpace::Shared => is_in_window(address, Space::Shared),
        StateSpace::Local => is_in_window(address, Space::Local),
        StateSpace::Param => {
            body.links.needs.parameter_copy = true;
            let offset = address.resize(Type::B32) - emit.load_local_word(PARAMETER_COPY);
            is_in_window(address, Space::Local) & offset.ult(u64::from(body.links.parameter_bytes))
        }
        StateSpace::Const => body.is_constant(address),
        _ => !(is_in_window(address, Space::Shared) | is_in_window(address, Space::Local)),
    };
    body.write(destination, DataType::PRED, is_inside)
}

/// Whether a generic address points to shared or local memory.
pub fn is_in_window(address: Bits<'_>, space: Space) -> Bits<'_> {
    address.element(Type::B32, 1).eq(space.window().unwrap_or(0) >> 32)
}
