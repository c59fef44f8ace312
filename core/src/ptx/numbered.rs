//! The names that a declaration such as `.local .b32 a<3>` stands for (5.4.6).
//!
//! A syntax tree borrows its names, and these are not in the text, so they are kept beside it.
//! Registers come in far longer runs, and are never spelled out.

use alloc::format;
use alloc::string::String;
use core::str::SplitTerminator;

use hashbrown::HashMap;

/// How long one text's names may be together.
pub const MAX_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub struct NumberedNames {
    pub limit: u64,
    /// Each name has a space after it.
    runs: boxcar::Vec<String>,
    index: spin::Mutex<Index>,
}

#[derive(Debug, Default)]
struct Index {
    /// The place of each declaration's run, by its offset in the text, since a function is parsed many times.
    places: HashMap<u32, usize>,
    bytes: u64,
}

impl NumberedNames {
    pub fn within(limit: u64) -> Self {
        Self { limit, runs: boxcar::Vec::new(), index: spin::Mutex::default() }
    }

    /// The names of the declaration at `offset`, unless they would pass the limit.
    pub fn spell(&self, offset: u32, prefix: &str, count: u32) -> Option<SplitTerminator<'_, char>> {
        /// What keeping a run takes beside its names.
        const RUN_BYTES: u64 = 16;
        let index = &mut *self.index.lock();
        if !index.places.contains_key(&offset) {
            let longest = prefix.len() as u64 + u64::from(count.max(1).ilog10()) + 1;
            let bytes = index.bytes + RUN_BYTES + longest * u64::from(count);
            index.bytes = Some(bytes).filter(|&bytes| bytes <= self.limit)?;
            index
                .places
                .insert(offset, self.runs.push((0..count).map(|number| format!("{prefix}{number} ")).collect()));
        }
        Some(self.runs[index.places[&offset]].split_terminator(' '))
    }
}
