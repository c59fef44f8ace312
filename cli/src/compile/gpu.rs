//! Files for a GPU, which the driver can load: the kernels' code, and their [`Interface`].

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use cutover_core::backend;
use cutover_core::image::Limits;
use cutover_core::image::precompiled::Object;
use cutover_core::ir::{Kernel, Native, Options, simt};
use cutover_core::ptx::{Entry, Frame, Interface, Program};

use super::each_kernel;

#[cfg(feature = "hip")]
pub fn amdgpu(program: &Program, entries: &[&Entry], source: &Path, chip: &cutover_hip::Chip) -> Result<Vec<u8>> {
    let (kernels, interface) = rewrite(program, entries, chip.native(), chip.hardware())?;
    checked(cutover_hip::compile(chip, &kernels, &source.to_string_lossy(), Some(&interface))?)
}

#[cfg(feature = "level-zero")]
pub fn spirv(program: &Program, entries: &[&Entry], source: &Path) -> Result<Vec<u8>> {
    use cutover_level_zero::spirv;
    let (kernels, interface) = rewrite(program, entries, &[], spirv::HARDWARE)?;
    let words = spirv::write(&kernels, &source.to_string_lossy(), Some(&interface))?;
    checked(cutover_core::image::spirv::seal(&words)?)
}

/// The kernels as a code generator takes them, and their interface.
fn rewrite(
    program: &Program,
    entries: &[&Entry],
    native: &'static [Native],
    hardware: simt::Hardware,
) -> Result<(Vec<simt::Program>, String)> {
    let mut names = HashSet::new();
    if let Some(entry) = entries.iter().find(|entry| !names.insert(&entry.name)) {
        bail!("two of its units have a kernel named {}, and a compiled file can hold only one", entry.name);
    }
    let rewrite = |entry, kernel: &Kernel, frame: Frame| {
        frame.check(backend::Limits::default())?;
        let rewritten = simt::Program::new(kernel, hardware);
        Ok(((entry, frame, rewritten.layout), rewritten))
    };
    let mut options = Options::default();
    options.native = native;
    let (described, kernels): (Vec<_>, _) = each_kernel(program, entries, options, rewrite)?.into_iter().unzip();
    Ok((kernels, Interface::write(program, &described)))
}

/// A file, if the driver's loader takes it.
fn checked(file: Vec<u8>) -> Result<Vec<u8>> {
    const REFUSED: &str = "the driver could not load the result";
    Interface::of(&Object::parse(&file[..].into(), &Limits::default()).context(REFUSED)?).context(REFUSED)?;
    Ok(file)
}
