//! What the load calls share: finding an image's bytes, and the options and logs of compilation.

use std::ffi::{OsStr, c_void};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::slice;
use std::time::{Duration, Instant};

use cutover_core::driver::{Driver, Error, Result, ThreadLimit};
use cutover_core::host::Host;
use cutover_core::image::{self, Memory};

use crate::args::{Text, array, write_text};
use crate::host::Linux;

/// The bytes of the image that a caller points to. A wrapper is followed to its fatbins.
///
/// # Safety
/// `start` is null, or points to a whole image that stays unchanged during `'a`.
pub unsafe fn at<'a>(start: *const c_void, driver: &Driver) -> Result<Vec<&'a [u8]>> {
    struct OwnProcess;

    impl Memory for OwnProcess {
        fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
            // SAFETY: `locate` asks only for bytes of the image, which the caller of `at` vouches for.
            Some(unsafe { slice::from_raw_parts(address as *const u8, len) })
        }
    }

    if start.is_null() {
        return Err(Error::InvalidValue);
    }
    Ok(image::locate(&OwnProcess, start as u64, &driver.config().image_limits)?)
}

/// The bytes of an image file. Of one that is too large, just enough for the loader to refuse it.
pub fn read(path: &Text, driver: &Driver) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(OsStr::from_bytes(path.bytes()?))
        .and_then(|file| file.take(driver.config().image_limits.image_bytes as u64 + 1).read_to_end(&mut bytes))
        .map_err(|_| Error::FileNotFound)?;
    Ok(bytes)
}

// `CUjit_option`.
const THREADS_PER_BLOCK: u32 = 1;
const WALL_TIME: u32 = 2;
const INFO_LOG_BUFFER: u32 = 3;
const INFO_LOG_BUFFER_SIZE_BYTES: u32 = 4;
const ERROR_LOG_BUFFER: u32 = 5;
const ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const OPTIMIZATION_LEVEL: u32 = 7;
const TARGET: u32 = 9;
const FALLBACK_STRATEGY: u32 = 10;
const CACHE_MODE: u32 = 14;
const GLOBAL_SYMBOL_COUNT: u32 = 19;
const MAX_THREADS_PER_BLOCK: u32 = 32;
const OVERRIDE_DIRECTIVE_VALUES: u32 = 33;

/// `CU_JIT_BINARY_LOADER_THREAD_COUNT`.
const LAST_OPTION: u32 = 35;
/// `CU_PREFER_BINARY`.
const LAST_FALLBACK: u32 = 1;
/// `CU_JIT_CACHE_OPTION_CA`.
const LAST_CACHE_MODE: u32 = 2;

const MAX_OPTIMIZATION_LEVEL: u32 = 4;

/// The options that ask for a report or limit a launch. The others tune NVIDIA's compiler, and mean
/// nothing to ours. Reports add up over the steps of a link.
#[derive(Default)]
pub struct JitOptions {
    thread_limit: ThreadLimit,
    wall_time: Option<Slot>,
    elapsed: Duration,
    info: Log,
    error: Log,
}

/// The address of one of the caller's option values.
#[derive(Clone, Copy)]
struct Slot(usize);

#[derive(Default)]
struct Log {
    buffer: usize,
    capacity: usize,
    used: usize,
    /// Held the capacity, and is told how much of it is used.
    size: Option<Slot>,
}

impl JitOptions {
    /// # Safety
    /// Both arrays are null or have `count` items. A log buffer among the values is null or has the
    /// size that they give. The values and the buffers stay writable for as long as the result is used.
    pub unsafe fn new(count: u32, options: *const u32, values: *mut usize) -> Result<Self> {
        let mut parsed = Self::default();
        // SAFETY: the caller vouches for the arrays.
        let (options, given) = unsafe { (array(options, count as usize)?, array(values, count as usize)?) };
        for (index, (&option, &value)) in options.iter().zip(given).enumerate() {
            let slot = Some(Slot(values.wrapping_add(index) as usize));
            // A size or a count is an `unsigned int`, so the rest of its slot may hold anything.
            let number = value as u32;
            match option {
                WALL_TIME => parsed.wall_time = slot,
                INFO_LOG_BUFFER => parsed.info.buffer = value,
                INFO_LOG_BUFFER_SIZE_BYTES => (parsed.info.size, parsed.info.capacity) = (slot, number as usize),
                ERROR_LOG_BUFFER => parsed.error.buffer = value,
                ERROR_LOG_BUFFER_SIZE_BYTES => (parsed.error.size, parsed.error.capacity) = (slot, number as usize),
                GLOBAL_SYMBOL_COUNT if number != 0 => return Err(Error::NotSupported("binding host symbols")),
                MAX_THREADS_PER_BLOCK => parsed.thread_limit.threads = number,
                OVERRIDE_DIRECTIVE_VALUES => parsed.thread_limit.overrides = number != 0,
                THREADS_PER_BLOCK if options.contains(&TARGET) => return Err(Error::InvalidValue),
                OPTIMIZATION_LEVEL if number > MAX_OPTIMIZATION_LEVEL => return Err(Error::InvalidValue),
                FALLBACK_STRATEGY if number > LAST_FALLBACK => return Err(Error::InvalidValue),
                CACHE_MODE if number > LAST_CACHE_MODE => return Err(Error::InvalidValue),
                ..=LAST_OPTION => {}
                _ => return Err(Error::InvalidValue),
            }
        }
        Ok(parsed)
    }

    /// Whether the caller will read the causes of failures.
    pub fn has_error_log(&self) -> bool {
        self.error.buffer != 0 && self.error.capacity != 0
    }

    /// Loads a module or a library, as one step.
    pub fn load<T>(mut self, load: impl FnOnce(ThreadLimit) -> Result<T>) -> Result<T> {
        let limit = self.thread_limit;
        self.report(|| load(limit))
    }

    /// Runs a step and adds to the reports. With no error log, the cause of a failure goes to ours.
    pub fn report<T>(&mut self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let outcome = step();
        self.elapsed += started.elapsed();
        if let Some(slot) = self.wall_time {
            slot.set((self.elapsed.as_secs_f32() * 1e3).to_bits() as usize);
        }
        self.info.append("");
        self.error.append(&outcome.as_ref().err().map(Error::to_string).unwrap_or_default());
        if let Err(Error::InvalidPtx(cause) | Error::Build(cause) | Error::InvalidImage(cause)) = &outcome
            && !self.has_error_log()
        {
            Linux.log(format_args!("cannot load a module: {cause}"));
        }
        outcome
    }
}

impl Slot {
    fn set(self, value: usize) {
        // SAFETY: the caller of `JitOptions::new` vouched for the values, and this is one of them.
        unsafe { (self.0 as *mut usize).write(value) }
    }
}

impl Log {
    /// Adds as much as fits, on a line of its own.
    fn append(&mut self, text: &str) {
        let Some(size) = self.size else { return };
        let separator = if self.used > 0 && !text.is_empty() { "\n" } else { "" };
        let (rest, room) = ((self.buffer + self.used) as *mut u8, self.capacity - self.used);
        // SAFETY: the caller of `JitOptions::new` vouched for the buffer, and this is the part not yet used.
        self.used += unsafe { write_text(rest, room, &format!("{separator}{text}")) }.unwrap_or(0);
        size.set(self.used);
    }
}
