//! Arrays, and the objects and references that kernels reach them through.
//!
//! An array is pitched memory whose address the caller never sees. An object is a
//! [`Descriptor`](crate::texture::Descriptor) in device memory. As on a GPU, it does not keep its
//! array or memory alive.

mod array;
mod binding;
mod format;
pub(super) mod limits;
mod object;
mod reference;
mod resource;
mod sampling;

use alloc::vec::Vec;

use hashbrown::HashMap;

pub use array::ArrayDescriptor;
pub(super) use array::as_argument;
pub use binding::{Binding, Setting};
pub use object::TextureDescription;
pub use resource::{Resource, View};
pub use sampling::Sampling;

use super::{ArrayHandle, MipmapHandle};

/// A context's arrays, objects and references. The memory of the first two is among its allocations.
#[derive(Default)]
pub(super) struct Textures {
    arrays: HashMap<ArrayHandle, array::Array>,
    mipmaps: HashMap<MipmapHandle, Vec<ArrayHandle>>,
    objects: HashMap<u64, object::Object>,
    pub references: reference::References,
}
