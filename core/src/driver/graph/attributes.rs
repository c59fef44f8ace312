//! The attributes of kernel nodes: those of a launch that are not about its stream.

use alloc::collections::BTreeMap;

use super::{KernelWork, Operation};
use crate::driver::error::require;
use crate::driver::function::View;
use crate::driver::{Driver, Error, LaunchAttribute, LaunchOptions, NodeHandle, Result, Shape, StreamHandle, Subject};

/// The words of a `CUkernelNodeAttrValue`.
pub type AttributeValue = [u32; 16];

/// The attributes that have been set, by id. Those that change the launch are in its shape too.
pub(super) type Attributes = BTreeMap<u32, AttributeValue>;

impl KernelWork {
    pub(super) fn attribute(&self, attribute: LaunchAttribute) -> AttributeValue {
        let mut value = self.attributes.get(&(attribute as u32)).copied().unwrap_or_default();
        match attribute {
            LaunchAttribute::Cooperative => value[0] = self.shape.cooperative.into(),
            LaunchAttribute::SharedMemoryMode => value[0] = self.shape.shared_memory as u32,
            _ => {}
        }
        value
    }

    /// The same launch with the attributes of another.
    pub(super) fn with_attributes_of(mut self, other: &Self) -> Operation {
        let Shape { cooperative, shared_memory, .. } = other.shape;
        self.shape = Shape { cooperative, shared_memory, ..self.shape };
        self.attributes.clone_from(&other.attributes);
        Operation::Kernel(self)
    }
}

fn check_is_for_nodes(attribute: LaunchAttribute) -> Result<()> {
    require(!matches!(
        attribute,
        LaunchAttribute::Ignore
            | LaunchAttribute::SynchronizationPolicy
            | LaunchAttribute::ProgrammaticStreamSerialization
            | LaunchAttribute::ProgrammaticEvent
            | LaunchAttribute::LaunchCompletionEvent
    ))
}

impl Driver {
    /// An attribute of a kernel node. One that has not been set is all zeros.
    pub fn kernel_node_attribute(&self, node: NodeHandle, attribute: LaunchAttribute) -> Result<AttributeValue> {
        check_is_for_nodes(attribute)?;
        Ok(self.kernel_of(node)?.attribute(attribute))
    }

    /// Sets an attribute of a kernel node.
    pub fn set_kernel_node_attribute(
        &self,
        node: NodeHandle,
        attribute: LaunchAttribute,
        value: &AttributeValue,
    ) -> Result<()> {
        check_is_for_nodes(attribute)?;
        let mut work = self.kernel_of(node)?;
        let mut options = LaunchOptions::new(work.shape, StreamHandle::NULL);
        options.set(attribute, value)?;
        options.refuse_clusters()?;
        options.refuse_device_updates()?;
        work.shape = options.shape;
        work.attributes.insert(attribute as u32, *value);
        self.replace_kernel(node, Operation::Kernel(work))
    }

    /// Gives a kernel node the attributes of another in its context.
    pub fn copy_kernel_node_attributes(&self, to: NodeHandle, from: NodeHandle) -> Result<()> {
        let (work, from) = (self.kernel_of(to)?, self.kernel_of(from)?);
        require(work.context == from.context)?;
        self.replace_kernel(to, work.with_attributes_of(&from))
    }

    /// Checks the limits of a kernel that depend on its attributes. The lock must not be held.
    pub(super) fn check_attributes(&self, operation: &Operation) -> Result<()> {
        let &Operation::Kernel(KernelWork { function, shape, .. }) = operation else { return Ok(()) };
        let View { lazy, target, settings } = self.view(Subject::Function(function))?;
        let limit = settings.dynamic_shared_limit(&*lazy.compiled(&target, &*self.host)?, shape.shared_memory);
        require(shape.dynamic_shared_bytes <= limit)?;
        if shape.cooperative { self.check_cooperative(function, shape) } else { Ok(()) }
    }

    fn replace_kernel(&self, node: NodeHandle, operation: Operation) -> Result<()> {
        self.check_attributes(&operation)?;
        self.lock().graphs.node_mut(node).map(|node| node.operation = operation)
    }

    fn kernel_of(&self, node: NodeHandle) -> Result<KernelWork> {
        if let Operation::Kernel(work) = self.node_operation(node)? { Ok(work) } else { Err(Error::InvalidValue) }
    }
}
