//! The driver's side of `cutover check`: an interpreter that checks, and the way out for what it finds.

mod describe;
mod journal;
#[expect(missing_docs, reason = "docs/check.md describes each field")]
pub mod record;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cutover_core::check::{Finding, Kind};
use cutover_core::driver::Error;
use cutover_interp::Interpreter;

use self::journal::Journal;
use crate::host::Linux;
use crate::process;

static CHECKER: OnceLock<(Arc<Interpreter>, Arc<Journal>)> = OnceLock::new();

/// The checking interpreter, if the process runs under `cutover check`.
pub(crate) fn interpreter(memory_bytes: u64) -> Option<Result<Arc<Interpreter>, String>> {
    let path = PathBuf::from(std::env::var_os(record::VARIABLE)?);
    let journal = Journal::open(path.clone())
        .map_err(|cause| format!("the findings cannot reach `cutover check` through {}: {cause}", path.display()));
    Some(journal.map(Arc::new).map(|journal| {
        let sink = journal.clone();
        // SAFETY: nothing in this library makes a reference into an allocation, and a program keeps the memory that
        // it registers.
        let interpreter = unsafe { Interpreter::checking(Arc::new(Linux), memory_bytes, move |found| sink.add(found)) };
        CHECKER.get_or_init(|| (Arc::new(interpreter), journal)).0.clone()
    }))
}

/// Reports a call's failure if it keeps a kernel from running, since the program may well ignore it.
pub(crate) fn see_failure(function: &str, error: &Error) {
    let is_launch =
        function.starts_with("cuLaunch") && !function.contains("Host") || function.starts_with("cuGraphLaunch");
    let loses_kernel = match error {
        Error::InvalidPtx(_) | Error::NoBinary(_) | Error::Build(_) => true,
        // The fault has been reported itself.
        Error::Fault(_) => false,
        _ => is_launch,
    };
    if let Some((_, journal)) = CHECKER.get().filter(|_| loses_kernel && !process::is_forked()) {
        journal.add(Finding { cause: Some(format!("{function}: {error}")), ..Finding::new(Kind::NotRun) });
    }
}

// SAFETY: the entry is a function that takes no arguments. It runs after the program's exit handlers and static
// destructors, which may still free memory.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = end_checks;

extern "C" fn end_checks() {
    if let Some((checker, _)) = CHECKER.get().filter(|_| !process::is_forked()) {
        checker.end_checks();
    }
}
