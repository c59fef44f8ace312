//! Chains of matrix products on inexact values, which `cpu` computes in its own way.

use std::fmt::Write;

use cutover_tests::{Buffer, Context, Module};
use fastrand::Rng;

/// An instruction, and how many registers it has for A, for B, and for C and D.
pub const FORMS: &[(&str, [usize; 3])] = &[
    ("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16", [2, 1, 2]),
    ("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", [4, 2, 2]),
    ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", [4, 2, 4]),
    ("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", [4, 2, 4]),
    ("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32", [2, 1, 4]),
    ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", [4, 2, 4]),
    ("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32", [1, 1, 2]),
    ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", [4, 2, 4]),
    ("wmma.mma.sync.aligned.row.col.m32n8k16.f16.f16", [8, 8, 4]),
    ("wmma.mma.sync.aligned.row.col.m8n32k16.f32.f32", [8, 8, 8]),
    ("wmma.mma.sync.aligned.row.col.m16n16k16.s32.u8.u8.s32", [2, 2, 8]),
];

/// What a kernel does around its products, to have them compiled in another way.
#[derive(Clone, Copy, Debug)]
pub enum Setting {
    /// So many that the factors are too many to keep.
    Long,
    Procedure,
    Recursion,
    SpinLoop,
}

pub const SETTINGS: [Setting; 4] = [Setting::Long, Setting::Procedure, Setting::Recursion, Setting::SpinLoop];

const THREADS: usize = 64;
const FACTORS: usize = 48;

pub fn run(form: usize, setting: Setting) {
    let (instruction, [a, b, sums]) = FORMS[form];
    let mut rng = Rng::with_seed(form as u64);
    let place = |register: usize| format!("[own+{}]", 4 * THREADS * register);
    let mut body = String::new();
    (0..FACTORS + sums).for_each(|at| writeln!(body, "ld.global.b32 r{at}, {};", place(at)).unwrap());
    let list = |registers: &mut dyn Iterator<Item = usize>| {
        format!("{{{}}}", registers.map(|at| format!("r{at}")).collect::<Vec<_>>().join(", "))
    };
    let sum = list(&mut (FACTORS..FACTORS + sums));
    for _ in 0..if matches!(setting, Setting::Long) { 40 } else { 3 } {
        let [a, b] = [a, b].map(|count| list(&mut (0..count).map(|_| rng.usize(..FACTORS))));
        writeln!(body, "{instruction} {sum}, {a}, {b}, {sum};").unwrap();
    }
    (FACTORS..FACTORS + sums).for_each(|at| writeln!(body, "st.global.b32 {}, r{at};", place(at)).unwrap());
    let (inner, outer) = match setting {
        Setting::Long => ("", "call chain, (own, 0);"),
        Setting::Procedure => {
            ("", "call chain, (own, 0); call chain, (own, 1); call chain, (own, 2); call chain, (own, 3);")
        }
        Setting::Recursion => {
            ("setp.ne.u32 more, depth, 0; sub.u32 r0, depth, 1; @more call chain, (own, r0);", "call chain, (own, 2);")
        }
        Setting::SpinLoop => (
            "",
            "SPIN: ld.volatile.global.u32 r, [flag]; setp.ne.u32 waits, r, 0; @waits bra SPIN; call chain, (own, 0);",
        ),
    };
    let ptx = format!(
        ".version 8.0 .target sm_86 .address_size 64
        .global .u32 flag;
        .func chain(.reg .u64 own, .reg .u32 depth) {{
            .reg .b32 r<64>; .reg .pred more;
            {inner}
            {body}
            ret;
        }}
        .entry products(.param .u64 base) {{
            .reg .u64 own; .reg .u32 r; .reg .pred waits;
            ld.param.u64 own, [base]; mov.u32 r, %tid.x; mad.wide.u32 own, r, 4, own;
            {outer}
        }}"
    );
    eprintln!("{ptx}");

    // Floats are below 2, but for one NaN. Each sum that it reaches must be a NaN too.
    let (is_integer, is_half) = (instruction.ends_with("s32"), instruction.ends_with("f16"));
    let mask = if is_integer { u32::MAX } else { 0xbfff_bfff };
    let mut words: Vec<u32> = (0..THREADS * (FACTORS + sums)).map(|_| rng.u32(..) & mask).collect();
    words[THREADS * FACTORS] = 0xffc1_fe01;
    let _context = Context::new();
    let memory = Buffer::from_slice(&words);
    Module::new(ptx).function("products").run([1; 3], [THREADS as u32, 1, 1], 0, &[&memory.argument()]);
    let hide_nan = |word: u32| if !is_integer && !is_half && f32::from_bits(word).is_nan() { u32::MAX } else { word };
    let found: Vec<u32> = memory.read::<u32>().into_iter().map(hide_nan).collect();
    assert_ne!(found[THREADS * FACTORS + 1..], words[THREADS * FACTORS + 1..]);
    found[THREADS * FACTORS..].chunks(8).for_each(|words| println!("{words:08x?}"));
}
