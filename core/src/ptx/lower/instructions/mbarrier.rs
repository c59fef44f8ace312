//! `mbarrier` (9.7.13.15).
//!
//! The object is one word, and every operation is an addition to it, so none has to loop:
//!
//! | Bits | Contents |
//! |---|---|
//! | 0 to 19 | the pending arrivals |
//! | 20 to 39 | the expected arrivals |
//! | 40 | the parity of the phase |
//! | 41 to 63 | the pending transactions; at the top, since they can be negative |

use super::memory::SCOPES;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Atomic, Op, Order, Scope, Space, Type};
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operation::Operation;

const COUNT_MASK: u64 = (1 << EXPECTED) - 1;
const EXPECTED: u64 = 20;
const PHASE: u64 = 40;
const TRANSACTIONS: u64 = 41;

const ACTIONS: &[&str] =
    &["init", "inval", "expect_tx", "complete_tx", "test_wait", "try_wait", "pending_count", "arrive", "arrive_drop"];

/// An object in shared memory.
#[derive(Clone, Copy)]
pub struct Mbarrier<'a> {
    emit: &'a Emitter,
    access: Access,
}

impl<'a> Mbarrier<'a> {
    pub fn at(body: &mut Body<'a>, address: &Operand<'a>, space: Option<StateSpace>) -> Result<Self> {
        Ok(Self { emit: body.emit, access: Access { scope: Scope::Block, ..shared_access(body, address, space)? } })
    }

    pub fn arrive_once(self) {
        self.add(self.emit.constant(Type::B64, 1u64.wrapping_neg()));
    }

    pub fn complete_transactions(self, count: Bits<'a>) {
        self.add(-transactions(count));
    }

    /// Adds to the word, starts the next phase if nothing is pending any more, and gives the old word.
    fn add(self, change: Bits<'a>) -> Bits<'a> {
        let access = Access { order: Order::AcquireRelease, ..self.access };
        let add = |change: Bits<'a>| self.emit.push(Op::Atomic(Atomic::Add, access, change.value), Type::B64);
        let old = add(change);
        let new = old + change;
        self.emit.when((new & (COUNT_MASK | u64::MAX << TRANSACTIONS)).eq(0), || {
            let next_phase = (new ^ (1 << PHASE)) | ((new >> EXPECTED) & COUNT_MASK);
            add(next_phase - new);
        });
        old
    }
}

/// The place that an operand names, which can only be in shared memory.
pub fn shared_access<'a>(body: &mut Body<'a>, address: &Operand<'a>, space: Option<StateSpace>) -> Result<Access> {
    let access = body.access(address, space)?;
    match access.space {
        Space::Shared => Ok(access),
        Space::Generic => {
            let offset = body.emit.bits(access.address).resize(Type::B32);
            Ok(Access { space: Space::Shared, address: offset.value, ..access })
        }
        _ => Err(invalid!("the address must be in shared memory")),
    }
}

fn transactions(count: Bits<'_>) -> Bits<'_> {
    count.resize(Type::B64) << TRANSACTIONS
}

fn read_count<'a>(body: &mut Body<'a>, operand: &Operand<'a>) -> Result<Bits<'a>> {
    Ok(body.read(operand, DataType::B32)?.resize(Type::B64) & COUNT_MASK)
}

/// Takes an ordering and a scope, which are never stronger than what every operation does.
fn take_ordering(operation: &mut Operation<'_>, allowed: &[&str]) {
    operation.word(allowed);
    operation.choice(&SCOPES[..2]);
}

pub fn mbarrier<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let action = operation.required_word(ACTIONS)?;
    operation.ty(&["b64"])?;
    match action {
        "init" => {
            let [address, count] = operation.operands()?;
            let (object, count) = (Mbarrier::at(body, address, operation.space())?, read_count(body, count)?);
            body.emit.effect(Op::Store(object.access, (count | count << EXPECTED).value));
            Ok(())
        }
        "inval" => {
            let [address] = operation.operands()?;
            Mbarrier::at(body, address, operation.space()).map(drop)
        }
        "expect_tx" | "complete_tx" => {
            take_ordering(operation, &["relaxed"]);
            let [address, count] = operation.operands()?;
            let change = transactions(body.read(count, DataType::B32)?);
            Mbarrier::at(body, address, operation.space())?.add(if action == "expect_tx" { change } else { -change });
            Ok(())
        }
        "pending_count" => {
            body.compute(operation, DataType::B32, [DataType::B64], |[state]| state.resize(Type::B32) & COUNT_MASK)
        }
        "test_wait" | "try_wait" => test(body, operation, action == "try_wait"),
        _ => arrive(body, operation, action == "arrive_drop"),
    }
}

fn arrive<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, drops: bool) -> Result {
    take_ordering(operation, &["release", "relaxed"]);
    let one = body.emit.constant(Type::B64, 1);
    let (state, address, arrivals, expected) = match (operation.word(&["expect_tx", "noComplete"]), operation.operands)
    {
        (None, [state, address]) => (state, address, one, one.like(0)),
        (Some("expect_tx"), [state, address, count]) => {
            (state, address, one, transactions(body.read(count, DataType::B32)?))
        }
        (_, [state, address, count]) => (state, address, read_count(body, count)?, one.like(0)),
        _ => return Err(operation.wrong_count(3)),
    };
    let taken = if drops { arrivals | arrivals << EXPECTED } else { arrivals };
    let old = Mbarrier::at(body, address, operation.space())?.add(expected - taken);
    body.write(state, DataType::B64, old)
}

/// `try_wait` may give up at once, so it is a test too.
fn test<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, takes_time_limit: bool) -> Result {
    take_ordering(operation, &["acquire", "relaxed"]);
    if let (true, [others @ .., limit], 4) = (takes_time_limit, operation.operands, operation.operands.len()) {
        body.read(limit, DataType::B32)?;
        operation.operands = others;
    }
    let [destination, address, phase] = operation.operands()?;
    let phase = if operation.flag("parity") {
        body.read(phase, DataType::B32)?.resize(Type::B64) << PHASE
    } else {
        body.read(phase, DataType::B64)?
    };
    let object = Mbarrier::at(body, address, operation.space())?;
    let word = body.emit.push(Op::Load(Access { order: Order::Acquire, ..object.access }), Type::B64);
    body.write(destination, DataType::PRED, ((word ^ phase) & (1 << PHASE)).ne(0))
}
