//! Checks SPIR-V with `spirv-val`, and compiles it for Intel GPUs with `ocloc`. Neither needs a device.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use cutover_core::ir::{self, simt};
use cutover_core::ptx::{Entry, Program};
use cutover_level_zero::spirv;
use tempfile::TempDir;
use zerocopy::IntoBytes;

const EXTENT: &str = "CUTOVER_SPIRV_KERNELS";
/// The usual sample has no larger module, since the compiler can take minutes over one that emulates doubles.
const USUAL_BYTES: usize = 12 << 10;
/// The kinds of shape that the backend builds for: one row, a fixed one, and any.
const SHAPES: [[u32; 3]; 3] = [[0, 1, 1], [64, 2, 1], [0; 3]];
const SPIRV: &str = "kernel.spv";
const ZEBIN: &str = "kernel.bin";

/// A chip, and the toolkit whose `ocloc` compiles for it.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    toolkit: &'static str,
    chip: &'static str,
    has_doubles: bool,
}

impl Target {
    /// Arc A770.
    pub const ALCHEMIST: Self = Self { toolkit: "ocloc-22", chip: "acm-g10", has_doubles: false };
    /// Data Center GPU Max.
    pub const PONTE_VECCHIO: Self = Self { toolkit: "ocloc-22", chip: "pvc", has_doubles: true };
    /// Arc B580.
    const BATTLEMAGE: Self = Self { toolkit: "ocloc-sid", chip: "bmg-g21", has_doubles: true };

    /// Those of the compiler whose version is fixed, and with `CUTOVER_SPIRV_KERNELS=all` those of the newest too.
    pub fn chosen() -> Result<Vec<Self>> {
        let mut targets = vec![Self::ALCHEMIST, Self::PONTE_VECCHIO];
        if wants_all()? {
            let toolkit = Self::BATTLEMAGE.toolkit;
            targets.extend([Self { toolkit, ..Self::ALCHEMIST }, Self { toolkit, ..Self::PONTE_VECCHIO }]);
            targets.push(Self::BATTLEMAGE);
        }
        Ok(targets)
    }

    /// The options that the backend gives on such a chip.
    pub fn options(self) -> String {
        spirv::build_options(self.has_doubles)
    }
}

fn wants_all() -> Result<bool> {
    match env::var(EXTENT).as_deref() {
        Ok("all") => Ok(true),
        Ok(other) => bail!("{EXTENT} can only be `all`, not `{other}`"),
        Err(_) => Ok(false),
    }
}

/// One kernel's SPIR-V, in a folder of its own.
pub struct Module {
    folder: TempDir,
    bytes: usize,
}

impl Module {
    /// Translates a kernel as the driver does.
    pub fn new(program: &Program, entry: &Entry) -> Result<Self> {
        let mut options = ir::Options::default();
        options.procedures = true;
        let kernel = ir::prepare(program.lower(entry)?.module, &options)?;
        let words = spirv::write(&[simt::Program::new(&kernel, spirv::HARDWARE)], "kernel.ptx", None)?;
        let folder = TempDir::new()?;
        fs::write(folder.path().join(SPIRV), words.as_bytes())?;
        Ok(Self { folder, bytes: words.as_bytes().len() })
    }

    /// A program that `tests/setup-toolkits.sh` installs, to be run in the folder.
    fn tool(&self, toolkit: &str, path: &str) -> Result<Command> {
        let usual = || env::home_dir().unwrap_or_default().join(".cache/cutover-toolkits");
        let program = env::var_os("CUTOVER_TOOLKITS").map_or_else(usual, PathBuf::from).join(toolkit).join(path);
        ensure!(program.exists(), "{} is missing: run tests/setup-toolkits.sh {toolkit}", program.display());
        let mut command = Command::new(std::path::absolute(program)?);
        command.current_dir(&self.folder);
        Ok(command)
    }

    /// Fails unless it is valid.
    pub fn validate(&self) -> Result<()> {
        run(self.tool("level-zero", "bin/spirv-val")?.arg(SPIRV))
    }

    /// Fixes the shape of its blocks, as the backend does before a launch.
    pub fn specialise(&self, block: [u32; 3]) -> Result<()> {
        let values = spirv::shape_constants(block).map(|(id, size)| format!("{id}:{size}")).join(" ");
        run(self.tool("level-zero", "bin/spirv-opt")?.args([
            "--set-spec-const-default-value",
            &values,
            SPIRV,
            "-o",
            SPIRV,
        ]))
    }

    /// Fails unless it compiles to code that runs 32 lanes at once.
    pub fn compile(&self, target: Target, options: &str) -> Result<()> {
        let mut ocloc = self.tool(target.toolkit, "ocloc")?;
        ocloc.args(["compile", "-spirv_input", "-file", SPIRV, "-device", target.chip, "--format", "zebin"]);
        ocloc.args(["-options", options, "-output_no_suffix", "-output"]);
        if target.toolkit == Target::ALCHEMIST.toolkit {
            ocloc.arg(ZEBIN);
            // This version has only variables in place of the option.
            if options.contains("-ze-fp64-gen-emu") {
                ocloc.env("OverrideDefaultFP64Settings", "1").env("IGC_EnableDPEmulation", "1");
            }
        } else {
            ocloc.arg(ZEBIN.trim_end_matches(".bin"));
        }
        run(&mut ocloc)?;

        let zebin = fs::read(self.folder.path().join(ZEBIN))?;
        let text = String::from_utf8_lossy(&zebin);
        let widths: Vec<_> =
            text.lines().filter_map(|line| Some(line.trim().strip_prefix("simd_size:")?.trim())).collect();
        ensure!(widths == ["32"], "its SIMD widths are {widths:?}");
        Ok(())
    }

    /// The assembly of what [`Module::compile`] made last.
    pub fn assembly(&self, target: Target, kernel: &str) -> Result<String> {
        run(self.tool(target.toolkit, "ocloc")?.args([
            "disasm",
            "-file",
            ZEBIN,
            "-device",
            target.chip,
            "-dump",
            "dump",
        ]))?;
        Ok(fs::read_to_string(self.folder.path().join(format!("dump/.text.{kernel}.asm")))?)
    }
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&said));
    Ok(())
}

/// Validates every kernel of some named programs, and compiles one in `usual_stride` if it is small, for each target in turn.
/// With `CUTOVER_SPIRV_KERNELS=all`, it compiles every kernel for every target.
pub fn check_kernels(programs: &[(String, Program)], usual_stride: usize) -> Result<()> {
    let (all, targets) = (wants_all()?, Target::chosen()?);
    let check = |index: usize, program, entry| {
        let module = Module::new(program, entry)?;
        module.validate()?;
        let turn = index / usual_stride % targets.len();
        let own_targets = match index.is_multiple_of(usual_stride) {
            _ if all => &targets[..],
            true if module.bytes <= USUAL_BYTES => &targets[turn..=turn],
            _ => &[],
        };
        if !own_targets.is_empty() {
            module.specialise(SHAPES[index / usual_stride % SHAPES.len()])?;
        }
        own_targets.iter().try_for_each(|&target| module.compile(target, &target.options()))?;
        anyhow::Ok(own_targets.len())
    };

    let kernels = programs.iter().flat_map(|named| named.1.kernels().iter().map(move |entry| (named, entry)));
    // Some tests show how the front end refuses a kernel, which no backend then sees.
    let kernels = kernels.filter(|((_, program), entry)| program.lower(entry).is_ok());
    let (queue, outcomes) = (Mutex::new(kernels.enumerate()), Mutex::new(Vec::new()));
    let work = || {
        while let Some((index, ((name, program), entry))) = { queue.lock().unwrap().next() } {
            let outcome = check(index, program, entry).with_context(|| format!("{name}, kernel {}", entry.name));
            outcomes.lock().unwrap().push(outcome);
        }
    };
    let threads = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let outcomes = outcomes.into_inner().unwrap();
    let failures: Vec<_> =
        outcomes.iter().filter_map(|outcome| Some(format!("{:#}", outcome.as_ref().err()?))).collect();
    ensure!(failures.is_empty(), "{} of {} failed:\n{}", failures.len(), outcomes.len(), failures.join("\n"));
    let compiled: usize = outcomes.iter().flatten().sum();
    ensure!(compiled >= targets.len(), "there are too few kernels to try each target");
    println!("{} kernels are valid, and {compiled} compilations have SIMD 32", outcomes.len());
    Ok(())
}
