//! Runs a launch: its blocks in order, and each block's turns as the scheduler hands them out. In a
//! cooperative launch, a block that polls lets the others run.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::sync::atomic::Ordering;

use cutover_core::backend::queue::Outcome;
use cutover_core::backend::{Fault, FaultKind, Launch};
use cutover_core::host::Host;
use cutover_core::ir::WARP_LANES;
use cutover_core::ir::resumable::{Exchange, WarpOp};
use cutover_core::ir::scheduler::{Exchanges, Next, Scheduler};

use crate::check::{BlockWatch, LaunchWatch, Watch};
use crate::memory::{Memory, View};
use crate::program::Program;
use crate::quota::Lease;
use crate::registers::{Registers, Row};
use crate::spaces::{Spaces, out_of_memory, zeroed};
use crate::warp::{Paths, Specials, Stop, Warp, charge};

/// Clearing a block's memory counts as steps, or a launch could take much time in few.
const CLEARED_BYTES_PER_STEP: u64 = 1 << 10;

/// A launch, and how far it has got.
pub struct Job {
    program: Arc<Program>,
    launch: Launch,
    /// The blocks that are alive, the running one first. Queued launches have none, and cost little.
    blocks: VecDeque<Box<RunningBlock>>,
    /// The first block that has not started.
    next_index: Option<[u32; 3]>,
    watch: Option<Box<LaunchWatch>>,
    steps_left: u64,
    /// The steps that it has taken beyond its last budget.
    debt: u64,
    lease: Lease,
}

impl Job {
    pub fn new(program: Arc<Program>, launch: Launch, watch: Option<Box<LaunchWatch>>, lease: Lease) -> Self {
        let steps_left = lease.allowance.steps();
        Self { program, launch, blocks: VecDeque::new(), next_index: Some([0; 3]), watch, steps_left, debt: 0, lease }
    }

    /// Runs for at most `budget` steps, and takes them from it.
    pub fn run(mut self: Box<Self>, memory: &Memory, host: &dyn Host, budget: &mut u64) -> Outcome<Box<Self>> {
        if self.watch.as_mut().is_some_and(|watch| !watch.may_run()) {
            *budget = 0;
            return Outcome::Paused(self);
        }
        let start = host.now_ns();
        let granted = self.steps_left.min(*budget);
        let mut left = granted;
        let mut progress = self.advance(&mut View::new(memory), host, &mut left);
        *budget -= granted - left;
        self.steps_left -= granted - left;
        if self.steps_left == 0 && matches!(progress, Ok(Progress::Paused)) {
            let step = self.blocks.front().and_then(|block| block.paths.next_step());
            progress = Err(Stop { kind: FaultKind::OutOfSteps, line: step.map_or(0, |step| self.program.lines[step]) });
        }
        self.program.run_ns.fetch_add(host.now_ns() - start, Ordering::Relaxed);
        if let Some(watch) = &mut self.watch {
            watch.end_slice(!matches!(progress, Ok(Progress::Paused)), progress.as_ref().err().map(|stop| &stop.kind));
        }
        match progress {
            Ok(Progress::Finished) => Outcome::Done,
            Ok(Progress::Paused) => Outcome::Paused(self),
            Err(Stop { kind, line }) => {
                let line = self.watch.map_or(line, |watch| watch.ptx_line(line));
                Outcome::Faulted(Fault { kind, kernel: self.program.name.clone(), line: (line != 0).then_some(line) })
            }
        }
    }

    fn advance(&mut self, global: &mut View, host: &dyn Host, budget: &mut u64) -> Result<Progress, Stop> {
        let Self { program, launch, blocks, next_index, watch, debt, lease, .. } = self;
        charge(core::mem::take(debt), budget, debt);
        while let Some(index) = next_index.filter(|_| launch.cooperative || blocks.is_empty()) {
            if *budget == 0 {
                return Ok(Progress::Paused);
            }
            let bytes = RunningBlock::bytes(program, launch);
            let block = lease.allowance.lease(bytes).ok_or_else(out_of_memory);
            let block = block.and_then(|lease| RunningBlock::new(program, launch, watch.as_deref(), lease));
            let mut block = block.map_err(|kind| Stop { kind, line: 0 })?;
            charge(bytes / CLEARED_BYTES_PER_STEP + block.start(index, watch), budget, debt);
            blocks.push_back(block);
            *next_index = following(index, launch.grid);
        }
        while let Some(block) = blocks.front_mut() {
            if !block.paths.is_empty() {
                if *budget == 0 {
                    return Ok(Progress::Paused);
                }
                block.running_warp(program, launch, global, host, watch, debt).run(budget)?;
                continue;
            }
            let mut meeting = Meeting { variables: &mut block.variables, watch: joined(watch, &mut block.watch) };
            let next = block.scheduler.next(&mut meeting);
            if let Some(mut watch) = meeting.watch {
                match next {
                    Next::Run(turn) => watch.start_turn(turn),
                    Next::Deadlock(_) => watch.deadlock(),
                    Next::Polling if let Some(step) = watch.give_way(&meeting.variables.rows) => {
                        return Err(Stop { kind: FaultKind::Deadlock, line: program.lines[step] });
                    }
                    _ => {}
                }
            }
            match next {
                Next::Run(turn) => {
                    block.warp = turn.warp;
                    block.paths.add(program.entries[turn.point].step, turn.lanes);
                }
                Next::Polling => blocks.rotate_left(1),
                Next::Finished => match *next_index {
                    Some(index) => {
                        charge(block.start(index, watch), budget, debt);
                        *next_index = following(index, launch.grid);
                    }
                    None => _ = blocks.pop_front(),
                },
                Next::Deadlock(point) => return Err(Stop { kind: FaultKind::Deadlock, line: program.line_of(point) }),
            }
        }
        Ok(Progress::Finished)
    }
}

enum Progress {
    Finished,
    Paused,
}

/// The index after `index`, with x changing fastest.
fn following(mut index: [u32; 3], size: [u32; 3]) -> Option<[u32; 3]> {
    let axis = (0..3).find(|&axis| index[axis] + 1 < size[axis])?;
    index[..axis].fill(0);
    index[axis] += 1;
    Some(index)
}

/// One block's state. Each block inherits the last one's shared and local memory, as on a GPU.
struct RunningBlock {
    index: [u32; 3],
    threads: usize,
    /// Each warp's thread indices, by axis.
    thread_indices: Box<[[Row; 3]]>,
    scheduler: Scheduler,
    variables: Variables,
    shared: Box<[u8]>,
    local: Box<[u8]>,
    /// The warp whose turn it is.
    warp: usize,
    paths: Paths,
    registers: Registers,
    watch: Option<BlockWatch>,
    _lease: Lease,
}

fn joined<'w>(launch: &'w mut Option<Box<LaunchWatch>>, block: &'w mut Option<BlockWatch>) -> Option<Watch<'w>> {
    Some(Watch { launch: launch.as_mut()?, block: block.as_mut()? })
}

impl RunningBlock {
    /// About how much memory one takes.
    fn bytes(program: &Program, launch: &Launch) -> u64 {
        let warps = u64::from(launch.block.iter().product::<u32>()).div_ceil(WARP_LANES as u64);
        let rows = warps * (3 + program.variable_count as u64) + program.register_count as u64;
        let local = warps * WARP_LANES as u64 * u64::from(program.local_bytes);
        let shared = u64::from(program.shared_bytes) + u64::from(launch.dynamic_shared_bytes);
        size_of::<Self>() as u64 + rows * size_of::<Row>() as u64 + local + shared
    }

    fn new(
        program: &Program,
        launch: &Launch,
        watch: Option<&LaunchWatch>,
        lease: Lease,
    ) -> Result<Box<Self>, FaultKind> {
        let threads = launch.block.iter().product::<u32>() as usize;
        let warps = threads.div_ceil(WARP_LANES) as u64;
        let mut block = Box::new(Self {
            index: [0; 3],
            threads,
            thread_indices: zeroed(warps)?,
            scheduler: Scheduler::default(),
            variables: Variables {
                rows: zeroed(warps * program.variable_count as u64)?,
                count: program.variable_count,
            },
            shared: zeroed(u64::from(program.shared_bytes) + u64::from(launch.dynamic_shared_bytes))?,
            local: zeroed(warps * WARP_LANES as u64 * u64::from(program.local_bytes))?,
            warp: 0,
            paths: Paths::default(),
            registers: Registers(zeroed(program.register_count as u64)?),
            watch: watch.map(BlockWatch::new).transpose()?,
            _lease: lease,
        });
        for (row, &bits) in block.registers.0.iter_mut().zip(&program.constants) {
            row.fill(bits);
        }
        for (thread, index) in core::iter::successors(Some([0; 3]), |&index| following(index, launch.block)).enumerate()
        {
            for (row, coordinate) in block.thread_indices[thread / WARP_LANES].iter_mut().zip(index) {
                row[thread % WARP_LANES] = coordinate.into();
            }
        }
        Ok(block)
    }

    /// Gives the steps that it takes.
    fn start(&mut self, index: [u32; 3], watch: &mut Option<Box<LaunchWatch>>) -> u64 {
        self.index = index;
        self.variables.rows.as_flattened_mut().fill(0);
        self.scheduler.start(self.threads);
        if let Some(mut watch) = joined(watch, &mut self.watch) {
            watch.start_block();
        }
        size_of_val(&*self.variables.rows) as u64 / CLEARED_BYTES_PER_STEP
    }

    fn running_warp<'w, 'm>(
        &'w mut self,
        program: &'w Program,
        launch: &'w mut Launch,
        global: &'w mut View<'m>,
        host: &'w dyn Host,
        watch: &'w mut Option<Box<LaunchWatch>>,
        debt: &'w mut u64,
    ) -> Warp<'w, 'm> {
        let local_bytes = WARP_LANES * program.local_bytes as usize;
        Warp {
            index: self.warp,
            program,
            scheduler: &mut self.scheduler,
            paths: &mut self.paths,
            registers: &mut self.registers,
            variables: self.variables.of_warp(self.warp),
            spaces: Spaces {
                global,
                shared: &mut self.shared,
                local: &mut self.local[self.warp * local_bytes..][..local_bytes],
                params: &mut launch.params,
            },
            specials: Specials {
                thread: &self.thread_indices[self.warp],
                block_size: launch.block,
                block: self.index,
                grid_size: launch.grid,
                dynamic_shared_bytes: launch.dynamic_shared_bytes,
            },
            host,
            debt,
            watch: joined(watch, &mut self.watch),
        }
    }
}

/// What threads keep between regions: `count` rows for each warp.
struct Variables {
    rows: Box<[Row]>,
    count: usize,
}

impl Variables {
    fn of_warp(&mut self, warp: usize) -> &mut [Row] {
        &mut self.rows[warp * self.count..][..self.count]
    }
}

/// A block's variables as the scheduler sees them.
struct Meeting<'m> {
    variables: &'m mut Variables,
    watch: Option<Watch<'m>>,
}

impl Exchanges for Meeting<'_> {
    fn read(&self, warp: usize, variable: Exchange) -> [u32; WARP_LANES] {
        self.variables.rows[warp * self.variables.count + variable as usize].map(|bits| bits as u32)
    }

    fn write_values(&mut self, warp: usize, values: [u32; WARP_LANES]) {
        self.variables.of_warp(warp)[Exchange::Value as usize] = values.map(u64::from);
    }

    fn met(&mut self, warp: usize, op: WarpOp, lanes: u32) {
        if let Some(watch) = &mut self.watch {
            watch.meet(warp, op, lanes, &self.variables.of_warp(warp)[Exchange::Source as usize]);
        }
    }
}
