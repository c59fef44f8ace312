//! Makes our own objects callable.
//!
//! Compiled kernels are position-independent and have no variables, so loading is a copy and a few
//! relocations. Unlike LLVM's JIT, that keeps nothing but the code, and tells where it lies.

#[cfg(any(test, target_arch = "aarch64"))]
mod aarch64;
#[cfg(not(target_arch = "aarch64"))]
mod x86_64;

use std::collections::HashMap;
use std::ffi::c_void;
use std::mem;
use std::ops::Range;
use std::sync::LazyLock;

use libloading::os::unix::Library;
use memmap2::{Mmap, MmapMut};
use object::read::elf::{ElfFile64, ElfSection64};
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget, SectionIndex, SectionKind,
    SymbolIndex,
};

#[cfg(target_arch = "aarch64")]
use aarch64 as native;
#[cfg(not(target_arch = "aarch64"))]
use x86_64 as native;

use crate::Error;

/// A stub is a jump, and then the address to jump to.
const STUB_JUMP_BYTES: usize = 8;
const STUB_BYTES: usize = 16;
/// No section of instructions needs more, so the first lies at its object's very start.
const OBJECT_ALIGN: usize = 64;

/// Machine code and its constants, unmapped on drop.
#[derive(Debug)]
pub struct Code {
    memory: Mmap,
    entry: usize,
    /// Where each object starts.
    starts: Vec<usize>,
}

impl Code {
    /// Loads some objects, whose function `entry` is to be called. What none of them defines comes from
    /// the C library, the maths library or the compiler's support library.
    pub fn load(objects: &[impl AsRef<[u8]>], entry: &str) -> Result<Self, Error> {
        load(objects, entry).map_err(|why| Error::Load(why.to_string()))
    }

    /// The entry function.
    pub fn entry(&self) -> *const c_void {
        self.memory[self.entry..].as_ptr().cast()
    }

    /// The number of the object that an offset in [`Code::bytes`] lies in, and where that starts.
    pub fn object_at(&self, offset: usize) -> (usize, usize) {
        let number = self.starts.partition_point(|&start| start <= offset) - 1;
        (number, self.starts[number])
    }

    /// Each object's instructions, and then its constants.
    pub fn bytes(&self) -> &[u8] {
        &self.memory
    }

    /// The addresses that the code occupies.
    pub fn addresses(&self) -> Range<usize> {
        let range = self.memory.as_ptr_range();
        range.start.addr()..range.end.addr()
    }
}

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Where the parts of an object go, as offsets into the mapping.
#[derive(Default)]
struct Placement {
    start: usize,
    sections: HashMap<SectionIndex, usize>,
    /// For each undefined symbol, a jump that can reach it from anywhere.
    stubs: HashMap<SymbolIndex, usize>,
    /// The undefined symbols that another object defines.
    linked: HashMap<SymbolIndex, usize>,
    end: usize,
}

impl Placement {
    fn of(file: &ElfFile64<'_>, start: usize) -> Fallible<Self> {
        let mut placement = Self { start, end: start, ..Self::default() };
        for section in file.sections().filter(is_loaded) {
            let offset = placement.reserve(section.data()?.len(), usize::try_from(section.align())?);
            placement.sections.insert(section.index(), offset);
        }
        for symbol in file.symbols().filter(ObjectSymbol::is_undefined) {
            let offset = placement.reserve(STUB_BYTES, STUB_BYTES);
            placement.stubs.insert(symbol.index(), offset);
        }
        Ok(placement)
    }

    fn reserve(&mut self, bytes: usize, align: usize) -> usize {
        let offset = self.end.next_multiple_of(align.max(1));
        self.end = offset + bytes;
        offset
    }

    fn offset_of(&self, file: &ElfFile64<'_>, index: SymbolIndex) -> Fallible<usize> {
        if let Some(&offset) = self.linked.get(&index).or(self.stubs.get(&index)) {
            return Ok(offset);
        }
        let symbol = file.symbol_by_index(index)?;
        match symbol.section_index().and_then(|section| self.sections.get(&section)) {
            Some(section) => Ok(section + usize::try_from(symbol.address())?),
            None => Err(format!("symbol `{}` is neither code nor a constant", symbol.name()?).into()),
        }
    }
}

fn is_loaded(section: &ElfSection64<'_, '_>) -> bool {
    matches!(section.kind(), SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString)
        || section.name().is_ok_and(|name| name.starts_with(".data.rel.ro"))
}

fn load(objects: &[impl AsRef<[u8]>], entry: &str) -> Fallible<Code> {
    let (mut placed, mut defined, mut end) = (Vec::new(), HashMap::new(), 0usize);
    for object in objects {
        let file = ElfFile64::parse(object.as_ref())?;
        if file.architecture() != native::ARCHITECTURE {
            return Err(format!("it is for {:?}, which this processor is not", file.architecture()).into());
        }
        let placement = Placement::of(&file, end.next_multiple_of(OBJECT_ALIGN))?;
        for symbol in file.symbols().filter(|symbol| symbol.is_global() && symbol.is_definition()) {
            defined.insert(symbol.name()?, placement.offset_of(&file, symbol.index())?);
        }
        end = placement.end;
        placed.push((file, placement));
    }
    let entry = *defined.get(entry).ok_or_else(|| format!("there is no function {entry}"))?;

    let mut memory = MmapMut::map_anon(end)?;
    for (file, placement) in &mut placed {
        for (symbol, offset) in mem::take(&mut placement.stubs) {
            let name = file.symbol_by_index(symbol)?.name()?;
            if let Some(&elsewhere) = defined.get(name) {
                placement.linked.insert(symbol, elsewhere);
                continue;
            }
            write(&mut memory, offset, &[native::STUB_JUMP, (support_function(name)? as u64).to_le_bytes()].concat())?;
            placement.stubs.insert(symbol, offset);
        }
        for (&section, &offset) in &placement.sections {
            let section = file.section_by_index(section)?;
            write(&mut memory, offset, section.data()?)?;
            for (place, relocation) in section.relocations() {
                relocate(&mut memory, offset + usize::try_from(place)?, &relocation, file, placement)?;
            }
        }
    }
    let memory = memory.make_exec()?;
    #[cfg(target_arch = "aarch64")]
    aarch64::flush_instructions(&memory);
    Ok(Code { memory, entry, starts: placed.iter().map(|(_, placement)| placement.start).collect() })
}

/// The addresses that a relocation is computed from.
#[derive(Clone, Copy)]
struct Addresses {
    place: i64,
    /// The symbol's, with the addend.
    target: i64,
    /// The same for its entry in the global offset table. The address in a stub serves as that.
    table_entry: Option<i64>,
}

fn relocate(
    memory: &mut [u8],
    place: usize,
    relocation: &Relocation,
    file: &ElfFile64<'_>,
    placement: &Placement,
) -> Fallible<()> {
    let unsupported = || format!("unsupported relocation {:?}", relocation.flags()).into();
    let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) = (relocation.target(), relocation.flags())
    else {
        return Err(unsupported());
    };
    let address = |offset: usize| (memory.as_ptr().addr() + offset) as i64;
    let target = address(placement.offset_of(file, symbol)?) + relocation.addend();
    let table_entry = placement.stubs.contains_key(&symbol).then_some(target + STUB_JUMP_BYTES as i64);
    let addresses = Addresses { place: address(place), target, table_entry };
    let old = memory.get(place..).and_then(<[u8]>::first_chunk).ok_or("a relocation lies outside the code")?;
    let bytes = native::relocated(r_type, u32::from_le_bytes(*old), addresses).ok_or_else(unsupported)?;
    write(memory, place, &bytes)
}

fn write(memory: &mut [u8], offset: usize, bytes: &[u8]) -> Fallible<()> {
    memory.get_mut(offset..offset + bytes.len()).ok_or("a relocation lies outside the code")?.copy_from_slice(bytes);
    Ok(())
}

/// The address of a function that LLVM calls for what the processor has no instruction for.
fn support_function(name: &str) -> Fallible<usize> {
    static LIBRARIES: LazyLock<Vec<Library>> = LazyLock::new(|| {
        // SAFETY: these are the system's own libraries. The first one brings the C library along.
        ["libm.so.6", "libgcc_s.so.1"].into_iter().filter_map(|name| unsafe { Library::new(name) }.ok()).collect()
    });
    // SAFETY: only the symbol's address is taken.
    let symbol = LIBRARIES.iter().find_map(|library| unsafe { library.get::<*const c_void>(name.as_bytes()) }.ok());
    Ok(symbol.ok_or_else(|| format!("undefined symbol {name}"))?.addr())
}
