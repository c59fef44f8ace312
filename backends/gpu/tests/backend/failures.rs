//! Kernels' faults, and the runtime's errors.

use cutover_core::backend::{Backend, BackendError, Command, Fault, FaultKind, Inbox, MemoryKind, Rows, Transfer};
use cutover_core::ir::Trap;
use cutover_gpu::self_test;

use crate::bench::{Bench, STEP, launch};
use crate::mock::vendor_error;

const OUT_OF_RESOURCES: u32 = 701;
const ILLEGAL_ADDRESS: u32 = 700;
const UNKNOWN: u32 = 999;

#[test]
fn a_trap_stays_with_its_stream() {
    let bench = Bench::new();
    let (step, trap, word) = (bench.compile(STEP), bench.compile("trap assertion @12"), bench.allocate(4));
    let (faulty, inbox) = (bench.gpu.create_stream().unwrap(), Inbox::default());
    for command in [launch(trap, word), inbox.download(Rows::linear(word, 4)).into(), launch(step, word)] {
        bench.gpu.submit(faulty, command).unwrap();
    }
    let event = bench.gpu.record(faulty).unwrap();
    bench.gpu.wait(event);
    let fault = Fault { kind: FaultKind::Trap(Trap::Assertion), kernel: "test".into(), line: Some(12) };
    assert_eq!((bench.gpu.fault(faulty), inbox.take()), (Some(fault), vec![]));
    assert!(bench.gpu.reached_at(event).is_some());

    // This stream gets the same lane, and so the same status word.
    bench.submit(launch(step, word));
    assert_eq!((bench.word(word), bench.gpu.fault(bench.stream), bench.gpu.failure()), (1, None, None));
}

#[test]
fn a_refusal_goes_to_the_caller_or_else_becomes_a_fault() {
    let (bench, refusal) = (Bench::new(), vendor_error(OUT_OF_RESOURCES));
    let (code, word) = (bench.compile(STEP), bench.allocate(4));
    bench.fail_next("launch", BackendError::Vendor(refusal.clone()));
    assert_eq!(bench.gpu.submit(bench.stream, launch(code, word)), Err(BackendError::Vendor(refusal.clone())));
    bench.submit(launch(code, word));
    assert_eq!((bench.word(word), bench.gpu.fault(bench.stream)), (1, None));

    let gate = bench.gpu.create_gate().unwrap();
    [Command::Wait(gate), launch(code, word), launch(code, word)].into_iter().for_each(|command| bench.submit(command));
    bench.fail_next("launch", BackendError::Vendor(refusal.clone()));
    bench.gpu.release_event(gate);
    bench.gpu.synchronize(bench.stream);
    let fault = Fault { kind: FaultKind::Vendor(refusal), kernel: "test".into(), line: None };
    assert_eq!((bench.gpu.fault(bench.stream), bench.gpu.failure(), bench.count("launch")), (Some(fault), None, 3));
}

#[test]
fn the_parts_of_a_refused_download_go_to_no_other() {
    const BYTES: u64 = 1 << 20;
    let (bench, inbox) = (Bench::new(), Inbox::default());
    let at = bench.allocate(4 * BYTES);
    // This leaves one staging buffer, which is enough for the first part only.
    bench.read(Rows::linear(at, BYTES));
    bench.remote.get().is_stuck = true;
    bench.fail_next("allocate", BackendError::OutOfMemory);
    let rows = Rows::linear(at, 4 * BYTES);
    assert_eq!(bench.gpu.submit(bench.stream, inbox.download(rows).into()), Err(BackendError::OutOfMemory));
    bench.remote.get().is_stuck = false;
    assert_eq!((bench.read(Rows::linear(at, 3)).len(), inbox.take().len()), (3, 0));
}

#[test]
fn a_lost_device_fails_everything_and_holds_up_nobody() {
    let cases = ["record", "hold", "is_reached", "wait", "elapsed_ns"].map(|call| (call, UNKNOWN));
    for (call, code) in cases.into_iter().chain([("fill", ILLEGAL_ADDRESS), ("copy", ILLEGAL_ADDRESS)]) {
        let (bench, inbox, lost) = (Bench::new(), Inbox::default(), vendor_error(code));
        let (word, other) = (bench.allocate(4), bench.gpu.create_stream().unwrap());
        let gate = bench.gpu.create_gate().unwrap();
        bench.gpu.submit(other, Command::Wait(gate)).unwrap();
        bench.gpu.submit(other, Transfer::clear(word, 4).into()).unwrap();
        let events = [(); 2].map(|()| bench.gpu.record(other).unwrap());
        bench.submit(Command::Wait(events[1]));
        bench.submit(inbox.download(Rows::linear(word, 4)));
        bench.fail_next(call, BackendError::Vendor(lost.clone()));
        bench.gpu.release_event(gate);
        bench.gpu.synchronize(bench.stream);
        bench.gpu.synchronize(other);

        assert_eq!(bench.gpu.failure().as_ref(), Some(&lost), "{call}");
        assert!(call == "elapsed_ns" || inbox.take().is_empty(), "{call}");
        assert!(bench.gpu.reached_at(events[0]).is_some() && !bench.gpu.poll(1), "{call}");
        assert_eq!(bench.gpu.allocate(4, MemoryKind::Host), Err(BackendError::Vendor(lost.clone())));
        assert_eq!(bench.gpu.submit(other, Transfer::clear(word, 4).into()), Err(BackendError::Vendor(lost)));
    }
}

#[test]
fn memory_that_cannot_be_cleared_is_not_handed_out() {
    let bench = Bench::new();
    bench.allocate(4);
    let before = bench.remote.get().allocations.clone();
    bench.fail_next("fill", BackendError::OutOfMemory);
    assert_eq!(bench.gpu.allocate(4, MemoryKind::Device), Err(BackendError::OutOfMemory));
    assert_eq!(bench.remote.get().allocations, before);
}

#[test]
fn the_self_test_says_what_went_wrong() {
    assert_eq!(self_test(&*Bench::new().gpu), Ok(()));
    let lost = BackendError::Vendor(vendor_error(UNKNOWN));
    for (call, error, cause) in
        [("load", BackendError::Compile("no such chip".into()), "no such chip"), ("is_reached", lost, "999")]
    {
        let bench = Bench::new();
        bench.fail_next(call, error);
        let message = self_test(&*bench.gpu).unwrap_err();
        assert!(message.starts_with("Mock GPU failed its self-test") && message.contains(cause), "{message}");
    }
    let bench = Bench::new();
    bench.remote.get().drops_launches = true;
    assert!(self_test(&*bench.gpu).unwrap_err().contains("wrong results"));
}
