//! Contexts: primary and created ones, each thread's stack of them, and what they own.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use hashbrown::{HashMap, HashSet};

use super::device::Device;
use super::error::require;
use super::event::Event;
use super::handle::Handles;
use super::limits::Limits;
use super::module::Modules;
use super::order::{StreamKey, Streams};
use super::output::Output;
use super::owned::{Block, Queue};
use super::texture::Textures;
use super::{ContextHandle, Driver, Error, EventHandle, Result};
use crate::backend::FaultKind;
use crate::export::Local;

bitflags::bitflags! {
    /// `CUctx_flags`. They are reported back, but only `SYNC_MEMOPS` changes what the driver does.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ContextFlags: u32 {
        const SCHED_SPIN = 0x01;
        const SCHED_YIELD = 0x02;
        const SCHED_BLOCKING_SYNC = 0x04;
        const MAP_HOST = 0x08;
        const LMEM_RESIZE_TO_MAX = 0x10;
        const COREDUMP_ENABLE = 0x20;
        const USER_COREDUMP_ENABLE = 0x40;
        const SYNC_MEMOPS = 0x80;
    }
}

impl ContextFlags {
    fn checked(self) -> Result<Self> {
        let scheduling = self & (Self::SCHED_SPIN | Self::SCHED_YIELD | Self::SCHED_BLOCKING_SYNC);
        require(scheduling.bits().count_ones() <= 1).map(|()| self)
    }
}

pub(super) struct Context {
    pub handle: ContextHandle,
    pub device: Arc<Device>,
    pub flags: ContextFlags,
    pub locals: Vec<Local>,
    pub resources: Resources,
    /// How often a primary context is retained. `None` for any other.
    retained: Option<u64>,
    /// How many more calls of `cuCtxAttach` than of `cuCtxDetach` it has had.
    attached: u64,
    /// Set while the context can be used. A primary one gets a new id after each reset.
    id: Option<u64>,
}

/// Everything that a reset takes away.
#[derive(Default)]
pub(super) struct Resources {
    pub streams: Streams,
    pub events: HashMap<EventHandle, Event>,
    pub modules: Modules,
    pub textures: Textures,
    /// The contexts whose memory its kernels may use.
    pub peers: HashSet<ContextHandle>,
    pub output: Output,
    /// What kernels `malloc` from, once one that does has been launched.
    pub heap: Option<Block>,
    pub limits: Limits,
    /// See [`Hidden::Versions`](crate::ptx::Hidden::Versions).
    pub versions: Option<Block>,
    /// How many kernels have been launched.
    pub launches: u64,
    pub fault: Option<FaultKind>,
}

impl Context {
    fn new(handles: &Handles, device: &Arc<Device>) -> Self {
        Self {
            handle: ContextHandle(handles.next()),
            device: device.clone(),
            flags: ContextFlags::empty(),
            locals: Vec::new(),
            resources: Resources::default(),
            retained: None,
            attached: 0,
            id: None,
        }
    }

    pub fn is_primary(&self) -> bool {
        self.retained.is_some()
    }

    pub fn is_active(&self) -> bool {
        self.id.is_some()
    }

    /// The context, if it can take work.
    pub fn usable(&mut self) -> Result<&mut Self> {
        match (self.id, &self.resources.fault) {
            (None, _) => Err(Error::ContextIsDestroyed),
            (_, Some(fault)) => Err(Error::Fault(fault.clone())),
            _ => Ok(self),
        }
    }
}

/// All contexts, and which is current where. There are few, so they are searched in turn.
pub(super) struct Contexts {
    /// The primary contexts come first, in the order of their devices.
    all: Vec<Context>,
    stacks: HashMap<u64, Vec<ContextHandle>>,
}

impl Contexts {
    pub fn with_primaries(devices: &[Arc<Device>], handles: &Handles) -> Self {
        let primary = |device| Context { retained: Some(0), ..Context::new(handles, device) };
        Self { all: devices.iter().map(primary).collect(), stacks: HashMap::new() }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Context> {
        self.all.iter_mut()
    }

    pub fn get(&mut self, handle: ContextHandle) -> Result<&mut Context> {
        self.all.iter_mut().find(|context| context.handle == handle).ok_or(Error::InvalidContext)
    }

    /// The context that `handle` names, or if it is null the current one, in whatever state.
    pub fn or_current(&mut self, handle: ContextHandle, thread: u64) -> Result<&mut Context> {
        if handle != ContextHandle::NULL {
            return self.get(handle);
        }
        let current = self.top(thread).ok_or(Error::InvalidContext)?;
        self.get(current).map_err(|_| Error::ContextIsDestroyed)
    }

    /// The current context, if it can take work.
    pub fn current(&mut self, thread: u64) -> Result<&mut Context> {
        self.or_current(ContextHandle::NULL, thread)?.usable()
    }

    /// The context that has some object, if it can take work.
    pub fn owner(&mut self, has: impl Fn(&Resources) -> bool) -> Result<&mut Context> {
        self.all.iter_mut().find(|context| has(&context.resources)).ok_or(Error::InvalidHandle)?.usable()
    }

    /// Every queue of the contexts that `chosen` picks.
    pub fn queues(&self, chosen: impl Fn(&Context) -> bool) -> Vec<Arc<Queue>> {
        self.all
            .iter()
            .filter(|context| chosen(context))
            .flat_map(|context| context.resources.streams.queues())
            .collect()
    }

    pub fn forget_thread(&mut self, thread: u64) {
        self.stacks.remove(&thread);
        for context in &mut self.all {
            context.resources.streams.retire(StreamKey::Thread(thread));
        }
    }

    fn primary(&mut self, device: &Device) -> &mut Context {
        &mut self.all[device.index]
    }

    fn top(&self, thread: u64) -> Option<ContextHandle> {
        self.stacks.get(&thread)?.last().copied()
    }

    fn stack(&mut self, thread: u64) -> &mut Vec<ContextHandle> {
        self.stacks.entry(thread).or_default()
    }
}

impl Driver {
    /// Makes a context and pushes it on the calling thread's stack.
    pub fn create_context(&self, ordinal: i32, flags: ContextFlags) -> Result<ContextHandle> {
        let device = self.device(ordinal)?;
        let context =
            Context { flags: flags.checked()?, id: Some(self.handles.next()), ..Context::new(&self.handles, device) };
        let handle = context.handle;
        let contexts = &mut self.lock().contexts;
        contexts.all.push(context);
        contexts.stack(self.thread()).push(handle);
        Ok(handle)
    }

    /// Destroys a created context with all that it owns, and pops it if it is current.
    pub fn destroy_context(&self, handle: ContextHandle) -> Result<()> {
        require(handle != ContextHandle::NULL)?;
        if self.lock().contexts.get(handle)?.is_primary() {
            return Err(Error::InvalidContext);
        }
        self.reset(handle)?;
        let contexts = &mut self.lock().contexts;
        contexts.all.retain(|context| context.handle != handle);
        contexts.stack(self.thread()).pop_if(|top| *top == handle);
        Ok(())
    }

    /// Adds a user to the current context.
    pub fn attach_context(&self) -> Result<ContextHandle> {
        let mut state = self.lock();
        let context = state.contexts.current(self.thread())?;
        context.attached += 1;
        Ok(context.handle)
    }

    /// Takes a user from the current context, and destroys it with the last, who is its maker.
    pub fn detach_context(&self, handle: ContextHandle) -> Result<()> {
        let mut state = self.lock();
        if state.contexts.top(self.thread()) != Some(handle) {
            return Err(Error::InvalidContext);
        }
        let context = state.contexts.get(handle)?;
        if context.attached > 0 {
            context.attached -= 1;
            return Ok(());
        }
        drop(state);
        self.destroy_context(handle)
    }

    /// The top of the calling thread's stack, or null.
    pub fn current_context(&self) -> ContextHandle {
        self.lock().contexts.top(self.thread()).unwrap_or(ContextHandle::NULL)
    }

    /// Replaces the top of the calling thread's stack. Null just pops it.
    pub fn set_current_context(&self, handle: ContextHandle) -> Result<()> {
        let contexts = &mut self.lock().contexts;
        let new_top = if handle == ContextHandle::NULL { None } else { Some(contexts.get(handle)?.handle) };
        let stack = contexts.stack(self.thread());
        stack.pop();
        stack.extend(new_top);
        Ok(())
    }

    /// Makes a context current, above the one that was.
    pub fn push_context(&self, handle: ContextHandle) -> Result<()> {
        require(handle != ContextHandle::NULL)?;
        let contexts = &mut self.lock().contexts;
        contexts.get(handle)?;
        contexts.stack(self.thread()).push(handle);
        Ok(())
    }

    /// Takes the current context off the calling thread's stack.
    pub fn pop_context(&self) -> Result<ContextHandle> {
        self.lock().contexts.stack(self.thread()).pop().ok_or(Error::InvalidContext)
    }

    /// The ordinal of a context's device.
    pub fn context_device(&self, handle: ContextHandle) -> Result<i32> {
        Ok(self.lock().contexts.or_current(handle, self.thread())?.device.ordinal())
    }

    /// A number that no other context has had or will have.
    pub fn context_id(&self, handle: ContextHandle) -> Result<u64> {
        self.lock().contexts.or_current(handle, self.thread())?.id.ok_or(Error::ContextIsDestroyed)
    }

    /// The current context's flags.
    pub fn context_flags(&self) -> Result<ContextFlags> {
        Ok(self.lock().contexts.or_current(ContextHandle::NULL, self.thread())?.flags)
    }

    /// Replaces the current context's flags.
    pub fn set_context_flags(&self, flags: ContextFlags) -> Result<()> {
        self.lock().contexts.current(self.thread())?.flags = flags.checked()?;
        Ok(())
    }

    /// A device's primary context, which has its handle even while it is not retained.
    pub fn primary_context(&self, ordinal: i32) -> Result<ContextHandle> {
        Ok(self.lock().contexts.primary(self.device(ordinal)?).handle)
    }

    /// Adds a reference to a primary context, and makes it usable.
    pub fn retain_primary_context(&self, ordinal: i32) -> Result<ContextHandle> {
        let mut state = self.lock();
        let context = state.contexts.primary(self.device(ordinal)?);
        context.retained = context.retained.map(|count| count + 1);
        context.id.get_or_insert_with(|| self.handles.next());
        Ok(context.handle)
    }

    /// Takes a reference from a primary context. The last one resets it.
    pub fn release_primary_context(&self, ordinal: i32) -> Result<()> {
        let mut state = self.lock();
        let context = state.contexts.primary(self.device(ordinal)?);
        let left = context.retained.and_then(|count| count.checked_sub(1)).ok_or(Error::InvalidContext)?;
        context.retained = Some(left);
        let handle = context.handle;
        drop(state);
        if left == 0 { self.reset_unless(handle, |context| context.retained != Some(0)) } else { Ok(()) }
    }

    /// Destroys all that a primary context owns. It is unusable until it is retained again.
    pub fn reset_primary_context(&self, ordinal: i32) -> Result<()> {
        self.reset(self.primary_context(ordinal)?)
    }

    /// A primary context's flags, and whether it is active.
    pub fn primary_context_state(&self, ordinal: i32) -> Result<(ContextFlags, bool)> {
        let mut state = self.lock();
        let context = state.contexts.primary(self.device(ordinal)?);
        Ok((context.flags, context.is_active()))
    }

    /// Replaces a primary context's flags.
    pub fn set_primary_context_flags(&self, ordinal: i32, flags: ContextFlags) -> Result<()> {
        self.lock().contexts.primary(self.device(ordinal)?).flags = flags.checked()?;
        Ok(())
    }

    /// The current context, if it can take work.
    pub(super) fn usable_context(&self) -> Result<ContextHandle> {
        Ok(self.lock().contexts.current(self.thread())?.handle)
    }

    fn reset(&self, handle: ContextHandle) -> Result<()> {
        self.reset_unless(handle, |_| false)
    }

    /// Empties a context, unless another thread has `revived` it before the lock is taken for that.
    fn reset_unless(&self, handle: ContextHandle, revived: impl Fn(&Context) -> bool) -> Result<()> {
        // This prints what kernels wrote and logs their faults. A fault is no reason to stop.
        let _ = self.drain_context(handle);

        let mut state = self.lock();
        let context = state.contexts.get(handle)?;
        if revived(context) {
            return Ok(());
        }
        context.id = None;
        let locals = mem::take(&mut context.locals);
        let resources = mem::take(&mut context.resources);
        let allocations = state.allocations.remove_all_of(handle);
        let libraries: Vec<_> = resources.modules.own_libraries().map(|own| state.libraries.remove(own)).collect();
        let mut queues = state.contexts.queues(|other| allocations.iter().any(|freed| freed.may_be_used_by(other)));
        for other in state.contexts.iter_mut() {
            other.resources.peers.remove(&handle);
        }
        drop(state);

        queues.extend(resources.streams.queues());
        queues.iter().for_each(|queue| queue.synchronize());
        locals.into_iter().rev().for_each(|local| local.destroy(handle.0 as usize));
        drop((resources, allocations, libraries));
        Ok(())
    }
}
