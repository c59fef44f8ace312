//! A kernel's regions, laid out as one list of steps.
//!
//! A [`Value`] in a step names a register. Constants have the first registers, for the whole
//! launch; the regions share the rest, since only one runs at a time. Blocks keep their order, so
//! the lowest step is the lowest block.

use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use cutover_core::backend::BackendError;
use cutover_core::ir::resumable::{Resumable, Wait};
use cutover_core::ir::{Block, Edge, Function, Kernel, Op, Point, Terminator, Trap, Type, Value};
use hashbrown::HashMap;

use crate::quota::{Allowance, Lease};

pub struct Program {
    pub name: String,
    pub steps: Vec<Step>,
    /// The PTX line of each step, or 0.
    pub lines: Vec<u32>,
    pub entries: PrimaryMap<Point, Entry>,
    /// The bits in the first registers.
    pub constants: Vec<u64>,
    pub register_count: usize,
    pub variable_count: usize,
    pub shared_bytes: u32,
    pub local_bytes: u32,
    /// The time of all its slices so far.
    pub run_ns: AtomicU64,
    _lease: Option<Lease>,
}

/// How a region starts.
#[derive(Clone, Copy)]
pub struct Entry {
    pub step: usize,
    pub wait: Wait,
}

pub enum Step {
    Run(Instruction),
    Jump(Jump),
    Branch(Value, [Jump; 2]),
    Yield(Point),
    Exit,
    Trap(Trap),
}

impl Step {
    fn jumps(&self) -> &[Jump] {
        match self {
            Self::Jump(jump) => core::slice::from_ref(jump),
            Self::Branch(_, jumps) => jumps,
            _ => &[],
        }
    }

    /// What it costs beyond one step.
    pub fn moves(&self) -> u64 {
        self.jumps().iter().map(|jump| jump.moves.len() as u64).sum()
    }
}

pub struct Instruction {
    pub op: Op,
    pub result: Value,
    pub ty: Type,
    /// The type of the last operand: what is compared, converted or stored.
    pub operand_type: Type,
    /// Whether anything uses its result.
    pub is_used: bool,
}

impl Instruction {
    /// The type of what it loads or stores.
    pub fn accessed_type(&self) -> Type {
        if self.ty == Type::Void { self.operand_type } else { self.ty }
    }
}

pub struct Jump {
    pub step: usize,
    /// To be done in order. They never copy a register to itself.
    pub moves: Vec<Move>,
}

pub struct Move {
    pub to: Value,
    pub from: Value,
}

impl Program {
    pub fn decode(kernel: &Kernel, allowance: &Arc<Allowance>) -> Result<Self, BackendError> {
        let code = Resumable::general_within_limit(kernel);
        let Resumable { regions, variables } = code.map_err(|error| BackendError::Compile(error.to_string()))?;
        let mut program = Self {
            name: kernel.name().into(),
            steps: Vec::new(),
            lines: Vec::new(),
            entries: PrimaryMap::new(),
            constants: Vec::new(),
            register_count: 0,
            variable_count: variables.len(),
            shared_bytes: kernel.shared_bytes(),
            local_bytes: kernel.local_bytes(),
            run_ns: AtomicU64::new(0),
            _lease: None,
        };
        let mut constants = HashMap::new();
        for function in regions.values().map(|region| &region.function) {
            for bits in function.values.keys().filter_map(|value| function.as_constant(value)) {
                constants.entry(bits).or_insert_with(|| {
                    program.constants.push(bits);
                    Value::new(program.constants.len() - 1)
                });
            }
        }
        for region in regions.values() {
            program.entries.push(Entry { step: program.steps.len(), wait: region.wait });
            Layout::new(&region.function, &constants, program.steps.len()).append_to(&mut program);
        }
        program.steps.shrink_to_fit();
        // Core keeps a table of the hidden arguments with it, which can be longer than any code.
        let bytes = program.held_bytes() as u64 + 2 * u64::from(kernel.param_bytes());
        let lease = allowance.lease(bytes).ok_or(BackendError::OutOfMemory)?;
        Ok(Self { _lease: Some(lease), ..program })
    }

    fn held_bytes(&self) -> usize {
        let moves = self.steps.iter().flat_map(Step::jumps).map(|jump| size_of::<Move>() * jump.moves.capacity());
        let tables = [size_of_val(&self.steps[..]), size_of_val(&self.lines[..]), size_of_val(&self.constants[..])];
        let entries = size_of::<Entry>() * self.entries.len();
        moves.chain(tables).chain([entries, size_of::<Self>(), self.name.len()]).sum()
    }

    /// The PTX line at which threads yield to a point, or 0.
    pub fn line_of(&self, point: Point) -> u32 {
        let step = self.steps.iter().position(|step| matches!(step, Step::Yield(target) if *target == point));
        step.map_or(0, |step| self.lines[step])
    }
}

/// Where one region's values and blocks go.
struct Layout<'f> {
    function: &'f Function,
    constants: &'f HashMap<u64, Value>,
    registers: SecondaryMap<Value, usize>,
    /// The first register that no value has.
    spare: usize,
    first_steps: SecondaryMap<Block, usize>,
    used: EntitySet<Value>,
}

impl<'f> Layout<'f> {
    fn new(function: &'f Function, constants: &'f HashMap<u64, Value>, mut step: usize) -> Self {
        let (mut registers, mut first_steps) = (SecondaryMap::new(), SecondaryMap::new());
        let (mut spare, mut used) = (constants.len(), EntitySet::new());
        for (block, data) in &function.blocks {
            function.for_each_use(block, |value| _ = used.insert(value));
            first_steps[block] = step;
            step += data.body.len() + 1;
            for &value in data.params.iter().chain(&data.body).filter(|&&value| function.ty(value) != Type::Void) {
                registers[value] = spare;
                spare += 1;
            }
        }
        Self { function, constants, registers, spare, first_steps, used }
    }

    fn append_to(&self, program: &mut Program) {
        for block in self.function.blocks.values() {
            for &value in &block.body {
                program.steps.push(Step::Run(self.instruction(value)));
                program.lines.push(self.function.values[value].line);
            }
            program.steps.push(self.terminator(&block.end));
            program.lines.push(block.end_line);
            program.register_count = program.register_count.max(self.spare + block.params.len());
        }
    }

    fn register(&self, value: Value) -> Value {
        self.function.as_constant(value).map_or(Value::new(self.registers[value]), |bits| self.constants[&bits])
    }

    fn instruction(&self, value: Value) -> Instruction {
        let mut op = self.function.op(value).clone();
        let mut operand_type = Type::Void;
        op.map_operands(|operand| {
            operand_type = self.function.ty(operand);
            self.register(operand)
        });
        Instruction {
            op,
            result: self.register(value),
            ty: self.function.ty(value),
            operand_type,
            is_used: self.used.contains(value),
        }
    }

    fn terminator(&self, terminator: &Terminator) -> Step {
        match terminator {
            Terminator::Jump(edge) => Step::Jump(self.jump(edge)),
            Terminator::Branch(condition, edges) => {
                Step::Branch(self.register(*condition), edges.each_ref().map(|edge| self.jump(edge)))
            }
            Terminator::Yield(point) => Step::Yield(*point),
            Terminator::Return | Terminator::Exit => Step::Exit,
            Terminator::Trap(trap) => Step::Trap(*trap),
        }
    }

    /// Parameters are set all at once, so one that an earlier move overwrites is saved first.
    fn jump(&self, edge: &Edge) -> Jump {
        let params = &self.function.blocks[edge.target].params;
        let (mut saves, mut moves) = (Vec::new(), Vec::new());
        for (index, (&param, &argument)) in params.iter().zip(&edge.arguments).enumerate() {
            let (to, mut from) = (self.register(param), self.register(argument));
            // A block's parameters have consecutive registers.
            if (to.index() - index..to.index()).contains(&from.index()) {
                let saved = Value::new(self.spare + saves.len());
                saves.push(Move { to: saved, from });
                from = saved;
            }
            if to != from {
                moves.push(Move { to, from });
            }
        }
        saves.append(&mut moves);
        Jump { step: self.first_steps[edge.target], moves: saves }
    }
}
