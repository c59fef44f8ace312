//! Stream memory operations: waiting for a value, and writing one.
//!
//! The host or a running kernel can change a value at any time and tells nobody, so a wait is an
//! errand that looks again and again, and sleeps in between.

use alloc::sync::Arc;
use core::time::Duration;

use super::context::Context;
use super::error::require;
use super::memory::Allocations;
use super::owned::Queue;
use super::{ContextHandle, Driver, Error, Result, StreamHandle};
use crate::backend::Transfer;
use crate::ir::Type;

const MAX_BATCH: usize = 255;

/// A wait's naps double from the first length to the last.
const FIRST_NAP: Duration = Duration::from_micros(10);
const LAST_NAP: Duration = Duration::from_millis(1);

/// What a wait asks of the value in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Its difference from the operand is not negative, with wrapping.
    AtLeast,
    Equal,
    /// It has one of the operand's bits.
    And,
    /// It lacks a bit that the operand lacks too.
    Nor,
}

/// A value of either size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    U32(u32),
    U64(u64),
}

impl Value {
    fn bits_and_type(self) -> (u64, Type) {
        match self {
            Self::U32(value) => (value.into(), Type::B32),
            Self::U64(value) => (value, Type::B64),
        }
    }

    fn bytes(self) -> usize {
        self.bits_and_type().1.bytes() as usize
    }
}

impl Condition {
    fn holds(self, found: u64, operand: Value) -> bool {
        let (operand, ty) = operand.bits_and_type();
        match self {
            Self::AtLeast => found.wrapping_sub(operand) & ty.mask() <= ty.mask() / 2,
            Self::Equal => found == operand,
            Self::And => found & operand != 0,
            Self::Nor => found | operand != ty.mask(),
        }
    }
}

/// One operation of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueOperation {
    Wait {
        address: u64,
        operand: Value,
        condition: Condition,
    },
    Write {
        address: u64,
        value: Value,
    },
    /// Makes earlier writes visible, which a stream's order does already.
    Barrier,
}

impl ValueOperation {
    /// Checks a batch that `user` is about to queue.
    pub(super) fn check_all(batch: &[Self], allocations: &mut Allocations, user: &Context) -> Result<()> {
        if !user.device.properties.value_waits {
            return Err(Error::NotSupported("a stream memory operation on this backend"));
        }
        require(batch.len() <= MAX_BATCH)?;
        batch.iter().try_for_each(|operation| match *operation {
            Self::Wait { address, operand: value, .. } | Self::Write { address, value } => {
                let bytes = value.bytes() as u64;
                let allocation = allocations.reach(address, bytes, user)?.filter(|_| address.is_multiple_of(bytes));
                require(allocation.is_some_and(|found| found.is_writable() || matches!(operation, Self::Wait { .. })))
            }
            Self::Barrier => Ok(()),
        })
    }
}

impl Driver {
    /// Queues waits and writes, in order. If one is wrong, none is queued.
    pub fn operate_on_values(&self, stream: StreamHandle, batch: &[ValueOperation]) -> Result<()> {
        let mut guard = self.lock();
        let state = &mut *guard;
        let (context, key) = state.contexts.find_stream(stream, self.thread())?;
        ValueOperation::check_all(batch, &mut state.allocations, context)?;
        let handle = context.handle;
        if context.resources.streams.captures.contains(key) {
            drop(guard);
            return self.capture(stream, self.values_operation(handle, batch)?);
        }
        let stream = self.enter(context, key)?;
        let delay = stream.charge(batch.len() as u64, 0)?;
        self.queue_value_operations(handle, &stream.queue, batch, &mut state.allocations)?;
        drop(guard);
        delay.serve();
        Ok(())
    }

    /// Puts a batch that has been checked in one of a context's queues.
    pub(super) fn queue_value_operations(
        &self,
        context: ContextHandle,
        queue: &Arc<Queue>,
        batch: &[ValueOperation],
        allocations: &mut Allocations,
    ) -> Result<()> {
        batch.iter().try_for_each(|operation| match *operation {
            ValueOperation::Wait { address, operand, condition } => {
                allocations.visit(address, queue);
                let (device, health) = (queue.device.clone(), self.health_check(context));
                let is_over = move || {
                    let found = device.backend.peek(address, operand.bits_and_type().1);
                    // A kernel that has faulted may be the one that was to write the value.
                    found.is_none_or(|found| condition.holds(found, operand)) || health().is_err()
                };
                let host = self.host.clone();
                queue.run_on_host(move || {
                    let mut nap = FIRST_NAP;
                    while !is_over() {
                        host.sleep(nap);
                        nap = LAST_NAP.min(2 * nap);
                    }
                })
            }
            ValueOperation::Write { address, value } => {
                let bytes = value.bits_and_type().0.to_le_bytes()[..value.bytes()].to_vec();
                allocations.submit(queue, Transfer::upload(address, bytes))
            }
            ValueOperation::Barrier => Ok(()),
        })
    }
}
