//! `CUTOVER_TRACE`: a line on standard error for each call, written when it returns.
//!
//! ```text
//! cutover: [4021:4023] cuMemAlloc_v2(address=[0x7f31c0a00000], bytes=64) = CUDA_SUCCESS <3.1µs>
//! ```
//!
//! An argument is shown by its `Debug`. A pointer shows its target only if the call itself has read
//! or written there, which [`touch`] records, so tracing a program never makes it fault.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::mem::ManuallyDrop;
use std::process;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use cutover_core::vfs::Amount;

use crate::host::Linux;
use crate::settings;
use crate::status::Status;

/// What a call has done so far.
#[derive(Default)]
struct Record {
    touched: Vec<usize>,
    notes: String,
}

thread_local! {
    /// The innermost call's. It has no destructor, so that calls from exit handlers are traced too.
    static RECORD: ManuallyDrop<RefCell<Option<Record>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// How many more calls are traced. It is [`Amount::AUTO`] until `CUTOVER_TRACE` has been read.
static CALLS_LEFT: AtomicU64 = AtomicU64::new(Amount::AUTO);

/// Whether calls are traced.
#[inline]
pub fn is_on() -> bool {
    CALLS_LEFT.load(Relaxed) != 0 && calls_left() != 0
}

/// How many more calls will be traced, or [`Amount::INF`].
#[cold]
pub fn calls_left() -> u64 {
    let settle = |left| (left == Amount::AUTO).then(calls_at_start);
    CALLS_LEFT.fetch_update(Relaxed, Relaxed, settle).map_or_else(|left| left, |_| calls_at_start())
}

/// [`Amount::AUTO`] goes back to what `CUTOVER_TRACE` said.
pub fn set_calls_left(calls: u64) {
    CALLS_LEFT.store(calls, Relaxed);
}

fn calls_at_start() -> u64 {
    static ON: LazyLock<bool> = LazyLock::new(|| settings::variable("CUTOVER_TRACE").is_some_and(|value| value != "0"));
    if *ON { Amount::INF } else { 0 }
}

/// Counts a line, unless other threads have written the last one meanwhile.
fn take_a_call() -> bool {
    let take = |left: u64| if left >= Amount::AUTO { Some(left) } else { left.checked_sub(1) };
    CALLS_LEFT.fetch_update(Relaxed, Relaxed, take).is_ok()
}

fn with_record<T>(action: impl FnOnce(&mut Record) -> T) -> Option<T> {
    if is_on() { RECORD.with(|record| record.borrow_mut().as_mut().map(action)) } else { None }
}

/// Records that the current call has read or written the target of one of its arguments.
#[inline]
pub fn touch<T>(pointer: *const T) {
    with_record(|record| record.touched.push(pointer.addr()));
}

/// Whether the current call has passed `pointer` to [`touch`].
pub fn was_touched<T>(pointer: *const T) -> bool {
    with_record(|record| record.touched.contains(&pointer.addr())).unwrap_or(false)
}

/// Adds to the current call's line something that its arguments do not show.
pub fn note<T: Debug>(name: &str, find: impl FnOnce() -> Option<T>) {
    if let Some(value) = is_on().then(find).flatten() {
        with_record(|record| write!(record.notes, " {name}={}", show(&value)));
    }
}

/// A call that is being traced.
pub struct Trace {
    /// That of the call whose callback made this one.
    outer: Option<Record>,
    started: Instant,
}

impl Trace {
    #[cold]
    pub fn begin() -> Self {
        Self { outer: RECORD.with(|record| record.replace(Some(Record::default()))), started: Instant::now() }
    }

    /// Writes the call's line.
    pub fn finish(self, function: &str, arguments: &[(&str, &dyn Debug)], status: Status) {
        let elapsed = self.started.elapsed();
        let named = |&(name, value): &(&str, _)| format!("{}={}", name.trim_start_matches('_'), show(value));
        let arguments = arguments.iter().map(named).collect::<Vec<_>>().join(", ");
        let notes = RECORD.with(|record| record.replace(self.outer)).unwrap_or_default().notes;
        if !take_a_call() {
            return;
        }
        // SAFETY: `gettid` has no preconditions.
        let (process, thread) = (process::id(), unsafe { libc::gettid() });
        let status = status.describe().map_or("an unknown code".into(), |(name, _)| name.to_string_lossy());
        Linux
            .write_line(format_args!("[{process}:{thread}] {function}({arguments}){notes} = {status} <{elapsed:.1?}>"));
    }
}

/// A value's `Debug`. Addresses and sizes have one type, so any number of over 32 bits is put in hexadecimal.
fn show(value: &dyn Debug) -> String {
    const SEPARATORS: [char; 6] = [' ', ',', '(', ')', '[', ']'];
    let text = format!("{value:?}");
    if text.starts_with('"') {
        return text;
    }
    let convert = |piece: &str| {
        let word = piece.trim_end_matches(SEPARATORS);
        match word.parse::<u64>() {
            Ok(number) if number > u32::MAX.into() => format!("{number:#x}{}", &piece[word.len()..]),
            _ => piece.into(),
        }
    };
    text.split_inclusive(SEPARATORS).map(convert).collect()
}
