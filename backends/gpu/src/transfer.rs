//! A copy or a fill as calls of the runtime, a piece at a time.
//!
//! Pageable memory never reaches the vendor, who would wait for the stream or pin it at every copy. It goes through
//! staging buffers, and a large copy needs only a few of those at once.

use std::ops::Range;
use std::{iter, slice};

use cutover_core::backend::{HostBuffer, Rows, Transfer};

use crate::lane::{Parcel, Port};
use crate::memory::pointer;
use crate::{Pitched, Result, Runtime};

/// The most bytes in a piece that is staged.
const STAGED_BYTES: u64 = 1 << 20;
/// Each slice of a piece is a call of its own.
const PIECE_SLICES: u64 = 64;
/// The most rows in one call, and the most bytes in each if there are several.
const MAX_SIDE: u64 = i32::MAX as u64;

/// A transfer that is under way.
pub struct Piecemeal {
    transfer: Transfer,
    /// How many of its bytes the runtime has been handed.
    sent: u64,
    /// How many a download has given its sink.
    delivered: u64,
    /// Whether its rows are in another GPU's memory.
    is_foreign: bool,
    runtime_would_wait: bool,
}

impl Piecemeal {
    pub fn new(transfer: Transfer, runtime: &impl Runtime) -> Self {
        let is_foreign = runtime.is_foreign(transfer.rows().start);
        let is_store = !is_foreign && matches!(transfer, Transfer::Upload { to, .. } if is_word(to));
        let runtime_would_wait = !is_store && runtime.would_wait(&transfer);
        Self { transfer, sent: 0, delivered: 0, is_foreign, runtime_would_wait }
    }

    fn is_sent(&self) -> bool {
        self.sent == self.transfer.rows().bytes()
    }

    /// Whether later commands may follow it. A download's bytes must have arrived, since those may read them.
    pub fn is_over(&self) -> bool {
        self.is_sent() && (self.delivered == self.sent || !matches!(self.transfer, Transfer::Download { .. }))
    }

    /// Whether the stream's work must finish before it can go on. That may change the bytes that an upload reads, or
    /// bring the last of a download's. Or the runtime would wait for it, under the lock.
    pub fn needs_idle_stream(&self) -> bool {
        match &self.transfer {
            _ if self.runtime_would_wait => true,
            Transfer::Upload { from, .. } => self.sent == 0 && !from.is_private(),
            _ => self.is_sent(),
        }
    }

    /// Hands the runtime the next piece.
    pub fn send<R: Runtime>(&mut self, port: &mut Port<'_, R>) -> Result<()> {
        let (rows, start) = (self.transfer.rows(), self.sent);
        let slice_bytes = rows.width * rows.height;
        let direct = start..start + (rows.bytes() - start).min(slice_bytes.saturating_mul(PIECE_SLICES));
        let staged = start..direct.end.min(start + STAGED_BYTES);
        self.sent = match self.transfer {
            Transfer::Upload { to, ref from } if is_word(to) && !self.is_foreign => {
                port.runtime.store(port.stream(), to.start, from.read(0, to.width as usize)).map(|()| to.width)?
            }
            Transfer::Upload { to, ref from } => upload(port, to, &**from, staged.clone()).map(|()| staged.end)?,
            Transfer::Download { from, .. } => {
                let address = port.stage(staged.end - start)?;
                copy(port, [End::Staged(address), End::Rows(from)], rows, staged.clone())?;
                port.batch.parcel = Some(Parcel { address, offsets: staged.clone() });
                staged.end
            }
            Transfer::Copy { to, from } if may_overlap(to, from) => {
                let mirrored = rows.bytes() - staged.end..rows.bytes() - start;
                let offsets = if to.start > from.start { mirrored } else { staged.clone() };
                let between = End::Staged(port.stage(staged.end - start)?);
                copy(port, [between, End::Rows(from)], rows, offsets.clone())?;
                copy(port, [End::Rows(to), between], rows, offsets)?;
                staged.end
            }
            Transfer::Copy { to, from } => {
                copy(port, [to, from].map(End::Rows), rows, direct.clone()).map(|()| direct.end)?
            }
            Transfer::Fill { to, pattern, width } if self.is_foreign => {
                let pattern = &pattern.to_le_bytes()[..width.into()];
                let repeat =
                    |staging: &mut [u8]| staging.chunks_mut(pattern.len()).for_each(|one| one.copy_from_slice(pattern));
                let address = port.stage_with(staged.end - start, repeat)?;
                copy(port, [End::Rows(to), End::Staged(address)], rows, staged.clone()).map(|()| staged.end)?
            }
            Transfer::Fill { to, pattern, width } => {
                fill_slice(port, to, to.address(start), &pattern.to_le_bytes()[..width.into()])?;
                start + slice_bytes
            }
        };
        Ok(())
    }

    /// Gives a download's sink a part whose batch has finished.
    pub fn deliver(&mut self, Parcel { address, offsets }: Parcel) {
        let Transfer::Download { to, from } = &mut self.transfer else { return };
        // SAFETY: the parcel's buffer has that many bytes, which the device has finished writing.
        let bytes = unsafe { slice::from_raw_parts(pointer(address), (offsets.end - offsets.start) as usize) };
        runs(*from, offsets.clone()).for_each(|(offset, part)| to.write(offset, &bytes[part]));
        self.delivered = offsets.end;
    }
}

fn is_word(rows: Rows) -> bool {
    rows.count() == 1 && matches!(rows.width, 4 | 8) && rows.start.is_multiple_of(rows.width)
}

fn upload<R: Runtime>(port: &mut Port<'_, R>, to: Rows, from: &dyn HostBuffer, offsets: Range<u64>) -> Result<()> {
    let address = port.stage_with(offsets.end - offsets.start, |staging| {
        for (offset, part) in runs(to, offsets.clone()) {
            let bytes = from.read(offset, part.len());
            staging[part].copy_from_slice(bytes);
        }
    })?;
    copy(port, [End::Rows(to), End::Staged(address)], to, offsets)
}

/// The parts of a range that lie in one row each: their offsets, and their places in the range.
fn runs(rows: Rows, offsets: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let end_of = move |offset: u64| (offset + 1).next_multiple_of(rows.width).min(offsets.end);
    let starts = iter::successors(Some(offsets.start), move |&offset| Some(end_of(offset)));
    let place = move |offset: u64| (offset - offsets.start) as usize;
    starts
        .take_while(move |&offset| offset < offsets.end)
        .map(move |offset| (offset, place(offset)..place(end_of(offset))))
}

/// Whether a byte may be in both. Rows that lie in each other's gaps, as two halves of an image do, are apart.
fn may_overlap(to: Rows, from: Rows) -> bool {
    let interleave = to.count() > 1
        && to.pitch == from.pitch
        && (to.width..=to.pitch - to.width).contains(&(to.start.abs_diff(from.start) % to.pitch));
    to.start < from.end() && from.start < to.end() && !interleave
}

/// One end of a piece of a copy.
#[derive(Clone, Copy)]
enum End {
    Rows(Rows),
    /// A staging buffer that holds just the piece, with no gaps.
    Staged(u64),
}

/// Copies the bytes at some offsets of rows like `shape`: the rest of a row, whole rows of each slice, and the start
/// of a row.
fn copy<R: Runtime>(port: &mut Port<'_, R>, ends: [End; 2], shape: Rows, offsets: Range<u64>) -> Result<()> {
    let mut offset = offsets.start;
    while offset < offsets.end {
        let (row, column, left) = (offset / shape.width, offset % shape.width, offsets.end - offset);
        let width = left.min(shape.width - column);
        let height = if width < shape.width { 1 } else { (left / width).min(shape.height - row % shape.height) };
        let [to, from] = ends.map(|end| match end {
            End::Rows(rows) => Pitched { start: rows.address(offset), pitch: rows.pitch },
            End::Staged(address) => Pitched { start: address + (offset - offsets.start), pitch: width },
        });
        offset += width * copy_some_rows(port, to, from, width, height)?;
    }
    Ok(())
}

/// Copies as many of the rows as one call takes, and returns their number.
fn copy_some_rows<R: Runtime>(
    port: &mut Port<'_, R>,
    to: Pitched,
    from: Pitched,
    width: u64,
    height: u64,
) -> Result<u64> {
    if height == 1 || width > MAX_SIDE || [to, from].iter().any(|end| port.runtime.is_foreign(end.start)) {
        return port.runtime.copy(port.stream(), to.start, from.start, width).map(|()| 1);
    }
    let height = height.min(MAX_SIDE);
    port.runtime.copy_rows(port.stream(), to, from, width, height).map(|()| height)
}

/// Fills the slice at `start`. No vendor fills rows with every pattern, so the first row is copied to the second,
/// those two to the next two, and so on.
fn fill_slice<R: Runtime>(port: &mut Port<'_, R>, rows: Rows, start: u64, pattern: &[u8]) -> Result<()> {
    port.runtime.fill(port.stream(), start, pattern, rows.width / pattern.len() as u64)?;
    let row = |index: u64| Pitched { start: start + index * rows.pitch, pitch: rows.pitch };
    let mut filled = 1;
    while filled < rows.height {
        filled += copy_some_rows(port, row(filled), row(0), rows.width, filled.min(rows.height - filled))?;
    }
    Ok(())
}
