//! Stream attributes. They are some of a launch's, and each names a member of the caller's union.

use cutover_core::driver::{Error, LaunchAttribute, Result};

use super::Stream;
use crate::args::{In, Out, Union};

api! {
    fn cuStreamGetAttribute[11000] | cuStreamGetAttribute_ptsz[11000]: (
        driver, stream: Stream, attribute: u32, value: Out<Union>
    ) {
        let attributes = driver.stream_info(driver.stream(stream))?.attributes;
        // SAFETY: the caller's union has each of these members at its start.
        unsafe {
            match attribute.try_into()? {
                LaunchAttribute::AccessPolicyWindow => value.member().set(attributes.window),
                LaunchAttribute::SynchronizationPolicy => value.member().set(attributes.synchronization_policy),
                LaunchAttribute::Priority => value.member().set(attributes.priority),
                LaunchAttribute::MemSyncDomainMap => value.member().set(attributes.domain_map),
                LaunchAttribute::MemSyncDomain => value.member().set(attributes.domain),
                _ => Err(Error::InvalidValue),
            }
        }
    }

    fn cuStreamSetAttribute[11000] | cuStreamSetAttribute_ptsz[11000]: (
        driver, stream: Stream, attribute: u32, value: In<Union>
    ) {
        // SAFETY: the caller has set the member that `attribute` names.
        driver.change_stream_attributes(driver.stream(stream), |attributes| unsafe {
            match attribute.try_into()? {
                LaunchAttribute::AccessPolicyWindow => read_member(value, &mut attributes.window),
                LaunchAttribute::SynchronizationPolicy => read_member(value, &mut attributes.synchronization_policy),
                LaunchAttribute::Priority => read_member(value, &mut attributes.priority),
                LaunchAttribute::MemSyncDomainMap => read_member(value, &mut attributes.domain_map),
                LaunchAttribute::MemSyncDomain => read_member(value, &mut attributes.domain),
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
