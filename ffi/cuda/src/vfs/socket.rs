//! Where a process serves its tree, and the sockets that it does so with.

use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::{fs, mem};

use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketType};

const BACKLOG: i32 = 4096;

/// The name of a process's socket. It is an abstract one, which goes with the process and leaves no file.
pub fn address(process: u32) -> String {
    // Containers that share a network would otherwise fight over the names of their processes.
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino());
    format!("cutover-vfs/{namespace}/{process}")
}

/// Who is at the other end, as the kernel saw it.
pub fn peer(socket: &impl AsFd) -> io::Result<libc::ucred> {
    let (mut peer, mut bytes) =
        (libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX }, mem::size_of::<libc::ucred>() as _);
    let socket = socket.as_fd().as_raw_fd();
    // SAFETY: `peer` has that size. rustix's form cannot hold the 0 of a process in another namespace.
    match unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &raw mut bytes)
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A socket in a private table of descriptors. It is opened, used and closed past the C library, where a sanitizer or
/// another preloaded library would take its number for one of the program's files.
pub struct Socket(ManuallyDrop<OwnedFd>);

impl Socket {
    pub fn listen(address: &str) -> io::Result<Self> {
        let socket = Self(ManuallyDrop::new(net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?));
        net::bind(&socket, &SocketAddrUnix::new_abstract_name(address.as_bytes())?)?;
        net::listen(&socket, BACKLOG)?;
        Ok(socket)
    }

    pub fn accept(&self) -> io::Result<Self> {
        Ok(Self(ManuallyDrop::new(retry_on_intr(|| net::accept(self))?)))
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(self, buffer)?)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(net::send(self, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open, and its `OwnedFd` is never dropped.
        unsafe { rustix::io::close(self.0.as_raw_fd()) };
    }
}
