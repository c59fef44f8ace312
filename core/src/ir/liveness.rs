//! Where values are defined, and where they are still needed.

use alloc::vec::Vec;

use cranelift_entity::SecondaryMap;

use super::cfg::Cfg;
use super::work::Meter;
use super::{Block, Function, Value};

/// The block that defines each value; none for a constant.
pub fn homes(function: &Function) -> SecondaryMap<Value, Option<Block>> {
    let mut homes = SecondaryMap::with_capacity(function.values.len());
    for (block, data) in &function.blocks {
        for &value in data.params.iter().chain(&data.body) {
            homes[value] = Some(block);
        }
    }
    homes
}

/// For each `wanted` block, the values from other blocks that it or a later block uses.
pub(super) fn live_in<M: Meter>(
    function: &Function,
    cfg: &Cfg,
    wanted: impl Fn(Block) -> bool,
    meter: &mut M,
) -> Result<SecondaryMap<Block, Vec<Value>>, M::Spent> {
    let homes = homes(function);
    let mut distant_uses = Vec::new();
    for &block in cfg.order() {
        function.for_each_use(block, |value| {
            if homes[value].is_some_and(|home| home != block) {
                distant_uses.push((value, block));
            }
        });
    }
    distant_uses.sort_unstable();

    let mut live = SecondaryMap::<Block, Vec<Value>>::new();
    let mut visited_for = SecondaryMap::<Block, Option<Value>>::new();
    let mut pending = Vec::new();
    for (value, block) in distant_uses {
        pending.push(block);
        while let Some(block) = pending.pop() {
            if homes[value] != Some(block) && visited_for[block].replace(value) != Some(value) {
                meter.steps(cfg.predecessors(block).len() as u64)?;
                if wanted(block) {
                    live[block].push(value);
                }
                pending.extend(cfg.predecessors(block));
            }
        }
    }
    Ok(live)
}
