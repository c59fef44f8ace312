//! Connects the CUDA runtime's export tables to a driver.

use alloc::sync::Arc;
use core::ffi::c_void;

use cutover_core::driver::{self, ContextHandle, Driver};
use cutover_core::export::{Failure, Identity, Local, Provider, Tables};
use cutover_core::sync::Mutex;
use cutover_embed::Host;

use crate::machine::Machine;

const NOT_INITIALIZED: Failure = Failure(3);
const INVALID_CONTEXT: Failure = Failure(201);
const NOT_SUPPORTED: Failure = Failure(801);

static TABLES: Tables = Tables::new::<Firmware>();
static DRIVER: Mutex<Option<Arc<Driver>>> = Mutex::new(None);

/// The table with some UUID, whose functions now call `driver`.
pub fn find(driver: &Arc<Driver>, uuid: u128) -> Option<*const c_void> {
    *DRIVER.lock(&Machine) = Some(driver.clone());
    TABLES.find(&uuid.to_be_bytes())
}

struct Firmware;

fn call<T>(body: impl FnOnce(&Driver) -> driver::Result<T>) -> Result<T, Failure> {
    let driver = DRIVER.lock(&Machine).clone().ok_or(NOT_INITIALIZED)?;
    body(&driver).map_err(|_| INVALID_CONTEXT)
}

fn handle(context: usize) -> ContextHandle {
    ContextHandle(context as u64)
}

impl Provider for Firmware {
    fn tables() -> &'static Tables {
        &TABLES
    }

    fn host() -> &'static dyn Host {
        &Machine
    }

    fn primary_context(device: i32) -> Result<usize, Failure> {
        call(|driver| Ok(driver.primary_context(device)?.0 as usize))
    }

    fn current_context() -> Result<usize, Failure> {
        call(|driver| Ok(driver.current_context().0 as usize))
    }

    fn context_id(context: usize) -> Result<u64, Failure> {
        call(|driver| driver.context_id(handle(context)))
    }

    /// A bare pointer would get round the guest's limits.
    unsafe fn load_module(_: *const c_void) -> Result<usize, Failure> {
        Err(NOT_SUPPORTED)
    }

    fn put_local(context: usize, local: Local) -> Result<(), Failure> {
        call(|driver| driver.put_local(handle(context), local))
    }

    fn remove_local(context: usize, key: usize) -> Result<(), Failure> {
        call(|driver| driver.remove_local(handle(context), key))
    }

    fn local(context: usize, key: usize) -> Result<Option<usize>, Failure> {
        call(|driver| driver.local(handle(context), key))
    }

    fn identity() -> Result<Identity, Failure> {
        Err(NOT_SUPPORTED)
    }
}
