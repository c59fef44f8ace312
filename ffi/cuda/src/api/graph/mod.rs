//! Graphs as wholes, and user objects.

pub mod capture;
pub mod edges;
pub mod exec;
pub mod memory;
pub mod nodes;
mod params;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use cutover_core::driver::{Error, GraphHandle, NodeHandle, Result, UserObjectHandle};

use super::callback::{HostFn, UserData, host_function};
use crate::args::{InOut, Out, Text, reserved};

/// `CU_GRAPH_DEBUG_DOT_FLAGS_CONDITIONAL_NODE_PARAMS`, the last of its kind.
const LAST_DOT_FLAG: u32 = 1 << 15;
const DOT_FLAGS: u32 = 2 * LAST_DOT_FLAG - 1;
/// `CU_GRAPH_DEBUG_DOT_FLAGS_RUNTIME_TYPES`, which asks for no details. The CUDA runtime always adds it.
const DOT_RUNTIME_TYPES: u32 = 2;
/// `CU_USER_OBJECT_NO_DESTRUCTOR_SYNC`, which every caller must pass.
const NO_DESTRUCTOR_SYNC: u32 = 1;
/// `CU_GRAPH_USER_OBJECT_MOVE`.
const USER_OBJECT_MOVE: u32 = 1;

api! {
    fn cuGraphCreate[10000]: (driver, graph: Out<GraphHandle>, bits: u32) {
        reserved(bits)?;
        graph.fill(|| Ok(driver.create_graph()))
    }

    fn cuGraphClone[10000]: (driver, clone: Out<GraphHandle>, original: GraphHandle) {
        clone.fill(|| driver.clone_graph(original))
    }

    fn cuGraphDestroy[10000]: (driver, graph: GraphHandle) {
        driver.destroy_graph(graph)
    }

    fn cuGraphGetId[13010]: (driver, graph: GraphHandle, id: Out<u32>) {
        id.set(driver.graph_id(graph)?)
    }

    fn cuGraphGetNodes[10000]: (driver, graph: GraphHandle, nodes: List<NodeHandle>, count: InOut<usize>) {
        nodes.answer(&driver.graph_nodes(graph, false)?, count)
    }

    fn cuGraphGetRootNodes[10000]: (driver, graph: GraphHandle, nodes: List<NodeHandle>, count: InOut<usize>) {
        nodes.answer(&driver.graph_nodes(graph, true)?, count)
    }

    fn cuGraphDebugDotPrint[11030]: (driver, graph: GraphHandle, path: Text, bits: u32) {
        reserved(bits & !DOT_FLAGS)?;
        let text = driver.graph_as_dot(graph, bits & !DOT_RUNTIME_TYPES != 0)?;
        fs::write(OsStr::from_bytes(path.bytes()?), text).map_err(|_| Error::OperatingSystem)
    }

    fn cuUserObjectCreate[11030]: (
        driver, object: Out<UserObjectHandle>, data: UserData, destroy: HostFn, count: u32, bits: u32
    ) {
        reserved(bits ^ NO_DESTRUCTOR_SYNC)?;
        object.fill(|| driver.create_user_object(host_function(destroy, data)?, count))
    }

    fn cuUserObjectRetain[11030]: (driver, object: UserObjectHandle, count: u32) {
        driver.retain_user_object(object, count)
    }

    fn cuUserObjectRelease[11030]: (driver, object: UserObjectHandle, count: u32) {
        driver.release_user_object(object, count)
    }

    fn cuGraphRetainUserObject[11030]: (driver, graph: GraphHandle, object: UserObjectHandle, count: u32, bits: u32) {
        reserved(bits & !USER_OBJECT_MOVE)?;
        driver.give_user_object(graph, object, count, bits == USER_OBJECT_MOVE)
    }

    fn cuGraphReleaseUserObject[11030]: (driver, graph: GraphHandle, object: UserObjectHandle, count: u32) {
        driver.take_user_object(graph, object, count)
    }
}

/// An array for a query to fill: null, or as long as the count that the caller passes with it.
#[derive(Debug)]
#[repr(transparent)]
struct List<T>(*mut T);

impl<T: Copy + Default> List<T> {
    const NONE: Self = Self(std::ptr::null_mut());

    fn is_wanted(&self) -> bool {
        !self.0.is_null()
    }

    /// Writes the items that fit, and nulls after them.
    fn write(&self, items: impl IntoIterator<Item = T>, count: &InOut<usize>) -> Result<()> {
        let capacity = if self.is_wanted() { count.get()? } else { 0 };
        let padded = items.into_iter().chain(std::iter::repeat(T::default()));
        // SAFETY: the caller's array is not null, so it has room for `count` items.
        (0..capacity).zip(padded).for_each(|(index, item)| unsafe { self.0.add(index).write(item) });
        Ok(())
    }

    /// Writes the items that fit, and says how many did. With no array, says how many there are.
    fn answer(&self, items: &[T], count: InOut<usize>) -> Result<()> {
        self.write(items.iter().copied(), &count)?;
        let answered = if self.is_wanted() { count.get()?.min(items.len()) } else { items.len() };
        count.set(answered)
    }
}
