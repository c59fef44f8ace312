use alloc::vec;
use core::fmt;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;

use super::*;
use crate::backend::{CodeId, FaultKind};
use crate::host::Channel;

/// A host whose clock is set by hand, and which counts the calls that would enter the kernel.
#[derive(Default)]
struct CountingHost {
    clock: AtomicU64,
    waits: AtomicU32,
    wakes: AtomicU32,
}

impl Host for CountingHost {
    fn now_ns(&self) -> u64 {
        self.clock.load(SeqCst)
    }

    fn process_id(&self) -> u32 {
        1
    }

    fn thread_id(&self) -> u64 {
        1
    }

    fn wait(&self, word: &AtomicU32, expected: u32) {
        let wakes = self.wakes.load(SeqCst);
        if word.load(SeqCst) == expected {
            self.waits.fetch_add(1, SeqCst);
            while self.wakes.load(SeqCst) == wakes {
                thread::yield_now();
            }
        }
    }

    fn wake_all(&self, _: &AtomicU32) {
        self.wakes.fetch_add(1, SeqCst);
    }

    fn log(&self, _: fmt::Arguments<'_>) {}

    fn print(&self, _: Channel, _: &[u8]) {}
}

/// A queue whose launches are just numbers, and two streams.
fn set_up() -> (Arc<CountingHost>, Queue<u64>, [StreamId; 2]) {
    let host = Arc::new(CountingHost::default());
    let queue = Queue::new(host.clone());
    let streams = [queue.create_stream(), queue.create_stream()];
    (host, queue, streams)
}

fn launch(queue: &Queue<u64>, stream: StreamId, number: u64) {
    let launch = Launch {
        code: CodeId(number),
        grid: [1; 3],
        block: [1; 3],
        dynamic_shared_bytes: 0,
        cooperative: false,
        params: vec![],
    };
    queue.submit(stream, Command::Launch(launch), |launch| Ok(launch.code.0)).unwrap();
}

fn wait(queue: &Queue<u64>, stream: StreamId, event: EventId) {
    queue.submit(stream, Command::Wait(event), |_| unreachable!()).unwrap();
}

/// Runs all that can run, and lists the launches in the order of their turns.
fn drain(queue: &Queue<u64>, mut outcome: impl FnMut(u64) -> Outcome<u64>) -> Vec<u64> {
    let mut order = Vec::new();
    while let Some((claim, Work::Launch(number))) = queue.claim(|_| true) {
        order.push(number);
        queue.finish(claim, outcome(number));
    }
    order
}

#[test]
fn streams_keep_their_order_and_take_turns() {
    let (host, queue, [a, b]) = set_up();
    for (stream, number) in [(a, 1), (a, 2), (a, 3), (b, 11), (b, 12)] {
        launch(&queue, stream, number);
    }
    assert!(!queue.is_idle(a));
    assert_eq!(drain(&queue, |_| Outcome::Done), [1, 11, 2, 12, 3]);
    assert!(queue.is_idle(a) && queue.is_idle(b) && !queue.is_busy());
    assert_eq!((host.waits.load(SeqCst), host.wakes.load(SeqCst)), (0, 0));
}

#[test]
fn a_claim_holds_up_its_stream() {
    let (_, queue, [a, _]) = set_up();
    launch(&queue, a, 1);
    launch(&queue, a, 2);
    let (claim, _) = queue.claim(|_| true).unwrap();
    assert!(!queue.has_ready() && queue.is_busy());
    assert!(matches!(queue.claim_toward(queue.end(a)), Obstacle::Running(stream) if stream == a));
    queue.finish(claim, Outcome::Done);
    assert!(queue.has_ready());
}

#[test]
fn a_paused_launch_stays_first_in_its_stream_but_lets_others_run() {
    let (_, queue, [a, b]) = set_up();
    for (stream, number) in [(a, 1), (a, 5), (b, 11)] {
        launch(&queue, stream, number);
    }
    let order = drain(&queue, |number| if number < 3 { Outcome::Paused(number + 1) } else { Outcome::Done });
    assert_eq!(order, [1, 11, 2, 3, 5]);
}

#[test]
fn an_urgent_stream_goes_first_but_does_not_starve_others_with_one_launch() {
    let (_, queue, [a, b]) = set_up();
    queue.prefer(b, 1);
    for (stream, number) in [(a, 1), (a, 2), (b, 11), (b, 12), (b, 21), (b, 13)] {
        launch(&queue, stream, number);
    }
    let order = drain(&queue, |number| if number == 21 { Outcome::Paused(22) } else { Outcome::Done });
    assert_eq!(order, [11, 12, 21, 1, 22, 13, 2]);
}

#[test]
fn an_event_takes_the_time_at_which_its_place_is_reached() {
    let (host, queue, [a, _]) = set_up();
    host.clock.store(10, SeqCst);
    let before = queue.record(a);
    launch(&queue, a, 1);
    let after = queue.record(a);
    assert_eq!((queue.reached_at(before), queue.reached_at(after)), (Some(10), None));
    host.clock.store(25, SeqCst);
    drain(&queue, |_| Outcome::Done);
    host.clock.store(99, SeqCst);
    queue.destroy_stream(a);
    assert_eq!((queue.reached_at(before), queue.reached_at(after)), (Some(10), Some(25)));
}

#[test]
fn a_wait_outlives_its_event() {
    let (_, queue, [a, b]) = set_up();
    launch(&queue, a, 1);
    launch(&queue, a, 2);
    let event = queue.record(a);
    launch(&queue, a, 3);
    wait(&queue, b, event);
    launch(&queue, b, 11);
    queue.release_event(event);
    assert_eq!(drain(&queue, |_| Outcome::Done), [1, 2, 11, 3]);
}

#[test]
fn a_gate_holds_its_waiters_until_it_is_released() {
    let (_, queue, [a, b]) = set_up();
    let gate = queue.create_gate();
    wait(&queue, a, gate);
    launch(&queue, a, 1);
    launch(&queue, b, 11);
    assert!(matches!(queue.claim_toward(queue.end(a)), Obstacle::Running(_)));
    assert_eq!(drain(&queue, |_| Outcome::Done), [11]);
    let seen = queue.epoch();
    queue.release_event(gate);
    assert_ne!(queue.epoch(), seen);
    assert_eq!(drain(&queue, |_| Outcome::Done), [1]);
}

#[test]
fn only_work_before_a_mark_is_claimed_toward_it() {
    let (_, queue, [a, b]) = set_up();
    launch(&queue, queue.create_stream(), 21);
    launch(&queue, a, 1);
    wait(&queue, b, queue.record(a));
    launch(&queue, a, 2);
    launch(&queue, b, 11);
    let mark = queue.end(b);
    launch(&queue, b, 12);
    let mut order = Vec::new();
    while let Obstacle::Claimed(claim, Work::Launch(number)) = queue.claim_toward(mark) {
        order.push(number);
        queue.finish(claim, Outcome::Done);
    }
    assert_eq!(order, [1, 11]);
}

#[test]
fn a_fault_drops_the_work_of_its_own_stream_and_keeps_the_events() {
    let (_, queue, [a, b]) = set_up();
    let fault = Fault { kind: FaultKind::IllegalAddress, kernel: "k".into(), line: None };
    launch(&queue, a, 1);
    launch(&queue, a, 2);
    let event = queue.record(a);
    wait(&queue, b, event);
    launch(&queue, b, 11);
    let order = drain(&queue, |number| if number == 1 { Outcome::Faulted(fault.clone()) } else { Outcome::Done });
    assert_eq!(order, [1, 11]);
    assert!(queue.reached_at(event).is_some());
    assert_eq!((queue.fault(a), queue.fault(b)), (Some(fault), None));
    launch(&queue, a, 3);
    assert!(queue.is_idle(a));
}

#[test]
fn a_sleeper_wakes_when_another_executor_finishes() {
    let (host, queue, [a, _]) = set_up();
    launch(&queue, a, 1);
    let (claim, _) = queue.claim(|_| true).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| queue.run_until(queue.end(a), |_| unreachable!("the only work is claimed")));
        while host.waits.load(SeqCst) == 0 {
            thread::yield_now();
        }
        queue.finish(claim, Outcome::Done);
    });
    assert!(queue.is_idle(a));
}
