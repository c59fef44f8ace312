//! Every block runs once, and everything makes progress whoever synchronises.

use super::*;

/// Counts the block in `a[0]`, then spins until `b[0]` is not 0.
const SPIN: &str = "
        atomicrmw add ptr %a, i32 1 seq_cst
        br label %spin
    spin:
        %flag = load atomic i32, ptr %b seq_cst, align 4
        %is_set = icmp ne i32 %flag, 0
        br i1 %is_set, label %step, label %spin
    unused:";

/// Ends spinning kernels when a test ends, even by failing.
struct Flag<'a>(Words<'a>);

impl Drop for Flag<'_> {
    fn drop(&mut self) {
        self.0.0[0].store(1, SeqCst);
    }
}

#[test]
fn every_block_runs_once() {
    for threads in [1, 2, 5] {
        let bench = Bench::new(threads);
        let kernel = bench.kernel(COUNT);
        for grid in [[1, 1, 1], [3, 1, 1], [7, 11, 13], [100_003, 1, 1]] {
            let counts = bench.words(grid.iter().product::<u32>() as usize + 1);
            (0..3).for_each(|_| bench.launch_on(bench.stream, &kernel, grid, 1, [counts.address(), 0]));
            bench.cpu.synchronize(bench.stream);
            let mut counts = counts.read();
            assert_eq!(counts.pop(), Some(0));
            assert!(counts.iter().all(|&count| count == 3), "{threads} threads, grid {grid:?}");
        }
    }
}

#[test]
fn many_threads_launch_and_synchronise_at_once() {
    let bench = Bench::new(3);
    let kernel = bench.kernel(COUNT);
    thread::scope(|scope| {
        for (blocks, is_shared) in [(1, false), (40, true), (5000, false), (5000, true)] {
            let (bench, kernel) = (&bench, &kernel);
            scope.spawn(move || {
                let stream = if is_shared { bench.stream } else { bench.cpu.create_stream().unwrap() };
                let counts = bench.words(blocks as usize);
                for round in 1..=200 {
                    bench.launch_on(stream, kernel, [blocks, 1, 1], 1, [counts.address(), 0]);
                    bench.cpu.synchronize(stream);
                    assert!(counts.read().iter().all(|&count| count == round));
                }
            });
        }
    });
}

#[test]
fn a_tiny_launch_starts_though_nobody_synchronises() {
    for threads in [1, 2] {
        let bench = Bench::new(threads);
        let (kernel, count) = (bench.kernel(COUNT), bench.words(1));
        for round in 1..=6 {
            // Every other launch finds all threads asleep.
            thread::sleep(Duration::from_millis(if round % 2 == 0 { 20 } else { 0 }));
            bench.launch(&kernel, 1, [count.address(), 0]);
            eventually(|| count.read() == [round] && bench.cpu.is_idle(bench.stream));
        }
    }
}

#[test]
fn a_launch_that_nobody_synchronises_gets_every_thread_and_no_more() {
    let bench = Bench::new(3);
    let (started, flag) = (bench.words(1), Flag(bench.words(1)));
    bench.launch(&bench.kernel(SPIN), 8, [started.address(), flag.0.address()]);
    eventually(|| started.read()[0] >= 3);
    thread::sleep(Duration::from_millis(10));
    assert_eq!(started.read(), [3]);
    drop(flag);
    bench.cpu.synchronize(bench.stream);
    assert_eq!(started.read(), [8]);
}

#[test]
fn another_stream_proceeds_while_a_kernel_spins_on_every_thread() {
    let bench = Bench::new(2);
    let (started, flag) = (bench.words(1), Flag(bench.words(1)));
    bench.launch(&bench.kernel(SPIN), 4, [started.address(), flag.0.address()]);
    eventually(|| started.read() == [2]);
    let other = bench.cpu.create_stream().unwrap();
    bench.cpu.submit(other, Transfer::upload(flag.0.address(), vec![1, 0, 0, 0]).into()).unwrap();
    eventually(|| bench.cpu.is_idle(bench.stream));
    assert_eq!(started.read(), [4]);
}

#[test]
fn synchronising_one_stream_does_not_run_the_kernel_of_another() {
    let bench = Bench::new(1);
    let (started, flag, count) = (bench.words(1), Flag(bench.words(1)), bench.words(1));
    let counting = bench.kernel(COUNT);
    bench.launch(&bench.kernel(SPIN), 2, [started.address(), flag.0.address()]);
    assert_eq!(bench.run(&counting, 1, 1, [count.address(), 0]), Ok(()));
    assert_eq!(count.read(), [1]);
    assert!(!bench.cpu.is_idle(bench.stream));
}
