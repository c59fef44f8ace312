//! What a checker needs to know of a kernel beyond its IR.

use alloc::sync::Arc;

use hashbrown::HashMap;

use super::{Element, Variable};
use crate::ir::CallLines;
use crate::ptx::{Annotations, Location, Program};

/// The meaning of a checked kernel's line numbers, and the map of its shared memory.
pub struct Notes {
    program: Arc<Program>,
    annotations: Annotations,
    calls: CallLines,
    /// Locating parses a function, and a bug tends to come back with every launch.
    located: spin::Mutex<HashMap<u32, Option<Location>>>,
}

impl Notes {
    pub(crate) fn new(program: Arc<Program>, annotations: Annotations, calls: CallLines) -> Self {
        Self { program, annotations, calls, located: spin::Mutex::default() }
    }

    /// The static shared variables, in order.
    pub fn shared_variables(&self) -> &[Variable] {
        &self.annotations.shared_variables
    }

    /// How much shared memory, from its start, is the driver's.
    pub fn reserved_shared_bytes(&self) -> u32 {
        self.annotations.reserved_shared_bytes
    }

    /// The size of the kernel's own parameters, which the driver's follow.
    pub fn parameter_bytes(&self) -> u32 {
        self.annotations.parameter_bytes
    }

    /// Whether the barrier at a line must be reached by all the threads of a warp.
    pub fn is_aligned_barrier(&self, line: u32) -> bool {
        let mut places = self.calls.stack(line).filter_map(|line| self.annotations.place(line));
        places.next().is_some_and(|place| !place.is_unaligned_barrier)
    }

    /// Where the access at a line lies in its vector, if it is part of one.
    pub fn element(&self, line: u32) -> Option<Element> {
        self.annotations.place(self.calls.innermost(line))?.element
    }

    /// Where a line is in the program's PTX and source, with the calls that led there.
    pub fn locate(&self, line: u32) -> Option<Location> {
        if let Some(known) = self.located.lock().get(&line) {
            return known.clone();
        }
        let places = self.calls.stack(line).filter_map(|line| self.annotations.place(line));
        let location = places.map(|place| self.program.locate(place)).reduce(|mut inner, caller| {
            inner.frames.extend(caller.frames);
            inner
        });
        self.located.lock().insert(line, location.clone());
        location
    }
}
