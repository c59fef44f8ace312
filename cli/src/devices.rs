//! `cutover devices`: each backend's devices, or why it has none.

use std::io::{self, Write};

use anyhow::Result;

const GIB: f64 = (1u64 << 30) as f64;

pub fn list() -> Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{:<17}{:<30}{:>10}{:>12}", "BACKEND", "DEVICE", "PROCESSORS", "MEMORY")?;
    for (backend, device) in cuda::survey_backends() {
        match device {
            Ok(device) => {
                let gib = device.memory_bytes as f64 / GIB;
                writeln!(out, "{backend:<17}{:<29} {:>10}{gib:>8.1} GiB", device.name, device.processors)?;
            }
            Err(why) => writeln!(out, "{backend:<17}missing: {why}")?,
        }
    }
    Ok(())
}
