//! The attributes of a launch.
//!
//! A kernel starts when its stream's earlier work has finished, and its events fire when it has. The
//! attributes that allow either to happen sooner do not oblige it, so they are met as well.

use alloc::vec::Vec;

use super::codes::codes;
use super::error::require;
use super::function::{ClusterPolicy, SharedMemoryMode, check_carveout};
use super::{Arguments, Driver, Error, EventHandle, FunctionHandle, Result, Shape, StreamHandle};

codes! {
    /// `CUlaunchAttributeID`.
    pub enum LaunchAttribute {
        Ignore = 0,
        AccessPolicyWindow = 1,
        Cooperative = 2,
        SynchronizationPolicy = 3,
        ClusterDimension = 4,
        ClusterSchedulingPolicyPreference = 5,
        ProgrammaticStreamSerialization = 6,
        ProgrammaticEvent = 7,
        Priority = 8,
        MemSyncDomainMap = 9,
        MemSyncDomain = 10,
        PreferredClusterDimension = 11,
        LaunchCompletionEvent = 12,
        DeviceUpdatableKernelNode = 13,
        PreferredSharedMemoryCarveout = 14,
        NvlinkUtilCentricScheduling = 16,
        PortableClusterSizeMode = 17,
        SharedMemoryMode = 18,
    }
}

codes! {
    /// `CUlaunchMemSyncDomain`.
    enum MemorySyncDomain {
        Default = 0,
        Remote = 1,
    }
}

codes! {
    /// `CUlaunchAttributePortableClusterMode`.
    enum PortableClusterMode {
        Default = 0,
        RequirePortable = 1,
        AllowNonPortable = 2,
    }
}

/// All that a launch asks for but its function and arguments.
#[derive(Debug)]
pub struct LaunchOptions {
    pub(super) shape: Shape,
    pub(super) stream: StreamHandle,
    pub(super) cluster: Option<[u32; 3]>,
    events: Vec<EventHandle>,
    is_device_updatable: bool,
}

impl LaunchOptions {
    /// A launch with no attributes.
    pub fn new(shape: Shape, stream: StreamHandle) -> Self {
        Self { shape, stream, cluster: None, events: Vec::new(), is_device_updatable: false }
    }

    /// Adds an attribute. `value` is the words of a `CUlaunchAttributeValue`.
    pub fn set(&mut self, attribute: LaunchAttribute, value: &[u32; 16]) -> Result<()> {
        let &[first, second, third, ..] = value;
        match attribute {
            LaunchAttribute::Cooperative => self.shape.cooperative = first != 0,
            LaunchAttribute::SharedMemoryMode => self.shape.shared_memory = SharedMemoryMode::try_from(first)?,
            LaunchAttribute::ClusterDimension => self.cluster = cluster([first, second, third])?,
            LaunchAttribute::ProgrammaticEvent | LaunchAttribute::LaunchCompletionEvent => {
                let (event, flags) = (u64::from(second) << 32 | u64::from(first), third);
                require(flags == 0)?;
                self.events.push(EventHandle(event));
            }
            LaunchAttribute::DeviceUpdatableKernelNode => {
                require(first <= 1)?;
                self.is_device_updatable = first == 1;
            }
            // The rest are hints.
            LaunchAttribute::ClusterSchedulingPolicyPreference => _ = ClusterPolicy::try_from(first)?,
            LaunchAttribute::MemSyncDomain => _ = MemorySyncDomain::try_from(first)?,
            LaunchAttribute::PortableClusterSizeMode => _ = PortableClusterMode::try_from(first)?,
            LaunchAttribute::PreferredSharedMemoryCarveout => check_carveout(first.cast_signed())?,
            LaunchAttribute::Ignore
            | LaunchAttribute::AccessPolicyWindow
            | LaunchAttribute::SynchronizationPolicy
            | LaunchAttribute::ProgrammaticStreamSerialization
            | LaunchAttribute::Priority
            | LaunchAttribute::MemSyncDomainMap
            | LaunchAttribute::PreferredClusterDimension
            | LaunchAttribute::NvlinkUtilCentricScheduling => {}
        }
        Ok(())
    }

    pub(super) fn refuse_device_updates(&self) -> Result<()> {
        if self.is_device_updatable { Err(Error::NotSupported("updating a node from the device")) } else { Ok(()) }
    }

    pub(super) fn refuse_clusters(&self) -> Result<()> {
        if self.cluster.is_some_and(|size| size != [1; 3]) {
            return Err(Error::NotSupported("a cluster of several blocks"));
        }
        Ok(())
    }
}

/// The size of a cluster, which is not given if it is all zeros.
fn cluster(size: [u32; 3]) -> Result<Option<[u32; 3]>> {
    match size {
        [0, 0, 0] => Ok(None),
        _ if size.contains(&0) => Err(Error::InvalidClusterSize),
        _ => Ok(Some(size)),
    }
}

impl Driver {
    /// As [`Driver::launch`], with attributes.
    pub fn launch_with_options(
        &self,
        function: FunctionHandle,
        options: &LaunchOptions,
        arguments: Arguments<'_>,
    ) -> Result<()> {
        options.refuse_clusters()?;
        // Only a captured launch makes a node.
        require(!options.is_device_updatable || self.is_capturing(options.stream)?)?;
        options.refuse_device_updates()?;
        for &event in &options.events {
            self.check_untimed_event(event, options.stream)?;
        }
        self.launch(function, options.shape, options.stream, arguments)?;
        options.events.iter().try_for_each(|&event| self.record_event(event, options.stream))
    }
}
