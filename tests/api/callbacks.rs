//! Host functions and callbacks.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Sender};

use cutover_tests::{Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(a_host_function_runs_between_kernels).only_on(HOSTED),
        test(host_functions_run_in_order_while_nobody_waits),
        test(the_null_stream_orders_host_functions),
        our_test(blocked_host_functions_hold_up_only_their_streams).env("CUTOVER_THREADS", "1"),
        our_test(a_host_function_may_not_call_the_driver),
        our_test(a_host_function_may_end_its_thread),
        test(a_callback_gets_its_stream_and_success),
        our_test(after_a_fault_only_callbacks_run),
        test(callbacks_check_their_arguments),
    ]
}

type Closure = Box<dyn FnOnce() + Send>;

extern "C" fn call_closure(closure: *mut Closure) {
    // SAFETY: `boxed` made it, and it is queued once.
    unsafe { Box::from_raw(closure)() }
}

const CALL_CLOSURE: *const () = call_closure as *const ();

fn boxed(function: impl FnOnce() + Send + 'static) -> *mut Closure {
    Box::into_raw(Box::new(Box::new(function)))
}

/// Queues a host function.
pub fn launch_host(stream: u64, function: impl FnOnce() + Send + 'static) {
    ok!(cuLaunchHostFunc(stream, CALL_CLOSURE, boxed(function)));
}

/// Holds a stream, on any backend, until the result is dropped.
pub fn hold(stream: u64) -> Sender<()> {
    let (release, released) = mpsc::channel();
    launch_host(stream, move || assert!(released.recv().is_err()));
    release
}

/// The stream, status and data of each call of `note`.
static NOTES: Mutex<Vec<(u64, Status, u64)>> = Mutex::new(Vec::new());

extern "C" fn note(stream: u64, status: Status, data: u64) {
    NOTES.lock().unwrap().push((stream, status, data));
}

const NOTE: *const () = note as *const ();

fn a_host_function_runs_between_kernels() {
    let (_context, module) = (Context::new(), Module::new(KERNELS));
    let (value, words) = pinned(1);
    for _ in 0..10 {
        multiply_add(module, 0, value, 2, 0);
        launch_host(0, move || words[0].store(words[0].load(SeqCst) + 1, SeqCst));
    }
    assert_eq!(value.read::<u32>(), [1023]);
}

fn host_functions_run_in_order_while_nobody_waits() {
    let _context = Context::new();
    let (stream, (sender, received)) = (get!(u64, cuStreamCreate(0)), mpsc::channel());
    for index in 0..100u32 {
        let sender = sender.clone();
        ok!(cuLaunchHostFunc_v2(stream, CALL_CLOSURE, boxed(move || sender.send(index).unwrap()), index % 2));
    }
    ok!(cuStreamDestroy_v2(stream));
    assert!(received.iter().take(100).eq(0..100));
}

fn the_null_stream_orders_host_functions() {
    let _context = Context::new();
    let (blocking, (sender, received)) = (get!(u64, cuStreamCreate(0)), mpsc::channel());
    let held = hold(blocking);
    for (index, stream) in [0, blocking, 0].into_iter().enumerate() {
        let sender = sender.clone();
        launch_host(stream, move || sender.send(index).unwrap());
    }
    fails!(NOT_READY, cuStreamQuery(0));
    assert!(received.try_recv().is_err());
    drop(held);
    assert_eq!(synchronize(), Status::SUCCESS);
    assert!(received.try_iter().eq(0..3));
}

fn blocked_host_functions_hold_up_only_their_streams() {
    let (_context, module, value) = (Context::new(), Module::new(KERNELS), Buffer::from_slice(&[1u32]));
    let [free, blocked @ ..] = [(); 20].map(|()| get!(u64, cuStreamCreate(0)));
    let held = blocked.map(hold);
    multiply_add(module, blocked[0], value, 1, 1);
    multiply_add(module, free, value, 5, 0);
    launch_host(free, || ());
    ok!(cuStreamSynchronize(free));
    fails!(NOT_READY, cuStreamQuery(blocked[0]));
    drop(held);
    assert_eq!(value.read::<u32>(), [6]);
}

fn a_host_function_may_not_call_the_driver() {
    let _context = Context::new();
    let (stream, (sender, received)) = (get!(u64, cuStreamCreate(0)), mpsc::channel());
    launch_host(stream, move || sender.send(cu!(cuStreamSynchronize(stream))).unwrap());
    assert_eq!(received.recv(), Ok(Status::NOT_PERMITTED));
    ok!(cuStreamSynchronize(stream));
}

/// As Python's do, when the interpreter is closing.
fn a_host_function_may_end_its_thread() {
    let _context = Context::new();
    ok!(cuLaunchHostFunc(0, libc::pthread_exit as *const (), 0));
    ok!(cuStreamAddCallback(0, NOTE, 1, 0));
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(*NOTES.lock().unwrap(), [(0, Status::SUCCESS, 1)]);
}

fn a_callback_gets_its_stream_and_success() {
    let _context = Context::new();
    let stream = get!(u64, cuStreamCreate(0));
    ok!(cuStreamAddCallback(stream, NOTE, 7, 0));
    ok!(cuStreamAddCallback(0, NOTE, 8, 0));
    assert_eq!(synchronize(), Status::SUCCESS);
    assert_eq!(*NOTES.lock().unwrap(), [(stream, Status::SUCCESS, 7), (0, Status::SUCCESS, 8)]);
}

fn after_a_fault_only_callbacks_run() {
    let (_context, module) = (Context::new(), Module::new(KERNELS));
    let (other, (sender, received)) = (get!(u64, cuStreamCreate(0)), mpsc::channel());
    let held = hold(0);
    assert_eq!(module.function("give_up").launch(ONE, ONE, 0, 0, &[]), Status::SUCCESS);
    launch_host(0, move || sender.send(()).unwrap());
    ok!(cuStreamAddCallback(0, NOTE, 1, 0));
    ok!(cuStreamAddCallback(other, NOTE, 2, 0));
    drop(held);
    assert_eq!(synchronize(), Status::LAUNCH_FAILED);
    assert_eq!(*NOTES.lock().unwrap(), [(0, Status::LAUNCH_FAILED, 1), (other, Status::LAUNCH_FAILED, 2)]);
    assert!(received.try_recv().is_err());
}

fn callbacks_check_their_arguments() {
    start();
    fails!(INVALID_CONTEXT, cuStreamAddCallback(0, NOTE, 0, 0));
    let _context = Context::new();
    fails!(INVALID_VALUE, cuStreamAddCallback(0, NOTE, 0, 1));
    fails!(INVALID_VALUE, cuStreamAddCallback(0, 0, 0, 0));
    fails!(INVALID_VALUE, cuLaunchHostFunc(0, 0, 0));
    fails!(INVALID_VALUE, cuLaunchHostFunc_v2(0, NOTE, 0, 2));
    fails!(INVALID_HANDLE, cuLaunchHostFunc(MADE_UP[0], NOTE, 0));
    assert_eq!(synchronize(), Status::SUCCESS);
    assert!(NOTES.lock().unwrap().is_empty());
}
