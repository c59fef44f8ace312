//! A kernel or a procedure: its head, its control flow, and which part writes each instruction.

use cranelift_entity::SecondaryMap;
use cutover_core::ir::cfg::Cfg;
use cutover_core::ir::{Block, Callee, Edge, Function, Kernel, Op, Terminator, Value};
use cutover_llvm::text::{Cell, Label, Module, Odds, Ty, Val, Writer, list, quoted};

use super::Dispatch;
use super::memory::{CONSTANT, PRIVATE};
use crate::Chip;

/// The most that any access needs. The argument and a thread's local memory both have it.
const ALIGNMENT: u32 = 16;

/// In a function where fewer values meet in each block, LLVM may merge blocks as it likes.
const WIDE_JOIN: usize = 16;

/// A function that is being written.
pub(super) struct Body<'a> {
    pub w: Writer,
    pub chip: Chip,
    pub kernel: &'a Kernel,
    pub function: &'a Function,
    /// Points to the kernel's argument.
    pub argument: Val,
    /// Points to the thread's local memory.
    pub local: Val,
    has_wide_join: bool,
    values: SecondaryMap<Value, Option<Val>>,
    /// Edges set a block's parameters here, and LLVM makes the phi nodes.
    cells: SecondaryMap<Value, Option<Cell>>,
    labels: SecondaryMap<Block, Option<Label>>,
}

impl<'a> Body<'a> {
    pub fn write_kernel(module: &mut Module, chip: Chip, kernel: &'a Kernel) {
        let mut w = Writer::with_stack_in(PRIVATE);
        let bytes = Dispatch::argument_bytes(kernel.param_bytes());
        let argument = w.param_with(Ty::pointer_into(CONSTANT), &format!(" byref([{bytes} x i8]) align {ALIGNMENT}"));
        let local = w.reserve(format_args!("[{} x i8], align {ALIGNMENT}", kernel.local_bytes()));
        let body = Self::new(w, chip, kernel, kernel.function(), argument, local);
        body.write(module, "protected amdgpu_kernel void", kernel.name(), "");
    }

    /// It takes the two pointers, and then its own parameters.
    pub fn write_procedure(
        module: &mut Module,
        chip: Chip,
        kernel: &'a Kernel,
        callee: Callee,
        function: &'a Function,
    ) {
        let mut w = Writer::with_stack_in(PRIVATE);
        let [argument, local] = [CONSTANT, PRIVATE].map(|space| w.param(Ty::pointer_into(space)));
        let mut body = Self::new(w, chip, kernel, function, argument, local);
        for &param in &function.blocks[function.entry()].params {
            body.values[param] = Some(body.w.param(function.ty(param).into()));
        }
        // Core has inlined all that is worth it.
        body.write(module, "internal void", &procedure_symbol(kernel, callee), "noinline");
    }

    fn new(w: Writer, chip: Chip, kernel: &'a Kernel, function: &'a Function, argument: Val, local: Val) -> Self {
        let (values, cells, labels) = Default::default();
        let has_wide_join = function.blocks.values().any(|block| block.params.len() >= WIDE_JOIN);
        Self { w, chip, kernel, function, argument, local, has_wide_join, values, cells, labels }
    }

    fn write(mut self, module: &mut Module, head: &str, symbol: &str, own_attributes: &str) {
        let function = self.function;
        let first_line =
            function.instructions().map(|value| function.values[value].line).filter(|&line| line != 0).min();
        let scope = module.scope(&function.name, first_line.unwrap_or(0));
        // In this order a value is written before its uses.
        for &block in Cfg::new(function).order() {
            let data = &function.blocks[block];
            if block != function.entry() {
                self.start(block);
            }
            for &value in &data.body {
                self.w.at_line(function.values[value].line, scope);
                self.values[value] = self.instruction(value);
            }
            if self.is_inner_join(block) {
                self.w.line(format_args!(r#"call void asm sideeffect "", ""()"#));
            }
            self.w.at_line(data.end_line, scope);
            self.end(&data.end);
        }
        // An access to null must fault, and LLVM would otherwise remove it with the code around it. The float atomics
        // that LLVM 19 calls unsafe are written only where they are right.
        let attributes = format!(
            r#"{own_attributes} convergent norecurse nounwind null_pointer_is_valid "no-builtins" "target-cpu"="{}" "uniform-work-group-size"="true" "amdgpu-flat-work-group-size"="1,{}" "amdgpu-unsafe-fp-atomics"="true""#,
            self.chip,
            self.kernel.max_threads(),
        );
        module.define(self.w, head, symbol, &attributes, scope);
    }

    /// Whether a block only joins some paths on the way to others. LLVM would merge such joins unless something stands
    /// in them, and then carry all of the values through each branch, at a cost in the square of that number.
    fn is_inner_join(&self, block: Block) -> bool {
        let data = &self.function.blocks[block];
        matches!(data.end, Terminator::Jump(_)) && data.body.is_empty() && !data.params.is_empty() && self.has_wide_join
    }

    pub fn value(&self, value: Value) -> Val {
        let constant = self.function.as_constant(value).map(|bits| Ty::from(self.function.ty(value)).constant(bits));
        constant.or(self.values[value]).expect("a value is defined before it is used")
    }

    fn instruction(&mut self, value: Value) -> Option<Val> {
        let (op, ty) = (self.function.op(value), self.function.ty(value));
        let mut operands = Vec::new();
        op.for_each_operand(|operand| operands.push(self.value(operand)));
        match (op, &operands[..]) {
            (&Op::Special(special), _) => return Some(self.special(special)),
            (&Op::Native(kind, _), _) => return Some(self.native(kind, &operands)),
            (&Op::Load(access), _) => return Some(self.load(access, ty.into())),
            (&Op::Atomic(kind, access, _), &[_, operand]) => return Some(self.atomic(kind, access, operand)),
            (&Op::CompareSwap { access, .. }, &[_, expected, new]) => {
                return Some(self.compare_and_swap(access, expected, new));
            }
            (Op::Clock, _) => return Some(self.clock()),
            (Op::Shuffle { .. }, &[_, value, lane]) => return Some(self.shuffle(value, lane)),
            (Op::Ballot { .. }, &[members, predicate]) => {
                let votes = self.ballot(predicate);
                return Some(self.w.op("and", votes, members));
            }
            (Op::ActiveLanes, _) => return Some(self.ballot(Ty::I1.constant(1))),
            (&Op::Store(access, _), &[_, stored]) => self.store(access, stored),
            (&Op::Fence(order, scope), _) => self.fence(order, scope),
            (Op::Barrier, _) => self.barrier(),
            (Op::WarpBarrier { .. }, _) => self.warp_barrier(),
            (&Op::Call(callee, _), _) => {
                let symbol = procedure_symbol(self.kernel, callee);
                let arguments = [&[self.argument, self.local], &operands[..]].concat();
                self.w.line(format_args!("call void @{}({})", quoted(&symbol), list(&arguments)));
            }
            _ => return Some(self.arithmetic(op, ty, &operands)),
        }
        None
    }

    fn label(&mut self, block: Block) -> Label {
        *self.labels[block].get_or_insert_with(|| self.w.label())
    }

    fn cell(&mut self, param: Value) -> Cell {
        *self.cells[param].get_or_insert_with(|| self.w.cell(self.function.ty(param).into()))
    }

    fn start(&mut self, block: Block) {
        let label = self.label(block);
        self.w.start(label);
        for &param in &self.function.blocks[block].params {
            let cell = self.cell(param);
            self.values[param] = Some(self.w.get(cell));
        }
    }

    fn end(&mut self, end: &Terminator) {
        match end {
            Terminator::Jump(edge) => self.jump(edge),
            Terminator::Branch(condition, [taken, other]) => {
                let otherwise = self.w.start_if(self.value(*condition), Odds::Unknown);
                self.jump(taken);
                self.w.start(otherwise);
                self.jump(other);
            }
            Terminator::Return | Terminator::Exit => self.w.line(format_args!("ret void")),
            Terminator::Trap(_) | Terminator::Yield(_) => unreachable!("a program has no {end:?}"),
        }
    }

    fn jump(&mut self, edge: &Edge) {
        for (&param, &argument) in self.function.blocks[edge.target].params.iter().zip(&edge.arguments) {
            let cell = self.cell(param);
            self.w.set(cell, self.value(argument));
        }
        let label = self.label(edge.target);
        self.w.jump(label);
    }
}

/// No PTX name has a dot.
fn procedure_symbol(kernel: &Kernel, callee: Callee) -> String {
    format!("procedure.{}.{}", callee.as_u32(), kernel.name())
}
