//! Replaces what a GPU lacks by uses of the hidden parameters.

use alloc::vec::Vec;

use cranelift_entity::EntitySet;

use super::layout::{Hidden, Layout, Status};
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Callee, Function, Module, Op, Order, Space, Special, Terminator, Trap, Type};

/// The line of a trap that only passes on a failure which has been reported.
const PASSED_ON: u32 = u32::MAX;

fn param(emit: &Emitter, layout: Layout, hidden: Hidden, ty: Type) -> Bits<'_> {
    emit.push(Op::Load(Access::weak(Space::Param, emit.word(layout.offset(hidden)).value, 0)), ty)
}

fn status_word(emit: &Emitter, layout: Layout) -> Access {
    let address = param(emit, layout, Hidden::StatusAddress, Type::B64);
    Access { order: Order::Relaxed, ..Access::weak(Space::Global, address.value, 0) }
}

/// Stores a failure, given the low half of its status word. No read-modify-write is used, since a
/// GPU may have none for the host's memory.
pub fn report(emit: &Emitter, layout: Layout, low_half: u32) {
    let word = Bits::pack(&[emit.word(low_half), param(emit, layout, Hidden::Tag, Type::B32)], Type::B64);
    emit.effect(Op::Store(status_word(emit, layout), word.value));
}

pub fn report_trap(emit: &Emitter, layout: Layout, trap: Trap, line: u32) {
    if line != PASSED_ON {
        report(emit, layout, Status::of_trap(trap, line));
    }
}

/// Whether any thread has reported a failure.
pub fn has_failed(emit: &Emitter, layout: Layout) -> Bits<'_> {
    emit.push(Op::Load(status_word(emit, layout)), Type::B64).ne(0)
}

/// A procedure cannot end its thread, so after each one that may trap, the caller looks at the status.
pub fn exit_after_failed_calls(module: &mut Module, layout: Layout) {
    let mut may_trap = EntitySet::<Callee>::new();
    for (callee, function) in module.functions.iter_mut().rev() {
        let mut calls = Vec::new();
        for (block, data) in &function.blocks {
            let fails =
                |index: &usize| matches!(function.op(data.body[*index]), Op::Call(to, _) if may_trap.contains(*to));
            calls.extend((0..data.body.len()).rev().filter(fails).map(|index| (block, index)));
        }
        if !calls.is_empty() || function.blocks.values().any(|block| matches!(block.end, Terminator::Trap(_))) {
            may_trap.insert(callee);
        }
        for (block, index) in calls {
            let rest = function.split_block(block, index + 1);
            let leave = function.add_block();
            (function.blocks[leave].end, function.blocks[leave].end_line) =
                (Terminator::Trap(Trap::Instruction), PASSED_ON);
            Emitter::edit(function, block, |emit| emit.branch(has_failed(emit, layout), leave, rest));
        }
    }
}

/// Turns traps into reports, and reads the size of dynamic shared memory from its parameter.
pub fn use_hidden_params(function: &mut Function, layout: Layout, is_root: bool) {
    for block in function.blocks.keys() {
        if let Terminator::Trap(trap) = function.blocks[block].end {
            let line = function.blocks[block].end_line;
            Emitter::edit(function, block, |emit| report_trap(emit, layout, trap, line));
            function.blocks[block].end = if is_root { Terminator::Exit } else { Terminator::Return };
            function.blocks[block].end_line = 0;
        }
    }
    let offset = function.constant(Type::B32, layout.offset(Hidden::DynamicSharedBytes).into());
    for value in function.values.values_mut().filter(|value| value.op == Op::Special(Special::DynamicSharedBytes)) {
        value.op = Op::Load(Access::weak(Space::Param, offset, 0));
    }
}
