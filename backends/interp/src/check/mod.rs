//! Looks for a program's bugs while its kernels run. `docs/check.md` says what counts as one.
//!
//! [`Checks`] belongs to the device, a [`LaunchWatch`] to a launch and a [`BlockWatch`] to a running
//! block. A [`Watch`] joins the last two, and sees each step before it runs.

mod access;
mod findings;
mod flow;
mod heap;
mod ledger;
mod order;
mod races;
mod undefined;
mod waits;
mod watch;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cutover_core::backend::{CodeId, MemoryKind, Transfer};
use cutover_core::check::{Action, Checker, Finding, Kind, Memory, Notes, Site, Variable};
use cutover_core::host::Host;
use cutover_core::sync::{Guard, Mutex};
use hashbrown::HashMap;

use heap::Heap;
use ledger::Ledger;
pub use watch::{BlockWatch, LaunchWatch, Running, Watch};

/// Takes each finding. It is called with none of the checker's locks held.
pub type Report = Box<dyn Fn(Finding) + Send + Sync>;

/// What the checker knows across launches.
pub struct Checks {
    host: Arc<dyn Host>,
    report: Report,
    ledger: Mutex<Ledger>,
    notes: Mutex<HashMap<CodeId, Arc<Notes>>>,
    /// When any work last did more than wait, in nanoseconds.
    last_progress: AtomicU64,
    /// Whether a launch has the turn. Each that has started has histories of its own, so few should have.
    is_turn_taken: AtomicBool,
}

impl Checks {
    pub fn new(host: Arc<dyn Host>, report: Report) -> Self {
        let (ledger, notes, last_progress, is_turn_taken) = Default::default();
        Self { host, report, ledger, notes, last_progress, is_turn_taken }
    }

    fn ledger(&self) -> Guard<'_, Ledger> {
        self.ledger.lock(&*self.host)
    }

    fn note_progress(&self) {
        self.last_progress.fetch_max(self.host.now_ns(), Ordering::Relaxed);
    }

    fn report_outside_kernels(&self, kind: Kind, action: Option<Action>, memory: Memory) {
        let sites = action.into_iter().map(|action| Site { action, thread: None, location: None }).collect();
        (self.report)(Finding { sites, memory: Some(memory), ..Finding::new(kind) });
    }

    pub fn notes(&self, code: CodeId) -> Option<Arc<Notes>> {
        self.notes.lock(&*self.host).get(&code).cloned()
    }

    pub fn forget_code(&self, code: CodeId) {
        self.notes.lock(&*self.host).remove(&code);
    }

    pub fn add_allocation(&self, address: u64, bytes: u64) {
        self.ledger().add(address, bytes);
    }

    /// Says that the host's own memory, which may lie where freed memory did, can now be used.
    pub fn add_registration(&self, address: u64, bytes: u64) {
        self.ledger().forget_range(address, bytes);
    }

    pub fn see_transfer(&self, transfer: &Transfer) {
        self.note_progress();
        let unwritten = self.ledger().transfer(transfer);
        if let Some((memory, bytes)) = unwritten {
            self.report_outside_kernels(Kind::Uninitialised, Some(Action::Read { bytes }), memory);
        }
    }

    /// What kernels have allocated from the heap at an address, if there is one, which ends with it.
    pub fn take_heap(&self, address: u64) -> Vec<u64> {
        self.ledger().heaps.remove(&address).into_iter().flat_map(|heap| heap.live.into_keys()).collect()
    }

    /// Reports the allocations that the program has not freed. None is reported twice.
    pub fn report_end(&self, has_work_left: bool) {
        if has_work_left {
            (self.report)(Finding::new(Kind::Unfinished));
        }
        let leaks = self.ledger().take_leaks();
        leaks.into_iter().for_each(|leak| self.report_outside_kernels(Kind::Leak, None, leak));
    }
}

impl Checker for Checks {
    fn annotate(&self, code: CodeId, notes: Notes) {
        self.notes.lock(&*self.host).insert(code, Arc::new(notes));
    }

    fn allocated(&self, address: u64, kind: MemoryKind) {
        self.ledger().give_to_program(address, Some(kind));
    }

    fn holds_variables(&self, address: u64, variables: Vec<Variable>) {
        self.ledger().set_variables(address, variables);
    }

    fn holds_heap(&self, address: u64, room: u64) {
        self.ledger().heaps.entry(address).or_insert(Heap { room, live: BTreeMap::new() });
    }

    fn admits(&self, action: Action, address: u64) -> bool {
        let (Action::Read { bytes } | Action::Write { bytes }) = action else { return true };
        let Some(kind) = self.ledger().refuses_host(address, bytes) else { return true };
        let memory = self.ledger().describe(address);
        self.report_outside_kernels(kind, Some(action), memory);
        false
    }

    fn refused_release(&self, address: u64) {
        let memory = self.ledger().describe(address);
        self.report_outside_kernels(Kind::BadFree, Some(Action::Free), memory);
    }

    fn released(&self, address: u64) {
        self.ledger().release(address);
    }

    fn expired(&self, address: u64) {
        let leak = self.ledger().expire(address);
        leak.into_iter().for_each(|leak| self.report_outside_kernels(Kind::Leak, None, leak));
    }
}
