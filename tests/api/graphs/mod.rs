//! Graphs and stream capture.

mod capture;
mod devices;
mod fixtures;
mod launches;
mod memory;
mod parameters;
mod structure;
mod updates;

use cutover_tests::Test;

pub fn tests() -> Vec<Test> {
    let areas = [
        capture::tests(),
        devices::tests(),
        launches::tests(),
        memory::tests(),
        parameters::tests(),
        structure::tests(),
        updates::tests(),
    ];
    areas.into_iter().flatten().collect()
}
