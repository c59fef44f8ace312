use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::*;
use crate::ir::resumable::Wait;
use crate::ir::{Op, Options, prepare, text};

const LOCKSTEP: Schedule = Schedule::Lockstep { early_exits: false };
const REGISTERS: Registers = Registers { count: 32, bytes: 64 };
/// Makes a kernel run in warps.
const IN_WARPS: &str = "active: b32 = active_lanes\n ready: b32 = ballot active, 1:b1\n";

fn plan(block: [u32; 3], body: &str) -> Plan {
    let source = format!(
        "module params 16 shared 4096\nfunction \"k\" {{\nentry:\n out: b64 = load.param [0]\n n: b32 = load.param [8]\n\
         x: b32 = tid.x\n y: b32 = tid.y\n{body}\n}}"
    );
    Plan::new(&prepare(text::parse(&source).unwrap(), &Options::default()).unwrap(), block, REGISTERS)
}

/// The shapes of the values that the kernel stores, in order.
fn stored(block: [u32; 3], body: &str) -> Vec<Shape> {
    let plan = plan(block, &format!("{IN_WARPS}{body}"));
    let mut shapes = Vec::new();
    for (point, region) in &plan.code.regions {
        for value in region.function.instructions() {
            if let Op::Store(_, stored) = *region.function.op(value) {
                shapes.push(plan.regions[point].shape(stored));
            }
        }
    }
    shapes
}

fn line(stride: i32, jump: i64) -> Shape {
    Shape::Affine(Pattern { jump, ..Pattern::line(32, stride) })
}

fn steps(split: u32, [a, b, c, d, e]: [i32; 5]) -> Shape {
    Shape::Affine(Pattern { split, steps: [a, b, c, d, e, 0], jump: 0 })
}

#[test]
fn thread_indices_follow_the_rows_of_the_block() {
    let body = "store.global [out], x\n store.global [out], y\n exit";
    assert_eq!(stored([100, 1, 1], body), [line(1, 0), Shape::Block]);
    assert_eq!(stored([64, 2, 1], body), [line(1, 0), Shape::Gang]);
    assert_eq!(stored([16, 16, 1], body), [steps(0, [1, 2, 4, 8, 0]), steps(0, [0, 0, 0, 0, 1])]);
    assert_eq!(stored([24, 4, 1], body), [steps(24, [1, 2, 4, 0, 0]), steps(24, [0; 5])]);
    assert_eq!(stored([5, 7, 1], body), [Shape::Varying, Shape::Varying]);
}

#[test]
fn a_widened_index_may_jump_unless_it_is_aligned() {
    let body = "b: b32 = ctaid.x\n first: b32 = mul b, 256\n i: b32 = add first, x\n j: b32 = sub n, x
        wide_i: b64 = sext i\n wide_j: b64 = zext j\n bytes: b64 = mul wide_j, 4
        store.global [out], wide_i\n store.global [out], bytes\n exit";
    assert_eq!(stored([256, 1, 1], body), [line(1, 0), line(-4, 4 << 32)]);
}

#[test]
fn warp_and_lane_numbers_are_recognised() {
    let body = "warp: b32 = ushr x, 5\n lane: b32 = and x, 31\n half: b32 = ushr x, 4
        first: b1 = ule x, 31\n some: b1 = ule x, 32\n a: b32 = zext first\n b: b32 = zext some
        store.global [out], warp\n store.global [out], lane\n store.global [out], half
        store.global [out], a\n store.global [out], b\n exit";
    assert_eq!(
        stored([256, 1, 1], body),
        [Shape::Gang, line(1, 0), steps(0, [0, 0, 0, 0, 1]), Shape::Gang, Shape::Varying]
    );
}

#[test]
fn a_counter_is_uniform_inside_a_divergent_loop_and_varying_after_it() {
    let body = "jump head(0)\nhead(i: b32):\n store.global [out], i\n next: b32 = add i, 1
        more: b1 = ult next, x\n branch more, head(next), done\ndone:\n store.global [out], next\n exit";
    assert_eq!(stored([64, 1, 1], body), [Shape::Block, Shape::Varying]);
}

#[test]
fn a_uniform_choice_stays_uniform_under_a_guard() {
    let body = "inside: b1 = ult x, n\n branch inside, guarded, done(0)
        guarded:\n big: b1 = ult n, 9\n branch big, side, join(1)\nside:\n m: b32 = load.global [out]\n jump join(m)
        join(v: b32):\n store.global [out], v\n jump done(v)\ndone(w: b32):\n store.global [out], w\n exit";
    assert_eq!(stored([64, 1, 1], body), [Shape::Block, Shape::Varying]);
}

#[test]
fn only_varying_values_are_saved_across_a_barrier() {
    let plan = plan(
        [64, 1, 1],
        "i: b32 = mul x, 4\n v: b32 = load.shared [i]\n barrier\n store.shared [i], v\n store.global [out], n\n exit",
    );
    assert_eq!(plan.schedule, LOCKSTEP);
    assert_eq!(plan.code.variables.len(), 3 + 1);
}

#[test]
fn lockstep_is_chosen_only_where_it_is_right() {
    let schedule = |body: &str| plan([64, 1, 1], &format!("some: b1 = ult x, n\n{body}")).schedule;
    let shuffle = |name: &str| format!("{name}: b32 = shuffle 4294967295, x, y\n store.global [out], {name}\n");
    let (first, second) = (shuffle("a"), shuffle("b"));

    let early_exit = "branch some, rest, gone\nrest:\n barrier\n store.global [out], x\n exit\ngone:\n exit";
    assert_eq!(schedule(early_exit), Schedule::Lockstep { early_exits: true });
    let two_barriers = "branch some, a, b\na:\n barrier\n store.global [out], x\n exit\nb:\n barrier\n exit";
    assert_eq!(schedule(two_barriers), Schedule::General);
    assert_eq!(schedule(&format!("branch some, l, r\nl:\n{first} exit\nr:\n exit")), LOCKSTEP);
    assert_eq!(schedule(&format!("branch some, l, r\nl:\n{first} exit\nr:\n{second} exit")), Schedule::General);

    let looping = |condition: &str| {
        schedule(&format!(
            "jump head(0)\nhead(i: b32):\n old: b32 = atomic.add.global.relaxed.device [out], 1\n next: b32 = add i, 1
             more: b1 = ult {condition}, n\n branch more, head(next), done\ndone:\n exit"
        ))
    };
    assert_eq!(looping("next"), LOCKSTEP);
    assert_eq!(looping("old"), Schedule::General);
}

#[test]
fn a_loop_of_gathers_runs_a_thread_at_a_time_unless_it_also_reads_rows() {
    let runs_one_lane = |extra: &str| {
        let body = format!(
            "wide: b64 = zext x\n own: b64 = add out, wide\n first: b64 = load.global [own]\n jump head(first)
             head(node: b64):\n next: b64 = load.global [node]\n {extra}\n more: b1 = ne next, 0
             branch more, head(next), done\ndone:\n store.global [own], node\n exit"
        );
        plan([64, 1, 1], &body).regions.values().all(RegionShapes::runs_one_lane)
    };
    assert!(runs_one_lane(""));
    assert!(!runs_one_lane("store.global [own], next"));
    assert!(!runs_one_lane("votes: b32 = active_lanes\n store.global [out], votes"));
}

#[test]
fn fields_of_the_lane_number_keep_their_pattern() {
    let body = "sign: b32 = sshr x, 31\n bias: b32 = ushr sign, 30\n biased: b32 = add x, bias\n row: b32 = sshr biased, 2
        whole: b32 = and biased, -4\n column: b32 = sub x, whole\n start: b32 = mul row, 34\n at: b32 = add start, column
        partner: b32 = xor x, 8\n moved: b32 = add x, n\n unaligned: b32 = ushr moved, 2
        store.global [out], at\n store.global [out], partner\n store.global [out], unaligned\n exit";
    assert_eq!(stored([256, 1, 1], body), [steps(0, [1, 2, 34, 68, 136]), steps(0, [1, 2, 4, -8, 16]), Shape::Varying]);
}

#[test]
fn short_rows_have_a_base_each_only_in_addresses() {
    let scaled = "row: b32 = ushr x, 2\n start: b32 = mul row, n\n";
    assert_eq!(stored([64, 1, 1], &format!("{scaled} store.shared [start], start\n exit")), [steps(28, [0; 5])]);
    assert_eq!(stored([64, 1, 1], &format!("{scaled} store.global [out], start\n exit")), [Shape::Varying]);
}

#[test]
fn an_address_from_a_fixed_lane_keeps_its_pattern() {
    let body = "lane: b32 = laneid\n own: b32 = mul x, 80\n group: b32 = ushr lane, 2\n source: b32 = add group, 8
        row: b32 = shuffle 4294967295, own, source\n store.shared [row], row\n exit";
    assert_eq!(stored([64, 1, 1], body), [steps(0, [0, 0, 80, 160, 320])]);
}

/// A loop that keeps so many sums.
fn sums(count: usize) -> String {
    let list = |name: &str| (0..count).map(|sum| format!("{name}{sum}, ")).collect::<String>();
    let params: String = (0..count).map(|sum| format!("s{sum}: b32, ")).collect();
    let added: String =
        (0..count).map(|sum| format!("t{sum}: b32 = fma term, s{}, s{sum}\n", (sum + 1) % count)).collect();
    let stores: String = (0..count).map(|sum| format!("store.shared [own+{}], t{sum}\n", 1024 * sum)).collect();
    format!(
        "own: b32 = mul x, 4\n term: b32 = load.shared [own]\n jump head({}0)\nhead({params}i: b32):\n{added}
         next: b32 = add i, 1\n more: b1 = ult next, n\n branch more, head({}next), done\ndone:\n{stores} exit",
        "term, ".repeat(count),
        list("t"),
    )
}

#[test]
fn a_gang_is_as_wide_as_the_registers_allow_unless_threads_can_tell() {
    let lanes = |block, body: &str| plan([block, 1, 1], body).geometry.lanes;
    assert_eq!([2, 10, 20].map(|count| lanes(256, &sums(count))), [64, 32, 16]);
    assert_eq!(lanes(96, &sums(2)), 32);
    for telling in [IN_WARPS, "flag: b32 = load.global.volatile [out]\n"] {
        assert_eq!([2, 20].map(|count| lanes(256, &format!("{telling}{}", sums(count)))), [32, 32]);
    }
}

#[test]
fn a_row_of_a_block_is_whole_gangs_or_else_counts_as_one() {
    let row_gangs = |block| plan(block, &sums(20)).geometry.row_gangs;
    assert_eq!([[64, 4, 1], [48, 2, 1], [16, 16, 1], [40, 2, 1], [8, 8, 1]].map(row_gangs), [4, 3, 1, 1, 1]);
}

#[test]
fn blocks_run_in_step_if_that_makes_runs_of_memory_longer() {
    let tiles = |block, step: &str, extra: &str| {
        let body = format!(
            "blocks: b32 = nctaid.x\n step: b32 = mul {step}, 256\n jump head(x)\nhead(i: b32):\n wide: b64 = zext i
             at: b64 = add out, wide\n store.global [at], 1:b8\n {extra}\n next: b32 = add i, step\n more: b1 = ult next, n
             branch more, head(next), done\ndone:\n exit"
        );
        let plan = plan(block, &body);
        (plan.geometry.tile_blocks, plan.regions.len())
    };
    assert_eq!(tiles([256, 1, 1], "blocks", ""), (32, 2));
    assert_eq!(tiles([256, 1, 1], "1", ""), (1, 1));
    assert_eq!(tiles([32, 8, 1], "1", ""), (256, 1));
    assert_eq!(tiles([256, 1, 1], "blocks", "store.shared [0], i"), (1, 1));
}

#[test]
fn an_index_keeps_its_pattern_through_the_remainder_of_an_unrolled_loop() {
    let body = "left: b32 = sub n, x\n rounds: b32 = ushr left, 5\n rest: b32 = and rounds, 3\n none: b1 = eq rest, 0
        branch none, between(x), single(x, rest)
        single(i: b32, count: b32):\n store.global [out], i\n j: b32 = add i, 32\n fewer: b32 = add count, -1
        again: b1 = ne fewer, 0\n branch again, single(j, fewer), between(j)
        between(k: b32):\n few: b1 = ult left, 128\n branch few, done, four(k)
        four(l: b32):\n store.global [out], l\n m: b32 = add l, 128\n more: b1 = ult m, n\n branch more, four(m), done
        done:\n exit";
    assert_eq!(stored([64, 1, 1], body), [line(1, 0); 2]);
    // Here nearly every lane would need a turn of its own.
    assert_eq!(stored([64, 1, 1], &body.replace("left, 5", "left, 1")), [line(1, 0), Shape::Varying]);
}

#[test]
fn a_loop_that_retries_a_swap_does_not_wait() {
    let schedule = |expected: &str, exit: &str| {
        let body = format!(
            "jump head(0)\nhead(last: b32):\n old: b32 = cas.global.relaxed.device [out], {expected}, x
             ends: b1 = {exit}\n branch ends, done, head(old)\ndone:\n exit"
        );
        plan([64, 1, 1], &body).schedule
    };
    for retry in ["eq old, last", "fle x, old", "ule x, old"] {
        assert_eq!(schedule("last", retry), LOCKSTEP, "{retry}");
    }
    for (expected, wait) in
        [("0", "eq old, 0"), ("last", "eq old, n"), ("last", "ne old, last"), ("last", "ult x, old")]
    {
        assert_eq!(schedule(expected, wait), Schedule::General, "{wait}");
    }
}

#[test]
fn a_sum_that_goes_round_a_barrier_has_one_variable() {
    let body =
        "own: b32 = mul x, 4\n jump head(0, 0)\nhead(sum: b32, i: b32):\n barrier\n term: b32 = load.shared [own]
        more: b32 = fadd sum, term\n barrier\n next: b32 = add i, 1\n again: b1 = ult next, n
        branch again, head(more, next), done\ndone:\n store.shared [own], more\n exit";
    assert_eq!(plan([64, 1, 1], body).code.variables.len(), 3 + 2);
}

#[test]
fn sums_that_would_spill_are_finished_one_at_a_time() {
    let longest_chain = |count: usize| {
        let step = |term, sum| format!("s{sum}_{}: b32 = fma s{sum}_{term}, s{sum}_{term}, s{sum}_{term}\n", term + 1);
        let starts: String =
            (0..count).map(|sum| format!("s{sum}_0: b32 = load.shared [own+{}]\n", 256 * sum)).collect();
        let steps: String = (0..4).flat_map(|term| (0..count).map(move |sum| step(term, sum))).collect();
        let stores: String = (0..count).map(|sum| format!("store.global [out+{}], s{sum}_4\n", 4 * sum)).collect();
        let plan = plan([64, 1, 1], &format!("own: b32 = mul x, 4\n{starts}{steps}{stores} exit"));
        let function = &plan.code.regions.values().next().unwrap().function;
        let body: Vec<_> = function.instructions().collect();
        let chains = body.chunk_by(|&last, &next| matches!(*function.op(next), Op::Fma(a, ..) if a == last));
        chains.map(<[_]>::len).max()
    };
    assert_eq!([4, 64].map(longest_chain), [Some(1), Some(5)]);
}

#[test]
fn warps_that_wait_apart_but_whole_keep_their_shuffles_and_patterns() {
    let cuts_at_shuffles = |bound: u32| {
        let body = format!(
            "some: b1 = ult x, {bound}\n branch some, a, b\na:\n barrier\n jump join\nb:\n store.shared [0], n\n barrier\n jump join
             join:\n other: b32 = shuffle 4294967295, x, n\n store.global [out], other\n exit"
        );
        let plan = plan([64, 1, 1], &body);
        assert_eq!(plan.schedule, Schedule::General);
        plan.code.regions.values().any(|region| matches!(region.wait, Wait::Warp(_)))
    };
    assert_eq!([32, 33].map(cuts_at_shuffles), [false, true]);
}
