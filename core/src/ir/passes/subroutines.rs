//! Makes one function of a kernel and the callees that are neither inlined nor procedures.
//!
//! Each thread gets a stack in its local memory. A call saves the values that outlive it in the
//! caller's frame and jumps; a return branches on the call's number, which the callee's frame
//! starts with. Lanes can then be at different depths with no help from a backend.

use alloc::vec::Vec;

use cranelift_entity::{EntityRef, SecondaryMap};

use super::promote::{promote, read_from_variables};
use super::{Error, Options, inline, slots};
use crate::ir::cfg::Cfg;
use crate::ir::copy::Copier;
use crate::ir::procedure::Procedures;
use crate::ir::work::{Budget, Meter};
use crate::ir::{
    Access, Binary, Block, Builder, Callee, Compare, Edge, Function, Module, Op, Slot, SlotData, Space, Terminator,
    Trap, Type, Value, Variable, liveness,
};

const CALL_NUMBER_BYTES: u64 = 4;
/// The instructions that keep one value across one call.
const SAVE_UNITS: usize = 8;

/// A callee's place in the flattened function.
#[derive(Clone)]
struct Subroutine {
    entry: Block,
    /// Where its returns meet.
    exit: Block,
    frame_bytes: u64,
    /// Where each call to it goes on, by the call's number.
    continuations: Vec<Block>,
}

/// Leaves the kernel with no stack slot and no call but of procedures, and sets the module's local
/// memory size.
pub(super) fn flatten(
    module: &mut Module,
    procedures: &Procedures,
    options: &Options,
    budget: &mut Budget,
) -> Result<(), Error> {
    let (mut order, _) = inline::call_order(module);
    order.retain(|&callee| !procedures.contains(callee));
    let callees = &order[..order.len() - 1];
    for &caller in &order {
        save_across_calls(&mut module.functions[caller], procedures, budget)?;
    }
    let mut kernel = module.functions[module.root()].clone();
    let kernel_frame = slots::lay_out(&kernel, module.local_bytes.into());
    let frames: Vec<_> = callees.iter().map(|&f| slots::lay_out(&module.functions[f], CALL_NUMBER_BYTES)).collect();
    let align = frames.iter().map(|frame| frame.align).fold(CALL_NUMBER_BYTES, u64::max);
    // The stack grows down from the end, and holds at least one frame of each function.
    let frames_bytes: u64 = frames.iter().map(|frame| frame.end.next_multiple_of(align)).sum();
    let room = u64::from(options.max_local_bytes).saturating_sub(kernel_frame.end);
    let stack_bytes = if callees.is_empty() { 0 } else { frames_bytes.max(room.min(options.stack_bytes.into())) };
    let stack_top = (kernel_frame.end + stack_bytes).next_multiple_of(align);
    module.local_bytes = options.local_bytes(stack_top)?;
    slots::place(&mut kernel, &kernel_frame);

    let stack_pointer = kernel.variables.push(Type::B32);
    let top = kernel.constant(Type::B32, stack_top);
    let start = kernel.add_value(Op::Set(stack_pointer, top), Type::Void, 0);
    let entry = kernel.entry();
    kernel.blocks[entry].body.insert(0, start);
    let mut flattener = Flattener { kernel, stack_pointer, stack_bottom: kernel_frame.end };
    let mut subroutines = SecondaryMap::<Callee, Option<Subroutine>>::new();
    for (&callee, frame) in callees.iter().zip(&frames) {
        subroutines[callee] = Some(flattener.append(&module.functions[callee], frame, align));
    }
    for block in flattener.kernel.blocks.keys() {
        if let Some(&last) = flattener.kernel.blocks[block].body.last()
            && let Op::Call(callee, arguments) = flattener.kernel.op(last).clone()
            && let Some(subroutine) = &mut subroutines[callee]
        {
            flattener.call(block, subroutine, arguments);
        }
    }
    subroutines.values().flatten().for_each(|subroutine| flattener.return_from(subroutine));
    let root = module.root();
    module.functions[root] = flattener.kernel;
    Ok(())
}

/// Makes each call end its block, with no value outliving it except in a stack slot.
fn save_across_calls(function: &mut Function, procedures: &Procedures, budget: &mut Budget) -> Result<(), Error> {
    let is_jump = |op: &Op| matches!(*op, Op::Call(callee, _) if !procedures.contains(callee));
    let mut calls = SecondaryMap::<Block, Option<Block>>::new();
    for block in function.blocks.keys() {
        for index in (0..function.blocks[block].body.len()).rev() {
            if is_jump(function.op(function.blocks[block].body[index])) {
                function.split_block(block, index + 1);
            }
        }
    }
    for (block, data) in &function.blocks {
        if data.body.last().is_some_and(|&last| is_jump(function.op(last))) {
            function.successors(block).for_each(|continuation| calls[continuation] = Some(block));
        }
    }
    if calls.is_empty() {
        return Ok(());
    }

    let live = liveness::live_in(function, &Cfg::new(function), |block| calls[block].is_some(), budget)?;
    budget.units(live.values().map(Vec::len).sum::<usize>().saturating_mul(SAVE_UNITS))?;
    let homes = liveness::homes(function);
    let mut saved = SecondaryMap::<Value, Option<(Variable, Slot)>>::new();
    for &value in live.values().flatten() {
        let ty = function.ty(value);
        let slot = SlotData { bytes: ty.bytes(), align: ty.bytes() };
        saved[value].get_or_insert_with(|| (function.variables.push(ty), function.slots.push(slot)));
    }
    for block in function.blocks.keys() {
        read_from_variables(function, block, |value| Some(saved[value].filter(|_| homes[value] != Some(block))?.0));
    }
    for block in function.blocks.keys() {
        let mut body = core::mem::take(&mut function.blocks[block].body);
        let call = body.pop_if(|last| is_jump(function.op(*last)));
        let mut builder = Builder::new(function, block);
        for (variable, slot) in live[block].iter().filter_map(|&value| saved[value]) {
            let ty = builder.function.variables[variable];
            let address = builder.push(Op::SlotAddress(slot), Type::B32);
            let loaded = builder.load(Access::weak(Space::Local, address, 0), ty.max(Type::B8));
            let loaded = builder.resize(loaded, ty, false);
            builder.set(variable, loaded);
        }
        builder.function.blocks[block].body.extend(&body);
        for value in builder.function.blocks[block].params.clone().into_iter().chain(body) {
            saved[value].inspect(|&(variable, _)| builder.set(variable, value));
        }
        let continuation = builder.function.successors(block).next().filter(|_| call.is_some());
        for (variable, slot) in continuation.iter().flat_map(|&next| &live[next]).filter_map(|&value| saved[value]) {
            let value = builder.get(variable);
            let value = builder.resize(value, builder.ty(value).max(Type::B8), false);
            let address = builder.push(Op::SlotAddress(slot), Type::B32);
            builder.store(Access::weak(Space::Local, address, 0), value);
        }
        function.blocks[block].body.extend(call);
    }
    promote(function, budget)
}

struct Flattener {
    kernel: Function,
    /// The start of the running function's frame.
    stack_pointer: Variable,
    stack_bottom: u64,
}

impl Flattener {
    fn append(&mut self, function: &Function, frame: &slots::Frame, align: u64) -> Subroutine {
        let blocks: Vec<Block> = function.blocks.keys().collect();
        let entry = Copier::whole(function).blocks(&mut self.kernel, &blocks);
        let exit = self.kernel.add_block();
        for block in (entry.index()..exit.index()).map(Block::new) {
            let mut builder = Builder::new(&mut self.kernel, block);
            for value in core::mem::take(&mut builder.function.blocks[block].body) {
                if let Op::SlotAddress(slot) = *builder.function.op(value) {
                    let (base, offset) =
                        (builder.get(self.stack_pointer), builder.constant(Type::B32, frame.offsets[slot]));
                    builder.function.values[value].op = Op::Binary(Binary::Add, base, offset);
                }
                builder.function.blocks[block].body.push(value);
            }
            if self.kernel.blocks[block].end == Terminator::Return {
                self.kernel.blocks[block].end = Terminator::Jump(exit.into());
            }
        }
        Subroutine { entry, exit, frame_bytes: frame.end.next_multiple_of(align), continuations: Vec::new() }
    }

    /// Replaces the call that ends a block.
    fn call(&mut self, block: Block, subroutine: &mut Subroutine, arguments: Vec<Value>) {
        let number = subroutine.continuations.len() as u64;
        subroutine.continuations.extend(self.kernel.successors(block));
        let line = self.kernel.blocks[block].body.pop().map_or(0, |call| self.kernel.values[call].line);
        let (overflow, push) = (self.kernel.add_block(), self.kernel.add_block());
        let mut builder = Builder { function: &mut self.kernel, block, line };
        let top = builder.get(self.stack_pointer);
        let full = builder.compare_constant(Compare::ULt, top, self.stack_bottom + subroutine.frame_bytes);
        builder.branch(full, overflow, push);
        builder.block = overflow;
        builder.end(Terminator::Trap(Trap::StackOverflow));
        builder.block = push;
        let frame = builder.binary_constant(Binary::Sub, top, subroutine.frame_bytes);
        let number = builder.constant(Type::B32, number);
        builder.store(Access::weak(Space::Local, frame, 0), number);
        builder.set(self.stack_pointer, frame);
        builder.end(Terminator::Jump(Edge { target: subroutine.entry, arguments }));
    }

    fn return_from(&mut self, subroutine: &Subroutine) {
        let mut builder = Builder::new(&mut self.kernel, subroutine.exit);
        let frame = builder.get(self.stack_pointer);
        let number = builder.load(Access::weak(Space::Local, frame, 0), Type::B32);
        let top = builder.binary_constant(Binary::Add, frame, subroutine.frame_bytes);
        builder.set(self.stack_pointer, top);
        dispatch(&mut builder, number, 0, &subroutine.continuations);
    }
}

/// Jumps to one of `targets`, which are numbered from `first`, by bisection.
fn dispatch(builder: &mut Builder<'_>, number: Value, first: usize, targets: &[Block]) {
    let (low, high) = targets.split_at(targets.len() / 2);
    if low.is_empty() {
        return builder.end(high.first().map_or(Terminator::Exit, |&only| Terminator::Jump(only.into())));
    }
    let is_low = builder.compare_constant(Compare::ULt, number, (first + low.len()) as u64);
    let sides = [builder.function.add_block(), builder.function.add_block()];
    builder.branch(is_low, sides[0], sides[1]);
    for (side, first, targets) in [(sides[0], first, low), (sides[1], first + low.len(), high)] {
        builder.block = side;
        dispatch(builder, number, first, targets);
    }
}
