//! Tests the stand-in under the real HIP runtime, with kernels that AMD's compiler built.
//!
//! The test program starts itself again under `tests/emulate` for each scenario and chip.

mod hip;

use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use libtest_mimic::{Arguments, Failed, Trial};

use hip::{hip, launch, result};

const SCENARIO: &str = "CUTOVER_TEST_SCENARIO";
const NON_BLOCKING: usize = 1;

/// A name, a body, and what the process must say as it aborts, if it must.
type Scenario = (&'static str, fn(), Option<&'static str>);

const SCENARIOS: [Scenario; 8] = [
    ("copies_pass_through_every_kind_of_memory", copy_through_every_kind_of_memory, None),
    ("one_buffer_appears_at_two_addresses", map_a_buffer_twice, None),
    ("a_kernel_waits_for_another_queue", wait_for_another_queue, None),
    ("scratch_is_granted_and_taken_back", use_scratch, None),
    ("host_memory_that_is_not_mapped_faults", store_to_the_stack, Some("Memory access fault by GPU node-1")),
    ("a_trap_is_a_queue_error", trap, Some("HSA_STATUS_ERROR_EXCEPTION")),
    ("an_unknown_request_is_fatal", make_an_unknown_request, Some("ioctl 0x7f of KFD is not emulated")),
    ("events_follow_the_clock", time_a_sleep, None),
];

fn main() -> ExitCode {
    if let Ok(wanted) = env::var(SCENARIO) {
        let (_, body, _) = SCENARIOS.into_iter().find(|(name, ..)| *name == wanted).expect("a scenario's name");
        body();
        return ExitCode::SUCCESS;
    }
    // With chips innermost, tests that run side by side compile for different ones.
    let trials = SCENARIOS.into_iter().flat_map(|(name, _, last_words)| {
        ["gfx1100", "gfx942"].map(|chip| {
            Trial::test(format!("{chip}::{name}"), move || run(chip, name, last_words))
                .with_kind("needs ROCm")
                .with_ignored_flag(true)
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn run(chip: &str, scenario: &str, last_words: Option<&str>) -> Result<(), Failed> {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../emulate"))
        .args([chip, "--bare", "--", "timeout", "120s"])
        .arg(env::current_exe()?)
        .env(SCENARIO, scenario)
        .output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    match last_words {
        None if output.status.success() => Ok(()),
        Some(words) if !output.status.success() && stderr.contains(words) => Ok(()),
        _ => Err(format!("it ended with {}\n{stderr}", output.status).into()),
    }
}

/// Two numbers that the host and the GPU share.
fn shared_numbers() -> (&'static [AtomicI32; 2], usize) {
    // SAFETY: the arguments are those of HIP's header, and the memory is never freed.
    unsafe {
        let address = result(|address| hip!(hipHostMalloc(address, 8, 0)));
        (address as *mut [i32; 2]).write([0; 2]);
        (&*(address as *const [AtomicI32; 2]), address)
    }
}

fn synchronize() {
    // SAFETY: it takes no arguments.
    unsafe { hip!(hipDeviceSynchronize()) }
}

fn copy_through_every_kind_of_memory() {
    const BYTES: usize = 100_000;
    const INFER_DIRECTION: usize = 4;
    let mut expected: Vec<_> = (0..BYTES).map(|at| (at % 251) as u8).collect();
    let (mut registered, mut copied) = (vec![0_u8; BYTES], vec![0_u8; BYTES]);
    // SAFETY: the arguments are those of HIP's header, and every buffer has that many bytes.
    unsafe {
        let device = result(|address| hip!(hipMalloc(address, BYTES)));
        let managed = result(|address| hip!(hipMallocManaged(address, BYTES, 1)));
        let pinned = result(|address| hip!(hipHostMalloc(address, BYTES, 0)));
        hip!(hipHostRegister(registered.as_mut_ptr(), BYTES, 0));
        hip!(hipMemcpy(device, expected.as_ptr(), BYTES, INFER_DIRECTION));
        hip!(hipMemset(device + 3, 7, 1000));
        let way = [device, registered.as_mut_ptr() as usize, managed, pinned, device, copied.as_mut_ptr() as usize];
        for step in way.windows(2) {
            hip!(hipMemcpy(step[1], step[0], BYTES, INFER_DIRECTION));
        }
    }
    expected[3..1003].fill(7);
    assert!(copied == expected);
}

fn map_a_buffer_twice() {
    const BYTES: usize = 2 << 20;
    // Pinned memory on device 0, which that device may read and write.
    let (properties, access) = ([1_u32, 0, 1, 0, 0, 0, 0, 0], [1_u32, 0, 3]);
    let mut number = 0_i32;
    // SAFETY: the arguments are those of HIP's header.
    unsafe {
        let first = result(|address| hip!(hipMemAddressReserve(address, 2 * BYTES, 0, 0, 0)));
        let buffer = result(|buffer| hip!(hipMemCreate(buffer, BYTES, properties.as_ptr(), 0)));
        for address in [first, first + BYTES] {
            hip!(hipMemMap(address, BYTES, 0, buffer, 0));
            hip!(hipMemSetAccess(address, BYTES, access.as_ptr(), 1));
        }
        launch(c"store_one", 0, first + 64);
        hip!(hipMemcpyDtoH(&raw mut number, first + BYTES + 64, 4));
    }
    assert_eq!(number, 1);
}

fn wait_for_another_queue() {
    let (numbers, address) = shared_numbers();
    for kernel in [c"copy_when_set", c"store_one"] {
        // SAFETY: the arguments are those of HIP's header.
        launch(kernel, result(|stream| unsafe { hip!(hipStreamCreateWithFlags(stream, NON_BLOCKING)) }), address);
    }
    synchronize();
    assert_eq!(numbers[1].load(Ordering::SeqCst), 1);
}

fn use_scratch() {
    let (numbers, address) = shared_numbers();
    numbers[0].store(3, Ordering::SeqCst);
    for kernel in [c"small_scratch", c"large_scratch", c"large_scratch"] {
        launch(kernel, 0, address);
    }
    synchronize();
    assert_eq!(numbers[0].load(Ordering::SeqCst), 6561);
}

fn store_to_the_stack() {
    let mut number = 0_i32;
    launch(c"store_one", 0, &raw mut number as usize);
    synchronize();
}

fn trap() {
    launch(c"trap", 0, 0);
    synchronize();
}

fn make_an_unknown_request() {
    assert!(env::var_os("CUTOVER_EMULATED_CHIP").is_some(), "this is only for the stand-in");
    // SAFETY: the path is a C string, and the request has no argument.
    unsafe { libc::ioctl(libc::open(c"/dev/kfd".as_ptr(), libc::O_RDWR), 0x4b7f, 0) };
}

fn time_a_sleep() {
    let (sleep, started) = (Duration::from_millis(50), Instant::now());
    let mut milliseconds = 0_f32;
    // SAFETY: the arguments are those of HIP's header.
    unsafe {
        let [before, after] = [sleep, Duration::ZERO].map(|then| {
            let event = result(|event| hip!(hipEventCreate(event)));
            hip!(hipEventRecord(event, 0));
            hip!(hipEventSynchronize(event));
            thread::sleep(then);
            event
        });
        hip!(hipEventElapsedTime(&raw mut milliseconds, before, after));
    }
    // The runtime estimates the clock's rate, so the lower bound has some slack.
    assert!((45.0..=started.elapsed().as_secs_f32() * 1000.0).contains(&milliseconds), "{milliseconds} ms");
}
