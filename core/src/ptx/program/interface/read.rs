//! Reads an interface. The text is untrusted: what passes is within the bounds that a linked program keeps to.

use alloc::vec::Vec;
use core::iter::Peekable;
use core::str::{FromStr, SplitAsciiWhitespace};

use hashbrown::HashSet;

use super::{HIDDEN, Interface, InterfaceError, REFERENCES, VERSION};
use crate::backend::Limits;
use crate::image::precompiled::Object;
use crate::ir::simt::Layout;
use crate::ptx;
use crate::ptx::ast::FunctionKind;
use crate::ptx::program::global::Relocation;
use crate::ptx::program::reference::ADDRESS_MODES;
use crate::ptx::program::{Prototype, Routine, Symbol};
use crate::ptx::{Entry, Frame, Global, GlobalId, Hidden, MAX_PARAMETER_BYTES, Parameter};
use crate::texture::{Declaration, Descriptor};

/// An error is the name of a field of the present line.
type Result<T = (), E = &'static str> = core::result::Result<T, E>;

const ADDRESS_BYTES: usize = size_of::<u64>();

impl Interface {
    /// That of a file, which must have code for each of its kernels.
    pub fn of(object: &Object<'_>) -> Result<Self, InterfaceError> {
        let interface = Self::parse(&object.interface)?;
        let compiled: HashSet<_> = object.kernels.iter().copied().collect();
        match interface.program.entries.iter().find(|entry| !compiled.contains(entry.name.as_str())) {
            Some(entry) => Err(InterfaceError::NoCode(entry.name.clone())),
            None => Ok(interface),
        }
    }

    /// Its kernels, in order.
    pub fn kernels(&self) -> impl Iterator<Item = (&Entry, &Frame)> {
        self.program.entries.iter().zip(self.kernels.iter().map(|(frame, _)| frame))
    }

    /// Reads what [`Interface::write`] wrote, in this release or an earlier one.
    pub fn parse(text: &str) -> Result<Self, InterfaceError> {
        let bad = |field, line| InterfaceError::BadField { field, line };
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        match first.strip_prefix("cutover ").and_then(|version| version.parse().ok()).ok_or(bad("version", 1))? {
            VERSION => {}
            other => return Err(InterfaceError::Version(other)),
        }
        let body = rest.strip_suffix("end\n").ok_or_else(|| bad("end", text.lines().count()))?;
        let variables = body.lines().filter(|line| Words::of(line).flag("variable")).count();
        let mut reader = Reader { interface: Self::default(), variables, room: ptx::Limits::DEFAULT.initial_bytes };
        for (number, line) in (2..).zip(body.lines()) {
            reader.line(&mut Words::of(line)).map_err(|field| bad(field, number))?;
        }
        Ok(reader.interface)
    }
}

struct Reader {
    interface: Interface,
    /// How many the whole text has, since one may point to a later one.
    variables: usize,
    /// What is left of [`ptx::Limits::initial_bytes`].
    room: usize,
}

impl Reader {
    fn line(&mut self, words: &mut Words<'_>) -> Result {
        match words.next("keyword")? {
            "variable" => self.variable(words)?,
            "data" => self.data(words)?,
            "address" => self.address(words)?,
            "reference" => self.reference(words)?,
            "kernel" => self.kernel(words)?,
            "maxntid" => self.last_kernel()?.0.max_threads = Some(words.number("threads")?),
            "reqntid" => self.last_kernel()?.0.required_block = Some(words.shape()?),
            "reqnctapercluster" => self.last_kernel()?.0.required_cluster = Some(words.shape()?),
            "parameter" => self.parameter(words)?,
            "hidden" => self.hidden(words)?,
            _ => return Err("keyword"),
        }
        check(words.0.next().is_none(), "flag")
    }

    fn variable(&mut self, words: &mut Words<'_>) -> Result {
        let (name, bytes, align) = (words.name()?, words.number("size")?, words.number::<u32>("alignment")?);
        check(align.is_power_of_two(), "alignment")?;
        let (constant, managed) = (words.flag("const"), words.flag("managed"));
        let global = Global { name: name.into(), bytes, align, constant, managed, ..Global::default() };
        let id = self.interface.program.globals.push(global);
        if words.flag("private") { Ok(()) } else { self.define(name, Symbol::Global(id)) }
    }

    fn data(&mut self, words: &mut Words<'_>) -> Result {
        let (offset, digits) = (words.number("offset")?, words.next("bytes")?);
        let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return Err("bytes") };
        let digit = |digit: u8| char::from(digit).to_digit(16).ok_or("bytes");
        for (byte, &[high, low]) in self.contents(offset, pairs.len())?.initial[offset..].iter_mut().zip(pairs) {
            *byte = (digit(high)? << 4 | digit(low)?) as u8;
        }
        Ok(())
    }

    fn address(&mut self, words: &mut Words<'_>) -> Result {
        let (offset, target, addend) = (words.number("offset")?, self.variable_id(words)?, words.number("addend")?);
        let part = words.number("first byte")?..words.number("end byte")?;
        check(!part.is_empty() && part.end <= ADDRESS_BYTES, "end byte")?;
        self.contents(offset, part.len())?.relocations.push(Relocation { offset, target, addend, part });
        Ok(())
    }

    fn reference(&mut self, words: &mut Words<'_>) -> Result {
        let mode = |words: &mut Words<'_>| words.choice("address mode", &ADDRESS_MODES);
        let declaration = Declaration {
            kind: words.choice("kind", &REFERENCES)?,
            size: words.shape()?,
            format: words.number("format")?,
            channels: words.number("channels")?,
            layers: words.number("layers")?,
            mipmap_levels: words.number("levels")?,
            address_modes: [mode(words)?, mode(words)?, mode(words)?],
            normalised_coordinates: words.flag("normalized"),
            filters: words.flag("linear"),
        };
        let bytes = usize::try_from(self.contents(0, 0)?.bytes).map_err(|_| "reference")?;
        check(bytes > 0 && bytes.is_multiple_of(size_of::<Descriptor>()), "reference")?;
        self.contents(0, bytes)?.declare(declaration);
        Ok(())
    }

    /// The last variable, whose first contents now hold `len` bytes at `offset`.
    fn contents(&mut self, offset: usize, len: usize) -> Result<&mut Global> {
        let last = self.interface.program.globals.values_mut().next_back();
        let global = last.filter(|global| global.reference.is_none()).ok_or("keyword")?;
        let end = offset.checked_add(len).filter(|&end| end as u64 <= global.bytes).ok_or("offset")?;
        self.room = self.room.checked_sub(end.saturating_sub(global.initial.len())).ok_or("offset")?;
        global.initial.resize(end.max(global.initial.len()), 0);
        Ok(global)
    }

    fn variable_id(&self, words: &mut Words<'_>) -> Result<GlobalId> {
        let number = words.number::<u32>("variable")?;
        check((number as usize) < self.variables, "variable").map(|()| GlobalId::from_u32(number))
    }

    fn kernel(&mut self, words: &mut Words<'_>) -> Result {
        let (name, target) = (words.name()?, words.number("target")?);
        let (static_shared_bytes, shared_bytes) = (words.number("shared size")?, words.number("own shared size")?);
        check(static_shared_bytes <= Limits::default().shared_bytes, "shared size")?;
        check(shared_bytes <= static_shared_bytes, "own shared size")?;
        let frame =
            Frame { hidden: Vec::new(), hidden_offset: 0, shared_bytes, local_bytes: words.number("local size")? };
        let layout = Layout { own_param_bytes: 0, static_shared_bytes, rounds: words.flag("rounds") };

        let Interface { program, kernels } = &mut self.interface;
        let prototype = Prototype { results: Vec::new(), parameters: Vec::new() };
        let routine =
            Routine { kind: FunctionKind::Entry, prototype, unit: 0, definition: None, entry: Some(kernels.len()) };
        let id = program.routines.push(routine);
        program
            .entries
            .push(Entry { explicit_cluster: words.flag("explicitcluster"), ..Entry::plain(name, target, id) });
        kernels.push((frame, layout));
        self.define(name, Symbol::Function(id))
    }

    fn parameter(&mut self, words: &mut Words<'_>) -> Result {
        let (entry, frame, layout) = self.last_kernel()?;
        let (offset, bytes) = (words.number::<u32>("offset")?, words.number("size")?);
        check((entry.parameter_bytes..=MAX_PARAMETER_BYTES).contains(&offset) && frame.hidden.is_empty(), "offset")?;
        check(bytes <= MAX_PARAMETER_BYTES - offset, "size")?;
        entry.parameters.push(Parameter { offset, bytes });
        entry.parameter_bytes = offset + bytes;
        frame.hidden_offset = entry.parameter_bytes.next_multiple_of(ADDRESS_BYTES as u32);
        layout.own_param_bytes = frame.hidden_offset;
        Ok(())
    }

    fn hidden(&mut self, words: &mut Words<'_>) -> Result {
        let argument = match words.flag("variable") {
            true => Hidden::Global(self.variable_id(words)?),
            false => words.choice("argument", &HIDDEN)?,
        };
        let (_, frame, layout) = self.last_kernel()?;
        frame.hidden.push(argument);
        layout.own_param_bytes = i32::try_from(frame.param_bytes()).map_err(|_| "argument")?.cast_unsigned();
        Ok(())
    }

    fn last_kernel(&mut self) -> Result<(&mut Entry, &mut Frame, &mut Layout)> {
        let Interface { program, kernels } = &mut self.interface;
        let (entry, (frame, layout)) = program.entries.last_mut().zip(kernels.last_mut()).ok_or("keyword")?;
        Ok((entry, frame, layout))
    }

    fn define(&mut self, name: &str, symbol: Symbol) -> Result {
        check(self.interface.program.names.insert(name.into(), symbol).is_none(), "name")
    }
}

/// The rest of a line.
struct Words<'t>(Peekable<SplitAsciiWhitespace<'t>>);

impl<'t> Words<'t> {
    fn of(line: &'t str) -> Self {
        Self(line.split_ascii_whitespace().peekable())
    }

    fn next(&mut self, field: &'static str) -> Result<&'t str> {
        self.0.next().ok_or(field)
    }

    fn flag(&mut self, flag: &str) -> bool {
        self.0.next_if_eq(&flag).is_some()
    }

    fn name(&mut self) -> Result<&'t str> {
        self.0.next().filter(|name| name.bytes().all(|byte| byte.is_ascii_graphic())).ok_or("name")
    }

    fn number<T: FromStr>(&mut self, field: &'static str) -> Result<T> {
        self.next(field)?.parse().map_err(|_| field)
    }

    fn shape(&mut self) -> Result<[u32; 3]> {
        Ok([self.number("x")?, self.number("y")?, self.number("z")?])
    }

    fn choice<T: Copy>(&mut self, field: &'static str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.next(field)?;
        choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or(field)
    }
}

fn check(is_sound: bool, field: &'static str) -> Result {
    if is_sound { Ok(()) } else { Err(field) }
}
