//! Kernels that are rewritten for lock-step hardware give the same results as before.

use cutover_core::backend::{Command, FaultKind};
use cutover_core::ir::resumable::{Resumable, Wait};
use cutover_core::ir::simt::{Hardware, Program, Status};
use cutover_core::ir::{self, Op, Terminator, Trap};

use crate::device::{Device, kernel, run};

const FORGIVING: Hardware = Hardware { exits_leave_barriers: true };
const STRICT: Hardware = Hardware { exits_leave_barriers: false };
const TAG: u32 = 0x8000_0007;

fn run_rewritten(body: &str, threads: u32) -> Result<Vec<u32>, Status> {
    run_blocks(body, 1, threads)
}

fn run_blocks(body: &str, blocks: u32, threads: u32) -> Result<Vec<u32>, Status> {
    let Program { kernel, layout } = Program::new(&kernel(body), STRICT);
    ir::verify::module(&ir::text::parse(&kernel.to_string()).unwrap()).unwrap();
    assert!(!kernel.function().blocks.values().any(|block| matches!(block.end, Terminator::Trap(_))));

    let device = Device::isolated();
    let (buffer, status) = (device.allocate(4 * u64::from(threads)), device.allocate(8));
    let mut launch = device.launch(&kernel, [blocks, 1, 1], [threads, 1, 1], buffer);
    launch.params = layout.params(&launch, status, TAG);
    launch.dynamic_shared_bytes = layout.shared_bytes(launch.dynamic_shared_bytes) - kernel.shared_bytes();
    device.submit(Command::Launch(launch));
    let word = u64::from_le_bytes(device.bytes(status, 8).unwrap().try_into().unwrap());
    Status::decode(word).map_or_else(|| Ok(device.words(buffer, threads).unwrap()), Err)
}

fn keeps_its_form(body: &str, hardware: Hardware) -> bool {
    let kernel = kernel(body);
    Program::new(&kernel, hardware).kernel.function().blocks.len() <= kernel.function().blocks.len()
}

const OPPOSITE_SHUFFLES: &str = "other: b32 = xor thread, 1 \n odd: b1 = trunc thread \n branch odd, left, right
    left: \n a: b32 = shuffle -1, thread, other \n jump join(a)
    right: \n high: b32 = add thread, 100 \n b: b32 = shuffle -1, high, other \n jump join(b)
    join(result: b32): \n store.global [mine], result";

const HALVES_VOTE_APART: &str = "lane: b32 = laneid \n low: b1 = ult lane, 16 \n odd: b1 = trunc thread
    mask: b32 = select low, 0xffff, 0xffff0000 \n branch odd, left, right
    left: \n a: b32 = ballot mask, low \n jump join(a)
    right: \n b: b32 = ballot mask, 1 \n c: b32 = add b, 1 \n jump join(c)
    join(result: b32): \n store.global [mine], result";

const OPPOSITE_BARRIERS: &str = "slot: b32 = and thread, 63 \n byte: b8 = trunc thread \n other: b32 = xor slot, 33
    odd: b1 = trunc thread \n branch odd, left, right
    left: \n store.shared [slot], byte \n barrier \n a: b8 = load.shared [other] \n jump join(a)
    right: \n store.shared [slot], 9:b8 \n barrier \n b: b8 = load.shared [other] \n jump join(b)
    join(result: b8): \n word: b32 = zext result \n store.global [mine], word";

const SPIN_LOCK: &str = "store.shared [0], 0:b32 \n barrier \n jump lock
    lock: \n held: b32 = cas.shared.acquire [0], 0, 1 \n busy: b1 = ne held, 0 \n branch busy, lock, inside
    inside: \n count: b32 = load.global [out] \n more: b32 = add count, 1 \n store.global [out], more
    store.shared.release [0], 0:b32";

/// Each thread waits for the one after it.
const BACKWARD_CHAIN: &str = "size: b32 = ntid.x \n next: b32 = add thread, 1 \n last: b1 = eq next, size
    branch last, pass(0), wait
    wait: \n seen: b32 = load.global.acquire [mine+4] \n zero: b1 = eq seen, 0 \n branch zero, wait, pass(seen)
    pass(count: b32): \n more: b32 = add count, 1 \n store.global.release [mine], more";

const TWO_ENTRIES: &str = "odd: b1 = trunc thread \n branch odd, ping(0), pong(0)
    ping(a: b32): \n b: b32 = add a, 3 \n jump pong(b)
    pong(c: b32): \n d: b32 = add c, 1 \n again: b1 = ult d, thread \n branch again, ping(d), done
    done: \n dynamic: b32 = dynamic_shared_bytes \n sum: b32 = add d, dynamic \n store.global [mine], sum";

const BARE_EXIT: &str = "late: b1 = ult 40, thread \n branch late, leave, stay \n leave: \n exit
    stay: \n barrier \n store.global [mine], thread";

const EXIT_AFTER_WORK: &str = "first: b1 = eq thread, 0 \n branch first, leave, stay
    leave: \n store.shared [0], 77:b32 \n exit
    stay: \n barrier \n read: b32 = load.shared [0] \n store.global [mine], read";

/// Three values that are never needed together, and one that outlives them.
const SHORT_LIVES: &str =
    "kept: b32 = atomic.add.global.relaxed [mine], 5 \n odd: b1 = trunc thread \n branch odd, on, extra
    extra: \n barrier \n jump on
    on: \n a: b32 = load.global [mine] \n barrier \n a2: b32 = mul a, thread \n store.global [mine], a2
    b: b32 = load.global [mine] \n barrier \n b2: b32 = add b, 3 \n store.global [mine], b2
    c: b32 = load.global [mine] \n barrier \n c2: b32 = sub c, kept \n store.global [mine], c2";

const SCHEDULED: [&str; 9] = [
    OPPOSITE_SHUFFLES,
    HALVES_VOTE_APART,
    OPPOSITE_BARRIERS,
    SPIN_LOCK,
    BACKWARD_CHAIN,
    TWO_ENTRIES,
    BARE_EXIT,
    EXIT_AFTER_WORK,
    SHORT_LIVES,
];

#[test]
fn scheduled_kernels_give_the_same_results() {
    for body in SCHEDULED {
        assert!(!keeps_its_form(body, STRICT), "{body}");
        for threads in [2, 34, 64] {
            assert_eq!(run_rewritten(body, threads), Ok(run(body, threads).unwrap()), "{threads} threads: {body}");
        }
    }
}

#[test]
fn scheduled_kernels_have_one_barrier_in_their_loop_and_no_cycle_with_two_entries() {
    for body in SCHEDULED {
        let kernel = Program::new(&kernel(body), STRICT).kernel;
        let function = kernel.function();
        let cfg = ir::cfg::Cfg::new(function);
        for &block in cfg.order() {
            assert!(
                function.successors(block).all(|to| !cfg.retreats(block, to) || cfg.dominates(to, block)),
                "{body}"
            );
        }
        let barriers =
            Resumable::general(&kernel).regions.values().filter(|region| region.wait == Wait::Barrier).count();
        let has_rounds = ![OPPOSITE_SHUFFLES, HALVES_VOTE_APART].contains(&body);
        assert_eq!(barriers, if has_rounds { 2 } else { 0 }, "{body}");
    }
}

#[test]
fn only_kernels_that_are_safe_in_lock_step_keep_their_form() {
    let reduction = "a: b32 = shuffle -1, thread, 0 \n store.shared [0], a \n barrier
        first: b1 = ult thread, 32 \n branch first, finish, done
        finish: \n b: b32 = load.shared [0] \n c: b32 = shuffle -1, b, 1 \n store.global [mine], c \n jump done \n done:";
    assert!(keeps_its_form(reduction, STRICT));
    assert!(keeps_its_form(BARE_EXIT, FORGIVING));
    assert!(!keeps_its_form(EXIT_AFTER_WORK, FORGIVING));

    let trap_before_barrier = BARE_EXIT.replace("exit", "trap trap");
    assert!(!keeps_its_form(&trap_before_barrier, FORGIVING));
    assert!(keeps_its_form(&format!("barrier \n {}", trap_before_barrier.replace("barrier", "")), STRICT));
}

#[test]
fn the_size_of_dynamic_shared_memory_is_a_parameter() {
    let body = "size: b32 = dynamic_shared_bytes \n store.global [mine], size";
    let kernel = Program::new(&kernel(body), STRICT).kernel;
    assert!(kernel.function().values.values().all(|value| value.op != Op::Special(ir::Special::DynamicSharedBytes)));
    assert_eq!(run_rewritten(body, 2), Ok(vec![64; 2]));
}

#[test]
fn a_trap_is_reported_and_frees_those_that_wait_for_its_thread() {
    for &trap in Trap::ALL {
        let status = Err(Status { tag: TAG, kind: FaultKind::Trap(trap), line: Some(9) });
        assert_eq!(run_rewritten(&format!("trap {trap} @9 \n unreached:"), 40), status);
        let chain = BACKWARD_CHAIN
            .replace("branch last, pass(0), wait", &format!("branch last, die, wait \n die: \n trap {trap} @9"));
        assert_eq!(run_rewritten(&format!("{chain} \n warp_barrier -1"), 40), status);
    }
}

#[test]
fn no_thread_passes_a_barrier_after_a_trap() {
    let trap = "first: b1 = eq thread, 0 \n branch first, die, stay \n die: \n trap trap @9 \n stay: \n barrier";
    let wild = format!("{trap} \n store.global [0], thread");
    let endless = format!(
        "jump again \n again: \n {trap} \n done: b32 = load.global [out] \n stop: b1 = ne done, 0
        branch stop, end, again \n end:"
    );
    for body in [wild, endless] {
        let status = Status { tag: TAG, kind: FaultKind::Trap(Trap::Instruction), line: Some(9) };
        assert_eq!(run_rewritten(&body, 40), Err(status), "{body}");
    }
}

#[test]
fn a_block_that_polls_between_barriers_sees_a_failure_elsewhere() {
    let body = "block: b32 = ctaid.x \n first: b1 = eq block, 0 \n branch first, die, again \n die: \n trap trap
        again: \n barrier \n flag: b32 = load.global.acquire [out] \n stop: b1 = ne flag, 0 \n branch stop, end, again \n end:";
    assert_eq!(run_blocks(body, 2, 40).unwrap_err().kind, FaultKind::Trap(Trap::Instruction));
}

#[test]
fn threads_that_wait_for_each_other_are_a_deadlock() {
    for other in ["barrier \n warp_barrier -1 \n barrier", "c: b32 = ballot -1, p \n store.global [mine], c"] {
        let body = format!(
            "p: b1 = trunc thread \n branch p, a, b \n a: \n warp_barrier -1 \n jump join
             b: \n {other} \n jump join \n join: \n warp_barrier -1"
        );
        assert_eq!(run(&body, 5).unwrap_err().kind, FaultKind::Deadlock, "{body}");
        assert_eq!(run_rewritten(&body, 5), Err(Status { tag: TAG, kind: FaultKind::Deadlock, line: None }), "{body}");
    }
}
