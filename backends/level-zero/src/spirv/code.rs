//! Appends typed instructions and blocks to one SPIR-V function.

use rspirv::dr::{self, Operand};
use rspirv::spirv::{BuiltIn, FunctionControl, Op, OpenclStd100Op, StorageClass, Word};

use super::module::{Data, Module, Ty, Val};

/// A cursor at the end of a function.
pub struct Code<'m> {
    pub module: &'m mut Module,
    function: dr::Function,
    /// The line that instructions are given, or 0.
    pub line: u32,
    /// The line that is in force in the last block.
    stated_line: u32,
}

/// A phi instruction, which learns its sources later.
#[derive(Clone, Copy)]
pub struct Phi {
    pub value: Val,
    block: usize,
    index: usize,
}

impl<'m> Code<'m> {
    /// Starts a function with no result at its first block, and gives its parameters.
    pub fn new(module: &'m mut Module, id: Word, parameters: &[Ty]) -> (Self, Vec<Val>) {
        let void = module.ty(Ty::VOID);
        let types: Vec<Word> = parameters.iter().map(|&ty| module.ty(ty)).collect();
        let signature = Operand::IdRef(module.builder.type_function(void, types.clone()));
        let mut function = dr::Function::new();
        let operands = vec![FunctionControl::NONE.into(), signature];
        function.def = Some(dr::Instruction::new(Op::Function, Some(void), Some(id), operands));
        let values: Vec<Val> = parameters.iter().map(|&ty| Val::new(module.builder.id(), ty)).collect();
        let declare =
            |(value, ty): (&Val, Word)| dr::Instruction::new(Op::FunctionParameter, Some(ty), Some(value.id), vec![]);
        function.parameters = values.iter().zip(types).map(declare).collect();

        let mut code = Self { module, function, line: 0, stated_line: 0 };
        let first = code.new_id();
        code.begin(first);
        (code, values)
    }

    /// Adds the function to its module.
    pub fn finish(mut self) {
        self.function.end = Some(dr::Instruction::new(Op::FunctionEnd, None, None, vec![]));
        self.module.builder.module_mut().functions.push(self.function);
    }

    pub fn new_id(&mut self) -> Word {
        self.module.builder.id()
    }

    /// Starts a block. The last one must have ended.
    pub fn begin(&mut self, label: Word) {
        let label = Some(dr::Instruction::new(Op::Label, None, Some(label), vec![]));
        self.function.blocks.push(dr::Block { label, instructions: Vec::new() });
        self.stated_line = 0;
    }

    fn instructions(&mut self) -> &mut Vec<dr::Instruction> {
        &mut self.function.blocks.last_mut().expect("a function starts with a block").instructions
    }

    fn push(&mut self, op: Op, result: Option<Val>, operands: Vec<Operand>) {
        if self.line != self.stated_line {
            self.stated_line = self.line;
            let (op, place) = match self.line {
                0 => (Op::NoLine, vec![]),
                line => (Op::Line, vec![Operand::IdRef(self.module.source), line.into(), 0u32.into()]),
            };
            self.instructions().push(dr::Instruction::new(op, None, None, place));
        }
        let ty = result.map(|result| self.module.ty(result.ty));
        self.instructions().push(dr::Instruction::new(op, ty, result.map(|result| result.id), operands));
    }

    /// Appends an instruction that has no result.
    pub fn effect(&mut self, op: Op, operands: impl IntoIterator<Item: Into<Operand>>) {
        self.push(op, None, operands.into_iter().map(Into::into).collect());
    }

    /// Appends an instruction that has one.
    pub fn value(&mut self, op: Op, ty: Ty, operands: impl IntoIterator<Item: Into<Operand>>) -> Val {
        let result = Val::new(self.new_id(), ty);
        self.push(op, Some(result), operands.into_iter().map(Into::into).collect());
        result
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Val {
        self.module.constant(ty, bits)
    }

    /// `a op b`, of their type.
    pub fn op(&mut self, op: Op, a: Val, b: Val) -> Val {
        self.value(op, a.ty, [a, b])
    }

    /// `a op bits`.
    pub fn op_constant(&mut self, op: Op, a: Val, bits: u64) -> Val {
        let b = self.constant(a.ty, bits);
        self.op(op, a, b)
    }

    pub fn test(&mut self, op: Op, a: Val, b: Val) -> Val {
        self.value(op, Ty::BOOL, [a, b])
    }

    pub fn test_constant(&mut self, op: Op, a: Val, bits: u64) -> Val {
        let b = self.constant(a.ty, bits);
        self.test(op, a, b)
    }

    pub fn select(&mut self, condition: Val, if_true: Val, if_false: Val) -> Val {
        self.value(Op::Select, if_true.ty, [condition, if_true, if_false])
    }

    /// `bits` if the condition holds, else `otherwise`.
    pub fn select_constant(&mut self, condition: Val, bits: u64, otherwise: Val) -> Val {
        let constant = self.constant(otherwise.ty, bits);
        self.select(condition, constant, otherwise)
    }

    /// A function of `OpenCL.std` whose result has its operands' type.
    pub fn library(&mut self, function: OpenclStd100Op, operands: &[Val]) -> Val {
        let name = [Operand::IdRef(self.module.library), Operand::LiteralExtInstInteger(function as u32)];
        self.value(Op::ExtInst, operands[0].ty, name.into_iter().chain(operands.iter().map(|&operand| operand.into())))
    }

    /// The same bits as another type.
    pub fn cast(&mut self, a: Val, ty: Ty) -> Val {
        match a.constant {
            _ if a.ty == ty => a,
            Some(bits) => self.constant(ty, bits),
            None => self.value(Op::Bitcast, ty, [a]),
        }
    }

    pub fn as_float(&mut self, a: Val) -> Val {
        self.cast(a, Ty::float(a.ty.bits()))
    }

    /// A float's bits. Anything else stays as it is.
    pub fn as_bits(&mut self, a: Val) -> Val {
        if a.ty.is_float() { self.cast(a, Ty::int(a.ty.bits())) } else { a }
    }

    /// Truncates an integer, or extends it with zeros.
    pub fn resize(&mut self, a: Val, ty: Ty) -> Val {
        if a.ty == ty { a } else { self.value(Op::UConvert, ty, [a]) }
    }

    pub fn extract(&mut self, vector: Val, index: u32) -> Val {
        let Data::Vector { bits, .. } = vector.ty.data else { unreachable!("{vector:?} is no vector") };
        self.value(Op::CompositeExtract, Ty::int(bits), [Operand::from(vector), index.into()])
    }

    pub fn built_in(&mut self, built_in: BuiltIn, data: Data) -> Val {
        let variable = self.module.input(built_in, data);
        self.value(Op::Load, Ty::of(data), [variable])
    }

    /// Memory of the thread's own. It must come before all other instructions.
    pub fn variable(&mut self, data: Data) -> Val {
        self.value(Op::Variable, Ty::of(data).pointer(StorageClass::Function), [StorageClass::Function])
    }

    /// Ends the block.
    pub fn jump(&mut self, target: Word) {
        self.effect(Op::Branch, [Operand::IdRef(target)]);
    }

    /// Ends the block.
    pub fn branch(&mut self, condition: Val, targets: [Word; 2]) {
        self.effect(Op::BranchConditional, [condition.id, targets[0], targets[1]].map(Operand::IdRef));
    }

    /// Appends a phi, which must come before the block's other instructions.
    pub fn phi(&mut self, ty: Ty) -> Phi {
        let line = std::mem::take(&mut self.line);
        let value = self.value(Op::Phi, ty, [] as [Operand; 0]);
        self.line = line;
        Phi { value, block: self.function.blocks.len() - 1, index: self.instructions().len() - 1 }
    }

    /// The label of the last block.
    pub fn label(&self) -> Word {
        self.function.blocks.last().and_then(dr::Block::label_id).expect("a function starts with a block")
    }

    /// Gives a phi its value on the edge from one block.
    pub fn feed(&mut self, phi: Phi, from: Word, value: Val) {
        self.function.blocks[phi.block].instructions[phi.index].operands.extend([value.into(), Operand::IdRef(from)]);
    }

    /// A loop whose body turns a value into the next one, and says whether it is the last. Gives that last one.
    pub fn repeat(&mut self, first: Val, body: impl FnOnce(&mut Self, Val) -> (Val, Val)) -> Val {
        let (before, header, after) = (self.label(), self.new_id(), self.new_id());
        self.jump(header);
        self.begin(header);
        let phi = self.phi(first.ty);
        let (next, is_last) = body(self, phi.value);
        self.feed(phi, before, first);
        self.feed(phi, self.label(), next);
        self.branch(is_last, [after, header]);
        self.begin(after);
        next
    }

    /// The result of `way(true)` if the condition holds, else of `way(false)`. Only that way runs.
    pub fn either(&mut self, condition: Val, mut way: impl FnMut(&mut Self, bool) -> Val) -> Val {
        let (starts, join) = ([self.new_id(), self.new_id()], self.new_id());
        self.branch(condition, starts);
        let ends = [(starts[0], true), (starts[1], false)].map(|(start, holds)| {
            self.begin(start);
            let result = way(self, holds);
            self.jump(join);
            (self.label(), result)
        });
        self.begin(join);
        let phi = self.phi(ends[0].1.ty);
        ends.into_iter().for_each(|(from, result)| self.feed(phi, from, result));
        phi.value
    }
}
