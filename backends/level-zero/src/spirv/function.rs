//! Translates the functions of a kernel, an instruction at a time.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use cutover_core::ir::cfg::Cfg;
use cutover_core::ir::loops::Loops;
use cutover_core::ir::{
    self, Access, Binary, Block, Callee, Edge, Kernel, Order, Space, Special, Terminator, Value, WARP_LANES,
};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, ExecutionMode, ExecutionModel, Op, Scope, Word};

use super::addresses::{Addresses, Part};
use super::code::{Code, Phi};
use super::memory::{Place, scope_of};
use super::module::{Data, Module, Ty, Val};
use super::thread::{Thread, param_offset};

/// Adds a kernel and its procedures to a module.
pub fn add_kernel(module: &mut Module, kernel: &Kernel) {
    let procedures: HashMap<Callee, Word> =
        kernel.procedures().map(|(callee, _)| (callee, module.builder.id())).collect();

    let id = module.builder.id();
    module.builder.entry_point(ExecutionModel::Kernel, id, kernel.name(), []);
    module.builder.execution_mode(id, ExecutionMode::ContractionOff, []);
    module.builder.execution_mode(id, ExecutionMode::SubgroupSize, [WARP_LANES as u32]);
    module.require(Capability::SubgroupDispatch);
    let (mut code, arguments) = Code::new(module, id, &Thread::argument_types(kernel));
    let thread = Thread::start(&mut code, kernel, &arguments);
    let inherited = thread.inheritance().map(|value| value.ty);
    Translator::new(code, thread, kernel.function(), &procedures).translate(&[]);

    for (callee, function) in kernel.procedures() {
        let own = function.blocks[function.entry()].params.iter().map(|&param| function.ty(param).into());
        let types: Vec<Ty> = inherited.into_iter().chain(own).collect();
        let (code, arguments) = Code::new(module, procedures[&callee], &types);
        let (&inheritance, own) = arguments.split_first_chunk().expect("the inheritance comes first");
        Translator::new(code, Thread::inherit(inheritance), function, &procedures).translate(own);
    }
}

struct Translator<'a> {
    code: Code<'a>,
    thread: Thread,
    function: &'a ir::Function,
    procedures: &'a HashMap<Callee, Word>,
    order: Vec<Block>,
    addresses: Addresses<'a>,
    labels: SecondaryMap<Block, Word>,
    values: SecondaryMap<Value, Option<Val>>,
    /// What is left of values without their known [`Part`].
    rests: HashMap<Value, Val>,
    phis: HashMap<Value, Phi>,
    /// Each block parameter's value on each edge, with the label that the edge leaves.
    incoming: Vec<(Value, Word, Val)>,
}

impl<'a> Translator<'a> {
    fn new(code: Code<'a>, thread: Thread, function: &'a ir::Function, procedures: &'a HashMap<Callee, Word>) -> Self {
        let order = Loops::new(&Cfg::new(function)).order().to_vec();
        let addresses = Addresses::new(function, &order);
        let (labels, values, rests, phis, incoming) = Default::default();
        Self { code, thread, function, procedures, order, addresses, labels, values, rests, phis, incoming }
    }

    fn translate(mut self, arguments: &[Val]) {
        let (function, order) = (self.function, std::mem::take(&mut self.order));
        order.iter().for_each(|&block| self.labels[block] = self.code.new_id());
        for (&param, &argument) in function.blocks[function.entry()].params.iter().zip(arguments) {
            self.values[param] = Some(argument);
            self.note_rest(param);
        }
        for block in order {
            let data = &function.blocks[block];
            if block != function.entry() {
                self.code.begin(self.labels[block]);
                self.block_params(&data.params);
            }
            for &value in &data.body {
                self.code.line = function.values[value].line;
                self.values[value] = self.instruction(value);
                self.note_rest(value);
            }
            self.code.line = data.end_line;
            self.terminator(&data.end);
        }
        for (param, from, value) in self.incoming {
            self.code.feed(self.phis[&param], from, value);
        }
        self.code.finish();
    }

    /// A value as its instruction gave it, which may be a float.
    fn get(&mut self, value: Value) -> Val {
        match self.function.as_constant(value) {
            Some(bits) => self.code.constant(self.function.ty(value).into(), bits),
            None => self.values[value].expect("a definition comes before its uses"),
        }
    }

    fn bits(&mut self, value: Value) -> Val {
        let value = self.get(value);
        self.code.as_bits(value)
    }

    /// The base of an address, unless that is the value itself.
    fn inherited_base(&self, value: Value) -> Option<Value> {
        match self.addresses.part(value) {
            Some(Part::Base(base)) if base != value => Some(base),
            _ => None,
        }
    }

    /// The phi of an address with a base holds only the rest.
    fn block_params(&mut self, params: &[Value]) {
        self.phis.extend(params.iter().map(|&param| (param, self.code.phi(self.function.ty(param).into()))));
        for &param in params {
            let phi = self.phis[&param].value;
            if let Some(base) = self.inherited_base(param) {
                let base = self.bits(base);
                self.values[param] = Some(self.code.op(Op::IAdd, base, phi));
                self.rests.insert(param, phi);
            } else {
                self.values[param] = Some(phi);
                self.note_rest(param);
            }
        }
    }

    fn rest(&mut self, value: Value) -> Val {
        self.rests.get(&value).copied().unwrap_or_else(|| self.bits(value))
    }

    /// Computes a value's rest. The consumer's optimiser removes whichever of the two goes unused.
    fn note_rest(&mut self, value: Value) {
        let rest = match (self.addresses.part(value), self.function.op(value)) {
            (None, _) => return,
            (Some(Part::Base(base)), &ir::Op::Binary(_, a, b)) if base != value => {
                let [address, step] = self.addresses.terms(a, b);
                let (rest, step) = (self.rest(address), self.bits(step));
                self.code.op(Op::IAdd, rest, step)
            }
            (Some(Part::Stride(_)), &ir::Op::Binary(kind, a, b)) => {
                let (a, b) = (self.rest(a), self.rest(b));
                self.code.binary(kind, a, b)
            }
            // It is a base, or `tid.x`.
            _ => self.code.constant(self.function.ty(value).into(), 0),
        };
        self.rests.insert(value, rest);
    }

    fn terminator(&mut self, end: &Terminator) {
        match end {
            Terminator::Jump(edge) => self.jump(edge),
            // A phi cannot tell two edges from one block apart.
            Terminator::Branch(condition, [first, second]) if first.target == second.target => {
                let (condition, targets) = (self.get(*condition), [self.pass_arguments(first), self.code.new_id()]);
                self.code.branch(condition, targets);
                self.code.begin(targets[1]);
                self.jump(second);
            }
            Terminator::Branch(condition, edges) => {
                let (condition, targets) =
                    (self.get(*condition), edges.each_ref().map(|edge| self.pass_arguments(edge)));
                self.code.branch(condition, targets);
            }
            Terminator::Return | Terminator::Exit => self.code.effect(Op::Return, [] as [Operand; 0]),
            Terminator::Trap(_) | Terminator::Yield(_) => unreachable!("a `simt::Program` has no {end:?}"),
        }
    }

    fn jump(&mut self, edge: &Edge) {
        let target = self.pass_arguments(edge);
        self.code.jump(target);
    }

    /// Gives the label of the edge's target.
    fn pass_arguments(&mut self, edge: &Edge) -> Word {
        for (&param, &argument) in self.function.blocks[edge.target].params.iter().zip(&edge.arguments) {
            let argument = if self.inherited_base(param).is_some() { self.rest(argument) } else { self.bits(argument) };
            self.incoming.push((param, self.code.label(), argument));
        }
        self.labels[edge.target]
    }

    /// Gives the result, if there is one.
    fn instruction(&mut self, value: Value) -> Option<Val> {
        let (op, ty) = (self.function.op(value), self.function.ty(value).into());
        Some(match *op {
            ir::Op::Special(special) => self.thread.special(&mut self.code, special),
            ir::Op::Clock => self.thread.clock(&mut self.code),
            ir::Op::Load(access) => self.load(access, ty),
            ir::Op::Atomic(kind, access, operand) => {
                let (place, operand) = (self.place(access, ty), self.bits(operand));
                self.code.ordered(place, |code| code.atomic(kind, place, operand))
            }
            ir::Op::CompareSwap { access, expected, new } => {
                let (place, expected, new) = (self.place(access, ty), self.bits(expected), self.bits(new));
                self.code.ordered(place, |code| code.compare_swap(place, expected, new))
            }
            ir::Op::Shuffle { value, lane, .. } => {
                let (value, lane) = (self.get(value), self.bits(lane));
                let lane = self.code.op_constant(Op::BitwiseAnd, lane, WARP_LANES as u64 - 1);
                self.code.module.require(Capability::SubgroupShuffleINTEL);
                self.code.op(Op::SubgroupShuffleINTEL, value, lane)
            }
            ir::Op::Ballot { members, predicate } => {
                let (members, predicate) = (self.get(members), self.get(predicate));
                let votes = self.ballot(predicate);
                self.code.binary(Binary::And, votes, members)
            }
            ir::Op::ActiveLanes => {
                let always = self.code.constant(Ty::BOOL, 1);
                self.ballot(always)
            }
            _ if ty == Ty::VOID => {
                self.effect(op);
                return None;
            }
            _ => {
                let mut operands = Vec::new();
                op.for_each_operand(|operand| operands.push(self.get(operand)));
                self.code.arithmetic(op, ty, &operands).unwrap_or_else(|| unreachable!("backends never see {op:?}"))
            }
        })
    }

    fn effect(&mut self, op: &ir::Op) {
        match *op {
            ir::Op::Store(access, value) => {
                let value = self.bits(value);
                let place = self.place(access, value.ty);
                self.code.ordered(place, |code| code.store(place, value));
            }
            ir::Op::Fence(order, scope) => self.code.fence(order, scope_of(scope)),
            ir::Op::WarpBarrier { .. } => self.code.fence(Order::AcquireRelease, Scope::Subgroup),
            ir::Op::Barrier => {
                let (block, semantics) =
                    (self.code.scope(Scope::Workgroup), self.code.semantics(Order::AcquireRelease));
                self.code.effect(Op::ControlBarrier, [block, block, semantics]);
            }
            ir::Op::Call(callee, ref arguments) => {
                let mut operands = vec![Operand::IdRef(self.procedures[&callee])];
                operands.extend(self.thread.inheritance().map(Operand::from));
                operands.extend(arguments.iter().map(|&argument| Operand::from(self.bits(argument))));
                self.code.value(Op::FunctionCall, Ty::VOID, operands);
            }
            _ => unreachable!("backends never see {op:?}"),
        }
    }

    fn ballot(&mut self, predicate: Val) -> Val {
        self.code.module.require(Capability::GroupNonUniformBallot);
        let operands = [self.code.scope(Scope::Subgroup), predicate];
        let words = self.code.value(Op::GroupNonUniformBallot, Ty::of(Data::Vector { bits: 32, lanes: 4 }), operands);
        self.code.extract(words, 0)
    }

    fn load(&mut self, access: Access, ty: Ty) -> Val {
        let offset = param_offset(self.function, &access);
        offset.and_then(|offset| self.thread.param(&mut self.code, offset, ty)).unwrap_or_else(|| {
            let place = self.place(access, ty);
            self.code.ordered(place, |code| code.load(place))
        })
    }

    fn place(&mut self, access: Access, ty: Ty) -> Place {
        let pointer =
            if access.space == Space::Global { self.in_device(access, ty) } else { self.in_space(access, ty) };
        Place::new(pointer, access.order, access.scope)
    }

    /// The part that may vary is one last step, since a vectoriser follows neither a cast of a sum nor a chain of steps.
    fn in_device(&mut self, Access { address, offset, .. }: Access, ty: Ty) -> Val {
        let inherited = self.inherited_base(address);
        let base = self.bits(inherited.unwrap_or(address));
        let (start, offset) = (self.code.global(base), self.code.constant(Ty::I32, offset as u64));
        let mut pointer = self.code.advance(start, offset);
        if inherited.is_some() {
            pointer = self.code.advance(pointer, self.rests[&address]);
        }
        self.code.retype(pointer, ty)
    }

    /// Where threads reach consecutive elements, the last step says so.
    fn in_space(&mut self, Access { space, address, offset, .. }: Access, ty: Ty) -> Val {
        let is_in_a_row = space == Space::Shared && self.addresses.part(address) == Some(Part::Stride(ty.bits() / 8));
        let address = if is_in_a_row { self.rest(address) } else { self.bits(address) };
        let mut steps = vec![address, self.code.constant(Ty::I32, offset as u64)];
        // The IR's sum wraps, and a pointer's does not. Only so large an offset can tell.
        if offset.unsigned_abs() >= 1 << 30 {
            steps = vec![self.code.op(Op::IAdd, steps[0], steps[1])];
        }
        let pointer = steps.into_iter().fold(self.thread.start_of(space), |from, step| self.code.advance(from, step));
        let pointer = self.code.retype(pointer, ty);
        if !is_in_a_row {
            return pointer;
        }
        let column = self.thread.special(&mut self.code, Special::ThreadX);
        self.code.advance(pointer, column)
    }
}
