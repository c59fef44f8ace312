//! Large regions as functions of their own, which can be compiled at once.

use std::collections::BTreeSet;

use cutover_core::ir::{Op, Point};
use cutover_llvm::text::{Cell, Module, Ty, Val, Writer};

use super::entry::{Entry, Tile};

/// A call costs little beside a region of so many values.
const MIN_SEPARATE_REGION: usize = 80;

impl Entry<'_> {
    pub fn is_separate(&self, point: Point) -> bool {
        self.plan.regions.len() > 1
            && self.plan.code.regions[point].function.values.len() >= MIN_SEPARATE_REGION
            && self.deferred.iter().all(|deferred| deferred.point != point)
    }

    /// [`Self::run_tile`] as a function. The cells that it shares with this one are copied in and out.
    pub fn call_tile(&mut self, point: Point, tile: Tile, lines: Option<&mut Module>) {
        let (name, function) = (format!("region.{}", point.as_u32()), &self.plan.code.regions[point].function);
        let mut callee = Entry { e: self.e.start_function(lines.map(|lines| lines.scope(&name, 0))), ..*self };
        let w = &mut callee.e.w;
        let (places, first_block) = (w.param(Ty::PTR), tile.first_block.map(|coordinate| w.param(coordinate.ty)));
        let (blocks, block_cells) = (w.param(tile.blocks.ty), tile.block_cells.map(|cell| w.cell(cell.ty())));
        let own = Tile { first_block, blocks, block_cells, next_point: w.cell(Ty::I32), ..tile };

        let mut shared = vec![(tile.next_point, own.next_point)];
        shared.extend(tile.block_cells.into_iter().zip(block_cells).filter(|_| self.plan.geometry.tile_blocks > 1));
        let variables = function.instructions().filter_map(|value| match *function.op(value) {
            Op::Get(variable) | Op::Set(variable, _) => Some(variable),
            _ => None,
        });
        for variable in variables.collect::<BTreeSet<_>>() {
            shared.extend(
                self.state.block_cell(&mut self.e, variable).zip(self.state.block_cell(&mut callee.e, variable)),
            );
        }
        let (outer, inner): (Vec<Cell>, Vec<Cell>) = shared.into_iter().unzip();
        read_cells(&mut callee.e.w, &inner, places);
        callee.run_tile(point, own);
        write_cells(&mut callee.e.w, &inner, places);
        self.e.end_function(callee.e, &name);

        let places = self.e.w.reserve(format_args!("[{} x i64]", outer.len()));
        write_cells(&mut self.e.w, &outer, places);
        self.e.at_line(0);
        self.e.call_function(&name, &[&[places], &tile.first_block[..], &[tile.blocks]].concat());
        read_cells(&mut self.e.w, &outer, places);
    }
}

/// Copies cells of scalars to an array of 64-bit places.
fn write_cells(w: &mut Writer, cells: &[Cell], places: Val) {
    for (offset, &cell) in (0..).step_by(size_of::<u64>()).zip(cells) {
        let (value, place) = (w.get(cell), w.displace(places, offset));
        w.store(value, place, "");
    }
}

fn read_cells(w: &mut Writer, cells: &[Cell], places: Val) {
    for (offset, &cell) in (0..).step_by(size_of::<u64>()).zip(cells) {
        let place = w.displace(places, offset);
        let value = w.load(cell.ty(), place, "");
        w.set(cell, value);
    }
}
