//! An index of 32 bits that wraps in the middle of a warp, in a ring of 2³² elements of which only the ends are mapped.

use cutover_tests::{Backend, Buffer, Context, Module, Test, ok};

use super::mappings::{UNIT, create, map, reserve};
use super::*;

const RING_BYTES: u64 = 1 << 32;
const THREADS: u32 = 128;

/// Each leaves `at` as it is. The second hides its pattern, and the third turns a lane off.
const BEFORE_WIDENING: [&str; 3] =
    ["", "xor.b32 r, t, zero; sub.u32 r, r, t; add.u32 at, at, r;", "setp.eq.u32 p, t, 100; @p ret;"];
/// The second has the address made in an earlier block, and the third before a barrier.
const AFTER_WIDENING: [&str; 3] =
    ["", "setp.ne.u32 p, zero, 0; @p st.global.u32 [own], r;", "ld.global.u32 r, [own]; bar.sync 0;"];

pub fn tests() -> Vec<Test> {
    let tests = [test(an_index_may_wrap_inside_a_warp), test(indices_that_are_found_in_a_line_may_wrap)];
    tests.into_iter().map(|test| test.only_on(&[Backend::Cpu, Backend::Interp])).collect()
}

/// What lies just beyond its end is mapped too, so that a lane which failed to wrap would not merely fault.
fn ring_of(bytes: u64) -> u64 {
    let ring = reserve(bytes / UNIT + 1);
    for offset in [0, bytes - UNIT, bytes] {
        map(ring + offset, create(1), READ_WRITE);
    }
    ring
}

fn indices_that_are_found_in_a_line_may_wrap() {
    let _context = Context::new();
    let (ring, before) = (ring_of(4 * RING_BYTES), 37);
    let [end, start] = [(ring + 4 * (RING_BYTES - before), before), (ring, u64::from(THREADS) - before)]
        .map(|(address, count)| Buffer { address, bytes: 4 * count as usize });
    for (sign, middle) in [('u', 0), ('s', RING_BYTES / 2)] {
        let module = Module::new(format!(
            ".version 8.0 .target sm_86 .address_size 64
            .entry number(.param .u64 base, .param .u32 first, .param .u32 nothing) {{
                .reg .u64 own; .reg .u32 at, t, zero;
                ld.param.u64 own, [base]; ld.param.u32 at, [first]; ld.param.u32 zero, [nothing];
                mov.u32 t, %tid.x; xor.b32 t, t, zero; add.u32 at, at, t;
                mad.wide.{sign}32 own, at, 4, own;
                st.global.u32 [own], at;
            }}"
        ));
        let at = (middle as u32).wrapping_sub(before as u32);
        let arguments: [&[u8]; 3] = [&(ring + 4 * middle).to_le_bytes(), &at.to_le_bytes(), &[0; 4]];
        module.function("number").run([1; 3], [THREADS, 1, 1], 0, &arguments);
        let expected: Vec<u32> = (0..THREADS).map(|thread| at.wrapping_add(thread)).collect();
        assert_eq!([end.read::<u32>(), start.read()].concat(), expected, "{sign}");
    }
}

fn an_index_may_wrap_inside_a_warp() {
    let _context = Context::new();
    let ring = ring_of(RING_BYTES);
    // Each thread has four words. The first 37 threads are at the ring's end.
    let (words, before) = (4 * THREADS as usize, 4 * 37);
    let [end, start] = [(ring + RING_BYTES - 4 * before as u64, before), (ring, words - before)]
        .map(|(address, count)| Buffer { address, bytes: 4 * count });
    let initial: Vec<u32> = (1..=words as u32).collect();
    for (sign, middle) in [('u', 0), ('s', RING_BYTES / 2)] {
        for (first, second) in BEFORE_WIDENING.into_iter().flat_map(|first| AFTER_WIDENING.map(|then| (first, then))) {
            ok!(cuMemcpyHtoD_v2(end.address, initial.as_ptr(), end.bytes));
            ok!(cuMemcpyHtoD_v2(start.address, initial[before..].as_ptr(), start.bytes));
            let module = Module::new(format!(
                ".version 8.0 .target sm_86 .address_size 64
                .entry add(.param .u64 base, .param .u32 first, .param .u32 nothing) {{
                    .reg .u64 own, wide; .reg .u32 at, t, r, zero, a, b; .reg .pred p;
                    ld.param.u64 own, [base]; ld.param.u32 at, [first]; ld.param.u32 zero, [nothing];
                    mov.u32 t, %tid.x; mov.u32 r, 0; mad.lo.u32 at, t, 16, at;
                    {first}
                    cvt.{sign}64.{sign}32 wide, at; add.u64 own, own, wide;
                    {second}
                    ld.global.u32 a, [own]; st.global.u32 [own+4], a;
                    ld.global.u32 b, [own+8]; add.u32 b, b, a; st.global.u32 [own+12], b;
                }}"
            ));
            let at = (middle as u32).wrapping_sub(end.bytes as u32);
            let arguments: [&[u8]; 3] = [&(ring + middle).to_le_bytes(), &at.to_le_bytes(), &[0; 4]];
            module.function("add").run([1; 3], [THREADS, 1, 1], 0, &arguments);
            let expected = initial.chunks(4).enumerate().flat_map(|(thread, own)| match thread {
                100 if first.contains("ret") => [own[0], own[1], own[2], own[3]],
                _ => [own[0], own[0], own[2], own[0] + own[2]],
            });
            let found = [end.read::<u32>(), start.read()].concat();
            assert_eq!(found, expected.collect::<Vec<_>>(), "{sign}: {first} {second}");
        }
    }
}
