//! The Driver API, through `libcuda.so.1`. Expected codes come from the Driver API reference.

mod callbacks;
mod contexts;
mod exports;
mod faults;
mod heap;
mod launches;
mod links;
mod memory;
mod modules;
mod process;
mod streams;
mod support;
mod textures;
mod trace;
mod transfers;
mod values;

use std::process::ExitCode;

fn main() -> ExitCode {
    let areas = [
        callbacks::tests(),
        contexts::tests(),
        exports::tests(),
        faults::tests(),
        heap::tests(),
        launches::tests(),
        links::tests(),
        memory::tests(),
        modules::tests(),
        process::tests(),
        streams::tests(),
        textures::tests(),
        trace::tests(),
        transfers::tests(),
        values::tests(),
    ];
    cutover_tests::run(areas.into_iter().flatten().collect())
}
