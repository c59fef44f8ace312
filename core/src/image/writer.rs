//! Writes fatbins, for the results of links, and so that tests and fuzzers need no toolkit.

use alloc::vec::Vec;

use embedded_io::{Seek, SeekFrom, Write};
use zerocopy::IntoBytes;

use super::fatbin::{self, EntryHeader, EntryKind, Header, MAX_NAME_BYTES, Target, flag};
use super::{Compression, ImageError, Unit};
use crate::memfile::MemFile;

const ENTRY_VERSION: u16 = 0x0101;
const PAYLOAD_ALIGN: u64 = 8;

/// A fatbin under construction.
#[derive(Debug, Default)]
pub struct FatbinWriter {
    body: MemFile<'static>,
}

impl FatbinWriter {
    /// A fatbin with no entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an entry.
    pub fn add(
        &mut self,
        kind: EntryKind,
        target: Target,
        compression: Compression,
        content: &[u8],
    ) -> Result<&mut Self, ImageError> {
        self.add_named(kind, target, compression, content, "")
    }

    /// Appends one unit of a link.
    pub(crate) fn add_unit(&mut self, unit: &Unit<'_>) -> Result<&mut Self, ImageError> {
        let name = unit.name.as_deref().unwrap_or_default();
        self.add_named(EntryKind::LINKED_PTX, Target::portable(0), Compression::None, &unit.ptx, name)
    }

    fn add_named(
        &mut self,
        kind: EntryKind,
        target: Target,
        compression: Compression,
        content: &[u8],
        name: &str,
    ) -> Result<&mut Self, ImageError> {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let header_len = (size_of::<EntryHeader>() + name.len()).next_multiple_of(PAYLOAD_ALIGN as usize);
        let payload = compression.pack(content);
        let padded_len = (payload.len() as u64).next_multiple_of(PAYLOAD_ALIGN);
        let codec = match compression {
            Compression::None => 0,
            Compression::Lz4 => flag::LZ4,
            Compression::Zstd => flag::ZSTD,
        };
        let mut header = EntryHeader {
            kind: kind.0.into(),
            version: ENTRY_VERSION.into(),
            header_len: (header_len as u32).into(),
            name_offset: (size_of::<EntryHeader>() as u32).into(),
            name_len: (name.len() as u32).into(),
            payload_len: padded_len.into(),
            arch: target.arch.into(),
            flags: (flag::LINUX_64_BIT | codec | if target.specific { flag::ARCH_SPECIFIC } else { 0 }).into(),
            ..EntryHeader::default()
        };
        if compression != Compression::None {
            let too_long = |_| ImageError::OverLimit { what: "compressed entry", limit: u32::MAX as usize };
            header.compressed_len = u32::try_from(payload.len()).map_err(too_long)?.into();
            header.unpacked_len = (content.len() as u64).into();
        }

        let payload_at = self.body.seek(SeekFrom::End(0))? + header_len as u64;
        self.body.truncate(payload_at + padded_len)?;
        self.body.write_all(header.as_bytes())?;
        self.body.write_all(name.as_bytes())?;
        self.body.seek(SeekFrom::Start(payload_at))?;
        self.body.write_all(&payload)?;
        Ok(self)
    }

    /// The file.
    pub fn finish(&self) -> Result<Vec<u8>, ImageError> {
        let header = Header {
            magic: fatbin::MAGIC.into(),
            version: fatbin::VERSION.into(),
            header_len: (size_of::<Header>() as u16).into(),
            body_len: self.body.len().into(),
        };
        let mut file = MemFile::new();
        file.write_all(header.as_bytes())?;
        file.copy_range(&self.body, 0, self.body.len())?;
        Ok(file.into_bytes().into_owned())
    }
}
