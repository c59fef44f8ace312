//! `cutover vfs --mount`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::Program;
use crate::{assert_contains, fails, succeeds};

fn mount(program: &Program) -> (PathBuf, Child) {
    let folder = program.user.path("tree");
    fs::create_dir_all(&folder).unwrap();
    let mut server = program.vfs(&["--mount", "tree"]).spawn().unwrap();
    while !folder.join("devices").exists() {
        assert_eq!(server.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(5));
    }
    (folder, server)
}

fn names(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_bad_directory_is_refused() {
    let program = Program::start();
    fails(&mut program.vfs(&["--mount", "."]), 1, &["the directory is not empty"]);
    fails(&mut program.vfs(&["--mount", "absent"]), 1, &["absent: No such file"]);
}

#[test]
#[ignore = "needs /dev/fuse"]
fn ordinary_tools_read_and_write_it_until_the_process_ends() {
    let mut program = Program::start();
    let (tree, mut server) = mount(&program);
    let script = "cd tree && cat modules/*/kernels/*/launches allocations/*/context/device/memory/used && \
                  echo debug > settings/log_level && grep -r debug .";
    let printed = succeeds(program.user.command("sh").args(["-c", script]));
    assert_eq!(printed, "3\n4K\n./settings/log_level:debug\n");
    assert_eq!(succeeds(&mut program.vfs(&["settings/log_level"])), "debug\n");

    let link = names(&tree.join("contexts"))[0].join("device");
    assert_eq!(fs::read_link(&link).unwrap(), Path::new("../../devices/0"));
    let (level, used) = (tree.join("settings/log_level"), link.join("memory/used"));
    let shown = [&level, &used, &tree.join("settings")].map(|path| fs::metadata(path).unwrap());
    assert_eq!(shown.map(|file| (file.mode() & 0o777, file.len())), [(0o600, 6), (0o400, 3), (0o500, 2)]);

    let opened = File::options().read(true).write(true).open(&level).unwrap();
    assert_eq!(opened.write_at(b"off", 1).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(fs::write(&level, "loud").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(fs::write(&used, "0").unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(fs::read(tree.join("absent")).unwrap_err().kind(), ErrorKind::NotFound);
    fs::write(&level, "off\r\n").unwrap();
    assert_eq!([io::read_to_string(&opened).unwrap(), fs::read_to_string(&level).unwrap()], ["debug\n", "off\n"]);

    // A file is still open, which must not keep the mount.
    program.child.wait().unwrap();
    assert!(server.wait().unwrap().success());
    assert!(names(&tree).is_empty());
}

#[test]
#[ignore = "needs /dev/fuse"]
fn a_signal_unmounts_it() {
    let program = Program::start();
    for signal in [Signal::INT, Signal::TERM] {
        let (tree, mut server) = mount(&program);
        assert_contains(&fs::read_to_string("/proc/mounts").unwrap(), &[&format!("cutover-{} ", program.pid)]);
        kill_process(Pid::from_child(&server), signal).unwrap();
        assert!(server.wait().unwrap().success());
        assert!(names(&tree).is_empty());
    }
}
