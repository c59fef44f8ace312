//! A stream's priority and its other attributes. All are hints, and only the priority has an effect.

use core::ops::RangeInclusive;

use super::error::require;
use super::order::Stream;
use super::{Driver, Result, StreamHandle};

/// From the greatest priority to the least, which is the default.
pub const PRIORITIES: RangeInclusive<i32> = -5..=0;

// `CUsynchronizationPolicy`: the first and the last.
const AUTO: u32 = 1;
const BLOCKING_SYNC: u32 = 4;

// `CUaccessProperty`.
const STREAMING: u32 = 1;
const PERSISTING: u32 = 2;

/// `CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE`, the last of its kind.
const REMOTE_DOMAIN: u32 = 1;

/// `CUaccessPolicyWindow`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct AccessPolicyWindow {
    start: u64,
    bytes: u64,
    hit_ratio: f32,
    on_hit: u32,
    on_miss: u32,
}

/// The value of each `CUstreamAttrID`.
#[derive(Clone, Copy, Debug)]
pub struct StreamAttributes {
    pub window: AccessPolicyWindow,
    pub synchronization_policy: u32,
    pub priority: i32,
    /// The device's domain for each `CUlaunchMemSyncDomain`. It has only domain 0.
    pub domain_map: [u8; 2],
    pub domain: u32,
}

impl Default for StreamAttributes {
    fn default() -> Self {
        Self {
            window: AccessPolicyWindow::default(),
            synchronization_policy: AUTO,
            priority: *PRIORITIES.end(),
            domain_map: [0; 2],
            domain: 0,
        }
    }
}

impl Stream {
    /// Replaces the attributes, with the priority clamped to its range.
    pub(super) fn set_attributes(&mut self, attributes: StreamAttributes) -> Result<()> {
        let StreamAttributes { window, synchronization_policy, priority, domain_map, domain } = attributes;
        require((0.0..=1.0).contains(&window.hit_ratio) && window.on_hit <= PERSISTING && window.on_miss <= STREAMING)?;
        require((AUTO..=BLOCKING_SYNC).contains(&synchronization_policy))?;
        require(domain_map == [0; 2] && domain <= REMOTE_DOMAIN)?;
        let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
        self.queue.prefer(priority.abs_diff(*PRIORITIES.end()));
        self.attributes = StreamAttributes { priority, ..attributes };
        Ok(())
    }
}

impl Driver {
    /// Changes some of a stream's attributes. `change` runs under the driver's lock.
    pub fn change_stream_attributes(
        &self,
        handle: StreamHandle,
        change: impl FnOnce(&mut StreamAttributes) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.lock();
        let (context, key) = state.contexts.find_stream(handle, self.thread())?;
        let stream = context.resources.streams.get(key, &context.device, &self.handles)?;
        let mut attributes = stream.attributes;
        change(&mut attributes)?;
        stream.set_attributes(attributes)
    }

    /// Gives a stream the attributes of another in its context.
    pub fn copy_stream_attributes(&self, to: StreamHandle, from: StreamHandle) -> Result<()> {
        let source = self.stream_info(from)?;
        require(self.stream_info(to)?.context == source.context)?;
        self.change_stream_attributes(to, |attributes| {
            *attributes = source.attributes;
            Ok(())
        })
    }
}
