//! Streams, events and gates.

use std::thread;

use cutover_core::backend::{Backend, Command, Inbox, MemoryKind, Rows, Transfer};
use cutover_core::ir::Type;

use crate::bench::{Bench, STEP, eventually, launch};

#[test]
fn the_device_waits_for_work_that_it_has() {
    let bench = Bench::new();
    let (code, word, other) = (bench.compile(STEP), bench.allocate(4), bench.gpu.create_stream().unwrap());
    bench.remote.get().is_stuck = true;
    bench.gpu.submit(other, Transfer::upload(word, vec![5, 0, 0, 0]).into()).unwrap();
    let event = bench.gpu.record(other).unwrap();
    bench.submit(Command::Wait(event));
    bench.gpu.release_event(event);
    bench.submit(launch(code, word));
    assert_eq!(["hold", "launch"].map(|call| bench.count(call)), [1, 1]);
    bench.remote.get().is_stuck = false;
    assert_eq!(bench.word(word), 11);
}

#[test]
fn nothing_behind_a_gate_reaches_the_device() {
    let bench = Bench::new();
    let (code, word, other) = (bench.compile(STEP), bench.allocate(4), bench.gpu.create_stream().unwrap());
    let gate = bench.gpu.create_gate().unwrap();
    bench.gpu.submit(other, Command::Wait(gate)).unwrap();
    bench.gpu.submit(other, Transfer::upload(word, vec![5, 0, 0, 0]).into()).unwrap();
    let event = bench.gpu.record(other).unwrap();
    bench.submit(Command::Wait(event));
    bench.submit(launch(code, word));
    assert_eq!(["hold", "store", "launch"].map(|call| bench.count(call)), [0; 3]);
    assert!(!bench.gpu.is_idle(bench.stream) && bench.gpu.reached_at(event).is_none() && bench.gpu.poll(1));

    thread::scope(|scope| {
        let reader = scope.spawn(|| bench.word(word));
        bench.gpu.release_event(gate);
        assert_eq!(bench.count("launch"), 1);
        assert_eq!(reader.join().unwrap(), 11);
    });
    assert!(bench.gpu.reached_at(event).is_some() && !bench.gpu.poll(1));
}

#[test]
fn work_behind_a_download_goes_on_when_nobody_waits() {
    let (bench, inbox) = (Bench::new(), Inbox::default());
    bench.submit(inbox.download(Rows::linear(bench.allocate(3), 3)));
    bench.submit(Transfer::upload(bench.gpu.allocate(4, MemoryKind::Host).unwrap(), vec![1; 4]));
    eventually(|| bench.count("store") == 1);
    assert_eq!(inbox.take(), [0; 3]);
}

#[test]
fn a_download_has_arrived_before_its_event_is_seen() {
    let (bench, inbox) = (Bench::new(), Inbox::default());
    bench.submit(inbox.download(Rows::linear(bench.allocate(3), 3)));
    let event = bench.gpu.record(bench.stream).unwrap();
    while bench.gpu.reached_at(event).is_none() {}
    assert_eq!(inbox.take(), [0; 3]);
}

#[test]
fn a_vendors_queue_is_never_filled() {
    const COMMANDS: u32 = 3000;
    let bench = Bench::new();
    let word = bench.allocate(4);
    bench.remote.get().is_stuck = true;
    (1..=COMMANDS).for_each(|value| bench.submit(Transfer::upload(word, value.to_le_bytes().into())));
    bench.remote.get().is_stuck = false;
    assert_eq!(bench.word(word), COMMANDS);
    assert!(bench.remote.get().longest_queue < 1000);
}

#[test]
fn streams_take_turns_with_the_vendors_streams() {
    let bench = Bench::new();
    let word = bench.gpu.allocate(4, MemoryKind::Host).unwrap();
    for value in 0..50 {
        let stream = bench.gpu.create_stream().unwrap();
        bench.gpu.prefer(stream, (value == 20).into());
        bench.gpu.submit(stream, Transfer::upload(word, vec![value, 0, 0, 0]).into()).unwrap();
        bench.gpu.synchronize(stream);
        assert_eq!(bench.gpu.peek(word, Type::B32), Some(value.into()));
    }
    assert!(bench.remote.get().streams.iter().map(|&(is_urgent, _)| is_urgent).eq([false, true]));
}

#[test]
fn events_keep_their_precision_for_days() {
    const DAY_NS: u64 = 86_400_000_000_000;
    let bench = Bench::new();
    let word = bench.allocate(4);
    let after = |step_ns| {
        bench.remote.get().step_ns = step_ns;
        bench.submit(Transfer::clear(word, 4));
        let event = bench.gpu.record(bench.stream).unwrap();
        bench.gpu.wait(event);
        bench.gpu.reached_at(event).unwrap()
    };
    let [start, next, later, last] = [7, 1001, DAY_NS, 1003].map(after);
    assert_eq!([next - start, last - later], [1001, 1003]);
    assert!((later - next).abs_diff(DAY_NS) < DAY_NS >> 20);
}

#[test]
fn threads_that_share_events_keep_their_order() {
    const THREADS: u32 = 4;
    let bench = Bench::new();
    let code = bench.compile(STEP);
    let work = || {
        let (word, streams) = (bench.allocate(4), [(); 2].map(|()| bench.gpu.create_stream().unwrap()));
        for round in 0..30 {
            let (here, there, inbox) = (streams[round % 2], streams[1 - round % 2], Inbox::default());
            let gate = bench.gpu.create_gate().unwrap();
            for command in [Command::Wait(gate), launch(code, word)] {
                bench.gpu.submit(here, command).unwrap();
            }
            let event = bench.gpu.record(here).unwrap();
            for command in [Command::Wait(event), inbox.download(Rows::linear(word, 4)).into()] {
                bench.gpu.submit(there, command).unwrap();
            }
            [event, gate].into_iter().for_each(|event| bench.gpu.release_event(event));
            bench.gpu.synchronize(there);
            assert_eq!(inbox.take(), ((2u32 << round) - 1).to_le_bytes());
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
}
