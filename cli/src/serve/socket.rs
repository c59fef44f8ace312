//! A listening socket that only its owner can open, and that leaves no file behind.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use rustix::process::umask;

/// The file of a socket, which is removed when this is dropped.
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

/// Listens at a path. No other thread may be making files, since it changes the process's mask for a moment.
pub fn listen(path: &Path) -> Result<(UnixListener, SocketFile)> {
    if let Ok(file) = fs::symlink_metadata(path) {
        match UnixStream::connect(path) {
            _ if !file.file_type().is_socket() => bail!("{} exists, and is not a socket", path.display()),
            Ok(_) => bail!("a server is listening at {} already", path.display()),
            // A server that was killed has left it.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => _ = fs::remove_file(path),
            Err(_) => {}
        }
    }
    // Changing the mode afterwards would leave a moment in which anyone could connect.
    let old_mask = umask(Mode::XUSR | Mode::RWXG | Mode::RWXO);
    let listener = UnixListener::bind(path);
    umask(old_mask);
    let listener = listener.with_context(|| format!("cannot listen at {}", path.display()))?;
    Ok((listener, SocketFile { path: path.into(), inode: fs::symlink_metadata(path)?.ino() }))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // Another server may have the path by now.
        if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            _ = fs::remove_file(&self.path);
        }
    }
}
