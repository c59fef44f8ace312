//! The embedding API and the remote backend, as an embedder uses them.

mod calls;
mod failures;
mod guests;
mod handler;
mod limits;
mod remote;

use std::fmt::Debug;
use std::sync::Arc;

use cutover_embed::{Driver, ErrorKind, Function, Limits, Result, Shape};
use cutover_embedding_tests::{KERNELS, Recorder};

fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

fn driver(change: impl FnOnce(&mut Limits)) -> Driver {
    Driver::isolated(Arc::new(Recorder::default()), limits(change)).unwrap()
}

fn compile(driver: &mut Driver, text: &str, name: &str) -> Result<Function> {
    driver.load(text.as_bytes()).and_then(|module| driver.function(module, name))
}

/// Runs one of [`KERNELS`] in one block.
fn run(driver: &mut Driver, name: &str, threads: u32, arguments: &[&[u8]]) -> Result<()> {
    let kernel = compile(driver, KERNELS, name)?;
    driver.launch(kernel, Shape::linear(1, threads), arguments)?;
    driver.wait()
}

fn upload(driver: &mut Driver, bytes: &[u8]) -> Result<u64> {
    let address = driver.allocate(bytes.len() as u64)?;
    driver.write(address, bytes).map(|()| address)
}

fn download(driver: &mut Driver, address: u64, count: usize) -> Vec<u8> {
    let mut bytes = vec![0xee; count];
    driver.read(address, &mut bytes).unwrap();
    bytes
}

#[track_caller]
fn assert_works(driver: &mut Driver) {
    let bytes = upload(driver, &[1, 2, 3]).unwrap();
    run(driver, "increment", 2, &[&bytes.to_le_bytes()]).unwrap();
    assert_eq!(download(driver, bytes, 3), [2, 3, 3]);
}

#[track_caller]
fn assert_fails(outcome: Result<impl Debug>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
