//! The `cutover_symbolize` functions.

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use cutover_core::image::Limits;
use cutover_core::symbols::{LineZero, Printable, Symbolizer};
use memmap2::Mmap;

use crate::copy_out;

const CODE: c_int = 0;
const DATA: c_int = 1;
const CODE_SKIPPING_LINE_ZERO: c_int = 2;

type Outcome = Result<Symbolizer, Box<dyn Error>>;

#[unsafe(no_mangle)]
unsafe extern "C" fn cutover_symbolizer_from_bytes(
    bytes: *const u8,
    size: usize,
    error: Option<&mut *mut c_char>,
) -> Option<Box<Symbolizer>> {
    if bytes.is_null() {
        return hand_over(Err("`bytes` is null".into()), error);
    }
    // SAFETY: the contract makes them readable.
    let bytes = unsafe { slice::from_raw_parts(bytes, size) };
    hand_over(Symbolizer::new(bytes, &Limits::default()).map_err(Into::into), error)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cutover_symbolizer_from_file(
    path: *const c_char,
    offset: u64,
    size: u64,
    error: Option<&mut *mut c_char>,
) -> Option<Box<Symbolizer>> {
    if path.is_null() {
        return hand_over(Err("`path` is null".into()), error);
    }
    // SAFETY: the contract makes it a string.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    hand_over(open(path, offset, size).map_err(|why| format!("{}: {why}", path.display()).into()), error)
}

#[unsafe(no_mangle)]
extern "C" fn cutover_symbolizer_destroy(symbolizer: Option<Box<Symbolizer>>) {
    drop(symbolizer);
}

#[unsafe(no_mangle)]
extern "C" fn cutover_symbolize(symbolizer: Option<&Symbolizer>, address: u64, query: c_int) -> *mut c_char {
    new_string(&match (symbolizer, query) {
        (Some(symbolizer), CODE) => symbolizer.code(address, LineZero::Keep).to_string(),
        (Some(symbolizer), CODE_SKIPPING_LINE_ZERO) => symbolizer.code(address, LineZero::Skip).to_string(),
        (Some(symbolizer), DATA) => symbolizer.data(address).to_string(),
        _ => return ptr::null_mut(),
    })
}

fn open(path: &Path, offset: u64, size: u64) -> Outcome {
    // Before it is opened, which for a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err("it is not a regular file".into());
    }
    // SAFETY: only another process could change the bytes, and like any linker we assume that none does meanwhile.
    let file = unsafe { Mmap::map(&File::open(path)?) }?;
    Ok(Symbolizer::of_slice(&file, offset, (size != 0).then_some(size), &Limits::default())?)
}

fn hand_over(outcome: Outcome, error: Option<&mut *mut c_char>) -> Option<Box<Symbolizer>> {
    if let Some(error) = error {
        *error = outcome.as_ref().err().map_or(ptr::null_mut(), |why| new_string(&Printable(why).to_string()));
    }
    outcome.ok().map(Box::new)
}

/// Null if memory ran out.
fn new_string(text: &str) -> *mut c_char {
    // SAFETY: there is no buffer.
    unsafe { copy_out(text, ptr::null_mut(), 0) }.map_or(ptr::null_mut(), |(string, _)| string)
}
