//! Atomics and fences. A block stays on one thread, so only global memory needs the processor's help.

use cutover_core::ir::{Atomic, Op, Order, Scope, Space, Value};
use cutover_llvm::text::{Odds, Ty, Val, Writer};

use super::addresses::Addresses;
use super::frame::{Emitter, Kind};
use super::lanes::Lanes;
use super::mask::Mask;
use super::region::Body;
use super::scattered::Each;

/// An update of shared memory is so short that a loop's own instructions would double its cost.
const UNROLLED_UPDATES: u32 = 8;

impl Body<'_, '_, '_> {
    /// Writes [`Op::Atomic`] or [`Op::CompareSwap`].
    pub fn atomic(&mut self, value: Value) -> Lanes {
        let element = Ty::from(self.region.function.ty(value));
        let (kind, access, operands) = match *self.region.function.op(value) {
            Op::Atomic(kind, access, operand) => (Some(kind), access, vec![self.value(operand)]),
            Op::CompareSwap { access, expected, new } => (None, access, vec![self.value(expected), self.value(new)]),
            _ => unreachable!("called for atomics only"),
        };
        let lanes = self.e.geometry.lanes;
        let unused = Lanes::varying(element.times(lanes).constant(0));
        if access.space == Space::Local {
            self.e.fault_if(Ty::I1.constant(1));
            return unused;
        }
        let addresses = self.addresses(access, 0, element.bytes());
        if let Some(deferred) = self.region.deferred.iter().find(|deferred| deferred.value == value) {
            let terms = operands[0].vector(&mut self.e.w, lanes);
            deferred.add(self.e, self.gang.index, &addresses, terms, self.mask);
            return unused;
        }
        self.e
            .update(kind, &addresses, &operands, self.region.uses[value] > 0, self.mask)
            .map_or(unused, Lanes::varying)
    }

    /// A GPU does not run ahead of a value that it waits for, and programs count on that with no fence, as the last
    /// block of a reduction does. So a strong read of global memory acquires. That takes no instruction on x86-64.
    pub fn order_after(&self, value: Value, order: Order) -> Order {
        let is_global = self.region.function.op(value).access().is_some_and(|access| access.space == Space::Global);
        if order != Order::Weak && is_global && self.region.uses[value] > 0 { Order::Acquire } else { order }
    }

    /// The fence that an access needs before it, if `side` is `Release`, or after it.
    pub fn fence_for(&mut self, order: Order, side: Order) {
        if order == side || order == Order::AcquireRelease {
            self.e.fence(side, Scope::System);
        } else if order != Order::Weak {
            self.e.fence(side, Scope::Block);
        }
    }
}

impl Emitter<'_> {
    /// Writes [`Op::Fence`].
    pub fn fence(&mut self, order: Order, scope: Scope) {
        let ordering = match order {
            _ if scope == Scope::Block => r#"syncscope("singlethread") seq_cst"#,
            Order::Acquire => "acquire",
            Order::Release => "release",
            Order::Sequential => "seq_cst",
            _ => "acq_rel",
        };
        self.w.line(format_args!("fence {ordering}"));
    }

    /// Updates memory for each lane, and gives the old values if they are wanted. `kind` is `None` for a compare-and-swap.
    pub fn update(
        &mut self,
        kind: Option<Atomic>,
        addresses: &Addresses,
        operands: &[Lanes],
        wants_old: bool,
        mask: Mask,
    ) -> Option<Val> {
        let (tag, element) = (self.tag(Kind::Space(addresses.space)), operands[0].element());
        let update = |w: &mut Writer, pointer: Val, operands: &[Val]| match addresses.space {
            Space::Shared => vec![update_plainly(w, kind, pointer, operands, &tag)],
            _ => vec![update_atomically(w, kind, pointer, operands)],
        };
        if kind == Some(Atomic::Add) && !wants_old && addresses.offsets.shape.is_uniform() {
            let w = &mut self.w;
            let terms = operands[0].vector(w, self.geometry.lanes);
            let terms = mask.blend(w, terms, |_| terms.ty.constant(0));
            let sum = w.call(element, &format!("llvm.vector.reduce.add.{}", terms.ty.suffix()), &[terms], "");
            let pointer = addresses.pointer(w, addresses.offsets.scalar());
            update(w, pointer, &[sum]);
            return None;
        }
        let unrolled = if addresses.space == Space::Shared { UNROLLED_UPDATES } else { 1 };
        self.for_each_lane(addresses, Each { operands, results: (wants_old.into(), element), unrolled }, mask, update)
            .pop()
    }
}

/// Returns the old value.
fn update_plainly(w: &mut Writer, kind: Option<Atomic>, pointer: Val, operands: &[Val], tag: &str) -> Val {
    let old = w.load(operands[0].ty, pointer, tag);
    let new = match kind {
        Some(kind) => w.updated(kind, old, operands[0]),
        None => {
            let matches = w.test("icmp eq", old, operands[0]);
            w.select(matches, operands[1], old)
        }
    };
    w.store(new, pointer, tag);
    old
}

fn update_atomically(w: &mut Writer, kind: Option<Atomic>, pointer: Val, operands: &[Val]) -> Val {
    let (operand, ty) = (operands[0], operands[0].ty);
    let native = match kind {
        None => return compare_and_swap(w, pointer, operand, operands[1]),
        Some(Atomic::Exchange) => "xchg",
        Some(kind @ (Atomic::Add | Atomic::And | Atomic::Or | Atomic::Xor)) => kind.word(),
        Some(kind) => {
            let first = w.define(ty, format_args!("load atomic {ty}, {pointer} monotonic, align {}", ty.bytes()));
            let (guess, retry, done) = (w.cell_with(first), w.label(), w.label());
            w.fall_into(retry);
            let old = w.get(guess);
            let new = w.updated(kind, old, operand);
            let found = compare_and_swap(w, pointer, old, new);
            w.set(guess, found);
            let swapped = w.test("icmp eq", found, old);
            w.branch(swapped, Odds::Likely, done, retry);
            w.start(done);
            return old;
        }
    };
    w.define(ty, format_args!("atomicrmw {native} {pointer}, {operand} monotonic"))
}

fn compare_and_swap(w: &mut Writer, pointer: Val, expected: Val, new: Val) -> Val {
    let ty = expected.ty;
    let pair = w.define(ty, format_args!("cmpxchg {pointer}, {expected}, {new} monotonic monotonic"));
    w.define(ty, format_args!("extractvalue {{{ty}, i1}} {}, 0", pair.bare()))
}
