//! Atomics. Each is the hardware's instruction where that gives the right result, and else a compare-and-swap loop.
//!
//! Two things are known only at run time. PCIe carries only additions, exchanges and compare-and-swaps of integers, and
//! most chips drop or weaken any other atomic on memory that is not their own. And some chips' additions of singles
//! flush subnormals while others' keep them, whatever the wave's mode.

use cutover_core::ir::{Access, Atomic, Order, Scope, Space};
use cutover_llvm::text::{Odds, Ty, Val};

use super::dispatch::Word;
use super::function::Body;
use super::memory::synchronisation;

/// The bits of 2^-101. Adding a single of this size or more gives no subnormal, and rounds one in memory away.
const LEAST_ADDEND_FREE_OF_SUBNORMALS: u64 = (127 - 101) << 23;

/// Without these promises, LLVM 22 writes a loop of its own.
const CHECKED: &str =
    ", !amdgpu.no.remote.memory !{}, !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}";

impl Body<'_> {
    /// Gives the old value.
    pub fn atomic(&mut self, kind: Atomic, access: Access, operand: Val) -> Val {
        let conditions = [self.memory_allows(kind, access), self.addend_allows(kind, access, operand)];
        let Some(allowed) = conditions.into_iter().flatten().reduce(|a, b| self.w.op("and", a, b)) else {
            return self.update_natively(kind, access, operand);
        };
        let (old, done) = (self.w.cell(operand.ty), self.w.label());
        let otherwise = self.w.start_if(allowed, Odds::Unknown);
        let found = self.update_natively(kind, access, operand);
        self.w.set(old, found);
        self.w.jump(done);

        self.w.start(otherwise);
        let (first, retry) = (self.load(Access { order: Order::Relaxed, ..access }, operand.ty), self.w.label());
        self.w.set(old, first);
        self.w.fall_into(retry);
        let expected = self.w.get(old);
        let new = self.w.updated(kind, expected, operand);
        let found = self.compare_and_swap(access, expected, new);
        self.w.set(old, found);
        let swapped = self.w.test("icmp eq", found, expected);
        self.w.branch(swapped, Odds::Likely, done, retry);

        self.w.start(done);
        self.w.get(old)
    }

    /// Whether the instruction works on all the memory that the kernel can reach. `None` if it always does.
    fn memory_allows(&mut self, kind: Atomic, access: Access) -> Option<Val> {
        let works_anywhere = access.space != Space::Global
            || matches!(kind, Atomic::Add | Atomic::Exchange)
            || (self.chip.has_device_atomics_on_remote_memory() && access.scope != Scope::System);
        (!works_anywhere).then(|| {
            let remote = self.dispatch_word(Word::ReachesRemoteMemory);
            self.w.test_constant("icmp eq", remote, 0)
        })
    }

    /// Whether it makes no difference what the instruction does with subnormals. `None` if it does the right thing.
    fn addend_allows(&mut self, kind: Atomic, access: Access, addend: Val) -> Option<Val> {
        let may_flush = kind == Atomic::FAdd && addend.ty == Ty::I32 && access.space == Space::Global;
        (may_flush || kind == Atomic::FAddFlush).then(|| {
            let magnitude = self.w.op_constant("and", addend, i32::MAX as u64);
            self.w.test_constant("icmp uge", magnitude, LEAST_ADDEND_FREE_OF_SUBNORMALS)
        })
    }

    fn update_natively(&mut self, kind: Atomic, access: Access, mut operand: Val) -> Val {
        let mut pointer = self.pointer(access);
        let opcode = match kind {
            Atomic::Add | Atomic::And | Atomic::Or | Atomic::Xor | Atomic::UMin | Atomic::UMax => kind.word(),
            Atomic::Exchange => "xchg",
            Atomic::SMin => "min",
            Atomic::SMax => "max",
            Atomic::Increment => "uinc_wrap",
            Atomic::Decrement => "udec_wrap",
            Atomic::FAdd | Atomic::FAddFlush => {
                // If LLVM saw that the lanes share an address, it would add their sum, which rounds differently.
                pointer = self.opaque(pointer);
                operand = self.w.as_float(operand);
                "fadd"
            }
        };
        let ordering = synchronisation(access.order, access.scope);
        // LLVM would turn an addition of 0 into an `or`, which PCIe does not carry.
        let is_fixed = kind == Atomic::Add && access.space == Space::Global && access.order != Order::Relaxed;
        let volatile = if is_fixed { "volatile " } else { "" };
        let text = format_args!("atomicrmw {volatile}{opcode} {pointer}, {operand} {ordering}{CHECKED}");
        let old = self.w.define(operand.ty, text);
        self.after_acquire(access.order, access.scope);
        self.w.as_int(old)
    }

    /// Gives the old value.
    pub fn compare_and_swap(&mut self, access: Access, expected: Val, new: Val) -> Val {
        let (pointer, ty) = (self.pointer(access), expected.ty);
        let success = synchronisation(access.order, access.scope);
        let failure =
            if matches!(access.order, Order::Acquire | Order::AcquireRelease) { "acquire" } else { "monotonic" };
        let pair = self.w.define(ty, format_args!("cmpxchg {pointer}, {expected}, {new} {success} {failure}"));
        self.after_acquire(access.order, access.scope);
        self.w.define(ty, format_args!("extractvalue {{{ty}, i1}} {}, 0", pair.bare()))
    }
}
