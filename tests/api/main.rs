//! The Driver API, through `libcuda.so.1`. Expected codes come from the Driver API reference.

mod callbacks;
mod contexts;
mod devices;
mod exports;
mod faults;
mod grid_groups;
mod heap;
mod launches;
mod links;
mod memory;
mod modules;
mod peers;
mod process;
mod stream_attributes;
mod streams;
mod stress;
mod support;
mod textures;
mod threads;
mod trace;
mod transfers;
mod values;

use std::process::ExitCode;

fn main() -> ExitCode {
    let areas = [
        callbacks::tests(),
        contexts::tests(),
        devices::tests(),
        exports::tests(),
        faults::tests(),
        grid_groups::tests(),
        heap::tests(),
        launches::tests(),
        links::tests(),
        memory::tests(),
        modules::tests(),
        peers::tests(),
        process::tests(),
        stream_attributes::tests(),
        streams::tests(),
        stress::tests(),
        textures::tests(),
        trace::tests(),
        threads::tests(),
        transfers::tests(),
        values::tests(),
    ];
    cutover_tests::run(areas.into_iter().flatten().collect())
}
