//! `tex` and `tld4` (9.7.10.3, 9.7.10.4).

use alloc::vec::Vec;

use super::geometry::{Geometry, leading};
use super::sampler::Sampler;
use super::texel::{Texel, floor};
use crate::ir::Type;
use crate::ir::emit::Bits;
use crate::ptx::ast::Operand;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::numeric::{Format, Rounding};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;
use crate::texture::Kind;

const GEOMETRIES: &[&str] = &["1d", "2d", "3d", "a1d", "a2d", "cube", "acube", "2dms", "a2dms"];
/// The ways to choose a level, and how many operands each takes.
const MIPMAP_MODES: [(&str, usize); 3] = [("base", 0), ("level", 1), ("grad", 2)];

/// `tex`.
pub fn fetch<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let geometry = Geometry::take(operation, GEOMETRIES)?;
    let modes = if geometry.multisampled { &MIPMAP_MODES[..1] } else { &MIPMAP_MODES };
    let level_operands = operation.choice(modes).unwrap_or(0);
    let packed = operation.required_word(&["v4", "v2"])? == "v2";
    let ty = operation.ty(if packed { &["f16x2"] } else { &["u32", "s32", "f16", "f32"] })?;
    let coordinate = operation.ty(match geometry {
        Geometry { cube: true, .. } => &["f32"],
        Geometry { multisampled: true, .. } => &["s32"],
        _ => &["s32", "f32"],
    })?;
    let Some(([destination, site, level @ ..], options)) = operation.operands.split_at_checked(2 + level_operands)
    else {
        return Err(operation.wrong_count(2 + level_operands));
    };
    let sampler = sampler(body, geometry, site, options)?;
    let is_exact = coordinate.format().is_none();
    let level = match level {
        [level] => Some(body.read(level, coordinate)?),
        [across, down] => {
            let mut slope = |operand| leading(body, operand, geometry.axes);
            let detail = sampler.detail_of([slope(across)?, slope(down)?]);
            Some(if is_exact { floor(detail.fadd(0.5)) } else { detail })
        }
        _ => None,
    };
    write(body, destination, ty, if is_exact { sampler.exact(level) } else { sampler.sample(level) })
}

/// `tld4`.
pub fn gather<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let channel = operation.required_choice(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
    let geometry = Geometry::take(operation, &["2d", "a2d", "cube", "acube"])?;
    operation.required_word(&["v4"])?;
    let ty = operation.ty(&["u32", "s32", "f32"])?;
    operation.ty(&["f32"])?;
    let [destination, site, options @ ..] = operation.operands else { return Err(operation.wrong_count(2)) };
    let texels = sampler(body, geometry, site, options)?.gather(channel);
    write(body, destination, ty, texels)
}

/// `options` are the operands that may come last: offsets, and a depth to compare with.
fn sampler<'a>(
    body: &mut Body<'a>,
    geometry: Geometry,
    site: &Operand<'a>,
    options: &[Operand<'a>],
) -> Result<Sampler<'a>> {
    let site = geometry.site(body, Kind::Texture, site)?;
    let (offsets, depth) = match options {
        [] => (None, None),
        [offsets] if matches!(offsets, Operand::Vector(_)) || body.lanes(offsets)? > 1 => (Some(offsets), None),
        [depth] => (None, Some(depth)),
        [offsets, depth] => (Some(offsets), Some(depth)),
        _ => return Err(invalid!("there are too many operands")),
    };
    if geometry.cube && offsets.is_some() {
        return Err(invalid!("a cube map takes no offsets"));
    }
    let offsets = offsets.map(|offsets| leading(body, offsets, geometry.axes)).transpose()?;
    let depth = depth.map(|depth| body.read(depth, DataType::B32)).transpose()?;
    Ok(Sampler::new(geometry, site, offsets, depth))
}

/// Writes `d` or `d|p`. No array is sparse, so every texel is resident.
fn write<'a>(body: &mut Body<'a>, mut destination: &Operand<'a>, ty: DataType, texel: Texel<'a>) -> Result {
    if let Operand::Pair(values, resident) = destination {
        body.write(resident, DataType::PRED, body.emit.constant(Type::B1, 1))?;
        destination = values;
    }
    let is_half = ty.format() == Some(Format::Half);
    let channels = texel.map(|value| if is_half { Format::Half.round(value, Rounding::Nearest) } else { value });
    let values: Vec<_> = channels.chunks(ty.elements()).map(|elements| Bits::pack(elements, ty.storage)).collect();
    body.write_vector(destination, ty, Width::Exact, &values)
}
