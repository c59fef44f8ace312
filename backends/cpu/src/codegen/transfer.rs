//! Moves a cluster's elements between vectors and memory.
//!
//! A store changes only the bytes of active lanes, except in a block's own memory, where it may put back what it
//! read. A load may read more, but from no page of global memory that an active lane does not touch.

use std::collections::BTreeSet;

use cutover_core::ir::Space;
use cutover_core::ir::warp::{Pattern, Shape};
use cutover_llvm::text::{Odds, Picks, Ty, Val, Writer};

use super::addresses::Addresses;
use super::frame::{Emitter, Kind};
use super::guards;
use super::lanes::Lanes;
use super::mask::Mask;
use super::outlined::Way;
use super::windows::{Request, Window, Windows};
use crate::abi::SCRATCH_SLACK;

const PAGE_BYTES: i64 = 4096;
const LINE_BYTES: i64 = super::prefetch::LINE_BYTES as i64;
/// An access to more lines than this is no run.
const MAX_PREFETCHES: usize = 8;
/// Masks on windows shorter than this cost more than they save.
const MIN_MASKED_BYTES: u32 = 16;

/// Lanes that span more than this would too often lie in two pages.
const MAX_OVERREAD_BYTES: i64 = 512;

/// Offsets of 32 bits that span more than this may wrap on the way from a base to a lane, which a pointer would not.
const MAX_NARROW_SPAN: i64 = 1 << 30;

/// A kernel of so few instructions compiles quickly with all its accesses written out.
const MAX_SMALL_KERNEL: usize = 200;
const MIN_LONG_WINDOWS: usize = 16;

/// How a transfer goes through windows.
struct Route {
    plan: Windows,
    is_masked: bool,
    /// What must hold for it to be right.
    condition: Option<Val>,
}

/// Loads, or stores of vectors. The functions that write them return what they load.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    pub addresses: &'a Addresses,
    /// What each access adds to the addresses.
    pub displacements: &'a [i64],
    pub element: Ty,
    /// Empty for loads.
    pub stored: &'a [Val],
    /// How many bytes further on to ask for global memory, or 0.
    pub ahead: i64,
}

impl Transfer<'_> {
    fn is_load(&self) -> bool {
        self.stored.is_empty()
    }

    /// Whether all that lies between its lanes is the block's own, wherever the active ones are.
    fn is_within_slack(&self, pattern: Pattern) -> bool {
        let (least, greatest) = pattern.range();
        matches!(self.addresses.space, Space::Shared | Space::Local)
            && pattern.split == 0
            && greatest - least < SCRATCH_SLACK as i64 / 2
    }
}

impl Emitter<'_> {
    pub fn transfer(&mut self, transfer: Transfer<'_>, mask: Mask) -> Vec<Val> {
        if self.is_long(transfer, mask) {
            self.transfer_outlined(Way::Best, transfer, mask)
        } else {
            self.transfer_here(transfer, mask)
        }
    }

    /// Whether a call costs little beside it.
    fn is_long(&self, transfer: Transfer<'_>, mask: Mask) -> bool {
        let Some(pattern) = transfer.addresses.offsets.shape.pattern() else {
            return transfer.addresses.space == Space::Global && transfer.addresses.scaling.is_none();
        };
        if mask.is_full() && self.kernel.function().values.len() <= MAX_SMALL_KERNEL {
            return false;
        }
        if !mask.is_full() && self.masks_stores_slowly(transfer, pattern) {
            return true;
        }
        let request = self.request(transfer, pattern);
        let is_run = |plan: &Windows| plan.is_dense() && plan.length == request.register_length && !plan.is_shared;
        let fewest = if mask.is_full() { MIN_LONG_WINDOWS } else { 2 };
        let plan = request.cheapest(|_| true).filter(|plan| !is_run(plan) || transfer.displacements.len() > 1);
        plan.is_some_and(|plan| plan.windows.len() >= fewest)
    }

    /// Without AVX-512, some processors take ten times as long over a masked store.
    fn masks_stores_slowly(&self, transfer: Transfer<'_>, pattern: Pattern) -> bool {
        !(transfer.is_load() || self.target.avx512 || transfer.is_within_slack(pattern))
    }

    fn request<'a>(&self, transfer: Transfer<'a>, pattern: Pattern) -> Request<'a> {
        let (Transfer { displacements, .. }, element_bytes) = (transfer, transfer.element.bytes());
        let register_length = self.target.registers.bytes / element_bytes;
        Request { pattern, lanes: self.geometry.lanes, displacements, element_bytes, register_length }
    }

    /// Writes out the usual way.
    pub fn transfer_here(&mut self, transfer: Transfer<'_>, mask: Mask) -> Vec<Val> {
        let offsets = &transfer.addresses.offsets;
        let scattered = |e: &mut Self| match e.target.avx512 && transfer.element.bytes() >= 4 {
            true => e.transfer_scattered(transfer, mask),
            false => e.transfer_outlined(Way::Scattered, transfer, mask),
        };
        let (is_fit, line) = match (offsets.shape, transfer.addresses.likely_stride) {
            (Shape::Varying, None) => return scattered(self),
            (Shape::Varying, Some(stride)) => self.test_line(transfer.addresses, stride, mask),
            _ => {
                let straight = offsets
                    .jumped()
                    .filter(|jumped| jumped.as_constant() != Some(0))
                    .map(|jumped| self.w.test_constant("icmp eq", jumped, 0));
                (straight.unwrap_or(Ty::I1.constant(1)), offsets.clone())
            }
        };
        let Some(Route { plan, is_masked, condition }) = self.route(transfer, &line, mask) else {
            return scattered(self);
        };
        let windows_mask = if is_masked { mask } else { Mask::full(self.geometry.lanes) };
        let in_windows = |e: &mut Self| e.transfer_windows(transfer, &line, &plan, windows_mask);
        match condition.map_or(is_fit, |condition| self.w.op("and", is_fit, condition)) {
            always if always.as_constant().is_some() => in_windows(self),
            is_fit if offsets.shape == Shape::Varying => self.either((is_fit, Odds::Unknown), in_windows, scattered),
            is_fit => {
                self.either((is_fit, Odds::Likely), in_windows, |e| e.transfer_outlined(Way::InLoop, transfer, mask))
            }
        }
    }

    /// Whether the active lanes are `stride` bytes apart. If so, the line has the first one's offset and their distances.
    fn test_line(&mut self, addresses: &Addresses, stride: u32, mask: Mask) -> (Val, Lanes) {
        let (w, lanes, offsets) = (&mut self.w, self.geometry.lanes, addresses.offsets.parts[0]);
        let step = stride / addresses.scaling.map_or(1, |scaling| scaling.factor);
        let steps = w.vector(offsets.ty.scalar(), (0..lanes).map(|lane| (lane * step).into()));
        let (bases, first) = (w.op("sub", offsets, steps), mask.first(w));
        let base = w.extract(bases, first);
        let expected = w.splat(base, lanes);
        let differs = w.test("icmp ne", bases, expected);
        let differs = self.combine("and", mask.0, differs);
        let mut any = self.any(differs);
        if let Some(scaling) = addresses.scaling {
            let wraps = guards::wraps(&mut self.w, base, Pattern::line(lanes, step as i32), scaling.signed);
            any = self.w.op("or", any, wraps);
        }
        (self.w.not(any), Lanes::line(base, lanes, stride))
    }

    /// `None` if a gather or a scatter is the best way.
    fn route(&mut self, transfer: Transfer<'_>, offsets: &Lanes, mask: Mask) -> Option<Route> {
        let (pattern, size, target) = (offsets.pattern(), transfer.element.bytes(), self.target);
        if !transfer.is_load() && pattern.steps.iter().any(|step| step % size as i32 != 0) {
            return None;
        }
        let (lanes, displacements) = (self.geometry.lanes, transfer.displacements);
        let request = self.request(transfer, pattern);
        if offsets.element() == Ty::I32 && request.span() > MAX_NARROW_SPAN {
            return None;
        }
        let is_own = transfer.is_within_slack(pattern);
        let can_mask = is_own || target.can_mask(size);
        let is_all_safe = mask.is_full() || is_own && transfer.is_load();

        let masked = (!is_all_safe && can_mask)
            .then(|| request.cheapest(|plan| !plan.is_shared && plan.length * size >= MIN_MASKED_BYTES));
        let masked = masked.flatten().filter(|plan| plan.windows.len() <= lanes as usize / 2);
        let can_overread = transfer.is_load() && pattern.split == 0 && request.span() <= MAX_OVERREAD_BYTES;
        // A load had better read too much than shuffle its mask, or wait for it.
        let is_cheap = |plan: &Windows| plan.is_dense() && displacements.len() == 1 && !target.slow_masked_loads;
        if let Some(plan) = masked.filter(|plan| !can_overread || is_cheap(plan)) {
            return Some(Route { plan, is_masked: true, condition: None });
        }
        let allows_holes = target.avx512 || is_own || transfer.is_load();
        let plan = request
            .cheapest(|plan| allows_holes || plan.is_dense())
            .filter(|plan| self.afford_windows(plan.windows.len()))?;
        let condition = (!is_all_safe).then(|| {
            let all = self.all(mask.0);
            if !can_overread || transfer.addresses.space != Space::Global {
                return all;
            }
            let in_one_page = self.is_in_one_page(transfer, offsets, &request);
            self.w.op("or", all, in_one_page)
        });
        Some(Route { plan, is_masked: false, condition })
    }

    /// Whether all that the lanes of one group would touch lies in one page, which an active one then proves readable.
    fn is_in_one_page(&mut self, transfer: Transfer<'_>, offsets: &Lanes, request: &Request<'_>) -> Val {
        let w = &mut self.w;
        let pointer = transfer.addresses.pointer(w, offsets.bases()[0]);
        let lowest = w.displace(pointer, request.least());
        let address = w.cast("ptrtoint", lowest, Ty::I64);
        let in_page = w.op_constant("and", address, PAGE_BYTES as u64 - 1);
        w.test_constant("icmp ule", in_page, (PAGE_BYTES - request.span()) as u64)
    }

    /// Many short windows beat a gather, but take long to compile.
    fn afford_windows(&mut self, count: usize) -> bool {
        count < self.geometry.lanes as usize
            || self.window_budget.checked_sub(count).map(|rest| self.window_budget = rest).is_some()
    }

    fn transfer_windows(&mut self, transfer: Transfer<'_>, offsets: &Lanes, plan: &Windows, mask: Mask) -> Vec<Val> {
        let tag = self.tag(Kind::Space(transfer.addresses.space));
        let (w, size, lanes) = (&mut self.w, transfer.element.bytes(), self.geometry.lanes);
        let (is_own, avx512) = (transfer.is_within_slack(offsets.pattern()), self.target.avx512);
        let register_length = self.target.registers.bytes / size;
        let bases: Vec<Val> = offsets.bases().iter().map(|&base| transfer.addresses.pointer(w, base)).collect();
        let pointer = |w: &mut Writer, window: &Window| w.displace(bases[window.group], window.start);
        let enabled = |w: &mut Writer, window: &Window| {
            let lanes = window.owners.iter().map(|owner| owner.map_or(lanes, |(_, lane)| lane));
            w.shuffle(mask.0, mask.0.ty.constant(0), lanes)
        };
        let ty = transfer.element.times(plan.length);
        let per_register = (register_length / plan.length) as usize;
        if transfer.ahead != 0 && transfer.addresses.space == Space::Global {
            let lines = plan.windows.iter().map(|window| (window.group, window.start.div_euclid(LINE_BYTES)));
            let lines: BTreeSet<_> = lines.collect();
            for &(group, line) in lines.iter().filter(|_| lines.len() <= MAX_PREFETCHES) {
                let ahead = w.displace(bases[group], line * LINE_BYTES + transfer.ahead);
                w.prefetch(ahead);
            }
        }
        if transfer.is_load() {
            let load = |w: &mut Writer, window: &Window| {
                let pointer = pointer(w, window);
                let ends_safely = window.owners.last() != Some(&None)
                    || transfer.addresses.space != Space::Global && transfer.addresses.space != Space::Param
                    || window.gap.is_some_and(|gap| gap <= PAGE_BYTES);
                if mask.is_full() && ends_safely {
                    return w.load_unaligned(ty, pointer, &tag);
                }
                let enabled = enabled(w, window);
                w.masked_load(ty, pointer, enabled, &tag)
            };
            let registers = plan.windows.chunks(per_register).map(|windows| {
                let mut loaded: Vec<Val> = windows.iter().map(|window| load(w, window)).collect();
                loaded.resize(per_register, ty.poison());
                w.concatenate(&loaded)
            });
            let registers: Vec<Val> = registers.collect();
            let place = |&(window, index): &(usize, u32)| {
                Some((window / per_register, (window % per_register) as u32 * plan.length + index))
            };
            let chunks = plan.places.iter().flat_map(|places| places.chunks(register_length as usize));
            let chunks =
                w.pick(&registers, &chunks.map(|chunk| chunk.iter().map(place).collect()).collect::<Vec<Picks>>());
            return chunks.chunks(chunks.len() / plan.places.len()).map(|chunks| w.concatenate(chunks)).collect();
        }

        let chunk_length = register_length.min(lanes);
        let chunks = transfer.stored.iter().flat_map(|&vector| (0..lanes / chunk_length).map(move |at| (vector, at)));
        let chunks: Vec<Val> = chunks.map(|(vector, index)| w.slice(vector, index, chunk_length)).collect();
        let source = |(access, lane)| {
            (access * (lanes / chunk_length) as usize + (lane / chunk_length) as usize, lane % chunk_length)
        };
        let packed = || plan.windows.chunks(if plan.length == 1 { 1 } else { per_register });
        let picks = |windows: &[Window]| {
            windows.iter().flat_map(|window| &window.owners).map(|owner| owner.map(source)).collect()
        };
        for (windows, register) in packed().zip(w.pick(&chunks, &packed().map(picks).collect::<Vec<Picks>>())) {
            for (index, window) in (0..).zip(windows) {
                let (pointer, stored) = (pointer(w, window), w.slice(register, index, plan.length));
                if mask.is_full() && !window.owners.contains(&None) {
                    w.store(stored, pointer, &tag);
                    continue;
                }
                let enabled = enabled(w, window);
                if is_own && !avx512 {
                    let old = w.load(ty, pointer, &tag);
                    // LLVM would make a masked store of it.
                    let old = w.opaque(old);
                    let blended = w.select(enabled, stored, old);
                    w.store(blended, pointer, &tag);
                } else if avx512 {
                    w.masked_store(stored, pointer, enabled, &tag);
                } else {
                    store_sparing_masks(w, (stored, pointer, &tag), window, mask, enabled);
                }
            }
        }
        Vec::new()
    }
}

/// At the edge of an array, most windows have all their lanes or none.
fn store_sparing_masks(
    w: &mut Writer,
    (stored, pointer, tag): (Val, Val, &str),
    window: &Window,
    mask: Mask,
    enabled: Val,
) {
    let lanes = window.owners.iter().flatten().fold(0, |lanes, (_, lane)| lanes | 1 << lane);
    let (bits, done) = (mask.bits(w), w.label());
    let active = w.op_constant("and", bits, lanes);
    if !window.owners.contains(&None) {
        let has_all = w.test_constant("icmp eq", active, lanes);
        let lacks_some = w.start_if(has_all, Odds::Unknown);
        w.store(stored, pointer, tag);
        w.jump(done);
        w.start(lacks_some);
    }
    let (has_any, some) = (w.test_constant("icmp ne", active, 0), w.label());
    w.branch(has_any, Odds::Unknown, some, done);
    w.start(some);
    w.masked_store(stored, pointer, enabled, tag);
    w.fall_into(done);
}
