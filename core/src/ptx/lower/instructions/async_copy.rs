//! `cp.async` and `cp.async.bulk` (9.7.9.25). A copy is done when it is issued, so no group has to be waited for.

use super::mbarrier::Mbarrier;
use super::memory::{PREFETCH_SIZES, take_cache_policy};
use crate::ir::emit::{Bits, Emitter};
use crate::ir::{Access, Op, Type};
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operation::Operation;

/// How an instruction says that it reports its bytes to an `mbarrier`.
pub const COMPLETES_TRANSACTIONS: &str = "mbarrier::complete_tx::bytes";

/// The two ends of a copy.
#[derive(Clone, Copy)]
struct Route<'a> {
    emit: &'a Emitter,
    to: Access,
    from: Access,
}

impl<'a> Route<'a> {
    /// Takes the two spaces, which must be one of the `allowed` pairs.
    fn take(
        body: &mut Body<'a>,
        operation: &mut Operation<'a>,
        [to, from]: [&Operand<'a>; 2],
        allowed: &[[StateSpace; 2]],
    ) -> Result<Self> {
        let spaces = [operation.required_space()?, operation.required_space()?];
        if !allowed.contains(&spaces) {
            return Err(invalid!("it cannot copy from `.{}` to `.{}`", spaces[1].keyword(), spaces[0].keyword()));
        }
        Ok(Self { emit: body.emit, to: body.access(to, Some(spaces[0]))?, from: body.access(from, Some(spaces[1]))? })
    }

    fn at(self, start: Access, offset: Bits<'a>) -> Access {
        let address = self.emit.bits(start.address);
        Access { address: (address + offset.resize(address.ty())).value, ..start }
    }

    fn store(self, offset: Bits<'a>, value: Bits<'a>) {
        self.emit.effect(Op::Store(self.at(self.to, offset), value.value));
    }

    fn copy(self, offset: Bits<'a>, ty: Type) {
        self.store(offset, self.emit.push(Op::Load(self.at(self.from, offset)), ty));
    }

    fn copy_range(self, body: &mut Body<'a>, bytes: Bits<'a>, ty: Type) {
        body.for_each_step(self.emit.word(0), bytes, self.emit.word(ty.bytes()), |offset| self.copy(offset, ty));
    }
}

/// `cp`.
pub fn copy<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["async"])?;
    let is_bulk = operation.flag("bulk");
    if operation.flag("commit_group") || (!is_bulk && operation.flag("wait_all")) {
        return operation.operands().map(|[]| ());
    }
    if operation.flag("wait_group") {
        if is_bulk {
            operation.flag("read");
        }
        let [Operand::Constant(_)] = operation.operands()? else { return Err(invalid!("expected a constant")) };
        return Ok(());
    }
    if !is_bulk && operation.flag("mbarrier") {
        return arrive(body, operation);
    }
    take_cache_policy(body, operation)?;
    match is_bulk {
        true if operation.flag("prefetch") => prefetch(body, operation),
        true => bulk(body, operation),
        false => small(body, operation),
    }
}

/// Without `.noinc`, it adds the arrival that it then makes.
fn arrive<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["arrive"])?;
    operation.ty(&["b64"])?;
    let [address] = operation.operands()?;
    let object = Mbarrier::at(body, address, operation.space())?;
    if operation.flag("noinc") {
        object.arrive_once();
    }
    Ok(())
}

fn small<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let emit = body.emit;
    let any_size = operation.required_word(&["ca", "cg"])? == "ca";
    operation.word(PREFETCH_SIZES);
    let (ends, size, limit) = match operation.operands {
        [to, from, size, limit] => ([to, from], size, Some(limit)),
        _ => operation.operands().map(|[to, from, size]| ([to, from], size, None))?,
    };
    let route = Route::take(body, operation, ends, &[[StateSpace::Shared, StateSpace::Global]])?;
    let (bytes, ty) = match body.read(size, DataType::B32)?.as_constant() {
        Some(4) if any_size => (4, Type::B32),
        Some(8) if any_size => (8, Type::B64),
        Some(16) => (16, Type::B64),
        _ => return Err(invalid!("the size must be {}", if any_size { "4, 8 or 16" } else { "16" })),
    };
    let offsets = || (0..bytes).step_by(ty.bytes() as usize).map(|offset| emit.word(offset));
    let copy_all = || offsets().for_each(|offset| route.copy(offset, ty));
    let Some(limit) = limit else {
        copy_all();
        return Ok(());
    };
    let is_predicate =
        matches!(limit, Operand::Not(_)) || body.register(limit)?.is_some_and(|register| register.ty == DataType::PRED);
    let available = if is_predicate {
        emit.word(bytes).unless(body.read(limit, DataType::PRED)?, 0)
    } else {
        body.read(limit, DataType::B32)?
    };
    // Nothing beyond the available bytes may be read.
    let is_short = available.ult(u64::from(bytes));
    emit.when(!is_short, copy_all);
    emit.when(is_short, || {
        offsets().for_each(|offset| route.store(offset, emit.constant(ty, 0)));
        route.copy_range(body, available, Type::B8);
    });
    Ok(())
}

fn bulk<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    use StateSpace::{Global, Shared};
    if operation.required_word(&[COMPLETES_TRANSACTIONS, "bulk_group"])? == "bulk_group" {
        let [to, from, size] = operation.operands()?;
        let bytes = body.read(size, DataType::B32)?;
        Route::take(body, operation, [to, from], &[[Global, Shared]])?.copy_range(body, bytes, Type::B64);
        return Ok(());
    }
    // A cluster of one has only the first bit of a mask of blocks.
    let mut is_sent = body.emit.constant(Type::B1, 1);
    if operation.flag("multicast::cluster") {
        let [.., blocks] = operation.operands::<5>()?;
        is_sent = (body.read(blocks, DataType::untyped(Type::B16))? & 1).ne(0);
        operation.operands = &operation.operands[..4];
    }
    let [to, from, size, object] = operation.operands()?;
    let route = Route::take(body, operation, [to, from], &[[Shared, Global], [Shared, Shared]])?;
    let (bytes, object) = (body.read(size, DataType::B32)?, Mbarrier::at(body, object, Some(Shared))?);
    route.emit.when(is_sent, || {
        route.copy_range(body, bytes, Type::B64);
        object.complete_transactions(bytes);
    });
    Ok(())
}

fn prefetch<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    operation.required_word(&["L2"])?;
    operation.required_word(&["global"])?;
    let [address, size] = operation.operands()?;
    body.read(size, DataType::B32)?;
    body.access(address, Some(StateSpace::Global)).map(drop)
}
