//! Writes the loads, stores and shuffles of a plan of [windows](super::windows).

use std::collections::BTreeSet;

use cutover_core::ir::Space;
use cutover_llvm::text::{Odds, Picks, Val, Writer};

use super::frame::{Emitter, Kind};
use super::lanes::Lanes;
use super::mask::Mask;
use super::transfer::{PAGE_BYTES, Transfer};
use super::windows::{Window, Windows};

const LINE_BYTES: i64 = super::prefetch::LINE_BYTES as i64;
/// An access to more lines than this is no run.
const MAX_PREFETCHES: usize = 8;

impl Emitter<'_> {
    pub fn transfer_windows(
        &mut self,
        transfer: Transfer<'_>,
        offsets: &Lanes,
        plan: &Windows,
        mask: Mask,
    ) -> Vec<Val> {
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
