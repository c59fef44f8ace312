use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;

use super::objects::{ElfWriter, FUNCTION, NOTE, PROGBITS, VARIABLE, bad, find, located, mutate};
use super::{load, patched};
use crate::image::amdgpu::{Argument, CodeObject, Target};
use crate::image::{ImageError, Kind, Limits};

const GFX1100: u32 = 0x41;
/// With `sramecc` on and `xnack` off.
const GFX90A: u32 = 0xe3f;

fn text(text: &str) -> Vec<u8> {
    [&[0xd9, text.len() as u8], text.as_bytes()].concat()
}

fn map(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let body = entries.iter().flat_map(|(key, value)| [text(key), value.clone()].concat());
    [0x80 + entries.len() as u8].into_iter().chain(body).collect()
}

fn list(elements: &[Vec<u8>]) -> Vec<u8> {
    [vec![0x90 + elements.len() as u8], elements.concat()].concat()
}

fn kernel(unknown: Vec<u8>) -> Vec<u8> {
    let argument = map(&[(".offset", vec![8]), (".size", vec![16]), (".value_kind", text("by_value"))]);
    map(&[
        (".unknown", unknown),
        (".args", list(&[argument])),
        (".group_segment_fixed_size", vec![0xcd, 2, 0]),
        (".kernarg_segment_align", vec![8]),
        (".kernarg_segment_size", vec![24]),
        (".max_flat_workgroup_size", vec![0xcd, 4, 0]),
        (".name", text("scale")),
        (".private_segment_fixed_size", vec![12]),
        (".sgpr_count", vec![18]),
        (".symbol", text("scale.kd")),
        (".uses_dynamic_stack", vec![0xc3]),
        (".vgpr_count", vec![5]),
        (".wavefront_size", vec![32]),
    ])
}

fn note(target: &str, kernels: &[Vec<u8>]) -> Vec<u8> {
    let version = list(&[vec![1], vec![2]]);
    let mut content = map(&[
        ("amdhsa.kernels", list(kernels)),
        ("amdhsa.target", text(&["amdgcn-amd-amdhsa--", target].concat())),
        ("amdhsa.version", version),
    ]);
    let header = [7, content.len() as u32, 32].map(u32::to_le_bytes).concat();
    content.resize(content.len().next_multiple_of(4), 0);
    [&header[..], b"AMDGPU\0\0", &content].concat()
}

const DESCRIPTOR_START: [u8; 12] = [0, 2, 0, 0, 12, 0, 0, 0, 24, 0, 0, 0];

fn object_with(flags: u32, notes: Vec<u8>) -> Vec<u8> {
    let descriptor = patched(patched(patched(vec![0; 64], 0, &DESCRIPTOR_START), 16, &[0, 0x10]), 56, &[0, 4]);
    let writer = ElfWriter {
        sections: vec![(".note", NOTE, notes), (".rodata", PROGBITS, descriptor), (".text", PROGBITS, b"code".into())],
        symbols: vec![("scale.kd", VARIABLE, 2, 64), ("scale", FUNCTION, 3, 4)],
    };
    patched(patched(writer.finish(224), 7, &[64, 3]), 48, &flags.to_le_bytes())
}

fn object() -> Vec<u8> {
    object_with(GFX1100, note("gfx1100", &[kernel(vec![0xc0])]))
}

fn parse(file: &[u8]) -> Result<(), ImageError> {
    CodeObject::parse(&file.into(), &Limits::default()).map(drop)
}

#[test]
fn an_object_of_each_version_gives_its_kernels() {
    for version in 4..=6 {
        let file = patched(object(), 8, &[version - 2]).into();
        let object = CodeObject::parse(&file, &Limits::default()).unwrap();
        assert_eq!((object.version, object.target.to_string(), object.kernels.len()), (version, "gfx1100".into(), 1));
        let kernel = object.kernel("scale").unwrap();
        assert_eq!(kernel.arguments, [Argument { offset: 8, bytes: 16, kind: "by_value" }]);
        assert_eq!(
            [kernel.kernarg_bytes, kernel.kernarg_align, kernel.max_threads, kernel.wave_size],
            [24, 8, 1024, 32]
        );
        assert_eq!([kernel.shared_bytes, kernel.scratch_bytes, kernel.sgprs, kernel.vgprs], [512, 12, 18, 5]);
        assert_eq!((kernel.dynamic_stack, kernel.code.address, kernel.code.bytes), (true, 0x3000, &b"code"[..]));
    }
}

#[test]
fn the_flags_must_agree_with_the_target() {
    for (flags, target, agrees) in [
        (GFX90A, "gfx90a:sramecc+:xnack-", true),
        (0x53f, "gfx90a", true),
        (0x7f, "gfx9999", true),
        (GFX90A, "gfx90a:sramecc+", false),
        (GFX90A, "gfx90a:sramecc-:xnack-", false),
        (GFX1100, "gfx1101", false),
        (GFX1100, "gfx9999", false),
        (0x7f, "gfx1100", false),
    ] {
        let file = object_with(flags, note(target, &[])).into();
        let read = CodeObject::parse(&file, &Limits::default()).map(|object| object.target.to_string());
        assert_eq!(read, if agrees { Ok(target.into()) } else { bad("e_flags", 48) });
    }
}

#[test]
fn code_runs_on_its_own_chip_in_the_modes_that_it_names() {
    let device = Target::parse("gfx942:sramecc+:xnack-").unwrap();
    let runs = |id| Target::parse(id).unwrap().runs_on(&device);
    let ids = ["gfx942", "gfx942:xnack-", "gfx942:xnack+", "gfx942:sramecc-", "gfx90a"];
    assert_eq!(ids.map(runs), [true, true, false, false, false]);
    assert_eq!(["spirv", "gfx942:xnack", "gfx\x1b[2J"].map(Target::parse), [None; 3]);
}

#[test]
fn each_bad_field_is_named_with_its_offset() {
    let file = object();
    let descriptor = find(&file, DESCRIPTOR_START);
    let value = |key: &'static str, value: &'static [u8]| (key, find(&file, text(key)) + text(key).len(), value);
    for (field, offset, value) in [
        ("EI_OSABI", 7, &[65][..]),
        ("EI_ABIVERSION", 8, &[1]),
        ("EI_ABIVERSION", 8, &[5]),
        ("e_type", 16, &[2]),
        ("e_machine", 18, &[62]),
        ("n_namesz or n_descsz", find(&file, "AMDGPU") - 12, &[0xff; 4]),
        ("NT_AMDGPU_METADATA", find(&file, "AMDGPU") + 8, &[0x93]),
        value("amdhsa.version", &[0x92, 2]),
        value("amdhsa.target", b"\xd9\x1ax86"),
        value(".symbol", b"\xd9\x08other"),
        value(".name", &[0xd9, 5, 0xff]),
        value(".offset", &[25]),
        value(".size", &[17]),
        value(".kernarg_segment_align", &[6]),
        value(".max_flat_workgroup_size", &[0xcd, 0]),
        value(".sgpr_count", &[0xff]),
        value(".uses_dynamic_stack", &[1]),
        value(".wavefront_size", &[16]),
        ("GROUP_SEGMENT_FIXED_SIZE", descriptor, &[1]),
        ("PRIVATE_SEGMENT_FIXED_SIZE", descriptor + 4, &[1]),
        ("KERNARG_SIZE", descriptor + 8, &[1]),
        ("KERNEL_CODE_ENTRY_BYTE_OFFSET", descriptor + 16, &[4]),
        ("ENABLE_WAVEFRONT_SIZE32", descriptor + 56, &[0, 0]),
    ] {
        assert_eq!(parse(&patched(file.clone(), offset, value)), bad(field, offset));
    }
}

#[test]
fn a_missing_field_is_named_with_the_offset_of_its_structure() {
    let file = object();
    let without = |name| parse(&patched(file.clone(), find(&file, name), b"?"));
    let offset = find(&file, kernel(vec![0xc0]));
    assert_eq!(without(".vgpr_count"), Err(ImageError::MissingField { field: ".vgpr_count", offset }));
    assert_eq!(without("AMDGPU"), Err(ImageError::MissingField { field: "NT_AMDGPU_METADATA", offset: 64 }));
}

#[test]
fn the_notes_of_linked_objects_add_up_and_no_kernel_comes_twice() {
    let count = |first: &[Vec<u8>]| {
        let notes = [note("gfx1100", first), note("gfx1100", &[kernel(vec![0])])].concat();
        CodeObject::parse(&object_with(GFX1100, notes).into(), &Limits::default()).map(|object| object.kernels.len())
    };
    assert_eq!(count(&[]), Ok(1));
    assert!(matches!(count(&[kernel(vec![0])]), Err(ImageError::BadField { field: ".symbol", .. })));
}

#[test]
fn an_unknown_value_is_passed_whatever_its_type_or_depth() {
    let with = |unknown: &[u8]| parse(&object_with(GFX1100, note("gfx1100", &[kernel(unknown.into())])));
    let deep = [vec![0x91; 100_000], vec![0]].concat();
    for unknown in [&deep[..], b"\xcb12345678", b"\xc4\x02ab", b"\xd5\x01ab", b"\xd2abcd", b"\xde\0\x01\x01\x02"] {
        assert_eq!(with(unknown), Ok(()));
    }
    assert!(matches!(with(b"\xdd\xff\xff\xff\xff"), Err(ImageError::BadField { .. })));
}

#[test]
fn an_object_is_measured_to_the_end_of_its_sections_and_holds_no_ptx() {
    assert_eq!(located(&object()), Ok(object()));
    assert_eq!(load(&object()), Err(ImageError::Compiled(Kind::Amdgpu)));
}

#[test]
fn a_damaged_object_never_panics() {
    mutate(&object(), parse);
}
