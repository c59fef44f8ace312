//! What is particular to Intel's GPUs. Most of these need a machine that only the emulation can supply.

use std::ffi::CStr;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::support::*;

const CONCURRENT_MANAGED_ACCESS: u32 = 89;
const DEVICE_MAP: u32 = 2;
const LEVEL_ZERO: &[Backend] = &[Backend::LevelZero];

pub fn tests() -> Vec<Test> {
    let emulated = emulated_level_zero();
    let on = |name: &str, value: &str, test: Test| test.only_on(emulated).env(&format!("CUTOVER_ZE_{name}"), value);
    let no_device = |name: &str, value: &str, cause: &'static str| {
        on(name, value, Test::new(format!("level_zero::no_device_with_{name}={value}"), init_finds_no_device))
            .check(move |printed| assert_one_line(&printed.stderr, &["level-zero", cause]))
    };
    vec![
        no_device("DEVICES", "0", "Intel GPU"),
        no_device("DEFECT", "narrow", "lacks sub-groups of size 32"),
        no_device("DEFECT", "old-driver", "install 24.22 or later"),
        on("DEFECT", "unnumbered", test(a_driver_built_from_source_is_taken)),
        on("DEFECT", "compiler", test(the_build_log_reaches_the_jit_log)),
        on("DEFECT", "simd16", test(a_kernel_that_was_built_with_fewer_lanes_is_refused)),
        on("DEFECT", "large-registers", test(a_kernels_registers_limit_its_blocks)),
        on("DEFECT", "compiler", test(a_gpu_that_nobody_chose_is_passed_over_if_it_cannot_compile))
            .env("CUTOVER_BACKEND", "")
            .check(|printed| assert!(printed.stderr.contains("failed its self-test"), "{printed:?}")),
        on("DEFECT", "lost", test(a_lost_device_is_a_sticky_error))
            .check(|printed| assert_one_line(&printed.stderr, &["ZE_RESULT_ERROR_DEVICE_LOST"])),
        on("DEFECT", "lost", test(polling_learns_that_the_device_is_lost)),
        test(a_wild_access_loses_the_device).only_on(emulated),
        on("CHIP", "acm-g10", test(doubles_and_managed_memory_work_on_a_chip_that_has_neither)),
        on("DEVICES", "2", test(gpus_share_host_memory_and_copy_each_others)),
        on("DEVICES", "2", test(gpus_that_are_not_peers_refuse_a_copy))
            .env("CUTOVER_ZE_DEFECT", "no-peers")
            .check(|printed| assert_one_line(&printed.stderr, &["another backend's memory"])),
        on("CHIP", "bmg-g21", test(managed_memory_is_concurrent_where_it_can_stay_on_the_host)),
        on("DEFECT", "one-engine", test(memory_is_allocated_while_a_kernel_holds_the_engine))
            .env("CUTOVER_ZE_PATIENCE_MS", "0"),
        test(occupancy_is_what_the_driver_keeps_alive).only_on(emulated),
        test(a_kernel_takes_more_block_shapes_than_get_builds_of_their_own).only_on(LEVEL_ZERO),
        test(an_allocation_may_pass_the_drivers_usual_limit).only_on(emulated),
        test(rows_may_be_further_apart_than_the_drivers_offsets_reach).only_on(emulated),
        test(an_urgent_stream_keeps_its_order_when_it_leaves_the_copy_engine).only_on(LEVEL_ZERO),
        test(registered_ranges_share_a_page).only_on(emulated),
        test(transfers_cross_the_pages_at_the_ends_of_registered_memory).only_on(emulated),
    ]
}

fn init_finds_no_device() {
    fails!(NO_DEVICE, cuInit(0));
}

fn a_driver_built_from_source_is_taken() {
    crate::process::run_a_kernel();
}

fn the_build_log_reaches_the_jit_log() {
    let _context = Context::new();
    let failure = Module::load(KERNELS).err().unwrap();
    assert_eq!(failure.status, Status::INVALID_PTX);
    assert!(failure.log.contains("the emulated compiler was told to fail"), "{}", failure.log);
}

fn a_kernel_that_was_built_with_fewer_lanes_is_refused() {
    let _context = Context::new();
    assert!(Module::load(KERNELS).err().unwrap().log.contains("sub-groups of 16 in place of 32"));
    assert_eq!(Module::new(KERNELS).function("empty").launch(ONE, ONE, 0, 0, &[]), Status::INVALID_PTX);
}

fn a_kernels_registers_limit_its_blocks() {
    const MAX_THREADS: u32 = 0;
    let _context = Context::new();
    let empty = Module::new(KERNELS).function("empty");
    assert_eq!(get!(i32, cuFuncGetAttribute(MAX_THREADS, empty.0)), 512);
    let launch = |threads| empty.launch(ONE, [threads, 1, 1], 0, 0, &[]);
    assert_eq!([512, 513].map(launch), [Status::SUCCESS, Status::LAUNCH_OUT_OF_RESOURCES]);
}

fn a_gpu_that_nobody_chose_is_passed_over_if_it_cannot_compile() {
    crate::process::run_a_kernel();
    let mut name = [0u8; 64];
    ok!(cuDeviceGetName(&mut name, 64, 0));
    assert!(CStr::from_bytes_until_nul(&name).unwrap().to_bytes().starts_with(b"Cutover"));
}

fn expect_loss(values: impl FnOnce() -> Buffer) {
    let bystander = Context::new();
    let value = Buffer::zeroed(4);
    let faulty = Context::new();
    let module = Module::new(KERNELS);
    multiply_add(module, 0, values(), 1, 1);
    assert_eq!([synchronize(), synchronize(), cu!(cuMemAlloc_v2(&mut 0u64, 4))], [Status::LAUNCH_FAILED; 3]);
    ok!(cuCtxDestroy_v2(faulty.0));

    assert_eq!([synchronize(), cu!(cuMemcpyDtoH_v2(&mut 0u32, value.address, 4))], [Status::LAUNCH_FAILED; 2]);
    ok!(cuCtxDestroy_v2(bystander.0));
}

fn a_lost_device_is_a_sticky_error() {
    expect_loss(|| Buffer::zeroed(4));
}

fn polling_learns_that_the_device_is_lost() {
    let _context = Context::new();
    multiply_add(Module::new(KERNELS), 0, Buffer::zeroed(4), 1, 1);
    let outcome = std::iter::repeat_with(|| cu!(cuStreamQuery(0))).find(|&status| status != Status::NOT_READY);
    assert_eq!(outcome, Some(Status::LAUNCH_FAILED));
}

fn a_wild_access_loses_the_device() {
    expect_loss(|| Buffer { address: 0x1234_5678_0000, bytes: 4 });
}

fn doubles_and_managed_memory_work_on_a_chip_that_has_neither() {
    let _context = Context::new();
    let module = Module::new(format!(
        "{HEADER} .entry third(.param .u64 at) {{
             .reg .u64 a; .reg .f64 d;
             ld.param.u64 a, [at]; ld.f64 d, [a]; div.rn.f64 d, d, 3.0; st.f64 [a], d;
         }}"
    ));
    let managed = get!(u64, cuMemAllocManaged(8, 1));
    // SAFETY: it is eight aligned bytes that the host may use, and no kernel runs meanwhile.
    let third = unsafe {
        (managed as *mut f64).write_volatile(1.0);
        module.function("third").run(ONE, ONE, 0, &[&managed.to_le_bytes()]);
        (managed as *const f64).read_volatile()
    };
    assert_eq!((third, get!(i32, cuDeviceGetAttribute(CONCURRENT_MANAGED_ACCESS, 0))), (1.0 / 3.0, 0));
}

fn managed_memory_is_concurrent_where_it_can_stay_on_the_host() {
    let _context = Context::new();
    let managed = Buffer { address: get!(u64, cuMemAllocManaged(4, 1)), bytes: 4 };
    multiply_add(Module::new(KERNELS), 0, managed, 0, 7);
    assert_eq!((managed.read::<u32>(), get!(i32, cuDeviceGetAttribute(CONCURRENT_MANAGED_ACCESS, 0))), (vec![7], 1));
}

/// New memory is cleared on an urgent stream, which the program's own may have used for a kernel.
fn memory_is_allocated_while_a_kernel_holds_the_engine() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::zeroed(4));
    assert_eq!(synchronize(), Status::SUCCESS);
    multiply_add(module, get!(u64, cuStreamCreateWithPriority(NON_BLOCKING, -1)), values, 1, 1);
    assert_eq!(synchronize(), Status::SUCCESS);

    let gate = Gate::close(module, 0);
    let fresh = [(); 100].map(|()| Buffer { address: get!(u64, cuMemAlloc_v2(4)), bytes: 4 });
    gate.open();
    assert_eq!([values.read::<u32>(), fresh[99].read()], [[1], [0]]);
}

fn occupancy_is_what_the_driver_keeps_alive() {
    const PROCESSORS: u32 = 8;
    let _context = Context::new();
    let empty = Module::new(KERNELS).function("empty").0;
    let blocks = |threads: u32| get!(i32, cuOccupancyMaxActiveBlocksPerMultiprocessor(empty, threads, 0));
    assert_eq!([1, 1024, 1025].map(blocks), [1, 1, 0]);
    let launch = |blocks: u32| cu!(cuLaunchCooperativeKernel(empty, blocks, 1, 1, 32, 1, 1, 0, 0, 0));
    assert_eq!([PROCESSORS, PROCESSORS + 1].map(launch), [Status::SUCCESS, Status::COOPERATIVE_LAUNCH_TOO_LARGE]);
}

fn gpus_that_are_not_peers_refuse_a_copy() {
    let (far, from) = (Context::on(1), Buffer::zeroed(4));
    let (near, to) = (Context::new(), Buffer::zeroed(4));
    fails!(NOT_SUPPORTED, cuMemcpyPeer(to.address, near.0, from.address, far.0, 4));
}

fn gpus_share_host_memory_and_copy_each_others() {
    let far = Context::on(1);
    let (from, (shared, _)) = (Buffer::from_slice(&[1u32, 2, 3]), pinned(3));
    let near = Context::new();
    assert_eq!(get!(i32, cuDeviceCanAccessPeer(0, 1)), 0);
    let to = Buffer::zeroed(12);
    ok!(cuMemcpyPeer(to.address, near.0, from.address, far.0, 12));
    ok!(cuMemcpyAsync(shared.address, to.address, 12, 0));
    multiply_add(Module::new(KERNELS), 0, shared, 10, 5);
    assert_eq!(shared.read::<u32>(), [15, 25, 35]);
}

fn a_kernel_takes_more_block_shapes_than_get_builds_of_their_own() {
    let _context = Context::new();
    let module = Module::new(format!(
        "{HEADER} .global .u32 sum;
         .entry add_rows() {{ .reg .u32 y; mov.u32 y, %tid.y; red.global.add.u32 [sum], y; }}"
    ));
    let mut expected = 0;
    for rows in (1..=10).chain([2, 1]) {
        module.function("add_rows").run(ONE, [3, rows, 1], 0, &[]);
        expected += 3 * (0..rows).sum::<u32>();
        assert_eq!(module.variable("sum").read::<u32>(), [expected], "{rows} rows");
    }
}

fn an_allocation_may_pass_the_drivers_usual_limit() {
    const BYTES: u64 = 5 << 30;
    let _context = Context::new();
    let last = Buffer { address: get!(u64, cuMemAlloc_v2(BYTES)) + BYTES - 4, bytes: 4 };
    multiply_add(Module::new(KERNELS), 0, last, 1, 7);
    assert_eq!(last.read::<u32>(), [7]);
    fails!(OUT_OF_MEMORY, cuMemAlloc_v2(&mut 0u64, BYTES));
}

/// Each end is an address and a pitch.
fn copy_rows(to: [u64; 2], from: [u64; 2], width: u64, height: u64) {
    const UNIFIED: u64 = 4;
    let side = |[address, pitch]: [u64; 2]| [0, 0, UNIFIED, 0, address, 0, pitch];
    ok!(cuMemcpy2D_v2([&side(from)[..], &side(to), &[width, height]].concat().as_ptr()));
}

fn rows_may_be_further_apart_than_the_drivers_offsets_reach() {
    const PITCH: u64 = 1 << 30;
    let _context = Context::new();
    let (near, far) = (Buffer::from_slice(&[1u32, 2, 3, 4, 5]), get!(u64, cuMemAlloc_v2(4 * PITCH + 4)));
    copy_rows([far, PITCH], [near.address, 4], 4, 5);
    let row = |index| Buffer { address: far + index * PITCH, bytes: 4 }.read::<u32>()[0];
    assert_eq!([0, 1, 2, 3, 4].map(row), [1, 2, 3, 4, 5]);
}

fn an_urgent_stream_keeps_its_order_when_it_leaves_the_copy_engine() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::zeroed(4));
    let stream = get!(u64, cuStreamCreateWithPriority(0, -1));
    for byte in [1, 2] {
        ok!(cuMemsetD8Async(values.address, byte, 4, stream));
        multiply_add(module, stream, values, 2, 1);
        ok!(cuStreamSynchronize(stream));
        assert_eq!(values.read::<u32>(), [0x0202_0202 * byte + 1]);
    }
}

fn registered_ranges_share_a_page() {
    let _context = Context::new();
    let (module, words) = (Module::new(KERNELS), vec![1u32; 6000].leak());
    let halves = [0, 3000].map(|first| Buffer { address: words[first..].as_mut_ptr() as u64, bytes: 4 * 3000 });
    halves.iter().for_each(|half| ok!(cuMemHostRegister_v2(half.address, half.bytes, DEVICE_MAP)));
    ok!(cuMemHostUnregister(halves[0].address));
    multiply_add(module, 0, halves[1], 2, 1);
    assert_eq!(halves[1].read::<u32>(), [3; 3000]);
}

fn transfers_cross_the_pages_at_the_ends_of_registered_memory() {
    const WORDS: usize = 4000;
    let _context = Context::new();
    let words = vec![0u32; WORDS + 1024].leak();
    let first = words.as_ptr().align_offset(4096) + 1;
    let host = Buffer { address: words[first..].as_mut_ptr() as u64, bytes: 4 * WORDS };
    ok!(cuMemHostRegister_v2(host.address, host.bytes, DEVICE_MAP));
    ok!(cuMemsetD32_v2(host.address, 7, WORDS));
    let device = Buffer::zeroed(host.bytes);
    ok!(cuMemcpy(device.address, host.address, host.bytes));
    assert_eq!(device.read::<u32>(), [7; WORDS]);

    let numbers = Buffer::from_slice(&Vec::from_iter(0..WORDS as u32));
    copy_rows([host.address, 400], [numbers.address, 400], 396, 40);
    assert!(host.read::<u32>().into_iter().eq((0..WORDS as u32).map(|n| if n % 100 == 99 { 7 } else { n })));
}
