//! Streams, as immediate command lists that run in order.
//!
//! Most Intel GPUs have one engine for kernels, where a list waits behind the others' work. So an
//! urgent stream starts on a copy engine, and moves only when it needs more than that can do.

use std::cell::OnceCell;
use std::ptr::null_mut;
use std::sync::Arc;

use cutover_gpu::{Pitched, Result};
use level_zero_sys::*;

use super::device::{Device, QueueGroup};
use super::event::{Event, Events};
use super::memory::pointer;
use crate::api::{Owned, call, structure};

/// The most that one copy of rows spans. The driver computes offsets in 32 bits.
const REGION_BYTES: u64 = 1 << 31;

type List = Owned<_ze_command_list_handle_t>;

/// It is not `Sync`, since a list takes one thread at a time. The fields are dropped in this order.
pub struct Stream {
    first: List,
    /// The copy engine that `first` is on.
    copier: Option<QueueGroup>,
    /// The list that it has moved to, and the event for which that waited.
    moved: OnceCell<(List, Event)>,
    events: Arc<Events>,
    device: Arc<Device>,
}

fn create_list(device: &Device, group: QueueGroup, priority: ze_command_queue_priority_t) -> Result<List> {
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
    unsafe {
        Owned::new(loader.zeCommandListDestroy, |made| {
            call!(loader, zeCommandListCreateImmediate(context.get(), handle.0, &description, made))
        })
    }
}

impl Stream {
    pub fn new(device: &Arc<Device>, events: &Arc<Events>, urgent: bool) -> Result<Self> {
        let copier = device.copier.filter(|_| urgent);
        let first = create_list(device, copier.unwrap_or(device.compute), ZE_COMMAND_QUEUE_PRIORITY_NORMAL)?;
        Ok(Self { first, copier, moved: OnceCell::new(), events: events.clone(), device: device.clone() })
    }

    fn list(&self) -> ze_command_list_handle_t {
        self.moved.get().map_or(&self.first, |(list, _)| list).get()
    }

    /// Its list, once that is one that runs kernels.
    pub fn compute_list(&self) -> Result<ze_command_list_handle_t> {
        if self.copier.is_some() && self.moved.get().is_none() {
            let list = create_list(&self.device, self.device.compute, ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH)?;
            let handover = self.record()?;
            self.hold(&self.moved.get_or_init(|| (list, handover)).1)?;
        }
        Ok(self.list())
    }

    pub fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let (loader, list, [to, from]) = (self.device.loader, self.list(), [to, from].map(pointer));
        // SAFETY: by the rules of `Runtime`, both ranges are the device's to use until the copy has finished.
        unsafe {
            call!(loader, zeCommandListAppendMemoryCopy(list, to, from, bytes as usize, null_mut(), 0, null_mut()))
        }
    }

    pub fn copy_rows(&self, to: Pitched, from: Pitched, width: u64, height: u64) -> Result<()> {
        let most_rows = (REGION_BYTES / to.pitch.max(from.pitch)).max(1);
        (0..height).step_by(most_rows as usize).try_for_each(|row| {
            let (to_start, from_start) = (to.start + row * to.pitch, from.start + row * from.pitch);
            let rows = most_rows.min(height - row);
            if rows == 1 {
                return self.copy(to_start, from_start, width);
            }
            let region = ze_copy_region_t { width: width as u32, height: rows as u32, depth: 1, ..Default::default() };
            // SAFETY: as in `copy`.
            unsafe {
                call!(
                    self.device.loader,
                    zeCommandListAppendMemoryCopyRegion(
                        self.list(),
                        pointer(to_start),
                        &region,
                        to.pitch as u32,
                        0,
                        pointer(from_start),
                        &region,
                        from.pitch as u32,
                        0,
                        null_mut(),
                        0,
                        null_mut(),
                    )
                )
            }
        })
    }

    pub fn fill(&self, to: u64, pattern: &[u8], count: u64) -> Result<()> {
        let suits_copier = self.copier.is_some_and(|copier| pattern.len() <= copier.pattern_bytes);
        let (loader, list) = (self.device.loader, if suits_copier { self.list() } else { self.compute_list()? });
        let (width, bytes, pattern) = (pattern.len(), pattern.len() * count as usize, pattern.as_ptr().cast());
        // SAFETY: as in `copy`. The driver copies the pattern at once.
        unsafe {
            // It keeps those copies until the list itself is seen to be idle. Any failure shows in the next call.
            loader.zeCommandListHostSynchronize(list, 0);
            call!(
                loader,
                zeCommandListAppendMemoryFill(list, pointer(to), pattern, width, bytes, null_mut(), 0, null_mut())
            )
        }
    }

    pub fn record(&self) -> Result<Event> {
        let (loader, list, event) = (self.device.loader, self.list(), self.events.take()?);
        // SAFETY: by the rules of `Runtime`, the event and its word outlive the command.
        unsafe {
            call!(loader, zeCommandListAppendWriteGlobalTimestamp(list, event.time(), event.handle(), 0, null_mut()))
        }?;
        Ok(event)
    }

    pub fn hold(&self, event: &Event) -> Result<()> {
        // SAFETY: as in `record`.
        unsafe { call!(self.device.loader, zeCommandListAppendWaitOnEvents(self.list(), 1, &mut event.handle())) }
    }
}
