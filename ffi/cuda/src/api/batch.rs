//! Copies that come in batches, or with attributes.

use std::iter;

use cutover_core::driver::{
    ArrayHandle, BatchError, BatchedCopy, Driver, Error, Extent, Place, Result, SourceOrder, StreamHandle,
};

use super::location::MemLocation;
use super::transfer::CallerMemory;
use super::{Call, Stream};
use crate::args::{In, Out, array, reserved};

/// `CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE`: a hint, and the only flag.
const PREFER_OVERLAP: u32 = 1;

// `CUmemcpy3DOperandType`.
const POINTER: u32 = 1;
const ARRAY: u32 = 2;

// `CUmemcpySrcAccessOrder`.
const STREAM: u32 = 1;
const DURING_API_CALL: u32 = 2;
const ANY: u32 = 3;

api! {
    fn cuMemcpyBatchAsync[12080] | cuMemcpyBatchAsync_ptsz[12080]: (
        driver, to: *const u64, from: *const u64, sizes: *const u64, count: usize,
        attributes: *const CopyAttributes, firsts: *const usize, attribute_count: usize,
        failed: Out<usize>, stream: Stream
    ) {
        // SAFETY: the caller's arrays have the lengths that it gives.
        blame(failed, unsafe { driver.linear_batch([to, from, sizes], count, (attributes, firsts, attribute_count), stream) })
    }

    fn cuMemcpyBatchAsync_v2[13000] | cuMemcpyBatchAsync_v2_ptsz[13000]: (
        driver, to: *const u64, from: *const u64, sizes: *const u64, count: usize,
        attributes: *const CopyAttributes, firsts: *const usize, attribute_count: usize, stream: Stream
    ) {
        // SAFETY: the caller's arrays have the lengths that it gives.
        unblamed(unsafe { driver.linear_batch([to, from, sizes], count, (attributes, firsts, attribute_count), stream) })
    }

    fn cuMemcpy3DBatchAsync[12080] | cuMemcpy3DBatchAsync_ptsz[12080]: (
        driver, count: usize, copies: *const BatchOperation, failed: Out<usize>, bits: u64, stream: Stream
    ) {
        // SAFETY: the caller's array has `count` items.
        blame(failed, unsafe { driver.batch_3d(copies, count, bits, stream) })
    }

    fn cuMemcpy3DBatchAsync_v2[13000] | cuMemcpy3DBatchAsync_v2_ptsz[13000]: (
        driver, count: usize, copies: *const BatchOperation, bits: u64, stream: Stream
    ) {
        // SAFETY: the caller's array has `count` items.
        unblamed(unsafe { driver.batch_3d(copies, count, bits, stream) })
    }

    fn cuMemcpyWithAttributesAsync[13020] | cuMemcpyWithAttributesAsync_ptsz[13020]: (
        driver, to: u64, from: u64, bytes: u64, attributes: In<CopyAttributes>, stream: Stream
    ) {
        let copy = attributes.get()?.apply([to, from, bytes]);
        unblamed(driver.copy_batch(&mut iter::once(copy), driver.stream(stream), &CallerMemory))
    }

    fn cuMemcpy3DWithAttributesAsync[13020] | cuMemcpy3DWithAttributesAsync_ptsz[13020]: (
        driver, copy: In<BatchOperation>, bits: u64, stream: Stream
    ) {
        reserved(bits)?;
        unblamed(driver.copy_batch(&mut iter::once(copy.get()?.resolve(&driver)), driver.stream(stream), &CallerMemory))
    }
}

/// Tells a caller which copy failed, or that none did.
fn blame(failed: Out<usize>, outcome: Result<(), BatchError>) -> Result<()> {
    failed.offer(outcome.as_ref().err().and_then(|failure| failure.index).unwrap_or(usize::MAX));
    unblamed(outcome)
}

fn unblamed(outcome: Result<(), BatchError>) -> Result<()> {
    outcome.map_err(|failure| failure.error)
}

/// One value for each of a batch's `count` items. Each applies from its index in `firsts` up to the next.
pub(super) fn runs<'a, T>(values: &'a [T], firsts: &'a [usize], count: usize) -> Result<impl Iterator<Item = &'a T>> {
    let lengths = firsts.iter().zip(firsts.iter().skip(1).copied().chain([count]));
    let lengths = lengths.map(|(&first, end)| end.saturating_sub(first));
    if firsts.first() != Some(&0) || lengths.clone().any(|length| length == 0) {
        return Err(Error::InvalidValue);
    }
    Ok(values.iter().zip(lengths).flat_map(|(value, length)| iter::repeat_n(value, length)))
}

impl Call {
    /// The stream of a batch, which may not be the legacy default one.
    pub(super) fn batch_stream(&self, stream: Stream) -> Result<StreamHandle> {
        Some(self.stream(stream)).filter(|&stream| stream != StreamHandle::LEGACY).ok_or(Error::InvalidValue)
    }

    /// # Safety
    /// Each array is null, or has as many items as the count that follows it.
    unsafe fn linear_batch(
        &self,
        [to, from, sizes]: [*const u64; 3],
        count: usize,
        (attributes, firsts, attribute_count): (*const CopyAttributes, *const usize, usize),
        stream: Stream,
    ) -> Result<(), BatchError> {
        // SAFETY: the caller vouches for the arrays.
        let (to, from, sizes, attributes) = unsafe {
            let attributes = runs(array(attributes, attribute_count)?, array(firsts, attribute_count)?, count)?;
            (array(to, count)?, array(from, count)?, array(sizes, count)?, attributes)
        };
        let mut copies = attributes.enumerate().map(|(index, each)| each.apply([to[index], from[index], sizes[index]]));
        self.copy_batch(&mut copies, self.batch_stream(stream)?, &CallerMemory)
    }

    /// # Safety
    /// `copies` is null, or has `count` items.
    unsafe fn batch_3d(
        &self,
        copies: *const BatchOperation,
        count: usize,
        bits: u64,
        stream: Stream,
    ) -> Result<(), BatchError> {
        if count == 0 || bits != 0 {
            return Err(Error::InvalidValue.into());
        }
        // SAFETY: the caller vouches for the array.
        let mut copies = unsafe { array(copies, count) }?.iter().map(|copy| copy.resolve(self));
        self.copy_batch(&mut copies, self.batch_stream(stream)?, &CallerMemory)
    }
}

/// Reads a `CUmemcpySrcAccessOrder`, and checks the flags that come with it.
fn source_order(order: u32, bits: u32) -> Result<SourceOrder> {
    reserved(bits & !PREFER_OVERLAP)?;
    match order {
        STREAM => Ok(SourceOrder::Stream),
        DURING_API_CALL => Ok(SourceOrder::DuringCall),
        ANY => Ok(SourceOrder::Any),
        _ => Err(Error::InvalidValue),
    }
}

/// `CUmemcpyAttributes`.
#[derive(Debug)]
#[repr(C)]
struct CopyAttributes {
    order: u32,
    location_hints: [MemLocation; 2],
    bits: u32,
}

impl CopyAttributes {
    fn apply(&self, [to, from, bytes]: [u64; 3]) -> Result<BatchedCopy> {
        let order = source_order(self.order, self.bits)?;
        Ok(BatchedCopy { to: Place::anywhere(to), from: Place::anywhere(from), extent: Extent::linear(bytes), order })
    }
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[derive(Debug)]
#[repr(C)]
struct BatchOperation {
    from: Operand,
    to: Operand,
    /// In elements: an array's texels if there is one, and else bytes.
    size: [u64; 3],
    order: u32,
    bits: u32,
}

impl BatchOperation {
    fn resolve(&self, driver: &Driver) -> Result<BatchedCopy> {
        let element = match (self.to.texel_bytes(driver)?, self.from.texel_bytes(driver)?) {
            (Some(to), Some(from)) if to != from => return Err(Error::InvalidValue),
            (to, from) => to.or(from).unwrap_or(1),
        };
        let [width, height, depth] = self.size;
        let extent = Extent { width: in_bytes(width, element)?, height, depth };
        let (to, from) = (self.to.place(driver, extent, element)?, self.from.place(driver, extent, element)?);
        Ok(BatchedCopy { to, from, extent, order: source_order(self.order, self.bits)? })
    }
}

/// `CUmemcpy3DOperand`.
#[derive(Debug)]
#[repr(C)]
struct Operand {
    kind: u32,
    /// An address, the length of a row, the height of a slice and a hint; or an array and an origin.
    words: [u64; 4],
}

impl Operand {
    fn texel_bytes(&self, driver: &Driver) -> Result<Option<u64>> {
        (self.kind == ARRAY).then(|| driver.texel_bytes(ArrayHandle(self.words[0]))).transpose()
    }

    fn place(&self, driver: &Driver, extent: Extent, element: u64) -> Result<Place> {
        // A length of 0 stands for that of the copy itself.
        let at_least = |length, least| match length {
            0 => Ok(least),
            _ if length >= least => Ok(length),
            _ => Err(Error::InvalidValue),
        };
        match (self.kind, self.words) {
            (POINTER, [address, row, slice_rows, _]) => Ok(Place {
                pitch: at_least(in_bytes(row, element)?, extent.width)?,
                slice_rows: at_least(slice_rows, extent.height)?,
                ..Place::anywhere(address)
            }),
            (ARRAY, [array, x, y, z]) => driver.array_place(ArrayHandle(array), [in_bytes(x, element)?, y, z], extent),
            _ => Err(Error::InvalidValue),
        }
    }
}

fn in_bytes(count: u64, element: u64) -> Result<u64> {
    count.checked_mul(element).ok_or(Error::InvalidValue)
}
