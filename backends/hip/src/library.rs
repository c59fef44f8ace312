//! The process's HIP runtime, and whether its GPUs have failed.
//!
//! A GPU's memory fault reaches the process through HSA, the layer under HIP, which aborts unless a handler claims
//! it. We claim it. The kernel driver has by then stopped all of the process's queues for good, and HIP 6 would wait
//! for them for ever. So we make no more calls after a fault, and never let a program's thread wait inside HIP.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Once, OnceLock};
use std::{env, ptr};

use cutover_core::backend::{BackendError, VendorError};
use cutover_gpu::Result;
use libloading::os::unix::{Library, RTLD_LAZY};

use crate::api::{Api, Status};
use crate::{OpenError, rocm};

/// Calls a function of the table unless the GPUs have failed, and turns its status into a result.
macro_rules! call {
    ($hip:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $hip.check(stringify!($function), |api| (api.$function)($($argument),*))
    };
}
pub(crate) use call;

pub(crate) struct Hip {
    pub(crate) api: Api,
    /// Every GPU reaches the host memory that any has allocated.
    pub(crate) remote_allocations: Arc<AtomicUsize>,
    failure: OnceLock<VendorError>,
}

impl Hip {
    pub(crate) fn new(api: Api) -> &'static Self {
        Box::leak(Box::new(Self { api, remote_allocations: Arc::default(), failure: OnceLock::new() }))
    }

    /// The installed one, once it has started and found a device.
    pub(crate) fn get() -> std::result::Result<&'static Self, OpenError> {
        static HIP: OnceLock<std::result::Result<&Hip, OpenError>> = OnceLock::new();
        HIP.get_or_init(|| with_all_devices_visible(Self::start)).clone()
    }

    fn start() -> std::result::Result<&'static Self, OpenError> {
        let library = rocm::HIP.open()?;
        // SAFETY: only the symbol's address is taken here.
        let find = |name: &str| unsafe { library.get::<*const c_void>(name.as_bytes()) }.ok().map(|symbol| *symbol);
        // SAFETY: the library is HIP, and stays open.
        let hip = Self::new(unsafe { Api::bind(find) }.map_err(OpenError::Incomplete)?);
        // SAFETY: it takes only flags.
        match unsafe { (hip.api.hipInit)(0) } {
            Status::NO_DEVICE => return Err(OpenError::no_device()),
            status => hip.check("hipInit", |_| status)?,
        }
        hip.claim_faults();
        Ok(hip)
    }

    /// Fails if the GPUs have.
    pub(crate) fn ensure_sound(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(BackendError::Vendor(failure.clone())))
    }

    /// What [`call`] is made of.
    pub(crate) fn check(&self, function: &str, call: impl FnOnce(&Api) -> Status) -> Result<()> {
        self.ensure_sound()?;
        match call(&self.api) {
            Status::SUCCESS => Ok(()),
            Status::OUT_OF_MEMORY => Err(BackendError::OutOfMemory),
            status => {
                // SAFETY: HIP has a static name for any number.
                let name = unsafe { CStr::from_ptr((self.api.hipGetErrorName)(status)) }.to_string_lossy();
                let error = VendorError { code: status.cuda_code(), message: format!("{function} gave {name}") };
                // From HIP 6.4 on, a fault that HSA reports to the queue alone arrives in this way.
                if status == Status::ILLEGAL_ADDRESS {
                    self.failure.get_or_init(|| error.clone());
                }
                self.ensure_sound().and(Err(BackendError::Vendor(error)))
            }
        }
    }

    /// Registers with the HSA runtime that HIP has loaded, if it runs on one.
    fn claim_faults(&'static self) {
        type Handler = extern "C" fn(&SystemEvent, &Hip) -> c_int;
        type Register = unsafe extern "C" fn(Handler, *const Hip) -> c_int;
        // SAFETY: the function has this type in `hsa_ext_amd.h`, and `self` lives for ever.
        unsafe {
            if let Some(hsa) = loaded_hsa()
                && let Ok(register) = hsa.get::<Register>(b"hsa_amd_register_system_event_handler")
            {
                register(claim, ptr::from_ref(self));
            }
        }
    }
}

fn loaded_hsa() -> Option<Library> {
    // SAFETY: nothing is loaded.
    unsafe { Library::open(Some("libhsa-runtime64.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}

/// Takes a share of HSA, so that HIP does not shut it down at exit. After a cooperative launch, ROCm 6.3 now and then
/// frees something twice there, and aborts.
pub(crate) fn keep_hsa_alive() {
    static KEPT: Once = Once::new();
    // SAFETY: the function has this type in `hsa.h`, and after its first call it only counts.
    KEPT.call_once(|| unsafe {
        if let Some(hsa) = loaded_hsa()
            && let Ok(start) = hsa.get::<unsafe extern "C" fn() -> c_int>(b"hsa_init")
        {
            start();
        }
    });
}

/// The start of `hsa_amd_event_t`.
#[repr(C)]
pub(crate) struct SystemEvent {
    kind: u32,
    agent: u64,
    /// Only a memory fault has this.
    address: MaybeUninit<u64>,
}

impl SystemEvent {
    const MEMORY_FAULT: u32 = 0;
    const HARDWARE_EXCEPTION: u32 = 1;

    #[cfg(test)]
    pub(crate) fn memory_fault(address: u64) -> Self {
        Self { kind: Self::MEMORY_FAULT, agent: 0, address: MaybeUninit::new(address) }
    }
}

/// Runs on a thread of HSA's.
pub(crate) extern "C" fn claim(event: &SystemEvent, hip: &Hip) -> c_int {
    const HSA_SUCCESS: c_int = 0;
    const HSA_ERROR: c_int = 0x1000;
    let (status, what) = match event.kind {
        SystemEvent::MEMORY_FAULT => {
            // SAFETY: the event is a memory fault.
            let address = unsafe { event.address.assume_init() };
            (Status::ILLEGAL_ADDRESS, format!("a kernel used the illegal address {address:#x}"))
        }
        SystemEvent::HARDWARE_EXCEPTION => (Status::LAUNCH_FAILURE, "the GPU has been reset".into()),
        _ => return HSA_ERROR,
    };
    let message = format!("{what}, and ROCm runs no more work for this process");
    hip.failure.get_or_init(|| VendorError { code: status.cuda_code(), message });
    HSA_SUCCESS
}

/// HIP too obeys `CUDA_VISIBLE_DEVICES`, which it reads as it starts. The driver would then choose again among the
/// chosen, by other numbers and UUIDs.
fn with_all_devices_visible<T>(start: impl FnOnce() -> T) -> T {
    const NAME: &str = "CUDA_VISIBLE_DEVICES";
    /// HIP reads the list up to the first number that is no device.
    const MOST_DEVICES: u32 = 256;
    let Some(chosen) = env::var_os(NAME) else { return start() };
    let all = (0..MOST_DEVICES).map(|ordinal| ordinal.to_string()).collect::<Vec<_>>().join(",");
    // SAFETY: to change a variable that exists, glibc replaces one pointer and frees nothing, so a thread that is
    // reading the environment sees one value or the other.
    let set = |value| unsafe { env::set_var(NAME, value) };
    set(all.into());
    let started = start();
    set(chosen);
    started
}
