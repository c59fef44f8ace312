//! What the passes make of small modules. That they keep a kernel's meaning is shown by the PTX
//! cases and the random kernels, which run it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::*;
use crate::ir::{Op, Space, Trap, text};

fn module(body: &str, callees: &str) -> Module {
    let head = "module params 8 shared 256\nfunction \"k\" {\n variable sum: b32\n slot s 16 align 8\nentry:";
    text::parse(&format!("{head}\n out: b64 = load.param [0]\n x: b32 = tid.x\n{body}\n}}\n{callees}")).unwrap()
}

fn kernel(body: &str, callees: &str) -> Kernel {
    prepare(module(body, callees), &Options::default()).unwrap()
}

/// The spaces of a kernel's accesses, apart from its arguments, sorted.
fn spaces(kernel: &Kernel) -> Vec<Space> {
    let function = kernel.function();
    let accesses = function.instructions().filter_map(|value| function.op(value).access());
    let mut spaces: Vec<Space> = accesses.map(|access| access.space).filter(|&space| space != Space::Param).collect();
    spaces.sort_unstable();
    spaces
}

fn stored_constant(kernel: &Kernel) -> Option<u64> {
    let function = kernel.function();
    function.instructions().find_map(|value| match *function.op(value) {
        Op::Store(_, stored) => function.as_constant(stored),
        _ => None,
    })
}

#[test]
fn a_short_branch_around_an_assignment_becomes_a_select() {
    let kernel = kernel(
        "c: b1 = ult x, 3\n branch c, side, join\nside:\n y: b32 = add x, 5\n set sum, y\n jump join
         join:\n z: b32 = get sum\n store.global [out], z\n return",
        "",
    );
    let function = kernel.function();
    assert_eq!(function.blocks.len(), 1);
    assert!(function.instructions().any(|value| matches!(function.op(value), Op::Select(..))));
}

#[test]
fn a_slot_written_and_read_at_other_widths_becomes_values() {
    let kernel = kernel(
        "a: b32 = slot_address s\n store.local [a], 0x1122334455667788:b64\n store.local [a+5], 0xaa:b8
         v: b32 = load.local [a+4]\n store.global [out], v\n return",
        "",
    );
    assert_eq!((kernel.local_bytes(), stored_constant(&kernel)), (0, Some(0x1122_aa44)));
}

#[test]
fn a_slot_with_a_computed_index_stays_in_memory() {
    let kernel = kernel(
        "a: b32 = slot_address s\n p: b32 = add a, x\n v: b8 = load.local [p]\n store.global [out], v\n return",
        "",
    );
    assert_eq!((kernel.local_bytes(), spaces(&kernel)), (16, Vec::from([Space::Global, Space::Local])));
}

#[test]
fn a_pointer_passed_to_a_callee_keeps_its_space() {
    let kernel = kernel(
        "g: b64 = to_generic.shared x\n a: b32 = slot_address s\n store.local [a], g\n call \"f\" a\n return",
        "function \"f\" {\nentry(a: b32):\n p: b64 = load.local [a]\n q: b64 = add p, 8\n store.generic [q], 1:b8\n return\n}",
    );
    assert_eq!((kernel.local_bytes(), spaces(&kernel)), (0, Vec::from([Space::Shared])));
}

#[test]
fn a_loaded_pointer_is_tested_only_against_windows_whose_addresses_escape() {
    let follow = "p: b64 = load.global [out]\n store.generic [p], 1:b8\n return";
    let kept = kernel(&format!("g: b64 = to_generic.shared x\n store.generic [g], 2:b8\n {follow}"), "");
    assert_eq!(spaces(&kept), [Space::Global, Space::Global, Space::Shared]);
    let escaped = kernel(&format!("g: b64 = to_generic.shared x\n store.global [out+8], g\n {follow}"), "");
    assert_eq!(spaces(&escaped), [Space::Global, Space::Global, Space::Global, Space::Shared]);
}

#[test]
fn recursion_gets_a_stack_that_traps_when_full() {
    let module = module(
        "a: b32 = slot_address s\n call \"f\" a\n return",
        "function \"f\" {\nentry(n: b32):\n m: b32 = add n, 1\n call \"f\" m\n store.shared [0], n\n return\n}",
    );
    let greedy = Options { stack_bytes: 4096, max_local_bytes: 4096, ..Options::default() };
    assert_eq!(prepare(module.clone(), &greedy).unwrap().local_bytes(), 4096);
    let kernel = prepare(module, &Options::default()).unwrap();
    assert_eq!(kernel.local_bytes(), 16 + Options::default().stack_bytes);
    assert!(kernel.function().blocks.values().any(|block| block.end == Terminator::Trap(Trap::StackOverflow)));
}

#[test]
fn a_call_tree_that_doubles_at_each_level_stays_small() {
    let level = |n: u32| format!("function \"f{n}\" {{\nentry:\n call \"f{0}\"\n call \"f{0}\"\n return\n}}\n", n + 1);
    let callees: String = (0..40).map(level).collect();
    let leaf = "function \"f40\" {\nentry:\n store.shared [0], 1:b32\n return\n}";
    assert!(kernel("call \"f0\"\n return", &(callees + leaf)).function().values.len() < 500_000);
}

#[test]
fn limits_are_refused_by_name() {
    let indexed = "a: b32 = slot_address s\n p: b32 = add a, x\n store.local [p], 1:b8\n return";
    let refusal = |options| prepare(module(indexed, ""), &options).unwrap_err();
    assert!(matches!(refusal(Options { max_local_bytes: 8, ..Options::default() }), Error::TooMuchLocalMemory(8)));
    assert!(matches!(refusal(Options { max_instructions: 3, ..Options::default() }), Error::TooLarge(3)));
}

#[test]
fn a_block_shape_becomes_constants() {
    let kernel = kernel("n: b32 = ntid.x\n z: b32 = tid.z\n v: b32 = add n, z\n store.global [out], v\n return", "");
    assert_eq!((stored_constant(&kernel), stored_constant(&kernel.specialised([48, 2, 1]))), (None, Some(48)));
}

/// Instructions that make a function with the parameter `n` too large to be always inlined.
fn padding() -> String {
    (0..40).map(|word| format!("store.shared [{}], n\n", 4 * word)).collect()
}

/// How many procedures there are in a kernel that calls a function a hundred times.
fn procedures(body: &str) -> usize {
    let callee = format!("function \"f\" {{\nentry(n: b32):\n {} {body}\n return\n}}", padding());
    let module = module(&("call \"f\" x\n".repeat(100) + "return"), &callee);
    assert_eq!(prepare(module.clone(), &Options::default()).unwrap().procedures().count(), 0);
    prepare(module, &Options { procedures: true, ..Options::default() }).unwrap().procedures().count()
}

#[test]
fn the_stack_leaves_room_for_the_procedures_frames() {
    let indexed = "a: b32 = slot_address own\n p: b32 = add a, n\n store.local [p], 1:b8\n";
    let callees = format!(
        "function \"f\" {{\n slot own 64 align 4\nentry(n: b32):\n {indexed} {} return\n}}
         function \"again\" {{\nentry:\n call \"again\"\n return\n}}",
        padding()
    );
    let module = module(&("call \"f\" x\n".repeat(100) + "call \"again\"\n return"), &callees);
    let kernel = prepare(module, &Options { procedures: true, max_local_bytes: 1024, ..Options::default() }).unwrap();
    assert_eq!((kernel.procedures().count(), kernel.local_bytes()), (1, 1024));
}

#[test]
fn a_callee_is_a_procedure_only_if_it_waits_for_no_other_thread() {
    let looping = |read| format!("jump again\nagain:\n {read}\n c: b1 = eq v, 0\n branch c, again, done\ndone:");
    let exchange = "s: b32 = shuffle m, n, 1\n store.shared [0], s";
    for body in [
        "v: b32 = load.shared.volatile [0]".into(),
        looping("v: b32 = load.shared [0]"),
        format!("m: b32 = active_lanes\n {exchange}"),
    ] {
        assert_eq!(procedures(&body), 1, "{body}");
    }
    for body in [
        "barrier".into(),
        "c: b1 = eq n, 0\n branch c, gone, stay\ngone:\n exit\nstay:".into(),
        "call \"f\" n".into(),
        looping("v: b32 = load.shared.volatile [0]"),
        format!("m: b32 = load.shared [0]\n {exchange}"),
        format!("m: b32 = active_lanes\n p: b64 = load.shared [8]\n store.generic [p], n\n {exchange}"),
    ] {
        assert_eq!(procedures(&body), 0, "{body}");
    }
}

#[test]
fn only_what_may_be_subnormal_is_flushed() {
    let flush = |to: &str, from: &str| {
        format!(
            "{to}_e: b32 = and {from}, 0x7f800000\n {to}_z: b1 = eq {to}_e, 0\n {to}_s: b32 = and {from}, 0x80000000
             {to}: b32 = select {to}_z, {to}_s, {from}\n"
        )
    };
    let flushes = |start: &str| {
        let body = format!(
            "whole: b32 = stof x\n jump head({start})\nhead(sum: b32):\n{}{} more: b32 = fadd a, b\n{}
             again: b1 = flt c, x\n branch again, head(c), done\ndone:\n store.global [out], c\n return",
            flush("a", "sum"),
            flush("b", "whole"),
            flush("c", "more"),
        );
        kernel(&body, "").to_string().matches("select").count()
    };
    assert_eq!(["0", "0x800000", "0x7fffff", "x"].map(flushes), [1, 1, 2, 2]);
    let moved =
        format!("{}m: b32 = shuffle -1, a, x\n{}store.global [out], b\n return", flush("a", "x"), flush("b", "m"));
    assert_eq!(kernel(&moved, "").to_string().matches("select").count(), 1);
    let quotients = ["0x3f800000, wide", "0x800000, wide", "0x3f800000, x"].map(|operands| {
        let start = format!("half: b16 = trunc x\n wide: b32 = fwiden half\n q: b32 = fdiv {operands}\n");
        kernel(&format!("{start}{}store.global [out], a\n return", flush("a", "q")), "").to_string().contains("select")
    });
    assert_eq!(quotients, [false, true, true]);
}

#[test]
fn halves_that_are_put_together_again_are_loaded_whole() {
    let loads = |high_offset: u32, between: &str| {
        let body = format!(
            "low: b16 = load.global [out+2]\n {between}\n high: b16 = load.global [out+{high_offset}]
             a: b32 = zext low\n b: b32 = zext high\n raised: b32 = shl b, 16\n word: b32 = or raised, a
             store.global [out], word\n return"
        );
        kernel(&body, "").specialised([1; 3]).to_string().matches("load.global").count()
    };
    assert_eq!([loads(4, ""), loads(6, ""), loads(0, ""), loads(4, "store.global [out+4], x")], [1, 2, 2, 2]);
}
