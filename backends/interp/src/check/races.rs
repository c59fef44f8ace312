//! The last accesses to each word, against which a new one is checked.

use alloc::boxed::Box;
use alloc::vec::Vec;

use cutover_core::backend::FaultKind;
use cutover_core::ir::{Op, Order, Scope};
use hashbrown::HashMap;
use zerocopy::FromZeros;

use super::order::{BlockOrder, Thread};
use crate::program::Instruction;
use crate::spaces::zeroed;

pub const WORD_BYTES: u64 = 4;
const PAGE_WORDS: u64 = 256;

bitflags::bitflags! {
    /// The kind of an access.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Mode: u8 {
        const READS = 1;
        const WRITES = 2;
        /// Atomic or volatile.
        const STRONG = 4;
        /// Strong only within its block.
        const NARROW = 8;
        const COMPARES = 16;
        /// A strong read whose value is used.
        const OBSERVES = 32;
        /// A write of what another thread wrote too, in no order.
        const AGREED = 64;
    }
}

impl Mode {
    pub fn of(Instruction { op, is_used, .. }: &Instruction) -> Self {
        let mut mode = match op {
            Op::Load(_) => Self::READS,
            Op::Store(..) => Self::WRITES,
            Op::CompareSwap { .. } => Self::READS | Self::WRITES | Self::STRONG | Self::COMPARES,
            _ => Self::READS | Self::WRITES | Self::STRONG,
        };
        if let Some(access) = op.access().filter(|access| access.order != Order::Weak) {
            mode |= Self::STRONG;
            mode.set(Self::NARROW, access.scope == Scope::Block);
        }
        mode.set(Self::OBSERVES, *is_used && mode.contains(Self::STRONG | Self::READS));
        mode
    }

    fn conflicts_with(self, other: Self, same_block: bool) -> bool {
        let (both, either) = (self & other, self | other);
        // The usual compare-and-swap loop starts with a plain read, whose value is only a guess.
        let is_guess = either.contains(Self::COMPARES) && !both.contains(Self::WRITES);
        let is_atomic = both.contains(Self::STRONG) && (same_block || !either.contains(Self::NARROW));
        either.contains(Self::WRITES) && !is_atomic && !is_guess
    }

    /// Whether all that would conflict with `other` conflicts with this too.
    fn is_as_strict_as(self, other: Self) -> bool {
        (self.contains(Self::WRITES) || !other.contains(Self::WRITES))
            && (!self.contains(Self::STRONG) || other.contains(Self::STRONG))
    }
}

/// One access to one word.
#[derive(Clone, Copy, FromZeros)]
pub struct Record {
    block: u32,
    time: u32,
    pub step: u32,
    index: u16,
    /// A bit for each byte of the word. An unused record has none.
    bytes: u8,
    mode: u8,
}

impl Record {
    pub fn new(thread: Thread, time: u32, step: usize, bytes: u8, mode: Mode) -> Self {
        Self { block: thread.block, time, step: step as u32, index: thread.index, bytes, mode: mode.bits() }
    }

    pub fn thread(&self) -> Thread {
        Thread { block: self.block, index: self.index }
    }

    fn mode(&self) -> Mode {
        Mode::from_bits_retain(self.mode)
    }
}

/// A word's history: twelve bytes for each of its own. It keeps writes, and the first and last of recent reads.
#[derive(Clone, Copy, FromZeros)]
pub struct History([Record; 3]);

impl History {
    /// Forgets what other blocks did. A block's shared memory is its own.
    #[inline]
    pub fn keep_block(&mut self, block: u32) -> &mut Self {
        self.0.iter_mut().filter(|record| record.block != block).for_each(|record| record.bytes = 0);
        self
    }

    /// Adds an access, and gives an earlier one that it races with. Writing what is there already
    /// races with no other write.
    #[inline]
    pub fn add(&mut self, mut new: Record, order: &BlockOrder, changes_nothing: impl Fn() -> bool) -> Option<Record> {
        let (thread, mode) = (new.thread(), new.mode());
        // Not all who agreed are remembered, so a reader from one's block may be reading its own write.
        let agreed_nearby =
            |old: &Record| old.mode().contains(Mode::AGREED) && old.bytes & new.bytes != 0 && old.block == new.block;
        let may_read_own = !mode.contains(Mode::WRITES) && self.0.iter().any(agreed_nearby);
        let mut race = None;
        for old in self.0.iter_mut().filter(|old| old.bytes & new.bytes != 0) {
            let conflicts = mode.conflicts_with(old.mode(), old.block == new.block);
            let replaces = old.bytes & !new.bytes == 0 && mode.is_as_strict_as(old.mode());
            if !conflicts {
                // To see the strong writes before it puts them behind a thread.
                let observes = mode.contains(Mode::OBSERVES) && old.mode().contains(Mode::STRONG | Mode::WRITES);
                if observes || replaces && old.thread() == thread {
                    old.bytes = 0;
                }
            } else if order.is_behind(thread, old.thread(), old.time) {
                if replaces {
                    old.bytes = 0;
                }
            } else if !(mode | old.mode()).contains(Mode::READS) && changes_nothing() {
                old.mode |= Mode::AGREED.bits();
                new.mode |= Mode::AGREED.bits();
            } else if !(may_read_own && old.mode().contains(Mode::AGREED)) {
                race = Some(*old);
            }
        }
        *self.least_useful(new.mode()) = new;
        race
    }

    #[inline]
    fn least_useful(&mut self, mode: Mode) -> &mut Record {
        let worth = |record: &Record| match record.mode() {
            _ if record.bytes == 0 => (0, 0),
            old if old == mode => (1, record.time),
            old => (2 + u8::from(old.contains(Mode::WRITES)), record.time),
        };
        let [first, second, third] = &mut self.0;
        [second, first].into_iter().fold(third, |least, other| if worth(other) < worth(least) { other } else { least })
    }
}

/// The histories of the global memory that one launch has touched.
#[derive(Default)]
pub struct Pages {
    numbers: HashMap<u64, usize>,
    pages: Vec<Box<[History]>>,
    /// The page of the last access, and its place.
    last: Option<(u64, usize)>,
}

impl Pages {
    #[inline]
    pub fn history(&mut self, word: u64) -> Result<&mut History, FaultKind> {
        let page = word / PAGE_WORDS;
        let place = match self.last {
            Some((last, place)) if last == page => place,
            _ => self.find(page)?,
        };
        Ok(&mut self.pages[place][(word % PAGE_WORDS) as usize])
    }

    fn find(&mut self, page: u64) -> Result<usize, FaultKind> {
        let place = *self.numbers.entry(page).or_insert(self.pages.len());
        if place == self.pages.len() {
            self.pages.push(zeroed(PAGE_WORDS)?);
        }
        self.last = Some((page, place));
        Ok(place)
    }
}
