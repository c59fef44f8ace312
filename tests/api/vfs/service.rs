//! The service does not disturb its process, and the process does not disturb it.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, iter, process, thread};

use cuda::vfs::{Client, Failure};
use cutover_tests::{Context, Test};

use super::{connect, list, read};
use crate::process::run_a_kernel;
use crate::support::*;

pub fn tests() -> Vec<Test> {
    let once = |test: Test| test.only_on(ONCE).check(|printed| assert_eq!(printed.stderr, ""));
    vec![
        once(test(it_has_none_of_the_programs_descriptors)),
        once(test(its_threads_sleep_and_take_no_signals)),
        once(test(a_client_that_stalls_holds_up_nobody)),
        once(test(bad_requests_change_nothing)),
        once(test(clients_past_the_limit_are_told)),
        once(test(it_can_be_turned_off)).env("CUTOVER_VFS", "0"),
    ]
}

fn folder(path: &str) -> Vec<PathBuf> {
    fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn dial() -> std::io::Result<UnixStream> {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(cuda::vfs::address(process::id()))?)
}

/// Some fields of the status of each of the service's threads.
fn thread_fields(fields: &[&str]) -> Vec<Vec<String>> {
    let statuses =
        folder("/proc/self/task").into_iter().filter_map(|task| fs::read_to_string(task.join("status")).ok());
    let pick = |status: String| {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned();
        fields.iter().copied().map(field).collect()
    };
    statuses.filter(|status| status.starts_with("Name:\tcutover-vfs")).map(pick).collect()
}

fn it_has_none_of_the_programs_descriptors() {
    let before = folder("/proc/self/fd");
    start();
    drop(connect());
    assert_eq!(folder("/proc/self/fd"), before);

    // SAFETY: nothing in this process uses a descriptor past the standard ones.
    assert_eq!(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }, 0);
    for _ in 0..2 {
        assert_eq!(read("settings/log_level"), "warn");
    }
}

fn its_threads_sleep_and_take_no_signals() {
    start();
    let _idle = connect();
    let look = || {
        thread::sleep(Duration::from_millis(50));
        thread_fields(&["State:", "voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"])
    };
    let is_asleep =
        |threads: &Vec<Vec<String>>| threads.len() == 4 && threads.iter().all(|each| each[0] == "S (sleeping)");
    let asleep = iter::repeat_with(look).find(|threads| is_asleep(threads) && *threads == look()).unwrap();
    thread::sleep(Duration::from_millis(300));
    assert_eq!(look(), asleep);

    for mask in thread_fields(&["SigBlk:"]).concat() {
        let blocks = |signal: i32| u64::from_str_radix(&mask, 16).unwrap() >> (signal - 1) & 1 == 1;
        assert!([libc::SIGINT, libc::SIGCHLD, libc::SIGUSR1, libc::SIGRTMAX()].into_iter().all(blocks), "{mask}");
    }
    let own = fs::read_to_string("/proc/thread-self/status").unwrap();
    assert!(own.contains("SigBlk:\t0000000000000000"), "{own}");
}

fn a_client_that_stalls_holds_up_nobody() {
    // SAFETY: this is the disposition that a C program has.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let context = Context::new();
    // Their listing is several times what a socket holds.
    (0..5000).for_each(|_| _ = get!(u64, cuMemAlloc_v2(8)));
    drop(connect());
    let (_silent, mut stalled) = (dial().unwrap(), dial().unwrap());
    stalled.write_all(b"read\tallocations\t9\n").unwrap();
    assert!(BufReader::new(&stalled).lines().nth(2).unwrap().unwrap().starts_with("directory\tallocations/"));

    run_a_kernel();
    drop(context);
    assert_eq!((list("allocations").len(), read("devices/0/memory/used")), (0, "0".into()));
    drop(stalled);
    while thread_fields(&[]).len() > 4 {
        thread::yield_now();
    }
}

fn bad_requests_change_nothing() {
    start();
    drop(connect());
    let replies = |request: &[u8]| {
        let mut socket = dial().unwrap();
        socket.write_all(request).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        BufReader::new(socket).lines().map_while(Result::ok).skip(1).collect::<Vec<_>>()
    };
    assert_eq!(replies(b"hello\nread\tnothing\t0\n"), ["invalid\tthe request is not understood", "not-found"]);
    let endless = format!("write\tsettings/trace\t{}1\n", "0".repeat(8000));
    for request in [b"write\tsettings/trace\t1", &b"\xff\xfe\n"[..], endless.as_bytes()] {
        assert_eq!(replies(request), [""; 0]);
    }
    assert_eq!(read("settings/trace"), "0");
}

fn clients_past_the_limit_are_told() {
    start();
    let mut clients: Vec<_> = (0..32).map(|_| connect()).collect();
    assert!(matches!(Client::connect(process::id()), Err(Failure::Refused(why)) if why.contains("32 clients")));
    clients.pop();
    while Client::connect(process::id()).is_err() {}
}

fn it_can_be_turned_off() {
    run_a_kernel();
    assert!(matches!(Client::connect(process::id()), Err(Failure::NotServing)));
    assert_eq!(thread_fields(&[]).len(), 0);
}
