//! From an access in the IR to where each lane's bytes are.

use cutover_core::ir::{Access, Space};
use cutover_llvm::text::{Element, Ty, Val, Writer};

use super::clusters::likely_stride;
use super::indexing::Scaling;
use super::lanes::Lanes;
use super::region::{Body, Region};

/// A displacement this small cannot carry a shared address past the guards around shared memory.
const MAX_SHARED_DISPLACEMENT: u32 = 1 << 16;

/// Lanes further apart than this gain little from being found in a line.
const MAX_LIKELY_STRIDE: i64 = 32;

/// Local memory is interleaved by words, so that lanes at the same offset touch one vector.
pub const LOCAL_WORD: u32 = 4;

/// `origin + offsets + displacement` in each lane.
#[derive(Clone)]
pub struct Addresses {
    pub space: Space,
    /// `None` if the offsets are whole addresses. Else they are signed.
    origin: Option<Val>,
    pub offsets: Lanes,
    /// `None` if the offsets are in bytes.
    pub scaling: Option<Scaling>,
    displacement: i64,
    /// A distance that varying offsets could well turn out to have from lane to lane.
    pub likely_stride: Option<u32>,
}

impl Addresses {
    pub fn global(offsets: Lanes, displacement: i64) -> Self {
        Self { space: Space::Global, origin: None, offsets, scaling: None, displacement, likely_stride: None }
    }

    /// What the offsets count from.
    pub fn start(&self, w: &mut Writer) -> Val {
        w.displace(self.origin.unwrap_or(Ty::PTR.constant(0)), self.displacement)
    }

    /// The same addresses, in a function that was passed their [start](Self::start) and their offsets.
    pub fn moved(&self, start: Val, offsets: Lanes) -> Self {
        Self { origin: Some(start), offsets, displacement: 0, ..*self }
    }

    /// The pointer, or vector of pointers, for some of the offsets.
    pub fn pointer(&self, w: &mut Writer, offset: Val) -> Val {
        let offset = self.scaling.map_or(offset, |scaling| scaling.bytes(w, offset));
        let pointer = match self.origin {
            Some(origin) => w.offset(origin, offset),
            None => w.cast("inttoptr", offset, offset.ty.of(Element::Pointer)),
        };
        w.displace(pointer, self.displacement)
    }
}

impl Body<'_, '_, '_> {
    /// The addresses of an access of `bytes` bytes, no more than a word if it is local. `extra` is
    /// added to them. An access outside local memory or the arguments stops the launch here.
    pub fn addresses(&mut self, access: Access, extra: u32, bytes: u32) -> Addresses {
        let offsets = self.value(access.address);
        let displacement = i64::from(access.offset) + i64::from(extra);
        let Region { function, shapes, .. } = *self.region;
        let likely_stride = match access.space {
            _ if shapes.is_loaded(access.address) => None,
            Space::Local => Some(LOCAL_WORD.into()),
            _ => likely_stride(function, shapes, access.address).or(Some(bytes.into())),
        };
        let likely_stride = likely_stride.filter(|&stride| stride <= MAX_LIKELY_STRIDE).map(|stride| stride as u32);
        if access.space == Space::Global
            && let Some((origin, offsets, scaling)) = self.indexed(access.address)
        {
            let likely_stride = likely_stride.filter(|stride| stride % scaling.factor == 0);
            let (origin, scaling) = (Some(origin), Some(scaling));
            return Addresses { space: access.space, origin, offsets, scaling, displacement, likely_stride };
        }
        let (origin, offsets, displacement) = match access.space {
            Space::Global | Space::Generic => (None, offsets, displacement),
            Space::Shared if access.offset.unsigned_abs() <= MAX_SHARED_DISPLACEMENT => {
                (Some(self.e.shared), offsets, displacement)
            }
            Space::Shared => (Some(self.e.shared), self.displaced(&offsets, displacement), 0),
            Space::Param => {
                let offsets = self.displaced(&offsets, displacement);
                self.check_bounds(&offsets, bytes, self.e.kernel.param_bytes());
                (Some(self.e.params), offsets, 0)
            }
            Space::Local => {
                let offsets = self.displaced(&offsets, displacement);
                let (highest, size) = (shapes.highest(access.address), self.e.kernel.local_bytes());
                if !u64::try_from(displacement)
                    .is_ok_and(|more| highest.saturating_add(more + u64::from(bytes)) <= size.into())
                {
                    self.check_bounds(&offsets, bytes, size);
                }
                (Some(self.gang.local), self.interleaved(&offsets), 0)
            }
        };
        Addresses { space: access.space, origin, offsets, scaling: None, displacement, likely_stride }
    }

    fn displaced(&mut self, offsets: &Lanes, displacement: i64) -> Lanes {
        let parts = offsets.parts.iter().map(|&part| self.e.w.op_constant("add", part, displacement as u64));
        Lanes { shape: offsets.shape, parts: parts.collect() }
    }

    fn check_bounds(&mut self, offsets: &Lanes, bytes: u32, size: u32) {
        let limit = u64::from((size + 1).saturating_sub(bytes));
        let w = &mut self.e.w;
        let outside = if offsets.shape.is_uniform() {
            w.test_constant("icmp uge", offsets.scalar(), limit)
        } else {
            let vector = offsets.vector(w, self.e.geometry.lanes);
            let outside = w.test_constant("icmp uge", vector, limit);
            let outside = self.mask.and(w, outside);
            w.any(outside)
        };
        self.e.fault_if(outside);
    }

    fn interleaved(&mut self, offsets: &Lanes) -> Lanes {
        let (w, lanes) = (&mut self.e.w, self.e.geometry.lanes);
        let offset = if offsets.shape.is_uniform() { offsets.scalar() } else { offsets.vector(w, lanes) };
        let within_word = w.op_constant("and", offset, (LOCAL_WORD - 1).into());
        let word = w.op("sub", offset, within_word);
        let row = w.op_constant("mul", word, lanes.into());
        let first = w.op("add", row, within_word);
        if offsets.shape.is_uniform() {
            return Lanes::line(first, lanes, LOCAL_WORD);
        }
        let columns = w.vector(Ty::I32, (0..lanes).map(|lane| (lane * LOCAL_WORD).into()));
        Lanes::varying(w.op("add", first, columns))
    }
}
