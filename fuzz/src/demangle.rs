//! A demangled name is bounded and adds no control character, and a function named by the input gets its name back.

use cutover_core::symbols::{Detail, MAX_NAME_BYTES, demangle, try_demangle};

/// Takes a mangled name.
pub fn check(bytes: &[u8]) {
    let Ok(name) = str::from_utf8(bytes) else { return };
    for text in [Detail::Full, Detail::NameOnly].into_iter().filter_map(|detail| try_demangle(name, detail)) {
        assert!(name.starts_with("_Z") || name.starts_with("_R"));
        assert!(text.len() <= MAX_NAME_BYTES);
        // Rust's names can spell any character.
        let is_control = |character: char| character.is_ascii_control();
        assert!(name.starts_with("_R") || name.contains(is_control) || !text.contains(is_control));
    }

    let word = name.trim_start_matches(|character: char| !character.is_ascii_alphabetic());
    let word = word.split(|character: char| !character.is_ascii_alphanumeric()).next().unwrap_or_default();
    if !word.is_empty() && word.len() < MAX_NAME_BYTES / 2 {
        assert_eq!(demangle(&format!("_Z{}{word}PKi", word.len())), format!("{word}(int const*)"));
    }
}
