//! Loads and stores of the IR.

use cutover_core::ir::{Access, Op, Space, Value};
use cutover_llvm::text::{Ty, Val};

use super::addresses::{Addresses, LOCAL_WORD};
use super::frame::Kind;
use super::lanes::Lanes;
use super::outlined::Way;
use super::region::Body;
use super::transfer::Transfer;
use super::wrapping::Wraps;

impl Body<'_, '_, '_> {
    /// Writes [`Op::Load`]. The first of a cluster makes the others too.
    pub fn load(&mut self, value: Value, access: Access) -> Lanes {
        let (element, lanes) = (Ty::from(self.region.function.ty(value)), self.e.geometry.lanes);
        if let (Space::Param, Some(offset)) = (access.space, self.region.function.as_constant(access.address)) {
            return Lanes::uniform(self.e.argument(element, (offset as i32).wrapping_add(access.offset).into()));
        }
        if let Some(vector) = self.loaded_ahead.remove(&value) {
            return Lanes::varying(vector);
        }
        let shape = self.region.shapes.shape(value);
        if let Some(pattern) = shape.pattern() {
            let addresses = self.addresses(access, 0, element.bytes());
            let parts = pattern.first_lanes().map(|first| self.load_scalar(&addresses, element, pattern.split, first));
            return Lanes { shape, parts: parts.collect() };
        }
        if access.space == Space::Local && element.bytes() > LOCAL_WORD {
            let [low, high] = [0, LOCAL_WORD].map(|extra| self.transfer(value, extra, &[0], Ty::I32, &[])[0]);
            let halves = self.e.w.shuffle(low, high, (0..2 * lanes).map(|half| half / 2 + half % 2 * lanes));
            return Lanes::varying(self.e.w.cast("bitcast", halves, element.times(lanes)));
        }
        let mut cluster = self.region.clusters.of(value);
        cluster.retain(|&member| self.region.shapes.shape(member) == shape);
        let loaded = self.transfer(value, 0, &self.displacements(&cluster, access), element, &[]);
        self.loaded_ahead.extend(cluster.into_iter().zip(loaded.iter().copied()).skip(1));
        Lanes::varying(loaded[0])
    }

    /// Loads for one group of a split. A group with no active lane reads elsewhere.
    fn load_scalar(&mut self, addresses: &Addresses, element: Ty, split: u32, first: u32) -> Val {
        let tag = self.e.tag(Kind::Space(addresses.space));
        let w = &mut self.e.w;
        let offset = addresses.offsets.at(w, first);
        let mut pointer = addresses.pointer(w, offset);
        if split != 0 && !self.mask.is_full() {
            let members = (0..self.e.geometry.lanes).filter(|lane| lane & split == first).map(|lane| 1 << lane).sum();
            let bits = self.mask.bits(w);
            let bits = w.op_constant("and", bits, members);
            let active = w.test_constant("icmp ne", bits, 0);
            pointer = w.select(active, pointer, self.e.shared);
        }
        w.load_unaligned(element, pointer, &tag)
    }

    /// Writes [`Op::Store`]. The last of a cluster makes them all.
    pub fn store(&mut self, value: Value, access: Access, stored: Value) {
        let (cluster, lanes) = (self.region.clusters.of(value), self.e.geometry.lanes);
        if cluster.last() != Some(&value) {
            return;
        }
        let stored = self.value(stored);
        if access.space == Space::Local && stored.element().bytes() > LOCAL_WORD {
            let vector = stored.vector(&mut self.e.w, lanes);
            let halves = self.e.w.cast("bitcast", vector, Ty::I32.times(2 * lanes));
            for half in 0..2 {
                let words = self.e.w.permute(halves, (0..lanes).map(|lane| 2 * lane + half));
                self.transfer(value, half * LOCAL_WORD, &[0], Ty::I32, &[words]);
            }
        } else if access.space != Space::Local && self.region.shapes.shape(access.address).is_uniform() {
            let (addresses, tag) = (self.addresses(access, 0, 0), self.e.tag(Kind::Space(access.space)));
            let (nowhere, w) = (self.e.scratch(0), &mut self.e.w);
            // As in the interpreter, the last lane wins.
            let last = self.mask.last(w);
            let (scalar, mut pointer) = (stored.lane(w, last), addresses.pointer(w, addresses.offsets.scalar()));
            if let Some(wanted) = self.gang.stores_if {
                pointer =
                    w.define(Ty::PTR, format_args!("select {wanted}, {pointer}, {nowhere}, !unpredictable !{{}}"));
            }
            w.store(scalar, pointer, &tag);
        } else {
            let function = self.region.function;
            let sources = cluster.iter().filter_map(|&member| match *function.op(member) {
                Op::Store(_, source) => Some(self.vector(source)),
                _ => None,
            });
            let vectors: Vec<_> = sources.collect();
            self.transfer(value, 0, &self.displacements(&cluster, access), stored.element(), &vectors);
        }
    }

    fn displacements(&self, cluster: &[Value], from: Access) -> Vec<i64> {
        let accesses = cluster.iter().filter_map(|&member| self.region.function.op(member).access());
        accesses.map(|access| i64::from(access.offset) - i64::from(from.offset)).collect()
    }

    fn transfer(&mut self, value: Value, extra: u32, displacements: &[i64], element: Ty, stored: &[Val]) -> Vec<Val> {
        let access = *self.region.function.op(value).access().expect("it is a load or a store");
        let ahead = self.region.prefetch_distances[value];
        let span = displacements.iter().max().zip(displacements.iter().min()).map_or(0, |(most, least)| most - least);
        let addresses = self.addresses(access, extra, span as u32 + element.bytes());
        let transfer = Transfer { addresses: &addresses, displacements, element, stored, ahead };
        match self.wraps {
            Wraps::Present => self.e.transfer_outlined(Way::InLoop, transfer, self.mask),
            _ => self.e.transfer(transfer, self.mask),
        }
    }
}
