//! AMDGPU code objects of versions 4 to 6, as LLVM's "User Guide for AMDGPU Backend" lays them out.
//!
//! Input is untrusted. An object describes its target and each kernel twice, in binary fields and in a metadata
//! note, and [`CodeObject::parse`] succeeds only if the two agree.

mod metadata;
pub(super) mod target;

use alloc::vec::Vec;

use hashbrown::HashMap;
use object::LittleEndian as LE;
use object::elf::{ET_DYN, ET_REL};
use zerocopy::little_endian::{I64, U16, U32};
use zerocopy::{FromBytes, Immutable, KnownLayout};

use self::metadata::{Map, Value};
pub use self::target::{Feature, Target};
use super::elf::{Elf, Symbol, SymbolKind};
use super::{ImageError, Limits};
use crate::memfile::MemFile;

/// `EM_AMDGPU`.
pub(super) const MACHINE: u16 = 224;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
const TRIPLE: &str = "amdgcn-amd-amdhsa-";
const ENABLE_WAVEFRONT_SIZE32: u16 = 1 << 10;

/// A code object.
#[derive(Clone, Debug)]
pub struct CodeObject<'f> {
    /// Its sections and symbols.
    pub elf: Elf<'f>,
    /// 4, 5 or 6.
    pub version: u8,
    pub target: Target<'f>,
    /// In the order of the metadata.
    pub kernels: Vec<Kernel<'f>>,
}

/// What the metadata says of a kernel.
#[derive(Clone, Debug)]
pub struct Kernel<'f> {
    pub name: &'f str,
    /// Its own, then the hidden ones that the runtime fills.
    pub arguments: Vec<Argument<'f>>,
    /// The size of all its arguments.
    pub kernarg_bytes: u32,
    pub kernarg_align: u32,
    /// Its static shared memory (LDS).
    pub shared_bytes: u32,
    /// Each thread's scratch memory.
    pub scratch_bytes: u32,
    /// Whether it may need more scratch than that, as with recursion.
    pub dynamic_stack: bool,
    /// The most threads in a work-group.
    pub max_threads: u32,
    /// 32 or 64.
    pub wave_size: u32,
    pub sgprs: u32,
    pub vgprs: u32,
    pub descriptor: &'f Descriptor,
    /// Its machine code.
    pub code: Symbol<'f>,
}

/// One argument, which lies inside its kernel's [`Kernel::kernarg_bytes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument<'f> {
    pub offset: u32,
    pub bytes: u32,
    /// Such as `by_value`, `global_buffer` or `hidden_block_count_x`.
    pub kind: &'f str,
}

/// What the hardware reads to start a kernel, with the specification's names.
#[derive(Debug, FromBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Descriptor {
    pub group_segment_fixed_size: U32,
    pub private_segment_fixed_size: U32,
    /// 0 if it is not stated here.
    pub kernarg_size: U32,
    reserved_0: [u8; 4],
    /// From the descriptor's own address.
    pub kernel_code_entry_byte_offset: I64,
    reserved_1: [u8; 20],
    pub compute_pgm_rsrc3: U32,
    pub compute_pgm_rsrc1: U32,
    pub compute_pgm_rsrc2: U32,
    pub kernel_code_properties: U16,
    pub kernarg_preload: U16,
    reserved_2: [u8; 4],
}

const _: () = assert!(size_of::<Descriptor>() == 64);

impl<'f> CodeObject<'f> {
    /// Reads an object, linked or not.
    pub fn parse(file: &'f MemFile<'_>, limits: &Limits) -> Result<Self, ImageError> {
        let elf = Elf::parse(file, limits)?;
        let (file, header) = (elf.file, elf.header);
        let ident = &header.e_ident;
        file.check(header.e_machine.get(LE).0 == MACHINE, "e_machine", &header.e_machine)?;
        file.check([ET_REL, ET_DYN].contains(&header.e_type.get(LE)), "e_type", &header.e_type)?;
        file.check(ident.os_abi.0 == ELFOSABI_AMDGPU_HSA, "EI_OSABI", &ident.os_abi)?;
        file.check((2..=4).contains(&ident.abi_version), "EI_ABIVERSION", &ident.abi_version)?;

        let mut symbols = elf.symbols().iter().map(|&symbol| (symbol.name, symbol)).collect();
        let (mut target, mut kernels) = (None, Vec::new());
        // An object that was linked from several has the note of each.
        for note in elf.notes("AMDGPU", NT_AMDGPU_METADATA)? {
            let note = Value::root(file, "NT_AMDGPU_METADATA", note).map()?;
            let version = note.get("amdhsa.version")?;
            let major = version.elements()?.next().transpose()?.map(Value::number).transpose()?;
            version.check(major == Some(1))?;
            target = Some(read_target(&elf, note.get("amdhsa.target")?)?);
            for kernel in note.get("amdhsa.kernels")?.elements()? {
                kernels.push(read_kernel(&elf, &kernel?.map()?, &mut symbols)?);
            }
        }
        let target = target.ok_or_else(|| elf.missing("NT_AMDGPU_METADATA"))?;
        Ok(Self { version: ident.abi_version + 2, target, kernels, elf })
    }

    /// The kernel with a name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel<'f>> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }
}

fn read_target<'f>(elf: &Elf<'f>, value: Value<'f>) -> Result<Target<'f>, ImageError> {
    let id = value.text()?.strip_prefix(TRIPLE).and_then(|rest| rest.split_once('-'));
    let target = id.and_then(|(_environment, id)| Target::parse(id)).ok_or_else(|| value.bad())?;
    let flags = &elf.header.e_flags;
    elf.file.check(target.agrees_with(flags.get(LE).0), "e_flags", flags).map(|()| target)
}

/// Takes the kernel's symbols out of `symbols`, so that no two kernels share them.
fn read_kernel<'f>(
    elf: &Elf<'f>,
    map: &Map<'f>,
    symbols: &mut HashMap<&str, Symbol<'f>>,
) -> Result<Kernel<'f>, ImageError> {
    let symbol = map.get(".symbol")?;
    let mut take = |name: Option<&str>, kind| {
        name.and_then(|name| symbols.remove(name)).filter(|found| found.kind == kind).ok_or_else(|| symbol.bad())
    };
    let place = take(Some(symbol.text()?), SymbolKind::Variable)?;
    let code = take(place.name.strip_suffix(".kd"), SymbolKind::Function)?;
    let descriptor = Descriptor::ref_from_bytes(place.bytes).map_err(|_| symbol.bad())?;

    let number = |key| map.get(key)?.number();
    let number_that = |key, is_sound: fn(u32) -> bool| {
        number(key).and_then(|number| map.get(key)?.check(is_sound(number)).map(|()| number))
    };
    let kernarg_bytes = number(".kernarg_segment_size")?;
    let arguments = map.find(".args")?.map(|list| read_arguments(list, kernarg_bytes)).transpose()?;
    let kernel = Kernel {
        name: map.get(".name")?.text()?,
        arguments: arguments.unwrap_or_default(),
        kernarg_bytes,
        kernarg_align: number_that(".kernarg_segment_align", u32::is_power_of_two)?,
        shared_bytes: number(".group_segment_fixed_size")?,
        scratch_bytes: number(".private_segment_fixed_size")?,
        dynamic_stack: map.find(".uses_dynamic_stack")?.map_or(Ok(false), Value::flag)?,
        max_threads: number_that(".max_flat_workgroup_size", |threads| threads > 0)?,
        wave_size: number_that(".wavefront_size", |lanes| matches!(lanes, 32 | 64))?,
        sgprs: number(".sgpr_count")?,
        vgprs: number(".vgpr_count")?,
        descriptor,
        code,
    };
    check_descriptor(elf, &kernel, place.address).map(|()| kernel)
}

fn read_arguments(list: Value<'_>, kernarg_bytes: u32) -> Result<Vec<Argument<'_>>, ImageError> {
    let mut arguments = Vec::new();
    for argument in list.elements()? {
        let map = argument?.map()?;
        let (offset, size) = (map.get(".offset")?, map.get(".size")?);
        let argument =
            Argument { offset: offset.number()?, bytes: size.number()?, kind: map.get(".value_kind")?.text()? };
        offset.check(argument.offset <= kernarg_bytes)?;
        size.check(argument.bytes <= kernarg_bytes - argument.offset)?;
        arguments.push(argument);
    }
    Ok(arguments)
}

fn check_descriptor(elf: &Elf<'_>, kernel: &Kernel<'_>, address: u64) -> Result<(), ImageError> {
    let Descriptor {
        group_segment_fixed_size: shared,
        private_segment_fixed_size: scratch,
        kernarg_size: kernarg,
        kernel_code_entry_byte_offset: entry,
        kernel_code_properties: properties,
        ..
    } = kernel.descriptor;
    let file = elf.file;
    file.check(shared.get() == kernel.shared_bytes, "GROUP_SEGMENT_FIXED_SIZE", shared)?;
    file.check(scratch.get() == kernel.scratch_bytes, "PRIVATE_SEGMENT_FIXED_SIZE", scratch)?;
    file.check([0, kernel.kernarg_bytes].contains(&kernarg.get()), "KERNARG_SIZE", kernarg)?;
    let is_wave32 = properties.get() & ENABLE_WAVEFRONT_SIZE32 != 0;
    file.check(is_wave32 == (kernel.wave_size == 32), "ENABLE_WAVEFRONT_SIZE32", properties)?;
    // The linker fills this in.
    let leads_to_code = !elf.is_linked() || address.checked_add_signed(entry.get()) == Some(kernel.code.address);
    file.check(leads_to_code, "KERNEL_CODE_ENTRY_BYTE_OFFSET", entry)
}
