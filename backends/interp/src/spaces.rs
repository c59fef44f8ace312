//! Loads, stores and atomics of a whole warp, each checked for alignment and bounds.

use alloc::boxed::Box;

use cutover_core::backend::{self, FaultKind};
use cutover_core::ir::scheduler::set_bits;
use cutover_core::ir::{Access, Space, Type, WARP_LANES};
use zerocopy::FromZeros;

use crate::memory::View;
use crate::registers::Row;

/// Allocates working memory, whose size a kernel or a launch chooses.
pub fn zeroed<T: FromZeros>(count: u64) -> Result<Box<[T]>, FaultKind> {
    let zeroed = usize::try_from(count).ok().and_then(|count| <[T]>::new_box_zeroed_with_elems(count).ok());
    zeroed.ok_or_else(out_of_memory)
}

pub fn out_of_memory() -> FaultKind {
    FaultKind::Backend("there is no working memory for its block".into())
}

/// The memory that one warp can reach.
pub struct Spaces<'s, 'm> {
    pub global: &'s mut View<'m>,
    pub shared: &'s mut [u8],
    /// Each lane's part, one after another.
    pub local: &'s mut [u8],
    pub params: &'s mut [u8],
}

/// Where the running lanes access a value of one type.
pub struct Places<'r> {
    pub access: &'r Access,
    pub addresses: &'r Row,
    pub lanes: u32,
    pub ty: Type,
}

impl Spaces<'_, '_> {
    /// Gives each lane's value.
    pub fn load(&mut self, places: &Places) -> Result<Row, FaultKind> {
        self.access(places, None::<fn(usize, u64) -> u64>)
    }

    /// Replaces each lane's value with `change(lane, old)`, lowest lane first, and gives the old ones.
    pub fn update(&mut self, places: &Places, change: impl Fn(usize, u64) -> u64) -> Result<Row, FaultKind> {
        self.access(places, Some(change))
    }

    #[inline(always)]
    fn access(&mut self, places: &Places, change: Option<impl Fn(usize, u64) -> u64>) -> Result<Row, FaultKind> {
        let ty = places.ty;
        // A lane reaches `length` bytes, from `lane * stride` on.
        let (bytes, length, stride) = match places.access.space {
            Space::Shared => whole(self.shared),
            Space::Param => whole(self.params),
            Space::Local => {
                let length = self.local.len() / WARP_LANES;
                (&mut *self.local, length, length)
            }
            Space::Global | Space::Generic => {
                let needed = if change.is_some() { backend::Access::ReadWrite } else { backend::Access::Read };
                return places.each(|lane, address| {
                    let allocation = self.global.find(address, ty.bytes().into(), needed)?;
                    Some(match &change {
                        None => allocation.load(address, ty),
                        Some(change) => allocation.update(address, ty, |old| change(lane, old)),
                    })
                });
            }
        };
        places.each(|lane, address| {
            let bytes = bytes[lane * stride..][..length].get_mut(address as usize..)?;
            let change = change.as_ref().map(|change| |old| change(lane, old));
            match ty {
                Type::B64 => access_bytes::<8>(bytes, change),
                Type::B32 => access_bytes::<4>(bytes, change),
                Type::B16 => access_bytes::<2>(bytes, change),
                _ => access_bytes::<1>(bytes, change),
            }
        })
    }
}

fn whole(bytes: &mut [u8]) -> (&mut [u8], usize, usize) {
    let length = bytes.len();
    (bytes, length, 0)
}

impl Places<'_> {
    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        self.addresses[lane].wrapping_add_signed(self.access.offset.into()) & self.access.space.address_type().mask()
    }

    /// Calls `access(lane, address)`, which gives `None` out of bounds, with aligned addresses.
    #[inline(always)]
    fn each(&self, mut access: impl FnMut(usize, u64) -> Option<u64>) -> Result<Row, FaultKind> {
        let low_bits = u64::from(self.ty.bytes() - 1);
        let mut values = [0; WARP_LANES];
        for lane in set_bits(self.lanes) {
            let address = self.address(lane);
            if address & low_bits != 0 {
                return Err(FaultKind::MisalignedAddress);
            }
            let Some(value) = access(lane, address) else { return Err(FaultKind::IllegalAddress) };
            values[lane] = value;
        }
        Ok(values)
    }
}

#[inline(always)]
fn access_bytes<const N: usize>(bytes: &mut [u8], change: Option<impl Fn(u64) -> u64>) -> Option<u64> {
    let bytes = bytes.first_chunk_mut::<N>()?;
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(bytes);
    let old = u64::from_le_bytes(wide);
    if let Some(change) = change {
        bytes.copy_from_slice(&change(old).to_le_bytes()[..N]);
    }
    Some(old)
}
