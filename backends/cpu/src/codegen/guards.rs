//! Decides a branch on affine values, such as `i < n`, with scalar compares at each group's ends.

use cutover_core::ir::warp::{Pattern, RegionShapes, Spread};
use cutover_core::ir::{Binary, Block, Compare, Function, Op, Terminator, Value};
use cutover_llvm::text::{Ty, Val, Writer};

use super::region::{Body, Region};

/// How many levels of `and`, `or` and `not` are looked through.
const MAX_DEPTH: u32 = 5;

/// A condition, in terms that scalars can decide.
enum Guard {
    /// The same along each group.
    Flat(Value),
    Compare(Compare, Value, Value),
    Not(Box<Guard>),
    And(Box<Guard>, Box<Guard>),
}

impl Guard {
    fn of_branch(function: &Function, shapes: &RegionShapes, block: Block) -> Option<Self> {
        match function.blocks[block].end {
            Terminator::Branch(condition, _) if shapes.branch(block) == Spread::Lanes => {
                Self::of(function, shapes, condition, MAX_DEPTH)
            }
            _ => None,
        }
    }

    fn of(function: &Function, shapes: &RegionShapes, condition: Value, depth: u32) -> Option<Self> {
        if shapes.shape(condition).is_flat() {
            return Some(Self::Flat(condition));
        }
        let inner = |value| Self::of(function, shapes, value, depth.checked_sub(1)?).map(Box::new);
        let negated = |value| inner(value).map(Self::Not).map(Box::new);
        // A group must be too short to wrap all the way round.
        let short_line = |value: Value| {
            let range = shapes.shape(value).pattern().map(Pattern::range);
            range.is_some_and(|(least, greatest)| least.abs_diff(greatest) <= function.ty(value).mask() >> 2)
        };
        match *function.op(condition) {
            Op::Compare(kind, a, b) if !kind.is_float() && short_line(a) && short_line(b) => {
                (shapes.shape(a).is_flat() || shapes.shape(b).is_flat()).then_some(Self::Compare(kind, a, b))
            }
            Op::Binary(Binary::Xor, a, one) if function.as_constant(one) == Some(1) => inner(a).map(Self::Not),
            Op::Binary(Binary::And, a, b) => Some(Self::And(inner(a)?, inner(b)?)),
            Op::Binary(Binary::Or, a, b) => Some(Self::Not(Box::new(Self::And(negated(a)?, negated(b)?)))),
            _ => None,
        }
    }

    fn collect_inputs(&self, inputs: &mut Vec<Value>) {
        match self {
            Self::Flat(value) => inputs.push(*value),
            Self::Compare(_, a, b) => inputs.extend([a, b]),
            Self::Not(inner) => inner.collect_inputs(inputs),
            Self::And(a, b) => [a, b].into_iter().for_each(|side| side.collect_inputs(inputs)),
        }
    }
}

/// The values that deciding a block's branch reads.
pub fn inputs(function: &Function, shapes: &RegionShapes, block: Block) -> Vec<Value> {
    let mut inputs = Vec::new();
    Guard::of_branch(function, shapes, block).inspect(|guard| guard.collect_inputs(&mut inputs));
    inputs
}

/// Whether a group's values pass the end of the signed or unsigned range.
pub fn wraps(w: &mut Writer, base: Val, pattern: Pattern, signed: bool) -> Val {
    let (least, greatest) = pattern.range();
    let lowest = w.op_constant("add", base, least as u64);
    let (predicate, end) =
        if signed { ("icmp sgt", u64::MAX >> (65 - base.ty.bits())) } else { ("icmp ugt", u64::MAX) };
    w.test_constant(predicate, lowest, end - least.abs_diff(greatest))
}

/// Conditions that are each enough to know that all the lanes agree.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub all_true: Val,
    pub all_false: Val,
}

impl Body<'_, '_, '_> {
    /// For the divergent branch that ends a block, with all lanes active.
    pub fn verdict(&mut self, block: Block, condition: Value) -> Verdict {
        let Some(guard) = Guard::of_branch(self.region.function, self.region.shapes, block) else {
            let vector = self.vector(condition);
            let any = self.e.any(vector);
            return Verdict { all_true: self.e.all(vector), all_false: self.e.w.not(any) };
        };
        self.decide(&guard)
    }

    fn decide(&mut self, guard: &Guard) -> Verdict {
        match guard {
            Guard::Flat(value) => {
                let condition = self.value(*value);
                self.in_all_groups(condition.pattern().split, |w, lane| {
                    let holds = condition.at(w, lane);
                    Verdict { all_true: holds, all_false: w.not(holds) }
                })
            }
            Guard::Compare(kind, a, b) => self.decide_compare(*kind, *a, *b),
            Guard::Not(inner) => {
                let inner = self.decide(inner);
                Verdict { all_true: inner.all_false, all_false: inner.all_true }
            }
            Guard::And(a, b) => {
                let (a, b) = (self.decide(a), self.decide(b));
                let all_true = self.e.w.op("and", a.all_true, b.all_true);
                Verdict { all_true, all_false: self.e.w.op("or", a.all_false, b.all_false) }
            }
        }
    }

    /// Joins the verdicts of the groups of a split, each of which is known by its first lane.
    fn in_all_groups(&mut self, split: u32, decide: impl Fn(&mut Writer, u32) -> Verdict) -> Verdict {
        let w = &mut self.e.w;
        let mut whole = Verdict { all_true: Ty::I1.constant(1), all_false: Ty::I1.constant(1) };
        for lane in (Pattern { split, ..Pattern::default() }).first_lanes() {
            let part = decide(w, lane);
            whole.all_true = w.op("and", whole.all_true, part.all_true);
            whole.all_false = w.op("and", whole.all_false, part.all_false);
        }
        whole
    }

    fn decide_compare(&mut self, kind: Compare, a: Value, b: Value) -> Verdict {
        let Region { function, shapes, .. } = *self.region;
        let moving_left = shapes.shape(b).is_flat();
        let (moving, bound) = if moving_left { (a, b) } else { (b, a) };
        let never_wraps = shapes.never_wraps(moving, function.ty(moving));
        let (moving, bound) = (self.value(moving), self.value(bound));
        let (split, not_jumped) =
            (moving.pattern().split | bound.pattern().split, moving.has_not_jumped(&mut self.e.w));
        let pattern = moving.pattern().without(split);
        let (least, greatest) = pattern.range();
        self.in_all_groups(split, |w, lane| {
            let (first, bound) = (moving.at(w, lane), bound.at(w, lane));
            let [low, high] = [least, greatest].map(|offset| w.op_constant("add", first, offset as u64));
            if let Compare::Eq | Compare::Ne = kind {
                let distance = w.op("sub", bound, low);
                let missed = w.test_constant("icmp ugt", distance, least.abs_diff(greatest));
                let (missed, never) = (w.op("and", missed, not_jumped), Ty::I1.constant(0));
                let (all_true, all_false) = if kind == Compare::Ne { (missed, never) } else { (never, missed) };
                return Verdict { all_true, all_false };
            }
            let (hardest, easiest) = match moving_left {
                true => (w.compare(kind, high, bound), w.compare(kind, low, bound)),
                false => (w.compare(kind, bound, low), w.compare(kind, bound, high)),
            };
            let mut straight = not_jumped;
            if !never_wraps {
                let wraps = wraps(w, first, pattern, matches!(kind, Compare::SLt | Compare::SLe));
                let unbroken = w.not(wraps);
                straight = w.op("and", straight, unbroken);
            }
            let none = w.not(easiest);
            Verdict { all_true: w.op("and", hardest, straight), all_false: w.op("and", none, straight) }
        })
    }
}
