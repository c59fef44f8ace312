//! One guest attacks, and another must not notice.

use cutover_core::image::fatbin::{EntryKind, Target};
use cutover_core::image::{Compression, FatbinWriter};
use cutover_embed::{Driver, ErrorKind, Function, Module, Progress, Shape};
use cutover_embedding_tests::{KERNELS, heap};

use crate::{assert_fails, assert_works, compile, download, driver, run, upload};

/// What the other guest holds.
struct Victim {
    module: Module,
    kernel: Function,
    bytes: u64,
}

/// Runs an attack while another guest is in the middle of a launch.
fn beside_a_victim(attack: impl FnOnce(&mut Driver, &Victim)) {
    let [mut attacker, mut other] = [(); 2].map(|()| driver(|limits| limits.steps = Some(200_000)));
    // Both make the same calls, so that their numbers would be the same if they could.
    let [_, victim] = [&mut attacker, &mut other].map(|driver| {
        let module = driver.load(KERNELS.as_bytes()).unwrap();
        Victim {
            module,
            kernel: driver.function(module, "increment").unwrap(),
            bytes: upload(driver, &[7; 64]).unwrap(),
        }
    });
    other.launch(victim.kernel, Shape::linear(1, 64), &[&victim.bytes.to_le_bytes()]).unwrap();
    assert_eq!(other.poll(5), Ok(Progress::Running));

    attack(&mut attacker, &victim);
    other.wait().unwrap();
    assert_eq!(download(&mut other, victim.bytes, 64), [8; 64]);
    attacker.reset().unwrap();
    assert_works(&mut attacker);
}

#[test]
fn anothers_addresses_are_refused() {
    beside_a_victim(|attacker, &Victim { bytes, .. }| {
        let own = attacker.allocate(64).unwrap();
        for outcome in [
            attacker.write(bytes, &[0]),
            attacker.read(bytes, &mut [0]),
            attacker.fill(bytes, 0, 1),
            attacker.copy(bytes, own, 1),
            attacker.copy(own, bytes, 1),
            attacker.free(bytes),
        ] {
            assert_fails(outcome, ErrorKind::InvalidArgument, "");
        }
        assert_fails(run(attacker, "increment", 1, &[&bytes.to_le_bytes()]), ErrorKind::Fault, "illegal address");
    });
}

#[test]
fn the_hosts_addresses_are_refused() {
    beside_a_victim(|attacker, _| {
        let secret = Box::new(7u8);
        let address = (&raw const *secret).addr() as u64;
        assert_fails(attacker.read(address, &mut [0]), ErrorKind::InvalidArgument, "");
        assert_fails(run(attacker, "increment", 1, &[&address.to_le_bytes()]), ErrorKind::Fault, "illegal address");
        assert_eq!(*secret, 7);
    });
}

#[track_caller]
fn assert_unknown(driver: &mut Driver, module: Module, kernel: Function) {
    assert_fails(driver.launch(kernel, Shape::linear(1, 1), &[&[0; 8]]), ErrorKind::InvalidHandle, "handle");
    assert_fails(driver.function(module, "spin"), ErrorKind::InvalidHandle, "handle");
    assert_fails(driver.variable(module, "step"), ErrorKind::InvalidHandle, "handle");
    assert_fails(driver.unload(module), ErrorKind::InvalidHandle, "handle");
}

#[test]
fn anothers_handles_are_refused() {
    beside_a_victim(|attacker, victim| assert_unknown(attacker, victim.module, victim.kernel));
}

#[test]
fn stale_and_confused_handles_are_refused() {
    beside_a_victim(|attacker, _| {
        for by_reset in [false, true] {
            let (module, bytes) = (attacker.load(KERNELS.as_bytes()).unwrap(), attacker.allocate(8).unwrap());
            let kernel = attacker.function(module, "increment").unwrap();
            assert_unknown(attacker, Module(kernel.0), Function(module.0));
            if by_reset { attacker.reset() } else { attacker.unload(module).and_then(|()| attacker.free(bytes)) }
                .unwrap();

            assert_works(attacker);
            assert_unknown(attacker, module, kernel);
            assert_fails(attacker.free(bytes), ErrorKind::InvalidArgument, "no allocation");
            assert_fails(attacker.write(bytes, &[0]), ErrorKind::InvalidArgument, "");
        }
    });
}

#[test]
fn an_endless_loop_runs_out_of_steps() {
    beside_a_victim(|attacker, _| {
        assert_fails(run(attacker, "spin", 32, &[]), ErrorKind::OutOfSteps, "steps");
        assert_fails(attacker.allocate(1), ErrorKind::OutOfSteps, "steps");
    });
}

#[test]
fn an_endless_grid_runs_out_of_steps() {
    beside_a_victim(|attacker, _| {
        let kernel = compile(attacker, ".version 8.0 .target sm_86 .entry k() {}", "k").unwrap();
        attacker.launch(kernel, Shape::new([i32::MAX as u32, 65_535, 65_535], [1; 3]), &[]).unwrap();
        assert_fails(attacker.wait(), ErrorKind::OutOfSteps, "steps");
    });
}

#[test]
fn an_endless_loop_is_paused_resumed_and_cancelled() {
    beside_a_victim(|attacker, _| {
        let kernel = compile(attacker, KERNELS, "spin").unwrap();
        (0..2).for_each(|_| attacker.launch(kernel, Shape::linear(1, 32), &[]).unwrap());
        (0..100).for_each(|_| assert_eq!(attacker.poll(1000), Ok(Progress::Running)));
        attacker.cancel().unwrap();
        assert_fails(attacker.poll(1000), ErrorKind::Cancelled, "cancelled");
    });
}

#[test]
fn endless_recursion_overflows_its_stack() {
    beside_a_victim(|attacker, _| {
        assert_fails(run(attacker, "recurse", 32, &[&u32::MAX.to_le_bytes()]), ErrorKind::Fault, "stack_overflow");
    });
}

/// A fatbin whose zstd frame has so many blocks of 128 KiB, and which claims a length for them.
pub fn bomb(blocks: usize, claimed: u64) -> Vec<u8> {
    const RUN_OF_SPACES: [u8; 4] = [2, 0, 0x10, b' '];
    let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &RUN_OF_SPACES.repeat(blocks), &[1, 0, 0]].concat();
    let mut writer = FatbinWriter::new();
    let mut fatbin =
        writer.add(EntryKind::PTX, Target::portable(86), Compression::None, &frame).unwrap().finish().unwrap();
    fatbin[32..36].copy_from_slice(&(frame.len() as u32).to_le_bytes());
    fatbin[57] = 0x80;
    fatbin[72..80].copy_from_slice(&claimed.to_le_bytes());
    fatbin
}

#[test]
fn a_decompression_bomb_is_refused_with_little_memory() {
    beside_a_victim(|attacker, _| {
        // It is a sound frame: these spaces get as far as the parser.
        assert_fails(attacker.load(&bomb(2, 256 << 10)), ErrorKind::InvalidCode, ".version");
        let (honest, lying) = (bomb(1 << 16, 8 << 30), bomb(1 << 16, 1000));
        heap::within(1 << 20, || {
            assert_fails(attacker.load(&honest), ErrorKind::OverLimit, "unpacked entry");
            assert_fails(attacker.load(&lying), ErrorKind::InvalidImage, "zstd frame");
        });
    });
}

#[test]
fn fresh_memory_never_shows_old_bytes() {
    let mut drivers = [(); 2].map(|()| driver(|_| {}));
    for turn in 0..6 {
        let driver = &mut drivers[turn % 2];
        let address = driver.allocate(5000).unwrap();
        assert!(download(driver, address, 5000) == [0; 5000]);
        driver.fill(address, 0xff, 5000).unwrap();
        run(driver, "snoop", 1, &[&address.to_le_bytes()]).unwrap();
        assert_eq!(download(driver, address, 9), [0, 0, 0, 0, 0, 0, 0, 0, 0xff]);
        driver.free(address).unwrap();
    }
}

#[test]
fn a_driver_that_is_dropped_mid_launch_gives_all_back() {
    let ((), usage) = heap::measure(|| {
        let mut driver = driver(|limits| limits.steps = None);
        assert_works(&mut driver);
        let kernel = compile(&mut driver, KERNELS, "spin").unwrap();
        driver.launch(kernel, Shape::linear(1, 32), &[]).unwrap();
        assert_eq!(driver.poll(1000), Ok(Progress::Running));
    });
    assert_eq!(usage.kept, 0);
}
