//! One region's values and instructions. `flow` decides which blocks are written, and with what mask.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use cutover_core::ir::cfg::Cfg;
use cutover_core::ir::warp::{Plan, RegionShapes, Shape};
use cutover_core::ir::{Block, Function, Op, Order, Point, Space, Special, Value, Variable, liveness};
use cutover_llvm::text::{Cell, Ty, Val};

use super::clusters::Clusters;
use super::deferred::Deferred;
use super::frame::Emitter;
use super::hoisting::{self, Hoisted};
use super::lanes::Lanes;
use super::mask::Mask;
use super::pacing::Pacing;
use super::pairs::Pairs;
use super::products::LaidOut;
use super::state::State;
use super::wrapping::{WrapTest, Wraps};
use super::{guards, prefetch, shortcuts};

/// How a yield is recorded.
#[derive(Clone, Copy)]
pub enum Resume {
    /// In one cell for the block.
    Block(Cell),
    /// In one cell for the block, and in the gang's mask of live lanes.
    LiveLanes(Cell),
    /// In each lane's own word of the gang's state.
    EachLane,
    /// Nowhere: a procedure does not yield.
    Never,
}

/// The gang that runs.
#[derive(Clone, Copy)]
pub struct Gang {
    pub block: [Val; 3],
    /// Its number in the block.
    pub index: Val,
    pub local: Val,
    pub state: Val,
    pub resume: Resume,
    /// The lane, in a region that runs one at a time.
    pub lane: Option<Val>,
    /// Where that lane's stores are to be made only if this holds.
    pub stores_if: Option<Val>,
    /// To be set if it shows that the later gangs need not run.
    pub all_done: Option<Cell>,
}

/// What every copy of a region's code shares.
pub struct Region<'a> {
    pub plan: &'a Plan,
    pub function: &'a Function,
    pub shapes: &'a RegionShapes,
    pub cfg: Cfg,
    pub state: &'a State,
    pub deferred: Vec<&'a Deferred>,
    /// The parts of each value that outlives its block.
    pub cells: SecondaryMap<Value, Vec<Cell>>,
    /// Variables of the whole block, read before any gang can change them.
    block_variables: HashMap<Value, Lanes>,
    /// How often each value is an operand.
    pub uses: SecondaryMap<Value, u32>,
    /// How often of arithmetic on halves, which gives the same for every NaN.
    half_uses: SecondaryMap<Value, u32>,
    /// What reads each variable.
    gets: HashMap<Variable, Value>,
    hoisted: Hoisted,
    wrap_tests: SecondaryMap<Block, Option<WrapTest>>,
    pub clusters: Clusters,
    pub prefetch_distances: SecondaryMap<Value, i64>,
    /// See [`shortcuts::final_edges`].
    pub final_edges: SecondaryMap<Block, [bool; 2]>,
    /// How many more instructions may be written a second time, for a faster case.
    pub copy_budget: usize,
    /// How many of them at one place.
    pub longest_copy: usize,
}

impl<'a> Region<'a> {
    /// Copies bring most where the code is small, and cost compile time where it is not.
    const MAX_COPIED: usize = 4000;
    const MAX_COPY: usize = 400;
    /// For a processor with registers for masks.
    const MAX_COPY_WITH_MASKS: usize = 80;

    /// Prepares a region, at a place in the code that all its gangs come after.
    pub fn at(e: &mut Emitter<'_>, plan: &'a Plan, state: &'a State, point: Point) -> Self {
        Self::new(e, plan, state, &plan.code.regions[point].function, &plan.regions[point])
    }

    /// Prepares a region or a procedure.
    pub fn new(
        e: &mut Emitter<'_>,
        plan: &'a Plan,
        state: &'a State,
        function: &'a Function,
        shapes: &'a RegionShapes,
    ) -> Self {
        let mut region = Self {
            plan,
            function,
            shapes,
            cfg: Cfg::new(function),
            state,
            deferred: Vec::new(),
            cells: SecondaryMap::new(),
            block_variables: HashMap::new(),
            uses: SecondaryMap::new(),
            half_uses: SecondaryMap::new(),
            gets: HashMap::new(),
            hoisted: Hoisted::default(),
            wrap_tests: SecondaryMap::new(),
            prefetch_distances: prefetch::distances(function, shapes, plan.geometry),
            clusters: Clusters::new(function, shapes),
            final_edges: shortcuts::final_edges(function, shapes, state),
            longest_copy: if e.target.avx512 { Self::MAX_COPY_WITH_MASKS } else { Self::MAX_COPY },
            copy_budget: Self::MAX_COPIED.min(200 + 4 * function.values.len()),
        };
        for value in function.instructions() {
            match *function.op(value) {
                Op::Get(variable) => {
                    region.gets.insert(variable, value);
                    region
                        .block_variables
                        .extend(state.block_cell(e, variable).map(|cell| (value, Lanes::uniform(e.w.get(cell)))));
                }
                Op::Native(op, ref operands) if op.is_half() => {
                    operands.iter().for_each(|&half| region.half_uses[half] += 1)
                }
                _ => {}
            }
        }
        let homes = liveness::homes(function);
        for (block, data) in &function.blocks {
            let mut uses = data.params.clone();
            function.for_each_use(block, |value| {
                region.uses[value] += 1;
                uses.push(value);
            });
            let mut at_end = guards::inputs(function, shapes, block);
            data.end.for_each_operand(|value| at_end.push(value));
            region.wrap_tests[block] = WrapTest::of(function, shapes, block);
            let is_copied = region.wrap_tests[block].is_some();
            let uses = uses.into_iter().map(|value| (value, false));
            for (value, after_copies) in uses.chain(at_end.into_iter().map(|value| (value, is_copied))) {
                let distant = after_copies || homes[value] != Some(block) || *function.op(value) == Op::Param;
                if distant && region.cells[value].is_empty() && !region.is_read_on_demand(value) {
                    let parts = Lanes::part_types(plan.geometry.lanes, shapes.shape(value), function.ty(value).into());
                    region.cells[value] = parts.into_iter().map(|ty| e.w.cell(ty)).collect();
                }
            }
        }
        region
    }

    /// Makes the loads that are the same for all the gangs, as the first of them. It must be full, and they all must run.
    pub fn hoist(&mut self, e: &mut Emitter<'_>, first: Gang) {
        let hoisted = hoisting::common_loads(self.function, self.shapes);
        for &value in hoisted.instructions.iter().filter(|&&value| hoisted.is_load[value]) {
            self.cells[value] = vec![e.w.cell(Ty::from(self.function.ty(value)).times(e.geometry.lanes))];
        }
        let mask = Mask::full(e.geometry.lanes);
        Body::new(e, self, first, mask).write_all(hoisted.instructions.iter().copied());
        self.hoisted = hoisted;
    }

    /// Varying variables are read where they are used, so that they hold no registers until then.
    fn is_read_on_demand(&self, value: Value) -> bool {
        match self.function.op(value) {
            Op::Const(_) => true,
            Op::Get(_) => self.shapes.shape(value) == Shape::Varying || self.block_variables.contains_key(&value),
            _ => false,
        }
    }

    /// The line to blame for a fault in a value's code. LLVM makes a load part of the arithmetic that is its only
    /// use, and of two such loads the second.
    fn line(&self, value: Value) -> u32 {
        let (op, mut blamed) = (self.function.op(value), value);
        op.for_each_operand(|operand| {
            let may_fault = matches!(self.function.op(operand), Op::Load(access) if access.space != Space::Param);
            if may_fault && self.uses[operand] == 1 && op.access().is_none() {
                blamed = operand;
            }
        });
        self.function.values[blamed].line
    }

    /// Whether nothing can tell one NaN in a value's halves from another.
    pub fn takes_any_nan(&self, value: Value) -> bool {
        self.half_uses[value] == self.uses[value]
    }

    /// Whether running it for one gang does the work of all.
    pub fn is_same_for_all_gangs(&self) -> bool {
        self.function.values.iter().all(|(value, data)| match data.op {
            Op::Get(variable) | Op::Set(variable, _) => self.state.is_of_block(variable),
            _ => !data.op.has_effect() && self.shapes.shape(value) == Shape::Block,
        })
    }
}

/// Writes one copy of one block.
pub struct Body<'b, 'a, 'k> {
    pub e: &'b mut Emitter<'k>,
    pub region: &'b Region<'a>,
    pub gang: Gang,
    pub mask: Mask,
    pub at_hand: HashMap<Value, Lanes>,
    /// The loads that were made with an earlier one.
    pub loaded_ahead: HashMap<Value, Val>,
    pub laid_out: LaidOut,
    pub pairs: Pairs,
    pub wraps: Wraps<'b>,
}

impl<'b, 'a, 'k> Body<'b, 'a, 'k> {
    fn new(e: &'b mut Emitter<'k>, region: &'b Region<'a>, gang: Gang, mask: Mask) -> Self {
        let (at_hand, loaded_ahead, laid_out, pairs) = Default::default();
        Self { e, region, gang, mask, at_hand, loaded_ahead, laid_out, pairs, wraps: Wraps::Untested }
    }

    /// Writes a block's instructions, and fetches what its terminator needs.
    pub fn write(e: &'b mut Emitter<'k>, region: &'b Region<'a>, gang: Gang, mask: Mask, block: Block) -> Self {
        let (mut body, data) = (Self::new(e, region, gang, mask), &region.function.blocks[block]);
        let instructions = data.body.iter().copied().filter(|&value| !region.hoisted.is_load[value]);
        match region.wrap_tests[block].as_ref().filter(|_| mask.is_full()) {
            Some(test) => body.write_tested(test, instructions),
            None => body.write_all(instructions),
        }
        data.end.for_each_operand(|value| _ = body.value(value));
        body
    }

    pub fn write_all(&mut self, instructions: impl Iterator<Item = Value>) {
        let (region, gang, lanes) = (self.region, self.gang, self.e.geometry.lanes);
        let mut pacing = Pacing::default();
        for value in instructions.filter(|&value| !region.is_read_on_demand(value)) {
            self.e.at_line(region.line(value));
            pacing.note(self.e, region, value);
            if let Op::Set(variable, source) = *region.function.op(value) {
                // The old value may yet be needed.
                region.gets.get(&variable).inspect(|&&old| _ = self.value(old));
                let source = self.value(source);
                region.state.write(self.e, gang.state, variable, &source, self.mask);
            } else if let Some(result) = self.instruction(value) {
                let w = &mut self.e.w;
                let result = gang.lane.map(|lane| Lanes::uniform(result.lane(w, lane))).unwrap_or(result);
                let result = result.weakened(w, lanes, region.shapes.shape(value));
                region.cells[value].iter().zip(&result.parts).for_each(|(&cell, &part)| w.set(cell, part));
                self.at_hand.insert(value, result);
            }
        }
        self.e.at_line(0);
    }

    /// A value. Its first use must not be inside a branch that later uses are outside of.
    pub fn value(&mut self, value: Value) -> Lanes {
        let region = self.region;
        let lanes = self.at_hand.entry(value).or_insert_with(|| match *region.function.op(value) {
            Op::Const(bits) => Lanes::uniform(Ty::from(region.function.ty(value)).constant(bits)),
            Op::Get(variable) if region.is_read_on_demand(value) => region
                .block_variables
                .get(&value)
                .cloned()
                .unwrap_or_else(|| region.state.read(self.e, self.gang.state, variable)),
            _ => {
                let parts = region.cells[value].iter().map(|&cell| self.e.w.get(cell));
                Lanes { shape: region.shapes.shape(value), parts: parts.collect() }
            }
        });
        lanes.clone()
    }

    /// Whether [`Self::value`] can give a value that is no operand here.
    pub fn can_fetch(&self, value: Value) -> bool {
        self.at_hand.contains_key(&value) || self.region.function.as_constant(value).is_some()
    }

    /// A value in every lane.
    pub fn vector(&mut self, value: Value) -> Val {
        self.value(value).vector(&mut self.e.w, self.e.geometry.lanes)
    }

    fn instruction(&mut self, value: Value) -> Option<Lanes> {
        let op = self.region.function.op(value);
        let shape = self.region.shapes.shape(value);
        // Volatile and ordered accesses must stay where they are.
        let order = op.access().map_or(Order::Weak, |access| access.order);
        self.fence_for(order, Order::Release);
        let result = match *op {
            Op::Special(special) => Some(self.special(special)),
            Op::Get(variable) => Some(self.region.state.read(self.e, self.gang.state, variable)),
            Op::Load(access) => {
                let mut loaded = self.load(value, access);
                // LLVM gives a load the line of its first cast to floats, so that must not be a later instruction's.
                if shape == Shape::Varying && loaded.element().bits() >= 16 {
                    let floats = self.e.w.as_float(loaded.parts[0]);
                    loaded.parts[0] = self.e.w.as_int(floats);
                }
                // Fences alone do not hold a plain load: LLVM's code generator sinks it to the block that uses it.
                if self.region.uses[value] == 0 || order != Order::Weak {
                    self.e.keep(&loaded.parts);
                }
                Some(loaded)
            }
            Op::Store(access, stored) => {
                self.store(value, access, stored);
                None
            }
            Op::Atomic(..) | Op::CompareSwap { .. } => Some(self.atomic(value)),
            Op::Fence(order, scope) => {
                self.e.fence(order, scope);
                None
            }
            Op::Clock => {
                Some(Lanes::uniform(self.e.w.define(Ty::I64, format_args!("call i64 {}()", self.e.clock.bare()))))
            }
            Op::Call(callee, ref arguments) => {
                self.call(callee, arguments);
                None
            }
            Op::WarpBarrier { .. } => None,
            Op::ActiveLanes => Some(Lanes::uniform(self.mask.bits(&mut self.e.w))),
            Op::Ballot { members, predicate } => Some(self.ballot(members, predicate)),
            Op::Shuffle { value, lane, .. } => Some(self.fixed_shuffle(value, lane, shape).unwrap_or_else(|| {
                let [value, lane] = [value, lane].map(|operand| self.value(operand));
                self.shuffle(&value, &lane, shape)
            })),
            _ => Some(self.arithmetic(value)),
        };
        self.fence_for(self.order_after(value, order), Order::Acquire);
        result
    }

    fn special(&mut self, special: Special) -> Lanes {
        let axis = |first: Special| special as usize - first as usize;
        let lanes = self.e.geometry.lanes;
        Lanes::uniform(match special {
            Special::ThreadX => {
                let first = self.e.w.op_constant("mul nuw nsw", self.gang.index, lanes.into());
                return Lanes::line(first, lanes, 1);
            }
            Special::BlockX | Special::BlockY | Special::BlockZ => self.gang.block[axis(Special::BlockX)],
            Special::GridSizeX | Special::GridSizeY | Special::GridSizeZ => self.e.grid[axis(Special::GridSizeX)],
            Special::DynamicSharedBytes => self.e.dynamic_shared_bytes,
            _ => unreachable!("the plan has worked the others out from the thread's number"),
        })
    }
}
