//! Loads and stores (9.7.9.8 to 9.7.9.11).

use alloc::vec::Vec;

use super::moves::{piece, regroup, widen};
use super::wide::Wide;
use crate::check::Element;
use crate::ir::{Access, Op, Order, Scope, Space, Type};
use crate::ptx::ast::{Operand, StateSpace};
use crate::ptx::lower::DataType;
use crate::ptx::lower::body::Body;
use crate::ptx::lower::error::{Result, invalid};
use crate::ptx::lower::operands::Width;
use crate::ptx::lower::operation::Operation;

const TYPES: &[&str] = &["b8", "b16", "b32", "b64", "u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f32", "f64"];
pub const LANES: [(&str, usize); 3] = [("v2", 2), ("v4", 4), ("v8", 8)];
/// A block is a cluster of one.
pub const SCOPES: [(&str, Scope); 4] =
    [("cta", Scope::Block), ("cluster", Scope::Block), ("gpu", Scope::Device), ("sys", Scope::System)];
pub const ORDERS: [(&str, Order); 4] = [
    ("relaxed", Order::Relaxed),
    ("acquire", Order::Acquire),
    ("release", Order::Release),
    ("acq_rel", Order::AcquireRelease),
];
pub const L2_PRIORITIES: &[&str] = &["L2::evict_normal", "L2::evict_first", "L2::evict_last"];
pub const PREFETCH_SIZES: &[&str] = &["L2::64B", "L2::128B", "L2::256B"];
/// The first target with orderings and scopes. Before it, threads communicated through `.cg`.
const MEMORY_MODEL_TARGET: u32 = 70;
const L1_PRIORITIES: &[&str] =
    &["L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"];

/// Takes `.L2::cache_hint` and its operand, which changes no result.
pub fn take_cache_policy<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    if operation.flag("L2::cache_hint")
        && let Some((policy, others)) = operation.operands.split_last()
    {
        body.read(policy, DataType::B64)?;
        operation.operands = others;
    }
    Ok(())
}

/// The modifiers that `ld` and `st` share.
struct Transfer {
    ty: DataType,
    lanes: usize,
    space: Option<StateSpace>,
    /// Whether it names the kernel's parameters, which in a device function is not the default.
    of_kernel: bool,
    order: Order,
    scope: Scope,
}

impl Transfer {
    /// `strongest` is the one of acquire and release that the instruction allows.
    fn take<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>, strongest: (&str, Order)) -> Result<Self> {
        let orders = [("weak", Order::Weak), ("volatile", Order::Volatile), ("relaxed", Order::Relaxed), strongest];
        let order = operation.choice(&orders).unwrap_or(Order::Weak);
        let scope = if order >= Order::Relaxed { operation.required_choice(&SCOPES)? } else { Scope::System };
        if order >= Order::Relaxed {
            operation.flag("mmio");
        }
        operation.word(L1_PRIORITIES);
        operation.word(L2_PRIORITIES);
        take_cache_policy(body, operation)?;
        let (ty, lanes) = if operation.flag("b128") {
            (DataType::B64, 2)
        } else {
            (operation.ty(TYPES)?, operation.choice(&LANES).unwrap_or(1))
        };
        Ok(Self { ty, lanes, of_kernel: operation.has("param::entry"), space: operation.space(), order, scope })
    }

    /// Takes one of a weak access's cache operators. Some of them reach memory every time.
    fn take_cache_operator(&mut self, body: &Body<'_>, operation: &mut Operation<'_>, allowed: &[&str]) {
        if self.order != Order::Weak {
            return;
        }
        let read_only = operation.opcode != "st" && self.space == Some(StateSpace::Global) && operation.flag("nc");
        let reaches_memory = match operation.word(allowed) {
            Some("cg") => body.unit.target < MEMORY_MODEL_TARGET,
            operator => operator == Some("cv"),
        };
        if reaches_memory && !read_only {
            self.order = Order::Volatile;
        }
    }

    fn access<'a>(&self, body: &mut Body<'a>, operand: &Operand<'a>) -> Result<Access> {
        let access = body.access(operand, self.space)?;
        Ok(if access.space == Space::Param || self.of_kernel {
            Access { space: Space::Param, ..access }
        } else {
            Access { order: self.order, scope: self.scope, ..access }
        })
    }

    /// The width to access memory in, or none for all 16 bytes at once. The manual lets the elements of a vector go
    /// one by one, but CUB relies on their going together between blocks.
    fn word(&self, access: Access) -> Option<Type> {
        let is_between_blocks = access.order != Order::Weak && matches!(access.space, Space::Global | Space::Generic);
        match self.ty.storage.bits() * self.lanes as u32 {
            bits @ ..=128 if is_between_blocks => Type::of_bits(bits),
            _ => Some(self.ty.storage),
        }
    }
}

/// The access to one of `count` consecutive words, which is about to be emitted.
fn nth_word(body: &mut Body<'_>, first: Access, ty: Type, index: usize, count: usize) -> Access {
    let offset = index as u32 * ty.bytes();
    if count > 1 && !body.unit.is_library {
        body.links.note_element(body.emit, Element { offset, vector_bytes: count as u32 * ty.bytes() });
    }
    Access { offset: first.offset + offset.cast_signed(), ..first }
}

/// Whether an operand is a `.b128` register, which like any other may be wider than the access.
fn is_wide_register<'a>(body: &mut Body<'a>, operand: &Operand<'a>) -> Result<bool> {
    Ok(body.register(operand)?.is_some_and(|register| (register.ty, register.lanes) == (DataType::B64, 2)))
}

/// `ld`, `ldu`.
pub fn load<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let mut transfer = Transfer::take(body, operation, ("acquire", Order::Acquire))?;
    operation.word(PREFETCH_SIZES);
    transfer.take_cache_operator(body, operation, &["ca", "cg", "cs", "lu", "cv"]);
    let [destination, address] = operation.operands()?;
    let (emit, element, access) = (body.emit, transfer.ty.storage, transfer.access(body, address)?);
    let loaded: Vec<_> = match transfer.word(access) {
        Some(word) => {
            let count = if word == element { transfer.lanes } else { 1 };
            (0..count).map(|index| emit.push(Op::Load(nth_word(body, access, word, index, count)), word)).collect()
        }
        None => Wide::new(body, access).load().into(),
    };
    if transfer.lanes == 1 && is_wide_register(body, destination)? {
        let halves = widen(loaded[0], transfer.ty.is_signed());
        return body.write_vector(destination, DataType::B64, Width::Exact, &halves);
    }
    body.write_vector(destination, transfer.ty, Width::OrWider, &regroup(&loaded, element))
}

/// `st`.
pub fn store<'a>(body: &mut Body<'a>, operation: &mut Operation<'a>) -> Result {
    let mut transfer = Transfer::take(body, operation, ("release", Order::Release))?;
    transfer.take_cache_operator(body, operation, &["wb", "cg", "cs", "wt"]);
    let [address, source] = operation.operands()?;
    let (emit, ty, access) = (body.emit, transfer.ty, transfer.access(body, address)?);
    if access.space == Space::Param || transfer.space == Some(StateSpace::Const) {
        return Err(invalid!("constants and a kernel's parameters are read-only"));
    }
    let values = match (source, body.lanes(source)?) {
        (Operand::Vector(elements), lanes) if lanes == transfer.lanes && elements.contains(&Operand::Sink) => {
            for (index, element) in elements.iter().enumerate() {
                if *element != Operand::Sink {
                    let access = nth_word(body, access, ty.storage, index, lanes);
                    emit.effect(Op::Store(access, body.read_as(element, ty, Width::OrWider)?.value));
                }
            }
            return Ok(());
        }
        _ if transfer.lanes == 1 && is_wide_register(body, source)? => {
            [body.read_vector(source, DataType::B64, Width::Exact, 2)?[0].resize(ty.storage)].into()
        }
        // A vector may be stored as one wider word.
        (_, lanes) if transfer.lanes == 1 && lanes > 1 => {
            let pieces = body.read_vector(source, piece(DataType::untyped(ty.storage), lanes)?, Width::Exact, lanes)?;
            regroup(&pieces, ty.storage)
        }
        _ => body.read_vector(source, ty, Width::OrWider, transfer.lanes)?,
    };
    if let Some(word) = transfer.word(access) {
        let words = regroup(&values, word);
        for (index, value) in words.iter().enumerate() {
            emit.effect(Op::Store(nth_word(body, access, word, index, words.len()), value.value));
        }
    } else {
        let halves = regroup(&values, Type::B64);
        Wide::new(body, access).update(body, |_| [halves[0], halves[1]]);
    }
    Ok(())
}
