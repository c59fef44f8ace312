//! Branches, and the ends of functions and threads (9.7.12).

use crate::ir::emit::Bits;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::operation::Operation;
use alloc::format;
use alloc::vec::Vec;

use crate::ir::emit::Emitter;
use crate::ir::{Block, Terminator, Trap};
use crate::ptx::ast::Operand;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::scope::Binding;

/// `bra`, with its guard.
pub fn branch<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, guard: Option<Bits<'a>>) -> Result {
    operation.flag("uni");
    let [Operand::Name(label)] = operation.operands()? else { return Err(invalid!("expected a label")) };
    let (target, next) = (body.scopes.label(label)?, body.emit.add_block());
    match guard {
        Some(guard) => body.emit.branch(guard, target, next),
        None => body.emit.jump(target),
    }
    body.emit.move_to(next);
    Ok(())
}

/// What finding one target of a jump table turns into.
const CASE_UNITS: usize = 8;

/// `brx.idx`.
pub fn indexed_branch<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["idx"])?;
    operation.flag("uni");
    let [index, list] = operation.operands()?;
    let index = body.read(index, DataType::B32)?;
    let Some(Binding::BranchTargets(targets)) = body.binding(list)? else {
        return Err(body.expected("a `.branchtargets` list", list));
    };
    body.links.spend(targets.len())?;
    let mut cases = Vec::new();
    for target in targets {
        for number in 0..target.count.unwrap_or(1) {
            let label = target.count.map_or_else(|| target.name.into(), |_| format!("{}{number}", target.name));
            body.links.spend(CASE_UNITS + label.len())?;
            cases.push((cases.len() as u64, body.scopes.label(&label)?));
        }
    }
    switch(body.emit, index, &cases);
    body.emit.move_to(body.emit.add_block());
    Ok(())
}

/// Ends the block with a binary search of `cases`, which are in order. Any other key is a trap.
pub fn switch(emit: &Emitter, key: Bits<'_>, cases: &[(u64, Block)]) {
    let (lower, upper) = cases.split_at(cases.len() / 2);
    let Some(&(pivot, target)) = upper.first() else {
        return emit.build(|builder| builder.end(Terminator::Trap(Trap::BadJumpTarget)));
    };
    let rest = emit.add_block();
    if lower.is_empty() {
        emit.branch(key.eq(pivot), target, rest);
    } else {
        let above = emit.add_block();
        emit.branch(key.ult(pivot), rest, above);
        emit.move_to(above);
        switch(emit, key, upper);
    }
    emit.move_to(rest);
    switch(emit, key, lower);
}

/// `ret`, `exit`, `trap`, and `brkpt`, which with no debugger is a trap.
pub fn stop<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let [] = operation.operands()?;
    body.end(match operation.opcode {
        "ret" => {
            operation.flag("uni");
            Terminator::Jump(body.epilogue.into())
        }
        "exit" => {
            body.note_exit();
            Terminator::Exit
        }
        _ => Terminator::Trap(Trap::Instruction),
    });
    Ok(())
}
