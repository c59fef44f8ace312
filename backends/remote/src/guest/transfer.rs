//! Copies and fills, cut into pieces that fit a request.

use cutover_core::backend::{Rows, Transfer};
use cutover_interp::Allocation;

use super::link::{Link, Result};
use super::mirror::Mirror;
use crate::wire::{Area, CHUNK_BYTES, CHUNK_ROWS, Request};

/// Some whole rows of one slice, or a part of one row.
#[derive(Clone, Copy)]
struct Piece {
    row: u64,
    height: u64,
    column: u64,
    width: u64,
}

impl Piece {
    /// Those of some rows, in the order of their addresses.
    fn all(rows: Rows) -> impl DoubleEndedIterator<Item = Self> {
        let (width, height) = (rows.width.min(CHUNK_BYTES), (CHUNK_BYTES / rows.width).clamp(1, CHUNK_ROWS));
        let (across, down) = (rows.width.div_ceil(width), rows.height.div_ceil(height));
        (0..across * down * rows.depth).map(move |index| {
            let (column, row, slice) = (index % across * width, index / across % down * height, index / across / down);
            let (width, height) = (width.min(rows.width - column), height.min(rows.height - row));
            Self { row: slice * rows.height + row, height, column, width }
        })
    }

    fn area(self, rows: Rows) -> Area {
        Area { start: rows.row(self.row) + self.column, width: self.width, height: self.height, pitch: rows.pitch }
    }

    /// The offset in `rows` of each of its own.
    fn offsets(self, rows: Rows) -> impl Iterator<Item = u64> {
        (self.row..).map(move |row| row * rows.width + self.column)
    }
}

/// One end of a transfer.
struct End {
    rows: Rows,
    /// Present if the rows lie in the guest.
    local: Option<Allocation>,
}

pub(super) struct Mover<'m> {
    pub link: &'m Link,
    pub mirror: &'m mut Mirror,
    /// Whether the device can be given a copy of the guest's memory.
    pub can_expose: bool,
}

impl Mover<'_> {
    pub fn run(&mut self, transfer: Transfer) -> Result<()> {
        let rows = transfer.rows();
        let end = self.end(rows);
        let mut buffer = alloc::vec![0; rows.bytes().min(CHUNK_BYTES) as usize];
        let size = |piece: Piece| (piece.width * piece.height) as usize;
        match transfer {
            Transfer::Upload { from, .. } => Piece::all(rows).try_for_each(|piece| {
                let bytes = &mut buffer[..size(piece)];
                for (row, offset) in bytes.chunks_mut(piece.width as usize).zip(piece.offsets(rows)) {
                    row.copy_from_slice(from.read(offset, row.len()));
                }
                self.write(&end, piece, bytes)
            }),
            Transfer::Download { mut to, .. } => Piece::all(rows).try_for_each(|piece| {
                let bytes = &mut buffer[..size(piece)];
                self.read(&end, piece, bytes)?;
                bytes.chunks(piece.width as usize).zip(piece.offsets(rows)).for_each(|(row, at)| to.write(at, row));
                Ok(())
            }),
            Transfer::Copy { to, from } => {
                let source = self.end(from);
                let copy = |piece: Piece| {
                    if end.local.is_none() && source.local.is_none() {
                        return self.link.tell(&Request::Copy { to: piece.area(to), from: piece.area(from) });
                    }
                    self.read(&source, piece, &mut buffer[..size(piece)])?;
                    self.write(&end, piece, &buffer[..size(piece)])
                };
                // Where the rows overlap, each piece must be read before it is overwritten.
                let mut pieces = Piece::all(rows);
                if to.start > from.start { pieces.rev().try_for_each(copy) } else { pieces.try_for_each(copy) }
            }
            Transfer::Fill { pattern, width, .. } if end.local.is_some() => {
                let element = pattern.to_le_bytes().into_iter().take(width.into());
                buffer.iter_mut().zip(element.cycle()).for_each(|(byte, value)| *byte = value);
                Piece::all(rows).try_for_each(|piece| self.write(&end, piece, &buffer[..size(piece)]))
            }
            Transfer::Fill { to, pattern, width } => Piece::all(rows)
                .try_for_each(|piece| self.link.tell(&Request::Fill { to: piece.area(to), pattern, width })),
        }
    }

    fn end(&self, rows: Rows) -> End {
        End { rows, local: self.mirror.find(rows.start) }
    }

    fn read(&self, from: &End, piece: Piece, bytes: &mut [u8]) -> Result<()> {
        let area = piece.area(from.rows);
        let Some(memory) = &from.local else { return self.link.read(area, bytes) };
        bytes.chunks_mut(area.width as usize).zip(starts(area)).for_each(|(row, start)| memory.read(start, row));
        Ok(())
    }

    fn write(&mut self, to: &End, piece: Piece, bytes: &[u8]) -> Result<()> {
        let area = piece.area(to.rows);
        for (row, start) in bytes.chunks(area.width as usize).zip(starts(area)) {
            match &to.local {
                Some(memory) => memory.write(start, row),
                None if self.can_expose => self.mirror.expose(self.mirror.pointed_into(start, row), self.link)?,
                None => {}
            }
        }
        if to.local.is_some() { Ok(()) } else { self.link.tell(&Request::Write { to: area, bytes }) }
    }
}

fn starts(area: Area) -> impl Iterator<Item = u64> {
    (0..area.height).map(move |row| area.start + row * area.pitch)
}
