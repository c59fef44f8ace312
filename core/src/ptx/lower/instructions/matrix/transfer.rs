//! Loads, stores and transposes of matrices (9.7.14.4.3, 9.7.14.4.4, 9.7.14.5.15 to 9.7.14.5.17).

use alloc::vec::Vec;

use super::element::Element;
use super::form::{Family, take_layout, take_shape};
use super::fragment::{Fragment, Role, TILE_LINES, group_and_position, lane_at};
use super::take_whole_warp;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Op, Space, Type};
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::instructions::warp::Members;
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;

const WORD: DataType = DataType::B32;

/// Takes the modifiers of an instruction on tiles of 8 by 8 halves.
fn take_tile(operation: &mut Operation<'_>) -> Result {
    take_whole_warp(operation)?;
    operation.required_word(&["m8n8"])?;
    operation.ty(&["b16"]).map(drop)
}

/// A lane's pair of the transpose of a tile of halves.
fn transposed<'e>(emit: &'e Emitter, pair: Bits<'e>) -> Bits<'e> {
    let (group, position) = group_and_position(emit);
    let halves = [0, 1].map(|odd: u64| {
        let holder = lane_at((position << 1) + odd, 0) + (group >> 1);
        (Members::whole_warp(emit).value_of(holder, pair) >> ((group & 1) << 4)).resize(Type::B16)
    });
    Bits::pack(&halves, Type::B32)
}

/// `movmatrix`.
pub fn transpose<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    take_tile(operation)?;
    operation.required_word(&["trans"])?;
    let emit = body.emit;
    body.compute(operation, WORD, [WORD], |[pair]| transposed(emit, pair))
}

/// Where a lane's pair of each tile lies. Lane `8 * tile + row` has the address of that row.
fn row_accesses<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, address: &Operand<'a>) -> Result<Vec<Access>> {
    take_tile(operation)?;
    let tiles = operation.required_choice(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    let space = operation.word(&["shared", "shared::cta"]).map(|_| StateSpace::Shared);
    let (rows, emit) = (body.access(address, space)?, body.emit);
    if !matches!(rows.space, Space::Shared | Space::Generic) {
        return Err(invalid!("the matrix must be in shared memory"));
    }
    // The low half of a generic address is its offset in shared memory.
    let start = emit.bits(rows.address).resize(Type::B32);
    let (group, position) = group_and_position(emit);
    let access = |tile: usize| {
        let row = Members::whole_warp(emit).value_of(group + (tile * TILE_LINES) as u64, start);
        Access::weak(Space::Shared, (row + (position << 2)).value, rows.offset)
    };
    Ok((0..tiles).map(access).collect())
}

/// `ldmatrix`.
pub fn load_rows<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ([destination, address], emit) = (operation.operands()?, body.emit);
    let accesses = row_accesses(body, operation, address)?;
    let mut pairs: Vec<_> = accesses.into_iter().map(|access| emit.push(Op::Load(access), Type::B32)).collect();
    Members::whole_warp(emit).wait();
    if operation.flag("trans") {
        pairs.iter_mut().for_each(|pair| *pair = transposed(emit, *pair));
    }
    body.write_vector(destination, WORD, Width::Exact, &pairs)
}

/// `stmatrix`.
pub fn store_rows<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ([address, source], emit) = (operation.operands()?, body.emit);
    let accesses = row_accesses(body, operation, address)?;
    let transposes = operation.flag("trans");
    for (pair, access) in body.read_vector(source, WORD, Width::Exact, accesses.len())?.into_iter().zip(accesses) {
        emit.effect(Op::Store(access, if transposes { transposed(emit, pair) } else { pair }.value));
    }
    Members::whole_warp(emit).wait();
    Ok(())
}

/// A lane's fragment of a `wmma` matrix in memory.
struct Stored {
    fragment: Fragment,
    /// What one access moves: a register if the elements of a line are consecutive, else an element.
    piece: Type,
    accesses: Vec<Access>,
}

impl Stored {
    fn take<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, role: Role, address: &Operand<'a>) -> Result<Self> {
        let element = Element::take(operation, if role == Role::Sum { Element::SUMS } else { Element::FACTORS })?;
        let fragment = Fragment::opaque(role, element, take_shape(operation, Family::Opaque, element)?);
        let by_lines = take_layout(operation, role, element.bits() >= 8)?;
        let (matrix, emit) = (body.access(address, operation.space())?, body.emit);
        if matches!(matrix.space, Space::Local | Space::Param) {
            return Err(invalid!("the matrix must be in global or shared memory"));
        }
        let stride = match operation.operands {
            [_, _, stride] => body.read(stride, WORD)?,
            _ => emit.word(if by_lines { fragment.length } else { fragment.lines } as u32),
        };

        let bytes = |elements: usize| (elements * element.bits() / 8) as u64;
        let start = emit.bits(matrix.address);
        let pitch = stride.resize(start.ty());
        let pitch = if element.bits() < 8 { (pitch * element.bits() as u64) >> 3 } else { pitch * bytes(1) };
        let (group, position) = group_and_position(emit);
        let (group, position) = (group.resize(start.ty()), position.resize(start.ty()));
        let (first, piece) = if by_lines {
            (start + group * pitch + position * bytes(fragment.run()), element.register().storage)
        } else {
            // Elements of under a byte are stored by lines.
            let piece = Type::of_bits(element.bits() as u32).unwrap_or(Type::B8);
            (start + position * fragment.run() as u64 * pitch + group * bytes(1), piece)
        };
        let access = |index| {
            let (line, place) = fragment.place(index);
            let (major, minor) = if by_lines { (line, place) } else { (place, line) };
            let address = (first + pitch * major as u64).value;
            Access { address, offset: matrix.offset + bytes(minor) as i32, ..matrix }
        };
        let accesses = (0..fragment.elements()).step_by(piece.bits() as usize / element.bits()).map(access).collect();
        Ok(Self { fragment, piece, accesses })
    }

    fn pieces_per_register(&self) -> usize {
        self.accesses.len() / self.fragment.registers()
    }
}

/// The two operands before the optional stride.
fn before_stride<'a>(operation: &Operation<'a>) -> Result<[&'a Operand<'a>; 2]> {
    match operation.operands {
        [first, second] | [first, second, _] => Ok([first, second]),
        _ => Err(operation.wrong_count(3)),
    }
}

/// Makes the accesses that `body` emits one step of the whole warp.
fn in_step<T>(emit: &Emitter, body: impl FnOnce() -> T) -> T {
    Members::whole_warp(emit).wait();
    let result = body();
    Members::whole_warp(emit).wait();
    result
}

/// `wmma.load`.
pub fn load_fragment<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let role = operation.required_choice(&[("a", Role::A), ("b", Role::B), ("c", Role::Sum)])?;
    let ([destination, address], emit) = (before_stride(operation)?, body.emit);
    let stored = Stored::take(body, operation, role, address)?;
    let register = stored.fragment.element.register();
    let pieces: Vec<_> =
        in_step(emit, || stored.accesses.iter().map(|&access| emit.push(Op::Load(access), stored.piece)).collect());
    let registers = pieces.chunks(stored.pieces_per_register()).map(|pieces| Bits::pack(pieces, register.storage));
    let registers: Vec<_> = registers.cycle().take(stored.fragment.named).collect();
    body.write_vector(destination, register, Width::Exact, &registers)
}

/// `wmma.store`.
pub fn store_fragment<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["d"])?;
    let ([address, source], emit) = (before_stride(operation)?, body.emit);
    let stored = Stored::take(body, operation, Role::Sum, address)?;
    let registers =
        body.read_vector(source, stored.fragment.element.register(), Width::Exact, stored.fragment.named)?;
    in_step(emit, || {
        for (register, accesses) in registers.into_iter().zip(stored.accesses.chunks(stored.pieces_per_register())) {
            for (index, &access) in accesses.iter().enumerate() {
                emit.effect(Op::Store(access, register.element(stored.piece, index).value));
            }
        }
    });
    Ok(())
}
