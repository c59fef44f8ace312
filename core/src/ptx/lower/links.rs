//! What the functions of one kernel share: callees, hidden arguments and shared memory.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use cranelift_entity::PrimaryMap;
use hashbrown::HashMap;

use super::error::{Result, invalid, unsupported};
use super::reserved::Needs;
use crate::check::{Element, GUARD_BYTES, Variable};
use crate::ir::emit::{Bits, Emitter};
use crate::ir::work::{Budget, Meter};
use crate::ir::{Access, Binary, Callee, Function, Module, Native, Op, Options, Space, Type, Value};
use crate::ptx::program::{FunctionId, Layout, Place};
use crate::ptx::{Annotations, Hidden, Lowered, Program, Span};

const HIDDEN_BYTES: u32 = 8;
/// The least alignment of dynamic shared memory: that of the widest vector.
const DYNAMIC_SHARED_ALIGN: u32 = 16;
/// More than any device has. It keeps offsets and their padding inside 32 bits.
const MAX_SHARED_BYTES: u32 = 1 << 30;

/// Everything that a kernel has reached so far.
pub struct Links {
    /// Functions are lowered in this order, so `functions` is a prefix of it. An expansion has no id.
    reached: PrimaryMap<Callee, Option<FunctionId>>,
    callees: HashMap<FunctionId, Callee>,
    expansions: HashMap<String, Callee>,
    /// The expansions whose turn to join `functions` has not come.
    expanded: HashMap<Callee, Function>,
    functions: PrimaryMap<Callee, Function>,
    /// The values, blocks and slots in `functions`.
    size: usize,
    /// The most of those. A few jump tables or indirect calls can make very many.
    max_size: usize,
    is_too_large: bool,
    max_registers: usize,
    budget: Budget,
    /// False when one function is only being checked.
    follows_pointers: bool,
    /// The size of the kernel's own parameters.
    pub parameter_bytes: u32,
    native: &'static [Native],
    pub tile_products: bool,
    /// Present if the kernel is for a checker.
    annotations: Option<Annotations>,
    /// The part of `shared_bytes` that only keeps variables apart.
    guard_bytes: u32,
    /// What the instructions so far have asked for.
    pub needs: Needs,
    /// What has been set aside for them.
    pub granted: Needs,
    /// The reserved local memory.
    pub local_bytes: u32,
    hidden: Vec<Hidden>,
    hidden_offsets: HashMap<Hidden, u32>,
    shared_bytes: u32,
    shared_offsets: HashMap<u32, u32>,
    /// Absent while nothing uses dynamic shared memory.
    dynamic_align: Option<u32>,
    /// The instructions that wait to be told where dynamic shared memory starts.
    dynamic_starts: Vec<(Callee, Value)>,
}

impl Links {
    pub fn new(parameter_bytes: u32, options: &Options) -> Self {
        Self {
            reached: PrimaryMap::new(),
            callees: HashMap::new(),
            expansions: HashMap::new(),
            expanded: HashMap::new(),
            functions: PrimaryMap::new(),
            size: 0,
            // The passes remove about half.
            max_size: options.max_instructions.saturating_mul(2),
            is_too_large: false,
            max_registers: options.max_registers,
            budget: Budget::new(options.max_work),
            follows_pointers: true,
            parameter_bytes,
            native: options.native,
            tile_products: options.tile_products,
            annotations: options.checked.then(Annotations::default),
            guard_bytes: 0,
            needs: Needs::default(),
            granted: Needs::default(),
            local_bytes: 0,
            hidden: Vec::new(),
            hidden_offsets: HashMap::new(),
            shared_bytes: 0,
            shared_offsets: HashMap::new(),
            dynamic_align: None,
            dynamic_starts: Vec::new(),
        }
    }

    /// For lowering the kernel again, with what it turned out to need.
    pub fn with_needs_met(self, options: &Options) -> Self {
        let (granted, shared_bytes) = (self.needs, self.needs.shared_bytes());
        Self {
            granted,
            shared_bytes,
            local_bytes: granted.local_bytes(options.stack_bytes),
            ..Self::new(self.parameter_bytes, options)
        }
    }

    /// For checking one function, whose code is thrown away.
    pub fn for_checking(parameter_bytes: u32) -> Self {
        Self { follows_pointers: false, ..Self::new(parameter_bytes, &Options::default()) }
    }

    /// The operation, if the backend has it.
    pub fn claimed(&self, op: Native) -> Option<Native> {
        self.native.contains(&op).then_some(op)
    }

    /// The IR's line for an instruction.
    pub fn line(&mut self, function: FunctionId, span: Span) -> u32 {
        let Some(Annotations { places, .. }) = &mut self.annotations else { return span.line };
        places.push(Place { function, span, is_unaligned_barrier: false, element: None });
        places.len() as u32
    }

    /// For a checker, gives what follows a line of its own, as one element of the last instruction's vector.
    pub fn note_element(&mut self, emit: &Emitter, element: Element) {
        if let Some(Annotations { places, .. }) = &mut self.annotations
            && let Some(&place) = places.last()
        {
            places.push(Place { element: Some(element), ..place });
            emit.set_line(places.len() as u32);
        }
    }

    /// Says that the threads of a warp need not reach the last instruction together.
    pub fn note_unaligned_barrier(&mut self) {
        if let Some(place) = self.annotations.as_mut().and_then(|annotations| annotations.places.last_mut()) {
            place.is_unaligned_barrier = true;
        }
    }

    /// The functions that an indirect call must allow for.
    pub fn pointer_targets<'p>(&self, program: &'p Program) -> &'p [FunctionId] {
        if self.follows_pointers { program.addressed_functions() } else { &[] }
    }

    /// Refuses a kernel that has grown too large with the function that is being lowered.
    pub fn check_size(&self, emit: &Emitter) -> Result {
        let Self { max_size, max_registers, .. } = *self;
        let (size, registers) = emit.build(|builder| (size(builder.function), builder.function.variables.len()));
        if self.is_too_large || self.size + size > max_size {
            return Err(unsupported!("kernels of over {max_size} operations"));
        }
        if registers > max_registers {
            return Err(unsupported!("functions that use more than the limit of {max_registers} registers"));
        }
        Ok(())
    }

    /// Whether the kernel has room for so many more operations. If not, [`Links::check_size`] fails from now on.
    pub fn admits(&mut self, emit: &Emitter, operations: usize) -> bool {
        let fits = self.size + emit.build(|builder| size(builder.function)) + operations <= self.max_size;
        self.is_too_large |= !fits;
        fits
    }

    /// Pays for work that [`Links::check_size`] does not see, or would see too late.
    pub fn spend(&mut self, units: usize) -> Result {
        self.budget.units(units).map_err(|spent| unsupported!("so much: {spent}"))
    }

    /// A function's number in the IR. The first use queues it to be lowered.
    pub fn callee(&mut self, function: FunctionId) -> Callee {
        *self.callees.entry(function).or_insert_with(|| self.reached.push(Some(function)))
    }

    /// The number of a function that is not in the PTX. The first use of a key has `write` emit it.
    pub fn expansion(&mut self, key: String, write: impl FnOnce(&Emitter)) -> Callee {
        *self.expansions.entry(key).or_insert_with(|| {
            let emit = Emitter::new(&format!("expansion{}", self.reached.len()));
            write(&emit);
            let callee = self.reached.push(None);
            self.expanded.insert(callee, emit.finish());
            callee
        })
    }

    /// The function that [`Links::define`] takes next.
    pub fn next_pending(&self) -> Option<FunctionId> {
        self.reached.get(self.functions.next_key()).copied().flatten()
    }

    pub fn define(&mut self, function: Function) {
        let mut next = Some(function);
        while let Some(function) = next {
            self.size += size(&function);
            self.functions.push(function);
            next = self.expanded.remove(&self.functions.next_key());
        }
    }

    /// Reads a hidden argument.
    pub fn hidden<'e>(&mut self, emit: &'e Emitter, argument: Hidden) -> Bits<'e> {
        let next = self.hidden_end();
        let offset = *self.hidden_offsets.entry(argument).or_insert_with(|| {
            self.hidden.push(argument);
            next
        });
        emit.push(Op::Load(Access::weak(Space::Param, emit.word(offset).value, 0)), Type::B64)
    }

    fn hidden_start(&self) -> u32 {
        self.parameter_bytes.next_multiple_of(HIDDEN_BYTES)
    }

    fn hidden_end(&self) -> u32 {
        self.hidden_start() + HIDDEN_BYTES * self.hidden.len() as u32
    }

    /// Makes room in static shared memory.
    pub fn allocate_shared(&mut self, name: &str, layout: Layout) -> Result<u32> {
        self.guard_shared();
        let offset = layout.place(&mut self.shared_bytes).filter(|_| self.shared_bytes <= MAX_SHARED_BYTES);
        let offset = offset.ok_or_else(|| invalid!("the shared variables take over {MAX_SHARED_BYTES} bytes"))?;
        if let Some(annotations) = &mut self.annotations {
            let addresses = offset.into()..self.shared_bytes.into();
            annotations.shared_variables.push(Variable { name: name.into(), addresses });
        }
        Ok(offset)
    }

    /// For a checker, leaves a gap before what comes next in shared memory.
    fn guard_shared(&mut self) {
        let bytes = if self.annotations.is_some() { GUARD_BYTES } else { 0 };
        (self.shared_bytes, self.guard_bytes) = (self.shared_bytes + bytes, self.guard_bytes + bytes);
    }

    /// Where a shared variable lies that all functions know by one number.
    pub fn numbered_shared(&mut self, number: u32, name: &str, layout: Layout) -> Result<u32> {
        if let Some(&offset) = self.shared_offsets.get(&number) {
            return Ok(offset);
        }
        let offset = self.allocate_shared(name, layout)?;
        self.shared_offsets.insert(number, offset);
        Ok(offset)
    }

    /// The address of dynamic shared memory, which is known only when every function is lowered.
    pub fn dynamic_shared<'e>(&mut self, emit: &'e Emitter, align: u32) -> Bits<'e> {
        self.dynamic_align = self.dynamic_align.max(Some(align.max(DYNAMIC_SHARED_ALIGN)));
        let zero = emit.word(0).value;
        let start = emit.push(Op::Binary(Binary::Or, zero, zero), Type::B32);
        self.dynamic_starts.push((self.functions.next_key(), start.value));
        start
    }

    pub fn finish(mut self, max_threads: Option<u32>) -> Lowered {
        if self.shared_bytes > 0 || self.dynamic_align.is_some() {
            self.guard_shared();
        }
        let shared_bytes = self.shared_bytes.next_multiple_of(self.dynamic_align.unwrap_or(1));
        for &(callee, value) in &self.dynamic_starts {
            let function = &mut self.functions[callee];
            let start = function.constant(Type::B32, shared_bytes.into());
            function.values[value].op.map_operands(|_| start);
        }
        let (hidden_offset, param_bytes) = (self.hidden_start(), self.hidden_end());
        let module =
            Module { functions: self.functions, param_bytes, shared_bytes, local_bytes: self.local_bytes, max_threads };
        let reserved_shared_bytes = self.granted.shared_bytes();
        let annotations = self.annotations.map(|annotations| Annotations {
            reserved_shared_bytes,
            parameter_bytes: self.parameter_bytes,
            ..annotations
        });
        let reserved_shared_bytes = reserved_shared_bytes + self.guard_bytes;
        Lowered { module, hidden: self.hidden, hidden_offset, reserved_shared_bytes, annotations }
    }
}

fn size(function: &Function) -> usize {
    function.values.len() + function.blocks.len() + function.slots.len()
}
