//! Loads, stores and atomics, in global memory, LDS and scratch.

use super::atomic::Atomic;
use super::number::Type;
use super::syntax::{Operand, Place, Text, Uniform};
use super::{Context, Execute, Flow};
use crate::wave::{Wave, copy_bytes, lanes_of};
use crate::{APERTURE_BYTES, Chip, Fault, PRIVATE_APERTURE, SHARED_APERTURE};

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Global,
    Flat,
    Scratch,
    Lds,
}

/// Where one lane's access goes.
#[derive(Clone, Copy)]
enum Target {
    Global(u64),
    Scratch(u32),
    Lds(u32),
}

#[derive(Clone, Copy)]
struct Address {
    space: Space,
    /// A register, and whether it is the first of a pair.
    vector: Option<(usize, bool)>,
    scalar: Uniform,
}

impl Address {
    /// Takes the scalar part, which is the last operand in the spaces that have one.
    fn new(space: Space, vector: Operand, text: &mut Text) -> Result<Self, Fault> {
        let vector = if vector.place == Place::Off { None } else { Some((vector.vector_register()?, vector.wide())) };
        let scalar = match matches!(space, Space::Global | Space::Scratch).then(|| text.operand()).transpose()? {
            Some(scalar) if scalar.place != Place::Off => scalar.uniform(Type::B64)?,
            _ => Uniform::Constant(0),
        };
        Ok(Self { space, vector, scalar })
    }

    #[inline]
    fn base(&self, wave: &Wave, lane: usize) -> u64 {
        let vector = self.vector.map_or(0, |(register, wide)| wave.lane(register, wide, lane));
        vector.wrapping_add(self.scalar.read(wave))
    }

    /// A flat address is in the aperture of its base, wherever the instruction's offset leads.
    #[inline]
    fn target(&self, base: u64, offset: i64) -> Target {
        let address = base.wrapping_add_signed(offset);
        match (self.space, base & !(APERTURE_BYTES - 1)) {
            (Space::Lds, _) | (Space::Flat, SHARED_APERTURE) => Target::Lds(address as u32),
            (Space::Scratch, _) | (Space::Flat, PRIVATE_APERTURE) => Target::Scratch(address as u32),
            (Space::Global | Space::Flat, _) => Target::Global(address),
        }
    }
}

fn check_lds(lds: &[u32], offset: u32, bytes: usize) -> Result<usize, Fault> {
    if offset as usize + bytes > size_of_val(lds) {
        return Err(Fault::Violation { what: "outside the work-group's LDS", address: offset.into() });
    }
    Ok(offset as usize)
}

impl Target {
    #[inline]
    fn load(self, wave: &mut Wave, context: &mut Context, lane: usize, bytes: usize) -> Result<[u32; 4], Fault> {
        let mut data = [0; 4];
        match self {
            Self::Global(address) => context.host.load(address, bytes, &mut data)?,
            Self::Scratch(offset) => wave.scratch.load(lane, offset, bytes, &mut data)?,
            Self::Lds(offset) => copy_bytes(&context.lds, check_lds(&context.lds, offset, bytes)?, &mut data, 0, bytes),
        }
        Ok(data)
    }

    #[inline]
    fn store(
        self,
        wave: &mut Wave,
        context: &mut Context,
        lane: usize,
        bytes: usize,
        data: &[u32; 4],
    ) -> Result<(), Fault> {
        match self {
            Self::Global(address) => context.host.store(address, bytes, data),
            Self::Scratch(offset) => wave.scratch.store(lane, offset, bytes, data),
            Self::Lds(offset) => check_lds(&context.lds, offset, bytes)
                .map(|offset| copy_bytes(data, 0, &mut context.lds, offset, bytes)),
        }
    }

    /// Returns the old value.
    fn update(self, context: &mut Context, bytes: usize, change: impl Fn(u64) -> u64) -> Result<u64, Fault> {
        let aligned = |address: u64| match address % bytes as u64 {
            0 => Ok(address),
            _ => Err(Fault::Violation { what: "an atomic that is not aligned", address }),
        };
        match self {
            Self::Global(address) => context.host.update(aligned(address)?, bytes, change),
            Self::Scratch(offset) => Err(Fault::Violation { what: "an atomic in scratch", address: offset.into() }),
            Self::Lds(offset) => {
                aligned(offset.into())?;
                let (offset, mut words) = (check_lds(&context.lds, offset, bytes)?, [0; 2]);
                copy_bytes(&context.lds, offset, &mut words, 0, bytes);
                let old: u64 = zerocopy::transmute!(words);
                words = zerocopy::transmute!(change(old));
                copy_bytes(&words, 0, &mut context.lds, offset, bytes);
                Ok(old)
            }
        }
    }
}

/// What the name of a load or store says about its data.
#[derive(Clone, Copy, Default)]
struct Shape {
    bytes: usize,
    signed: bool,
    /// The shift of the half of the register that is used, if not all of it is.
    half: Option<u32>,
    /// For an access at two offsets, the elements in a unit of offset.
    stride: Option<i64>,
}

impl Shape {
    fn named(name: &str) -> Option<Self> {
        let mut shape = Self::default();
        for word in name.split('_') {
            match word {
                "load" | "store" | "read" | "write" => {}
                "2addr" | "read2" | "write2" => shape.stride = Some(1),
                "stride64" | "read2st64" | "write2st64" => shape.stride = Some(64),
                "d16" => shape.half = Some(0),
                "hi" => shape.half = Some(16),
                "b8" | "u8" | "byte" | "ubyte" => shape.bytes = 1,
                "b16" | "u16" | "short" | "ushort" => shape.bytes = 2,
                "i8" | "sbyte" => (shape.bytes, shape.signed) = (1, true),
                "i16" | "sshort" => (shape.bytes, shape.signed) = (2, true),
                "b32" | "dword" => shape.bytes = 4,
                "b64" | "dwordx2" => shape.bytes = 8,
                "b96" | "dwordx3" => shape.bytes = 12,
                "b128" | "dwordx4" => shape.bytes = 16,
                _ => return None,
            }
        }
        Some(shape)
    }

    fn words(self) -> usize {
        self.bytes.div_ceil(4)
    }

    /// The offset in bytes of each access that a lane makes.
    fn offsets(self, text: &mut Text) -> Result<Vec<i64>, Fault> {
        let (names, unit) = match self.stride {
            Some(stride) => (&["offset0", "offset1"][..], stride * self.bytes as i64),
            None => (&["offset"][..], 1),
        };
        names.iter().map(|name| Ok(text.number(name)?.unwrap_or(0) * unit)).collect()
    }
}

pub(super) fn decode(chip: Chip, text: &mut Text) -> Result<Execute, Fault> {
    text.ignore_cache_policy();
    let (space, name) = text.name.split_once('_').unwrap_or_default();
    let space = match space {
        "global" => Space::Global,
        "flat" => Space::Flat,
        "scratch" => Space::Scratch,
        _ => Space::Lds,
    };
    match Shape::named(name) {
        Some(shape) if name.starts_with("load") || name.starts_with("read") => load(chip, space, shape, text),
        Some(shape) => store(space, shape, text),
        None => atomic(space, Atomic::named(name).ok_or_else(|| text.unknown())?, text),
    }
}

fn load(chip: Chip, space: Space, shape: Shape, text: &mut Text) -> Result<Execute, Fault> {
    let result = text.operand()?.vector_register()?;
    let address = Address::new(space, text.operand()?, text)?;
    let offsets = shape.offsets(text)?;
    // With error correction in its registers, as gfx942 has, a chip cannot write only half of one.
    let kept = if chip == Chip::Gfx942 { 0 } else { 0xffff_0000_u32 };
    Ok(Box::new(move |wave, context| {
        for lane in lanes_of(wave.exec()) {
            let (base, mut register) = (address.base(wave, lane), result);
            for &offset in &offsets {
                let mut data = address.target(base, offset).load(wave, context, lane, shape.bytes)?;
                if shape.signed {
                    let unused = 32 - 8 * shape.bytes;
                    data[0] = ((data[0] << unused) as i32 >> unused) as u32;
                }
                if let Some(shift) = shape.half {
                    data[0] = (data[0] & 0xffff) << shift | wave.vector(register)[lane] & kept.rotate_left(shift);
                }
                for &word in &data[..shape.words()] {
                    wave.vector_mut(register)[lane] = word;
                    register += 1;
                }
            }
        }
        Ok(Flow::Next)
    }))
}

fn store(space: Space, shape: Shape, text: &mut Text) -> Result<Execute, Fault> {
    let vector = text.operand()?;
    let offsets = shape.offsets(text)?;
    let with_register = |offset| Ok((offset, text.operand()?.vector_register()?));
    let parts: Vec<_> = offsets.into_iter().map(with_register).collect::<Result<_, Fault>>()?;
    let address = Address::new(space, vector, text)?;
    Ok(Box::new(move |wave, context| {
        for lane in lanes_of(wave.exec()) {
            let base = address.base(wave, lane);
            for &(offset, register) in &parts {
                let mut data = [0; 4];
                for (index, word) in data[..shape.words()].iter_mut().enumerate() {
                    *word = wave.vector(register + index)[lane] >> shape.half.unwrap_or(0);
                }
                address.target(base, offset).store(wave, context, lane, shape.bytes, &data)?;
            }
        }
        Ok(Flow::Next)
    }))
}

fn atomic(space: Space, atomic: Atomic, text: &mut Text) -> Result<Execute, Fault> {
    let (bytes, wide) = (atomic.bytes(), atomic.bytes() == 8);
    let returns = match space {
        Space::Lds => text.name.contains("_rtn"),
        _ => text.operands_left() == if space == Space::Flat { 3 } else { 4 },
    };
    let result = returns.then(|| text.operand()?.vector_register()).transpose()?;
    let (vector, first) = (text.operand()?, text.operand()?.vector_register()?);
    // Outside LDS, a second datum is in the registers after the first.
    let second = match space {
        Space::Lds if text.operands_left() == 1 => text.operand()?.vector_register()?,
        _ => first + bytes / 4,
    };
    let address = Address::new(space, vector, text)?;
    let offset = text.number("offset")?.unwrap_or(0);
    Ok(Box::new(move |wave, context| {
        for lane in lanes_of(wave.exec()) {
            let data = [first, second].map(|register| wave.lane(register, wide, lane));
            let target = address.target(address.base(wave, lane), offset);
            let old = target.update(context, bytes, |old| atomic.apply(old, data))?;
            for (word, register) in result.into_iter().flat_map(|result| result..result + bytes / 4).enumerate() {
                wave.vector_mut(register)[lane] = (old >> (32 * word)) as u32;
            }
        }
        Ok(Flow::Next)
    }))
}

pub(super) fn decode_scalar_load(text: &mut Text) -> Result<Execute, Fault> {
    text.ignore_cache_policy();
    let result = text.operand()?;
    let (words, result) = (result.registers, result.scalar_register()?);
    let (base, index) = (text.operand()?.uniform(Type::B64)?, text.operand()?.uniform(Type::B32)?);
    let offset = text.number("offset")?.unwrap_or(0);
    Ok(Box::new(move |wave, context| {
        // The low two bits of the address are ignored.
        let address = base.read(wave).wrapping_add(index.read(wave)).wrapping_add_signed(offset) & !3;
        context.host.load(address, 4 * words, &mut wave.scalars[result..])?;
        Ok(Flow::Next)
    }))
}
