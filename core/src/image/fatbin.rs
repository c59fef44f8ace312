//! The fatbin container: a header, then entries that each hold one version of a module.
//!
//! The format is undocumented. The layouts are those observed in the output of nvcc 12.9 and 13.2.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::fields::Fields;
use super::{Compression, ImageError, Kind, Limits, Unit, cubin, within};
use crate::memfile::{self, MemFile};

pub(super) const MAGIC: u32 = 0xba55_ed50;
pub(super) const VERSION: u16 = 1;
/// A name only serves messages, and a longer one is cut.
pub(super) const MAX_NAME_BYTES: usize = 4096;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Header {
    pub magic: U32,
    pub version: U16,
    pub header_len: U16,
    /// Entries fill the body exactly.
    pub body_len: U64,
}

/// The fixed part of an entry's header. Options and a name may follow it.
#[derive(Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct EntryHeader {
    pub kind: U16,
    pub version: U16,
    pub header_len: U32,
    /// With padding to 8 bytes.
    pub payload_len: U64,
    /// Without padding, or 0 for a plain payload.
    pub compressed_len: U32,
    pub options_offset: U32,
    pub code_version: [U16; 2],
    pub arch: U32,
    pub name_offset: U32,
    pub name_len: U32,
    pub flags: U64,
    pub reserved: U64,
    /// 0 for a plain payload.
    pub unpacked_len: U64,
}

const _: () = assert!(size_of::<Header>() == 16 && size_of::<EntryHeader>() == 64);

/// Bits of [`EntryHeader::flags`].
pub(super) mod flag {
    pub const LINUX_64_BIT: u64 = 0x11;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    pub const ARCH_SPECIFIC: u64 = 0x10_0000;
    pub const FAMILY_SPECIFIC: u64 = 0x20_0000;
}

/// What an entry holds. Kinds without a name here are skipped, not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryKind(pub u16);

impl EntryKind {
    /// PTX text.
    pub const PTX: Self = Self(1);
    /// Machine code.
    pub const CUBIN: Self = Self(2);
    /// The compiler's own IR, for link-time optimisation.
    pub const LTO_IR: Self = Self(8);
    /// Our own: the PTX of one unit of a link. All such entries together make the program.
    pub const LINKED_PTX: Self = Self(0x4355);
}

/// The devices that an entry was compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The compute capability: 86 for 8.6.
    pub arch: u32,
    /// Whether the code is tied to one architecture or family, as for `90a` and `100f`.
    pub specific: bool,
}

impl Target {
    /// Code for `arch` and every later device.
    pub fn portable(arch: u32) -> Self {
        Self { arch, specific: false }
    }

    /// Less is better: not above the device, then near it, then portable.
    fn distance(self, device: u32) -> (bool, u32, bool) {
        (self.arch > device, self.arch.abs_diff(device), self.specific)
    }
}

/// One version of the module, still packed.
#[derive(Clone, Debug)]
pub struct Entry<'data> {
    /// What the payload is.
    pub kind: EntryKind,
    /// What it runs on.
    pub target: Target,
    /// How it is stored.
    pub compression: Compression,
    /// That of its source file, or empty.
    pub name: &'data [u8],
    /// The content as it is stored, with its padding.
    pub payload: &'data [u8],
    file: Fields<'data>,
    header: &'data EntryHeader,
}

impl<'data> Entry<'data> {
    /// What follows the number in its target's name: `a`, `f` or nothing.
    pub fn target_suffix(&self) -> &'static str {
        match self.header.flags.get() {
            flags if flags & flag::FAMILY_SPECIFIC != 0 => "f",
            flags if flags & flag::ARCH_SPECIFIC != 0 => "a",
            _ => "",
        }
    }

    /// Of a fatbin's entries, a device takes the first with the least rank.
    pub fn rank(&self, device: u32) -> impl Ord + use<> {
        (self.kind != EntryKind::PTX, self.kind != EntryKind::CUBIN, self.target.distance(device))
    }

    fn into_unit(self, limits: &Limits) -> Result<Unit<'data>, ImageError> {
        let name = String::from_utf8_lossy(self.name.get(..MAX_NAME_BYTES).unwrap_or(self.name));
        let name = match self.kind {
            _ if name.is_empty() => None,
            EntryKind::LINKED_PTX => Some(name.into()),
            // The name is that of the source, whose lines are not those of the PTX.
            _ => Some(format!("the PTX of {name}")),
        };
        Ok(Unit { name, ptx: self.unpack(limits)?.into_bytes() })
    }

    /// The length that a compressed entry claims for its content.
    pub fn unpacked_len(&self) -> Option<u64> {
        (self.compression != Compression::None).then(|| self.header.unpacked_len.get())
    }

    /// The content. A plain payload is borrowed, and keeps its padding.
    pub fn unpack(&self, limits: &Limits) -> Result<MemFile<'data>, ImageError> {
        let field = match self.compression {
            Compression::None => return Ok(self.payload.into()),
            Compression::Lz4 => "LZ4 block",
            Compression::Zstd => "zstd frame",
        };
        let EntryHeader { compressed_len, unpacked_len, .. } = self.header;
        let len = within(unpacked_len.get(), limits.ptx_bytes, "unpacked entry")?;
        let packed = self.payload.get(..compressed_len.get() as usize);
        let packed = packed.ok_or_else(|| self.file.bad("compressed size", compressed_len))?;
        Ok(self.compression.unpack(packed, len)?.ok_or_else(|| self.file.bad(field, packed))?.into())
    }
}

/// The entries of a fatbin, in order. It ends after its first error.
#[derive(Debug)]
pub struct Entries<'data> {
    file: Fields<'data>,
    /// What is left of the body.
    rest: &'data [u8],
}

impl<'data> Entries<'data> {
    /// Opens the fatbin that `bytes` begins with.
    pub fn new(bytes: &'data [u8]) -> Result<Self, ImageError> {
        let (file, Header { header_len, body_len, .. }) = (Fields(bytes), header(bytes)?);
        let body = file.range(header_len.get().into(), body_len.get());
        Ok(Self { file, rest: body.ok_or_else(|| file.truncated("fatbin size", body_len))? })
    }

    fn read_entry(&mut self) -> Result<Entry<'data>, ImageError> {
        let Self { file, rest } = *self;
        let (header, _) = EntryHeader::ref_from_prefix(rest).map_err(|_| file.truncated("entry header", rest))?;
        let header_len = header.header_len.get() as usize;
        let parts = rest.split_at_checked(header_len).filter(|_| header_len >= size_of::<EntryHeader>());
        let (head, rest) = parts.ok_or_else(|| file.bad("entry header size", &header.header_len))?;
        let payload = memfile::range(rest, 0, header.payload_len.get());
        let payload = payload.map_err(|_| file.truncated("entry size", &header.payload_len))?;
        self.rest = &rest[payload.len()..];

        let has = |flags| header.flags.get() & flags != 0;
        Ok(Entry {
            kind: EntryKind(header.kind.get()),
            target: Target { arch: header.arch.get(), specific: has(flag::ARCH_SPECIFIC | flag::FAMILY_SPECIFIC) },
            compression: match (has(flag::ZSTD), has(flag::LZ4)) {
                (true, _) => Compression::Zstd,
                (false, true) => Compression::Lz4,
                (false, false) => Compression::None,
            },
            // A name only serves messages, so one that is not inside the header is left out.
            name: memfile::range(head, header.name_offset.into(), header.name_len.into()).unwrap_or_default(),
            payload,
            file,
            header,
        })
    }
}

impl<'data> Iterator for Entries<'data> {
    type Item = Result<Entry<'data>, ImageError>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.read_entry().inspect_err(|_| self.rest = &[]))
    }
}

fn header(start: &[u8]) -> Result<&Header, ImageError> {
    let file = Fields(start);
    let (header, _) = Header::ref_from_prefix(start).map_err(|_| file.truncated("fatbin header", start))?;
    file.check(header.magic == MAGIC, "fatbin magic number", &header.magic)?;
    file.check(header.version == VERSION, "fatbin version", &header.version)?;
    file.check(usize::from(header.header_len) >= size_of::<Header>(), "fatbin header size", &header.header_len)?;
    Ok(header)
}

/// The length of the fatbin that begins with `start`.
pub(super) fn measure(start: &[u8]) -> Result<u64, ImageError> {
    header(start).map(|header| header.body_len.get().saturating_add(header.header_len.into()))
}

/// The PTX that suits `device` best: the units of a link, or one PTX entry, or what a cubin carries.
pub(super) fn units<'data>(bytes: &'data [u8], device: u32, limits: &Limits) -> Result<Vec<Unit<'data>>, ImageError> {
    let (mut linked, mut linked_bytes, mut best) = (Vec::new(), 0, None::<Entry<'_>>);
    for entry in Entries::new(bytes)? {
        let entry = entry?;
        if entry.kind == EntryKind::LINKED_PTX {
            let unit = entry.into_unit(limits)?;
            linked_bytes += unit.ptx.len();
            limits.check_program(linked.len() + 1, linked_bytes)?;
            linked.push(unit);
        } else if best.as_ref().is_none_or(|best| entry.rank(device) < best.rank(device)) {
            best = Some(entry);
        }
    }
    // The user's toolkit and source are known to build for a target that is in the file.
    let arch = best.as_ref().map_or(device, |entry| entry.target.arch);
    let units = match best {
        Some(entry) if linked.is_empty() && entry.kind == EntryKind::PTX => vec![entry.into_unit(limits)?],
        Some(entry) if linked.is_empty() && entry.kind == EntryKind::CUBIN => {
            let code = entry.unpack(limits)?;
            if Kind::of(code.as_bytes()) == Kind::Cubin { cubin::units(code.as_bytes(), limits)? } else { Vec::new() }
        }
        _ => linked,
    };
    if units.is_empty() {
        return Err(ImageError::NoPtx { flag: format!("-gencode arch=compute_{arch},code=compute_{arch}") });
    }
    Ok(units)
}
