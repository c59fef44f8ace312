//! `devices/`.

use alloc::format;
use core::sync::atomic::Ordering::Relaxed;

use crate::driver::Driver;
use crate::driver::device::Device;
use crate::driver::physical::uuid_text;
use crate::vfs::{Error, Integer, Memunits, Node};

pub fn all(driver: &Driver) -> Node<'_> {
    Node::directory(move || driver.devices.iter().map(move |each| (each.index as u64, device(driver, each))))
}

fn device<'a>(driver: &'a Driver, device: &'a Device) -> Node<'a> {
    let (properties, capability) = (&device.properties, driver.config.compute_capability);
    let node = Node::directory(move || {
        [
            ("name", Node::value(&*properties.name)),
            ("uuid", Node::value(uuid_text(device.uuid))),
            ("pci_bus", Node::value(Integer::hex(device.pci_bus as u8))),
            ("compute_capability", Node::value(format!("{}.{}", capability / 10, capability % 10))),
            ("processors", Node::value(properties.processors)),
            ("memory", memory(device)),
        ]
    });
    if properties.times_kernels { node } else { node.with("time_kernels", timing(device)) }
}

fn memory(device: &Device) -> Node<'_> {
    let set_limit = |text: &str| text.parse().map(|Memunits(bytes)| device.memory_limit.store(bytes, Relaxed));
    Node::directory(move || {
        [
            ("total", Node::value(Memunits(device.properties.memory_bytes))),
            ("used", Node::value(Memunits(device.allocated_bytes.load(Relaxed)))),
            ("limit", Node::setting(|| Memunits(device.memory_limit.load(Relaxed)), set_limit)),
        ]
    })
}

fn timing(device: &Device) -> Node<'_> {
    let switch = |text: &str| {
        if !matches!(text, "0" | "1") {
            return Err(Error::Invalid("the value must be 0 or 1".into()));
        }
        device.times_launches.store(text == "1", Relaxed);
        Ok(())
    };
    Node::setting(|| device.times_launches.load(Relaxed), switch)
}
