//! Contexts, their stack, their limits and their local storage.

use std::ffi::c_void;
use std::sync::Mutex;
use std::thread;

use cutover_tests::{Buffer, Context, Module, Status, Test, cu, ok};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        test(contexts_form_a_stack),
        test(the_primary_context_counts_its_references),
        test(the_last_user_to_detach_destroys_a_context),
        our_test(a_reset_takes_everything_away),
        test(a_destroyed_context_stays_current_elsewhere),
        our_test(bad_handles_are_refused),
        test(flags_and_limits_are_checked_and_kept),
        test(local_storage_is_destroyed_with_its_context).only_on(ONCE),
    ]
}

fn current() -> u64 {
    get!(u64, cuCtxGetCurrent())
}

fn primary_is_active() -> bool {
    let mut active = 0;
    ok!(cuDevicePrimaryCtxGetState(0, &mut 0, &mut active));
    active == 1
}

fn contexts_form_a_stack() {
    start();
    fails!(INVALID_CONTEXT, cuCtxPopCurrent_v2(&mut 0u64));
    fails!(INVALID_CONTEXT, cuCtxSynchronize());
    ok!(cuCtxSetCurrent(0));

    let (lower, upper) = (Context::new(), Context::new());
    assert_eq!(get!(u64, cuCtxPopCurrent_v2()), upper.0);
    assert_eq!(current(), lower.0);
    ok!(cuCtxPushCurrent_v2(lower.0));
    ok!(cuCtxSetCurrent(upper.0));
    assert_eq!(current(), upper.0);
    drop(upper);
    assert_eq!(current(), lower.0);
    ok!(cuCtxPopCurrent_v2(0));
    assert_eq!(current(), 0);
}

fn the_primary_context_counts_its_references() {
    start();
    fails!(INVALID_CONTEXT, cuDevicePrimaryCtxRelease_v2(0));
    let primary = get!(u64, cuDevicePrimaryCtxRetain(0));
    assert_eq!(get!(u64, cuDevicePrimaryCtxRetain(0)), primary);
    assert_eq!(current(), 0);
    fails!(INVALID_CONTEXT, cuCtxDestroy_v2(primary));

    ok!(cuCtxSetCurrent(primary));
    ok!(cuDevicePrimaryCtxRelease_v2(0));
    assert!(primary_is_active());
    ok!(cuDevicePrimaryCtxRelease_v2(0));
    assert!(!primary_is_active());
    assert_eq!(current(), primary);
    fails!(CONTEXT_IS_DESTROYED, cuMemAlloc_v2(&mut 0u64, 8));
}

fn the_last_user_to_detach_destroys_a_context() {
    let (lower, upper) = (Context::new(), Context::new());
    fails!(INVALID_VALUE, cuCtxAttach(&mut 0u64, 1));
    assert_eq!(get!(u64, cuCtxAttach(0)), upper.0);
    fails!(INVALID_CONTEXT, cuCtxDetach(lower.0));
    ok!(cuCtxDetach(upper.0));
    assert_eq!(current(), upper.0);
    ok!(cuCtxResetPersistingL2Cache());
    ok!(cuCtxDetach(upper.0));
    fails!(INVALID_CONTEXT, cuCtxPushCurrent_v2(upper.0));
    ok!(cuCtxDetach(lower.0));
    fails!(INVALID_CONTEXT, cuCtxAttach(&mut 0u64, 0));
    fails!(INVALID_CONTEXT, cuCtxResetPersistingL2Cache());
}

fn a_reset_takes_everything_away() {
    start();
    ok!(cuCtxSetCurrent(get!(u64, cuDevicePrimaryCtxRetain(0))));
    let id = || {
        let mut id = 0u64;
        ok!(cuCtxGetId(0, &mut id));
        id
    };
    let (first_id, free) = (id(), get!(u64, cuMemGetInfo_v2(&mut 0u64)));
    let (buffer, module) = (Buffer::zeroed(1 << 20), Module::new(KERNELS));
    let (stream, event, function) =
        (get!(u64, cuStreamCreate(0)), get!(u64, cuEventCreate(0)), module.function("empty"));

    ok!(cuDevicePrimaryCtxReset_v2(0));
    assert!(!primary_is_active());
    get!(u64, cuDevicePrimaryCtxRetain(0));

    assert_ne!(id(), first_id);
    assert_eq!(get!(u64, cuMemGetInfo_v2(&mut 0u64)), free);
    fails!(INVALID_VALUE, cuMemFree_v2(buffer.address));
    fails!(INVALID_HANDLE, cuStreamQuery(stream));
    fails!(INVALID_HANDLE, cuEventQuery(event));
    fails!(INVALID_HANDLE, cuModuleUnload(module.0));
    assert_eq!(function.launch(ONE, ONE, 0, 0, &[]), Status::INVALID_HANDLE);
}

fn a_destroyed_context_stays_current_elsewhere() {
    let context = Context::new();
    let handle = context.0;
    thread::spawn(move || drop(context)).join().unwrap();
    assert_eq!(current(), handle);
    fails!(CONTEXT_IS_DESTROYED, cuMemAlloc_v2(&mut 0u64, 8));
}

fn bad_handles_are_refused() {
    let stale = Context::new().0;
    let context = Context::new();
    let module = Module::new(KERNELS);
    let (stream, event) = (get!(u64, cuStreamCreate(0)), get!(u64, cuEventCreate(0)));
    for bad in MADE_UP.into_iter().chain([stale, stream]) {
        fails!(INVALID_CONTEXT, cuCtxSetCurrent(bad));
        fails!(INVALID_CONTEXT, cuCtxPushCurrent_v2(bad));
        fails!(INVALID_CONTEXT, cuCtxDestroy_v2(bad));
        fails!(INVALID_CONTEXT, cuCtxSynchronize_v2(bad));
    }
    for bad in MADE_UP.into_iter().chain([stale, context.0]) {
        fails!(INVALID_HANDLE, cuStreamSynchronize(bad));
        fails!(INVALID_HANDLE, cuStreamDestroy_v2(bad));
        fails!(INVALID_HANDLE, cuStreamWaitEvent(stream, bad, 0));
        fails!(INVALID_HANDLE, cuEventRecord(event, bad));
        fails!(INVALID_HANDLE, cuEventRecord(bad, stream));
        fails!(INVALID_HANDLE, cuEventDestroy_v2(bad));
        fails!(INVALID_HANDLE, cuMemsetD8Async(0, 0, 1, bad));
        fails!(INVALID_HANDLE, cuModuleGetFunction(&mut 0u64, bad, c"empty"));
        fails!(INVALID_HANDLE, cuModuleUnload(bad));
        fails!(INVALID_HANDLE, cuLibraryGetKernel(&mut 0u64, bad, c"empty"));
        fails!(INVALID_HANDLE, cuLibraryUnload(bad));
        fails!(INVALID_HANDLE, cuKernelGetFunction(&mut 0u64, bad));
        fails!(INVALID_HANDLE, cuFuncGetAttribute(&mut 0, 0, bad));
        fails!(INVALID_HANDLE, cuLaunchKernel(bad, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0));
        assert_eq!(module.function("empty").launch(ONE, ONE, 0, bad, &[]), Status::INVALID_HANDLE);
    }
    assert_eq!(current(), context.0);
}

fn flags_and_limits_are_checked_and_kept() {
    const SPIN_AND_YIELD: u32 = 3;
    const BLOCKING_SYNC: u32 = 4;
    const STACK_SIZE: u32 = 0;
    start();
    fails!(INVALID_VALUE, cuCtxCreate_v2(&mut 0u64, SPIN_AND_YIELD, 0));
    fails!(INVALID_VALUE, cuCtxCreate_v2(&mut 0u64, 1 << 20, 0));
    fails!(INVALID_VALUE, cuCtxCreate_v2(0, 0, 0));
    assert_eq!(current(), 0);

    let _context = Context(get!(u64, cuCtxCreate_v4(0, BLOCKING_SYNC, 0)));
    assert_eq!(get!(u32, cuCtxGetFlags()) & 7, BLOCKING_SYNC);
    ok!(cuCtxSetLimit(STACK_SIZE, 4096));
    fails!(INVALID_VALUE, cuCtxSetLimit(STACK_SIZE, u64::MAX));
    assert_eq!(get!(u64, cuCtxGetLimit(STACK_SIZE)), 4096);
    fails!(UNSUPPORTED_LIMIT, cuCtxGetLimit(&mut 0u64, 99));

    let (four_byte_banks, eight_byte_banks) = (1, 2);
    ok!(cuCtxSetSharedMemConfig(eight_byte_banks));
    fails!(INVALID_VALUE, cuCtxSetSharedMemConfig(3));
    assert_eq!(get!(u32, cuCtxGetSharedMemConfig()), four_byte_banks);
}

fn local_storage_is_destroyed_with_its_context() {
    const TABLE: [u8; 16] = 0xc693336e_1121_df11_a8c3_68f355d89593_u128.to_be_bytes();
    static DESTROYED: Mutex<Vec<[u64; 3]>> = Mutex::new(Vec::new());

    extern "C" fn destructor(context: u64, key: u64, value: u64) {
        // A destructor may call the driver.
        current();
        DESTROYED.lock().unwrap().push([context, key, value]);
    }

    let table = get!(u64, cuGetExportTable(&TABLE));
    // SAFETY: that table starts with three functions.
    let [store, remove, fetch] = unsafe { *(table as *const [*const c_void; 3]) };
    let context = Context::new();
    let (handle, mut value) = (context.0, 0u64);
    ok!(at store, (0, 1, 10, destructor as *const ()));
    ok!(at store, (handle, 2, 20, destructor as *const ()));
    ok!(at remove, (handle, 2));
    ok!(at fetch, (&mut value, 0, 1));
    assert_eq!(value, 10);
    assert_ne!(cu!(at fetch, (&mut value, 0, 2)), Status::SUCCESS);

    let other = Context::new();
    assert_ne!(cu!(at fetch, (&mut value, 0, 1)), Status::SUCCESS);
    drop((other, context));
    assert_eq!(*DESTROYED.lock().unwrap(), [[handle, 1, 10]]);
}
