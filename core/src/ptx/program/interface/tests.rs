use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use proptest::collection::vec as vec_of;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{Interface, InterfaceError};
use crate::image::Unit;
use crate::image::precompiled::{Object, Target};
use crate::ir::{Options, simt};
use crate::ptx::{Check, Entry, Frame, GlobalId, Hidden, Program};

const FIRST: &str = "
.version 8.3 .target sm_80
.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 arguments);
.extern .func (.param .b64 memory) malloc(.param .b64 bytes);
.extern .global .u32 later[];
.const .align 16 .u8 gaps[3][100] = {{1}, {0}, {2, 3}};
.global .u64 pointers[3] = {generic(later) + 4, generic(gaps), f};
.global .u8 parts[2] = {0xff00(generic(later)), 7};
.global .attribute(.managed) .u32 twin = 1;
.global .texref image = {width = 5, normalized_coords = 1, filter_mode = linear, addr_mode_1 = mirror};
.global .surfref canvas;
.func f() { ret; }
.entry all(.param .u8 flag, .param .align 16 .b8 blob[20]) .maxntid 16, 4 {
    .global .u32 inner = 9;
    .shared .u32 common[5];
    .local .u32 own[100];
    .reg .b64 %a; .reg .b32 %r; .reg .b128 %q;
    call (%a), malloc, (8);
    call (%r), vprintf, (%a, %a);
    atom.global.exch.b128 %q, [%a], %q;
    st.shared.u32 [common], %r;
    st.local.u32 [%a], %r;
    st.global.u32 [inner], %r;
    mov.u64 %a, %gridid;
    st.global.u64 [pointers], %a;
}";
const SECOND: &str = "
.version 8.3 .target sm_90
.visible .global .u32 later[2] = {5, 6};
.global .u32 twin = 2;
.entry bare() .reqntid 8, 2 .explicitcluster .reqnctapercluster 1 { ret; }";

fn program() -> Program {
    Program::link([FIRST, SECOND].map(|ptx| Unit { name: None, ptx: ptx.as_bytes().into() }).into(), Check::Syntax)
        .unwrap()
}

fn compile(program: &Program) -> Vec<(&Entry, Frame, simt::Layout)> {
    let compile = |entry| {
        let (kernel, frame) = program.lower(entry).unwrap().prepare(&Options::default()).unwrap();
        (entry, frame, simt::Program::new(&kernel, simt::Hardware { exits_leave_barriers: false }).layout)
    };
    program.kernels().iter().map(compile).collect()
}

fn text() -> String {
    let program = program();
    Interface::write(&program, &compile(&program))
}

/// All that the driver asks of a program's variables.
fn describe_variables(program: &Program) -> Vec<String> {
    let describe = |(id, global): (GlobalId, &crate::ptx::Global)| {
        let mut bytes = global.initial_bytes(|target| 0x1234_5600 + u64::from(target.as_u32() << 12)).unwrap();
        bytes.resize(global.bytes as usize, 0);
        let is_found = program.find_variable(&global.name, global.reference_kind()) == Some(id);
        format!(
            "{:?}",
            (&global.name, is_found, global.align, global.constant, global.managed, global.reference, bytes)
        )
    };
    program.globals().iter().map(describe).collect()
}

#[test]
fn what_is_read_back_answers_as_the_program_did() {
    let (program, read) = (program(), Interface::parse(&text()).unwrap());
    assert_eq!(describe_variables(&read.program), describe_variables(&program));
    let compiled = compile(&program);
    assert_eq!(read.kernels.len(), 2);
    for (index, (entry, frame, layout)) in compiled.iter().enumerate() {
        assert_eq!(read.program.find_kernel(&entry.name), Some(index));
        let found = Entry { function: entry.function, ..read.program.kernels()[index].clone() };
        assert_eq!(format!("{found:?}"), format!("{entry:?}"));
        assert_eq!(read.kernels[index], (frame.clone(), *layout));
    }
    let hidden = &read.kernels[0].0.hidden;
    assert!([Hidden::Messages, Hidden::Heap, Hidden::Versions].iter().all(|argument| hidden.contains(argument)));
}

#[test]
fn each_bad_field_is_named_with_its_line() {
    for (lines, field) in [
        ("function f", "keyword"),
        ("variable w 8 3", "alignment"),
        ("variable w -1 4", "size"),
        ("variable v 8 4", "name"),
        ("variable \x1b[2J 8 4", "name"),
        ("variable w 8 4 volatile", "flag"),
        ("data 15 0102", "offset"),
        ("data 18446744073709551615 01", "offset"),
        ("data 0 012", "bytes"),
        ("data 0 0g", "bytes"),
        ("variable w 9000000000 4\ndata 8000000000 01", "offset"),
        ("address 9 0 0 0 8", "offset"),
        ("address 0 1 0 0 8", "variable"),
        ("address 0 0 0 0 9", "end byte"),
        ("address 0 0 0 4 2", "end byte"),
        ("reference buffer 0 0 0 0 0 0 0 wrap wrap wrap", "kind"),
        ("reference texture 0 0 0 0 0 0 0 wrap wrap wrap", "reference"),
        ("variable w 0 8\nreference texture 0 0 0 0 0 0 0 wrap wrap wrap", "reference"),
        ("parameter 0 8", "keyword"),
        ("kernel v 80 0 0 0", "name"),
        ("kernel k 80 4000000000 0 0", "shared size"),
        ("kernel k 80 4 8 0", "own shared size"),
        ("kernel k 80 0 0 0\nreqntid 1 1", "z"),
        ("kernel k 80 0 0 0\nparameter 0 8\nparameter 4 4", "offset"),
        ("kernel k 80 0 0 0\nhidden heap\nparameter 0 4", "offset"),
        ("kernel k 80 0 0 0\nparameter 8 4294967295", "size"),
        ("kernel k 80 0 0 0\nhidden variable 1", "variable"),
        ("kernel k 80 0 0 0\nhidden clock", "argument"),
    ] {
        let error = Interface::parse(&format!("cutover 1\nvariable v 16 4\n{lines}\nend\n")).unwrap_err();
        assert_eq!(error, InterfaceError::BadField { field, line: 2 + lines.lines().count() }, "{lines}");
    }
}

#[test]
fn an_interface_must_be_whole_and_of_a_known_version_and_have_its_code() {
    let error = |text: &str| Interface::parse(text).unwrap_err();
    assert_eq!(error(""), InterfaceError::BadField { field: "version", line: 1 });
    assert_eq!(error("cutover 1\nvariable v 4 4\n"), InterfaceError::BadField { field: "end", line: 2 });
    assert_eq!(error("cutover 2\nanything"), InterfaceError::Version(2));
    let object = Object { target: Target::Spirv, kernels: vec!["all"], interface: text().into() };
    assert_eq!(Interface::of(&object).unwrap_err(), InterfaceError::NoCode("bare".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_passes_is_safe_to_use(
        damage in vec_of((any::<Index>(), select(&["0", "1", "7", "64", "32764", "-1", "variable", "\n"][..])), 1..3),
    ) {
        static TEXT: spin::Once<String> = spin::Once::new();
        let mut words: Vec<_> = TEXT.call_once(text).split(' ').collect();
        damage.into_iter().for_each(|(place, word)| *place.get_mut(&mut words) = word);
        let Ok(Interface { program, kernels }) = Interface::parse(&words.join(" ")) else { return Ok(()) };
        for global in program.globals().values() {
            prop_assert!(global.initial_bytes(|target| program.globals()[target].bytes).unwrap().len() as u64 <= global.bytes);
        }
        for (entry, (frame, layout)) in program.kernels().iter().zip(kernels) {
            prop_assert!(entry.parameters.iter().all(|found| found.offset + found.bytes <= frame.hidden_offset));
            prop_assert_eq!(frame.param_bytes(), layout.own_param_bytes as usize);
        }
    }
}
