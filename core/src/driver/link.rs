//! Links that a caller builds an input at a time.
//!
//! The result is a fatbin that holds every unit's PTX. Completing a link only proves that the units
//! fit together; they are linked again when that fatbin is loaded.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use hashbrown::{HashMap, HashSet};

use super::codes::codes;
use super::{Driver, Error, LinkHandle, Result};
use crate::image::{self, FatbinWriter, Unit};
use crate::ptx::ast::{Function, Item, Linkage, Variable};
use crate::ptx::{Check, Program, Source};

codes! {
    /// `CUjitInputType`.
    pub enum LinkInput {
        Cubin = 0,
        Ptx = 1,
        Fatbinary = 2,
        Object = 3,
        Library = 4,
        Nvvm = 5,
    }
}

#[derive(Default)]
pub(super) struct Links(HashMap<LinkHandle, Link>);

#[derive(Default)]
struct Link {
    inputs: Vec<Input>,
    /// Every result so far. The caller may hold pointers to them.
    images: Vec<Box<[u8]>>,
}

/// A unit, and the names that it shares with others.
#[derive(Clone)]
struct Input {
    unit: Unit<'static>,
    /// A member of an archive is linked only if it defines something that the rest lack.
    is_member: bool,
    defined: Vec<String>,
    declared: Vec<String>,
}

impl Input {
    fn new(unit: Unit<'static>, is_member: bool) -> Result<Self> {
        let (mut defined, mut declared) = (Vec::new(), Vec::new());
        let check = if is_member { Check::Lazy } else { Check::Syntax };
        for item in Source::of(unit.clone(), crate::ptx::Limits::DEFAULT)?.index(check)?.items {
            match item {
                Item::Function(Function { name, body: None, .. })
                | Item::Variable(Variable { name, linkage: Some(Linkage::Extern), .. }) => declared.push(name.into()),
                Item::Function(Function { name, linkage: Some(_), .. })
                | Item::Variable(Variable { name, linkage: Some(_), .. })
                | Item::Alias { name, .. } => defined.push(name.into()),
                _ => {}
            }
        }
        Ok(Self { unit, is_member, defined, declared })
    }
}

/// The units to link, in their order: all but the members of archives that nothing needs.
fn needed(inputs: Vec<Input>) -> Vec<Unit<'static>> {
    // For each name, the first unit that defines it, with members last.
    let mut definers = HashMap::new();
    let (members, mut pending): (Vec<_>, Vec<_>) = (0..inputs.len()).partition(|&index| inputs[index].is_member);
    for &index in pending.iter().chain(&members).rev() {
        definers.extend(inputs[index].defined.iter().map(|name| (name, index)));
    }
    let mut chosen: HashSet<_> = pending.iter().copied().collect();
    while let Some(index) = pending.pop() {
        // The device runtime's archive has versions of the driver's functions that only NVIDIA's can link.
        let wanted = inputs[index].declared.iter().filter(|name| !Program::supplies(name));
        let wanted = wanted.filter_map(|name| definers.get(name).copied());
        pending.extend(wanted.filter(|&definer| chosen.insert(definer)));
    }
    drop(definers);
    inputs.into_iter().enumerate().filter(|(index, _)| chosen.contains(index)).map(|(_, input)| input.unit).collect()
}

impl Links {
    fn get(&mut self, link: LinkHandle) -> Result<&mut Link> {
        self.0.get_mut(&link).ok_or(Error::InvalidHandle)
    }
}

impl Driver {
    /// Starts a link with no inputs.
    pub fn create_link(&self) -> Result<LinkHandle> {
        self.usable_context()?;
        let handle = LinkHandle(self.handles.next());
        self.lock().links.0.insert(handle, Link::default());
        Ok(handle)
    }

    /// Adds the PTX of an input, which messages will call `name`. Its syntax is checked now.
    pub fn add_to_link(&self, link: LinkHandle, kind: LinkInput, data: &[u8], name: Option<&str>) -> Result<()> {
        self.lock().links.get(link)?;
        let (device, limits) = (self.config.compute_capability, &self.config.image_limits);
        let units = match kind {
            // The bytes tell these apart.
            LinkInput::Cubin | LinkInput::Ptx | LinkInput::Fatbinary => image::select_ptx(&[data], device, limits)?,
            LinkInput::Object => image::object_ptx(data, device, limits)?,
            LinkInput::Library => image::archive_ptx(data, device, limits)?,
            LinkInput::Nvvm => return Err(Error::NotSupported("linking NVVM IR")),
        };
        let is_member = kind == LinkInput::Library;
        let input = |unit: Unit<'_>| {
            let name = match (name, unit.name) {
                (Some(archive), Some(member)) if is_member => Some(format!("{archive}({member})")),
                (given, own) => given.map(Into::into).or(own),
            };
            Input::new(Unit { name, ptx: Cow::Owned(unit.ptx.into_owned()) }, is_member)
        };
        let added = units.into_iter().map(input).collect::<Result<Vec<_>>>()?;

        let mut state = self.lock();
        let inputs = &mut state.links.get(link)?.inputs;
        let bytes = inputs.iter().chain(&added).map(|input| input.unit.ptx.len()).sum();
        limits.check_program(inputs.len() + added.len(), bytes)?;
        inputs.extend(added);
        Ok(())
    }

    /// Links the inputs, and gives an image that lives until the link is destroyed.
    pub fn complete_link(&self, link: LinkHandle) -> Result<*const [u8]> {
        let inputs = self.lock().links.get(link)?.inputs.clone();
        let units = needed(inputs);
        if units.is_empty() {
            return Err(Error::InvalidImage("the link has no inputs".into()));
        }
        let mut writer = FatbinWriter::new();
        units.iter().try_for_each(|unit| writer.add_unit(unit).map(drop))?;
        Program::link(units, Check::Syntax)?.require_definitions()?;
        let image = writer.finish()?.into();

        let mut state = self.lock();
        let images = &mut state.links.get(link)?.images;
        images.push(image);
        Ok(&raw const *images[images.len() - 1])
    }

    /// Frees a link and its images. What was loaded from them stays.
    pub fn destroy_link(&self, link: LinkHandle) -> Result<()> {
        self.lock().links.0.remove(&link).map(drop).ok_or(Error::InvalidHandle)
    }
}
