//! What is particular to Intel's GPUs. Most of these need a machine that only the emulation can supply.

use std::env;
use std::ffi::CStr;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::support::*;

const LEVEL_ZERO: &[Backend] = &[Backend::LevelZero];

pub fn tests() -> Vec<Test> {
    let emulated = if env::var_os("ZE_ENABLE_ALT_DRIVERS").is_some() { LEVEL_ZERO } else { &[] };
    let on = |name: &str, value: &str, test: Test| test.only_on(emulated).env(&format!("CUTOVER_ZE_{name}"), value);
    let no_device = |name: &str, value: &str, cause: &'static str| {
        on(name, value, Test::new(format!("level_zero::no_device_with_{name}={value}"), init_finds_no_device))
            .check(move |printed| assert_one_line(&printed.stderr, &["level-zero", cause]))
    };
    vec![
        no_device("DEVICES", "0", "Intel GPU"),
        no_device("DEFECT", "narrow", "lacks sub-groups of size 32"),
        no_device("DEFECT", "old-driver", "install 24.22 or later"),
        on("DEFECT", "compiler", test(the_build_log_reaches_the_jit_log)),
        on("DEFECT", "compiler", test(a_gpu_that_nobody_chose_is_passed_over_if_it_cannot_compile))
            .env("CUTOVER_BACKEND", "")
            .check(|printed| assert!(printed.stderr.contains("failed its self-test"), "{printed:?}")),
        on("DEFECT", "lost", test(a_lost_device_is_a_sticky_error))
            .check(|printed| assert_one_line(&printed.stderr, &["ZE_RESULT_ERROR_DEVICE_LOST"])),
        test(a_wild_access_loses_the_device).only_on(emulated),
        on("CHIP", "acm-g10", test(doubles_and_managed_memory_work_on_a_chip_that_has_neither)),
        on("DEVICES", "2", test(gpus_share_host_memory_and_copy_each_others)),
        test(a_kernel_takes_more_block_shapes_than_get_builds_of_their_own).only_on(LEVEL_ZERO),
        test(an_allocation_may_pass_the_drivers_usual_limit).only_on(emulated),
        test(rows_may_be_further_apart_than_the_drivers_offsets_reach).only_on(emulated),
        test(an_urgent_stream_keeps_its_order_when_it_leaves_the_copy_engine).only_on(LEVEL_ZERO),
        test(registered_ranges_share_a_page).only_on(emulated),
    ]
}

fn init_finds_no_device() {
    fails!(NO_DEVICE, cuInit(0));
}

fn the_build_log_reaches_the_jit_log() {
    let _context = Context::new();
    let failure = Module::load(KERNELS).err().unwrap();
    assert_eq!(failure.status, Status::INVALID_PTX);
    assert!(failure.log.contains("the emulated compiler was told to fail"), "{}", failure.log);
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
    assert_eq!(third, 1.0 / 3.0);
}

fn gpus_share_host_memory_and_copy_each_others() {
    let far = Context::on(1);
    let (from, (shared, _)) = (Buffer::from_slice(&[1u32, 2, 3]), pinned(3));
    let near = Context::new();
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

fn rows_may_be_further_apart_than_the_drivers_offsets_reach() {
    const DEVICE: u64 = 2;
    const PITCH: u64 = 1 << 30;
    let _context = Context::new();
    let (near, far) = (Buffer::from_slice(&[1u32, 2, 3, 4, 5]), get!(u64, cuMemAlloc_v2(4 * PITCH + 4)));
    let side = |address, pitch| [0, 0, DEVICE, 0, address, 0, pitch];
    ok!(cuMemcpy2D_v2([&side(near.address, 4)[..], &side(far, PITCH), &[4, 5]].concat().as_ptr()));
    let row = |index| Buffer { address: far + index * PITCH, bytes: 4 }.read::<u32>()[0];
    assert_eq!([0, 1, 2, 3, 4].map(row), [1, 2, 3, 4, 5]);
}

fn an_urgent_stream_keeps_its_order_when_it_leaves_the_copy_engine() {
    let _context = Context::new();
    let (module, values) = (Module::new(KERNELS), Buffer::zeroed(4));
    let stream = get!(u64, cuStreamCreateWithPriority(NON_BLOCKING, -1));
    ok!(cuMemsetD8Async(values.address, 1, 4, stream));
    multiply_add(module, stream, values, 2, 1);
    ok!(cuStreamSynchronize(stream));
    assert_eq!(values.read::<u32>(), [0x0202_0203]);
}

fn registered_ranges_share_a_page() {
    const DEVICE_MAP: u32 = 2;
    let _context = Context::new();
    let (module, words) = (Module::new(KERNELS), vec![1u32; 6000].leak());
    let halves = [0, 3000].map(|first| Buffer { address: words[first..].as_mut_ptr() as u64, bytes: 4 * 3000 });
    halves.iter().for_each(|half| ok!(cuMemHostRegister_v2(half.address, half.bytes, DEVICE_MAP)));
    ok!(cuMemHostUnregister(halves[0].address));
    multiply_add(module, 0, halves[1], 2, 1);
    assert_eq!(halves[1].read::<u32>(), [3; 3000]);
}
