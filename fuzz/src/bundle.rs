//! An offload bundle has the same entries behind a bare pointer, written again, and compressed either way.

use cutover_core::image::bundle::Bundle;
use cutover_core::image::{Kind, locate};
use cutover_core::memfile::MemFile;
use md5::{Digest, Md5};
use ruzstd::encoding::CompressionLevel;

use crate::code_object::located;
use crate::{IMAGE_LIMITS, Mapped};

type Entries = Vec<(String, Vec<u8>)>;

/// Takes a bundle, plain or compressed.
pub fn check(bytes: &[u8]) {
    let memory = Mapped(bytes);
    let measured = locate(&memory, Mapped::BASE, &IMAGE_LIMITS);
    let Some(entries) = read(bytes) else { return };
    assert_eq!(Kind::of(bytes), Kind::Bundle);
    assert!(entries.iter().map(|(_, file)| file.len()).sum::<usize>() <= IMAGE_LIMITS.image_bytes);
    // Entries that overlap may fit a file only with the bytes that follow them.
    if let Some(behind_pointer) = measured.ok().and_then(|images| read(images[0])) {
        assert_eq!(behind_pointer, entries);
    }

    let plain = write(&entries);
    if plain.len() <= IMAGE_LIMITS.image_bytes / 2 {
        assert_eq!(read(&plain).as_ref(), Some(&entries));
        assert_eq!(read(&compress(&plain, bytes.len() as u8 % 2)), Some(entries));
    }
}

fn read(bytes: &[u8]) -> Option<Entries> {
    let file = MemFile::from(bytes);
    let bundle = located(&file, Bundle::open(&file, &IMAGE_LIMITS))?;
    Some(bundle.entries().ok()?.iter().map(|entry| (entry.id.into(), entry.file.as_bytes().into())).collect())
}

fn write(entries: &Entries) -> Vec<u8> {
    let mut bundle = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entries.len().to_le_bytes()].concat();
    let mut offset = bundle.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, file) in entries {
        bundle.extend([offset, file.len(), id.len()].map(usize::to_le_bytes).as_flattened());
        bundle.extend(id.as_bytes());
        offset += file.len();
    }
    bundle.extend(entries.iter().flat_map(|(_, file)| file));
    bundle
}

/// No fuzzer finds the hash of a compressed bundle by itself.
fn compress(plain: &[u8], method: u8) -> Vec<u8> {
    let packed = match method {
        0 => miniz_oxide::deflate::compress_to_vec_zlib(plain, 1),
        _ => ruzstd::encoding::compress_to_vec(plain, CompressionLevel::Fastest),
    };
    let sizes = [32 + packed.len(), plain.len()].map(usize::to_le_bytes).concat();
    [&b"CCOB"[..], &[3, 0, method, 0], &sizes, &Md5::digest(plain)[..8], &packed].concat()
}
