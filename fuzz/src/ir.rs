//! Valid IR prints as text that reads back to the same. The passes keep it valid, and the interpreter ends it within
//! its steps.

use std::sync::Arc;

use cutover_core::ir::verify::Problem;
use cutover_core::ir::{self, Kernel, Module, Op, Options, text, verify};
use cutover_embed::backend::{Backend, Command, FaultKind, Interpreter, Launch, MemoryKind};
use cutover_embedding_tests::Recorder;

use crate::{contained, small_limits};

/// Takes the IR's text.
pub fn check(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    contained(|| {
        let limits = small_limits();
        let Ok(module) = text::parse_within(text, limits.compile_work) else { return };
        if verify::module(&module).is_ok() {
            check_round_trip(&module.to_string());
            let mut options = limits.of_kernel();
            options.procedures = bytes.len().is_multiple_of(2);
            // Text can say these, and only the finished kernel shows whether they are reached.
            let is_own_fault = |problem: &Problem| {
                matches!(problem, Problem::NotInKernel("a yield" | "a call of itself") | Problem::ParamOutOfRange)
            };
            prepare_and_run(module, &options, is_own_fault);
        }
    });
}

fn check_round_trip(printed: &str) {
    let module = text::parse(printed).unwrap_or_else(|error| panic!("{error} in:\n{printed}"));
    assert_eq!((verify::module(&module), module.to_string().as_str()), (Ok(()), printed));
}

pub(crate) fn prepare_and_run(module: Module, options: &Options, is_own_fault: impl Fn(&Problem) -> bool) {
    match ir::prepare(module, options) {
        Ok(kernel) => {
            check_round_trip(&kernel.to_string());
            run(&kernel);
        }
        Err(ir::Error::Invalid(error)) => assert!(is_own_fault(&error.problem), "{error}"),
        Err(_) => {}
    }
}

/// Every word of its parameters is the address of a buffer.
fn run(kernel: &Kernel) {
    let function = kernel.function();
    let is_native = function.instructions().any(|value| matches!(function.op(value), Op::Native(..)));
    if is_native || kernel.procedures().next().is_some() || kernel.param_bytes() > 1 << 16 {
        return;
    }
    let limits = small_limits();
    let backend = Interpreter::isolated(Arc::new(Recorder::default()), limits.memory_bytes);
    limits.impose_on(&backend).unwrap();
    let Ok(code) = backend.compile(kernel) else { return };
    let (buffer, stream) = (backend.allocate(4096, MemoryKind::Device).unwrap(), backend.create_stream().unwrap());
    let params = buffer.to_le_bytes().into_iter().cycle().take(kernel.param_bytes() as usize).collect();
    let launch =
        Launch { code, grid: [2, 1, 1], block: [33, 1, 1], dynamic_shared_bytes: 64, cooperative: false, params };
    if backend.submit(stream, Command::Launch(launch)).is_ok() {
        assert!(!backend.poll(limits.steps.unwrap() + 1));
        let fault = backend.fault(stream).map(|fault| fault.kind);
        assert!(!matches!(&fault, Some(FaultKind::Backend(cause)) if !cause.contains("working memory")), "{fault:?}");
    }
}
