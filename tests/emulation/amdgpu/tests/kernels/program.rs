//! `kernels.cl`, compiled by clang and laid out in memory.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cutover_amdgpu_emulator::{Chip, Dispatch, Emulator, Error, Launch, Memory, Packet, Progress, Region};
use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const STACK_BYTES: u32 = 2048;
/// More instructions than any test needs.
pub const ENOUGH: u64 = 20_000_000;

/// Both chips and both sizes of wave, with optimisation and without, and with preloaded arguments.
pub static PROGRAMS: LazyLock<[Program; 4]> = LazyLock::new(|| {
    [
        Program::compile(Chip::Gfx1100, "-O2"),
        Program::compile(Chip::Gfx1100, "-O2 -mwavefrontsize64"),
        Program::compile(Chip::Gfx942, "-O2 -mllvm -amdgpu-kernarg-preload-count=2"),
        Program::compile(Chip::Gfx942, "-O0"),
    ]
});

pub struct Program {
    pub name: String,
    emulator: Emulator,
    /// The object file, with its relocations applied where its sections lie.
    image: Vec<u8>,
    symbols: HashMap<String, usize>,
}

fn toolkit(path: &str) -> PathBuf {
    let default = || env::home_dir().unwrap().join(".cache/cutover-toolkits");
    env::var_os("CUTOVER_TOOLKITS").map_or_else(default, PathBuf::from).join(path)
}

impl Program {
    fn compile(chip: Chip, flags: &str) -> Self {
        let output = Command::new(toolkit("clang-22/bin/clang-22"))
            .args("--target=amdgcn-amd-amdhsa -nogpulib -cl-std=CL2.0 -cl-no-stdinc -Duint=unsigned -c -o -".split(' '))
            .args(["-cl-fp32-correctly-rounded-divide-sqrt", "-fvisibility=hidden", &format!("-mcpu={}", chip.name())])
            .args(flags.split(' '))
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels/kernels.cl"))
            .output()
            .expect("tests/setup-toolkits.sh installs clang");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let (image, symbols) = link(&output.stdout);
        // SAFETY: it is AMD's library.
        let emulator = unsafe { Emulator::new(chip, toolkit("rocm-6.3/lib/libamd_comgr.so.2")) }.unwrap();
        Self { name: format!("{} {flags}", chip.name()), emulator, image, symbols }
    }

    /// The kernel's arguments are the addresses of `buffers`.
    pub fn job(&self, kernel: &str, items: u32, buffers: &[Region]) -> Job<'_> {
        let descriptor = &self.image[self.symbols[&format!("{kernel}.kd")]..];
        let ([lds_bytes, scratch_bytes], _) = <[u32; 2]>::read_from_prefix(descriptor).unwrap();
        let mut arguments: Vec<_> = buffers.iter().map(|buffer| buffer.addresses.start).collect();
        // Room for the hidden arguments.
        arguments.resize(64, 0);
        let packet = Packet {
            workgroup_size: [128, 1, 1],
            grid_size: [items, 1, 1],
            private_segment_size: scratch_bytes + STACK_BYTES,
            group_segment_size: lds_bytes,
            kernel_object: descriptor.as_ptr() as u64,
            kernarg_address: arguments.as_ptr() as u64,
            ..Packet::default()
        };
        let regions = [buffers, &[readable(&self.image), readable(&arguments)]].concat();
        Job { program: self, launch: Launch { packet, ..Launch::default() }, regions, _arguments: arguments }
    }
}

fn link(bytes: &[u8]) -> (Vec<u8>, HashMap<String, usize>) {
    const REL64: u32 = 5;
    const REL32_LO: u32 = 10;
    const REL32_HI: u32 = 11;
    let (file, mut image) = (object::File::parse(bytes).unwrap(), bytes.to_vec());
    let offset = |symbol: &object::Symbol| {
        Some(file.section_by_index(symbol.section_index()?).ok()?.file_range()?.0 + symbol.address())
    };
    for section in [".text", ".rodata"].map(|name| file.section_by_name(name).unwrap()) {
        for (place, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { panic!("{relocation:?}") };
            let place = section.file_range().unwrap().0 + place;
            let target = offset(&file.symbol_by_index(symbol).unwrap()).unwrap();
            let distance = (target as i64 + relocation.addend() - place as i64).to_le_bytes();
            let RelocationFlags::Elf { r_type } = relocation.flags() else { panic!("{relocation:?}") };
            let patch = match r_type.0 {
                REL64 => &distance[..],
                REL32_LO => &distance[..4],
                REL32_HI => &distance[4..],
                _ => panic!("{relocation:?}"),
            };
            patch.write_to_prefix(&mut image[place as usize..]).unwrap();
        }
    }
    let named = |symbol: object::Symbol| Some((symbol.name().ok()?.to_owned(), offset(&symbol)? as usize));
    (image, file.symbols().filter_map(named).collect())
}

pub fn readable<T: IntoBytes + Immutable>(data: &[T]) -> Region {
    let start = data.as_ptr() as u64;
    Region { addresses: start..start + size_of_val(data) as u64, writable: false }
}

pub fn writable<T: IntoBytes + FromBytes>(data: &mut [T]) -> Region {
    let start = data.as_mut_ptr() as u64;
    Region { addresses: start..start + size_of_val(data) as u64, writable: true }
}

pub struct Job<'a> {
    program: &'a Program,
    pub launch: Launch,
    regions: Vec<Region>,
    _arguments: Vec<u64>,
}

// SAFETY: every test keeps its buffers for as long as its jobs run.
unsafe impl Memory for Job<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        self.regions.iter().find(|region| region.addresses.contains(&address)).cloned()
    }
}

impl Job<'_> {
    pub fn start(&self) -> Result<Dispatch, Error> {
        self.program.emulator.start(&self.launch, self)
    }

    pub fn try_run(&self) -> Result<(), Error> {
        assert_eq!(self.start()?.run(self, ENOUGH)?, Progress::Done);
        Ok(())
    }

    pub fn run(&self) {
        self.try_run().unwrap_or_else(|error| panic!("{}: {error}", self.program.name));
    }
}
