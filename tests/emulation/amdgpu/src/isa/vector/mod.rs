//! Vector arithmetic: the forms in which an operation of `integer` or `float` can appear.

pub(super) mod cross_lane;
mod division;
mod dpp;
mod float;
mod integer;
mod operands;
mod operation;

pub(crate) use operation::host_is_supported;

use self::dpp::Dpp;
use self::operands::{Destination, Part, Rest, Source};
use self::operation::{Inputs, Lanes, Operation, op};
use super::number::{F16, Float, Lane, Predicate, Type};
use super::syntax::{Operand, Text};
use super::{Execute, Flow};
use crate::wave::{EXEC, M0, Mode, Wave};
use crate::{Chip, Fault};

/// The bits of [`Wave::indexed_operands`].
const FIRST_SOURCE: u32 = 1;
const DESTINATION: u32 = 8;

/// Room for operands, so that no instruction has to clear any.
#[derive(Default)]
pub(super) struct Workspace {
    inputs: Inputs,
    outputs: [Lanes; 2],
}

/// An operation with its operands. A packed or dual instruction has two.
struct Step {
    operation: Operation,
    sources: Vec<Source>,
    dpp: Option<Box<Dpp>>,
    value: Option<Destination>,
    /// The scalar registers that receive the lanes' flags.
    masks: Vec<usize>,
    /// The operands that `M0` indexes whatever the wave's mode is.
    indexed: u32,
    /// Whether the sources are looked at as they are, whatever the denormal mode is.
    exact: bool,
}

impl Step {
    fn new(operation: Operation, sources: Vec<Source>, value: Option<Destination>) -> Self {
        Self { operation, sources, dpp: None, value, masks: Vec::new(), indexed: 0, exact: false }
    }

    #[inline]
    fn index(&self, wave: &Wave, operand: u32) -> usize {
        match (self.indexed & operand, wave.indexed_operands & operand) {
            (0, 0) => 0,
            (0, _) => wave.scalars[M0] as usize & 0xff,
            _ => wave.scalars[M0] as usize,
        }
    }

    /// Returns the lanes that have a result.
    fn compute(&self, wave: &Wave, inputs: &mut Inputs, output: &mut Lanes) -> u64 {
        let mut active = wave.exec();
        let mode = if self.exact { Mode::USUAL } else { wave.mode };
        for (position, (source, lanes)) in self.sources.iter().zip(&mut *inputs).enumerate() {
            source.fetch(wave, self.index(wave, FIRST_SOURCE << position), lanes);
            if let (0, Some(dpp)) = (position, &self.dpp) {
                active = dpp.permute(active, lanes);
            }
            source.modify(mode, lanes);
        }
        (self.operation.run)(inputs, output, (u64::BITS - active.leading_zeros()) as usize);
        active
    }

    fn write(&self, wave: &mut Wave, active: u64, output: &mut Lanes) {
        if let Some(value) = &self.value {
            value.write(wave, self.index(wave, DESTINATION), active, output);
        }
        for &register in &self.masks {
            wave.set_mask(register, output.flags & active);
        }
    }

    fn alone(self) -> Execute {
        Box::new(move |wave, context| {
            let Workspace { inputs, outputs: [output, _] } = &mut context.workspace;
            let active = self.compute(wave, inputs, output);
            self.write(wave, active, output);
            Ok(Flow::Next)
        })
    }

    /// Both read their sources before either writes.
    fn beside(self, other: Self) -> Execute {
        Box::new(move |wave, context| {
            let Workspace { inputs, outputs: [first, second] } = &mut context.workspace;
            let active = [self.compute(wave, inputs, first), other.compute(wave, inputs, second)];
            self.write(wave, active[0], first);
            other.write(wave, active[1], second);
            Ok(Flow::Next)
        })
    }
}

/// The operation `name`, which has no `v_`. With `clamp`, an integer one saturates.
fn operation(name: &str, clamp: bool, text: &mut Text) -> Result<Operation, Fault> {
    let (stem, ty) = name.rsplit_once('_').unwrap_or_default();
    if let Some(("cmp" | "cmpx", relation)) = stem.split_once('_') {
        return comparison(relation, ty).ok_or_else(|| text.unknown());
    }
    if name == "dot4_i32_iu8" {
        let [a_signed, b_signed, ..] = text.bits("neg_lo", false)?;
        return Ok(integer::dot::<8>([a_signed, b_signed, true], clamp));
    }
    let found = float::named(name).or_else(|| integer::named(name)).ok_or_else(|| text.unknown())?;
    if clamp && !found.results[0].is_float() {
        return integer::saturating(name).ok_or_else(|| Fault::unknown("modifier `clamp` of", text.name));
    }
    Ok(found)
}

fn comparison(relation: &str, ty: &str) -> Option<Operation> {
    fn ordered<T: Lane + PartialOrd>(predicate: Predicate) -> Operation {
        op(move |a: T, b: T| predicate.holds(a, b))
    }
    if relation == "class" {
        return float::named(&format!("class_{ty}"));
    }
    let predicate = Predicate::named(relation)?;
    Some(match ty {
        "u16" => ordered::<u16>(predicate),
        "i16" => ordered::<i16>(predicate),
        "u32" => ordered::<u32>(predicate),
        "i32" => ordered::<i32>(predicate),
        "u64" => ordered::<u64>(predicate),
        "i64" => ordered::<i64>(predicate),
        "f16" => op(move |a: F16, b: F16| predicate.holds(a.get(), b.get())),
        "f32" => ordered::<f32>(predicate),
        "f64" => ordered::<f64>(predicate),
        _ => return None,
    })
}

/// Takes a source of each type. Those that are not written out are `VCC` for a flag, and otherwise the result.
fn sources(text: &mut Text, types: &[Type], result: Option<Operand>) -> Result<Vec<Source>, Fault> {
    let source = |&ty| match (text.operands_left(), ty, result) {
        (0, Type::Flag, _) => Source::new(Operand::VCC, ty),
        (0, _, Some(result)) => Source::new(result, ty),
        _ => Source::new(text.operand()?, ty),
    };
    types.iter().map(source).collect()
}

pub(super) fn decode(chip: Chip, text: &mut Text) -> Result<Execute, Fault> {
    let name = text.name.trim_start_matches("v_");
    if name == "nop" {
        Ok(super::infallible(|_| {}))
    } else if let Some(name) = name.strip_prefix("pk_") {
        packed(name, text)
    } else if name.starts_with("fma_mix") {
        Ok(mixed(name, text)?.alone())
    } else {
        Ok(plain(chip, name, text)?.alone())
    }
}

pub(super) fn decode_dual(chip: Chip, halves: [&str; 2]) -> Result<Execute, Fault> {
    let [first, second] = halves.map(|half| {
        let text = &mut Text::new(half);
        let step = plain(chip, text.name.trim_start_matches("v_dual_"), text)?;
        text.finish().map(|()| step)
    });
    Ok(first?.beside(second?))
}

fn plain(chip: Chip, name: &str, text: &mut Text) -> Result<Step, Fault> {
    let clamp = text.flag("clamp");
    let operation = operation(name, clamp, text)?;
    let result_type = operation.results[0];
    let result = (result_type != Type::Flag).then(|| text.operand()).transpose()?;
    let mut masks = if name.starts_with("cmpx") { vec![EXEC] } else { Vec::new() };
    // On gfx1100, a comparison that writes `EXEC` writes nothing else.
    if operation.results.contains(&Type::Flag) && (masks.is_empty() || chip == Chip::Gfx942) {
        masks.push(text.operand()?.scalar_register()?);
    }
    let mut sources = sources(text, operation.sources, result)?;
    let mut value = result.map(|result| Destination::new(result, result_type, clamp)).transpose()?;

    // The last bit is the destination's.
    let mut high_halves = text.list("op_sel")?.unwrap_or_default();
    if let Some(value) = &mut value {
        if high_halves.pop() == Some(1) {
            value.part = Part::half(true);
        }
        // gfx942 keeps the other half only in the instructions that came with `op_sel`.
        if chip == Chip::Gfx942 && (text.encoding.is_some() || name.contains("legacy")) {
            value.rest = Rest::Zero;
        }
        value.scale = text.number("mul")?.map(|n| n as f64).or(text.number("div")?.map(|n| 1.0 / n as f64));
        select_destination(text, value)?;
    }
    for (source, _) in sources.iter_mut().zip(high_halves).filter(|(_, high)| *high == 1) {
        source.part = Part::half(true);
    }
    for (source, modifier) in sources.iter_mut().zip(["src0_sel", "src1_sel"]) {
        source.part = Part::selected(text, modifier)?.unwrap_or(source.part);
    }

    let dpp = matches!(text.encoding, Some("dpp" | "e64_dpp")).then(|| Dpp::decode(text).map(Box::new)).transpose()?;
    let indexed = match name {
        "movrels_b32" => FIRST_SOURCE,
        "movreld_b32" => DESTINATION,
        "movrelsd_b32" => FIRST_SOURCE | DESTINATION,
        _ => 0,
    };
    Ok(Step { dpp, masks, indexed, exact: name.contains("_class_"), ..Step::new(operation, sources, value) })
}

/// Takes SDWA's modifiers of the destination.
fn select_destination(text: &mut Text, value: &mut Destination) -> Result<(), Fault> {
    if let Some(part) = Part::selected(text, "dst_sel")? {
        value.part = part;
        value.rest = match text.value("dst_unused").unwrap_or_default() {
            "UNUSED_PAD" => Rest::Zero,
            "UNUSED_SEXT" => Rest::Sign,
            "UNUSED_PRESERVE" => Rest::Kept,
            other => return Err(Fault::unknown("selector", other)),
        };
    }
    Ok(())
}

/// The operation `name` on two elements, which are the halves of a register or a pair of registers.
fn packed(name: &str, text: &mut Text) -> Result<Execute, Fault> {
    let clamp = text.flag("clamp");
    let result = text.operand()?;
    let mut operands = (0..text.operands_left()).map(|_| text.operand()).collect::<Result<Vec<_>, _>>()?;
    if name == "fmac_f16" {
        operands.push(result);
    }
    let selectors = [text.bits("op_sel", false)?, text.bits("op_sel_hi", true)?];
    let negations = [text.bits("neg_lo", false)?, text.bits("neg_hi", false)?];
    let [low, high] = [0, 1].map(|element| {
        let operation = operation(name, clamp, text)?;
        let source = |position: usize, selectors: [bool; 4], ty| {
            let mut source = Source::new(*operands.get(position).ok_or_else(|| text.unknown())?, ty)?;
            source.select_element(selectors[position]);
            source.neg = negations[element][position];
            Ok(source)
        };
        let sources: Result<_, Fault> = match name {
            // This takes one element from each source.
            "mov_b32" => source(element, selectors[0], Type::B32).map(|source| vec![source]),
            _ => (0..).zip(operation.sources).map(|(position, &ty)| source(position, selectors[element], ty)).collect(),
        };
        let mut value = Destination::new(result, operation.results[0], clamp)?;
        match value.ty.bits() {
            16 => value.part = Part::half(element == 1),
            _ => value.register += element,
        }
        Ok::<_, Fault>(Step::new(operation, sources?, Some(value)))
    });
    Ok(low?.beside(high?))
}

/// A fused multiply-add of singles, any of which may be given as a half.
fn mixed(name: &str, text: &mut Text) -> Result<Step, Fault> {
    let (halves, selectors) = (text.bits("op_sel_hi", false)?, text.bits("op_sel", false)?);
    let fma = move |a: u32, b: u32, c: u32| {
        let widen = |bits: u32, half| if half { F16::of_bits(bits.into()).get() as f32 } else { f32::from_bits(bits) };
        widen(a, halves[0]).mul_add(widen(b, halves[1]), widen(c, halves[2]))
    };
    let operation = match name {
        "fma_mix_f32" => op(fma),
        _ => op(move |a: u32, b: u32, c: u32| F16::round(fma(a, b, c).into())),
    };
    let mut result = text.operand()?;
    result.high = name == "fma_mixhi_f16";
    let value = Destination::new(result, operation.results[0], text.flag("clamp"))?;
    let types = halves.map(|half| if half { Type::F16 } else { Type::F32 });
    let mut sources = sources(text, &types[..3], None)?;
    for (position, source) in sources.iter_mut().enumerate().filter(|(position, _)| halves[*position]) {
        source.select_element(selectors[position]);
    }
    Ok(Step::new(operation, sources, Some(value)))
}
