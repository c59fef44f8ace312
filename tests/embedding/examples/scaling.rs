//! Shows how the cost of a guest's input grows with its size, under the default limits.
//!
//! The status is 1 if ten times as much of a natural kind costs over 15 times the processor time or the heap, or if a
//! hostile kernel costs more than `MAX_HOSTILE_COST`. Given a file of PTX, it shows instead whether those limits admit all of that.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use cutover_core::ptx::{Check, Program};
use cutover_embed::{Driver, Limits, Result, Shape};
use cutover_embedding_tests::{Recorder, heap, modules};

const MAX_RATIO: f64 = 15.0;
const MAX_HOSTILE_COST: Cost = [20.0, 1700.0];
const RUNS: usize = 3;
const MEGABYTE: f64 = 1e6;

/// Processor seconds and megabytes.
type Cost = [f64; 2];

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills the structure.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn measure(body: impl Fn(&mut Driver) -> Result<()>) -> (Result<()>, Cost) {
    let start = processor_time();
    let (outcome, usage) =
        heap::measure(|| body(&mut Driver::isolated(Arc::new(Recorder::default()), Limits::default())?));
    (outcome, [(processor_time() - start).as_secs_f64(), usage.peak as f64 / MEGABYTE])
}

/// The least of several runs, which must succeed.
fn least(body: impl Fn(&mut Driver) -> Result<()>) -> Cost {
    let costs = (0..RUNS).map(|_| measure(&body)).map(|(outcome, cost)| outcome.map(|()| cost).unwrap());
    costs.min_by(|a, b| a[0].total_cmp(&b[0])).unwrap()
}

fn run(driver: &mut Driver, text: &str, blocks: usize) -> Result<()> {
    let (module, out) = (driver.load(text.as_bytes())?, driver.allocate(4)?);
    let kernel = driver.function(module, "k")?;
    driver.launch(kernel, Shape::linear(blocks as u32, 32), &[&out.to_le_bytes()])?;
    driver.wait()
}

/// Prints a row, and returns whether it is within the ratio.
fn compare(name: &str, count: usize, cost: impl Fn(usize) -> Cost) -> bool {
    let [small, large] = [count, 10 * count].map(cost);
    let [time, memory] = [0, 1].map(|index| large[index] / small[index]);
    println!("| {name} | {} | {:.2} s | {:.1} MB | {time:.1} | {memory:.1} |", 10 * count, large[0], large[1]);
    time.max(memory) <= MAX_RATIO
}

fn natural() -> bool {
    println!(
        "| Input | Count | Time | Heap | Time / that of a tenth | Heap / that of a tenth |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut is_linear = compare("kernels", 800, |count| {
        let text = modules::kernels(count);
        least(|driver| {
            let module = driver.load(text.as_bytes())?;
            (0..count).try_for_each(|number| driver.function(module, &format!("k{number}")).map(drop))
        })
    });
    for (name, write) in modules::NATURAL {
        is_linear &= compare(name, 3000, |count| {
            let text = write(count);
            least(|driver| run(driver, &text, 1))
        });
    }
    is_linear &=
        compare("blocks of a launch", 100_000, |count| least(|driver| run(driver, &modules::module("", ""), count)));
    is_linear
        & compare("allocations", 6000, |count| {
            least(|driver| {
                let addresses = (0..count).map(|_| driver.allocate(256)).collect::<Result<Vec<_>>>()?;
                addresses.iter().try_for_each(|&address| driver.write(address, &[1; 256]))?;
                addresses.into_iter().try_for_each(|address| driver.free(address))
            })
        })
}

fn hostile() -> bool {
    let mut is_contained = true;
    println!("\n| Hostile kernel | Worst time | Worst heap |\n|---|--:|--:|");
    for (name, write) in modules::HOSTILE {
        let mut worst = [0f64; 2];
        // The last that is admitted may cost more than the first that is refused.
        for count in (2..=9).map(|power| 1 << (2 * power)) {
            let text = write(count);
            let compile =
                |driver: &mut Driver| driver.load(text.as_bytes()).and_then(|module| driver.function(module, "k"));
            let (outcome, cost) = measure(|driver| compile(driver).map(drop));
            worst = [0, 1].map(|index| worst[index].max(cost[index]));
            if outcome.is_err() {
                break;
            }
        }
        println!("| {name} | {:.1} s | {:.0} MB |", worst[0], worst[1]);
        is_contained &= worst[0] <= MAX_HOSTILE_COST[0] && worst[1] <= MAX_HOSTILE_COST[1];
    }
    is_contained
}

fn dense() {
    println!("\n| Load of | Heap for a byte of text | Heap for 4 million |\n|---|--:|--:|");
    for (name, write) in modules::DENSE {
        let load =
            |text: String| measure(|driver| driver.load(text.as_bytes()).map(drop)).1[1] * MEGABYTE / text.len() as f64;
        // A list has the most room to spare just after it has doubled.
        let per_byte = [520, 1030, 16_390, 28_680].map(|count| load(write(count))).into_iter().fold(0.0, f64::max);
        let text = write(4_000_000);
        println!("| {name} | {per_byte:.0} | {:.0} MB |", text.len() as f64 / MEGABYTE * load(text.clone()));
    }
}

/// Loads a real module, and compiles all its kernels.
fn real(path: &str) -> ExitCode {
    let text = std::fs::read(path).unwrap();
    let (loaded, [seconds, megabytes]) = measure(|driver| driver.load(&text).map(drop));
    loaded.unwrap();
    println!("{} bytes were loaded in {seconds:.2} s, with {megabytes:.0} MB of heap", text.len());

    let mut driver = Driver::isolated(Arc::new(Recorder::default()), Limits::default()).unwrap();
    let (module, program) = (driver.load(&text).unwrap(), Program::load(text, Check::Lazy).unwrap());
    let (start, kernels) = (processor_time(), program.kernels());
    let refusals = kernels.iter().filter_map(|kernel| driver.function(module, &kernel.name).err());
    let refused = refusals.inspect(|error| println!("{error}")).count();
    println!(
        "{} of its {} kernels were compiled in {:.0?}",
        kernels.len() - refused,
        kernels.len(),
        processor_time() - start
    );
    if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn main() -> ExitCode {
    if let Some(path) = std::env::args().nth(1) {
        return real(&path);
    }
    let is_sound = natural() & hostile();
    dense();
    if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
