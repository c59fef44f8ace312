//! Fatbins, cubins and PTX.

use std::collections::HashSet;

use anyhow::Result;
use cutover_core::image::cubin::{self, Cubin};
use cutover_core::image::fatbin::{Entries, Entry, EntryKind};
use cutover_core::image::{self, Compression, ImageError, Kind};
use cutover_core::ptx::ast::{Function, FunctionKind, Item, Module as Index};
use cutover_core::ptx::{Check, Diagnostic, Program, Source};
use indicatif::ProgressBar;

use super::find::Container;
use super::report::{Image, Kernel, Module};
use super::trial::{first_line, outcomes};
use super::{Survey, locate, offset_in};

const PTX: &str = "ptx";
const CUBIN: &str = "cubin";

impl Survey<'_> {
    /// Lists a module's images. Unless it has yet to be linked, its kernels are tried too.
    pub(super) fn read_nvidia(&mut self, bytes: &[u8], module: &mut Module, number: usize) -> Result<()> {
        let mut damage = None;
        if Kind::of(bytes) == Kind::Fatbin {
            module.kind = "fatbin";
            let mut entries = Vec::new();
            let outcome = Entries::new(bytes)
                .and_then(|mut all| all.try_for_each(|entry| entry.map(|entry| entries.push(entry))));
            damage = outcome.err().map(|error| error.shifted(module.offset));
            for entry in &entries {
                self.allowance.reserve(entry.unpacked_len(), self.config.image_limits.ptx_bytes)?;
            }
            let best = (0..entries.len()).min_by_key(|&index| entries[index].rank(self.config.compute_capability));
            let is_link = entries.iter().any(|entry| entry.kind == EntryKind::LINKED_PTX);
            for (index, entry) in entries.iter().enumerate() {
                let used = if is_link { entry.kind == EntryKind::LINKED_PTX } else { Some(index) == best };
                let offset = offset_in(bytes, entry.payload).map(|offset| module.offset + offset);
                let mut image = Image { offset, used, ..describe(entry) };
                if [PTX, CUBIN].contains(&image.kind) {
                    match entry.unpack(&self.config.image_limits) {
                        Ok(content) => self.read_image(content.as_bytes(), &mut image, [number, index + 1])?,
                        Err(error) => image.error = Some(locate(error, Some(module.offset))),
                    }
                }
                module.images.push(image);
            }
        } else {
            module.kind = if Kind::of(bytes) == Kind::Cubin { CUBIN } else { PTX };
            let Module { kind, offset, .. } = *module;
            let mut image = Image { kind, offset: Some(offset), bytes: bytes.len(), used: true, ..Image::default() };
            self.read_image(bytes, &mut image, [number, 1])?;
            module.images.push(image);
        }
        if !module.relocatable {
            self.judge(&[bytes], &mut [module]);
        }
        // nvcc adds a fatbin of cubins with no kernel to every program, and nothing loads it.
        let is_blank = |image: &Image| image.kind == CUBIN && image.kernels.is_empty() && image.error.is_none();
        if module.images.iter().all(is_blank) {
            module.refusal = None;
        }
        if let Some(error) = damage {
            module.refuse_as_damaged(&error);
        }
        Ok(())
    }

    /// Tries the kernels of the relocatable modules, as one program.
    pub(super) fn link(&self, containers: &[Container<'_>], modules: &mut [Module]) {
        let fatbins: Vec<_> = containers.iter().filter(|part| part.relocatable).map(|part| part.bytes).collect();
        if fatbins.is_empty() {
            return;
        }
        let (mut units, others): (Vec<_>, Vec<_>) = modules.iter_mut().partition(|module| module.relocatable);
        self.judge(&fatbins, &mut units);

        // The driver passes over the link's own fatbin, and takes the PTX of the units.
        let linked: HashSet<_> = units.iter().flat_map(|unit| kernel_names(unit)).collect();
        for module in others {
            let is_machine_code = module.images.iter().all(|image| image.kind == CUBIN);
            let has_kernels = kernel_names(module).next().is_some();
            if is_machine_code && has_kernels && kernel_names(module).all(|name| linked.contains(name)) {
                (module.device_link, module.refusal) = (true, None);
                module.images.iter_mut().for_each(|image| set_aside(image, "the relocatable modules run in its place"));
            }
        }
    }

    /// Lists the kernels of PTX or a cubin, and extracts the PTX.
    fn read_image(&mut self, content: &[u8], image: &mut Image, numbers: [usize; 2]) -> Result<()> {
        let limits = &self.config.image_limits;
        let listed = if image.kind == PTX {
            let units = image::select_ptx(&[content], self.config.compute_capability, limits);
            let error = units.iter().flatten().find_map(|unit| list_ptx(&unit.ptx, image).err());
            image.error = error.map(first_line);
            units.map_err(first_line)
        } else {
            let units = Cubin::parse(content).and_then(|cubin| {
                list_cubin(&cubin, image);
                cubin::units(content, limits)
            });
            // Its sections may overlap, and so hold far more than its size.
            let copied = match &units {
                Ok(units) => units.iter().map(|unit| unit.ptx.len()).sum(),
                Err(ImageError::OverLimit { .. } | ImageError::TooManyUnits) => limits.ptx_bytes,
                Err(_) => 0,
            };
            self.allowance.spend(copied as u64)?;
            units.map_err(|error| locate(error, image.offset.filter(|_| image.compression.is_none())))
        };
        match (listed, &mut self.folder) {
            (Err(error), _) => image.error = Some(error),
            (Ok(units), Some(folder)) if units.len() == 1 => folder.write(&numbers, &units[0].ptx)?,
            (Ok(units), Some(folder)) => {
                let [module, image] = numbers;
                units
                    .iter()
                    .zip(1..)
                    .try_for_each(|(unit, number)| folder.write(&[module, image, number], &unit.ptx))?;
            }
            (Ok(_), None) => {}
        }
        Ok(())
    }

    /// Loads the images of a program as the driver does, and tells its modules what came of that.
    fn judge(&self, images: &[&[u8]], modules: &mut [&mut Module]) {
        let (start, weight) = (self.progress.position(), images.iter().map(|image| image.len()).sum());
        let check = if images.iter().any(|image| Kind::of(image) == Kind::Ptx) { Check::Syntax } else { Check::Lazy };
        let units = image::select_ptx(images, self.config.compute_capability, &self.config.image_limits);
        let program = units.map_err(first_line).and_then(|units| Program::link(units, check).map_err(first_line));
        let tried = program.map(|program| outcomes(&program, &self.progress, weight));
        self.progress.set_position(start + weight as u64);

        for module in modules {
            let mut needed = module.images.iter().filter(|image| image.used || image.kind == "other");
            let damage = needed.find_map(|image| image.error.clone());
            module.refusal = tried.as_ref().err().map(|refusal| damage.unwrap_or_else(|| refusal.clone()));
            for image in &mut module.images {
                match (&tried, image.kind) {
                    (Ok(outcomes), kind) if image.used => {
                        for kernel in &mut image.kernels {
                            let Some(outcome) = outcomes.get(&kernel.name) else {
                                kernel.judge(Some("the module's PTX lacks it".into()));
                                continue;
                            };
                            kernel.judge(outcome.refusal.clone());
                            if kind == PTX {
                                kernel.shared_bytes = outcome.shared_bytes;
                            }
                        }
                    }
                    (Err(_), PTX) => set_aside(image, "the module does not load"),
                    (Ok(_), PTX) => set_aside(image, "other PTX suits the device better"),
                    (_, CUBIN) => set_aside(image, "machine code is never translated"),
                    _ => set_aside(image, "only PTX can be translated"),
                }
            }
        }
    }
}

fn kernel_names(module: &Module) -> impl Iterator<Item = &str> {
    module.images.iter().flat_map(|image| &image.kernels).map(|kernel| &*kernel.name)
}

fn set_aside(image: &mut Image, reason: &str) {
    (image.used, image.reason) = (false, Some(reason.into()));
    image.kernels.iter_mut().for_each(|kernel| (kernel.runs, kernel.reason) = (false, None));
}

/// What an entry's header says.
fn describe(entry: &Entry<'_>) -> Image {
    Image {
        kind: match entry.kind {
            EntryKind::PTX | EntryKind::LINKED_PTX => PTX,
            EntryKind::CUBIN => CUBIN,
            EntryKind::LTO_IR => "lto-ir",
            _ => "other",
        },
        target: (entry.target.arch != 0).then(|| format!("sm_{}{}", entry.target.arch, entry.target_suffix())),
        name: Some(String::from_utf8_lossy(entry.name).trim().to_owned()).filter(|name| !name.is_empty()),
        bytes: entry.payload.len(),
        compression: match entry.compression {
            Compression::None => None,
            Compression::Lz4 => Some("lz4"),
            Compression::Zstd => Some("zstd"),
        },
        ..Image::default()
    }
}

fn list_cubin(cubin: &Cubin<'_>, image: &mut Image) {
    image.target.get_or_insert_with(|| format!("sm_{}{}", cubin.arch, if cubin.specific { "a" } else { "" }));
    let list =
        |kernel: &cubin::Kernel<'_>| Kernel::new(kernel.name, Some(&kernel.parameters), Some(kernel.shared_bytes));
    image.kernels = cubin.kernels.iter().map(list).collect();
}

/// Reads only the top level, since the text may be one unit of several.
fn list_ptx(ptx: &[u8], image: &mut Image) -> Result<(), Diagnostic> {
    let source = Source::new(ptx)?;
    let Index { targets, items, .. } = source.index(Check::Lazy)?;
    let architecture = targets.into_iter().find(|word| word.starts_with("sm_") || word.starts_with("compute_"));
    image.target = image.target.take().or(architecture.map(Into::into));
    // The kernels of an image that is used are tried later, with all that they are linked to.
    let alone = (!image.used).then(|| Program::load(ptx, Check::Lazy).ok()).flatten();
    let tried = alone.map(|program| outcomes(&program, &ProgressBar::hidden(), 0)).unwrap_or_default();
    for item in items {
        if let Item::Function(kernel @ Function { kind: FunctionKind::Entry, body: Some(_), .. }) = item {
            let shared_bytes = tried.get(kernel.name).and_then(|outcome| outcome.shared_bytes);
            image.kernels.push(Kernel::new(kernel.name, Some(&source.parameters(&kernel)?), shared_bytes));
        }
    }
    Ok(())
}
