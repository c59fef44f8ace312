//! Extended-precision arithmetic (9.7.2).

use super::integer::multiply_high;
use crate::ir::emit::Bits;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::Result;
use crate::ptx::lower::operation::Operation;

/// `add.cc`, `sub.cc`, `mad.cc`, `addc`, `subc`, `madc`.
pub fn arithmetic<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let ty = operation.ty(&["u32", "s32", "u64", "s64"])?;
    let (destination, [a, b]) = if operation.opcode.starts_with("mad") {
        let high = operation.required_word(&["lo", "hi"])? == "hi";
        let (destination, [a, b, c]) = body.sources(operation, [ty; 3])?;
        (destination, [if high { multiply_high(ty, a, b) } else { a * b }, c])
    } else {
        body.sources(operation, [ty; 2])?
    };
    let subtract = operation.opcode.starts_with("sub");
    // A step gives its result, and whether that carried or borrowed.
    let step = |a: Bits<'a>, b: Bits<'a>| {
        if subtract {
            return (a - b, a.ult(b));
        }
        let sum = a + b;
        (sum, sum.ult(a))
    };

    // After a subtraction the flag is set if there was no borrow. The manual does not say so, but
    // nvcc's 128-bit division follows `subc.cc` with `addc` and relies on it.
    let polarised = |bit: Bits<'a>| if subtract { !bit } else { bit };
    let flag = body.carry();
    let (mut result, mut carry) = step(a, b);
    if operation.opcode.ends_with('c') {
        let (total, carried_again) = step(result, polarised(body.get(flag)).resize(ty.storage));
        (result, carry) = (total, carry | carried_again);
    }
    if operation.flag("cc") {
        body.set(flag, polarised(carry));
    }
    body.write(destination, ty, result)
}
