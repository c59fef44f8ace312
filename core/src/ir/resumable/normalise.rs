//! Puts loops and exits into the one form that the analyses and the vectoriser expect.

use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::passes::promote::{promote_where, read_from_variables};
use crate::ir::work::Meter;
use crate::ir::{Block, Edge, Function, Op, Terminator, Type, Value, Variable, liveness};

/// A function with no cycle of several entries, in the form of a region.
pub(crate) fn normalised<M: Meter>(mut function: Function, meter: &mut M) -> Result<Function, M::Spent> {
    merge_loop_edges(&mut function);
    close_loops(&mut function, meter)?;
    Ok(function.reordered(Loops::new(&Cfg::new(&function)).order()))
}

/// Gives each edge to a bare exit its own block, so that leaving threads are no join.
pub fn separate_exits(function: &mut Function) {
    for block in function.blocks.keys() {
        for index in 0..function.blocks[block].end.edges().len() {
            let target = &function.blocks[function.blocks[block].end.edges()[index].target];
            if target.body.is_empty() && target.end == Terminator::Exit {
                let exit = function.split_edge(block, index);
                function.blocks[exit].end = Terminator::Exit;
            }
        }
    }
}

/// Leaves each loop with one edge into it and one edge back to its header.
pub fn merge_loop_edges(function: &mut Function) {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg);
    for header in loops.headers() {
        let (back, entering): (Vec<Block>, Vec<Block>) =
            cfg.predecessors(header).iter().partition(|&&from| loops.contains(header, from));
        for sources in [back, entering].into_iter().filter(|sources| sources.len() > 1) {
            let merge = function.add_block();
            let params = function.blocks[header].params.clone();
            let arguments = params.into_iter().map(|param| function.add_param(merge, function.ty(param))).collect();
            function.blocks[merge].end = Terminator::Jump(Edge { target: header, arguments });
            for source in sources {
                let edges = function.blocks[source].end.edges_mut().iter_mut();
                edges.filter(|edge| edge.target == header).for_each(|edge| edge.target = merge);
            }
        }
    }
}

/// Gives each edge out of a loop its own block, and passes through its parameters every value that
/// is used after the loop. Lanes that leave at different times then keep different values.
fn close_loops<M: Meter>(function: &mut Function, meter: &mut M) -> Result<(), M::Spent> {
    let loops = Loops::new(&Cfg::new(function));
    for &block in loops.order() {
        let Some(header) = loops.around(block).next() else { continue };
        for index in 0..function.blocks[block].end.edges().len() {
            if !loops.contains(header, function.blocks[block].end.edges()[index].target) {
                function.split_edge(block, index);
            }
        }
    }
    let deepest = loops.headers().map(|header| loops.depth(header)).max().unwrap_or(0);
    (1..=deepest).rev().try_for_each(|depth| close_loops_at(function, depth, meter))
}

fn close_loops_at<M: Meter>(function: &mut Function, depth: usize, meter: &mut M) -> Result<(), M::Spent> {
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg);
    let homes = liveness::homes(function);
    let mut loop_of = SecondaryMap::<Block, Option<Block>>::new();
    let headers: Vec<Block> = loops.headers().filter(|&header| loops.depth(header) == depth).collect();
    for &header in &headers {
        loops.body(header).iter().for_each(|&block| loop_of[block] = Some(header));
    }
    let left_loop = |value: Value, user: Block| loop_of[homes[value]?].filter(|&header| loop_of[user] != Some(header));

    let (first_new, own_variables) = (function.variables.next_key(), function.variables.clone());
    let mut variables = SecondaryMap::<Value, Option<Variable>>::new();
    let mut results = SecondaryMap::<Block, Vec<(Value, Variable)>>::new();
    for &block in loops.order() {
        let mut used = Vec::new();
        function.for_each_use(block, |value| used.extend(left_loop(value, block).map(|header| (value, header))));
        for (value, header) in used {
            if variables[value].is_none() {
                let ty = function.ty(value);
                let variable = function.variables.push(ty);
                variables[value] = Some(variable);
                results[header].push((value, variable));
            }
        }
        read_from_variables(function, block, |value| left_loop(value, block).and(variables[value]));
    }
    for header in headers {
        for (source, index) in loops.exits(function, header) {
            let exit = function.blocks[source].end.edges()[index].target;
            meter.units(3 * results[header].len())?;
            let mut sets = Vec::new();
            for &(value, variable) in &results[header] {
                if homes[value].is_some_and(|home| cfg.dominates(home, source)) {
                    function.blocks[source].end.edges_mut()[index].arguments.push(value);
                    let param = function.add_param(exit, function.ty(value));
                    sets.push(function.add_value(Op::Set(variable, param), Type::Void, 0));
                }
            }
            function.blocks[exit].body.splice(0..0, sets);
        }
    }
    promote_where(function, |variable| variable >= first_new, meter)?;
    function.variables = own_variables;
    Ok(())
}
