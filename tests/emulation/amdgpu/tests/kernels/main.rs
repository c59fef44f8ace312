//! Whole kernels, compiled by clang, against results that the host works out.

mod program;

use std::fmt::Debug;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use cutover_amdgpu_emulator::{Access, Error, Fault, Progress};
use program::{ENOUGH, PROGRAMS, readable, writable};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[test]
#[ignore = "needs clang and ROCm"]
fn lds_is_shared_across_a_barrier_and_not_without_one() {
    let reversed: Vec<u32> = (0..256).map(|item| item ^ 127).collect();
    for program in &*PROGRAMS {
        for (kernel, right) in [("reverse", true), ("reverse_without_barrier", false)] {
            let mut out = vec![0_u32; 256];
            program.job(kernel, 256, &[writable(&mut out)]).run();
            assert_eq!(out == reversed, right, "{kernel} on {}", program.name);
        }
    }
}

#[test]
#[ignore = "needs clang and ROCm"]
fn ended_waves_hold_up_no_barrier() {
    for program in &*PROGRAMS {
        let mut out = [0_u32; 128];
        program.job("barrier_after_exits", 128, &[writable(&mut out)]).run();
        assert_eq!(out[..], [[0; 64], [1; 64]].concat());
    }
}

#[test]
#[ignore = "needs clang and ROCm"]
fn every_work_item_of_a_ragged_grid_runs_once() {
    let expected: Vec<u32> = (0..11 * 6 * 9).map(|at| (at % 11) | (at / 11 % 6) << 8 | (at / 66) << 16).collect();
    for program in &*PROGRAMS {
        let mut out = vec![0_u32; expected.len()];
        let mut job = program.job("coordinates", 0, &[writable(&mut out)]);
        (job.launch.packet.grid_size, job.launch.packet.workgroup_size) = ([11, 6, 9], [5, 4, 7]);
        job.run();
        assert_eq!(out, expected, "{}", program.name);
    }
}

#[test]
#[ignore = "needs clang and ROCm"]
fn recursion_works_until_the_stack_runs_out() {
    for program in &*PROGRAMS {
        let mut out = [0_u32; 128];
        let mut job = program.job("calls", 128, &[writable(&mut out)]);
        job.run();
        assert_eq!(out[..], [0, 1, 1, 2, 3, 5, 8, 13].repeat(16), "{}", program.name);
        job.launch.packet.private_segment_size -= 2000;
        assert!(job.try_run().unwrap_err().to_string().contains("outside the lane's scratch"));
    }
}

/// Runs a kernel that replaces its first buffer with a function of both.
fn check<T>(kernel: &str, mut random: impl FnMut() -> T, expected: fn(T, T) -> T)
where
    T: Copy + Debug + PartialOrd + FromBytes + IntoBytes + Immutable,
{
    let (a, b): (Vec<_>, Vec<_>) = (0..1 << 16).map(|_| (random(), random())).unzip();
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    for program in &*PROGRAMS {
        let mut out = a.clone();
        program.job(kernel, a.len() as u32, &[writable(&mut out), readable(&b)]).run();
        for ((&a, &b), &found) in a.iter().zip(&b).zip(&out) {
            let wanted = expected(a, b);
            let same = found.as_bytes() == wanted.as_bytes() || is_nan(found) && is_nan(wanted);
            assert!(same, "{kernel} of {a:?} and {b:?} is {wanted:?}, but {} gave {found:?}", program.name);
        }
    }
}

/// The bits of a float. Extreme exponents and short fractions, which lead to ties, are common.
fn float_bits(random: &mut fastrand::Rng, fraction_bits: u32, exponent_bits: u32) -> u64 {
    let (top, near) = ((1 << exponent_bits) - 1, random.u64(..4));
    let exponent = [near, top - near, top / 2 + random.u64(..8), random.u64(..=top)][random.usize(..4)];
    let fraction = random.u64(..1 << fraction_bits);
    let cut = random.u32(..=fraction_bits);
    let fraction = [fraction, fraction >> cut, fraction >> cut << cut][random.usize(..3)];
    (random.u64(..2) << exponent_bits | exponent) << fraction_bits | fraction
}

#[test]
#[ignore = "needs clang and ROCm"]
fn quotients_and_roots_are_correctly_rounded() {
    let random = &mut fastrand::Rng::with_seed(1);
    check("divide_float", || f32::from_bits(float_bits(random, 23, 8) as u32), |a, b| a / b);
    check("divide_double", || f64::from_bits(float_bits(random, 52, 11)), |a, b| a / b);
    check("divide_long", || random.i64(..) >> random.u32(..64) | 1, |a, b| a / b);
    check("root_float", || f32::from_bits(float_bits(random, 23, 8) as u32), |a, _| a.sqrt());
    check("root_double", || f64::from_bits(float_bits(random, 52, 11)), |a, _| a.sqrt());
}

#[test]
#[ignore = "needs clang and ROCm"]
fn atomics_are_atomic_between_threads() {
    let mut total = [0_u32];
    let buffers = &[writable(&mut total)];
    thread::scope(|scope| {
        for program in &*PROGRAMS {
            scope.spawn(|| program.job("count", 128 * 2000, buffers).run());
        }
    });
    assert_eq!(total, [4 * 2000 * 127 * 64]);
}

#[test]
#[ignore = "needs clang and ROCm"]
fn only_a_cooperative_dispatch_keeps_every_work_group_alive() {
    for program in &*PROGRAMS {
        let mut words = [0, 600].map(AtomicU32::new);
        let mut job = program.job("meet", 128 * 600, &[writable(&mut words)]);
        let mut stuck = job.start().unwrap();
        let [arrived, awaited] = &words;
        assert_eq!(stuck.run(&job, ENOUGH).unwrap(), Progress::Sleeping);
        assert!((2..600).contains(&arrived.load(SeqCst)));
        // Now the host lets it go.
        awaited.store(0, SeqCst);
        assert_eq!(stuck.run(&job, ENOUGH).unwrap(), Progress::Done);

        arrived.store(0, SeqCst);
        awaited.store(600, SeqCst);
        job.launch.cooperative = true;
        job.run();
        assert_eq!(arrived.load(SeqCst), 600);
    }
}

#[test]
#[ignore = "needs clang and ROCm"]
fn faults_and_traps_stop_a_dispatch() {
    for program in &*PROGRAMS {
        let mut out = [0_u32; 127];
        let fault = |kernel, buffer| match program.job(kernel, 128, &[buffer]).try_run() {
            Err(Error::Wave { fault, .. }) => fault,
            other => panic!("{other:?}"),
        };
        let (start, access) = (out.as_ptr() as u64, Access::Write);
        assert_eq!(fault("reverse", writable(&mut out)), Fault::Memory { address: start + 127 * 4, access });
        assert_eq!(fault("count", readable(&out)), Fault::Memory { address: start, access });
        assert_eq!(fault("trap", readable(&out)), Fault::Trap(2));

        let mut job = program.job("reverse", 128, &[]);
        job.launch.packet.group_segment_size = 65537;
        assert!(matches!(job.try_run(), Err(Error::InvalidDispatch(_))));
    }
}
