//! The guest's side: a [`Backend`] whose work is carried out by requests.

mod link;
mod mirror;
mod transfer;

use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use core::sync::atomic::Ordering;
use core::time::Duration;

use cutover_core::backend::queue::{Mark, Outcome, Queue, Work};
use cutover_core::backend::{
    Access, Backend, BackendError, CodeId, Command, EventId, Fault, FaultKind, Launch, Limits, MemoryKind, Properties,
    StreamId, Transfer, VendorError,
};
use cutover_core::host::Host;
use cutover_core::ir::{Kernel, Type};
use cutover_core::sync::{Guard, Mutex};
use cutover_interp::Allocation;
use embedded_io::{Read, Write};

use crate::wire::{Area, Device, MAGIC, MAX_LAUNCHES, Refusal, Reply, Request, VERSION};
use link::{Link, Result};
use mirror::Mirror;
use transfer::Mover;

/// After each turn of a launch, the guest naps for this share of the launch's age, so that other threads can make their
/// requests and a host with threads of its own is not asked without pause.
const NAP_SHARE: u64 = 16;
const MAX_NAP_NS: u64 = 500_000;

const HIDDEN_MEMORY: &str = "on remote, kernels reach pinned or registered memory only after a pointer into it has been \
                             passed to one or copied to the device, which may explain the next fault";

/// A device at the other end of a stream, which a [`Handler`](crate::Handler) serves.
///
/// It has no threads. Work advances inside [`Backend::synchronize`], [`Backend::wait`] and [`Backend::poll`]. If the
/// stream fails, all work ends and [`Backend::failure`] says why.
pub struct Remote {
    queue: Queue<Job>,
    link: Arc<Link>,
    /// Whoever runs work holds it, so that no kernel has a turn while another thread reconciles.
    mirror: Mutex<Mirror>,
    device: Device,
    /// Present if it has pinned, registered and managed memory.
    claim: Option<Claim>,
}

/// Keeps the guest from ever using some addresses itself, and says whether that was still possible.
type Claim = fn(address: u64, bytes: u64) -> bool;

struct Job {
    launch: Launch,
    started: Option<Started>,
}

/// A launch that the host knows, and is told to cancel if this is dropped.
struct Started {
    link: Arc<Link>,
    number: u64,
    since_ns: u64,
    has_ended: bool,
}

impl Drop for Started {
    fn drop(&mut self) {
        let launch = self.number;
        if !self.has_ended && self.link.tell(&Request::Cancel { launch }).is_err() {
            // A host that cannot cancel is waited for, or the kernel would outlive its memory.
            while self.link.ask(&Request::Run { launch }, |reply| Some(reply == Reply::Running)) == Ok(true) {
                self.link.host.sleep(Duration::from_nanos(MAX_NAP_NS));
            }
        }
        self.link.launches.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Remote {
    /// Greets the handler at the other end of a stream. The device has no memory that the guest can reach.
    pub fn connect(stream: impl Read + Write + Send + 'static, host: Arc<dyn Host>) -> Result<Self> {
        let link = Arc::new(Link::new(stream, host.clone()));
        let hello = Request::Hello { magic: MAGIC, version: VERSION };
        let device = link.ask(&hello, |reply| if let Reply::Device(device) = reply { Some(device) } else { None })?;
        Ok(Self { queue: Queue::new(host), link, mirror: Mutex::default(), device, claim: None })
    }

    /// Adds pinned, registered and managed memory. Addresses then say which kind they are, so `claim` is called for
    /// device memory that has the host's real ones.
    ///
    /// # Safety
    /// As for [`Interpreter::hosted`](cutover_interp::Interpreter::hosted).
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn with_host_memory(self, claim: Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }

    /// Gives some work a turn, or sleeps until there may be some. A thread that calls this in a loop makes launches
    /// advance while nobody waits for them.
    #[doc(hidden)]
    pub fn run_or_sleep(&self) {
        self.queue.run_or_sleep(|work| self.run(work));
    }

    fn mirror(&self) -> Guard<'_, Mirror> {
        self.mirror.lock(&*self.link.host)
    }

    fn run_until(&self, mark: Mark) {
        self.queue.run_until(mark, |work| self.run(work));
    }

    fn run(&self, work: Work<Job>) -> Outcome<Job> {
        match work {
            Work::Transfer(transfer) => {
                let moved = self.transfer(transfer);
                moved.map_or_else(|error| Outcome::Faulted(Fault::of_transfer(fault_kind(error))), |()| Outcome::Done)
            }
            Work::Launch(job) => self.give_turn(job).unwrap_or_else(|error| {
                Outcome::Faulted(Fault { kind: fault_kind(error), kernel: "(a launch)".into(), line: None })
            }),
        }
    }

    fn allocate_on_device(&self, bytes: u64) -> Result<u64> {
        let address = self.link.number(&Request::Allocate { bytes, at: None })?;
        if self.device.allocates_at || self.claim.is_none_or(|claim| claim(address, bytes)) {
            return Ok(address);
        }
        self.link.tell(&Request::Free { address })?;
        Err(Refusal::new(Refusal::OUT_OF_MEMORY, "the host's memory lies at addresses that this process uses too")
            .into())
    }

    fn transfer(&self, transfer: Transfer) -> Result<()> {
        let (link, mirror) = (&*self.link, &mut *self.mirror());
        mirror.keep_up(link)?;
        Mover { link, mirror, can_expose: self.device.allocates_at }.run(transfer)?;
        mirror.keep_up(link)
    }

    fn give_turn(&self, Job { launch, started }: Job) -> Result<Outcome<Job>> {
        let mut mirror = self.mirror();
        if started.is_none() && self.link.launches.load(Ordering::Relaxed) >= MAX_LAUNCHES {
            return Ok(Outcome::Paused(Job { launch, started }));
        }
        let mut started = started.map_or_else(|| self.start(&launch, &mut mirror), Ok)?;
        let ending = self.link.ask(&Request::Run { launch: started.number }, |reply| match reply {
            Reply::Running => Some(None),
            Reply::Done => Some(Some(Outcome::Done)),
            Reply::Faulted { kind, kernel, line } => {
                Some(Some(Outcome::Faulted(Fault { kind: kind.into(), kernel, line })))
            }
            _ => None,
        })?;
        started.has_ended = ending.is_some();
        mirror.after_turn(started.has_ended, &self.link)?;
        if mirror.hides_any() && matches!(ending, Some(Outcome::Faulted(Fault { kind: FaultKind::IllegalAddress, .. })))
        {
            self.link.host.log(format_args!("{HIDDEN_MEMORY}"));
        }
        drop(mirror);
        Ok(ending.unwrap_or_else(|| {
            let host = &self.link.host;
            host.sleep(Duration::from_nanos(MAX_NAP_NS.min((host.now_ns() - started.since_ns) / NAP_SHARE)));
            Outcome::Paused(Job { launch, started: Some(started) })
        }))
    }

    fn start(&self, launch: &Launch, mirror: &mut Mirror) -> Result<Started> {
        let &Launch { code: CodeId(code), grid, block, dynamic_shared_bytes, cooperative, ref params } = launch;
        let reached = mirror.pointed_into(0, params);
        if !reached.is_empty() && !self.device.allocates_at {
            return Err(BackendError::Unsupported("a kernel's access to the guest's pinned or registered memory"));
        }
        mirror.expose(reached, &self.link)?;
        mirror.reconcile(&self.link)?;
        let start = Request::Start { code, grid, block, shared_bytes: dynamic_shared_bytes, cooperative, params };
        let number = self.link.number(&start)?;
        self.link.launches.fetch_add(1, Ordering::Relaxed);
        Ok(Started { link: self.link.clone(), number, since_ns: self.link.host.now_ns(), has_ended: false })
    }
}

fn fault_kind(error: BackendError) -> FaultKind {
    match error {
        BackendError::Vendor(error) => FaultKind::Vendor(error),
        other => FaultKind::Backend(other.to_string()),
    }
}

impl Backend for Remote {
    cutover_core::delegate_to_queue!(queue);

    fn properties(&self) -> Properties {
        let Device { ref name, memory_bytes, processors, block_threads, shared_bytes, local_bytes, .. } = self.device;
        Properties {
            name: format!("{name} (remote)"),
            memory_bytes,
            processors,
            limits: Limits { block_threads, shared_bytes, local_bytes },
            host_memory: self.claim.is_some(),
            managed_memory: self.claim.is_some() && self.device.allocates_at,
            registered_memory: self.claim.is_some(),
            cooperative: self.device.cooperative,
            procedures: self.device.procedures,
            value_waits: true,
            ..Properties::default()
        }
    }

    fn failure(&self) -> Option<VendorError> {
        self.link.failure()
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        if kind == MemoryKind::Device {
            return self.allocate_on_device(bytes);
        }
        if self.claim.is_none() {
            return Err(BackendError::Unsupported("host memory"));
        }
        let memory = Allocation::new(bytes).ok_or(BackendError::OutOfMemory)?;
        let (address, mut mirror) = (memory.address, self.mirror());
        mirror.add(memory);
        // Managed memory is meant for kernels, so a lack of room for it should show now.
        let exposed = mirror.expose((kind == MemoryKind::Managed).then_some(address), &self.link);
        exposed.map(|()| address).inspect_err(|_| _ = mirror.remove(address))
    }

    fn free(&self, address: u64) {
        let mut mirror = self.mirror();
        if mirror.remove(address) {
            // This fails only if the host has gone, and the memory with it.
            _ = self.link.tell(&Request::Free { address });
        }
    }

    #[allow(unsafe_code)]
    fn register(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        if self.claim.is_none() {
            return Err(BackendError::Unsupported("registering host memory on this backend"));
        }
        // SAFETY: the caller of `with_host_memory` vouches for what is registered.
        self.mirror().add(unsafe { Allocation::lent(address, bytes, access) });
        Ok(())
    }

    fn unregister(&self, address: u64) {
        self.free(address);
    }

    fn compile(&self, kernel: &Kernel) -> Result<CodeId> {
        let (text, limit) = (kernel.to_string(), self.device.text_bytes);
        if text.len() as u64 > limit {
            return Err(BackendError::Compile(format!("its IR is longer than the host's limit of {limit} bytes")));
        }
        self.link.number(&Request::Compile { text: &text }).map(CodeId)
    }

    fn release_code(&self, CodeId(code): CodeId) {
        _ = self.link.tell(&Request::Release { code });
    }

    fn submit(&self, stream: StreamId, command: Command) -> Result<()> {
        self.queue.submit(stream, command, |launch| Ok(Job { launch, started: None }))
    }

    fn cancel(&self, stream: StreamId) -> Result<()> {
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
        let mut mirror = self.mirror();
        // No answer would end a wait for a value. If the link has failed, so will the read.
        _ = mirror.keep_up(&self.link);
        if let Some(memory) = mirror.find(address) {
            return Some(memory.load(address, ty));
        }
        let mut word = [0; size_of::<u64>()];
        self.link.read(Area::linear(address, ty.bytes().into()), &mut word[..ty.bytes() as usize]).ok()?;
        Some(u64::from_le_bytes(word))
    }

    /// The host chooses how long a turn is, so this gives one whatever `steps` says.
    fn poll(&self, _steps: u64) -> bool {
        self.queue.run_next(|work| self.run(work));
        self.queue.is_busy()
    }
}
