//! `modules/`: each library, and the kernels that the program has asked for.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;

use crate::driver::handle::Handles;
use crate::driver::usage::Usage;
use crate::driver::{Driver, LibraryHandle};
use crate::ptx::Program;
use crate::symbols::demangle;
use crate::vfs::{Amount, Name, Node, Ulunits, Value};

pub fn all(driver: &Driver) -> Node<'_> {
    let list = || -> Vec<_> { driver.lock().libraries.handles().map(|each| (Handles::number(each.0), each)).collect() };
    Node::numbered(list, |library| module(driver, library))
}

fn module(driver: &Driver, library: LibraryHandle) -> Node<'_> {
    let program = move || driver.lock().libraries.program(library).ok().cloned();
    let list_kernels = move || {
        let mut kernels = driver.lock().libraries.usages(library);
        kernels.sort_unstable_by_key(|&(handle, ..)| Reverse(handle));
        let named = move |program: Arc<Program>| {
            kernels.into_iter().map(move |(_, index, usage)| {
                let name = &program.kernels()[index].name;
                let name = Name::untrusted(name, index, program.find_kernel(name) != Some(index));
                (name, kernel(driver, program.clone(), index, usage))
            })
        };
        program().map(named).into_iter().flatten()
    };
    Node::directory(move || {
        [
            ("source", Node::file(move || driver.lock().libraries.source(library).map(Value::from))),
            ("kernel_count", Node::file(move || driver.library_kernel_count(library).ok())),
            ("kernels", Node::directory(list_kernels)),
        ]
    })
}

fn kernel(driver: &Driver, program: Arc<Program>, index: usize, usage: Arc<Usage>) -> Node<'_> {
    Node::directory(move || {
        let uses_markers = driver.devices.iter().any(|device| !device.properties.times_kernels);
        if uses_markers {
            driver.lock().contexts.iter_mut().for_each(|context| context.resources.streams.collect_laps());
        }
        let entry = &program.kernels()[index];
        let (mangled, time) = (entry.name.clone(), usage.run_ns(&driver.devices, &*driver.host));
        let files = [
            ("name", Node::file(move || Some(demangle(&mangled).into_owned()))),
            ("parameter_bytes", Node::value(entry.parameter_bytes as u16)),
            ("max_threads", Node::value(Ulunits(entry.thread_limit().map_or(Amount::AUTO, u64::from)))),
            ("launches", Node::value(usage.launches())),
            ("compile_ns", Node::value(usage.compile_ns())),
            ("time_ns", Node::value(time.map_or("unmeasured".into(), Value::from))),
        ];
        files.into_iter().chain(uses_markers.then(|| ("timed_launches", Node::value(usage.laps()))))
    })
}
