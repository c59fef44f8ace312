//! The operand `[object, coordinates]`, or `[texture, sampler, coordinates]`.

use alloc::vec::Vec;

use super::object::Object;
use crate::ir::emit::Bits;
use crate::ptx::ast::Operand;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;
use crate::texture::Kind;

/// What has a filter and address modes.
pub const SAMPLERS: &[Kind] = &[Kind::Sampler, Kind::Texture];

/// What an instruction's coordinates mean.
#[derive(Clone, Copy)]
pub struct Geometry {
    /// How many of them give a point, or for a cube a direction.
    pub axes: usize,
    pub layered: bool,
    pub cube: bool,
    pub multisampled: bool,
}

/// An object, and a place in it.
pub struct Site<'a> {
    pub object: Object<'a>,
    pub sampler: Option<Object<'a>>,
    pub layer: Option<Bits<'a>>,
    pub point: Vec<Bits<'a>>,
}

impl Geometry {
    pub fn take(operation: &mut Operation<'_>, allowed: &[&str]) -> Result<Self> {
        let word = operation.required_word(allowed)?;
        let shape = word.trim_start_matches('a');
        let axes = match shape {
            "1d" => 1,
            "2d" | "2dms" => 2,
            _ => 3,
        };
        Ok(Self { axes, layered: shape != word, cube: shape == "cube", multisampled: shape == "2dms" })
    }

    pub fn site<'a>(self, body: &mut Body<'a>, kind: Kind, operand: &Operand<'a>) -> Result<Site<'a>> {
        let (handle, sampler, coordinates) = match operand {
            Operand::Coordinates(parts) => match &parts[..] {
                [handle, coordinates] => (handle, None, coordinates),
                [handle, sampler, coordinates] if kind == Kind::Texture => (handle, Some(sampler), coordinates),
                _ => return Err(invalid!("expected an object and coordinates")),
            },
            _ => return Err(invalid!("expected an object and coordinates, in brackets")),
        };
        let sampler = sampler.map(|sampler| object(body, SAMPLERS, sampler)).transpose()?;
        let object = object(body, &[kind], handle)?;
        // Every texture has one sample, so its number does not matter.
        let indices = usize::from(self.layered) + usize::from(self.multisampled);
        let mut values = leading(body, coordinates, indices + self.axes)?;
        let point = values.split_off(indices);
        Ok(Site { object, sampler, layer: self.layered.then(|| values[0]), point })
    }
}

/// A handle in a register, or a reference of one of some kinds.
pub fn object<'a>(body: &mut Body<'a>, kinds: &[Kind], handle: &Operand<'a>) -> Result<Object<'a>> {
    if let Operand::Name(name) = handle
        && let Some(memory) = body.memory(name)?
        && !memory.reference.is_some_and(|kind| kinds.contains(&kind))
    {
        return Err(invalid!("`{name}` is not a {}", kinds[0]));
    }
    Ok(Object { emit: body.emit, handle: body.read(handle, DataType::B64)? })
}

/// The first `count` words of a vector, which may be padded to four.
pub fn leading<'a>(body: &mut Body<'a>, vector: &Operand<'a>, count: usize) -> Result<Vec<Bits<'a>>> {
    let lanes = body.lanes(vector)?.clamp(count, 4);
    let mut values = body.read_vector(vector, DataType::B32, Width::Exact, lanes)?;
    values.truncate(count);
    Ok(values)
}
