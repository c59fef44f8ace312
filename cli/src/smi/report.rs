//! The reports that are meant for people. Scripts pick values out of them by their labels.

use std::fmt::Display;
use std::io::{self, Write};

use clap::ValueEnum;
use nvidia_ml::Gpu;

const CUTOVER_VERSION: &str = env!("CARGO_PKG_VERSION");

/// A part of the report of `-q`.
#[derive(Clone, Copy, ValueEnum)]
pub enum Section {
    Memory,
}

/// With no option.
pub fn summary(out: &mut impl Write, gpus: &[Gpu]) -> io::Result<()> {
    let (driver, cuda) = (gpus[0].driver_version(), cuda_version(&gpus[0]));
    writeln!(out, "| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {cuda} |")?;
    writeln!(out, "These devices are Cutover {CUTOVER_VERSION}'s, and no NVIDIA GPU is in use.\n")?;
    writeln!(out, "GPU  {:<24}{:<20}Memory-Usage", "Name", "Bus-Id")?;
    for gpu in gpus {
        let (used, total) = (gpu.memory().map(|memory| memory.used), Some(gpu.memory_bytes));
        let [used, total] = [used, total].map(|bytes| size(bytes, "MiB"));
        writeln!(out, "{:>3}  {:<24}{:<20}{used} / {total}", gpu.index, gpu.name(), gpu.bus_id())?;
    }
    Ok(())
}

/// `--version`.
pub fn versions(out: &mut impl Write, gpu: &Gpu) -> io::Result<()> {
    for label in ["NVIDIA-SMI version", "NVML version", "DRIVER version"] {
        line(out, label, gpu.driver_version())?;
    }
    line(out, "CUDA Version", cuda_version(gpu))?;
    line(out, "Cutover version", CUTOVER_VERSION)
}

/// `-q`, for `gpus`, which are some of `count`.
pub fn details(out: &mut impl Write, gpus: &[Gpu], count: u32, only: Option<Section>) -> io::Result<()> {
    line(out, "Driver Version", gpus[0].driver_version())?;
    line(out, "CUDA Version", cuda_version(&gpus[0]))?;
    line(out, "Attached GPUs", count)?;
    for gpu in gpus {
        writeln!(out, "\nGPU {}", gpu.bus_id())?;
        if only.is_none() {
            line(out, "    Product Name", gpu.name())?;
            line(out, "    GPU UUID", gpu.uuid())?;
        }
        let (used, free) = gpu.memory().map(|memory| (memory.used, memory.free)).unzip();
        writeln!(out, "    FB Memory Usage")?;
        for (label, bytes) in [("Total", Some(gpu.memory_bytes)), ("Used", used), ("Free", free)] {
            line(out, &format!("        {label}"), size(bytes, " MiB"))?;
        }
    }
    Ok(())
}

fn line(out: &mut impl Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "{label:<20}: {value}")
}

fn size(bytes: Option<u64>, unit: &str) -> String {
    bytes.map_or("N/A".into(), |bytes| format!("{}{unit}", bytes >> 20))
}

fn cuda_version(gpu: &Gpu) -> String {
    format!("{}.{}", gpu.cuda_version / 1000, gpu.cuda_version % 1000 / 10)
}
