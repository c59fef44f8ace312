//! What a caller learns when it synchronises: a kernel's faults and its messages.

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::callbacks::{hold, launch_host};
use crate::support::*;

const MESSAGES: &str = include_str!("messages.ptx");

pub fn tests() -> Vec<Test> {
    let null_test = |test: Test| {
        test.left_out_on(&[Backend::LevelZero], "an Intel GPU may ignore an illegal address, and so may its compiler")
    };
    vec![
        our_test(a_wild_access_is_sticky_in_its_own_context)
            .left_out_on(&Backend::GPUS, "an illegal address loses the whole device")
            .check(|printed| assert_one_line(&printed.stderr, &["multiply_add", "illegal address"])),
        test(every_way_of_waiting_reports_a_fault),
        null_test(test(a_store_to_a_null_that_the_compiler_can_see_still_faults)),
        null_test(test(a_load_from_a_null_that_the_compiler_can_see_still_faults)),
        needs_faults(test(a_wild_wide_store_holds_up_no_other_stream)),
        test(a_reset_clears_a_fault),
        test(a_trap_fails_the_launch),
        our_test(the_stack_limit_bounds_alloca).check(|printed| assert_one_line(&printed.stderr, &["take", "stack"])),
        test(a_misaligned_access_is_told_apart).only_on(&[Backend::Interp, Backend::InterpIsolated, Backend::Nvidia]),
        test(messages_appear_once_at_synchronisation)
            .check(|printed| assert_eq!(printed.stdout, "launched\ngot 1\ngot 2\nwaited\ngot 3\ncopied\ngot 4\n")),
        test(messages_come_before_a_host_function)
            .check(|printed| assert_eq!(printed.stdout, "got 0\ncalled\ngot 1\ncalled\ngot 2\ncalled\n".repeat(2))),
        our_test(messages_do_not_wait_for_another_streams_kernels)
            .check(|printed| assert_eq!(printed.stdout, "got 1\nwaited\ngot 2\n")),
        test(a_failed_assertion_is_printed).check(|printed| {
            let expected = "no:12: no: block: [0,0,0], thread: [0,0,0] Assertion `no` failed.\n";
            assert!(printed.stdout == "got 1\n" && printed.stderr.contains(expected), "{printed:?}");
        }),
    ]
}

fn wild(address: u64) -> Buffer {
    Buffer { address, bytes: 4 }
}

/// Queues a kernel that fails only its own context, and gives the error that must come of it.
fn queue_fault(stream: u64) -> Status {
    let module = Module::new(KERNELS);
    if Backend::current().is_some_and(Backend::is_gpu) {
        assert_eq!(module.function("give_up").launch(ONE, ONE, 0, stream, &[]), Status::SUCCESS);
        return Status::LAUNCH_FAILED;
    }
    multiply_add(module, stream, wild(0), 1, 1);
    Status::ILLEGAL_ADDRESS
}

fn a_wild_access_is_sticky_in_its_own_context() {
    let _bystander = Context::new();
    let (sound_module, sound_value) = (Module::new(KERNELS), Buffer::from_slice(&[1u32]));

    let faulty = Context::new();
    let (module, value, stream) = (Module::new(KERNELS), Buffer::zeroed(4), get!(u64, cuStreamCreate(NON_BLOCKING)));
    let empty = module.function("empty");
    multiply_add(module, 0, wild(0x1234_5678_0000), 1, 1);
    assert_eq!([synchronize(), synchronize(), empty.launch(ONE, ONE, 0, stream, &[])], [Status::ILLEGAL_ADDRESS; 3]);
    fails!(ILLEGAL_ADDRESS, cuMemAlloc_v2(&mut 0u64, 4));
    fails!(ILLEGAL_ADDRESS, cuMemcpyDtoH_v2(&mut 0u32, value.address, 4));
    fails!(ILLEGAL_ADDRESS, cuStreamQuery(stream));
    ok!(cuCtxDestroy_v2(faulty.0));

    multiply_add(sound_module, 0, sound_value, 2, 0);
    assert_eq!(sound_value.read::<u32>(), [2]);
}

/// Each takes a stream, an event at its end, and a word.
pub const WAITS: [fn(u64, u64, Buffer) -> Status; 6] = [
    |stream, _, _| cu!(cuStreamSynchronize(stream)),
    |_, event, _| cu!(cuEventSynchronize(event)),
    |_, _, value| cu!(cuMemcpyDtoH_v2(&mut 0u32, value.address, 4)),
    |_, _, value| cu!(cuMemFree_v2(value.address)),
    |stream, _, _| until_ready(|| cu!(cuStreamQuery(stream))),
    |stream, _, _| {
        // The fault may have been noticed already.
        let _ = cu!(cuStreamDestroy_v2(stream));
        synchronize()
    },
];

pub fn assert_wait_reports(way: usize, queue_fault: fn(u64) -> Status) {
    let _context = Context::new();
    let (stream, event, value) = (get!(u64, cuStreamCreate(0)), get!(u64, cuEventCreate(0)), Buffer::zeroed(4));
    let fault = queue_fault(stream);
    let recorded = cu!(cuEventRecord(event, stream));
    // A GPU reports a fault as it happens.
    assert!(recorded == Status::SUCCESS || recorded == fault && Backend::current().is_some_and(Backend::is_gpu));
    assert_eq!(WAITS[way](stream, event, value), fault, "way {way}");
}

fn every_way_of_waiting_reports_a_fault() {
    (0..WAITS.len()).for_each(|way| assert_wait_reports(way, queue_fault));
}

fn until_ready(query: impl Fn() -> Status) -> Status {
    std::iter::repeat_with(query).find(|&status| status != Status::NOT_READY).unwrap()
}

fn assert_null_faults(access: &str) {
    let _context = Context::new();
    let module = Module::new(format!(
        ".version 8.0 .target sm_86 .address_size 64 .global .u32 out;
         .entry touch() {{ .reg .u64 null; .reg .u32 r; mov.u64 null, 0; {access} }}"
    ));
    assert_eq!(module.function("touch").launch(ONE, ONE, 0, 0, &[]), Status::SUCCESS);
    assert_eq!(synchronize(), Status::ILLEGAL_ADDRESS);
}

fn a_store_to_a_null_that_the_compiler_can_see_still_faults() {
    assert_null_faults("st.global.u32 [null], 1;");
}

fn a_load_from_a_null_that_the_compiler_can_see_still_faults() {
    assert_null_faults("ld.global.u32 r, [null]; st.global.u32 [out], r;");
}

fn a_wild_wide_store_holds_up_no_other_stream() {
    const BLOCKS: u32 = 1 << 12;
    let _context = Context::new();
    let module = Module::new(
        ".version 8.0 .target sm_86 .address_size 64
         .entry publish(.param .u64 base) {
             .reg .u64 at; .reg .u32 i;
             ld.param.u64 at, [base]; mov.u32 i, %ctaid.x; mad.wide.u32 at, i, 16, at;
             st.volatile.global.v4.u32 [at], {i, i, i, i};
         }",
    );
    let (publish, sound) = (module.function("publish"), Buffer::zeroed(16 * BLOCKS as usize));
    let [first, second] = [(); 2].map(|()| get!(u64, cuStreamCreate(NON_BLOCKING)));
    let faulted = get!(u64, cuEventCreate(0));
    // Or the fault might be reported before all of this is queued.
    let held = hold(first);
    assert_eq!(publish.launch(ONE, ONE, 0, first, &[&wild(0).argument()]), Status::SUCCESS);
    ok!(cuEventRecord(faulted, first));
    ok!(cuStreamWaitEvent(second, faulted, 0));
    assert_eq!(publish.launch([BLOCKS, 1, 1], ONE, 0, second, &[&sound.argument()]), Status::SUCCESS);
    drop(held);
    assert_eq!(synchronize(), illegal_address());
}

fn a_reset_clears_a_fault() {
    start();
    ok!(cuCtxSetCurrent(get!(u64, cuDevicePrimaryCtxRetain(0))));
    let fault = queue_fault(0);
    assert_eq!(synchronize(), fault);
    ok!(cuDevicePrimaryCtxReset_v2(0));
    get!(u64, cuDevicePrimaryCtxRetain(0));
    let value = Buffer::zeroed(4);
    multiply_add(Module::new(KERNELS), 0, value, 1, 6);
    assert_eq!(value.read::<u32>(), [6]);
}

fn a_trap_fails_the_launch() {
    let _context = Context::new();
    assert_eq!(Module::new(KERNELS).function("give_up").launch(ONE, ONE, 0, 0, &[]), Status::SUCCESS);
    assert_eq!(synchronize(), Status::LAUNCH_FAILED);
}

fn a_misaligned_access_is_told_apart() {
    let _context = Context::new();
    multiply_add(Module::new(KERNELS), 0, wild(Buffer::zeroed(8).address + 1), 1, 1);
    assert_eq!(synchronize(), Status::MISALIGNED_ADDRESS);
}

fn the_stack_limit_bounds_alloca() {
    const STACK_SIZE: u32 = 0;
    let _context = Context::new();
    let module = Module::new(
        ".version 8.0 .target sm_86 .address_size 64
        .entry take(.param .u32 bytes) { .reg .u32 r; ld.param.u32 r, [bytes]; alloca.u32 r, r; st.local.u8 [r], 1; }",
    );
    let take = |bytes: u32| {
        assert_eq!(module.function("take").launch(ONE, ONE, 0, 0, &[&bytes.to_le_bytes()]), Status::SUCCESS);
        synchronize()
    };
    assert_eq!(take(16 << 10), Status::SUCCESS);
    // An AMD GPU has 120 KiB for a thread.
    let (most, large) =
        if Backend::current() == Some(Backend::Hip) { (120 << 10, 100 << 10) } else { (512 << 10, 512u32 << 10) };
    fails!(INVALID_VALUE, cuCtxSetLimit(STACK_SIZE, most + 16u32));
    ok!(cuCtxSetLimit(STACK_SIZE, large));
    assert_eq!(take(large / 2), Status::SUCCESS);
    ok!(cuCtxSetLimit(STACK_SIZE, 40_000));
    assert_eq!([take(40_000), take(40_100)], [Status::SUCCESS, Status::HARDWARE_STACK_ERROR]);
}

fn say(module: Module, number: u32) {
    assert_eq!(module.function("say").launch(ONE, ONE, 0, 0, &[&number.to_le_bytes()]), Status::SUCCESS);
}

fn messages_appear_once_at_synchronisation() {
    let _context = Context::new();
    let (module, value) = (Module::new(MESSAGES), Buffer::zeroed(4));
    say(module, 1);
    say(module, 2);
    println!("launched");
    assert_eq!([synchronize(), synchronize()], [Status::SUCCESS; 2]);
    println!("waited");
    say(module, 3);
    value.read::<u32>();
    println!("copied");
    say(module, 4);
}

fn messages_come_before_a_host_function() {
    let (_context, module) = (Context::new(), Module::new(MESSAGES));
    for _ in 0..2 {
        let held = hold(0);
        for number in 0..3 {
            say(module, number);
            launch_host(0, || println!("called"));
        }
        drop(held);
        assert_eq!(synchronize(), Status::SUCCESS);
    }
}

fn messages_do_not_wait_for_another_streams_kernels() {
    let (_context, module) = (Context::new(), Module::new(MESSAGES));
    let other = get!(u64, cuStreamCreate(NON_BLOCKING));
    let held = hold(other);
    assert_eq!(module.function("say").launch(ONE, ONE, 0, other, &[&2u32.to_le_bytes()]), Status::SUCCESS);
    say(module, 1);
    ok!(cuStreamSynchronize(0));
    println!("waited");
    drop(held);
}

fn a_failed_assertion_is_printed() {
    let _context = Context::new();
    let module = Module::new(MESSAGES);
    say(module, 1);
    assert_eq!(module.function("object").launch(ONE, ONE, 0, 0, &[]), Status::SUCCESS);
    assert_eq!(synchronize(), Status::ASSERT);
}
