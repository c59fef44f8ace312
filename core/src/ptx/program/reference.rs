//! Texture, sampler and surface references, and their initialisers (5.3).
//!
//! A reference is a variable that holds a [`Descriptor`](crate::texture::Descriptor), so its address is a handle like
//! an object's. That descriptor has no texels. While the reference is bound, launches get the address of another.

use alloc::format;
use alloc::string::String;

use crate::ptx::ast::{Initializer, StateSpace, Type, Variable};
use crate::texture::{AddressMode, Declaration, Kind};

/// In the order of their numbers.
const FILTERS: [(&str, bool); 2] = [("nearest", false), ("linear", true)];
pub const ADDRESS_MODES: [(&str, AddressMode); 5] = [
    ("wrap", AddressMode::Wrap),
    ("mirror", AddressMode::Mirror),
    ("clamp_ogl", AddressMode::ClampOgl),
    ("clamp_to_edge", AddressMode::Clamp),
    ("clamp_to_border", AddressMode::Border),
];

/// What a variable refers to, if it is a reference.
pub fn reference_kind(variable: &Variable<'_>) -> Option<Kind> {
    match (variable.space, variable.ty) {
        (StateSpace::Tex, _) | (_, Type::TexRef) => Some(Kind::Texture),
        (_, Type::SamplerRef) => Some(Kind::Sampler),
        (_, Type::SurfRef) => Some(Kind::Surface),
        _ => None,
    }
}

/// Applies a reference's initialiser.
pub fn initialise(declaration: &mut Declaration, initializer: &Initializer<'_>) -> Result<(), String> {
    const SHAPE: &str = "a reference's initialiser lists `member = value` in braces";
    let Initializer::List(members) = initializer else { return Err(SHAPE.into()) };
    members.iter().try_for_each(|member| match member {
        Initializer::Member(member) => set_member(declaration, member.0, &member.1),
        _ => Err(SHAPE.into()),
    })
}

fn set_member(declaration: &mut Declaration, member: &str, value: &Initializer<'_>) -> Result<(), String> {
    use Kind::{Sampler, Surface, Texture};
    let unsuitable = || format!("the value does not suit `{member}`");
    let number = || integer(value).ok_or_else(unsuitable);
    let mode = || choose(value, &ADDRESS_MODES).ok_or_else(unsuitable);
    match (declaration.kind, member) {
        (Texture | Surface, "width") => declaration.size[0] = number()?,
        (Texture | Surface, "height") => declaration.size[1] = number()?,
        (Texture | Surface, "depth") => declaration.size[2] = number()?,
        (Texture | Surface, "channel_data_type") => declaration.format = number()?,
        (Texture | Surface, "channel_order") => declaration.channels = number()?,
        (Texture | Surface, "array_size") => declaration.layers = number()?,
        (Texture, "num_mipmap_levels") => declaration.mipmap_levels = number()?,
        // Nothing that can be bound has several samples or a linear layout.
        (Texture, "num_samples") | (Surface, "memory_layout") => _ = number()?,
        (Texture, "normalized_coords") => declaration.normalised_coordinates = number()? != 0,
        (Sampler, "force_unnormalized_coords") => declaration.normalised_coordinates = number()? == 0,
        (Texture | Sampler, "filter_mode") => declaration.filters = choose(value, &FILTERS).ok_or_else(unsuitable)?,
        (Texture | Sampler, "addr_mode_0") => declaration.address_modes[0] = mode()?,
        (Texture | Sampler, "addr_mode_1") => declaration.address_modes[1] = mode()?,
        (Texture | Sampler, "addr_mode_2") => declaration.address_modes[2] = mode()?,
        (kind, _) => return Err(format!("a {kind} has no member `{member}`")),
    }
    Ok(())
}

fn integer(value: &Initializer<'_>) -> Option<u32> {
    if let Initializer::Constant(constant) = value { constant.integer()?.try_into().ok() } else { None }
}

/// One of an enumeration's values, by its name or its number.
fn choose<T: Copy>(value: &Initializer<'_>, choices: &[(&str, T)]) -> Option<T> {
    let choice = match value {
        Initializer::Symbol(symbol) => choices.iter().find(|(name, _)| *name == symbol.name),
        _ => choices.get(integer(value)? as usize),
    };
    choice.map(|&(_, chosen)| chosen)
}
