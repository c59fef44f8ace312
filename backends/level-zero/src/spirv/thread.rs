//! What a thread knows from its launch: its place in the grid, and where its memory is.

use cutover_core::ir::{self, Kernel, Order, Space, Special, WARP_LANES};
use rspirv::spirv::{BuiltIn, Capability, Op, Scope, StorageClass};

use super::code::Code;
use super::launch::{AXIS_BITS, WORD_BYTES, is_in_memory};
use super::memory::Place;
use super::module::{Data, Ty, Val};

/// The type of `size_t` on each axis.
const SIZES: Data = Data::Vector { bits: 64, lanes: 3 };
/// The argument for shared memory is aligned as what it points to.
const SHARED: Ty = Ty::of(Data::Vector { bits: 32, lanes: 4 }).pointer(StorageClass::Workgroup);
const MAX_THREADS: u64 = 1024;
/// How far each reading moves the clock, in nanoseconds: about what an atomic takes.
const TICK: u64 = 256;

/// The values that a kernel starts with, and passes to its procedures.
#[derive(Clone)]
pub struct Thread {
    shape: Val,
    clock: Val,
    leader: Val,
    /// Pointers to the first byte of each space.
    shared: Val,
    local: Val,
    params: Val,
    /// The parameter space as values, where they are at hand.
    words: Vec<Val>,
}

impl Thread {
    /// The types of a kernel's arguments, as `Call::arguments` gives them.
    pub fn argument_types(kernel: &Kernel) -> Vec<Ty> {
        let bytes = kernel.param_bytes() as usize;
        let words = if is_in_memory(bytes) { 1 } else { bytes.div_ceil(WORD_BYTES) };
        [SHARED, Ty::I64, Ty::I64].into_iter().chain(vec![Ty::I64; words]).collect()
    }

    /// Starts a kernel. The consumer's optimiser removes the memory that it does not use.
    pub fn start(code: &mut Code<'_>, kernel: &Kernel, arguments: &[Val]) -> Self {
        let &[shared, shape, clock, ref words @ ..] = arguments else { unreachable!("a kernel has these arguments") };
        let mut own_memory = |bytes: u32| code.variable(Data::Words(bytes.div_ceil(WORD_BYTES as u32).max(1)));
        let local = own_memory(kernel.local_bytes());
        let (params, words) = if is_in_memory(kernel.param_bytes() as usize) {
            (code.global(words[0]), Vec::new())
        } else {
            (own_memory(kernel.param_bytes()), words.to_vec())
        };
        if needs_params_in_memory(kernel) {
            for (index, &word) in (0..).zip(&words) {
                let (start, index) = (code.retype(params, Ty::I64), code.constant(Ty::I32, index));
                let pointer = code.advance(start, index);
                code.store(Place::weak(pointer), word);
            }
        }
        let [shared, local, params] = [shared, local, params].map(|pointer| code.retype(pointer, Ty::I8));
        Self { shape, clock, leader: leader(code), shared, local, params, words }
    }

    /// What a procedure gets ahead of its own arguments.
    pub fn inheritance(&self) -> [Val; 6] {
        [self.shape, self.clock, self.leader, self.shared, self.local, self.params]
    }

    /// The thread inside a procedure, from its first parameters.
    pub fn inherit([shape, clock, leader, shared, local, params]: [Val; 6]) -> Self {
        Self { shape, clock, leader, shared, local, params, words: Vec::new() }
    }

    /// A pointer to the first byte of a space that has 32-bit addresses.
    pub fn start_of(&self, space: Space) -> Val {
        match space {
            Space::Shared => self.shared,
            Space::Local => self.local,
            Space::Param => self.params,
            Space::Global | Space::Generic => unreachable!("{space} addresses are not offsets"),
        }
    }

    /// The parameter at an offset, if it is at hand as a value.
    pub fn param(&self, code: &mut Code<'_>, offset: usize, ty: Ty) -> Option<Val> {
        let mut word = *self.words.get(offset / WORD_BYTES)?;
        if !offset.is_multiple_of(WORD_BYTES) {
            word = code.op_constant(Op::ShiftRightLogical, word, (offset % WORD_BYTES * 8) as u64);
        }
        Some(code.resize(word, ty))
    }

    /// Level Zero promises kernels no clock. This one counts readings, so it never goes back anywhere
    /// on the device, and a loop that waits for it ends.
    pub fn clock(&self, code: &mut Code<'_>) -> Val {
        let pointer = code.global(self.clock);
        let (pointer, tick) = (code.retype(pointer, Ty::I64), code.constant(Ty::I64, TICK));
        let before = code.atomic(ir::Atomic::Add, Place::new(pointer, Order::Relaxed, ir::Scope::Device), tick);
        code.op(Op::IAdd, before, tick)
    }

    pub fn special(&self, code: &mut Code<'_>, special: Special) -> Val {
        let of_grid = |code: &mut Code<'_>, built_in, axis| {
            let sizes = code.built_in(built_in, SIZES);
            let size = code.extract(sizes, axis);
            code.resize(size, Ty::I32)
        };
        match special {
            Special::ThreadX => self.index(code, 0),
            Special::ThreadY => self.index(code, 1),
            Special::ThreadZ => self.index(code, 2),
            Special::BlockSizeX => self.size(code, 0),
            Special::BlockSizeY => self.size(code, 1),
            Special::BlockSizeZ => self.size(code, 2),
            Special::BlockX => of_grid(code, BuiltIn::WorkgroupId, 0),
            Special::BlockY => of_grid(code, BuiltIn::WorkgroupId, 1),
            Special::BlockZ => of_grid(code, BuiltIn::WorkgroupId, 2),
            Special::GridSizeX => of_grid(code, BuiltIn::NumWorkgroups, 0),
            Special::GridSizeY => of_grid(code, BuiltIn::NumWorkgroups, 1),
            Special::GridSizeZ => of_grid(code, BuiltIn::NumWorkgroups, 2),
            Special::Lane => code.built_in(BuiltIn::SubgroupLocalInvocationId, Data::Int(32)),
            Special::DynamicSharedBytes => unreachable!("it is a parameter of a `simt::Program`"),
        }
    }

    fn size(&self, code: &mut Code<'_>, axis: usize) -> Val {
        let given = code.op_constant(Op::ShiftRightLogical, self.shape, (axis * AXIS_BITS) as u64);
        let given = code.op_constant(Op::BitwiseAnd, given, (1 << AXIS_BITS) - 1);
        let (given, fixed) = (code.resize(given, Ty::I32), code.module.shape[axis]);
        let is_open = code.test_constant(Op::IEqual, fixed, 0);
        code.select(is_open, given, fixed)
    }

    fn index(&self, code: &mut Code<'_>, axis: usize) -> Val {
        let mut index = self.leader;
        for lower in 0..axis {
            let size = self.size(code, lower);
            index = code.op(Op::UDiv, index, size);
        }
        // On the last axis nothing wraps, and a constant spares the division.
        let (size, is_last) = (self.size(code, axis), is_last_axis(code, axis));
        let is_open = code.test_constant(Op::IEqual, code.module.shape[axis], 0);
        let is_unbounded = code.op(Op::LogicalAnd, is_last, is_open);
        let modulus = code.select_constant(is_unbounded, MAX_THREADS, size);
        index = code.op(Op::UMod, index, modulus);
        if axis > 0 {
            return index;
        }
        let rank = rank(code);
        let beyond = code.op(Op::ISub, rank, self.leader);
        code.op(Op::IAdd, index, beyond)
    }
}

/// Whether the module is built for blocks of size 1 on all later axes.
fn is_last_axis(code: &mut Code<'_>, axis: usize) -> Val {
    let later = code.module.shape.into_iter().skip(axis + 1);
    later.fold(code.constant(Ty::BOOL, 1), |so_far, size| {
        let is_one = code.test_constant(Op::IEqual, size, 1);
        code.op(Op::LogicalAnd, so_far, is_one)
    })
}

/// The thread's number in its block.
fn rank(code: &mut Code<'_>) -> Val {
    let ids = code.built_in(BuiltIn::LocalInvocationId, SIZES);
    let rank = code.extract(ids, 0);
    code.resize(rank, Ty::I32)
}

/// The rank of a thread in the same row of the block. Where no warp spans two rows it is that of the
/// first lane, which shows the compiler that the lanes share `tid.y` and `tid.z`. All must be active.
fn leader(code: &mut Code<'_>) -> Val {
    let (rank, width) = (rank(code), code.module.shape[0]);
    code.module.require(Capability::Groups);
    let operands = [code.scope(Scope::Subgroup), rank, code.constant(Ty::I32, 0)];
    let excess = code.op_constant(Op::UMod, width, WARP_LANES as u64);
    let (is_fixed, is_whole) = (code.test_constant(Op::INotEqual, width, 0), code.test_constant(Op::IEqual, excess, 0));
    let has_whole_warps = code.op(Op::LogicalAnd, is_fixed, is_whole);
    let has_one_row = is_last_axis(code, 0);
    let is_in_one_row = code.op(Op::LogicalOr, has_whole_warps, has_one_row);
    code.either(
        is_in_one_row,
        |code, whole| if whole { code.value(Op::GroupBroadcast, Ty::I32, operands) } else { rank },
    )
}

/// The offset of a parameter that an instruction reads, unless it is computed.
pub fn param_offset(function: &ir::Function, access: &ir::Access) -> Option<usize> {
    let address = function.as_constant(access.address).filter(|_| access.space == Space::Param)?;
    Some((address as u32).wrapping_add_signed(access.offset) as usize)
}

/// Whether a procedure or a computed address reads the parameter space.
fn needs_params_in_memory(kernel: &Kernel) -> bool {
    fn reads(function: &ir::Function) -> impl Iterator<Item = &ir::Access> {
        function
            .instructions()
            .filter_map(|value| function.op(value).access())
            .filter(|read| read.space == Space::Param)
    }
    reads(kernel.function()).any(|read| param_offset(kernel.function(), read).is_none())
        || kernel.procedures().any(|(_, procedure)| reads(procedure).next().is_some())
}
