//! `call` (9.7.12.5). Results and arguments are passed by their local addresses.

use crate::ir::emit::Bits;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::operation::Operation;
use alloc::vec::Vec;

use super::control::switch;
use crate::ir::{Access, Op, Space, Terminator, Trap, Type, Value};
use crate::ptx::ast::{FunctionKind, Operand, StateSpace};
use crate::ptx::lower::error::{Result, invalid, unsupported};
use crate::ptx::lower::scope::{Binding, Register};
use crate::ptx::program::{Formal, FunctionId, Prototype, Symbol};

pub fn call<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.flag("uni");
    let (results, rest) = take_list(operation.operands);
    let (target, rest) = rest.split_first().ok_or_else(|| invalid!("expected a function"))?;
    let (arguments, rest) = take_list(rest);
    match (target, rest) {
        (Operand::Name(name), []) if body.unit.symbols.get(*name) == Some(&Symbol::TrapAssertion) => {
            body.end(Terminator::Trap(Trap::Assertion));
            Ok(())
        }
        (Operand::Name(name), []) => {
            let function = callable(body, name)?;
            let frame = Frame::new(body, &body.program.routines[function].prototype, results, arguments)?;
            frame.call(body, function);
            frame.finish(body);
            Ok(())
        }
        (_, [targets]) => indirect(body, target, targets, results, arguments),
        _ => Err(invalid!("expected `(results), function, (arguments)`, and after a pointer its prototype")),
    }
}

fn take_list<'o, 'a>(operands: &'o [Operand<'a>]) -> (&'o [Operand<'a>], &'o [Operand<'a>]) {
    match operands {
        [Operand::List(list), rest @ ..] => (list, rest),
        _ => (&[], operands),
    }
}

/// The device function with a name, which must have a body.
fn callable<'a>(body: &mut Body<'a>, name: &'a str) -> Result<FunctionId> {
    match body.unit.symbols.get(name) {
        Some(&Symbol::Function(function)) if body.program.routines[function].kind == FunctionKind::Func => {
            let defined = body.program.routines[function].definition.is_some();
            defined
                .then_some(function)
                .ok_or_else(|| unsupported!("calls of `{name}`, which this module does not define"))
        }
        Some(Symbol::Unsupported(what)) => Err(unsupported!("{what}")),
        _ => Err(body.expected("a device function", &Operand::Name(name))),
    }
}

/// Calls whichever function a pointer holds, of all that it can hold.
fn indirect<'a>(
    body: &mut Body<'a>,
    pointer: &Operand<'a>,
    targets: &Operand<'a>,
    results: &[Operand<'a>],
    arguments: &[Operand<'a>],
) -> Result {
    let (program, emit) = (body.program, body.emit);
    let prototype_of = |function: Option<FunctionId>| {
        function
            .map(|function| program.routines[function].prototype.clone())
            .ok_or_else(|| invalid!("no function is listed"))
    };
    let prototype = match (body.binding(targets)?, targets) {
        (Some(Binding::CallPrototype(signature)), _) => {
            Prototype::of(signature).map_err(|cause| invalid!("{cause}"))?
        }
        (Some(Binding::CallTargets(names)), _) => {
            body.links.spend(names.first().map_or(0, |name| name.len() / NAME_BYTES_PER_UNIT))?;
            prototype_of(names.first().map(|name| callable(body, name)).transpose()?)?
        }
        (None, Operand::Name(name)) if let Some(&Symbol::Global(table)) = body.unit.symbols.get(*name) => {
            prototype_of(program.globals()[table].functions.first().copied())?
        }
        _ => return Err(body.expected("a prototype or a list of functions", targets)),
    };
    let width = body.register(pointer)?.ok_or_else(|| body.expected("a register", pointer))?.ty.storage;
    let pointer = body.read(pointer, DataType::untyped(width.max(Type::B32)))?;
    let frame = Frame::new(body, &prototype, results, arguments)?;

    let (dispatch, after) = (emit.block(), emit.add_block());
    let mut cases = Vec::new();
    for &function in body.links.pointer_targets(program) {
        body.links.spend(1 + frame.addresses.len())?;
        if program.routines[function].prototype.matches(&prototype) {
            body.links.check_size(emit)?;
            emit.move_to(emit.add_block());
            cases.push((function.address(), emit.block()));
            frame.call(body, function);
            emit.jump(after);
        }
    }
    emit.move_to(dispatch);
    switch(emit, pointer, &cases);
    emit.move_to(after);
    frame.finish(body);
    Ok(())
}

/// So many are hashed and compared in a unit of work.
const NAME_BYTES_PER_UNIT: usize = 256;

/// The memory of one call.
struct Frame<'a> {
    addresses: Vec<Value>,
    /// The results that go on to registers.
    returned: Vec<(Register, Bits<'a>)>,
}

impl<'a> Frame<'a> {
    fn new(
        body: &mut Body<'a>,
        prototype: &Prototype,
        results: &[Operand<'a>],
        arguments: &[Operand<'a>],
    ) -> Result<Self> {
        let mut frame = Self { addresses: Vec::new(), returned: Vec::new() };
        for (what, formals, operands) in
            [("results", &prototype.results, results), ("arguments", &prototype.parameters, arguments)]
        {
            // An array with no extent stands for any further arguments, or for none.
            let optional = formals.last().is_some_and(|last| last.bytes == 0) && operands.len() + 1 == formals.len();
            if formals.len() != operands.len() && !optional {
                return Err(invalid!("expected {} {what}, found {}", formals.len(), operands.len()));
            }
            for (&formal, operand) in formals.iter().zip(operands) {
                let (address, register) = pass(body, formal, operand)?;
                frame.addresses.push(address.value);
                match register {
                    Some(register) if what == "results" => frame.returned.push((register, address)),
                    Some(register) => body.store_register(register, address),
                    None if what == "results" && matches!(operand, Operand::Constant(_)) => {
                        return Err(invalid!("a constant cannot take a result"));
                    }
                    None => {}
                }
            }
            if optional {
                frame.addresses.push(body.emit.word(0).value);
            }
        }
        Ok(frame)
    }

    fn call(&self, body: &mut Body<'a>, function: FunctionId) {
        body.emit.effect(Op::Call(body.links.callee(function), self.addresses.clone()));
    }

    fn finish(self, body: &mut Body<'a>) {
        for (register, address) in self.returned {
            body.load_register(register, address);
        }
    }
}

/// The address that an operand is passed at, and the register that it stands for, if any.
fn pass<'a>(body: &mut Body<'a>, formal: Formal, operand: &Operand<'a>) -> Result<(Bits<'a>, Option<Register>)> {
    const ALIGN: u32 = 8;
    let check_size = |bytes: u64| match formal.bytes {
        expected if expected == bytes || expected == 0 => Ok(()),
        expected => Err(invalid!("an operand has {bytes} bytes where the function has {expected}")),
    };
    if let Operand::Name(name) = operand
        && let Some(memory) = body.memory(name)?
        && (memory.space, memory.ir_space()) == (StateSpace::Param, Space::Local)
    {
        check_size(memory.bytes)?;
        return Ok((body.start_of(memory), None));
    }
    let register = body.register(operand)?;
    let (ty, lanes) = match register {
        Some(register) => (register.ty, register.lanes),
        None => Register::shape(formal.ty, 1)?,
    };
    let bytes = u64::from(ty.storage.bytes()) * u64::from(lanes);
    check_size(bytes)?;
    let address = body.slot_address(body.add_slot(bytes, ALIGN)?);
    if register.is_none() && *operand != Operand::Sink {
        let value = body.read(operand, ty)?.resize(ty.storage.max(Type::B8));
        // As in `mov.b128`, a constant has no upper half.
        for (offset, half) in [(0, value), (8, value.like(0))].into_iter().take(lanes.into()) {
            body.emit.effect(Op::Store(Access::weak(Space::Local, address.value, offset), half.value));
        }
    }
    Ok((address, register))
}
