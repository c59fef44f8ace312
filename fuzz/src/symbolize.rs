//! Every address has a frame, printed on one line with no control character, and a symbol starts at or before it.

use cutover_core::symbols::{LineZero, Symbolizer, is_active};

use crate::IMAGE_LIMITS;

/// Takes an ELF file.
pub fn check(bytes: &[u8]) {
    let Ok(symbolizer) = Symbolizer::new(bytes, &IMAGE_LIMITS) else { return };
    // An object's code starts at 0, and that of a small linked file in its second page.
    for address in (0..0x60).step_by(7).chain((0x1000..0x2000).step_by(0x110)).chain([u64::MAX]) {
        let line_zero = if address % 2 == 0 { LineZero::Skip } else { LineZero::Keep };
        let (code, data) = (symbolizer.code(address, line_zero), symbolizer.data(address));
        assert!(!code.frames.is_empty() && data.start <= address);
        let text = format!("{code}{data}");
        assert_eq!(text.matches('\n').count(), code.frames.len() + 5);
        assert!(text.chars().all(|character| character == '\n' || !is_active(character)));
    }
}
