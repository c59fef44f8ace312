//! A backend that interprets kernels a warp at a time, and needs no operating system.
//!
//! Kernels are not trusted. Every access is checked for bounds and alignment, so a kernel touches
//! only this interpreter's allocations, and it can be paused after any instruction.
//!
//! The interpreter has no threads. Work runs inside [`Backend::synchronize`], [`Backend::wait`],
//! [`Backend::poll`] and [`Interpreter::run_or_sleep`], in slices that go round the streams. The
//! blocks of a launch run one after another, in order.

#![no_std]
#![deny(unsafe_code, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable)]

extern crate alloc;

mod allocation;
mod arithmetic;
mod check;
mod grid;
mod memory;
mod program;
mod quota;
mod registers;
mod spaces;
mod transfer;
mod warp;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering};

use cutover_core::backend::queue::{Mark, Outcome, Queue, Work};
use cutover_core::backend::{
    Access, Backend, BackendError, CodeId, Command, EventId, MemoryKind, Properties, Quota, StreamId, VirtualMemory,
};
use cutover_core::check::{Checker, Finding};
use cutover_core::host::Host;
use cutover_core::ir::{Kernel, Type};
use cutover_core::sync::Mutex;
use hashbrown::HashMap;

#[doc(hidden)]
pub use allocation::Allocation;
use check::{Checks, LaunchWatch};
use grid::Job;
use memory::{Addresses, Memory};
use program::Program;
use quota::Allowance;

/// How many instructions a launch runs before the other streams have a turn.
const SLICE_STEPS: u64 = 1 << 14;

/// How long work is checked after the program has ended. It may be waiting for that program.
const LAST_WORK_NS: u64 = 10_000_000_000;

/// The interpreter, as a device.
pub struct Interpreter {
    host: Arc<dyn Host>,
    memory: Memory,
    programs: Mutex<HashMap<CodeId, Arc<Program>>>,
    next_code: AtomicU64,
    queue: Queue<Box<Job>>,
    checks: Option<Arc<Checks>>,
    allowance: Arc<Allowance>,
}

impl Interpreter {
    /// A device with `memory_bytes` of memory, at addresses that are not the host's.
    pub fn isolated(host: Arc<dyn Host>, memory_bytes: u64) -> Self {
        Self::new(host, memory_bytes, Addresses::Isolated)
    }

    /// A device with `memory_bytes` of memory at real addresses, which also has host, managed and
    /// registered memory.
    ///
    /// # Safety
    /// Kernels and commands write memory that the host can reach. While queued work may use an
    /// allocation, the host must hold no reference into it, other than to atomics. Registered
    /// memory must allow the access that it is registered with, until it is unregistered.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn hosted(host: Arc<dyn Host>, memory_bytes: u64) -> Self {
        Self::new(host, memory_bytes, Addresses::Real)
    }

    /// A device like [`Interpreter::hosted`] that looks for the program's bugs, and hands each to
    /// `report`. Its device memory has made-up addresses, none of which is used twice.
    ///
    /// # Safety
    /// As for [`Interpreter::hosted`].
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn checking(
        host: Arc<dyn Host>,
        memory_bytes: u64,
        report: impl Fn(Finding) + Send + Sync + 'static,
    ) -> Self {
        let checks = Some(Arc::new(Checks::new(host.clone(), Box::new(report))));
        Self { checks, ..Self::new(host, memory_bytes, Addresses::Mixed) }
    }

    /// If it checks, runs the work that the program has not waited for, and reports what it has not freed. Call it
    /// when the program ends.
    #[doc(hidden)]
    pub fn end_checks(&self) {
        self.if_checking(|checks| {
            let deadline = self.host.now_ns() + LAST_WORK_NS;
            while self.poll(SLICE_STEPS) && self.host.now_ns() < deadline {}
            checks.report_end(self.queue.is_busy());
        });
    }

    fn if_checking(&self, tell: impl FnOnce(&Checks)) {
        if let Some(checks) = &self.checks {
            tell(checks);
        }
    }

    fn new(host: Arc<dyn Host>, memory_bytes: u64, addresses: Addresses) -> Self {
        Self {
            memory: Memory::new(host.clone(), memory_bytes, addresses),
            programs: Mutex::default(),
            next_code: AtomicU64::new(1),
            queue: Queue::new(host.clone()),
            checks: None,
            allowance: Allowance::unlimited(),
            host,
        }
    }

    /// Runs one slice of work, or sleeps until there may be some. A thread that calls this in a
    /// loop makes launches advance while nobody waits for them.
    #[doc(hidden)]
    pub fn run_or_sleep(&self) {
        self.queue.run_or_sleep(|work| self.run_slice(work));
    }

    fn run_until(&self, mark: Mark) {
        self.queue.run_until(mark, |work| self.run_slice(work));
    }

    fn run_slice(&self, work: Work<Box<Job>>) -> Outcome<Box<Job>> {
        self.run(work, &mut { SLICE_STEPS })
    }

    /// Runs work, and takes what it costs from `steps`.
    fn run(&self, work: Work<Box<Job>>, steps: &mut u64) -> Outcome<Box<Job>> {
        match work {
            Work::Launch(job) => job.run(&self.memory, &*self.host, steps),
            Work::Transfer(transfer) => {
                self.if_checking(|checks| checks.see_transfer(&transfer));
                transfer::run(transfer, &self.memory, steps).map_or_else(Outcome::Faulted, |()| Outcome::Done)
            }
        }
    }
}

impl Backend for Interpreter {
    cutover_core::delegate_to_queue!(queue);

    fn properties(&self) -> Properties {
        let is_hosted = self.memory.addresses != Addresses::Isolated;
        Properties {
            name: "Cutover interpreter".into(),
            memory_bytes: self.memory.limit,
            processors: 1,
            host_memory: is_hosted,
            host_atomics: is_hosted,
            managed_memory: is_hosted,
            concurrent_managed: is_hosted,
            registered_memory: is_hosted,
            allocates_at: !is_hosted,
            runs_any_block: true,
            cooperative: true,
            value_waits: true,
            times_kernels: true,
            ..Properties::default()
        }
    }

    fn set_quota(&self, quota: Quota) -> Result<(), BackendError> {
        self.allowance.set(quota);
        Ok(())
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64, BackendError> {
        if kind != MemoryKind::Device && self.memory.addresses == Addresses::Isolated {
            return Err(BackendError::Unsupported("host memory"));
        }
        let address = self.memory.allocate(bytes, kind).ok_or(BackendError::OutOfMemory)?;
        self.if_checking(|checks| checks.add_allocation(address, bytes));
        Ok(address)
    }

    fn allocate_at(&self, address: u64, bytes: u64) -> Result<(), BackendError> {
        if self.memory.addresses != Addresses::Isolated {
            return Err(BackendError::Unsupported("allocating at a chosen address"));
        }
        self.memory.allocate_at(address, bytes)
    }

    fn free(&self, address: u64) {
        self.if_checking(|checks| {
            checks.take_heap(address).into_iter().for_each(|part| self.free(part));
            checks.expired(address);
        });
        self.memory.free(address);
    }

    #[allow(unsafe_code)]
    fn register(&self, address: u64, bytes: u64, access: Access) -> Result<(), BackendError> {
        if self.memory.addresses == Addresses::Isolated {
            return Err(BackendError::Unsupported("registering host memory on this backend"));
        }
        self.if_checking(|checks| checks.add_registration(address, bytes));
        // SAFETY: only `hosted` and `checking` give real addresses, and their callers vouch for what is registered.
        self.memory.adopt(unsafe { Allocation::lent(address, bytes, access) });
        Ok(())
    }

    fn unregister(&self, address: u64) {
        self.memory.forget(address);
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        Some(&self.memory)
    }

    fn checker(&self) -> Option<&dyn Checker> {
        self.checks.as_deref().map(|checks| checks as _)
    }

    fn compile(&self, kernel: &Kernel) -> Result<CodeId, BackendError> {
        let program = Arc::new(Program::decode(kernel, &self.allowance)?);
        let code = CodeId(self.next_code.fetch_add(1, Ordering::Relaxed));
        self.programs.lock(&*self.host).insert(code, program);
        Ok(code)
    }

    fn run_ns(&self, code: CodeId) -> Option<u64> {
        Some(self.programs.lock(&*self.host).get(&code)?.run_ns.load(Ordering::Relaxed))
    }

    fn release_code(&self, code: CodeId) {
        self.programs.lock(&*self.host).remove(&code);
        self.if_checking(|checks| checks.forget_code(code));
    }

    fn submit(&self, stream: StreamId, command: Command) -> Result<(), BackendError> {
        self.queue.submit(stream, command, |launch| {
            let program = self.programs.lock(&*self.host).get(&launch.code).cloned();
            let program = program.ok_or(BackendError::Unsupported("launching released code"))?;
            let watch = self.checks.as_ref().and_then(|checks| {
                Some(Box::new(LaunchWatch::new(checks.clone(), program.clone(), checks.notes(launch.code)?, &launch)))
            });
            let lease = self.allowance.lease((size_of::<Job>() + launch.params.len()) as u64);
            Ok(Box::new(Job::new(program, launch, watch, lease.ok_or(BackendError::OutOfMemory)?)))
        })
    }

    fn cancel(&self, stream: StreamId) -> Result<(), BackendError> {
        self.queue.cancel(stream);
        Ok(())
    }

    fn synchronize(&self, stream: StreamId) {
        self.run_until(self.queue.end(stream));
    }

    fn wait(&self, event: EventId) {
        if let Some(mark) = self.queue.mark_of(event) {
            self.run_until(mark);
        }
    }

    fn peek(&self, address: u64, ty: Type) -> Option<u64> {
        Some(self.memory.find(address, ty.bytes().into(), Access::Read)?.load(address, ty))
    }

    fn poll(&self, mut steps: u64) -> bool {
        while steps > 0 {
            let slice = steps.min(SLICE_STEPS);
            let mut left = slice;
            if !self.queue.run_next(|work| self.run(work, &mut left)) {
                break;
            }
            // Even work that fails at once takes time.
            steps -= (slice - left).max(1);
        }
        self.queue.is_busy()
    }
}
