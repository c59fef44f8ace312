//! Managed memory, and hints about it.

use std::iter;

use cutover_core::driver::{Advice, Attachment, Error, LibraryHandle, RangeInfo, Result};

use super::batch::runs;
use super::location::{MemLocation, NO_DEVICE};
use super::module::offer_variable;
use super::{Device, Stream};
use crate::args::{Out, Text, array, reserved};

api! {
    fn cuMemAllocManaged[6000]: (driver, address: Out<u64>, bytes: u64, bits: u32) {
        address.fill(|| driver.allocate_managed(bytes, attachment(bits)?))
    }

    fn cuLibraryGetManaged[12000]: (driver, address: Out<u64>, bytes: Out<u64>, library: LibraryHandle, name: Text) {
        offer_variable(address, bytes, || driver.managed_variable(library, name.name()?))
    }

    fn cuStreamAttachMemAsync[6000] | cuStreamAttachMemAsync_ptsz[7000]: (
        driver, stream: Stream, address: u64, bytes: u64, bits: u32
    ) {
        driver.attach(address, bytes, attachment(bits)?, driver.stream(stream))
    }

    fn cuMemAdvise[8000]: (driver, address: u64, bytes: u64, code: u32, device: Device) {
        driver.advise(address, bytes, advice(code, MemLocation::of_device(device))?)
    }

    fn cuMemAdvise_v2[12020]: (driver, address: u64, bytes: u64, code: u32, location: MemLocation) {
        driver.advise(address, bytes, advice(code, location)?)
    }

    fn cuMemPrefetchAsync[8000] | cuMemPrefetchAsync_ptsz[8000]: (
        driver, address: u64, bytes: u64, device: Device, stream: Stream
    ) {
        driver.prefetch(&[(address, bytes, MemLocation::of_device(device).any()?)], driver.stream(stream))
    }

    fn cuMemPrefetchAsync_v2[12020] | cuMemPrefetchAsync_v2_ptsz[12020]: (
        driver, address: u64, bytes: u64, location: MemLocation, bits: u32, stream: Stream
    ) {
        reserved(bits)?;
        driver.prefetch(&[(address, bytes, location.any()?)], driver.stream(stream))
    }

    // A discard allows the contents to be lost, and they never are.
    fn cuMemPrefetchBatchAsync[13000] | cuMemPrefetchBatchAsync_ptsz[13000]
        | cuMemDiscardAndPrefetchBatchAsync[13000] | cuMemDiscardAndPrefetchBatchAsync_ptsz[13000]: (
        driver, addresses: *const u64, sizes: *const u64, count: usize,
        locations: *const MemLocation, firsts: *const usize, location_count: usize, bits: u64, stream: Stream
    ) {
        reserved(bits)?;
        // SAFETY: the caller's arrays have the lengths that it gives.
        let (ranges, locations) = unsafe {
            let locations = runs(array(locations, location_count)?, array(firsts, location_count)?, count)?;
            (ranges(array(addresses, count)?, array(sizes, count)?)?, locations)
        };
        let prefetches = ranges.into_iter().zip(locations).map(|((start, bytes), to)| Ok((start, bytes, to.any()?)));
        driver.prefetch(&prefetches.collect::<Result<Vec<_>>>()?, driver.batch_stream(stream)?)
    }

    fn cuMemDiscardBatchAsync[13000] | cuMemDiscardBatchAsync_ptsz[13000]: (
        driver, addresses: *const u64, sizes: *const u64, count: usize, bits: u64, stream: Stream
    ) {
        reserved(bits)?;
        // SAFETY: both of the caller's arrays have `count` items.
        let ranges = unsafe { ranges(array(addresses, count)?, array(sizes, count)?) }?;
        driver.discard(&ranges, driver.batch_stream(stream)?)
    }

    fn cuMemRangeGetAttribute[8000]: (driver, value: *mut i32, size: usize, attribute: u32, address: u64, bytes: u64) {
        // SAFETY: the caller has `size` bytes of room.
        unsafe { answer(&driver.range_info(address, bytes)?, &[attribute], &[value], &[size]) }
    }

    fn cuMemRangeGetAttributes[8000]: (
        driver, values: *const *mut i32, sizes: *const usize, attributes: *const u32, count: usize,
        address: u64, bytes: u64
    ) {
        let info = driver.range_info(address, bytes)?;
        // SAFETY: the caller's arrays have `count` items, and each value has the room that its size says.
        unsafe { answer(&info, array(attributes, count)?, array(values, count)?, array(sizes, count)?) }
    }
}

// `CUmemAttach_flags`.
const GLOBAL: u32 = 1;
const HOST: u32 = 2;
const SINGLE: u32 = 4;

fn attachment(bits: u32) -> Result<Attachment> {
    match bits {
        GLOBAL => Ok(Attachment::Global),
        HOST => Ok(Attachment::Host),
        SINGLE => Ok(Attachment::Single),
        _ => Err(Error::InvalidValue),
    }
}

// `CUmem_advise`.
const SET_READ_MOSTLY: u32 = 1;
const UNSET_READ_MOSTLY: u32 = 2;
const SET_PREFERRED_LOCATION: u32 = 3;
const UNSET_PREFERRED_LOCATION: u32 = 4;
const SET_ACCESSED_BY: u32 = 5;
const UNSET_ACCESSED_BY: u32 = 6;

/// Reads a `CUmem_advise`. Only some have a location.
fn advice(code: u32, location: MemLocation) -> Result<Advice> {
    match code {
        SET_READ_MOSTLY | UNSET_READ_MOSTLY => Ok(Advice::ReadMostly(code == SET_READ_MOSTLY)),
        SET_PREFERRED_LOCATION => Ok(Advice::Prefer(Some(location.any()?))),
        UNSET_PREFERRED_LOCATION => Ok(Advice::Prefer(None)),
        SET_ACCESSED_BY | UNSET_ACCESSED_BY => Ok(Advice::AccessedBy(location.any()?, code == SET_ACCESSED_BY)),
        _ => Err(Error::InvalidValue),
    }
}

/// The ranges of a batch, of which there must be some.
fn ranges(addresses: &[u64], sizes: &[u64]) -> Result<Vec<(u64, u64)>> {
    if addresses.is_empty() {
        return Err(Error::InvalidValue);
    }
    Ok(addresses.iter().copied().zip(sizes.iter().copied()).collect())
}

// `CUmem_range_attribute`.
const READ_MOSTLY: u32 = 1;
const PREFERRED_LOCATION: u32 = 2;
const ACCESSED_BY: u32 = 3;
const LAST_PREFETCH_LOCATION: u32 = 4;
const PREFERRED_LOCATION_TYPE: u32 = 5;
const PREFERRED_LOCATION_ID: u32 = 6;
const LAST_PREFETCH_LOCATION_TYPE: u32 = 7;
const LAST_PREFETCH_LOCATION_ID: u32 = 8;

/// An attribute's value, if it suits `size` bytes. Only a list of devices has any number of items.
fn range_attribute(info: &RangeInfo, attribute: u32, size: usize) -> Result<Vec<i32>> {
    let (preferred, prefetched) = (MemLocation::from(info.preferred), MemLocation::from(info.last_prefetch));
    Ok(vec![match attribute {
        ACCESSED_BY if size > 0 && size.is_multiple_of(size_of::<i32>()) => {
            return Ok(info.accessed_by.iter().map(|&by| MemLocation::from(Some(by)).device()).collect());
        }
        _ if size != size_of::<i32>() => return Err(Error::InvalidValue),
        READ_MOSTLY => info.read_mostly.into(),
        PREFERRED_LOCATION => preferred.device(),
        PREFERRED_LOCATION_TYPE => preferred.kind.cast_signed(),
        PREFERRED_LOCATION_ID => preferred.id,
        LAST_PREFETCH_LOCATION => prefetched.device(),
        LAST_PREFETCH_LOCATION_TYPE => prefetched.kind.cast_signed(),
        LAST_PREFETCH_LOCATION_ID => prefetched.id,
        _ => return Err(Error::InvalidValue),
    }])
}

/// Writes all the attributes, or none.
///
/// # Safety
/// Each of `values` is null, or writable for its item of `sizes`.
unsafe fn answer(info: &RangeInfo, attributes: &[u32], values: &[*mut i32], sizes: &[usize]) -> Result<()> {
    if values.is_empty() || values.iter().any(|value| value.is_null()) {
        return Err(Error::InvalidValue);
    }
    let answers = attributes.iter().zip(sizes).map(|(&attribute, &size)| range_attribute(info, attribute, size));
    for ((items, value), size) in answers.collect::<Result<Vec<_>>>()?.into_iter().zip(values).zip(sizes) {
        for (index, item) in (0..size / size_of::<i32>()).zip(items.into_iter().chain(iter::repeat(NO_DEVICE))) {
            // SAFETY: the item lies within `size` bytes of `value`.
            unsafe { value.add(index).write_unaligned(item) };
        }
    }
    Ok(())
}
