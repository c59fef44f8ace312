//! Loads and stores. Only the bytes of active lanes are touched.

use cutover_core::ir::warp::Shape;
use cutover_core::ir::{Access, Space, Value};
use cutover_llvm::text::{Odds, Ty, Val, Writer};

use super::LANES;
use super::addresses::{Addresses, LOCAL_WORD};
use super::frame::{Emitter, Kind};
use super::lanes::{LaneLoop, Lanes, Mask};
use super::region::Body;

/// Lanes up to this many elements apart are reached by one wider vector and a shuffle.
const MAX_SPACING: i64 = 4;

impl Body<'_, '_, '_> {
    pub fn load(&mut self, access: Access, element: Ty) -> Lanes {
        if let (Space::Param, Some(offset)) = (access.space, self.region.function.as_constant(access.address)) {
            return Lanes::uniform(self.e.argument(element, (offset as i32).wrapping_add(access.offset).into()));
        }
        if access.space == Space::Local && element.bytes() > LOCAL_WORD {
            let [low, high] = [0, LOCAL_WORD].map(|extra| self.load_piece(access, extra, Ty::I32).parts[0]);
            let halves = self.e.w.shuffle(low, high, (0..2 * LANES).map(|half| half / 2 + half % 2 * LANES));
            return Lanes::varying(self.e.w.cast("bitcast", halves, element.times(LANES)));
        }
        self.load_piece(access, 0, element)
    }

    fn load_piece(&mut self, access: Access, extra: u32, element: Ty) -> Lanes {
        let addresses = self.addresses(access, extra, element.bytes());
        if addresses.offsets.shape.is_flat() {
            return self.e.load_flat(&addresses, element, self.mask);
        }
        let transfer = Transfer { addresses: &addresses, element, stored: None };
        Lanes::varying(self.e.transfer(transfer, self.mask).expect("a load has a result"))
    }

    pub fn store(&mut self, access: Access, stored: Value) {
        let stored = self.value(stored);
        if access.space == Space::Local && stored.element().bytes() > LOCAL_WORD {
            let vector = stored.vector(&mut self.e.w);
            let halves = self.e.w.cast("bitcast", vector, Ty::I32.times(2 * LANES));
            for half in 0..2 {
                let words = self.e.w.permute(halves, (0..LANES).map(|lane| 2 * lane + half));
                self.store_piece(access, half * LOCAL_WORD, &Lanes::varying(words));
            }
        } else {
            self.store_piece(access, 0, &stored);
        }
    }

    fn store_piece(&mut self, access: Access, extra: u32, stored: &Lanes) {
        let element = stored.element();
        let addresses = self.addresses(access, extra, element.bytes());
        let w = &mut self.e.w;
        let vector = stored.vector(w);
        if !addresses.offsets.shape.is_uniform() {
            self.e.transfer(Transfer { addresses: &addresses, element, stored: Some(vector) }, self.mask);
            return;
        }
        // As in the interpreter, the last lane wins.
        let bits = self.mask.bits(w);
        let above = w.intrinsic("ctlz", &[bits, Ty::I1.constant(1)]);
        let last = w.op_constant("xor", above, (LANES - 1).into());
        let (scalar, pointer) = (w.extract(vector, last), addresses.pointer(w, addresses.offsets.base(0)));
        let tag = self.e.tag(Kind::Space(access.space));
        self.e.w.store(scalar, pointer, &tag);
    }
}

/// A load, or a store of a vector. The functions that write one return what it loads.
#[derive(Clone, Copy)]
struct Transfer<'a> {
    addresses: &'a Addresses,
    element: Ty,
    stored: Option<Val>,
}

impl Emitter<'_> {
    /// One scalar load for the warp, or for each group that has an active lane.
    fn load_flat(&mut self, addresses: &Addresses, element: Ty, mask: Mask) -> Lanes {
        let (offsets, tag) = (&addresses.offsets, self.tag(Kind::Space(addresses.space)));
        let parts = (0..).zip(offsets.bases()).map(|(group, &base)| {
            let mut pointer = addresses.pointer(&mut self.w, base);
            if let (Mask::Some(mask), false) = (mask, offsets.shape.is_uniform()) {
                let lanes = self.w.slice(mask, group, self.geometry.group_lanes);
                let active = self.w.any(lanes);
                pointer = self.w.select(active, pointer, self.shared);
            }
            self.w.load(element, pointer, &tag)
        });
        Lanes { shape: offsets.shape, parts: parts.collect() }
    }

    fn transfer(&mut self, transfer: Transfer<'_>, mask: Mask) -> Option<Val> {
        let offsets = &transfer.addresses.offsets;
        let size = i64::from(transfer.element.bytes());
        let one_by_one = |e: &mut Self| e.transfer_scattered(transfer, mask);
        match (offsets.shape, offsets.jumped()) {
            (Shape::Affine { stride, .. }, jumped)
                if stride % size == 0 && stride != 0 && (-1..=MAX_SPACING).contains(&(stride / size)) =>
            {
                let in_rows = |e: &mut Self| e.transfer_rows(transfer, offsets.bases(), stride / size, mask);
                let Some(jumped) = jumped else { return in_rows(self) };
                let straight = self.w.test_constant("icmp eq", jumped, 0);
                self.either((straight, Odds::Likely), in_rows, |e| e.transfer_in_loop(transfer, mask))
            }
            (Shape::Varying, _) if transfer.addresses.may_be_consecutive => {
                let (consecutive, base) = self.test_consecutive(offsets.parts[0], size, mask);
                self.either((consecutive, Odds::Unknown), |e| e.transfer_rows(transfer, &[base], 1, mask), one_by_one)
            }
            _ => one_by_one(self),
        }
    }

    /// Whether the active lanes' offsets are `size` apart, and what lane 0's would be then.
    fn test_consecutive(&mut self, offsets: Val, size: i64, mask: Mask) -> (Val, Val) {
        let w = &mut self.w;
        let steps = w.vector(offsets.ty.scalar(), (0..LANES).map(|lane| u64::from(lane) * size as u64));
        let (bases, first) = (w.op("sub", offsets, steps), mask.first(w));
        let base = w.extract(bases, first);
        let expected = w.splat(base, LANES);
        let differs = w.test("icmp ne", bases, expected);
        let differs = mask.and(w, differs);
        let any = w.any(differs);
        (w.not(any), base)
    }

    /// The warp falls into a row for each base, whose lanes are `spacing` elements apart.
    fn transfer_rows(&mut self, transfer: Transfer<'_>, bases: &[Val], spacing: i64, mask: Mask) -> Option<Val> {
        let can_mask = self.target.can_mask(transfer.element.bytes());
        let masking_is_cheap = self.target.avx512 || (can_mask && transfer.stored.is_none());
        let rows = |e: &mut Self, mask| {
            let loaded: Vec<Val> = (0..)
                .zip(bases)
                .filter_map(|(row, &base)| {
                    e.transfer_row(transfer, row, LANES / bases.len() as u32, base, spacing, mask)
                })
                .collect();
            (!loaded.is_empty()).then(|| e.w.concatenate(&loaded))
        };
        match mask {
            Mask::Some(lanes) if !masking_is_cheap => {
                let full = self.w.all(lanes);
                let partial = |e: &mut Self| if can_mask { rows(e, mask) } else { e.transfer_in_loop(transfer, mask) };
                self.either((full, Odds::Unknown), |e| rows(e, Mask::Full), partial)
            }
            _ => rows(self, mask),
        }
    }

    fn transfer_row(
        &mut self,
        transfer: Transfer<'_>,
        row: u32,
        lanes: u32,
        base: Val,
        spacing: i64,
        mask: Mask,
    ) -> Option<Val> {
        let tag = self.tag(Kind::Space(transfer.addresses.space));
        let (w, size) = (&mut self.w, transfer.element.bytes());
        let reach = spacing.unsigned_abs() as u32;
        let wide = transfer.element.times(lanes * reach);
        let element_of = |lane: u32| if spacing < 0 { lanes - 1 - lane } else { lane * reach };
        // The lane that an element of memory belongs to, or one past the last.
        let lane_of = |element: u32| (0..lanes).find(|&lane| element_of(lane) == element).unwrap_or(lanes);
        let spread_out = |w: &mut Writer, vector: Val| {
            let own = w.slice(vector, row, lanes);
            if spacing == 1 { own } else { w.shuffle(own, own.ty.constant(0), (0..wide.lanes()).map(lane_of)) }
        };

        let pointer = transfer.addresses.pointer(w, base);
        let pointer = w.displace(pointer, -i64::from(element_of(0) * size));
        let enabled = (mask != Mask::Full || reach > 1).then(|| spread_out(w, mask.vector()));
        let (align, suffix) = (Ty::I32.constant(size.into()), wide.suffix());
        if let Some(stored) = transfer.stored {
            let stored = spread_out(w, stored);
            match enabled {
                Some(enabled) => {
                    w.call_void(&format!("llvm.masked.store.{suffix}.p0"), &[stored, pointer, align, enabled], &tag)
                }
                None => w.store(stored, pointer, &tag),
            }
            return None;
        }
        let loaded = match enabled {
            Some(enabled) => {
                let name = format!("llvm.masked.load.{suffix}.p0");
                let loaded = w.call(wide, &name, &[pointer, align, enabled, wide.constant(0)], &tag);
                // LLVM 22 would otherwise move the load down to a select on the same mask, even past a store.
                w.define(wide, format_args!("freeze {loaded}"))
            }
            None => w.load(wide, pointer, &tag),
        };
        Some(if spacing == 1 { loaded } else { w.permute(loaded, (0..lanes).map(element_of)) })
    }

    /// A gather or a scatter. Without the instructions LLVM would branch for each lane of a mask.
    fn transfer_scattered(&mut self, transfer: Transfer<'_>, mask: Mask) -> Option<Val> {
        let size = transfer.element.bytes();
        if mask != Mask::Full && !(self.target.avx512 && size >= 4) {
            return self.transfer_in_loop(transfer, mask);
        }
        let tag = self.tag(Kind::Space(transfer.addresses.space));
        let w = &mut self.w;
        let offsets = transfer.addresses.offsets.vector(w);
        let pointers = transfer.addresses.pointer(w, offsets);
        let (ty, align) = (transfer.element.times(LANES), Ty::I32.constant(size.into()));
        let name = |verb: &str| format!("llvm.masked.{verb}.{}.{}", ty.suffix(), pointers.ty.suffix());
        match transfer.stored {
            Some(stored) => w.call_void(&name("scatter"), &[stored, pointers, align, mask.vector()], &tag),
            None => return Some(w.call(ty, &name("gather"), &[pointers, align, mask.vector(), ty.constant(0)], &tag)),
        }
        None
    }

    fn transfer_in_loop(&mut self, transfer: Transfer<'_>, mask: Mask) -> Option<Val> {
        let tag = self.tag(Kind::Space(transfer.addresses.space));
        let result = transfer.stored.is_none().then_some(transfer.element);
        self.for_each_lane(transfer.addresses, transfer.stored.as_slice(), result, mask, |w, pointer, stored| {
            match *stored {
                [stored] => {
                    w.store(stored, pointer, &tag);
                    None
                }
                _ => Some(w.load(transfer.element, pointer, &tag)),
            }
        })
    }

    /// Runs `body` with the pointer and the operands of each active lane in turn, and collects its
    /// results if their type is given.
    pub fn for_each_lane(
        &mut self,
        addresses: &Addresses,
        operands: &[Val],
        result: Option<Ty>,
        mask: Mask,
        body: impl FnOnce(&mut Writer, Val, &[Val]) -> Option<Val>,
    ) -> Option<Val> {
        let tag = self.tag(Kind::Scratch);
        let ([inputs @ .., output], w) = (self.scratch.map(|cell| cell.pointer), &mut self.w);
        let vectors: Vec<Val> = [addresses.offsets.vector(w)].into_iter().chain(operands.iter().copied()).collect();
        vectors.iter().zip(inputs).for_each(|(&vector, place)| w.store(vector, place, &tag));
        result.inspect(|element| w.store(element.times(LANES).constant(0), output, &tag));
        let lanes = LaneLoop::open(w, mask);
        let scalars = vectors.iter().zip(inputs).map(|(vector, array)| {
            let place = w.element_pointer(array, vector.ty.scalar(), lanes.lane);
            w.load(vector.ty.scalar(), place, &tag)
        });
        let scalars: Vec<Val> = scalars.collect();
        let pointer = addresses.pointer(w, scalars[0]);
        if let Some(value) = body(w, pointer, &scalars[1..]).filter(|_| result.is_some()) {
            let place = w.element_pointer(output, value.ty, lanes.lane);
            w.store(value, place, &tag);
        }
        lanes.close(w);
        result.map(|element| w.load(element.times(LANES), output, &tag))
    }
}
