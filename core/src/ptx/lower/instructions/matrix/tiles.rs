//! A dense product as [`TileProduct`]s. Each sum takes its terms in the same order either way.

use alloc::vec::Vec;

use super::element::Element::{Bf16, F16, F32, S8, S32, Tf32, U8};
use super::form::{Arrangement, Form};
use super::fragment::{Fragment, Shape, TILE_LINES};
use super::product;
use crate::ir::Type;
use crate::ir::emit::Bits;
use crate::ir::tile_product::{Elements, TileProduct};
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::Result;

/// What each tile of a form is, if it has such tiles.
pub fn product_of(form: &Form) -> Option<TileProduct> {
    let elements = match (form.a.element, form.d.element) {
        (F16, F16) => Elements::F16,
        (F16, F32) => Elements::F16ToF32,
        (Bf16, F32) => Elements::Bf16,
        (Tf32, F32) => Elements::Tf32,
        (S8, S32) => Elements::S8,
        (U8, S32) => Elements::U8,
        _ => return None,
    };
    let is_plain = matches!(form.arrangement, Arrangement::Dense) && !form.finite;
    (is_plain && (form.a.element, form.c.element) == (form.b.element, form.d.element))
        .then(|| TileProduct { elements, depth: form.a.registers() / (form.a.lines / TILE_LINES) })
}

/// The registers of D, from those of A, B and C.
pub fn multiply<'a>(
    body: &mut Body<'a>,
    form: &Form,
    tile: TileProduct,
    arguments: &[Bits<'a>],
) -> Result<Vec<Bits<'a>>> {
    let (a, rest) = arguments.split_at(form.a.registers());
    let (b, c) = rest.split_at(form.b.registers());
    let shape = Shape { m: TILE_LINES, n: TILE_LINES, k: form.a.length };
    let [a_tile, b_tile, sums] = [form.a, form.b, form.c].map(|whole| Fragment::new(whole.role, whole.element, shape));
    let tile_form = Form { a: a_tile, b: b_tile, c: sums, d: sums, ..*form };

    let (rows, mut d) = (form.a.lines / TILE_LINES, Vec::new());
    for (index, c) in c.chunks(tile.sum_registers()).enumerate() {
        let (a, b) = (a[index % rows..].iter().step_by(rows), &b[index / rows * tile.depth..][..tile.depth]);
        let arguments: Vec<_> = a.chain(b).chain(c).copied().collect();
        d.extend(body.call_expansion(tile.name(), &arguments, (c.len(), Type::B32), |emit, arguments| {
            emit.build(|builder| builder.function.name = tile.name());
            product::compute(&tile_form, emit, arguments)
        })?);
    }
    Ok(d)
}
