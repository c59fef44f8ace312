//! Addresses, loads, stores and fences. PTX's orderings and scopes each have a match in LLVM's model.

use cutover_core::ir::{Access, Order, Scope, Space};
use cutover_llvm::text::{Ty, Val};

use super::dispatch::Word;
use super::function::Body;

/// LLVM's numbers for the address spaces.
const GLOBAL: u32 = 1;
const LDS: u32 = 3;
pub(super) const CONSTANT: u32 = 4;
pub(super) const PRIVATE: u32 = 5;

const INVARIANT: &str = ", !invariant.load !{}";

/// How LLVM spells a scope and an ordering.
pub(super) fn synchronisation(order: Order, scope: Scope) -> String {
    let scope = match scope {
        Scope::Block => r#"syncscope("workgroup") "#,
        Scope::Device => r#"syncscope("agent") "#,
        Scope::System => "",
    };
    let ordering = match order {
        Order::Weak | Order::Volatile | Order::Relaxed => "monotonic",
        Order::Acquire => "acquire",
        Order::Release => "release",
        Order::AcquireRelease => "acq_rel",
        Order::Sequential => "seq_cst",
    };
    format!("{scope}{ordering}")
}

/// What stands after `load` or `store`, and after its address.
fn qualifiers(access: Access) -> (&'static str, String) {
    let kind = match (access.space, access.order) {
        (Space::Local | Space::Param, _) | (_, Order::Weak) => return ("", String::new()),
        (_, Order::Volatile) => " atomic volatile",
        _ => " atomic",
    };
    (kind, format!(" {}", synchronisation(access.order, access.scope)))
}

impl Body<'_> {
    pub fn pointer(&mut self, access: Access) -> Val {
        let (address, offset) = (self.value(access.address), access.offset.into());
        let base = match access.space {
            Space::Global => self.w.cast("inttoptr", address, Ty::pointer_into(GLOBAL)),
            Space::Shared => self.w.offset(Ty::pointer_into(LDS).constant(0), address),
            Space::Local => self.w.offset(self.local, address),
            Space::Param => self.w.offset(self.argument, address),
            Space::Generic => unreachable!("a kernel has no generic access"),
        };
        self.w.displace(base, offset)
    }

    pub fn load(&mut self, access: Access, ty: Ty) -> Val {
        let (pointer, (kind, ordering)) = (self.pointer(access), qualifiers(access));
        let metadata = if access.space == Space::Param { INVARIANT } else { "" };
        self.w.define(ty, format_args!("load{kind} {ty}, {pointer}{ordering}, align {}{metadata}", ty.bytes()))
    }

    pub fn store(&mut self, access: Access, stored: Val) {
        let (pointer, (kind, ordering)) = (self.pointer(access), qualifiers(access));
        self.w.line(format_args!("store{kind} {stored}, {pointer}{ordering}, align {}", stored.ty.bytes()));
    }

    /// Reads a fact of the dispatch.
    pub fn dispatch_word(&mut self, word: Word) -> Val {
        let pointer = self.w.displace(self.argument, word.offset(self.kernel.param_bytes()).into());
        self.w.load(Ty::I32, pointer, INVARIANT)
    }

    pub fn fence(&mut self, order: Order, scope: Scope) {
        self.w.line(format_args!("fence {}", synchronisation(order, scope)));
        self.after_acquire(order, scope);
    }

    /// LLVM reads through the scalar cache where it sees no earlier store that may alias. It overlooks fences and
    /// atomics there, though no acquire invalidates that cache. So this passes for a store to anything.
    pub fn after_acquire(&mut self, order: Order, scope: Scope) {
        if scope != Scope::Block && matches!(order, Order::Acquire | Order::AcquireRelease | Order::Sequential) {
            self.w.line(format_args!(r#"call void asm sideeffect "", "~{{memory}}"()"#));
        }
    }
}
