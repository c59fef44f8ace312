//! [`Gpu`]: the `Backend` trait over [`Streams`].
//!
//! One lock guards a device. Work is handed to the runtime under it, and it is never held while waiting or compiling.
//! Whoever waits for a stream also sends on its held commands. So that they go on when nobody does, a thread looks
//! again and again for as long as some command waits for the host to see work finish, and then ends.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{mem, thread};

use cutover_core::backend::{
    Access, Backend, BackendError, CodeId, CodeLimits, Command, EventId, Fault, FaultKind, Inbox, MemoryKind,
    PhysicalId, Properties, Rows, StreamId, Transfer, VendorError, VirtualMemory,
};
use cutover_core::ir::{self, Type, simt};

use crate::device::lasting;
use crate::exit::{self, Close};
use crate::kernel::Kernel;
use crate::memory::pointer;
use crate::stream::Mark;
use crate::streams::{Obstacle, Streams};
use crate::{Result, Runtime, lock};

/// How long the attendant sleeps between looks, and how many it takes after the last that was needed.
const NAP: Duration = Duration::from_micros(250);
const SPARE_LOOKS: u32 = 100;
/// How long closing waits for work and for other threads' calls. A kernel may never end.
const PATIENCE: Duration = Duration::from_secs(2);
/// Doomed memory is freed even on a busy device once it is this fraction of the whole.
const DOOMED_SHARE: u64 = 4;

/// One GPU.
pub struct Gpu<R: Runtime> {
    this: Weak<Self>,
    properties: Properties,
    has_virtual_memory: bool,
    /// `None` once it has been closed.
    streams: Mutex<Option<Streams<R>>>,
    /// Signalled when a gate opens, and on closing.
    gates: Condvar,
    /// Changed only under the lock.
    has_attendant: AtomicBool,
    /// What is said of work that had not finished at the closing.
    abandoned: OnceLock<VendorError>,
}

impl<R: Runtime> Gpu<R> {
    /// Makes a backend of a device.
    ///
    /// # Safety
    /// Kernels and commands write memory that the host can reach. The caller answers for every kernel that is
    /// launched, and for the rules of [`Backend`].
    pub unsafe fn new(runtime: R) -> Arc<Self> {
        let gpu = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            properties: Properties {
                host_memory: true,
                value_waits: true,
                vendor_compiler: true,
                ..runtime.properties()
            },
            has_virtual_memory: runtime.virtual_memory().is_some(),
            streams: Mutex::new(Some(Streams::new(runtime))),
            gates: Condvar::new(),
            has_attendant: AtomicBool::new(false),
            abandoned: OnceLock::new(),
        });
        exit::watch(gpu.this.clone());
        gpu
    }

    /// Runs `action` under the lock, unless the device has been closed.
    fn with<T>(&self, action: impl FnOnce(&mut Streams<R>) -> T) -> Result<T> {
        let mut guard = lock(&self.streams);
        let streams = guard.as_mut().ok_or(BackendError::Exiting)?;
        let result = action(streams);
        self.call_attendant(streams);
        Ok(result)
    }

    /// Calls the runtime with no lock held. Closing waits for those who have a share of it.
    fn call<T>(&self, action: impl FnOnce(&R) -> Result<T>) -> Result<T> {
        let runtime = self.with(|streams| streams.device.check().map(|()| streams.device.runtime.clone()))??;
        action(&runtime).inspect_err(|error| _ = self.with(|streams| streams.device.note(error)))
    }

    /// The same, for giving something back. That is worth trying on a device that has failed.
    fn give_back<T>(&self, take: impl FnOnce(&mut Streams<R>) -> T, give: impl FnOnce(&R, T)) {
        if let Ok((runtime, taken)) = self.with(|streams| (streams.device.runtime.clone(), take(streams))) {
            give(&runtime, taken);
        }
    }

    fn call_attendant(&self, streams: &Streams<R>) {
        if streams.needs_attention() && !self.has_attendant.load(Ordering::Relaxed) {
            let this = self.this.clone();
            // With no thread, held commands still go on whenever the program asks about them.
            let thread = thread::Builder::new().name("cutover-gpu".into()).spawn(move || Self::attend(&this));
            self.has_attendant.store(thread.is_ok(), Ordering::Relaxed);
        }
    }

    fn attend(this: &Weak<Self>) {
        let mut looks_left = SPARE_LOOKS;
        while looks_left > 0 {
            thread::sleep(NAP);
            let Some(gpu) = this.upgrade() else { return };
            let Some(streams) = &mut *lock(&gpu.streams) else { return };
            streams.send_stalled();
            looks_left = if streams.needs_attention() { SPARE_LOOKS } else { looks_left - 1 };
            gpu.has_attendant.store(looks_left > 0, Ordering::Relaxed);
        }
    }

    fn wait_for(&self, find: impl FnOnce(&Streams<R>) -> Option<Mark>) {
        let mut guard = lock(&self.streams);
        let Some(mark) = guard.as_ref().and_then(find) else { return };
        while let Some(streams) = &mut *guard {
            let obstacle = streams.obstacle(mark);
            self.call_attendant(streams);
            guard = match obstacle {
                None => return,
                Some(Obstacle::Gate) => self.gates.wait(guard).unwrap_or_else(PoisonError::into_inner),
                Some(Obstacle::Work(event)) => {
                    let runtime = streams.device.runtime.clone();
                    drop(guard);
                    if let Err(error) = runtime.wait(&event) {
                        _ = self.with(|streams| streams.device.fail(error));
                    }
                    drop((event, runtime));
                    lock(&self.streams)
                }
            };
        }
    }

    /// Runs a transfer of the backend's own, ahead of the program's streams.
    fn run_urgently(&self, transfer: Transfer) -> Result<()> {
        let stream = self.create_stream()?;
        self.prefer(stream, 1);
        let submitted = self.submit(stream, transfer.into());
        self.synchronize(stream);
        let failure = match self.fault(stream) {
            Some(Fault { kind: FaultKind::Vendor(error), .. }) => Some(error),
            _ => self.failure(),
        };
        self.destroy_stream(stream);
        failure.map_or(submitted, |error| Err(BackendError::Vendor(error)))
    }

    /// Tries to get memory, and again if there is none and some that is unused can be freed.
    fn with_room<T>(&self, get: impl Fn(&R) -> Result<T>) -> Result<T> {
        self.call(|runtime| match get(runtime) {
            Err(BackendError::OutOfMemory)
                if self.with(|streams| streams.device.memory.take_unused())?.free(runtime) =>
            {
                get(runtime)
            }
            outcome => outcome,
        })
    }

    /// Calls what may start the vendor's compiler.
    fn build<T>(&self, action: impl FnOnce(&R) -> Result<T>) -> Result<T> {
        self.call(|runtime| {
            let built = action(runtime);
            exit::go_first();
            built
        })
    }

    /// Ends all use of the runtime. If `gives_back` says so, everything is freed, provided that nothing uses it.
    fn close(&self, gives_back: impl FnOnce(&R) -> bool) {
        let mut guard = lock(&self.streams);
        let Some(mut streams) = guard.take() else { return };
        let (gives_back, deadline) = (gives_back(&streams.device.runtime), Instant::now() + PATIENCE);
        let mut has_work = streams.observe_all();
        while gives_back && has_work && Instant::now() < deadline {
            thread::sleep(NAP);
            has_work = streams.observe_all();
        }
        if let Some(cause) = streams.device.failure.clone().or(has_work.then(|| lasting(BackendError::Exiting))) {
            self.abandoned.get_or_init(|| cause);
        }
        drop(guard);
        self.gates.notify_all();

        let is_in_use = |streams: &Streams<R>| Arc::strong_count(&streams.device.runtime) > 1;
        while is_in_use(&streams) && Instant::now() < deadline {
            thread::sleep(NAP);
        }
        let is_quiet = streams.device.is_idle() && !is_in_use(&streams);
        if is_quiet && gives_back {
            return streams.release_all();
        }
        if is_quiet && streams.device.runtime.minds_leaks() {
            streams.device.release_own();
        }
        mem::forget(streams);
    }
}

impl<R: Runtime> Close for Gpu<R> {
    fn close_at_exit(&self) {
        self.close(R::is_checked_for_leaks);
    }
}

impl<R: Runtime> Drop for Gpu<R> {
    fn drop(&mut self) {
        self.close(|_| true);
    }
}

impl<R: Runtime> Backend for Gpu<R> {
    fn properties(&self) -> Properties {
        self.properties.clone()
    }

    fn failure(&self) -> Option<VendorError> {
        self.with(|streams| streams.device.failure.clone()).unwrap_or_else(|_| self.abandoned.get().cloned())
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        let bytes = bytes.max(1);
        let address = self.with_room(|runtime| runtime.allocate(bytes, kind))?;
        self.with(|streams| streams.device.memory.insert(address, bytes, Some(kind)))?;
        if kind == MemoryKind::Host {
            // SAFETY: the runtime vouches for host memory, and nobody else knows of this yet.
            unsafe { pointer::<u8>(address).write_bytes(0, bytes as usize) };
        } else {
            self.run_urgently(Transfer::clear(address, bytes)).inspect_err(|_| self.free(address))?;
        }
        Ok(address)
    }

    fn free(&self, address: u64) {
        let take = |streams: &mut Streams<R>| {
            streams.device.memory.remove(address);
            streams.observe_all();
            let memory = &mut streams.device.memory;
            (memory.doomed_bytes() > self.properties.memory_bytes / DOOMED_SHARE).then(|| memory.take_doomed())
        };
        self.give_back(take, |runtime, doomed| _ = doomed.map(|doomed| doomed.free(runtime)));
    }

    fn register(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        self.call(|runtime| runtime.register(address, bytes, access))?;
        self.with(|streams| streams.device.memory.insert(address, bytes, None))
    }

    fn unregister(&self, address: u64) {
        self.give_back(|streams| streams.device.memory.remove(address), |runtime, ()| runtime.unregister(address));
    }

    fn virtual_memory(&self) -> Option<&dyn VirtualMemory> {
        self.has_virtual_memory.then_some(self)
    }

    fn compile(&self, kernel: &ir::Kernel) -> Result<CodeId> {
        let program = simt::Program::new(kernel, self.call(|runtime| Ok(runtime.hardware()))?);
        let file = self.build(|runtime| runtime.translate(&program))?;
        Ok(self.load(&file, &[(kernel.name(), program.layout)])?[0])
    }

    fn load(&self, file: &[u8], kernels: &[(&str, simt::Layout)]) -> Result<Vec<CodeId>> {
        self.build(|runtime| {
            let loaded = Kernel::load_all(runtime, file, kernels, self.properties.limits.shared_bytes)?;
            self.with(|streams| loaded.into_iter().map(|kernel| streams.add_kernel(kernel)).collect())
        })
    }

    fn specialise(&self, code: CodeId, block: [u32; 3]) -> Result<()> {
        self.build(|runtime| runtime.specialise(&self.with(|streams| streams.kernel(code))??.function, block))
    }

    fn code_limits(&self, code: CodeId) -> Option<CodeLimits> {
        self.with(|streams| streams.device.kernels.get(&code).map(|kernel| kernel.limits)).ok()?
    }

    fn resident_blocks(&self, code: CodeId, threads: u32, dynamic_shared_bytes: u32) -> Option<u32> {
        let ask = |runtime: &R| {
            let kernel = self.with(|streams| streams.kernel(code))??;
            Ok(runtime.resident_blocks(&kernel.function, threads, kernel.layout.shared_bytes(dynamic_shared_bytes)))
        };
        self.call(ask).ok()?
    }

    fn release_code(&self, code: CodeId) {
        self.give_back(|streams| streams.device.kernels.remove(&code), |_, kernel| drop(kernel));
    }

    fn create_stream(&self) -> Result<StreamId> {
        self.with(Streams::create)
    }

    fn prefer(&self, stream: StreamId, urgency: u32) {
        _ = self.with(|streams| streams.prefer(stream, urgency > 0));
    }

    fn destroy_stream(&self, stream: StreamId) {
        // It has no work left, but that may not have been seen yet.
        self.synchronize(stream);
        _ = self.with(|streams| streams.destroy(stream));
    }

    fn submit(&self, stream: StreamId, command: Command) -> Result<()> {
        self.with(|streams| streams.submit(stream, command))?
    }

    fn is_idle(&self, stream: StreamId) -> bool {
        self.with(|streams| streams.obstacle(streams.end(stream)).is_none()).unwrap_or(true)
    }

    fn synchronize(&self, stream: StreamId) {
        self.wait_for(|streams| Some(streams.end(stream)));
    }

    fn fault(&self, stream: StreamId) -> Option<Fault> {
        self.with(|streams| streams.fault(stream)).ok()?
    }

    fn record(&self, stream: StreamId) -> Result<EventId> {
        self.with(|streams| streams.record(stream))?
    }

    fn reached_at(&self, event: EventId) -> Option<u64> {
        self.with(|streams| streams.reached_at(event)).unwrap_or(Some(0))
    }

    fn wait(&self, event: EventId) {
        self.wait_for(|streams| streams.mark_of(event));
    }

    fn release_event(&self, event: EventId) {
        if self.with(|streams| streams.release_event(event)) == Ok(true) {
            self.gates.notify_all();
        }
    }

    fn create_gate(&self) -> Result<EventId> {
        self.with(Streams::create_gate)
    }

    fn peek(&self, address: u64, ty: Type) -> Option<u64> {
        // SAFETY: the word is aligned, and the lock keeps its host memory from being freed.
        let load = || unsafe {
            match ty {
                Type::B32 => AtomicU32::from_ptr(pointer(address)).load(Ordering::Acquire).into(),
                _ => AtomicU64::from_ptr(pointer(address)).load(Ordering::Acquire),
            }
        };
        self.with(|streams| streams.device.memory.is_on_host(address).then(load)).ok()?.or_else(|| {
            let inbox = Inbox::default();
            self.run_urgently(inbox.download(Rows::linear(address, ty.bytes().into()))).ok()?;
            Some(inbox.take().iter().rfold(0, |word, &byte| word << u8::BITS | u64::from(byte)))
        })
    }

    fn poll(&self, _steps: u64) -> bool {
        self.with(Streams::observe_all).unwrap_or(false)
    }
}

fn manager(runtime: &impl Runtime) -> Result<&dyn VirtualMemory> {
    runtime.virtual_memory().ok_or(BackendError::Unsupported("virtual memory management on this backend"))
}

/// The runtime's own, for as long as it may be called.
impl<R: Runtime> VirtualMemory for Gpu<R> {
    fn reserve(&self, bytes: u64, alignment: u64, hint: u64) -> Result<u64> {
        self.call(|runtime| manager(runtime)?.reserve(bytes, alignment, hint))
    }

    fn unreserve(&self, address: u64, bytes: u64) {
        _ = self.call(|runtime| manager(runtime).map(|manager| manager.unreserve(address, bytes)));
    }

    fn create(&self, bytes: u64) -> Result<PhysicalId> {
        self.with_room(|runtime| manager(runtime)?.create(bytes))
    }

    fn release(&self, physical: PhysicalId, bytes: u64) {
        _ = self.call(|runtime| manager(runtime).map(|manager| manager.release(physical, bytes)));
    }

    fn map(&self, address: u64, bytes: u64, physical: PhysicalId) -> Result<()> {
        self.call(|runtime| manager(runtime)?.map(address, bytes, physical))
    }

    fn protect(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        self.call(|runtime| manager(runtime)?.protect(address, bytes, access))
    }

    fn unmap(&self, address: u64, bytes: u64) {
        _ = self.call(|runtime| manager(runtime).map(|manager| manager.unmap(address, bytes)));
    }
}
