//! The checker's state for a launch and for a block, and its look at each step.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering;

use cranelift_entity::EntityRef;
use cutover_core::backend::{FaultKind, Launch};
use cutover_core::check::{Action, Kind, Memory, Notes, Use};
use cutover_core::ir::scheduler::set_bits;
use cutover_core::ir::{Op, Point, Value, WARP_LANES};
use fixedbitset::FixedBitSet;
use hashbrown::HashMap;

use super::Checks;
use super::findings::{Deed, Findings};
use super::order::{BlockOrder, Clock, Knowledge, Thread};
use super::races::{History, Pages, WORD_BYTES};
use super::undefined::{self, Origin, Taint, Taints};
use super::waits::Waits;
use crate::program::{Instruction, Jump, Program, Step};
use crate::registers::{Registers, Row};
use crate::spaces::{Spaces, zeroed};

/// What strong writes have passed on, by word.
pub(super) type Releases = HashMap<u64, Knowledge>;

/// The latest time that an instruction gave undefined bits.
struct Source {
    kind: Kind,
    deed: Deed,
    memory: Option<Memory>,
}

pub struct LaunchWatch {
    pub(super) checks: Arc<Checks>,
    pub(super) findings: Findings,
    pub(super) clock: Clock,
    pub(super) global: Pages,
    pub(super) releases: Releases,
    pub(super) dynamic_shared: Range<u64>,
    /// The [tail](super::flow::tail) of each barrier at which threads have been missed.
    pub(super) tails: HashMap<Point, FixedBitSet>,
    /// How many accesses were bad, and were left out.
    pub(super) refused: u64,
    /// Whether it has done more than wait since a block last gave way.
    pub(super) is_moving: bool,
    sources: Vec<Source>,
    threads: usize,
    blocks_started: u64,
    has_turn: bool,
}

impl LaunchWatch {
    pub fn new(checks: Arc<Checks>, program: Arc<Program>, notes: Arc<Notes>, launch: &Launch) -> Self {
        let static_bytes = u64::from(program.shared_bytes);
        Self {
            checks,
            findings: Findings::new(program, notes, launch),
            clock: Clock::default(),
            global: Pages::default(),
            releases: Releases::new(),
            dynamic_shared: static_bytes..static_bytes + u64::from(launch.dynamic_shared_bytes),
            tails: HashMap::new(),
            refused: 0,
            is_moving: true,
            sources: Vec::new(),
            threads: launch.block.iter().product::<u32>() as usize,
            blocks_started: 0,
            has_turn: false,
        }
    }

    /// Whether it may run. It starts only when the others have ended, or have polled and so may be waiting for it.
    pub fn may_run(&mut self) -> bool {
        self.has_turn |= self.blocks_started == 0 && !self.checks.is_turn_taken.swap(true, Ordering::Acquire);
        self.has_turn || self.blocks_started > 0
    }

    pub(super) fn give_up_turn(&mut self) {
        if core::mem::take(&mut self.has_turn) {
            self.checks.is_turn_taken.store(false, Ordering::Release);
        }
    }

    /// Reports what a slice of the launch has found.
    pub fn end_slice(&mut self, has_ended: bool, fault: Option<&FaultKind>) {
        fault.into_iter().for_each(|fault| self.findings.add_fault(fault));
        if self.is_moving {
            self.checks.note_progress();
        }
        self.findings.take(has_ended).for_each(&self.checks.report);
    }

    /// The PTX line for one of the kernel's own line numbers.
    pub fn ptx_line(&self, line: u32) -> u32 {
        self.findings.notes.locate(line).map_or(0, |location| location.ptx_line)
    }

    /// Notes that a step gives undefined bits. Past the limit, new steps share the last number.
    pub(super) fn add_source(&mut self, kind: Kind, deed: Deed, memory: Option<Memory>) -> Origin {
        let known = self.sources.iter().position(|source| source.deed.step == deed.step);
        let number = known.unwrap_or(self.sources.len().min(Origin::MAX_SOURCES - 1));
        match self.sources.get_mut(number) {
            Some(source) => *source = Source { kind, deed, memory },
            None => self.sources.push(Source { kind, deed, memory }),
        }
        Origin::of_source(number)
    }

    pub(super) fn report_use(&mut self, taint: Taint, used: Use, thread: Thread, step: usize) {
        let Source { kind, deed, memory } = &self.sources[taint.origin.source()];
        self.findings.add(*kind, &[*deed, Deed { action: Action::Use(used), thread, step }], |_| memory.clone());
    }
}

impl Drop for LaunchWatch {
    fn drop(&mut self) {
        self.give_up_turn();
    }
}

pub struct BlockWatch {
    pub(super) number: u32,
    pub(super) order: BlockOrder,
    pub(super) waits: Waits,
    pub(super) shared_history: Box<[History]>,
    pub(super) releases: Releases,
    pub(super) shared: Box<[Origin]>,
    /// Each thread's part, one after another.
    pub(super) local: Box<[Origin]>,
    pub(super) registers: Taints,
    /// Each warp's part, one after another.
    pub(super) variables: Taints,
    /// Whether the block has seen undefined bits. Most never do, and then follow none.
    pub(super) is_tainted: bool,
}

impl BlockWatch {
    pub fn new(launch: &LaunchWatch) -> Result<Self, FaultKind> {
        let shared_bytes = launch.dynamic_shared.end;
        Ok(Self {
            number: 0,
            order: BlockOrder::default(),
            waits: Waits::default(),
            shared_history: zeroed(shared_bytes.div_ceil(WORD_BYTES))?,
            releases: Releases::new(),
            shared: zeroed(shared_bytes)?,
            local: zeroed(launch.threads as u64 * u64::from(launch.findings.program.local_bytes))?,
            registers: Taints::default(),
            variables: Taints::default(),
            is_tainted: true,
        })
    }
}

/// The lanes that are about to run a step, and what they have.
pub struct Running<'r, 's, 'm> {
    pub step: usize,
    pub warp: usize,
    pub lanes: u32,
    pub registers: &'r mut Registers,
    pub variables: &'r [Row],
    pub spaces: &'r mut Spaces<'s, 'm>,
}

pub struct Watch<'w> {
    pub launch: &'w mut LaunchWatch,
    pub block: &'w mut BlockWatch,
}

impl Watch<'_> {
    /// Begins the launch's next block.
    pub fn start_block(&mut self) {
        let Self { launch, block } = self;
        let (program, notes) = (&launch.findings.program, &launch.findings.notes);
        block.number = launch.blocks_started as u32;
        launch.blocks_started += 1;
        launch.is_moving = true;
        block.order.start(block.number, launch.threads);
        block.waits.start(launch.threads);
        block.releases.clear();
        if core::mem::take(&mut block.is_tainted) {
            block.local.fill(Origin::DEFINED);
            block.registers.clear(program.register_count);
            block.variables.clear(program.variable_count * launch.threads.div_ceil(WARP_LANES));
        }
        block.shared.fill(Origin::GUARD);
        block.shared[..notes.reserved_shared_bytes() as usize].fill(Origin::DEFINED);
        for range in notes.shared_variables().iter().map(|variable| &variable.addresses).chain([&launch.dynamic_shared])
        {
            block.shared[range.start as usize..range.end as usize].fill(Origin::UNWRITTEN);
        }
    }

    pub(super) fn thread(&self, warp: usize, lane: usize) -> Thread {
        Thread { block: self.block.number, index: (warp * WARP_LANES + lane) as u16 }
    }

    /// The row of a warp's variable among the block's taints.
    pub(super) fn variable_row(&self, warp: usize, variable: usize) -> usize {
        warp * self.launch.findings.program.variable_count + variable
    }

    /// Looks at a step, and gives the lanes that are to run it.
    pub fn before(&mut self, step: &Step, running: Running) -> Result<u32, FaultKind> {
        let lanes = running.lanes;
        match step {
            Step::Run(at) => {
                if let Some(access) = at.op.access() {
                    return self.access(at, access, running);
                }
                match at.op {
                    Op::Fence(_, scope) => self.block.order.fence(running.warp, lanes, scope, &mut self.launch.clock),
                    Op::Clock => self.launch.is_moving = true,
                    _ => {}
                }
                if self.block.is_tainted {
                    self.follow(at, &running);
                }
            }
            Step::Jump(jump) => self.follow_jump(jump, lanes),
            Step::Branch(condition, [if_true, if_false]) if self.block.is_tainted => {
                self.check_use(*condition, Use::Branch, &running);
                let taken = running.registers.true_lanes(*condition);
                self.follow_jump(if_true, lanes & taken);
                self.follow_jump(if_false, lanes & !taken);
            }
            Step::Yield(point) => self.suspend(*point, &running),
            Step::Exit => self.exit(&running),
            Step::Trap(trap) => {
                let thread = self.thread(running.warp, lanes.trailing_zeros() as usize);
                let deed = Deed { action: Action::Trap(*trap), thread, step: running.step };
                self.launch.findings.add(Kind::Fault, &[deed], |_| None);
            }
            Step::Branch(..) => {}
        }
        Ok(lanes)
    }

    pub(super) fn check_use(&mut self, register: Value, used: Use, running: &Running) {
        for lane in set_bits(self.block.registers.lanes(register.index()) & running.lanes) {
            let (taint, thread) = (self.block.registers.get(register.index(), lane), self.thread(running.warp, lane));
            self.launch.report_use(taint, used, thread, running.step);
        }
    }

    fn follow_jump(&mut self, jump: &Jump, lanes: u32) {
        for copy in jump.moves.iter().filter(|_| self.block.is_tainted) {
            self.block.registers.copy(copy.to.index(), lanes, None, copy.from.index());
        }
    }

    fn follow(&mut self, at: &Instruction, running: &Running) {
        let (lanes, result, first_row) = (running.lanes, at.result.index(), self.variable_row(running.warp, 0));
        let BlockWatch { registers, variables, .. } = self.block;
        match at.op {
            Op::Get(variable) => registers.copy(result, lanes, Some(variables), first_row + variable.index()),
            Op::Set(variable, value) => {
                variables.copy(first_row + variable.index(), lanes, Some(registers), value.index())
            }
            Op::Fence(..) => {}
            _ => {
                let mut tainted = 0;
                at.op.for_each_operand(|operand| tainted |= registers.lanes(operand.index()));
                registers.define(result, lanes);
                for lane in set_bits(tainted & lanes) {
                    let operand = |value: Value| (running.registers[value][lane], registers.get(value.index(), lane));
                    let taint = undefined::result(at, operand);
                    registers.set(result, lane, taint);
                }
            }
        }
    }
}
