//! State spaces, and the addresses of variables and operands.

use super::DataType;
use super::body::Body;
use super::error::{Result, invalid, unsupported};
use super::operation::Operation;
use super::scope::{Binding, Location, Memory};
use super::types::Kind;
use crate::ir::emit::Bits;
use crate::ir::{Access, Op, Space, Type};
use crate::ptx::Hidden;
use crate::ptx::ast::{Address, Operand, StateSpace};
use crate::ptx::program::{Layout, Symbol};

/// A block is a cluster of one, so both kinds of shared memory are the same.
const SPACES: [(&str, StateSpace); 9] = [
    ("global", StateSpace::Global),
    ("const", StateSpace::Const),
    ("local", StateSpace::Local),
    ("shared", StateSpace::Shared),
    ("shared::cta", StateSpace::Shared),
    ("shared::cluster", StateSpace::Shared),
    ("param", StateSpace::Param),
    ("param::entry", StateSpace::Param),
    ("param::func", StateSpace::Param),
];

impl Operation<'_> {
    /// Takes a state space. There is none for a generic address.
    pub fn space(&mut self) -> Option<StateSpace> {
        self.choice(&SPACES)
    }

    pub fn required_space(&mut self) -> Result<StateSpace> {
        self.required_choice(&SPACES)
    }
}

impl Memory {
    /// Where it really lies.
    pub fn ir_space(self) -> Space {
        match self.location {
            Location::Hidden(_) => Space::Global,
            Location::Shared(_) | Location::DynamicShared { .. } => Space::Shared,
            Location::KernelParameter(_) => Space::Param,
            Location::Slot(_) | Location::Passed(_) => Space::Local,
        }
    }

    /// Checks that an instruction may name it in a space. A function's parameters are local too.
    pub fn check_space(self, space: StateSpace) -> Result {
        if space == self.space || (space == StateSpace::Local && self.ir_space() == Space::Local) {
            return Ok(());
        }
        Err(invalid!("the variable is in the `.{}` space", self.space.keyword()))
    }
}

impl<'a> Body<'a> {
    /// The variable with a name, in the function or the module.
    pub fn memory(&mut self, name: &'a str) -> Result<Option<Memory>> {
        if let Some(binding) = self.scopes.find(self.emit, name)? {
            return Ok(if let Binding::Memory(memory) = binding { Some(memory) } else { None });
        }
        self.unit.symbols.get(name).map_or(Ok(None), |&symbol| self.memory_of(name, symbol))
    }

    /// The variable that the linker has given a name to, unless it is a function.
    pub fn memory_of(&mut self, name: &str, symbol: Symbol) -> Result<Option<Memory>> {
        let mut reference = None;
        let (space, location, Layout { bytes, element_bytes, .. }) = match symbol {
            Symbol::Global(id) => {
                let global = &self.program.globals()[id];
                reference = global.reference_kind();
                let space = if global.constant { StateSpace::Const } else { StateSpace::Global };
                let layout = Layout { bytes: global.bytes, align: global.align, element_bytes: global.element_bytes };
                (space, Location::Hidden(Hidden::Global(id)), layout)
            }
            Symbol::Hidden(argument) => {
                (StateSpace::Global, Location::Hidden(argument), Layout { bytes: 0, align: 1, element_bytes: 1 })
            }
            Symbol::Shared(number, layout) => {
                let offset = self.links.numbered_shared(number, name, layout)?;
                (StateSpace::Shared, Location::Shared(offset), layout)
            }
            Symbol::DynamicShared(layout) => {
                (StateSpace::Shared, Location::DynamicShared { align: layout.align }, layout)
            }
            Symbol::Undefined => return Err(unsupported!("`{name}`, which this module does not define")),
            Symbol::Unsupported(what) => return Err(unsupported!("{what}")),
            Symbol::Function(_) | Symbol::TrapAssertion => return Ok(None),
        };
        Ok(Some(Memory { space, location, bytes, element_bytes, reference }))
    }

    /// Where a variable starts in its space.
    pub fn start_of(&mut self, memory: Memory) -> Bits<'a> {
        match memory.location {
            Location::Hidden(argument) => self.links.hidden(self.emit, argument),
            Location::Shared(offset) | Location::KernelParameter(offset) => self.emit.word(offset),
            Location::DynamicShared { align } => self.links.dynamic_shared(self.emit, align),
            Location::Slot(slot) => self.slot_address(slot),
            Location::Passed(address) => self.emit.bits(address),
        }
    }

    /// The variable in `name`, `name+4` or `name[i]`, and that address in its space. For a reference, that is its
    /// handle.
    pub fn variable_address(&mut self, operand: &Operand<'a>) -> Result<(Memory, Bits<'a>)> {
        let memory = match *operand {
            Operand::Name(name) | Operand::Offset(name, _) | Operand::Element(name, _) => self.memory(name)?,
            _ => None,
        };
        let memory = memory.ok_or_else(|| self.expected("a value", operand))?;
        let start = self.start_of(memory);
        let address = match *operand {
            Operand::Offset(_, offset) => start + offset.cast_unsigned(),
            Operand::Element(_, Address { base, offset, .. }) => {
                let index = match base {
                    Some(register) => self.address_register(register, start.ty())?,
                    None => start.like(0),
                };
                start + (index + offset.cast_unsigned()) * u64::from(memory.element_bytes)
            }
            _ => start,
        };
        if memory.reference.is_some() && memory.space == StateSpace::Param {
            return Ok((memory, self.emit.push(Op::Load(Access::weak(Space::Param, address.value, 0)), Type::B64)));
        }
        Ok((memory, address))
    }

    /// A register of any integer width, as an address of type `ty`.
    fn address_register(&mut self, name: &'a str, ty: Type) -> Result<Bits<'a>> {
        let operand = Operand::Name(name);
        let register = self.register(&operand)?.ok_or_else(|| self.expected("an address", &operand))?;
        let integer = DataType { kind: Kind::Unsigned, storage: register.ty.storage.max(Type::B16) };
        Ok(self.read(&operand, integer)?.resize(ty))
    }

    /// The global address of the constant that `[name + offset]` names, where `name` is a register.
    fn constant_at(&mut self, name: &'a str, offset: i64) -> Result<Bits<'a>> {
        let address = self.address_register(name, Type::B64)?;
        let holder = self.register(&Operand::Name(name))?.map_or(Type::B64, |register| register.ty.storage);
        let sum = (address + offset.cast_unsigned()).resize(holder).resize(Type::B64);
        Ok(self.global_address(sum, holder))
    }

    /// The place that a memory operand names in a space, or by a generic address. Its offset can
    /// grow by the size of a vector without overflow.
    pub fn access(&mut self, operand: &Operand<'a>, space: Option<StateSpace>) -> Result<Access> {
        let (variable, offset) = match *operand {
            Operand::Address(Address { base: Some(name), offset, .. }) => {
                (self.memory(name)?.map(|memory| (memory, self.start_of(memory))), offset)
            }
            Operand::Address(Address { offset, .. }) => (None, offset),
            Operand::Element(..) => (Some(self.variable_address(operand)?), 0),
            _ => return Err(self.expected("an address in brackets", operand)),
        };
        let (space, base) = match (variable, operand) {
            (Some((Memory { reference: Some(kind), .. }, _)), _) => return Err(invalid!("a {kind} is opaque")),
            (Some((memory, address)), _) => {
                space.map_or(Ok(()), |space| memory.check_space(space))?;
                (memory.ir_space(), address)
            }
            (None, Operand::Address(Address { base: Some(name), .. })) if space == Some(StateSpace::Const) => {
                return Ok(Access::weak(Space::Global, self.constant_at(name, offset)?.value, 0));
            }
            (None, Operand::Address(Address { base: Some(name), .. })) => {
                let space = self.ir_space(space);
                let holder = self.register(&Operand::Name(name))?.map(|register| register.ty.storage);
                if space.address_type() == Type::B64 && holder == Some(Type::B32) {
                    return Err(unsupported!("global and generic addresses in 32 bits"));
                }
                (space, self.address_register(name, space.address_type())?)
            }
            _ => (self.ir_space(space), self.emit.constant(self.ir_space(space).address_type(), 0)),
        };
        Ok(match i32::try_from(offset) {
            Ok(offset) if offset < i32::MAX / 2 => Access::weak(space, base.value, offset),
            _ => Access::weak(space, (base + offset.cast_unsigned()).value, 0),
        })
    }

    /// Where an address in a register points.
    pub fn ir_space(&self, space: Option<StateSpace>) -> Space {
        match space {
            None => Space::Generic,
            Some(StateSpace::Global | StateSpace::Const) => Space::Global,
            Some(StateSpace::Shared) => Space::Shared,
            Some(StateSpace::Param) if self.is_kernel => Space::Param,
            Some(_) => Space::Local,
        }
    }
}
