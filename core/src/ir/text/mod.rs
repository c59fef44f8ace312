//! The IR as text: `Display` writes it and [`parse`] reads it back.
//!
//! ```text
//! module params 8 shared 128 local 0 threads 256   // optional, and so is each part
//!
//! function "count" {
//!   variable total: b32
//!   slot buffer 16 align 8
//! entry:
//!   out: b64 = load.param [0] @12         // @12 is the PTX line
//!   thread: b32 = tid.x
//!   jump head(0)
//! head(i: b32):
//!   next: b32 = add i, 1
//!   old: b32 = atomic.add.global.relaxed.device [out+4], next
//!   store.shared [16], 7:b8
//!   call "helper" next, 1:b64             // or by position: call fn1 next, 1:b64
//!   again: b1 = ult next, thread
//!   branch again, head(next), done
//! done:
//!   exit
//! }
//! ```
//!
//! Any word can name a value, block, variable or slot; the printer numbers them. A constant is
//! written where it is used, with its type unless the instruction implies one. An access is weak
//! and at system scope unless it says otherwise.

mod lexer;
mod parser;
mod printer;
#[cfg(test)]
mod tests;

pub use parser::{Error, parse, parse_within};

use super::{Function, Op, Type};

/// The type of a bare constant that is operand `index` of `op`, whose result has type `result`.
/// `sibling` is the type of the first operand that is not a constant.
fn implied_type(function: &Function, op: &Op, result: Type, index: usize, sibling: Option<Type>) -> Option<Type> {
    match (op, index) {
        (_, 0) if op.access().is_some() => op.access().map(|access| access.space.address_type()),
        (Op::Select(..), 0) | (Op::Ballot { .. }, 1) => Some(Type::B1),
        (Op::Compare(..), _) => sibling,
        (Op::ToGeneric(space, _), _) => Some(space.address_type()),
        (Op::Set(variable, _), _) => function.variables.get(*variable).copied(),
        (Op::WarpBarrier { .. }, _) => Some(Type::B32),
        (Op::Convert(..) | Op::Store(..) | Op::Call(..), _) => None,
        _ => Some(result),
    }
}
