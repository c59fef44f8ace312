//! Finds an image from a bare pointer, which is all that a load call passes.
//!
//! Nothing here dereferences an address: the caller does, through [`Memory`]. Only bytes that a
//! sound image is known to have are asked for, so an image may end at the edge of a mapping.

use alloc::vec;
use alloc::vec::Vec;

use zerocopy::FromBytes;
use zerocopy::little_endian::{U32, U64};

use super::fatbin::{self, Entries, EntryKind};
use super::{ImageError, Kind, Limits, bundle, cubin, elf, spirv, within};

pub(super) const WRAPPER_MAGIC: u32 = 0x4662_43b1;

/// The wrapper of one translation unit.
const ONE_UNIT: u32 = 1;
/// The wrapper of a device link, as with `nvcc -rdc=true`.
const LINKED: u32 = 2;

const MAGIC_LEN: usize = 4;

#[derive(FromBytes)]
#[repr(C)]
struct Wrapper {
    magic: U32,
    version: U32,
    fatbin: U64,
    /// For [`LINKED`]: a null-terminated array of pointers to the fatbins that went into the link.
    units: U64,
}

const _: () = assert!(size_of::<Wrapper>() == 24);

/// The address space of the program that makes a load call.
pub trait Memory {
    /// Exactly `len` bytes at `address`, which is never 0, or `None` if they cannot be read.
    fn bytes(&self, address: u64, len: usize) -> Option<&[u8]>;
}

/// The images at `address`: a file of some [`Kind`], or text without its NUL. For a wrapper, they are the
/// fatbins that have the wrapper's PTX: one for each unit.
pub fn locate<'m>(memory: &'m impl Memory, address: u64, limits: &Limits) -> Result<Vec<&'m [u8]>, ImageError> {
    let reader = Reader { memory, limits };
    // No magic number holds a NUL, so this stops in time at the end of a very short text.
    let mut start = reader.text(address, MAGIC_LEN)?;
    if Kind::of(start) == Kind::Cubin {
        start = reader.bytes(address, elf::HEADER_LEN)?;
    } else if bundle::MAGIC.starts_with(start) {
        start = reader.text(address, bundle::MAGIC.len())?;
    }
    let first = |len| reader.sized(address, len);
    let image = match Kind::of(start) {
        Kind::Wrapper => return reader.unwrap(address),
        Kind::Fatbin => reader.fatbin(address)?,
        Kind::Cubin => first(cubin::measure(start)?)?,
        Kind::Amdgpu | Kind::Zebin => first(elf::measure(first)?)?,
        Kind::Bundle => first(bundle::measure(first)?)?,
        Kind::Spirv => first(spirv::measure(first)?)?,
        Kind::Ptx => {
            let text = reader.text(address, limits.ptx_bytes.saturating_add(1))?;
            within(text.len() as u64, limits.ptx_bytes, "PTX")?;
            text
        }
    };
    Ok(vec![image])
}

struct Reader<'m, 'l, M> {
    memory: &'m M,
    limits: &'l Limits,
}

impl<'m, M: Memory> Reader<'m, '_, M> {
    fn bytes(&self, address: u64, len: usize) -> Result<&'m [u8], ImageError> {
        let plausible = address != 0 && address.checked_add(len as u64).is_some();
        plausible.then(|| self.memory.bytes(address, len)).flatten().ok_or(ImageError::Malformed("pointer"))
    }

    fn value<T: FromBytes>(&self, address: u64) -> Result<T, ImageError> {
        T::read_from_bytes(self.bytes(address, size_of::<T>())?).map_err(|_| ImageError::Malformed("pointer"))
    }

    /// The bytes before the first NUL, but `max_len` at most.
    fn text(&self, address: u64, max_len: usize) -> Result<&'m [u8], ImageError> {
        let mut len = 0;
        while len < max_len && self.bytes(address + len as u64, 1)? != [0] {
            len += 1;
        }
        self.bytes(address, len)
    }

    fn sized(&self, address: u64, len: u64) -> Result<&'m [u8], ImageError> {
        self.bytes(address, within(len, self.limits.image_bytes, "image")?)
    }

    fn fatbin(&self, address: u64) -> Result<&'m [u8], ImageError> {
        self.sized(address, fatbin::measure(self.bytes(address, size_of::<fatbin::Header>())?)?)
    }

    fn unwrap(&self, address: u64) -> Result<Vec<&'m [u8]>, ImageError> {
        let wrapper: Wrapper = self.value(address)?;
        if !matches!(wrapper.version.get(), ONE_UNIT | LINKED) {
            return Err(ImageError::Malformed("wrapper version"));
        }
        let own = self.fatbin(wrapper.fatbin.get())?;
        // A link leaves machine code alone in its own fatbin; the PTX stays with the inputs.
        let has_inputs = wrapper.version == LINKED && wrapper.units != 0 && !has(own, &[EntryKind::PTX])?;
        let inputs = if has_inputs { self.inputs(wrapper.units.get())? } else { Vec::new() };
        // An input that is only LTO-IR first becomes PTX in the link, whose cubin may carry it.
        for input in &inputs {
            if has(input, &[EntryKind::LTO_IR])? && !has(input, &[EntryKind::PTX, EntryKind::CUBIN])? {
                return Ok(vec![own]);
            }
        }
        Ok(if inputs.is_empty() { vec![own] } else { inputs })
    }

    fn inputs(&self, mut list: u64) -> Result<Vec<&'m [u8]>, ImageError> {
        let (mut inputs, mut bytes) = (Vec::new(), 0);
        while let address @ 1.. = self.value::<U64>(list)?.get() {
            let input = self.fatbin(address)?;
            // The list may name one large fatbin many times.
            bytes += input.len() as u64;
            within(bytes, self.limits.image_bytes, "image")?;
            self.limits.check_program(inputs.len() + 1, 0)?;
            inputs.push(input);
            list += size_of::<U64>() as u64;
        }
        Ok(inputs)
    }
}

fn has(fatbin: &[u8], kinds: &[EntryKind]) -> Result<bool, ImageError> {
    Entries::new(fatbin)?.try_fold(false, |found, entry| Ok(found | kinds.contains(&entry?.kind)))
}
