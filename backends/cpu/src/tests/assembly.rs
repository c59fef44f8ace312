//! The compiler's code for each kind of processor, whichever one runs the test.

use std::collections::BTreeSet;

use cutover_core::ir::{self, Kernel};
use cutover_llvm::{Architecture, Job, Llvm, Machine, Output};

use crate::codegen::{self, Form, Generated, Target};

type Processor = (Architecture, &'static str, &'static str);

const ARMV8: Processor = (Architecture::Aarch64, "generic", "+neon");
const WITH_SVE: Processor = (Architecture::Aarch64, "neoverse-v2", "+neon,+lse,+sve,+sve2");
const AVX2: Processor = (Architecture::X86_64, "x86-64-v3", "+avx,+avx2,+fma");
const AVX512: Processor = (Architecture::X86_64, "x86-64-v4", "+avx,+avx2,+avx512bw,+avx512vl");

const IN_WARPS: &str = "warp_barrier -1\n";

/// A kernel's assembly. Its body has the argument `out`, and `own`, the address of the thread's word from there.
fn assembly(processor: Processor, body: &str) -> String {
    with_procedures(processor, body, "")
}

fn kernel(body: &str, procedures: &str) -> Kernel {
    let text = format!(
        r#"module params 8 shared 4 local 8
        function "test" {{
        entry:
          out: b64 = load.param [0]
          thread: b32 = tid.x
          index: b64 = zext thread
          offset: b64 = mul index, 4
          own: b64 = add out, offset
          {body}
          exit
        }}
        {procedures}"#
    );
    let mut options = ir::Options::default();
    (options.procedures, options.tile_products) = (true, true);
    ir::prepare(ir::text::parse(&text).unwrap(), &options).unwrap()
}

fn generated((architecture, cpu, features): Processor, kernel: &Kernel, form: Form) -> Generated {
    codegen::generate(kernel, [64, 1, 1], &Target::new(&Machine::new(architecture, cpu, features)), form)
}

fn with_procedures(processor @ (architecture, cpu, features): Processor, body: &str, procedures: &str) -> String {
    let Generated { modules, passes, .. } = generated(processor, &kernel(body, procedures), Form::Whole);
    let machine = Machine::new(architecture, cpu, features);
    let llvm_text = modules.concat();
    assert!(architecture == Architecture::X86_64 || !llvm_text.contains("llvm.x86"), "{llvm_text}");
    let job = Job { text: llvm_text, passes, machine, rename: None };
    String::from_utf8(Llvm::get().unwrap().compile(job, Output::Assembly).unwrap()).unwrap()
}

fn count(assembly: &str, instruction: &str, operand: &str) -> usize {
    assembly.lines().filter(|line| line.trim_start().starts_with(instruction) && line.contains(operand)).count()
}

#[test]
fn a_warp_takes_vectors_of_the_processors_own_width() {
    let body = "
        x: b32 = load.global [own]
        y: b32 = fma x, x, x
        z: b32 = shuffle 0xffffffff, y, x
        wanted: b1 = ult x, 7
        branch wanted, write, end
      write:
        store.global [own], z
        jump end
      end:";
    for (processor, fma, vector, lanes) in [
        (ARMV8, "fmla", ".4s", 4),
        (WITH_SVE, "fmla", ".4s", 4),
        (AVX2, "vfmadd", "%ymm", 8),
        (AVX512, "vfmadd", "%zmm", 16),
    ] {
        let assembly = assembly(processor, body);
        assert!(count(&assembly, fma, vector) >= 32 / lanes, "{assembly}");
        assert_eq!(count(&assembly, fma, vector), count(&assembly, fma, ""), "{assembly}");
        assert_eq!(count(&assembly, "ptrue", "") + count(&assembly, "st1w", ""), 0, "{assembly}");
    }
}

/// The procedure's own body multiplies nothing.
#[test]
fn a_tile_product_has_one_instruction_for_each_register_of_terms() {
    let body = "
        x: b32 = load.global [own]
        call fn1 0:b32, x, x, x, x
        y: b32 = load.local [0]
        store.global [own], y";
    for (processor, elements, instruction, vector, expected) in [
        (ARMV8, "F16ToF32", "fmla", ".4s", 128),
        (AVX2, "Bf16", "vfmadd", "%ymm", 64),
        (AVX2, "S8", "vpmaddwd", "%ymm", 64),
        (AVX512, "F16ToF32", "vfmadd", "%zmm", 32),
        (AVX512, "Tf32", "vfmadd", "%zmm", 16),
        (AVX512, "U8", "vpmaddwd", "%zmm", 32),
    ] {
        let procedure = format!(
            r#"function "tile.{elements}.1" {{
            entry(results: b32, a: b32, b: b32, even: b32, odd: b32):
              store.local [results], even
              return
            }}"#
        );
        let assembly = with_procedures(processor, body, &procedure);
        assert_eq!(count(&assembly, instruction, vector), expected, "{assembly}");
    }
}

#[test]
fn long_arithmetic_keeps_its_registers_in_step_with_avx2() {
    let step = |number: u32| format!("x{}: b32 = fma x{number}, x0, {}\n", number + 1, 0x4000_0000 + number);
    let steps: String = (0..30).map(step).collect();
    let assembly = assembly(AVX2, &format!("x0: b32 = load.global [own]\n {steps} store.global [own], x30"));
    let stretches = assembly.split(".Lannotation").map(|stretch| count(stretch, "vfmadd", "%ymm"));
    assert_eq!(stretches.clone().sum::<usize>(), 30 * 64 / 8, "{assembly}");
    assert!(stretches.max() <= Some(3 * 64 / 8), "{assembly}");
}

#[test]
fn large_regions_are_dealt_into_modules_in_the_same_way_with_lines_and_without() {
    let functions = |regions: u32, steps: u32, form| {
        let step = |number: u32| {
            let end = if number % steps == steps - 1 {
                format!("store.global [own], x{number}\n barrier")
            } else {
                String::new()
            };
            format!("x{}: b32 = fma x{number}, x0, x0 @{number}\n {end}\n", number + 1)
        };
        let body = format!("x0: b32 = load.global [own]\n {}", (0..regions * steps).map(step).collect::<String>());
        let modules = generated(AVX2, &kernel(&body, ""), form).modules;
        modules.iter().map(|module| count(module, "define", "")).collect::<Vec<_>>()
    };
    assert_eq!(functions(3, 10, Form::InParts), [1]);
    assert_eq!(functions(3, 400, Form::Whole), [4]);
    let parts = functions(12, 400, Form::InParts);
    assert_eq!((parts.len(), parts.iter().sum()), (4, 13));
    assert_eq!(functions(12, 400, Form::WithLines), parts);
}

#[test]
fn what_many_pairs_of_halves_come_from_is_written_once() {
    let mut body = "x: b32 = load.global [own]\n y: b32 = ushr x, 16\n".to_owned();
    for (half, word) in [("low", "x"), ("high", "y")] {
        body += &format!(
            "{half}: b16 = trunc {word}\n {half}_wide: b32 = fwiden {half}\n {half}_root: b32 = fsqrt {half}_wide\n"
        );
    }
    for n in 1..=10 {
        for half in ["low", "high"] {
            body += &format!(
                "{half}_p{n}: b32 = fmul {half}_root, {n}\n {half}_h{n}: b16 = fnarrow {half}_p{n}
                {half}{n}: b32 = zext {half}_h{n}\n"
            );
        }
        body += &format!(
            "up{n}: b32 = shl high{n}, 16\n pair{n}: b32 = or low{n}, up{n}\n store.global [own+{n}000], pair{n}\n"
        );
    }
    let text = generated(AVX2, &kernel(&format!("{IN_WARPS}{body}"), ""), Form::Whole).modules.concat();
    assert_eq!([count(&text, "%", "@llvm.sqrt.v64f32"), count(&text, "%", "fptrunc <64 x float>")], [1, 10]);
}

/// Emulation on x86-64 cannot show a missing barrier, so this looks for them.
#[test]
fn arm_gets_the_barriers_that_its_memory_order_needs() {
    for (body, expected) in [
        ("x: b32 = load.global.acquire.device [out]\n store.global [own], x", &["ishld"][..]),
        ("store.global.release.device [out], 1:b32", &["ish"]),
        ("x: b32 = atomic.exch.global.acq_rel.device [out], 1\n store.global [own], x", &["ish", "ishld"]),
        ("fence.sc.device", &["ish"]),
        ("x: b32 = load.global.volatile.device [out]\n store.global [own], x", &["ishld"]),
        ("x: b32 = atomic.add.global.relaxed.device [out], 1\n store.global [own], x", &["ishld"]),
        ("unused: b32 = atomic.add.global.relaxed.device [out], 1", &[]),
        ("x: b32 = load.shared.volatile.device [0]\n fence.sc.block\n store.global [own], x", &[]),
    ] {
        let assembly = assembly(ARMV8, body);
        let barriers: BTreeSet<_> = assembly.lines().filter_map(|line| line.strip_prefix("\tdmb\t")).collect();
        assert!(barriers.iter().eq(expected), "{body}\n{assembly}");
    }
}
