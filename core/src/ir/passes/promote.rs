//! SSA construction: turns variables into values and block parameters (Cytron et al., 1991).

use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::{Replacements, dead};
use crate::ir::cfg::Cfg;
use crate::ir::work::Meter;
use crate::ir::{Block, Function, Op, Value, Variable};

/// What a new parameter costs beside its arguments, since later passes all carry it.
const PARAM_UNITS: usize = 4;

/// Removes every variable, and every unreachable block.
pub(crate) fn promote<M: Meter>(function: &mut Function, meter: &mut M) -> Result<(), M::Spent> {
    promote_where(function, |_| true, meter)?;
    function.variables.clear();
    Ok(())
}

/// Removes the uses of the chosen variables, and every unreachable block.
pub(crate) fn promote_where<M: Meter>(
    function: &mut Function,
    chosen: impl Fn(Variable) -> bool,
    meter: &mut M,
) -> Result<(), M::Spent> {
    meter.pass_over(function)?;
    meter.steps(function.variables.len() as u64)?;
    *function = function.compacted();
    let cfg = Cfg::new(function);
    let merges = place_params(function, &cfg, &chosen, meter)?;

    let mut current = SecondaryMap::<Variable, Option<Value>>::new();
    // What each assignment hid, to bring back on leaving the blocks that it dominates.
    let mut hidden: Vec<(Block, Variable, Option<Value>)> = Vec::new();
    let mut replacements = Replacements::default();
    for block in cfg.dominator_preorder() {
        while let Some((_, variable, value)) = hidden.pop_if(|(from, ..)| !cfg.dominates(*from, block)) {
            current[variable] = value;
        }
        for &(variable, param) in &merges[block] {
            hidden.push((block, variable, current[variable].replace(param)));
        }
        let mut body = core::mem::take(&mut function.blocks[block].body);
        body.retain(|&value| {
            match *function.op(value) {
                Op::Get(variable) if chosen(variable) => {
                    replacements.insert(value, read(function, current[variable], variable));
                }
                Op::Set(variable, new) if chosen(variable) => {
                    hidden.push((block, variable, current[variable].replace(replacements.resolve(new))));
                }
                _ => return true,
            }
            false
        });
        function.blocks[block].body = body;
        for index in 0..function.blocks[block].end.edges().len() {
            for &(variable, _) in &merges[function.blocks[block].end.edges()[index].target] {
                let argument = read(function, current[variable], variable);
                function.blocks[block].end.edges_mut()[index].arguments.push(argument);
            }
        }
    }
    replacements.apply(function);
    dead::remove_unused(function);
    Ok(())
}

fn read(function: &mut Function, current: Option<Value>, variable: Variable) -> Value {
    current.unwrap_or_else(|| function.constant(function.variables[variable], 0))
}

/// For each block, the variables that meet there, each with its parameter.
type Merges = SecondaryMap<Block, Vec<(Variable, Value)>>;

/// Adds a parameter wherever two assignments meet, for the variables that outlive a block.
fn place_params<M: Meter>(
    function: &mut Function,
    cfg: &Cfg,
    chosen: impl Fn(Variable) -> bool,
    meter: &mut M,
) -> Result<Merges, M::Spent> {
    let mut writers = SecondaryMap::<Variable, Vec<Block>>::new();
    let mut readers = SecondaryMap::<Variable, Vec<Block>>::new();
    for &block in cfg.order() {
        for &value in &function.blocks[block].body {
            match *function.op(value) {
                Op::Set(variable, _) if writers[variable].last() != Some(&block) => writers[variable].push(block),
                Op::Get(variable) if writers[variable].last() != Some(&block) => readers[variable].push(block),
                _ => {}
            }
        }
    }

    let frontiers = dominance_frontiers(cfg, meter)?;
    let mut merges = Merges::new();
    for variable in function.variables.keys().filter(|&variable| chosen(variable)) {
        let mut pending = core::mem::take(&mut writers[variable]);
        // Most PTX registers are assigned once, above all their uses.
        let below_sole_writer =
            |&reader| matches!(pending[..], [writer] if writer != reader && cfg.dominates(writer, reader));
        if readers[variable].iter().all(below_sole_writer) {
            continue;
        }
        while let Some(block) = pending.pop() {
            meter.steps(frontiers[block].len() as u64)?;
            for &join in &frontiers[block] {
                if merges[join].last().is_none_or(|&(last, _)| last != variable) {
                    meter.units(PARAM_UNITS + cfg.predecessors(join).len())?;
                    let param = function.add_param(join, function.variables[variable]);
                    merges[join].push((variable, param));
                    pending.push(join);
                }
            }
        }
    }
    Ok(merges)
}

fn dominance_frontiers<M: Meter>(cfg: &Cfg, meter: &mut M) -> Result<SecondaryMap<Block, Vec<Block>>, M::Spent> {
    let mut frontiers = SecondaryMap::<Block, Vec<Block>>::new();
    for &join in cfg.order() {
        for &from in cfg.predecessors(join) {
            let ancestors = core::iter::successors(Some(from), |&block| cfg.immediate_dominator(block));
            for block in ancestors.take_while(|&block| Some(block) != cfg.immediate_dominator(join)) {
                if frontiers[block].last() == Some(&join) {
                    break;
                }
                meter.steps(1)?;
                frontiers[block].push(join);
            }
        }
    }
    Ok(frontiers)
}

/// Makes a block read some of its operands from variables, at its start.
pub fn read_from_variables(function: &mut Function, block: Block, variable_for: impl Fn(Value) -> Option<Variable>) {
    let mut reads = hashbrown::HashMap::new();
    let mut wanted = Vec::new();
    function.for_each_use(block, |value| wanted.extend(variable_for(value).map(|variable| (value, variable))));
    let mut body = Vec::new();
    for (value, variable) in wanted {
        reads.entry(value).or_insert_with(|| {
            body.push(function.add_value(Op::Get(variable), function.ty(value), 0));
            body[body.len() - 1]
        });
    }
    function.map_uses(block, |value| reads.get(&value).copied().unwrap_or(value));
    function.blocks[block].body.splice(0..0, body);
}
