//! `suld`, `sust` and `sured` (9.7.11.1 to 9.7.11.3).

use alloc::vec::Vec;

use super::geometry::{Geometry, Site};
use super::object::{Mutable, field, global};
use super::texel;
use crate::ir::emit::Bits;
use crate::ir::{Access, Atomic, Op, Order, Scope, Terminator, Trap, Unary};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;
use crate::texture::Kind;

const UNLAYERED: &[&str] = &["1d", "2d", "3d"];
const GEOMETRIES: &[&str] = &["1d", "2d", "3d", "a1d", "a2d"];
const TYPES: &[&str] = &["b8", "b16", "b32", "b64"];
const MAX_BYTES: u32 = 16;

/// What an access outside the surface does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outside {
    Trap,
    Clamp,
    Zero,
}

/// `suld`.
pub fn load<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["b"])?;
    operation.word(&["ca", "cg", "cs", "cv"]);
    let (ty, lanes, bytes) = take_vector(operation, TYPES)?;
    let [destination, site] = operation.operands()?;
    let site = Geometry::take(operation, GEOMETRIES)?.site(body, Kind::Surface, site)?;
    let emit = body.emit;
    let values: Vec<_> = (0..lanes).map(|_| Mutable::new(emit, emit.constant(ty.storage, 0))).collect();
    access(body, operation, &site, emit.word(bytes), false, |address| {
        for (value, offset) in values.iter().zip(offsets(ty)) {
            value.set(site.object.load(address, offset, ty.storage));
        }
    })?;
    let values: Vec<_> = values.into_iter().map(Mutable::get).collect();
    body.write_vector(destination, ty, Width::OrWider, &values)
}

/// `sust`.
pub fn store<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let formatted = operation.required_word(&["b", "p"])? == "p";
    operation.word(&["wb", "cg", "cs", "wt"]);
    let (ty, lanes, bytes) = take_vector(operation, if formatted { &["b32"] } else { TYPES })?;
    let [site, source] = operation.operands()?;
    let site = Geometry::take(operation, GEOMETRIES)?.site(body, Kind::Surface, site)?;
    let values = body.read_vector(source, ty, Width::OrWider, lanes)?;
    let emit = body.emit;
    if formatted {
        let write = |address| texel::write(site.object, address, &values);
        access(body, operation, &site, site.object.texel_bytes(), true, write)
    } else {
        access(body, operation, &site, emit.word(bytes), false, |address| {
            for (value, offset) in values.iter().zip(offsets(ty)) {
                emit.effect(Op::Store(global(address, offset), value.value));
            }
        })
    }
}

/// `sured`.
pub fn reduce<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    const OPERATIONS: [(&str, (Atomic, Atomic)); 5] = [
        ("add", (Atomic::Add, Atomic::Add)),
        ("min", (Atomic::UMin, Atomic::SMin)),
        ("max", (Atomic::UMax, Atomic::SMax)),
        ("and", (Atomic::And, Atomic::And)),
        ("or", (Atomic::Or, Atomic::Or)),
    ];
    let by_sample = operation.required_word(&["b", "p"])? == "p";
    let (unsigned, signed) = operation.required_choice(&OPERATIONS)?;
    let ty = operation.ty(match (unsigned, by_sample) {
        (Atomic::UMin | Atomic::UMax, true) => &["b32", "b64"],
        (Atomic::UMin | Atomic::UMax, false) => &["u32", "s32", "u64", "s64"],
        (Atomic::Add, false) => &["u32", "s32", "u64"],
        _ => &["b32"],
    })?;
    let [site, source] = operation.operands()?;
    let site = Geometry::take(operation, UNLAYERED)?.site(body, Kind::Surface, site)?;
    let (emit, value) = (body.emit, body.read(source, ty)?.value);
    let is_signed = if by_sample { field!(site.object, sign_bit) } else { emit.word(ty.is_signed().into()) }.ne(0);
    access(body, operation, &site, emit.word(ty.storage.bytes()), by_sample, |address| {
        let place = Access { order: Order::Relaxed, scope: Scope::Device, ..global(address, 0) };
        for (applies, atomic) in [(is_signed, signed), (!is_signed, unsigned)] {
            emit.when(applies, || emit.push(Op::Atomic(atomic, place, value), ty.storage));
        }
    })
}

/// The type of the elements, their number and their size in all.
fn take_vector(operation: &mut Operation<'_>, types: &[&str]) -> Result<(DataType, usize, u32)> {
    let (ty, lanes) = (operation.ty(types)?, operation.choice(&[("v2", 2), ("v4", 4)]).unwrap_or(1));
    match ty.storage.bytes() * lanes {
        bytes @ ..=MAX_BYTES => Ok((ty, lanes as usize, bytes)),
        _ => Err(invalid!("a vector has at most {MAX_BYTES} bytes")),
    }
}

fn offsets(ty: DataType) -> impl Iterator<Item = usize> {
    (0..).step_by(ty.storage.bytes() as usize)
}

/// Runs what `transfer` emits on the address of a cell of `bytes` bytes, a power of two, unless
/// the access is dropped. The first coordinate counts bytes, or with `by_sample` cells.
fn access<'a>(
    body: &Body<'a>,
    operation: &mut Operation<'a>,
    site: &Site<'a>,
    bytes: Bits<'a>,
    by_sample: bool,
    transfer: impl FnOnce(Bits<'a>),
) -> Result {
    let modes = [("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)];
    let outside = operation.required_choice(&modes)?;
    let (emit, level) = (body.emit, site.object.base_level());
    let shift = (bytes - 1).unary(Unary::CountOnes);

    let mut cell = [emit.word(0), emit.word(0), site.layer.map_or(emit.word(0), |layer| layer.umin(level.size[2]))];
    cell[..site.point.len()].copy_from_slice(&site.point);
    if !by_sample {
        cell[0] = cell[0].sshr(shift);
    }
    let cells = [(level.size[0] * site.object.texel_bytes()) >> shift, level.size[1], level.size[2]];
    if outside == Outside::Clamp {
        cell = [0, 1, 2].map(|axis| cell[axis].smin(cells[axis] - 1).smax(0));
    }
    // Even a clamped access is outside a row that is narrower than it.
    let is_inside = cell[0].ult(cells[0]) & cell[1].ult(cells[1]) & cell[2].ult(cells[2]);
    let transfer = || transfer(level.address([cell[0] << shift, cell[1], cell[2]]));
    if outside == Outside::Trap {
        emit.when(!is_inside, || body.end(Terminator::Trap(Trap::Instruction)));
        transfer();
    } else {
        emit.when(is_inside, transfer);
    }
    Ok(())
}
