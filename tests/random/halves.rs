//! Every half, through functions of pairs in the style of CUDA's headers, which `cpu` computes in its own way.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use cutover_tests::{Buffer, Context, Module};
use fastrand::Rng;

/// What is done to `fH`, the low or the high half as a single. `hH` is the half itself.
const STEPS: &[&str] = &[
    "ex2.approx.ftz.f32 fH, fH;",
    "rcp.approx.ftz.f32 fH, fH;",
    "sqrt.rn.f32 fH, fH;",
    "fma.rn.f32 fH, fH, 0f3fb8aa3b, 0f80000000;",
    "mul.rn.f32 fH, fH, 0f38000000;",
    "setp.lt.s16 p, hH, 0x1234; selp.f32 fH, fH, 0f80000000, p;",
    "max.f32 fH, fH, 0fc0000000;",
];

/// The factors of a correction: of either sign, of both, and not finite.
const FACTORS: &[u32] = &[0x9400_9400, 0x0400_0400, 0x0200_9400, 0x9400_0200, 0x7c00_9400, 0x9400_fe00];

const ROUNDS: usize = 6;
const HALVES: usize = 1 << 16;

pub fn run(seed: u64) {
    let (mut rng, mut body) = (Rng::with_seed(seed), String::new());
    for round in 0..ROUNDS {
        body += "mov.b32 {h0, h1}, x; cvt.f32.f16 f0, h0; cvt.f32.f16 f1, h1;\n";
        for _ in 0..rng.usize(..3) {
            let step = rng.choice(STEPS).unwrap();
            let other = if rng.u8(..6) == 0 { rng.choice(STEPS).unwrap() } else { step };
            writeln!(body, "{} {}", step.replace('H', "0"), other.replace('H', "1")).unwrap();
        }
        body += "cvt.rn.f16.f32 h0, f0; cvt.rn.f16.f32 h1, f1; mov.b32 y, {h0, h1};\n";
        for _ in 0..rng.usize(..3) {
            let (argument, factor) = (rng.u32(1..0x7c00) * 0x1_0001, rng.choice(FACTORS).unwrap());
            writeln!(body, "mov.b32 c, {argument}; set.eq.f16x2.f16x2 flags, x, c;").unwrap();
            writeln!(body, "mov.b32 c, {factor}; fma.rn.f16x2 y, flags, c, {};", ["y", "y", "x"][rng.usize(..3)])
                .unwrap();
        }
        body += ["", "mul.rn.f16x2 y, y, x;\n"][rng.usize(..2)];
        writeln!(body, "st.global.b32 [own+{}], y;", 4 * HALVES * round).unwrap();
    }
    let ptx = format!(
        ".version 8.0 .target sm_86 .address_size 64
        .entry halves(.param .u64 base) {{
            .reg .u64 own; .reg .b32 i, x, y, c, flags; .reg .b16 h<2>; .reg .f32 f<2>; .reg .pred p;
            mov.u32 i, %ctaid.x; mov.u32 x, %tid.x; mad.lo.u32 i, i, 256, x;
            ld.param.u64 own, [base]; mad.wide.u32 own, i, 4, own;
            ld.global.b32 x, [own];
            {body}
        }}"
    );
    eprintln!("{ptx}");

    let mut pairs: Vec<u32> = (0..HALVES as u32).map(|half| half | half.wrapping_mul(0x9e37) << 16).collect();
    pairs.resize(ROUNDS * HALVES, 0);
    let _context = Context::new();
    let memory = Buffer::from_slice(&pairs);
    Module::new(ptx).function("halves").run([HALVES as u32 / 256, 1, 1], [256, 1, 1], 0, &[&memory.argument()]);
    for (number, words) in memory.read::<u32>().chunks(256).enumerate() {
        let mut hasher = DefaultHasher::new();
        words.hash(&mut hasher);
        println!("round {}, block {}: {:x}", number / 256, number % 256, hasher.finish());
    }
}
