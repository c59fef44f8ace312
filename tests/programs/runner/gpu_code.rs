//! Compiles the programs' kernels for GPUs, from the objects that the other tests link.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use cutover_core::driver::Config;
use cutover_core::image::{self, ImageError};
use cutover_core::ptx::{self, Check};
use libtest_mimic::Trial;

use crate::is_wanted;
use crate::program::Program;
use crate::toolkit::{RUNTIMES, Runtime};

const USUAL_STRIDE: usize = 8;

/// Takes named modules, and the share of their kernels to compile.
type Compile = fn(&[(String, ptx::Program)], usize) -> Result<()>;

pub fn tests(programs: &[Arc<Program>]) -> [Trial; 2] {
    let test = |name: &str, need: &str, compile: Compile| {
        let programs = programs.to_vec();
        let run = move || compile(&modules(&programs)?, USUAL_STRIDE);
        Trial::test(name, move || run().map_err(|error| format!("{error:#}").into()))
            .with_kind(need)
            .with_ignored_flag(true)
    };
    [
        test("amdgpu::programs_compile", "needs nvcc and ROCm", cutover_amdgpu_code::compile_kernels),
        test("spirv::programs_compile", "needs nvcc, spirv-val and ocloc", cutover_spirv_code::check_kernels),
    ]
}

/// Every program's PTX, by name.
fn modules(programs: &[Arc<Program>]) -> Result<Vec<(String, ptx::Program)>> {
    let mut modules = Vec::new();
    for program in programs {
        let by_nvcc = RUNTIMES.iter().filter(|runtime| runtime.name.ends_with("static"));
        let runtime = by_nvcc.rev().find(|runtime| is_wanted(program, runtime)).context("no nvcc builds it")?;
        modules.extend(ptx_of(program, runtime).context(program.name.clone())?.map(|ptx| (program.name.clone(), ptx)));
    }
    Ok(modules)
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
