//! From an instruction that faulted to its line of PTX.
//!
//! A table of lines takes time and memory, so code has none. After a fault the kernel is compiled again, with one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cutover_core::image::Limits;
use cutover_core::ir::Kernel;
use cutover_core::symbols::{LineZero, Symbolizer};
use cutover_llvm::{Code, Output};

use crate::abi::ENTRY;
use crate::codegen::{self, Form, Generated};
use crate::jit::Jit;

/// How an instruction's line is attached to it, and a copy that LLVM does not know and so leaves alone.
const LINE: &str = ", !dbg ";
const COPY: &str = ", !cutover.line ";

/// What some code was compiled from.
pub(crate) struct Origin {
    pub(crate) jit: Jit,
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) block: [u32; 3],
}

/// The key in the cache, which must hold all that the generator is given. That of the [`Jit`] is in its cache's own.
impl Hash for Origin {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { jit: _, kernel, block } = self;
        (kernel.to_string(), block).hash(hasher);
    }
}

impl Origin {
    /// The line of the instruction at an offset in the code.
    pub(crate) fn line_at(&self, code: &Code, offset: usize) -> Option<u32> {
        let Generated { modules, passes, .. } =
            codegen::generate(&self.kernel, self.block, &self.jit.target, Form::WithLines);
        let (number, start) = code.object_at(offset);
        // LLVM means to write the same code with a table and without, and in two steps as in one. It promises neither.
        let is_same = |objects: &Vec<Vec<u8>>| {
            let again = Code::load(objects, ENTRY);
            again.is_ok_and(|again| again.bytes().get(start..=offset) == code.bytes().get(start..=offset))
        };
        let in_one_step = || self.jit.emit(modules.clone(), passes, Output::Object).ok().filter(is_same);
        let objects = self.keeping_lines(&modules, passes).filter(is_same).or_else(in_one_step)?;
        let symbolizer = Symbolizer::new(objects.get(number)?, &Limits::default()).ok()?;
        let frames = symbolizer.code((offset - start) as u64, LineZero::Keep).frames;
        Some(frames.first()?.position.line).filter(|&line| line != 0)
    }

    /// Compiles in two steps, and between them gives back their lines to the loads that were moved out of loops.
    fn keeping_lines(&self, modules: &[String], passes: &'static str) -> Option<Vec<Vec<u8>>> {
        let copy = |instruction: &str| match instruction.split_once(LINE) {
            Some((_, line)) => format!("{instruction}{COPY}{line}\n"),
            None => format!("{instruction}\n"),
        };
        let copied = modules.iter().map(|text| text.lines().map(copy).collect()).collect();
        let optimised = self.jit.emit(copied, passes, Output::Optimised).ok()?;
        let restored = optimised.iter().map(|text| str::from_utf8(text).ok().map(restore_lines));
        self.jit.emit(restored.collect::<Option<_>>()?, "", Output::Object).ok()
    }
}

/// Gives each value that has lost its line the copy. One that LLVM made has none, and takes the last in its block.
fn restore_lines(text: &str) -> String {
    let (mut restored, mut last) = (String::new(), None);
    for instruction in text.lines() {
        let copy = instruction.split_once(COPY).and_then(|(_, rest)| rest.split(',').next());
        last = copy.or(last).filter(|_| instruction.starts_with("  %"));
        restored += instruction;
        if let Some(line) = last.filter(|_| !instruction.contains(LINE)) {
            restored.extend([LINE, line]);
        }
        restored.push('\n');
    }
    restored
}
