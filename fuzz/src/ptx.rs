//! PTX prints back to the same tree, and its lazy index agrees with the whole parse. A kernel is refused or becomes
//! verified IR, which then passes the checks of [`crate::ir`].

use cutover_core::image::Unit;
use cutover_core::ir::verify::Problem;
use cutover_core::ptx::ast::Item;
use cutover_core::ptx::{Check, Program, Source};

use crate::{contained, ir, small_limits};

/// Takes PTX text.
pub fn check(bytes: &[u8]) {
    let limits = small_limits();
    let link = |check| Program::link_within(vec![Unit { name: None, ptx: bytes.into() }], check, limits.of_ptx(0));
    let mut is_linked = false;
    contained(|| {
        let Ok(program) = link(Check::Lazy) else { return };
        is_linked = true;
        let mut options = limits.of_kernel();
        options.procedures = bytes.len().is_multiple_of(2);
        for lowered in program.kernels().iter().take(8).filter_map(|kernel| program.lower_with(kernel, &options).ok()) {
            // Only the verifier looks at the offsets of parameters.
            ir::prepare_and_run(lowered.module, &options, |problem| *problem == Problem::ParamOutOfRange);
        }
    });
    // The rest has paths of its own, but takes as long again, so only some inputs get it.
    match bytes.len() % 4 {
        0 => assert!(link(Check::Syntax).is_err() || is_linked),
        1 => check_syntax(bytes),
        _ => {}
    }
}

fn check_syntax(bytes: &[u8]) {
    let Ok(source) = Source::new(bytes) else { return };
    let (lazy, checked) = (source.index(Check::Lazy), source.index(Check::Syntax));
    let module = match source.parse() {
        Ok(module) => module,
        Err(error) => return assert_eq!(checked, Err(error)),
    };

    let printed = Source::new(module.to_string()).unwrap();
    assert_eq!(printed.parse().as_ref(), Ok(&module));

    assert_eq!(lazy, checked);
    let on_demand = lazy.unwrap().items.into_iter().filter_map(|item| match item {
        Item::Function(function) => Some(Item::Function(source.function(function.body?).unwrap())),
        _ => None,
    });
    let is_definition = |item: &Item<'_>| matches!(item, Item::Function(function) if function.body.is_some());
    assert!(on_demand.eq(module.items.into_iter().filter(is_definition)));
}
