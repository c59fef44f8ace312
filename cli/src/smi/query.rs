//! `--query-gpu`.

use std::io::{self, Write};

use clap::ValueEnum;
use nvidia_ml::Gpu;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Csv,
    Noheader,
    Nounits,
}

impl Format {
    pub fn named(name: &str) -> Result<Self, String> {
        Self::from_str(name.trim(), false)
    }
}

/// A device, and how many there are, give the value. `None` is a reading that it does not have.
type Read = fn(&Gpu, u32) -> Option<String>;

#[derive(Clone, Copy)]
pub struct Field {
    /// The first is for the header.
    names: &'static [&'static str],
    unit: Option<&'static str>,
    read: Read,
}

const fn known(names: &'static [&'static str], unit: Option<&'static str>, read: Read) -> Field {
    Field { names, unit, read }
}

const fn absent(names: &'static [&'static str], unit: Option<&'static str>) -> Field {
    Field { names, unit, read: |_, _| None }
}

const MIB: Option<&str> = Some("MiB");

const FIELDS: &[Field] = &[
    known(&["index"], None, |gpu, _| Some(gpu.index.to_string())),
    known(&["count"], None, |_, count| Some(count.to_string())),
    known(&["name", "gpu_name"], None, |gpu, _| Some(gpu.name())),
    known(&["uuid", "gpu_uuid"], None, |gpu, _| Some(gpu.uuid())),
    known(&["driver_version"], None, |gpu, _| Some(gpu.driver_version().into())),
    known(&["compute_cap"], None, |gpu, _| {
        Some(format!("{}.{}", gpu.compute_capability / 10, gpu.compute_capability % 10))
    }),
    known(&["compute_mode"], None, |_, _| Some("Default".into())),
    known(&["pci.bus_id", "gpu_bus_id"], None, |gpu, _| Some(gpu.bus_id())),
    known(&["pci.domain"], None, |gpu, _| Some(format!("{:#06X}", gpu.pci[0]))),
    known(&["pci.bus"], None, |gpu, _| Some(format!("{:#04X}", gpu.pci[1]))),
    known(&["pci.device"], None, |gpu, _| Some(format!("{:#04X}", gpu.pci[2]))),
    known(&["memory.total"], MIB, |gpu, _| Some((gpu.memory_bytes >> 20).to_string())),
    known(&["memory.free"], MIB, |gpu, _| Some((gpu.memory()?.free >> 20).to_string())),
    known(&["memory.used"], MIB, |gpu, _| Some((gpu.memory()?.used >> 20).to_string())),
    absent(&["memory.reserved"], MIB),
    absent(&["utilization.gpu"], Some("%")),
    absent(&["utilization.memory"], Some("%")),
    absent(&["fan.speed"], Some("%")),
    absent(&["power.draw"], Some("W")),
    absent(&["power.limit"], Some("W")),
    absent(&["clocks.current.graphics", "clocks.gr"], Some("MHz")),
    absent(&["clocks.current.sm", "clocks.sm"], Some("MHz")),
    absent(&["clocks.current.memory", "clocks.mem"], Some("MHz")),
    absent(&["clocks.max.graphics", "clocks.max.gr"], Some("MHz")),
    absent(&["clocks.max.sm"], Some("MHz")),
    absent(&["clocks.max.memory", "clocks.max.mem"], Some("MHz")),
    absent(&["temperature.gpu"], None),
    absent(&["temperature.memory"], None),
    absent(&["pstate"], None),
    absent(&["serial", "gpu_serial"], None),
    absent(&["vbios_version"], None),
    absent(&["pci.device_id"], None),
    absent(&["persistence_mode"], None),
    absent(&["display_active"], None),
    absent(&["display_mode"], None),
    absent(&["ecc.mode.current"], None),
    absent(&["mig.mode.current"], None),
    absent(&["pcie.link.gen.current"], None),
    absent(&["pcie.link.gen.max"], None),
    absent(&["pcie.link.width.current"], None),
    absent(&["pcie.link.width.max"], None),
    absent(&["timestamp"], None),
];

impl Field {
    pub fn named(name: &str) -> Result<Self, String> {
        FIELDS.iter().find(|field| field.names.contains(&name.trim())).copied().ok_or_else(|| {
            format!("the fields are {}", FIELDS.iter().map(|field| field.names[0]).collect::<Vec<_>>().join(", "))
        })
    }

    fn heading(&self) -> String {
        self.unit.map_or(self.names[0].into(), |unit| format!("{} [{unit}]", self.names[0]))
    }
}

/// Each field's names, in quotes.
pub fn list_fields(out: &mut impl Write) -> io::Result<()> {
    FIELDS.iter().try_for_each(|field| writeln!(out, "\"{}\"", field.names.join("\" or \"")))
}

/// One line for each of `gpus`, which are some of `count`.
pub fn write_csv(
    out: &mut impl Write,
    gpus: &[Gpu],
    count: u32,
    fields: &[Field],
    format: &[Format],
) -> io::Result<()> {
    if !format.contains(&Format::Noheader) {
        writeln!(out, "{}", fields.iter().map(Field::heading).collect::<Vec<_>>().join(", "))?;
    }
    for gpu in gpus {
        let cell = |field: &Field| match ((field.read)(gpu, count), field.unit) {
            (None, _) => "[N/A]".into(),
            (Some(value), Some(unit)) if !format.contains(&Format::Nounits) => format!("{value} {unit}"),
            (Some(value), _) => value,
        };
        writeln!(out, "{}", fields.iter().map(cell).collect::<Vec<_>>().join(", "))?;
    }
    Ok(())
}
