//! Where the message about a fault says that it happened.

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, synchronize};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![
        our_test(a_fault_names_its_line).only_on(&[Backend::Cpu, Backend::Interp]).check(|printed| {
            let places = [
                "illegal address, at line 10 of its PTX: ld.global.u32 r, [wild];",
                "illegal address, at line 10 of its PTX: atom.global.add.u32 r, [wild], r;",
                "illegal address, at line 10 of its PTX: st.local.u32 [wild], r;",
                "illegal address, at line 10 of its PTX: st.global.u32 [wild], r;",
                "illegal address, at put.h:7, inlined at app.cu:20",
                "at app.cu:30",
            ];
            assert_eq!(printed.stderr.lines().count(), places.len(), "{printed:?}");
            for (line, place) in printed.stderr.lines().zip(places) {
                assert!(line.starts_with("cutover: kernel touch(int*): ") && line.ends_with(place), "{line}");
            }
        }),
        our_test(a_fault_in_a_large_kernel_names_its_line).only_on(&[Backend::Cpu]).check(|printed| {
            assert_eq!(printed.stderr.lines().count(), LARGE_FAULTS.len() * REGIONS, "{printed:?}");
            let expected =
                LARGE_FAULTS.iter().flat_map(|fault| (0..REGIONS).map(move |region| (4 + 2 * region, fault)));
            for (message, (line, fault)) in printed.stderr.lines().zip(expected) {
                assert!(message.ends_with(&format!("at line {line} of its PTX: {fault}")), "{message}");
            }
        }),
    ]
}

/// The first is written out where it stands, and the second is a call of code that all the regions share.
const LARGE_FAULTS: [&str; 2] = ["st.global.u32 [near], r;", "st.global.u32 [far], r;"];
const REGIONS: usize = 3;

/// Its regions are compiled as objects of their own.
fn a_fault_in_a_large_kernel_names_its_line() {
    let work = "mad.lo.u32 r, r, r, 3; ".repeat(400);
    for (fault, faulty) in LARGE_FAULTS.into_iter().flat_map(|fault| (0..REGIONS).map(move |region| (fault, region))) {
        let region = |number| {
            let base = if number == faulty { "0x123456780000" } else { "own" };
            format!("bar.sync 0; {work} mad.wide.u32 near, s, 4, {base}; mad.wide.u32 far, s, 1000, {base};\n{fault}\n")
        };
        let _context = Context::new();
        let module = Module::new(format!(
            ".version 8.0 .target sm_86 .address_size 64 .entry large(.param .u64 base) {{
                .reg .u64 own, near, far; .reg .u32 r, s; ld.param.u64 own, [base]; mov.u32 s, %tid.x; ld.global.u32 r, [own]; add.u32 r, r, s;
                {}}}",
            (0..REGIONS).map(region).collect::<String>()
        ));
        let sound = Buffer::zeroed(64_000);
        assert_eq!(module.function("large").launch(ONE, [64, 1, 1], 0, 0, &[&sound.argument()]), Status::SUCCESS);
        assert_ne!(synchronize(), Status::SUCCESS);
    }
}

fn a_fault_names_its_line() {
    for statement in [
        "ld.global.u32 r, [wild];",
        "atom.global.add.u32 r, [wild], r;",
        "st.local.u32 [wild], r;",
        "@odd st.global.u32 [wild], r;",
        ".loc 1 20 3\n.loc 2 7 5, function_name put, inlined_at 1 20 3\nst.global.u32 [wild], r;\n.loc 1 21 3",
        ".loc 1 30 3\n@odd trap;\n.loc 1 31 3",
    ] {
        let _context = Context::new();
        let module = Module::new(format!(
            r#".version 8.0 .target sm_86 .address_size 64
            .file 1 "app.cu"
            .file 2 "put.h"
            .entry _Z5touchPi(.param .u64 base) {{
                .reg .u64 own, wild; .reg .u32 r, s; .reg .pred odd;
                ld.param.u64 own, [base]; mov.u32 s, %tid.x; mad.wide.u32 own, s, 4, own;
                mad.wide.u32 wild, s, 4, 0x123456780000 + (1 << 30);
                and.b32 r, s, 1; setp.ne.u32 odd, r, 0;
                st.global.u32 [own], r;
                {statement}
                add.u32 r, r, s;
                st.global.u32 [own + 256], r;
            }}
            .section .debug_str {{ put: .b8 112, 0 }}"#
        ));
        let sound = Buffer::zeroed(512);
        assert_eq!(module.function("_Z5touchPi").launch(ONE, [64, 1, 1], 0, 0, &[&sound.argument()]), Status::SUCCESS);
        assert_ne!(synchronize(), Status::SUCCESS);
    }
}
