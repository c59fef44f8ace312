//! An ELF writer and checks that the tests of compiled code share, and the tests of ELF itself.

use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};

use proptest::collection::vec as vec_of;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Mappings, elf_header, patched};
use crate::image::elf::{Elf, SymbolKind};
use crate::image::{ImageError, Limits, locate};

pub const PROGBITS: u32 = 1;
const SYMTAB: u32 = 2;
const STRTAB: u32 = 3;
pub const NOTE: u32 = 7;
const NOBITS: u32 = 8;
const DYNSYM: u32 = 11;
pub const VARIABLE: u8 = 1;
pub const FUNCTION: u8 = 2;

/// A linked ELF file. Section `n`, counted from 1, is at the address `n << 12`.
#[derive(Clone, Default)]
pub struct ElfWriter {
    pub sections: Vec<(&'static str, u32, Vec<u8>)>,
    /// Name, type, section and size. Each is at the start of its section.
    pub symbols: Vec<(&'static str, u8, u16, u64)>,
}

impl ElfWriter {
    /// The header, the section table, then the sections, of which the last two are the symbols and all names.
    pub fn finish(&self, machine: u16) -> Vec<u8> {
        let mut names = vec![0];
        let mut name = |text: &str| {
            names.extend(text.bytes().chain([0]));
            ((names.len() - text.len() - 1) as u32).to_le_bytes()
        };
        let mut symbols = vec![0; 24];
        for &(text, kind, section, size) in &self.symbols {
            let address = (u64::from(section) << 12).to_le_bytes();
            symbols
                .extend([&name(text)[..], &[kind, 0], &section.to_le_bytes(), &address, &size.to_le_bytes()].concat());
        }
        let mut sections: Vec<_> = self.sections.iter().map(|(text, kind, bytes)| (name(text), *kind, bytes)).collect();
        let tables = [name(".symtab"), name(".strtab")];
        sections.extend([(tables[0], SYMTAB, &symbols), (tables[1], STRTAB, &names)]);

        let last = sections.len() as u8;
        let mut file = patched(patched(elf_header(machine), 16, &[3]), 40, &[64]);
        file = [patched(file, 58, &[64, 0, last + 1, 0, last]), vec![0; 64]].concat();
        let mut offset = file.len() + sections.len() * 64;
        for (number, (name, kind, bytes)) in (1usize..).zip(&sections) {
            let place = [0, number << 12, offset, bytes.len(), last.into(), 4, 0].map(usize::to_le_bytes);
            file.extend([name, &kind.to_le_bytes(), place.as_flattened()].concat());
            offset += bytes.len();
        }
        file.extend(sections.iter().flat_map(|(_, _, bytes)| *bytes));
        file
    }
}

/// Where `part` first occurs.
pub fn find(file: &[u8], part: impl AsRef<[u8]>) -> usize {
    file.windows(part.as_ref().len()).position(|window| window == part.as_ref()).unwrap()
}

pub fn bad<T>(field: &'static str, offset: usize) -> Result<T, ImageError> {
    Err(ImageError::BadField { field, offset })
}

/// What a load call finds behind a pointer to `file`, which ends at the edge of its mapping.
pub fn located(file: &[u8]) -> Result<Vec<u8>, ImageError> {
    let mut memory = Mappings::default();
    let address = memory.map(file);
    locate(&memory, address, &Limits::default()).map(|images| images.concat())
}

/// Damages a sound file in many ways. `read` must not panic, and its errors must point into the file.
pub fn mutate(sound: &[u8], read: impl Fn(&[u8]) -> Result<(), ImageError>) {
    assert_eq!(read(sound), Ok(()));
    for len in 0..sound.len() {
        assert!(read(&sound[..len]).is_err(), "cut to {len} bytes");
    }
    let config = Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let damage = vec_of((any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(0xff)]), 1..4);
    let outcome = TestRunner::new(config).run(&damage, |damage| {
        let mut file = sound.to_vec();
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut file) = byte);
        for error in [read(&file).err(), located(&file).err()].into_iter().flatten() {
            prop_assert!(!error.to_string().contains(char::is_control));
            if let ImageError::BadField { offset, .. } | ImageError::MissingField { offset, .. } = error {
                prop_assert!(offset <= file.len());
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

fn sample() -> ElfWriter {
    ElfWriter {
        sections: vec![(".text", PROGBITS, b"codecode".into()), (".bss", NOBITS, vec![0; 16])],
        symbols: vec![("run", FUNCTION, 1, 4), ("zeros", VARIABLE, 2, 16), ("elsewhere", FUNCTION, 0, 0)],
    }
}

fn parse(file: &[u8]) -> Result<(), ImageError> {
    Elf::parse(&file.into(), &Limits::default()).map(drop)
}

// Where the sample's section headers and its first symbol lie.
const TEXT: usize = 2 * 64;
const SYMBOLS: usize = 4 * 64;
const RUN: usize = 6 * 64 + 8 + 16 + 24;

#[test]
fn an_object_gives_what_it_defines_from_either_symbol_table() {
    for table in [SYMTAB, DYNSYM] {
        let file = patched(sample().finish(224), SYMBOLS + 4, &table.to_le_bytes()).into();
        let elf = Elf::parse(&file, &Limits::default()).unwrap();
        let symbols: Vec<_> = (elf.symbols().iter())
            .map(|symbol| (symbol.name, symbol.kind, symbol.address, symbol.size, symbol.bytes))
            .collect();
        let run = ("run", SymbolKind::Function, 0x1000, 4, &b"code"[..]);
        assert_eq!(symbols, [run, ("zeros", SymbolKind::Variable, 0x2000, 16, &[])]);
        assert_eq!(elf.section(".text").unwrap().bytes, b"codecode");
    }
}

#[test]
fn each_bad_field_of_an_elf_file_is_named_with_its_offset() {
    for (field, offset, value) in [
        ("EI_MAG", 0, &b"ELF"[..]),
        ("EI_CLASS", 4, &[1]),
        ("EI_DATA", 5, &[2]),
        ("e_shoff or e_shnum", 40, &[0xff; 8]),
        ("e_shentsize", 58, &[40]),
        ("e_shnum", 60, &[0]),
        ("e_shstrndx", 62, &[1]),
        ("sh_name", TEXT, &[0xff; 4]),
        ("sh_offset", TEXT + 24, &[0xff; 8]),
        ("sh_size", TEXT + 32, &[0xff; 8]),
        ("sh_size", SYMBOLS + 32, &[25]),
        ("sh_link", SYMBOLS + 40, &[9]),
        ("st_name", RUN, &[0xff; 4]),
        ("st_shndx", RUN + 6, &[9]),
        ("st_value", RUN + 8, &[9]),
        ("st_size", RUN + 16, &[9]),
    ] {
        assert_eq!(parse(&patched(sample().finish(224), offset, value)), bad(field, offset));
    }
    let error = parse(&patched(sample().finish(224), 58, &[40])).unwrap_err();
    assert_eq!(error.to_string(), "the image has a bad `e_shentsize` at offset 0x3a");
}

#[test]
fn a_segment_must_lie_inside_the_file() {
    let file = sample().finish(224);
    let at = file.len();
    let segment = [1, 0, 0, 0, at, at, 0].map(usize::to_le_bytes).concat();
    let file = patched(patched([file, segment].concat(), 32, &at.to_le_bytes()), 54, &[56, 0, 1]);
    assert_eq!(parse(&file), Ok(()));
    for (field, offset, value) in [
        ("e_phoff or e_phnum", 32, &[0xff; 8][..]),
        ("e_phentsize", 54, &[32]),
        ("p_offset", at + 8, &[0xff; 8]),
        ("p_filesz", at + 32, &[0xff; 8]),
        ("p_memsz", at + 40, &[0; 8]),
    ] {
        assert_eq!(parse(&patched(file.clone(), offset, value)), bad(field, offset));
    }
}

#[test]
fn bytes_that_are_shared_cannot_multiply_the_work() {
    let file = sample().finish(224);
    let whole = [0, file.len()].map(usize::to_le_bytes).concat();
    assert_eq!(parse(&patched(file, TEXT + 24, &whole)), bad("sh_size", SYMBOLS + 32));

    let mut writer = sample();
    writer.symbols = vec![("f", FUNCTION, 1, 0); 100];
    writer.symbols[0].0 = format!("{:1$}", "long", 10_000).leak();
    let file = (1..100).fold(writer.finish(224), |file, index| patched(file, RUN + index * 24, &[1, 0]));
    assert!(matches!(parse(&file), Err(ImageError::BadField { field: "st_name", .. })));
}

#[test]
fn an_object_is_held_to_the_limit() {
    let file = sample().finish(224);
    let limit = file.len() - 1;
    let error = Elf::parse(&file.into(), &Limits { image_bytes: limit, ..Limits::default() }).unwrap_err();
    assert_eq!(error, ImageError::OverLimit { what: "image", limit });
}
