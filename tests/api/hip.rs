//! Where the HIP runtime, left to itself, would break CUDA's rules.

use std::env;

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, cu, ok, synchronize};

use crate::support::*;

const HIP: &[Backend] = &[Backend::Hip];

pub fn tests() -> Vec<Test> {
    // A machine with one real GPU shares it.
    let with_two_gpus = |test: Test| test.only_on(HIP).env("CUTOVER_EMULATED_GPUS", "2").env("CUTOVER_DEVICES", "2");
    let emulated = if env::var_os("CUTOVER_EMULATED_CHIP").is_some() { HIP } else { &[] };
    vec![
        test(a_fault_ends_all_work_but_not_the_process)
            .only_on(HIP)
            .check(|printed| assert!(printed.stderr.contains("illegal address 0x123456780000"), "{printed:?}")),
        test(a_grid_may_have_more_than_2_to_the_32_threads_in_x)
            .only_on(&[Backend::Cpu, Backend::Hip])
            .left_out_on(emulated, "so many threads take too long to emulate"),
        test(the_largest_arguments_can_be_queued_without_waiting).only_on(HIP),
        test(an_impossible_size_is_out_of_memory).only_on(HIP),
        with_two_gpus(test(gpus_share_host_memory_and_copy_each_others)),
        with_two_gpus(test(the_visible_devices_are_chosen_once)).env("CUDA_VISIBLE_DEVICES", "GPU-4375746e"),
    ]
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
    assert_eq!(module.variable("sum").read::<u32>(), [(1..=LAUNCHES).sum()]);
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

/// HIP reads the same variable, and knows no device by that UUID.
fn the_visible_devices_are_chosen_once() {
    const PCI_BUS: u32 = 33;
    start();
    assert_eq!([get!(i32, cuDeviceGetCount()), get!(i32, cuDeviceGetAttribute(PCI_BUS, 0))], [1, 2]);
    assert_eq!(env::var("CUDA_VISIBLE_DEVICES").unwrap(), "GPU-4375746e");
}
