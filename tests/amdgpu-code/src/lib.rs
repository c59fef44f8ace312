//! Compiles PTX for AMD GPUs as the driver does, with no device.

use std::num::NonZero;
use std::path::PathBuf;
use std::{env, thread};

use anyhow::{Result, bail, ensure};
use cutover_core::ir::{self, simt};
use cutover_core::ptx::{Entry, Program};
use cutover_hip::{Chip, rocm};

const CHIPS: [&str; 5] = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const EXTENT: &str = "CUTOVER_AMDGPU_KERNELS";

/// A file or folder that `tests/setup-toolkits.sh` installs.
pub fn toolkit(part: &str, path: &str) -> Result<PathBuf> {
    let usual = || env::home_dir().unwrap_or_default().join(".cache/cutover-toolkits");
    let path = env::var_os("CUTOVER_TOOLKITS").map_or_else(usual, PathBuf::from).join(part).join(path);
    ensure!(path.exists(), "{} is missing: run tests/setup-toolkits.sh {part}", path.display());
    Ok(path)
}

/// Points to the toolkits' ROCm 6.3, unless the driver would find a ROCm by itself.
///
/// # Safety
/// The process has no other thread.
pub unsafe fn fall_back_to_toolkit_rocm() {
    if let (Err(rocm::Error::Missing { .. }), Ok(folder)) = (rocm::COMGR.open(), toolkit("rocm-6.3", "")) {
        // SAFETY: nobody else reads the environment.
        unsafe { env::set_var("ROCM_PATH", folder) };
    }
}

/// A kernel, ready for a chip's code generator.
pub fn prepare(chip: &Chip, program: &Program, entry: &Entry) -> Result<simt::Program> {
    let mut options = ir::Options::default();
    (options.procedures, options.native) = (true, chip.native());
    let kernel = ir::prepare(program.lower_with(entry, &options)?.module, &options)?;
    Ok(simt::Program::new(&kernel, chip.hardware()))
}

/// Compiles one kernel in `usual_stride` of some named programs, for each chip in turn. With
/// `CUTOVER_AMDGPU_KERNELS=all`, it compiles every kernel for every chip.
pub fn compile_kernels(programs: &[(String, Program)], usual_stride: usize) -> Result<()> {
    let kernels = programs.iter().flat_map(|named| named.1.kernels().iter().map(move |entry| (named, entry)));
    let jobs: Vec<_> = match env::var(EXTENT).as_deref() {
        Ok("all") => kernels.flat_map(|kernel| CHIPS.map(|chip| (kernel, chip))).collect(),
        Ok(other) => bail!("{EXTENT} can only be `all`, not `{other}`"),
        Err(_) => kernels.step_by(usual_stride).zip(CHIPS.into_iter().cycle()).collect(),
    };
    ensure!(jobs.len() >= CHIPS.len(), "there are too few kernels to try each chip");

    let complaint = |&(((name, program), entry), chip): &((&(String, Program), &Entry), &str)| {
        // Some tests show how the front end refuses a kernel, which no backend then sees.
        if let Err(refusal) = program.lower(entry) {
            println!("{name}, kernel {}, is left out: {refusal}", entry.name);
            return None;
        }
        let compile = || {
            let chip = chip.parse()?;
            anyhow::Ok(cutover_hip::compile(&chip, &[prepare(&chip, program, entry)?], name, None)?)
        };
        compile().err().map(|error| format!("{name}, kernel {}, for {chip}: {error:#}", entry.name))
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let share = |first| jobs.iter().skip(first).step_by(threads).filter_map(complaint).collect::<Vec<_>>();
    let complaints: Vec<_> = thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        shares.into_iter().flat_map(|share| share.join().expect("the generator panicked")).collect()
    });
    ensure!(complaints.is_empty(), "{} of {} failed:\n{}", complaints.len(), jobs.len(), complaints.join("\n"));
    println!("{} compilations of the kernels of {} modules", jobs.len(), programs.len());
    Ok(())
}
