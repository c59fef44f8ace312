//! What instructions do, after AMD's "RDNA3" and "CDNA3" instruction set architecture guides.
//!
//! [`decode`] turns the disassembler's text into a closure. One table serves both chips, under the names of each. To
//! add an instruction, add an arm to the `match` of its kind: `scalar`, `control`, `atomic`, or `integer`, `float` or
//! `cross_lane` in `vector`.

mod access;
mod atomic;
mod control;
mod number;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod vector;

pub(crate) use vector::host_is_supported;

use self::syntax::Text;
use crate::memory::Host;
use crate::wave::Wave;
use crate::{Chip, Fault};

/// What a wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Sleep,
    Barrier,
    End,
}

/// All that an instruction may touch outside its wave.
pub(crate) struct Context<'a> {
    pub host: Host<'a>,
    pub lds: Vec<u32>,
    workspace: vector::Workspace,
}

impl<'a> Context<'a> {
    pub fn new(host: Host<'a>) -> Self {
        Self { host, lds: Vec::new(), workspace: vector::Workspace::default() }
    }
}

pub(crate) type Execute = Box<dyn Fn(&mut Wave, &mut Context) -> Result<Flow, Fault> + Send + Sync>;

/// An instruction that only changes registers.
fn infallible(change: impl Fn(&mut Wave) + Send + Sync + 'static) -> Execute {
    Box::new(move |wave, _| {
        change(wave);
        Ok(Flow::Next)
    })
}

/// Fails unless it understands every word of `line`.
pub(crate) fn decode(chip: Chip, line: &str) -> Result<Execute, Fault> {
    if let Some((first, second)) = line.split_once(" :: ") {
        return vector::decode_dual(chip, [first, second]);
    }
    let text = &mut Text::new(line);
    let execute = match text.name.split_once('_').unwrap_or_default() {
        ("s", name) if name.starts_with("load_") => access::decode_scalar_load(text)?,
        ("s" | "buffer", _) => match control::decode(text)? {
            Some(execute) => execute,
            None => scalar::decode(text)?,
        },
        ("v" | "ds", _) if let Some(execute) = vector::cross_lane::decode(chip, text)? => execute,
        ("v", _) => vector::decode(chip, text)?,
        ("global" | "flat" | "scratch" | "ds", _) => access::decode(chip, text)?,
        _ => return Err(text.unknown()),
    };
    text.finish()?;
    Ok(execute)
}
