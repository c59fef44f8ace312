//! Cuts copies and fills into the commands that Intel's driver takes.
//!
//! A command may not run from one import of registered memory into the next.

use cutover_gpu::{Pitched, Result};

use super::memory::Registered;
use super::stream::Stream;

/// The most that one copy of rows spans. The driver computes offsets in 32 bits.
const REGION_BYTES: u64 = 1 << 31;

/// Calls `send` with the offset and the size of each piece of ranges that start at some addresses.
fn in_pieces(registered: &Registered, starts: &[u64], bytes: u64, send: impl Fn(u64, u64) -> Result<()>) -> Result<()> {
    let mut offset = 0;
    while offset < bytes {
        let piece = starts.iter().filter_map(|start| registered.room(start + offset)).fold(bytes - offset, u64::min);
        send(offset, piece)?;
        offset += piece;
    }
    Ok(())
}

pub fn copy(stream: &Stream, registered: &Registered, to: u64, from: u64, bytes: u64) -> Result<()> {
    in_pieces(registered, &[to, from], bytes, |offset, piece| stream.copy(to + offset, from + offset, piece))
}

pub fn fill(stream: &Stream, registered: &Registered, to: u64, pattern: &[u8], count: u64) -> Result<()> {
    let bytes = pattern.len() as u64 * count;
    in_pieces(registered, &[to], bytes, |offset, piece| stream.fill(to + offset, pattern, piece))
}

pub fn copy_rows(stream: &Stream, registered: &Registered, ends: [Pitched; 2], width: u64, height: u64) -> Result<()> {
    let rows_that_fit = |end: Pitched| {
        let room = registered.room(end.start).unwrap_or(u64::MAX).min(REGION_BYTES);
        room.saturating_sub(width) / end.pitch + 1
    };
    let mut row = 0;
    while row < height {
        let [to, from] = ends.map(|end| Pitched { start: end.start + row * end.pitch, ..end });
        let rows = rows_that_fit(to).min(rows_that_fit(from)).min(height - row);
        if rows == 1 {
            copy(stream, registered, to.start, from.start, width)?;
        } else {
            stream.copy_rows(to, from, width as u32, rows as u32)?;
        }
        row += rows;
    }
    Ok(())
}
