//! Compiles small modules with the real library, and calls them.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::{mem, thread};

use cutover_llvm::{Architecture, Code, Error, Job, Llvm, Machine, Output};

fn llvm() -> &'static Llvm {
    Llvm::get().unwrap()
}

fn job(text: &str) -> Job {
    Job { text: text.into(), passes: "default<O2>", machine: llvm().host().unwrap(), rename: None }
}

fn oldest_processor() -> Machine {
    let level = if Architecture::NATIVE == Architecture::X86_64 { "x86-64" } else { "generic" };
    llvm().host().unwrap().limited_to(level).unwrap()
}

fn load(job: Job) -> Result<Code, Error> {
    Code::load(&[llvm().compile(job, Output::Object)?], "f")
}

/// Calls `define double @f(double, i32)`.
fn call(code: &Code, x: f64, n: u32) -> f64 {
    // SAFETY: every module that is called defines `f` with this type, and touches no other memory.
    let f: extern "C" fn(f64, u32) -> f64 = unsafe { mem::transmute(code.entry()) };
    f(x, n)
}

fn scale(factor: u32) -> String {
    format!("define double @f(double %x, i32 %n) {{\n %y = fmul double %x, {factor}.5\n ret double %y\n}}")
}

#[test]
fn threads_compile_at_once() {
    thread::scope(|scope| {
        for factor in 0..4 {
            scope.spawn(move || {
                let code = load(job(&scale(factor))).unwrap();
                assert!(code.addresses().contains(&code.entry().addr()));
                assert_eq!(call(&code, 2.0, 0), f64::from(2 * factor + 1));
            });
        }
    });
}

#[test]
fn objects_that_are_compiled_at_once_call_each_other() {
    let calling = "declare hidden double @g(double, i32)
        define double @f(double %x, i32 %n) {
            %y = call double @g(double %x, i32 %n)
            %z = fadd double %y, 0.25
            ret double %z
        }";
    let called = scale(3).replace("define double @f", "define hidden double @g");
    let objects = llvm().compile_all(vec![job(&called), job(calling)], Output::Object).unwrap();
    let code = Code::load(&objects, "f").unwrap();
    assert_eq!(call(&code, 2.0, 0), 7.25);
    let entry = code.entry().addr() - code.addresses().start;
    assert_eq!([code.object_at(0), code.object_at(entry + 1)], [(0, 0), (1, entry)]);
    assert!(Code::load(&objects[1..], "f").is_err());
    assert!(llvm().compile_all(vec![job(&called), job("nonsense")], Output::Object).is_err());
}

#[test]
fn tables_of_constants_and_of_addresses_are_relocated() {
    let text = "
        @a = private constant double 10.0
        @b = private constant double 20.0
        @table = private constant [2 x ptr] [ptr @a, ptr @b]
        define double @f(double %x, i32 %n) {
            %slot = getelementptr ptr, ptr @table, i32 %n
            %address = load volatile ptr, ptr %slot
            %y = load double, ptr %address
            ret double %y
        }";
    let code = load(job(text)).unwrap();
    assert_eq!([call(&code, 0.0, 0), call(&code, 0.0, 1)], [10.0, 20.0]);
}

#[test]
fn the_oldest_processor_calls_the_support_libraries() {
    let text = "
        declare double @cbrt(double) nonlazybind
        define double @f(double %x, i32 %n) {
            %floor = call double @llvm.floor.f64(double %x)
            %root = call double @cbrt(double %floor)
            %wide = fptoui double %root to i128
            %y = uitofp i128 %wide to double
            ret double %y
        }";
    // With that flag, the calls go through the global offset table.
    for flags in ["", r#"!llvm.module.flags = !{!0} !0 = !{i32 7, !"RtLibUseGOT", i32 1}"#] {
        let job = Job { machine: oldest_processor(), ..job(&format!("{text}\n{flags}")) };
        assert_eq!(call(&load(job).unwrap(), 70.5, 0), 4.0);
    }
}

#[test]
fn a_table_of_jumps_is_relocated() {
    let cases: String = (0..12).map(|case| format!(" i32 {case}, label %case{case}")).collect();
    let body = |case| format!("case{case}: %y{case} = fmul double %x, {case}.1\n ret double %y{case}\n");
    let bodies: String = (0..12).map(body).collect();
    let text = format!("define double @f(double %x, i32 %n) {{ switch i32 %n, label %case0 [{cases}]\n{bodies}}}");
    let code = load(Job { passes: "", ..job(&text) }).unwrap();
    assert_eq!([0, 5, 11].map(|case| call(&code, 1.0, case)), [0.1, 5.1, 11.1]);
}

#[test]
fn the_machine_and_the_name_show_in_the_assembly() {
    for (architecture, cpu, instruction) in [
        (Architecture::X86_64, "x86-64", "\tmulsd"),
        (Architecture::X86_64, "x86-64-v3", "\tvmulsd"),
        (Architecture::Aarch64, "generic", "\tfmul\td0"),
    ] {
        let machine = Machine::new(architecture, cpu, "");
        let job = Job { machine, rename: Some(("f", "saxpy".into())), ..job(&scale(1)) };
        let assembly = String::from_utf8(llvm().compile(job, Output::Assembly).unwrap()).unwrap();
        assert!(assembly.contains(instruction) && assembly.contains("saxpy:"), "{assembly}");
    }
}

#[test]
fn a_level_must_exist_and_be_within_reach() {
    let old = Machine::new(Architecture::X86_64, "k8", "+sse,+sse2,-cx16");
    assert_eq!(old.limited_to("x86-64").unwrap().features, "+sse,+sse2");
    assert!(old.limited_to("x86-64-v2").unwrap_err().to_string().contains("cx16"));
    assert!(old.limited_to("avx2").unwrap_err().to_string().contains("x86-64-v3"));
}

#[test]
fn failures_are_errors_that_name_the_cause() {
    let baseline = Machine::new(Architecture::X86_64, "x86-64", "");
    let foreign = match Architecture::NATIVE {
        Architecture::X86_64 => Machine::new(Architecture::Aarch64, "generic", ""),
        Architecture::Aarch64 => baseline.clone(),
    };
    let unselectable = "define i32 @f(i32 %x) { %y = call i32 @llvm.x86.bmi.pdep.32(i32 %x, i32 %x) ret i32 %y }";
    let cases = [
        (job("define void @f() {\n nonsense\n}"), "text:2:2"),
        (job("define i32 @f() { %a = add i32 %b, 1 %b = add i32 %a, 1 ret i32 %b }"), "does not dominate"),
        (Job { passes: "no-such-pass", ..job(&scale(1)) }, "no-such-pass"),
        (job("define void @f() { call void asm sideeffect \"bogus\", \"\"() ret void }"), "bogus"),
        (Job { machine: baseline, passes: "", ..job(unselectable) }, "Cannot select"),
        (job("declare void @absent() define void @f() { call void @absent() ret void }"), "undefined symbol absent"),
        (job("@v = hidden global i32 1 define void @f() { store i32 2, ptr @v ret void }"), "neither code nor"),
        (job("define void @g() { ret void }"), "no function f"),
        (Job { machine: foreign, ..job(&scale(1)) }, "which this processor is not"),
    ];
    for (job, cause) in cases {
        let message = load(job).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(call(&load(job(&scale(1))).unwrap(), 2.0, 0), 3.0);
}
