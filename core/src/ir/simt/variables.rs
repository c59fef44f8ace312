//! Lets variables that are never needed at the same point share one. Each that is left takes a
//! register for the whole of the scheduler's loop.

use alloc::vec::Vec;

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::ir::resumable::{Exchange, Resumable};
use crate::ir::{Op, Point, Terminator, Variable, Variables};

/// The same code with fewer variables. The [`Exchange`] variables keep their numbers.
pub fn shared_out(mut code: Resumable) -> Resumable {
    let live = live_points(&code);
    let mut variables = Variables::default();
    let mut taken = SecondaryMap::<Variable, EntitySet<Point>>::new();
    let mut renamed = SecondaryMap::<Variable, Option<Variable>>::new();
    for (variable, &ty) in code.variables.iter() {
        let fits = |other: &Variable| {
            !is_exchange(*other)
                && variables[*other] == ty
                && live[variable].iter().all(|point| !taken[*other].contains(point))
        };
        let shared = variables.keys().find(fits).unwrap_or_else(|| variables.push(ty));
        taken[shared].extend(live[variable].iter());
        renamed[variable] = Some(shared);
    }

    for function in code.regions.values_mut().map(|region| &mut region.function) {
        for block in function.blocks.values_mut() {
            // Setting one that nobody reads could overwrite another.
            if let Terminator::Yield(next) = block.end {
                block.body.retain(|&value| match function.values[value].op {
                    Op::Set(variable, _) => is_exchange(variable) || live[variable].contains(next),
                    _ => true,
                });
            }
        }
        for value in function.values.values_mut() {
            if let Op::Get(variable) | Op::Set(variable, _) = &mut value.op {
                *variable = renamed[*variable].unwrap_or(*variable);
            }
        }
        function.variables = variables.clone();
    }
    Resumable { variables, ..code }
}

fn is_exchange(variable: Variable) -> bool {
    variable <= Exchange::Source.variable()
}

/// For each variable, the points where a suspended thread may still need it.
fn live_points(code: &Resumable) -> SecondaryMap<Variable, EntitySet<Point>> {
    let mut readers = Vec::new();
    let mut arrivals = SecondaryMap::<Point, Vec<(Point, EntitySet<Variable>)>>::new();
    for (point, region) in &code.regions {
        for block in region.function.blocks.values() {
            let mut set = EntitySet::new();
            for &value in &block.body {
                match *region.function.op(value) {
                    Op::Get(variable) => readers.push((variable, point)),
                    Op::Set(variable, _) => _ = set.insert(variable),
                    _ => {}
                }
            }
            if let Terminator::Yield(next) = block.end {
                arrivals[next].push((point, set));
            }
        }
    }

    let mut live = SecondaryMap::<Variable, EntitySet<Point>>::new();
    while let Some((variable, point)) = readers.pop() {
        if live[variable].insert(point) {
            let passed_on = arrivals[point].iter().filter(|(_, set)| !set.contains(variable));
            readers.extend(passed_on.map(|&(from, _)| (variable, from)));
        }
    }
    live
}
