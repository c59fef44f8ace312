//! The trees that good text gives.

use cutover_core::ptx::Source;
use cutover_core::ptx::ast::Operand::{
    Coordinates, Element, List, Name, Negate, Not, Offset, Pair, Select, Sink, Vector,
};
use cutover_core::ptx::ast::*;

use crate::{GRAMMAR, kernel, module, operands, statements};

fn variables(source: &Source) -> Vec<Variable<'_>> {
    let variable = |item| if let Item::Variable(variable) = item { variable } else { panic!("{item}") };
    source.parse().unwrap().items.into_iter().map(variable).collect()
}

fn number(value: i64) -> Operand<'static> {
    Operand::Constant(Constant::Signed(value))
}

fn address(base: Option<&str>, offset: i64) -> Address<'_> {
    Address { base, offset, unified: false }
}

#[test]
fn the_whole_grammar_prints_and_parses_back() {
    let source = Source::new(GRAMMAR).unwrap();
    let module = source.parse().unwrap();
    assert_eq!(module.version, Version { major: 9, minor: 0 });
    assert_eq!(module.targets, ["sm_90a", "texmode_independent", "debug"]);
    assert_eq!(module.address_size, Some(64));
    assert_eq!(Source::new(module.to_string()).unwrap().parse().unwrap(), module);
}

#[test]
fn text_as_editors_save_it_gives_the_clean_tree() {
    let clean = Source::new(GRAMMAR).unwrap();
    let saved: [Vec<u8>; 7] = [
        GRAMMAR.replace('\n', "\r\n").into(),
        GRAMMAR.replace('\n', "\r").into(),
        format!("\u{feff}{GRAMMAR}").into(),
        format!("{GRAMMAR}\0\0\0").into(),
        format!("{}// no final newline\0", GRAMMAR).into(),
        format!("// größe, 大小\n{GRAMMAR}/* é */").into(),
        [b"// gr\xf6\xdfe in Latin-1\n", GRAMMAR.as_bytes(), b"/* \xe9*/"].concat(),
    ];
    for bytes in saved {
        assert_eq!(Source::new(bytes).unwrap().parse().unwrap(), clean.parse().unwrap());
    }
}

#[test]
fn an_instruction_has_its_guard_modifiers_and_line() {
    let source = kernel("/* one\ntwo */ @!%p1 tex.2d .L2::128B.shared::cta.f32;");
    let Statement::Instruction(instruction) = &statements(&source)[0] else { panic!() };
    assert_eq!(instruction.guard, Some(Guard { name: "%p1", negated: true }));
    assert_eq!(instruction.opcode, "tex");
    assert_eq!(instruction.modifiers, ["2d", "L2::128B", "shared::cta", "f32"]);
    assert_eq!(instruction.span.line, 4);
    assert!(source.text()[instruction.span.offset as usize..].starts_with("tex.2d"));
}

#[test]
fn operands_take_every_form() {
    for (text, operand) in [
        ("%ctaid.y", Select("%ctaid", "y")),
        ("r.h10", Select("r", "h10")),
        ("-r.b2", Negate(Box::new(Select("r", "b2")))),
        ("table + 2*4", Offset("table", 8)),
        ("table[i-1]", Element("table", address(Some("i"), -1))),
        ("!p", Not("p")),
        ("!0", number(1)),
        ("1|2", number(3)),
        ("_|q", Pair(Box::new(Sink), Box::new(Name("q")))),
        ("{a, _, -1}", Vector(vec![Name("a"), Sink, number(-1)])),
        ("[r+-8]", Operand::Address(address(Some("r"), -8))),
        ("[r-8+2]", Operand::Address(address(Some("r"), -6))),
        ("[64]", Operand::Address(address(None, 64))),
        ("[r].unified", Operand::Address(Address { unified: true, ..address(Some("r"), 0) })),
        ("[t, s, {x}]", Coordinates(vec![Name("t"), Name("s"), Vector(vec![Name("x")])])),
    ] {
        assert_eq!(operands(&kernel(&format!("mov {text};"))), [operand], "{text}");
    }
}

#[test]
fn parentheses_are_lists_only_in_a_call() {
    assert_eq!(operands(&kernel("call (r), f, (1);")), [List(vec![Name("r")]), Name("f"), List(vec![number(1)])]);
    assert_eq!(operands(&kernel("mov r, (1);")), [Name("r"), number(1)]);
}

#[test]
fn a_declaration_gives_a_variable_for_each_name() {
    let source = module(".weak .global .align 16 .v2 .u32 a, b<2>, c[][2+1];");
    let variables = variables(&source);
    let shapes: Vec<_> = variables.iter().map(|v| (v.name, v.count, v.dimensions.as_slice())).collect();
    assert_eq!(shapes, [("a", None, &[][..]), ("b0", None, &[]), ("b1", None, &[]), ("c", None, &[None, Some(3)])]);
    for v in &variables {
        let common = (Some(Linkage::Weak), StateSpace::Global, Some(16), 2, Type::U32);
        assert_eq!((v.linkage, v.space, v.align, v.lanes, v.ty), common);
    }
}

#[test]
fn initialisers_keep_symbols_and_apply_masks_to_numbers() {
    let source = module(".global .u8 a[] = {{x}, generic(x)+4, 0xFF00(generic(x)-4), 0xFF00(0x1234), generic};");
    let symbol = |name, generic, offset, byte| Initializer::Symbol(Box::new(Symbol { name, generic, offset, byte }));
    let expected = Initializer::List(vec![
        Initializer::List(vec![symbol("x", false, 0, None)]),
        symbol("x", true, 4, None),
        symbol("x", true, -4, Some(1)),
        Initializer::Constant(Constant::Unsigned(0x12)),
        symbol("generic", false, 0, None),
    ]);
    assert_eq!(variables(&source)[0].initializer, Some(expected));
}

#[test]
fn a_pointer_parameter_keeps_its_own_alignment() {
    let source = module(".entry k(.param .u64 .ptr .align 1 a, .param .align 8 .u64 .ptr.global b) .maxntid 8, 4;");
    let Item::Function(function) = source.parse().unwrap().items.remove(0) else { panic!() };
    let parameters: Vec<_> = function.signature.parameters.iter().map(|p| (p.align, p.pointer.unwrap())).collect();
    let generic = Pointer { space: None, align: Some(1) };
    let global = Pointer { space: Some(StateSpace::Global), align: None };
    assert_eq!(parameters, [(None, generic), (Some(8), global)]);
    assert_eq!(function.signature.tuning, [Tuning::Shape(ShapeDirective::MaxNTid, [8, 4, 1])]);
}

#[test]
fn debug_directives_keep_their_values() {
    let source = kernel(".loc 2 4 1, function_name .debug_str+9, inlined_at 1 10 3");
    let inlined = Inlined { label: ".debug_str", offset: 9, at: Position { file: 1, line: 10, column: 3 } };
    let loc = Loc { position: Position { file: 2, line: 4, column: 1 }, inlined: Some(inlined) };
    assert_eq!(statements(&source), [Statement::Loc(loc)]);

    let source = module(r#".file 1 "C:\dir\", 5, 6 .section .debug_info { a: .b8 -1 .b32 b-a, .debug_loc+4 }"#);
    let contents = vec![
        SectionEntry::Label("a"),
        SectionEntry::Integer(Type::B8, -1),
        SectionEntry::Difference(Type::B32, "b", "a"),
        SectionEntry::Address(Type::B32, ".debug_loc", 4),
    ];
    let file = File { index: 1, name: r"C:\dir\", timestamp: 5, size: 6 };
    assert_eq!(
        source.parse().unwrap().items,
        [Item::File(file), Item::Section(Section { name: ".debug_info", contents })]
    );
}
