//! Accesses whose lanes may lie anywhere.

use cutover_core::ir::warp::Shape;
use cutover_llvm::text::{Element, Ty, Val, Writer};

use super::addresses::Addresses;
use super::frame::{Emitter, Kind};
use super::lanes::Lanes;
use super::mask::{LaneLoop, Mask};
use super::transfer::Transfer;

const WIDEST_ELEMENT_BYTES: usize = 8;

impl Emitter<'_> {
    /// Gathers or scatters. Neighbours go as one wider element.
    pub fn transfer_scattered(&mut self, transfer: Transfer<'_>, mask: Mask) -> Vec<Val> {
        let (size, lanes) = (transfer.element.bytes(), self.geometry.lanes);
        let (mut loaded, mut first) = (Vec::new(), 0);
        while let Some(&displacement) = transfer.displacements.get(first) {
            let following = (displacement..).step_by(size as usize).zip(&transfer.displacements[first..]);
            let neighbours = following.take_while(|(wanted, found)| wanted == *found).count();
            let count = 1 << neighbours.min(WIDEST_ELEMENT_BYTES / size as usize).ilog2();
            let wide = Ty::int(transfer.element.bits() * count).times(lanes);
            let w = &mut self.w;
            let stored = transfer.stored.get(first..first + count as usize).map(|pieces| {
                let joined = w.concatenate(pieces);
                let interleaved = w.permute(joined, (0..lanes * count).map(|at| at % count * lanes + at / count));
                w.cast("bitcast", interleaved, wide)
            });
            let (displacements, element) = (&[displacement], wide.scalar());
            if let Some(vector) =
                self.gather_or_scatter(Transfer { displacements, element, stored: stored.as_slice(), ..transfer }, mask)
            {
                let pieces = self.w.cast("bitcast", vector, transfer.element.times(lanes * count));
                loaded.extend((0..count).map(|piece| self.w.permute(pieces, (0..lanes).map(|at| at * count + piece))));
            }
            first += count as usize;
        }
        loaded
    }

    /// One access. Without the instructions LLVM would branch for each lane of a mask.
    fn gather_or_scatter(&mut self, transfer: Transfer<'_>, mask: Mask) -> Option<Val> {
        let (size, lanes) = (transfer.element.bytes(), self.geometry.lanes);
        if !(mask.is_full() || self.target.can_gather(size)) {
            return self.transfer_in_loop(transfer, mask).pop();
        }
        let tag = self.tag(Kind::Space(transfer.addresses.space));
        let w = &mut self.w;
        let offsets = transfer.addresses.offsets.vector(w, lanes);
        let pointers = transfer.addresses.pointer(w, offsets);
        let pointers = w.displace(pointers, transfer.displacements[0]);
        let (ty, align) = (transfer.element.times(lanes), Ty::I32.constant(1));
        let name = |verb: &str| format!("llvm.masked.{verb}.{}.{}", ty.suffix(), ty.of(Element::Pointer).suffix());
        match transfer.stored.first() {
            Some(&stored) => w.call_void(&name("scatter"), &[stored, pointers, align, mask.0], &tag),
            None => return Some(w.call(ty, &name("gather"), &[pointers, align, mask.0, ty.constant(0)], &tag)),
        }
        None
    }

    /// The slowest way, and the least code.
    pub fn transfer_in_loop(&mut self, transfer: Transfer<'_>, mask: Mask) -> Vec<Val> {
        let tag = self.tag(Kind::Space(transfer.addresses.space));
        let stored: Vec<Lanes> = transfer.stored.iter().copied().map(Lanes::varying).collect();
        let results = if stored.is_empty() { transfer.displacements.len() } else { 0 };
        let each = Each { operands: &stored, results: (results, transfer.element), unrolled: 1 };
        self.for_each_lane(transfer.addresses, each, mask, |w, pointer, stored| {
            let places: Vec<Val> = transfer.displacements.iter().map(|&bytes| w.displace(pointer, bytes)).collect();
            places.iter().zip(stored).for_each(|(&place, &value)| w.store(value, place, &tag));
            places[..results].iter().map(|&place| w.load_unaligned(transfer.element, place, &tag)).collect()
        })
    }

    /// Runs `body` with the pointer and the operands of each active lane in turn, and collects its results.
    pub fn for_each_lane(
        &mut self,
        addresses: &Addresses,
        Each { operands, results: (count, element), unrolled }: Each<'_>,
        mask: Mask,
        body: impl Fn(&mut Writer, Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let (tag, lanes) = (self.tag(Kind::Scratch), self.geometry.lanes);
        let inputs: Vec<&Lanes> = [&addresses.offsets].into_iter().chain(operands).collect();
        let arrays: Vec<Val> = (0..inputs.len() + count).map(|index| self.scratch(index)).collect();
        let (w, outputs) = (&mut self.w, &arrays[inputs.len()..]);
        for (input, &array) in inputs.iter().zip(&arrays).filter(|(input, _)| input.shape == Shape::Varying) {
            w.store(input.parts[0], array, &tag);
        }
        if !mask.is_full() {
            outputs.iter().for_each(|&array| w.store(element.times(lanes).constant(0), array, &tag));
        }
        let each = LaneLoop::open(w, mask, unrolled);
        for step in 0..each.stride {
            let lane = w.op_constant("add nuw nsw", each.lane, step.into());
            let scalars = inputs.iter().zip(&arrays).map(|(input, &array)| {
                if input.shape != Shape::Varying {
                    return input.lane(w, lane);
                }
                let place = w.element_pointer(array, input.element(), lane);
                w.load(input.element(), place, &tag)
            });
            let scalars: Vec<Val> = scalars.collect();
            let pointer = addresses.pointer(w, scalars[0]);
            for (value, &array) in body(w, pointer, &scalars[1..]).into_iter().zip(outputs) {
                let place = w.element_pointer(array, element, lane);
                w.store(value, place, &tag);
            }
        }
        each.close(w);
        outputs.iter().map(|&array| w.load(element.times(lanes), array, &tag)).collect()
    }
}

/// What a loop over lanes takes and gives.
pub struct Each<'a> {
    pub operands: &'a [Lanes],
    /// How many, and their type.
    pub results: (usize, Ty),
    /// How many lanes a round does, if all are active.
    pub unrolled: u32,
}
