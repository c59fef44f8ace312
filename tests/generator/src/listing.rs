//! PTX text that knows which of its lines can be left out.

use std::fmt;
use std::ops::Range;

/// The lines of a module.
#[derive(Clone, Default)]
pub struct Listing {
    lines: Vec<String>,
    /// The kernel is still valid and free of races without any of these. Inner ones come first.
    statements: Vec<Range<usize>>,
}

impl Listing {
    pub(crate) fn push(&mut self, line: String) {
        self.lines.push(line);
    }

    /// The number that the next line gets.
    pub(crate) fn end(&self) -> usize {
        self.lines.len()
    }

    /// Marks the lines from `start` on as one statement.
    pub(crate) fn close_statement(&mut self, start: usize) {
        self.statements.push(start..self.end());
    }

    pub(crate) fn append(&mut self, other: Self) {
        let offset = self.end();
        self.lines.extend(other.lines);
        self.statements.extend(other.statements.into_iter().map(|lines| lines.start + offset..lines.end + offset));
    }

    /// Leaves out each statement in turn, as long as the rest `still_fails`.
    pub fn shrink(&mut self, mut still_fails: impl FnMut(&Self) -> bool) {
        for statement in self.statements.clone().into_iter().rev() {
            let mut smaller = self.clone();
            smaller.lines[statement].fill(String::new());
            if smaller.lines != self.lines && still_fails(&smaller) {
                *self = smaller;
            }
        }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().filter(|line| !line.is_empty()).try_for_each(|line| writeln!(f, "{line}"))
    }
}
