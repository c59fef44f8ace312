//! Streams, as immediate command lists that run in order.
//!
//! Most Intel GPUs have one engine for kernels, where a list waits behind the others' work. So an
//! urgent stream stays on a copy engine, and leaves it only for as long as it needs more than that can do.

use std::cell::{Cell, OnceCell};
use std::ptr::null_mut;
use std::sync::Arc;

use cutover_gpu::{Pitched, Result};
use level_zero_sys::*;

use super::device::{Device, QueueGroup};
use super::event::{Event, Events};
use super::memory::pointer;
use crate::api::{Owned, call, structure};

/// The fields are dropped in this order.
struct List {
    handle: Owned<_ze_command_list_handle_t>,
    /// Until a list has waited for an event, Intel's driver does its small copies on the host, and waits there for all
    /// the work before them. So it waits for this one of its own, before its first copy.
    first_wait: OnceCell<Event>,
}

impl List {
    fn new(device: &Device, group: QueueGroup, priority: ze_command_queue_priority_t) -> Result<Self> {
        let Device { loader, context, handle, .. } = device;
        let description = structure!(
            ze_command_queue_desc_t,
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: group.ordinal,
            flags: ZE_COMMAND_QUEUE_FLAG_IN_ORDER,
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
            priority,
        );
        // SAFETY: the descriptor is whole, and a stream is dropped only when its work has finished.
        let handle = unsafe {
            Owned::new(loader.zeCommandListDestroy, |made| {
                call!(loader, zeCommandListCreateImmediate(context.get(), handle.0, &description, made))
            })
        }?;
        Ok(Self { handle, first_wait: OnceCell::new() })
    }

    fn get(&self) -> ze_command_list_handle_t {
        self.handle.get()
    }
}

/// It is not `Sync`, since a list takes one thread at a time. The fields are dropped in this order.
pub struct Stream {
    compute: List,
    /// An urgent stream's list on a copy engine.
    copier: Option<List>,
    has_left_copier: Cell<bool>,
    /// The event for which it waited when it last left.
    handover: Cell<Option<Event>>,
    events: Arc<Events>,
    device: Arc<Device>,
}

impl Stream {
    pub fn new(device: &Arc<Device>, events: &Arc<Events>, urgent: bool) -> Result<Self> {
        let priority = if urgent { ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH } else { ZE_COMMAND_QUEUE_PRIORITY_NORMAL };
        let copier = device.copier.filter(|_| urgent);
        Ok(Self {
            compute: List::new(device, device.compute, priority)?,
            copier: copier.map(|group| List::new(device, group, ZE_COMMAND_QUEUE_PRIORITY_NORMAL)).transpose()?,
            has_left_copier: Cell::new(false),
            handover: Cell::new(None),
            events: events.clone(),
            device: device.clone(),
        })
    }

    /// Any failure shows in the next call.
    fn is_idle(&self, list: &List) -> bool {
        // SAFETY: the list is live, and this thread's alone.
        unsafe { self.device.loader.zeCommandListHostSynchronize(list.get(), 0) == ZE_RESULT_SUCCESS }
    }

    /// The list for work that any engine can do.
    fn list(&self) -> &List {
        if self.has_left_copier.get() && self.is_idle(&self.compute) {
            self.has_left_copier.set(false);
        }
        self.copier.as_ref().filter(|_| !self.has_left_copier.get()).unwrap_or(&self.compute)
    }

    fn leave_copier(&self) -> Result<&List> {
        if let Some(copier) = self.copier.as_ref().filter(|_| !self.has_left_copier.get()) {
            let handover = self.record_on(copier)?;
            let held = self.hold_on(&self.compute, &handover);
            self.handover.set(Some(handover));
            self.has_left_copier.set(true);
            held?;
        }
        Ok(&self.compute)
    }

    /// The list for a kernel.
    pub fn compute_list(&self) -> Result<ze_command_list_handle_t> {
        self.leave_copier().map(List::get)
    }

    pub fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let (loader, list, [to, from]) = (self.device.loader, self.list(), [to, from].map(pointer));
        if list.first_wait.get().is_none() {
            let event = self.record_on(list)?;
            self.hold_on(list, list.first_wait.get_or_init(|| event))?;
        }
        let (list, bytes) = (list.get(), bytes as usize);
        // SAFETY: by the rules of `Runtime`, both ranges are the device's to use until the copy has finished.
        unsafe { call!(loader, zeCommandListAppendMemoryCopy(list, to, from, bytes, null_mut(), 0, null_mut())) }
    }

    /// Each side must span less than 2^32 bytes. It is not for a copy engine, where the driver also cuts to 32 bits
    /// how far into its allocation a side starts.
    pub fn copy_rows(&self, to: Pitched, from: Pitched, width: u32, height: u32) -> Result<()> {
        let (list, region) = (self.compute_list()?, ze_copy_region_t { width, height, depth: 1, ..Default::default() });
        // SAFETY: as in `copy`.
        unsafe {
            call!(
                self.device.loader,
                zeCommandListAppendMemoryCopyRegion(
                    list,
                    pointer(to.start),
                    &region,
                    to.pitch as u32,
                    0,
                    pointer(from.start),
                    &region,
                    from.pitch as u32,
                    0,
                    null_mut(),
                    0,
                    null_mut(),
                )
            )
        }
    }

    pub fn fill(&self, to: u64, pattern: &[u8], bytes: u64) -> Result<()> {
        let suits_copier = self.device.copier.is_some_and(|copier| pattern.len() <= copier.pattern_bytes);
        let list = if suits_copier { self.list() } else { self.leave_copier()? };
        // The driver keeps its copies of patterns until the list itself is seen to be idle.
        self.is_idle(list);
        let (list, width, pattern) = (list.get(), pattern.len(), pattern.as_ptr().cast());
        // SAFETY: as in `copy`. The driver copies the pattern at once.
        unsafe {
            call!(
                self.device.loader,
                zeCommandListAppendMemoryFill(list, pointer(to), pattern, width, bytes as _, null_mut(), 0, null_mut())
            )
        }
    }

    pub fn record(&self) -> Result<Event> {
        self.record_on(self.list())
    }

    pub fn hold(&self, event: &Event) -> Result<()> {
        self.hold_on(self.list(), event)
    }

    fn record_on(&self, list: &List) -> Result<Event> {
        let (loader, list, event) = (self.device.loader, list.get(), self.events.take()?);
        // SAFETY: by the rules of `Runtime`, the event and its word outlive the command.
        unsafe {
            call!(loader, zeCommandListAppendWriteGlobalTimestamp(list, event.time(), event.handle(), 0, null_mut()))
        }?;
        Ok(event)
    }

    fn hold_on(&self, list: &List, event: &Event) -> Result<()> {
        // SAFETY: as in `record_on`.
        unsafe { call!(self.device.loader, zeCommandListAppendWaitOnEvents(list.get(), 1, &mut event.handle())) }
    }
}
