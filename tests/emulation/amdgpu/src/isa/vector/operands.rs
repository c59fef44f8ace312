//! Reading and writing the operands of vector arithmetic, with their modifiers.

use super::operation::Lanes;
use crate::Fault;
use crate::isa::number::{F16, Float, Type};
use crate::isa::syntax::{Operand, Place, Text, Uniform};
use crate::wave::{Mode, Row, Wave, lanes_of};

/// A part of a register.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Part {
    shift: u32,
    bits: u32,
}

impl Part {
    pub const WHOLE: Self = Self { shift: 0, bits: 32 };

    pub fn half(high: bool) -> Self {
        Self { shift: if high { 16 } else { 0 }, bits: 16 }
    }

    /// Takes an SDWA modifier.
    pub fn selected(text: &mut Text, modifier: &str) -> Result<Option<Self>, Fault> {
        let part = |name| match name {
            "DWORD" => Ok(Self::WHOLE),
            "WORD_0" | "WORD_1" => Ok(Self::half(name == "WORD_1")),
            "BYTE_0" => Ok(Self { shift: 0, bits: 8 }),
            "BYTE_1" => Ok(Self { shift: 8, bits: 8 }),
            "BYTE_2" => Ok(Self { shift: 16, bits: 8 }),
            "BYTE_3" => Ok(Self { shift: 24, bits: 8 }),
            _ => Err(Fault::unknown("selector", name)),
        };
        text.value(modifier).map(part).transpose()
    }

    fn extract(self, word: u32, signed: bool) -> u32 {
        let (top, unused) = (word << (32 - self.bits - self.shift), 32 - self.bits);
        if signed { (top as i32 >> unused) as u32 } else { top >> unused }
    }

    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

#[derive(Clone, Copy)]
enum Origin {
    Vector(usize),
    Uniform(Uniform),
}

pub(super) struct Source {
    origin: Origin,
    ty: Type,
    pub part: Part,
    sext: bool,
    abs: bool,
    pub neg: bool,
}

impl Source {
    pub fn new(operand: Operand, ty: Type) -> Result<Self, Fault> {
        let origin = match operand.place {
            Place::Vector(register) => Origin::Vector(register),
            _ => Origin::Uniform(operand.uniform(ty)?),
        };
        let Operand { high, sext, abs, neg, .. } = operand;
        Ok(Self { origin, ty, part: if high { Part::half(true) } else { Part::WHOLE }, sext, abs, neg })
    }

    /// Reads the high or low element of a packed operand.
    pub fn select_element(&mut self, high: bool) {
        match self.origin {
            _ if self.ty.bits() == 16 => self.part = Part::half(high),
            _ if !high => {}
            Origin::Vector(register) => self.origin = Origin::Vector(register + 1),
            Origin::Uniform(Uniform::Pair(register)) => self.origin = Origin::Uniform(Uniform::Register(register + 1)),
            Origin::Uniform(Uniform::Constant(value)) => self.origin = Origin::Uniform(Uniform::Constant(value >> 32)),
            Origin::Uniform(_) => self.origin = Origin::Uniform(Uniform::Constant(0)),
        }
    }

    /// Copies the operand, from `index` registers further on if it is in vector registers.
    #[inline]
    pub fn fetch(&self, wave: &Wave, index: usize, lanes: &mut Lanes) {
        let wide = self.ty.bits() == 64;
        match self.origin {
            Origin::Vector(register) => {
                lanes.low = *wave.vector(register + index);
                if wide {
                    lanes.high = *wave.vector(register + index + 1);
                }
            }
            Origin::Uniform(uniform) if self.ty == Type::Flag => lanes.flags = uniform.read(wave),
            Origin::Uniform(uniform) => {
                let value = uniform.read(wave);
                lanes.low.fill(value as u32);
                if wide {
                    lanes.high.fill((value >> 32) as u32);
                }
            }
        }
    }

    /// Applies the modifiers and the denormal mode to what was fetched.
    #[inline]
    pub fn modify(&self, mode: Mode, lanes: &mut Lanes) {
        if self.part != Part::WHOLE {
            lanes.low.iter_mut().for_each(|word| *word = self.part.extract(*word, self.sext));
        }
        if self.abs || self.neg {
            let sign = 1 << ((self.ty.bits() - 1) % 32);
            let (cleared, flipped) = (u32::from(self.abs) * sign, u32::from(self.neg) * sign);
            let top = if self.ty.bits() == 64 { &mut lanes.high } else { &mut lanes.low };
            top.iter_mut().for_each(|word| *word = *word & !cleared ^ flipped);
        }
        if self.ty.is_float() && mode.flushes_operands(self.ty.bits()) {
            Adjustment::FLUSH.apply(self.ty, lanes);
        }
    }
}

/// What may happen to a float on its way in or out.
#[derive(Clone, Copy, PartialEq)]
struct Adjustment {
    scale: Option<f64>,
    /// To between 0 and 1.
    clamp: bool,
    clamp_nan: bool,
    flush: bool,
}

impl Adjustment {
    const FLUSH: Self = Self { scale: None, clamp: false, clamp_nan: false, flush: true };

    fn apply(self, ty: Type, lanes: &mut Lanes) {
        match ty {
            Type::F16 => self.apply_to::<F16>(lanes),
            Type::F32 => self.apply_to::<f32>(lanes),
            _ => self.apply_to::<f64>(lanes),
        }
    }

    fn apply_to<F: Float>(self, lanes: &mut Lanes) {
        for lane in 0..64 {
            let mut value: F = lanes.get(lane);
            if let Some(scale) = self.scale {
                value = F::round(value.get() * scale);
            }
            if self.clamp && (self.clamp_nan || !value.nan()) {
                value = F::round(if value.get() > 0.0 { value.get().min(1.0) } else { 0.0 });
            }
            lanes.set(lane, if self.flush { value.flushed() } else { value });
        }
    }
}

/// What becomes of the bits of a register that are outside the part written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Kept,
    Zero,
    /// Those above the part are its sign, and those below are zero.
    Sign,
}

pub(super) struct Destination {
    pub register: usize,
    pub ty: Type,
    pub part: Part,
    pub rest: Rest,
    pub clamp: bool,
    pub scale: Option<f64>,
}

impl Destination {
    pub fn new(operand: Operand, ty: Type, clamp: bool) -> Result<Self, Fault> {
        let part = if ty.bits() == 16 { Part::half(operand.high) } else { Part::WHOLE };
        Ok(Self { register: operand.vector_register()?, ty, part, rest: Rest::Kept, clamp, scale: None })
    }

    /// Writes the `active` lanes, `index` registers further on.
    #[inline]
    pub fn write(&self, wave: &mut Wave, index: usize, active: u64, lanes: &mut Lanes) {
        if self.ty.is_float() {
            let flush = wave.mode.flushes_results(self.ty.bits());
            // The output modifier is ignored in IEEE mode, and while denormals are kept.
            let scale = self.scale.filter(|_| flush && !wave.mode.ieee());
            if flush || self.clamp {
                Adjustment { scale, clamp: self.clamp, clamp_nan: wave.mode.clamps_nan(), flush }.apply(self.ty, lanes);
            }
        }
        let register = self.register + index;
        if self.part != Part::WHOLE {
            let kept = if self.rest == Rest::Kept { !self.part.mask() } else { 0 };
            let value = Part { shift: 0, ..self.part };
            for (new, old) in lanes.low.iter_mut().zip(wave.vector(register)) {
                *new = value.extract(*new, self.rest == Rest::Sign) << self.part.shift | old & kept;
            }
        }
        write_lanes(wave, register, active, &lanes.low);
        if self.ty.bits() == 64 {
            write_lanes(wave, register + 1, active, &lanes.high);
        }
    }
}

#[inline]
pub(super) fn write_lanes(wave: &mut Wave, register: usize, active: u64, values: &Row) {
    let row = wave.vector_mut(register);
    match active {
        u64::MAX => *row = *values,
        0xffff_ffff => row[..32].copy_from_slice(&values[..32]),
        _ => lanes_of(active).for_each(|lane| row[lane] = values[lane]),
    }
}
