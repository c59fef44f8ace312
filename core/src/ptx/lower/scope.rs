//! The names inside a function.

use alloc::vec::Vec;

use cranelift_entity::EntityRef;
use hashbrown::HashMap;

use super::DataType;
use super::error::{Result, invalid};
use crate::ir::emit::Emitter;
use crate::ir::{Block, Slot, Value, Variable};
use crate::ptx::Hidden;
use crate::ptx::ast::{self, BranchTarget, Signature, StateSpace};
use crate::texture::Kind;

/// A scalar or vector register.
#[derive(Clone, Copy)]
pub struct Register {
    pub ty: DataType,
    pub lanes: u8,
    /// The other lanes' variables follow it.
    pub variable: Variable,
}

impl Register {
    pub fn new(emit: &Emitter, declaration: &ast::Variable<'_>) -> Result<Self> {
        let (ty, lanes) = Self::shape(declaration.ty, declaration.lanes)?;
        let variable = emit.build(|builder| {
            let first = builder.function.variables.next_key();
            for _ in 0..lanes {
                builder.function.variables.push(ty.storage);
            }
            first
        });
        Ok(Self { ty, lanes, variable })
    }

    /// The type and the number of the elements that hold a declared type. The IR has nothing as wide as `.b128`, so
    /// that is a vector of two halves.
    pub fn shape(ty: ast::Type, lanes: u8) -> Result<(DataType, u8)> {
        match (ty, lanes) {
            (ast::Type::B128, 1) => Ok((DataType::B64, 2)),
            _ => Ok((DataType::declared(ty).ok_or_else(|| invalid!("the type does not fit a register"))?, lanes)),
        }
    }

    /// Its elements, as scalars.
    pub fn scalars(self) -> impl Iterator<Item = Self> {
        let lane = move |index| Self { lanes: 1, variable: Variable::new(self.variable.index() + index), ..self };
        (0..self.lanes.into()).map(lane)
    }
}

/// A variable that has an address.
#[derive(Clone, Copy)]
pub struct Memory {
    /// The space that it is declared in.
    pub space: StateSpace,
    pub location: Location,
    pub bytes: u64,
    pub element_bytes: u32,
    /// What it refers to, if it is a texture, sampler or surface reference.
    pub reference: Option<Kind>,
}

/// Where a variable's address comes from.
#[derive(Clone, Copy)]
pub enum Location {
    Hidden(Hidden),
    Shared(u32),
    DynamicShared {
        align: u32,
    },
    KernelParameter(u32),
    Slot(Slot),
    /// The caller passed it.
    Passed(Value),
}

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Register(Register),
    /// A register that has not been used yet.
    Declared(&'a ast::Variable<'a>),
    Memory(Memory),
    Label(Block),
    BranchTargets(&'a [BranchTarget<'a>]),
    CallTargets(&'a [&'a str]),
    CallPrototype(&'a Signature<'a>),
}

#[derive(Default)]
struct Scope<'a> {
    names: HashMap<&'a str, Binding<'a>>,
    /// Declarations such as `%r<100>`, by prefix.
    runs: HashMap<&'a str, &'a ast::Variable<'a>>,
}

impl<'a> Scope<'a> {
    /// The numbered declaration that covers a name. A prefix may itself end in digits.
    fn run_of(&self, name: &str) -> Option<&'a ast::Variable<'a>> {
        let digits = name.bytes().rev().take(u32::MAX.ilog10() as usize + 1).take_while(u8::is_ascii_digit).count();
        (name.len() - digits..name.len()).find_map(|split| {
            let (prefix, number) = name.split_at(split);
            let run = *self.runs.get(prefix)?;
            let canonical = number == "0" || !number.starts_with('0');
            (canonical && number.parse::<u32>().ok()? < run.count?).then_some(run)
        })
    }
}

/// The blocks that are open, outermost first.
#[derive(Default)]
pub struct Scopes<'a> {
    inner: Scope<'a>,
    outer: Vec<Scope<'a>>,
    /// How many have been searched for a name since this was last paid for.
    pub searched: usize,
}

impl<'a> Scopes<'a> {
    pub fn open(&mut self) {
        self.outer.push(core::mem::take(&mut self.inner));
    }

    pub fn close(&mut self) {
        self.inner = self.outer.pop().unwrap_or_default();
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding<'a>) -> Result {
        let taken = match binding {
            Binding::Declared(run) if run.count.is_some() => self.inner.runs.insert(name, run).is_some(),
            _ => self.inner.names.insert(name, binding).is_some(),
        };
        if taken { Err(invalid!("the name is declared twice")) } else { Ok(()) }
    }

    /// A label, for a name that is not in the text as it stands.
    pub fn label(&self, name: &str) -> Result<Block> {
        match [&self.inner].into_iter().chain(self.outer.iter().rev()).find_map(|scope| scope.names.get(name)) {
            Some(&Binding::Label(block)) => Ok(block),
            _ => Err(invalid!("`{name}` is not a label")),
        }
    }

    /// Looks a name up. A register gets its variables now, so that unused ones cost nothing.
    pub fn find(&mut self, emit: &Emitter, name: &'a str) -> Result<Option<Binding<'a>>> {
        for scope in [&mut self.inner].into_iter().chain(self.outer.iter_mut().rev()) {
            self.searched += 1;
            match scope.names.get(name).copied().or_else(|| scope.run_of(name).map(Binding::Declared)) {
                Some(Binding::Declared(declaration)) => {
                    let register = Binding::Register(Register::new(emit, declaration)?);
                    scope.names.insert(name, register);
                    return Ok(Some(register));
                }
                Some(binding) => return Ok(Some(binding)),
                None => {}
            }
        }
        Ok(None)
    }
}
