//! `txq`, `istypep` and `suq` (9.7.10.5, 9.7.10.6, 9.7.11.4).

use super::geometry::{SAMPLERS, object};
use super::object::{Mutable, field};
use crate::ptx::ast::{Address, Operand};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operation::Operation;
use crate::texture::Kind;

const SIZES: &[&str] = &["width", "height", "depth"];
const OF_BOTH: &[&str] = &["channel_data_type", "channel_order", "array_size"];
const OF_SURFACES: &[&str] = &["memory_layout"];
const OF_TEXTURES: &[&str] = &["normalized_coords", "num_mipmap_levels", "num_samples"];
const OF_SAMPLERS: &[&str] = &["force_unnormalized_coords", "filter_mode", "addr_mode_0", "addr_mode_1", "addr_mode_2"];

/// `txq`, `suq`.
pub fn query<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let is_texture = operation.opcode == "txq";
    operation.ty(&["b32"])?;
    let (question, destination, handle, level) = if is_texture && operation.flag("level") {
        let [destination, handle, level] = operation.operands()?;
        (operation.required_word(SIZES)?, destination, handle, body.read(level, DataType::B32)?)
    } else {
        let [destination, handle] = operation.operands()?;
        let particular: &[_] = if is_texture { &[OF_TEXTURES, OF_SAMPLERS] } else { &[OF_SURFACES] };
        let questions = [SIZES, OF_BOTH, &particular.concat()].concat();
        (operation.required_word(&questions)?, destination, handle, body.emit.word(0))
    };
    let Operand::Address(Address { base: Some(name), offset: 0, .. }) = *handle else {
        return Err(invalid!("expected an object, in brackets"));
    };
    let kinds = match is_texture {
        true if OF_SAMPLERS.contains(&question) => SAMPLERS,
        true => &[Kind::Texture],
        false => &[Kind::Surface],
    };
    let object = object(body, kinds, &Operand::Name(name))?;
    let answer = match question {
        "width" => object.level(level).size[0],
        "height" => object.level(level).size[1],
        "depth" => object.level(level).depth,
        "channel_data_type" => field!(object, format),
        "channel_order" => field!(object, channels),
        "array_size" => field!(object, layers),
        "normalized_coords" => field!(object, normalised_coordinates),
        "num_mipmap_levels" => field!(object, mipmap_levels),
        "filter_mode" => field!(object, filters_texels),
        "addr_mode_0" => field!(object, address_modes[0]),
        "addr_mode_1" => field!(object, address_modes[1]),
        "addr_mode_2" => field!(object, address_modes[2]),
        "force_unnormalized_coords" => {
            (field!(object, normalised_coordinates) ^ 1).unless(field!(object, kind).ne(Kind::Sampler as u64), 0)
        }
        // The API makes no multisampled texture and no surface over linear memory.
        _ => body.emit.word(0),
    };
    body.write(destination, DataType::B32, answer)
}

/// `istypep`.
pub fn test_kind<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let kinds = [("texref", Kind::Texture), ("surfref", Kind::Surface), ("samplerref", Kind::Sampler)];
    let kind = operation.required_choice(&kinds)?;
    let [destination, handle] = operation.operands()?;
    let (emit, object) = (body.emit, object(body, &kinds.map(|(_, kind)| kind), handle)?);
    let matches = Mutable::new(emit, emit.word(0).ne(0));
    emit.when(object.handle.ne(0), || matches.set(field!(object, kind).eq(kind as u64)));
    body.write(destination, DataType::PRED, matches.get())
}
