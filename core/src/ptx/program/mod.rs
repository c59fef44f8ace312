//! A linked program: its kernels and variables, and the way from a kernel to IR.
//!
//! Loading reads only the top level. A function's body is parsed each time a kernel that reaches it
//! is lowered.

mod entry;
mod global;
mod inner;
mod interface;
mod layout;
mod library;
mod link;
mod locate;
mod reference;
mod symbols;
mod uses;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use cranelift_entity::{PrimaryMap, entity_impl};
use hashbrown::HashMap;

pub(crate) use entry::MAX_PARAMETER_BYTES;
pub use entry::{Entry, Parameter};
pub use global::Global;
use inner::InnerKey;
pub(super) use inner::inner_key;
pub use interface::{Interface, InterfaceError};
pub(super) use layout::Layout;
use locate::Names;
pub(super) use locate::Place;
pub use locate::{Annotations, Location, SourceFrame};
pub(super) use reference::reference_kind;
use symbols::Routine;
pub(super) use symbols::{Formal, FunctionId, Prototype, Symbol};

use super::{Check, Diagnostic, Limits, Source, lower};
use crate::texture::Kind;
use crate::{image, ir};

/// A variable of a [`Program`] in global or constant memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GlobalId(u32);
entity_impl!(GlobalId, "global");

/// A value that the driver passes to a kernel after its own arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hidden {
    /// Where a variable lies.
    Global(GlobalId),
    /// Where the blocks of a cooperative launch meet, or 0 in any other launch.
    GridBarrier,
    /// The context's buffer for `printf` and `assert`.
    Messages,
    /// The size of that buffer.
    MessageBytes,
    /// The context's heap for `malloc`.
    Heap,
    /// How many granules that heap has.
    HeapGranules,
    /// The context's table of [`Hidden::VERSION_BYTES`], which makes accesses to 16 bytes indivisible.
    Versions,
    /// The number of the launch in its context.
    LaunchNumber,
}

impl Hidden {
    /// The size of [`Hidden::Versions`], a power of two. The table starts as zeros.
    pub(crate) const VERSION_BYTES: u64 = 16 << 10;
}

/// A kernel as IR.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// The kernel and the functions that it reaches.
    pub module: ir::Module,
    /// The hidden arguments in order, of eight bytes each.
    pub hidden: Vec<Hidden>,
    /// Where the first of them lies in the parameter space.
    pub hidden_offset: u32,
    /// The part of the module's shared memory that is not the program's own, and counts against no limit.
    pub(crate) reserved_shared_bytes: u32,
    /// Present if it is for a checker.
    pub(crate) annotations: Option<Annotations>,
}

impl Lowered {
    /// The kernel as a backend gets it, and what the driver must know to launch it.
    pub fn prepare(self, options: &ir::Options) -> Result<(ir::Kernel, Frame), ir::Error> {
        let Self { module, hidden, hidden_offset, reserved_shared_bytes, .. } = self;
        let kernel = ir::prepare(module, options)?;
        let (shared_bytes, local_bytes) = (kernel.shared_bytes() - reserved_shared_bytes, kernel.local_bytes());
        Ok((kernel, Frame { hidden, hidden_offset, shared_bytes, local_bytes }))
    }
}

/// What is known of a kernel only once it is compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// As in [`Lowered`].
    pub(crate) hidden: Vec<Hidden>,
    pub(crate) hidden_offset: u32,
    /// The static shared memory that is the program's own.
    pub(crate) shared_bytes: u32,
    /// Each thread's local memory.
    pub(crate) local_bytes: u32,
}

impl Frame {
    /// The static shared memory that is the program's own.
    pub fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// The size of the parameter space, which the hidden arguments end.
    pub(crate) fn param_bytes(&self) -> usize {
        self.hidden_offset as usize + self.hidden.len() * size_of::<u64>()
    }
}

/// One text and the names at its top level.
#[derive(Debug)]
pub(super) struct Unit {
    pub source: Source,
    /// The compute capability that it is written for: 86 for `sm_86`.
    pub target: u32,
    pub symbols: HashMap<String, Symbol>,
    /// The global and constant variables that its functions define.
    pub inner: HashMap<InnerKey, Symbol>,
    /// Whether the text is the driver's own.
    pub is_library: bool,
    names: spin::Once<Names>,
}

/// One or more PTX modules, ready to have their kernels lowered.
#[derive(Debug, Default)]
pub struct Program {
    entries: Vec<Entry>,
    globals: PrimaryMap<GlobalId, Global>,
    /// Where each constant would be if they lay one after another, for kernels that keep such addresses in 32 bits.
    pub(super) short_addresses: BTreeMap<GlobalId, u64>,
    /// What the host finds by name: a definition with linkage, or else the first without.
    names: HashMap<String, Symbol>,
    /// The user's texts, then those of the driver's library that they use.
    pub(super) units: Vec<Unit>,
    pub(super) routines: PrimaryMap<FunctionId, Routine>,
    /// All that an indirect call can reach. Finding them reads every body, so it waits until needed.
    addressed: spin::Once<Vec<FunctionId>>,
}

impl Program {
    /// Loads PTX text. With [`Check::Syntax`], invalid PTX in any function is an error here. What is
    /// only unsupported fails later, in the kernels that reach it.
    pub fn load(bytes: impl Into<Vec<u8>>, check: Check) -> Result<Self, Diagnostic> {
        Self::from_sources(vec![Source::new(bytes)?], check, Limits::DEFAULT)
    }

    /// As [`Program::load`], for units that may refer to each other. Of several, messages call those
    /// that have no name by their number.
    pub fn link(units: Vec<image::Unit<'_>>, check: Check) -> Result<Self, Diagnostic> {
        Self::link_within(units, check, Limits::DEFAULT)
    }

    /// The same, for other limits than the usual ones.
    pub fn link_within(units: Vec<image::Unit<'_>>, check: Check, limits: Limits) -> Result<Self, Diagnostic> {
        let several = units.len() > 1;
        let source = |(mut unit, number): (image::Unit<'_>, usize)| {
            unit.name = unit.name.or_else(|| several.then(|| format!("unit {number}")));
            Source::of(unit, limits)
        };
        Self::from_sources(units.into_iter().zip(1..).map(source).collect::<Result<_, _>>()?, check, limits)
    }

    fn from_sources(sources: Vec<Source>, check: Check, limits: Limits) -> Result<Self, Diagnostic> {
        let program = link::link(sources, check, limits)?;
        if check == Check::Syntax {
            lower::check(&program)?;
        }
        Ok(program)
    }

    /// Whether the driver has its own answer to a call of a function that no unit defines.
    pub(crate) fn supplies(name: &str) -> bool {
        library::UNITS.iter().any(|(_, names)| names.contains(&name)) || library::launches_from_device(name)
    }

    /// Gives a `.maxntid` to the kernels that have none, or with `replace` to all.
    pub(crate) fn limit_threads(&mut self, threads: u32, replace: bool) {
        let unlimited = self.entries.iter_mut().filter(|entry| replace || entry.max_threads.is_none());
        unlimited.for_each(|entry| entry.max_threads = Some(threads));
    }

    /// About how much memory it holds.
    pub fn held_bytes(&self) -> usize {
        const DECLARATION_BYTES: usize = 256;
        const PARAMETER_BYTES: usize = 32;
        // A name is kept in several tables.
        let declared = |name: &String| DECLARATION_BYTES + 4 * name.len();
        let texts = self.units.iter().map(|unit| {
            let names = unit.symbols.keys().chain(unit.inner.keys().map(|(_, name)| name));
            DECLARATION_BYTES + unit.source.held_bytes() + names.map(declared).sum::<usize>()
        });
        let contents = self.globals.values().map(|Global { initial, relocations, functions, .. }| {
            DECLARATION_BYTES + initial.capacity() + size_of_val(&relocations[..]) + size_of_val(&functions[..])
        });
        let formals = self
            .routines
            .values()
            .map(|Routine { prototype, .. }| PARAMETER_BYTES * (prototype.parameters.len() + prototype.results.len()));
        texts.chain(contents).chain(formals).sum()
    }

    /// Its kernels, in the order of the text.
    pub fn kernels(&self) -> &[Entry] {
        &self.entries
    }

    /// The place of a kernel in [`Program::kernels`].
    pub fn find_kernel(&self, name: &str) -> Option<usize> {
        match self.names.get(name)? {
            Symbol::Function(function) => self.routines[*function].entry,
            _ => None,
        }
    }

    /// Its variables in global and constant memory.
    pub fn globals(&self) -> &PrimaryMap<GlobalId, Global> {
        &self.globals
    }

    /// The variable in global or constant memory with a name.
    pub fn find_global(&self, name: &str) -> Option<GlobalId> {
        self.find_variable(name, None)
    }

    /// The reference of some kind with a name, or with no kind the plain variable.
    pub(crate) fn find_variable(&self, name: &str, kind: Option<Kind>) -> Option<GlobalId> {
        match *self.names.get(name)? {
            Symbol::Global(global) if self.globals[global].reference_kind() == kind => Some(global),
            _ => None,
        }
    }

    /// Whether a variable's address is in the first contents of any.
    pub(crate) fn is_in_initialiser(&self, variable: GlobalId) -> bool {
        self.globals.values().flat_map(Global::targets).any(|target| target == variable)
    }

    /// Turns one of [`Program::kernels`] into IR.
    pub fn lower(&self, kernel: &Entry) -> Result<Lowered, Diagnostic> {
        self.lower_with(kernel, &ir::Options::default())
    }

    /// The same, for other options than the usual ones.
    pub fn lower_with(&self, kernel: &Entry, options: &ir::Options) -> Result<Lowered, Diagnostic> {
        lower::kernel(self, kernel, options)
    }
}
