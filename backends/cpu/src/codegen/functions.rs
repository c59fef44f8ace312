//! A kernel's functions other than its entry: procedures, large regions and helpers.
//!
//! Each takes the frame first and returns a [`Status`](crate::abi::Status), which is 0 if all went well. Their names have
//! a dot, so that none can be that of an object's entry, which is its kernel's.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::mem::{self, offset_of};

use cutover_core::ir::{Callee, Order, Scope};
use cutover_llvm::text::{Odds, Ty, Val};

use super::frame::Emitter;
use crate::abi::Frame;

/// What the kernel's code so far calls. The function that is being written holds it.
#[derive(Default)]
pub struct Callees {
    /// Each with whether it is called where some lanes may not be active.
    pub procedures: BTreeMap<Callee, bool>,
    /// The number of each helper, by all that its code depends on.
    helpers: HashMap<String, usize>,
}

impl<'k> Emitter<'k> {
    /// Starts another function. This one must call nothing until that has [ended](Self::end_function).
    pub fn start_function(&mut self, scope: Option<u32>) -> Emitter<'k> {
        let mut callee = Emitter::new(self.kernel, self.geometry, self.target, scope);
        callee.callees = mem::take(&mut self.callees);
        callee
    }

    pub fn end_function(&mut self, mut callee: Emitter<'_>, name: &str) {
        callee.w.leave(Ty::I32.constant(0));
        let attributes = callee.attributes();
        self.callees = callee.callees;
        self.w.add_helper(callee.w, Ty::I32, name, &attributes);
    }

    /// Calls a function, and stops if it did.
    pub fn call_function(&mut self, name: &str, arguments: &[Val]) {
        let status = self.w.call_helper(Ty::I32, name, &[&[self.frame], arguments].concat());
        let stopped = self.w.test_constant("icmp ne", status, 0);
        let fine = self.w.start_if(stopped, Odds::Unlikely);
        self.w.leave(status);
        self.w.start(fine);
    }

    /// Calls a *helper*: code that never stops, and that many places share because LLVM's time goes by the instructions
    /// that it is given. The first call with a `key` and those types of arguments has `write` write it.
    pub fn call_helper(&mut self, key: impl Debug, arguments: &[Val], write: impl FnOnce(&mut Emitter<'_>, &[Val])) {
        let types: Vec<Ty> = arguments.iter().map(|argument| argument.ty).collect();
        let known = self.callees.helpers.len();
        let number = *self.callees.helpers.entry(format!("{key:?} {types:?}")).or_insert(known);
        let name = format!("helper.{number}");
        if number == known {
            let mut e = self.start_function(None);
            (e.is_helper, e.window_budget) = (true, self.window_budget);
            let parameters: Vec<Val> = types.into_iter().map(|ty| e.w.param(ty)).collect();
            write(&mut e, &parameters);
            self.window_budget = e.window_budget;
            self.end_function(e, &name);
        }
        self.w.call_helper(Ty::I32, &name, &[&[self.frame], arguments].concat());
    }

    /// In a helper: has a fault in what `write` writes blamed on a line of its caller's.
    pub fn blaming(&mut self, line: Val, write: impl FnOnce(&mut Self)) {
        let note = |e: &mut Self, line: Val| {
            let place = e.w.displace(e.frame, offset_of!(Frame, helper_line) as i64);
            e.fence(Order::Sequential, Scope::Block);
            e.w.store(line, place, "");
            e.fence(Order::Sequential, Scope::Block);
        };
        note(self, line);
        write(self);
        note(self, Ty::I32.constant(0));
    }
}
