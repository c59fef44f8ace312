use alloc::format;
use alloc::string::ToString;

use cranelift_entity::EntityRef;

use super::Problem;
use crate::ir::{Block, Function, Module, Op, Slot, Terminator, Type, Value, Variable, text, verify};

/// A kernel with one value of each type, then `body`, then `exit`.
fn kernel_with(body: &str) -> Module {
    let text = format!(
        r#"module params 8
           function "k" {{
             variable x: b32
             slot s 4 align 4
           entry:
             w: b32 = tid.x
             p: b1 = trunc w
             h: b16 = trunc w
             d: b64 = zext w
             {body}
             exit
           }}"#
    );
    text::parse(&text).unwrap()
}

fn problem(module: &Module) -> Option<Problem> {
    verify::module(module).err().map(|error| error.problem)
}

#[test]
fn wrong_types_are_refused() {
    for body in [
        "a: b64 = tid.x",
        "a: b16 = fneg h",
        "a: b32 = clz d",
        "a: b1 = add p, p",
        "a: b32 = and w, h",
        "a: b16 = fadd h, h",
        "a: b16 = fma h, h, h",
        "a: b32 = eq w, w",
        "a: b1 = eq w, d",
        "a: b1 = flt h, h",
        "a: b32 = select w, w, w",
        "a: b32 = select p, w, d",
        "a: b32 = zext w",
        "a: b64 = trunc w",
        "trunc w",
        "a: b32 = utof h",
        "a: b16 = ftos w",
        "a: b64 = fwiden h",
        "a: b16 = fnarrow d",
        "a: b64 = to_generic.shared d",
        "a: b64 = to_generic.param w",
        "a: b64 = slot_address s",
        "a: b64 = get x",
        "set x, d",
        "a: b32 = load.global [w]",
        "a: b1 = load.global [d]",
        "store.shared [d], w",
        "store.shared [w], p",
        "a: b16 = atomic.add.global [d], h",
        "a: b64 = atomic.fadd_ftz.global [d], d",
        "a: b8 = cas.global [d], 0, 1",
        "a: b32 = barrier",
        "a: b32 = clock",
        "warp_barrier d",
        "a: b32 = shuffle w, d, w",
        "a: b32 = ballot w, w",
    ] {
        assert!(matches!(problem(&kernel_with(body)), Some(Problem::Types { .. })), "{body}");
    }
}

#[test]
fn each_rule_on_edges_uses_and_accesses_is_enforced() {
    for (body, expected) in [
        ("branch w, next, next \n next:", Some(Problem::Condition)),
        ("jump next \n next(a: b32):", Some(Problem::Arguments)),
        ("jump next(d) \n next(a: b32):", Some(Problem::Arguments)),
        ("exit \n next(a: void):", Some(Problem::Untyped)),
        ("jump entry \n next:", Some(Problem::EdgeToEntry)),
        ("call fn0 w", Some(Problem::Arguments)),
        ("call fn1", Some(Problem::Missing("function"))),
        ("a: b32 = add a, 1", Some(Problem::NotDominated)),
        ("a: b32 = add b, 1 \n b: b32 = tid.y", Some(Problem::NotDominated)),
        (
            "branch p, side, join \n side: \n a: b32 = tid.y \n jump join \n join: \n set x, a",
            Some(Problem::NotDominated),
        ),
        ("set x, a \n exit \n dead(a: b32):", Some(Problem::NotDominated)),
        ("exit \n dead: \n a: b32 = add a, 1", None),
        ("a: b32 = load.global.sc [d]", Some(Problem::SequentialAccess)),
        ("store.param [0], w", Some(Problem::WriteToParam)),
        ("a: b32 = atomic.add.param [0], w", Some(Problem::WriteToParam)),
        ("a: b32 = load.param [8-4]", None),
        ("a: b64 = load.param [4]", Some(Problem::ParamOutOfRange)),
        ("a: b32 = load.param [0-4]", Some(Problem::ParamOutOfRange)),
    ] {
        assert_eq!(problem(&kernel_with(body)), expected, "{body}");
    }
}

#[test]
fn what_text_cannot_express_is_refused_too() {
    let after = |change: &dyn Fn(&mut Function)| {
        let mut module = kernel_with("set x, 1");
        change(module.functions.values_mut().next().unwrap());
        problem(&module).unwrap()
    };
    let (entry, first, far) = (Block::new(0), Value::new(0), 1000);
    let replacing_first = |op: Op| after(&|function| function.values[first].op = op.clone());

    assert_eq!(problem(&Module::default()), Some(Problem::Missing("function")));
    assert_eq!(after(&|function| function.blocks.clear()), Problem::Missing("block"));
    let wild_jump = Terminator::Jump(Block::new(far).into());
    assert_eq!(after(&|function| function.blocks[entry].end = wild_jump.clone()), Problem::Missing("block"));
    assert_eq!(after(&|function| function.blocks[entry].body.push(Value::new(far))), Problem::Missing("value"));
    assert_eq!(after(&|function| function.blocks[entry].params.push(Value::new(far))), Problem::Missing("value"));
    assert_eq!(replacing_first(Op::WarpBarrier { members: Value::new(far) }), Problem::Missing("value"));
    assert_eq!(replacing_first(Op::Get(Variable::new(far))), Problem::Missing("variable"));
    assert_eq!(replacing_first(Op::SlotAddress(Slot::new(far))), Problem::Missing("slot"));
    assert_eq!(replacing_first(Op::Param), Problem::Misplaced(Op::Param));
    assert_eq!(replacing_first(Op::Const(0)), Problem::Misplaced(Op::Const(0)));
    assert_eq!(after(&|function| function.blocks[entry].body.push(first)), Problem::PlacedTwice);
    assert_eq!(after(&|function| _ = function.blocks[entry].body.remove(0)), Problem::NotDominated);
    assert_eq!(after(&|function| function.slots[Slot::new(0)].align = 3), Problem::SlotAlignment);
    assert!(matches!(after(&|function| _ = function.add_param(entry, Type::B32)), Problem::NotInKernel(_)));
    let widen_constant = |function: &mut Function| {
        let one = function.constant(Type::B32, 1);
        function.values[one].op = Op::Const(1 << 32);
    };
    assert_eq!(after(&widen_constant), Problem::Untyped);
}

#[test]
fn a_kernel_has_nothing_that_backends_lack() {
    assert_eq!(verify::kernel(&kernel_with("store.global [d], w")).err(), None);
    for (body, what) in [
        ("exit \n } \n function \"g\" { \n entry:", "a callee that is no procedure"),
        ("call fn0", "a call of itself"),
        ("a: b32 = get x", "a variable"),
        ("set x, w", "a variable"),
        ("a: b32 = slot_address s", "a stack slot"),
        ("a: b64 = to_generic.shared w", "a generic address"),
        ("store.generic [d], w", "a generic access"),
        ("yield point1 \n next:", "a yield"),
        ("return \n next:", "a return"),
    ] {
        let module = kernel_with(body);
        assert_eq!(verify::module(&module), Ok(()));
        assert_eq!(verify::kernel(&module).unwrap_err().problem, Problem::NotInKernel(what));
    }
}

#[test]
fn an_error_says_where() {
    let error = verify::module(&kernel_with("store.param [0], w @41")).unwrap_err();
    assert_eq!(error.to_string(), "invalid IR in \"k\", block0, PTX line 41: the parameter space is read-only");
}
