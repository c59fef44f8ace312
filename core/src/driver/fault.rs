//! The line that tells a user of a kernel's fault.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::compile::LazyKernel;
use crate::backend::Fault;
use crate::ptx::Location;
use crate::symbols::{Printable, demangle};

/// How many places a message offers, where one line number fits several.
const MAX_PLACES: usize = 3;

/// Says what happened and where. `kernels` are those of the context.
pub(super) fn describe<'k>(fault: &Fault, kernels: impl Iterator<Item = &'k LazyKernel>) -> String {
    let mut text = format!("kernel {}: {}", demangle(&fault.kernel), fault.kind);
    if let Some(line) = fault.line {
        // Two modules may have kernels of one name, and each unit of a link counts its lines from 1.
        let namesakes = kernels.filter(|kernel| kernel.entry().name == fault.kernel);
        let mut places: Vec<_> = namesakes.flat_map(|kernel| kernel.locate(line)).map(place).collect();
        places.sort();
        places.dedup();
        if !(1..=MAX_PLACES).contains(&places.len()) {
            places = [format!("line {line} of its PTX")].into();
        }
        text += &format!(", at {}", places.join(", or at "));
    }
    format!("{}", Printable(text))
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
