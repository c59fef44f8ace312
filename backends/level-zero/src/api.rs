//! The Level Zero loader, its results and its handles.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::OnceLock;

use cutover_core::backend::{BackendError, VendorError};
use level_zero_sys::*;

use crate::Absence;

pub type Result<T, E = BackendError> = std::result::Result<T, E>;

/// `CUDA_ERROR_LAUNCH_FAILED`, which stands for any exception on a device.
const LAUNCH_FAILED: u32 = 719;
const UNKNOWN: u32 = 999;

/// The loader, which is opened once and never closed.
pub fn loader() -> Result<&'static Loader, Absence> {
    static LOADER: OnceLock<Result<Loader, Absence>> = OnceLock::new();
    LOADER.get_or_init(|| open("libze_loader.so.1")).as_ref().map_err(Absence::clone)
}

fn open(name: &str) -> Result<Loader, Absence> {
    // SAFETY: a library of that name has these signatures, and may be loaded at any time.
    unsafe { Loader::new(name) }.map_err(|cause| Absence::NoLoader(cause.to_string()))
}

/// Calls a function of the loader's, and gives its result a meaning.
macro_rules! call {
    ($loader:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::api::check(stringify!($function), $loader.$function($($argument),*))
    };
}
pub(crate) use call;

pub fn check(function: &str, result: ze_result_t) -> Result<()> {
    let (code, hint) = match result {
        ZE_RESULT_SUCCESS => return Ok(()),
        ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY | ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY => {
            return Err(BackendError::OutOfMemory);
        }
        // Level Zero does not tell one cause from another.
        ZE_RESULT_ERROR_DEVICE_LOST | ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET => {
            (LAUNCH_FAILED, ": a kernel may have used an illegal address, or run for longer than Linux's driver allows")
        }
        _ => (UNKNOWN, ""),
    };
    let message = format!("{function} failed with {}{hint}", name(result));
    Err(BackendError::Vendor(VendorError { code, message }))
}

fn name(result: ze_result_t) -> String {
    macro_rules! one_of {
        ($($name:ident),*) => {
            match result {
                $($name => stringify!($name).into(),)*
                _ => format!("the result {result:#x}"),
            }
        };
    }
    one_of!(
        ZE_RESULT_ERROR_DEVICE_LOST,
        ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET,
        ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE,
        ZE_RESULT_ERROR_INVALID_ARGUMENT,
        ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION,
        ZE_RESULT_ERROR_INVALID_KERNEL_NAME,
        ZE_RESULT_ERROR_INVALID_NATIVE_BINARY,
        ZE_RESULT_ERROR_MODULE_BUILD_FAILURE,
        ZE_RESULT_ERROR_UNINITIALIZED,
        ZE_RESULT_ERROR_UNKNOWN,
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE
    )
}

/// A structure of some type and `stype`, with zeros in the fields that are not given.
macro_rules! structure {
    ($type:ident, $stype:ident $(, $field:ident $(: $value:expr)?)* $(,)?) => {
        $type { stype: $stype, $($field $(: $value)?,)* ..Default::default() }
    };
}
pub(crate) use structure;

/// Asks first for a count, and then for so many items, which start as `blank`.
pub fn list<T: Clone>(blank: T, get: impl Fn(&mut u32, *mut T) -> Result<()>) -> Result<Vec<T>> {
    let mut count = 0;
    get(&mut count, ptr::null_mut())?;
    let mut items = vec![blank; count as usize];
    get(&mut count, items.as_mut_ptr())?;
    items.truncate(count as usize);
    Ok(items)
}

/// The text before the first zero.
pub fn text(characters: &[c_char]) -> String {
    let bytes: Vec<_> = characters.iter().map(|character| character.to_ne_bytes()[0]).collect();
    CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()
}

/// An object of the driver's, or an address in a device.
pub struct Handle<T>(pub *mut T);

// SAFETY: it is never dereferenced, and Level Zero ties no object to a thread. Those that take one
// thread at a time are kept under a lock.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

/// An object that is destroyed when this is dropped.
pub struct Owned<T> {
    handle: Handle<T>,
    destroy: unsafe extern "C" fn(*mut T) -> ze_result_t,
}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `create` must give a new object for `destroy` if it succeeds. By the time that this is dropped,
    /// no command and no other object may use it.
    pub unsafe fn new(
        destroy: unsafe extern "C" fn(*mut T) -> ze_result_t,
        create: impl FnOnce(&mut *mut T) -> Result<()>,
    ) -> Result<Self> {
        let mut handle = ptr::null_mut();
        create(&mut handle)?;
        Ok(Self { handle: Handle(handle), destroy })
    }

    pub fn get(&self) -> *mut T {
        self.handle.0
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`. It fails only on a lost device, where nothing can be done.
        unsafe { (self.destroy)(self.get()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loader_that_is_missing_or_lacks_a_function_is_named() {
        for (name, cause) in [("/no/such/libze_loader.so.1", "No such file"), ("libc.so.6", "undefined symbol: ze")] {
            let message = open(name).err().unwrap().to_string();
            assert!(message.contains(cause) && message.contains("install libze1"), "{message}");
        }
    }

    #[test]
    fn a_result_with_no_name_is_given_by_its_number() {
        let message = check("zeInit", 0x7800_1234).unwrap_err().to_string();
        assert_eq!(message, "zeInit failed with the result 0x78001234");
    }
}
