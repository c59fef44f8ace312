//! The layouts of `mma.m8n8k4` on halves (9.7.14.5.1), which is four separate products.
//!
//! Each is held by eight lanes: a quad in the lower half of the warp, and the same in the upper.

use alloc::vec::Vec;

use super::element::Element;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Special, Type};
use crate::ptx::lower::instructions::warp::Members;
use crate::ptx::lower::numeric::Format;

/// The lane with a number from 0 to 7 among those that share a product with `lane`.
fn peer<'e>(lane: Bits<'e>, number: Bits<'e>) -> Bits<'e> {
    (lane & 12) | (number & 3) | ((number & 4) << 2)
}

/// The rows of a lane's sums, if they are singles.
fn rows_of_singles(lane: Bits<'_>) -> [Bits<'_>; 2] {
    [0, 2].map(|offset: u64| (lane & 1) | ((lane & 16) >> 2) | offset)
}

/// Fetches the rows of A and the columns of B that a lane needs for sums of a type. The result
/// gives the factors for the index of a sum and a place along those lines.
pub fn factors<'e>(
    emit: &'e Emitter,
    sum: Element,
    registers: [&[Bits<'e>]; 2],
    by_lines: [bool; 2],
) -> impl Fn(usize, usize) -> (Bits<'e>, Bits<'e>) {
    let (warp, lane) = (Members::running_together(emit), emit.special(Special::Lane));
    let lines = |matrix: usize, numbers: &[Bits<'e>]| -> Vec<[Bits<'e>; 4]> {
        let (elements, packed) = (Element::F16.unpack(registers[matrix]), Bits::pack(registers[matrix], Type::B64));
        let element = |line: Bits<'e>, k: usize| {
            if by_lines[matrix] {
                return warp.value_of(peer(lane, line), elements[k]);
            }
            let four_lines = warp.value_of(peer(lane, (line & 4) | k as u64), packed);
            Format::Half.unpack(four_lines >> ((line & 3) << 4).resize(Type::B64), 0, false)
        };
        numbers.iter().map(|&line| core::array::from_fn(|k| element(line, k))).collect()
    };

    let halves = sum == Element::F16;
    let (rows, columns) = if halves {
        (lines(0, &[(lane & 3) | ((lane & 16) >> 2)]), lines(1, &[0, 1, 2, 3, 4, 5, 6, 7].map(|n| emit.word(n))))
    } else {
        (lines(0, &rows_of_singles(lane)), lines(1, &[0, 1, 4, 5].map(|offset: u64| (lane & 2) | offset)))
    };
    move |index, k| {
        let (row, column) = if halves { (0, index) } else { (index / 2 % 2, index / 4 * 2 + index % 2) };
        (rows[row][k], columns[column][k])
    }
}

/// Moves sums from where halves lie, a row in each lane, to where singles do.
pub fn to_layout_of_singles<'e>(emit: &'e Emitter, sums: &[Bits<'e>]) -> Vec<Bits<'e>> {
    let (warp, lane) = (Members::running_together(emit), emit.special(Special::Lane));
    let holders = rows_of_singles(lane).map(|row| peer(lane, row));
    let sum = |index: usize| {
        let [left, right] = [index & !2, index | 2].map(|column| warp.value_of(holders[index / 2 % 2], sums[column]));
        (lane & 2).eq(0).select(left, right)
    };
    (0..sums.len()).map(sum).collect()
}
