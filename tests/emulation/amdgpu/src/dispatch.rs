//! Starting a kernel, and running its work-groups in turn.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::mem;
use std::sync::Arc;

use crate::code::{Code, Decoder};
use crate::isa::{self, Context, Flow};
use crate::kernel::Kernel;
use crate::memory::Host;
use crate::wave::{JUNK, State, Wave};
use crate::{Chip, Error, Launch, Memory};

/// No further work-group starts while this many waves are alive, unless the dispatch is cooperative.
const RESIDENT_WAVES: usize = 1024;
/// A wave that has slept gets this many instructions in which to fall asleep again, before it counts as busy.
const POLLING_LOOP: u64 = 4096;

/// How a slice of a dispatch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every wave has ended.
    Done,
    /// There is more to do.
    Running,
    /// There is more to do, but every wave that ran went to sleep: it waits for the clock, the host or another queue.
    Sleeping,
}

/// A chip, with the instructions decoded so far. Threads may share it, and code may be unloaded without telling it.
pub struct Emulator {
    decoder: Arc<Decoder>,
}

impl Emulator {
    /// Opens the comgr library `comgr`, of version 2 or 3, whose disassembler decodes the instructions.
    ///
    /// # Safety
    ///
    /// `comgr` must name AMD's `libamd_comgr`.
    pub unsafe fn new(chip: Chip, comgr: impl AsRef<OsStr>) -> Result<Self, Error> {
        if !isa::host_is_supported() {
            return Err(Error::Host);
        }
        // SAFETY: the caller vouches for the library.
        Ok(Self { decoder: Arc::new(unsafe { Decoder::new(chip, comgr.as_ref()) }?) })
    }

    /// Reads the kernel's descriptor, and checks the launch against it. No instruction runs yet.
    pub fn start(&self, launch: &Launch, memory: &dyn Memory) -> Result<Dispatch, Error> {
        let kernel = Kernel::new(self.decoder.chip, launch, &mut Host::new(memory))?;
        Ok(Dispatch {
            next_group: (!kernel.groups().contains(&0)).then_some([0; 3]),
            kernel,
            code: Code::new(self.decoder.clone()),
            room: if launch.cooperative { usize::MAX } else { RESIDENT_WAVES },
            resident: VecDeque::new(),
            resident_waves: 0,
            spare: None,
            turns: 0,
        })
    }
}

/// A kernel that has been started. It can move between threads, and dropping it kills its waves.
pub struct Dispatch {
    kernel: Kernel,
    code: Code,
    /// The first work-group that has not started.
    next_group: Option<[u32; 3]>,
    room: usize,
    resident: VecDeque<Group>,
    resident_waves: usize,
    /// A work-group that has ended, for its memory.
    spare: Option<Group>,
    turns: u64,
}

#[derive(Default)]
struct Group {
    waves: Vec<Wave>,
    lds: Vec<u32>,
}

impl Dispatch {
    /// Runs a slice of about `instructions` instructions of waves; each takes some tens of nanoseconds.
    pub fn run(&mut self, memory: &dyn Memory, instructions: u64) -> Result<Progress, Error> {
        let mut context = Context::new(Host::new(memory));
        let (mut executed, mut sleepers) = (0, 0);
        loop {
            let admitted = self.admit();
            let is_new = admitted.is_some();
            let Some(mut group) = admitted.or_else(|| self.resident.pop_front()) else { break };
            mem::swap(&mut group.lds, &mut context.lds);
            let mut busy = false;
            for wave in group.waves.iter_mut().filter(|wave| wave.can_run()) {
                busy |= self.take_turn(wave, &mut context, &mut executed)? != Flow::Sleep;
            }
            mem::swap(&mut group.lds, &mut context.lds);

            if group.waves.iter().all(|wave| wave.state == State::Ended) {
                self.resident_waves -= group.waves.len();
                self.spare = Some(group);
            } else {
                group.pass_barrier();
                self.resident.push_back(group);
            }
            sleepers = if busy || is_new { 0 } else { sleepers + 1 };
            if self.resident.is_empty() && self.next_group.is_none() {
                break;
            } else if sleepers >= self.resident.len().max(1) {
                return Ok(Progress::Sleeping);
            } else if executed >= instructions {
                return Ok(Progress::Running);
            }
        }
        Ok(Progress::Done)
    }

    /// Starts the next work-group, if there is one and it has room.
    fn admit(&mut self) -> Option<Group> {
        let id @ [x, y, z] = self.next_group.filter(|_| self.resident_waves < self.room)?;
        let [width, height, depth] = self.kernel.groups();
        self.next_group = [[x + 1, y, z], [0, y + 1, z], [0, 0, z + 1]]
            .into_iter()
            .find(|&[x, y, z]| x < width && y < height && z < depth);

        let mut group = self.spare.take().unwrap_or_default();
        self.kernel.start_waves(id, &mut group.waves);
        group.lds.clear();
        group.lds.resize(self.kernel.lds_bytes() / 4, JUNK);
        self.resident_waves += group.waves.len();
        Some(group)
    }

    /// Runs `wave` for a while, and returns what its last instruction asked for.
    fn take_turn(&mut self, wave: &mut Wave, context: &mut Context, executed: &mut u64) -> Result<Flow, Error> {
        // Turns differ in length, so that a wave is not always stopped at the same place in a loop.
        self.turns += 1;
        let length = if wave.state == State::Asleep { POLLING_LOOP } else { 64 + self.turns * 97 % 251 };
        wave.state = State::Ready;
        for _ in 0..length {
            *executed += 1;
            let flow = self.code.step(wave, context)?;
            match flow {
                Flow::Next => continue,
                Flow::Sleep => wave.state = State::Asleep,
                Flow::Barrier => wave.state = State::AtBarrier,
                Flow::End => wave.state = State::Ended,
            }
            return Ok(flow);
        }
        Ok(Flow::Next)
    }
}

impl Group {
    /// Lets the waves at the barrier go on, once all the others have ended.
    fn pass_barrier(&mut self) {
        if !self.waves.iter().any(Wave::can_run) {
            for wave in self.waves.iter_mut().filter(|wave| wave.state == State::AtBarrier) {
                wave.state = State::Ready;
            }
        }
    }
}
