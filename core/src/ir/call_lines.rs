//! Line numbers that also say which calls led to an inlined instruction.

use alloc::vec::Vec;

use hashbrown::HashMap;

/// Pairs of a callee's line and its call's line, each with a number of its own.
#[derive(Clone, Debug, Default)]
pub struct CallLines {
    pairs: Vec<[u32; 2]>,
    numbers: HashMap<[u32; 2], u32>,
}

impl CallLines {
    /// No text has as many lines.
    const FIRST: u32 = 1 << 31;

    /// The number for a callee's `line` in the copy that replaces the call at `call`.
    pub(super) fn number(&mut self, line: u32, call: u32) -> u32 {
        *self.numbers.entry([line, call]).or_insert_with(|| {
            self.pairs.push([line, call]);
            Self::FIRST + self.pairs.len() as u32 - 1
        })
    }

    /// The first of [`CallLines::stack`].
    pub fn innermost(&self, mut line: u32) -> u32 {
        while let Some([inner, _]) = self.pair(line) {
            line = inner;
        }
        line
    }

    fn pair(&self, line: u32) -> Option<[u32; 2]> {
        self.pairs.get(line.checked_sub(Self::FIRST)? as usize).copied()
    }

    /// The plain lines behind a number, the innermost first.
    pub fn stack(&self, line: u32) -> impl Iterator<Item = u32> {
        let mut pending = alloc::vec![line];
        core::iter::from_fn(move || {
            let mut line = pending.pop()?;
            while let Some([inner, call]) = self.pair(line) {
                pending.push(call);
                line = inner;
            }
            Some(line)
        })
    }
}
