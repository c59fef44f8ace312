//! Seeded random kernels must give the same bytes on `interp` as on `cpu`, or on a GPU that is named.
//!
//! | Setting | Meaning |
//! |---|---|
//! | `CUTOVER_RANDOM_SEEDS=1000..2000` | the seeds to run, in place of `0..300` |
//! | `CUTOVER_RANDOM_SHRINK=17` | prints the smallest part of that seed's kernel that still fails |
//! | `CUTOVER_RANDOM_PTX=FILE` | runs that text in place of each seed's own, with the seed's launch |

mod halves;
mod products;

use std::ops::Range;
use std::process::{Command, ExitCode};
use std::sync::OnceLock;
use std::{env, fs};

use cutover_generator::{Edge, Listing, generate};
use cutover_tests::{Backend, Buffer, Context, Module, Test, ok};

const SEEDS: &str = "CUTOVER_RANDOM_SEEDS";
const SHRINK: &str = "CUTOVER_RANDOM_SHRINK";
const PTX: &str = "CUTOVER_RANDOM_PTX";
/// On `cpu`, so large an allocation of whole pages lies between unmapped ones.
const GUARDED_BYTES: usize = (1 << 20) + (64 << 10);

fn main() -> ExitCode {
    match env::var(SHRINK) {
        Ok(seed) => shrink(seed.parse().unwrap_or_else(|_| panic!("{SHRINK} must be a seed"))),
        Err(_) => cutover_tests::run(seeds().map(of_seed).chain(for_the_cpu()).collect()),
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var(SEEDS) else { return 0..300 };
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.unwrap_or_else(|| panic!("{SEEDS} must be a range such as 0..300"))
}

fn of_seed(seed: u64) -> Test {
    let test = Test::new(format!("seed_{seed}"), move || run(seed)).only_on(&Backend::OURS_HOSTED);
    comparison(test, format!("shrink it with {SHRINK}={seed}"))
}

/// Kernels of a fixed outline, which the generator would seldom write.
fn for_the_cpu() -> impl Iterator<Item = Test> {
    let products = (0..products::FORMS.len()).flat_map(|form| {
        products::SETTINGS
            .map(|setting| Test::new(format!("products_{form}_{setting:?}"), move || products::run(form, setting)))
    });
    let halves = (0..8).map(|seed| Test::new(format!("halves_{seed}"), move || halves::run(seed)));
    products.chain(halves).map(|test| comparison(test.only_on(&[Backend::Interp, Backend::Cpu]), String::new()))
}

/// Compares here and not in the harness, so that a difference is shown with its kernel.
fn comparison(test: Test, advice: String) -> Test {
    let reference = OnceLock::new();
    test.compared().check(move |printed| {
        let expected = reference.get_or_init(|| printed.stdout.clone());
        if let Some((interp, other)) =
            expected.lines().zip(printed.stdout.lines()).find(|(interp, other)| interp != other)
        {
            panic!("{}\nthe outputs differ\ninterp: {interp}\nother:  {other}\n{advice}", printed.stderr);
        }
    })
}

/// Describes the kernel on standard error, in case it fails, and prints its output.
fn run(seed: u64) {
    let case = generate(seed);
    let ptx = env::var_os(PTX).map_or_else(|| case.ptx.to_string(), |file| fs::read_to_string(file).unwrap());
    eprintln!("{ptx}{}", case.caption(seed));

    let _context = Context::new();
    let (guarded, output) = (Buffer::zeroed(GUARDED_BYTES), Buffer::zeroed(case.output_bytes as usize));
    let input = guarded.address + if case.edge == Edge::End { (GUARDED_BYTES - case.input.len()) as u64 } else { 0 };
    ok!(cuMemcpyHtoD_v2(input, case.input.as_ptr(), case.input.len()));
    let [small, wrapping] = case.scalars.map(u32::to_le_bytes);
    let arguments: [&[u8]; 4] = [&input.to_le_bytes(), &output.argument(), &small, &wrapping];
    Module::new(ptx).function("random").run(case.grid, case.block, 0, &arguments);
    for (row, words) in output.read::<u32>().chunks(8).enumerate() {
        println!("byte {:6}: {words:08x?}", 32 * row);
    }
}

fn shrink(seed: u64) -> ExitCode {
    let file = tempfile::NamedTempFile::new().unwrap();
    let fails = |ptx: &Listing| {
        fs::write(&file, ptx.to_string()).unwrap();
        let mut test = Command::new(env::current_exe().unwrap());
        test.env_remove(SHRINK).env(SEEDS, format!("{seed}..{}", seed + 1)).env(PTX, file.path());
        !test.output().unwrap().status.success()
    };
    let mut case = generate(seed);
    if !fails(&case.ptx) {
        println!("seed {seed} passes");
        return ExitCode::SUCCESS;
    }
    case.ptx.shrink(fails);
    println!("{}{}", case.ptx, case.caption(seed));
    ExitCode::FAILURE
}
