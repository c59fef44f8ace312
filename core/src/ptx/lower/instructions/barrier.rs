//! `bar` and `barrier` (9.7.13.1 to 9.7.13.3).
//!
//! A barrier that is only ever used by the whole block is the IR's. The rest are [`Partial`].

use super::partial_barrier::{BLOCK_BARRIERS, CLUSTER_BARRIER, COUNTER, Partial};
use crate::ir::emit::Bits;
use crate::ir::{Access, Atomic, Op, Order, Scope, Space, Type, WARP_LANES};
use crate::ptx::ast::Operand;
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operation::Operation;

const ALL_BARRIERS: u32 = (1 << BLOCK_BARRIERS) - 1;

pub fn barrier<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    if operation.opcode == "bar" && operation.flag("warp") {
        operation.required_word(&["sync"])?;
        let [members] = operation.operands()?;
        let members = body.read(members, DataType::B32)?.value;
        body.emit.effect(Op::WarpBarrier { members });
        return Ok(());
    }
    if operation.opcode == "barrier" {
        if !operation.flag("aligned") {
            body.links.note_unaligned_barrier();
        }
        if operation.flag("cluster") {
            return cluster(body, operation);
        }
    }
    operation.flag("cta");
    match operation.required_word(&["sync", "arrive", "red"])? {
        "red" => return reduce(body, operation),
        "arrive" => {
            let [name, threads] = operation.operands()?;
            if let Some(barrier) = find(body, name, Some(threads))? {
                barrier.arrive(body);
            }
        }
        _ => {
            let (name, threads) = match operation.operands {
                [name, threads] => (name, Some(threads)),
                _ => operation.operands().map(|[name]| (name, None))?,
            };
            if let Some(barrier) = find(body, name, threads)? {
                barrier.arrive(body);
                barrier.wait(body);
            } else {
                body.emit.effect(Op::Barrier);
            }
        }
    }
    Ok(())
}

/// A block is a cluster of one, but its threads may go on between arriving and waiting.
fn cluster<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let [] = operation.operands()?;
    body.links.needs.partial_barriers |= 1 << CLUSTER_BARRIER;
    let barrier = Partial::new(body, body.emit.word(CLUSTER_BARRIER), None);
    if operation.required_word(&["arrive", "wait"])? == "arrive" {
        operation.word(&["release", "relaxed"]);
        barrier.arrive(body);
    } else {
        operation.flag("acquire");
        barrier.wait(body);
    }
    Ok(())
}

fn reduce<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let reduction = operation.required_word(&["popc", "and", "or"])?;
    let ty = operation.ty(if reduction == "popc" { &["u32"] } else { &["pred"] })?;
    let (destination, name, threads, predicate) = match operation.operands {
        [d, name, threads, predicate] => (d, name, Some(threads), predicate),
        _ => operation.operands().map(|[d, name, predicate]| (d, name, None, predicate))?,
    };
    let predicate = body.read(predicate, DataType::PRED)?;
    let vote = if reduction == "and" { !predicate } else { predicate };
    let votes = match find(body, name, threads)? {
        Some(barrier) => barrier.count(body, vote),
        None => count_in_block(body, vote),
    };
    let result = match reduction {
        "popc" => votes,
        "and" => votes.eq(0),
        _ => votes.ne(0),
    };
    body.write(destination, ty, result)
}

/// The barrier that an instruction names, unless the IR's will do.
fn find<'a>(body: &mut Body<'a>, name: &Operand<'a>, threads: Option<&Operand<'a>>) -> Result<Option<Partial<'a>>> {
    let number = body.read(name, DataType::B32)?;
    let candidates = match number.as_constant() {
        Some(number) if number < BLOCK_BARRIERS.into() => 1 << number,
        _ if matches!(name, Operand::Constant(_)) => return Err(invalid!("there are {BLOCK_BARRIERS} barriers")),
        _ => ALL_BARRIERS,
    };
    let count = threads.map(|threads| body.read(threads, DataType::B32)).transpose()?;
    if let (Some(Operand::Constant(_)), Some(count)) = (threads, count.and_then(Bits::as_constant))
        && !count.is_multiple_of(WARP_LANES as u64)
    {
        return Err(invalid!("the thread count must be a multiple of {WARP_LANES}"));
    }
    let needs = &mut body.links.needs;
    needs.unknown_barrier |= number.as_constant().is_none();
    if count.is_some() {
        needs.partial_barriers |= candidates;
    }
    // Threads can meet only at one kind of barrier, and a number that is not known could be any.
    let granted = body.links.granted;
    let may_meet = if granted.unknown_barrier { ALL_BARRIERS } else { candidates };
    let is_partial = count.is_some() || granted.partial_barriers & may_meet != 0;
    Ok(is_partial.then(|| Partial::new(body, number & u64::from(BLOCK_BARRIERS - 1), count)))
}

/// Waits for the block, and counts the threads with a true predicate. The count is how much a word
/// grew between two barriers, so no thread has to stay alive to clear it.
fn count_in_block<'a>(body: &mut Body<'a>, predicate: Bits<'a>) -> Bits<'a> {
    let emit = body.emit;
    body.links.needs.shared = true;
    let counter = Access::weak(Space::Shared, emit.word(COUNTER).value, 0);
    let before = emit.push(Op::Load(counter), Type::B32);
    emit.effect(Op::Barrier);
    let update = Access { order: Order::Relaxed, scope: Scope::Block, ..counter };
    emit.push(Op::Atomic(Atomic::Add, update, predicate.resize(Type::B32).value), Type::B32);
    emit.effect(Op::Barrier);
    emit.push(Op::Load(counter), Type::B32) - before
}
