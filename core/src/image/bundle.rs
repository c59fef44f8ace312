//! Clang's offload bundles, plain and compressed, as the manual of `clang-offload-bundler` lays them out.
//!
//! Input is untrusted. A compressed bundle unpacks to [`Limits::image_bytes`] at most, and must match its hash.

use alloc::vec::Vec;

use md5::{Digest, Md5};

use super::compression::{unpack_zlib, unpack_zstd};
use super::fields::Fields;
use super::{ImageError, Limits, within};
use crate::memfile::MemFile;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const ZLIB: u64 = 0;
const ZSTD: u64 = 1;
const HASH_LEN: u64 = 8;

/// Files for several targets.
#[derive(Clone, Debug)]
pub struct Bundle<'f> {
    /// Unpacked, so the offsets in errors about entries count from the start of this.
    plain: MemFile<'f>,
}

/// The file for one target.
#[derive(Clone, Debug)]
pub struct Entry<'b> {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx1100`.
    pub id: &'b str,
    /// The host's is usually empty.
    pub file: MemFile<'b>,
}

impl<'f> Bundle<'f> {
    /// Opens a bundle, and unpacks it if it is compressed.
    pub fn open(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        let file = Fields::of(file, limits)?;
        let plain = if file.0.starts_with(COMPRESSED_MAGIC) { unpack(file, limits)?.into() } else { file.0.into() };
        Ok(Self { plain })
    }

    /// The length that a compressed bundle claims for its content.
    pub fn unpacked_len(file: &[u8]) -> Option<u64> {
        let header = file.starts_with(COMPRESSED_MAGIC).then(|| read_compressed(Header::in_file(Fields(file))))?;
        header.ok().map(|header| header.plain_size.value)
    }

    /// Its entries, in order.
    pub fn entries(&self) -> Result<Vec<Entry<'_>>, ImageError> {
        let file = Fields(self.plain.as_bytes());
        // Entries that overlap would have the same bytes read many times.
        let mut room = file.0.len();
        let mut entries = Vec::new();
        read_table(Header::in_file(file), |Row { offset, size, id }| {
            file.check(file.range(offset.value, 0).is_some(), "entry offset", offset.bytes)?;
            let bytes = file.range(offset.value, size.value).filter(|bytes| bytes.len() <= room);
            let bytes = bytes.ok_or_else(|| file.bad("entry size", size.bytes))?;
            room -= bytes.len();
            entries.push(Entry { id: file.text("entry id", id)?, file: bytes.into() });
            Ok(())
        })?;
        Ok(entries)
    }
}

pub(super) fn has_magic(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(COMPRESSED_MAGIC)
}

/// The length of the bundle whose `first` bytes can be asked for.
pub(super) fn measure<'f>(first: impl Fn(u64) -> Result<&'f [u8], ImageError>) -> Result<u64, ImageError> {
    let is_compressed = first(COMPRESSED_MAGIC.len() as u64)? == COMPRESSED_MAGIC;
    let header = Header { first: |len| first(len).map(Some), len: 0 };
    if is_compressed {
        return read_compressed(header)?.total_size.map(|size| size.value).ok_or(ImageError::NoLength);
    }
    let mut end = 0;
    let table_end = read_table(header, |row| {
        end = end.max(row.offset.value.saturating_add(row.size.value));
        Ok(())
    })?;
    Ok(end.max(table_end))
}

/// Reads one field after another from the start of a file whose length may not be known.
struct Header<F> {
    /// The file's first bytes, if it has so many.
    first: F,
    /// How much has been read.
    len: u64,
}

#[derive(Clone, Copy)]
struct Number<'f> {
    value: u64,
    bytes: &'f [u8],
}

type Start<'f> = Result<Option<&'f [u8]>, ImageError>;

impl Header<()> {
    fn in_file<'f>(file: Fields<'f>) -> Header<impl Fn(u64) -> Start<'f>> {
        Header { first: move |len| Ok(file.range(0, len)), len: 0 }
    }
}

impl<'f, F: Fn(u64) -> Start<'f>> Header<F> {
    fn bytes(&mut self, field: &'static str, len: u64) -> Result<&'f [u8], ImageError> {
        let offset = self.len as usize;
        let start = (self.first)(self.len.saturating_add(len))?.ok_or(ImageError::BadField { field, offset })?;
        self.len += len;
        Ok(&start[offset..])
    }

    fn number(&mut self, field: &'static str, len: u64) -> Result<Number<'f>, ImageError> {
        let bytes = self.bytes(field, len)?;
        Ok(Number { value: bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)), bytes })
    }
}

/// What the table says of an entry.
struct Row<'f> {
    offset: Number<'f>,
    size: Number<'f>,
    id: &'f [u8],
}

/// Visits the rows of a plain bundle's table, and gives its end.
fn read_table<'f>(
    mut header: Header<impl Fn(u64) -> Start<'f>>,
    mut visit: impl FnMut(Row<'f>) -> Result<(), ImageError>,
) -> Result<u64, ImageError> {
    if header.bytes("magic", MAGIC.len() as u64)? != MAGIC {
        return Err(ImageError::BadField { field: "magic", offset: 0 });
    }
    for _ in 0..header.number("number of entries", 8)?.value {
        let (offset, size) = (header.number("entry offset", 8)?, header.number("entry size", 8)?);
        let id_len = header.number("entry id length", 8)?.value;
        visit(Row { offset, size, id: header.bytes("entry id", id_len)? })?;
    }
    Ok(header.len)
}

/// The header of a compressed bundle.
struct Compressed<'f> {
    method: Number<'f>,
    /// With this header. Version 1 lacks it.
    total_size: Option<Number<'f>>,
    plain_size: Number<'f>,
    /// The start of the plain bundle's MD5.
    hash: &'f [u8],
    len: u64,
}

fn read_compressed<'f>(mut header: Header<impl Fn(u64) -> Start<'f>>) -> Result<Compressed<'f>, ImageError> {
    header.bytes("magic", COMPRESSED_MAGIC.len() as u64)?;
    let version @ 1..=3 = header.number("version", 2)?.value else {
        return Err(ImageError::BadField { field: "version", offset: COMPRESSED_MAGIC.len() });
    };
    let size_len = if version == 3 { 8 } else { 4 };
    Ok(Compressed {
        method: header.number("compression method", 2)?,
        total_size: (version > 1).then(|| header.number("total file size", size_len)).transpose()?,
        plain_size: header.number("uncompressed size", size_len)?,
        hash: header.bytes("hash", HASH_LEN)?,
        len: header.len,
    })
}

fn unpack(file: Fields<'_>, limits: &Limits) -> Result<Vec<u8>, ImageError> {
    let Compressed { method, total_size, plain_size, hash, len } = read_compressed(Header::in_file(file))?;
    let packed = match total_size {
        Some(total) => (total.value.checked_sub(len).and_then(|packed_len| file.range(len, packed_len)))
            .ok_or_else(|| file.bad("total file size", total.bytes))?,
        None => &file.0[len as usize..],
    };
    let plain_len = within(plain_size.value, limits.image_bytes, "unpacked bundle")?;
    let plain = match method.value {
        ZLIB => unpack_zlib(packed, plain_len)?,
        ZSTD => unpack_zstd(packed, plain_len)?,
        _ => return Err(file.bad("compression method", method.bytes)),
    };
    let plain = plain.ok_or_else(|| file.bad("compressed data", packed))?;
    file.check(plain.len() == plain_len, "uncompressed size", plain_size.bytes)?;
    file.check(Md5::digest(&plain).starts_with(hash), "hash", hash).map(|()| plain)
}
