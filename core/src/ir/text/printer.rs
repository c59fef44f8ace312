//! Writes the text form. It also serves to look at IR that breaks the rules.

use alloc::vec::Vec;
use core::fmt::{Display, Formatter, Result, Write};

use cranelift_entity::SecondaryMap;

use super::implied_type;
use crate::ir::{Access, Block, Edge, Function, Kernel, Module, Op, Order, Scope, Terminator, Type, Value, ValueData};

/// Constants further from zero are more often bit patterns than counts.
const LARGEST_DECIMAL: u64 = 0xffff;

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.module.fmt(f)
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "module params {} shared {} local {}", self.param_bytes, self.shared_bytes, self.local_bytes)?;
        self.max_threads.map_or(Ok(()), |threads| write!(f, " threads {threads}"))?;
        writeln!(f)?;
        for (callee, function) in &self.functions {
            writeln!(f)?;
            if callee != self.root() {
                writeln!(f, "// {callee}")?;
            }
            function.fmt(f)?;
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("function \"")?;
        for character in self.name.chars() {
            if character.is_control() || matches!(character, '"' | '\\') {
                character.escape_unicode().fmt(f)?;
            } else {
                f.write_char(character)?;
            }
        }
        f.write_str("\" {\n")?;
        for (variable, ty) in self.variables.iter() {
            writeln!(f, "  variable {variable}: {ty}")?;
        }
        for (slot, data) in &self.slots {
            writeln!(f, "  slot {slot} {} align {}", data.bytes, data.align)?;
        }
        let printer = Printer::new(self);
        self.blocks.keys().try_for_each(|block| printer.block(f, block))?;
        f.write_str("}\n")
    }
}

struct Printer<'f> {
    function: &'f Function,
    numbers: SecondaryMap<Value, Option<u32>>,
}

impl<'f> Printer<'f> {
    fn new(function: &'f Function) -> Self {
        let mut numbers = SecondaryMap::new();
        let placed = function.blocks.values().flat_map(|block| block.params.iter().chain(&block.body));
        for (number, &value) in (0..).zip(placed.filter(|&&value| function.ty(value) != Type::Void)) {
            numbers[value] = Some(number);
        }
        Self { function, numbers }
    }

    fn block(&self, f: &mut Formatter<'_>, block: Block) -> Result {
        let data = &self.function.blocks[block];
        write!(f, "{block}")?;
        parenthesised(f, &data.params, |f, _, param| self.definition(f, param))?;
        f.write_str(":\n")?;
        for &value in &data.body {
            f.write_str("  ")?;
            self.instruction(f, value)?;
            end_statement(f, self.function.values[value].line)?;
        }
        f.write_str("  ")?;
        self.terminator(f, &data.end)?;
        end_statement(f, data.end_line)
    }

    fn definition(&self, f: &mut Formatter<'_>, value: Value) -> Result {
        self.operand(f, value, None)?;
        write!(f, ": {}", self.function.ty(value))
    }

    fn instruction(&self, f: &mut Formatter<'_>, value: Value) -> Result {
        let ValueData { ref op, ty, .. } = self.function.values[value];
        if ty != Type::Void {
            self.definition(f, value)?;
            f.write_str(" = ")?;
        }
        operation(f, op)?;

        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(operand));
        let sibling = operands.iter().find(|&&operand| self.numbers[operand].is_some());
        let sibling = sibling.map(|&operand| self.function.ty(operand));
        for (index, &operand) in operands.iter().enumerate() {
            let implied = implied_type(self.function, op, ty, index, sibling);
            f.write_str(if index > 0 || matches!(op, Op::Set(..)) { ", " } else { " " })?;
            match op.access() {
                Some(access) if index == 0 => self.address(f, access, implied)?,
                _ => self.operand(f, operand, implied)?,
            }
        }
        Ok(())
    }

    fn address(&self, f: &mut Formatter<'_>, access: &Access, implied: Option<Type>) -> Result {
        f.write_str("[")?;
        self.operand(f, access.address, implied)?;
        if access.offset != 0 {
            write!(f, "{:+}", access.offset)?;
        }
        f.write_str("]")
    }

    fn operand(&self, f: &mut Formatter<'_>, value: Value, implied: Option<Type>) -> Result {
        if let Some(number) = self.numbers[value] {
            return write!(f, "v{number}");
        }
        let Some(&ValueData { op: Op::Const(bits), ty, .. }) = self.function.values.get(value) else {
            return write!(f, "undefined_{value}");
        };
        if bits <= LARGEST_DECIMAL {
            write!(f, "{bits}")?;
        } else if ty.signed(bits).unsigned_abs() <= LARGEST_DECIMAL {
            write!(f, "{}", ty.signed(bits))?;
        } else {
            write!(f, "{bits:#x}")?;
        }
        if implied == Some(ty) { Ok(()) } else { write!(f, ":{ty}") }
    }

    fn terminator(&self, f: &mut Formatter<'_>, terminator: &Terminator) -> Result {
        match terminator {
            Terminator::Jump(edge) => {
                f.write_str("jump ")?;
                self.edge(f, edge)
            }
            Terminator::Branch(condition, edges) => {
                f.write_str("branch ")?;
                self.operand(f, *condition, Some(Type::B1))?;
                edges.iter().try_for_each(|edge| f.write_str(", ").and_then(|()| self.edge(f, edge)))
            }
            Terminator::Return => f.write_str("return"),
            Terminator::Exit => f.write_str("exit"),
            Terminator::Trap(trap) => write!(f, "trap {trap}"),
            Terminator::Yield(point) => write!(f, "yield {point}"),
        }
    }

    fn edge(&self, f: &mut Formatter<'_>, edge: &Edge) -> Result {
        write!(f, "{}", edge.target)?;
        let params = self.function.blocks.get(edge.target).map_or(&[][..], |target| &target.params);
        parenthesised(f, &edge.arguments, |f, index, argument| {
            self.operand(f, argument, params.get(index).map(|&param| self.function.ty(param)))
        })
    }
}

/// Writes an instruction up to its operands.
fn operation(f: &mut Formatter<'_>, op: &Op) -> Result {
    match op {
        Op::Const(bits) => write!(f, "constant {bits}"),
        Op::Param => f.write_str("param"),
        Op::Special(special) => special.fmt(f),
        Op::Unary(op, ..) => op.fmt(f),
        Op::Binary(op, ..) => op.fmt(f),
        Op::Fma(..) => f.write_str("fma"),
        Op::Compare(op, ..) => op.fmt(f),
        Op::Select(..) => f.write_str("select"),
        Op::Convert(op, ..) => op.fmt(f),
        Op::Native(op, _) => write!(f, "native.{op}"),
        Op::ToGeneric(space, _) => write!(f, "to_generic.{space}"),
        Op::SlotAddress(slot) => write!(f, "slot_address {slot}"),
        Op::Get(variable) => write!(f, "get {variable}"),
        Op::Set(variable, _) => write!(f, "set {variable}"),
        Op::Load(_) => f.write_str("load"),
        Op::Store(..) => f.write_str("store"),
        Op::Atomic(op, ..) => write!(f, "atomic.{op}"),
        Op::CompareSwap { .. } => f.write_str("cas"),
        Op::Fence(order, scope) => write!(f, "fence.{order}.{scope}"),
        Op::Clock => f.write_str("clock"),
        Op::Barrier => f.write_str("barrier"),
        Op::WarpBarrier { .. } => f.write_str("warp_barrier"),
        Op::Shuffle { .. } => f.write_str("shuffle"),
        Op::Ballot { .. } => f.write_str("ballot"),
        Op::ActiveLanes => f.write_str("active_lanes"),
        Op::Call(callee, _) => write!(f, "call {callee}"),
    }?;
    match op.access() {
        None => Ok(()),
        Some(Access { space, order: Order::Weak, scope: Scope::System, .. }) => write!(f, ".{space}"),
        Some(Access { space, order, scope: Scope::System, .. }) => write!(f, ".{space}.{order}"),
        Some(Access { space, order, scope, .. }) => write!(f, ".{space}.{order}.{scope}"),
    }
}

/// Writes `(item, item)`, or nothing for no items.
fn parenthesised(
    f: &mut Formatter<'_>,
    values: &[Value],
    item: impl Fn(&mut Formatter<'_>, usize, Value) -> Result,
) -> Result {
    for (index, &value) in values.iter().enumerate() {
        f.write_str(if index == 0 { "(" } else { ", " })?;
        item(f, index, value)?;
    }
    if values.is_empty() { Ok(()) } else { f.write_str(")") }
}

fn end_statement(f: &mut Formatter<'_>, ptx_line: u32) -> Result {
    if ptx_line == 0 { writeln!(f) } else { writeln!(f, " @{ptx_line}") }
}
