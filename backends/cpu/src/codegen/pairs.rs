//! Code that takes a pair of halves apart, does the same to each and packs the results, as CUDA's headers do for most
//! functions of a `half2`. It runs on a vector of twice the lanes, and so needs no shuffle.

use std::collections::HashMap;

use cutover_core::ir::{Binary, Compare, Convert, Function, Op, Type, Value};
use cutover_llvm::text::{Ty, Val};

use super::natives::HALF_NAN;
use super::region::Body;

/// How many instructions below the packing are looked at, on any one way.
const MAX_DEPTH: u32 = 40;

/// What has come of each two values that were tried in a block.
pub type Pairs = HashMap<[Value; 2], Option<Val>>;

impl Body<'_, '_, '_> {
    /// A value that packs two halves, if the same steps make both. What makes each alone is then left unused.
    pub fn paired(&mut self, value: Value) -> Option<Val> {
        let function = self.region.function;
        let mut halves = packed_halves(function, value)?;
        if self.region.takes_any_nan(value) {
            halves = halves.map(|half| with_any_nan(function, half));
        }
        let both = self.pair(halves, MAX_DEPTH)?;
        Some(self.e.w.cast("bitcast", both, Ty::I32.times(self.e.geometry.lanes)))
    }

    /// A vector with the lanes of two values in turn.
    fn pair(&mut self, values: [Value; 2], depth: u32) -> Option<Val> {
        if let Some(&known) = self.pairs.get(&values) {
            return known;
        }
        let made = self.make_pair(values, depth.checked_sub(1)?);
        *self.pairs.entry(values).or_insert(made)
    }

    fn make_pair(&mut self, [low, high]: [Value; 2], depth: u32) -> Option<Val> {
        let (function, lanes) = (self.region.function, 2 * self.e.geometry.lanes);
        let ty = function.ty(low);
        if let Some(bits) = function.as_constant(low).filter(|_| low == high) {
            return Some(Ty::from(ty).times(lanes).constant(bits));
        }
        if let Some(whole) = split_word(function, [low, high]).filter(|&whole| self.can_fetch(whole)) {
            let whole = self.vector(whole);
            return Some(self.e.w.cast("bitcast", whole, Ty::from(ty).times(lanes)));
        }
        let (mut operands, mut like_low) = (Vec::new(), function.op(high).clone());
        function.op(low).for_each_operand(|operand| operands.push([operand; 2]));
        let mut places = operands.iter_mut();
        like_low.map_operands(|operand| {
            places.next().map_or(operand, |pair| {
                pair[1] = operand;
                pair[0]
            })
        });
        if like_low != *function.op(low) || function.ty(high) != ty || operands.is_empty() || !like_low.is_pure() {
            return None;
        }
        let operands: Option<Vec<Val>> = operands.into_iter().map(|pair| self.pair(pair, depth)).collect();
        self.e.w.arithmetic(&like_low, ty, &operands?)
    }
}

/// The low and the high half of a word that is put together from them.
fn packed_halves(function: &Function, word: Value) -> Option<[Value; 2]> {
    let Op::Binary(Binary::Or, low, raised) = *function.op(word) else { return None };
    let Op::Binary(Binary::Shl, high, amount) = *function.op(raised) else { return None };
    let half = |widened: Value| match *function.op(widened) {
        Op::Convert(Convert::ZeroExtend, half) if function.ty(half) == Type::B16 => Some(half),
        _ => None,
    };
    Some([half(low)?, half(high)?])
        .filter(|_| function.ty(word) == Type::B32 && function.as_constant(amount) == Some(16))
}

/// The word that two values are the low and the high half of.
fn split_word(function: &Function, halves: [Value; 2]) -> Option<Value> {
    let [&Op::Convert(Convert::Truncate, word), &Op::Convert(Convert::Truncate, lowered)] =
        halves.map(|half| function.op(half))
    else {
        return None;
    };
    let Op::Binary(Binary::UShr, source, amount) = *function.op(lowered) else { return None };
    let has_sizes = function.ty(word) == Type::B32 && halves.iter().all(|&half| function.ty(half) == Type::B16);
    (has_sizes && source == word && function.as_constant(amount) == Some(16)).then_some(word)
}

/// A narrowed single, without the choice of PTX's own NaN.
fn with_any_nan(function: &Function, half: Value) -> Value {
    let Op::Select(is_nan, nan, narrowed) = *function.op(half) else { return half };
    let Op::Convert(Convert::FloatNarrow, single) = *function.op(narrowed) else { return half };
    let tests_single = *function.op(is_nan) == Op::Compare(Compare::FUnordered, single, single);
    if tests_single && function.as_constant(nan) == Some(HALF_NAN) { narrowed } else { half }
}
