//! Linking: gives each name of each unit its meaning (11.6).
//!
//! A name with no linkage belongs to its unit. Of the definitions of any other, a `.visible` one wins,
//! then the largest `.common` one, then the first `.weak` one. A name that nobody defines is no error
//! here: it fails the kernels that use it.

use alloc::string::String;
use alloc::vec::Vec;

use hashbrown::hash_map::Entry as MapEntry;
use hashbrown::{HashMap, HashSet};

use super::global::Filler;
use super::inner::{Inner, InnerKey, InnerVariable, inner_key};
use super::symbols::Routine;
use super::{Entry, Global, GlobalId, Layout, Program, Prototype, Symbol, Unit, library, reference_kind};
use crate::ptx::ast::{Function, FunctionKind, Item, Linkage, Module, StateSpace, Variable};
use crate::ptx::{Check, Definition, Diagnostic, Limits, Source, Span};

type Result<T = ()> = core::result::Result<T, Diagnostic>;

/// Links the user's units, and those of the driver's library that they ask for.
pub fn link(mut sources: Vec<Source>, check: Check, limits: Limits) -> Result<Program> {
    let mut tally = Tally { elements: 0, limits };
    let inputs = sources.iter().map(|source| Input::new(source, check, false, &mut tally));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let wanted = library::UNITS.iter().filter(|(_, names)| inputs.iter().any(|input| input.declares_any(names)));
    let supplied = wanted.map(|&(text, _)| Source::of_library(text)).collect::<Result<Vec<_>>>()?;
    let library_inputs = supplied.iter().map(|source| Input::new(source, Check::Lazy, true, &mut tally));
    let inputs = inputs.into_iter().map(Ok).chain(library_inputs).collect::<Result<_>>()?;
    let (mut program, tables) = bind(inputs, limits)?;

    let user_units = sources.len();
    sources.extend(supplied);
    for (unit, (source, Table { target, symbols, inner })) in sources.into_iter().zip(tables).enumerate() {
        program.units.push(Unit {
            source,
            target,
            symbols,
            inner,
            is_library: unit >= user_units,
            names: spin::Once::new(),
        });
    }
    Ok(program)
}

/// A program that lacks only its units, and the table of each.
fn bind(inputs: Vec<Input<'_>>, limits: Limits) -> Result<(Program, Vec<Table>)> {
    let mut linker = Linker { program: Program::default(), exports: HashMap::new(), shared_variables: 0, limits };
    let winners = choose_definitions(&inputs)?;
    let mut tables = Vec::new();
    for (unit, input) in inputs.iter().enumerate() {
        tables.push(linker.define(unit, input, |name| winners.get(name).is_none_or(|winner| winner.unit == unit))?);
    }
    let mut room = limits.initial_bytes;
    for (unit, (input, table)) in inputs.iter().zip(&mut tables).enumerate() {
        let defined = input.variables().filter(|variable| variable.linkage != Some(Linkage::Extern));
        let defined: Vec<_> = defined.filter(|variable| table.symbols.contains_key(variable.name)).collect();
        linker.resolve(unit, input, table)?;
        linker.initialise(input, table, &defined, &mut room)?;
    }
    Ok((linker.program, tables))
}

/// The syntax trees of all the units so far, which are held at once.
struct Tally {
    elements: u64,
    limits: Limits,
}

impl Tally {
    fn add(&mut self, elements: u64, source: &Source, span: Span) -> Result {
        self.elements += elements;
        if self.elements > self.limits.elements {
            return Err(source.error(span, self.limits.too_many_elements()));
        }
        Ok(())
    }
}

/// One unit's declarations.
struct Input<'a> {
    source: &'a Source,
    target: u32,
    is_library: bool,
    items: Vec<Item<'a, Definition>>,
    inner_variables: Vec<InnerVariable<'a>>,
}

/// What an item defines, as far as other units care.
struct Claim<'a> {
    span: Span,
    name: &'a str,
    linkage: Option<Linkage>,
    bytes: u64,
}

impl<'a> Input<'a> {
    fn new(source: &'a Source, check: Check, is_library: bool, tally: &mut Tally) -> Result<Self> {
        let (module, elements) = source.counted_index(check)?;
        let target = target_of(&module).map_err(|cause| source.error(module.span, cause))?;
        tally.add(elements, source, module.span)?;
        let mut input = Self { source, target, is_library, items: module.items, inner_variables: Vec::new() };
        let mut inner = Inner::default();
        for body in input.functions().filter_map(|function| function.body) {
            tally.add(inner.search(source, body), source, body.start)?;
        }
        input.items.extend(inner.references);
        input.inner_variables = inner.variables;
        Ok(input)
    }

    fn functions(&self) -> impl Iterator<Item = &Function<'a, Definition>> {
        self.items.iter().filter_map(|item| if let Item::Function(function) = item { Some(function) } else { None })
    }

    fn variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.items.iter().filter_map(|item| if let Item::Variable(variable) = item { Some(variable) } else { None })
    }

    fn declares_any(&self, names: &[&str]) -> bool {
        self.functions().any(|function| function.body.is_none() && names.contains(&function.name))
    }

    fn layout(&self, variable: &Variable<'_>) -> Result<Layout> {
        Layout::of(variable).map_err(|cause| self.source.error(variable.span, cause))
    }

    /// Its definitions, each with its item. Aliases come last, after whatever they stand for.
    fn claims(&self) -> Result<Vec<(Claim<'a>, &Item<'a, Definition>)>> {
        let declared: HashMap<_, _> = self.functions().map(|function| (function.name, function.linkage)).collect();
        let mut claims = Vec::new();
        for item in &self.items {
            let (span, name, linkage, bytes) = match *item {
                Item::Function(Function { span, name, linkage, body: Some(_), .. }) => (span, name, linkage, 0),
                Item::Variable(ref variable @ Variable { span, name, linkage, .. }) => match linkage {
                    Some(Linkage::Extern) => continue,
                    Some(Linkage::Common) => (span, name, linkage, self.layout(variable)?.bytes),
                    _ => (span, name, linkage, 0),
                },
                Item::Alias { span, name, .. } => (span, name, declared.get(name).copied().flatten(), 0),
                _ => continue,
            };
            claims.push((Claim { span, name, linkage, bytes }, item));
        }
        claims.sort_by_key(|(_, item)| matches!(item, Item::Alias { .. }));
        Ok(claims)
    }
}

/// The number in a module's target, if its header is one that we can run.
fn target_of(module: &Module<'_, Definition>) -> core::result::Result<u32, &'static str> {
    // The manual's default is 32 bits, but that of ptxas is the machine's size.
    if module.address_size == Some(32) {
        return Err("Cutover does not support 32-bit addresses; the module needs `.address_size 64`");
    }
    if module.targets.contains(&"map_f64_to_f32") {
        return Err("Cutover does not support the target `map_f64_to_f32`");
    }
    let number = |word: &&str| {
        let rest = word.strip_prefix("sm_").or_else(|| word.strip_prefix("compute_"))?;
        rest.strip_suffix(['a', 'f']).unwrap_or(rest).parse().ok()
    };
    module.targets.iter().find_map(number).ok_or("`.target` names no architecture, such as `sm_86`")
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Weak,
    Common { bytes: u64 },
    Visible,
}

struct Winner {
    unit: usize,
    line: u32,
    strength: Strength,
}

/// Which unit's definition counts, for each name that has linkage.
fn choose_definitions<'a>(inputs: &[Input<'a>]) -> Result<HashMap<&'a str, Winner>> {
    let mut winners = HashMap::<_, Winner>::new();
    for (unit, input) in inputs.iter().enumerate() {
        let mut seen = HashSet::new();
        for (Claim { span, name, linkage, bytes }, _) in input.claims()? {
            if !seen.insert(name) {
                return Err(input.source.error(span, format_args!("`{name}` is defined twice")));
            }
            let strength = match linkage {
                None => continue,
                Some(Linkage::Weak) => Strength::Weak,
                Some(Linkage::Common) => Strength::Common { bytes },
                Some(Linkage::Visible | Linkage::Extern) => Strength::Visible,
            };
            match winners.get(name) {
                Some(&Winner { unit, line, strength: Strength::Visible }) if strength == Strength::Visible => {
                    let other = inputs[unit].source.name().unwrap_or_default();
                    let cause = format_args!("`{name}` is defined twice: here, and in {other} at line {line}");
                    return Err(input.source.error(span, cause));
                }
                Some(winner) if winner.strength >= strength => {}
                _ => _ = winners.insert(name, Winner { unit, line: span.line, strength }),
            }
        }
    }
    Ok(winners)
}

/// The parts of a [`Unit`] that linking finds.
struct Table {
    target: u32,
    symbols: HashMap<String, Symbol>,
    inner: HashMap<InnerKey, Symbol>,
}

struct Linker<'a> {
    program: Program,
    /// The names that all units share.
    exports: HashMap<&'a str, Symbol>,
    shared_variables: u32,
    limits: Limits,
}

impl<'a> Linker<'a> {
    /// Adds the definitions of a unit that are its own or that `wins`.
    fn define(&mut self, unit: usize, input: &Input<'a>, wins: impl Fn(&str) -> bool) -> Result<Table> {
        let mut table = Table { target: input.target, symbols: HashMap::new(), inner: HashMap::new() };
        // Bodies that lost to another unit's, which an alias can still stand for.
        let (mut overridden, mut revived) = (HashMap::new(), HashMap::new());
        for (Claim { span, name, linkage, .. }, item) in input.claims()? {
            if linkage.is_some() && !wins(name) {
                overridden.insert(name, item);
                continue;
            }
            let symbol = match item {
                Item::Function(function) => self.add_function(unit, input, function)?,
                Item::Variable(variable) => self.add_variable(input, variable)?,
                Item::Alias { target, .. } => match (table.symbols.get(*target), overridden.get(target)) {
                    (Some(&function @ Symbol::Function(_)), _) => function,
                    (_, Some(Item::Function(function))) => match revived.get(target) {
                        Some(&symbol) => symbol,
                        None => *revived.entry(target).or_insert(self.add_function(unit, input, function)?),
                    },
                    _ => return Err(input.source.error(span, format_args!("`{target}` is not a function"))),
                },
                _ => continue,
            };
            table.symbols.insert(name.into(), symbol);
            if linkage.is_some() {
                self.exports.insert(name, symbol);
                self.program.names.insert(name.into(), symbol);
            } else {
                self.program.names.entry_ref(name).or_insert(symbol);
            }
        }
        for InnerVariable { variable, .. } in &input.inner_variables {
            table.inner.insert(inner_key(variable), self.add_variable(input, variable)?);
        }
        Ok(table)
    }

    fn add_function(&mut self, unit: usize, input: &Input<'_>, function: &Function<'_, Definition>) -> Result<Symbol> {
        let Program { routines, entries, .. } = &mut self.program;
        let prototype = Prototype::of(&function.signature).map_err(|cause| input.source.error(function.span, cause))?;
        let entry = (function.kind == FunctionKind::Entry && function.body.is_some()).then_some(entries.len());
        let id = routines.push(Routine { kind: function.kind, prototype, unit, definition: function.body, entry });
        if entry.is_some() {
            entries.push(Entry::new(input.source, input.target, function, id)?);
        }
        Ok(Symbol::Function(id))
    }

    fn add_variable(&mut self, input: &Input<'_>, variable: &Variable<'_>) -> Result<Symbol> {
        if let Some(kind) =
            reference_kind(variable).filter(|_| !matches!(variable.space, StateSpace::Global | StateSpace::Tex))
        {
            return Err(input.source.error(variable.span, format_args!("a {kind} must be in the `.global` space")));
        }
        Ok(match variable.space {
            StateSpace::Shared if variable.linkage == Some(Linkage::Extern) => {
                Symbol::DynamicShared(input.layout(variable)?)
            }
            _ if variable.linkage == Some(Linkage::Extern) => Symbol::Undefined,
            StateSpace::Shared => {
                self.shared_variables += 1;
                Symbol::Shared(self.shared_variables, input.layout(variable)?)
            }
            StateSpace::Global | StateSpace::Const | StateSpace::Tex => {
                Symbol::Global(self.add_global(Global::new(variable, input.layout(variable)?)))
            }
            _ => Symbol::Unsupported("registers, parameters and local variables outside a function"),
        })
    }

    fn add_global(&mut self, global: Global) -> GlobalId {
        let Program { globals, short_addresses, .. } = &mut self.program;
        if global.constant {
            let end =
                short_addresses.last_key_value().map_or(0, |(&last, start)| start.wrapping_add(globals[last].bytes));
            // The gap keeps the end of one apart from the start of the next.
            let align = u64::from(global.align);
            short_addresses.insert(globals.next_key(), end.wrapping_add(align) & align.wrapping_neg());
        }
        globals.push(global)
    }

    /// Gives a meaning to the names that a unit does not define, or whose definition there lost.
    fn resolve(&mut self, unit: usize, input: &Input<'a>, table: &mut Table) -> Result {
        for item in &input.items {
            let (Item::Function(Function { name, .. }) | Item::Variable(Variable { name, .. })) = *item else {
                continue;
            };
            let MapEntry::Vacant(vacant) = table.symbols.entry(name.into()) else { continue };
            let known = library::hook(name).filter(|_| input.is_library).or(self.exports.get(name).copied());
            vacant.insert(match (item, known) {
                _ if library::launches_from_device(name) => Symbol::Unsupported("launches from the device"),
                (Item::Function(_), Some(symbol)) => symbol,
                (Item::Function(function), None) => {
                    let undefined = self.add_function(unit, input, function)?;
                    self.exports.insert(name, undefined);
                    undefined
                }
                // Dynamic shared memory may go by any name, even that of another unit's function.
                (Item::Variable(variable), Some(symbol))
                    if (variable.space == StateSpace::Shared) == matches!(symbol, Symbol::Shared(..)) =>
                {
                    symbol
                }
                (Item::Variable(variable), _) => self.add_variable(input, variable)?,
                _ => continue,
            });
        }
        Ok(())
    }

    /// Evaluates the initialisers of the variables that a unit has `defined`, and of those in its functions.
    fn initialise(&mut self, input: &Input<'_>, table: &Table, defined: &[&Variable<'_>], room: &mut usize) -> Result {
        let is_misplaced = |variable: &&Variable<'_>| {
            let is_global = matches!(variable.space, StateSpace::Global | StateSpace::Const);
            variable.initializer.is_some() && (variable.linkage == Some(Linkage::Extern) || !is_global)
        };
        if let Some(variable) = input.variables().find(is_misplaced) {
            let cause = "only a global or constant variable defined here can have an initialiser";
            return Err(input.source.error(variable.span, cause));
        }
        let (Program { globals, short_addresses, .. }, limit) = (&mut self.program, self.limits.initial_bytes);
        let mut fill = |variable: &Variable<'_>, symbol, find: &dyn Fn(&str) -> Option<Symbol>| match symbol {
            Symbol::Global(global) => Filler { find, short_addresses, room: &mut *room, limit }
                .fill(&mut globals[global], variable)
                .map_err(|cause| input.source.error(variable.span, cause)),
            _ => Ok(()),
        };
        let at_top = |name: &str| table.symbols.get(name).copied();
        for variable in defined {
            fill(variable, table.symbols[variable.name], &at_top)?;
        }
        for InnerVariable { variable, neighbours } in &input.inner_variables {
            let neighbour = |name: &str| neighbours.get(name).map(|&offset| table.inner[&(offset, name.into())]);
            fill(variable, table.inner[&inner_key(variable)], &|name| neighbour(name).or_else(|| at_top(name)))?;
        }
        Ok(())
    }
}
