//! Stream memory operations.

use cutover_core::driver::{Condition, Error, Result, Value, ValueOperation};

use super::Stream;
use crate::args::{array, reserved};

// `CUstreamBatchMemOpType`.
const WAIT_VALUE_32: u32 = 1;
const WRITE_VALUE_32: u32 = 2;
const FLUSH_REMOTE_WRITES: u32 = 3;
const WAIT_VALUE_64: u32 = 4;
const WRITE_VALUE_64: u32 = 5;
const BARRIER: u32 = 6;
const ATOMIC_REDUCTION: u32 = 8;

// `CUstreamWaitValue_flags`.
const GEQ: u32 = 0;
const EQ: u32 = 1;
const AND: u32 = 2;
const NOR: u32 = 3;
const WAIT_VALUE_FLUSH: u32 = 1 << 30;

/// `CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER`, which asks for less order than a stream gives anyway.
const WRITE_VALUE_NO_MEMORY_BARRIER: u32 = 1;
/// `CU_STREAM_MEMORY_BARRIER_TYPE_GPU`, which does too.
const MEMORY_BARRIER_TYPE_GPU: u32 = 1;

const NO_FLUSH: Error = Error::NotSupported("flushing remote writes");

/// `CUstreamBatchMemOpParams`, a union, with the fields of its members laid over each other.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct BatchMemOpParams {
    operation: u32,
    barrier_flags: u32,
    address: u64,
    value: u64,
    flags: u32,
    reserved: [u32; 5],
}

impl From<ValueOperation> for BatchMemOpParams {
    fn from(operation: ValueOperation) -> Self {
        let of = |[narrow, wide]: [u32; 2], address, value, flags| {
            let (operation, value) = match value {
                Value::U32(value) => (narrow, value.into()),
                Value::U64(value) => (wide, value),
            };
            Self { operation, barrier_flags: 0, address, value, flags, reserved: [0; 5] }
        };
        match operation {
            ValueOperation::Wait { address, operand, condition } => {
                let flags = match condition {
                    Condition::AtLeast => GEQ,
                    Condition::Equal => EQ,
                    Condition::And => AND,
                    Condition::Nor => NOR,
                };
                of([WAIT_VALUE_32, WAIT_VALUE_64], address, operand, flags)
            }
            ValueOperation::Write { address, value } => of([WRITE_VALUE_32, WRITE_VALUE_64], address, value, 0),
            ValueOperation::Barrier => of([BARRIER; 2], 0, Value::U32(0), 0),
        }
    }
}

impl BatchMemOpParams {
    fn operation(&self) -> Result<ValueOperation> {
        let (narrow, wide) = (Value::U32(self.value as u32), Value::U64(self.value));
        match self.operation {
            WAIT_VALUE_32 => wait(self.address, narrow, self.flags),
            WAIT_VALUE_64 => wait(self.address, wide, self.flags),
            WRITE_VALUE_32 => write(self.address, narrow, self.flags),
            WRITE_VALUE_64 => write(self.address, wide, self.flags),
            BARRIER => reserved(self.barrier_flags & !MEMORY_BARRIER_TYPE_GPU).map(|()| ValueOperation::Barrier),
            FLUSH_REMOTE_WRITES => Err(NO_FLUSH),
            ATOMIC_REDUCTION => Err(Error::NotSupported("an atomic reduction in a stream")),
            _ => Err(Error::InvalidValue),
        }
    }
}

api! {
    fn cuStreamWaitValue32[8000] | cuStreamWaitValue32_ptsz[8000]
        | cuStreamWaitValue32_v2[11070] | cuStreamWaitValue32_v2_ptsz[11070]:
        (driver, stream: Stream, address: u64, value: u32, bits: u32)
    {
        driver.operate_on_values(driver.stream(stream), &[wait(address, Value::U32(value), bits)?])
    }

    fn cuStreamWaitValue64[9000] | cuStreamWaitValue64_ptsz[9000]
        | cuStreamWaitValue64_v2[11070] | cuStreamWaitValue64_v2_ptsz[11070]:
        (driver, stream: Stream, address: u64, value: u64, bits: u32)
    {
        driver.operate_on_values(driver.stream(stream), &[wait(address, Value::U64(value), bits)?])
    }

    fn cuStreamWriteValue32[8000] | cuStreamWriteValue32_ptsz[8000]
        | cuStreamWriteValue32_v2[11070] | cuStreamWriteValue32_v2_ptsz[11070]:
        (driver, stream: Stream, address: u64, value: u32, bits: u32)
    {
        driver.operate_on_values(driver.stream(stream), &[write(address, Value::U32(value), bits)?])
    }

    fn cuStreamWriteValue64[9000] | cuStreamWriteValue64_ptsz[9000]
        | cuStreamWriteValue64_v2[11070] | cuStreamWriteValue64_v2_ptsz[11070]:
        (driver, stream: Stream, address: u64, value: u64, bits: u32)
    {
        driver.operate_on_values(driver.stream(stream), &[write(address, Value::U64(value), bits)?])
    }

    fn cuStreamBatchMemOp[8000] | cuStreamBatchMemOp_ptsz[8000]
        | cuStreamBatchMemOp_v2[11070] | cuStreamBatchMemOp_v2_ptsz[11070]:
        (driver, stream: Stream, count: u32, params: *const BatchMemOpParams, bits: u32)
    {
        reserved(bits)?;
        // SAFETY: the caller's array has `count` items.
        let params = unsafe { array(params, count as usize) }?;
        driver.operate_on_values(driver.stream(stream), &operations(params)?)
    }
}

/// The operations of a batch.
pub(super) fn operations(params: &[BatchMemOpParams]) -> Result<Vec<ValueOperation>> {
    params.iter().map(BatchMemOpParams::operation).collect()
}

fn wait(address: u64, operand: Value, bits: u32) -> Result<ValueOperation> {
    let condition = match bits & !WAIT_VALUE_FLUSH {
        GEQ => Condition::AtLeast,
        EQ => Condition::Equal,
        AND => Condition::And,
        NOR => Condition::Nor,
        _ => return Err(Error::InvalidValue),
    };
    if bits & WAIT_VALUE_FLUSH != 0 {
        return Err(NO_FLUSH);
    }
    Ok(ValueOperation::Wait { address, operand, condition })
}

fn write(address: u64, value: Value, bits: u32) -> Result<ValueOperation> {
    reserved(bits & !WRITE_VALUE_NO_MEMORY_BARRIER).map(|()| ValueOperation::Write { address, value })
}
