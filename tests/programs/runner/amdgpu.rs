//! Compiles the programs' kernels for AMD GPUs, from the objects that the other tests link.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use cutover_core::driver::Config;
use cutover_core::image::{self, ImageError};
use cutover_core::ptx::{self, Check};

use crate::is_wanted;
use crate::program::Program;
use crate::toolkit::{RUNTIMES, Runtime};

const USUAL_STRIDE: usize = 8;

pub fn compile(programs: &[Arc<Program>]) -> Result<()> {
    let mut modules = Vec::new();
    for program in programs {
        let by_nvcc = RUNTIMES.iter().filter(|runtime| runtime.name.ends_with("static"));
        let runtime = by_nvcc.rev().find(|runtime| is_wanted(program, runtime)).context("no nvcc builds it")?;
        modules.extend(ptx_of(program, runtime).context(program.name.clone())?.map(|ptx| (program.name.clone(), ptx)));
    }
    cutover_amdgpu_code::compile_kernels(&modules, USUAL_STRIDE)
}

/// `None` for a program that is built with no PTX, to show how that is refused.
fn ptx_of(program: &Program, runtime: &Runtime) -> Result<Option<ptx::Program>> {
    let Config { compute_capability, image_limits, .. } = Config::default();
    let objects = runtime.build(program)?.objects.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let mut units = Vec::new();
    for object in &objects {
        match image::object_ptx(object, compute_capability, &image_limits) {
            Err(ImageError::NoPtx { .. }) => return Ok(None),
            found => units.extend(found?),
        }
    }
    Ok(Some(ptx::Program::link(units, Check::Lazy)?))
}
