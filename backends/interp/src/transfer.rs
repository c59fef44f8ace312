//! Copies and fills.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use cutover_core::backend::queue::Transfer;
use cutover_core::backend::{Access, Fault, FaultKind};
use cutover_core::ir::WARP_LANES;

use crate::allocation::Allocation;
use crate::memory::Memory;
use crate::spaces::zeroed;

/// A multiple of every fill's width.
const CHUNK: usize = 1024;
/// What one instruction of a kernel can move.
const BYTES_PER_STEP: u64 = 8 * WARP_LANES as u64;

/// The adjacent allocations that hold a range, in order. Only mappings need more than one.
struct Span(Vec<Arc<Allocation>>);

impl Span {
    fn new(memory: &Memory, mut address: u64, bytes: u64, access: Access) -> Option<Self> {
        let (end, mut allocations) = (address.checked_add(bytes)?, Vec::new());
        while address < end {
            let allocation = memory.find(address, 1, access)?;
            address = allocation.address + allocation.bytes;
            allocations.push(allocation);
        }
        Some(Self(allocations))
    }

    /// The allocations that hold `length` bytes at `address`, each with its part of them.
    fn parts(&self, address: u64, length: usize) -> impl Iterator<Item = (&Allocation, Range<usize>)> {
        let first = self.0.partition_point(|allocation| allocation.address + allocation.bytes <= address);
        let offset = move |of: u64| (of.saturating_sub(address) as usize).min(length);
        let parts =
            self.0[first..].iter().map(move |part| (&**part, offset(part.address)..offset(part.address + part.bytes)));
        parts.take_while(|(_, part)| !part.is_empty())
    }

    fn read(&self, address: u64, into: &mut [u8]) {
        for (allocation, part) in self.parts(address, into.len()) {
            allocation.read(address + part.start as u64, &mut into[part]);
        }
    }

    fn write(&self, address: u64, from: &[u8]) {
        for (allocation, part) in self.parts(address, from.len()) {
            allocation.write(address + part.start as u64, &from[part]);
        }
    }
}

/// Runs a whole transfer, and takes what it costs from `steps`.
pub fn run(transfer: Transfer, memory: &Memory, steps: &mut u64) -> Result<(), Fault> {
    let bytes = match &transfer {
        Transfer::Upload { from, .. } => from.bytes().len() as u64,
        Transfer::Download { bytes, .. } | Transfer::Copy { bytes, .. } => *bytes,
        Transfer::Fill { width, count, .. } => count.saturating_mul((*width).into()),
    };
    *steps = steps.saturating_sub(1 + bytes / BYTES_PER_STEP);
    let find = |address, access| Span::new(memory, address, bytes, access).ok_or(FaultKind::IllegalAddress);
    move_bytes(transfer, bytes, find).map_err(|kind| Fault { kind, kernel: "(a copy or fill)".into(), line: None })
}

fn move_bytes(
    transfer: Transfer,
    bytes: u64,
    find: impl Fn(u64, Access) -> Result<Span, FaultKind>,
) -> Result<(), FaultKind> {
    let mut chunks = (0..bytes.div_ceil(CHUNK as u64))
        .map(|index| index * CHUNK as u64)
        .map(|offset| (offset, (bytes - offset).min(CHUNK as u64) as usize));
    match transfer {
        Transfer::Download { to, .. } if bytes == 0 => to.receive(&[]),
        _ if bytes == 0 => {}
        Transfer::Upload { to, from } => find(to, Access::ReadWrite)?.write(to, from.bytes()),
        Transfer::Download { to, from, .. } => {
            let source = find(from, Access::Read)?;
            let mut buffer = zeroed(bytes)?;
            source.read(from, &mut buffer);
            to.receive(&buffer);
        }
        Transfer::Copy { to, from, .. } => {
            let (source, target) = (find(from, Access::Read)?, find(to, Access::ReadWrite)?);
            let mut buffer = [0; CHUNK];
            // Where the ranges overlap, each byte must be read before it is overwritten.
            while let Some((offset, length)) = if to > from { chunks.next_back() } else { chunks.next() } {
                source.read(from + offset, &mut buffer[..length]);
                target.write(to + offset, &buffer[..length]);
            }
        }
        Transfer::Fill { to, pattern, width, .. } => {
            let target = find(to, Access::ReadWrite)?;
            let buffer: [u8; CHUNK] = core::array::from_fn(|index| pattern.to_le_bytes()[index % usize::from(width)]);
            chunks.for_each(|(offset, length)| target.write(to + offset, &buffer[..length]));
        }
    }
    Ok(())
}
