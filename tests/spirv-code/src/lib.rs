//! Checks SPIR-V with `spirv-val`, and compiles it for Intel GPUs with `ocloc`. Neither needs a device.

use std::collections::HashSet;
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
/// Nor more kernels of one program.
const USUAL_KERNELS: usize = 4;
/// The kinds of shape that the backend builds for: one row, a fixed one, and any.
const SHAPES: [[u32; 3]; 3] = [[0, 1, 1], [64, 2, 1], [0; 3]];
const NARROW: &str = "not all have SIMD 32";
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

    /// Those of the compiler whose version is fixed, and with `CUTOVER_SPIRV_KERNELS=all` one that needs the newest.
    pub fn chosen() -> Result<Vec<Self>> {
        Ok([Self::ALCHEMIST, Self::PONTE_VECCHIO].into_iter().chain(wants_all()?.then_some(Self::BATTLEMAGE)).collect())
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

/// Rewrites a kernel as the driver does.
fn prepare(program: &Program, entry: &Entry) -> Result<simt::Program> {
    let mut options = ir::Options::default();
    options.procedures = true;
    Ok(simt::Program::new(&ir::prepare(program.lower(entry)?.module, &options)?, spirv::HARDWARE))
}

/// SPIR-V, in a folder of its own.
pub struct Module {
    folder: TempDir,
    kernels: usize,
    words: Vec<u32>,
}

impl Module {
    /// One kernel, as the driver writes it.
    pub fn new(program: &Program, entry: &Entry) -> Result<Self> {
        Self::of(&[prepare(program, entry)?])
    }

    fn of(kernels: &[simt::Program]) -> Result<Self> {
        let (words, folder) = (spirv::write(kernels, "kernel.ptx", None)?, TempDir::new()?);
        fs::write(folder.path().join(SPIRV), words.as_bytes())?;
        Ok(Self { folder, kernels: kernels.len(), words })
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
        run(self.tool("level-zero", "bin/spirv-val")?.args(["--target-env", "spv1.3", SPIRV]))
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
        self.compile_with(self.tool(target.toolkit, "ocloc")?, target, options)
    }

    fn compile_with(&self, mut ocloc: Command, target: Target, options: &str) -> Result<()> {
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
        ensure!(widths.len() == self.kernels, "{target:?} has {} kernels of {}", widths.len(), self.kernels);
        ensure!(widths.iter().all(|&width| width == "32"), "{NARROW} for {target:?}: {widths:?}");
        Ok(())
    }

    /// Compiles its one kernel, and gives the assembly. The older `ocloc` cannot disassemble, but both can dump.
    pub fn assembly(&self, target: Target, options: &str) -> Result<String> {
        let (dump, mut ocloc) = (TempDir::new()?, self.tool(target.toolkit, "ocloc")?);
        ocloc.env("IGC_ShaderDumpEnable", "1").env("IGC_DumpToCustomDir", dump.path());
        self.compile_with(ocloc, target, options)?;
        let mut files = fs::read_dir(&dump)?.flatten().map(|entry| entry.path());
        Ok(fs::read_to_string(files.find(|file| file.extension() == Some("asm".as_ref())).context("no assembly")?)?)
    }
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&said));
    Ok(())
}

/// Checks the kernels of one program that no other had, and returns their number and that of their compilations.
fn check_program(program: &Program, turn: Option<usize>, seen: &Mutex<HashSet<Vec<u32>>>) -> Result<[usize; 2]> {
    let (all, targets) = (wants_all()?, Target::chosen()?);
    let (mut valid, mut wanted) = (0, Vec::new());
    // Some tests show how the front end refuses a kernel, which no backend then sees.
    for entry in program.kernels().iter().filter(|entry| program.lower(entry).is_ok()) {
        let kernel = [prepare(program, entry)?];
        let module = Module::of(&kernel)?;
        if seen.lock().unwrap().insert(module.words.clone()) {
            module.validate().with_context(|| format!("kernel {}", entry.name))?;
            valid += 1;
            if all || module.words.as_bytes().len() <= USUAL_BYTES && wanted.len() < USUAL_KERNELS {
                wanted.extend(kernel);
            }
        }
    }
    let Some(turn) = turn.filter(|_| !wanted.is_empty()) else { return Ok([valid, 0]) };
    // Together, as `cutover compile` writes them. The compiler takes longer to start than to compile a small kernel.
    let module = Module::of(&wanted)?;
    module.validate()?;
    module.specialise(SHAPES[turn % SHAPES.len()])?;
    let targets = if all { &targets[..] } else { &targets[turn % targets.len()..][..1] };
    for &target in targets {
        match module.compile(target, &target.options()) {
            // The older compiler gives up 32 lanes where it emulates many doubles, and the backend refuses that.
            Err(error) if all && !target.has_doubles && error.to_string().starts_with(NARROW) => {
                eprintln!("{error}, so the newest compiler is tried");
                module.compile(Target { toolkit: Target::BATTLEMAGE.toolkit, ..target }, &target.options())?;
            }
            outcome => outcome?,
        }
    }
    Ok([valid, wanted.len() * targets.len()])
}

/// Validates every kernel of some named programs. Of one program in `usual_stride` it compiles a few small kernels, for
/// each target in turn. With `CUTOVER_SPIRV_KERNELS=all`, it compiles every kernel for every target.
pub fn check_kernels(programs: &[(String, Program)], usual_stride: usize) -> Result<()> {
    let stride = if wants_all()? { 1 } else { usual_stride };
    let (queue, seen, outcomes) = (Mutex::new(programs.iter().enumerate()), Mutex::default(), Mutex::new(Vec::new()));
    let work = || {
        while let Some((index, (name, program))) = { queue.lock().unwrap().next() } {
            let outcome = check_program(program, index.is_multiple_of(stride).then_some(index / stride), &seen);
            let outcome = outcome.map_err(|error| format!("{name}: {error:#}"));
            match &outcome {
                Ok([valid, compiled]) => eprintln!("{name}: {valid} valid, {compiled} compilations"),
                Err(failure) => eprintln!("{failure}"),
            }
            outcomes.lock().unwrap().push(outcome);
        }
    };
    let threads = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let outcomes = outcomes.into_inner().unwrap();
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()).collect();
    ensure!(failures.is_empty(), "{} of {} failed:\n{}", failures.len(), outcomes.len(), failures.join("\n"));
    let [valid, compiled] = [0, 1].map(|index| outcomes.iter().flatten().map(|counts| counts[index]).sum::<usize>());
    ensure!(compiled >= Target::chosen()?.len(), "there are too few kernels to try each target");
    println!("{valid} kernels are valid, and {compiled} compilations have SIMD 32");
    Ok(())
}
