//! Files in memory, on the `embedded-io` traits.
//!
//! Offsets and lengths are untrusted: a bad one is an error, never a panic, and a failed call
//! changes nothing. A file over borrowed bytes copies them only when it is first written or grown.

use alloc::borrow::Cow;
use alloc::vec::Vec;

use embedded_io::{BufRead, ErrorKind, ErrorType, Read, Seek, SeekFrom, Write};

#[cfg(test)]
mod tests;

/// Why a file operation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the position would be negative or overflow")]
    InvalidSeek,
    #[error("the range does not lie inside the file")]
    OutOfRange,
    #[error("there is no memory for a file of that size")]
    OutOfMemory,
}

impl embedded_io::Error for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::InvalidSeek | Self::OutOfRange => ErrorKind::InvalidInput,
            Self::OutOfMemory => ErrorKind::OutOfMemory,
        }
    }
}

/// Bytes and a position, which may lie past their end.
#[derive(Clone, Debug, Default)]
pub struct MemFile<'data> {
    bytes: Cow<'data, [u8]>,
    position: u64,
}

impl<'data> MemFile<'data> {
    /// An empty file.
    pub fn new() -> Self {
        Self::default()
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Whether the size is zero.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The whole content.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The whole content, still borrowed if the file was never written or grown.
    pub fn into_bytes(self) -> Cow<'data, [u8]> {
        self.bytes
    }

    /// `len` bytes at `offset` as a file of their own. It shares the bytes that this file borrows,
    /// and has a copy of those that this file owns.
    pub fn slice(&self, offset: u64, len: u64) -> Result<Self, Error> {
        match &self.bytes {
            Cow::Borrowed(bytes) => Ok(range(bytes, offset, len)?.into()),
            Cow::Owned(bytes) => {
                let mut copy = Self::new();
                copy.write(range(bytes, offset, len)?)?;
                Ok(Self { position: 0, ..copy })
            }
        }
    }

    /// Cuts the file to `len` bytes, or grows it with zeros. The position stays.
    pub fn truncate(&mut self, len: u64) -> Result<(), Error> {
        let len = usize::try_from(len).map_err(|_| Error::OutOfMemory)?;
        match &mut self.bytes {
            Cow::Borrowed(bytes) if len <= bytes.len() => *bytes = &bytes[..len],
            Cow::Owned(bytes) if len <= bytes.len() => bytes.truncate(len),
            _ => {
                self.writable(len)?;
            }
        }
        Ok(())
    }

    /// Writes up to `len` bytes of `source`, from `offset` on, at this file's position. Returns
    /// their number, which is short only at the end of `source`.
    pub fn copy_range(&mut self, source: &MemFile<'_>, offset: u64, len: u64) -> Result<u64, Error> {
        let rest = source.rest(offset);
        let count = rest.len().min(saturate(len));
        Ok(self.write(&rest[..count])? as u64)
    }

    fn rest(&self, offset: u64) -> &[u8] {
        self.bytes.get(saturate(offset)..).unwrap_or_default()
    }

    /// The content, owned and grown with zeros to at least `len` bytes.
    fn writable(&mut self, len: usize) -> Result<&mut [u8], Error> {
        let len = len.max(self.bytes.len());
        if let Cow::Borrowed(borrowed) = self.bytes {
            let mut owned = reserved(len)?;
            owned.extend_from_slice(borrowed);
            self.bytes = Cow::Owned(owned);
        }
        let owned = self.bytes.to_mut();
        owned.try_reserve(len - owned.len()).map_err(|_| Error::OutOfMemory)?;
        owned.resize(len, 0);
        Ok(owned)
    }
}

/// An empty buffer with room for `len` bytes. Input chooses the size, so a lack of memory is an error.
pub fn reserved(len: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
    Ok(bytes)
}

/// As [`reserved`], filled with zeros.
pub fn zeroed(len: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = reserved(len)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// As [`reserved`], filled with a copy.
pub fn copied(original: &[u8]) -> Result<Vec<u8>, Error> {
    let mut bytes = reserved(original.len())?;
    bytes.extend_from_slice(original);
    Ok(bytes)
}

/// An offset that does not fit `usize` is past the end of any file, as `usize::MAX` is.
fn saturate(offset: u64) -> usize {
    usize::try_from(offset).unwrap_or(usize::MAX)
}

/// `len` bytes at `offset`.
pub(crate) fn range(bytes: &[u8], offset: u64, len: u64) -> Result<&[u8], Error> {
    bytes.get(saturate(offset)..).and_then(|rest| rest.get(..saturate(len))).ok_or(Error::OutOfRange)
}

impl<'data> From<&'data [u8]> for MemFile<'data> {
    fn from(bytes: &'data [u8]) -> Self {
        Self { bytes: Cow::Borrowed(bytes), position: 0 }
    }
}

impl From<Vec<u8>> for MemFile<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes: Cow::Owned(bytes), position: 0 }
    }
}

impl ErrorType for MemFile<'_> {
    type Error = Error;
}

impl Read for MemFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Error> {
        let rest = self.rest(self.position);
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for MemFile<'_> {
    fn fill_buf(&mut self) -> Result<&[u8], Error> {
        Ok(self.rest(self.position))
    }

    fn consume(&mut self, count: usize) {
        self.position += count.min(self.rest(self.position).len()) as u64;
    }
}

impl Write for MemFile<'_> {
    /// Writes all of `bytes`, after filling any gap before the position with zeros.
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        if !bytes.is_empty() {
            let start = saturate(self.position);
            let end = start.checked_add(bytes.len()).ok_or(Error::OutOfMemory)?;
            self.writable(end)?[start..end].copy_from_slice(bytes);
            self.position = end as u64;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl Seek for MemFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> Result<u64, Error> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(Error::InvalidSeek)?;
        Ok(self.position)
    }
}
