//! Which functions and variables the bodies of functions name.

use alloc::vec::Vec;

use hashbrown::HashSet;

use super::{FunctionId, Program, Symbol};
use crate::ptx::Diagnostic;
use crate::ptx::ast::{Address, FunctionKind, Instruction, Operand, Statement};

/// An operand that names something at the top level of its unit.
struct Use<'a> {
    instruction: &'a Instruction<'a>,
    name: &'a str,
    symbol: Symbol,
    is_callee: bool,
}

impl Program {
    /// The device functions whose addresses are taken anywhere in the program, in order of address.
    /// The first call parses every function, since one kernel may store a pointer that another calls.
    pub(in crate::ptx) fn addressed_functions(&self) -> &[FunctionId] {
        if let Some(found) = self.addressed.get() {
            return found;
        }
        let mut found: Vec<_> = self.functions_in_initialisers().collect();
        for function in self.routines.keys() {
            self.for_each_use(function, |used| match used.symbol {
                Symbol::Function(function) if !used.is_callee => found.push(function),
                _ => {}
            });
        }
        found.retain(|&id| self.routines[id].kind == FunctionKind::Func && self.routines[id].definition.is_some());
        found.sort_unstable();
        found.dedup();
        self.addressed.call_once(|| found)
    }

    /// Fails if a kernel can reach an instruction that names something which no unit defines.
    pub(crate) fn require_definitions(&self) -> Result<(), Diagnostic> {
        let kernels = self.entries.iter().map(|entry| entry.function);
        let mut pending: Vec<_> = kernels.chain(self.functions_in_initialisers()).collect();
        let mut visited = HashSet::new();
        while let Some(function) = pending.pop() {
            if !visited.insert(function) {
                continue;
            }
            let source = &self.units[self.routines[function].unit].source;
            let mut outcome = Ok(());
            self.for_each_use(function, |Use { instruction, name, symbol, .. }| match symbol {
                Symbol::Function(used) if self.routines[used].definition.is_some() => pending.push(used),
                Symbol::Function(_) | Symbol::Undefined if outcome.is_ok() => {
                    outcome = Err(source.error(instruction.span, format_args!("`{name}` is not defined in any unit")));
                }
                _ => {}
            });
            outcome?;
        }
        Ok(())
    }

    fn functions_in_initialisers(&self) -> impl Iterator<Item = FunctionId> {
        self.globals.values().flat_map(|global| global.functions.iter().copied())
    }

    /// A function that does not parse never runs, so it uses nothing.
    fn for_each_use(&self, function: FunctionId, mut visit: impl FnMut(Use<'_>)) {
        let routine = &self.routines[function];
        let unit = &self.units[routine.unit];
        let Some((function, _)) = routine.definition.and_then(|definition| unit.source.valid_function(definition))
        else {
            return;
        };
        // The names of parameters and local variables, which hide those of the unit.
        let mut hiding: HashSet<_> =
            function.signature.results.iter().chain(&function.signature.parameters).map(|formal| formal.name).collect();
        walk(function.body.as_deref().unwrap_or_default(), &mut hiding, &mut |instruction, name, is_callee| {
            if let Some(&symbol) = unit.symbols.get(name) {
                visit(Use { instruction, name, symbol, is_callee });
            }
        });
    }
}

fn walk<'a>(
    statements: &'a [Statement<'a>],
    hiding: &mut HashSet<&'a str>,
    visit: &mut impl FnMut(&'a Instruction<'a>, &'a str, bool),
) {
    let mut declared = Vec::new();
    for statement in statements {
        match statement {
            Statement::Block(inner) => walk(inner, hiding, visit),
            Statement::Variable(variable)
                if variable.linkage.is_none() && variable.count.is_none() && hiding.insert(variable.name) =>
            {
                declared.push(variable.name);
            }
            Statement::Instruction(instruction) => {
                for operand in &instruction.operands {
                    let (elements, is_callee) = match operand {
                        Operand::List(elements) | Operand::Vector(elements) => (&elements[..], false),
                        _ => (core::slice::from_ref(operand), instruction.opcode == "call"),
                    };
                    for name in elements.iter().filter_map(name_in).filter(|name| !hiding.contains(name)) {
                        visit(instruction, name, is_callee);
                    }
                }
            }
            _ => {}
        }
    }
    for name in declared {
        hiding.remove(name);
    }
}

fn name_in<'a>(operand: &Operand<'a>) -> Option<&'a str> {
    match *operand {
        Operand::Name(name) | Operand::Offset(name, _) | Operand::Element(name, _) => Some(name),
        Operand::Address(Address { base, .. }) => base,
        _ => None,
    }
}
