//! Checks the rules of the IR. It takes any input, and never panics.
//!
//! At every stage:
//! - each index names something that exists, and the kernel's own function has no parameters;
//! - each value is placed once: parameters in a block's list, instructions in its body, constants nowhere;
//! - operands and results have the types that [`Op`] documents;
//! - edges and calls pass what their targets take, and no edge reaches an entry block;
//! - in reachable blocks, a value's definition dominates its uses;
//! - the parameter space is only read, and inside its size where the address is constant.
//!
//! `kernel` adds the rules of a [`Kernel`](super::Kernel).

#[cfg(test)]
mod tests;
mod types;

use alloc::string::String;
use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::cfg::Cfg;
use super::procedure::Procedures;
use super::{Access, Block, Function, Module, Op, Order, Space, Terminator, Type, Value};

/// A broken rule, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid IR in {function:?}, {block}, PTX line {line}: {problem}")]
pub struct Error {
    pub function: String,
    pub block: Block,
    /// The PTX line, or 0.
    pub line: u32,
    pub problem: Problem,
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("no such {0}")]
    Missing(&'static str),
    #[error("a value is placed twice")]
    PlacedTwice,
    #[error("{0:?} does not belong there")]
    Misplaced(Op),
    #[error("an operand, parameter or variable does not fit a type")]
    Untyped,
    #[error("a slot's alignment is not a power of two")]
    SlotAlignment,
    #[error("{op:?} cannot give {result} from {operands:?}")]
    Types { op: Op, operands: Vec<Type>, result: Type },
    #[error("the condition is not b1")]
    Condition,
    #[error("the arguments do not match the parameters")]
    Arguments,
    #[error("an edge reaches the entry block")]
    EdgeToEntry,
    #[error("a use is not dominated by its definition")]
    NotDominated,
    #[error("only a fence can be sequentially consistent")]
    SequentialAccess,
    #[error("the parameter space is read-only")]
    WriteToParam,
    #[error("a read lies outside the parameter space")]
    ParamOutOfRange,
    #[error("a kernel cannot have {0}")]
    NotInKernel(&'static str),
}

/// Checks the rules that hold at every stage.
pub fn module(module: &Module) -> Result<(), Error> {
    let Some(root) = module.functions.get(module.root()) else {
        let nameless = Function::new("");
        return Err(Site::entry(&nameless).error(Problem::Missing("function")));
    };
    // Calls look into other functions, so all indices are checked before any type.
    module.functions.values().try_for_each(|function| check_indices(module, function))?;
    if !root.blocks[root.entry()].params.is_empty() {
        return Err(Site::entry(root).error(Problem::NotInKernel("block parameters at its entry")));
    }
    module.functions.values().try_for_each(|function| {
        check_declarations(function).map_err(|problem| Site::entry(function).error(problem))?;
        let places = place_values(function)?;
        for_each_site(function, |site| site.check_types(module))?;
        check_dominance(function, &places)
    })
}

/// Checks that a module is ready for a backend.
pub(super) fn kernel(module: &Module) -> Result<Procedures, Error> {
    self::module(module)?;
    let mut procedures = Procedures::default();
    for (callee, function) in module.functions.iter().rev() {
        let is_root = callee == module.root();
        if !is_root && !procedures.admit(callee, function) {
            return Err(Site::entry(function).error(Problem::NotInKernel("a callee that is no procedure")));
        }
        for_each_site(function, |site| {
            Err(Problem::NotInKernel(match site.instruction.map(|value| site.function.op(value)) {
                Some(&Op::Call(callee, _)) if !procedures.contains(callee) => "a call of itself",
                Some(Op::Get(_) | Op::Set(..)) => "a variable",
                Some(Op::SlotAddress(_)) => "a stack slot",
                Some(Op::ToGeneric(..)) => "a generic address",
                Some(op) if op.access().is_some_and(|access| access.space == Space::Generic) => "a generic access",
                None if matches!(site.terminator(), Terminator::Yield(_)) => "a yield",
                None if is_root && matches!(site.terminator(), Terminator::Return) => "a return",
                _ => return Ok(()),
            }))
        })?;
    }
    Ok(procedures)
}

/// An instruction, or else a block's terminator.
#[derive(Clone, Copy)]
struct Site<'f> {
    function: &'f Function,
    block: Block,
    /// How many of the block's instructions come before it.
    position: usize,
    instruction: Option<Value>,
}

fn for_each_site(function: &Function, mut check: impl FnMut(Site) -> Result<(), Problem>) -> Result<(), Error> {
    for (block, data) in &function.blocks {
        for (position, instruction) in data.body.iter().copied().map(Some).chain([None]).enumerate() {
            let site = Site { function, block, position, instruction };
            check(site).map_err(|problem| site.error(problem))?;
        }
    }
    Ok(())
}

fn require(holds: bool, problem: Problem) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(problem) }
}

impl<'f> Site<'f> {
    fn end_of(function: &'f Function, block: Block) -> Self {
        Self { function, block, position: usize::MAX, instruction: None }
    }

    fn entry(function: &'f Function) -> Self {
        Self::end_of(function, function.entry())
    }

    fn error(self, problem: Problem) -> Error {
        let line = match self.instruction {
            Some(value) => self.function.values.get(value).map(|data| data.line),
            None => self.function.blocks.get(self.block).map(|data| data.end_line),
        };
        Error { function: self.function.name.clone(), block: self.block, line: line.unwrap_or(0), problem }
    }

    fn terminator(self) -> &'f Terminator {
        &self.function.blocks[self.block].end
    }

    fn all_operands(self, test: impl Fn(Value) -> bool) -> bool {
        let mut all = true;
        let visit = |operand| all &= test(operand);
        match self.instruction {
            Some(value) => self.function.op(value).for_each_operand(visit),
            None => self.terminator().for_each_operand(visit),
        }
        all
    }

    fn check_types(self, module: &Module) -> Result<(), Problem> {
        let function = self.function;
        let well_typed = |operand| {
            let ty = function.ty(operand);
            ty != Type::Void && function.as_constant(operand).is_none_or(|bits| bits <= ty.mask())
        };
        require(self.all_operands(well_typed), Problem::Untyped)?;
        let Some(value) = self.instruction else {
            return self.check_terminator();
        };
        types::check(function, value)?;
        match function.op(value) {
            Op::Call(callee, arguments) => {
                let callee = &module.functions[*callee];
                check_arguments(function, arguments, callee, callee.entry())
            }
            op => op.access().map_or(Ok(()), |access| check_access(module, function, value, access)),
        }
    }

    fn check_terminator(self) -> Result<(), Problem> {
        let function = self.function;
        if let Terminator::Branch(condition, _) = self.terminator() {
            require(function.ty(*condition) == Type::B1, Problem::Condition)?;
        }
        self.terminator().edges().iter().try_for_each(|edge| {
            require(edge.target != function.entry(), Problem::EdgeToEntry)?;
            check_arguments(function, &edge.arguments, function, edge.target)
        })
    }
}

fn check_indices(module: &Module, function: &Function) -> Result<(), Error> {
    if function.blocks.is_empty() {
        return Err(Site::entry(function).error(Problem::Missing("block")));
    }
    let exists = |value| function.values.is_valid(value);
    for_each_site(function, |site| {
        require(site.instruction.is_none_or(exists) && site.all_operands(exists), Problem::Missing("value"))?;
        match site.instruction.map(|value| function.op(value)) {
            Some(&(Op::Get(variable) | Op::Set(variable, _))) => {
                require(function.variables.is_valid(variable), Problem::Missing("variable"))
            }
            Some(&Op::SlotAddress(slot)) => require(function.slots.is_valid(slot), Problem::Missing("slot")),
            Some(&Op::Call(callee, _)) => require(module.functions.is_valid(callee), Problem::Missing("function")),
            Some(_) => Ok(()),
            None => {
                require(function.blocks[site.block].params.iter().copied().all(exists), Problem::Missing("value"))?;
                let mut targets = function.successors(site.block);
                require(targets.all(|target| function.blocks.is_valid(target)), Problem::Missing("block"))
            }
        }
    })
}

fn check_declarations(function: &Function) -> Result<(), Problem> {
    let params = function.blocks.values().flat_map(|block| &block.params).map(|&param| function.ty(param));
    require(params.chain(function.variables.values().copied()).all(|ty| ty != Type::Void), Problem::Untyped)?;
    require(function.slots.values().all(|slot| slot.align.is_power_of_two()), Problem::SlotAlignment)
}

/// Each value's block, and the first position there that may use it.
type Places = SecondaryMap<Value, Option<(Block, usize)>>;

fn place_values(function: &Function) -> Result<Places, Error> {
    let mut places = Places::with_capacity(function.values.len());
    for_each_site(function, |site| {
        let mut place = |value: Value, position: usize| {
            let op = function.op(value);
            if matches!(op, Op::Const(_)) || matches!(op, Op::Param) != (position == 0) {
                return Err(Problem::Misplaced(op.clone()));
            }
            require(places[value].replace((site.block, position)).is_none(), Problem::PlacedTwice)
        };
        match site.instruction {
            Some(value) => place(value, site.position + 1),
            None => function.blocks[site.block].params.iter().try_for_each(|&param| place(param, 0)),
        }
    })?;
    Ok(places)
}

fn check_arguments(function: &Function, arguments: &[Value], owner: &Function, target: Block) -> Result<(), Problem> {
    let params = owner.blocks[target].params.iter().map(|&param| owner.ty(param));
    require(arguments.iter().map(|&argument| function.ty(argument)).eq(params), Problem::Arguments)
}

fn check_access(module: &Module, function: &Function, value: Value, access: &Access) -> Result<(), Problem> {
    require(access.order != Order::Sequential, Problem::SequentialAccess)?;
    if access.space != Space::Param {
        return Ok(());
    }
    require(matches!(function.op(value), Op::Load(_)), Problem::WriteToParam)?;
    let in_range = function.as_constant(access.address).is_none_or(|address| {
        let start = (address as u32).wrapping_add_signed(access.offset);
        start.checked_add(function.ty(value).bytes()).is_some_and(|end| end <= module.param_bytes)
    });
    require(in_range, Problem::ParamOutOfRange)
}

fn check_dominance(function: &Function, places: &Places) -> Result<(), Error> {
    let cfg = Cfg::new(function);
    for_each_site(function, |site| {
        let available = |operand| match places[operand] {
            None => function.as_constant(operand).is_some(),
            Some((block, position)) if block == site.block => position <= site.position,
            Some((block, _)) => cfg.is_reachable(block) && cfg.dominates(block, site.block),
        };
        require(!cfg.is_reachable(site.block) || site.all_operands(available), Problem::NotDominated)
    })
}
