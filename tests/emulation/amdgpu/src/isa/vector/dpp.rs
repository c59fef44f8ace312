//! Data-parallel primitives: modifiers with which a lane takes its first source from another lane.

use std::array;

use super::operation::Lanes;
use crate::Fault;
use crate::isa::syntax::Text;
use crate::wave::lanes_of;

pub(super) struct Dpp {
    /// The lane that each lane reads, if there is one.
    sources: [Option<u8>; 64],
    /// The lanes in the rows and banks that take part.
    enabled: u64,
    /// Whether a lane with no source reads zero. Otherwise it sits the instruction out.
    zero_if_missing: bool,
    reads_inactive: bool,
}

/// The lane that a lane reads, given the modifier's number. Rows have 16 lanes.
type Pattern = fn(i64, i64) -> Option<i64>;

const NUMBERED: [(&str, Pattern); 11] = [
    ("row_shl", |lane, n| (lane % 16 + n < 16).then_some(lane + n)),
    ("row_shr", |lane, n| (lane % 16 >= n).then_some(lane - n)),
    ("row_ror", |lane, n| Some(lane & !15 | (lane - n) & 15)),
    ("row_share", |lane, n| Some(lane & !15 | n)),
    ("row_newbcast", |lane, n| Some(lane & !15 | n)),
    ("row_xmask", |lane, n| Some(lane ^ n)),
    ("row_bcast", |lane, last| (lane > last).then_some((lane & !last) - 1)),
    ("wave_shl", |lane, n| (lane + n < 64).then_some(lane + n)),
    ("wave_shr", |lane, n| (lane >= n).then_some(lane - n)),
    ("wave_rol", |lane, n| Some((lane + n) & 63)),
    ("wave_ror", |lane, n| Some((lane - n) & 63)),
];

impl Dpp {
    pub fn decode(text: &mut Text) -> Result<Self, Fault> {
        let table = |source: &dyn Fn(i64) -> Option<i64>| array::from_fn(|lane| Some(source(lane as i64)? as u8));
        let octets = text.list("dpp8")?;
        let zero_if_missing = octets.is_some() || text.value("bound_ctrl").is_some();
        let sources = if let Some(order) = octets.or(text.list("quad_perm")?) {
            let group = order.len() as i64;
            table(&|lane| Some(lane / group * group + order[(lane % group) as usize]))
        } else if text.flag("row_mirror") {
            table(&|lane| Some(lane ^ 15))
        } else if text.flag("row_half_mirror") {
            table(&|lane| Some(lane ^ 7))
        } else {
            let found = NUMBERED.iter().find_map(|(name, pattern)| Some((text.number(name).ok()??, pattern)));
            let (number, pattern) = found.ok_or_else(|| Fault::unknown("DPP pattern of", text.name))?;
            table(&|lane| pattern(lane, number))
        };
        let (rows, banks) = (text.number("row_mask")?.unwrap_or(15), text.number("bank_mask")?.unwrap_or(15));
        let enabled = (0..64).map(|lane| ((rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) as u64) << lane).sum();
        Ok(Self { sources, enabled, zero_if_missing, reads_inactive: text.number("fi")? == Some(1) })
    }

    /// Moves values between the lanes, and returns those that take part.
    pub fn permute(&self, exec: u64, lanes: &mut Lanes) -> u64 {
        let (before, mut active) = (*lanes, exec & self.enabled);
        for lane in lanes_of(active) {
            match self.sources[lane].filter(|source| self.reads_inactive || exec >> source & 1 == 1) {
                Some(source) => lanes.set(lane, before.get::<u64>(source.into())),
                None if self.zero_if_missing => lanes.set(lane, 0_u64),
                None => active &= !(1 << lane),
            }
        }
        active
    }
}
