//! Chooses how a cluster's elements move between vectors and memory.
//!
//! A store changes only the bytes of active lanes, except in a block's own memory, where it may put back what it
//! read. A load may read more, but from no page of global memory that an active lane does not touch.

use cutover_core::ir::Space;
use cutover_core::ir::warp::{Pattern, Shape};
use cutover_llvm::text::{Odds, Ty, Val};

use super::addresses::Addresses;
use super::frame::Emitter;
use super::guards;
use super::lanes::Lanes;
use super::mask::Mask;
use super::outlined::Way;
use super::windows::{Request, Windows};
use crate::abi::SCRATCH_SLACK;

pub const PAGE_BYTES: i64 = 4096;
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
    pub fn is_load(&self) -> bool {
        self.stored.is_empty()
    }

    /// Whether all that lies between its lanes is the block's own, wherever the active ones are.
    pub fn is_within_slack(&self, pattern: Pattern) -> bool {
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
        let scattered = |e: &mut Self| match e.target.can_gather(transfer.element.bytes()) {
            true => e.transfer_scattered(transfer, mask),
            false => e.transfer_outlined(Way::Scattered, transfer, mask),
        };
        let (is_fit, line) = match (offsets.shape, transfer.addresses.likely_stride) {
            (Shape::Varying, None) => return scattered(self),
            (Shape::Varying, Some(stride)) => self.test_line(transfer.addresses, stride, mask),
            _ => (offsets.has_not_jumped(&mut self.w), offsets.clone()),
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
}
