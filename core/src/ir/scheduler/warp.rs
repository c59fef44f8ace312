//! The lanes of one warp: where they stand, and what they wait for.

use core::mem::take;

use cranelift_entity::EntityRef;

use super::{Exchanges, set_bits};
use crate::ir::resumable::{Exchange, Wait, WarpOp};
use crate::ir::{Point, WARP_LANES};

/// How often in one visit a new set of lanes may poll without giving way. Any bound ensures
/// progress; this one keeps a warp together through a long run of compare-and-swap loops.
const NEW_POLLS_PER_VISIT: u32 = 64;

const WARP_OPS: [WarpOp; 3] = [WarpOp::Barrier, WarpOp::Shuffle, WarpOp::Ballot];

/// The lanes at one point.
#[derive(Clone, Copy, Debug, Default)]
struct Group {
    point: u32,
    lanes: u32,
}

/// Masks of suspended lanes.
#[derive(Clone, Copy, Debug, Default)]
struct Masks {
    /// All of them. Between turns, these are the lanes that have not exited.
    live: u32,
    at_barrier: u32,
    /// Those that wait for their members, by [`WarpOp`].
    unmet: [u32; WARP_OPS.len()],
    at_poll: u32,
    /// Those that have given way in this visit.
    resting: u32,
    /// Those that gave way in the last visit, and so are owed a turn.
    rested: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Warp {
    /// The first `group_count` are in use: none is empty, and their points ascend.
    groups: [Group; WARP_LANES],
    group_count: usize,
    masks: Masks,
    /// The lanes that last went on from a poll.
    last_poll: u32,
    new_polls: u32,
}

impl Warp {
    pub fn start(&mut self, lanes: u32) {
        (self.group_count, self.masks, self.last_poll, self.new_polls) = Default::default();
        self.suspend(lanes, Point::new(0), Wait::Nothing);
    }

    pub fn suspend(&mut self, lanes: u32, point: Point, wait: Wait) {
        self.masks.live |= lanes;
        match wait {
            Wait::Nothing => {}
            Wait::Poll => self.masks.at_poll |= lanes,
            Wait::Barrier => self.masks.at_barrier |= lanes,
            Wait::Warp(op) => self.masks.unmet[op as usize] |= lanes,
        }
        let (point, count) = (point.as_u32(), self.group_count);
        match self.groups[..count].binary_search_by_key(&point, |group| group.point) {
            Ok(index) => self.groups[index].lanes |= lanes,
            Err(index) => {
                if index < count {
                    self.groups.copy_within(index..count, index + 1);
                }
                self.groups[index] = Group { point, lanes };
                self.group_count += 1;
            }
        }
    }

    fn unmet(&self) -> u32 {
        self.masks.unmet.iter().fold(0, |all, lanes| all | lanes)
    }

    /// Carries out each warp operation whose members have all arrived or exited.
    pub fn meet(&mut self, index: usize, exchanges: &mut impl Exchanges) {
        if self.unmet() == 0 {
            return;
        }
        let members = exchanges.read(index, Exchange::Members);
        for op in WARP_OPS {
            let mut unseen = self.masks.unmet[op as usize];
            while let Some(first) = set_bits(unseen).next() {
                let arrived = unseen & lanes_where(&members, |mask| mask == members[first]);
                unseen &= !arrived;
                if members[first] & self.masks.live & !arrived == 0 {
                    self.masks.unmet[op as usize] &= !arrived;
                    exchanges.met(index, op, arrived);
                    exchange(op, arrived, index, exchanges);
                }
            }
        }
    }

    /// Takes the lanes at the lowest point that can go on.
    pub fn take_ready(&mut self) -> Option<(Point, u32)> {
        let waiting = self.masks.at_barrier | self.unmet();
        for index in 0..self.group_count {
            let Group { point, lanes } = self.groups[index];
            let lanes = lanes & !waiting;
            if lanes & !self.masks.resting == 0 {
                continue;
            }
            if lanes & self.masks.at_poll != 0 {
                if !self.may_poll(lanes) {
                    self.masks.resting |= lanes;
                    continue;
                }
                self.last_poll = lanes;
            }
            self.remove(index, lanes);
            return Some((Point::from_u32(point), lanes));
        }
        None
    }

    /// A loop that loses lanes is getting somewhere, and those that left should wait for the rest.
    /// The same lanes again may well be waiting for those that left.
    fn may_poll(&mut self, lanes: u32) -> bool {
        if lanes & self.masks.rested != 0 {
            true
        } else if lanes & !self.last_poll == 0 {
            lanes != self.last_poll
        } else {
            self.new_polls += 1;
            self.new_polls <= NEW_POLLS_PER_VISIT
        }
    }

    fn remove(&mut self, index: usize, lanes: u32) {
        let Masks { live, at_poll, resting, rested, .. } = &mut self.masks;
        for mask in [live, at_poll, resting, rested, &mut self.groups[index].lanes] {
            *mask &= !lanes;
        }
        if self.groups[index].lanes == 0 {
            self.group_count -= 1;
            if index < self.group_count {
                self.groups.copy_within(index + 1..=self.group_count, index);
            }
        }
    }

    /// Gives up the processor, once no lane is ready. Returns whether some want another visit.
    pub fn end_visit(&mut self) -> bool {
        self.new_polls = 0;
        self.masks.rested = take(&mut self.masks.resting);
        self.masks.rested != 0
    }

    /// Where lanes still wait for their members, if any do.
    pub fn unmet_point(&self) -> Option<Point> {
        let group = self.groups[..self.group_count].iter().find(|group| group.lanes & self.unmet() != 0)?;
        Some(Point::from_u32(group.point))
    }

    /// Releases the lanes at barriers. Returns whether there were any.
    pub fn pass_barrier(&mut self) -> bool {
        take(&mut self.masks.at_barrier) != 0
    }
}

/// The mask of the lanes whose value passes a test.
#[inline]
pub fn lanes_where(values: &[u32; WARP_LANES], test: impl Fn(u32) -> bool) -> u32 {
    (0..WARP_LANES).fold(0, |mask, lane| mask | u32::from(test(values[lane])) << lane)
}

fn exchange(op: WarpOp, lanes: u32, warp: usize, exchanges: &mut impl Exchanges) {
    if op == WarpOp::Barrier {
        return;
    }
    let old = exchanges.read(warp, Exchange::Value);
    let new = if op == WarpOp::Shuffle {
        exchanges.read(warp, Exchange::Source).map(|source| old[source as usize % WARP_LANES])
    } else {
        [lanes & lanes_where(&old, |value| value != 0); WARP_LANES]
    };
    let values = core::array::from_fn(|lane| if lanes >> lane & 1 == 1 { new[lane] } else { old[lane] });
    exchanges.write_values(warp, values);
}
