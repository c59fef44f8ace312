//! The environment variables that shape the driver.

use std::env;
use std::sync::LazyLock;

use cutover_core::driver::{Config, Error, PhysicalDevice, Result};

use crate::host::Linux;

const MAX_DEVICES: usize = 64;

/// A variable's value. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

/// The driver's configuration, which is needed before `cuInit`. A bad setting is logged.
pub fn config() -> Result<&'static Config> {
    static CONFIG: LazyLock<Option<Config>> = LazyLock::new(|| read().map_err(|cause| Linux.log_once(cause)).ok());
    CONFIG.as_ref().ok_or(Error::NoDevice)
}

/// How many devices the machine has, if the user says.
pub fn device_count() -> Result<Option<usize>, String> {
    let Some(value) = variable("CUTOVER_DEVICES") else { return Ok(None) };
    let count = value.trim().parse().ok().filter(|count| (1..=MAX_DEVICES).contains(count));
    count.map(Some).ok_or_else(|| format!("CUTOVER_DEVICES is {value:?}, but must be a number from 1 to {MAX_DEVICES}"))
}

/// The devices that `CUDA_VISIBLE_DEVICES` leaves. Here an empty value is not the same as none.
pub fn visible(all: Vec<PhysicalDevice>) -> Result<Vec<PhysicalDevice>> {
    let Some(list) = env::var_os("CUDA_VISIBLE_DEVICES") else { return Ok(all) };
    PhysicalDevice::visible(&all, &list.to_string_lossy()).inspect_err(|error| {
        if *error == Error::InvalidDevice {
            Linux.log_once(format_args!("CUDA_VISIBLE_DEVICES is {list:?}, which names a device twice"));
        }
    })
}

fn read() -> Result<Config, String> {
    let default = Config::default();
    Ok(Config {
        compute_capability: parsed("CUTOVER_COMPUTE_CAPABILITY", "8.6", compute_capability)?
            .unwrap_or(default.compute_capability),
        driver_version: parsed("CUTOVER_DRIVER_VERSION", "13050, for CUDA 13.5", driver_version)?
            .unwrap_or(default.driver_version),
        ..default
    })
}

fn parsed(name: &str, example: &str, parse: fn(&str) -> Option<u32>) -> Result<Option<u32>, String> {
    let complaint = |value| format!("{name} is {value:?}, but must be a version such as {example}");
    variable(name).map(|value| parse(value.trim()).ok_or_else(|| complaint(value))).transpose()
}

fn compute_capability(text: &str) -> Option<u32> {
    let (major, minor) = text.split_once('.')?;
    let (major, minor) = (major.parse().ok()?, minor.parse().ok()?);
    matches!((major, minor), (1..100u32, 0..10u32)).then(|| major * 10 + minor)
}

fn driver_version(text: &str) -> Option<u32> {
    text.parse().ok().filter(|version| (1000..100_000).contains(version))
}
