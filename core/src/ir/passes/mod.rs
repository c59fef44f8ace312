//! The passes from a lowered [`Module`] to the [`Kernel`] that backends take.

mod branches;
pub(super) mod dead;
mod flushes;
mod fold;
mod inline;
mod pairs;
mod procedures;
pub(super) mod promote;
mod simplify;
mod slots;
mod spaces;
mod specialise;
mod subroutines;
#[cfg(test)]
mod tests;

use cranelift_entity::SecondaryMap;

use super::work::{Budget, Meter};
use super::{Function, Kernel, Module, Native, Terminator, Value, verify};
pub(super) use simplify::simplify;

/// Each round can resolve one more level of pointers that are kept in stack slots.
const MEMORY_ROUNDS: usize = 6;

/// What a kernel may take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Each thread's stack for the calls that are not inlined, as far as local memory has room.
    pub stack_bytes: u32,
    /// The most local memory for a thread, that stack included.
    pub max_local_bytes: u32,
    /// The most instructions in a kernel, after inlining.
    pub max_instructions: usize,
    /// The most work for each of lowering, these passes and the interpreter's, in about instructions passed over.
    pub max_work: u64,
    /// The most registers that one function of PTX may use.
    pub max_registers: usize,
    /// Whether a callee that waits for no other thread may stay a function, in place of many copies.
    pub procedures: bool,
    /// The richer operations that the backend has. Lowering PTX expands the others.
    pub native: &'static [Native],
    /// Whether the backend writes [`TileProduct`](super::tile_product::TileProduct)s itself. It must take procedures.
    pub tile_products: bool,
    /// Whether the kernel is for a checker. Its shared variables then lie apart, and its line numbers
    /// are those of its [`Notes`](crate::check::Notes).
    pub checked: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            stack_bytes: 16 << 10,
            max_local_bytes: 512 << 10,
            max_instructions: 4 << 20,
            max_work: u64::MAX,
            max_registers: usize::MAX,
            procedures: false,
            native: &[],
            tile_products: false,
            checked: false,
        }
    }
}

impl Options {
    /// A size of local memory, if it is within the limit.
    fn local_bytes(&self, bytes: u64) -> Result<u32, Error> {
        let allowed = u32::try_from(bytes).ok().filter(|&bytes| bytes <= self.max_local_bytes);
        allowed.ok_or(Error::TooMuchLocalMemory(self.max_local_bytes))
    }
}

/// Why a module did not become a kernel.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid IR: {0}")]
    Invalid(#[from] verify::Error),
    #[error("the kernel needs more than the limit of {0} bytes of local memory for each thread")]
    TooMuchLocalMemory(u32),
    #[error("the kernel has more than the limit of {0} instructions")]
    TooLarge(usize),
    #[error("the kernel takes more than the limit of {0} units of compile work")]
    TooMuchWork(u64),
}

/// Makes a kernel and its callees ready for a backend.
pub fn prepare(mut module: Module, options: &Options) -> Result<Kernel, Error> {
    verify::module(&module)?;
    let budget = &mut Budget::new(options.max_work);
    let (procedures, call_lines) = inline::inline_calls(&mut module, options, |function| {
        promote::promote(function, budget)?;
        simplify(function);
        lift_memory(function, budget)
    })?;
    procedures::place_frames(&mut module, &procedures, options)?;
    subroutines::flatten(&mut module, &procedures, options, budget)?;
    let root = module.root();
    let function = &mut module.functions[root];
    for block in function.blocks.values_mut().filter(|block| block.end == Terminator::Return) {
        block.end = Terminator::Exit;
    }
    promote::promote(function, budget)?;
    procedures::gather(&mut module);
    spaces::eliminate_generic(&mut module);
    for function in module.functions.values_mut() {
        budget.pass_over(function)?;
        flushes::drop_idle(function);
        simplify(function);
    }
    Ok(Kernel { procedures: verify::kernel(&module)?, module, call_lines, max_work: options.max_work })
}

/// Finds the spaces of generic accesses and turns stack slots into values. Each helps the other.
fn lift_memory(function: &mut Function, budget: &mut Budget) -> Result<(), Error> {
    for _ in 0..MEMORY_ROUNDS {
        if spaces::resolve_known(function) {
            simplify(function);
        }
        if !slots::slots_to_variables(function) {
            break;
        }
        promote::promote(function, budget)?;
        simplify(function);
    }
    Ok(())
}

/// Values that stand for others.
#[derive(Default)]
struct Replacements(SecondaryMap<Value, Option<Value>>);

impl Replacements {
    fn insert(&mut self, old: Value, new: Value) {
        self.0[old] = Some(new);
    }

    fn resolve(&self, mut value: Value) -> Value {
        while let Some(next) = self.0[value] {
            value = next;
        }
        value
    }

    fn apply(&self, function: &mut Function) {
        for block in function.blocks.keys() {
            function.map_uses(block, |value| self.resolve(value));
        }
    }
}
