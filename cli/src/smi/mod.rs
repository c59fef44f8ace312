//! `nvidia-smi`, for scripts that look for a GPU. The launcher puts this command on `PATH` under that name.

mod query;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use cutover_core::driver::PhysicalDevice;
use nvidia_ml::{Gpu, padded};
use zerocopy::IntoBytes;

use self::query::{Field, Format};

// The statuses of NVIDIA's program. Like ours, it gives 2 for bad usage.
const NOT_FOUND: u8 = 6;
const DRIVER_NOT_LOADED: u8 = 9;

/// Lists Cutover's devices, in the forms of NVIDIA's program
#[derive(Parser)]
#[command(name = nvidia_ml::SMI, version)]
pub struct Smi {
    /// Print each device's name and UUID
    #[arg(short = 'L', long, conflicts_with = "query_gpu")]
    list_gpus: bool,
    /// Print these fields of each device
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', value_parser = Field::named)]
    query_gpu: Vec<Field>,
    /// How to print the fields
    #[arg(long, value_delimiter = ',', requires = "query_gpu")]
    format: Vec<Format>,
    /// Only these devices, by index, UUID or PCI bus id
    #[arg(short, long, value_delimiter = ',')]
    id: Vec<String>,
    #[arg(long = nvidia_ml::RECORDS_FLAG, hide = true)]
    records: bool,
}

impl Smi {
    pub fn run(self) -> Result<ExitCode> {
        let mut gpus = match survey() {
            Ok(gpus) => gpus,
            Err(cause) => {
                eprintln!("nvidia-smi: Cutover's driver cannot start: {cause}");
                return Ok(DRIVER_NOT_LOADED.into());
            }
        };
        if let Some(id) = self.id.iter().find(|id| !gpus.iter().any(|gpu| is_named(gpu, id))) {
            eprintln!("nvidia-smi: no device is named {id:?}");
            return Ok(NOT_FOUND.into());
        }
        let count = gpus.len() as u32;
        gpus.retain(|gpu| self.id.is_empty() || self.id.iter().any(|id| is_named(gpu, id)));

        let mut out = io::stdout().lock();
        if self.records {
            out.write_all(gpus.as_bytes())?;
        } else if self.list_gpus {
            for gpu in &gpus {
                writeln!(out, "GPU {}: {} (UUID: {})", gpu.index, gpu.name(), gpu.uuid())?;
            }
        } else if self.query_gpu.is_empty() {
            summarise(&mut out, &gpus)?;
        } else {
            query::write_csv(&mut out, &gpus, count, &self.query_gpu, &self.format)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn survey() -> Result<Vec<Gpu>, String> {
    let config = cuda::config().map_err(|_| "a setting is wrong")?;
    let describe = |device: &PhysicalDevice| Gpu {
        name: padded(&device.properties.name),
        uuid: padded(&device.uuid_text()),
        memory_bytes: device.properties.memory_bytes,
        index: device.number.into(),
        pci: [0, device.pci_bus(), 0],
        compute_capability: config.compute_capability,
        cuda_version: config.driver_version,
    };
    Ok(cuda::open_devices()?.iter().map(describe).collect())
}

fn is_named(gpu: &Gpu, id: &str) -> bool {
    let id = id.trim();
    id.parse() == Ok(gpu.index) || id.eq_ignore_ascii_case(&gpu.uuid()) || gpu.has_bus_id(id)
}

/// Scripts pick the versions out of the first line by their labels.
fn summarise(out: &mut impl Write, gpus: &[Gpu]) -> io::Result<()> {
    let (driver, cuda) = (gpus[0].driver_version(), gpus[0].cuda_version);
    let (major, minor, cutover) = (cuda / 1000, cuda % 1000 / 10, env!("CARGO_PKG_VERSION"));
    writeln!(out, "| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {major}.{minor} |")?;
    writeln!(out, "These devices are Cutover {cutover}'s, and no NVIDIA GPU is in use.\n")?;
    writeln!(out, "GPU  {:<24}{:<20}Memory-Usage", "Name", "Bus-Id")?;
    for gpu in gpus {
        let used = gpu.memory().map_or("N/A".into(), |memory| format!("{}MiB", memory.used >> 20));
        writeln!(
            out,
            "{:>3}  {:<24}{:<20}{used} / {}MiB",
            gpu.index,
            gpu.name(),
            gpu.bus_id(),
            gpu.memory_bytes >> 20
        )?;
    }
    Ok(())
}
