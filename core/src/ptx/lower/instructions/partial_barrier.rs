//! Barriers that take a thread count, or that a thread can pass without waiting.
//!
//! Warps arrive as wholes. Each barrier is a word of reserved shared memory: the mask of the warps that have arrived,
//! and above it their votes. The arrival that completes it clears it, and a warp waits until its own bit is clear.

use super::atomic::swap_until_unchanged;
use super::warp::lowest_lane;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Atomic, Op, Order, Scope, Space, Special, Type, Unary, WARP_LANES};
use crate::ptx::lower::body::Body;
use crate::ptx::lower::reserved::{BARRIER_STATE, SHARED_BYTES};

pub const BLOCK_BARRIERS: u32 = 16;
/// The number that `barrier.cluster` uses.
pub const CLUSTER_BARRIER: u32 = BLOCK_BARRIERS;

const WARP: u64 = WARP_LANES as u64;
const WORD_PER_WARP: u32 = 4 * crate::ir::scheduler::MAX_WARPS as u32;
/// For each warp, the result of its reduction plus one; zero until that is known.
const RESULTS: u32 = BARRIER_STATE + 8 * (CLUSTER_BARRIER + 1);
/// For each warp, how many of its threads have exited.
const EXITED_THREADS: u32 = RESULTS + WORD_PER_WARP;
/// The mask of the warps whose threads have all exited.
const EXITED_WARPS: u32 = EXITED_THREADS + WORD_PER_WARP;
/// Where reductions over the whole block count.
pub const COUNTER: u32 = EXITED_WARPS + 4;
const _: () = assert!(COUNTER + 4 <= SHARED_BYTES);

/// One use of a barrier.
#[derive(Clone, Copy)]
pub struct Partial<'a> {
    emit: &'a Emitter,
    number: Bits<'a>,
    /// Zero for every thread that has not exited.
    threads: Bits<'a>,
    reduces: bool,
}

impl<'a> Partial<'a> {
    pub fn new(body: &mut Body<'a>, number: Bits<'a>, threads: Option<Bits<'a>>) -> Self {
        body.links.needs.cleared_shared = true;
        Self { emit: body.emit, number, threads: threads.unwrap_or(number.like(0)), reduces: false }
    }

    pub fn arrive(self, body: &mut Body<'a>) {
        self.arrive_with(body, self.emit.word(0));
    }

    pub fn wait(self, body: &mut Body<'a>) {
        let emit = self.emit;
        emit.repeat(|| {
            // The last thread that it waits for may exit instead of arriving.
            self.update(body, emit.word(0), emit.word(0));
            let state = emit.push(Op::Load(self.state(Order::Acquire)), Type::B64);
            (state.resize(Type::B32) & own_warp_bit(emit)).ne(0)
        });
    }

    /// Arrives and waits, and counts the threads with a true predicate.
    pub fn count(self, body: &mut Body<'a>, predicate: Bits<'a>) -> Bits<'a> {
        let (emit, barrier) = (self.emit, Self { reduces: true, ..self });
        let votes = ballot(emit, predicate).unary(Unary::CountOnes);
        let result = word_of_warp(RESULTS, emit.warp_rank(), Order::Relaxed);
        emit.effect(Op::Store(result, emit.word(0).value));
        barrier.arrive_with(body, votes);
        barrier.wait(body);
        emit.repeat(|| emit.push(Op::Load(result), Type::B32).eq(0));
        emit.push(Op::Load(result), Type::B32) - 1
    }

    fn arrive_with(self, body: &mut Body<'a>, votes: Bits<'a>) {
        let emit = self.emit;
        let leader = lowest_lane(ballot(emit, emit.constant(Type::B1, 1)));
        emit.when(leader.eq(emit.special(Special::Lane)), || self.update(body, own_warp_bit(emit), votes));
        emit.effect(Op::WarpBarrier { members: emit.word(u32::MAX).value });
    }

    /// Adds warps and their votes, and lets everyone go if that is enough.
    fn update(self, body: &mut Body<'a>, warps: Bits<'a>, votes: Bits<'a>) {
        let emit = self.emit;
        let exited = emit.push(Op::Load(shared(emit.word(EXITED_WARPS), Order::Acquire)), Type::B32);
        let all_warps = (emit.word(1) << ((emit.block_threads() + (WARP - 1)) >> u64::from(WARP.ilog2()))) - 1;
        let joined = |state: Bits<'a>| [state.element(Type::B32, 0) | warps, state.element(Type::B32, 1) + votes];
        let is_complete = |arrived: Bits<'a>| {
            let counted = !(arrived.unary(Unary::CountOnes) * WARP).ult(self.threads);
            (arrived | exited).eq(all_warps) | (self.threads.ne(0) & counted)
        };
        let old = swap_until_unchanged(body, self.state(Order::AcquireRelease), Type::B64, |old| {
            let new = joined(old);
            Bits::pack(&new, Type::B64).unless(is_complete(new[0]), 0)
        });
        if self.reduces {
            let [arrived, total] = joined(old);
            let end = is_complete(arrived).select(emit.word(u32::BITS) - arrived.unary(Unary::LeadingZeros), 0);
            body.for_each_step(emit.word(0), end, emit.word(1), |warp| {
                let deliver = || emit.effect(Op::Store(word_of_warp(RESULTS, warp, Order::Relaxed), (total + 1).value));
                emit.when(((arrived >> warp) & 1).ne(0), deliver);
            });
        }
    }

    fn state(self, order: Order) -> Access {
        shared(self.number * 8 + u64::from(BARRIER_STATE), order)
    }
}

impl Body<'_> {
    /// Says that this thread is about to exit, if a barrier of this kind could be waiting for it.
    pub fn note_exit(&self) {
        let emit = self.emit;
        if self.links.granted.partial_barriers == 0 {
            return;
        }
        let warp = emit.warp_rank();
        let count = word_of_warp(EXITED_THREADS, warp, Order::AcquireRelease);
        let exited = emit.push(Op::Atomic(Atomic::Add, count, emit.word(1).value), Type::B32) + 1;
        emit.when(exited.eq((emit.block_threads() - warp * WARP).umin(WARP)), || {
            let mask = shared(emit.word(EXITED_WARPS), Order::Release);
            emit.push(Op::Atomic(Atomic::Or, mask, own_warp_bit(emit).value), Type::B32);
        });
    }
}

/// Waits for the lanes of the warp that have not exited.
fn ballot<'a>(emit: &'a Emitter, predicate: Bits<'a>) -> Bits<'a> {
    emit.push(Op::Ballot { members: emit.word(u32::MAX).value, predicate: predicate.value }, Type::B32)
}

fn own_warp_bit(emit: &Emitter) -> Bits<'_> {
    emit.word(1) << emit.warp_rank()
}

fn word_of_warp(array: u32, warp: Bits<'_>, order: Order) -> Access {
    shared(warp * 4 + u64::from(array), order)
}

fn shared(address: Bits<'_>, order: Order) -> Access {
    Access { order, scope: Scope::Block, ..Access::weak(Space::Shared, address.value, 0) }
}
