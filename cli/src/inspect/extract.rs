//! `--extract`. Nothing that a file says goes into a path.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::input;

/// How much of the input's name starts each output's, which must stay within 255 bytes.
const PREFIX_BYTES: usize = 200;

/// Where the PTX goes.
pub struct Folder {
    path: PathBuf,
    prefix: String,
    files: usize,
}

impl Folder {
    pub fn new(path: &Path, input: &Path) -> Self {
        let name = input.file_name().unwrap_or_default().to_string_lossy();
        Self { path: path.into(), prefix: name[..name.floor_char_boundary(PREFIX_BYTES)].into(), files: 0 }
    }

    /// Writes `FILE.1.2.ptx` for the numbers 1 and 2.
    pub fn write(&mut self, numbers: &[usize], ptx: &[u8]) -> Result<()> {
        let numbers: String = numbers.iter().map(|number| format!(".{number}")).collect();
        let path = self.path.join(format!("{}{numbers}.ptx", self.prefix));
        self.files += 1;
        let written = fs::create_dir_all(&self.path).and_then(|()| replace(&path, ptx));
        written.with_context(|| format!("cannot write {}", input::name(&path)))
    }

    pub fn is_unused(&self) -> bool {
        self.files == 0
    }
}

/// A link of that name is replaced too, and so never followed out of the folder.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => File::create_new(path)?.write_all(content),
    }
}
