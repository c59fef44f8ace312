//! The driver's side of `cutover check`: an interpreter that checks, and the way out for what it finds.

mod describe;
mod journal;
#[expect(missing_docs, reason = "docs/check.md describes each field")]
pub mod record;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use cutover_interp::Interpreter;

use self::journal::Journal;
use crate::host::Linux;
use crate::process;

static CHECKER: OnceLock<Arc<Interpreter>> = OnceLock::new();

/// The checking interpreter, if the process runs under `cutover check`.
pub(crate) fn interpreter(memory_bytes: u64) -> Option<Result<Arc<Interpreter>, String>> {
    let path = PathBuf::from(std::env::var_os(record::VARIABLE)?);
    let journal = Journal::open(path.clone())
        .map_err(|cause| format!("the findings cannot reach `cutover check` through {}: {cause}", path.display()));
    Some(journal.map(|journal| {
        // SAFETY: nothing in this library makes a reference into an allocation, and a program keeps the memory that
        // it registers.
        let start = || unsafe { Interpreter::checking(Arc::new(Linux), memory_bytes, move |found| journal.add(found)) };
        CHECKER.get_or_init(|| Arc::new(start())).clone()
    }))
}

// SAFETY: the entry is a function that takes no arguments. It runs after the program's exit handlers and static
// destructors, which may still free memory.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = end_checks;

extern "C" fn end_checks() {
    if let Some(checker) = CHECKER.get().filter(|_| !process::is_forked()) {
        checker.end_checks();
    }
}
