//! Runs one turn: some lanes of one warp, from the start of a region until each yields or exits.

use alloc::vec::Vec;
use core::sync::atomic::{Ordering, fence};

use cranelift_entity::EntityRef;
use cutover_core::backend::FaultKind;
use cutover_core::host::Host;
use cutover_core::ir::scheduler::Scheduler;
use cutover_core::ir::{Access, Op, Special, eval};

use crate::arithmetic;
use crate::check::{Running, Watch};
use crate::program::{Instruction, Jump, Program, Step};
use crate::registers::{Registers, Row, fill};
use crate::spaces::{Places, Spaces};

/// Where the lanes of a turn stand.
#[derive(Default)]
pub struct Paths(
    /// Steps in descending order, each with its lanes. The last runs next, so that lanes rejoin.
    Vec<(usize, u32)>,
);

impl Paths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next_step(&self) -> Option<usize> {
        self.0.last().map(|&(step, _)| step)
    }

    pub fn add(&mut self, step: usize, lanes: u32) {
        match self.0.binary_search_by(|&(other, _)| step.cmp(&other)) {
            Ok(index) => self.0[index].1 |= lanes,
            Err(index) => self.0.insert(index, (step, lanes)),
        }
    }
}

/// What a warp's special registers hold.
pub struct Specials<'s> {
    pub thread: &'s [Row; 3],
    pub block_size: [u32; 3],
    pub block: [u32; 3],
    pub grid_size: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

impl Specials<'_> {
    fn row(&self, special: Special) -> Row {
        let uniform = match special {
            Special::ThreadX => return self.thread[0],
            Special::ThreadY => return self.thread[1],
            Special::ThreadZ => return self.thread[2],
            Special::Lane => return core::array::from_fn(|lane| lane as u64),
            Special::BlockSizeX => self.block_size[0],
            Special::BlockSizeY => self.block_size[1],
            Special::BlockSizeZ => self.block_size[2],
            Special::BlockX => self.block[0],
            Special::BlockY => self.block[1],
            Special::BlockZ => self.block[2],
            Special::GridSizeX => self.grid_size[0],
            Special::GridSizeY => self.grid_size[1],
            Special::GridSizeZ => self.grid_size[2],
            Special::DynamicSharedBytes => self.dynamic_shared_bytes,
        };
        [uniform.into(); _]
    }
}

/// A fault and its PTX line, or 0.
pub struct Stop {
    pub kind: FaultKind,
    pub line: u32,
}

/// Takes steps from a budget. What that lacks is owed by the next.
pub fn charge(steps: u64, budget: &mut u64, debt: &mut u64) {
    let paid = steps.min(*budget);
    *budget -= paid;
    *debt += steps - paid;
}

/// All that a turn works on.
pub struct Warp<'w, 'm> {
    pub index: usize,
    pub program: &'w Program,
    pub scheduler: &'w mut Scheduler,
    pub paths: &'w mut Paths,
    pub registers: &'w mut Registers,
    pub variables: &'w mut [Row],
    pub spaces: Spaces<'w, 'm>,
    pub specials: Specials<'w>,
    pub host: &'w dyn Host,
    pub watch: Option<Watch<'w>>,
    pub debt: &'w mut u64,
}

impl Warp<'_, '_> {
    /// Runs until no path is left, or no budget.
    pub fn run(&mut self, budget: &mut u64) -> Result<(), Stop> {
        while let Some((mut step, lanes)) = self.paths.0.pop() {
            loop {
                if *budget == 0 {
                    self.paths.add(step, lanes);
                    return Ok(());
                }
                *budget -= 1;
                let program = self.program;
                self.step(step, lanes).map_err(|kind| Stop { kind, line: program.lines[step] })?;
                if !matches!(program.steps[step], Step::Run(_)) {
                    charge(program.steps[step].moves(), budget, self.debt);
                    break;
                }
                step += 1;
            }
        }
        Ok(())
    }

    fn step(&mut self, index: usize, mut lanes: u32) -> Result<(), FaultKind> {
        let step = &self.program.steps[index];
        if let Self { watch: Some(watch), index: warp, registers, variables, spaces, .. } = self {
            lanes = watch.before(step, Running { step: index, warp: *warp, lanes, registers, variables, spaces })?;
        }
        match step {
            Step::Run(instruction) => self.execute(instruction, lanes)?,
            Step::Jump(jump) => self.jump(jump, lanes),
            Step::Branch(condition, [if_true, if_false]) => {
                let taken = self.registers.true_lanes(*condition);
                self.jump(if_true, lanes & taken);
                self.jump(if_false, lanes & !taken);
            }
            Step::Yield(point) => self.scheduler.suspend(self.index, lanes, *point, self.program.entries[*point].wait),
            Step::Exit => {}
            Step::Trap(trap) => return Err(FaultKind::Trap(*trap)),
        }
        Ok(())
    }

    fn jump(&mut self, jump: &Jump, lanes: u32) {
        if lanes != 0 {
            for copy in &jump.moves {
                self.registers.map(lanes, copy.to, [copy.from], |[bits]| bits);
            }
            self.paths.add(jump.step, lanes);
        }
    }

    fn execute(&mut self, at: &Instruction, lanes: u32) -> Result<(), FaultKind> {
        let registers = &mut *self.registers;
        match at.op {
            Op::Unary(op, a) => arithmetic::unary(registers, lanes, at, op, a),
            Op::Binary(op, a, b) => arithmetic::binary(registers, lanes, at, op, [a, b]),
            Op::Fma(a, b, c) => arithmetic::fma(registers, lanes, at, [a, b, c]),
            Op::Compare(op, a, b) => arithmetic::compare(registers, lanes, at, op, [a, b]),
            Op::Select(condition, a, b) => arithmetic::select(registers, lanes, at, [condition, a, b]),
            Op::Convert(op, a) => arithmetic::convert(registers, lanes, at, op, a),
            Op::Special(special) => copy(&mut registers[at.result], lanes, &self.specials.row(special)),
            Op::Get(variable) => copy(&mut registers[at.result], lanes, &self.variables[variable.index()]),
            Op::Set(variable, value) => copy(&mut self.variables[variable.index()], lanes, &registers[value]),
            Op::Clock => copy(&mut registers[at.result], lanes, &[self.host.now_ns(); _]),
            Op::ActiveLanes => fill(&mut registers[at.result], lanes, |_| lanes.into()),
            Op::Fence(..) => fence(Ordering::SeqCst),
            Op::Load(ref access)
            | Op::Store(ref access, _)
            | Op::Atomic(_, ref access, _)
            | Op::CompareSwap { ref access, .. } => self.access(at, access, lanes)?,
            Op::Const(_)
            | Op::Param
            | Op::Native(..)
            | Op::ToGeneric(..)
            | Op::SlotAddress(_)
            | Op::Call(..)
            | Op::Barrier
            | Op::WarpBarrier { .. }
            | Op::Shuffle { .. }
            | Op::Ballot { .. } => return Err(FaultKind::Backend(alloc::format!("a region holds {:?}", at.op))),
        }
        Ok(())
    }

    fn access(&mut self, at: &Instruction, access: &Access, lanes: u32) -> Result<(), FaultKind> {
        let (registers, spaces) = (&*self.registers, &mut self.spaces);
        let ty = at.accessed_type();
        let places = &Places { access, addresses: &registers[access.address], lanes, ty };
        let old = match at.op {
            Op::Store(_, value) => return spaces.update(places, |lane, _| registers[value][lane]).map(drop),
            Op::Atomic(op, _, value) => {
                spaces.update(places, |lane, old| eval::atomic(op, ty, old, registers[value][lane]))
            }
            Op::CompareSwap { expected, new, .. } => spaces
                .update(places, |lane, old| if old == registers[expected][lane] { registers[new][lane] } else { old }),
            _ => spaces.load(places),
        }?;
        copy(&mut self.registers[at.result], lanes, &old);
        Ok(())
    }
}

fn copy(to: &mut Row, lanes: u32, from: &Row) {
    fill(to, lanes, |lane| from[lane]);
}
