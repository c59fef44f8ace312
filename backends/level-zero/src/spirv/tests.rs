//! What a module declares. Its results are for the PTX cases to check, and its validity for `spirv-val`.

use cutover_core::ir::{self, simt};
use cutover_core::ptx::{Check, Program};
use rspirv::dr::{self, Operand};
use rspirv::spirv::{Capability, Op};

use super::*;

/// The code is on line 3.
fn kernel(name: &str, code: &str) -> simt::Program {
    let text = format!(
        ".version 8.7 .target sm_86 .address_size 64
        .entry {name}(.param .u64 to) {{ .reg .b64 p, d; .reg .b32 x; .reg .b16 h; ld.param.u64 p, [to];
        ld.global.b32 x, [p]; {code} st.global.b32 [p], x; }}"
    );
    let program = Program::load(text, Check::Syntax).unwrap();
    let module = program.lower(&program.kernels()[0]).unwrap().module;
    simt::Program::new(&ir::prepare(module, &ir::Options::default()).unwrap(), HARDWARE)
}

fn module(kernels: &[simt::Program], source_name: &str, interface: Option<&str>) -> dr::Module {
    dr::load_words(write(kernels, source_name, interface).unwrap()).unwrap()
}

fn strings(module: &dr::Module) -> Vec<&str> {
    module.debug_string_source.iter().map(|string| string.operands[0].unwrap_literal_string()).collect()
}

#[test]
fn a_kernel_asks_for_an_optional_feature_only_if_it_uses_it() {
    let capabilities = |code| {
        let declared = module(&[kernel("k", code)], "k.ptx", None).capabilities;
        declared.iter().map(|capability| capability.operands[0].unwrap_capability()).collect::<Vec<_>>()
    };
    let always = capabilities("");
    for (code, capability) in [
        ("cvt.f64.f32 d, x; st.global.b64 [p+8], d;", Capability::Float64),
        ("cvt.rn.f16.f32 h, x; st.global.b16 [p+8], h;", Capability::Float16),
        ("red.global.add.u64 [p+8], 1;", Capability::Int64Atomics),
        ("red.global.add.f32 [p+8], x;", Capability::AtomicFloat32AddEXT),
        ("shfl.sync.idx.b32 x, x, 0, 31, -1;", Capability::SubgroupShuffleINTEL),
        ("activemask.b32 x;", Capability::GroupNonUniformBallot),
    ] {
        assert!(!always.contains(&capability) && capabilities(code).contains(&capability), "{capability:?}");
    }
    assert_eq!(capabilities("ld.global.f64 d, [p+8]; st.global.f64 [p+16], d;"), always);
}

#[test]
fn instructions_keep_their_lines() {
    let module = module(&[kernel("k", "add.u32 x, x, 1;")], "k.ptx", None);
    let before_store = module.all_inst_iter().take_while(|instruction| instruction.class.opcode != Op::Store);
    let line = before_store.filter(|instruction| instruction.class.opcode == Op::Line).last().unwrap();
    assert_eq!(line.operands[..2], [Operand::IdRef(module.debug_string_source[0].result_id.unwrap()), 3u32.into()]);
    assert_eq!(strings(&module), ["k.ptx"]);
}

#[test]
fn kernels_keep_their_names_up_to_the_limit() {
    let names = ["%a$b".to_owned(), "k".repeat(STRING_BYTES)];
    let entries = module(&names.each_ref().map(|name| kernel(name, "")), "k.ptx", None).entry_points;
    assert!(entries.iter().map(|entry| entry.operands[2].unwrap_literal_string()).eq(&names));
    assert_eq!(write(&[kernel(&format!("{}k", names[1]), "")], "k.ptx", None), Err(NameTooLong(STRING_BYTES + 1)));
}

#[test]
fn a_long_interface_is_cut_between_characters_and_no_file_name_joins_it() {
    let interface = "€".repeat(100_000);
    let module = module(&[kernel("k", "")], "cutover:\0.ptx", Some(&interface));
    let strings = strings(&module);
    assert_eq!(strings[0], "./cutover:\u{fffd}.ptx");
    assert!(strings.iter().all(|string| string.len() <= STRING_BYTES));
    assert_eq!(
        strings.iter().filter_map(|string| string.strip_prefix(INTERFACE_PREFIX)).collect::<String>(),
        interface
    );
}

#[test]
fn the_built_ins_have_low_ids_however_late_they_are_used() {
    let reads = ["%tid.x", "%ctaid.x", "%nctaid.x", "%laneid"]
        .map(|name| format!("mov.b32 x, {name}; st.global.b32 [p+8], x;"));
    let module = module(&[kernel("first", ""), kernel("second", &reads.concat())], "k.ptx", None);
    let interface = &module.entry_points[1].operands[3..];
    assert!(interface.len() == 4 && interface.iter().all(|id| id.unwrap_id_ref() < 8), "{interface:?}");
}
