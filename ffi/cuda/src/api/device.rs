//! Devices.

use cutover_core::driver::{Driver, Error, PCI_BUS, PCI_DEVICE, PCI_DOMAIN, Result};

use super::Device;
use crate::args::{Out, Text, write_text};

/// The one `CUexecAffinityType`.
const SM_COUNT: u32 = 0;

/// `CUdevprop`, whose members are the first attributes, in their order.
#[derive(Debug, Default)]
#[repr(C)]
struct OldProperties {
    attributes: [i32; 14],
}

api! {
    fn cuDeviceGetCount[2000]: (driver, count: Out<i32>) {
        count.set(driver.device_count())
    }

    fn cuDeviceGet[2000]: (driver, device: Out<Device>, ordinal: i32) {
        device.fill(|| driver.device_properties(ordinal).map(|_| ordinal))
    }

    fn cuDeviceGetName[2000]: (driver, buffer: *mut u8, capacity: i32, device: Device) {
        let name = &driver.device_properties(device)?.name;
        // SAFETY: the caller's buffer has that capacity.
        unsafe { write_text(buffer, length(capacity)?, name) }.map(drop)
    }

    fn cuDeviceGetUuid[9020] | cuDeviceGetUuid_v2[11040]: (driver, uuid: Out<[u8; 16]>, device: Device) {
        uuid.fill(|| driver.device_uuid(device))
    }

    fn cuDeviceGetPCIBusId[4010]: (driver, buffer: *mut u8, capacity: i32, device: Device) {
        let id = pci_bus_id(&driver, device)?;
        // SAFETY: the caller's buffer has that capacity.
        unsafe { write_text(buffer, length(capacity)?, &id) }.map(drop)
    }

    fn cuDeviceGetByPCIBusId[4010]: (driver, device: Out<Device>, id: Text) {
        device.fill(|| driver.device_at(&String::from_utf8_lossy(id.bytes()?)))
    }

    fn cuDeviceTotalMem_v2[3020]: (driver, bytes: Out<u64>, device: Device) {
        bytes.set(driver.device_properties(device)?.memory_bytes)
    }

    fn cuDeviceGetAttribute[2000]: (driver, value: Out<i32>, attribute: u32, device: Device) {
        value.fill(|| driver.device_attribute(device, attribute))
    }

    fn cuDeviceComputeCapability[2000]: (driver, major: Out<u32>, minor: Out<u32>, device: Device) {
        driver.device_properties(device)?;
        minor.require()?;
        major.set(driver.config().compute_capability / 10)?;
        minor.set(driver.config().compute_capability % 10)
    }

    fn cuDeviceGetProperties[2000]: (driver, properties: Out<OldProperties>, device: Device) {
        let mut values = OldProperties::default();
        for (attribute, value) in (1..).zip(&mut values.attributes) {
            *value = driver.device_attribute(device, attribute)?;
        }
        properties.set(values)
    }

    fn cuDeviceGetExecAffinitySupport[11040]: (driver, supported: Out<i32>, kind: u32, device: Device) {
        driver.device_properties(device)?;
        if kind == SM_COUNT { supported.set(0) } else { Err(Error::InvalidValue) }
    }
}

fn length(capacity: i32) -> Result<usize> {
    capacity.try_into().map_err(|_| Error::InvalidValue)
}

fn pci_bus_id(driver: &Driver, device: Device) -> Result<String> {
    let part = |attribute| driver.device_attribute(device, attribute);
    Ok(format!("{:04X}:{:02X}:{:02X}.0", part(PCI_DOMAIN)?, part(PCI_BUS)?, part(PCI_DEVICE)?))
}
