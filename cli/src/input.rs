//! Files that may be far larger than the parts that are read.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};
use cutover_core::symbols::Printable;
use memmap2::Mmap;

/// A file's bytes.
pub fn map(path: &Path) -> Result<Mmap> {
    // Before it is opened, which for a pipe would wait for a writer.
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    // SAFETY: only another process could change the bytes, and like any linker we assume that none does meanwhile.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

/// What messages call a file.
pub fn name(path: &Path) -> String {
    Printable(path.display()).to_string()
}
