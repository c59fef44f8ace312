//! Variables in global and constant memory, and their first contents.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use zerocopy::IntoBytes;

use super::layout::{extents, scalar_bytes};
use super::{FunctionId, GlobalId, Layout, Symbol, reference, reference_kind};
use crate::memfile;
use crate::ptx::ast::{self, Initializer, StateSpace, Variable};
use crate::ptx::lower::DataType;
use crate::texture::{Declaration, Kind};

/// A variable that the driver allocates in each context.
#[derive(Clone, Debug, Default)]
pub struct Global {
    /// Its name, mangled as in the PTX.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its alignment, a power of two.
    pub align: u32,
    /// Whether it is in the `.const` space.
    pub constant: bool,
    /// Whether the host reaches it at the same address.
    pub managed: bool,
    /// Present if it is a texture, sampler or surface reference.
    pub(crate) reference: Option<Declaration>,
    pub(in crate::ptx) element_bytes: u32,
    /// The functions whose addresses it starts with.
    pub(in crate::ptx) functions: Vec<FunctionId>,
    pub(super) initial: Vec<u8>,
    pub(super) relocations: Vec<Relocation>,
}

/// Some bytes of a variable's address, inside another's contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Relocation {
    pub offset: usize,
    pub target: GlobalId,
    pub addend: i64,
    /// Which bytes of the address go there.
    pub part: Range<usize>,
}

impl Global {
    pub(super) fn new(variable: &Variable<'_>, layout: Layout) -> Self {
        Self {
            name: variable.name.into(),
            bytes: layout.bytes,
            align: layout.align,
            constant: variable.space == StateSpace::Const,
            managed: variable.attributes.managed,
            reference: reference_kind(variable).map(Declaration::new),
            element_bytes: layout.element_bytes,
            functions: Vec::new(),
            initial: Vec::new(),
            relocations: Vec::new(),
        }
    }

    /// The variables whose addresses it starts with.
    pub(crate) fn targets(&self) -> impl Iterator<Item = GlobalId> {
        self.relocations.iter().map(|relocation| relocation.target)
    }

    /// Its first bytes, given where the program's variables lie. The rest are zero.
    pub fn initial_bytes(&self, mut address_of: impl FnMut(GlobalId) -> u64) -> Result<Vec<u8>, memfile::Error> {
        let mut bytes = memfile::copied(&self.initial)?;
        for Relocation { offset, target, addend, part } in &self.relocations {
            let address = address_of(*target).wrapping_add_signed(*addend).to_le_bytes();
            bytes[*offset..][..part.len()].copy_from_slice(&address[part.clone()]);
        }
        Ok(bytes)
    }

    /// Makes it a reference, or an array of them, with nothing bound.
    pub(super) fn declare(&mut self, declaration: Declaration) {
        let descriptor = declaration.descriptor();
        self.initial.clear();
        for _ in 0..self.bytes as usize / size_of_val(&descriptor) {
            self.initial.extend_from_slice(descriptor.as_bytes());
        }
        self.reference = Some(declaration);
    }

    pub(crate) fn reference_kind(&self) -> Option<Kind> {
        self.reference.map(|declaration| declaration.kind)
    }
}

/// Evaluates initialisers.
pub struct Filler<'a> {
    /// What a name stands for where the variable is declared.
    pub find: &'a dyn Fn(&str) -> Option<Symbol>,
    /// Those of the program's constants.
    pub short_addresses: &'a BTreeMap<GlobalId, u64>,
    /// What is left of `limit`.
    pub room: &'a mut usize,
    pub limit: usize,
}

impl Filler<'_> {
    pub fn fill(&mut self, global: &mut Global, variable: &Variable<'_>) -> Result<(), String> {
        if let Some(mut declaration) = global.reference {
            variable
                .initializer
                .iter()
                .try_for_each(|initializer| reference::initialise(&mut declaration, initializer))?;
            self.make_room(global, global.bytes, 0)?;
            global.declare(declaration);
        } else if let Some(initializer) = &variable.initializer {
            self.nested(global, variable.ty, initializer, &extents(variable).collect::<Vec<_>>(), 0..global.bytes)?;
        }
        global.initial.shrink_to_fit();
        *self.room -= global.initial.len();
        Ok(())
    }

    /// Fills the bytes `within` a variable, which hold an array with these extents.
    fn nested(
        &mut self,
        global: &mut Global,
        ty: ast::Type,
        initializer: &Initializer<'_>,
        extents: &[u64],
        within: Range<u64>,
    ) -> Result<(), String> {
        match (initializer, extents) {
            (Initializer::List(elements), &[extent, ref inner @ ..]) => {
                if elements.len() as u64 > extent {
                    return Err(format!("the initialiser lists {} elements where {extent} fit", elements.len()));
                }
                let stride = (within.end - within.start) / extent.max(1);
                (0..).zip(elements).try_for_each(|(index, element)| {
                    let start = within.start + index * stride;
                    self.nested(global, ty, element, inner, start..start + stride)
                })
            }
            (Initializer::Constant(constant), []) => {
                let bits = DataType::declared(ty).and_then(|ty| ty.encode(*constant));
                let bits =
                    bits.ok_or_else(|| format!("the initialiser holds a value that is no `.{}`", ty.keyword()))?;
                self.write(global, within.start, &bits.to_le_bytes()[..scalar_bytes(ty) as usize]).map(drop)
            }
            (Initializer::Symbol(symbol), []) => self.address(global, ty, symbol, within.start),
            _ => Err("the initialiser's braces do not match the variable's dimensions".into()),
        }
    }

    fn address(&mut self, global: &mut Global, ty: ast::Type, symbol: &ast::Symbol<'_>, at: u64) -> Result<(), String> {
        let name = symbol.name;
        let part = match (symbol.byte.map(usize::from), scalar_bytes(ty) as usize) {
            (Some(byte), _) => byte..byte + 1,
            (None, bytes @ (4 | 8)) => 0..bytes,
            (None, _) => return Err(format!("the address of `{name}` does not fit a `.{}`", ty.keyword())),
        };
        match (self.find)(name) {
            Some(Symbol::Function(function)) => {
                global.functions.push(function);
                self.write(global, at, &function.address().wrapping_add_signed(symbol.offset).to_le_bytes()[part])?;
            }
            Some(Symbol::Global(target))
                if let Some(short) =
                    self.short_addresses.get(&target).filter(|_| part.len() == 4 && !symbol.generic) =>
            {
                self.write(global, at, &short.wrapping_add_signed(symbol.offset).to_le_bytes()[part])?;
            }
            Some(Symbol::Global(target)) => {
                let offset = self.write(global, at, &[0; 8][part.clone()])?;
                global.relocations.push(Relocation { offset, target, addend: symbol.offset, part });
            }
            Some(Symbol::Undefined) => return Err(format!("`{name}` is not defined in any unit")),
            _ => return Err(format!("`{name}` is not a function or a global or constant variable of this module")),
        }
        Ok(())
    }

    /// Adds bytes beyond those written so far, and gives their offset.
    fn write(&self, global: &mut Global, at: u64, bytes: &[u8]) -> Result<usize, String> {
        let offset = self.make_room(global, at, bytes.len())?;
        global.initial.resize(offset, 0);
        global.initial.extend_from_slice(bytes);
        Ok(offset)
    }

    /// Lets a variable's contents go on for `bytes` after an offset, and gives that.
    fn make_room(&self, global: &mut Global, at: u64, bytes: usize) -> Result<usize, String> {
        let offset = usize::try_from(at).ok().filter(|offset| offset.saturating_add(bytes) <= *self.room);
        let offset = offset.ok_or_else(|| format!("the module's initialisers span over {} bytes", self.limit))?;
        let more = (offset + bytes).saturating_sub(global.initial.len());
        global.initial.try_reserve(more).map(|()| offset).map_err(|_| "there is no memory for the initialiser".into())
    }
}
