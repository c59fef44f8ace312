//! Matrices that the lanes of a warp hold together (9.7.14).
//!
//! `fragment` says which lane holds which element. `form` reads what a product instruction asks for,
//! `product` computes it, `tiles` cuts it up for a backend, and `transfer` moves matrices to and from memory.

mod element;
mod form;
mod fragment;
mod product;
mod quads;
mod tiles;
mod transfer;

use alloc::format;
use alloc::vec::Vec;

pub use transfer::{load_rows, store_rows, transpose};

use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::instructions::warp::Members;
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;
use form::{Family, Form};

/// `mma`, `mma.sp`.
pub fn multiply<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    take_whole_warp(operation)?;
    let sparse = operation.word(&["sp", "sp::ordered_metadata"]).is_some();
    multiply_as(if sparse { Family::Sparse } else { Family::Dense }, body, operation)
}

/// `wmma.load`, `wmma.store`, `wmma.mma`.
pub fn opaque<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["sync"])?;
    // It is implied before PTX ISA 6.3.
    operation.flag("aligned");
    match operation.required_word(&["load", "store", "mma"])? {
        "load" => transfer::load_fragment(body, operation),
        "store" => transfer::store_fragment(body, operation),
        _ => multiply_as(Family::Opaque, body, operation),
    }
}

fn take_whole_warp(operation: &mut Operation<'_>) -> Result {
    operation.required_word(&["sync"])?;
    operation.required_word(&["aligned"]).map(drop)
}

fn multiply_as<'a>(family: Family, body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let form = Form::take(family, operation, |op| body.links.claimed(op))?;
    let (destination, sources, sparsity) = if family == Family::Sparse {
        let [d, a, b, c, metadata, selector] = operation.operands()?;
        (d, [a, b, c], Some((metadata, selector)))
    } else {
        let [d, a, b, c] = operation.operands()?;
        (d, [a, b, c], None)
    };

    let mut arguments = Vec::new();
    for (source, fragment) in sources.into_iter().zip([form.a, form.b, form.c]) {
        let registers = body.read_vector(source, fragment.element.register(), Width::Exact, fragment.named)?;
        arguments.extend(&registers[..fragment.registers()]);
    }
    if let Some((metadata, selector)) = sparsity {
        let lanes = form.a.metadata_lanes() as u64;
        let selector = body.read(selector, DataType::B32)?;
        if selector.as_constant().is_none_or(|selector| selector >= 4 / lanes) {
            return Err(invalid!("the sparsity selector is a constant below {}", 4 / lanes));
        }
        arguments.extend([body.read(metadata, DataType::B32)?, selector * lanes]);
    }

    // The lanes meet here, so that the product waits for nobody and can be a procedure.
    Members::whole_warp(body.emit).wait();
    let register = form.d.element.register();
    let results = (form.d.registers(), register.storage);
    let results = match tiles::product_of(&form).filter(|_| body.links.tile_products) {
        Some(tile) => tiles::multiply(body, &form, tile, &arguments)?,
        None => body.call_expansion(format!("{form:?}"), &arguments, results, |emit, arguments| {
            product::compute(&form, emit, arguments)
        })?,
    };
    body.write_vector(destination, register, Width::Exact, &results)
}
