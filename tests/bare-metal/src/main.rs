//! Runs Cutover with no operating system. Any failure is a panic, which ends the machine with another status.

#![no_std]
#![no_main]

extern crate alloc;

mod machine;
mod tables;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};

use cutover_core::driver::ContextHandle;
use cutover_core::memfile::MemFile;
use cutover_embed::{Driver, ErrorKind, Host, Limits, Progress, Shape};

use machine::Machine;

const FATBIN: &[u8] = include_bytes!("../kernels.fatbin");

fn main() {
    let mut limits = Limits::default();
    (limits.memory_bytes, limits.working_bytes, limits.steps) = (1 << 20, 1 << 20, Some(10_000));
    let [mut good, mut hostile] = [(); 2].map(|()| Driver::isolated(Arc::new(Machine), limits.clone()).unwrap());

    call_through_a_table(&good);
    let values = reverse(&mut good);
    refuse(&mut hostile, values);
    check_reversed(&mut good, values);
    good.describe(&mut Machine).unwrap();
}

fn call_through_a_table(driver: &Driver) {
    const CONTEXT_QUERIES: u128 = 0x21318c60_9714_3248_8ca6_41ff7324c8f2;
    const CONTEXT_ID: usize = 4;
    let table = tables::find(driver.core(), CONTEXT_QUERIES).unwrap();
    // SAFETY: the table has a function of this type in that slot.
    let context_id = unsafe { *table.cast::<extern "C" fn(usize, &mut u64) -> u32>().add(CONTEXT_ID) };
    let mut id = 0;
    assert_eq!((context_id(0, &mut id), Ok(id)), (0, driver.core().context_id(ContextHandle::NULL)));
    assert_ne!(context_id(1, &mut id), 0);
    Machine.log(format_args!("an export table gave the context's id: {id:#x}"));
}

fn reverse(driver: &mut Driver) -> u64 {
    let module = driver.load_from(MemFile::from(FATBIN)).unwrap();
    let (reverse, values) = (driver.function(module, "reverse").unwrap(), driver.allocate(256).unwrap());
    let bytes: Vec<u8> = (0..64u8).flat_map(|index| f32::from(index).to_le_bytes()).collect();
    driver.write(values, &bytes).unwrap();
    driver.launch(reverse, Shape::linear(1, 64), &[&values.to_le_bytes()]).unwrap();
    while driver.poll(10).unwrap() == Progress::Running {}
    values
}

fn refuse(driver: &mut Driver, others_memory: u64) {
    static OURS: AtomicU32 = AtomicU32::new(7);
    let victims = [OURS.as_ptr().addr() as u64, others_memory].map(u64::to_le_bytes);
    let attacks: [(_, &[&[u8]], _); 3] = [
        ("overwrite", &[&victims[0]], ErrorKind::Fault),
        ("overwrite", &[&victims[1]], ErrorKind::Fault),
        ("spin", &[], ErrorKind::OutOfSteps),
    ];
    for (name, arguments, kind) in attacks {
        let kernel = driver.load(FATBIN).and_then(|module| driver.function(module, name)).unwrap();
        driver.launch(kernel, Shape::linear(1, 1), arguments).unwrap();
        assert_eq!(driver.wait().unwrap_err().kind(), kind);
        driver.reset().unwrap();
    }
    assert_eq!(OURS.load(Ordering::Relaxed), 7);
}

fn check_reversed(driver: &mut Driver, values: u64) {
    let mut words = [[0; 4]; 64];
    driver.read(values, words.as_flattened_mut()).unwrap();
    assert!(words.into_iter().map(f32::from_le_bytes).eq((0..64u8).rev().map(|index| f32::from(index) / 2.0)));
    Machine.log(format_args!("the kernel reversed 64 floats"));
}
