//! Stream memory operations.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use cutover_tests::{Buffer, Context, Module, Status, Test, ok, synchronize};

use crate::support::*;

const AT_LEAST: u32 = 0;
const EQUAL: u32 = 1;
const AND: u32 = 2;
const NOR: u32 = 3;
const FLUSH: u32 = 1 << 30;

const WAIT_32: u64 = 1;
const WRITE_32: u64 = 2;
const FLUSH_REMOTE_WRITES: u64 = 3;
const WAIT_64: u64 = 4;
const WRITE_64: u64 = 5;
const BARRIER: u64 = 6;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_wait_holds_until_its_condition_does),
        test(the_host_ends_a_wait).only_on(HOSTED),
        our_test(two_streams_take_turns_by_batches).env("CUTOVER_THREADS", "1"),
        our_test(a_fault_ends_a_wait),
        our_test(value_operations_check_their_arguments),
    ]
}

fn stream() -> u64 {
    get!(u64, cuStreamCreate(NON_BLOCKING))
}

/// A `CUstreamBatchMemOpParams`.
fn operation(kind: u64, address: u64, value: u64, flags: u32) -> [u64; 6] {
    [kind, address, value, flags.into(), 0, 0]
}

/// Asserts that a stream is held, after giving a wrong wait the time to end.
fn assert_held(stream: u64) {
    thread::sleep(Duration::from_millis(5));
    fails!(NOT_READY, cuStreamQuery(stream));
}

fn a_wait_holds_until_its_condition_does() {
    let (_context, word) = (Context::new(), Buffer::zeroed(8));
    let waiting = stream();
    // The condition, its operand, a value that fails it and one that meets it.
    let narrow = [
        (AT_LEAST, 5, 4, 5),
        (AT_LEAST, 5, !0, 9),
        (AT_LEAST, !1, !2, 1),
        (EQUAL, 5, 6, 5),
        (AND, 6, 9, 2),
        (NOR, 1, !1, !2u32),
    ];
    for (condition, operand, before, after) in narrow {
        ok!(cuStreamWriteValue32_v2(0, word.address, before, 0));
        assert_eq!(word.read::<u32>(), [before, 0]);
        ok!(cuStreamWaitValue32_v2(waiting, word.address, operand, condition));
        assert_held(waiting);
        ok!(cuStreamWriteValue32_v2(0, word.address, after, 0));
        ok!(cuStreamSynchronize(waiting));
    }
    const HIGH: u64 = 1 << 40;
    let wide = [(AT_LEAST, HIGH, 7, HIGH + 1), (EQUAL, HIGH, 0, HIGH), (AND, HIGH, !HIGH, HIGH), (NOR, 0, !0, !HIGH)];
    for (condition, operand, before, after) in wide {
        ok!(cuStreamWriteValue64_v2(0, word.address, before, 0));
        assert_eq!(word.read::<u64>(), [before]);
        ok!(cuStreamWaitValue64_v2(waiting, word.address, operand, condition));
        assert_held(waiting);
        ok!(cuStreamWriteValue64_v2(0, word.address, after, 0));
        ok!(cuStreamSynchronize(waiting));
    }
}

fn the_host_ends_a_wait() {
    let (_context, module, value) = (Context::new(), Module::new(KERNELS), Buffer::from_slice(&[1u32]));
    let (flags, words) = pinned(2);
    ok!(cuStreamWaitValue32_v2(0, flags.address, 1, EQUAL));
    multiply_add(module, 0, value, 3, 0);
    ok!(cuStreamWriteValue32_v2(0, flags.address + 4, 9, 0));
    assert_held(0);
    assert_eq!(words[1].load(SeqCst), 0);
    words[0].store(1, SeqCst);
    while words[1].load(SeqCst) != 9 {
        thread::yield_now();
    }
    assert_eq!(value.read::<u32>(), [3]);
}

fn two_streams_take_turns_by_batches() {
    let (_context, module, value) = (Context::new(), Module::new(KERNELS), Buffer::from_slice(&[1u32]));
    let turn = Buffer::zeroed(8).address;
    assert_eq!(synchronize(), Status::SUCCESS);
    for (first, wait, write) in [(1, WAIT_64, WRITE_64), (0, WAIT_32, WRITE_32)] {
        let player = stream();
        for step in (first..10).step_by(2) {
            ok!(cuStreamBatchMemOp_v2(player, 1, &operation(wait, turn, step, EQUAL), 0));
            multiply_add(module, player, value, 3, step as u32);
            let pass = [operation(BARRIER, 0, 0, 0), operation(write, turn, step + 1, 0)];
            ok!(cuStreamBatchMemOp_v2(player, 2, &pass, 0));
        }
    }
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(value.read::<u32>(), [(0..10).fold(1, |value, step| 3 * value + step)]);
}

fn a_fault_ends_a_wait() {
    let (_context, module, word) = (Context::new(), Module::new(KERNELS), Buffer::zeroed(4));
    let waiting = stream();
    ok!(cuStreamWaitValue32_v2(waiting, word.address, 1, EQUAL));
    assert_eq!(module.function("give_up").launch(ONE, ONE, 0, 0, &[]), Status::SUCCESS);
    fails!(LAUNCH_FAILED, cuStreamSynchronize(waiting));
}

fn value_operations_check_their_arguments() {
    let (_context, words) = (Context::new(), Buffer::zeroed(12));
    let at = words.address;
    // 64-bit operations, NOR, flushing and reductions.
    assert_eq!([122, 123, 98, 148].map(|code| get!(i32, cuDeviceGetAttribute(code, 0))), [1, 1, 0, 0]);
    for address in [0, at + 2, &raw const at as u64] {
        fails!(INVALID_VALUE, cuStreamWaitValue32_v2(0, address, 1, EQUAL));
        fails!(INVALID_VALUE, cuStreamWriteValue32_v2(0, address, 1, 0));
    }
    fails!(INVALID_VALUE, cuStreamWaitValue64_v2(0, at + 4, 1, EQUAL));
    fails!(INVALID_VALUE, cuStreamWriteValue64_v2(0, at + 8, 1, 0));
    fails!(INVALID_VALUE, cuStreamWaitValue32_v2(0, at, 1, 4));
    fails!(INVALID_VALUE, cuStreamWriteValue32_v2(0, at, 1, 2));
    fails!(NOT_SUPPORTED, cuStreamWaitValue32_v2(0, at, 1, FLUSH));
    fails!(INVALID_HANDLE, cuStreamWriteValue32_v2(MADE_UP[0], at, 1, 0));

    let good = operation(WRITE_32, at, 1, 0);
    fails!(INVALID_VALUE, cuStreamBatchMemOp_v2(0, 1, &good, 1));
    fails!(INVALID_VALUE, cuStreamBatchMemOp_v2(0, 1, 0, 0));
    fails!(INVALID_VALUE, cuStreamBatchMemOp_v2(0, 256, &[good; 256], 0));
    fails!(INVALID_VALUE, cuStreamBatchMemOp_v2(0, 2, &[good, operation(99, at, 1, 0)], 0));
    fails!(INVALID_VALUE, cuStreamBatchMemOp_v2(0, 2, &[good, operation(WRITE_32, 8, 1, 0)], 0));
    fails!(NOT_SUPPORTED, cuStreamBatchMemOp_v2(0, 2, &[good, operation(FLUSH_REMOTE_WRITES, 0, 0, 0)], 0));
    assert_eq!(words.read::<u32>(), [0; 3]);
}
