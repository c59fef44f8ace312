//! Serves the object tree to other processes of the same user. `docs/vfs.md` is its manual.
//!
//! The threads in [`door`] have a table of descriptors to themselves, where the program cannot close, count or
//! inherit a socket. They cannot call the driver, since a GPU's runtime needs the program's table. So each
//! connection has a second thread that does, and a channel each way between the two.

mod client;
mod door;
mod socket;

use std::fmt::Write;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{mem, ptr, thread};

use cutover_core::driver::Driver;
use cutover_core::vfs::wire::{self, Reply};
use cutover_core::vfs::{Error, Node, Tree, Ulunits};

pub use client::{Client, Failure};
pub use socket::{address, peer};

use crate::log::Verbosity;
use crate::{settings, trace};

/// How much of an answer is gathered before it is passed on.
const BATCH_BYTES: usize = 32 << 10;

/// The driver's end of a connection.
struct Conversation {
    requests: Receiver<String>,
    replies: SyncSender<Batch>,
}

/// Whole lines of an answer.
struct Batch {
    lines: String,
    is_last: bool,
}

/// Starts serving, unless that is turned off. A program runs as well without, so a failure is not reported.
///
/// It does not wait for the threads: the caller may be a constructor, and hold the loader's lock that they need.
pub fn start(driver: &Arc<Driver>) {
    // SAFETY: it only reads what the kernel passed to the program.
    let has_more_rights_than_its_user = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    if has_more_rights_than_its_user || settings::variable("CUTOVER_VFS").is_some_and(|value| value.trim() != "1") {
        return;
    }
    let (driver, (callers, conversations)) = (driver.clone(), mpsc::channel());
    with_signals_blocked(|| {
        spawn("cutover-vfs-io", move || door::serve(&callers));
        spawn("cutover-vfs", move || {
            for conversation in conversations {
                let tree = Process(driver.clone());
                spawn("cutover-vfs", move || converse(&tree, &conversation));
            }
        });
    });
}

/// A thread that cannot start drops what it was given, which closes its connection.
fn spawn(name: &str, body: impl FnOnce() + Send + 'static) {
    let _ = thread::Builder::new().name(name.into()).spawn(body);
}

/// Threads inherit the mask, so none of the program's signals can land on ours, even as they start.
fn with_signals_blocked(body: impl FnOnce()) {
    // SAFETY: zeros are a valid set, and only this thread's mask changes, until it is put back.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, &raw mut before);
        body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut());
    }
}

fn converse(tree: &Process, Conversation { requests, replies }: &Conversation) {
    let mut lines = String::new();
    for request in requests {
        wire::answer(tree, &request, &mut |reply| {
            let _ = writeln!(lines, "{reply}");
            let is_last = matches!(reply, Reply::Done(_));
            let is_due = is_last || lines.len() >= BATCH_BYTES;
            let has_hung_up = is_due && replies.send(Batch { lines: mem::take(&mut lines), is_last }).is_err();
            if has_hung_up { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
}

/// The driver's tree, with the settings that belong to the whole process.
struct Process(Arc<Driver>);

impl Tree for Process {
    fn root(&self) -> Node<'_> {
        let set_verbosity = |text: &str| {
            let refusal = || Error::Invalid("the value must be off, warn or debug".into());
            Verbosity::named(text).map(Verbosity::choose).ok_or_else(refusal)
        };
        let set_trace = |text: &str| text.parse().map(|Ulunits(calls)| trace::set_calls_left(calls));
        let settings = [
            ("log_level", Node::setting(|| Verbosity::current().name(), set_verbosity)),
            ("trace", Node::setting(|| Ulunits(trace::calls_left()), set_trace)),
        ];
        self.0.root().with("settings", Node::directory(|| settings))
    }
}
