//! What the demangler and the symbolizer print is bounded, and has no control character but its line ends.

#![no_main]

use cutover_core::image::Limits;
use cutover_core::image::cubin::Cubin;
use cutover_core::image::host::{DeviceCode, members};
use cutover_core::symbols::{LineZero, MAX_NAME_BYTES, Symbolizer, demangle};

const LIMITS: Limits = Limits { image_bytes: 1 << 20, ptx_bytes: 1 << 16 };

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(name) = str::from_utf8(bytes) {
        assert!(demangle(name).len() <= MAX_NAME_BYTES.max(name.len()));
    }
    if let Ok(symbolizer) = Symbolizer::new(bytes, &LIMITS) {
        for address in (0..0x2000).step_by(0x100) {
            let text = format!("{}{}", symbolizer.code(address, LineZero::Skip), symbolizer.data(address));
            assert!(text.chars().all(|character| character == '\n' || !character.is_control()));
        }
    }
    if let Ok(Cubin { kernels, .. }) = Cubin::parse(bytes) {
        assert!(kernels.iter().map(|kernel| kernel.parameters.len()).sum::<usize>() <= bytes.len());
    }
    for file in members(bytes).into_iter().flatten().map(|member| member.file).chain([bytes]) {
        let DeviceCode { whole, relocatable, .. } = DeviceCode::of(file);
        assert!(whole.iter().chain(&relocatable).all(|part| file.as_ptr_range().contains(&part.as_ptr())));
    }
});
