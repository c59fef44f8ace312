//! Reading and writing operands.

use alloc::vec::Vec;

use super::DataType;
use super::body::Body;
use super::error::{Error, Result, invalid, unsupported};
use super::operation::Operation;
use super::scope::{Binding, Register};
use crate::ir::Type;
use crate::ir::emit::Bits;
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::program::Symbol;

/// The names of a vector's elements (6.4.3).
const LANE_NAMES: [[&str; 2]; 4] = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];

/// Whether a register may be wider than the instruction's type (9.4.1).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Exact,
    OrWider,
}

impl<'a> Body<'a> {
    /// The register that an operand names, or one element of it.
    pub fn register(&mut self, operand: &Operand<'a>) -> Result<Option<Register>> {
        let (Operand::Name(name) | Operand::Select(name, _)) = *operand else { return Ok(None) };
        let Some(Binding::Register(register)) = self.scopes.find(self.emit, name)? else { return Ok(None) };
        let Operand::Select(_, selector) = operand else { return Ok(Some(register)) };
        let lane = LANE_NAMES.iter().position(|names| names.contains(selector)).filter(|_| register.lanes > 1);
        let scalar = lane.and_then(|lane| register.scalars().nth(lane));
        scalar.map(Some).ok_or_else(|| invalid!("`{name}` has no element `.{selector}`"))
    }

    /// What the function calls by an operand's name, if the operand is a plain name.
    pub fn binding(&mut self, operand: &Operand<'a>) -> Result<Option<Binding<'a>>> {
        if let Operand::Name(name) = *operand { self.scopes.find(self.emit, name) } else { Ok(None) }
    }

    pub fn predicate(&mut self, name: &'a str, negated: bool) -> Result<Bits<'a>> {
        let value = self.read(&Operand::Name(name), DataType::PRED)?;
        Ok(if negated { !value } else { value })
    }

    pub fn read(&mut self, operand: &Operand<'a>, ty: DataType) -> Result<Bits<'a>> {
        self.read_as(operand, ty, Width::Exact)
    }

    pub fn read_as(&mut self, operand: &Operand<'a>, ty: DataType, width: Width) -> Result<Bits<'a>> {
        if let Some(register) = self.register(operand)? {
            return self.read_register(register, ty, width, operand);
        }
        match *operand {
            Operand::Constant(constant) => {
                let bits = ty.encode(constant).ok_or_else(|| invalid!("a constant does not suit the type"))?;
                Ok(self.emit.constant(ty.storage, bits))
            }
            Operand::Not(name) if ty == DataType::PRED => self.predicate(name, true),
            _ => self.read_name(operand, ty),
        }
    }

    /// Reads a special register, or the address of a variable or function.
    fn read_name(&mut self, operand: &Operand<'a>, ty: DataType) -> Result<Bits<'a>> {
        let value = if let Some(special) = self.special_register(operand)? {
            special
        } else if let Operand::Name(name) = operand
            && self.scopes.find(self.emit, name)?.is_none()
            && let Some(Symbol::Function(function)) = self.unit.symbols.get(*name)
        {
            self.emit.constant(Type::B64, function.address())
        } else if let Operand::Offset(name, offset) = *operand
            && ty != DataType::PRED
            && let Some(register) = self.register(&Operand::Name(name))?
        {
            self.read_register(register, ty, Width::Exact, operand)? + offset.cast_unsigned()
        } else {
            let (memory, mut address) = self.variable_address(operand)?;
            if memory.space == StateSpace::Const {
                address = self.constant_address(address, ty.storage);
            } else if ty.storage == Type::B32 && address.ty() == Type::B64 {
                return Err(unsupported!("an address in 32 bits"));
            }
            address
        };
        let is_predicate = value.ty() == Type::B1;
        if ty.format().is_some() || (ty == DataType::PRED) != is_predicate {
            return Err(invalid!(
                "{} is {}",
                Described(operand),
                if is_predicate { "a predicate" } else { "an integer" }
            ));
        }
        Ok(value.resize(ty.storage))
    }

    fn read_register(
        &mut self,
        register: Register,
        ty: DataType,
        width: Width,
        operand: &Operand<'a>,
    ) -> Result<Bits<'a>> {
        check(register, ty, width, operand)?;
        Ok(self.get(register.variable).resize(ty.storage))
    }

    pub fn write(&mut self, operand: &Operand<'a>, ty: DataType, value: Bits<'a>) -> Result {
        self.write_as(operand, ty, Width::Exact, value)
    }

    pub fn write_as(&mut self, operand: &Operand<'a>, ty: DataType, width: Width, value: Bits<'a>) -> Result {
        if *operand == Operand::Sink {
            return Ok(());
        }
        let register = self.register(operand)?.ok_or_else(|| self.expected("a register", operand))?;
        self.write_register(register, ty, width, operand, value)
    }

    fn write_register(
        &mut self,
        register: Register,
        ty: DataType,
        width: Width,
        operand: &Operand<'a>,
        value: Bits<'a>,
    ) -> Result {
        check(register, ty, width, operand)?;
        self.set(register.variable, value.extend(register.ty.storage, ty.is_signed()));
        Ok(())
    }

    /// Writes `d` or `d|p`. The predicate is worked out only if it is wanted.
    pub fn write_pair(
        &mut self,
        operand: &Operand<'a>,
        ty: DataType,
        value: Bits<'a>,
        predicate: impl FnOnce() -> Bits<'a>,
    ) -> Result {
        let Operand::Pair(first, second) = operand else { return self.write(operand, ty, value) };
        self.write(first, ty, value)?;
        self.write(second, DataType::PRED, predicate())
    }

    /// How many elements an operand has: 1, unless it is in braces or a vector register.
    pub fn lanes(&mut self, operand: &Operand<'a>) -> Result<usize> {
        Ok(match operand {
            Operand::Vector(elements) => elements.len(),
            _ => self.register(operand)?.map_or(1, |register| register.lanes.into()),
        })
    }

    /// Reads the `lanes` elements of an operand.
    pub fn read_vector(
        &mut self,
        operand: &Operand<'a>,
        ty: DataType,
        width: Width,
        lanes: usize,
    ) -> Result<Vec<Bits<'a>>> {
        self.check_lanes(operand, lanes)?;
        match (operand, self.register(operand)?) {
            (Operand::Vector(elements), _) => elements.iter().map(|element| self.read_as(element, ty, width)).collect(),
            (_, Some(vector)) => {
                vector.scalars().map(|scalar| self.read_register(scalar, ty, width, operand)).collect()
            }
            _ => Ok([self.read_as(operand, ty, width)?].into()),
        }
    }

    pub fn write_vector(&mut self, operand: &Operand<'a>, ty: DataType, width: Width, values: &[Bits<'a>]) -> Result {
        self.check_lanes(operand, values.len())?;
        match (operand, self.register(operand)?) {
            (Operand::Vector(elements), _) => {
                elements.iter().zip(values).try_for_each(|(element, &value)| self.write_as(element, ty, width, value))
            }
            (_, Some(vector)) => vector
                .scalars()
                .zip(values)
                .try_for_each(|(scalar, &value)| self.write_register(scalar, ty, width, operand, value)),
            _ => self.write_as(operand, ty, width, values[0]),
        }
    }

    fn check_lanes(&mut self, operand: &Operand<'a>, expected: usize) -> Result {
        match self.lanes(operand)? {
            found if found == expected => Ok(()),
            found => Err(invalid!("expected {expected} elements, found {found}")),
        }
    }

    /// The sources of an instruction of the form `d, a, b, ...`, and its destination.
    pub fn sources<const N: usize>(
        &mut self,
        operation: &Operation<'a>,
        types: [DataType; N],
    ) -> Result<(&'a Operand<'a>, [Bits<'a>; N])> {
        let split = operation.operands.split_first().filter(|(_, sources)| sources.len() == N);
        let (destination, sources) = split.ok_or_else(|| operation.wrong_count(N + 1))?;
        let mut values = [self.emit.word(0); N];
        for ((value, source), ty) in values.iter_mut().zip(sources).zip(types) {
            *value = self.read(source, ty)?;
        }
        Ok((destination, values))
    }

    /// Lowers an instruction of the form `d, a, b, ...` as a function of its sources.
    pub fn compute<const N: usize>(
        &mut self,
        operation: &Operation<'a>,
        result: DataType,
        sources: [DataType; N],
        function: impl FnOnce([Bits<'a>; N]) -> Bits<'a>,
    ) -> Result {
        let (destination, values) = self.sources(operation, sources)?;
        self.write(destination, result, function(values))
    }

    /// Explains why an operand is not what its place calls for.
    pub fn expected(&mut self, wanted: &str, operand: &Operand<'a>) -> Error {
        match name_of(operand) {
            Some(name)
                if matches!(self.scopes.find(self.emit, name), Ok(None)) && !self.unit.symbols.contains_key(name) =>
            {
                invalid!("`{name}` is not declared")
            }
            _ => invalid!("{} is not {wanted}", Described(operand)),
        }
    }
}

fn check(register: Register, ty: DataType, width: Width, operand: &Operand<'_>) -> Result {
    if register.lanes == 1 && ty.accepts(register.ty, width == Width::OrWider) {
        return Ok(());
    }
    let vector = if register.lanes > 1 { "a vector of " } else { "" };
    Err(invalid!("{} is {vector}`{}`, where `{ty}` is needed", Described(operand), register.ty))
}

fn name_of<'a>(operand: &Operand<'a>) -> Option<&'a str> {
    match *operand {
        Operand::Name(name) | Operand::Select(name, _) | Operand::Offset(name, _) | Operand::Element(name, _) => {
            Some(name)
        }
        _ => None,
    }
}

/// An operand in a message.
struct Described<'o, 'a>(&'o Operand<'a>);

impl core::fmt::Display for Described<'_, '_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match name_of(self.0) {
            Some(name) => write!(f, "`{name}`"),
            None => f.write_str("an operand"),
        }
    }
}
