//! Transfers as calls of helpers: those that are long, and the ways that are seldom taken.

use cutover_llvm::text::{Ty, Val};

use super::addresses::Addresses;
use super::frame::{Emitter, Kind};
use super::lanes::Lanes;
use super::mask::Mask;
use super::transfer::Transfer;

/// How a helper makes a transfer.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    Best,
    Scattered,
    InLoop,
}

impl Emitter<'_> {
    /// Makes a transfer in a helper, unless this is one.
    pub fn transfer_outlined(&mut self, way: Way, transfer: Transfer<'_>, mask: Mask) -> Vec<Val> {
        if self.is_helper {
            return self.transfer_by(way, transfer, mask);
        }
        let Transfer { addresses, displacements, element, stored, .. } = transfer;
        let Addresses { space, scaling, likely_stride, offsets: Lanes { shape, .. }, .. } = *addresses;
        let ahead = if matches!(way, Way::Best) { transfer.ahead } else { 0 };
        let (is_load, vector) = (transfer.is_load(), element.times(self.geometry.lanes));
        let (exchange, line) = (self.exchange(), Ty::I32.constant(self.line().into()));
        self.put_all(exchange, stored);
        let mut arguments = vec![exchange, line, addresses.start(&mut self.w)];
        arguments.extend((!mask.is_full()).then(|| mask.bits(&mut self.w)));
        arguments.extend(&addresses.offsets.parts);

        let key = (way, space, scaling, likely_stride, shape, displacements, element, is_load, ahead, mask.is_full());
        self.call_helper(key, &arguments, |e, parameters| {
            let (&[exchange, line, start], rest) = parameters.split_first_chunk().expect("they are the arguments");
            let (bits, parts) = rest.split_at(usize::from(!mask.is_full()));
            let mask = bits.first().map_or(mask, |&bits| Mask::from_bits(&mut e.w, bits));
            let addresses = &addresses.moved(start, Lanes { shape, parts: parts.to_vec() });
            e.blaming(line, |e| {
                let stored = &e.take_all(exchange, vector, stored.len());
                let loaded = e.transfer_by(way, Transfer { addresses, stored, ahead, ..transfer }, mask);
                e.put_all(exchange, &loaded);
            });
        });
        self.take_all(exchange, vector, if is_load { displacements.len() } else { 0 })
    }

    fn transfer_by(&mut self, way: Way, transfer: Transfer<'_>, mask: Mask) -> Vec<Val> {
        match way {
            Way::Best => self.transfer_here(transfer, mask),
            Way::Scattered => self.transfer_scattered(transfer, mask),
            Way::InLoop => self.transfer_in_loop(transfer, mask),
        }
    }

    fn put_all(&mut self, exchange: Val, vectors: &[Val]) {
        let tag = self.tag(Kind::Scratch);
        for (index, &vector) in (0..).zip(vectors) {
            let place = self.w.displace(exchange, index * i64::from(vector.ty.bytes()));
            self.w.store(vector, place, &tag);
        }
    }

    fn take_all(&mut self, exchange: Val, vector: Ty, count: usize) -> Vec<Val> {
        let tag = self.tag(Kind::Scratch);
        let take = |index| {
            let place = self.w.displace(exchange, index * i64::from(vector.bytes()));
            self.w.load(vector, place, &tag)
        };
        (0..count as i64).map(take).collect()
    }
}
