//! Where the message about a fault says that it happened.

use cutover_tests::{Backend, Buffer, Context, Module, Status, Test, synchronize};

use crate::support::*;

pub fn tests() -> Vec<Test> {
    vec![our_test(a_fault_names_its_line).only_on(&[Backend::Cpu, Backend::Interp]).check(|printed| {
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
    })]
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
