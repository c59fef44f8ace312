//! `cutover compile`: the driver's way from an image to code, ending in a file.

#[cfg(any(feature = "hip", feature = "level-zero"))]
mod gpu;
#[cfg(feature = "cpu")]
mod native;
mod target;

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use cutover_core::driver::Config;
use cutover_core::ptx::{Check, Entry, Frame, Program};
use cutover_core::{image, ir};

use self::target::Target;

/// How many kernels a message lists.
const LISTED_KERNELS: usize = 20;

#[derive(Args)]
pub struct Compile {
    /// What to make: ir, native, spirv, or an AMD GPU's name such as gfx1100
    ///
    /// - ir:     Cutover's IR as text, as a backend gets it
    /// - native: an object file for this processor, or a static library for several kernels
    /// - spirv:  a module for Intel's GPUs, which the driver can load
    /// - gfxNNN: a code object for that AMD GPU, which the driver can load
    #[arg(long, verbatim_doc_comment)]
    target: Target,
    /// PTX text, a fatbin, or a cubin that carries PTX
    file: PathBuf,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Compile only this kernel, named as in the PTX; may be repeated [default: all]
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,
    /// The block shape that native code is for [default: the kernel's required shape, or else 256]
    #[cfg(feature = "cpu")]
    #[arg(long, value_name = "X[,Y[,Z]]")]
    block: Option<native::Block>,
}

impl Compile {
    pub fn run(&self) -> Result<()> {
        #[cfg(feature = "cpu")]
        ensure!(self.block.is_none() || self.target == Target::Native, "--block applies only to --target native");
        let bytes = self.translate().with_context(|| self.file.display().to_string())?;
        fs::write(&self.output, bytes).with_context(|| format!("cannot write {}", self.output.display()))
    }

    fn translate(&self) -> Result<Vec<u8>> {
        if let (Ok(input), Ok(output)) = (self.file.canonicalize(), self.output.canonicalize()) {
            ensure!(input != output || !input.is_file(), "the output would overwrite this input");
        }
        let program = self.load()?;
        let entries = self.choose(&program)?;
        match self.target {
            Target::Ir => {
                let texts =
                    each_kernel(&program, &entries, ir::Options::default(), |_, kernel, _| Ok(kernel.to_string()))?;
                Ok(texts.join("\n").into())
            }
            #[cfg(feature = "cpu")]
            Target::Native => {
                let mut options = ir::Options::default();
                (options.native, options.tile_products) = (cutover_cpu::NATIVE, true);
                native::combine(each_kernel(&program, &entries, options, |entry, kernel, _| {
                    native::object(entry, kernel, self.block)
                })?)
            }
            #[cfg(feature = "hip")]
            Target::Amdgpu(chip) => gpu::amdgpu(&program, &entries, &self.file, &chip),
            #[cfg(feature = "level-zero")]
            Target::Spirv => gpu::spirv(&program, &entries, &self.file),
        }
    }

    fn load(&self) -> Result<Program> {
        let Config { compute_capability, image_limits, .. } = Config::default();
        let mut bytes = Vec::new();
        // One byte more than the limit is enough to be refused.
        File::open(&self.file)?.take(image_limits.image_bytes as u64 + 1).read_to_end(&mut bytes)?;
        Ok(Program::link(image::select_ptx(&[&bytes], compute_capability, &image_limits)?, Check::Syntax)?)
    }

    /// The kernels that were asked for, in the order of the file.
    fn choose<'p>(&self, program: &'p Program) -> Result<Vec<&'p Entry>> {
        let all = program.kernels();
        ensure!(!all.is_empty(), "it has no kernel");
        if let Some(unknown) = self.kernels.iter().find(|name| program.find_kernel(name).is_none()) {
            let listed: String = all.iter().take(LISTED_KERNELS).map(|entry| format!("\n  {}", entry.name)).collect();
            let more = if all.len() > LISTED_KERNELS { "\n  ..." } else { "" };
            bail!("it has no kernel named {unknown}; its kernels are:{listed}{more}");
        }
        Ok(all.iter().filter(|entry| self.kernels.is_empty() || self.kernels.contains(&entry.name)).collect())
    }
}

/// What `emit` makes of each kernel's IR, which may have procedures, and what `options` claim.
fn each_kernel<'p, T>(
    program: &Program,
    entries: &[&'p Entry],
    mut options: ir::Options,
    emit: impl Fn(&'p Entry, &ir::Kernel, Frame) -> Result<T>,
) -> Result<Vec<T>> {
    options.procedures = true;
    let compile = |entry| {
        let (kernel, frame) = program.lower_with(entry, &options)?.prepare(&options)?;
        emit(entry, &kernel, frame)
    };
    entries.iter().map(|&entry| compile(entry).with_context(|| format!("kernel {}", entry.name))).collect()
}
