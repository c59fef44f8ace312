//! Indices of 32 bits that wrap among the lanes of a gang before they are widened.
//!
//! That is rare, and a branch for it at each access would keep LLVM from ordering the accesses with their arithmetic.
//! So the unmasked code of a block that mostly moves data tests once, and has a copy for the rare case.

use std::collections::{BTreeSet, HashSet};

use cutover_core::ir::warp::{RegionShapes, Shape};
use cutover_core::ir::{Block, Convert, Function, Op, Value};
use cutover_llvm::text::{Odds, Ty, Val};

use super::frame::Emitter;
use super::guards;
use super::lanes::Lanes;
use super::region::Body;

/// A copy of more vector arithmetic than this for each access takes longer to compile than the branches that it spares.
const MAX_ARITHMETIC_PER_ACCESS: usize = 4;

/// What a block tests at its start.
#[derive(Clone)]
pub struct WrapTest {
    /// The instructions that the test needs, in order. They are all scalar.
    early: Vec<Value>,
    /// The values from elsewhere that may have jumped.
    inputs: Vec<Value>,
    widenings: BTreeSet<Value>,
}

/// Which copy of a block is being written.
#[derive(Clone, Copy)]
pub enum Wraps<'a> {
    Untested,
    /// The test found none.
    Absent(&'a WrapTest),
    Present,
}

impl WrapTest {
    pub fn of(function: &Function, shapes: &RegionShapes, block: Block) -> Option<Self> {
        let body = &function.blocks[block].body;
        let may_jump = |value: Value| shapes.shape(value).pattern().is_some_and(|pattern| pattern.jump != 0);
        let accesses = body.iter().filter(|&&value| function.op(value).access().is_some_and(|at| may_jump(at.address)));
        let is_arithmetic = |&&value: &&Value| function.op(value).is_pure() && shapes.shape(value) == Shape::Varying;
        let accesses = accesses.count();
        if accesses < 2 || body.iter().filter(is_arithmetic).count() > MAX_ARITHMETIC_PER_ACCESS * accesses {
            return None;
        }

        let (mut late, mut needed) = (HashSet::new(), HashSet::new());
        let (mut inputs, mut widenings) = (Vec::new(), BTreeSet::new());
        for &value in body {
            let op = function.op(value);
            let mut has_late_operand = false;
            op.for_each_operand(|operand| {
                has_late_operand |= late.contains(&operand);
                if may_jump(operand) && !late.contains(&operand) && needed.insert(operand) {
                    inputs.push(operand);
                }
            });
            if let Op::Convert(Convert::ZeroExtend | Convert::SignExtend, narrow) = *op
                && may_jump(value)
                && !has_late_operand
            {
                widenings.insert(value);
                needed.insert(narrow);
            }
            let is_scalar = matches!(op, Op::Get(_)) || op.is_pure() && !may_jump(value);
            late.extend((has_late_operand || !is_scalar || shapes.shape(value) == Shape::Varying).then_some(value));
        }
        for &value in body.iter().rev() {
            if needed.contains(&value) {
                function.op(value).for_each_operand(|operand| _ = needed.insert(operand));
            }
        }
        let early = body.iter().copied().filter(|value| needed.contains(value)).collect();
        (inputs.len() + widenings.len() > 0).then_some(Self { early, inputs, widenings })
    }
}

impl<'b> Body<'b, '_, '_> {
    /// Writes a block's instructions twice, after their test. What they give is then only in its cells.
    pub fn write_tested(&mut self, test: &'b WrapTest, instructions: impl Iterator<Item = Value>) {
        let early: HashSet<&Value> = test.early.iter().collect();
        let rest: Vec<Value> = instructions.filter(|value| !early.contains(value)).collect();
        self.write_all(test.early.iter().copied());
        let mut any = Ty::I1.constant(0);
        for &input in &test.inputs {
            let jumped = self.value(input).jumped().expect("its pattern has a jump");
            let has_jumped = self.e.w.test_constant("icmp ne", jumped, 0);
            any = self.e.w.op("or", any, has_jumped);
        }
        for &widening in &test.widenings {
            let (narrow, signed) = self.narrow_operand(widening);
            let wraps = self.e.any_wraps(&narrow, signed);
            any = self.e.w.op("or", any, wraps);
        }

        let (before, done) = (self.at_hand.clone(), self.e.w.label());
        let absent = self.e.w.start_if(any, Odds::Unlikely);
        self.wraps = Wraps::Present;
        self.write_all(rest.iter().copied());
        self.e.w.jump(done);

        self.e.w.start(absent);
        (self.laid_out, self.pairs) = Default::default();
        (self.at_hand, self.wraps) = (before.clone(), Wraps::Absent(test));
        for input in &test.inputs {
            let jumped = self.at_hand.get_mut(input).and_then(|lanes| lanes.parts.last_mut());
            jumped.into_iter().for_each(|jumped| *jumped = jumped.ty.constant(0));
        }
        self.write_all(rest.into_iter());
        self.e.w.fall_into(done);
        (self.at_hand, self.wraps) = (before, Wraps::Untested);
    }

    /// The lanes of a widening's operand that have wrapped since their group's base.
    pub fn wrapped_lanes(&mut self, widening: Value) -> Val {
        let none = Ty::int(self.e.geometry.lanes).constant(0);
        if matches!(self.wraps, Wraps::Absent(test) if test.widenings.contains(&widening)) {
            return none;
        }
        let (narrow, signed) = self.narrow_operand(widening);
        let find = |e: &mut Emitter<'_>| {
            let exchange = e.exchange();
            e.call_helper((narrow.shape, signed), &[&[exchange], &narrow.parts[..]].concat(), |e, parameters| {
                let wrapped = e.wrapped_lanes(&Lanes { shape: narrow.shape, parts: parameters[1..].to_vec() }, signed);
                e.w.store(wrapped, parameters[0], "");
            });
            vec![e.w.load(none.ty, exchange, "")]
        };
        if matches!(self.wraps, Wraps::Present) {
            return find(self.e)[0];
        }
        let any = self.e.any_wraps(&narrow, signed);
        self.e.either((any, Odds::Unlikely), find, |_| vec![none])[0]
    }

    /// A widening's operand in the groups of its result, and whether it is signed.
    fn narrow_operand(&mut self, widening: Value) -> (Lanes, bool) {
        let Op::Convert(kind, operand) = *self.region.function.op(widening) else { unreachable!("it widens") };
        let (narrow, split) =
            (self.value(operand), self.region.shapes.shape(widening).pattern().map(|wide| wide.split));
        let shape = Shape::Affine(narrow.pattern().without(split.unwrap_or(0)));
        (narrow.weakened(&mut self.e.w, self.e.geometry.lanes, shape), kind == Convert::SignExtend)
    }
}

impl Emitter<'_> {
    fn any_wraps(&mut self, narrow: &Lanes, signed: bool) -> Val {
        narrow.bases().iter().fold(Ty::I1.constant(0), |any, &base| {
            let wraps = guards::wraps(&mut self.w, base, narrow.pattern(), signed);
            self.w.op("or", any, wraps)
        })
    }

    fn wrapped_lanes(&mut self, narrow: &Lanes, signed: bool) -> Val {
        let (w, lanes) = (&mut self.w, self.geometry.lanes);
        let (bases, values) = (narrow.spread_bases(w, lanes), narrow.vector(w, lanes));
        let (low, high) = if narrow.pattern().range().0 == 0 { (bases, values) } else { (values, bases) };
        let wrapped = w.test(if signed { "icmp sgt" } else { "icmp ugt" }, low, high);
        w.mask_bits(wrapped)
    }
}
