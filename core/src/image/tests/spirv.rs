use alloc::vec::Vec;

use super::objects::{bad, find, located, mutate};
use super::patched;
use crate::image::spirv::{Module, seal};
use crate::image::{ImageError, Kind, Limits};

const RUN: u32 = u32::from_le_bytes(*b"run\0");
const HI: u32 = u32::from_le_bytes(*b"hi\0\0");

/// The header, an entry point, a string, and two types.
const WORDS: [u32; 16] =
    [0x0723_0203, 0x1_0300, 0, 9, 0, 0x4_000f, 6, 1, RUN, 0x3_0007, 2, HI, 0x2_0013, 3, 0x2_0014, 4];

fn parse(file: &[u8]) -> Result<(), ImageError> {
    Module::parse(&file.into(), &Limits::default()).map(drop)
}

#[test]
fn a_sealed_module_gains_a_string_with_a_new_id_by_which_it_is_measured() {
    let sealed = seal(&WORDS).unwrap();
    assert_eq!((sealed[12], sealed[52]), (10, 9));
    assert_eq!(located(&sealed).as_ref(), Ok(&sealed));
    let file = sealed.into();
    let module = Module::parse(&file, &Limits::default()).unwrap();
    assert_eq!((module.kernels, module.strings), (["run"].into(), ["hi", "cutover-bytes:00000000000000000108"].into()));
}

#[test]
fn any_other_module_can_be_read_from_a_file_only() {
    let file: Vec<u8> = WORDS.into_iter().flat_map(u32::to_le_bytes).collect();
    assert_eq!((parse(&file), located(&file)), (Ok(()), Err(ImageError::Foreign(Kind::Spirv))));
}

#[test]
fn each_bad_field_is_named_with_its_offset() {
    let file = seal(&WORDS).unwrap();
    let length = find(&file, "cutover-bytes:");
    for (field, offset, at, value) in [
        ("magic number", 0, 0, &[0][..]),
        ("word count", 20, 22, &[0]),
        ("word count", 20, 22, &[99]),
        ("OpEntryPoint", 20, 35, b"x"),
        ("OpString", 36, 44, &[0xff]),
        ("cutover-bytes:", length, length + 33, b"4"),
    ] {
        assert_eq!(parse(&patched(file.clone(), at, value)), bad(field, offset));
    }
}

#[test]
fn a_damaged_module_never_panics() {
    // One that is cut before its length is a sound module of someone else's.
    mutate(&seal(&WORDS).unwrap(), |file| parse(file).and_then(|()| located(file).map(drop)));
}
