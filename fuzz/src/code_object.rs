//! The readers of compiled code hand out no more than the file holds, and their errors point into it.

use cutover_core::image::ImageError;
use cutover_core::image::amdgpu::CodeObject;
use cutover_core::image::cubin::Cubin;
use cutover_core::image::host::{DeviceCode, members};
use cutover_core::image::precompiled::Object;
use cutover_core::image::zebin::Zebin;
use cutover_core::memfile::MemFile;
use cutover_core::ptx::Interface;

use crate::IMAGE_LIMITS;

/// Takes an AMDGPU code object, a zebin, a cubin, SPIR-V, or a host's object or archive.
pub fn check(bytes: &[u8]) {
    let file = &MemFile::from(bytes);
    if let Some(CodeObject { elf, kernels, .. }) = located(file, CodeObject::parse(file, &IMAGE_LIMITS)) {
        assert!(elf.sections().iter().all(|section| is_within(section.bytes, bytes)));
        for kernel in kernels {
            assert!(kernel.arguments.iter().all(|argument| argument.offset + argument.bytes <= kernel.kernarg_bytes));
        }
    }
    if let Some(zebin) = located(file, Zebin::parse(file, &IMAGE_LIMITS)) {
        assert!(zebin.kernels.iter().all(|kernel| kernel.simd_size.is_power_of_two()));
    }
    if let Some(object) = located(file, Object::parse(file, &IMAGE_LIMITS))
        && let Err(error) = Interface::of(&object)
    {
        assert!(!error.to_string().contains(char::is_control));
    }
    if let Some(Cubin { kernels, .. }) = located(file, Cubin::parse(bytes)) {
        assert!(kernels.iter().map(|kernel| kernel.parameters.len()).sum::<usize>() <= bytes.len());
    }
    for file in members(bytes).into_iter().flatten().map(|member| member.file).chain([bytes]) {
        let DeviceCode { whole, relocatable, .. } = DeviceCode::of(file);
        assert!(whole.iter().chain(&relocatable).all(|part| is_within(part, file)));
    }
}

/// What was read, after checking that an error names a place in the file.
pub(crate) fn located<T>(file: &MemFile<'_>, outcome: Result<T, ImageError>) -> Option<T> {
    if let Err(ImageError::BadField { offset, .. } | ImageError::MissingField { offset, .. }) = outcome {
        assert!(offset as u64 <= file.len());
    }
    outcome.ok()
}

fn is_within(part: &[u8], whole: &[u8]) -> bool {
    let (inner, outer) = (part.as_ptr_range(), whole.as_ptr_range());
    part.is_empty() || outer.start <= inner.start && inner.end <= outer.end
}
