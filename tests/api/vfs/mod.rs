//! The object tree, read from the test's own process.

mod objects;
mod service;
mod settings;

use std::process;

use cuda::vfs::{Client, Failure};
use cutover_core::vfs::Entry;
use cutover_core::vfs::wire::Request;
use cutover_tests::Test;

pub fn tests() -> Vec<Test> {
    [objects::tests(), service::tests(), settings::tests()].into_iter().flatten().collect()
}

fn connect() -> Client {
    Client::connect(process::id()).unwrap()
}

fn entries(path: &str, depth: u32) -> Result<Vec<Entry>, Failure> {
    connect().gather(Request::Read { path, depth })
}

#[track_caller]
fn read(path: &str) -> String {
    entries(path, 0).unwrap().remove(0).text
}

#[track_caller]
fn number(path: &str) -> u64 {
    read(path).parse().unwrap()
}

/// The paths of what is in a directory, the newest first.
#[track_caller]
fn list(path: &str) -> Vec<String> {
    entries(path, 1).unwrap().into_iter().skip(1).map(|entry| entry.path).collect()
}

/// The values of some files of a directory.
#[track_caller]
fn files<const N: usize>(directory: &str, names: [&str; N]) -> [String; N] {
    names.map(|name| read(&format!("{directory}/{name}")))
}

fn write(path: &str, text: &str) -> Result<(), String> {
    connect().gather(Request::Write { path, text }).map(drop).map_err(|failure| failure.to_string())
}

/// The directory of a kernel of the newest module.
fn kernel(name: &str) -> String {
    format!("{}/kernels/{name}", list("modules")[0])
}
