//! What Intel's compiler makes of our SPIR-V, where it could be wrong in silence.

use cutover_core::ptx::{Check, Program};
use cutover_spirv_code::{Module, Target};

/// A kernel that loads `a` and `b`, and stores `a`.
fn module(ty: &str, code: &str) -> Module {
    let text = format!(
        ".version 8.7
        .target sm_86
        .address_size 64
        .entry k(.param .u64 cells) {{
            .reg .u64 cell;
            .reg .u32 thread;
            .reg .pred p;
            .reg .{ty} a, b;
            ld.param.u64 cell, [cells];
            mov.u32 thread, %tid.x;
            mad.wide.u32 cell, thread, 16, cell;
            ld.global.v2.{ty} {{a, b}}, [cell];
            {code}
            st.global.{ty} [cell], a;
        }}"
    );
    let program = Program::load(text, Check::Syntax).unwrap();
    let module = Module::new(&program, &program.kernels()[0]).unwrap();
    module.validate().unwrap();
    // For any other shape, the compiler would divide with floats to find the thread.
    module.specialise([0, 1, 1]).unwrap();
    module
}

fn assembly(module: &Module, target: Target, options: &str) -> String {
    module.assembly(target, options).unwrap()
}

/// How many instructions of the assembly hold some text.
fn count(assembly: &str, text: &str) -> usize {
    assembly.lines().filter(|line| !line.starts_with("//") && line.contains(text)).count()
}

fn fused_steps(assembly: &str) -> usize {
    assembly.lines().filter(|line| line.contains(" mad") && line.contains(":f")).count()
}

#[test]
#[ignore = "needs spirv-val and ocloc"]
fn the_options_make_divisions_and_roots_correctly_rounded() {
    for target in Target::chosen().unwrap() {
        for code in ["div.rn.f32 a, a, b;", "sqrt.rn.f32 a, a;"] {
            let module = module("f32", code);
            let [rough, exact] = ["", &target.options()].map(|options| assembly(&module, target, options));
            // The hardware's estimate is refined by fused steps, which are `mad` or `madm`.
            assert_eq!(fused_steps(&rough), 0, "{code} for {target:?}:\n{rough}");
            assert!(fused_steps(&exact) >= 4, "{code} for {target:?}:\n{exact}");
        }
    }
}

#[test]
#[ignore = "needs spirv-val and ocloc"]
fn a_product_and_a_sum_stay_apart() {
    for target in Target::chosen().unwrap() {
        let steps = |code| fused_steps(&assembly(&module("f32", code), target, &target.options()));
        assert_eq!(steps("mul.rn.f32 a, a, a; add.rn.f32 a, a, b;"), 0, "{target:?}");
        assert_ne!(steps("fma.rn.f32 a, a, a, b;"), 0, "{target:?}");
    }
}

#[test]
#[ignore = "needs spirv-val and ocloc"]
fn denormals_are_kept() {
    for target in Target::chosen().unwrap() {
        // These bits of the control register keep them in halves, singles and doubles.
        let code = assembly(&module("f32", "add.rn.f32 a, a, b;"), target, &target.options());
        assert!(code.lines().any(|line| line.contains("cr0.0") && line.contains("4C0:")), "{target:?}:\n{code}");
    }
}

#[test]
#[ignore = "needs spirv-val and ocloc"]
fn a_chip_without_doubles_takes_the_option_that_emulates_them() {
    let module = module("f64", "add.rn.f64 a, a, b; atom.global.add.f64 a, [cell+8], a;");
    for target in Target::chosen().unwrap() {
        module.compile(target, &target.options()).unwrap();
    }
    let refusal = module.compile(Target::ALCHEMIST, &Target::PONTE_VECCHIO.options()).unwrap_err();
    assert!(refusal.to_string().to_lowercase().contains("double"), "{refusal}");
}

#[test]
#[ignore = "needs spirv-val and ocloc"]
fn what_the_host_may_share_is_loaded_and_stored_with_no_atomic() {
    for target in Target::chosen().unwrap() {
        let atomics = |code| count(&assembly(&module("u32", code), target, &target.options()), "atomic");
        let shared =
            "ld.volatile.global.u32 a, [cell]; st.release.sys.global.u32 [cell+8], a; setp.eq.u32 p, a, b; @p trap;";
        assert_eq!(atomics(shared), 0, "{target:?}");
        assert_ne!(atomics("ld.relaxed.gpu.global.u32 a, [cell];"), 0, "{target:?}");
    }
}

#[test]
#[ignore = "needs spirv-val and ocloc"]
fn a_release_in_shared_memory_orders_global_memory_too() {
    for target in Target::chosen().unwrap() {
        let fences = |order| {
            let code =
                format!(".shared .u32 flag; st.global.u32 [cell+8], a; red.{order}.gpu.shared.add.u32 [flag], b;");
            count(&assembly(&module("u32", &code), target, &target.options()), "fence.ugm")
        };
        assert!(fences("release") > fences("relaxed"), "{target:?}");
    }
}
