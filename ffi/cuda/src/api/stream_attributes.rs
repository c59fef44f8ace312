//! Stream attributes.

use cutover_core::driver::{Error, Result};

use super::Stream;
use crate::args::{In, Out, Union};

// `CUstreamAttrID`. Each names the member of `CUstreamAttrValue` that the caller's pointer leads to.
const ACCESS_POLICY_WINDOW: u32 = 1;
const SYNCHRONIZATION_POLICY: u32 = 3;
const PRIORITY: u32 = 8;
const MEM_SYNC_DOMAIN_MAP: u32 = 9;
const MEM_SYNC_DOMAIN: u32 = 10;

api! {
    fn cuStreamGetAttribute[11000] | cuStreamGetAttribute_ptsz[11000]: (
        driver, stream: Stream, attribute: u32, value: Out<Union>
    ) {
        let attributes = driver.stream_info(driver.stream(stream))?.attributes;
        // SAFETY: the caller's union has each of these members at its start.
        unsafe {
            match attribute {
                ACCESS_POLICY_WINDOW => value.member().set(attributes.window),
                SYNCHRONIZATION_POLICY => value.member().set(attributes.synchronization_policy),
                PRIORITY => value.member().set(attributes.priority),
                MEM_SYNC_DOMAIN_MAP => value.member().set(attributes.domain_map),
                MEM_SYNC_DOMAIN => value.member().set(attributes.domain),
                _ => Err(Error::InvalidValue),
            }
        }
    }

    fn cuStreamSetAttribute[11000] | cuStreamSetAttribute_ptsz[11000]: (
        driver, stream: Stream, attribute: u32, value: In<Union>
    ) {
        // SAFETY: the caller has set the member that `attribute` names.
        driver.change_stream_attributes(driver.stream(stream), |attributes| unsafe {
            match attribute {
                ACCESS_POLICY_WINDOW => read_member(value, &mut attributes.window),
                SYNCHRONIZATION_POLICY => read_member(value, &mut attributes.synchronization_policy),
                PRIORITY => read_member(value, &mut attributes.priority),
                MEM_SYNC_DOMAIN_MAP => read_member(value, &mut attributes.domain_map),
                MEM_SYNC_DOMAIN => read_member(value, &mut attributes.domain),
                _ => Err(Error::InvalidValue),
            }
        })
    }

    fn cuStreamCopyAttributes[11000] | cuStreamCopyAttributes_ptsz[11000]: (driver, to: Stream, from: Stream) {
        driver.copy_stream_attributes(driver.stream(to), driver.stream(from))
    }
}

/// # Safety
/// The union's value is a `T`.
unsafe fn read_member<T: Copy>(union: In<Union>, into: &mut T) -> Result<()> {
    // SAFETY: the caller's promise.
    *into = *unsafe { union.member() }.get()?;
    Ok(())
}
