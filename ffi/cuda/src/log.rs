//! The driver's error log, which `cuLogs*` reads: why each call failed, and what the driver has told the user.
//!
//! A message may be added under the driver's locks, so listeners hear of it only as a call returns.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cutover_core::driver::{Error, Result};

use crate::process;

const LOST: &str = "[W] older messages are left out\n";
/// The most that a dump takes, with its NUL, as the reference promises.
pub const DUMP_BYTES: usize = 25_600;
const KEPT_BYTES: usize = DUMP_BYTES - LOST.len() - 1;
const MESSAGE_BYTES: usize = 2048;

/// `CUlogLevel`.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Level {
    Error = 0,
    Warning = 1,
}

/// How much of the log also goes to standard error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Off,
    /// The driver's messages.
    Warn,
    /// Those, and why each call failed.
    Debug,
}

static VERBOSITY: AtomicUsize = AtomicUsize::new(Verbosity::Warn as usize);

impl Verbosity {
    const ALL: [Self; 3] = [Self::Off, Self::Warn, Self::Debug];

    pub fn current() -> Self {
        Self::ALL[VERBOSITY.load(Ordering::Relaxed)]
    }

    pub fn choose(self) {
        VERBOSITY.store(self as usize, Ordering::Relaxed);
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Debug => "debug",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name))
    }
}

/// A `CUlogIterator`: the number of a message. It wraps.
pub type Position = u32;

#[derive(Clone)]
struct Message {
    level: Level,
    line: String,
}

struct Log {
    messages: VecDeque<Message>,
    /// Of the lines, each with its end.
    bytes: usize,
    end: Position,
}

static LOG: Mutex<Log> = Mutex::new(Log { messages: VecDeque::new(), bytes: 0, end: 0 });

impl Log {
    /// The messages from `start` on, and whether some of them have been dropped.
    fn since(&self, start: Position) -> (Vec<Message>, bool) {
        let (wanted, kept) = (self.end.wrapping_sub(start) as usize, self.messages.len());
        (self.messages.range(kept.saturating_sub(wanted)..).cloned().collect(), wanted > kept)
    }
}

/// Adds a message, and drops the oldest to make room.
pub fn add(level: Level, text: fmt::Arguments<'_>) {
    let letter = match level {
        Level::Error => 'E',
        Level::Warning => 'W',
    };
    let mut line = format!("[{letter}] {text}").replace(char::is_control, " ");
    line.truncate(line.floor_char_boundary(MESSAGE_BYTES));
    let Ok(mut log) = lock(&LOG) else { return };
    log.bytes += line.len() + 1;
    log.end = log.end.wrapping_add(1);
    log.messages.push_back(Message { level, line });
    while log.bytes > KEPT_BYTES
        && let Some(oldest) = log.messages.pop_front()
    {
        log.bytes -= oldest.line.len() + 1;
    }
}

/// Where the next message will be.
pub fn end() -> Result<Position> {
    Ok(lock(&LOG)?.end)
}

/// The newest of the messages from `start` on that fit `room` bytes, and the position after them.
/// Fails if there are some and none fits.
pub fn dump(start: Position, room: usize) -> Result<(String, Position)> {
    let log = lock(&LOG)?;
    let (messages, dropped) = log.since(start);
    let mut lines: Vec<_> = messages.into_iter().map(|message| message.line + "\n").collect();
    if dropped || lines.iter().map(String::len).sum::<usize>() > room {
        let left = room.checked_sub(LOST.len());
        let fitting = lines.iter().rev().scan(left, |left, line| {
            *left = left.and_then(|left| left.checked_sub(line.len()));
            *left
        });
        match fitting.count() {
            0 => return Err(Error::InvalidValue),
            count => drop(lines.splice(..lines.len() - count, [LOST.to_owned()])),
        }
    }
    Ok((lines.concat(), log.end))
}

/// Takes a message's level and its text.
pub type Listener = Box<dyn Fn(Level, &str) + Send + Sync>;

struct Listeners {
    /// Each with its handle, and the first message that it has not heard.
    all: Vec<(usize, Position, Listener)>,
    handles: usize,
}

/// Held while a listener runs, so that none runs once it has been removed.
static LISTENERS: Mutex<Listeners> = Mutex::new(Listeners { all: Vec::new(), handles: 0 });
static HAS_LISTENERS: AtomicBool = AtomicBool::new(false);

fn listeners() -> Result<MutexGuard<'static, Listeners>> {
    if process::is_in_callback() { Err(Error::NotPermitted) } else { lock(&LISTENERS) }
}

/// Has `listener` called with each later message, and gives a handle that is not null.
pub fn listen(listener: Listener) -> Result<usize> {
    let Listeners { all, handles } = &mut *listeners()?;
    *handles += 1;
    all.push((*handles, end()?, listener));
    HAS_LISTENERS.store(true, Ordering::Relaxed);
    Ok(*handles)
}

/// Removes a listener.
pub fn stop_listening(handle: usize) -> Result<()> {
    let all = &mut listeners()?.all;
    drop(all.remove(all.iter().position(|listener| listener.0 == handle).ok_or(Error::InvalidValue)?));
    HAS_LISTENERS.store(!all.is_empty(), Ordering::Relaxed);
    Ok(())
}

/// Tells the listeners what is new. Call it with none of the driver's locks held.
#[inline]
pub fn deliver() {
    if HAS_LISTENERS.load(Ordering::Relaxed) && !process::is_in_callback() {
        // In a forked child, there is nobody who may be told.
        let _ = tell_listeners();
    }
}

/// Never waits for another thread's listener, which may need a lock that our caller holds. It asks
/// that thread to go round again instead.
fn tell_listeners() -> Result<()> {
    static ASKED: AtomicBool = AtomicBool::new(false);
    ASKED.store(true, Ordering::SeqCst);
    while ASKED.load(Ordering::SeqCst)
        && let Ok(mut listeners) = LISTENERS.try_lock()
    {
        ASKED.store(false, Ordering::SeqCst);
        for (_, heard, listener) in &mut listeners.all {
            let (messages, end) = lock(&LOG).map(|log| (log.since(*heard).0, log.end))?;
            *heard = end;
            process::call_back(|| messages.iter().for_each(|message| listener(message.level, &message.line)));
        }
    }
    Ok(())
}

/// Fails in a forked child, where the lock may be held for ever.
fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    if process::is_forked() {
        return Err(Error::NotInitialized);
    }
    Ok(mutex.lock().unwrap_or_else(PoisonError::into_inner))
}
