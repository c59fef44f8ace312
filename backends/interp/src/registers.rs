//! Values as a warp holds them: one row of lanes for each.

use alloc::boxed::Box;
use core::ops::{Index, IndexMut};

use cranelift_entity::EntityRef;
use cutover_core::ir::scheduler::set_bits;
use cutover_core::ir::{Value, WARP_LANES};

/// A value's bits in each lane, zero above its width.
pub type Row = [u64; WARP_LANES];

/// The rows of the running region, numbered by [`Program`](crate::program::Program).
pub struct Registers(pub Box<[Row]>);

impl Index<Value> for Registers {
    type Output = Row;

    #[inline]
    fn index(&self, register: Value) -> &Row {
        &self.0[register.index()]
    }
}

impl IndexMut<Value> for Registers {
    #[inline]
    fn index_mut(&mut self, register: Value) -> &mut Row {
        &mut self.0[register.index()]
    }
}

impl Registers {
    /// Sets `result` to `function` of the operands, in each of `lanes`.
    #[inline(always)]
    pub fn map<const N: usize>(
        &mut self,
        lanes: u32,
        result: Value,
        operands: [Value; N],
        function: impl Fn([u64; N]) -> u64,
    ) {
        let (before, rest) = self.0.split_at_mut(result.index());
        let (row, after) = rest.split_at_mut(1);
        let operands: [&Row; N] = core::array::from_fn(|operand| {
            let index = operands[operand].index();
            before.get(index).unwrap_or_else(|| &after[index - before.len() - 1])
        });
        fill(&mut row[0], lanes, |lane| function(core::array::from_fn(|operand| operands[operand][lane])));
    }

    /// The lanes in which a `b1` is true. Those that are not running may hold any bits.
    pub fn true_lanes(&self, register: Value) -> u32 {
        self[register].iter().rev().fold(0, |mask, &bit| mask << 1 | u32::from(bit != 0))
    }
}

/// Sets each of `lanes`. The others belong to threads that are elsewhere, and keep their values.
#[inline(always)]
pub fn fill(row: &mut Row, lanes: u32, value: impl Fn(usize) -> u64) {
    if lanes == u32::MAX {
        for (lane, bits) in row.iter_mut().enumerate() {
            *bits = value(lane);
        }
    } else {
        for lane in set_bits(lanes) {
            row[lane] = value(lane);
        }
    }
}
