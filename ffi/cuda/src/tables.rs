//! Connects the CUDA runtime's export tables to the process's driver.

use std::ffi::c_void;
use std::fmt::Debug;

use cutover_core::driver::{self, ContextHandle, Driver, PCI_BUS, PCI_DEVICE, PCI_DOMAIN};
use cutover_core::export::{DeviceIdentity, Failure, Identity, Local, Provider, Tables};
use cutover_core::host::Host;

use crate::api::image::{self, JitOptions};
use crate::host::Linux;
use crate::process;
use crate::status::Status;
use crate::trace::{self, Trace};

pub static TABLES: Tables = Tables::new::<Library>();

struct Library;

fn call<T>(body: impl FnOnce(&Driver) -> driver::Result<T>) -> Result<T, Failure> {
    process::guard("export_table", || body(process::driver()?)).map_err(|status| Failure(status.0))
}

/// As [`call`], for the functions that the runtime calls seldom enough to be worth tracing.
fn traced<T: Debug>(
    name: &str,
    arguments: &[(&str, &dyn Debug)],
    body: impl FnOnce(&Driver) -> driver::Result<T>,
) -> Result<T, Failure> {
    let trace = trace::is_on().then(Trace::begin);
    let outcome = call(body);
    if let Some(trace) = trace {
        trace::note("result", || outcome.as_ref().ok().filter(|_| size_of::<T>() != 0));
        let status = outcome.as_ref().map_or_else(|&Failure(code)| Status(code), |_| Status::SUCCESS);
        trace.finish(&format!("export_table::{name}"), arguments, status);
    }
    outcome
}

fn handle(context: usize) -> ContextHandle {
    ContextHandle(context as u64)
}

impl Provider for Library {
    fn tables() -> &'static Tables {
        &TABLES
    }

    fn host() -> &'static dyn Host {
        &Linux
    }

    fn primary_context(device: i32) -> Result<usize, Failure> {
        traced("primary_context", &[("device", &device)], |driver| Ok(driver.primary_context(device)?.0 as usize))
    }

    fn current_context() -> Result<usize, Failure> {
        call(|driver| Ok(driver.current_context().0 as usize))
    }

    fn context_id(context: usize) -> Result<u64, Failure> {
        call(|driver| driver.context_id(handle(context)))
    }

    unsafe fn load_module(image: *const c_void) -> Result<usize, Failure> {
        traced("load_module", &[("image", &image)], |driver| {
            // SAFETY: the caller passes null or a whole image.
            let load = |limit| driver.load_module(&unsafe { image::at(image, driver) }?, limit);
            Ok(JitOptions::default().load(load)?.0 as usize)
        })
    }

    fn put_local(context: usize, local: Local) -> Result<(), Failure> {
        let key = local.key();
        traced("put_local", &[("context", &context), ("key", &key)], |driver| driver.put_local(handle(context), local))
    }

    fn remove_local(context: usize, key: usize) -> Result<(), Failure> {
        traced("remove_local", &[("context", &context), ("key", &key)], |driver| {
            driver.remove_local(handle(context), key)
        })
    }

    fn local(context: usize, key: usize) -> Result<Option<usize>, Failure> {
        call(|driver| driver.local(handle(context), key))
    }

    fn identity() -> Result<Identity, Failure> {
        traced("handshake", &[], |driver| {
            let identify = |device| {
                Ok(DeviceIdentity {
                    uuid: driver.device_uuid(device)?,
                    pci_domain: driver.device_attribute(device, PCI_DOMAIN)?,
                    pci_bus: driver.device_attribute(device, PCI_BUS)?,
                    pci_device: driver.device_attribute(device, PCI_DEVICE)?,
                })
            };
            let devices = (0..driver.device_count()).map(identify).collect::<driver::Result<_>>()?;
            Ok(Identity { driver_version: driver.config().driver_version, devices })
        })
    }
}
