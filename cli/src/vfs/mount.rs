//! The life of a mount. It is undone when the process ends, on a signal, or by the user's own `umount`.

use std::path::Path;
use std::sync::mpsc;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use cuda::vfs::Client;
use fuser::{Config, MountOption, Session};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::filesystem::Remote;

pub fn serve(process: u32, watcher: Client, folder: &Path) -> Result<()> {
    // The mount would hide the user's files.
    ensure!(fs::read_dir(folder)?.next().is_none(), "the directory is not empty");
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let mut config = Config::default();
    config.mount_options.push(MountOption::FSName(format!("cutover-{process}")));
    let mut session = Session::new(Remote::new(process), folder, &config)
        .context("cannot mount, which needs /dev/fuse and either root or fusermount3")?;
    let mut unmounter = session.unmount_callable();

    let (finish, finished) = mpsc::channel();
    let watch = |until: Box<dyn FnOnce() -> io::Result<()> + Send>| {
        let finish = finish.clone();
        thread::spawn(move || finish.send(until()));
    };
    watch(Box::new(move || session.run()));
    watch(Box::new(move || {
        watcher.wait_for_end();
        Ok(())
    }));
    watch(Box::new(move || {
        signals.forever().next();
        Ok(())
    }));
    let outcome = finished.recv()?;
    unmounter.unmount().context("cannot unmount")?;
    Ok(outcome?)
}
