//! The [scheduler](crate::ir::scheduler) written as IR, around a kernel's regions.
//!
//! A warp takes *turns*. In each, the lanes that have met carry out their warp operations, and those
//! at the lowest point run their region. When no lane can go on, the block's warps end a *round* at
//! the hardware's barrier, where they vote on what comes next. Threads that have exited stay to take
//! part, so all lanes reach each of these ballots, shuffles and barriers together.

use alloc::vec::Vec;

use cranelift_entity::EntityRef;

use super::hidden;
use super::layout::{Layout, Status, VOTE_BYTES};
use crate::ir::copy::Copier;
use crate::ir::emit::{Bits, Emitter, IntoBits};
use crate::ir::resumable::{Exchange, Resumable, Wait, WarpOp};
use crate::ir::{
    Access, Atomic, Block, Function, Op, Order, Point, Scope, Space, Special, Terminator, Type, Unary, Variable,
};

// A lane's state. The first two can run, and the last three wait for their members.
const READY: u64 = 0;
const POLLING: u64 = 1;
/// It has given way until the next round.
const RESTING: u64 = 2;
const AT_BARRIER: u64 = 3;
const EXITED: u64 = 4;
const FIRST_WARP_OP: u64 = 5;

/// The point of a lane that has trapped.
const FAILED: u64 = u32::MAX as u64;

/// How many turns of a round a warp may spend going round loops that wait. Any bound ensures
/// progress; this one lets each lane of a compare-and-swap loop win once.
const POLLS_PER_ROUND: u64 = 32;
/// A block that polls between barriers never rests. It looks for others' failures once in so many rounds, a power of two.
const ROUNDS_PER_LOOK: u64 = 256;

// A warp's part in a vote. Each count has a byte.
const SOME_REST: u64 = 1;
const SOME_UNMET: u64 = 1 << 8;
const SOME_AT_BARRIER: u64 = 1 << 16;
const SOME_FAILED: u64 = 1 << 24;

fn state_for(wait: Wait) -> u64 {
    match wait {
        Wait::Nothing => READY,
        Wait::Poll => POLLING,
        Wait::Barrier => AT_BARRIER,
        Wait::Warp(op) => FIRST_WARP_OP + op as u64,
    }
}

fn waits(code: &Resumable, test: impl Fn(Wait) -> bool) -> bool {
    code.regions.values().any(|region| test(region.wait))
}

/// Whether one warp may have to wait for another.
pub fn needs_rounds(code: &Resumable) -> bool {
    waits(code, |wait| matches!(wait, Wait::Poll | Wait::Barrier))
}

/// A function with variables, which runs every thread of a block to its end.
pub fn function(name: &str, code: &Resumable, layout: Layout) -> Function {
    let emit = Emitter::new(name);
    emit.build(|builder| builder.function.variables = code.variables.clone());
    let [state, point, polls, last_poll, rounds] = [(); 5].map(|()| Register::new(&emit));
    let warp = Warp { emit: &emit, code, layout, state, point, polls, last_poll, rounds };
    if layout.rounds {
        let vote = Vote::start(&emit, layout);
        emit.repeat(|| {
            warp.take_turns();
            warp.end_round(&vote)
        });
    } else {
        warp.take_turns();
    }
    emit.when(state.get().ne(EXITED), || {
        emit.when(!hidden::has_failed(&emit, layout), || hidden::report(&emit, layout, Status::DEADLOCK));
    });
    emit.build(|builder| builder.end(Terminator::Exit));
    emit.finish()
}

/// A `b32` of each lane, at first 0.
#[derive(Clone, Copy)]
struct Register<'e> {
    emit: &'e Emitter,
    variable: Variable,
}

impl<'e> Register<'e> {
    fn new(emit: &'e Emitter) -> Self {
        Self { emit, variable: emit.build(|builder| builder.function.variables.push(Type::B32)) }
    }

    fn get(self) -> Bits<'e> {
        self.emit.push(Op::Get(self.variable), Type::B32)
    }

    fn set(self, value: impl IntoBits<'e>) {
        self.emit.effect(Op::Set(self.variable, self.emit.word(0).like(value).value));
    }

    fn set_if(self, condition: Bits<'e>, value: impl IntoBits<'e>) {
        self.set(self.get().unless(condition, value));
    }
}

struct Warp<'e> {
    emit: &'e Emitter,
    code: &'e Resumable,
    layout: Layout,
    state: Register<'e>,
    point: Register<'e>,
    /// In this round.
    polls: Register<'e>,
    /// The lanes that polled last.
    last_poll: Register<'e>,
    rounds: Register<'e>,
}

impl<'e> Warp<'e> {
    fn all(&self) -> Bits<'e> {
        self.emit.word(u32::MAX)
    }

    fn ballot(&self, predicate: Bits<'e>) -> Bits<'e> {
        self.emit.push(Op::Ballot { members: self.all().value, predicate: predicate.value }, Type::B32)
    }

    fn shuffle(&self, value: Bits<'e>, lane: Bits<'e>) -> Bits<'e> {
        self.emit.push(Op::Shuffle { members: self.all().value, value: value.value, lane: lane.value }, Type::B32)
    }

    /// The value in one of `lanes`, which is not empty.
    fn in_one_of(&self, lanes: Bits<'e>, value: Bits<'e>) -> Bits<'e> {
        self.shuffle(value, lanes.unary(Unary::LeadingZeros) ^ 31)
    }

    /// Runs `step` on a mask, and on what it gives, until that is empty.
    fn until_empty(&self, first: Bits<'e>, step: impl FnOnce(Bits<'e>) -> Bits<'e>) {
        let lanes = Register::new(self.emit);
        lanes.set(first);
        self.emit.when(first.ne(0), || {
            self.emit.repeat(|| {
                lanes.set(step(lanes.get()));
                lanes.get().ne(0)
            });
        });
    }

    fn take_turns(&self) {
        let can_run = || self.state.get().ult(RESTING);
        self.until_empty(self.ballot(can_run()), |candidates| {
            let chosen = Register::new(self.emit);
            self.until_empty(candidates, |lower| {
                chosen.set(self.in_one_of(lower, self.point.get()));
                self.ballot(can_run() & self.point.get().ult(chosen.get()))
            });
            let is_chosen = self.point.get().eq(chosen.get());
            if waits(self.code, |wait| wait == Wait::Poll) {
                self.give_way(is_chosen, candidates);
            }
            self.emit.when(can_run() & is_chosen, || self.search(chosen.get(), 0, self.code.regions.len()));
            self.emit.effect(Op::WarpBarrier { members: self.all().value });
            if waits(self.code, |wait| matches!(wait, Wait::Warp(_))) {
                self.meet();
            }
            self.ballot(can_run())
        });
    }

    /// A loop that loses lanes is getting somewhere, and those that left should wait for the rest.
    /// The same lanes again may well be waiting for those that left.
    fn give_way(&self, is_chosen: Bits<'e>, candidates: Bits<'e>) {
        let polling = is_chosen & self.state.get().eq(POLLING);
        let lanes = self.ballot(polling);
        let keeps_others_waiting = lanes.eq(self.last_poll.get()) & lanes.ne(candidates);
        self.state.set_if(polling & (keeps_others_waiting | !self.polls.get().ult(POLLS_PER_ROUND)), RESTING);
        self.polls.set_if(lanes.ne(0), self.polls.get() + 1);
        self.last_poll.set_if(lanes.ne(0), lanes);
    }

    /// Runs the chosen region, which is in `first..end`. Each range has a join of its own, where only the variables
    /// that it sets meet. With one join for all, a GPU's compiler would carry every variable through every branch.
    fn search(&self, chosen: Bits<'e>, first: usize, end: usize) {
        let after = self.emit.add_block();
        if end - first == 1 {
            self.copy_region(Point::new(first), after);
        } else {
            let middle = first.midpoint(end);
            let sides = [(first, middle), (middle, end)].map(|range| (self.emit.add_block(), range));
            self.emit.branch(chosen.ult(middle as u64), sides[0].0, sides[1].0);
            for (block, (first, end)) in sides {
                self.emit.move_to(block);
                self.search(chosen, first, end);
                self.emit.jump(after);
            }
        }
        self.emit.move_to(after);
    }

    fn copy_region(&self, point: Point, after: Block) {
        let region = &self.code.regions[point].function;
        let blocks: Vec<Block> = region.blocks.keys().collect();
        let mut copier = Copier::new(region);
        self.emit.jump(self.emit.build(|builder| copier.blocks(builder.function, &blocks)));
        for (block, data) in &region.blocks {
            self.emit.move_to(copier.blocks[&block]);
            self.emit.set_line(if matches!(data.end, Terminator::Trap(_)) { 0 } else { data.end_line });
            match data.end {
                Terminator::Yield(next) => {
                    self.point.set(next.index() as u64);
                    self.state.set(state_for(self.code.regions[next].wait));
                }
                Terminator::Trap(trap) => {
                    hidden::report_trap(self.emit, self.layout, trap, data.end_line);
                    self.point.set(FAILED);
                    self.state.set(EXITED);
                }
                Terminator::Exit => self.state.set(EXITED),
                _ => continue,
            }
            self.emit.jump(after);
        }
        self.emit.set_line(0);
    }

    /// Carries out each warp operation whose members have all arrived or exited.
    fn meet(&self) {
        let [members, value, source] = [Exchange::Members, Exchange::Value, Exchange::Source]
            .map(|exchange| Register { emit: self.emit, variable: exchange.variable() });
        let live = self.ballot(self.state.get().ne(EXITED));
        self.until_empty(self.ballot(self.is_unmet()), |unseen| {
            let (state, mask) = (self.in_one_of(unseen, self.state.get()), self.in_one_of(unseen, members.get()));
            let alike = self.state.get().eq(state) & members.get().eq(mask);
            let arrived = self.ballot(alike);
            let met = alike & (mask & live & !arrived).eq(0);
            let shuffled = self.shuffle(value.get(), source.get());
            let votes = self.ballot(alike & value.get().ne(0));
            value.set_if(met, state.eq(state_for(Wait::Warp(WarpOp::Shuffle))).select(shuffled, votes));
            self.state.set_if(met, READY);
            unseen & !arrived
        });
    }

    fn is_unmet(&self) -> Bits<'e> {
        !self.state.get().ult(FIRST_WARP_OP)
    }

    /// Wakes the lanes that gave way, or else those at barriers. Returns whether another round is due.
    fn end_round(&self, vote: &Vote<'e>) -> Bits<'e> {
        let is = |state: u64| self.state.get().eq(state);
        if waits(self.code, |wait| wait == Wait::Poll) {
            // What they wait for may never come once a thread has failed.
            self.rounds.set(self.rounds.get() + 1);
            self.emit.when(is(RESTING) | (self.rounds.get() & (ROUNDS_PER_LOOK - 1)).eq(0), || {
                self.point.set_if(hidden::has_failed(self.emit, self.layout), FAILED);
            });
        }
        let part = |predicate, weight: u64| self.ballot(predicate).ne(0).resize(Type::B32) * weight;
        let waiting =
            part(is(RESTING), SOME_REST) | part(self.is_unmet(), SOME_UNMET) | part(is(AT_BARRIER), SOME_AT_BARRIER);
        let total = vote.sum(waiting | part(self.point.get().eq(FAILED), SOME_FAILED));
        let some = |weight: u64| (total & (0xff * weight)).ne(0);
        let pass_barrier = some(SOME_AT_BARRIER) & !some(SOME_REST) & !some(SOME_UNMET);
        self.state.set_if(is(RESTING) | (pass_barrier & is(AT_BARRIER)), READY);
        self.state.set_if(some(SOME_FAILED), EXITED);
        self.polls.set(0);
        self.last_poll.set(0);
        (some(SOME_REST) | pass_barrier) & !some(SOME_FAILED)
    }
}

/// Sums a word from each warp of the block, with one barrier. The sum is how much a counter grew,
/// and two counters take turns, so that a quick warp cannot add to one that a slow warp has yet to read.
struct Vote<'e> {
    emit: &'e Emitter,
    address: Register<'e>,
    /// What this round's counter and the other one held last.
    seen: [Register<'e>; 2],
}

impl<'e> Vote<'e> {
    const WORD_BYTES: u64 = VOTE_BYTES as u64 / 2;

    fn start(emit: &'e Emitter, layout: Layout) -> Self {
        let vote = Self { emit, address: Register::new(emit), seen: [(); 2].map(|()| Register::new(emit)) };
        let spare = u64::from(VOTE_BYTES - 1);
        let address =
            (emit.special(Special::DynamicSharedBytes) + (u64::from(layout.static_shared_bytes) + spare)) & !spare;
        vote.address.set(address);
        for counter in [address, address + Self::WORD_BYTES] {
            emit.effect(Op::Store(Self::counter(counter), emit.word(0).value));
        }
        emit.effect(Op::Barrier);
        vote
    }

    fn counter(address: Bits<'_>) -> Access {
        Access { order: Order::Relaxed, scope: Scope::Block, ..Access::weak(Space::Shared, address.value, 0) }
    }

    fn sum(&self, part: Bits<'e>) -> Bits<'e> {
        let (emit, address) = (self.emit, self.address.get());
        let counter = Self::counter(address);
        emit.when(emit.special(Special::Lane).eq(0), || {
            emit.push(Op::Atomic(Atomic::Add, counter, part.value), Type::B32)
        });
        emit.effect(Op::Barrier);
        let (before, now) = (self.seen[0].get(), emit.push(Op::Load(counter), Type::B32));
        self.seen[0].set(self.seen[1].get());
        self.seen[1].set(now);
        self.address.set(address ^ Self::WORD_BYTES);
        now - before
    }
}
