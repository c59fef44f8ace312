//! The guest's side, against a handler.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use cutover_core::backend::{Access, Inbox};
use cutover_core::ir::{self, Options, Type};
use cutover_embed::backend::{Backend, Command, Interpreter, Launch, MemoryKind, Rows, StreamId, Transfer};
use cutover_embed::{Driver, ErrorKind, Limits, Progress, Shape};
use cutover_embedding_tests::{Held, KERNELS, Loopback, Recorder, Spy, heap};
use cutover_remote::wire::MAX_LAUNCHES;
use cutover_remote::{Handler, Remote};

use crate::{assert_fails, assert_works, compile, limits};

fn connect(spy: &Arc<Spy>) -> Remote {
    let handler = Handler::new(spy.clone(), Limits::default()).unwrap();
    let remote = Remote::connect(Loopback::new(handler, usize::MAX), Arc::new(Recorder::default())).unwrap();
    // SAFETY: these tests reach that memory only as atomics, and never free what they register.
    unsafe { remote.with_host_memory(|_, _| false) }
}

fn finish(backend: &dyn Backend, stream: StreamId, command: impl Into<Command>) {
    backend.submit(stream, command.into()).unwrap();
    backend.synchronize(stream);
    assert_eq!(backend.fault(stream), None);
}

fn read(backend: &dyn Backend, stream: StreamId, rows: Rows) -> Vec<u8> {
    let inbox = Inbox::default();
    finish(backend, stream, inbox.download(rows));
    inbox.take()
}

/// Moves rows of every kind about in and between two allocations, and gives all that can then be read.
fn shuffle_rows(backend: &dyn Backend, kinds: [MemoryKind; 2]) -> Vec<u8> {
    const BYTES: u64 = 1_300_000;
    let ([first, second], stream) =
        (kinds.map(|kind| backend.allocate(BYTES, kind).unwrap()), backend.create_stream().unwrap());
    let mut seen = Vec::new();
    for [width, height, depth, pitch] in [[600_002, 2, 1, 600_010], [6, 4500, 3, 10], [100_000, 3, 2, 100_004]] {
        let rows = |start| Rows { start, width, height, depth, pitch, slice_pitch: pitch * height + 2 };
        let bytes: Vec<u8> = (0..rows(0).bytes()).map(|index| (index % 251) as u8).collect();
        finish(backend, stream, Transfer::Upload { to: rows(first + 1), from: Box::new(bytes) });
        finish(backend, stream, Transfer::Fill { to: rows(second + 90_000), pattern: 0x1234, width: 2 });
        for (to, from) in [(first + 4, first + 1), (first + 2, first + 5), (second + 3, first)] {
            finish(backend, stream, Transfer::Copy { to: rows(to), from: rows(from) });
        }
        for rows in [rows(second + 1), Rows::linear(first, BYTES), Rows::linear(second, BYTES)] {
            seen.extend(read(backend, stream, rows));
        }
    }
    seen
}

#[test]
fn rows_of_any_size_move_as_they_do_on_the_interpreter() {
    use MemoryKind::{Device, Host};
    let expected = shuffle_rows(&Interpreter::isolated(Arc::new(Recorder::default()), u64::MAX), [Device; 2]);
    for kinds in [[Device, Device], [Host, Device], [Device, Host]] {
        assert!(shuffle_rows(&connect(&Spy::new()), kinds) == expected, "{kinds:?}");
    }
}

/// A launch of one thread, whose body has its argument as `p`.
fn launch(remote: &Remote, body: &str, argument: u64) -> Command {
    let text = format!("module params 8\nfunction \"k\" {{\nentry:\np: b64 = load.param [0]\n{body}\nexit\n}}");
    let code = remote.compile(&ir::prepare(ir::text::parse(&text).unwrap(), &Options::default()).unwrap()).unwrap();
    let params = argument.to_le_bytes().into();
    Command::Launch(Launch { code, grid: [1; 3], block: [1; 3], dynamic_shared_bytes: 0, cooperative: false, params })
}

fn registered(remote: &Remote, bytes: &[u8], access: Access) -> (u64, &'static [AtomicU8]) {
    // It starts and ends in the middle of a word.
    let memory = &[0, 0, 0].iter().chain(bytes).map(|&byte| AtomicU8::new(byte)).collect::<Vec<_>>().leak()[3..];
    let address = memory.as_ptr().expose_provenance() as u64;
    remote.register(address, bytes.len() as u64, access).unwrap();
    (address, memory)
}

fn values(memory: &[AtomicU8]) -> Vec<u8> {
    memory.iter().map(|byte| byte.load(Ordering::SeqCst)).collect()
}

const COPY_UP: &str = "x: b8 = load.global [q]\nstore.global [q+1], x";

#[test]
fn the_guests_memory_is_mirrored_once_a_kernel_may_know_its_address() {
    let spy = Spy::new();
    let (remote, follow) = (connect(&spy), format!("q: b64 = load.global [p]\n{COPY_UP}"));
    let stream = remote.create_stream().unwrap();
    let [direct, by_device, by_managed, unused] = [(); 4].map(|()| registered(&remote, &[5, 0, 1], Access::ReadWrite));
    finish(&remote, stream, launch(&remote, &format!("q: b64 = add p, 0\n{COPY_UP}"), direct.0));
    for (kind, (address, _)) in [(MemoryKind::Device, by_device), (MemoryKind::Managed, by_managed)] {
        let holder = remote.allocate(8, kind).unwrap();
        finish(&remote, stream, Transfer::upload(holder, address.to_le_bytes().into()));
        finish(&remote, stream, launch(&remote, &follow, holder));
        remote.free(holder);
    }
    assert_eq!([direct, by_device, by_managed].map(|(_, memory)| values(memory)), [[5, 5, 1]; 3]);
    assert_eq!(spy.held().bytes, 9);
    [direct, by_device, by_managed, unused].into_iter().for_each(|(address, _)| remote.unregister(address));
    assert_eq!(spy.held().bytes, 0);
}

#[test]
fn a_running_kernel_and_the_guest_keep_each_others_bytes() {
    const WAIT: &str = "store.global [p], 1:b8\njump again\nagain:\nflag: b8 = load.global.volatile [p+1]
        clear: b1 = eq flag, 0\nbranch clear, again, done\ndone:\nstore.global [p+2], flag";
    let remote = connect(&Spy::new());
    let ((address, memory), stream) =
        (registered(&remote, &[0; 4], Access::ReadWrite), remote.create_stream().unwrap());
    remote.submit(stream, launch(&remote, WAIT, address)).unwrap();
    assert!((0..10).all(|_| remote.poll(1)) && values(memory) == [1, 0, 0, 0]);
    memory[1].store(6, Ordering::SeqCst);
    memory[3].store(7, Ordering::SeqCst);
    remote.synchronize(stream);
    assert_eq!(values(memory), [1, 6, 6, 7]);
}

#[test]
fn a_running_kernel_sees_memory_whose_address_it_is_sent() {
    let wait = format!(
        "jump again\nagain:\nq: b64 = load.global.volatile [p]\nempty: b1 = eq q, 0\nbranch empty, again, go\ngo:\n{COPY_UP}"
    );
    let remote = connect(&Spy::new());
    let (mailbox, [first, second]) =
        (remote.allocate(8, MemoryKind::Device).unwrap(), [(); 2].map(|()| remote.create_stream().unwrap()));
    let (address, memory) = registered(&remote, &[5, 0], Access::ReadWrite);
    remote.submit(first, launch(&remote, &wait, mailbox)).unwrap();
    assert!(remote.poll(1));
    finish(&remote, second, Transfer::upload(mailbox, address.to_le_bytes().into()));
    remote.synchronize(first);
    assert_eq!(values(memory), [5, 5]);
}

#[test]
fn a_flag_in_device_memory_never_overtakes_the_mirror() {
    const SIGNAL: &str = "flag: b64 = load.global [p]\nstore.global [p+8], 5:b8\nstore.global [flag], 1:b32\njump on\non:\njump on\noff:";
    for by_copy in [false, true] {
        let remote = connect(&Spy::new());
        let (flag, data) =
            (remote.allocate(4, MemoryKind::Device).unwrap(), remote.allocate(9, MemoryKind::Managed).unwrap());
        // SAFETY: the byte is allocated, and only ever reached as an atomic.
        let byte = unsafe { AtomicU8::from_ptr(std::ptr::with_exposed_provenance_mut(data as usize + 8)) };
        let [first, second] = [(); 2].map(|()| remote.create_stream().unwrap());
        finish(&remote, first, Transfer::upload(data, flag.to_le_bytes().into()));
        remote.submit(first, launch(&remote, SIGNAL, data)).unwrap();
        assert!(remote.poll(1) && byte.load(Ordering::SeqCst) == 0);

        remote.prefer(second, 1);
        let seen = if by_copy {
            read(&remote, second, Rows::linear(flag, 1))[0].into()
        } else {
            remote.peek(flag, Type::B32).unwrap()
        };
        assert_eq!((seen, byte.load(Ordering::SeqCst)), (1, 5));
    }
}

#[test]
fn a_host_with_no_mirror_says_what_it_cannot_do() {
    let spy = Spy::plain();
    let remote = connect(&spy);
    assert!(remote.allocate(1, MemoryKind::Device).unwrap_err().to_string().contains("this process uses too"));
    assert!(!remote.properties().managed_memory && spy.held().bytes == 0);

    let (pinned, stream) = (remote.allocate(1, MemoryKind::Host).unwrap(), remote.create_stream().unwrap());
    remote.submit(stream, launch(&remote, "", pinned)).unwrap();
    remote.synchronize(stream);
    assert!(remote.fault(stream).unwrap().to_string().contains("pinned or registered memory"));
}

#[test]
fn a_host_that_cannot_cancel_is_waited_for() {
    const COUNT: &str = "jump again(0)\nagain(n: b64):\nnext: b64 = add n, 1\nmore: b1 = ult next, p\nbranch more, again(next), done\ndone:";
    let spy = Spy::plain();
    let remote = connect(&spy);
    let stream = remote.create_stream().unwrap();
    remote.submit(stream, launch(&remote, COUNT, 100_000)).unwrap();
    assert!(remote.poll(1) && spy.held().streams == 1);
    remote.cancel(stream).unwrap();
    assert_eq!(spy.held().streams, 0);
}

#[test]
fn managed_memory_that_the_host_refuses_leaves_nothing() {
    let spy = Spy::new();
    let remote = connect(&spy);
    spy.fail_after(0);
    let (outcome, usage) = heap::measure(|| remote.allocate(1 << 20, MemoryKind::Managed));
    assert!(outcome.is_err() && usage.kept < 10_000 && spy.held() == Held::default());
}

#[test]
fn more_launches_than_the_host_runs_at_once_wait_their_turn() {
    const COUNT_AND_WAIT: &str =
        "old: b32 = atomic.add.global [p], 1\njump again\nagain:\nflag: b8 = load.global.volatile [p+4]
        clear: b1 = eq flag, 0\nbranch clear, again, done\ndone:";
    let remote = connect(&Spy::new());
    let words = remote.allocate(8, MemoryKind::Device).unwrap();
    let streams: Vec<_> = (0..MAX_LAUNCHES + 2).map(|_| remote.create_stream().unwrap()).collect();
    streams.iter().for_each(|&stream| remote.submit(stream, launch(&remote, COUNT_AND_WAIT, words)).unwrap());
    finish(&remote, remote.create_stream().unwrap(), Transfer::upload(words + 4, vec![1]));
    streams.iter().for_each(|&stream| finish(&remote, stream, Transfer::clear(words + 5, 1)));
    assert_eq!(read(&remote, streams[0], Rows::linear(words, 1)), [streams.len() as u8]);
}

#[test]
fn memory_that_is_registered_to_be_read_is_never_written() {
    let remote = connect(&Spy::new());
    let ((address, memory), stream) = (registered(&remote, &[5, 0], Access::Read), remote.create_stream().unwrap());
    finish(&remote, stream, launch(&remote, &format!("q: b64 = add p, 0\n{COPY_UP}"), address));
    assert_eq!(values(memory), [5, 0]);
}

#[test]
fn cancelling_in_the_guest_ends_the_launch_on_the_host() {
    let (spy, limits) = (Spy::new(), limits(|limits| limits.steps = None));
    let mut driver = Driver::new(Arc::new(connect(&spy)), Arc::new(Recorder::default()), limits).unwrap();
    let kernel = compile(&mut driver, KERNELS, "spin").unwrap();
    let before = spy.held();
    driver.launch(kernel, Shape::linear(1, 32), &[]).unwrap();
    assert_eq!((driver.poll(1), spy.held()), (Ok(Progress::Running), Held { streams: before.streams + 1, ..before }));
    driver.cancel().unwrap();
    assert_eq!(spy.held(), before);
    assert_fails(driver.wait(), ErrorKind::Cancelled, "cancelled");
    driver.reset().unwrap();
    assert_works(&mut driver);
}
