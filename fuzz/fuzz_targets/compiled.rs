//! The readers of compiled code hand out no more than the file holds, and their errors point into it.

#![no_main]

use cutover_core::image::amdgpu::CodeObject;
use cutover_core::image::bundle::Bundle;
use cutover_core::image::precompiled::Object;
use cutover_core::image::zebin::Zebin;
use cutover_core::image::{ImageError, Limits};
use cutover_core::memfile::MemFile;
use cutover_core::ptx::Interface;

const LIMITS: Limits = Limits { image_bytes: 1 << 20, ptx_bytes: 1 << 16 };

fn checked<T>(file: &MemFile<'_>, outcome: Result<T, ImageError>) -> Option<T> {
    if let Err(ImageError::BadField { offset, .. } | ImageError::MissingField { offset, .. }) = outcome {
        assert!(offset as u64 <= file.len());
    }
    outcome.ok()
}

fn read(file: &MemFile<'_>) {
    if let Some(CodeObject { elf, kernels, .. }) = checked(file, CodeObject::parse(file, &LIMITS)) {
        assert!(elf.sections().iter().map(|section| section.bytes.len() as u64).sum::<u64>() <= file.len());
        for kernel in kernels {
            assert!(kernel.arguments.iter().all(|argument| argument.offset + argument.bytes <= kernel.kernarg_bytes));
        }
    }
    if let Some(zebin) = checked(file, Zebin::parse(file, &LIMITS)) {
        assert!(zebin.kernels.iter().all(|kernel| kernel.simd_size.is_power_of_two()));
    }
    if let Some(object) = checked(file, Object::parse(file, &LIMITS))
        && let Err(error) = Interface::of(&object)
    {
        assert!(!error.to_string().contains(char::is_control));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = MemFile::from(bytes);
    read(&file);
    if let Some(bundle) = checked(&file, Bundle::open(&file, &LIMITS))
        && let Ok(entries) = bundle.entries()
    {
        assert!(entries.iter().map(|entry| entry.file.len()).sum::<u64>() <= LIMITS.image_bytes as u64);
        entries.iter().for_each(|entry| read(&entry.file));
    }
});
