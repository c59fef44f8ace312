//! `cutover inspect`: the GPU code in a file, and what the driver would make of it.

mod allowance;
mod compiled;
mod extract;
mod find;
mod nvidia;
mod print;
mod report;
mod trial;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use cutover_core::driver::Config;
use cutover_core::image::bundle::Bundle;
use cutover_core::image::{ImageError, Kind};
use cutover_core::symbols::{Printable, demangle};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::allowance::Allowance;
use self::extract::Folder;
use self::find::Container;
use self::report::{Module, Report};
use crate::input;

/// Less device code than this is inspected before a bar could be seen.
const LARGE_BYTES: u64 = 256 << 10;

#[derive(Args)]
pub struct Inspect {
    /// Print JSON, with the kernels of every image
    #[arg(long)]
    json: bool,
    /// Also write all the PTX in FILE to this folder
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// A program, library, object file, fatbin, cubin, PTX, offload bundle, AMDGPU code object, zebin or SPIR-V
    file: PathBuf,
}

/// What the readers of all formats share.
struct Survey<'a> {
    config: Config,
    allowance: Allowance,
    folder: Option<&'a mut Folder>,
    /// It counts the bytes of the modules.
    progress: ProgressBar,
}

impl Inspect {
    pub fn run(&self) -> Result<()> {
        self.inspect().with_context(|| input::name(&self.file))
    }

    fn inspect(&self) -> Result<()> {
        let mut folder = self.extract.as_ref().map(|folder| Folder::new(folder, &self.file));
        let report = Report { file: self.file.to_string_lossy().into(), modules: self.survey(folder.as_mut())? };
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json { print::json(&mut out, &report) } else { print::text(&mut out, &report) }?;
        out.flush()?;

        let mut images = report.modules.iter().flat_map(|module| &module.images);
        if let Some(error) = images.find_map(|image| image.error.as_ref()) {
            bail!("{}", Printable(error));
        }
        ensure!(!folder.is_some_and(|folder| folder.is_unused()), "it holds no PTX to extract");
        Ok(())
    }

    fn survey(&self, folder: Option<&mut Folder>) -> Result<Vec<Module>> {
        let file = input::map(&self.file)?;
        let containers = find::containers(&file)?;
        let progress = progress_bar(containers.iter().map(|container| container.bytes.len() as u64).sum())?;
        let mut survey = Survey { config: Config::default(), allowance: Allowance::of(&file), folder, progress };
        let modules = containers.iter().zip(1..).map(|(container, number)| survey.module(container, number));
        let mut modules = modules.collect::<Result<Vec<_>>>()?;
        survey.link(&containers, &mut modules);
        Ok(modules)
    }
}

impl Survey<'_> {
    fn module(&mut self, container: &Container<'_>, number: usize) -> Result<Module> {
        let &Container { member, offset, bytes, relocatable, ref damage } = container;
        let member = member.map(|name| String::from_utf8_lossy(name).into());
        let mut module = Module { member, offset, bytes: bytes.len(), relocatable, ..Module::default() };
        if let Some(error) = damage {
            module.kind = "other";
            module.refuse_as_damaged(error);
        } else if Kind::of(bytes).is_compiled() {
            self.allowance.reserve(Bundle::unpacked_len(bytes), self.config.image_limits.image_bytes)?;
            if let Err(error) = self.read_compiled(bytes, &mut module) {
                module.refuse_as_damaged(&error.shifted(offset));
            }
            self.progress.inc(bytes.len() as u64);
        } else {
            self.read_nvidia(bytes, &mut module, number)?;
        }
        for kernel in module.images.iter_mut().flat_map(|image| &mut image.kernels) {
            kernel.demangled = demangle(&kernel.name).into();
            self.allowance.spend(kernel.demangled.len() as u64)?;
        }
        Ok(module)
    }
}

/// It is drawn on standard error, and only if that is a terminal.
fn progress_bar(bytes: u64) -> Result<ProgressBar> {
    let bar = if bytes < LARGE_BYTES { ProgressBar::hidden() } else { ProgressBar::new(bytes) };
    let style = ProgressStyle::with_template("Inspecting {wide_bar} {percent:>3}%")?;
    Ok(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Where some of a file's bytes lie in it.
fn offset_in(file: &[u8], part: &[u8]) -> Option<usize> {
    part.as_ptr().addr().checked_sub(file.as_ptr().addr()).filter(|offset| offset + part.len() <= file.len())
}

/// The message for a fault in an image, which lies at `start` in the file or else has been unpacked.
fn locate(error: ImageError, start: Option<usize>) -> String {
    match start {
        Some(start) => error.shifted(start).to_string(),
        None => format!("once it is unpacked, {error}"),
    }
}
