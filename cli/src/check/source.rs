//! Lines of the source files that findings name.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

/// A larger file is not quoted.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// The most that is kept of a line.
const MAX_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct Sources(HashMap<PathBuf, Option<String>>);

impl Sources {
    /// A line without its indentation, counting from 1.
    pub fn line(&mut self, path: PathBuf, number: u32) -> Option<String> {
        let text = self.0.entry(path).or_insert_with_key(|path| {
            // The program chose the path, and reading a pipe or a device might never end.
            fs::metadata(path).ok().filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
            Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
        });
        let line = text.as_ref()?.trim_start_matches('\u{feff}').lines().nth(number.checked_sub(1)? as usize)?;
        Some(line.trim().chars().take(MAX_CHARACTERS).collect())
    }
}
