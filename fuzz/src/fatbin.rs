//! No image gives more PTX than the limit, and an entry that unpacks can be written and read again.

use cutover_core::image::fatbin::Entries;
use cutover_core::image::{FatbinWriter, locate, select_ptx};

use crate::{IMAGE_LIMITS, Mapped};

/// Takes a fatbin, a cubin, a wrapper or text.
pub fn check(bytes: &[u8]) {
    let memory = Mapped(bytes);
    for images in [vec![bytes]].into_iter().chain(locate(&memory, Mapped::BASE, &IMAGE_LIMITS)) {
        if let Ok(units) = select_ptx(&images, 86, &IMAGE_LIMITS) {
            assert!(units.iter().map(|unit| unit.ptx.len()).sum::<usize>() <= IMAGE_LIMITS.ptx_bytes);
            assert!(!units.iter().any(|unit| unit.ptx.ends_with(b"\0")));
        }
    }

    for entry in Entries::new(bytes).into_iter().flatten().flatten() {
        let description = (entry.kind, entry.target, entry.compression);
        let Ok(content) = entry.unpack(&IMAGE_LIMITS) else { continue };
        assert!(entry.unpacked_len().is_none_or(|len| len == content.len()));
        let (kind, target, compression) = description;
        let written = FatbinWriter::new().add(kind, target, compression, content.as_bytes()).unwrap().finish().unwrap();

        let entry = Entries::new(&written).unwrap().next().unwrap().unwrap();
        assert_eq!((entry.kind, entry.target, entry.compression), description);
        let read = entry.unpack(&IMAGE_LIMITS).unwrap();
        let padding = read.as_bytes().strip_prefix(content.as_bytes()).unwrap();
        assert!(padding.iter().all(|&byte| byte == 0));
    }
}
