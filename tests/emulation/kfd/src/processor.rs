//! The command processor: one thread that gives every queue of every GPU a slice in turn.
//!
//! A doorbell is a plain write to memory, so the thread has to poll. The longer nothing has happened, the less often
//! it looks, and a thread that is about to wait wakes it.

use std::collections::BTreeMap;
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use cutover_amdgpu_emulator::{CLOCK_HERTZ, Emulator, Error, Fault};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Errno;
use crate::events::Events;
use crate::memory::Memory;
use crate::queue::{Activity, Context, Exception, Queue};
use crate::requests::{ClockCounters, MemoryException};
use crate::settings::SETTINGS;
use crate::topology::Gpu;

const SHORTEST_REST: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_millis(10);
const NANOSECONDS: u64 = 1_000_000_000;

/// What the processor works on.
pub struct Machine {
    pub memory: Memory,
    queues: BTreeMap<u32, Queue>,
    last_queue_id: u32,
}

pub struct Processor {
    machine: Mutex<Machine>,
    woken: Condvar,
    started: Once,
}

impl Processor {
    pub fn new(memory: Memory) -> Self {
        let machine = Machine { memory, queues: BTreeMap::new(), last_queue_id: 0 };
        Self { machine: Mutex::new(machine), woken: Condvar::new(), started: Once::new() }
    }

    /// Holds the processor between two slices.
    pub fn pause(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock()
    }

    /// Makes the processor look at its queues now.
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    /// Gives the queue's number.
    pub fn add(&'static self, queue: Queue, events: &'static Events) -> u32 {
        self.started.call_once(|| {
            // After a panic, the program would wait for its GPU for ever.
            let run =
                || panic::catch_unwind(panic::AssertUnwindSafe(|| self.run(events))).map_err(|_| process::abort());
            if let Err(error) = thread::Builder::new().name("emulated GPU".into()).spawn(run) {
                fatal!("cannot start a thread: {error}");
            }
        });
        let machine = &mut *self.pause();
        machine.last_queue_id += 1;
        machine.queues.insert(machine.last_queue_id, queue);
        machine.last_queue_id
    }

    fn run(&self, events: &Events) {
        // SAFETY: `tests/emulate` names the comgr of the ROCm that it has set up.
        let emulator = unsafe { Emulator::new(SETTINGS.chip, &SETTINGS.comgr) };
        let emulator = emulator.unwrap_or_else(|error| fatal!("{error}"));
        let (mut machine, mut last_busy) = (self.machine.lock(), Instant::now());
        loop {
            let activity = machine.take_turns(&emulator, events);
            if activity > Activity::Idle {
                last_busy = Instant::now();
            }
            if activity == Activity::Busy {
                MutexGuard::bump(&mut machine);
            } else {
                self.woken.wait_for(&mut machine, (last_busy.elapsed() / 8).clamp(SHORTEST_REST, LONGEST_REST));
            }
        }
    }
}

impl Machine {
    pub fn queue(&mut self, id: u32) -> Result<&mut Queue, Errno> {
        self.queues.get_mut(&id).ok_or(libc::EINVAL)
    }

    pub fn remove_queue(&mut self, id: u32) -> Result<(), Errno> {
        self.queues.remove(&id).map(drop).ok_or(libc::EINVAL)
    }

    /// Gives the activity of the busiest queue.
    fn take_turns(&mut self, emulator: &Emulator, events: &Events) -> Activity {
        let mut busiest = Activity::Idle;
        for queue in self.queues.values_mut() {
            let context = Context { table: self.memory.table(queue.gpu), emulator, events };
            let error = match queue.advance(&context) {
                Ok(activity) => {
                    busiest = busiest.max(activity);
                    continue;
                }
                Err(error) => error,
            };
            let exception = match error {
                Error::Wave { fault: Fault::Trap(_), .. } => Exception::Trap,
                Error::Wave { fault: Fault::Violation { .. }, .. } => Exception::ApertureViolation,
                Error::Wave { fault: Fault::Memory { address, .. }, .. } => {
                    let gpu = queue.gpu;
                    eprintln!("emulated GPU: {error}");
                    self.page_fault(gpu, address, events);
                    break;
                }
                _ => fatal!("{error}"),
            };
            eprintln!("emulated GPU: {error}");
            queue.raise(exception, &context);
        }
        busiest
    }

    /// As in Linux, no queue of that GPU ever runs again.
    fn page_fault(&mut self, gpu: Gpu, address: u64, events: &Events) {
        self.queues.values_mut().filter(|queue| queue.gpu == gpu).for_each(Queue::halt);
        let present = self.memory.table(gpu).has(address);
        events.report(MemoryException {
            not_present: (!present).into(),
            read_only: present.into(),
            no_execute: 0,
            imprecise: 0,
            address: address & !0xfff,
            gpu_id: gpu.id(),
            error_type: 0,
        });
    }
}

/// The GPU's clock is the one that kernels read.
pub fn clocks() -> ClockCounters {
    let nanoseconds = |clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the time has its place.
        unsafe { libc::clock_gettime(clock, &mut time) };
        time.tv_sec as u64 * NANOSECONDS + time.tv_nsec as u64
    };
    ClockCounters {
        gpu: nanoseconds(libc::CLOCK_MONOTONIC) / (NANOSECONDS / CLOCK_HERTZ),
        cpu: nanoseconds(libc::CLOCK_MONOTONIC_RAW),
        system: nanoseconds(libc::CLOCK_BOOTTIME),
        system_hertz: NANOSECONDS,
    }
}
