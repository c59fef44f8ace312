//! The way to `cutover serve`.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::{env, ptr};

use cutover_remote::Remote;
use embedded_io_adapters::std::FromStd;
use rangemap::RangeSet;

use crate::host::Linux;
use crate::vfs::peer;

/// No process has addresses from here on, but a GPU may.
const USER_SPACE_END: u64 = 1 << 56;

/// The connection, once there is one.
static DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);

/// Connects to the server at `CUTOVER_SOCKET`.
pub fn connect() -> Result<Remote, String> {
    let path = env::var_os("CUTOVER_SOCKET").filter(|path| !path.is_empty());
    let path = path.ok_or("CUTOVER_SOCKET does not name the socket of a `cutover serve`")?;
    let complaint = |cause: &dyn std::fmt::Display| format!("the server at {} cannot be used: {cause}", path.display());
    let stream = UnixStream::connect(&path).map_err(|error| complaint(&error))?;

    // In a shared folder anyone could have made it, and a server sees and changes all of a guest's data.
    let owner = peer(&stream).map_err(|error| complaint(&error))?.uid;
    if ![0, rustix::process::geteuid().as_raw()].contains(&owner) {
        return Err(complaint(&format_args!("it is run by the user {owner}")));
    }
    let descriptor = stream.as_raw_fd();
    let remote = Remote::connect(FromStd::new(stream), Arc::new(Linux)).map_err(|error| complaint(&error))?;
    DESCRIPTOR.store(descriptor, Ordering::Relaxed);
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(after_fork_in_child)) };
    // SAFETY: nothing in this library makes a reference into an allocation, and a program keeps what it registers.
    Ok(unsafe { remote.with_host_memory(claim) })
}

/// A child cannot use the driver, and would keep the server from noticing its parent's end.
extern "C" fn after_fork_in_child() {
    let descriptor = DESCRIPTOR.swap(-1, Ordering::Relaxed);
    if descriptor >= 0 {
        // SAFETY: its owner is never used or dropped in a child.
        unsafe { libc::close(descriptor) };
    }
}

/// Reserves the pages of a range for good. Small allocations share them, and the server will use them again.
fn claim(address: u64, bytes: u64) -> bool {
    static CLAIMED: LazyLock<Mutex<RangeSet<u64>>> = LazyLock::new(Mutex::default);
    if address >= USER_SPACE_END {
        return true;
    }
    let page = rustix::param::page_size() as u64;
    let pages = address / page * page..(address + bytes.min(USER_SPACE_END)).next_multiple_of(page);
    let mut claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
    let gaps: Vec<_> = claimed.gaps(&pages).collect();
    gaps.into_iter().all(|gap| {
        let (start, length) = (ptr::without_provenance_mut(gap.start as usize), (gap.end - gap.start) as usize);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: it replaces no mapping, and makes none that can be accessed.
        let is_ours = unsafe { libc::mmap(start, length, libc::PROT_NONE, flags, -1, 0) } == start;
        is_ours.then(|| claimed.insert(gap)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_that_the_process_does_not_use_can_be_claimed() {
        const FREE: u64 = 0x2345_6000_0000;
        assert!(claim(FREE + 256, 256) && claim(FREE, 1 << 20) && claim(FREE, 1));
        assert!(!claim(ptr::from_ref(&DESCRIPTOR).addr() as u64, 4) && claim(0xff00 << 48, 2));
    }
}
