//! `nvidia-smi`, for scripts that look for a GPU. The launcher puts this command on `PATH` under that name.

mod query;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use cutover_core::driver::PhysicalDevice;
use nvidia_ml::{Gpu, padded};
use zerocopy::IntoBytes;

use self::query::{Field, Format};
use self::report::Section;

// The statuses of NVIDIA's program. Like ours, it gives 2 for bad usage.
const NOT_FOUND: u8 = 6;
const DRIVER_NOT_LOADED: u8 = 9;

/// Lists Cutover's devices, in the forms of NVIDIA's program
#[derive(Parser)]
#[command(name = nvidia_ml::SMI)]
pub struct Smi {
    /// Print each device's name and UUID
    #[arg(short = 'L', long, group = "report")]
    list_gpus: bool,
    /// Print the versions, and each device's name, UUID and memory
    #[arg(short, long, group = "report")]
    query: bool,
    /// Only this part of --query
    #[arg(short, long, requires = "query", ignore_case = true)]
    display: Option<Section>,
    /// Print these fields of each device
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', value_parser = Field::named, group = "report")]
    query_gpu: Vec<Field>,
    /// List the fields of --query-gpu
    #[arg(long, group = "report")]
    help_query_gpu: bool,
    /// How to print the fields: csv, with noheader or nounits if wanted
    #[arg(long, value_delimiter = ',', value_parser = Format::named, requires = "query_gpu")]
    format: Vec<Format>,
    /// Only these devices, by index, UUID or PCI bus id
    #[arg(short, long, value_delimiter = ',')]
    id: Vec<String>,
    /// Print the versions
    #[arg(long, group = "report")]
    version: bool,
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
        } else if self.version {
            report::versions(&mut out, &gpus[0])?;
        } else if self.query {
            report::details(&mut out, &gpus, count, self.display)?;
        } else if self.help_query_gpu {
            query::list_fields(&mut out)?;
        } else if self.query_gpu.is_empty() {
            report::summary(&mut out, &gpus)?;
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
