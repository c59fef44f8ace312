//! A limit over a whole file, since those of the driver hold for one image each.

use anyhow::{Context, Result};

const LEAST_BYTES: u64 = 256 << 20;
const BYTES_PER_STORED_BYTE: u64 = 100;

/// How much more may come out of a file: unpacked images, the PTX in cubins, and demangled names.
pub struct Allowance {
    bytes_left: u64,
}

impl Allowance {
    pub fn of(file: &[u8]) -> Self {
        Self { bytes_left: (file.len() as u64).saturating_mul(BYTES_PER_STORED_BYTE).saturating_add(LEAST_BYTES) }
    }

    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).with_context(|| {
            format!(
                "it unpacks to more than the limit, which is {} MiB plus {BYTES_PER_STORED_BYTE} times its size",
                LEAST_BYTES >> 20
            )
        })?;
        Ok(())
    }

    /// Pays ahead for unpacking, which takes time even if it fails. A claim over the image's own `limit` is never tried.
    pub fn reserve(&mut self, claimed_bytes: Option<u64>, limit: usize) -> Result<()> {
        self.spend(claimed_bytes.filter(|&bytes| bytes <= limit as u64).unwrap_or(0))
    }
}
