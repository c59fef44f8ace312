//! What the areas share.

use std::any::type_name;
use std::env;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use cutover_tests::{Backend, Buffer, Function, Module, Status, Test, ok};

pub const KERNELS: &str = include_str!("kernels.ptx");
pub const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n";

pub const ONE: [u32; 3] = [1, 1, 1];
pub const NON_BLOCKING: u32 = 1;

/// Where pinned memory exists.
pub const HOSTED: &[Backend] = &[Backend::Interp, Backend::Cpu, Backend::Hip, Backend::LevelZero, Backend::Nvidia];
/// For Cutover's own behaviour, where the backend does not matter.
pub const ONCE: &[Backend] = &[Backend::Interp];

/// Numbers that no driver hands out.
pub const MADE_UP: [u64; 3] = [0x1234, 0xdead_beef_0000, u64::MAX];

/// A test that is named after its function.
pub fn test<F: Fn() + Send + Sync + 'static>(body: F) -> Test {
    Test::new(type_name::<F>().trim_start_matches("api::"), body)
}

/// As [`test`], for what NVIDIA's driver need not do.
pub fn our_test<F: Fn() + Send + Sync + 'static>(body: F) -> Test {
    test(body).only_on(&Backend::OURS)
}

/// Level Zero, if it is the emulated one.
pub fn emulated_level_zero() -> &'static [Backend] {
    if env::var_os("ZE_ENABLE_ALT_DRIVERS").is_some() { &[Backend::LevelZero] } else { &[] }
}

/// For a test whose kernel ends with [`illegal_address`].
pub fn needs_faults(test: Test) -> Test {
    let real = if emulated_level_zero().is_empty() { &[Backend::LevelZero][..] } else { &[] };
    test.left_out_on(real, "an Intel GPU may ignore an illegal address")
}

/// What comes of an illegal address. Level Zero can only tell that the device is lost.
pub fn illegal_address() -> Status {
    if Backend::current() == Some(Backend::LevelZero) { Status::LAUNCH_FAILED } else { Status::ILLEGAL_ADDRESS }
}

/// Asserts a call's error code: `fails!(INVALID_VALUE, cuInit(1))`.
macro_rules! fails {
    ($status:ident, $($call:tt)*) => {
        assert_eq!(cutover_tests::cu!($($call)*), cutover_tests::Status::$status, "{}", stringify!($($call)*))
    };
}

/// What a successful call stores through its first argument: `get!(u64, cuMemAlloc_v2(64))`.
macro_rules! get {
    ($type:ty, $name:ident($($argument:expr),*)) => {{
        let mut value = <$type>::default();
        cutover_tests::ok!($name(&mut value, $($argument),*));
        value
    }};
}

pub(crate) use {fails, get};

/// Queues `values[i] = values[i] * factor + addend` in blocks of one thread.
pub fn multiply_add(module: Module, stream: u64, values: Buffer, factor: u32, addend: u32) {
    let arguments: [&[u8]; 3] = [&factor.to_le_bytes(), &values.argument(), &addend.to_le_bytes()];
    let grid = [values.bytes as u32 / 4, 1, 1];
    assert_eq!(module.function("multiply_add").launch(grid, ONE, 0, stream, &arguments), Status::SUCCESS);
}

/// Words of pinned memory, which the host and kernels share.
pub fn pinned(words: usize) -> (Buffer, &'static [AtomicU32]) {
    const DEVICE_MAP: u32 = 2;
    let bytes = words * 4;
    let address = get!(u64, cuMemHostAlloc(bytes, DEVICE_MAP));
    // SAFETY: the allocation is aligned and has that size, and no test uses it after freeing it.
    let words = unsafe { std::slice::from_raw_parts(address as *const AtomicU32, words) };
    words.iter().for_each(|word| word.store(0, Ordering::Relaxed));
    (Buffer { address, bytes }, words)
}

/// A kernel that holds up its stream until the host lets it go.
pub struct Gate(&'static AtomicU32);

impl Gate {
    pub fn close(module: Module, stream: u64) -> Self {
        // Loading a kernel later could wait for the gate, on NVIDIA's driver.
        let _: Function = module.function("multiply_add");
        let (flag, words) = pinned(1);
        assert_eq!(module.function("hold").launch(ONE, ONE, 0, stream, &[&flag.argument()]), Status::SUCCESS);
        Self(&words[0])
    }

    pub fn open(self) {}
}

/// Dropping opens it, so that a failed test does not hang in the destruction of its context.
impl Drop for Gate {
    fn drop(&mut self) {
        self.0.store(1, Ordering::Release);
    }
}

/// A file of each of the toolkits that `tests/setup-toolkits.sh` installs.
pub fn toolkit_files(file: &str) -> [PathBuf; 2] {
    let default = || env::home_dir().unwrap().join(".cache/cutover-toolkits");
    let root = env::var_os("CUTOVER_TOOLKITS").map_or_else(default, PathBuf::from);
    ["cuda-12.9", "cuda-13.2"].map(|toolkit| root.join(toolkit).join("targets/x86_64-linux").join(file))
}

pub fn start() {
    ok!(cuInit(0));
}

/// Asserts that `text` is exactly one line from the driver, which has all of `parts`.
#[track_caller]
pub fn assert_one_line(text: &str, parts: &[&str]) {
    let whole = text.lines().count() == 1 && text.starts_with("cutover: ");
    assert!(whole && parts.iter().all(|part| text.contains(part)), "wanted one line with {parts:?}, got {text:?}");
}
