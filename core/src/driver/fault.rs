//! The line that tells a user of a kernel's fault.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::compile::LazyKernel;
use super::{Driver, State};
use crate::backend::Fault;
use crate::ptx::Location;
use crate::symbols::{Printable, demangle};
use crate::sync::Guard;

/// How many places a message offers, where one line number fits several.
const MAX_PLACES: usize = 3;
const MAX_NAMESAKES: usize = 8;

/// A fault that the user has yet to be told of.
#[must_use]
pub(super) struct Report {
    fault: Fault,
    /// Two modules may have kernels of one name.
    namesakes: Vec<Arc<LazyKernel>>,
}

impl Report {
    /// `kernels` are those of the context.
    pub fn new<'k>(fault: Fault, kernels: impl Iterator<Item = &'k Arc<LazyKernel>>) -> Self {
        // To find a line takes as long as to compile, so that must have been possible, and is done for few.
        let namesakes = kernels.filter(|kernel| kernel.usage.launches() > 0 && kernel.entry().name == fault.kernel);
        let mut namesakes: Vec<_> = namesakes.take(MAX_NAMESAKES + 1).cloned().collect();
        if namesakes.len() > MAX_NAMESAKES {
            namesakes.clear();
        }
        Self { namesakes, fault }
    }

    /// Says what happened and where.
    fn describe(&self) -> String {
        let mut text = format!("kernel {}: {}", demangle(&self.fault.kernel), self.fault.kind);
        if let Some(line) = self.fault.line {
            // Each unit of a link counts its lines from 1.
            let mut places: Vec<_> =
                self.namesakes.iter().flat_map(|kernel| kernel.locate(line, MAX_PLACES)).map(place).collect();
            places.sort();
            places.dedup();
            if !(1..=MAX_PLACES).contains(&places.len()) {
                places = [format!("line {line} of its PTX")].into();
            }
            text += &format!(", at {}", places.join(", or at "));
        }
        text
    }
}

impl Driver {
    /// Lets go of the lock before it logs faults, since to demangle a name and to search the PTX take time.
    pub(super) fn unlock_and_report(&self, state: Guard<'_, State>, reports: impl IntoIterator<Item = Report>) {
        drop(state);
        for report in reports {
            self.host.log(format_args!("{}", Printable(report.describe())));
        }
    }
}

fn place(Location { unit, ptx_line, ptx_text, frames }: Location) -> String {
    let frames = frames.iter().filter(|frame| frame.line != 0);
    let frames: Vec<_> = frames.map(|frame| format!("{}:{}", frame.file, frame.line)).collect();
    if !frames.is_empty() {
        return frames.join(", inlined at ");
    }
    let words: Vec<_> = ptx_text.split_whitespace().collect();
    format!("line {ptx_line} of {}: {}", unit.as_deref().unwrap_or("its PTX"), words.join(" "))
}
