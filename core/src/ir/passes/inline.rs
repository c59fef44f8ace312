//! Inlines calls, callees first, except where that would never end or would copy too much.

use alloc::vec;
use alloc::vec::Vec;

use cranelift_entity::{EntityRef, SecondaryMap};
use hashbrown::HashMap;

use super::{Error, Options};
use crate::ir::copy::Copier;
use crate::ir::procedure::Procedures;
use crate::ir::tile_product::TileProduct;
use crate::ir::{Block, CallLines, Callee, Edge, Function, Module, Op, Slot, Terminator};

/// A callee this small is inlined however often it is called.
const ALWAYS_INLINED: usize = 64;
/// The most instructions that the further copies of larger callees may add, in all.
const MAX_GROWTH: usize = 60_000;
/// The most that the further copies of one callee may add, if it can be a procedure instead.
const MAX_PROCEDURE_GROWTH: usize = 256;
/// What a call that becomes a jump counts as: each adds a resume point and a case to its callee's return.
const CALL_SIZE: usize = ALWAYS_INLINED;

/// The functions that a function calls, once for each call.
pub fn callees(function: &Function) -> impl Iterator<Item = Callee> + '_ {
    function.instructions().filter_map(|value| match function.op(value) {
        Op::Call(callee, _) => Some(*callee),
        _ => None,
    })
}

/// The functions that the kernel reaches, callees before callers, and a set of them that every
/// recursion passes through.
pub fn call_order(module: &Module) -> (Vec<Callee>, SecondaryMap<Callee, bool>) {
    let (mut order, mut recursive) = (Vec::new(), SecondaryMap::new());
    let (mut seen, mut finished) = (SecondaryMap::<Callee, bool>::new(), SecondaryMap::<Callee, bool>::new());
    let mut stack = vec![(module.root(), callees(&module.functions[module.root()]))];
    seen[module.root()] = true;
    while let Some((caller, calls)) = stack.last_mut() {
        match calls.next() {
            Some(callee) if core::mem::replace(&mut seen[callee], true) => recursive[callee] |= !finished[callee],
            Some(callee) => stack.push((callee, callees(&module.functions[callee]))),
            None => {
                finished[*caller] = true;
                order.push(*caller);
                stack.pop();
            }
        }
    }
    (order, recursive)
}

/// Inlines what it can, and returns the other callees that are to be procedures. `clean` must leave
/// a function without variables; it runs on each function after its calls are inlined.
pub fn inline_calls(
    module: &mut Module,
    options: &Options,
    mut clean: impl FnMut(&mut Function) -> Result<(), Error>,
) -> Result<(Procedures, CallLines), Error> {
    let (root, (order, recursive)) = (module.root(), call_order(module));
    let mut call_counts = SecondaryMap::<Callee, usize>::new();
    for callee in order.iter().flat_map(|&caller| callees(&module.functions[caller])) {
        call_counts[callee] += 1;
    }
    let (mut inlinable, mut procedures) = (HashMap::new(), Procedures::default());
    let (mut instructions, mut growth_left) = (0, MAX_GROWTH);
    let mut call_lines = CallLines::default();
    for caller in order {
        let function = &mut module.functions[caller];
        let mut grown = instructions + function.size();
        let mut inliner =
            Inliner { function, slots: HashMap::new(), call_lines: options.checked.then_some(&mut call_lines) };
        for block in inliner.function.blocks.keys() {
            // From the end, so that splitting the block moves each instruction once.
            for index in (0..inliner.function.blocks[block].body.len()).rev() {
                if let Op::Call(callee, _) = *inliner.function.op(inliner.function.blocks[block].body[index])
                    && let Some((body, size)) = inlinable.get(&callee)
                {
                    grown += size;
                    inliner.inline(block, index, callee, body);
                }
                if grown > options.max_instructions {
                    return Err(Error::TooLarge(options.max_instructions));
                }
            }
        }
        clean(function)?;
        let size = function.values.len() + CALL_SIZE * callees(function).filter(|&f| !procedures.contains(f)).count();
        let further_copies = if size <= ALWAYS_INLINED { 0 } else { call_counts[caller].saturating_sub(1) };
        let growth = size.saturating_mul(further_copies);
        let may_be_procedure = options.procedures && caller != root;
        let should_stay = growth > MAX_PROCEDURE_GROWTH || options.tile_products && TileProduct::of(function).is_some();
        let is_procedure = may_be_procedure && should_stay && procedures.admit(caller, function);
        if call_counts[caller] > 0 && !is_procedure && !recursive[caller] && growth <= growth_left {
            growth_left -= growth;
            let size = function.size();
            inlinable.insert(caller, (core::mem::replace(function, Function::new("")), size));
        } else {
            instructions += size;
        }
    }
    Ok((procedures, call_lines))
}

struct Inliner<'f> {
    function: &'f mut Function,
    /// Copies of one callee never run at once, so they share their stack slots. Unused ones are left behind, or
    /// they could double with each level of calls.
    slots: HashMap<(Callee, Slot), Slot>,
    call_lines: Option<&'f mut CallLines>,
}

impl Inliner<'_> {
    fn inline(&mut self, block: Block, index: usize, callee: Callee, body: &Function) {
        let function = &mut *self.function;
        let continuation = function.split_block(block, index + 1);
        let call = function.blocks[block].body.remove(index);
        let mut arguments = Vec::new();
        function.op(call).for_each_operand(|argument| arguments.push(argument));

        let blocks: Vec<Block> = body.blocks.keys().collect();
        let (first_copy, call_line) = (function.values.len(), function.values[call].line);
        let target = Copier::whole(body).blocks(function, &blocks);
        for copy in function.values.values_mut().skip(first_copy) {
            if let Op::SlotAddress(slot) = &mut copy.op {
                *slot = *self.slots.entry((callee, *slot)).or_insert_with(|| function.slots.push(body.slots[*slot]));
            }
        }
        if let Some(call_lines) = &mut self.call_lines {
            let instructions = function.values.values_mut().skip(first_copy).map(|value| &mut value.line);
            let ends = function.blocks.values_mut().skip(target.index()).map(|block| &mut block.end_line);
            instructions.chain(ends).for_each(|line| *line = call_lines.number(*line, call_line));
        }
        for copy in function.blocks.values_mut().skip(target.index()).filter(|copy| copy.end == Terminator::Return) {
            copy.end = Terminator::Jump(continuation.into());
        }
        function.blocks[block].end = Terminator::Jump(Edge { target, arguments });
    }
}
