//! Folds instructions, shares equal ones and straightens control flow, until little changes.

use alloc::vec::Vec;

use hashbrown::HashMap;

use super::{Replacements, branches, dead};
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Function, Op, Type, Value};

/// Later rounds find almost nothing, and a limit keeps the work linear.
const ROUNDS: usize = 6;
/// Each of these takes parameters out of one more level of loops.
const PARAM_ROUNDS: usize = 16;
const SPARE_NARROWINGS: usize = 256;

/// Simplifies a function, and drops its unreachable blocks and unused values.
pub fn simplify(function: &mut Function) {
    *function = function.compacted();
    let narrowings = &mut (function.values.len() + SPARE_NARROWINGS);
    for _ in 0..ROUNDS {
        let size = |function: &Function| (function.blocks.len(), function.values.len());
        let before = size(function);
        remove_trivial_params(function);
        fold_instructions(function, narrowings);
        dead::remove_unused(function);
        branches::straighten(function);
        *function = function.compacted();
        if size(function) == before {
            break;
        }
    }
}

/// Replaces each block parameter that only ever receives one value.
fn remove_trivial_params(function: &mut Function) {
    let incoming = dead::incoming_values(function);
    let mut replacements = Replacements::default();
    for _ in 0..PARAM_ROUNDS {
        let mut changed = false;
        for &param in function.blocks.values().flat_map(|block| &block.params) {
            let mut sources = incoming[param].iter().map(|&value| replacements.resolve(value)).filter(|&v| v != param);
            if replacements.resolve(param) == param
                && let Some(first) = sources.next()
                && sources.all(|source| source == first)
            {
                replacements.insert(param, first);
                changed = true;
            }
        }
        if !changed {
            break;
        }
    }
    dead::retain_params(function, |param| replacements.resolve(param) == param);
    replacements.apply(function);
}

fn fold_instructions(function: &mut Function, narrowings: &mut usize) {
    let cfg = Cfg::new(function);
    let mut replacements = Replacements::default();
    let mut folder =
        Folder { block: function.entry(), function, cfg: &cfg, known: HashMap::new(), line: 0, depth: 0, narrowings };
    for block in cfg.dominator_preorder() {
        folder.block = block;
        let body: Vec<Value> = core::mem::take(&mut folder.function.blocks[block].body);
        for value in body {
            let mut data = folder.function.values[value].clone();
            data.op.map_operands(|operand| replacements.resolve(operand));
            folder.line = data.line;
            replacements.insert(value, folder.emit(data.op, data.ty));
        }
        folder.function.blocks[block].end.map_operands(|operand| replacements.resolve(operand));
    }
}

/// Appends instructions in their simplest form. The rules are in `fold`.
pub(super) struct Folder<'a> {
    pub function: &'a mut Function,
    /// How many more operations may be copied in a narrower type. Each truncation could copy a whole tree.
    pub narrowings: &'a mut usize,
    cfg: &'a Cfg,
    /// The latest place of each pure instruction. Blocks come in the dominator tree's preorder, so
    /// one that does not dominate the present block will dominate no later one.
    known: HashMap<(Op, Type), (Value, Block)>,
    block: Block,
    line: u32,
    depth: u32,
}

impl Folder<'_> {
    /// How deeply rules may build on each other.
    const MAX_DEPTH: u32 = 16;

    /// A value that equals the instruction's result.
    pub fn emit(&mut self, mut op: Op, ty: Type) -> Value {
        if self.depth < Self::MAX_DEPTH {
            self.depth += 1;
            let folded = self.fold(&mut op, ty);
            self.depth -= 1;
            if let Some(value) = folded {
                return value;
            }
        }
        if !op.is_pure() {
            return self.function.append(self.block, op, ty, self.line);
        }
        let key = (op, ty);
        if let Some(&(value, block)) = self.known.get(&key)
            && self.cfg.dominates(block, self.block)
        {
            return value;
        }
        let value = self.function.append(self.block, key.0.clone(), ty, self.line);
        self.known.insert(key, (value, self.block));
        value
    }
}
