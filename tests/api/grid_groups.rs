//! The device runtime's grid group, which the driver supplies.

use cutover_tests::{Buffer, Context, Module, Status, Test, ok, synchronize};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        our_test(the_blocks_of_a_cooperative_launch_meet),
        our_test(synchronising_any_other_launch_traps).check(|printed| assert_one_line(&printed.stderr, &["rotate"])),
    ]
}

const BLOCK: [u32; 3] = [5, 4, 2];
const THREADS: u32 = BLOCK[0] * BLOCK[1] * BLOCK[2];

/// Three times, each thread takes the value of the thread that is a block and one after it.
const ROTATE: &str = "
.extern .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope);
.extern .func (.param .b32 status) cudaCGSynchronize(.param .b64 handle, .param .b32 flags);
.extern .func (.param .b32 status) cudaCGSynchronizeGrid(.param .b64 handle, .param .b32 flags);
.extern .func (.param .b32 status) cudaCGGetSize(.param .b64 threads, .param .b64 grids, .param .b64 handle);
.extern .func (.param .b32 status) cudaCGGetRank(.param .b64 thread, .param .b64 grid, .param .b64 handle);
.visible .entry rotate(.param .u64 values)
{
    .local .u32 answers[2];
    .reg .pred again;
    .reg .u32 status, rank, size, grid_rank, grids, other, taken, round;
    .reg .u64 handle, first, second, mine, theirs;
    call (handle), cudaCGGetIntrinsicHandle, (1);
    cvta.local.u64 first, answers;
    add.u64 second, first, 4;
    call (status), cudaCGGetRank, (first, second, handle);  ld.u32 rank, [first];  ld.u32 grid_rank, [second];
    call (status), cudaCGGetSize, (first, second, handle);  ld.u32 size, [first];  ld.u32 grids, [second];
    add.u32 other, rank, 40;
    add.u32 other, other, grids;
    add.u32 other, other, grid_rank;
    rem.u32 other, other, size;
    ld.param.u64 first, [values];
    mad.wide.u32 mine, rank, 4, first;
    mad.wide.u32 theirs, other, 4, first;
    mov.u32 round, 0;
ROUND:
    ld.u32 taken, [theirs];
    call (status), cudaCGSynchronize, (handle, 0);
    add.u32 taken, taken, status;
    st.u32 [mine], taken;
    call (status), cudaCGSynchronizeGrid, (handle, 0);
    add.u32 round, round, 1;
    setp.lt.u32 again, round, 3;
    @again bra ROUND;
    ret;
}";

fn the_blocks_of_a_cooperative_launch_meet() {
    let _context = Context::new();
    let rotate = Module::new(format!("{HEADER}{ROTATE}")).function("rotate");
    let ([x, y, z], size) = (BLOCK, 8 * THREADS);
    let values = Buffer::from_slice(&Vec::from_iter(0..size));
    let arguments = [&raw const values.address];
    for _ in 0..2 {
        ok!(cuLaunchCooperativeKernel(rotate.0, 2, 2, 2, x, y, z, 0, 0, arguments.as_ptr()));
    }
    assert_eq!(values.read::<u32>(), Vec::from_iter((0..size).map(|rank| (rank + 6 * (THREADS + 1)) % size)));
}

fn synchronising_any_other_launch_traps() {
    let _context = Context::new();
    let rotate = Module::new(format!("{HEADER}{ROTATE}")).function("rotate");
    let values = Buffer::zeroed(4 * THREADS as usize);
    assert_eq!(rotate.launch(ONE, BLOCK, 0, 0, &[&values.argument()]), Status::SUCCESS);
    assert_eq!(synchronize(), Status::LAUNCH_FAILED);
}
