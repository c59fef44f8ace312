//! The disassembler's text, as LLVM's "AMDGPU Instruction Syntax" describes it.

use std::collections::VecDeque;

use super::number::{F16, Float, Lane, Type};
use crate::wave::{A0, EXEC, M0, NULL, TTMP0, VCC, Wave};
use crate::{APERTURE_BYTES, Fault, PRIVATE_APERTURE, SHARED_APERTURE};

/// An instruction, from which its decoder takes the operands and modifiers that it understands.
pub(super) struct Text<'a> {
    /// The mnemonic, without `encoding`.
    pub name: &'a str,
    /// The suffix that instructions with several encodings have.
    pub encoding: Option<&'a str>,
    operands: VecDeque<&'a str>,
    modifiers: Vec<&'a str>,
}

/// Splits `text` at each `separator` that is in no brackets.
fn split_outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |character| {
        depth += i32::from(matches!(character, '(' | '[')) - i32::from(matches!(character, ')' | ']'));
        depth == 0 && character == separator
    };
    text.split(is_separator).map(str::trim).filter(|part| !part.is_empty())
}

/// What `text` holds between `open` and `close`.
pub(super) fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

pub(super) fn integer(text: &str) -> Result<i64, Fault> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    magnitude.map(|magnitude| (magnitude as i64).wrapping_mul(sign)).map_err(|_| Fault::unknown("number", text))
}

impl<'a> Text<'a> {
    pub fn new(line: &'a str) -> Self {
        let (mnemonic, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (name, encoding) = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"]
            .into_iter()
            .find_map(|suffix| Some((mnemonic.strip_suffix(suffix)?, Some(&suffix[1..]))))
            .unwrap_or((mnemonic, None));
        let mut operands: VecDeque<_> = split_outside_brackets(rest, ',').collect();
        let mut words = split_outside_brackets(operands.pop_back().unwrap_or_default(), ' ');
        operands.extend(words.next());
        Self { name, encoding, operands, modifiers: words.collect() }
    }

    pub fn unknown(&self) -> Fault {
        Fault::unknown("instruction", self.name)
    }

    pub fn operands_left(&self) -> usize {
        self.operands.len()
    }

    /// The next operand, as it is written.
    pub fn word(&mut self) -> Result<&'a str, Fault> {
        self.operands.pop_front().ok_or_else(|| Fault::unknown("form, with too few operands, of", self.name))
    }

    pub fn operand(&mut self) -> Result<Operand<'a>, Fault> {
        let text = self.word()?;
        Operand::parse(text).ok_or_else(|| Fault::unknown("operand", text))
    }

    /// Takes the modifier `name`, which has no value.
    pub fn flag(&mut self, name: &str) -> bool {
        self.modifiers.extract_if(.., |modifier| *modifier == name).next().is_some()
    }

    /// Takes the modifier `name:value`.
    pub fn value(&mut self, name: &str) -> Option<&'a str> {
        let value = |modifier: &'a str| modifier.strip_prefix(name)?.strip_prefix(':');
        self.modifiers.extract_if(.., |modifier| value(modifier).is_some()).next().and_then(value)
    }

    pub fn number(&mut self, name: &str) -> Result<Option<i64>, Fault> {
        self.value(name).map(integer).transpose()
    }

    /// Takes the modifier `name:[a,b,...]`.
    pub fn list(&mut self, name: &str) -> Result<Option<Vec<i64>>, Fault> {
        self.value(name).map(|list| list.trim_matches(['[', ']']).split(',').map(integer).collect()).transpose()
    }

    /// Takes a modifier that has a bit for each operand.
    pub fn bits(&mut self, name: &str, default: bool) -> Result<[bool; 4], Fault> {
        let list = self.list(name)?.unwrap_or_default();
        Ok(std::array::from_fn(|index| list.get(index).map_or(default, |&bit| bit != 0)))
    }

    /// Takes the modifiers that only tell caches what to do.
    pub fn ignore_cache_policy(&mut self) {
        self.modifiers.retain(|modifier| !["glc", "slc", "dlc", "sc0", "sc1", "nt"].contains(modifier));
    }

    pub fn ignore_rest(&mut self) {
        self.operands.clear();
        self.modifiers.clear();
    }

    /// Fails if anything has not been taken.
    pub fn finish(&self) -> Result<(), Fault> {
        match (self.operands.front(), self.modifiers.first()) {
            (Some(operand), _) => Err(Fault::unknown("operand", operand)),
            (_, Some(modifier)) => Err(Fault::unknown("modifier", modifier)),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Vector(usize),
    Scalar(usize),
    /// An inline constant, which has the same bits in an operand of any type.
    Integer(i64),
    /// An inline constant, which has the same value in a float of any width.
    Real(f64),
    /// A word that follows the instruction.
    Literal(u32),
    Scc,
    Off,
}

#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    text: &'a str,
    pub place: Place,
    pub registers: usize,
    /// Whether it is the high half of its register.
    pub high: bool,
    pub abs: bool,
    pub neg: bool,
    pub sext: bool,
}

impl<'a> Operand<'a> {
    pub const VCC: Self = Self::plain("vcc", Place::Scalar(VCC), 2);

    const fn plain(text: &'a str, place: Place, registers: usize) -> Self {
        Self { text, place, registers, high: false, abs: false, neg: false, sext: false }
    }

    fn parse(text: &'a str) -> Option<Self> {
        let negated = text.strip_prefix('-').filter(|rest| !rest.starts_with(|first: char| first.is_ascii_digit()));
        if let Some(inner) = negated.or(enclosed(text, "neg(", ")")) {
            Some(Self { neg: true, ..Self::parse(inner)? })
        } else if let Some(inner) = enclosed(text, "|", "|") {
            Some(Self { abs: true, ..Self::parse(inner)? })
        } else if let Some(inner) = enclosed(text, "sext(", ")") {
            Some(Self { sext: true, ..Self::parse(inner)? })
        } else if let Some(inner) = text.strip_suffix(".h") {
            Some(Self { high: true, ..Self::parse(inner)? })
        } else if let Some(inner) = text.strip_suffix(".l").or(enclosed(text, "lit(", ")")) {
            Self::parse(inner)
        } else {
            let (place, registers) = special(text).or_else(|| numbered(text)).or_else(|| Some((constant(text)?, 1)))?;
            Some(Self::plain(text, place, registers))
        }
    }

    pub fn unknown(&self) -> Fault {
        Fault::unknown("use of operand", self.text)
    }

    pub fn wide(&self) -> bool {
        self.registers == 2
    }

    pub fn vector_register(&self) -> Result<usize, Fault> {
        if let Place::Vector(register) = self.place { Ok(register) } else { Err(self.unknown()) }
    }

    pub fn scalar_register(&self) -> Result<usize, Fault> {
        if let Place::Scalar(register) = self.place { Ok(register) } else { Err(self.unknown()) }
    }

    /// The operand as a source of type `ty` that is the same in every lane.
    pub fn uniform(&self, ty: Type) -> Result<Uniform, Fault> {
        Ok(match (self.place, ty) {
            (Place::Scalar(register), Type::Flag) => Uniform::Mask(register),
            (Place::Scalar(register), _) if self.wide() => Uniform::Pair(register),
            (Place::Scalar(register), _) => Uniform::Register(register),
            (Place::Integer(value), _) => Uniform::Constant(value as u64),
            (Place::Real(value), Type::F16 | Type::Halves) => Uniform::Constant(F16::round(value).bits()),
            (Place::Real(value), Type::B64 | Type::F64) => Uniform::Constant(value.bits()),
            (Place::Real(value), _) => Uniform::Constant((value as f32).bits()),
            (Place::Literal(word), Type::F64) => Uniform::Constant(u64::from(word) << 32),
            (Place::Literal(word), _) => Uniform::Constant(word.into()),
            (Place::Scc, _) => Uniform::Scc,
            (Place::Vector(_) | Place::Off, _) => return Err(self.unknown()),
        })
    }
}

fn special(text: &str) -> Option<(Place, usize)> {
    let address = |address: u64| (Place::Integer(address as i64), 2);
    Some(match text {
        "vcc" => (Place::Scalar(VCC), 2),
        "vcc_lo" => (Place::Scalar(VCC), 1),
        "vcc_hi" => (Place::Scalar(VCC + 1), 1),
        "exec" => (Place::Scalar(EXEC), 2),
        "exec_lo" => (Place::Scalar(EXEC), 1),
        "exec_hi" => (Place::Scalar(EXEC + 1), 1),
        "m0" => (Place::Scalar(M0), 1),
        "null" => (Place::Scalar(NULL), 1),
        "src_scc" => (Place::Scc, 1),
        "src_shared_base" => address(SHARED_APERTURE),
        "src_shared_limit" => address(SHARED_APERTURE + APERTURE_BYTES - 1),
        "src_private_base" => address(PRIVATE_APERTURE),
        "src_private_limit" => address(PRIVATE_APERTURE + APERTURE_BYTES - 1),
        "off" => (Place::Off, 0),
        _ => return None,
    })
}

/// A register such as `v7`, or a range such as `s[4:7]`.
fn numbered(text: &str) -> Option<(Place, usize)> {
    let (file, numbers) = text.split_at(text.find(|character: char| !character.is_ascii_alphabetic())?);
    let (first, last) = enclosed(numbers, "[", "]").map_or(Some((numbers, numbers)), |range| range.split_once(':'))?;
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let place = match file {
        "v" => Place::Vector(first),
        "a" => Place::Vector(A0 + first),
        "s" => Place::Scalar(first),
        "ttmp" => Place::Scalar(TTMP0 + first),
        _ => return None,
    };
    Some((place, last.checked_sub(first)? + 1))
}

fn constant(text: &str) -> Option<Place> {
    if text.contains('.') {
        return text.parse().ok().map(Place::Real);
    }
    let value = integer(text).ok()?;
    Some(u32::try_from(value).ok().filter(|_| text.starts_with("0x")).map_or(Place::Integer(value), Place::Literal))
}

/// A source that is the same in every lane.
#[derive(Clone, Copy)]
pub(super) enum Uniform {
    Register(usize),
    Pair(usize),
    Mask(usize),
    Constant(u64),
    Scc,
}

impl Uniform {
    #[inline]
    pub fn read(self, wave: &Wave) -> u64 {
        match self {
            Self::Register(register) => wave.scalars[register].into(),
            Self::Pair(register) => wave.pair(register),
            Self::Mask(register) => wave.mask(register),
            Self::Constant(value) => value,
            Self::Scc => wave.scc.into(),
        }
    }
}
