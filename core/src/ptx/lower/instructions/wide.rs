//! Indivisible accesses to 16 bytes, which is twice the IR's widest.
//!
//! CUB's scans publish a status and a value with one such store, and a reader on another processor must not see half
//! of it. So each address has a version in the context's table, which is odd while a writer is at work.

use super::atomic::swap_word;
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Op, Order, Scope, Space, Type};
use crate::ptx::Hidden;
use crate::ptx::lower::body::Body;

/// The low half, then the high one.
pub type Halves<'a> = [Bits<'a>; 2];

/// Sixteen bytes of memory, and their version.
pub struct Wide<'a> {
    emit: &'a Emitter,
    halves: [Access; 2],
    version: Access,
}

impl<'a> Wide<'a> {
    pub fn new(body: &mut Body<'a>, access: Access) -> Self {
        let emit = body.emit;
        let address = emit.bits(access.address).resize(Type::B64) + i64::from(access.offset).cast_unsigned();
        let index = (address >> 4) & (Hidden::VERSION_BYTES / 4 - 1);
        let version = body.links.hidden(emit, Hidden::Versions) + index * 4;
        let half = |offset| Access { offset, order: Order::Relaxed, ..access };
        Self {
            emit,
            halves: [half(access.offset), half(access.offset + 8)],
            version: Access { scope: Scope::Device, ..Access::weak(Space::Global, version.value, 0) },
        }
    }

    fn version(&self, order: Order) -> Access {
        Access { order, ..self.version }
    }

    fn read(&self) -> Halves<'a> {
        self.halves.map(|half| self.emit.push(Op::Load(half), Type::B64))
    }

    /// A load that acquires.
    pub fn load(&self) -> Halves<'a> {
        let emit = self.emit;
        let mut value = [emit.word(0); 2];
        emit.repeat(|| {
            let before = emit.push(Op::Load(self.version(Order::Acquire)), Type::B32);
            value = self.read();
            emit.effect(Op::Fence(Order::Acquire, Scope::Device));
            emit.push(Op::Load(self.version(Order::Relaxed)), Type::B32).ne(before & !1)
        });
        value
    }

    /// Stores a function of the old value, which it gives. It acquires and releases.
    pub fn update(&self, body: &mut Body<'a>, update: impl FnOnce(Halves<'a>) -> Halves<'a>) -> Halves<'a> {
        let emit = self.emit;
        let found = [(); 2].map(|()| body.add_variable(Type::B64));
        // A bad address must fault before the version is held, or others would wait for it for ever.
        self.read();
        // The work is inside the loop, so that no lane waits while its neighbour holds a version.
        emit.repeat(|| {
            let even = emit.push(Op::Load(self.version(Order::Relaxed)), Type::B32) & !1;
            let is_ours = swap_word(emit, self.version(Order::AcquireRelease), even, even + 1).eq(even);
            emit.when(is_ours, || {
                emit.effect(Op::Fence(Order::Release, Scope::Device));
                let old = self.read();
                for (index, new) in update(old).into_iter().enumerate() {
                    emit.effect(Op::Store(self.halves[index], new.value));
                    body.set(found[index], old[index]);
                }
                emit.effect(Op::Store(self.version(Order::Release), (even + 2).value));
            });
            !is_ours
        });
        found.map(|variable| body.get(variable))
    }
}
