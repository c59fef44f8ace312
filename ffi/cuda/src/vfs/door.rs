//! The threads that own the sockets. They only carry lines, so a client that stalls holds up nothing but its own.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use cutover_core::vfs::wire::{MAX_REQUEST_BYTES, Reply};

use super::socket::{self, Socket};
use super::{Batch, Conversation, spawn};

const MAX_CLIENTS: usize = 32;

/// What Linux shows in place of every user that a namespace cannot name. It proves nothing.
const UNMAPPED_USER: u32 = 65534;

/// Takes connections until the process ends, or the system refuses.
pub fn serve(callers: &Sender<Conversation>) {
    if leave_the_programs_descriptors().is_err() {
        return;
    }
    let Ok(listener) = Socket::listen(&socket::address(process::id())) else { return };
    let seats = Arc::new(());
    while let Ok(client) = listener.accept() {
        // It is asked each time, since a program can change its user.
        let own_user = rustix::process::geteuid().as_raw();
        if !socket::peer(&client).is_ok_and(|peer| peer.uid == own_user && peer.uid != UNMAPPED_USER) {
            let _ = send(&client, &Reply::Refused("only the same user can connect".into()));
        } else if Arc::strong_count(&seats) > MAX_CLIENTS {
            let _ = send(&client, &Reply::Refused(format!("it has {MAX_CLIENTS} clients already")));
        } else {
            let (callers, seat) = (callers.clone(), seats.clone());
            spawn("cutover-vfs-io", move || {
                let _ = carry(&client, &callers);
                drop(seat);
            });
        }
    }
}

/// Gives this thread, and those that it starts, an empty table of descriptors.
fn leave_the_programs_descriptors() -> io::Result<()> {
    // SAFETY: the flag makes it close only this thread's copies, and this thread has no use for them.
    match unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn send(mut client: &Socket, reply: &Reply) -> io::Result<()> {
    client.write_all(format!("{reply}\n").as_bytes())
}

/// Passes requests and answers on, until either side hangs up.
fn carry(mut client: &Socket, callers: &Sender<Conversation>) -> Option<()> {
    let ((to_driver, requests), (replies, from_driver)) = (mpsc::channel(), mpsc::sync_channel(1));
    callers.send(Conversation { requests, replies }).ok()?;
    send(client, &Reply::Ready).ok()?;
    let mut input = BufReader::new(client);
    loop {
        let mut line = String::new();
        input.by_ref().take(MAX_REQUEST_BYTES as u64).read_line(&mut line).ok()?;
        // A line that was cut short could set half a value.
        to_driver.send(line.strip_suffix('\n')?.into()).ok()?;
        loop {
            let Batch { lines, is_last } = from_driver.recv().ok()?;
            client.write_all(lines.as_bytes()).ok()?;
            if is_last {
                break;
            }
        }
    }
}
