//! Prints the size of our code for the benchmark's kernels beside that of clang's, and fails if ours is much larger.
//! `docs/hip.md` gives the method.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cutover_amdgpu_code::{fall_back_to_toolkit_rocm, prepare, toolkit};
use cutover_core::image::Limits;
use cutover_core::image::amdgpu::CodeObject;
use cutover_core::memfile::MemFile;
use cutover_core::ptx::{Check, Program};

const CHIP: &str = "gfx1100";
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/kernels.cu");
const HIP_HEADER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/hip.h");
/// It measures a launch, and has no code to compare.
const EMPTY_KERNEL: &str = "empty";

/// The most that the geometric means of ours over clang's may be.
const INSTRUCTION_LIMIT: f64 = 1.3;
const REGISTER_LIMIT: f64 = 1.15;

/// What a kernel takes.
#[derive(Clone, Copy)]
struct Cost {
    instructions: u32,
    vector_registers: u32,
    scalar_registers: u32,
    scratch_bytes: u32,
}

struct Row {
    kernel: String,
    ours: Cost,
    clangs: Cost,
}

fn main() -> Result<()> {
    // SAFETY: no thread has been started.
    unsafe { fall_back_to_toolkit_rocm() };
    let folder = tempfile::tempdir()?;
    let [ours, clangs] = ["ours.o", "clang.o"].map(|name| folder.path().join(name));
    let kernels = build_ours(&ours)?;
    build_clangs(&clangs)?;
    let (ours, clangs) = (measure(&ours)?, measure(&clangs)?);
    let rows = kernels.into_iter().map(|kernel| Row { ours: ours[&kernel], clangs: clangs[&kernel], kernel });
    let rows: Vec<_> = rows.filter(|row| row.kernel != EMPTY_KERNEL).collect();
    print_table(&rows);
    judge(&rows)
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Gives the kernels' names.
fn build_ours(object: &Path) -> Result<Vec<String>> {
    let ptx = object.with_extension("ptx");
    output_of(Command::new(toolkit("cuda-13.2", "bin/nvcc")?).args(["-ptx", SOURCE, "-o"]).arg(&ptx))?;
    let (source, chip) = (Program::load(fs::read(ptx)?, Check::Syntax)?, CHIP.parse()?);
    let programs = source.kernels().iter().map(|entry| prepare(&chip, &source, entry)).collect::<Result<Vec<_>>>()?;
    fs::write(object, cutover_hip::compile(&chip, &programs, "kernels.ptx", None)?)?;
    Ok(source.kernels().iter().map(|entry| entry.name.clone()).collect())
}

/// In two steps, since clang's one step ends with a linker that the toolkits lack.
fn build_clangs(object: &Path) -> Result<()> {
    let (clang, optimised) = (toolkit("clang-22", "bin/clang-22")?, object.with_extension("bc"));
    let mut front = Command::new(&clang);
    front.args(["--no-default-config", "-O3", "-xhip", &format!("--offload-arch={CHIP}"), "--offload-device-only"]);
    front.args(["--no-gpu-bundle-output", "-nogpuinc", "-ffreestanding", "-fbuiltin", "-include", HIP_HEADER]);
    front.arg(format!("--rocm-device-lib-path={}", toolkit("rocm-device-libs", "lib/amdgcn/bitcode")?.display()));
    output_of(front.args(["-emit-llvm", "-c", SOURCE, "-o"]).arg(&optimised))?;

    let mut back = Command::new(&clang);
    back.args(["--no-default-config", "-O3", "--target=amdgcn-amd-amdhsa", &format!("-mcpu={CHIP}"), "-nogpulib"]);
    output_of(back.args(["-Xclang", "-disable-llvm-passes", "-c"]).arg(optimised).arg("-o").arg(object)).map(drop)
}

fn measure(object: &Path) -> Result<HashMap<String, Cost>> {
    let listing = output_of(Command::new(toolkit("rocm-6.3", "bin/llvm-objdump")?).arg("--disassemble").arg(object))?;
    // A line is `INSTRUCTION // ADDRESS: WORDS`.
    let address = |line: &str| u64::from_str_radix(line.split_once("// ")?.1.split_once(':')?.0, 16).ok();
    let addresses: Vec<u64> = String::from_utf8(listing)?.lines().filter_map(address).collect();

    let file = MemFile::from(fs::read(object)?);
    let mut costs = HashMap::new();
    for kernel in CodeObject::parse(&file, &Limits::default())?.kernels {
        let code = kernel.code.address..kernel.code.address + kernel.code.size;
        let instructions = addresses.iter().filter(|address| code.contains(address)).count().try_into()?;
        let (vector_registers, scalar_registers, scratch_bytes) = (kernel.vgprs, kernel.sgprs, kernel.scratch_bytes);
        costs.insert(kernel.name.into(), Cost { instructions, vector_registers, scalar_registers, scratch_bytes });
    }
    Ok(costs)
}

/// The geometric mean of ours over clang's.
fn mean(rows: &[Row], part: fn(Cost) -> u32) -> f64 {
    let logarithms = rows.iter().map(|row| (f64::from(part(row.ours)) / f64::from(part(row.clangs))).ln());
    (logarithms.sum::<f64>() / rows.len() as f64).exp()
}

fn print_table(rows: &[Row]) {
    let parts: [fn(Cost) -> u32; 4] = [
        |cost| cost.instructions,
        |cost| cost.vector_registers,
        |cost| cost.scalar_registers,
        |cost| cost.scratch_bytes,
    ];
    println!("| Kernel (Cutover / clang) | Instructions | Vector registers | Scalar registers | Scratch bytes |");
    println!("|---|---|---|---|---|");
    for Row { kernel, ours, clangs } in rows {
        println!("| {kernel} | {} |", parts.map(|part| format!("{} / {}", part(*ours), part(*clangs))).join(" | "));
    }
    let [instructions, vector, scalar] = [0, 1, 2].map(|index| mean(rows, parts[index]));
    println!("| geometric mean | {instructions:.2} | {vector:.2} | {scalar:.2} | |");
}

fn judge(rows: &[Row]) -> Result<()> {
    let (instructions, registers) = (mean(rows, |cost| cost.instructions), mean(rows, |cost| cost.vector_registers));
    ensure!(
        instructions <= INSTRUCTION_LIMIT,
        "{instructions:.3} times clang's instructions is over {INSTRUCTION_LIMIT}"
    );
    ensure!(registers <= REGISTER_LIMIT, "{registers:.3} times clang's registers is over {REGISTER_LIMIT}");
    rows.iter().try_for_each(|Row { kernel, ours, clangs }| {
        ensure!(ours.scratch_bytes == 0 || clangs.scratch_bytes > 0, "{kernel} uses scratch, and clang's does not");
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_enforced() {
        let clangs = Cost { instructions: 100, vector_registers: 100, scalar_registers: 100, scratch_bytes: 0 };
        let verdict = |ours| judge(&[ours, clangs].map(|ours| Row { kernel: "k".into(), ours, clangs }));
        verdict(Cost { instructions: 168, vector_registers: 132, ..clangs }).unwrap();
        for (ours, cause) in [
            (Cost { instructions: 170, ..clangs }, "instructions"),
            (Cost { vector_registers: 133, ..clangs }, "registers"),
            (Cost { scratch_bytes: 4, ..clangs }, "scratch"),
        ] {
            assert!(verdict(ours).unwrap_err().to_string().contains(cause));
        }
    }
}
