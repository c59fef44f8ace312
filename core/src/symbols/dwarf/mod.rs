//! What DWARF says of addresses, as tables that borrow nothing from the file.

mod read;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::iter;

use hashbrown::HashMap;
use rangemap::RangeMap;

use super::{Frame, LineZero, Position};

/// How many entries a name or a position is looked for in. Hostile ones may refer to each other.
const MAX_ORIGINS: usize = 16;

/// A place in [`Tables::texts`].
type Text = usize;
/// Where an entry lies in `.debug_info`.
type Offset = usize;

#[derive(Clone, Copy, Debug, Default)]
struct Place {
    file: Option<Text>,
    line: u32,
    column: u32,
}

/// What an entry says itself of a function or a variable. Its `origin` may say the rest.
#[derive(Clone, Copy, Debug, Default)]
struct Declaration {
    linkage_name: Option<Text>,
    name: Option<Text>,
    file: Option<Text>,
    line: Option<u32>,
    origin: Option<Offset>,
}

/// A function, or a copy of one that is inlined.
#[derive(Clone, Copy, Debug)]
struct Scope {
    entry: Offset,
    /// The earlier scope that it is inlined in, and where the call stands there.
    caller: Option<(usize, Place)>,
}

#[derive(Debug, Default)]
pub(super) struct Tables {
    texts: Vec<Box<str>>,
    /// Each has the rows of a run of code, by their first addresses.
    sequences: Vec<Vec<(u64, Place)>>,
    sequence_at: RangeMap<u64, usize>,
    scopes: Vec<Scope>,
    innermost_scope_at: RangeMap<u64, usize>,
    declarations: HashMap<Offset, Declaration>,
    variables: BTreeMap<u64, Offset>,
}

impl Tables {
    /// The frames at an address, the innermost first. There is one at least.
    pub fn frames(&self, address: u64, line_zero: LineZero) -> Vec<Frame<'_>> {
        let (mut place, mut is_approximate) = self.row(address, line_zero).unwrap_or_default();
        let mut scope = self.innermost_scope_at.get(&address).map(|&scope| self.scopes[scope]);
        let mut frames = Vec::new();
        loop {
            let function = scope.and_then(|scope| self.name(scope.entry));
            frames.push(Frame { function, position: self.position(place), is_approximate });
            let Some((caller, call)) = scope.and_then(|scope| scope.caller) else { return frames };
            (scope, place, is_approximate) = (Some(self.scopes[caller]), call, false);
        }
    }

    /// Where the variable that starts at an address is declared.
    pub fn declared_at(&self, address: u64) -> Position<'_> {
        let find = || {
            let entry = *self.variables.get(&address)?;
            let line = self.origins(entry).find_map(|declaration| declaration.line)?;
            Some(Place { file: self.origins(entry).find_map(|declaration| declaration.file), line, column: 0 })
        };
        self.position(find().unwrap_or_default())
    }

    /// The place of the code at an address, and whether it is that of earlier code.
    fn row(&self, address: u64, line_zero: LineZero) -> Option<(Place, bool)> {
        let rows = &self.sequences[*self.sequence_at.get(&address)?];
        let (&(_, place), earlier) = rows[..rows.partition_point(|&(start, _)| start <= address)].split_last()?;
        if place.line == 0
            && line_zero == LineZero::Skip
            && let Some(&(_, place)) = earlier.iter().rfind(|(_, place)| place.line != 0)
        {
            return Some((place, true));
        }
        Some((place, false))
    }

    fn position(&self, Place { file, line, column }: Place) -> Position<'_> {
        Position { file: file.map(|file| &*self.texts[file]), line, column }
    }

    fn name(&self, entry: Offset) -> Option<&str> {
        let linkage_name = self.origins(entry).find_map(|declaration| declaration.linkage_name);
        let name = linkage_name.or_else(|| self.origins(entry).find_map(|declaration| declaration.name));
        name.map(|name| &*self.texts[name])
    }

    fn origins(&self, entry: Offset) -> impl Iterator<Item = &Declaration> {
        iter::successors(self.declarations.get(&entry), |last| self.declarations.get(&last.origin?)).take(MAX_ORIGINS)
    }
}
