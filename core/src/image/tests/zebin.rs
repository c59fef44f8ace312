use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::objects::{ElfWriter, FUNCTION, PROGBITS, bad, find, located, mutate};
use super::patched;
use crate::image::zebin::{Kernel, Zebin};
use crate::image::{ImageError, Kind, Limits};

const INFO: &str = "\
---
version:         '1.59'
kernels:
  - name:            scale
    execution_env:
      grf_count:       128
      required_work_group_size: [ 32, 1, 1 ]
      simd_size:       32
      slm_size:        512
    payload_arguments:
      - arg_type:        local_size
        name:            other
  - execution_env: { simd_size: 8 }
    name:            'größe'
functions:
  - name:            helper
    execution_env:
      simd_size:       16
...
";

fn object(info: &str) -> Vec<u8> {
    let sections = vec![
        (".text.scale", PROGBITS, b"own".into()),
        (".text", PROGBITS, b"common".into()),
        (".ze_info", 0xff00_0011, info.into()),
    ];
    ElfWriter { sections, symbols: vec![("größe", FUNCTION, 2, 3)] }.finish(205)
}

fn parse(file: &[u8]) -> Result<(), ImageError> {
    Zebin::parse(&file.into(), &Limits::default()).map(drop)
}

#[test]
fn a_zebin_of_either_header_gives_its_kernels_and_symbols() {
    for file in [object(INFO), patched(object(INFO), 16, &[0x12, 0xff, 0xf7, 0x04])] {
        assert_eq!((Kind::of(&file), located(&file).as_ref()), (Kind::Zebin, Ok(&file)));
        let file = file.into();
        let zebin = Zebin::parse(&file, &Limits::default()).unwrap();
        let scale = Kernel { name: "scale".into(), simd_size: 32, registers: 128, shared_bytes: 512, code: b"own" };
        let other = Kernel { name: "größe".into(), simd_size: 8, code: b"com", ..Kernel::default() };
        assert_eq!(zebin.kernels, [scale, other]);
        assert_eq!(zebin.elf.symbols()[0].name, "größe");
    }
}

#[test]
fn each_bad_field_is_named_with_its_offset() {
    for (field, sound, damaged) in [
        ("name", "scale", "absent"),
        ("simd_size", "32\n      slm", "24\n      slm"),
        ("grf_count", "128", "many"),
        ("slm_size", "512", "[ 512 ]"),
        ("execution_env", "{ simd_size: 8 }", "none"),
        (".ze_info", "helper", "@helper"),
    ] {
        let file = object(&INFO.replacen(sound, damaged, 1));
        assert_eq!(parse(&file), bad(field, find(&file, damaged)));
    }
    assert_eq!(parse(&patched(object(INFO), 18, &[224])), bad("e_machine", 18));
    let file = object(&INFO.replace("simd_size: 8", ""));
    let offset = find(&file, "execution_env: {");
    assert_eq!(parse(&file), Err(ImageError::MissingField { field: "simd_size", offset }));
}

#[test]
fn nesting_is_bounded_and_aliases_are_not_expanded() {
    let deep = object(&format!("other:\n{}1", "- ".repeat(10_000)));
    assert!(matches!(parse(&deep), Err(ImageError::BadField { field: ".ze_info", .. })));
    let doubling: String = (1..100).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_eq!(parse(&object(&format!("a0: &a0 1\n{doubling}"))), Ok(()));
}

#[test]
fn a_damaged_zebin_never_panics() {
    mutate(&object(INFO), parse);
}
