//! Runs the commands of each list in order, on a thread of its own, and as late as possible.
//!
//! A command starts when:
//!
//! - the host waits for it, or for one that comes after it or waits for it;
//! - the host keeps polling for such a command; or
//! - it has been held back for [`patience`](crate::settings::Settings::patience). A host that spins
//!   on mapped memory, and a kernel that spins on another, demand work without telling the driver.
//!
//! So a client that forgets a wait reads stale data, every time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{iter, ptr};

use level_zero_sys::{ZE_RESULT_ERROR_DEVICE_LOST, ZE_RESULT_NOT_READY};

use crate::findings::{Outcome, failure, report, require};
use crate::handles::{Handle, Table};
use crate::kernels::Launch;
use crate::memory::{self, Kind, PAGE_BYTES};
use crate::settings::{self, Defect, SETTINGS};
use crate::{device, interpose, paging};

/// How many polls in a row demand work. A client may take a look without meaning to wait.
const POLLS: u32 = 16;
/// In a shorter wait, Intel's driver does not look whether the device is lost.
const HANG_CHECK: Duration = Duration::from_millis(500);

/// One side of a copy.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: usize,
    pub pitch: usize,
    pub slice_pitch: usize,
}

impl Rows {
    /// From its first byte to its last, in a copy of that width, height and depth.
    pub fn span(self, [width, height, depth]: [usize; 3]) -> Range<usize> {
        self.address..self.row(height - 1, depth - 1) + width
    }

    fn row(self, y: usize, z: usize) -> usize {
        self.address + y * self.pitch + z * self.slice_pitch
    }
}

pub enum Work {
    Nothing,
    Copy { to: Rows, from: Rows, extent: [usize; 3] },
    Fill { to: Range<usize>, pattern: Vec<u8> },
    Timestamp { to: usize },
    Launch(Launch),
}

impl Work {
    /// The memory that it is known to use.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        match self {
            Self::Nothing | Self::Launch(_) => Vec::new(),
            Self::Copy { to, from, extent } => vec![to.span(*extent), from.span(*extent)],
            Self::Fill { to, .. } => vec![to.clone()],
            Self::Timestamp { to } => iter::once(*to..to + size_of::<u64>()).collect(),
        }
    }

    /// # Safety
    ///
    /// Its memory must be what the client meant, as on any device.
    unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Nothing => {}
                Self::Copy { to, from, extent: [width, height, depth] } => {
                    for (y, z) in (0..*depth).flat_map(|z| (0..*height).map(move |y| (y, z))) {
                        ptr::copy(from.row(y, z) as *const u8, to.row(y, z) as *mut u8, *width);
                    }
                }
                Self::Fill { to, pattern } => fill(to.clone(), pattern),
                Self::Timestamp { to } => (*to as *mut u64).write(device::ticks()),
                Self::Launch(_) if settings::has(Defect::Lost) => lose_device(),
                Self::Launch(launch) => launch.run().unwrap_or_else(|cause| {
                    report(format_args!("OpenCL refused a launch: {cause}"));
                    lose_device();
                }),
            }
        }
    }
}

/// # Safety
///
/// The range must be the client's to write.
unsafe fn fill(mut to: Range<usize>, pattern: &[u8]) {
    let is_anonymous = |kind| matches!(kind, Kind::Device | Kind::Shared);
    let can_discard = to.start.is_multiple_of(PAGE_BYTES)
        && pattern.iter().all(|&byte| byte == 0)
        && memory::lock().block_at(to.start).is_some_and(|(_, block)| is_anonymous(block.kind));
    // SAFETY: the caller's promise. Discarded pages read as zeros, and take no room.
    unsafe {
        if can_discard {
            let bytes = to.len() / PAGE_BYTES * PAGE_BYTES;
            libc::madvise(to.start as _, bytes, libc::MADV_DONTNEED);
            to.start += bytes;
        }
        // Each step doubles what is filled.
        let (mut from, mut filled) = (pattern.as_ptr(), 0);
        while filled < to.len() {
            let bytes = filled.max(pattern.len()).min(to.len() - filled);
            ptr::copy_nonoverlapping(from, (to.start + filled) as *mut u8, bytes);
            (from, filled) = (to.start as *const u8, filled + bytes);
        }
    }
}

struct Command {
    work: Work,
    waits: Vec<Handle>,
    signal: Option<Handle>,
    /// When it starts even if nothing demands it.
    due: Instant,
}

/// The end of a list's first so many commands.
#[derive(Clone, Copy)]
pub struct Place {
    list: Handle,
    commands: u64,
}

pub struct List {
    pub context: Handle,
    /// The ordinal of its queue group.
    pub group: u32,
    /// Whether it has ever been made to wait for an event.
    pub has_waited: bool,
    /// The commands that have not finished.
    queue: VecDeque<Arc<Command>>,
    finished: u64,
    demanded: u64,
    polls: u32,
    /// Wakes its thread.
    bell: Arc<Condvar>,
}

pub struct Event {
    pub pool: Handle,
    pub index: u32,
    /// Whether its signal makes the work before it visible to the host.
    pub is_for_host: bool,
    pub is_signalled: bool,
    /// Where it will be signalled.
    pub signaller: Option<Place>,
    /// How many unfinished commands wait for it.
    pub waiters: usize,
}

pub struct EventPool {
    pub context: Handle,
    pub is_for_host: bool,
    /// Which places hold an event.
    pub taken: Vec<bool>,
}

pub struct Engine {
    pub lists: Table<List>,
    pub events: Table<Event>,
    pub pools: Table<EventPool>,
    pub is_lost: bool,
}

static ENGINE: Mutex<Engine> = Mutex::new(Engine {
    lists: Table::new("command list"),
    events: Table::new("event"),
    pools: Table::new("event pool"),
    is_lost: false,
});
/// Tells that a command has finished, or that the device is lost.
static PROGRESS: Condvar = Condvar::new();
/// Held by the command that runs on a device with [`Defect::OneEngine`].
static COMPUTE_ENGINE: Mutex<()> = Mutex::new(());

pub fn lock() -> MutexGuard<'static, Engine> {
    ENGINE.lock().unwrap()
}

pub fn lose_device() {
    lock().is_lost = true;
    PROGRESS.notify_all();
}

pub fn belongs_to(context: Handle) -> bool {
    let engine = lock();
    engine.lists.values().any(|list| list.context == context)
        || engine.pools.values().any(|pool| pool.context == context)
}

/// Whether any work that is still to finish passes a test.
pub fn has_work(test: impl Fn(&Work) -> bool) -> bool {
    let engine = lock();
    !engine.is_lost && engine.lists.values().flat_map(|list| &list.queue).any(|command| test(&command.work))
}

pub fn uses_memory(range: &Range<usize>) -> bool {
    has_work(|work| work.ranges().iter().any(|used| used.start < range.end && range.start < used.end))
}

impl Engine {
    pub fn check_alive(&self) -> Outcome {
        if self.is_lost { failure(ZE_RESULT_ERROR_DEVICE_LOST) } else { Ok(()) }
    }

    pub fn create_list(&mut self, context: Handle, group: u32) -> Handle {
        let bell = Arc::new(Condvar::new());
        let list = List {
            context,
            group,
            has_waited: false,
            queue: VecDeque::new(),
            finished: 0,
            demanded: 0,
            polls: 0,
            bell: bell.clone(),
        };
        let handle = self.lists.insert(list);
        interpose::device_thread().spawn(move || serve(handle, &bell)).expect("a thread can start");
        handle
    }

    pub fn destroy_list(&mut self, handle: Handle) -> Outcome {
        require!(self.lists.get(handle)?.queue.is_empty() || self.is_lost, "a list is destroyed before its commands");
        self.lists.remove(handle)?.bell.notify_one();
        Ok(())
    }

    pub fn end_of(&mut self, handle: Handle) -> Outcome<Place> {
        let list = self.lists.get(handle)?;
        Ok(Place { list: handle, commands: list.finished + list.queue.len() as u64 })
    }

    pub fn append(&mut self, handle: Handle, work: Work, signal: Option<Handle>, waits: &[Handle]) -> Outcome {
        self.check_alive()?;
        let (end, context) = (self.end_of(handle)?, self.lists.get(handle)?.context);
        work.ranges().iter().try_for_each(|range| memory::lock().check_range(context, range))?;
        for &event in waits.iter().chain(&signal) {
            let pool = self.events.get(event)?.pool;
            require!(self.pools.get(pool)?.context == context, "a command uses an event of another context");
        }
        for &event in waits {
            let event = self.events.get(event)?;
            require!(
                event.is_signalled || event.signaller.is_some(),
                "a command waits for a signal that none will give"
            );
            event.waiters += 1;
        }
        if let Some(event) = signal {
            let event = self.events.get(event)?;
            require!(!event.is_signalled && event.signaller.is_none(), "an event is signalled again with no reset");
            event.signaller = Some(Place { commands: end.commands + 1, ..end });
        }
        let list = self.lists.get(handle)?;
        list.queue.push_back(Arc::new(Command {
            work,
            waits: waits.into(),
            signal,
            due: Instant::now() + SETTINGS.patience,
        }));
        list.polls = 0;
        list.has_waited |= !waits.is_empty();
        if list.queue.len() == 1 {
            list.bell.notify_one();
        }
        Ok(())
    }

    fn has_reached(&mut self, place: Place) -> bool {
        self.lists.find(place.list).is_none_or(|list| list.finished >= place.commands)
    }

    fn demand(&mut self, place: Place) {
        if let Some(list) = self.lists.find(place.list).filter(|list| list.demanded < place.commands) {
            list.demanded = place.commands;
            list.bell.notify_one();
        }
    }

    fn finish(&mut self, handle: Handle, command: &Command) -> Outcome {
        let list = self.lists.get(handle)?;
        list.queue.pop_front();
        list.finished += 1;
        for &event in &command.waits {
            self.events.get(event)?.waiters -= 1;
        }
        if let Some(event) = command.signal {
            let event = self.events.get(event)?;
            (event.is_signalled, event.signaller) = (true, None);
        }
        PROGRESS.notify_all();
        Ok(())
    }
}

/// Waits on the host. With no time to wait, it is a poll.
pub fn wait(mut engine: MutexGuard<'static, Engine>, place: Place, nanoseconds: u64) -> Outcome {
    if !engine.has_reached(place) {
        let list = engine.lists.get(place.list)?;
        list.polls += 1;
        if nanoseconds > 0 || list.polls >= POLLS {
            engine.demand(place);
        }
    }
    let timeout = Duration::from_nanos(nanoseconds);
    let sees_loss = |engine: &Engine| engine.is_lost && timeout >= HANG_CHECK;
    let is_pending = |engine: &mut Engine| !sees_loss(engine) && !engine.has_reached(place);
    engine = PROGRESS.wait_timeout_while(engine, timeout, is_pending).unwrap().0;
    if engine.has_reached(place) {
        return Ok(());
    }
    failure(if sees_loss(&engine) { ZE_RESULT_ERROR_DEVICE_LOST } else { ZE_RESULT_NOT_READY })
}

/// The thread of one list.
fn serve(handle: Handle, bell: &Condvar) {
    let mut engine = lock();
    while !engine.is_lost
        && let Some(list) = engine.lists.find(handle)
    {
        let Some(command) = list.queue.front().cloned() else {
            engine = bell.wait(engine).unwrap();
            continue;
        };
        let takes_turns = list.group == device::COMPUTE_GROUP && settings::has(Defect::OneEngine);
        let delay = command.due.saturating_duration_since(Instant::now());
        if list.finished >= list.demanded && !delay.is_zero() {
            engine = bell.wait_timeout(engine, delay).unwrap().0;
        } else if let Some(place) = command.waits.iter().find_map(|&event| engine.events.find(event)?.signaller) {
            engine.demand(place);
            engine = PROGRESS.wait(engine).unwrap();
        } else {
            drop(engine);
            let turn = takes_turns.then(|| COMPUTE_ENGINE.lock());
            // SAFETY: the client answers for the addresses that it gives.
            paging::with_device_memory(|| unsafe { command.work.run() });
            drop(turn);
            engine = lock();
            if engine.is_lost || engine.finish(handle, &command).is_err() {
                return;
            }
        }
    }
}
