//! Copies and fills.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use cutover_core::backend::{Access, Fault, FaultKind, Rows, Transfer};
use cutover_core::ir::WARP_LANES;

use crate::allocation::Allocation;
use crate::memory::Memory;

/// A multiple of every fill's width.
const CHUNK: usize = 1024;
/// What one instruction of a kernel can move.
const BYTES_PER_STEP: u64 = 8 * WARP_LANES as u64;

/// The adjacent allocations that hold a range, in order. Only mappings need more than one.
struct Span(Vec<Arc<Allocation>>);

impl Span {
    fn new(memory: &Memory, rows: Rows, access: Access) -> Option<Self> {
        let (mut address, end, mut allocations) = (rows.start, rows.end(), Vec::new());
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
    *steps = steps.saturating_sub(transfer.rows().count() + transfer.rows().bytes() / BYTES_PER_STEP);
    let find = |rows, access| Span::new(memory, rows, access).ok_or(FaultKind::IllegalAddress);
    move_bytes(transfer, find).map_err(Fault::of_transfer)
}

fn move_bytes(transfer: Transfer, find: impl Fn(Rows, Access) -> Result<Span, FaultKind>) -> Result<(), FaultKind> {
    let width = transfer.rows().width;
    // The column and the length of each part of a row.
    let chunks = (0..width.div_ceil(CHUNK as u64))
        .map(|index| index * CHUNK as u64)
        .map(|column| (column, (width - column).min(CHUNK as u64) as usize));
    let mut buffer = [0; CHUNK];
    match transfer {
        Transfer::Upload { to, from } => {
            let target = find(to, Access::ReadWrite)?;
            to.each().for_each(|(offset, row)| target.write(row, from.read(offset, width as usize)));
        }
        Transfer::Download { mut to, from } => {
            let source = find(from, Access::Read)?;
            for (offset, row) in from.each() {
                for (column, length) in chunks.clone() {
                    source.read(row + column, &mut buffer[..length]);
                    to.write(offset + column, &buffer[..length]);
                }
            }
        }
        Transfer::Copy { to, from } => {
            let (source, target) = (find(from, Access::Read)?, find(to, Access::ReadWrite)?);
            for (to, from) in to.each_from(from) {
                let mut chunks = chunks.clone();
                // Where the rows overlap, each byte must be read before it is overwritten.
                while let Some((column, length)) = if to > from { chunks.next_back() } else { chunks.next() } {
                    source.read(from + column, &mut buffer[..length]);
                    target.write(to + column, &buffer[..length]);
                }
            }
        }
        Transfer::Fill { to, pattern, width } => {
            let target = find(to, Access::ReadWrite)?;
            buffer = core::array::from_fn(|index| pattern.to_le_bytes()[index % usize::from(width)]);
            for (_, row) in to.each() {
                chunks.clone().for_each(|(column, length)| target.write(row + column, &buffer[..length]));
            }
        }
    }
    Ok(())
}
