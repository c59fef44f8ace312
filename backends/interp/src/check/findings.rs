//! One launch's findings, with repeats folded.

use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use cutover_core::backend::{FaultKind, Launch};
use cutover_core::check::{Action, Finding, Kind, Memory, Notes, Site};
use hashbrown::HashMap;

use super::order::Thread;
use crate::program::Program;

/// What a thread did at a step.
#[derive(Clone, Copy)]
pub struct Deed {
    pub action: Action,
    pub thread: Thread,
    pub step: usize,
}

pub struct Findings {
    pub program: Arc<Program>,
    pub notes: Arc<Notes>,
    grid: [u32; 3],
    block: [u32; 3],
    all: Vec<Finding>,
    /// By kind and steps.
    places: HashMap<(Kind, [Option<usize>; 2]), usize>,
    /// How many of them have been reported once.
    reported: usize,
}

impl Findings {
    pub fn new(program: Arc<Program>, notes: Arc<Notes>, launch: &Launch) -> Self {
        let (all, places, reported) = Default::default();
        Self { program, notes, grid: launch.grid, block: launch.block, all, places, reported }
    }

    /// Counts a finding. Only the first at its steps is described.
    #[cold]
    pub fn add(&mut self, kind: Kind, deeds: &[Deed], memory: impl FnOnce(&Notes) -> Option<Memory>) {
        let mut steps = [0, 1].map(|index| deeds.get(index).map(|deed| deed.step));
        steps.sort_unstable();
        let place = *self.places.entry((kind, steps)).or_insert(self.all.len());
        if place == self.all.len() {
            let sites = deeds.iter().map(|&deed| self.site(deed)).collect();
            let kernel = Some(self.program.name.clone());
            self.all.push(Finding { kind, kernel, sites, memory: memory(&self.notes), cause: None, count: 0 });
        }
        self.all[place].count += 1;
    }

    /// Notes a fault, unless a finding explains it.
    pub fn add_fault(&mut self, fault: &FaultKind) {
        let explains = |finding: &Finding| matches!(finding.kind, Kind::Fault | Kind::Deadlock);
        if !self.all.iter().any(explains) {
            let (kernel, cause) = (Some(self.program.name.clone()), Some(fault.to_string()));
            self.all.push(Finding { kernel, cause, ..Finding::new(Kind::Fault) });
        }
    }

    fn site(&self, Deed { action, thread, step }: Deed) -> Site {
        Site {
            action,
            thread: Some([coordinates(thread.block, self.grid), coordinates(thread.index.into(), self.block)]),
            location: self.notes.locate(self.program.lines[step]),
        }
    }

    /// Gives the new findings, so that they survive a kernel that never ends. At its end, it also
    /// gives the repeats of the older ones.
    pub fn take(&mut self, has_ended: bool) -> impl Iterator<Item = Finding> {
        let first = if has_ended { 0 } else { self.reported };
        self.reported = self.all.len();
        let counted = self.all[first..].iter_mut().filter(|finding| finding.count > 0);
        counted.map(|finding| Finding { count: core::mem::take(&mut finding.count), ..finding.clone() })
    }
}

fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}
