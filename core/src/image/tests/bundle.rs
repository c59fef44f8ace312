use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use md5::{Digest, Md5};

use super::objects::{bad, located, mutate};
use super::patched;
use crate::image::bundle::Bundle;
use crate::image::{Compression, ImageError, Limits};

const ENTRIES: [(&str, &[u8]); 2] =
    [("host-x86_64-unknown-linux-gnu-", b""), ("hipv4-amdgcn-amd-amdhsa--gfx1100", b"code")];
const ZLIB: u8 = 0;
const ZSTD: u8 = 1;

fn plain() -> Vec<u8> {
    let mut file = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &ENTRIES.len().to_le_bytes()].concat();
    for (id, content) in ENTRIES {
        file.extend([200, content.len(), id.len()].map(usize::to_le_bytes).as_flattened().iter().chain(id.as_bytes()));
    }
    file.resize(200, 0);
    [&file, ENTRIES[1].1].concat()
}

fn compressed(version: u8, method: u8, plain: &[u8]) -> Vec<u8> {
    let packed = match method {
        ZLIB => miniz_oxide::deflate::compress_to_vec_zlib(plain, 1),
        _ => Compression::Zstd.pack(plain),
    };
    let sizes = match version {
        1 => (plain.len() as u32).to_le_bytes().into(),
        2 => [24 + packed.len() as u32, plain.len() as u32].map(u32::to_le_bytes).concat(),
        _ => [32 + packed.len(), plain.len()].map(usize::to_le_bytes).concat(),
    };
    [&b"CCOB"[..], &[version, 0, method, 0], &sizes, &Md5::digest(plain)[..8], &packed].concat()
}

fn read(file: &[u8]) -> Result<Vec<(String, Vec<u8>)>, ImageError> {
    let file = file.into();
    let bundle = Bundle::open(&file, &Limits { image_bytes: 10_000, ..Limits::default() })?;
    Ok(bundle.entries()?.iter().map(|entry| (entry.id.into(), entry.file.as_bytes().into())).collect())
}

#[test]
fn every_form_gives_the_same_entries_and_is_measured_if_it_states_its_size() {
    let expected = Ok(ENTRIES.map(|(id, content)| (id.into(), content.into())).into());
    assert_eq!((read(&plain()), located(&plain())), (expected.clone(), Ok(plain())));
    for (version, method) in (1..=3).flat_map(|version| [(version, ZLIB), (version, ZSTD)]) {
        let file = compressed(version, method, &plain());
        assert_eq!(read(&file), expected);
        assert_eq!(located(&file), if version == 1 { Err(ImageError::NoLength) } else { Ok(file) });
    }
}

#[test]
fn text_that_begins_like_a_bundle_is_not_read_past_its_end() {
    assert_eq!(located(b"__CLANG\0"), Ok(b"__CLANG".into()));
}

#[test]
fn each_bad_field_of_a_plain_bundle_is_named_with_its_offset() {
    for (field, offset) in [("magic", 0), ("entry offset", 32), ("entry size", 40), ("entry id", 56)] {
        assert_eq!(read(&patched(plain(), offset, &[0xff; 8])), bad(field, offset));
    }
    assert_eq!(read(&patched(plain(), 48, &[0xff; 8])), bad("entry id", 56));
    assert_eq!(read(&plain()[..30]), bad("number of entries", 24));
    let overlapping = patched(plain(), 32, &[0, plain().len()].map(usize::to_le_bytes).concat());
    assert_eq!(read(&overlapping), bad("entry size", 56 + ENTRIES[0].0.len() + 8));
}

#[test]
fn each_bad_field_of_a_compressed_bundle_is_named_with_its_offset() {
    for method in [ZLIB, ZSTD] {
        for (field, offset, value) in [
            ("version", 4, &[4][..]),
            ("compression method", 6, &[2]),
            ("total file size", 8, &[0xff; 4]),
            ("total file size", 8, &[23, 0]),
            ("uncompressed size", 12, &[0xff]),
            ("hash", 16, b"12345678"),
            ("compressed data", 24, b"junk"),
        ] {
            assert_eq!(read(&patched(compressed(2, method, &plain()), offset, value)), bad(field, offset));
        }
    }
}

#[test]
fn a_bundle_unpacks_to_no_more_than_it_states_or_the_limit() {
    for method in [ZLIB, ZSTD] {
        let bomb = compressed(3, method, &vec![0; 1 << 20]);
        assert_eq!(read(&bomb), Err(ImageError::OverLimit { what: "unpacked bundle", limit: 10_000 }));
        assert_eq!(read(&patched(bomb, 16, &100u64.to_le_bytes())), bad("compressed data", 32));
    }
}

#[test]
fn a_damaged_bundle_never_panics() {
    for file in [plain(), compressed(2, ZLIB, &plain()), compressed(3, ZSTD, &plain())] {
        mutate(&file, |file| read(file).map(drop));
    }
}
