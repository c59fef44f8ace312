//! Where the HIP runtime, left to itself, would break CUDA's rules.

use std::env;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::faults::{WAITS, assert_wait_reports};
use crate::support::*;

const HIP: &[Backend] = &[Backend::Hip];

pub fn tests() -> Vec<Test> {
    // A machine with one real GPU shares it.
    let with_two_gpus = |test: Test| test.only_on(HIP).env("CUTOVER_EMULATED_GPUS", "2").env("CUTOVER_DEVICES", "2");
    let emulated = if env::var_os("CUTOVER_EMULATED_CHIP").is_some() { HIP } else { &[] };
    // ROCm 6.3 and earlier abort the process.
    let rocm_7 = if env::var("CUTOVER_EMULATION_COMGR").is_ok_and(|name| name.ends_with(".3")) { HIP } else { &[] };
    let illegal_address_ends = |way| {
        let body = move || assert_wait_reports(way, |stream| queue_wild_access(stream, 0));
        Test::new(format!("hip::an_illegal_address_ends_wait_{way}"), body).only_on(HIP)
    };
    let others = [
        test(an_address_of_more_than_48_bits_is_illegal).only_on(rocm_7),
        test(a_fault_ends_all_work_but_not_the_process)
            .only_on(HIP)
            .check(|printed| assert!(printed.stderr.contains("illegal address 0x123456780000"), "{printed:?}")),
        test(a_grid_may_have_more_than_2_to_the_32_threads_in_x)
            .only_on(&[Backend::Cpu, Backend::Hip])
            .left_out_on(emulated, "so many threads take too long to emulate"),
        test(the_largest_arguments_can_be_queued_without_waiting).only_on(HIP),
        test(an_impossible_size_is_out_of_memory).only_on(HIP),
        test(hsa_is_not_shut_down_after_a_cooperative_launch)
            .only_on(HIP)
            .check(|printed| assert_eq!(printed.stdout, "status 0\n")),
        test(no_transfer_waits_for_its_stream).only_on(HIP),
        test(shared_memory_is_summed_before_hip_sees_it).only_on(HIP),
        with_two_gpus(test(transfers_of_another_gpus_memory_do_not_wait_for_their_stream)),
        with_two_gpus(test(gpus_share_host_memory_and_copy_each_others)),
        with_two_gpus(test(the_visible_devices_are_chosen_once)).env("CUDA_VISIBLE_DEVICES", "GPU-4375746e"),
    ];
    (0..WAITS.len()).map(illegal_address_ends).chain(others).collect()
}

fn queue_wild_access(stream: u64, address: u64) -> Status {
    multiply_add(Module::new(KERNELS), stream, Buffer { address, bytes: 4 }, 1, 1);
    Status::ILLEGAL_ADDRESS
}

fn an_address_of_more_than_48_bits_is_illegal() {
    assert_wait_reports(0, |stream| queue_wild_access(stream, 1 << 62));
}

fn a_fault_ends_all_work_but_not_the_process() {
    let bystander = Context::new();
    let (value, (flag, _)) = (Buffer::zeroed(4), pinned(1));
    assert_eq!(Module::new(KERNELS).function("hold").launch(ONE, ONE, 0, 0, &[&flag.argument()]), Status::SUCCESS);

    let faulty = Context::new();
    multiply_add(Module::new(KERNELS), 0, Buffer { address: 0x1234_5678_0000, bytes: 4 }, 1, 1);
    assert_eq!([synchronize(), cu!(cuMemAlloc_v2(&mut 0u64, 4))], [Status::ILLEGAL_ADDRESS; 2]);
    ok!(cuCtxDestroy_v2(faulty.0));

    assert_eq!([synchronize(), cu!(cuMemcpyDtoH_v2(&mut 0u32, value.address, 4))], [Status::ILLEGAL_ADDRESS; 2]);
    ok!(cuCtxDestroy_v2(bystander.0));
}

fn a_grid_may_have_more_than_2_to_the_32_threads_in_x() {
    const BLOCKS: u32 = (1 << 22) + 2;
    let _context = Context::new();
    let module = Module::new(format!(
        "{HEADER} .global .u32 seen[4];
         .entry last_blocks() {{
             .reg .u32 block, blocks; .reg .u64 at; .reg .pred early;
             mov.u32 block, %ctaid.x; mov.u32 blocks, %nctaid.x; sub.u32 blocks, blocks, block;
             setp.gt.u32 early, blocks, 4; @early ret;
             mov.u64 at, seen; mad.wide.u32 at, blocks, 4, at; st.global.u32 [at + -4], block;
         }}"
    ));
    module.function("last_blocks").run([BLOCKS, 1, 1], [1024, 1, 1], 0, &[]);
    assert_eq!(module.variable("seen").read::<u32>(), [1, 2, 3, 4].map(|back| BLOCKS - back));
}

/// HIP keeps a stream's arguments in a ring of 1 MiB, and waits in the launch when that is full.
fn the_largest_arguments_can_be_queued_without_waiting() {
    const LAUNCHES: u32 = 400;
    let _context = Context::new();
    let module = Module::new(format!(
        "{HEADER} .global .u32 sum;
         .entry add(.param .align 4 .b8 words[4096]) {{
             .reg .u32 last; ld.param.u32 last, [words + 4092]; red.global.add.u32 [sum], last;
         }}"
    ));
    let (add, gate) = (module.function("add"), Gate::close(Module::new(KERNELS), 0));
    for launch in 1..=LAUNCHES {
        assert_eq!(add.launch(ONE, ONE, 0, 0, &[&launch.to_le_bytes().repeat(1024)]), Status::SUCCESS);
    }
    gate.open();
    assert_eq!(module.variable("sum").read::<u32>(), [(1..=LAUNCHES).sum::<u32>()]);
}

fn an_impossible_size_is_out_of_memory() {
    let _context = Context::new();
    for bytes in [32u64 << 40, u64::MAX - 255] {
        fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, bytes));
        fails!(OUT_OF_MEMORY, cuMemAllocHost_v2(&mut 0u64, bytes));
        fails!(OUT_OF_MEMORY, cuMemAllocManaged(&mut 0u64, bytes, 1));
    }
    assert_eq!(Buffer::from_slice(&[7u32]).read::<u32>(), [7]);
}

fn gpus_share_host_memory_and_copy_each_others() {
    const DEVICE: u64 = 2;
    let far = Context::on(1);
    let (from, (shared, _)) = (Buffer::from_slice(&[1u32, 2, 3]), pinned(3));
    let near = Context::new();
    let (to, module) = (Buffer::zeroed(16), Module::new(KERNELS));

    ok!(cuMemcpyHtoD_v2(from.address + 8, &4u32, 4));
    ok!(cuMemcpyPeer(to.address, near.0, from.address, far.0, 12));
    assert_eq!(to.read::<u32>(), [1, 2, 4, 0]);

    // Two rows of one word, which lie twice as far apart in the target.
    let side = |address, context, pitch| [0, 0, 0, 0, DEVICE, 0, address, 0, context, pitch, 2];
    let rows = [&side(from.address, far.0, 4)[..], &side(to.address + 4, near.0, 8), &[4, 2, 1]].concat();
    ok!(cuMemcpy3DPeer(rows.as_ptr()));
    assert_eq!(to.read::<u32>(), [1, 1, 4, 2]);

    ok!(cuMemcpyAsync(shared.address, to.address + 4, 12, 0));
    multiply_add(module, 0, shared, 10, 5);
    ok!(cuMemcpy(from.address, shared.address, 12));
    assert_eq!(from.read::<u32>(), [15, 45, 25]);
}

/// In ROCm 6.3 that may abort the process.
fn hsa_is_not_shut_down_after_a_cooperative_launch() {
    extern "C" fn ask_for_its_version() {
        // SAFETY: the library is loaded already, and the type is that of `hsa.h`.
        let status = unsafe {
            let hsa = libloading::Library::new("libhsa-runtime64.so.1").unwrap();
            hsa.get::<unsafe extern "C" fn(u32, &mut u16) -> u32>(b"hsa_system_get_info").unwrap()(0, &mut 0)
        };
        println!("status {status}");
    }
    // SAFETY: the handler is an ordinary function. It is registered first, so it runs last.
    assert_eq!(unsafe { libc::atexit(ask_for_its_version) }, 0);
    let _context = Context::new();
    ok!(cuLaunchCooperativeKernel(Module::new(KERNELS).function("empty").0, 1, 1, 1, 1, 1, 1, 0, 0, 0));
    assert_eq!(synchronize(), Status::SUCCESS);
}

/// A `CUDA_MEMCPY2D` between unified addresses, each with its pitch.
fn copy_rows(to: [u64; 2], from: [u64; 2], width: u64, height: u64) {
    const UNIFIED: u64 = 4;
    let side = |[address, pitch]: [u64; 2]| [0, 0, UNIFIED, 0, address, 0, pitch];
    ok!(cuMemcpy2DAsync_v2([&side(from)[..], &side(to), &[width, height]].concat().as_ptr(), 0));
}

/// HIP does some copies on the calling thread, once the stream is idle, and others with a packet for each row.
fn no_transfer_waits_for_its_stream() {
    const ROWS: u64 = 5000;
    const BYTES: usize = 4 * ROWS as usize;
    let _context = Context::new();
    let memories = || {
        let registered = vec![0u32; BYTES / 4].leak().as_mut_ptr();
        ok!(cuMemHostRegister_v2(registered, BYTES, 0));
        let managed = get!(u64, cuMemAllocManaged(BYTES, 1));
        [Buffer::zeroed(BYTES).address, pinned(BYTES / 4).0.address, registered as u64, managed]
    };
    let (sources, targets, module) = (memories(), memories(), Module::new(KERNELS));
    for (value, (from, to)) in (1u32..).zip(sources.into_iter().flat_map(|from| targets.map(|to| (from, to)))) {
        // From the device to pinned memory, and back.
        let rows = if [2, 5].contains(&value) { ROWS } else { 9 };
        let gate = Gate::close(module, 0);
        ok!(cuMemsetD8Async(from, value, BYTES, 0));
        ok!(cuMemsetD8Async(to, 0, BYTES, 0));
        ok!(cuMemcpyAsync(to, from, 5, 0));
        copy_rows([to + 8, 3], [from, 2], 1, rows);
        copy_rows([to + 4 * ROWS - 16, 8], [from, 4], 4, 2);
        gate.open();
        let mut expected = vec![0u8; BYTES];
        let written = (0..5).chain((0..rows as usize).map(|row| 8 + 3 * row));
        written
            .chain([16, 8].into_iter().flat_map(|back| BYTES - back..BYTES - back + 4))
            .for_each(|at| expected[at] = value as u8);
        assert!(Buffer { address: to, bytes: BYTES }.read::<u8>() == expected, "pair {value}");
    }
}

/// HIP would dispatch 64 KiB of dynamic shared memory beside any static.
fn shared_memory_is_summed_before_hip_sees_it() {
    const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
    const MOST: u32 = (63 << 10) - 512;
    let _context = Context::new();
    let module = Module::new(format!(
        "{HEADER} .extern .shared .b8 more[]; .global .u32 out;
         .entry k() {{
             .shared .align 4 .b8 own[512]; .reg .u32 a, b;
             st.volatile.shared.u32 [own + 508], 3; st.volatile.shared.u8 [more + {MOST} - 1], 4;
             ld.volatile.shared.u32 a, [own + 508]; ld.volatile.shared.u8 b, [more + {MOST} - 1];
             mul.lo.u32 a, a, b; st.global.u32 [out], a;
         }}"
    ));
    let function = module.function("k");
    fails!(INVALID_VALUE, cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, MOST + 1));
    ok!(cuFuncSetAttribute(function.0, MAX_DYNAMIC_SHARED_BYTES, MOST));
    let launches = [64 << 10, MOST + 1, MOST].map(|bytes| function.launch(ONE, ONE, bytes, 0, &[]));
    assert_eq!(launches, [Status::INVALID_VALUE, Status::INVALID_VALUE, Status::SUCCESS]);
    assert_eq!(module.variable("out").read::<u32>(), [12]);
}

fn transfers_of_another_gpus_memory_do_not_wait_for_their_stream() {
    let far = Context::on(1);
    let there = Buffer::zeroed(24);
    let near = Context::new();
    let (here, module) = (Buffer::zeroed(24), Module::new(KERNELS));
    let gate = Gate::close(module, 0);
    ok!(cuMemsetD32Async(there.address, 0x0102_0304, 6, 0));
    ok!(cuMemsetD2D32Async(there.address, 12, 7, 1, 2, 0));
    ok!(cuMemcpyHtoDAsync_v2(there.address + 4, &9u32, 4, 0));
    ok!(cuMemcpyPeerAsync(here.address, near.0, there.address, far.0, 24, 0));
    multiply_add(module, 0, here, 2, 0);
    copy_rows([there.address + 16, 4], [here.address, 8], 4, 2);
    gate.open();
    assert_eq!(there.read::<u32>(), [7, 9, 0x0102_0304, 7, 14, 0x0204_0608]);
}

/// HIP reads the same variable, and knows no device by that UUID.
fn the_visible_devices_are_chosen_once() {
    const PCI_BUS: u32 = 33;
    start();
    assert_eq!([get!(i32, cuDeviceGetCount()), get!(i32, cuDeviceGetAttribute(PCI_BUS, 0))], [1, 2]);
    assert_eq!(env::var("CUDA_VISIBLE_DEVICES").unwrap(), "GPU-4375746e");
}
