//! Nodes that allocate and free, and the memory that graphs hold.

use std::ptr;

use cutover_core::driver::graph::{GraphAllocation, Operation};
use cutover_core::driver::{Driver, Error, GraphHandle, Location, NodeHandle, PoolKind, Result};

use super::edges::Nodes;
use super::nodes::answer;
use crate::api::Device;
use crate::api::location::{AccessDescriptor, grants};
use crate::api::pool::{PoolProperties, device_as_value};
use crate::args::{In, InOut, Out, array, reserved};

// `CUgraphMem_attribute`.
const USED_MEM_CURRENT: u32 = 0;
const USED_MEM_HIGH: u32 = 1;
const RESERVED_MEM_CURRENT: u32 = 2;
const RESERVED_MEM_HIGH: u32 = 3;

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct AllocationParams {
    properties: PoolProperties,
    access: *const AccessDescriptor,
    access_count: usize,
    bytes: u64,
    pub address: u64,
}

impl AllocationParams {
    pub fn operation(&self, driver: &Driver) -> Result<Operation> {
        let kind @ PoolKind::Pinned(Location::Device(_)) = self.properties.kind()? else {
            return Err(Error::InvalidValue);
        };
        // SAFETY: the caller's array has the length that it gives.
        let users = grants(unsafe { array(self.access, self.access_count) }?)?.into_iter().map(|grant| grant.0);
        driver.allocation_operation(kind, self.bytes, &users.collect::<Vec<_>>()).map_err(device_as_value)
    }

    pub fn of(&GraphAllocation { address, bytes, kind, .. }: &GraphAllocation) -> Self {
        Self { properties: kind.into(), access: ptr::null(), access_count: 0, bytes, address }
    }
}

api! {
    fn cuGraphAddMemAllocNode[11040]: (
        driver, node: Out<NodeHandle>, graph: GraphHandle, after: Nodes, count: usize, params: InOut<AllocationParams>
    ) {
        let given = params.get()?;
        let operation = given.operation(&driver)?;
        let address = operation.allocated().unwrap_or_default();
        driver.add(node, graph, (after, count), operation)?;
        params.set(AllocationParams { address, ..given })
    }

    fn cuGraphMemAllocNodeGetParams[11040]: (driver, node: NodeHandle, params: Out<AllocationParams>) {
        answer!(driver, node, Allocate(allocation) => params.set(AllocationParams::of(&allocation)))
    }

    fn cuGraphAddMemFreeNode[11040]: (
        driver, node: Out<NodeHandle>, graph: GraphHandle, after: Nodes, count: usize, address: u64
    ) {
        driver.add(node, graph, (after, count), driver.free_operation(address)?)
    }

    fn cuGraphMemFreeNodeGetParams[11040]: (driver, node: NodeHandle, address: Out<u64>) {
        answer!(driver, node, Free(allocation) => address.set(allocation.address))
    }

    fn cuDeviceGraphMemTrim[11040]: (driver, device: Device) {
        driver.trim_graph_memory(device).map(drop)
    }

    fn cuDeviceGetGraphMemAttribute[11040]: (driver, device: Device, attribute: u32, bytes: Out<u64>) {
        let usage = driver.trim_graph_memory(device)?;
        bytes.set(match attribute {
            USED_MEM_CURRENT | RESERVED_MEM_CURRENT => usage.current,
            _ => usage.highs[high(attribute)?],
        })
    }

    fn cuDeviceSetGraphMemAttribute[11040]: (driver, device: Device, attribute: u32, bytes: In<u64>) {
        reserved(*bytes.get()?)?;
        driver.reset_graph_memory_high(device, high(attribute)?)
    }
}

/// Which of the high marks an attribute is.
fn high(attribute: u32) -> Result<usize> {
    [USED_MEM_HIGH, RESERVED_MEM_HIGH].iter().position(|&high| high == attribute).ok_or(Error::InvalidValue)
}
