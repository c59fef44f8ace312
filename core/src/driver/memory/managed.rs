//! Managed memory, and what programs say about it.
//!
//! The host and all devices reach it at any time, so advice, prefetches, discards and attachments
//! move nothing. They are checked, and what a program can ask about again is kept.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use rangemap::{RangeMap, RangeSet};

use super::table::{Allocations, addresses};
use super::{Location, Region};
use crate::driver::error::require;
use crate::driver::order::StreamKey;
use crate::driver::{Driver, Error, Result, StreamHandle};

/// Hints apply to whole pages.
pub(super) const PAGE_BYTES: u64 = 4096;

/// `CUmemAttach_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Global,
    Host,
    Single,
}

/// `CUmem_advise`, with its location.
#[derive(Clone, Copy, Debug)]
pub enum Advice {
    ReadMostly(bool),
    Prefer(Option<Location>),
    AccessedBy(Location, bool),
}

/// What holds for every page of a range.
#[derive(Clone, Debug)]
pub struct RangeInfo {
    pub read_mostly: bool,
    pub preferred: Option<Location>,
    pub accessed_by: Vec<Location>,
    pub last_prefetch: Option<Location>,
}

/// One allocation's hints, by page, counted from its start.
#[derive(Default)]
pub(super) struct Hints {
    read_mostly: RangeSet<u64>,
    preferred: RangeMap<u64, Location>,
    accessed_by: BTreeMap<Location, RangeSet<u64>>,
    last_prefetch: RangeMap<u64, Location>,
}

impl Hints {
    fn take(&mut self, advice: Advice, pages: Range<u64>) {
        let mark = |set: &mut RangeSet<u64>, on| if on { set.insert(pages.clone()) } else { set.remove(pages.clone()) };
        match advice {
            Advice::ReadMostly(on) => mark(&mut self.read_mostly, on),
            Advice::AccessedBy(location, on) => mark(self.accessed_by.entry(location).or_default(), on),
            Advice::Prefer(Some(location)) => self.preferred.insert(pages, location),
            Advice::Prefer(None) => self.preferred.remove(pages),
        }
    }

    fn throughout(&self, pages: Range<u64>) -> RangeInfo {
        // Neighbours with equal values are merged, so one entry has all the pages or none does.
        let covers = |set: &RangeSet<u64>| set.get(&pages.start).is_some_and(|run| run.end >= pages.end);
        let common = |map: &RangeMap<u64, Location>| {
            map.get_key_value(&pages.start).filter(|(run, _)| run.end >= pages.end).map(|(_, &location)| location)
        };
        RangeInfo {
            read_mostly: covers(&self.read_mostly),
            preferred: common(&self.preferred),
            accessed_by: self.accessed_by.iter().filter(|(_, set)| covers(set)).map(|(&by, _)| by).collect(),
            last_prefetch: common(&self.last_prefetch),
        }
    }
}

impl Allocations {
    /// The hints of the managed allocation that has all of a range, and the range's pages.
    fn hints(&mut self, start: u64, bytes: u64) -> Result<(&mut Hints, Range<u64>)> {
        let end = addresses(start, bytes)?.end;
        let allocation = self.containing(start).ok_or(Error::InvalidValue)?;
        let info = allocation.info;
        require(info.region.is_managed() && end <= info.end())?;
        let pages = (start - info.start) / PAGE_BYTES..(end - info.start).div_ceil(PAGE_BYTES);
        Ok((allocation.hints.get_or_insert_default(), pages))
    }

    pub(super) fn advise(&mut self, start: u64, bytes: u64, advice: Advice) -> Result<()> {
        self.hints(start, bytes).map(|(hints, pages)| hints.take(advice, pages))
    }
}

impl Driver {
    /// Allocates managed memory in the current context.
    pub fn allocate_managed(&self, bytes: u64, attachment: Attachment) -> Result<u64> {
        require(attachment != Attachment::Single)?;
        self.allocate_in(Region::Managed, bytes)
    }

    /// Takes advice about a range of managed memory.
    pub fn advise(&self, start: u64, bytes: u64, advice: Advice) -> Result<()> {
        match advice {
            Advice::AccessedBy(Location::HostNode(_), _) => return Err(Error::InvalidValue),
            Advice::AccessedBy(location, _) | Advice::Prefer(Some(location)) => self.check_location(location)?,
            Advice::ReadMostly(_) | Advice::Prefer(None) => {}
        }
        self.lock().allocations.advise(start, bytes, advice)
    }

    /// Notes where ranges of managed memory, each a start and a size, are wanted next.
    pub fn prefetch(&self, ranges: &[(u64, u64, Location)], stream: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        state.contexts.find_stream(stream, self.thread())?;
        for &(start, bytes, location) in ranges {
            self.check_location(location)?;
            state.allocations.hints(start, bytes)?;
        }
        ranges.iter().try_for_each(|&(start, bytes, location)| {
            state.allocations.hints(start, bytes).map(|(hints, pages)| hints.last_prefetch.insert(pages, location))
        })
    }

    /// Lets ranges of managed memory lose their contents, which they never do.
    pub fn discard(&self, ranges: &[(u64, u64)], stream: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        state.contexts.find_stream(stream, self.thread())?;
        ranges.iter().try_for_each(|&(start, bytes)| state.allocations.hints(start, bytes).map(drop))
    }

    /// Takes a promise about who uses a managed allocation. `bytes` is its size, or 0.
    pub fn attach(&self, start: u64, bytes: u64, attachment: Attachment, stream: StreamHandle) -> Result<()> {
        let mut state = self.lock();
        let (_, key) = state.contexts.find_stream(stream, self.thread())?;
        require(attachment != Attachment::Single || key != StreamKey::Legacy)?;
        let info = state.allocations.starting_at(start).ok_or(Error::InvalidValue)?;
        require(info.region.is_managed() && (bytes == 0 || bytes == info.bytes))
    }

    /// The hints that hold for all of a range of managed memory.
    pub fn range_info(&self, start: u64, bytes: u64) -> Result<RangeInfo> {
        self.lock().allocations.hints(start, bytes).map(|(hints, pages)| hints.throughout(pages))
    }
}
