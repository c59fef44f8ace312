//! A backend around an interpreter, which panics if its user breaks a rule of the trait, and can fail one call.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cutover_embed::backend::{
    Backend, BackendError, CodeId, Command, EventId, Fault, Interpreter, Kernel, MemoryKind, Properties, Quota, Rows,
    StreamId, Transfer,
};

use crate::Recorder;

type Result<T> = std::result::Result<T, BackendError>;

/// The wrapper.
pub struct Spy {
    inner: Interpreter,
    is_plain: bool,
    state: Mutex<State>,
}

/// How much a backend's user holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Held {
    pub bytes: u64,
    pub codes: usize,
    pub streams: usize,
    pub events: usize,
}

#[derive(Default)]
struct State {
    allocations: BTreeMap<u64, u64>,
    /// The size of each one's parameters.
    codes: HashMap<CodeId, u32>,
    /// The code that each has launched.
    streams: HashMap<StreamId, HashSet<CodeId>>,
    events: HashSet<EventId>,
    /// How many calls succeed before one fails.
    countdown: Option<usize>,
}

impl Spy {
    /// One around an isolated interpreter with no limit of its own.
    pub fn new() -> Arc<Self> {
        Self::make(false)
    }

    /// One that, like `cpu`, can neither cancel nor allocate at a chosen address.
    pub fn plain() -> Arc<Self> {
        Self::make(true)
    }

    fn make(is_plain: bool) -> Arc<Self> {
        let inner = Interpreter::isolated(Arc::new(Recorder::default()), u64::MAX);
        Arc::new(Self { inner, is_plain, state: Mutex::default() })
    }

    /// Of the calls that can fail, makes the one after so many more do so.
    pub fn fail_after(&self, calls: usize) {
        self.state().countdown = Some(calls);
    }

    /// Whether that has happened. If not, it never will.
    pub fn has_failed(&self) -> bool {
        self.state().countdown.take().is_none()
    }

    /// What its user holds.
    pub fn held(&self) -> Held {
        let State { allocations, codes, streams, events, .. } = &*self.state();
        Held { bytes: allocations.values().sum(), codes: codes.len(), streams: streams.len(), events: events.len() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn count_call(&self) -> Result<()> {
        let countdown = &mut self.state().countdown;
        let fails = *countdown == Some(0);
        *countdown = countdown.and_then(|calls| calls.checked_sub(1));
        if fails { Err(BackendError::OutOfMemory) } else { Ok(()) }
    }

    fn live_stream(&self, stream: StreamId) -> StreamId {
        assert!(self.state().streams.contains_key(&stream));
        stream
    }

    fn live_event(&self, event: EventId) -> EventId {
        assert!(self.state().events.contains(&event));
        event
    }

    fn new_event(&self, make: impl FnOnce() -> Result<EventId>) -> Result<EventId> {
        self.count_call().and_then(|()| make()).inspect(|&event| _ = self.state().events.insert(event))
    }

    fn check_rows(&self, rows: Rows) {
        assert!(rows.bytes() > 0 && (rows.height == 1 || rows.pitch >= rows.width));
        let state = self.state();
        assert!(
            state
                .allocations
                .range(..=rows.start)
                .next_back()
                .is_some_and(|(start, bytes)| rows.end() <= start + bytes)
        );
    }
}

impl Backend for Spy {
    fn properties(&self) -> Properties {
        Properties { allocates_at: !self.is_plain, ..self.inner.properties() }
    }

    fn set_quota(&self, quota: Quota) -> Result<()> {
        self.count_call().and_then(|()| self.inner.set_quota(quota))
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        self.count_call()?;
        self.inner.allocate(bytes, kind).inspect(|&address| _ = self.state().allocations.insert(address, bytes))
    }

    fn allocate_at(&self, address: u64, bytes: u64) -> Result<()> {
        self.count_call()?;
        self.inner.allocate_at(address, bytes)?;
        let allocations = &mut self.state().allocations;
        assert!(allocations.iter().all(|(&start, &length)| start + length <= address || address + bytes <= start));
        allocations.insert(address, bytes);
        Ok(())
    }

    fn free(&self, address: u64) {
        assert!(self.state().allocations.remove(&address).is_some());
        self.inner.free(address);
    }

    fn compile(&self, kernel: &Kernel) -> Result<CodeId> {
        self.count_call()?;
        self.inner.compile(kernel).inspect(|&code| _ = self.state().codes.insert(code, kernel.param_bytes()))
    }

    fn specialise(&self, code: CodeId, _: [u32; 3]) -> Result<()> {
        assert!(self.state().codes.contains_key(&code));
        self.count_call()
    }

    fn release_code(&self, code: CodeId) {
        let mut state = self.state();
        assert!(state.codes.remove(&code).is_some());
        assert!(state.streams.iter().all(|(&stream, used)| !used.contains(&code) || self.inner.is_idle(stream)));
        self.inner.release_code(code);
    }

    fn create_stream(&self) -> Result<StreamId> {
        self.count_call()?;
        self.inner.create_stream().inspect(|&stream| _ = self.state().streams.insert(stream, HashSet::new()))
    }

    fn prefer(&self, stream: StreamId, urgency: u32) {
        self.inner.prefer(self.live_stream(stream), urgency);
    }

    fn destroy_stream(&self, stream: StreamId) {
        assert!(self.state().streams.remove(&stream).is_some() && self.inner.is_idle(stream));
        self.inner.destroy_stream(stream);
    }

    fn submit(&self, stream: StreamId, command: Command) -> Result<()> {
        match &command {
            Command::Transfer(Transfer::Copy { to, from }) => {
                assert_eq!((to.width, to.count()), (from.width, from.count()));
                [to, from].into_iter().for_each(|&rows| self.check_rows(rows));
            }
            Command::Transfer(transfer) => self.check_rows(transfer.rows()),
            Command::Launch(launch) => {
                let threads: u128 = launch.block.map(u128::from).iter().product();
                assert!((1..=1024).contains(&threads) && !launch.grid.contains(&0));
                assert_eq!(self.state().codes[&launch.code] as usize, launch.params.len());
                self.state().streams.get_mut(&stream).unwrap().insert(launch.code);
            }
            Command::Wait(event) => _ = self.live_event(*event),
        }
        self.count_call().and_then(|()| self.inner.submit(self.live_stream(stream), command))
    }

    fn cancel(&self, stream: StreamId) -> Result<()> {
        if self.is_plain {
            return Err(BackendError::Unsupported("cancelling"));
        }
        self.count_call().and_then(|()| self.inner.cancel(self.live_stream(stream)))
    }

    fn is_idle(&self, stream: StreamId) -> bool {
        self.inner.is_idle(self.live_stream(stream))
    }

    fn synchronize(&self, stream: StreamId) {
        self.inner.synchronize(self.live_stream(stream));
    }

    fn fault(&self, stream: StreamId) -> Option<Fault> {
        self.inner.fault(self.live_stream(stream))
    }

    fn record(&self, stream: StreamId) -> Result<EventId> {
        self.new_event(|| self.inner.record(self.live_stream(stream)))
    }

    fn create_gate(&self) -> Result<EventId> {
        self.new_event(|| self.inner.create_gate())
    }

    fn reached_at(&self, event: EventId) -> Option<u64> {
        self.inner.reached_at(self.live_event(event))
    }

    fn wait(&self, event: EventId) {
        self.inner.wait(self.live_event(event));
    }

    fn release_event(&self, event: EventId) {
        assert!(self.state().events.remove(&event));
        self.inner.release_event(event);
    }

    fn poll(&self, steps: u64) -> bool {
        self.inner.poll(steps)
    }
}
