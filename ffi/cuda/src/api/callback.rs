//! Host functions and callbacks.

use std::ffi::c_void;
use std::sync::Arc;

use cutover_core::driver::{Error, HostCall, HostFunction, Result};

use super::Stream;
use crate::args::reserved;
use crate::process;
use crate::status::Status;

/// The last `CUhostTaskSyncMode`. The modes are hints about how a thread idles.
const SPIN_WAIT: u32 = 1;

/// A `CUhostFn`.
pub(super) type HostFn = Option<extern "C-unwind" fn(UserData)>;

/// A `CUstreamCallback`.
type StreamCallback = Option<extern "C-unwind" fn(Stream, Status, UserData)>;

/// A pointer that is only handed back to its owner's function.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct UserData(*mut c_void);

// SAFETY: it is never dereferenced here, and the API says that callbacks run on other threads.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

api! {
    fn cuLaunchHostFunc[10000] | cuLaunchHostFunc_ptsz[10000]: (driver, stream: Stream, function: HostFn, data: UserData) {
        driver.launch_host_function(driver.stream(stream), host_function(function, data)?)
    }

    fn cuLaunchHostFunc_v2[13010] | cuLaunchHostFunc_v2_ptsz[13010]: (
        driver, stream: Stream, function: HostFn, data: UserData, mode: u32
    ) {
        if mode > SPIN_WAIT {
            return Err(Error::InvalidValue);
        }
        driver.launch_host_function(driver.stream(stream), host_function(function, data)?)
    }

    fn cuStreamAddCallback[5000] | cuStreamAddCallback_ptsz[7000]: (
        driver, stream: Stream, callback: StreamCallback, data: UserData, bits: u32
    ) {
        reserved(bits)?;
        let callback = callback.ok_or(Error::InvalidValue)?;
        driver.add_callback(driver.stream(stream), move |outcome| {
            let status = outcome.err().as_ref().map_or(Status::SUCCESS, Status::of);
            process::call_back(|| callback(stream, status, data));
        })
    }
}

/// `CUDA_HOST_NODE_PARAMS`: a caller's function with its argument.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct HostParams {
    pub function: HostFn,
    pub data: UserData,
}

impl HostCall for HostParams {
    fn call(&self) {
        self.function.inspect(|function| process::call_back(|| function(self.data)));
    }
}

/// A function that is not null, as the driver takes it.
pub(super) fn host_function(function: HostFn, data: UserData) -> Result<HostFunction> {
    function.ok_or(Error::InvalidValue)?;
    Ok(Arc::new(HostParams { function, data }))
}
